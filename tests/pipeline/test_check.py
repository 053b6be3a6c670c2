import json

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

import bucketline
from bucketline.pipeline.config.schema import pipeline_schema, schema_text
from tests.support import ROOT

FULL_OF_MISTAKES = """\
name: my job
params: {region: eu, region: us}
connections:
  drop: {url: "gs://drop/", credentials: {key_fil: drop.json}}
  lake: {url: "gs://lake/"}
functions:
  share: {sign: {connection: lake, method: GTE}}
defaults: {timeout: ten, retires: 3}
nodes:
  - id: load
    ingest:
      source: {connection: drp, key: "{{ params.regoin }}/*.csv"}
      dest: {connection: lake, keey: products/}
      outputFormat: parquet
      batch_size: "{{ nodes.links.result }}"
      fields: {a: {type: strng}}
  - id: links
    when: "{{ nodes.load.result.recrods > 0 }}"
    for_each: "{{ nodes.lod.result.objects }}"
    function: share
    with: {key: "{{ item.objectKey | basname }}"}
  - {id: links, ls: "gs://lake/"}
  - id: note
    when: nodes.load.result.records > 0
    put: {connection: lake, key: "{{ item }}"}
  - {id: half, copy: {source: "s3://a/b"}}
  - {id: call, function: shar}
  - {id: out, get: {connection: lake, key: "gs://drop/a", file: "{{ env.NOT_SET }}"}}
"""


def test_every_mistake_has_its_line_column_and_a_hint(pipeline):
    lines = FULL_OF_MISTAKES.splitlines()
    expected = [
        (1, "my job", "Did you mean my_job?"),
        (2, "region: us", "already given on line 2"),
        (4, "key_fil", "Did you mean key_file?"),
        (7, "GTE", "Did you mean GET?"),
        (8, "ten", "not a duration"),
        (8, "retires", "Did you mean retries?"),
        (12, "drp", "Did you mean drop?"),
        (12, '"{{', "Node load: There is no params.regoin. Did you mean region?"),
        (13, "keey", "Did you mean key?"),
        (14, "outputFormat", "Did you mean output_format?"),
        (15, '"{{', "links has not run yet"),
        (16, "strng", "Did you mean string?"),
        (18, '"{{', "Did you mean records?"),
        (19, '"{{', "no node lod. Did you mean load?"),
        (21, '"{{', "Did you mean basename?"),
        (22, "links", "line 17 is already called links"),
        (22, "ls:", "Did you mean list?"),
        (24, "nodes", "one whole expression"),
        (25, "put", "exactly one of data, base64, file"),
        (25, '"{{', "only within `for_each`"),
        (26, "copy", "dest: This option is required"),
        (26, '"s3', "s3:// is not supported"),
        (27, "shar", "Did you mean share?"),
        (28, '"gs', "outside its connection"),
        (28, '"{{', "NOT_SET is not set"),
    ]
    found = pipeline.mistakes(FULL_OF_MISTAKES)
    assert [each[:2] for each in found] == [(line, lines[line - 1].index(text) + 1) for line, text, _ in expected]
    for (*_, message), (*_, hint) in zip(found, expected, strict=True):
        assert hint in message


@pytest.mark.parametrize(
    ("text", "line", "hint"),
    [
        ("nodes:\n\t- id: a", 2, "not tabs"),
        ("nodes:\n- id: a\n  list: {{ params.a }}", 3, "Put quotes"),
        ("nodes:\n- id: a\n  list: {{ params.a }}/x", 3, "Put quotes"),
        ("nodes:\n- id: a\n  list: *.csv", 3, "starts with *"),
        ("nodes:\n- id: a\n  list: !!python/name:os.system x", 3, "Tags are not supported"),
        ("nodes:\n- id: a\n  list: '{{ a'", 3, "never closed"),
        ("name:\u00a0a\nnodes: []", 2, "no-break space"),
        ("nodes: &a [*a]", 1, "nested"),
        ("nodes: {id: a}", 1, "a list of nodes"),
        ("nodes:\n- id: a\n  list: a/\n  get: b", 4, "cannot stand beside"),
        ("nodes:\n- id: a\n  condition: {then: []}", 3, "`all` or `any`"),
        ("nodes:\n- id: a\n  for_each: a, b\n  list: a/", 3, "takes a list"),
        ("nodes:\n- id: a\n  ingest: {source: a/, dest: b/, watch: 1s}", 3, "no such option"),
        ("nodes:\n- {id: a-b, list: a/}\n- {id: c, list: '{{ nodes.a-b }}'}", 3, "nodes['a-b']"),
        ("nodes:\n- {id: a, for_each: [1], list: a/}\n- {id: b, list: '{{ nodes.a.result.count }}'}", 3, "is a list"),
    ],
)
def test_a_slip_is_explained(pipeline, text, line, hint):
    assert any(each[0] == line and hint in each[2] for each in pipeline.mistakes(text))


