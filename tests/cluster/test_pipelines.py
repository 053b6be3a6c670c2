from textwrap import dedent

import pytest

import bucketline
from tests.cluster.support import fill
from tests.ingestion.support import ids


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "job.yaml").write_text(dedent(text).lstrip("\n"))
        return tmp_path / "job.yaml"

    return save


def test_nodes_run_on_the_workers_that_have_their_roles(gcs, cluster, saved, tmp_path):
    expected = fill(gcs, 2)
    file = saved("""
        params: {scheduler: ""}
        cluster: {scheduler: "{{ params.scheduler }}", wait_for_workers: 0}
        connections:
          drop: {url: "gs://drop/", roles: [eu]}
        nodes:
          - id: load
            roles: [pgp]
            ingest: {source: {connection: drop, key: in/}, dest: "gs://lake/out/"}
          - id: download
            on_cluster: false
            copy: {source: "gs://drop/in/", dest: here/}
          - id: archive
            roles: [us]
            move: {connection: drop, source: in/, dest: done/}
    """)
    result = bucketline.run(file, set={"scheduler": cluster.address})
    assert ids(gcs) == expected
    assert len(list((tmp_path / "here").iterdir())) == 2
    assert "has no worker with the roles eu, us." in result.nodes["archive"]["error"]["message"]
    assert len(gcs.names("drop", "in/")) == 2


COPY = 'copy: {source: "gs://drop/in/", dest: "gs://lake/"}'
CLUSTER = "cluster: tcp://127.0.0.1:8786"


@pytest.mark.parametrize(
    ("top", "node", "line", "message"),
    [
        ("cluster: nowhere", f"roles: [eu], {COPY}", 1, "tcp://HOST:PORT"),
        ("cluster: {send_credentials: true}", COPY, 1, "needs a `scheduler`"),
        ('cluster: {scheduler: "127.0.0.1:1", send_credential: true}', COPY, 1, "Did you mean send_credentials?"),
        ("name: job", f"roles: [eu], {COPY}", 3, "no cluster is named"),
        (CLUSTER, f"roles: [eu], on_cluster: false, {COPY}", 3, "no cluster is named"),
        (CLUSTER, f"roles: [a b], {COPY}", 3, "A role is a name"),
        (CLUSTER, 'roles: [eu], list: "gs://drop/"', 3, "`roles` is for ingest, copy and move"),
        (CLUSTER, 'ingest: {source: in/, dest: "gs://lake/"}', 3, "`on_cluster: false`"),
        (CLUSTER, 'ingest: {source: "gs://drop/", dest: "sqlite:///a.db", table: t}', 3, "cannot share a database"),
    ],
)
def test_check_finds_the_mistake_once(saved, top, node, line, message):
    (mistake,) = bucketline.check(saved(f"{top}\nnodes:\n  - {{id: one, {node}}}\n")).mistakes
    assert mistake.line == line
    assert message in mistake.message


def test_default_roles_pass_over_nodes_that_use_no_cluster(saved):
    nodes = f'nodes:\n  - {{id: one, list: "gs://drop/"}}\n  - {{id: two, {COPY}}}\n'
    assert not bucketline.check(saved(f"{CLUSTER}\ndefaults: {{roles: [eu]}}\n{nodes}")).mistakes
