"""Which of a ledger's changes its table no longer has, since it was restored, dropped or made anew."""

from collections.abc import Callable, Set
from contextlib import closing, suppress
from enum import Enum
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from bucketline.core.errors import NotFound, StateError
from bucketline.delta.log import LOG_FOLDER, TableLog, is_restore, of_kind
from bucketline.delta.snapshot import live_files
from bucketline.destinations.advice import reset_undone
from bucketline.destinations.delta.commits import marker_of
from bucketline.destinations.delta.ledger_changes import last_undone, latest_change, paths, standing_by_files
from bucketline.ledger.entries import TableChange, TableHead, TableRecord, Undone
from bucketline.ledger.ledger import Ledger
from bucketline.ledger.undoing import undone_after

_BESIDE = "(their old Parquet files then stay in the folder, as no part of the table)"


class Fate(Enum):
    """What has become of the table, and the advice that leads up to the command."""

    RESTORED = (
        "was restored to an earlier version",
        "Correct or remove any file that should stay out. Then, to have the others loaded again, run",
    )
    GONE = f"has lost its {LOG_FOLDER}", f"Put the log back; or, to have the files loaded again {_BESIDE}, run"
    CUT_SHORT = (
        f"has lost the latest entries of its {LOG_FOLDER}",
        f"Put them back; or, to have the files loaded again {_BESIDE}, run",
    )
    PUT_BACK = (
        f"has regained loads that its {LOG_FOLDER} had lost",
        "To have their files count as loaded again, run",
    )
    MADE_ANEW = (
        "has been made anew",
        "If the new table has the rows of all the present files, pass --baseline to the next ingest, which otherwise "
        "loads them again. In either case, first run",
    )


class Loss(NamedTuple):
    fate: Fate
    undone: Undone
    """The event that would bring the ledger back to what the table holds."""

    def refusal(self, table: str, dest_words: list[str]) -> StateError:
        (cause, advice), (first, *others) = self.fate.value, self.undone.locations
        return StateError(
            f"{table} {cause}, so its ledger is wrong about {first}{f' and {len(others):,} more' if others else ''}. "
            f"The next load would leave rows missing or doubled. {advice} {reset_undone(dest_words)}"
        )


