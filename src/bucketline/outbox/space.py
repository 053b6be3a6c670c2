"""Room on the outbox's disk. Noting a delivery frees space but needs some first, so some is always kept back."""

import errno
import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from bucketline.core import disk

SPARE_BYTES = 256 << 10
"""Never filled with content."""

RESERVE_BYTES = 512 << 10
"""Held in a file that is given up when another program takes the spare room. It is more than the database's log."""

TIGHT_BYTES = 16 << 20
"""With less than this free, the database gives back at once whatever it does not need."""

_BYTES_A_CHANGE = 16 << 10


def free(queue: Path) -> int:
    return shutil.disk_usage(queue).free


def room(queue: Path) -> int:
    """The bytes that new content may take."""
    return free(queue) - SPARE_BYTES - (0 if (queue / "reserve").exists() else RESERVE_BYTES)


def no_room(outbox: Path) -> OSError:
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(outbox))


def affordable(queue: Path) -> int:
    """How many rows or pages one transaction may change."""
    return max(free(queue) // _BYTES_A_CHANGE, 1)


def adjust_reserve(queue: Path) -> None:
    reserve, left = queue / "reserve", free(queue)
    if left < SPARE_BYTES // 2:
        reserve.unlink(missing_ok=True)
    elif left >= RESERVE_BYTES + SPARE_BYTES and not reserve.exists():
        with suppress(OSError), disk.draft(reserve, 0o600) as (path, file):
            file.write(os.urandom(RESERVE_BYTES))  # Zeros take no room on a disk that compresses.
            file.flush()
            path.replace(reserve)


def shrink(database: sqlite3.Connection, queue: Path) -> None:
    """Give back the log and the unused pages, in steps that each fit in what the last one freed."""
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    [(unused,)] = database.execute("PRAGMA freelist_count").fetchall()
    while unused > 0:
        step = affordable(queue)
        database.executescript(f"PRAGMA incremental_vacuum({step}); PRAGMA wal_checkpoint(TRUNCATE)")
        unused -= step
