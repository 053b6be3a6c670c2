"""From a poll of a stream to loads: where each partition stands, and which of them are read together."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from bucketline.core.errors import BadData, Unavailable
from bucketline.core.retry import rounds
from bucketline.destinations.base import CommitConflict, Destination
from bucketline.destinations.load import LoadPlan
from bucketline.extract.expectations import RecordMinimum
from bucketline.extract.results import FileResult
from bucketline.ingestion import gaps
from bucketline.ingestion.committer import Outcome
from bucketline.ingestion.failures import Failures, SourceChanged
from bucketline.ingestion.feed import FeedState
from bucketline.ingestion.options import PlanOptions
from bucketline.ingestion.selection import Selection
from bucketline.ledger.entries import LoadedFile, Start
from bucketline.ledger.state import State
from bucketline.sources.stream import MOST_LOAD_BYTES, Partition, Stream, StreamChanged, placed
from bucketline.storage.object_info import ObjectInfo

_CHECKS = 5

log = logging.getLogger(__name__)


def standing(stream: Stream, destination: Destination[Any, Any]) -> Selection:
    """For `status`: the partitions that have more to load, and the gaps that would stop a run."""
    with closing(stream):
        selection = _selection_of(partitions := _checked(stream, stream.poll(), destination.ledger.state))
    selection.pending = [each.info() for each in partitions if each.lag and not each.has_gap]
    selection.omitted.unusable = {
        each.location: gaps.missing([each], stream, destination.arguments) for each in partitions if each.has_gap
    }
    return selection


def _checked(stream: Stream, poll: Iterable[Partition], state: State) -> list[Partition]:
    """A stream that changes while it is checked is polled again."""
    for _ in rounds(_CHECKS):
        with suppress(StreamChanged):
            return stream.checked(placed(poll, state))
        poll = stream.poll()
    raise Unavailable(f"{stream.url} changed each time that it was read. Try again.")


def _selection_of(partitions: list[Partition]) -> Selection:
    times = (each.recorded.written for each in partitions if each.recorded)
    return Selection(newest=max(times, default=None), partitions=partitions)


class StreamPlanner:
    def __init__(
        self,
        options: PlanOptions,
        stream: Stream,
        destination: Destination[Any, Any],
        feed: FeedState,
        failures: Failures,
    ) -> None:
        self._options = options
        self._stream = stream
        self._destination = destination
        self._ledger = destination.ledger
        self._state = destination.ledger.state
        self._feed = feed
        self._failures = failures
        self._ends: dict[tuple[str, str | None], int] = {}
        """As this run first saw them. It reads no further, however often it has to look again."""
        self._polled: dict[str, Partition] = {}
        """By location."""
        self._groups: deque[list[str]] = deque()
        """Locations that are loaded together, until none of them has more."""
        self._selection = Selection()

    def follow_moves(self) -> None:
        if moved := self._destination.own_move():
            (self._state.move if self._options.dry_run else self._destination.record_move)(moved)

    def select(self, poll: Iterable[Partition]) -> Selection:
        """Raises MessagesMissing, unless the run is one that accepts gaps."""
        self._feed.start_attempt()
        options, partitions = self._options, _checked(self._stream, poll, self._state)
        self._polled = {each.location: each for each in partitions}
        selection = self._selection = _selection_of(partitions)
        if options.baseline or options.accept_gap:
            behind = (each for each in partitions if options.baseline and (each.lag or not each.recorded))
            marked = {each.location: each for each in (*behind, *(each for each in partitions if each.has_gap))}
            selection.pending = [each.info() for each in marked.values()]
            for each in partitions:
                if each.has_gap:
                    log.warning("%s a gap. %s", "Would accept" if options.dry_run else "Accepting", gaps.describe(each))
            return selection
        self._destination.check_reload()
        self._refuse_gaps(partitions)
        for each in partitions:
            self._ends.setdefault((each.url, each.identity), each.end)
        if not options.dry_run:
            self._record_starts(partitions)
            self._stream.acknowledge([each for each in partitions if self._state.is_settled(each.recorded)])
        selection.pending, selection.backing_off = self._failures.hold_back(
            [each.info() for each in self._unread(self._polled)]
        )
        return selection

    def loads(self, files: list[ObjectInfo], *, at_least: int = 1) -> Iterator[LoadPlan]:
        self._feed.warn_of_new_mapping()
        self._groups = deque([[info.key for info in files]])
        most_bytes = min(self._options.load_size, MOST_LOAD_BYTES)
        while self._groups:
            if self._feed.others_touched(set(self._groups[0])):
                raise CommitConflict
            unread = self._unread(self._groups[0])
            if ready := [each for each in unread if (each.location, each.position) not in self._failures.files]:
                try:
                    segments = self._stream.fetch(ready, most_bytes)
                except StreamChanged:
                    raise SourceChanged from None
                yield LoadPlan(segments)
            else:
                self._groups.popleft()

    def minimum(self) -> RecordMinimum:
        """A segment's size says nothing about its sender."""
        return RecordMinimum()

    def review(self, plan: LoadPlan, outcome: Outcome, *, may_retry: bool = True) -> None:
        """If the destination does not say which partition it objects to, each is tried alone."""
        self._selection.partitions = placed(self._polled.values(), self._state)
        if outcome.ends_run:
            self._groups.clear()
        if not (refusal := outcome.refusal):
            return
        named = [file for file in outcome.files if file.location in refusal.by_file]
        if not named and len(outcome.files) > 1:
            self._groups.extend([location] for location in self._groups.popleft())
            return
        general = f"{self._destination.name} cannot take its messages: {refusal}."
        for file in named or outcome.files:
            cause = BadData(f"{file.location}: {refusal.by_file.get(file.location, general)}")
            self._failures.add([FileResult.failed(file.location, file.generation, cause)])

    def loaded_among(self, files: Iterable[ObjectInfo]) -> list[Partition]:
        partitions = placed(self._polled.values(), self._state)
        wanted = {info.key for info in files}
        return [each for each in partitions if each.location in wanted and self._state.is_settled(each.recorded)]

    def describe(self, info: ObjectInfo) -> LoadedFile:
        """A partition whose messages are passed over, as the ledger holds it."""
        partition = self._polled[info.key]
        return partition.moved_to(partition.end if self._options.baseline else partition.resumes_at)

    def _unread(self, locations: Iterable[str]) -> list[Partition]:
        """A partition waits while its last load is unfinished, since that load may yet be given up."""
        wanted = set(locations)
        return [
            replace(each, end=end)
            for each in placed(self._polled.values(), self._state)
            if each.location in wanted
            and each.position < (end := self._ends[each.url, each.identity])
            and self._state.is_settled(each.recorded)
        ]

    def _refuse_gaps(self, partitions: list[Partition]) -> None:
        if broken := [each for each in partitions if each.has_gap]:
            seen = self._state.last
            self._ledger.catch_up()  # Another run may have loaded what has expired since.
            if self._state.last != seen and not self._options.dry_run:
                raise SourceChanged
            raise gaps.missing(broken, self._stream, self._destination.arguments)

    def _record_starts(self, partitions: list[Partition]) -> None:
        """From here on, a message that expires unread is noticed, also in a partition that has had no load."""
        if starts := [each.moved_to(each.position) for each in partitions if not each.recorded]:
            event = Start(self._feed.unmapped, starts)
            if not self._ledger.append(event, unless=lambda: not self._state.continues(starts)):
                raise CommitConflict
