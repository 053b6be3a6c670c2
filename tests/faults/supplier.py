"""Whoever fills the drop folder: with whole files, and with files that are still on their way while a run goes by."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tests.faults.records import Version, encode, make_records
from tests.faults.world import World

LARGE_SIZES = (1_500_000, 1_500_000, 5_000_000, 9_000_000)
"""Past the sizes at which a file is streamed, gets objects of its own, and needs a resumable upload."""
TEMPORARY_NAMES = ("{}.filepart", ".{}.Ab12Cd", "{}.part", "{}.crdownload", "_temporary/{}")
"""Those of WinSCP, rsync, Firefox, Chrome and Hadoop."""


class Supplier:
    def __init__(self, world: World, chance: random.Random, folder: str, extension: str) -> None:
        self._world = world
        self._chance = chance
        self._folder = folder
        self._extension = extension
        self._lock = threading.Lock()
        self.has_large_files = chance.random() < 0.25
        self.versions: dict[str, Version] = {}
        self.latest: dict[str, Version] = {}
        """The finished files by path, in the order of writing."""
        self.unfinished: list[Version] = []

    def deliver(self, path: str | None = None, *, may_break: bool = True) -> None:
        with self._lock:
            self._finish(self._make(path, may_break=may_break))

    @contextmanager
    def writing_slowly(self) -> Iterator[None]:
        with self._begun() as (version, start), self._world.holding_open(version.path, start):
            yield

    @contextmanager
    def transferring(self) -> Iterator[None]:
        """A file is under a temporary name, in part or whole, and nothing holds it open."""
        with self._begun() as (version, start):
            name = self._chance.choice(TEMPORARY_NAMES).format(version.path.removeprefix(self._folder))
            self._world.plant(self._folder + name, self._chance.choice((start, version.data)))
            yield
            if self._folder + name in self._world.live:
                self._world.plant(self._folder + name, None)

    @contextmanager
    def _begun(self) -> Iterator[tuple[Version, bytes]]:
        self.unfinished.append(version := self._make(None, may_break=False))
        # Cut between two records, or in the last value of one, the start passes for a shorter file.
        end = version.data.rfind(b"\n", 0, -1) + self._chance.choice((1, 1, -2))
        yield version, version.data[:end]
        self.unfinished.remove(version)
        self._finish(version)

    def _make(self, path: str | None, *, may_break: bool) -> Version:
        path = path or f"{self._folder}part-{len(self.latest) + len(self.unfinished)}{self._extension}"
        label, chance = f"v{len(self.versions)}", self._chance
        is_large = self.has_large_files and chance.random() < 0.3
        count = 120 if is_large else chance.randint(2, 12)
        records = make_records(label, count, chance, chance.choice(LARGE_SIZES) // count if is_large else 1)
        data = encode(records, self._extension)
        # Only its last bytes are wrong, so most of its records have been parsed before that shows.
        is_broken = may_break and self._extension != ".csv" and chance.random() < 0.12
        self.versions[label] = Version(label, path, records, data[:-6] if is_broken else data, is_broken)
        return self.versions[label]

    def _finish(self, version: Version) -> None:
        self.latest.pop(version.path, None)
        self.latest[version.path] = version
        self._world.plant(version.path, version.data)
