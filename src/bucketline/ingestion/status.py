"""Seeing and repairing what a ledger says: status and reset."""

import logging
import shlex
from collections.abc import Iterable, Iterator
from functools import partial
from heapq import nlargest
from itertools import islice
from typing import Any

from bucketline.core.errors import BucketlineError, NotFound, StateError, Unavailable, Unpublished
from bucketline.core.operation import operation
from bucketline.core.results import Failure, Result
from bucketline.destinations.base import Destination
from bucketline.extract.results import FileResult
from bucketline.ingestion.expectations import overdue_feed
from bucketline.ingestion.history import LoadedFileResult, with_history
from bucketline.ingestion.locations import open_destination
from bucketline.ingestion.missing_files import MissingFile, missing_files, way_back
from bucketline.ingestion.options import ResetOptions, StatusOptions
from bucketline.ingestion.recorded_files import recorded_locations
from bucketline.ingestion.results import PartitionResult, feed_failure, files_failure
from bucketline.ingestion.selection import Selection, Selector, mode_of, select_following_moves
from bucketline.ingestion.stream_planner import standing
from bucketline.ledger.entries import Forget, LoadedFile, Undone
from bucketline.ledger.ledger import Ledger
from bucketline.ledger.moves import source_moves
from bucketline.ledger.state import State
from bucketline.ledger.undoing import undone_deliveries
from bucketline.sources.base import BaseSource
from bucketline.sources.registry import open_source, stream_at
from bucketline.storage.connection import Place

log = logging.getLogger(__name__)


class StatusResult(Result):
    """Each list is cut at the limit. Loaded files come latest first."""

    loaded: int
    pending: int
    failed: int
    passed_over: int
    left_out: int
    """Names that are not data, such as hidden and temporary ones."""
    unfinished_loads: int
    """Claimed by a run that is still at work or was killed. The next run finishes them."""
    loaded_files: list[LoadedFileResult]
    pending_files: list[FileResult]
    failed_files: list[FileResult]
    partitions: list[PartitionResult] | None = None
    """Where each partition of a stream stands. Each also counts as one file."""
    overdue: list[Failure] | None = None
    """One for each source whose newest delivery is older than expected."""
    checked: bool | None = None
    """If true, a failed file or an overdue source is a failure of the call."""

    def failure(self) -> BucketlineError | None:
        failed = files_failure(self.failed_files, "failed to load")
        return feed_failure(failed, self.overdue or []) if self.checked else None


class ResetResult(Result):
    destination: str
    count: int
    records: int
    files: list[FileResult]
    """At most 1,000."""
    deleted_rows: int | None = None
    """With `delete_rows`, the rows that were deleted, or would be."""
    missing: list[MissingFile] | None = None
    """With `undone`, all the files whose rows stay missing until they are put back in the source."""
    forgotten: bool
    """False if the files were only shown."""


def _opened(options: StatusOptions | ResetOptions, beside: Place | None, *, warn: bool = True) -> Destination[Any, Any]:
    destination = open_destination(options.dest, options, beside)
    if warn and not (state := destination.ledger.state).last:
        log.warning("Nothing is recorded for %s. Name it, and any --state, as for ingest.", state.destination)
    return destination


def _latest(files: Iterable[LoadedFile], limit: int) -> list[LoadedFile]:
    return nlargest(limit, files, key=lambda file: (file.entry, file.written))


def _count_and_latest(files: Iterator[LoadedFile], limit: int) -> tuple[int, list[LoadedFile]]:
    count = 0
    latest: list[LoadedFile] = []
    while some := list(islice(files, max(limit, 5000))):
        count, latest = count + len(some), _latest([*latest, *some], limit)
    return count, latest


