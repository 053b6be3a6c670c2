"""Every operation on a store that is neither GCS nor a disk. test_example.py runs this where `mem://` is installed."""

import gzip
import json
import os
import subprocess
import sys
import uuid

import pytest
from bucketline_example.memory import MemoryStore

import bucketline
from bucketline import Connection, Location, errors
from bucketline.cli.main import main
from bucketline.testing import StoreContract
from tests.objects.helpers import KMS_KEY
from tests.support import records_in


@pytest.fixture
def mem():
    return f"mem://{uuid.uuid4().hex}/"


@pytest.fixture
def without_attributes(monkeypatch):
    """The store as one that keeps only bytes, such as a file server."""
    put = MemoryStore.put

    def put_bytes(self, key, data, *, attributes=None, write_id=None, **conditions):
        return put(self, key, data, **conditions)

    monkeypatch.setattr(MemoryStore, "put", put_bytes)
    monkeypatch.setattr(MemoryStore, "keeps_attributes", False)


@pytest.fixture(params=["with attributes", "without"])
def either(request, mem):
    if request.param == "without":
        request.getfixturevalue("without_attributes")
    return mem


class TestWithoutAttributes(StoreContract):
    @pytest.fixture
    def location(self, mem, without_attributes):
        return mem


def contents(bucket, pattern="**"):
    return {each.name: bucketline.get(bucket + each.name).data for each in bucketline.list(bucket + pattern).objects}


def test_objects(either):
    for name in ("a", "b"):
        bucketline.put(f"{either}in/{name}", data=name)
    assert bucketline.copy(either + "in/", either + "copy/").copied == 2
    assert bucketline.copy(either + "in/", either + "copy/").skipped == 2
    assert bucketline.move(either + "copy/", either + "copy/deeper/").moved == 2
    for _ in range(2):
        bucketline.compose(either + "copy/deeper/", either + "all")
    bucketline.delete(either + "in/", include="a")
    with pytest.raises(errors.AlreadyExists):
        bucketline.put(either + "all", data="other")
    bucketline.put(either + "all", data="other", if_exists="version")
    assert contents(either) == {
        "all": b"ab",
        "all.1": b"other",
        "in/b": b"b",
        "copy/deeper/a": b"a",
        "copy/deeper/b": b"b",
    }


def test_copies_to_and_from_a_bucket_of_the_same_name(gcs, either, tmp_path):
    gcs.create_bucket(bucket := either.split("/")[2])
    gcs.put(bucket, "a.csv", gzip.compress(b"id\n1\n"), content_encoding="gzip", kms_key=KMS_KEY)
    assert bucketline.copy(f"gs://{bucket}/", either).copied == 1
    assert bucketline.move(f"gs://{bucket}/", either).moved == 1
    assert bucketline.get(either + "a.csv").metadata.kms_key_name is None
    bucketline.copy(either, f"{tmp_path}/")
    bucketline.move(either, "gs://lake/")
    assert (tmp_path / "a.csv").read_bytes() == bucketline.get("gs://lake/a.csv").data == b"id\n1\n"
    assert (gcs.names(bucket), contents(either)) == ([], {})


def test_compose_keeps_the_encoding(mem):
    for name in "ab":
        bucketline.put(mem + name, data=gzip.compress(name.encode()), content_encoding="gzip")
    bucketline.compose([mem + "a", mem + "b"], mem + "a", if_exists="overwrite")
    assert bucketline.get(mem + "a").data == b"ab"


def test_what_the_store_cannot_do_is_refused(mem):
    bucketline.put(mem + "a", data="a")
    with pytest.raises(errors.UsageError, match="no signed URLs"):
        bucketline.sign(mem + "a")
    with pytest.raises(errors.UsageError, match="without KMS keys"):
        bucketline.put(mem + "b", data="b", kms_key=KMS_KEY)
    with pytest.raises(errors.UsageError, match="workers cannot share"):
        bucketline.copy(mem + "a", mem + "b", scheduler="tcp://127.0.0.1:1", dry_run=True)
    with pytest.raises(errors.UsageError) as refusal:
        bucketline.list("mem://user:hunter2@host/")
    assert "hunter2" not in str(refusal.value)
    assert list(contents(mem)) == ["a"]


