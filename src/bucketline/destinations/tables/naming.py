"""Which column each field of a file goes to."""

import hashlib
from collections.abc import Iterable

from bucketline.core.errors import BadData
from bucketline.records.quoting import shown
from bucketline.transforms.options import LINEAGE

SOURCE_FILE = LINEAGE[0]
"""The column that says which file a row came from."""
LEDGER_TABLE = "_bucketline_ledger"


class ColumnNames:
    """Gives each field a key: the name of the column that exists for it, or else the new name in lower case."""

    def __init__(self, existing: Iterable[str], longest: int | None = None) -> None:
        self.existing = set(existing)
        self._longest = longest
        self._folded: dict[str, list[str]] = {}
        for name in sorted(self.existing):
            self._folded.setdefault(name.lower(), []).append(name)

    def key(self, field: str) -> str:
        if field in self.existing:
            return field
        if not field or "\0" in field:
            raise BadData(f"{shown(field)} cannot be a column's name. Rename the field with --field.")
        # The last is what the database made of a long name that somebody else declared.
        spellings = (field, self.new_name(field), self._cut(field, 0))
        matches = next(filter(None, (self._folded.get(name.lower()) for name in spellings)), [])
        if len(matches) > 1:
            raise BadData(
                f"The field {shown(field)} could mean the column {' or '.join(map(shown, matches))}. "
                "Give it the exact name with --field."
            )
        return matches[0] if matches else self.new_name(field).lower()

    def new_name(self, field: str) -> str:
        """A name that is too long ends in a digest of itself, so that two of them never share a column."""
        if self._cut(field, 0) == field:
            return field
        return f"{self._cut(field, 9)}_{hashlib.sha256(field.lower().encode()).hexdigest()[:8]}"

    def _cut(self, name: str, spare: int) -> str:
        return name if self._longest is None else name.encode()[: self._longest - spare].decode(errors="ignore")
