"""The plain paths against gcp-storage-emulator, which shares no code with ours but checks no preconditions."""

import gzip

import pytest
from gcp_storage_emulator.server import create_server

from bucketline.storage.object_info import Attributes
from bucketline.storage.store import read_bytes
from bucketline.storage.transfer import move_object
from bucketline.testing.support import noise
from tests.ports import reserved_port
from tests.storage.support import TWO_PARTS, bucket


@pytest.fixture(scope="module")
def store():
    with reserved_port() as port, create_server("127.0.0.1", port, in_memory=True, default_bucket="lake"):
        yield bucket(endpoint=f"http://127.0.0.1:{port}", credentials={"access_token": "unchecked"})


@pytest.mark.parametrize("size", [0, 1000, TWO_PARTS])
def test_an_upload_is_moved_and_read_back(store, size):
    move_object(store, store.put(f"{size}/a #1", noise(size)), store, f"{size}/b+c")
    [listed] = store.list(f"{size}/")
    assert listed == store.stat(f"{size}/b+c")
    assert read_bytes(store, listed) == noise(size)


def test_a_listing_folds_and_starts_at_a_name(store):
    for name in ("in/s/3", "in/2", "in/1"):
        store.put(name, b"data")
    assert [getattr(item, "key", item) for item in store.list("in/", delimiter="/")] == ["in/1", "in/2", "in/s/"]
    assert [info.key for info in store.list("in/", start="in/2")] == ["in/2", "in/s/3"]


def test_a_gzip_encoded_object_is_read_as_stored(store):
    packed = gzip.compress(b"id\n01234\n")
    assert read_bytes(store, store.put("t.csv", packed, attributes=Attributes(content_encoding="gzip"))) == packed
