"""PostgreSQL, through ADBC. Its COPY checks no types, so it is only ever given a column's exact binary form.

Behind a pool such as PgBouncer, only a transaction has a session to itself. So every statement runs in one, and nothing
outlasts it: no setting, lock or temporary table.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from adbc_driver_postgresql import dbapi  # type: ignore[import-untyped]

from bucketline.core.errors import AuthenticationFailed, BucketlineError, PermissionDenied, Unavailable, UsageError
from bucketline.destinations.sql.database import Database, StatementFailed, TableName, listed, quote
from bucketline.destinations.tables.columns import Column, ColumnType
from bucketline.destinations.tables.marks import read_mark
from bucketline.destinations.tables.refusals import Refused

_CONNECT_SECONDS = 30
_BINARY_FORMS = {
    "smallint": ("integer", pa.int16()),
    "integer": ("integer", pa.int32()),
    "bigint": ("integer", pa.int64()),
    "real": ("float", pa.float32()),
    "double precision": ("float", pa.float64()),
    "boolean": ("boolean", pa.bool_()),
    "bytea": ("binary", pa.binary()),
}
_NEW_TYPES = {"BLOB": "bytea", "TIMESTAMP": "timestamp without time zone", "TIME": "time without time zone"}
# SQLSTATEs: bad data, a constraint, a limit, a trigger's exception, a system column's name, a generated column.
_REFUSALS = ("22", "23", "54", "P0", "42701", "428C9", "42P10")
_PASSING_FAULTS = ("08", "40", "53", "55P03", "57")

_TABLE = "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_IS_TABLE = "n.nspname = $1 AND c.relname = $2"
_SCHEMA_ON_PATH = f"""
    SELECT coalesce((
        SELECT n.nspname {_TABLE} JOIN unnest(current_schemas(false)) WITH ORDINALITY path(name, place)
        ON path.name = n.nspname WHERE c.relname = $1 AND c.relpersistence <> 't' ORDER BY place LIMIT 1
    ), current_schema(), 'public')::text
"""
_KEY = """(
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY array_position(k.con{0}key, attnum))
    FROM pg_attribute WHERE attrelid = k.con{0}relid AND attnum = ANY(k.con{0}key)
)"""
_CASCADES = f"""
    SELECT k.conrelid::regclass::text, k.conrelid = c.oid, {_KEY.format("")}, {_KEY.format("f")}
    {_TABLE} JOIN pg_constraint k ON k.confrelid = c.oid
    WHERE {_IS_TABLE} AND k.confdeltype IN ('c', 'n', 'd') AND k.conparentid = 0 ORDER BY 1
"""
_COLUMNS = f"""
    SELECT a.attname::text,
        CASE t.typtype WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod) ELSE format_type(t.oid, a.atttypmod) END,
        t.typcategory IN ('A', 'C'),
        NOT (a.attnotnull OR t.typnotnull),
        a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL,
        CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN col_description(c.oid, a.attnum) END
    {_TABLE} JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid
    WHERE {_IS_TABLE} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
