"""A ledger's entries as rows of a table beside the one that is loaded."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import chain
from typing import Any

from bucketline.core.errors import NotFound, UsageError
from bucketline.destinations.sql.database import Database, TableName, database_at
from bucketline.destinations.sql.url import DatabaseUrl
from bucketline.destinations.tables.naming import LEDGER_TABLE
from bucketline.ledger.ledger import Ledger, in_reads

_DEFINITION = "table_name TEXT NOT NULL, number BIGINT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (table_name, number)"
_CHECKPOINT = 0
"""The number of the row that holds the checkpoint, or its first line."""
_LINES = 1 << 24
"""Further lines are numbered down from minus this times the checkpoint's entry, so no two checkpoints mix."""
_LINES_A_READ = 4


def table_named(database: Database, given: str) -> TableName:
    *schema, name = given.split(".")
    if len(schema) > 1 or not all([*schema, name]) or "\0" in given:
        raise UsageError(f"{given!r} is not a table's name. Write NAME or SCHEMA.NAME.")
    if name.lower().startswith("_bucketline_"):
        raise UsageError(f"Names such as {name} are kept for bucketline's own tables. Choose another.")
    return database.locate(schema[0] if schema else None, name)


class TableLog:
    def __init__(self, url: DatabaseUrl, table: str) -> None:
        self.database = database_at(url)
        self.table = table_named(self.database, table)
        self.name = f"the ledger of {table} in {self.database.url}"
        self._key = self.database.identity(self.table)
        self._home = TableName(self.table.schema, LEDGER_TABLE)

    def ledger(self) -> Ledger:
        """It lives in its database, so it leaves out the URL: a file may move, and a server change its address."""
        return Ledger(self, f"the table {self._key}")

    def ledgers_of_missing_tables(self) -> Iterator[Ledger]:
        """Those in this schema whose table has been renamed or dropped."""
        with self.database.reading():
            if not self.database.exists(self._home):
                return
            found = self.database.query(f"SELECT DISTINCT table_name FROM {self.database.sql_name(self._home)}")
            missing = [name for (name,) in found if not self.database.exists(TableName(self.table.schema, name))]
        for name in missing:
            other = copy(self)
            other._key = name
            (ledger := other.ledger()).open()
            yield ledger

    def create(self) -> None:
        self.database.create_shared(self._home, _DEFINITION)

    def read(self, first: int) -> Iterator[tuple[int, bytes]]:
        with self.database.reading():  # Mostly there is one batch, which then needs no second connection.
            batches = in_reads(self._select("number, length(entry)", "number >= $2", first), lambda row: row[1])
            reads = (self._between(batch[0][0], batch[-1][0]) for batch in batches)
            return chain(next(reads, []), chain.from_iterable(reads))

    def read_some(self, numbers: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        found = dict(self._rows(f"number IN ($2, {', '.join(map(str, numbers))})", numbers[0])) if numbers else {}
        return ((number, found[number]) for number in numbers if number in found)

    def write(self, number: int, data: bytes) -> bool:
        with self.database.writing(self.table):
            self.create()
            if self._rows("number = $2", number):
                return False
            self._insert(number, data)
        return True

    def read_checkpoint(self) -> Iterator[bytes]:
        with self.database.reading():
            # One query gives both ends, so they are of one checkpoint.
            end = f"SELECT MIN(number) FROM {self.database.sql_name(self._home)} WHERE table_name = $1 AND number < $2"
            ends = dict(self._rows(f"number IN ($2, ({end}))", _CHECKPOINT))
        if _CHECKPOINT not in ends:
            return
        yield ends[_CHECKPOINT]
        last = min(ends)
        for highest in range(last + -last % _LINES - 1, last - 1, -_LINES_A_READ):
            lowest = max(highest - _LINES_A_READ + 1, last)
            if len(found := self._between(lowest, highest)) <= highest - lowest:
                raise NotFound(f"The checkpoint of {self.name} has been replaced.")
            yield from (line for _, line in reversed(found))

    def write_checkpoint(self, number: int, lines: Iterable[bytes]) -> None:
        with self.database.writing(self.table):
            home = self.database.sql_name(self._home)
            self.database.execute(f"DELETE FROM {home} WHERE table_name = $1 AND number <= $2", self._key, _CHECKPOINT)
            for position, line in enumerate(lines):
                self._insert(-number * _LINES - position if position else _CHECKPOINT, line)

    def _insert(self, number: int, data: bytes) -> None:
        home = self.database.sql_name(self._home)
        self.database.execute(f"INSERT INTO {home} VALUES ($1, $2, $3)", self._key, number, data.decode())

    def _between(self, lowest: int, highest: int) -> list[tuple[int, bytes]]:
        return self._rows(f"number BETWEEN $2 AND {highest:d}", lowest)

    def _rows(self, condition: str, number: int) -> list[tuple[int, bytes]]:
        return [(number, entry.encode()) for number, entry in self._select("number, entry", condition, number)]

    def _select(self, columns: str, condition: str, number: int) -> Sequence[Any]:
        with self.database.reading():
            if not self.database.exists(self._home):
                return []
            home = self.database.sql_name(self._home)
            query = f"SELECT {columns} FROM {home} WHERE table_name = $1 AND {condition} ORDER BY number"
            return self.database.query(query, self._key, number)
