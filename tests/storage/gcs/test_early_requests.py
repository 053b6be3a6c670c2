"""Tiny files are asked for on connections that are open already, and their replies collected later."""

import threading

import pytest

from bucketline import errors
from bucketline.storage.store import read_bytes
from tests.ingestion.support import downloads, ids, ingest, table
from tests.storage.support import bucket, calls, stopped_once_struck

NAMES = [f"{number:03}" for number in range(150)]


@pytest.fixture
def files(gcs):
    for name in NAMES:
        gcs.put("drop", f"in/{name}.csv", table(f"f{name}"))
    return [f"f{name}" for name in NAMES]


@pytest.fixture
def store(gcs):
    store = bucket()
    store.put("a", b"first")
    store.put("b", b"second")
    return store


def test_a_reply_that_nobody_reads_does_not_answer_the_next_request(store):
    first, second = store.stat("a"), store.stat("b")
    store.open_early(first).close()
    assert read_bytes(store, second) == b"second"


def test_a_connection_serves_one_early_request_after_another(gcs, store):
    for info, content in [(store.stat("a"), b"first"), (store.stat("b"), b"second")] * 2:
        download = store.open_early(info)
        assert download.wait()
        assert read_bytes(store, info, download) == content
    assert sum(call.operation == "download" for call in gcs.calls) == 4


def test_an_early_request_reads_only_the_generation_that_was_seen(store):
    seen = store.stat("a")
    store.put("a", b"newer", if_generation=seen.generation)
    download = store.open_early(seen)
    assert not download.wait()
    with pytest.raises(errors.NotFound):
        read_bytes(store, seen, download)


@pytest.mark.parametrize("fault", ["fail", "drop", "lose_reply", "cut_body", "flip_bit"])
def test_a_fault_among_many_tiny_files_costs_one_more_request(gcs, files, fault):
    getattr(gcs, fault)("download", "in/100.csv")
    assert ingest().loaded == len(files)
    assert ids(gcs) == files
    assert sorted(downloads(gcs)) == sorted(f"in/{name}.csv" for name in [*NAMES, "100"])


def test_a_token_that_expires_among_many_tiny_files_is_renewed_once(gcs, files):
    account = gcs.service_account("loader", {"*": "objectUser"})
    gcs.anonymous = False
    gcs.after("download", "in/080.csv", callback=lambda _: gcs.expire_tokens())
    assert ingest(credentials=account.key).loaded == len(files)
    assert ids(gcs) == files
    assert len(calls(gcs, "token")) == 2


@pytest.mark.parametrize("blank_lines", [0, 20_000], ids=["tiny", "larger"])
def test_tiny_files_are_retried_side_by_side_with_the_one_before_them(gcs, blank_lines):
    for name in NAMES:  # In one pass, since files load in the order of their writes.
        gcs.put("drop", f"in/{name}.csv", table(f"f{name}") + "\n" * blank_lines * (name == "100"))
    together = threading.Barrier(3, timeout=30)
    for name in ("100", "101", "120"):
        gcs.fail("download", f"in/{name}.csv")
        gcs.before("download", f"in/{name}.csv", skip=1, callback=lambda _: together.wait())
    assert ingest().loaded == len(NAMES)
    assert not together.broken


@pytest.mark.parametrize("after", [None, 3], ids=["headers", "body"])
def test_a_deadline_ends_the_wait_for_a_tiny_file(gcs, files, after):
    with stopped_once_struck(gcs.stall("download", "in/100.csv", seconds=60, after=after)):
        ingest()
