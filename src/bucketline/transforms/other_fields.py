"""The fields that a mapping passes on without naming them, and what a bad row may show."""

import pyarrow as pa

from bucketline.core.errors import BadData
from bucketline.records.arrow import json_columns
from bucketline.records.arrow.column_types import AS_FOUND, JSON, as_json, declare
from bucketline.records.batch import Batch, JsonBatch, TableBatch
from bucketline.records.paths import Steps, quote
from bucketline.transforms.field_use import FieldUse
from bucketline.transforms.pruning import Paths, only, table_without, without
from bucketline.transforms.sparse import SparseBatch

_MOST_COLUMNS = 50_000  # Each takes a few KB, however short it is.


class OtherFields:
    def __init__(self, use: FieldUse) -> None:
        self._use = use
        # A list that a field reads from stays whole, since its items would not be whole without that part.
        used = [steps for steps in use.clear if all(isinstance(step, str) for step in steps)]
        self._gone = _in_records([*used, *use.hidden])
        self._hidden = _in_records(use.hidden)
        self._clear = _in_records(use.clear)

    def of(self, batch: Batch) -> Batch:
        """The records less what the mapping uses or drops."""
        if isinstance(batch, JsonBatch):
            return JsonBatch([without(line, self._gone) or b"{}" for line in _objects(batch.lines)], batch.rows)
        if self._gone.is_end or self._gone.items:
            return self.of(JsonBatch(lines_of(batch), batch.rows))
        if isinstance(batch, SparseBatch):
            records = JsonBatch(lines_of(self.of(batch.records)), batch.rows)
            return SparseBatch(records, lambda: table_without(batch.table, self._gone))
        return TableBatch(table_without(batch.table, self._gone), batch.rows)

    def beside(self, mapped: TableBatch, batch: Batch) -> TableBatch:
        """The mapped fields, followed by the others of the same records."""
        others = self.of(batch)
        if isinstance(others, TableBatch):
            _require_distinct(mapped.table, others.table.column_names)
            return TableBatch(_joined(mapped.table, list(others.table.schema), others.table.columns), batch.rows)
        found = json_columns.records(others.lines)
        _require_distinct(mapped.table, found.keys)
        pairs = zip(lines_of(mapped), others.lines, strict=True)
        lines = [b"%s,%s" % (own[:-1], rest[1:]) if rest[1:-1].strip() else own for own, rest in pairs]

        def columns() -> pa.Table:
            if len(found.keys) > _MOST_COLUMNS:
                raise BadData(
                    f"The records have more than {_MOST_COLUMNS:,} different fields, too many to pass on as columns. "
                    "Leave out --keep-others, and choose some with --field."
                )
            fields = [declare(key, JSON, AS_FOUND) for key in found.keys]
            return _joined(mapped.table, fields, [as_json(found.member(key)) for key in found.keys])

        return SparseBatch(JsonBatch(lines, batch.rows), columns)

    def visible(self, raw: str) -> str:
        """A record's JSON, less the values that are hashed, dropped or left out."""
        if not self._use.withholds_values:
            return raw
        [record] = _objects([raw.encode()])
        kept = record if self._use.keeps_others else only(record, [self._clear])
        return (without(kept, self._hidden) or b"{}").decode()


def lines_of(batch: Batch) -> list[bytes]:
    return bytes(batch.to_ndjson()).split(b"\n")[:-1]


def _objects(lines: list[bytes]) -> list[bytes]:
    return [line.strip() for line in json_columns.as_objects(lines)]


def _in_records(paths: list[Steps]) -> Paths:
    """A record that is a list has become an object with one key, and a path such as [0] must still lead into it."""
    bare = [(json_columns.BARE_VALUE, *steps) for steps in paths if steps and not isinstance(steps[0], str)]
    return Paths.of([*bare, *(steps for steps in paths if steps[1:] or not steps or isinstance(steps[0], str))])


def _joined(table: pa.Table, fields: list[pa.Field], columns: list[pa.Array]) -> pa.Table:
    return pa.Table.from_arrays([*table.columns, *columns], schema=pa.schema([*table.schema, *fields]))


def _require_distinct(mapped: pa.Table, others: list[str]) -> None:
    if taken := sorted(set(mapped.column_names).intersection(others)):
        name = quote(taken[0])
        raise BadData(
            f"Field {name}: the file has another field of that name, which --keep-others would pass on. "
            f"Give one of them another name with --field, or remove the file's with --drop {name}."
        )