ODD_VALUES = ["", "[]", "{}", "[[a]]", "{a: [b]}", "5", "'{{ [none] }}'", "'{{ {1: none} }}'"]
SHAPES = [
    *("%s", "name: %s", "params: %s", "connections: {a: %s}", "functions: {f: %s}", "defaults: %s", "nodes: [%s]"),
    *(f"nodes: [{{id: a, list: a/, {key}: %s}}]" for key in ("when", "for_each", "timeout", "on_error", "with")),
    *(f"nodes: [{{id: a, {key}: %s}}]" for key in ("condition", "function", "put", "compose")),
    *(f"nodes: [{{id: a, ingest: {{dest: b/, {key}: %s}}}}]" for key in ("source", "after", "connection", "fields")),
    *(f"nodes: [{{id: a, get: {{{key}: %s}}}}]" for key in ("key", "bucket", "file")),
    "nodes: [{id: %s, condition: {all: %s, then: %s}}]",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_any_value_anywhere_gives_findings_and_no_crash(pipeline, shape):
    assert any([pipeline.mistakes(shape.replace("%s", value) + "\n#connections:") for value in ODD_VALUES])  # noqa: C419


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}...\n".encode(),
    ],
)
def test_a_file_as_other_editors_save_it(pipeline, saved):
    text = "defaults: &d {}\nnodes:\n- id: a\n  <<: *d\n  put:\n    key: out\n    data: |\n      é\n      b\n"
    pipeline.path.write_bytes(saved(text))
    pipeline.run().raise_for_failure()
    assert (pipeline.folder / "out").read_bytes() == "é\nb\n".encode()


def test_a_variable_may_be_missing_for_a_node_that_may_not_run(pipeline):
    assert not pipeline.mistakes('nodes: [{id: a, when: "{{ env.TO is defined }}", list: "{{ env.TO }}"}]')


def test_a_file_with_a_mistake_runs_no_node(pipeline, cli):
    finished = cli("run", pipeline.save("nodes:\n- {id: a, put: {key: a, data: x}}\n- {id: b, lst: a/}"))
    assert finished.code == 2
    assert "job/job.yaml:3:11: There is no `lst` in the node b. Did you mean list?" in finished.stderr
    assert list(pipeline.folder.iterdir()) == [pipeline.path]


def test_check_lists_the_users_of_each_connection_and_function(pipeline, cli):
    file = pipeline.save("""
        functions: {look: {list: {connection: drop}}, idle: {list: a/}}
        nodes:
          - {id: a, function: look}
          - {id: b, ingest: {source: in/, dest: out/, after: {move: {connection: drop}}}}
    """)
    finished = cli("check", file)
    assert finished.code == 0
    assert finished.stdout.splitlines() == [
        "connection drop: used by a, b",
        "connection lake: not used",
        "function look: used by a",
        "function idle: not used",
    ]


