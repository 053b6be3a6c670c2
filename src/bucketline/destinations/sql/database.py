"""What loading needs of a database, and what the three have in common."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from bucketline.core import deadline
from bucketline.core.errors import BucketlineError, UsageError
from bucketline.core.extras import missing_extra
from bucketline.destinations.sql.url import DatabaseUrl
from bucketline.destinations.tables.marks import mark
from bucketline.destinations.tables.naming import ColumnNames

if TYPE_CHECKING:
    import pyarrow as pa

    from bucketline.destinations.tables.columns import Column, ColumnType

T = TypeVar("T")

POLL_SECONDS = 0.05
_PATIENCE_POLLS = 40
_ABORT_SECONDS = 5
_DRIVERS = {
    "duckdb": ("duckdb_database", "DuckDb", "duckdb"),
    "sqlite": ("sqlite_database", "Sqlite", None),
    "postgresql": ("postgres_database", "Postgres", "postgres"),
}

log = logging.getLogger(__name__)


class Busy(BucketlineError):
    """Another process has locked the database's file. The same call is worth repeating."""


class StatementFailed(BucketlineError):
    def __init__(self, url: DatabaseUrl, cause: str) -> None:
        super().__init__(f"{url} failed: {cause}.")
        self.cause = cause


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names))


@dataclass(frozen=True)
class TableName:
    schema: str
    name: str


def database_at(url: DatabaseUrl) -> "Database":
    """Connects to nothing yet."""
    module, name, extra = _DRIVERS[url.engine]
    try:
        kind: type[Database] = getattr(import_module(f"{__package__}.{module}"), name)
    except ModuleNotFoundError as missing:
        if extra:
            raise UsageError(missing_extra(f"{url.engine}://", extra)) from None
        raise UsageError(f"{url.engine}:// needs {missing.name}. Use a Python that has it.") from None
    return kind(url)


