"""Seeing and repairing what a ledger says: status and reset."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from heapq import nlargest
from pathlib import Path

from bucketline.core.errors import NotFound, Unpublished
from bucketline.core.operation import operation
from bucketline.core.results import Failure, Result
from bucketline.destinations.sql.table_log import TableLog
from bucketline.ingestion.locations import output_folder, state_folder
from bucketline.ingestion.moves import MOST_ROUNDS, destination_move, source_moves
from bucketline.ingestion.options import ResetOptions, StatusOptions
from bucketline.ingestion.results import FileResult
from bucketline.ingestion.selection import Choice, Chooser, loaded_from, mode_of
from bucketline.ledger.entries import Forget, LoadedFile, Moved, Void
from bucketline.ledger.ledger import Ledger
from bucketline.ledger.state import State
from bucketline.ledger.store_log import StoreLog
from bucketline.sources.listing import SourceFiles, folder_of
from bucketline.storage.connection import Location
from bucketline.storage.locations import Address, resolve
from bucketline.storage.store import find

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
    loaded_files: list[FileResult]
    pending_files: list[FileResult]
    failed_files: list[FileResult]


class ResetResult(Result):
    destination: str
    count: int
    records: int
    files: list[FileResult]
    """At most 1,000."""
    forgotten: bool
    """False if the files were only shown."""


@dataclass
class _Opened:
    ledger: Ledger
    home: str | None
    """Its path, if it is on a local disk."""
    is_in_use: Callable[[], bool]
    """Whether the destination holds anything."""
    moved: Moved | None = None
    """The destination's own move, if no run has recorded it yet."""


def _opened(options: StatusOptions | ResetOptions, beside: str | Path | Location | None) -> _Opened:
    if options.table is None:
        dest = output_folder(options.dest, options, beside)
        home = state_folder(dest, options.dest, options)
        (ledger := Ledger(StoreLog(home), dest.url)).open()
        path, moved = home.key if home.is_local else None, destination_move(ledger, dest, home)
        opened = _Opened(ledger, path, lambda: any(dest.store.list(dest.key, delimiter="/")), moved)
    else:
        table_log = TableLog(str(options.dest), options.table)
        (ledger := table_log.ledger()).open()
        opened = _Opened(ledger, table_log.path, table_log.table_exists)
    if not (ledger.state.last or (isinstance(options, ResetOptions) and options.yes)):
        log.warning("Nothing is recorded for %s. Name it, and any --state, as for ingest.", ledger.state.destination)
    return opened


def _latest(files: list[LoadedFile], limit: int) -> list[FileResult]:
    return [
        FileResult(location=file.location, generation=file.generation, records=file.records)
        for file in nlargest(limit, files, key=lambda file: (file.entry, file.written))
    ]


@operation(StatusOptions)
def status(options: StatusOptions) -> StatusResult:
    """Show which files are loaded into `dest`, which are pending, and which failed and why."""
    opened = _opened(options, options.source)
    state = opened.ledger.state
    if opened.moved:
        state.move(opened.moved)
    if options.source is None:
        anywhere = options.model_copy(update={"connection": None})
        sources = [resolve(url, anywhere) for url in sorted(state.feeds.keys() | state.failures.keys())]
    else:
        sources = [resolve(options.source, options, beside=options.dest)]
    choices = [_next_choice(source, options, state, opened.home) for source in sources]
    loaded = list(state.files.values()) if options.source is None else loaded_from(choices[0][0], state)
    waiting = _waiting(choices, state)
    pending = [file for file in waiting.values() if not file.error]
    failed = [file for file in waiting.values() if file.error]
    loaded = [file for file in loaded if not _is_unpublished(waiting.get(file.location))]
    return StatusResult(
        loaded=len(loaded),
        pending=len(pending),
        failed=len(failed),
        passed_over=sum(len(choice.passed_over) for _, choice in choices),
        left_out=sum(choice.omitted.not_data for _, choice in choices),
        unfinished_loads=len(state.uncommitted) + len(state.untidied),
        loaded_files=_latest(loaded, options.limit),
        pending_files=pending[: options.limit],
        failed_files=failed[: options.limit],
    )


