"""DuckDB, whose file one process at a time may write."""

import json
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
import pyarrow as pa

from bucketline.core import deadline
from bucketline.core.errors import BucketlineError, DiskError
from bucketline.destinations.sql.database import POLL_SECONDS, Busy, Database, StatementFailed, TableName, listed, quote
from bucketline.destinations.tables.columns import Column, ColumnType
from bucketline.destinations.tables.marks import read_mark
from bucketline.destinations.tables.refusals import Refused

_SETTINGS: dict[str, Any] = {"memory_limit": "512MB", "autoinstall_known_extensions": False}
_INTEGERS = {"TINYINT": pa.int8(), "SMALLINT": pa.int16(), "INTEGER": pa.int32(), "BIGINT": pa.int64()}
_UNSIGNED = {"UTINYINT": pa.uint8(), "USMALLINT": pa.uint16(), "UINTEGER": pa.uint32(), "UBIGINT": pa.uint64()}
_FRACTION_DIGITS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP": 6, "TIMESTAMP_NS": 9}
_TYPES = {
    kind.sql: kind
    for kind in (
        *(ColumnType(sql, "integer", wire) for sql, wire in (_INTEGERS | _UNSIGNED).items()),
        *(ColumnType(sql, "timestamp", scale=digits, zoned=False) for sql, digits in _FRACTION_DIGITS.items()),
        ColumnType("TIMESTAMP WITH TIME ZONE", "timestamp", scale=6, zoned=True),
        ColumnType("VARCHAR", "text"),
        ColumnType("JSON", "json"),
        ColumnType("FLOAT", "float", pa.float32()),
        ColumnType("DOUBLE", "float", pa.float64()),
        ColumnType("BOOLEAN", "boolean", pa.bool_()),
        ColumnType("DATE", "date"),
        ColumnType("TIME", "time", scale=6),
        ColumnType("UUID", "uuid"),
        ColumnType("BLOB", "binary", pa.binary()),
    )
}
_OF_TABLE = "database_name = current_database() AND lower(schema_name) = lower($1) AND lower(table_name) = lower($2)"

# The file's lock keeps other processes out, but not other threads of this one.
_turns: dict[str, threading.Lock] = {}


