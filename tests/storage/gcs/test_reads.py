"""Downloads and listings from a server that misbehaves."""

import gzip

import pytest

from bucketline.core import errors
from bucketline.storage.local.store import FolderStore
from bucketline.storage.store import read_bytes
from bucketline.storage.transfer import copy_object
from bucketline.testing.support import noise
from tests.storage.support import bucket, calls

DATA = noise(300_000)


@pytest.fixture
def store(gcs):
    gcs.put("lake", "a", DATA)
    return bucket()


def read_once(store, key="a"):
    with store.open(store.stat(key)) as download:
        return download.read()


def ranges(gcs):
    return [call.headers.get("range") for call in calls(gcs, "download")]


def test_a_cut_download_goes_on_from_where_it_was_cut(gcs, store):
    gcs.cut_body("download", after=100_001, times=2)
    assert read_once(store) == DATA
    assert ranges(gcs) == [None, "bytes=100001-", "bytes=200002-"]


def test_a_download_that_makes_progress_outlasts_the_retry_limit(gcs, store):
    gcs.cut_body("download", after=50_000, times=5)
    assert read_once(bucket(retry_for=0.15)) == DATA


def test_a_download_that_makes_no_progress_is_given_up(gcs, store):
    gcs.cut_body("download", after=0, times=None)
    with pytest.raises(errors.Unavailable, match="Cannot read gs://lake/a"):
        read_once(bucket(retry_for=0.15))


def test_a_range_answered_with_the_whole_body_repeats_no_byte(gcs, store):
    gcs.cut_body("download", after=100_001)
    gcs.cut_body("download", after=50_000)
    gcs.ignore_range("download", times=None)
    assert read_once(store) == DATA
    assert [call.status for call in calls(gcs, "download")] == [200, 200, 200]


def test_a_flipped_bit_fails_every_later_read_too(gcs, store):
    gcs.flip_bit("download")
    with store.open(store.stat("a")) as download:
        for _ in range(2):
            with pytest.raises(errors.ChecksumMismatch, match="gs://lake/a"):
                download.read()


def test_damaged_bytes_are_fetched_again_a_few_times(gcs, store):
    gcs.flip_bit("download", times=2)
    assert read_bytes(store, store.stat("a")) == DATA
    gcs.flip_bit("download", times=None)
    with pytest.raises(errors.ChecksumMismatch):
        read_bytes(store, store.stat("a"))


def test_damaged_bytes_never_become_a_local_file(gcs, store, tmp_path):
    gcs.flip_bit("download", times=None)
    with pytest.raises(errors.ChecksumMismatch):
        copy_object(store, store.stat("a"), FolderStore(), f"{tmp_path}/a")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("versioning", [False, True])
def test_a_source_overwritten_mid_read_gives_one_generation_only(gcs, store, versioning):
    gcs.create_bucket("lake", versioning=versioning)
    gcs.cut_body("download")
    gcs.after("download", callback=lambda call: gcs.put("lake", "a", bytes(len(DATA))))
    if versioning:
        assert read_once(store) == DATA
    else:
        with pytest.raises(errors.NotFound, match="replaced"):
            read_once(store)


def test_a_gzip_encoded_object_is_resumed_and_verified_as_stored(gcs, store):
    packed = gzip.compress(DATA, 1)
    gcs.put("lake", "t.csv", packed, content_type="text/csv", content_encoding="gzip")
    gcs.cut_body("download")
    assert read_once(store, "t.csv") == packed
    gcs.flip_bit("download")
    with pytest.raises(errors.ChecksumMismatch):
        read_once(store, "t.csv")


def test_an_object_that_the_server_unpacks_anyway_says_so_and_survives_a_cut(gcs, store):
    gcs.put("lake", "t.gz", gzip.compress(DATA, 1), content_type="application/gzip", content_encoding="gzip")
    gcs.cut_body("download")
    with store.open(store.stat("t.gz")) as download:
        assert download.transcoded
        assert download.read() == DATA


def test_packed_and_unpacked_bytes_are_never_joined(gcs, store):
    stored = gcs.put("lake", "t.gz", gzip.compress(DATA, 1), content_type="text/csv", content_encoding="gzip")
    gcs.cut_body("download")
    gcs.after("download", callback=lambda call: gcs.edit(stored, {"contentType": "application/gzip"}))
    with pytest.raises(errors.NotFound, match="encoding"):
        read_once(store, "t.gz")


def test_a_listing_goes_on_through_empty_short_and_failed_pages(gcs, store):
    names = [f"in/{number:02}" for number in range(11)]
    for name in names:
        gcs.put("lake", name, "")
    gcs.page_size = 4
    gcs.shorten_page(size=0, times=2)
    gcs.shorten_page(size=1)
    gcs.fail("list", html=True, status=502, skip=3)
    gcs.cut_body("list", skip=4)
    assert [info.key for info in store.list("in/")] == names


def test_a_listing_fetches_a_page_only_when_it_is_needed(gcs, store):
    gcs.put("lake", "b", "")
    gcs.page_size = 1
    assert next(store.list("")).key == "a"
    assert len(gcs.calls) == 1
