"""What a run asks where two intentions are common and would give different data."""

import posixpath
import shlex
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from typing import Any

from bucketline.core.errors import FileChanged, UsageError
from bucketline.core.results import counted
from bucketline.destinations.base import Destination
from bucketline.extract.results import FileResult
from bucketline.ingestion.options import PlanOptions
from bucketline.ingestion.selection import Selection, Selector, mode_of
from bucketline.ledger.entries import LoadedFile
from bucketline.ledger.moves import namesakes
from bucketline.ledger.state import State
from bucketline.sources.base import Source
from bucketline.sources.ordering import Contradiction
from bucketline.storage.object_info import ObjectInfo


def ask_about_run(selection: Selection, options: PlanOptions, source: Source, state: State) -> None:
    """Raise UsageError if the options leave a question about the whole run open."""
    if source.tables:
        _ask_about_tables(selection, options, source, state)
    if options.mode is None and (passed := _new_files(selection.newly_passed, source, state)):
        raise _which_mode(source.address.url, passed, options)
    if options.pick is None:
        contradiction = selection.contradiction
        merges_in_order = options.write == "merge" and not options.order_by
        if merges_in_order and selection.pending and mode_of(source, options) != "last_unprocess":
            contradiction = Selector(source, options, state).contradiction_in_order(selection.pending)
        if contradiction:
            raise _which_order(source.store.url(""), contradiction)


def reloaded_by(
    selection: Selection, options: PlanOptions, source: Source, failed: set[str]
) -> Callable[[LoadedFile], bool]:
    """Whether this run makes the same table with a loaded file forgotten as with it remembered."""
    chosen = selection.pending, selection.backing_off

    @cache
    def coming() -> set[str]:
        return set(map(source.location, chain(*chosen, selection.unfinished))) - failed

    def is_reloaded(file: LoadedFile) -> bool:
        if any(chosen) and options.write == "replace":
            return True
        if any(chosen) and options.mode == "last_unprocess":
            return source.selects(file.location)
        # Under the name of a file that `after` has removed, another delivery is not a new version of it.
        return file.location in coming() and (not file.tidied or options.write == "replace_file")

    return is_reloaded


def ask_about_files(
    selection: Selection, options: PlanOptions, source: Source, state: State, destination: Destination[Any, Any]
) -> Iterator[FileResult]:
    """Fail the pending files whose rows may be loaded already, unless an option says that this is meant."""
    if options.write == "replace_file" and source.address.is_local and not options.baseline:
        gone = namesakes(state, selection.pending)
        for info in selection.pending:
            if old := gone.get(info.key):
                yield FileResult.failed(info.key, info.generation, _same_or_other(info.key, old, destination.arguments))
    if options.write or options.after or options.baseline or options.mode in ("last_unprocess", "all"):
        return
    for info in selection.pending:
        earlier = state.files.get(location := source.location(info))
        if earlier and earlier.size and not (earlier.tidied or earlier.empty):
            yield FileResult.failed(location, info.generation, _which_write(location, destination))
        elif old := selection.lookalikes.get(info.key):
            yield FileResult.failed(location, info.generation, _moved_or_new(location, old, destination.arguments))


def _ask_about_tables(selection: Selection, options: PlanOptions, source: Source, state: State) -> None:
    """A Delta table that is a source owns its files, and moves rows from one to another."""
    base = source.store.url("")
    for root, live in source.tables.items():
        if options.after:
            raise UsageError(f"--after would remove the data files of the Delta table {base}{root}. Leave it out.")
        if options.write in ("append", "merge", "replace") or options.mode == "all":
            continue
        has_new = any(info.key in live for info in selection.pending)
        loaded = (name.removeprefix(base) for name in state.files if name.startswith(base + root))
        if has_new and any(key not in live and key.endswith(".parquet") for key in loaded):
            raise UsageError(
                f"The Delta table {base}{root} has rewritten files that were loaded, so its new ones may repeat their "
                "rows. To keep a copy of the table, pass --mode all --write replace. To update rows by key, pass "
                "--write merge with --primary-key. To add them all the same, pass --write append."
            )


def _new_files(passed: list[ObjectInfo], source: Source, state: State) -> list[str]:
    latest = state.feeds.get(source.address.url)
    if passed and latest and latest.mode == "last_unprocess" and not latest.records_passed_over:
        # Format 1 kept no list, but whatever is older than a file that it loaded has had its turn.
        written = max((file.written for file in source.loaded(state)), default=None)
        passed = [info for info in passed if not written or info.created > written]
    return list(map(source.location, passed))


def _which_mode(source: str, passed: list[str], options: PlanOptions) -> UsageError:
    # Under replace, every file can only mean the shards of one export.
    every = "--mode all" if options.write == "replace" else "--mode all_unprocess"
    return UsageError(
        f"Loading only the most recent match of {source} would pass over {counted(len(passed), 'new file')}, such as "
        f"{passed[0]}. If each file holds records of its own, pass {every}. If each is a full export that "
        "supersedes the others, pass --mode last_unprocess."
    )


def _which_order(base: str, contradiction: Contradiction) -> UsageError:
    lower, higher = (key.removeprefix(posixpath.commonpath(contradiction)).lstrip("/") for key in contradiction)
    return UsageError(
        f"{base}{contradiction.lower} was written after {base}{contradiction.higher}, though its name comes first, "
        f"and the order decides which rows stand. If {higher} is the more recent, pass --pick name. "
        f"If {lower} is, pass --pick last_modified."
    )


def _which_write(location: str, destination: Destination[Any, Any]) -> FileChanged:
    correct = (
        "If it corrects them, pass --write merge with --primary-key, or --write replace_file if the table has the "
        "column _source_file. "
    )
    skip = shlex.join([location, *destination.arguments])
    return FileChanged(
        f"{location}: It was loaded before, with other bytes, and those rows are in the destination. "
        f"To add all its rows beside them, pass --write append. {correct if 'merge' in destination.writes else ''}"
        f"To load nothing of this version, run: bucketline ingest {skip} --baseline"
    )


def _same_or_other(location: str, old: str, dest_words: list[str]) -> FileChanged:
    dest, *others = dest_words
    return FileChanged(
        f"{location}: It may be a new version of {old}, which was loaded from a folder that has gone. If it is "
        "another file, pass --write append for this run. If it replaces those rows, first run: "
        f"bucketline reset {shlex.join([dest, old, *others])} --delete-rows --yes"
    )


def _moved_or_new(location: str, old: str, dest_words: list[str]) -> FileChanged:
    folder = location[: location.rfind("/") + 1]
    return FileChanged(
        f"{location}: Its folder is much like {old}, which was loaded and has gone. If it is a new delivery, pass "
        "--write append. If it is a copy, and all that it holds is loaded, run: "
        f"bucketline ingest {shlex.join([folder, *dest_words])} --baseline"
    )
