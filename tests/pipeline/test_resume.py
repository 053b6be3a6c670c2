import json
import re
import shlex
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import bucketline
from bucketline.core import deadline
from bucketline.errors import StateError, Stopped, UsageError
from tests.pipeline.conftest import statuses
from tests.support import data_objects, records_in, wait_until

JOURNAL = "out/_bucketline/runs/job/"
LOAD = "{id: load, ingest: {source: {connection: drop, key: in/}, dest: {connection: lake, key: out/}, load_files: 1}}"
BACK_UP = f"""
    params: {{tag: usual}}
    nodes:
      - {LOAD}
      - id: copies
        when: "{{{{ nodes.load.result.records > 0 }}}}"
        for_each: "{{{{ nodes.load.result.objects }}}}"
        copy: {{connection: lake, source: "{{{{ item.objectKey }}}}", dest: backup/, if_exists: version}}
      - id: receipt
        when: "{{{{ nodes.load.result.loaded > 0 }}}}"
        put:
          connection: lake
          key: receipts/r
          if_exists: version
          data: {{run: "{{{{ run }}}}", tag: "{{{{ params.tag }}}}", records: "{{{{ nodes.load.result.records }}}}"}}
"""
FILES = "{{ nodes.load.result.files }}"
BAD = b'{"n": 1}\n{"n": "s3cr3t-cell'


def deliver(gcs, *numbers):
    for number in numbers:
        gcs.put("drop", f"in/{number}.csv", f"n\n{number}\n")


def numbers(gcs, prefix):
    return sorted(int(record["n"]) for record in records_in(gcs, prefix=prefix))


def refuse_backups(gcs):
    return gcs.fail("rewrite", "backup/*", status=403, times=None)


def changes(gcs, since=0):
    return [call for call in gcs.calls[since:] if call.operation in ("upload", "rewrite", "move", "delete", "compose")]


@pytest.mark.parametrize("setting", ["", "defaults: {on_error: continue}"])
def test_a_copy_that_failed_is_made_by_the_next_run_with_no_disk(pipeline, gcs, private_home, setting):
    deliver(gcs, 1, 2)
    refusal = refuse_backups(gcs)
    first = pipeline.run(f"{BACK_UP}\n    {setting}", set={"tag": "first"})
    assert (first.status, first.undone[0]) == ("failed", "copies")
    refusal.remove()
    shutil.rmtree(private_home)
    deliver(gcs, 3)

    second = pipeline.run(set={"tag": "second"})

    [resumed] = second.finished_first
    assert (second.status, resumed.status, resumed.run_id, resumed.resumed) == (
        "succeeded",
        "succeeded",
        first.run_id,
        True,
    )
    assert numbers(gcs, "backup/") == numbers(gcs, "out/") == [1, 2, 3]
    old, new = (json.loads(gcs.get("lake", name)) for name in gcs.names("lake", "receipts/"))
    assert old == {
        "run": {"id": first.run_id, "start": first.to_dict()["started"], "name": "job"},
        "tag": "first",
        "records": 2,
    }
    assert (new["run"]["id"], new["tag"], new["records"]) == (second.run_id, "second", 1)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_any_write_costs_nothing(pipeline, gcs, cli, private_home, when):
    """Each process gets one write further than the one before it, and starts on an empty disk."""
    deliver(gcs, 1, 2)
    pipeline.save(BACK_UP)
    kills = 0
    while True:
        started = []
        strike = getattr(gcs, when)(
            callback=lambda call: (wait_until(lambda: started)[0].kill(), started[0].wait()),  # noqa: B023
            when=lambda call: (
                call.operation in ("upload", "rewrite", "move") and "/staged/" not in (call.target or call.name)
            ),
            skip=kills // 4,
        )
        started.append(cli.start("run", pipeline.path))
        started[0].communicate()
        strike.remove()
        if not strike.hits:
            break
        kills += 1
        shutil.rmtree(private_home / ".local", ignore_errors=True)
    assert (started[0].returncode, kills > 5) == (0, True)
    assert numbers(gcs, "backup/") == numbers(gcs, "out/") == [1, 2]
    assert [json.loads(gcs.get("lake", name))["records"] for name in gcs.names("lake", "receipts/")] == [2]


