"""What cannot pass is not retried, and leaves nothing behind for a later run."""

import pytest

from bucketline.outbox.manage import manage
from tests.support import data_objects

WRITES = [
    "put: {key: 'gs://later/a', data: x, if_exists: version}",
    "put: {key: 'gs://later/a', data: \"{{ 'x' * 100000 }}\", if_exists: version}",
    "write: {key: 'gs://later/log/', records: [{n: 1}]}",
]


@pytest.mark.parametrize(
    "node",
    [
        "list: 'gs://later/'",
        "put: {key: 'gs://drop/bad.csv', data: other}",
        "copy: {source: 'gs://drop/', dest: 'gs://lake/'}",
        "sign: 'gs://drop/bad.csv'",
        "ingest: {source: 'gs://drop/', dest: 'gs://lake/out/'}",
        "list: {key: 'gs://drop/', credentials: {access_token: expired}}",
    ],
)
def test_a_lasting_failure_is_not_retried(pipeline, gcs, node):
    gcs.put("drop", "bad.csv", "a,b\n1,2,3\n")
    gcs.put("lake", "bad.csv", "other")
    metadata = pipeline.run(f"nodes: [{{id: a, retries: 2, backoff: 0, {node}}}]").nodes["a"]["_metadata"]
    assert (metadata["status"], metadata["retries"]) == ("failed", 0)


@pytest.mark.parametrize("node", WRITES)
def test_a_refused_write_does_not_arrive_later(pipeline, gcs, node, tmp_path):
    gcs.create_bucket("later")
    refusal = gcs.fail("upload", status=403, times=None)
    failed = pipeline.run(f"nodes: [{{id: a, retries: 2, backoff: 0, {node}}}]").nodes["a"]
    assert (failed["error"]["code"], failed["_metadata"]["retries"]) == ("permission_denied", 2)
    assert "outbox" not in failed["error"]["message"]
    refusal.remove()
    pipeline.run().raise_for_failure()
    manage("flush").raise_for_failure()
    assert len(data_objects(gcs, "later")) == 1
    assert list(tmp_path.rglob("content-*")) == []


def test_a_refusal_also_withdraws_the_attempt_that_timed_out(pipeline, gcs):
    gcs.create_bucket("later")
    gcs.stall("upload", seconds=600)
    gcs.fail("upload", status=400, times=None)
    settings = "timeout: 1s, retry_on_timeout: true, retries: 30, backoff: 0"
    result = pipeline.run(f"nodes: [{{id: a, {settings}, {WRITES[0]}}}]")
    assert result.nodes["a"]["error"]["code"] == "invalid_request"
    assert result.nodes["a"]["_metadata"]["retries"] >= 1
    assert (manage().waiting, manage().refused) == (0, 0)


def test_each_put_of_a_loop_gets_its_own_outcome(pipeline, gcs):
    gcs.put("lake", "3", "taken")
    result = pipeline.run("""
        nodes:
          - id: a
            for_each: "{{ range(8) }}"
            parallel: 2
            on_error: continue
            put: {connection: lake, key: "{{ item }}", data: "{{ item }}"}
    """)
    assert [each.get("objectKey") for each in result.nodes["a"]["result"]] == [*"012", None, *"4567"]
    assert [gcs.get("lake", name) for name in "237"] == [b"2", b"taken", b"7"]


@pytest.mark.parametrize("dest", ["jdbc:postgresql://db/shop?password=hunter2", "host=db password=hunter2"])
def test_a_servers_address_is_not_taken_for_a_folder(cli, tmp_path, dest):
    (tmp_path / "p.yaml").write_text(f"nodes: [{{id: a, ingest: {{source: in/, dest: '{dest}'}}}}]")
    run = cli("run", "p.yaml")
    assert run.code == 2 and "address of a server" in run.stderr and "hunter2" not in run.stderr
