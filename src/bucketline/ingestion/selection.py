"""Which of a source's files a run loads, and in what order."""

import heapq
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from bucketline.core.errors import DiskError, NotFound
from bucketline.extract.expectations import CLOCK_SKEW
from bucketline.ingestion import newer_files
from bucketline.ingestion.options import Mode, SelectionOptions
from bucketline.ledger.entries import LoadedFile, Moved
from bucketline.ledger.moves import MOST_ROUNDS, SourceMoves
from bucketline.ledger.state import State
from bucketline.sources.base import BaseSource, Omitted, Source
from bucketline.sources.not_data import markers_among
from bucketline.sources.ordering import Contradiction, Version, contradicts_newest, contradicts_order, rank, series_of
from bucketline.sources.stream import Partition
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import holds

_RANKED_AT_ONCE = 5000


def mode_of(source: BaseSource[Any], options: SelectionOptions) -> Mode:
    return options.mode or ("last_unprocess" if source.takes_newest else "all_unprocess")


@dataclass
class Selection:
    newest: datetime | None = None
    """When the most recent match was written, if there is any."""
    omitted: Omitted = field(default_factory=Omitted)
    pending: list[ObjectInfo] = field(default_factory=list)
    """Oldest first."""
    passed_over: list[ObjectInfo] = field(default_factory=list)
    newly_passed: list[ObjectInfo] = field(default_factory=list)
    """Those of `passed_over` that the ledger does not know as such."""
    passed_again: list[LoadedFile] = field(default_factory=list)
    """Those that it knows and that were touched, under their new generations."""
    unfinished: list[ObjectInfo] = field(default_factory=list)
    """Too young, or open for writing."""
    backing_off: list[ObjectInfo] = field(default_factory=list)
    """Failed in a recent round of `watch`."""
    repeats: list[LoadedFile] = field(default_factory=list)
    """Loaded files that were touched or uploaded again unchanged, under their new generations."""
    contradiction: Contradiction | None = None
    """Where names and write times disagree about the newest file."""
    lookalikes: dict[str, str] = field(default_factory=dict)
    """By key, the files that may be copies of loaded ones, with the folder that those were in."""
    partitions: list[Partition] | None = None
    """Where each partition stands, if the source is a stream."""

    @property
    def backlog(self) -> int:
        """A measure of what is left to load, which falls as any run makes progress."""
        return len(self.pending) if self.partitions is None else -sum(each.position for each in self.partitions)

    @property
    def size(self) -> int:
        return sum(info.size for info in self.pending)

    def take_pending(self) -> list[ObjectInfo]:
        """Hand them over, so that they need not stay in memory until the run ends."""
        pending, self.pending = self.pending, []
        return pending


def select_following_moves(
    select: Callable[[], Selection],
    source: Source,
    find_moves: Callable[[list[ObjectInfo]], SourceMoves],
    follow: Callable[[Moved], None],
) -> Selection:
    """Local files that seem new may only have moved, and then the ledger must `follow` them before they are judged."""
    selection = select()
    for _ in range(MOST_ROUNDS if source.address.is_local else 0):
        found = find_moves([*selection.pending, *selection.newly_passed, *selection.unfinished])
        if not found.moved:
            selection.lookalikes = found.lookalikes
            break
        follow(found.moved)
        selection = select()
    return selection


