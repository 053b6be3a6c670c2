"""Deleting the rows that came from certain files."""

from collections.abc import Collection

import pyarrow as pa

from bucketline.destinations.sql.database import Database, TableName
from bucketline.destinations.sql.statements import definition
from bucketline.destinations.tables.columns import Column


def among(database: Database, locations: Collection[str]) -> str:
    """The end of a condition, after a column that names files. It holds until the transaction ends."""
    column = Column("file", database.new_type("TEXT"))
    files = database.create_temporary("_bucketline_files", definition([column]))
    database.append(files, [column], pa.table([pa.array(locations, column.type.wire)], [column.name]))
    return f"IN (SELECT file FROM {database.sql_name(files)})"


def rows_by_file(database: Database, table: TableName, origin: str) -> dict[str | None, int]:
    return dict(database.query(f"SELECT {origin}, count(*) FROM {database.sql_name(table)} GROUP BY 1"))
