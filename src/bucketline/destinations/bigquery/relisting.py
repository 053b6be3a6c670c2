"""Making lists of an XML element in the rows that were stored before it first repeated.

A description cannot change within a transaction. So the column's mark takes the new places first, with a line that says
that its rows are behind. Any run that sees the line updates the rows, which can be repeated, and then removes it.
"""

from collections.abc import Iterable
from contextlib import closing
from itertools import chain

from google.cloud.bigquery import SchemaField, Table

from bucketline.destinations.bigquery import schema
from bucketline.destinations.bigquery.altering import Widener
from bucketline.destinations.bigquery.dataset import Dataset, quote
from bucketline.destinations.bigquery.head import Head
from bucketline.destinations.bigquery.layout import KEPT, every_partition
from bucketline.destinations.bigquery.script import Script
from bucketline.destinations.tables.columns import Column
from bucketline.destinations.tables.refusals import Refused
from bucketline.destinations.tables.repeats import relisted
from bucketline.records.quoting import shown

LONGEST_DESCRIPTION = 1024

_BEHIND = "\nEarlier rows await these lists"


def with_room(field: SchemaField) -> SchemaField:
    """Raises Refused if the mark is more than BigQuery stores."""
    if schema.column_of(field).lists and len(field.description + _BEHIND) > LONGEST_DESCRIPTION:
        raise Refused(
            f"more XML elements repeat within {shown(field.name)} than the column's description can name in "
            f"{LONGEST_DESCRIPTION:,} characters. Choose its parts with --field; or, to store the JSON as it comes, "
            "give the table that column as a STRING without a description"
        )
    return field


def relisted_schema(table: Table, columns: Iterable[Column]) -> list[SchemaField]:
    """Raises Refused."""
    fields = {field.name: field for field in table.schema}
    for column in columns:
        field = with_room(schema.with_mark(fields[column.name], column))
        fields[field.name] = schema.amended(field, description=field.description + _BEHIND)
    return list(fields.values())


def settled_table(dataset: Dataset, head: Head, name: str) -> Table | None:
    """The table, once every change of a column that any run has begun is finished. Raises Refused as `Widener` does."""
    tries = head.tries()
    while (table := Widener(dataset, head, name).finish()) and _behind(table):
        next(tries)
        head.create()
        # The token comes first, so that the transaction fails if a load has added rows since they were read.
        token, table = head.token(), dataset.table(name)
        if token and table and (fields := _behind(table)) and _relist(dataset, head, token, table, fields):
            _note_done(dataset, name, fields)
    return table


def _behind(table: Table) -> list[SchemaField]:
    return [field for field in table.schema if _BEHIND in (field.description or "")]


def _relist(dataset: Dataset, head: Head, token: str, table: Table, fields: list[SchemaField]) -> bool:
    """Even with no row to change, the new token stops every load that was checked against the old mark."""
    target, scope = f"{dataset.sql_name(table.table_id)} AS {KEPT}", every_partition(table)
    with closing(Script(dataset)) as script:
        for field in fields:
            name, places = quote(field.name), schema.column_of(field).lists
            stored = schema.without_collation(f"{KEPT}.{name}", field)  # A collation may ignore case.
            values = f"SELECT DISTINCT {stored} AS was FROM {target} WHERE {scope} AND {KEPT}.{name} IS NOT NULL"
            pages = dataset.pages("read a column's values", values)
            changed = filter(len, (relisted((was for (was,) in page), places) for page in pages))
            if (first := next(changed, None)) is not None:
                script.statements.append(
                    f"UPDATE {target} SET {name} = pairs.becomes FROM {script.stage(chain([first], changed))} AS pairs "
                    f"WHERE {scope} AND {stored} = pairs.was"
                )
        return head.transact(token, "make lists in a column", script) is not None


def _note_done(dataset: Dataset, name: str, fields: list[SchemaField]) -> None:
    """Only for marks that are still as they were when the rows were updated."""
    done = {(field.name, field.description) for field in fields}
    if table := dataset.table(name):
        updated = [
            schema.amended(field, description=field.description.replace(_BEHIND, ""))
            if (field.name, field.description) in done
            else field
            for field in table.schema
        ]
        dataset.update(table, schema=updated)