def _waiting(choices: list[tuple[SourceFiles, Choice]], state: State) -> dict[str, FileResult]:
    causes = {
        (file.location, file.generation): Failure(code=file.code, message=file.message)
        for files in state.failures.values()
        for file in files
    }
    versions = [(file.location, file.generation) for load in _stuck(state) for file in state.uncommitted[load].files]
    waiting: dict[str, FileResult] = {}
    for source, choice in choices:
        versions += [(source.location(info), info.generation) for info in (*choice.pending, *choice.unfinished)]
        waiting |= {name: FileResult.failed(name, 0, error) for name, error in choice.omitted.unusable.items()}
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


def _next_choice(
    address: Address, options: StatusOptions, state: State, home: str | None
) -> tuple[SourceFiles, Choice]:
    source, choice = _choice_as_last_time(address, options, state)
    for _ in range(MOST_ROUNDS if address.is_local else 0):
        if not (moved := source_moves(state, source.folder, choice.unloaded(), home).moved):
            break
        state.move(moved)
        source, choice = _choice_as_last_time(address, options, state)
    return source, choice


def _choice_as_last_time(address: Address, options: StatusOptions, state: State) -> tuple[SourceFiles, Choice]:
    """What ingest would do next, with the settings that it last used unless others are given."""
    if feed := state.feeds.get(address.url):
        recorded = {"mode", "pick", "include", "exclude"} - options.model_fields_set
        options = options.model_copy(update={name: getattr(feed, name) for name in recorded})
    source = SourceFiles(address, options)
    try:
        return source, Chooser(source, options, state).choose(mode_of(address, options))
    except NotFound:  # An exact key that has been loaded and tidied away.
        return source, Choice()


@operation(ResetOptions)
def reset(options: ResetOptions) -> ResetResult:
    """Forget that a file, or every file, was loaded, so that the next ingest loads it again.

    Records that were already written stay where they are. Without `yes`, nothing is changed.
    """
    opened = _opened(options, options.file)
    ledger, state = opened.ledger, opened.ledger.state
    if options.file is None:
        location, files, loads = None, dict(state.files), list(state.uncommitted)
    else:
        location = _recorded_location(resolve(options.file, options, beside=options.dest), opened)
        # A load that cannot be finished is given up as a whole, since its files share their outputs.
        claims = (state.uncommitted[load] for load in _stuck(state))
        given_up = [claim for claim in claims if any(file.location == location for file in claim.files)]
        files = {file.location: file for claim in given_up for file in claim.files} | {location: state.files[location]}
        loads = [claim.load for claim in given_up]
    # An entry in an empty ledger tells ingest that the records already there are known about.
    if options.yes and (state.last or opened.is_in_use()):
        for load in loads:
            ledger.append(Void(load), unless=lambda load=load: load not in state.uncommitted)  # type: ignore[misc]
        ledger.append(Forget(location))
    return ResetResult(
        destination=(opened.moved and opened.moved.destination) or state.destination,
        count=len(files),
        records=sum(file.records for file in files.values()),
        files=_latest(list(files.values()), 1000),
        forgotten=options.yes,
    )


def _recorded_location(file: Address, opened: _Opened) -> str:
    state = opened.ledger.state
    if file.url in state.files:
        return file.url
    info = find(file.store, file.key) if file.is_local else None
    for moved in (opened.moved, info and source_moves(state, folder_of(file), [info], opened.home).moved):
        if moved and (recorded := next((each for each in state.files if moved.path(each) == file.url), None)):
            return recorded
    raise NotFound(f"{file.url} is not among the files loaded into {state.destination}. See `status`.")
