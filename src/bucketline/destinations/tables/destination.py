"""What a table in any database does alike, whatever its transactions look like."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from bucketline.core.errors import UsageError
from bucketline.destinations import advice
from bucketline.destinations.base import Destination
from bucketline.destinations.tables.options import DatabaseOptions
from bucketline.ledger.entries import TableHead, Undone
from bucketline.ledger.undoing import undone_after

if TYPE_CHECKING:
    from bucketline.destinations.tables.columns import Column
    from bucketline.destinations.tables.dialect import Dialect
    from bucketline.destinations.tables.load import StagedRows  # noqa: F401 (the base class names it)

OptionsT = TypeVar("OptionsT", bound=DatabaseOptions)


class DatabaseDestination(Destination[OptionsT, "StagedRows"]):
    writes = ("append", "replace_file", "replace", "merge")

    def check_contents(self) -> None:
        if self._is_dropped():
            self.ledger.catch_up()  # A reset may have answered the question meanwhile.
            if files := sum(bool(file.records) for file in self.ledger.state.files.values()):
                raise advice.dropped_table(self.name, files, self.arguments)

    def undone(self) -> Undone | None:
        return undone_after(self.ledger, 0, self.ledger.state.last, TableHead()) if self._is_dropped() else None

    def _is_dropped(self) -> bool:
        """Whether it is gone with rows that the user may want. `replace` keeps none of them anyway."""
        if self._options.accept_dropped_table or self._options.write == "replace":
            return False
        return any(file.records for file in self.ledger.state.files.values()) and not self.is_in_use()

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
