"""The disk that outlives a run's processes. As a tmpfs it can be made really full."""

import math
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ROOMY_BYTES = 1 << 30
FULL_FOR_SECONDS = 0.3


class Volume:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_mounted = False
        self.room: int | None = None
        """The bytes that are free at the start of this round, if they are few."""
        self.least_free = 0
        """The fewest that have been seen free since then."""
        self._ballast = path / "ballast"
        path.mkdir()

    @contextmanager
    def mounted(self) -> Iterator[None]:
        """It stays a plain folder where mounting is refused."""
        command = ["mount", "-t", "tmpfs", "-o", f"size={ROOMY_BYTES}", "tmpfs", str(self.path)]
        self.is_mounted = subprocess.run(command, capture_output=True, check=False).returncode == 0
        try:
            yield
        finally:
            if self.is_mounted:
                subprocess.run(["umount", self.path], check=True)

    @contextmanager
    def cramped(self, room: int, *, briefly: bool) -> Iterator[None]:
        """`briefly` gives the space back soon after it has run out, as somebody's clean-up would."""
        status, ended = os.statvfs(self.path), threading.Event()
        self._resize((status.f_blocks - status.f_bfree) * status.f_frsize + room)
        self.room = self.least_free = room
        watcher = threading.Thread(target=self._watch, args=(ended, briefly))
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            self._resize(ROOMY_BYTES)
            self.room = None

    @property
    def is_nearly_full(self) -> bool:
        """Or has been in this round."""
        return self.room is not None and self.least_free < self.room / 3

    def fill_up(self) -> None:
        """Another program takes all the space that is left, for a moment."""
        with suppress(OSError), self._ballast.open("wb", buffering=0) as file:
            if file.write(bytes(room := self.room or 0)) < room:
                self.least_free = 0

    def _watch(self, ended: threading.Event, briefly: bool) -> None:
        # A writer may wait for space without ever taking the last of it.
        relief_at = time.monotonic() + (1 if briefly else math.inf)
        while not ended.wait(0.002):
            status = os.statvfs(self.path)
            self.least_free = min(self.least_free, status.f_bavail * status.f_frsize)
            if briefly and (not status.f_bavail or time.monotonic() > relief_at):
                ended.wait(FULL_FOR_SECONDS)
                self._resize(ROOMY_BYTES)
                break
            if self._ballast.exists() and not ended.wait(FULL_FOR_SECONDS):
                self._ballast.unlink()
        self._ballast.unlink(missing_ok=True)

    def _resize(self, size: int) -> None:
        subprocess.run(["mount", "-o", f"remount,size={size}", self.path], check=True)
