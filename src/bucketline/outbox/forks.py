"""Keeps the outbox's database connections and lock files out of a forked child.

SQLite's locks stay with the parent, but its note that it holds them is inherited, and is trusted even by a new
connection. The child would write without locks, to a log that the parent deletes when it closes.
"""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO
from weakref import WeakSet

from bucketline.outbox.schema import connect, explained, private_opener, when_unlocked

_links: WeakSet["Link"] = WeakSet()
_lock_files: WeakSet[BinaryIO] = WeakSet()
_registering = threading.RLock()
_paused = ExitStack()


class Link:
    """A connection that is closed before a fork, and opens when it is next used."""

    def __init__(self, outbox: Path) -> None:
        self._outbox = outbox
        self._connection: sqlite3.Connection | None = None
        self.in_use = threading.RLock()
        with _registering:
            _links.add(self)

    @contextmanager
    def use(self) -> Iterator[sqlite3.Connection]:
        """A fork waits for the end of the block."""
        with self.in_use, explained(self._outbox):
            self._connection = self._connection or when_unlocked(lambda: connect(self._outbox))
            yield self._connection

    def close(self) -> None:
        with self.in_use:
            if self._connection:
                self._connection.close()
                self._connection = None


def hold_lock(path: Path) -> BinaryIO:
    """A file that is locked until it is closed or this process ends. Call it while a link is in use."""
    file = open(path, "wb", buffering=0, opener=private_opener)  # noqa: SIM115
    _lock_files.add(file)
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def _pause() -> None:
    _registering.acquire()
    for link in list(_links):
        _paused.enter_context(link.in_use)
        link.close()


def _resume() -> None:
    _paused.close()
    _registering.release()


def _resume_in_child() -> None:
    for file in list(_lock_files):  # Left open, they would make a killed parent look alive.
        file.close()
    _resume()


os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)