@pytest.mark.parametrize("dest", ["dest: {connection: lake, key: out/}", 'dest: "sqlite:///shop.db", table: t'])
def test_the_result_holds_the_loads_of_every_attempt(pipeline, gcs, private_home, dest):
    deliver(gcs, 1, 2, 3)
    with deadline.within() as scope, pytest.raises(Stopped):
        gcs.before("download", "in/3.csv", callback=lambda call: scope.stop())
        pipeline.run(f"nodes: [{{id: load, ingest: {{source: {{connection: drop}}, {dest}, load_files: 1}}}}]")
    shutil.rmtree(private_home)
    result = pipeline.run().finished_first[0].nodes["load"]["result"]
    assert (result["loaded"], result["records"], len(result["files"])) == (3, 3, 3)
    assert sorted(each["objectKey"] for each in result["objects"]) == data_objects(gcs)
    if "sqlite" in dest:
        with closing(sqlite3.connect(pipeline.folder / "shop.db")) as database:
            assert database.execute("SELECT count(*) FROM t").fetchall() == [(3,)]


def test_a_bad_file_holds_up_no_other_and_is_one_error(pipeline, gcs, cli):
    deliver(gcs, 1)
    gcs.put("drop", "in/bad.ndjson", BAD)
    finished = cli("run", pipeline.save(BACK_UP))
    assert finished.code == 1
    [error] = [line for line in finished.stderr.splitlines() if line.startswith("error:")]
    assert "in/bad.ndjson" in error
    assert numbers(gcs, "backup/") == [1]
    deliver(gcs, 2)
    result = pipeline.run()
    assert (result.status, result.undone, result.finished_first) == ("failed", None, None)
    assert numbers(gcs, "backup/") == [1, 2]


@pytest.mark.parametrize(
    "node",
    [
        'delete: {connection: drop, key: in/, include: "**"}',
        "move: {connection: drop, source: in/, dest: done/}",
        'for_each: "{{ nodes.load.result.files }}", delete: "{{ item.location }}"',
    ],
)
def test_a_removal_spares_a_bad_file_and_one_that_came_after_the_load(pipeline, gcs, node):
    deliver(gcs, 1)
    gcs.put("drop", "in/bad; *.ndjson", BAD)
    node = node.replace('"{{ item.location }}"', "{connection: drop, key: '{{ item.location }}'}")
    gate = '{id: gate, when: "{{ params.stop }}", fail: no}'
    keep = "{id: keep, copy: {connection: drop, source: in/, dest: kept/}}"
    job = f"params: {{stop: true}}\nnodes: [{LOAD}, {gate}, {keep}, {{id: tidy, {node}}}]"
    pipeline.run(job)
    deliver(gcs, 2)
    pipeline.run(job.replace("stop: true", "stop: false"))
    assert numbers(gcs, "out/") == [1, 2]
    assert gcs.names("drop", "in/") == ["in/bad; *.ndjson"]


@pytest.mark.parametrize(
    ("first", "rewritten", "left"),
    [
        ("", False, []),
        ("", True, ["in/3.csv"]),
        ("{id: keep, copy: {connection: drop, source: in/, dest: kept/}},", False, ["in/3.csv"]),
    ],
    ids=["loaded", "replaced since", "missed by an earlier node"],
)
def test_a_resumed_run_removes_a_late_file_that_it_has_loaded(pipeline, gcs, first, rewritten, left):
    deliver(gcs, 1, 2)
    source = "{connection: drop, key: '{{ item.location }}'}"
    pipeline.save(f'nodes: [{first} {LOAD}, {{id: tidy, for_each: "{FILES}", delete: {source}}}]')
    with deadline.within() as scope, pytest.raises(Stopped):
        gcs.before("download", "in/2.csv", callback=lambda call: scope.stop())
        pipeline.run()
    deliver(gcs, 3)
    with deadline.within() as scope, pytest.raises(Stopped):  # Once the three loads are sealed.
        gcs.after("upload", "out/_bucketline/log/000000000007", callback=lambda call: scope.stop())
        pipeline.run()
    assert numbers(gcs, "out/") == [1, 2, 3]
    deliver(gcs, *[3] * rewritten)
    pipeline.run().raise_for_failure()
    assert gcs.names("drop", "in/") == left