class Database(ABC):
    """For one thread. It is connected only within `reading` or `writing`, so others get their turn in between."""

    driver_error: ClassVar[type[Exception]]
    temporary_schema: ClassVar[str]
    temporary_clause: ClassVar[str] = ""
    longest_name: ClassVar[int | None] = None
    """In bytes."""
    indexes_keys: ClassVar[bool] = True
    any_number: ClassVar["ColumnType | None"] = None
    """In a database without decimals, the one type that holds both integers and floats."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self._connection: Any = None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Creates nothing. Within `writing`, it is part of that transaction."""
        if self._connection is not None:
            yield
            return
        with self._connected(writable=False):
            yield

    @contextmanager
    def writing(self, table: TableName) -> Iterator[None]:
        """One transaction, under a lock on `table`. Nested, it is part of the outer one."""
        if self._connection is not None:
            yield
            return
        with self._connected(writable=True):  # Disconnecting rolls back.
            self._begin(table)
            yield
            self.execute("COMMIT")

    def execute(self, sql: str, *values: str | int) -> None:
        """`values` stand in for $1, $2 and so on."""
        self.query(sql, *values)

    def query(self, sql: str, *values: str | int) -> list[tuple[Any, ...]]:
        return self._call(lambda connection: self._query(connection, sql, values))

    def sql_name(self, table: TableName) -> str:
        return f"{quote(table.schema)}.{quote(table.name)}"

    def identity(self, table: TableName) -> str:
        """The same for every spelling that means this table of its schema."""
        return table.name.encode().lower().decode()

    def column_names(self, existing: Iterable[str]) -> ColumnNames:
        return ColumnNames(existing, self.longest_name)

    def create_shared(self, table: TableName, definition: str) -> None:
        """Create a table, unless it exists. Loads into other tables may be doing the same."""
        self.execute(f"CREATE TABLE IF NOT EXISTS {self.sql_name(table)} ({definition})")

    def create_temporary(self, name: str, definition: str) -> TableName:
        self.execute(f"CREATE TEMPORARY TABLE {quote(name)} ({definition}) {self.temporary_clause}")
        return TableName(self.temporary_schema, name)

    def definition(self, column: "Column") -> str:
        return f"{quote(column.name)} {column.type.sql}"

    def mark(self, table: TableName, columns: Sequence["Column"]) -> None:
        """Leave on those that are `inferred` what `columns` knows them by, if their `definition` has not."""
        for column in columns:
            if column.inferred:
                name = f"{self.sql_name(table)}.{quote(column.name)}"
                self.execute(f"COMMENT ON COLUMN {name} IS '{mark(column.type.sql, column.inferred, column.lists)}'")

    def retype(self, table: TableName, changes: Sequence[tuple["Column", "Column", str | None]]) -> None:
        """Each change is a column, what it becomes, and the expression for its values unless they stay."""
        for old, new, value in changes:
            if value:
                column = f"{quote(old.name)} TYPE {new.type.sql} USING CAST({value} AS {new.type.sql})"
                self.execute(f"ALTER TABLE {self.sql_name(table)} ALTER COLUMN {column}")
            if not new.inferred:
                self.execute(f"COMMENT ON COLUMN {self.sql_name(table)}.{quote(new.name)} IS NULL")
        self.mark(table, [new for _, new, _ in changes])

    def json_text(self, column: "Column") -> str:
        """The expression for each of its values as JSON."""
        name = quote(column.name)
        is_json_already = column.type.kind in ("json", "integer", "decimal", "boolean")
        return f"CAST({name if is_json_already else f'to_json({name})'} AS TEXT)"

    def as_json(self, text: str) -> str:
        """The expression that puts a text into a column of JSON as it is."""
        return f"CAST({text} AS {self.new_type('JSON').sql})"

    def order_key(self, value: str, kind: "ColumnType") -> str:
        """The expression by which `order_by` compares a value, as `ordering.order_key` does."""
        from bucketline.destinations.sql.text_order import text_order_key  # It needs Arrow, which is slow to import.

        if kind.kind not in ("text", "json"):
            return value
        text = f"CAST({value} AS TEXT)"
        return text_order_key(text if kind.kind == "text" else f"trim(BOTH '\"' FROM {text})")

    def check_constraints(self) -> None:  # noqa: B027
        """Raise Refused now for what would otherwise fail the commit."""

    def delete(self, table: TableName, condition: str) -> None:
        """Raises Refused if any other row would be deleted or changed with them."""
        self.execute(f"DELETE FROM {self.sql_name(table)} WHERE {condition}")

    def round_trip(self, kind: "ColumnType", texts: list[str]) -> list[str | None]:
        """What each text reads as once stored, or None if it is refused. Any thread may call this."""
        if not texts:
            return []
        other = type(self)(self.url)
        with other.reading():
            return other._round_trip(kind, texts)

    @abstractmethod
    def locate(self, schema: str | None, name: str) -> TableName: ...

    @abstractmethod
    def exists(self, table: TableName) -> bool: ...

    @abstractmethod
    def columns(self, table: TableName) -> list["Column"]:
        """None at all if there is no such table."""

    @abstractmethod
    def new_type(self, standard: str) -> "ColumnType":
        """This database's form of one of the types that `standard_type` names."""

    @abstractmethod
    def append(self, table: TableName, columns: Sequence["Column"], rows: "pa.Table") -> None:
        """`rows` holds the values of `columns`, in their order and in their wire types."""

    @abstractmethod
    def _connect(self, writable: bool) -> Any: ...

    @abstractmethod
    def _begin(self, table: TableName) -> None: ...

    @abstractmethod
    def _query(self, connection: Any, sql: str, values: Sequence[str | int]) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _interrupt(self, connection: Any) -> None: ...

    @abstractmethod
    def _translate(self, error: Any) -> BucketlineError: ...

    def _round_trip(self, kind: "ColumnType", texts: list[str]) -> list[str | None]:
        return [None] * len(texts)

    @contextmanager
    def _connected(self, writable: bool) -> Iterator[None]:
        self._connection = self._call(lambda _: self._connect(writable))
        try:
            yield
        finally:
            connection, self._connection = self._connection, None
            if connection is not None:
                with suppress(self.driver_error):  # What was committed stands, and the rest is rolled back.
                    connection.close()

    def _call(self, work: Callable[[Any], T]) -> T:
        """Wait out other processes' locks, for as long as the deadline allows."""
        polls = 0
        while True:
            deadline.check()
            try:
                return self._interruptibly(work)
            except self.driver_error as error:
                # Not chained: the driver's own text may hold the password.
                if not isinstance(failure := self._translate(error), Busy):
                    raise failure from None
            if (polls := polls + 1) == _PATIENCE_POLLS:
                log.warning("Waiting for %s, which another process is using.", self.url)
            deadline.sleep(POLL_SECONDS)

    def _interruptibly(self, work: Callable[[Any], T]) -> T:
        """A thread inside a driver sees neither deadline nor signal, so another one does the work."""
        outcome: Future[T] = Future()
        connection = self._connection

        def run() -> None:
            try:
                outcome.set_result(work(connection))
            except BaseException as error:
                outcome.set_exception(error)

        try:
            threading.Thread(target=run, daemon=True).start()
            while not wait([outcome], POLL_SECONDS).done:
                deadline.check()
        except BaseException:
            self._connection = None
            # A server that has stopped answering would hold up the cancellation as well.
            aborting = threading.Thread(target=self._abort, args=(connection, outcome), daemon=True)
            aborting.start()
            aborting.join(_ABORT_SECONDS)
            raise
        return outcome.result()

    def _abort(self, connection: Any, outcome: "Future[Any]") -> None:
        while not wait([outcome], POLL_SECONDS).done:
            if connection is not None:
                with suppress(self.driver_error):
                    self._interrupt(connection)
        with suppress(self.driver_error, OSError):
            (outcome.result() if connection is None else connection).close()
