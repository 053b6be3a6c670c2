"""The natural Arrow type of a column of JSON values, and their conversion to it."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from bucketline.records.arrow import json_columns
from bucketline.records.arrow.column_types import JSON, STRING, arrow_type, as_json, is_json, nulls
from bucketline.records.arrow.exact_types import Candidates

# BigQuery loads no deeper, and an object with more keys than this is a lookup table, not a record.
_MAX_DEPTH = 15
_MAX_MEMBERS = 500


class Shape:
    """What the values seen at one place in the records have in common."""

    def __init__(self, depth: int = 1) -> None:
        self.kinds: set[str] = set()
        self.numbers = Candidates(json_numbers=True)
        self.members: dict[str, Shape] = {}
        self.item: Shape | None = None
        self._depth = depth

    def observe(self, texts: pa.Array) -> None:
        if len(self.kinds) > 1:
            return
        found = json_columns.kinds(texts)
        self.kinds |= found
        if not found or len(self.kinds) > 1:
            return
        if "number" in found:
            self.numbers.observe(texts)
        elif found & {"object", "list"} and self._depth >= _MAX_DEPTH:
            self.keep_as_text()
        elif "list" in found:
            self._item().observe(json_columns.items(texts)[0])
        elif "object" in found:
            self._observe_objects(texts)

    def merge(self, other: "Shape") -> None:
        self.kinds |= other.kinds
        self.numbers.merge(other.numbers)
        for key, shape in other.members.items():
            self._member(key).merge(shape)
        if other.item:
            self._item().merge(other.item)
        if len(self.members) > _MAX_MEMBERS:
            self.keep_as_text()

    def arrow_type(self, preferred: str | None = None) -> pa.DataType:
        if self.kinds <= {"string"}:
            return STRING
        if self.kinds == {"boolean"}:
            return pa.bool_()
        if self.kinds == {"number"} and (name := self.numbers.best(preferred)):
            return arrow_type(name)
        if self.kinds == {"list"}:
            return pa.list_(self._item().arrow_type())
        if self.kinds == {"object"} and self.members:
            return pa.struct({key: shape.arrow_type() for key, shape in self.members.items()})
        return JSON

    def _observe_objects(self, texts: pa.Array) -> None:
        found = json_columns.objects(texts.drop_null())
        keys = found.keys
        if len(self.members.keys() | keys) > _MAX_MEMBERS:
            self.keep_as_text()
            return
        for key in keys:
            self._member(key).observe(found.present(key))

    def _member(self, key: str) -> "Shape":
        return self.members.get(key) or self.members.setdefault(key, Shape(self._depth + 1))

    def _item(self) -> "Shape":
        self.item = self.item or Shape(self._depth + 1)
        return self.item

    def keep_as_text(self) -> None:
        self.kinds |= {"object", "list"}
        self.members = {}


def table(lines: list[bytes], schema: pa.Schema) -> pa.Table:
    """Records in a schema that their shapes allow."""
    found = json_columns.records(lines) if len(schema) > _MAX_MEMBERS else None
    columns = _mostly_absent(found, schema, len(lines)) if found else {}
    columns |= _parsed_by_arrow(
        lines, [field for field in schema if field.name not in columns and not _holds_json(field.type)]
    )
    if rest := [field for field in schema if field.name not in columns]:
        found = found or json_columns.records(lines)
        columns |= {field.name: convert(found.member(field.name), field.type) for field in rest}
    return pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)


def _mostly_absent(found: json_columns.Objects, schema: pa.Schema, count: int) -> dict[str, pa.ChunkedArray]:
    """The columns that few records have, or none. Their gaps are slices of one array, and so take no memory."""
    present, columns = set(found.keys), {}
    for field in schema:
        gap = nulls(count, field.type)
        if field.name not in present:
            columns[field.name] = gap
        elif positions := found.rare(field.name):
            values = convert(found.present(field.name), field.type)
            pieces, done = [], 0
            for index, position in enumerate(positions):
                pieces += [gap.slice(0, position - done), values.slice(index, 1)]
                done = position + 1
            columns[field.name] = pa.chunked_array([*pieces, gap.slice(0, count - done)], field.type)
    return columns


def _holds_json(kind: pa.DataType) -> bool:
    return is_json(kind) or any(_holds_json(kind.field(index).type) for index in range(kind.num_fields))


def _parsed_by_arrow(lines: list[bytes], fields: list[pa.Field]) -> dict[str, pa.ChunkedArray]:
    """Arrow's parser is fast, and exact once it is told the types. It gives up on a repeated key."""
    content = b"\n".join(json_columns.as_objects(lines))
    try:
        parsed = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"),
        )
        parsed.validate()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return {}
    return dict(zip(parsed.column_names, parsed.columns, strict=True))


def convert(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values in a type that their Shape allows, or as text."""
    if is_json(kind):
        return as_json(texts)
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), kind)
    missing = texts.is_null() if texts.null_count else None
    if pa.types.is_struct(kind):
        found = json_columns.objects(texts)
        members = [convert(found.member(field.name), field.type) for field in kind]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=missing)
    if pa.types.is_list(kind):
        values, offsets = json_columns.items(texts)
        return pa.ListArray.from_arrays(offsets, convert(values, kind.value_type), kind, mask=missing)
    if pa.types.is_decimal(kind) and pc.max(pc.binary_length(texts)).as_py() > kind.precision:
        # Arrow overflows without a word on more digits than the type has, even if they are trailing zeros.
        texts = pc.replace_substring_regex(texts, r"(\.[0-9]*[1-9])0+$|\.0+$", r"\1")
    return json_columns.plain_text(texts) if kind == STRING else texts.cast(kind)