def test_a_resumed_run_removes_what_it_has_written_itself(pipeline, gcs):
    deliver(gcs, 1)
    gcs.fail("rewrite", "work/*", status=400)
    pipeline.run("""
        nodes:
          - {id: first, put: {connection: lake, key: first, data: x}}
          - {id: look, list: "gs://lake/"}
          - {id: stage, copy: {source: "gs://drop/in/", dest: "gs://lake/work/{{ run.id }}/"}}
          - {id: tidy, delete: {connection: lake, key: "work/{{ run.id }}/", include: "*"}}
    """)
    assert pipeline.run().finished_first[0].nodes["tidy"]["result"]["deleted"] == 1


def test_a_folder_is_not_emptied_of_files_that_wait_to_be_loaded(pipeline, gcs):
    deliver(gcs, 1)
    tidy = '{id: tidy, delete: {connection: drop, key: in/, include: "*"}}'
    result = pipeline.run(f"nodes: [{LOAD.replace('load_files: 1', 'min_age: 1h')}, {tidy}]")
    assert (statuses(result)["tidy"], gcs.names("drop")) == ("skipped", ["in/1.csv"])


def test_a_run_that_fails_again_blocks_new_ones_until_the_file_is_mended(pipeline, gcs):
    deliver(gcs, 1)
    first = pipeline.run(BACK_UP.replace("dest: backup/", "dest: {bucket: lkae}"))
    deliver(gcs, 2)
    for _ in range(2):
        again, entries = pipeline.run(), gcs.names("lake", JOURNAL)
    assert (again.run_id, again.undone, numbers(gcs, "out/")) == (first.run_id, ["copies", "receipt"], [1])
    assert re.search("mend .*job.yaml.*--abandon", str(again.failure()))
    pipeline.run()
    assert gcs.names("lake", JOURNAL) == entries
    pipeline.run(BACK_UP).raise_for_failure()
    assert numbers(gcs, "backup/") == [1, 2]


@pytest.mark.parametrize(("mended", "left"), [("key: a}, when: false", ["a", "b"]), ("key: b}", ["a"])])
def test_a_removal_that_was_refused_can_be_switched_off_or_given_another_object(pipeline, gcs, mended, left):
    for name in "ab":
        gcs.put("drop", name, "x")
    gcs.fail("delete", "a", status=403, times=None)
    job = "nodes: [{id: first, put: {key: 'gs://lake/a', data: x}}, {id: tidy, delete: {connection: drop, %s}]"
    assert pipeline.run(job % "key: a}").undone == ["tidy"]
    assert pipeline.run(job % mended).finished_first[0].status == "succeeded"
    assert gcs.names("drop") == left


def test_writes_are_queued_when_the_journal_shares_their_outage(pipeline, gcs):
    outages = []
    gcs.before("upload", "a", callback=lambda call: outages.append(gcs.fail(times=None)))
    result = pipeline.run("""
        state: {connection: lake, key: books/}
        nodes:
          - {id: a, put: {connection: lake, key: a, data: x, if_exists: version, drain_timeout: 0}}
          - {id: b, put: {connection: lake, key: b, data: x}}
    """)
    assert statuses(result) == {"a": "queued", "b": "held"}
    outages[0].remove()
    assert pipeline.run().finished_first[0].status == "succeeded"
    assert data_objects(gcs) == ["a", "b"]


def test_abandon_lists_what_is_left_undone(pipeline, gcs, cli):
    deliver(gcs, 1, 2)
    refusal = gcs.fail("rewrite", "backup/*", status=403, times=None, skip=1)
    advice = re.search("`bucketline (.*?)`", cli("run", pipeline.save(BACK_UP), "--set", "tag=a b").stderr)[1]
    refusal.remove()
    assert pipeline.run(abandon=True, dry_run=True).undone == ["copies", "receipt"]

    finished = cli(*shlex.split(advice))

    [missing] = {name.rpartition("/")[2] for name in data_objects(gcs, prefix="out/")} - {
        name.removeprefix("backup/") for name in gcs.names("lake", "backup/")
    }
    copy, receipt = finished.stdout.splitlines()
    assert finished.code == 0
    assert re.fullmatch(f"copies: copy gs://lake/out/.*{missing} to gs://lake/backup/", copy)
    assert receipt == "receipt: put gs://lake/receipts/r"
    after = pipeline.run()
    assert (after.status, after.finished_first, len(gcs.names("lake", "backup/"))) == ("succeeded", None, 1)
    assert pipeline.run(abandon=True).abandoned is None


