"""A Delta table under --watch, in a pipeline, on a cluster, and without its extra."""

import signal
import subprocess
import sys
from functools import partial

import pytest

import bucketline
from tests.cluster.support import Cluster
from tests.destinations.delta.support import errors, lines
from tests.support import wait_until

PIPELINE = """
nodes:
  - id: load
    ingest:
      {source: gs://drop/in/, dest: gs://lake/t/, output_format: delta, write: merge, primary_key: id, load_files: 1}
  - id: tidy
    compact: {dest: gs://lake/t/, vacuum: 0}
"""


def test_a_pipeline_merges_and_compacts(bucket):
    bucket.drop("a.csv", "id,v\n1,a\n")
    bucket.drop("b.csv", "id,v\n2,b\n")
    (file := bucket.folder / "pipeline.yaml").write_text(PIPELINE)
    assert bucketline.check(file, connect=True).refusals == []
    bucketline.run(file).raise_for_failure()
    bucket.drop("c.csv", "id,v\n2,c\n")
    bucketline.run(file, dry_run=True).raise_for_failure()
    assert (bucket.rows("id", "v"), len(bucket.data_files())) == ([("1", "a"), ("2", "b")], 1)


def test_status_says_when_a_file_loaded_and_names_the_table(bucket):
    bucket.load("a.csv", "id\n1\n", write="replace", mode="last_unprocess")
    bucket.load("b.csv", "id\n2\n", write="replace", mode="last_unprocess")
    later, earlier = bucketline.status(bucket.dest).loaded_files
    assert (later.outputs, later.replaced, earlier.replaced) == ([bucket.dest], None, True)
    assert later.loaded_at > earlier.loaded_at


def test_without_the_extra_a_run_says_how_to_install_it_and_touches_nothing(lake):
    lake.drop("a.csv", "id\n1\n")
    code = "import sys; sys.modules['deltalake'] = None; from bucketline.cli.main import main; sys.exit(main())"
    words = [sys.executable, "-c", code, "ingest", lake.source, lake.dest, "--output-format", "delta"]
    finished = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (finished.returncode, lake.path().exists()) == (2, False)
    assert "pip install 'deltalake>=" in finished.stderr


@pytest.mark.slow
def test_a_watcher_follows_a_compaction_and_widens_what_it_wrote(bucket, cli):
    process = cli.start("ingest", bucket.source, bucket.dest, "--output-format", "delta", "--watch", "50ms")

    def has_committed(version):
        assert process.poll() is None, process.stderr.read().decode()
        return bucket.gcs.names("lake", f"t/_delta_log/{version:020}")

    for version, value in ((0, 1), (1, 2), (3, 2.5)):
        if version == 3:
            bucketline.compact(bucket.dest, vacuum=0)
        bucket.drop(f"{version}.ndjson", lines({"n": value}))
        wait_until(partial(has_committed, version))
    process.send_signal(signal.SIGTERM)
    process.wait()
    assert bucket.rows("n") == [1, 2, 2.5]


@pytest.mark.slow
def test_a_clusters_workers_stage_and_merge(bucket, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.have(one=[], two=[])
        for day in range(4):
            bucket.drop(
                f"{day}.ndjson", lines({"id": 0, "n": day / 2 if day else 0, "p": "a"}, {"id": day + 1, "p": "b"})
            )
        options = {"write": "merge", "primary_key": "id", "partition_by": "p", "scheduler": cluster.address}
        assert errors(bucket.ingest(load_files=1, **options)) == []
    finally:
        cluster.close()
    assert bucket.rows("id", "n") == [(0, 1.5), (1, None), (2, None), (3, None), (4, None)]
    assert bucket.leftovers() == []
