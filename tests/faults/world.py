"""An emulator and a local folder, with every change to their objects, so that each past moment can be examined."""

import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bucketline.emulator import Emulator
from bucketline.emulator.buckets import Bucket, StoredObject
from tests.faults.volume import Volume

BUCKETS = ("drop", "lake", "books")
LOCAL = "project/"
"""Stands where a bucket's name would, for the files in the folder in which the commands run."""
DATABASE = "database"
"""The folder in the project whose files only a database's driver can judge."""

_KMS_KEY = "projects/p/locations/eu/keyRings/ring/cryptoKeys/key"


@dataclass(frozen=True)
class Change:
    path: str
    """bucket/name"""
    old: bytes | None
    new: bytes | None
    planted: bool
    """Made by the harness, and not by the product."""


class World:
    def __init__(self, seed: int, conditions: frozenset[str], volume: Volume) -> None:
        self.gcs = Emulator(seed=seed)
        self.conditions = conditions
        self.volume = volume
        self.project = volume.path / "project"
        self.hits = Counter[str]()
        """How often each fault has really struck."""
        self.history: list[Change] = []
        self.live: dict[str, bytes] = {}
        self._planting = threading.local()
        self.project.mkdir()
        for name in BUCKETS:
            self.gcs.buckets[name] = _WatchedBucket(name, self)
            self.gcs.create_bucket(name, kms_key=_KMS_KEY if "no-checksums" in conditions else None)

    def file(self, path: str) -> Path:
        return self.project / path.removeprefix(LOCAL)

    def plant(self, path: str, data: bytes | None, *, keep_metadata: bool = False) -> None:
        """Write or, with None, remove as another program would. Local files change only while no process runs."""
        bucket, _, name = path.partition("/")
        self._planting.now = True
        if is_local(path):
            self._plant_file(self.file(path), data)
            self.note(path, data)
        elif data is None:
            self.gcs.delete(bucket, name)
        else:
            (self.gcs.overwrite if keep_metadata else self.gcs.put)(bucket, name, data)
        self._planting.now = False

    def _plant_file(self, file: Path, data: bytes | None) -> None:
        if data is None:
            file.unlink()
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        touch(file)

    @contextmanager
    def holding_open(self, path: str, start: bytes) -> Iterator[None]:
        """A local file has its name and the start of its content, and its writer has yet to finish."""
        self.plant(path, start)
        with self.file(path).open("ab"):
            yield

    def move_project(self, *, as_copy: bool) -> None:
        """A copy has other inodes, as a folder has after a restore, or when it is mounted anew."""
        # Folders whose names differ only in their digits may be separate deliveries.
        old, self.project = self.project, self.project.with_name(f"{self.project.name}-moved")
        if as_copy:
            shutil.copytree(old, self.project)
            shutil.rmtree(old)
        else:
            old.rename(self.project)

    def look_at_files(self) -> None:
        """Note what has become of the local files since the last look: first the writes, then the removals."""
        found = {}
        for folder, _, names in os.walk(self.project):
            for file in (Path(folder, name) for name in names if not name.startswith(".bucketline-draft-")):
                if (relative := file.relative_to(self.project)).parts[0] != DATABASE:
                    with suppress(FileNotFoundError):
                        found[f"{LOCAL}{relative}"] = file.read_bytes()
        for path in [*sorted(found), *sorted(set(filter(is_local, self.live)) - found.keys())]:
            if found.get(path) != self.live.get(path):
                self.note(path, found.get(path))

    def note(self, path: str, data: bytes | None) -> None:
        """For an object this is called under the emulator's lock, so the history has the true order."""
        self.history.append(Change(path, self.live.get(path), data, self.is_planting))
        if data is None:
            del self.live[path]
        else:
            self.live[path] = data

    @property
    def is_planting(self) -> bool:
        return getattr(self._planting, "now", False)

    def written(self, folder: str) -> list[tuple[str, bytes]]:
        """All that the product ever put where a consumer of this folder would read it."""
        return [
            (change.path, change.new)
            for change in self.history
            if change.new is not None and not change.planted and is_data(change.path, folder)
        ]


def is_data(path: str, folder: str) -> bool:
    return path.startswith(folder) and "/_bucketline/" not in path


def is_local(path: str) -> bool:
    return path.startswith(LOCAL)


def location(path: str) -> str:
    """As a command is given it."""
    return path.removeprefix(LOCAL) if is_local(path) else f"gs://{path}"


def touch(file: Path) -> None:
    """The file system's own clock ticks too slowly to keep quick writes in order."""
    os.utime(file, ns=(time.time_ns(),) * 2)


class _WatchedBucket(Bucket):
    def __init__(self, name: str, world: World) -> None:
        super().__init__(name, world.gcs.now())
        self._world = world

    def add(self, stored: StoredObject) -> None:
        super().add(stored)
        self._world.note(f"{self.name}/{stored.name}", stored.data)

    def remove(self, stored: StoredObject, *, keep_version: bool = True) -> None:
        super().remove(stored, keep_version=keep_version)
        if "_bucketline/" not in stored.name and not self._world.is_planting:
            self._world.look_at_files()  # A source may go only once its local output is there.
        self._world.note(f"{self.name}/{stored.name}", None)