def test_a_damaged_journal_stops_the_run_until_it_is_abandoned(pipeline, gcs):
    deliver(gcs, 1)
    gcs.put("lake", f"{JOURNAL}000000000007", "{")
    assert "--abandon" in str(pipeline.run(BACK_UP).failure())
    assert pipeline.run(abandon=True).status == "abandoned"
    pipeline.run().raise_for_failure()
    assert numbers(gcs, "backup/") == [1]


def test_a_newer_journal_is_refused_and_kept(pipeline, gcs):
    gcs.put("lake", f"{JOURNAL}000000000001", '{"version": 2}')
    assert "Upgrade bucketline" in str(pipeline.run(BACK_UP).failure())
    with pytest.raises(StateError):
        pipeline.run(abandon=True)


def test_the_journal_is_bounded_and_an_idle_run_writes_nothing(pipeline, gcs):
    job = f"""{BACK_UP}
      - {{id: mirror, copy: {{connection: lake, source: receipts/, dest: mirror/}}}}
      - {{id: log, write: {{connection: lake, key: log/, records: []}}}}
      - {{id: sweep, move: {{connection: drop, source: none/, dest: gone/}}}}
      - {{id: clear, delete: {{connection: drop, key: none/, include: "*"}}}}
    """
    for number in range(3):
        deliver(gcs, number)
        pipeline.run(job).raise_for_failure()
    assert len(gcs.names("lake", JOURNAL)) == 1
    before = len(gcs.calls)
    idle = pipeline.run()
    assert (idle.status, idle.nodes["mirror"]["result"]["skipped"], changes(gcs, before)) == ("succeeded", 3, [])


def test_a_run_that_changed_nothing_is_not_resumed(pipeline, gcs):
    refusal = gcs.fail("upload", status=403, times=None)
    assert pipeline.run("nodes: [{id: a, put: {connection: lake, key: a, data: x, if_exists: version}}]").undone is None
    refusal.remove()
    assert pipeline.run().finished_first is None
    assert gcs.names("lake") == ["a"]


@pytest.mark.parametrize(
    ("top", "dest", "journal"),
    [
        ("state: gs://drop/books/", "gs://lake/out/", ("drop", "books/_bucketline/runs/job/")),
        ("state: {connection: lake}", "gs://lake/out/", ("lake", "_bucketline/runs/job/")),
        ("", "gs://lake/out/', state: 'gs://lake/books/", ("lake", "books/_bucketline/runs/job/")),
        ("", "gs://lake/out/day={{ run.start | date }}/", ("lake", JOURNAL)),
    ],
)
def test_where_the_journal_is(pipeline, gcs, top, dest, journal):
    deliver(gcs, 1)
    pipeline.run(f"{top}\nnodes: [{{id: a, ingest: {{source: 'gs://drop/in/', dest: '{dest}'}}}}]").raise_for_failure()
    assert len(gcs.names(*journal)) == 1


def test_a_state_that_the_next_run_would_not_find_is_a_mistake(pipeline):
    [(line, _, message)] = pipeline.mistakes("nodes: [{id: a, list: ./}]\nstate: gs://lake/{{ run.id }}/")
    assert (line, "cannot depend on run.id" in message) == (2, True)


SHARE = """
    state: gs://lake/books/
    params: {token: "", key: "{{ env.API_KEY }}"}
    connections:
      lake: {url: "gs://lake/", credentials: key.json, retry_for: 0}
    nodes:
      - {id: rows, read: {connection: lake, key: "in/*.csv"}}
      - {id: blob, get: {connection: lake, key: "in/*.csv"}}
      - {id: links, for_each: [a, b], sign: {connection: lake, key: "{{ item }}"}}
      - {id: mark, put: {connection: lake, key: mark, data: "{{ params.key }}", sign: true, if_exists: version}}
      - {id: ticket, http: "{{ env.HOOK }}/ticket"}
      - id: tell
        http:
          url: "{{ env.HOOK }}/tell"
          headers: {Authorization: "Bearer {{ params.token }}"}
          json:
            rows: "{{ nodes.rows.result.records }}"
            blob: "{{ nodes.blob.result.data | b64decode }}"
            links: "{{ (nodes.links.result + [nodes.mark.result]) | map(attribute='signedUrl') | list }}"
"""


