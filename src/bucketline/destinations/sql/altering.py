"""The statements that add and widen a table's columns, within the transaction of the load that needs them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bucketline.destinations.sql.database import Database, StatementFailed, TableName, listed, quote
from bucketline.destinations.sql.relisting import relist_stored
from bucketline.destinations.tables.columns import Column
from bucketline.destinations.tables.refusals import Refused, changes_stored_values
from bucketline.records.arrow.numbers import EXACT_IN_FLOAT
from bucketline.records.quoting import shown

if TYPE_CHECKING:
    from bucketline.destinations.tables.evolution import Change


def create_table(database: Database, table: TableName, columns: Sequence[Column], primary_key: Sequence[str]) -> None:
    parts = list(map(database.definition, columns))
    if primary_key and database.indexes_keys:
        parts.append(f"PRIMARY KEY ({listed(primary_key)})")
    database.execute(f"CREATE TABLE {database.sql_name(table)} ({', '.join(parts)})")
    database.mark(table, columns)


def add_columns(database: Database, table: TableName, columns: Sequence[Column]) -> None:
    for column in columns:
        database.execute(f"ALTER TABLE {database.sql_name(table)} ADD COLUMN {database.definition(column)}")
    database.mark(table, columns)


def widen_columns(database: Database, table: TableName, changes: Sequence["Change"]) -> None:
    """Raises Refused if a stored value would change, or something depends on a column's type."""
    try:
        for change in changes:
            if altered := _would_change(change):
                _require_none(database, table, change, altered)
        database.retype(table, [(each.old, each.new, _new_value(database, each)) for each in changes])
    except StatementFailed as failure:
        names = " and ".join(shown(change.old.name) for change in changes)
        raise Refused(
            f"it needs a wider type for {names}, and {Refused.quoting(failure.cause)}. "
            "Drop the view, index or constraint that is in the way, load the file, and make that again"
        ) from None


def relist_columns(database: Database, table: TableName, changes: Sequence["Change"]) -> None:
    """For columns of JSON that have more `lists`. DuckDB cannot alter a table that it has updated, so this is last."""
    database.retype(table, [(each.old, each.new, None) for each in changes])
    for change in changes:
        relist_stored(database, table, change.new)


def _require_none(database: Database, table: TableName, change: "Change", condition: str) -> None:
    try:
        found = bool(database.query(f"SELECT 1 FROM {database.sql_name(table)} WHERE {condition} LIMIT 1"))
    except Refused:  # One is out of range.
        found = True
    if found:
        raise changes_stored_values(change)


def _would_change(change: "Change") -> str | None:
    """The condition for a stored value that the new type does not hold, if there can be one."""
    name, old, new = quote(change.old.name), change.old.type, change.new.type
    if change.old.awaits_type:
        return None if old == new else f"{name} <> ''"
    if new.kind not in ("decimal", "float"):
        return None
    if old.kind == "integer" and new.kind == "float":
        return f"{name} NOT BETWEEN -{EXACT_IN_FLOAT} AND {EXACT_IN_FLOAT}"
    back = _through_text(name, new.sql)
    return f"{name} <> {f'CAST({back} AS {old.sql})' if old.kind == 'integer' else _through_text(back, old.sql)}"


def _new_value(database: Database, change: "Change") -> str | None:
    """None if the stored values stay as they are."""
    name, old, new = quote(change.old.name), change.old, change.new
    if old.inferred == "blanks" and new.type.kind == "json" and new.inferred is None:
        return database.json_text(old)
    if old.inferred == "nulls" or (old.inferred == "blanks" and new.inferred != "lists"):
        return None if old.type == new.type else "NULL"
    if new.inferred == "lists":
        text = database.json_text(old)
        return f"CASE WHEN {text} LIKE '[%' THEN {text} ELSE '[' || {text} || ']' END"
    if new.type.kind == "affinity" or (new.type.kind == "timestamp" and database.any_number):
        return None
    # Cast directly, a float would show the digits of its binary form.
    return _through_text(name, new.type.sql)


def _through_text(value: str, sql_type: str) -> str:
    return f"CAST(CAST({value} AS TEXT) AS {sql_type})"
