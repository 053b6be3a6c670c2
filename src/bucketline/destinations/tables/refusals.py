"""Why a database does not take a load."""

import json
from typing import TYPE_CHECKING

from bucketline.core.errors import BadData
from bucketline.destinations.tables.naming import SOURCE_FILE
from bucketline.records.quoting import shown

if TYPE_CHECKING:
    from bucketline.destinations.tables.evolution import Change

UNTRACEABLE = (
    f"the rows of its earlier version have no {SOURCE_FILE} that names it, so they cannot be found. "
    "Delete any that the table has, and `reset` the file"
)


class Refused(BadData):
    """The database would not take some row or column, for example because of a constraint."""

    @classmethod
    def quoting(cls, words: str) -> "Refused":
        """The database's own words may hold a row. In quotes, as any value is, they stay out of a run's history."""
        return cls("the database says " + json.dumps(words.replace('"', "'"), ensure_ascii=False))


def changes_stored_values(change: "Change") -> Refused:
    return Refused(
        f"it needs the column {shown(change.old.name)} to be {change.new.type.sql}, which cannot hold all the "
        "values that the column has. Correct the file, or change the column's type to text"
    )