class Restores:
    def __init__(self, ledger: Ledger, table_log: TableLog, has_rows: Callable[[TableHead, Set[str]], bool]) -> None:
        """`has_rows` tells whether a version has a row from any of some files."""
        self._ledger = ledger
        self._log = table_log
        self._has_rows = has_rows
        self._agreed: tuple[TableHead | None, int] | None = None
        """The latest version and ledger entry that have been found to agree."""

    def loss(self, head: TableHead | None) -> Loss | None:
        """`head` must have been read after the ledger, or another run's latest load would seem to be lost."""
        record, compared = self._ledger.state.table, (head, self._ledger.state.last)
        if not record or compared == self._agreed:
            return None
        if not (loss := self._loss_of_commits(head, record) or self._loss_by_restore(head, record)):
            self._agreed = compared
        return loss

    def _loss_of_commits(self, head: TableHead | None, record: TableRecord) -> Loss | None:
        """If the log is not the one that took the ledger's latest change."""
        base, marker = record.head or TableHead(), head.markers.get(record.app_id, 0) if head else 0
        is_same_table = head and (head.metadata["id"] == base.metadata.get("id") if record.head else head.version == 0)
        if is_same_table and marker > max(base.markers.get(record.app_id, 0), record.undone_at):
            return None
        if not (latest := latest_change(self._ledger, marker)):
            return None
        if not head:
            return self._loss(Fate.GONE, TableHead(), 0, latest.entry)
        undone = last_undone(self._ledger, marker) if marker else None
        # A table that is replaced within its log keeps the marker. But deltalake also gives a table another id when a
        # MERGE adds a column, so only the rows tell those two apart.
        if head.metadata["id"] != _table_id(latest) and not (
            marker and self._has_rows(head, {*self._ledger.state.files, *(undone.locations if undone else ())})
        ):
            return self._loss(Fate.MADE_ANEW, head, 0, latest.entry)
        # Without any marker, the version must tell: another writer may have let it expire.
        if marker < latest.entry and (marker or (latest.base and head.version <= latest.base.version)):
            self._refuse_mixed_log(head, latest, record)
            # With no version on record, the ledger is compared in full, which shows if the entries come back.
            return self._loss(Fate.CUT_SHORT, TableHead(), self._last_standing(head, record.app_id), latest.entry)
        if undone and undone.head.markers.get(record.app_id) != marker:
            return self._loss(Fate.PUT_BACK, head, self._last_standing(head, record.app_id), marker)
        return None

    def _refuse_mixed_log(self, head: TableHead, latest: TableChange, record: TableRecord) -> None:
        """Entries that are put back on top of a reload double its rows, which no entry in the ledger can mend."""
        marker, first = head.markers.get(record.app_id, 0), latest.base.version + 1 if latest.base else 0
        with suppress(NotFound):
            markers = (marker_of(each, record.app_id) for each in self._log.commits_between(first, head.version))
            if any(each > marker for each in markers):
                raise StateError(
                    f"{self._log.folder.url} has regained entries that it had lost, after their files had been loaded "
                    "again, so the table has rows twice. Move the entries that were put back out of the log again, "
                    "with any checkpoint that came with them."
                )

    def _last_standing(self, head: TableHead, app_id: str) -> int:
        """The table's marker, unless a restore has followed it."""
        marker = head.markers.get(app_id, 0)
        standing = self._standing_entry(head, app_id) if marker else None
        return marker if standing is None else standing

    def _loss_by_restore(self, head: TableHead | None, record: TableRecord) -> Loss | None:
        """A RESTORE takes the rows of changes away, and leaves their marker."""
        if not (head and (marker := head.markers.get(record.app_id))) or head == record.head:
            return None
        base = record.head or TableHead()
        is_own_commit = head.version == base.version + 1 and marker != base.markers.get(record.app_id)
        if is_own_commit or (standing := self._standing_entry(head, record.app_id)) is None:
            return None
        self._ledger.catch_up()
        return self._loss(Fate.RESTORED, head, standing, marker)

    def _standing_entry(self, head: TableHead, app_id: str) -> int | None:
        """The entry of the last change that the table still has. None if no restore has followed the latest.

        A restore may name a time, and may undo another. So its version is found by its files: going back, the commits
        that it has undone are those that cancel its own additions and removals.
        """
        differing, standing = set[str](), head.markers[app_id]
        restore: dict[str, Any] | None = None
        try:
            with closing(self._log.commits_before(head.version + 1)) as commits:
                for version, commit in commits:
                    # It may have been told to do without files that are missing.
                    if restore and str(version) == str(restore.get("version")):
                        differing.clear()
                    entry = marker_of(commit, app_id)
                    if entry and not differing:
                        standing = entry
                        break
                    if not differing and is_restore(commit):
                        restore = of_kind("commitInfo", commit)[0].get("operationParameters") or {}
                    if differing or is_restore(commit):
                        differing ^= paths(commit, ["add", "remove"])
                        standing = entry - 1 if entry else standing
        except NotFound:
            if (by_files := self._standing_after_clean_up(head, standing, is_restored=bool(differing))) is not None:
                return by_files
        return None if restore is None else standing

    def _standing_after_clean_up(self, head: TableHead, last: int, *, is_restored: bool) -> int | None:
        self._ledger.catch_up()
        live = {unquote(file.path) for file in live_files(self._log, head)}
        return standing_by_files(self._ledger, last, live, partial(self._has_rows, head), is_restored=is_restored)

    def _loss(self, fate: Fate, head: TableHead, standing: int, last: int) -> Loss | None:
        """The table has the changes up to entry `standing`, and has had those up to `last`."""
        return Loss(fate, undone) if (undone := undone_after(self._ledger, standing, last, head)) else None


def _table_id(change: TableChange) -> str:
    return str((change.base.metadata if change.base else of_kind("metaData", change.actions)[0])["id"])
