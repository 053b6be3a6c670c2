"""What a `delete` or `move` node may take: never an object that the run has not dealt with."""

import posixpath
import re
import threading
from collections.abc import Set
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

from bucketline.core.errors import NotFound
from bucketline.core.results import Result
from bucketline.objects.delete import DeleteResult
from bucketline.objects.relocate import MoveResult
from bucketline.pipeline.config.calls import Call
from bucketline.pipeline.config.kinds import KINDS
from bucketline.pipeline.journal.entries import Done, Removing
from bucketline.pipeline.run.holds import overlap
from bucketline.storage.locations import Address
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import checksum_of, find, objects_under

_SELECTORS = ("include", "exclude", "match_metadata", "match_metadata_file", "min_age")


class Spared(Exception):
    """What a node would remove stays. The argument says why."""


class _Look(NamedTuple):
    order: int
    time: datetime
    read: Set[tuple[str, int]]
    """The locations and generations that it is known to have read, although they may have come after `time`."""

    def missed(self, url: str, live: ObjectInfo) -> bool:
        return live.created > self.time and (url, live.generation) not in self.read


class Sightings:
    """Where the run's nodes have been. Hours may pass before a run is resumed, and new files arrive meanwhile."""

    def __init__(self) -> None:
        self._looks: dict[str, list[_Look]] = {}
        """By place, when other processes read there."""
        self._writes: dict[str, int] = {}
        self._bad_files: set[str] = set()
        self._unloaded: list[str] = []
        self._order = count()
        self._lock = threading.Lock()

    def add(self, done: Done, looked: datetime | None) -> None:
        """`looked` is when its sources were read, if another process read them."""
        with self._lock:
            order, files = next(self._order), done.result.get("files", ())
            self._writes |= dict.fromkeys(map(_fixed_start, done.targets), order)
            if looked and done.sources and not KINDS[done.kind].removes:
                read = {(file["location"], file["generation"]) for file in files if "error" not in file}
                for url in done.sources:
                    self._looks.setdefault(_fixed_start(url), []).append(_Look(order, looked, read))
            self._bad_files.update(file["location"] for file in files if "error" in file)
            self._unloaded = [*self._unloaded, *done.sources] if done.left_files else self._unloaded

    def guarded(self, call: Call) -> Call:
        """The removal, less the files that failed to load or are newer than a finished node saw. Raises Spared."""
        if not (self._looks or self._bad_files or self._unloaded):
            return call
        source = _source(call)
        if is_of_one_object(call):
            if source.url in self._bad_files and not call.kind.writes:
                raise Spared(f"{source.url} failed to load, so it stays.")
            live = live_object(call) if (looks := self._looks_at(source.url)) else None
            if live and any(look.missed(source.url, live) for look in looks):
                raise Spared(f"{source.url} is newer than what this run read, so it stays.")
            return call
        if not (call.kind.writes or any(map(call.option, _SELECTORS))):  # It is refused for want of a filter.
            return call
        if any(overlap(source.url, each) for each in self._unloaded):
            raise Spared(f"{source.url} may hold files that are left for a later run to load, so nothing is removed.")
        folder = source.store.url(source.folder if call.kind.matches else source.key)
        with self._lock:
            bad = [_mask(each.removeprefix(folder)) for each in self._bad_files if each.startswith(folder)]
        call = call.with_options(exclude=[*call.option("exclude"), *bad])
        if looks := self._looks_at(_fixed_start(source.url), within=True):
            age = (datetime.now(UTC) - min(look.time for look in looks)).total_seconds()
            return call.with_options(min_age=max(age, call.option("min_age") or 0))
        return call

    def _looks_at(self, url: str, *, within: bool = False) -> list[_Look]:
        """Each counts, since an earlier node missed what a later one saw. What the run wrote is its own."""
        starts = [url[:end] for end in range(1, len(url) + 1)]
        with self._lock:
            written = max(self._writes.get(start, -1) for start in starts)
            places = starts + ([place for place in self._looks if place.startswith(url)] if within else [])
            return [look for place in places for look in self._looks.get(place, ()) if look.order > written]


def _fixed_start(url: str) -> str:
    return re.split(r"[*?]", url, maxsplit=1)[0]


def _mask(name: str) -> str:
    """A mask has no literal form, and one that matches a little more only spares more."""
    return re.sub(r"[*;\s]", "?", name)


def _source(call: Call) -> Address:
    return call.address(call.kind.locations[0])


def is_of_one_object(call: Call) -> bool:
    source = _source(call)
    if call.option("generation"):
        return True
    return not source.is_folder and (not call.kind.matches or call.option("literal") or not source.is_pattern)


def live_object(call: Call) -> ObjectInfo | None:
    source = _source(call)
    return find(source.store, source.key)


def is_meant(call: Call, meant: Removing) -> bool:
    """Not if the pipeline's file has since been mended to name another object."""
    return is_of_one_object(call) and _source(call).url == meant.location


def intention(step: str, call: Call, live: ObjectInfo) -> Removing:
    checksum = checksum_of(_source(call).store, live) if call.kind.writes else None
    return Removing(step, _source(call).url, live.generation, live.size, checksum)


def earlier_result(call: Call, meant: Removing) -> Result:
    """Of a removal whose object has gone."""
    source = _source(call)
    if not call.kind.writes:
        return DeleteResult(object_key=source.key)
    dest = call.address("dest")
    key = dest.child(posixpath.basename(source.key)).key if dest.is_folder else dest.key
    # The listing also finds KEY.1 and KEY.<time>.
    for info in objects_under(dest.store, key):
        if info.size == meant.size and checksum_of(dest.store, info) == meant.checksum:
            return MoveResult(moved=1, skipped=0, failed=0, bytes=meant.size, failures=[])
    if live_object(call):
        raise Spared(f"{source.url} was replaced before it could be moved, so the newer object stays.")
    raise NotFound(f"{source.url} has gone, and {replace(dest, key=key).url} does not hold what it was.")
