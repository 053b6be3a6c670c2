"""What a ledger says that it has done to its table, and what the table's files show of that once its log does not."""

from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from urllib.parse import unquote

from bucketline.delta.log import Action, of_kind
from bucketline.ledger.entries import Claim, Commit, Deletion, DeletionEnd, Forget, Moved, TableChange, Undone, Void
from bucketline.ledger.ledger import Ledger


@dataclass
class _Doubtful:
    """A change of which no data file is live. A compaction or an update leaves it so too."""

    entry: int
    locations: set[str]
    leaves_rows: bool
    is_reverted: bool
    """A file that it dropped is live again, which only a restore brings about."""


def latest_change(ledger: Ledger, marker: int) -> TableChange | None:
    """The last that the table is known to have taken: that of its `marker`, unless the ledger has ended a later one."""
    recorded: dict[str, TableChange] = {}
    latest = None
    for number, event in ledger.events(max(marker, 1)):
        match event:
            case Claim(table=TableChange() as change) | Deletion(table=change):
                recorded[event.load] = change
                latest = change if number == marker else latest
            case Commit(load) | DeletionEnd(load, is_done=True) if load in recorded:
                change = recorded.pop(load)
                latest = latest if latest and latest.entry > change.entry else change
    return latest


def last_undone(ledger: Ledger, marker: int) -> Undone | None:
    """The latest `reset --undone` since the change of that marker."""
    found = [event for _, event in ledger.events(marker) if isinstance(event, Undone)]
    return found[-1] if found else None


def standing_by_files(
    ledger: Ledger, last: int, live: Set[str], has_rows: Callable[[Set[str]], bool], *, is_restored: bool
) -> int | None:
    """The entry up to which the table has the changes that end at `last`. None if nothing shows a restore.

    Rows that are merely missing show none, since a DELETE leaves the same table. Once a restore is certain, they tell
    how far back it went.
    """
    doubtful = _doubtful_changes(ledger, last, live)
    reverted = next((place for place, change in enumerate(doubtful) if change.is_reverted), None)
    if reverted is not None:
        last, doubtful = doubtful[reverted].entry - 1, doubtful[:reverted]
    elif not is_restored:
        return None
    for change in reversed(doubtful):
        if has_rows(change.locations) == change.leaves_rows:
            break
        last = change.entry - 1
    return last


def paths(actions: list[Action], kinds: Iterable[str]) -> set[str]:
    return {unquote(each["path"]) for kind in kinds for each in of_kind(kind, actions)}


def _doubtful_changes(ledger: Ledger, last: int, live: Set[str]) -> list[_Doubtful]:
    """In order, those after the last that plainly stands."""
    doubtful: dict[str, _Doubtful] = {}
    was_reset = False
    for number, event in ledger.events(1):
        match event:
            case Claim(table=TableChange() as change) | Deletion(table=change) if number <= last:
                # The user may have answered a restore with that reset, so its traces say nothing of later changes.
                for each in doubtful.values() if was_reset else ():
                    each.is_reverted = False
                was_reset = False
                if live.isdisjoint(paths(change.actions, ["add"])):
                    is_reverted = not live.isdisjoint(paths(change.actions, ["remove"]))
                    doubtful[event.load] = _Doubtful(number, *_rows_of(event), is_reverted)
                else:
                    doubtful.clear()
            case Void(load) | DeletionEnd(load, is_done=False):
                doubtful.pop(load, None)
            case Forget() | Undone() | Claim(baseline=True):
                was_reset = True
            case Moved():
                for each in doubtful.values():
                    each.locations |= set(map(event.path, each.locations))
    return list(doubtful.values())


def _rows_of(event: Claim | Deletion) -> tuple[set[str], bool]:
    """The files whose rows it changes, and whether the table has any of theirs afterwards."""
    if isinstance(event, Claim):
        return {file.location for file in event.files}, any(file.records for file in event.files)
    return set(filter(None, (event.forget.location, *event.forget.others))), False
