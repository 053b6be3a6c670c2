"""Removing the half-written files that a killed process leaves in a local folder."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from bucketline.core.disk import DRAFT_PREFIX

IDLE_SECONDS = 600
"""Spares a writer that has yet to take its lock, or whose lock another machine cannot see."""

MOST_FOLDERS = 10_000

_swept: set[Path] = set()


def hold(draft: BinaryIO) -> None:
    """Mark a draft as in use for as long as it is open, however long its input keeps it waiting."""
    with suppress(OSError):  # Some network disks have no locks.
        fcntl.flock(draft, fcntl.LOCK_EX | fcntl.LOCK_NB)


def sweep_once(folder: Path) -> None:
    """A process reads each folder once, so that many writes to it cost no more than one."""
    if folder not in _swept and len(_swept) < MOST_FOLDERS:
        _swept.add(folder)
        sweep(folder)


def sweep(folder: Path) -> None:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(DRAFT_PREFIX) and entry.is_file(follow_symlinks=False):
                with suppress(OSError), open(entry, "rb") as draft:
                    if entry.stat().st_mtime < time.time() - IDLE_SECONDS:
                        fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        os.unlink(entry)