def test_connect_names_each_missing_permission_and_changes_nothing(pipeline, gcs):
    account = gcs.service_account("job", {"drop": "objectViewer", "lake": "objectCreator"})
    account.key_file(pipeline.folder / "key.json")
    file = pipeline.save("""
        nodes:
          - {id: look, list: {connection: drop}}
          - {id: add, put: {connection: lake, key: a, data: x}}
          - {id: link, sign: {connection: drop, key: a}}
          - id: take
            for_each: "{{ nodes.look.result.objects }}"
            move: {source: {connection: drop, key: "{{ item.name }}"}, dest: {connection: lake}}
          - id: load
            ingest: {source: {connection: drop}, dest: {connection: lake}, batch_size: "{{ nodes.look.result.count }}"}
        connections:
          drop: {url: "gs://drop/", credentials: key.json}
          lake: {url: "gs://lake/", credentials: key.json}
    """)
    result = bucketline.check(file, connect=True)
    assert [(each.line, each.message.partition(". Grant")[0]) for each in result.refusals] == [
        (5, "Node take: It lacks storage.objects.delete on the bucket drop"),
        (8, "Node load: It lacks storage.objects.get, storage.objects.list, storage.objects.delete on the bucket lake"),
    ]
    assert result.failure().exit_code == 1
    assert {call.operation for call in gcs.calls} <= {"token", "test_permissions"}
    account.roles = {"*": "objectUser"}
    assert bucketline.check(file, connect=True).failure() is None


def test_connect_finds_bad_credentials_a_missing_bucket_and_an_identity_that_cannot_sign(pipeline, gcs):
    token = gcs.service_account("job", {"*": "objectUser"}).access_token()
    file = pipeline.save(f"""
        connections:
          expired: {{url: "gs://drop/", credentials: {{access_token: ya29.no-longer-good}}}}
          nowhere: {{url: "gs://nowhere/"}}
          token: {{url: "gs://lake/", credentials: {{access_token: "{token}"}}}}
        nodes: [{{id: a, list: {{connection: nowhere}}}}, {{id: b, sign: {{connection: token, key: a}}}}]
    """)
    expired, nowhere, unsigned = (each.message for each in bucketline.check(file, connect=True).refusals)
    assert expired.startswith("Connection expired")
    assert "no-longer-good" not in expired
    assert "the bucket nowhere does not exist" in nowhere
    assert "signBlob" in unsigned


def test_the_schema_accepts_the_examples_and_refuses_slips():
    schema = json.loads(schema_text())
    assert schema == pipeline_schema()
    Draft7Validator.check_schema(schema)
    validator = Draft7Validator(schema)
    examples = list((ROOT / "examples/pipelines").glob("*.yaml"))
    assert len(examples) >= 3
    for example in examples:
        validator.validate(YAML(typ="safe").load(example))
    assert validator.is_valid({"nodes": [{"id": "a", "ingest": {"batch_size": "{{ params.n }}", "sheet": 2026}}]})
    for slip in ({"ingest": {"mode": "al"}}, {"ingest": {"batchsize": 1}}, {"list": "a/", "get": "b"}, {}):
        assert not validator.is_valid({"nodes": [{"id": "a", **slip}]})


@pytest.mark.parametrize(
    ("node", "hint"),
    [
        ("put: {key: a, data: x}, if_exists: overwrite", "Indent it under `put`"),
        ("put: {key: a, data: x, retries: 2}", "belongs to the node"),
        ("list: {connection: drop, prefix: a/}", "Did you mean key?"),
        ("list: a/, when: '{{ nodes.found.success }}'", "Did you mean _metadata.success?"),
        ("for_each: '{{ nodes.found.result.objects }}', get: '{{ item.objectKey }}'", "There is no item.objectKey"),
        ("move: {source: {connection: drop, key: a}, dest: done/}", "would leave their bucket"),
        ("ingest: {source: 'gs://drop/a', dest: 'gs://lake/', after: 'move:done/'}", "Write {key: done/}"),
    ],
)
def test_a_natural_slip_is_named(pipeline, node, hint):
    [(*_, message)] = pipeline.mistakes(f"nodes: [{{id: found, list: 'gs://drop/'}}, {{id: a, {node}}}]")
    assert hint in message


def test_connect_finds_loads_that_ingest_would_refuse(pipeline, gcs):
    archive, table = pipeline.mistakes(
        """
        nodes:
          - {id: a, ingest: {source: "gs://drop/**", dest: "gs://lake/a/", after: "move:gs://drop/done/"}}
          - {id: b, ingest: {source: "gs://drop/*.csv", dest: "sqlite:///b.db", table: t}}
          - {id: c, for_each: [in], ingest: {source: "gs://drop/{{ item }}/", dest: "gs://drop/out/"}}
        """,
        connect=True,
    )
    assert "would match what is written to the archive" in archive[2]
    assert "say what becomes of those" in table[2]
    assert list(pipeline.folder.iterdir()) == [pipeline.path]