@operation(StatusOptions)
def status(options: StatusOptions) -> StatusResult:
    """Show which files are loaded into `dest`, when and to where, which are pending, and which failed and why."""
    destination = _opened(options, options.source, warn=not options.check)
    state = destination.ledger.state
    if options.check and not state.last:
        raise NotFound(f"Nothing is recorded for {state.destination}. Name it, and any --state, as for ingest.")
    if undone := destination.undone():
        disagreement = (
            f"{destination.name} has lost or regained loads, as a table does that was restored or dropped. To list "
            f"the files concerned, run: bucketline reset {shlex.join(destination.arguments)} --undone"
        )
        if options.check:
            raise StateError(disagreement)
        log.warning("%s", disagreement)
        state.undo(undone)
    if moved := destination.own_move():
        state.move(moved)
    if options.source is None:
        anywhere, urls = (
            options.model_copy(update={"connection": None}),
            {*state.feeds, *state.failures, *state.expected_every},
        )
        selections = [_next_selection(url, anywhere, destination) for url in sorted(urls)]
        loaded: Iterable[LoadedFile] = state.files.values()
    else:
        selections = [_next_selection(options.source, options, destination)]
        loaded = selections[0][0].loaded(state)
    waiting = _waiting(selections, state)
    pending = [file for file in waiting.values() if not file.error]
    failed = [file for file in waiting.values() if file.error]
    published = (file for file in loaded if not _is_unpublished(waiting.get(file.location)))
    count, latest = _count_and_latest(published, options.limit)
    return StatusResult(
        loaded=count,
        pending=len(pending),
        failed=len(failed),
        passed_over=sum(len(selection.passed_over) for _, selection in selections),
        left_out=sum(selection.omitted.not_data for _, selection in selections),
        unfinished_loads=len(state.uncommitted) + len(state.untidied) + len(state.purges),
        loaded_files=with_history(latest, destination),
        pending_files=pending[: options.limit],
        failed_files=failed[: options.limit],
        partitions=[PartitionResult.of(each) for _, found in selections for each in found.partitions or ()] or None,
        overdue=_overdue(selections, state, options.expect_every) or None,
        checked=options.check or None,
    )


def _overdue(
    selections: Iterable[tuple[BaseSource[Any], Selection]], state: State, stated: float | None
) -> list[Failure]:
    late = (
        overdue_feed(state.expected_every.get(source.url) if stated is None else stated, source, each, state)
        for source, each in selections
    )
    return [Failure.of(each) for each in late if each]


def _waiting(selections: list[tuple[BaseSource[Any], Selection]], state: State) -> dict[str, FileResult]:
    causes = {
        (file.location, file.generation): Failure(code=file.code, message=file.message)
        for files in state.failures.values()
        for file in files
    }
    versions = [(file.location, file.generation) for load in _stuck(state) for file in state.uncommitted[load].files]
    waiting: dict[str, FileResult] = {}
    for source, selection in selections:
        versions += [(source.location(info), info.generation) for info in (*selection.pending, *selection.unfinished)]
        waiting |= {name: FileResult.failed(name, 0, error) for name, error in selection.omitted.unusable.items()}
    return waiting | {
        location: FileResult(location=location, generation=generation, error=causes.get((location, generation)))
        for location, generation in versions
    }


def _is_unpublished(file: FileResult | None) -> bool:
    return bool(file and file.error and file.error.code == Unpublished.code)


def _stuck(state: State) -> list[str]:
    """The loads that a run has found it cannot finish."""
    failed = {file.location for files in state.failures.values() for file in files if file.code == Unpublished.code}
    return [load for load, claim in state.uncommitted.items() if any(file.location in failed for file in claim.files)]


