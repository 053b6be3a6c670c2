import gzip
import json
import uuid

import pytest

import bucketline
from bucketline.testing import StoreContract


@pytest.fixture
def location():
    """An empty bucket."""
    return f"mem://{uuid.uuid4().hex}/"


class TestMemoryStore(StoreContract):
    """Every promise of a store, held against `location`."""


def records_in(folder):
    names = [each.name for each in bucketline.list(folder + "**").objects]
    bucket = bucketline.Connection(folder)
    contents = [(name, bucketline.get(bucket.at(name)).data) for name in names]
    texts = [gzip.decompress(data) if name.endswith(".gz") else data for name, data in contents]
    return [json.loads(line) for text in texts for line in text.splitlines()]


def test_ingest_loads_each_file_once(location):
    bucketline.put(location + "in/a.jsonl", data='{"id": 1}\n')
    assert bucketline.ingest(location + "in/", location + "out/").loaded == 1
    bucketline.put(location + "in/b.jsonl", data='{"id": 2}\n')
    assert bucketline.ingest(location + "in/", location + "out/").loaded == 1
    assert sorted(record["id"] for record in records_in(location + "out/")) == [1, 2]


def test_a_sink_delivers_through_the_outbox(location, tmp_path):
    with bucketline.BatchSink(location + "events/", batch_size=2, outbox=tmp_path) as sink:
        for number in range(5):
            sink.write({"id": number})
    assert sorted(record["id"] for record in records_in(location + "events/")) == [0, 1, 2, 3, 4]