"""


class Postgres(Database):
    driver_error = dbapi.Error
    temporary_schema = "pg_temp"
    temporary_clause = "ON COMMIT DROP"
    longest_name = 63
    _cursor: Any = None

    def locate(self, schema: str | None, name: str) -> TableName:
        if max(len(name.encode()), len((schema or "").encode())) > self.longest_name:
            raise UsageError(f"PostgreSQL would cut the name of the table {name} to 63 bytes. Choose a shorter one.")
        return TableName(schema or self._schema_of(name), name)

    def _schema_of(self, name: str) -> str:
        with self.reading():
            [(found,)] = self.query(_SCHEMA_ON_PATH, name)
            self.execute("SET LOCAL search_path TO DEFAULT")
            [(usual,)] = self.query(_SCHEMA_ON_PATH, name)
        # The pool's own configuration may have set the path, or another client may have left it behind.
        if found != usual:
            raise UsageError(
                f"The session that {self.url} lends has a search_path other than the user's, so the table {name} "
                f"could mean two. Name it as {usual}.{name} or {found}.{name}."
            )
        return str(usual)

    def identity(self, table: TableName) -> str:
        return table.name

    def exists(self, table: TableName) -> bool:
        return bool(self.query(f"SELECT 1 {_TABLE} WHERE {_IS_TABLE}", table.schema, table.name))

    def columns(self, table: TableName) -> list[Column]:
        return [
            Column(name, _column_type(sql, is_nested), nullable, default, *read_mark(comment, sql))
            for name, sql, is_nested, nullable, default, comment in self.query(_COLUMNS, table.schema, table.name)
        ]

    def new_type(self, standard: str) -> ColumnType:
        return _column_type(_NEW_TYPES.get(standard, standard.lower().replace("decimal", "numeric")))

    def create_shared(self, table: TableName, definition: str) -> None:
        # IF NOT EXISTS fails in a race, and needs the right to create even when there is nothing to do.
        if self.exists(table):
            return
        self._lock()
        if not self.query("SELECT 1 FROM pg_namespace WHERE nspname = $1", table.schema):
            self.execute(f"CREATE SCHEMA {quote(table.schema)}")
        super().create_shared(table, definition)

    def check_constraints(self) -> None:
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def delete(self, table: TableName, condition: str) -> None:
        target = self.sql_name(table)
        for other, is_itself, referring, referred in self.query(_CASCADES, table.schema, table.name):
            reached = f"SELECT {referred} FROM {target} WHERE {condition}"
            if is_itself:
                reached = f"SELECT 1 FROM {target} WHERE ({condition}) IS NOT TRUE AND ({referring}) IN ({reached})"
            if self.query(f"SELECT 1 WHERE EXISTS ({reached})"):
                raise Refused(
                    f"deleting its old rows would also delete or change other rows of {other}, "
                    "through a foreign key's ON DELETE. Use --write merge"
                )
        super().delete(table, condition)

    def execute(self, sql: str, *values: str | int) -> None:
        if values:
            self.query(sql, *values)
        else:
            self._call(lambda _: self._cursor.executescript(sql))

    def append(self, table: TableName, columns: Sequence[Column], rows: pa.Table) -> None:
        if all(_is_binary_form(column.type) for column in columns):
            self._copy(table, rows.rename_columns([column.name for column in columns]))
            return
        named = {f"c{position}": column.type for position, column in enumerate(columns)}
        definition = ", ".join(
            f"{name} {kind.sql if _is_binary_form(kind) else 'text'}" for name, kind in named.items()
        )
        texts = self.create_temporary("_bucketline_texts", definition)
        self._copy(texts, rows.rename_columns([*named]))
        self.execute(
            f"INSERT INTO {self.sql_name(table)} ({listed([column.name for column in columns])}) "
            f"SELECT {', '.join(_cast(name, kind) for name, kind in named.items())} FROM {self.sql_name(texts)}"
        )
        self.execute(f"DROP TABLE {self.sql_name(texts)}")

    def _copy(self, table: TableName, rows: pa.Table) -> None:
        where: dict[str, Any] = {"db_schema_name": table.schema}
        if table.schema == self.temporary_schema:
            where = {"temporary": True}

        def copy(connection: Any) -> None:
            self._cursor.close()
            self._cursor = connection.cursor()
            self._cursor.adbc_ingest(table.name, rows, mode="append", **where)

        self._call(copy)

    def _round_trip(self, kind: ColumnType, texts: list[str]) -> list[str | None]:
        stored = _cast("given", kind)
        # format() uses the type's own output, where a cast to text would add /32 to an address.
        back = f"to_jsonb({stored})::text" if kind.kind == "nested" else f"format('%s', {stored})"
        try:
            source = "json_array_elements_text($1::json) WITH ORDINALITY AS texts(given, place)"
            return [text for (text,) in self.query(f"SELECT {back} FROM {source} ORDER BY place", json.dumps(texts))]
        except Refused:
            self.execute("ROLLBACK AND CHAIN")
            if len(texts) == 1:
                return [None]
        half = len(texts) // 2
        return self._round_trip(kind, texts[:half]) + self._round_trip(kind, texts[half:])

    @contextmanager
    def _connected(self, writable: bool) -> Iterator[None]:
        with super()._connected(writable):
            # At a stricter level, what was committed while this waited for the lock would stay unseen.
            self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            yield
            if not writable:  # A pool discards a session that is left in a transaction.
                self.execute("COMMIT")

    def _connect(self, writable: bool) -> Any:
        address = self.url.address
        settings = ["client_encoding=UTF8"]
        if "connect_timeout=" not in address and "PGCONNECT_TIMEOUT" not in os.environ:
            settings.append(f"connect_timeout={_CONNECT_SECONDS}")
        url = f"postgresql://{address}{'&' if '?' in address.rpartition('@')[2] else '?'}{'&'.join(settings)}"
        connection = dbapi.connect(url, autocommit=True)
        self._cursor = connection.cursor()
        return connection

    def _begin(self, table: TableName) -> None:
        # A source may be deleted once the commit returns, so it must be on disk by then.
        lazy = "current_setting('synchronous_commit') = 'off'"
        self.execute(f"SELECT set_config('synchronous_commit', 'on', true) WHERE {lazy}")
        with_checks = "current_setting('client_connection_check_interval', true) IS NOT NULL"
        # Without this, a killed run's statement goes on to its end and holds the lock until then.
        self.execute(f"SELECT set_config('client_connection_check_interval', '1s', true) WHERE {with_checks}")
        self._lock(table.schema, table.name)
        if self.exists(table):  # Keeps its columns as they are, and lets readers in.
            self.execute(f"LOCK TABLE {self.sql_name(table)} IN ROW EXCLUSIVE MODE")

    def _lock(self, *names: str) -> None:
        """An advisory lock, since the table may not exist yet."""
        digest = hashlib.sha256(json.dumps(["bucketline", *names]).encode()).digest()
        self.execute(f"SELECT pg_advisory_xact_lock({int.from_bytes(digest[:7])})")

    def _query(self, connection: Any, sql: str, values: Sequence[str | int]) -> list[tuple[Any, ...]]:
        self._cursor.execute(sql, values or None)
        return list(self._cursor.fetchall())

    def _interrupt(self, connection: Any) -> None:
        with suppress(AttributeError):
            connection.adbc_cancel()

    def _translate(self, error: Any) -> BucketlineError:
        text = self.url.hide_passwords(str(error))
        text = re.split(r"\s*(?:Query was:|CONTEXT:|LINE \d+:|\. SQLSTATE:)", text)[0]
        cause = " ".join(re.split(r"ERROR: |FATAL: |Failed to connect: |\[libpq\] ", text)[-1].split()).rstrip(".")
        state = getattr(error, "sqlstate", None) or ""
        if state.startswith(_REFUSALS):
            return Refused.quoting(cause)
        if state == "42501":
            return PermissionDenied(f"{self.url} refused: {cause}. Grant that to the user.")
        if re.search(r"authentication failed|no password supplied|pg_hba\.conf", cause):
            return AuthenticationFailed(f"{self.url} refused the login: {cause}. Check the user and the password.")
        if not state or state.startswith(_PASSING_FAULTS):
            return Unavailable(f"Cannot use {self.url}: {cause}. Check the URL and the server, and run again.")
        return StatementFailed(self.url, cause)


def _column_type(sql: str, is_nested: bool = False) -> ColumnType:
    if sql in _BINARY_FORMS:
        return ColumnType(sql, *_BINARY_FORMS[sql])  # type: ignore[arg-type]
    if match := re.fullmatch(r"text|character varying|character(?: varying)?\((\d+)\)", sql):
        return ColumnType(sql, "text", size=int(match[1]) if match[1] else None, holds_nul=False)
    if match := re.fullmatch(r"numeric\((\d+),(\d+)\)", sql):
        return ColumnType(sql, "decimal", size=int(match[1]) - int(match[2]), scale=int(match[2]))
    if match := re.fullmatch(r"timestamp(?:\((\d)\))? with(out)? time zone", sql):
        return ColumnType(sql, "timestamp", scale=int(match[1] or 6), zoned=not match[2])
    if match := re.fullmatch(r"time(?:\((\d)\))? without time zone", sql):
        return ColumnType(sql, "time", scale=int(match[1] or 6))
    named = {
        "numeric": ColumnType(sql, "decimal"),
        "json": ColumnType(sql, "json"),
        "jsonb": ColumnType(sql, "json", holds_nul=False),
        "date": ColumnType(sql, "date"),
        "uuid": ColumnType(sql, "uuid"),
    }
    return named.get(sql, ColumnType(sql, "nested" if is_nested else "other"))


def _is_binary_form(kind: ColumnType) -> bool:
    return kind.sql in _BINARY_FORMS or kind.kind == "text" or kind.sql == "json"


def _cast(value: str, kind: ColumnType) -> str:
    if kind.kind == "nested":
        return f"(SELECT it FROM json_to_record(json_build_object('it', {value}::json)) AS parsed(it {kind.sql}))"
    return f"CAST({value} AS {kind.sql})"
