"""Keeping a ledger and a table's log in step.

The ledger first records a change in full, so that any run can commit it. The commit leaves a transaction marker, the
number of that ledger entry, which tells every later run that it is done. A change is recorded only once all earlier
ones are committed or called off, so one number speaks for them all.
"""

import logging
import uuid
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from bucketline.core.errors import Unavailable
from bucketline.core.retry import rounds
from bucketline.delta.log import MARKER_PREFIX, TableLog
from bucketline.destinations.base import CommitConflict, LoadRefused
from bucketline.destinations.delta.commits import Standing, Transaction
from bucketline.destinations.delta.publishing import publish, withdraw
from bucketline.destinations.delta.statistics import with_bounds
from bucketline.destinations.delta.writer import Edits
from bucketline.destinations.files.staging_area import remove_staging, staging_folder
from bucketline.ledger.entries import Claim, Deletion, DeletionEnd, Output, TableChange, TableHead, Void
from bucketline.ledger.ledger import APPEND_TRIES, Ledger
from bucketline.storage.locations import Address
from bucketline.storage.store import objects_under

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers

log = logging.getLogger(__name__)


class Claims:
    def __init__(self, ledger: Ledger, table_log: TableLog, home: Address) -> None:
        """`home` is the ledger's folder."""
        self._ledger = ledger
        self._log = table_log
        self._home = home
        self.workers: Workers | None = None
        self.head: TableHead | None = None
        """The latest version of the table that has been seen."""

    def look(self, *, by_listing: bool = False) -> TableHead | None:
        """The ledger remembers a recent version, so the cost of this does not grow with the table."""
        record = self._ledger.state.table
        self.head = self._log.head(self.head or (record.head if record else None), by_listing=by_listing)
        return self.head

    def record(self, event: Claim | Deletion, conflicts: Callable[[], bool]) -> None:
        """Raises CommitConflict, with nothing recorded."""
        ledger, state = self._ledger, self._ledger.state
        for _ in rounds(APPEND_TRIES):
            self.settle()
            is_deleting = any(isinstance(each, Deletion) for each in ledger.concurrent_events)
            if is_deleting or event.load in state.barred or conflicts():
                raise CommitConflict
            if change := event.table:
                change.app_id = state.table.app_id if state.table else MARKER_PREFIX + uuid.uuid4().hex
                change.entry = state.last + 1
                change.undone_at = state.table.undone_at if state.table else 0
            if ledger.append(event, unless=lambda seen=state.last: state.last != seen):  # type: ignore[misc]
                return
        raise Unavailable(f"Other runs took each number that this one tried in {ledger.name}. Try again later.")

    def settle(self) -> None:
        """Commit or call off each change that is recorded. A load stays open, for its own run to count."""
        state = self._ledger.state
        done: set[str] = set()
        while pending := [
            each
            for each in (*state.uncommitted.values(), state.deletion)
            if each and each.table and each.load not in done
        ]:
            self.apply(pending[0])
            done.add(pending[0].load)

    def apply(self, event: Claim | Deletion, staged: Edits | None = None) -> bool:
        """False if it has been called off, or has been closed by another run. Only its own run has `staged`.

        For that run it raises LoadRefused, if the store will not have a file's name.
        """
        change = event.table
        assert change
        transaction, refusal = Transaction(self._log, change), None
        standing = transaction.look() if staged is None else Standing.POSSIBLE
        if standing is Standing.POSSIBLE:
            standing, refusal = self._commit(transaction, change, event, staged)
        self.head = transaction.head
        if standing is Standing.CONFLICTS:
            self._call_off(event, change, is_certain=transaction.has_conflict)
            if refusal and staged is not None:
                raise LoadRefused(refusal.rstrip("."))
            return False
        if isinstance(event, Deletion):
            return self._close(event, DeletionEnd(event.load, is_done=True))
        if self.head and self.head.markers[change.app_id] != change.entry:
            self._ledger.catch_up()  # A later marker also covers a change that was called off.
        return self._is_open(event)

    def _commit(
        self, transaction: Transaction, change: TableChange, event: Claim | Deletion, staged: Edits | None
    ) -> tuple[Standing, str | None]:
        folder = staging_folder(self._home, event.load)
        infos = list(objects_under(folder.store, folder.key)) if staged is None else staged.infos
        work = partial(publish, self._log.table, change, _data_files(event), folder, infos)
        # Between two identities the bytes pass through whoever moves them.
        is_direct = folder.store.shares_identity(self._log.table.store)
        if not (astray := self.workers.run(work) if self.workers and not is_direct else work()):
            return transaction.commit(staged.actions if staged else with_bounds(self._log.table, change.actions)), None
        if transaction.look() is Standing.COMMITTED:  # Its files have been dropped and vacuumed since.
            return Standing.COMMITTED, None
        log.info("The data file %s cannot be committed, so its load is called off.", astray[0].location)
        return Standing.CONFLICTS, next((each.refusal for each in astray if each.refusal), None)

    def _call_off(self, event: Claim | Deletion, change: TableChange, *, is_certain: bool) -> None:
        """If it `is_certain` never to be committed, its files go first, so that the next run still knows of them."""
        # The log may have taken it and lost it. That entry can come back, and then needs its files.
        may_return = bool((record := self._ledger.state.table) and record.undone_at > change.entry)
        if is_certain and not may_return:
            withdraw(self._log.table, change)
        if self._close(event, Void(event.load) if isinstance(event, Claim) else DeletionEnd(event.load, is_done=False)):
            if not (is_certain or may_return):
                withdraw(self._log.table, change)
            remove_staging(staging_folder(self._home, event.load))

    def _close(self, event: Claim | Deletion, end: Void | DeletionEnd) -> bool:
        return self._ledger.append(end, unless=lambda: not self._is_open(event))

    def _is_open(self, event: Claim | Deletion) -> bool:
        state = self._ledger.state
        return event.load in state.uncommitted or bool(state.deletion and state.deletion.load == event.load)


def _data_files(event: Claim | Deletion) -> list[Output]:
    return [output for output in event.outputs if not output.holds_bad_rows]