def test_a_connection_keeps_its_keys_inside(mem):
    inside = Connection(mem + "in/")
    bucketline.put("a", data="a", connection=inside)
    bucketline.copy(inside.at(mem + "in/a"), Location(key="b"))
    bucketline.copy(mem + "in/a", Location(key="c"))
    for outside in ("../c", mem + "c", mem.replace("mem:", "gs:") + "in/a"):
        with pytest.raises(errors.UsageError, match="outside its connection"):
            bucketline.get(inside.at(outside))
    assert list(contents(mem)) == ["c", "in/a", "in/b"]


def test_ingest_with_the_source_the_state_and_the_archive_there(gcs, either):
    for number in (1, 2):
        bucketline.put(f"{either}in/{number}.csv", data=f"id\n{number}\n")
        options = {"state": either + "state/", "after": f"move:{either}done/"}
        assert bucketline.ingest(either + "in/", "gs://lake/out/", **options).loaded == 1
    assert sorted(record["id"] for record in records_in(gcs)) == ["1", "2"]
    assert list(contents(either)) == ["done/1.csv", "done/2.csv"]


def test_ingest_with_the_destination_there(gcs, either):
    gcs.put("drop", "a.csv", "id\n1\n")
    loads = [bucketline.ingest("gs://drop/", either + "out/", output_format="jsonl") for _ in range(2)]
    assert [load.loaded for load in loads] == [1, 0]
    assert contents(either) == {loads[0].objects[0].object_key: b'{"id":"1"}\n'}


def test_a_pipeline(mem, tmp_path):
    (job := tmp_path / "job.yaml").write_text(
        """
        connections:
          here: {url: "MEMin/"}
        nodes:
          - {id: a, put: {connection: here, key: "a*.csv", data: "id\\n1\\n"}}
          - {id: b, copy: {source: "MEM{{ nodes.a.result.objectKey }}", dest: {key: b/b.csv}}}
          - {id: load, ingest: {source: "MEMb/", dest: "MEMout/", output_format: jsonl}}
          - {id: log, write: {dest: "MEMlog/", key: id, records: [{id: 7}]}}
        """.replace("MEM", mem)
    )
    bucketline.put(mem + "in/a-other.csv", data="id\n2\n")
    assert bucketline.check(job).mistakes == []
    bucketline.run(job).raise_for_failure()
    assert list(contents(mem, "out/**").values()) == [b'{"id":"1"}\n']
    assert list(contents(mem, "log/**")) == ["log/7"]


WRITER_IN_AN_OUTAGE = """
import sys
from bucketline import errors
from bucketline.cli.main import main
from bucketline_example.memory import MemoryStore

def put(*_, **__):
    raise errors.Unavailable("The store is down.")

MemoryStore.put = put
sys.exit(main(sys.argv[1:]))
"""


def test_the_outbox_keeps_what_another_process_then_delivers(mem, tmp_path, cli):
    outbox, secret = ["--outbox", str(tmp_path / "outbox")], tmp_path / "key.json"
    words = ["write", mem, "--key", "id", "--drain-timeout", "0.2", "--credentials", str(secret), *outbox]
    assert subprocess.run([sys.executable, "-c", WRITER_IN_AN_OUTAGE, *words], input=b'{"id": 7}\n').returncode == 75
    [entry] = cli("outbox", "--json", *outbox).json["result"]["entries"]
    assert (entry["location"], entry.get("credentials")) == (mem + "7", None)

    without_plugin = cli("outbox", "flush", *outbox, env={**os.environ, "PYTHONPATH": ""})
    assert (without_plugin.code, "No installed package provides the store mem://" in without_plugin.stderr) == (1, True)
    assert main(["outbox", "flush", *outbox]) == 0
    assert json.loads(contents(mem)["7"]) == {"id": 7}
