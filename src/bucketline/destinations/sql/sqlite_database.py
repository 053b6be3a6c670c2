"""SQLite, through Python's own module, which can interrupt a statement."""

import json
import os
import re
import sqlite3
from collections.abc import Sequence
from decimal import Context, Decimal
from itertools import chain, starmap
from pathlib import Path
from typing import Any

import pyarrow as pa

from bucketline.core.errors import BucketlineError, DiskError, UsageError
from bucketline.destinations.sql.database import Busy, Database, StatementFailed, TableName, listed, quote
from bucketline.destinations.tables.columns import Column, ColumnType
from bucketline.destinations.tables.marks import mark, read_mark
from bucketline.destinations.tables.ordering import order_key
from bucketline.destinations.tables.refusals import Refused

# Under their standard names these would have NUMERIC affinity, which turns 1.10 into 1.1.
_NEW_TYPES = {"JSON": "JSON TEXT", "DECIMAL": "TEXT", "UUID": "TEXT", "BIGINT": "INTEGER", "DOUBLE PRECISION": "REAL"}
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")
_MARKED = re.compile(r'("(?:[^"]|"")*") [A-Z ]+ CONSTRAINT "(bucketline [^"]*)" NULL')
_EXACT = Context(prec=70)
_ABOVE_ANY_KEY = 10**38
_VALUES_PER_STATEMENT = 2000
_REFUSALS = (sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG)


