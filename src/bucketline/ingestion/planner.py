"""From a poll to loads: which files are left to load, and how they are grouped."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from bucketline.cluster.batches import in_batches
from bucketline.core.errors import BadData, DiskError, NotFound
from bucketline.destinations.base import Destination
from bucketline.destinations.load import LoadPlan
from bucketline.extract.expectations import RecordMinimum
from bucketline.extract.results import FileResult
from bucketline.ingestion import questions
from bucketline.ingestion.committer import Outcome
from bucketline.ingestion.expectations import record_minimum
from bucketline.ingestion.failures import Failures
from bucketline.ingestion.feed import FeedState
from bucketline.ingestion.late_files import plan_merge
from bucketline.ingestion.options import PlanOptions
from bucketline.ingestion.selection import Selection, Selector, select_following_moves
from bucketline.ledger.entries import FILES_PER_ENTRY, Event, LoadedFile, Moved, PassedOver, Repeat
from bucketline.ledger.moves import SourceMoves, source_moves
from bucketline.sources.base import Omitted, PolledT, Source
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import checksum_of

log = logging.getLogger(__name__)


class Planner(Protocol[PolledT]):
    """What the main path asks of the planner of files, below, and of that of a stream."""

    def follow_moves(self) -> None: ...

    def select(self, poll: Iterable[PolledT]) -> Selection: ...

    def loads(self, files: list[ObjectInfo], *, at_least: int = 1) -> Iterator[LoadPlan]: ...

    def minimum(self) -> RecordMinimum: ...

    def review(self, plan: LoadPlan, outcome: Outcome, *, may_retry: bool = True) -> None: ...

    def loaded_among(self, files: Iterable[ObjectInfo]) -> list[PolledT]: ...

    def describe(self, info: ObjectInfo) -> LoadedFile: ...


class LoadPlanner:
    def __init__(
        self,
        options: PlanOptions,
        source: Source,
        destination: Destination[Any, Any],
        feed: FeedState,
        failures: Failures,
    ) -> None:
        self._options = options
        self._source = source
        self._destination = destination
        self._ledger = destination.ledger
        self._state = destination.ledger.state
        self._feed = feed
        self._failures = failures
        self._batches: deque[list[ObjectInfo]] = deque()
        self._was_tidying = False
        # What replaces a table must be every match, also those that an unfinished sync has loaded already.
        self._takes_whole = feed.mode == "all" and feed.replaces

    def follow_moves(self) -> None:
        """Unfinished work names its outputs and its sources, so the ledger must first learn where they are now."""
        self._follow(self._destination.own_move())
        state, source = self._state, self._source
        if state.uncommitted or state.untidied:
            self._was_tidying = True
            with suppress(NotFound):
                files = list(source.data_files(source.poll(), Omitted())) if source.address.is_local else []
                self._follow(self._find_moves(files).moved)

    def select(self, poll: Iterable[ObjectInfo]) -> Selection:
        """Raises a question about the whole run, and fails the files that there is a question about."""
        select = partial(self._select_once, poll)
        selection = select_following_moves(select, self._source, self._find_moves, self._follow)
        if not self._options.baseline:
            questions.ask_about_run(selection, self._options, self._source, self._state)
        chosen, unusable = len(selection.pending), selection.omitted.unusable
        selection.pending, selection.backing_off = self._failures.hold_back(selection.pending)
        self._failures.add(FileResult.failed(name, 0, error) for name, error in unusable.items())
        asked = list(questions.ask_about_files(selection, self._options, self._source, self._state, self._destination))
        if not self._options.baseline:
            failed = {file.location for file in asked}
            self._destination.check_reload(questions.reloaded_by(selection, self._options, self._source, failed))
        self._failures.add(asked)
        if self._failures.files:
            selection.pending, _ = self._failures.hold_back(selection.pending)
        if self._takes_whole and (selection.unfinished or unusable or len(selection.pending) < chosen):
            selection.unfinished, selection.pending = selection.unfinished + selection.pending, []
        if not self._options.dry_run:
            self._record_unloaded(selection, poll)
        return selection

    def loads(self, files: list[ObjectInfo], *, at_least: int = 1) -> Iterator[LoadPlan]:
        """In order. They are smaller than the options allow, if that is what it takes to make `at_least` so many."""
        options = self._options
        if files:
            self._feed.warn_of_new_mapping()
        most_files = min(options.load_files, math.ceil(len(files) / at_least))
        most_bytes = min(options.load_size, math.ceil(sum(info.size for info in files) / at_least))
        self._batches = deque([files] if self._feed.replaces else in_batches(files, most_files, most_bytes))
        merges = options.write == "merge" and not options.order_by
        coming = set(map(self._source.location, files if merges else ()))
        del files  # Each load's files are let go once it is done.
        while self._batches:
            batch = self._batches.popleft()
            plan = plan_merge(batch, coming, self._source, options, self._state) if merges else LoadPlan(batch)
            plan.minimum = self.minimum()
            yield plan

    def minimum(self) -> RecordMinimum:
        """What the files of the next load to be committed are held to."""
        return record_minimum(self._options.min_records, self._options.pick, self._source, self._state)

    def review(self, plan: LoadPlan, outcome: Outcome, *, may_retry: bool = True) -> None:
        """If the destination does not say which file it objects to, halves are tried until one is left."""
        if outcome.ends_run:
            self._batches.clear()
        if not (refusal := outcome.refusal):
            return
        location, read = self._source.location, {file.location for file in outcome.files}
        files = [info for info in plan.files if location(info) in read]
        may_retry = may_retry and not self._feed.replaces  # Part of an export must not replace the table.
        named = {name: cause for name, cause in refusal.by_file.items() if name in read}
        if may_retry and not named and len(files) > 1:
            self._batches.extendleft([files[len(files) // 2 :], files[: len(files) // 2]])
            return
        subject = "it" if len(files) == 1 else "the files of this run"
        general = dict.fromkeys(read, f"{self._destination.name} cannot take {subject}: {refusal}.")
        causes = named if may_retry and named else general | named
        self._failures.add(
            FileResult.failed(name, info.generation, BadData(f"{name}: {causes[name]}"))
            for info in files
            if (name := location(info)) in causes
        )
        if rest := [info for info in files if location(info) not in causes]:
            self._batches.appendleft(rest)

    def loaded_among(self, files: Iterable[ObjectInfo]) -> list[ObjectInfo]:
        return [info for info in files if self._state.is_committed(self._source.location(info), info.generation)]

    def describe(self, info: ObjectInfo, *, with_checksum: bool = True) -> LoadedFile:
        """A file whose records are not read, as the ledger holds it."""
        checksum = checksum_of(self._source.store, info) if with_checksum else ""
        return LoadedFile(self._source.location(info), info.generation, info.size, checksum, info.created, records=0)

    def _select_once(self, poll: Iterable[ObjectInfo]) -> Selection:
        self._feed.start_attempt()
        url, mode = self._feed.feed.source, "all_unprocess" if self._options.baseline else self._feed.mode
        selector = Selector(self._source, self._options, self._state)
        try:
            selection = selector.select(poll, mode, self._feed.feed.sync, whole=self._takes_whole)
        except NotFound:
            # An exact key may rightly be missing, if this run or one beside it has just loaded and removed it.
            self._ledger.catch_up()
            loaded, busy = self._state.files.get(url), self._ledger.concurrent_events
            if loaded and loaded.tidied and (self._was_tidying or self._failures.has_looked_again or busy):
                return Selection()
            raise
        if not (selection.newest or self._feed.latest or self._options.repeats) and self._source.is_complete:
            log.warning("Nothing matches %s, and nothing has been loaded from it yet.", url)
        return selection

    def _find_moves(self, files: list[ObjectInfo]) -> SourceMoves:
        if not self._state.last:  # Nothing can have moved, and looking takes memory for each file.
            return SourceMoves()
        appends = self._options.write == "append"
        return source_moves(self._state, self._source.folder, files, self._destination.home, appends=appends)

    def _follow(self, moved: Moved | None) -> None:
        if moved:
            old, new = next(iter(moved.paths.items()), (self._state.destination, moved.destination))
            log.info("What the ledger has as %s is now at %s.", old, new)
            (self._state.move if self._options.dry_run else self._destination.record_move)(moved)

    def _record_unloaded(self, selection: Selection, poll: Iterable[ObjectInfo]) -> None:
        """What the selection has found out about the files that need no load."""
        self._record(Repeat, selection.repeats)
        passed = []
        for info in selection.newly_passed:
            # A local file is known again by its checksum, whatever is done to its times.
            with suppress(NotFound, DiskError):
                passed.append(self.describe(info, with_checksum=self._source.store.changes_in_place))
        self._record(PassedOver, selection.passed_again + passed)
        if not self._source.is_complete:
            self._source.acknowledge(self.loaded_among(poll))

    def _record(self, event: Callable[[list[LoadedFile]], Event], files: list[LoadedFile]) -> None:
        for start in range(0, len(files), FILES_PER_ENTRY):
            some = files[start : start + FILES_PER_ENTRY]
            touched = partial(self._feed.others_touched, {file.location for file in some})
            self._ledger.append(event(some), unless=touched)