class Selector:
    def __init__(self, source: Source, options: SelectionOptions, state: State) -> None:
        self._source = source
        self._options = options
        self._state = state
        self._changes_in_place = source.store.changes_in_place
        self._is_local = source.address.is_local
        self._now = datetime.now(UTC)

    def select(
        self, poll: Iterable[ObjectInfo], mode: Mode, sync: str | None = None, *, whole: bool = False
    ) -> Selection:
        """With a `sync`, only what was loaded as part of it counts as loaded. `whole` takes every file or none."""
        selection = Selection()
        files: Iterable[ObjectInfo] = self._finished(self._source.data_files(poll, selection.omitted), selection)
        if mode == "last_unprocess":
            self._select_newest(list(files), selection)
            return selection
        files = list(files) if whole else files
        for info in files:
            earlier = self._earlier(info)
            if not (earlier and (sync is None or earlier.sync == sync) and self._is_loaded(info, earlier, selection)):
                selection.pending.append(info.for_reading())
        if whole and selection.pending:
            selection.pending = list(files)
        selection.pending = self._oldest_first(selection.pending)
        return selection

    def _oldest_first(self, files: list[ObjectInfo]) -> list[ObjectInfo]:
        """By rank. That takes more memory than the file's description, so only some are held at a time."""

        def key(info: ObjectInfo) -> tuple[Any, ...]:
            return self.rank(self.version(info))

        starts = range(0, len(files), _RANKED_AT_ONCE)
        return list(heapq.merge(*(sorted(files[at : at + _RANKED_AT_ONCE], key=key) for at in starts), key=key))

    def contradiction_in_order(self, pending: list[ObjectInfo]) -> Contradiction | None:
        new, base = list(map(self.version, pending)), self._source.store.url("")
        rivals = (*newer_files.by_rank(self._state, base, None, new), *newer_files.in_series(self._state, base, new))
        loaded = self._loaded_versions(self._merged_with(pending, rivals))
        return contradicts_order({each.key: each for each in (*loaded, *new)}.values())

    def loaded_after(self, files: list[ObjectInfo]) -> list[Version]:
        """The loaded files that are more recent than the first of these, oldest first."""
        first = self.version(files[0])
        later = newer_files.by_rank(self._state, self._source.store.url(""), self._options.pick, [first])
        bar, loaded = self.rank(first), self._loaded_versions(self._merged_with(files, later))
        return sorted((each for each in loaded if self.rank(each) > bar), key=self.rank)

    def _merged_with(self, files: list[ObjectInfo], among: Iterable[LoadedFile]) -> Iterator[LoadedFile]:
        """Besides the source's own files, those of the same series. A file named alone has all its neighbours."""
        source, series = self._source, {series_of(info.key) for info in files}
        base = source.store.url("")
        is_alone, folder = not (source.address.is_folder or source.address.is_pattern), source.store.url(source.folder)
        for file in among:
            location = file.location
            is_neighbour = is_alone and location.rpartition("/")[0] + "/" == folder
            if (
                is_neighbour
                or source.selects(location)
                or (location.startswith(base) and series_of(source.key(location)) in series)
            ):
                yield file

    def rank(self, version: Version) -> tuple[Any, ...]:
        return rank(self._options.pick, version.key, version.written)

    def version(self, info: ObjectInfo) -> Version:
        return Version(info.key, self._written(info))

    def _written(self, info: ObjectInfo) -> datetime:
        """A local file can be given any date, but was not written after the system last saw it change."""
        if self._is_misdated(info.created):
            with suppress(OSError):
                return datetime.fromtimestamp(os.stat(info.key).st_ctime, UTC)
        return info.created

    def _finished(self, files: Iterable[ObjectInfo], selection: Selection) -> Iterator[ObjectInfo]:
        min_age = timedelta(seconds=self._options.min_age)
        doubtful: deque[ObjectInfo] = deque()
        for info in files:
            if selection.newest is None or info.created > selection.newest:
                written = self._written(info)
                if selection.newest is None or written > selection.newest:
                    selection.newest = written
            if not (min_age or self._changes_in_place) or self._was_loaded(info):
                yield info
            elif min_age and self._written(info) > self._now - min_age:
                selection.unfinished.append(info)
            else:
                doubtful.append(info)
        busy = self._source.store.being_written(info.key for info in doubtful)
        selection.unfinished += [info for info in doubtful if info.key in busy]
        while doubtful:
            if (info := doubtful.popleft()).key not in busy:
                yield info

    def _select_newest(self, files: list[ObjectInfo], selection: Selection) -> None:
        if self._source.address.is_folder or self._source.address.is_pattern:
            markers = markers_among(files, (self._source.key(file.location) for file in self._history))
            selection.omitted.not_data += len(markers)
            files = [info for info in files if info.key not in markers]
        infos = {info.key: info for info in self._not_loaded(files, selection)}
        passed = {key: file for key, info in infos.items() if (file := self._passed_over(info))}
        new = [self.version(info) for key, info in infos.items() if key not in passed]
        loaded = list(
            self._loaded_versions({file.location: file for file in (*self._history, *selection.repeats)}.values())
        )
        # A misdated file is no measure for those after it, but what was passed over for it must stay behind.
        may_go_back = len(loaded) == len(self._history)
        old = [Version(key, file.written) for key, file in passed.items() if not self._is_misdated(file.written)]
        if versions := [*new, *(old if may_go_back else ()), *loaded]:
            newest = max(versions, key=self.rank)  # Of equals the first, so that a correction loads.
            selection.pending = [] if newest.is_loaded else [infos.pop(newest.key)]
            selection.contradiction = contradicts_newest(versions)
        selection.passed_over = [info for info in infos.values() if not self._was_loaded(info)]
        selection.newly_passed = [info for info in selection.passed_over if info.key not in passed]
        touched = (
            info for info in infos.values() if info.key in passed and passed[info.key].generation != info.generation
        )
        selection.passed_again = [replace(passed[info.key], generation=info.generation) for info in touched]

    def _not_loaded(self, files: list[ObjectInfo], selection: Selection) -> Iterator[ObjectInfo]:
        # A full export that returns to what an older one held is news. On a disk that is no different from a touch.
        may_return = self._options.mode is not None and not self._changes_in_place
        latest = max(self._history, key=lambda file: (file.entry, self.rank(self._version_of(file))), default=None)
        for info in files:
            earlier = self._earlier(info)
            returns = may_return and earlier and earlier != latest and earlier.generation != info.generation
            if not earlier or returns or not self._is_loaded(info, earlier, selection, renews=may_return):
                yield info

    @cached_property
    def _history(self) -> list[LoadedFile]:
        return list(self._source.loaded(self._state))

    def _loaded_versions(self, files: Iterable[LoadedFile]) -> Iterator[Version]:
        by_name = self._options.pick == "name"
        return (self._version_of(file) for file in files if by_name or not self._is_misdated(file.written))

    def _version_of(self, file: LoadedFile) -> Version:
        return Version(self._source.key(file.location), file.written, is_loaded=True)

    def _is_misdated(self, written: datetime) -> bool:
        return self._is_local and written > self._now + CLOCK_SKEW

    def _earlier(self, info: ObjectInfo) -> LoadedFile | None:
        return self._state.files.get(self._source.location(info))

    def _was_loaded(self, info: ObjectInfo) -> bool:
        """As far as the listing tells."""
        earlier = self._earlier(info)
        return earlier is not None and (
            earlier.generation == info.generation
            or (not earlier.tidied and (earlier.size, earlier.crc32c) == (info.size, info.crc32c))
        )

    def _is_loaded(self, info: ObjectInfo, earlier: LoadedFile, selection: Selection, *, renews: bool = False) -> bool:
        """Unless it `renews` them, the same bytes are no more recent than when they were loaded."""
        if earlier.generation == info.generation:
            return True
        if (earlier.tidied and not self._awaits_tidying(earlier)) or not self._has_bytes_of(info, earlier):
            return False
        written = info.created if renews else earlier.written
        selection.repeats.append(replace(earlier, generation=info.generation, written=written))
        return True

    def _passed_over(self, info: ObjectInfo) -> LoadedFile | None:
        file = self._state.passed_over.get(self._source.location(info))
        if file and (file.generation == info.generation or (self._changes_in_place and self._has_bytes_of(info, file))):
            return file
        return None

    def _has_bytes_of(self, info: ObjectInfo, file: LoadedFile) -> bool:
        try:
            return holds(self._source.store, info, file.size, lambda: file.crc32c)
        except (NotFound, DiskError):  # Loading it fails the same way, and reports the cause.
            return False

    def _awaits_tidying(self, earlier: LoadedFile) -> bool:
        """A local file's generation also changes with a touch, or when its permissions are mended for `after`."""
        untidied = self._state.untidied.values()
        return self._changes_in_place and any(claim.files[0].entry == earlier.entry for claim in untidied)