def _next_selection(
    place: Place, options: StatusOptions, destination: Destination[Any, Any]
) -> tuple[BaseSource[Any], Selection]:
    """What ingest would do next, with the settings that it last used unless others are given."""
    if stream := stream_at(place, options):
        return stream, standing(stream, destination)
    state, beside = destination.ledger.state, options.dest if destination.is_folder else None
    source = open_source(place, options, options, beside=beside)

    def select() -> Selection:
        nonlocal source
        settings = options
        if feed := state.feeds.get(source.address.url):
            recorded = {"mode", "pick", "include", "exclude"} - options.model_fields_set
            settings = options.model_copy(update={name: getattr(feed, name) for name in recorded})
            source = open_source(place, options, settings, beside=beside)
        try:
            return Selector(source, settings, state).select(source.poll(), mode_of(source, settings))
        except NotFound:  # An exact key that has been loaded and tidied away.
            return Selection()

    find_moves = partial(source_moves, state, source.folder, home=destination.home)
    selection = select_following_moves(select, source, find_moves, state.move)
    return source, selection


@operation(ResetOptions)
def reset(options: ResetOptions) -> ResetResult:
    """Forget that some files, or all, were loaded, so that the next ingest loads them again.

    Their rows stay where they are, unless `delete_rows` is given. Without `yes`, nothing is changed.
    """
    destination = _opened(options, options.file, warn=not options.yes)
    ledger, state, moved = destination.ledger, destination.ledger.state, destination.own_move()
    forget: Forget | None
    seen = state.last
    if undone := destination.undone() if options.undone else None:
        known = {file.location: file for file in undone.files}
        files, given_up, forget = {each: state.files.get(each) or known[each] for each in undone.locations}, [], None
    elif options.undone:
        raise NotFound(f"No load into {state.destination} has been undone. See `status`.")
    elif options.file is None:
        files, given_up, forget = dict(state.files), list(state.uncommitted.values()), Forget(None)
    else:
        files = {each: state.files[each] for each in recorded_locations(options.file, options, destination)}
        # A load that cannot be finished is given up as a whole, since its files share their outputs.
        claims = (state.uncommitted[load] for load in _stuck(state))
        given_up = [claim for claim in claims if any(file.location in files for file in claim.files)]
        # Giving up a stream's segment takes its partition back far enough.
        segments = {file.location for claim in given_up for file in claim.files if file.span}
        named = [location for location in files if location not in segments]
        forget = Forget(named[0], named[1:]) if named else None
        files = {file.location: file for claim in given_up for file in claim.files} | files
    deleted, missing = None, missing_files(undone_deliveries(ledger, undone), options) if undone else []
    if options.delete_rows and (given_up or not options.yes):  # A refusal must come before any change.
        deleted = _delete_rows(destination, forget, dry_run=True)
    # An entry in an empty ledger tells ingest that the records already there are known about.
    if options.yes and (state.last or destination.is_in_use()):
        for claim in given_up:
            destination.give_up(claim)
        if options.delete_rows:
            deleted = _delete_rows(destination, forget, dry_run=False)
        elif undone:
            _undo(ledger, undone, seen, missing)
        elif forget:
            ledger.append(forget)
    return ResetResult(
        destination=(moved and moved.destination) or state.destination,
        count=len(files),
        records=sum(file.records for file in files.values()),
        files=[
            FileResult(location=file.location, generation=file.generation, records=file.records)
            for file in _latest(files.values(), 1000)
        ],
        deleted_rows=deleted,
        missing=missing or None,
        forgotten=options.yes,
    )


def _undo(ledger: Ledger, undone: Undone, seen: int, missing: list[MissingFile]) -> None:
    if missing:  # First, since the ledger is about to forget them.
        log.warning("%s", way_back(missing))
    # A run may have loaded the files again since entry `seen`, and forgetting them now would double their rows.
    if not ledger.append(undone, unless=lambda: ledger.state.last != seen):
        raise Unavailable(f"Another run has written to {ledger.name} meanwhile, so nothing was reset. Try again.")


def _delete_rows(destination: Destination[Any, Any], forget: Forget | None, *, dry_run: bool) -> int:
    if not forget:
        return 0
    files = list(destination.ledger.state.files) if forget.location is None else [forget.location, *forget.others]
    return destination.delete_rows(files, forget, dry_run=dry_run)