class DuckDb(Database):
    driver_error = duckdb.Error
    temporary_schema = "temp"
    indexes_keys = False  # Its indexes must fit in memory, and its joins need none.
    _catalog = ""

    def locate(self, schema: str | None, name: str) -> TableName:
        return TableName(schema or "main", name)

    def sql_name(self, table: TableName) -> str:
        # A schema that is called like the file would be ambiguous on its own.
        catalog = "" if table.schema == self.temporary_schema else f"{quote(self._catalog)}."
        return catalog + super().sql_name(table)

    def exists(self, table: TableName) -> bool:
        return bool(self.query(f"SELECT 1 FROM duckdb_tables() WHERE {_OF_TABLE}", table.schema, table.name))

    def columns(self, table: TableName) -> list[Column]:
        found = self.query(
            "SELECT column_name, data_type, is_nullable, column_default IS NOT NULL, comment "
            f"FROM duckdb_columns() WHERE {_OF_TABLE} ORDER BY column_index",
            table.schema,
            table.name,
        )
        return [
            Column(name, _column_type(sql), nullable, default, *read_mark(comment, sql))
            for name, sql, nullable, default, comment in found
        ]

    def new_type(self, standard: str) -> ColumnType:
        kind = _column_type({"TEXT": "VARCHAR", "DOUBLE PRECISION": "DOUBLE"}.get(standard, standard))
        return _TYPES["VARCHAR"] if (kind.size or 0) + (kind.scale or 0) > 38 else kind

    def retype(self, table: TableName, changes: Sequence[tuple[Column, Column, str | None]]) -> None:
        """DuckDB alters no table that has an index, so its indexes are made again."""
        sql = f"SELECT index_name, sql, comment FROM duckdb_indexes() WHERE {_OF_TABLE}"
        indexes = self.query(sql, table.schema, table.name) if any(value for *_, value in changes) else []
        for name, *_ in indexes:
            self.execute(f"DROP INDEX {self.sql_name(TableName(table.schema, name))}")
        super().retype(table, changes)
        for name, creation, comment in indexes:
            self.execute(creation)
            if comment:
                literal = comment.replace("'", "''")
                self.execute(f"COMMENT ON INDEX {self.sql_name(TableName(table.schema, name))} IS '{literal}'")

    def create_shared(self, table: TableName, definition: str) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(self._catalog)}.{quote(table.schema)}")
        super().create_shared(table, definition)

    def append(self, table: TableName, columns: Sequence[Column], rows: pa.Table) -> None:
        names = [f"c{position}" for position in range(len(columns))]
        values = ", ".join(_cast(name, column.type) for name, column in zip(names, columns, strict=True))
        target = f"{self.sql_name(table)} ({listed([column.name for column in columns])})"

        def insert(connection: duckdb.DuckDBPyConnection) -> None:
            # DuckDB finds this variable by its name. A registered table would stay in memory until the commit.
            _bucketline_rows = rows.rename_columns(names)
            connection.execute(f"INSERT INTO {target} SELECT {values} FROM _bucketline_rows")

        self._call(insert)

    def _round_trip(self, kind: ColumnType, texts: list[str]) -> list[str | None]:
        stored = _cast("given[position]", kind, "TRY_CAST")
        back = f"to_json({stored})" if kind.kind == "nested" else stored
        found = self.query(
            f"SELECT CAST({back} AS VARCHAR) FROM (SELECT from_json($1, '[\"VARCHAR\"]') AS given), "
            "generate_series(1, $2) AS positions(position) ORDER BY position",
            json.dumps(texts),
            len(texts),
        )
        return [text for (text,) in found]

    @contextmanager
    def _connected(self, writable: bool) -> Iterator[None]:
        turn = _turns.setdefault(os.path.realpath(self.url.address), threading.Lock())
        while not turn.acquire(timeout=POLL_SECONDS):
            deadline.check()
        try:
            with super()._connected(writable):
                [(self._catalog,)] = self.query("SELECT current_database()")
                yield
        finally:
            turn.release()

    def _connect(self, writable: bool) -> duckdb.DuckDBPyConnection:
        path = self.url.address
        if not os.path.exists(path):
            if not writable:
                return duckdb.connect(config=_SETTINGS)
            _create(path)
        try:
            connection = duckdb.connect(path, read_only=not writable, config=_SETTINGS)
        except duckdb.ConnectionException:  # The calling program has the file open, with settings of its own.
            connection = duckdb.connect(path)
        return connection.execute("SET enable_progress_bar = false")

    def _begin(self, table: TableName) -> None:
        self.execute("BEGIN")

    def _query(self, connection: Any, sql: str, values: Sequence[str | int]) -> list[tuple[Any, ...]]:
        return list(connection.execute(sql, values).fetchall())

    def _interrupt(self, connection: Any) -> None:
        connection.interrupt()

    def _translate(self, error: duckdb.Error) -> BucketlineError:
        cause = str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, duckdb.IOException):
            kind = Busy if "Could not set lock" in cause else DiskError
            return kind(f"Cannot use {self.url}: {cause}. Check the path, its permissions and the free space.")
        if isinstance(error, duckdb.IntegrityError | duckdb.DataError) or "a generated column" in cause:
            return Refused.quoting(cause)
        return StatementFailed(self.url, cause)


def _create(path: str) -> None:
    """A file that was killed, or opened by another run, before it had its header would be no database."""
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".bucketline-", dir=folder) as scratch:
        duckdb.connect(empty := os.path.join(scratch, "empty.duckdb")).close()
        with suppress(FileExistsError):
            os.link(empty, path)


def _column_type(sql: str) -> ColumnType:
    if size := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", sql):
        return ColumnType(sql, "decimal", size=int(size[1]) - int(size[2]), scale=int(size[2]))
    is_nested = sql.endswith("]") or sql.startswith(("STRUCT", "MAP"))
    return _TYPES.get(sql) or ColumnType(sql, "nested" if is_nested else "other")


def _cast(value: str, kind: ColumnType, cast: str = "CAST") -> str:
    return f"{cast}({f'CAST({value} AS JSON)' if kind.kind == 'nested' else value} AS {kind.sql})"
