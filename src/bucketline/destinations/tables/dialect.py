"""What checking a load's values needs to know of a database."""

from collections.abc import Iterable
from typing import Protocol

from bucketline.destinations.tables.columns import ColumnType
from bucketline.destinations.tables.naming import ColumnNames


class Dialect(Protocol):
    @property
    def any_number(self) -> ColumnType | None:
        """In a database without decimals, the one type that holds both integers and floats."""

    def column_names(self, existing: Iterable[str]) -> ColumnNames: ...

    def new_type(self, standard: str) -> ColumnType:
        """Its form of one of the types that `standard_type` names."""

    def round_trip(self, kind: ColumnType, texts: list[str]) -> list[str | None]:
        """What each text reads as once stored, or None if it is refused. Any thread may call this."""