@pytest.fixture
def shared(pipeline, gcs, hook, monkeypatch):
    """A run that has read data and signed, and has failed at its last node."""
    monkeypatch.setenv("API_KEY", "s3cr3t-variable")
    gcs.service_account("signer", {"*": "objectUser"}).key_file(pipeline.folder / "key.json")
    gcs.put("lake", "in/1.csv", "n\ns3cr3t-cell\n")
    hook.replies = [(200, b"s3cr3t-reply", {}), 500]
    assert pipeline.run(SHARE, set={"token": "s3cr3t-token"}).undone == ["tell"]


def test_no_secret_link_or_data_is_kept_and_they_are_worked_out_again(pipeline, gcs, hook, shared):
    kept = b"".join(gcs.get("lake", name) for name in gcs.names("lake", "books/"))
    assert b"in/1.csv" in kept
    assert not re.search(b"s3cr3t|bgpzM2Ny|Signature|PRIVATE", kept)
    with pytest.raises(UsageError, match="Give it again"):
        pipeline.run()
    gcs.put("lake", "in/2.csv", "n\nnewer\n")
    pipeline.run(set={"token": "rotated-token"}).raise_for_failure()
    assert [request.path for request in hook.requests] == ["/ticket", "/tell", "/tell", "/ticket", "/tell"]
    resumed = hook.requests[2]
    sent = json.loads(resumed.body)
    assert (sent["rows"], sent["blob"]) == ([{"n": "s3cr3t-cell"}], "n\ns3cr3t-cell\n")
    assert ["X-Goog-Signature" in link for link in sent["links"]] == [True] * 3
    assert resumed.headers["Authorization"] == "Bearer rotated-token"
    assert gcs.names("lake", "mark") == ["mark", "mark.1"]


def test_data_that_has_changed_is_not_passed_off_as_what_was_read(pipeline, gcs, hook, shared):
    gcs.put("lake", "in/1.csv", "n\nother\n")
    assert "in/1.csv has changed or gone since this run read it" in str(pipeline.run(set={"token": "t"}).failure())
    assert len(hook.requests) == 2


def test_the_cell_that_failed_a_file_is_not_kept(pipeline, gcs):
    deliver(gcs, 1)
    gcs.put("drop", "in/bad.csv", "n\ns3cr3t\n")
    refuse_backups(gcs)
    result = pipeline.run(BACK_UP.replace("load_files: 1", "fields: ['n:integer']"))
    assert "s3cr3t" in result.nodes["load"]["result"]["files"][1]["error"]["message"]
    kept = b"".join(gcs.get("lake", name) for name in gcs.names("lake", JOURNAL))
    assert b"bad.csv" in kept and b"s3cr3t" not in kept


def test_finished_work_needs_no_data_that_has_gone(pipeline, gcs, hook):
    deliver(gcs, 1)
    hook.replies = [500]
    pipeline.run("""
        nodes:
          - {id: rows, read: "gs://drop/in/"}
          - {id: each, for_each: "{{ nodes.rows.result.records }}", put: {key: "gs://lake/{{ item.n }}", data: x}}
          - {id: tidy, when: "{{ nodes.rows.result.records }}", delete: "gs://drop/in/1.csv"}
          - {id: tell, http: {url: "{{ env.HOOK }}", json: "{{ nodes.rows.result.count }}"}}
    """)
    pipeline.run().raise_for_failure()
    assert hook.sent() == [1, 1, 0]


def test_a_download_that_went_with_the_disk_is_made_again(pipeline, gcs):
    deliver(gcs, 1)
    refusal = gcs.fail("upload", "copy", status=403, times=None)
    pipeline.run("""
        state: gs://lake/books/
        nodes:
          - {id: fetch, get: {key: "gs://drop/in/1.csv", file: work/a.csv}}
          - {id: send, put: {key: "gs://lake/copy", file: work/a.csv}}
    """)
    refusal.remove()
    shutil.rmtree(pipeline.folder / "work")
    assert pipeline.run().finished_first[0].status == "succeeded"
    assert gcs.get("lake", "copy") == b"n\n1\n"


