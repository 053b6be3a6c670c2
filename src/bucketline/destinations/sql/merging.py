"""Merging a load's files into a table by key, in their order or that of a column."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from bucketline.destinations.sql.database import Database, TableName, quote
from bucketline.destinations.sql.statements import definition
from bucketline.destinations.tables.columns import Column
from bucketline.destinations.tables.load import Part, TableLoad
from bucketline.destinations.tables.rules import too_late


class Merger:
    def __init__(self, load: TableLoad, database: Database, table: TableName, columns: dict[str, Column]) -> None:
        self._load = load
        self._database = database
        self._target = database.sql_name(table)
        self._columns = columns
        self._aliases = {key: f"c{position}" for position, key in enumerate(columns)}
        self._names = {key: quote(column.name) for key, column in columns.items()}
        self._touched: str | None = None
        """A table of the keys that the load has written so far, if a part of it `restores`."""
        self._too_late: dict[str, str] = {}

    def merge(self, keys: list[str], chunks: Iterator[pa.Table], part: Part) -> None:
        """Write the columns `keys` of one or more files that are treated like `part`."""
        source = self._arrivals(keys, chunks)
        self._apply(keys, source, self._winning_places(source), part)
        self._release(source, part)

    def merge_mixed(self, keys: list[str], shapes: Sequence[list[str]], chunks: Iterator[pa.Table], part: Part) -> None:
        """As `merge` for one file after another, with statements for each of their `shapes` and not for each file.

        `keys` are the columns of all shapes. After them, `chunks` have the numbers of each row's file and shape.
        """
        database, source = self._database, self._arrivals(keys, chunks, ["file", "shape"])
        table = database.create_temporary("_bucketline_steps", "place BIGINT, shape BIGINT, step BIGINT")
        steps = database.sql_name(table)
        database.execute(f"INSERT INTO {steps} {self._steps(source)}")
        database.execute(f"ANALYZE {steps}")
        for step, shape in database.query(f"SELECT DISTINCT step, shape FROM {steps} ORDER BY step, shape"):
            places = f"SELECT place FROM {steps} WHERE step = {step} AND shape = {shape}"
            self._apply(shapes[int(shape)], source, places, part)
        database.execute(f"DROP TABLE {steps}")
        self._release(source, part)

    def _apply(self, keys: list[str], source: str, places: str, part: Part) -> None:
        """`places` selects at most one row of `source` for each primary key."""
        database, target, aliases, names = self._database, self._target, self._aliases, self._names
        primary, listed = self._load.keys, self._key_list()
        winners = f"(SELECT * FROM {source} WHERE place IN ({places})) AS arrived"
        same = " AND ".join(f"kept.{names[key]} = arrived.{aliases[key]}" for key in primary)
        changes = ", ".join(f"{names[key]} = arrived.{aliases[key]}" for key in keys if key not in primary)
        if part.behind and database.query(f"SELECT 1 FROM {winners} JOIN {target} AS kept ON {same} LIMIT 1"):
            self._too_late[part.location] = part.behind
        if changes:
            own = f"({', '.join(f'kept.{names[key]}' for key in primary)})"
            scope = f" AND {own} IN (SELECT {listed} FROM {self._touched_keys()})" if part.restores else ""
            scope += self._unless_outranked()
            database.execute(f"UPDATE {target} AS kept SET {changes} FROM {winners} WHERE {same}{scope}")
        if not part.restores:
            database.execute(
                f"INSERT INTO {target} ({', '.join(names[key] for key in keys)}) "
                f"SELECT {', '.join(f'arrived.{aliases[key]}' for key in keys)} "
                f"FROM {winners} LEFT JOIN {target} AS kept ON {same} WHERE kept.{names[primary[0]]} IS NULL"
            )

    def _release(self, source: str, part: Part) -> None:
        if not part.restores and any(each.restores for each in self._load.parts):
            self._database.execute(f"INSERT INTO {self._touched_keys()} SELECT {self._key_list()} FROM {source}")
        self._database.execute(f"DROP TABLE {source}")

    def finish(self) -> None:
        if self._too_late:
            raise too_late(self._too_late)

    def _key_list(self) -> str:
        return ", ".join(self._aliases[key] for key in self._load.keys)

    def _collated(self, source: str, numbers: Sequence[str]) -> str:
        aliases, order = self._aliases, self._load.order
        rank = self._rank(aliases[order]) if order else "0"
        # The empty branch lends the keys the table's collation, under which "a" and "A" may be one key.
        own = [f"{self._names[key]} AS {aliases[key]}" for key in self._load.keys]
        own += [f"0 AS {name}" for name in numbers]
        return (
            f"(SELECT {', '.join(own)}, NULL AS standing FROM {self._target} WHERE 1 = 0 "
            f"UNION ALL SELECT {self._key_list()}, {', '.join(numbers)}, {rank} FROM {source}) AS seen"
        )

    def _steps(self, source: str) -> str:
        """The rows that leave a trace, numbered within each key.

        Of those that no earlier row outranks, they are the last of each shape, and that of the first file, which may
        have to insert the row.
        """
        listed = self._key_list()
        key, kept = f"PARTITION BY {listed}", f"{listed}, place, file, shape"
        return (
            f"WITH ranked AS (SELECT {kept}, row_number() OVER ({key} ORDER BY standing, place) AS height "
            f"FROM {self._collated(source, ['place', 'file', 'shape'])}), "
            f"risen AS (SELECT {kept}, height, max(height) OVER ({key} ORDER BY place) AS highest FROM ranked), "
            f"marked AS (SELECT {kept}, min(file) OVER ({key}) AS first_file, "
            f"max(place) OVER ({key}, file) AS last_of_file, max(place) OVER ({key}, shape) AS last_of_shape "
            "FROM risen WHERE height = highest) "
            f"SELECT place, shape, row_number() OVER ({key} ORDER BY place) FROM marked "
            "WHERE place = last_of_shape OR (file = first_file AND place = last_of_file)"
        )

    def _winning_places(self, source: str) -> str:
        listed, collated, order = self._key_list(), self._collated(source, ["place"]), self._load.order
        if not order:
            return f"SELECT max(place) FROM {collated} GROUP BY {listed}"
        turn = f"row_number() OVER (PARTITION BY {listed} ORDER BY standing DESC, place DESC)"
        return f"SELECT place FROM (SELECT place, {turn} AS turn FROM {collated}) AS ranked WHERE turn = 1"

    def _unless_outranked(self) -> str:
        if not (order := self._load.order):
            return ""
        kept, arrived = self._rank(f"kept.{self._names[order]}"), self._rank(f"arrived.{self._aliases[order]}")
        return f" AND coalesce({arrived} >= {kept}, 1 = 1)"

    def _rank(self, value: str) -> str:
        assert self._load.order
        return self._database.order_key(value, self._columns[self._load.order].type)

    def _arrivals(self, keys: list[str], chunks: Iterator[pa.Table], numbers: Sequence[str] = ()) -> str:
        database = self._database
        columns = [*self._aliased(keys), *(Column(name, database.new_type("BIGINT")) for name in [*numbers, "place"])]
        arrivals = database.create_temporary("_bucketline_arrivals", definition(columns))
        count = 0
        for chunk in chunks:
            database.append(arrivals, columns, chunk.append_column("", pa.arange(count, count + len(chunk))))
            count += len(chunk)
        database.execute(f"ANALYZE {database.sql_name(arrivals)}")
        return database.sql_name(arrivals)

    def _touched_keys(self) -> str:
        if self._touched is None:
            table = self._database.create_temporary("_bucketline_touched", definition(self._aliased(self._load.keys)))
            self._touched = self._database.sql_name(table)
        return self._touched

    def _aliased(self, keys: list[str]) -> list[Column]:
        return [replace(self._columns[key], name=self._aliases[key]) for key in keys]
