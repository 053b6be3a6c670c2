"""Adding and widening columns, which BigQuery cannot do within a load's transaction.

A column is widened by filling a spare one and swapping the two. The schema alone shows how far that has come, so any
run can finish it, and no run loads until one has. Each statement names a column that exists only during its own step,
so a job that outlives its run fails.
"""

import hashlib
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import cast

from google.cloud.bigquery import SchemaField, Table

from bucketline.core.errors import InvalidRequest
from bucketline.destinations.bigquery import schema
from bucketline.destinations.bigquery.dataset import Collision, Dataset, quote
from bucketline.destinations.bigquery.head import Head
from bucketline.destinations.bigquery.layout import KEPT, every_partition
from bucketline.destinations.bigquery.options import OWN_PREFIX
from bucketline.destinations.bigquery.script import Script
from bucketline.destinations.tables.columns import Column, Holding
from bucketline.destinations.tables.evolution import Change
from bucketline.destinations.tables.refusals import Refused, changes_stored_values
from bucketline.records.arrow.numbers import EXACT_IN_FLOAT
from bucketline.records.quoting import shown

_SPARE = re.compile(
    rf"{OWN_PREFIX}(?P<step>new|old)_(?P<of>\w{{16}})_(?P<was>empty|filled)_(?P<kind>[a-z]+)_(?P<holding>[a-z]*)_\w+"
)
"""Its name says which column it is for, and what that becomes."""


def altered_schema(table: Table, added: Iterable[SchemaField], changes: Iterable[Change]) -> list[SchemaField]:
    """With the new columns, and a spare for each column whose type or stored values must change."""
    fields, spares = {field.name: field for field in table.schema}, []
    for change in changes:
        old, new = change.old, change.new
        field = schema.field_for(new, schema.origin_of(fields[old.name]))
        if old.type == new.type and old.awaits_type:
            fields[old.name] = schema.amended(fields[old.name], description=field.description)
            continue
        plan = [_digest(old.name), "filled" if _keeps_values(change) else "empty", new.type.kind, new.inferred or ""]
        name = f"{OWN_PREFIX}new_{'_'.join(plan)}_{uuid.uuid4().hex[:12]}"
        tags = {key: value for key, value in fields[old.name].to_api_repr().items() if key == "policyTags"}
        spares.append(schema.amended(field, name=name, **tags))
    return [*fields.values(), *spares, *added]


def spare_in(table: Table | None) -> re.Match[str] | None:
    return next(filter(None, (_SPARE.fullmatch(field.name) for field in (table.schema if table else ()))), None)


class Widener:
    def __init__(self, dataset: Dataset, head: Head, table: str) -> None:
        self._dataset = dataset
        self._head = head
        self._name = table
        self._target = dataset.sql_name(table)

    def finish(self) -> Table | None:
        """The table, once it has no spare columns. Raises Refused, after that, if one had to be given up."""
        refusal, tries = None, self._head.tries()
        while True:
            token, table = self._head.token(), self._dataset.table(self._name)
            if not (table and (spare := spare_in(table))):
                break
            try:
                self._step(table, spare, token)
            except Refused as error:
                refusal = error
                self._drop(spare[0])
            except (InvalidRequest, Collision):
                if spare[0] in self._field_names():  # Otherwise another run has taken the same step.
                    raise
            if spare[0] in self._field_names():
                next(tries)
        if refusal:
            raise refusal
        return table

    def _step(self, table: Table, spare: re.Match[str], token: str | None) -> None:
        fields = {field.name: field for field in table.schema}
        field = next((each for each in table.schema if _digest(each.name) == spare["of"]), None)
        if field is None or token is None:
            raise InvalidRequest(
                f"The widening of a column of {self._name} cannot go on, since that column or the table "
                f"{self._head.name} has been removed. Rename or drop the column {spare[0]}."
            )
        if spare["step"] == "new":
            self._fill_and_swap(table, token, Change(schema.column_of(field), _wider(fields[spare[0]], spare)))
            return
        new = _wider(field, spare)
        if field.description != (description := schema.field_for(new, schema.origin_of(field)).description):
            fields[field.name] = schema.amended(field, description=description)
            self._dataset.update(table, schema=list(fields.values()))
            return
        # Some other program may have added rows just before the swap.
        old = schema.column_of(fields[spare[0]])
        if spare["was"] == "filled":
            missed = f"{quote(new.name)} IS NULL AND {quote(old.name)} IS NOT NULL"
            self._dataset.execute("widen a column", self._fill(table, Change(old, new), missed))
        self._drop(old.name)

    def _fill_and_swap(self, table: Table, token: str, change: Change) -> None:
        old, new, script = change.old, change.new, Script(self._dataset)
        if changed := _would_change(change, _stored(table, old)):
            sql = f"SELECT 1 FROM {self._target} AS {KEPT} WHERE {every_partition(table)} AND {changed} LIMIT 1"
            if self._dataset.query("check a column's values", sql):
                raise changes_stored_values(change)
        if _keeps_values(change):
            script.statements.append(self._fill(table, change, f"{quote(old.name)} IS NOT NULL"))
        try:
            # The new token also stops every load that was checked against the column as it was.
            if self._head.transact(token, "widen a column", script):
                self._dataset.execute("widen a column", self._swap(old.name, new.name))
        except InvalidRequest as failure:
            if new.name in self._field_names():
                raise Refused(f"it needs a wider type for {shown(old.name)}. {str(failure).rstrip('.')}") from None

    def _swap(self, column: str, spare: str) -> str:
        retired = spare.replace("_new_", "_old_", 1)
        renames = [f"RENAME COLUMN {quote(a)} TO {quote(b)}" for a, b in [(column, retired), (spare, column)]]
        if not self._dataset.is_emulated:
            return f"ALTER TABLE {self._target} {', '.join(renames)}"
        # local-bigquery takes one rename a statement. The query fails a late job, as the second rename would.
        steps = (f"ALTER TABLE {self._target} {rename}" for rename in renames)
        return "; ".join([f"SELECT {quote(spare)} FROM {self._target} LIMIT 0", *steps])

    def _fill(self, table: Table, change: Change, condition: str) -> str:
        value = _new_value(change, _stored(table, change.old))
        return (
            f"UPDATE {self._target} AS {KEPT} SET {quote(change.new.name)} = {value} "
            f"WHERE {every_partition(table)} AND {condition}"
        )

    def _drop(self, column: str) -> None:
        with suppress(Collision):
            self._dataset.execute("widen a column", f"ALTER TABLE {self._target} DROP COLUMN IF EXISTS {quote(column)}")

    def _field_names(self) -> list[str]:
        return [field.name for field in getattr(self._dataset.table(self._name), "schema", ())]