@pytest.mark.parametrize(
    "node",
    ["put: {key: 'gs://lake/out/link', if_exists: version, data: %s}", "write: {key: 'gs://lake/out/', records: [%s]}"],
)
def test_a_link_that_had_landed_unseen_is_not_written_again(pipeline, gcs, monkeypatch, node):
    gcs.service_account("signer", {"*": "objectUser"}).key_file(pipeline.folder / "key.json")
    job = """
        params: {go: true, lifetime: %s}
        connections: {lake: {url: "gs://lake/", credentials: key.json}}
        nodes:
          - {id: link, sign: {connection: lake, key: a, expires: "{{ params.lifetime }}"}}
          - {id: store, when: "{{ params.go }}", %s}
    """
    node %= '{url: "{{ nodes.link.result.signedUrl }}"}'
    with deadline.within() as scope, pytest.raises(Stopped):
        gcs.after("upload", "out/*", callback=lambda call: scope.stop())
        pipeline.run(job % ("1h", node))
    pipeline.run(job % ("2h", node), set={"go": False}).raise_for_failure()
    assert len(gcs.names("lake", "out/")) == 1


def test_a_move_that_was_cut_off_counts_all_that_it_moved(pipeline, gcs):
    deliver(gcs, 1)
    gcs.fail("move", status=503, acted=True)
    gcs.fail("stat", "done/*", when=lambda call: not gcs.names("drop", "in/"))
    first = pipeline.run("""
        nodes:
          - {id: sweep, move: {connection: drop, source: in/, dest: done/}}
          - id: tell
            when: "{{ nodes.sweep.result.moved }}"
            put: {key: "gs://lake/told", data: "{{ nodes.sweep.result.moved }}"}
    """)
    assert first.undone == ["sweep", "tell"]
    pipeline.run().raise_for_failure()
    assert gcs.get("lake", "told") == b"1"


def test_items_are_known_by_value_when_the_list_is_mended(pipeline, gcs, hook):
    job = "nodes: [{id: a, for_each: %s, parallel: 1, http: {url: '{{ env.HOOK }}', json: '{{ item }}'}}]"
    hook.replies = [200, 400]
    pipeline.run(job % "[a, bad, c]")
    assert pipeline.run(job % "[c, a]").finished_first
    assert hook.sent() == ["a", "bad", "c", "c", "a"]


@pytest.mark.parametrize("is_unfinished", [False, True])
def test_runs_at_once_repeat_no_write(pipeline, gcs, is_unfinished):
    deliver(gcs, 1, 2, 3)
    pipeline.save(f"{BACK_UP}\n      - {{id: log, write: {{key: 'gs://lake/log/', records: '{FILES}'}}}}")
    if is_unfinished:
        refusal = refuse_backups(gcs)
        pipeline.run()
        refusal.remove()
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: pipeline.run().status, range(3))) == ["succeeded"] * 3
    assert numbers(gcs, "backup/") == numbers(gcs, "out/") == [1, 2, 3]
    assert sum(json.loads(gcs.get("lake", name))["records"] for name in gcs.names("lake", "receipts/")) == 3
    assert len(records_in(gcs, prefix="log/")) == 3


def test_a_process_that_fell_behind_adds_no_load_to_a_finished_node(pipeline, gcs):
    deliver(gcs, 1, 2)
    pipeline.save(BACK_UP)

    def overtake(call):
        gcs.delete("drop", "in/2.csv")
        pipeline.run().raise_for_failure()

    # The slow one has read 2.csv, which the other never sees, and is about to claim it.
    gcs.before("upload", "out/_bucketline/log/000000000003", callback=overtake)
    pipeline.run().raise_for_failure()
    assert numbers(gcs, "backup/") == numbers(gcs, "out/") == [1]


QUEUED = """
    nodes:
      - {id: rows, read: "gs://drop/in/"}
      - {id: log, write: {connection: lake, key: log/, records: "{{ nodes.rows.result.records }}", drain_timeout: 0}}
      - {id: later, %s}
"""