class Sqlite(Database):
    driver_error = sqlite3.Error
    temporary_schema = "temp"
    any_number = ColumnType("NUMERIC", "affinity")

    def locate(self, schema: str | None, name: str) -> TableName:
        if schema is not None and schema.lower() != "main":
            raise UsageError(f"SQLite has no schemas. Name the table without a dot, such as {schema}_{name}.")
        return TableName("main", name)

    def exists(self, table: TableName) -> bool:
        return bool(self.query("SELECT 1 FROM pragma_table_info($1) LIMIT 1", table.name))

    def columns(self, table: TableName) -> list[Column]:
        found = self.query(
            "SELECT name, upper(type), NOT \"notnull\", dflt_value IS NOT NULL OR (pk AND upper(type) = 'INTEGER') "
            "FROM pragma_table_info($1) ORDER BY cid",
            table.name,
        )
        marks = {name: note for sql in self._stored(table)[:1] for name, note in _MARKED.findall(sql)}
        return [
            Column(name, _column_type(sql), bool(nullable), bool(default), *read_mark(marks.get(quote(name)), sql))
            for name, sql, nullable, default in found
        ]

    def definition(self, column: Column) -> str:
        """SQLite has no comments on columns, so the mark is the name of a constraint that asks for nothing."""
        note = column.inferred and mark(column.type.sql, column.inferred, column.lists)
        return super().definition(column) + (f" CONSTRAINT {quote(note)} NULL" if note else "")

    def mark(self, table: TableName, columns: Sequence[Column]) -> None:
        pass

    def retype(self, table: TableName, changes: Sequence[tuple[Column, Column, str | None]]) -> None:
        """SQLite cannot alter a column, so the table is made again with its indexes and triggers."""
        creation, *dependants = self._stored(table)
        target, values = self.sql_name(table), {column.name: quote(column.name) for column in self.columns(table)}
        for old, new, value in changes:
            creation = creation.replace(self.definition(old), self.definition(new), 1)
            values[old.name] = value or values[old.name]
        rows = self.create_temporary("_bucketline_rows", listed(list(values)))
        self.execute(f"INSERT INTO {self.sql_name(rows)} SELECT {', '.join(values.values())} FROM {target}")
        self.execute(f"DROP TABLE {target}")
        self.execute(creation)
        self.execute(f"INSERT INTO {target} ({listed(list(values))}) SELECT * FROM {self.sql_name(rows)}")
        self.execute(f"DROP TABLE {self.sql_name(rows)}")
        for sql in dependants:
            self.execute(sql)

    def json_text(self, column: Column) -> str:
        name = quote(column.name)
        if column.type.kind == "boolean":
            return f"CASE {name} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END"
        return name if column.type.kind == "json" else f"_bucketline_json({name})"

    def as_json(self, text: str) -> str:
        return text

    def order_key(self, value: str, kind: ColumnType) -> str:
        return value if kind.kind in ("integer", "float") else f"_bucketline_order({value})"

    def _stored(self, table: TableName) -> list[str]:
        """The statement that made the table, and then those of its indexes and triggers."""
        found = self.query(
            "SELECT sql FROM sqlite_master WHERE tbl_name = $1 COLLATE NOCASE AND sql IS NOT NULL "
            "ORDER BY type <> 'table', rowid",
            table.name,
        )
        return [sql for (sql,) in found]

    def new_type(self, standard: str) -> ColumnType:
        return _column_type(_NEW_TYPES.get(standard.partition("(")[0], standard))

    def append(self, table: TableName, columns: Sequence[Column], rows: pa.Table) -> None:
        def insert(connection: sqlite3.Connection, part: pa.Table) -> None:
            # Binding a null takes as long as binding a value, and a wide table may hold little else.
            pairs = list(zip(columns, part.columns, strict=True))
            filled = [pair for pair in pairs if pair[1].null_count < len(part) or pair[0].has_default] or pairs
            start = f"INSERT INTO {self.sql_name(table)} ({listed([column.name for column, _ in filled])}) VALUES "
            row, size = f"({','.join('?' * len(filled))})", max(_VALUES_PER_STATEMENT // len(filled), 1) * len(filled)
            values = [*chain.from_iterable(zip(*starmap(_bound, filled), strict=True))]
            for first in range(0, len(values), size):
                some = values[first : first + size]
                connection.execute(start + ",".join([row] * (len(some) // len(filled))), some)

        height = 50 * max(_VALUES_PER_STATEMENT // len(columns), 1)
        for first in range(0, len(rows), height):
            self._call(lambda connection: insert(connection, rows.slice(first, height)))  # noqa: B023

    def _connect(self, writable: bool) -> sqlite3.Connection:
        path = Path(self.url.address)
        if writable:
            path.parent.mkdir(parents=True, exist_ok=True)
        # Not read-only even to read, since a killed run's journal must be rolled back first.
        target = path if writable or os.path.exists(path) else ":memory:"
        connection = sqlite3.connect(target, timeout=0, isolation_level=None, check_same_thread=False)
        connection.create_function("_bucketline_json", 1, _json_text, deterministic=True)
        connection.create_function("_bucketline_order", 1, _sortable, deterministic=True)
        return connection

    def _begin(self, table: TableName) -> None:
        # A source may be deleted once the commit returns. With less, a power cut can still undo the commit.
        self.execute("PRAGMA synchronous = EXTRA")
        # With a reader still in the file, changed pages could not be written out and would pile up in memory.
        self.execute("BEGIN EXCLUSIVE")

    def _query(self, connection: Any, sql: str, values: Sequence[str | int]) -> list[tuple[Any, ...]]:
        return list(connection.execute(sql, {str(number): value for number, value in enumerate(values, 1)}))

    def _interrupt(self, connection: Any) -> None:
        connection.interrupt()

    def _translate(self, error: sqlite3.Error) -> BucketlineError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return Busy(str(error))
        if code in _REFUSALS or str(error).startswith(("too many columns", "duplicate column")):
            return Refused.quoting(str(error))
        if code == sqlite3.SQLITE_ERROR:
            return StatementFailed(self.url, str(error))
        return DiskError(f"Cannot use {self.url}: {error}. Check the path, its permissions and the free space.")


def _json_text(value: Any) -> str | None:
    """SQLite's own would print only 15 digits of a float."""
    return None if value is None else json.dumps(value, ensure_ascii=False)


def _sortable(value: Any) -> str | None:
    """Text that sorts as the value's order key does, which may have more digits than SQLite's numbers."""
    key = Decimal(str(value)) if isinstance(value, int | float) else order_key(str(value))
    return None if key is None else f"{_EXACT.add(key, _ABOVE_ANY_KEY):070.30f}"


def _bound(column: Column, values: pa.ChunkedArray) -> list[Any]:
    """SQLite's own parser gets only 15 digits of a fraction right."""
    given: list[Any] = values.to_pylist()
    if column.type.kind != "affinity":
        return given
    return [float(text) if text and _FRACTION.fullmatch(text) else text for text in given]


def _column_type(sql: str) -> ColumnType:
    """In the order of SQLite's own rules for a column's affinity."""
    if "INT" in sql:
        return ColumnType(sql, "integer", pa.int64())
    if not sql or any(word in sql for word in ("CHAR", "CLOB", "TEXT")):
        return ColumnType(sql, "json" if "JSON" in sql else "text")
    if "BLOB" in sql:
        return ColumnType(sql, "binary", pa.binary())
    if any(word in sql for word in ("REAL", "FLOA", "DOUB")):
        return ColumnType(sql, "float", pa.float64(), holds_nan=False)
    if sql.startswith(("DATETIME", "TIMESTAMP")):
        return ColumnType(sql, "timestamp", scale=9)
    named = {
        "BOOLEAN": ColumnType(sql, "boolean", pa.bool_()),
        "DATE": ColumnType(sql, "date"),
        "TIME": ColumnType(sql, "time", scale=9),
    }
    return named.get(sql, ColumnType(sql, "affinity"))
