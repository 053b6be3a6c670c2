"""What the storage tests share."""

import threading
import time
from contextlib import contextmanager

import pytest

from bucketline.core import deadline, errors
from bucketline.core.http import TIMEOUT
from bucketline.storage.connection import AccessOptions
from bucketline.storage.gcs.upload import PART_BYTES, PIECE_BYTES, SINGLE_REQUEST_BYTES
from bucketline.storage.locations import resolve
from tests.support import wait_until

ONE_PART = SINGLE_REQUEST_BYTES + 1
TWO_PARTS = PART_BYTES + PIECE_BYTES + 300_000


def bucket(name="lake", **access):
    return resolve(f"gs://{name}/", AccessOptions(**access)).store


def calls(gcs, operation):
    return [call for call in gcs.calls if call.operation == operation]


@contextmanager
def ends_in_time():
    """The block ends in DeadlineExceeded, and not because a socket ran into its own timeout."""
    started = time.monotonic()
    with pytest.raises(errors.DeadlineExceeded):
        yield
    assert time.monotonic() - started < min(TIMEOUT.connect_timeout, TIMEOUT.read_timeout) * 0.8


@contextmanager
def stopped_once_struck(fault):
    """The deadline passes only when the block is held up by `fault`."""

    def stop():
        wait_until(lambda: fault.hits)
        time.sleep(0.05)  # For the client to get from its last check of the deadline into its wait.
        scope.stop(errors.DeadlineExceeded("late"))

    with ends_in_time(), deadline.within() as scope:
        threading.Thread(target=stop, daemon=True).start()
        yield
    assert fault.hits