@pytest.mark.parametrize(
    "node",
    [
        'delete: {connection: drop, key: in/, include: "*"}',
        "move: {connection: drop, source: in/, dest: done/}",
        "copy: {connection: drop, source: other, dest: in/1.csv, if_exists: overwrite}",
        "ingest: {source: 'gs://drop/in/', dest: out/, after: delete}",
        "stat: {key: 'gs://drop/in/1.csv', set: {seen: yes}}",
    ],
)
def test_nothing_is_removed_while_a_write_is_only_queued(pipeline, gcs, node):
    deliver(gcs, 1)
    gcs.put("drop", "other", "n\n")
    outage = gcs.fail("upload", bucket="lake", times=None)
    assert statuses(pipeline.run(QUEUED % node)) == {"rows": "succeeded", "log": "queued", "later": "held"}
    assert gcs.get("drop", "in/1.csv") == b"n\n1\n"
    outage.remove()
    assert statuses(pipeline.run().finished_first[0])["later"] == "succeeded"
    assert numbers(gcs, "log/") == [1]


@pytest.mark.parametrize("keeps_outbox", [True, False])
def test_a_run_that_ended_with_75_and_is_retried_stores_its_records_once(pipeline, gcs, private_home, keeps_outbox):
    deliver(gcs, 1)
    outage = gcs.fail("upload", bucket="lake", times=None)
    pipeline.save(QUEUED % "list: 'gs://drop/'" + "    state: gs://drop/books/")
    assert [pipeline.run().failure().exit_code for _ in range(2)] == [75, 75]
    assert len(bucketline.manage_outbox().entries) == 1
    outage.remove()
    if not keeps_outbox:
        shutil.rmtree(private_home)
    pipeline.run().raise_for_failure()
    assert numbers(gcs, "log/") == [1]
    pipeline.run().raise_for_failure()
    assert numbers(gcs, "log/") == [1, 1]


def test_a_dry_run_leaves_an_unfinished_run_as_it_is(pipeline, gcs, caplog):
    deliver(gcs, 1)
    refuse_backups(gcs)
    first, before = pipeline.run(BACK_UP), len(gcs.calls)
    caplog.set_level("INFO")
    pipeline.run(dry_run=True).raise_for_failure()
    assert f"Would first finish run {first.run_id}, with copies, receipt still to do." in caplog.text
    assert changes(gcs, before) == []


CUT = """
    connections: {drop: {url: "gs://drop/", discovery_limit: 2}}
    nodes:
      - {id: all, list: {connection: drop%s}}
      - id: each
        for_each: "{{ nodes.all.result.objects | default([]) }}"
        get: {connection: drop, key: "{{ item.name }}"}
"""


def test_a_list_that_was_cut_short_is_used_only_if_its_node_set_the_limit(pipeline, gcs):
    deliver(gcs, 1, 2, 3)
    assert "cut at 2 names. Give all a `discovery_limit`" in str(pipeline.run(CUT % "").failure())
    for limit in (2, 3):
        assert len(pipeline.run(CUT % f", discovery_limit: {limit}").nodes["each"]["result"]) == limit


def test_a_param_from_the_environment_does_not_change_within_a_run(pipeline, gcs, monkeypatch):
    text = """
        params: {day: "{{ env.DAY }}", api_key: "{{ env.KEY }}"}
        nodes:
          - id: first
            put: {connection: lake, key: "{{ params.day }}/a", data: x, if_exists: version}
          - id: second
            put: {connection: lake, key: "{{ params.day }}/b", data: x, if_exists: "{{ env.RULE }}"}
    """
    gcs.put("lake", "monday/b", "taken")
    for name, value in {"DAY": "monday", "KEY": "old", "RULE": "error"}.items():
        monkeypatch.setenv(name, value)
    assert pipeline.run(text).undone == ["second"]
    for name, value in {"DAY": "tuesday", "KEY": "new", "RULE": "version"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match="took the param day from the environment"):
        pipeline.run()
    assert pipeline.run(set={"day": "monday"}).finished_first[0].status == "succeeded"
    assert (gcs.get("lake", "monday/b.1"), gcs.names("lake", "tuesday/")) == (b"x", [])
