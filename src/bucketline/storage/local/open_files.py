"""Telling which local files some program is still writing."""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from bucketline.core import deadline

QUIET_SECONDS = 2.0
"""Where the system cannot tell, a file is taken as finished once it has not changed for this long."""

_NETWORK_DISKS = ("nfs", "cifs", "smb")


def being_written(paths: Iterable[str]) -> set[str]:
    """Those of `paths` that are open for writing. One that cannot be opened is left for its reader to report."""
    busy, recent = set(), {}
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            continue
        try:
            if has_writer := _has_writer(descriptor):
                busy.add(path)
            elif has_writer is None and (changed := os.fstat(descriptor).st_ctime) > time.time() - QUIET_SECONDS:
                recent[path] = changed
        finally:
            os.close(descriptor)
    if recent:
        deadline.sleep(max(0, min(max(recent.values()) + QUIET_SECONDS - time.time(), QUIET_SECONDS)))
    return busy | {path for path, changed in recent.items() if _changed_at(path) != changed}


def _has_writer(descriptor: int) -> bool | None:
    """Linux refuses a read lease on a file that is open for writing. It answers only the file's owner, or root."""
    if sys.platform != "linux":
        return None
    try:
        # A writer that arrives during the lease has a signal sent here, and the usual one would end the process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        # A network disk refuses in the same way whenever its server has not delegated the file.
        return None if _is_network_disk(os.fstat(descriptor).st_dev) else True
    except OSError:
        return None
    return False


def _is_network_disk(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    return any(mount[2] == number and mount[mount.index("-") + 1].startswith(_NETWORK_DISKS) for mount in mounts)


def _changed_at(path: str) -> float | None:
    try:
        return os.stat(path).st_ctime
    except OSError:
        return None
