"""Taking a ledger back to an earlier entry, since its table no longer has the changes after that."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from bucketline.ledger import entries
from bucketline.ledger.entries import Claim, LoadedFile, TableHead, Tidying, Undone
from bucketline.ledger.ledger import Ledger
from bucketline.ledger.state import State, moved_tidying


def undone_after(ledger: Ledger, standing: int, last: int, head: TableHead) -> Undone | None:
    """The table has the changes up to entry `standing`, and has had those up to `last`. None if the ledger agrees."""
    state = ledger.state
    earlier, changed = State(state.version, state.destination), set[str]()
    for number, event in ledger.events(1):
        ends_earlier_load = isinstance(event, entries.Commit) and event.load in earlier.uncommitted
        if number <= standing or ends_earlier_load or isinstance(event, entries.Moved | entries.Start):
            earlier.apply(event)
        if number > standing:
            changed = _changed_after(event, changed, earlier, is_in_table=number <= last)
            if isinstance(event, Undone):
                _expect_back(earlier, event)
    names = sorted(name for name in changed if _entry(state, name) != _entry(earlier, name))
    files = [earlier.files[name] for name in names if name in earlier.files]
    return Undone(head, names, files, earlier.last_replace) if names else None


class Delivery(NamedTuple):
    file: LoadedFile
    after: Tidying | None
    """What its claim asked for."""


def undone_deliveries(ledger: Ledger, undone: Undone) -> list[Delivery]:
    """Those whose rows the table lacks, in the order of their loads. A name may have had several."""
    state = State(ledger.state.version, ledger.state.destination)
    before: dict[tuple[int, str], LoadedFile] = {}  # By entry and location, the version whose rows it was added to.
    asked: dict[int, Tidying] = {}
    for number, event in ledger.events(1):
        if isinstance(event, Claim):
            if not (event.table and event.table.operation == "replace_file"):
                before |= {(number, new.location): old for new in event.files if (old := state.files.get(new.location))}
            if event.after:
                asked[number] = event.after
        elif isinstance(event, entries.Moved):
            before = {(entry, event.path(name)): file for (entry, name), file in before.items()}
            asked = {entry: moved_tidying(after, event) for entry, after in asked.items()}
        state.apply(event)
    standing, found = {file.location: file for file in undone.files}, []
    for name in undone.locations:
        file, kept = state.files.get(name), standing.get(name)
        while file and not file.span and file.entry >= max(kept.entry + 1 if kept else 0, state.last_replace):
            is_repeat = kept and not kept.tidied and (kept.size, kept.crc32c) == (file.size, file.crc32c)
            if (file.records or file.empty) and not is_repeat:
                found.append(Delivery(replace(file, location=name), asked.get(file.entry)))
            file = before.get((file.entry, name))
    return sorted(found, key=lambda each: (each.file.entry, each.file.written))


def _expect_back(earlier: State, reset: Undone) -> None:
    """That reset had the user put these files back in the source, so their bytes there are no new delivery."""
    kept = {file.location: file.entry for file in reset.files}
    for name in reset.locations:
        if (file := earlier.files.get(name)) and file.entry > kept.get(name, 0):
            earlier.files.put(replace(file, tidied=False))


def _changed_after(event: entries.Event, changed: set[str], earlier: State, *, is_in_table: bool) -> set[str]:
    """The files whose rows have been changed. One that the user has since reset or marked stays as the user said."""
    match event:
        case entries.Claim(baseline=True):
            changed.difference_update(file.location for file in event.files)
        case entries.Claim() if is_in_table:
            changed.update(file.location for file in event.files)
        case entries.Deletion() if is_in_table:
            changed.update(_named(event.forget) if event.forget.location else earlier.files)
        case entries.Void(load) if (claim := earlier.uncommitted.get(load)) and claim.table:
            changed.update(file.location for file in claim.files)  # The log had lost its commit, and has it again.
        case Undone():
            changed.update(event.locations)
        case entries.Forget():
            changed.difference_update(_named(event) if event.location else set(changed))
        case entries.Moved():
            return set(map(event.path, changed))
    return changed


def _named(forget: entries.Forget) -> Iterator[str]:
    return filter(None, (forget.location, *forget.others))


def _entry(state: State, location: str) -> int | None:
    return file.entry if (file := state.files.get(location)) else None
