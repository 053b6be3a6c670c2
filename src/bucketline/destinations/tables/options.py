"""The options of a destination that is a database's table."""

from typing import Annotated

from pydantic import Field

from bucketline.core.options import COMMON, Options
from bucketline.destinations.options import LoadOptions
from bucketline.transforms.options import FieldOptions


class TableOptions(Options):
    """Which table is meant."""

    heading = "the destination"

    table: Annotated[str | None, COMMON] = Field(
        default=None, description="The table, as NAME or SCHEMA.NAME, if dest is a database."
    )


class DroppedTableOptions(Options):
    heading = "the destination"

    accept_dropped_table: bool = Field(
        default=False,
        description="If a database's table has been dropped, its files still count as loaded, and the next load makes "
        "a table without their rows.",
    )


class DatabaseOptions(DroppedTableOptions, TableOptions, FieldOptions, LoadOptions):
    pass