def _wider(field: SchemaField, spare: re.Match[str]) -> Column:
    kind = schema.JSON_TEXT if spare["kind"] == "json" else schema.type_of(field)
    return replace(schema.column_of(field), type=kind, inferred=cast("Holding | None", spare["holding"] or None))


def _keeps_values(change: Change) -> bool:
    """Empty text is a value in a list and among mixed JSON. Before objects, it stood for an element without any."""
    if change.old.inferred == "blanks":
        return change.new.type == schema.JSON_TEXT and change.new.inferred != "objects"
    return change.old.inferred != "nulls"


def _stored(table: Table, column: Column) -> str:
    field = next(each for each in table.schema if each.name == column.name)
    return schema.without_collation(quote(field.name), field)


def _would_change(change: Change, stored: str) -> str | None:
    """The condition for a stored value that the new type does not hold, if there can be one."""
    old, new = change.old.type, change.new.type
    if change.old.awaits_type:
        return f"{stored} != ''"
    if new.kind not in ("decimal", "float"):
        return None
    if old.kind == "integer" and new.kind == "float":
        return f"{stored} NOT BETWEEN -{EXACT_IN_FLOAT} AND {EXACT_IN_FLOAT}"
    wide = f"SAFE_CAST({_as_text(stored, old.kind)} AS {new.sql})"
    back = f"SAFE_CAST({wide if old.kind == 'integer' else _as_text(wide, new.kind)} AS {old.sql})"
    return f"{stored} IS DISTINCT FROM {back}"


def _new_value(change: Change, stored: str) -> str:
    old = change.old.type
    if change.new.type == schema.JSON_TEXT and change.new.inferred is None:
        return f"TO_JSON_STRING({stored})"
    if change.new.inferred != "lists":
        return f"CAST({_as_text(stored, old.kind)} AS {change.new.type.sql})"
    is_json_already = old.kind in ("json", "integer", "decimal", "float", "boolean")
    text = _as_text(stored, old.kind) if is_json_already else f"TO_JSON_STRING({stored})"
    return f"IF(STARTS_WITH({text}, '['), {text}, CONCAT('[', {text}, ']'))"


def _as_text(value: str, kind: str) -> str:
    """For a float, the fewest digits that mean it. A cast would show those of its binary form."""
    if kind != "float":
        return f"CAST({value} AS STRING)"
    forms = (f"FORMAT('%.{digits}g', {value})" for digits in (15, 16))
    exact = " ".join(f"WHEN SAFE_CAST({form} AS FLOAT64) = {value} THEN {form}" for form in forms)
    others = f"WHEN {value} IS NULL THEN NULL WHEN IS_NAN({value}) OR IS_INF({value}) THEN TO_JSON_STRING({value})"
    return f"CASE {others} {exact} ELSE FORMAT('%.17g', {value}) END"


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
