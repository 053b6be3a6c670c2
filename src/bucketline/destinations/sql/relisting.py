"""Making lists of an XML element in the rows that were stored before it first repeated."""

from bucketline.destinations.sql.database import Database, TableName, quote
from bucketline.destinations.tables.columns import Column
from bucketline.destinations.tables.repeats import relisted

_PAGE_ROWS = 2000


def relist_stored(database: Database, table: TableName, column: Column) -> None:
    """Bring the stored rows into the column's shape, a page of values at a time."""
    name, text = quote(column.name), database.new_type("TEXT")
    stored = database.sql_name(database.create_temporary("_bucketline_stored", "n BIGINT PRIMARY KEY, was TEXT"))
    pairs = database.create_temporary("_bucketline_relisted", "was TEXT, becomes TEXT")
    database.execute(
        f"INSERT INTO {stored} SELECT row_number() OVER (), was FROM (SELECT DISTINCT CAST({name} AS TEXT) AS was "
        f"FROM {database.sql_name(table)} WHERE {name} IS NOT NULL) AS found"
    )
    done = 0
    while page := database.query(f"SELECT was FROM {stored} WHERE n > {done} AND n <= {done + _PAGE_ROWS}"):
        done += _PAGE_ROWS
        if len(rows := relisted((was for (was,) in page), column.lists)):
            database.append(pairs, [Column(each, text) for each in rows.column_names], rows)
    database.execute(
        f"UPDATE {database.sql_name(table)} AS kept SET {name} = {database.as_json('pairs.becomes')} "
        f"FROM {database.sql_name(pairs)} AS pairs WHERE CAST(kept.{name} AS TEXT) = pairs.was"
    )
    for temporary in (stored, database.sql_name(pairs)):
        database.execute(f"DROP TABLE {temporary}")
