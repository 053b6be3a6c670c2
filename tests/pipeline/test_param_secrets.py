"""Params with ordinary names, which only their uses show to be secrets."""

import json

import pytest

import bucketline
from bucketline.errors import UsageError

JOB = """
    params: {p: "", made: "x-{{ params.p }}"}
    state: gs://lake/
    nodes:
      - {id: mark, put: {key: "gs://lake/mark", data: x, if_exists: version}}
      - {id: tell, %s}
      - {id: last, http: "{{ env.HOOK }}"}
"""
IN_BODY = 'http: {url: "{{ env.HOOK }}", json: {routing: "{{ params.p }}"}}'


def all_that_is_kept(pipeline, gcs, private_home):
    page = bucketline.report(pipeline.path, pipeline.folder / "page.html").file
    files = [page, *(path for path in private_home.rglob("*") if path.is_file())]
    objects = [gcs.get("lake", name) for name in gcs.names("lake")]
    assert any(b'"begin"' in each for each in objects) and any(path.suffix == ".json" for path in files)
    return b"".join([*objects, *(path.read_bytes() for path in files)])


@pytest.mark.parametrize(
    "node",
    [
        IN_BODY,
        'when: "{{ params.p }}", http: "{{ env.HOOK }}/{{ params.p }}"',
        'http: {url: "{{ env.HOOK }}", headers: {X-Auth: "{{ params.p }}"}, body: "{{ params.p }}"}',
        'http: {url: "{{ env.HOOK }}", body: "{{ params.made | upper }}"}',
        'http: {url: "{{ env.HOOK }}", json: "{{ params }}"}',
        'for_each: ["{{ params.p }}"], http: {url: "{{ env.HOOK }}", headers: {X-Auth: "{{ item }}"}}',
        'http: "{{ env.HOOK }}"',
    ],
)
def test_a_secret_is_kept_nowhere_and_its_run_is_resumed(pipeline, gcs, hook, private_home, node):
    hook.replies = [500]
    first = pipeline.run(JOB % node, set={"p": "s3cr3t-value"})
    assert b"s3cr3t" not in all_that_is_kept(pipeline, gcs, private_home) + first.note.encode()
    [resumed] = pipeline.run(set={"p": "s3cr3t-value"}).finished_first
    failed, again = hook.requests[:2]
    assert (resumed.status, again.path, again.body) == ("succeeded", failed.path, failed.body)


@pytest.mark.parametrize(
    ("dest", "value"),
    [
        ("postgresql://{{ params.p }}@127.0.0.1/shop", "ana:s3cr3t"),
        ("postgresql://127.0.0.1/shop?password={{ params.p }}", "s3cr3t"),
        ("{{ 'postgresql://ana:' ~ params.p ~ '@127.0.0.1/shop' }}", "s3cr3t"),
        ("{{ params.p }}", "postgresql://127.0.0.1/shop?password=s3cr3t"),
    ],
)
def test_the_password_of_a_database_is_not_kept(pipeline, gcs, hook, private_home, dest, value):
    hook.replies = [500]
    node = f'when: false, ingest: {{source: gs://drop/, dest: "{dest}", table: t}}'
    assert pipeline.run(JOB % node, set={"p": value}).undone == ["last"]
    assert b"s3cr3t" not in all_that_is_kept(pipeline, gcs, private_home)


@pytest.mark.parametrize("quoted", ["params.p", "params.values() | first"])
def test_a_secret_in_an_error_stays_out_of_the_history(pipeline, gcs, hook, private_home, quoted):
    text = """
        params: {p: ""}
        state: gs://lake/
        nodes:
          - {id: mark, put: {key: "gs://lake/mark", data: x}}
          - {id: end, fail: "No answer at {{ %s }}"}
          - {id: tell, http: "{{ env.HOOK }}/{{ params.p }}"}
    """
    pipeline.run(text % quoted, set={"p": "s3cr3t-value"})
    kept = all_that_is_kept(pipeline, gcs, private_home)
    assert b"No answer at ***" in kept and b"s3cr3t" not in kept


def test_a_mapping_is_not_kept_for_the_sake_of_one_harmless_key(pipeline, gcs, hook, private_home):
    hook.replies = [500]
    text = """
        params: {shop: {}}
        state: gs://lake/
        nodes:
          - {id: mark, put: {key: "gs://lake/{{ params.shop.region }}", data: x}}
          - {id: tell, http: "{{ env.HOOK }}/{{ params.shop.path }}"}
    """
    pipeline.run(text, set={"shop": "{region: eu, path: s3cr3t}"})
    assert b"s3cr3t" not in all_that_is_kept(pipeline, gcs, private_home)


@pytest.mark.parametrize("given", [{}, {"p": "7654321"}])
def test_a_value_that_is_not_kept_cannot_change_within_a_run(pipeline, gcs, hook, given):
    hook.replies = [500]
    pipeline.run(JOB % IN_BODY, set={"p": 1234567})
    with pytest.raises(UsageError, match=r"param p, .* with the value that it had"):
        pipeline.run(set=given)
    assert len(hook.requests) == 1
    assert pipeline.run(set={"p": "1234567"}).finished_first[0].status == "succeeded"


@pytest.mark.parametrize(("old", "new"), [("2026-04-27", "2026-04-28"), ("eu", "us")])
def test_a_date_or_a_short_value_is_resumed_whatever_the_next_command_sets(pipeline, gcs, hook, old, new):
    hook.replies = [500]
    pipeline.run(JOB % IN_BODY, set={"p": old})
    pipeline.run(set={"p": new}).raise_for_failure()
    assert [json.loads(each.body)["routing"] for each in hook.requests if each.body] == [old, old, new]


def test_an_address_that_is_also_tested_may_be_replaced(pipeline, gcs, hook):
    hook.replies = [404]
    pipeline.run(JOB % 'when: "{{ params.p }}", http: "{{ params.p }}"', set={"p": f"{hook.url}/revoked"})
    pipeline.run(set={"p": f"{hook.url}/new"}).raise_for_failure()
    assert [each.path for each in hook.requests[:2]] == ["/revoked", "/new"]


def test_a_short_value_in_a_webhook_s_address_garbles_no_message(pipeline, gcs, hook):
    text = """
        params: {v: ""}
        nodes:
          - {id: tell, http: "{{ env.HOOK }}/v{{ params.v }}"}
          - {id: missing, get: "gs://drop/orders-1.csv"}
    """
    assert "gs://drop/orders-1.csv" in str(pipeline.run(text, set={"v": "1"}).failure())


def test_every_param_that_must_be_given_again_is_named_at_once(pipeline, gcs, hook):
    text = """
        params: {a: "", b: ""}
        state: gs://lake/
        nodes:
          - {id: mark, put: {key: "gs://lake/mark", data: x}}
          - {id: tell, http: "{{ env.HOOK }}/{{ params.a }}/{{ params.b }}"}
    """
    hook.replies, given = [500], {"a": "first-secret", "b": "second-secret"}
    pipeline.run(text, set=given)
    with pytest.raises(UsageError, match='"a=VALUE", "b=VALUE"'):
        pipeline.run()
    assert pipeline.run(set=given).failure() is None
