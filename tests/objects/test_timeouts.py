"""A deadline ends the work itself, wherever it waits."""

import os

import pytest

import bucketline
from tests.storage.support import ends_in_time, stopped_once_struck

DATA = bytes(1 << 20)
FAULTS = {
    "no answer": lambda gcs, operation: gcs.stall(operation, seconds=600),
    "stalled body": lambda gcs, operation: gcs.stall(operation, seconds=600, after=10),
    "trickle": lambda gcs, operation: gcs.trickle(operation, bytes_per_second=10_000),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_download_is_stopped_and_leaves_no_file(gcs, tmp_path, fault):
    gcs.put("drop", "a", DATA)
    with stopped_once_struck(FAULTS[fault](gcs, "download")):
        bucketline.get("gs://drop/a", tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("fault", ["no answer", "trickle"])
def test_an_upload_is_stopped(gcs, fault):
    with stopped_once_struck(FAULTS[fault](gcs, "upload")):
        bucketline.put("gs://drop/a", data=DATA)
    assert gcs.names("drop") == []


def test_a_bulk_move_is_stopped_and_keeps_its_source(gcs, tmp_path):
    gcs.put("drop", "a", DATA)
    with stopped_once_struck(FAULTS["stalled body"](gcs, "download")):
        bucketline.move("gs://drop/", tmp_path)
    assert (gcs.names("drop"), list(tmp_path.iterdir())) == (["a"], [])


@pytest.mark.parametrize("of_connection", [False, True])
def test_a_timeout_is_such_a_deadline(gcs, timeout_when, of_connection):
    stall = FAULTS["no answer"](gcs, "upload")
    access = {"timeout": timeout_when(lambda: stall.hits)}
    if of_connection:
        access = {"connection": bucketline.Connection(bucket="drop", **access)}
    with ends_in_time():
        bucketline.put("gs://drop/b", data=DATA, **access)
    assert stall.hits == 1


def test_a_silent_standard_input_is_stopped(gcs, cli):
    process = cli.start("put", "-", "gs://drop/a", "--timeout", "500ms")
    os.write(process.stdin.fileno(), b"the start")
    assert process.wait() == 1
    assert b"Not finished after 0.5 s" in process.stderr.read()
    assert gcs.names("drop") == []


def test_a_standard_output_that_nobody_reads_is_stopped(gcs, cli):
    gcs.put("drop", "a", DATA)
    process = cli.start("get", "gs://drop/a", "--timeout", "1s")
    assert process.wait() == 1
    assert b"Not finished after 1 s" in process.stderr.read()
