"""Finding rows by the file that they came from: to see or delete them, and to follow a file that has moved."""

from collections import Counter
from collections.abc import Callable, Collection, Set
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from bucketline.core.errors import UsageError
from bucketline.delta.schema import TableSchema
from bucketline.destinations.base import LoadRefused
from bucketline.destinations.delta.editor import Copy, Editor
from bucketline.destinations.delta.statistics import Wanted
from bucketline.destinations.tables.naming import SOURCE_FILE


def require_usable_column(url: str, schema: TableSchema) -> None:
    for column in schema.fields:
        if column["name"].lower() == SOURCE_FILE and (column["name"], column["type"]) != (SOURCE_FILE, "string"):
            raise UsageError(
                f"The Delta table {url} has a column {column['name']} of its own, where bucketline needs the text "
                f"column {SOURCE_FILE}. Load into another table."
            )


def delete_rows(editor: Editor, locations: Set[str], expected: Collection[str], *, dry_run: bool = False) -> int:
    """Gives their number. Refuses if one of the `expected` locations has no rows, while some rows name no file."""
    names = pa.array(locations, pa.string())
    wanted, files, found = Wanted(SOURCE_FILE, names), editor.files([SOURCE_FILE]), Counter[str]()
    mixed = []
    for file in files:
        only = file.least.get(SOURCE_FILE, "")
        if only in locations and only == file.greatest.get(SOURCE_FILE) and file.nulls.get(SOURCE_FILE) == 0:
            editor.remove(file)
            found[only] += file.records or 0
        elif editor.target.retyped or (SOURCE_FILE in editor.target.schema.metadata and wanted.may_be_in(file)):
            mixed.append(file)
    for copy in editor.copies(mixed):
        here = {name: count for name, count in _origins(editor, copy).items() if name in locations}
        found.update(here)
        if (here or editor.is_outdated(copy)) and not dry_run:
            editor.rewrite(copy, lambda rows: rows.filter(pc.invert(pc.is_in(rows[SOURCE_FILE], names))))
    if (lost := set(expected) - found.keys()) and any(file.nulls.get(SOURCE_FILE) != 0 for file in files):
        cause = f"rows of its earlier version have no {SOURCE_FILE}, so they cannot be found"
        remedy = "Delete any that the table has, and `reset` the file."
        raise LoadRefused(f"the {cause}", dict.fromkeys(lost, f"The {cause}. {remedy}"))
    return found.total()


def has_rows(editor: Editor, locations: Set[str]) -> bool:
    if not locations or SOURCE_FILE not in editor.target.schema.metadata:
        return False
    wanted = Wanted(SOURCE_FILE, pa.array(locations, pa.string()))
    with closing(editor.copies(filter(wanted.may_be_in, editor.files([SOURCE_FILE])))) as copies:
        return any(not locations.isdisjoint(_origins(editor, copy)) for copy in copies)


def rename_origins(editor: Editor, new_name: Callable[[str], str]) -> None:
    def renamed(rows: pa.Table) -> pa.Table:
        codes = rows[SOURCE_FILE].combine_chunks().dictionary_encode()
        names = pa.array(map(new_name, codes.dictionary.to_pylist()), pa.string())
        place = rows.schema.get_field_index(SOURCE_FILE)
        return rows.set_column(place, rows.field(place), names.take(codes.indices))

    for copy in editor.copies(editor.files()):
        if any(new_name(name) != name for name in _origins(editor, copy)):
            editor.rewrite(copy, renamed)


def _origins(editor: Editor, copy: Copy) -> Counter[str]:
    counts = Counter[str]()
    for rows in editor.rows(copy, [SOURCE_FILE]):
        counts.update({each["values"]: each["counts"] for each in pc.value_counts(rows[0].drop_null()).to_pylist()})
    return counts
