"""What a table in any database does alike, whatever its transactions look like."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from bucketline.core.errors import UsageError
from bucketline.destinations import advice
from bucketline.destinations.base import Destination
from bucketline.destinations.tables.options import DatabaseOptions
from bucketline.ledger.entries import LoadedFile, TableHead, Undone
from bucketline.ledger.undoing import undone_after

if TYPE_CHECKING:
    from bucketline.destinations.tables.columns import Column
    from bucketline.destinations.tables.dialect import Dialect
    from bucketline.destinations.tables.load import StagedRows  # noqa: F401 (the base class names it)

OptionsT = TypeVar("OptionsT", bound=DatabaseOptions)


class DatabaseDestination(Destination[OptionsT, "StagedRows"]):
    writes = ("append", "replace_file", "replace", "merge")
    _reloads_through = 0
    """The last entry whose files went with a dropped table that this run is making again."""

    def check_contents(self) -> None:
        if self.ledger.state.untidied:  # The run would begin by removing files that may have the only copy of the rows.
            self.check_reload()

    def check_reload(self, is_reloaded: Callable[[LoadedFile], bool] = lambda _: False) -> None:
        if not self._is_dropped():
            return
        self.ledger.catch_up()  # A reset or another run may have answered the question meanwhile.
        if all(map(is_reloaded, self._files_with_rows())):
            self._reloads_through = self.ledger.state.last
        elif self._is_dropped():
            raise advice.dropped_table(self.name, sum(1 for _ in self._files_with_rows()), self.arguments)

    def _check_missing_table(self) -> None:
        """For a load that finds no table, which may have been dropped since the run chose its files."""
        self.check_reload(lambda file: self._options.write == "replace" or file.entry <= self._reloads_through)

    def undone(self) -> Undone | None:
        return undone_after(self.ledger, 0, self.ledger.state.last, TableHead()) if self._is_dropped() else None

    def _is_dropped(self) -> bool:
        """Whether it is gone with rows that the user may want."""
        return not self._options.accept_dropped_table and any(self._files_with_rows()) and not self.is_in_use()

    def _files_with_rows(self) -> Iterator[LoadedFile]:
        state = self.ledger.state
        return (file for file in state.files.values() if file.records and file.entry >= state.last_replace)

    def refuse_empty_ledger(self, is_of_source: Callable[[str], bool], *, is_baseline: bool) -> None:
        """Rows that are appended would be doubled. Any table may have rows, so it takes a sign that they are ours."""
        if is_baseline or self._options.write not in (None, "append"):
            return
        if evidence := self._sign_of_earlier_loads(is_of_source):
            self.ledger.catch_up()
            if not self.ledger.state.last:
                raise advice.no_ledger(evidence, self.ledger.name, self.arguments, takes_state=False)

    @abstractmethod
    def _sign_of_earlier_loads(self, is_of_source: Callable[[str], bool]) -> str | None:
        """As the start of a sentence."""

    def _require_fit_for_bad_rows(self, columns: Iterable["Column"], dialect: "Dialect", *, is_loaded: bool) -> None:
        """`columns` are those of the table that `bad_rows` names. If it `is_loaded`, it is the table of the records."""
        from bucketline.destinations.tables.wire import bad_row_columns  # It needs Arrow, which is slow to import.

        if is_loaded:
            raise UsageError("Bad rows would be mixed with the records. Give them a table of their own.")
        found = {column.name: column.type for column in columns}
        if found and any(found.get(column.name) != column.type for column in bad_row_columns(dialect)):
            raise UsageError(f"The table {self._options.bad_rows} exists, and is not one for bad rows. Name another.")
