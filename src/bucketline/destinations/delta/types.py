"""The types that a table's columns take, where Delta has fewer than Arrow."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from bucketline.destinations.tables.columns import is_binary
from bucketline.destinations.tables.schema import Widened
from bucketline.destinations.tables.widening import CannotWiden
from bucketline.records.arrow.column_types import JSON, STRING, is_json, is_list, storable
from bucketline.records.quoting import shown

MOST_DIGITS = 38

_PLAIN_TYPES = [
    (is_json, JSON),
    (pa.types.is_uint64, pa.decimal128(20, 0)),
    (pa.types.is_integer, pa.int64()),
    (pa.types.is_float64, pa.float64()),
    (pa.types.is_floating, pa.float32()),
    (pa.types.is_boolean, pa.bool_()),
    (pa.types.is_date, pa.date32()),
    (is_binary, pa.binary()),
]


def table_type(kind: pa.DataType, *, needs_nanoseconds: bool = True) -> pa.DataType:
    """The type of a new column for such values. Where Delta has none that holds them all, it is text."""

    def inner(part: pa.DataType) -> pa.DataType:
        return table_type(part, needs_nanoseconds=needs_nanoseconds)

    kind = storable(kind)
    if is_list(kind):
        return pa.list_(inner(kind.value_type))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_type), inner(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct({each.name: inner(each.type) for each in kind}) if _has_legal_names(kind) else JSON
    if pa.types.is_decimal(kind):
        is_held = 0 <= kind.scale <= kind.precision <= MOST_DIGITS
        return pa.decimal128(kind.precision, kind.scale) if is_held else STRING
    if pa.types.is_timestamp(kind):
        return STRING if kind.unit == "ns" and needs_nanoseconds else pa.timestamp("us", kind.tz and "UTC")
    return next((chosen for applies, chosen in _PLAIN_TYPES if applies(kind)), STRING)


def read_type(kind: pa.DataType) -> pa.DataType:
    """The type to read such values in. Those that end as text go there directly, since a decimal would pad them."""
    if is_list(kind):
        return pa.list_(read_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct({each.name: read_type(each.type) for each in kind}) if _has_legal_names(kind) else JSON
    return STRING if pa.types.is_decimal(kind) and table_type(kind) == STRING else kind


def comparable(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A typed file's column, as it is to be checked.

    Many writers use nanoseconds for any time, and only times that need them should become text. A map fits only a
    column of its very type.
    """
    if any(
        pa.types.is_map(each) or (pa.types.is_timestamp(each) and each.unit == "ns") for each in _within(values.type)
    ):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            return values.cast(table_type(values.type, needs_nanoseconds=False))
    return values


def require_legal_names(change: Widened) -> None:
    """Raises CannotWiden if a struct is to gain a member that it cannot have."""
    kept = [{each.name for each in kind} for kind in _within(change.old) if pa.types.is_struct(kind)]
    for kind in _within(change.new):
        if (
            pa.types.is_struct(kind)
            and not _has_legal_names(kind)
            and any(names <= {each.name for each in kind} for names in kept)
        ):
            raise CannotWiden(
                f"the column {shown(change.name)} cannot gain a member whose name is empty, or is another's in "
                "other letter case"
            )


def with_remedy(cause: Exception) -> str:
    """Without a full stop, as a refusal has it."""
    remedy = ". Correct the file, or give the field a column of its own with --field"
    return str(cause).rstrip(".") + remedy * isinstance(cause, CannotWiden)


def _has_legal_names(kind: pa.DataType) -> bool:
    return bool(len({each.name.lower() for each in kind} - {""}) == kind.num_fields)


def _within(kind: pa.DataType) -> Iterator[pa.DataType]:
    yield kind
    for index in range(kind.num_fields):
        yield from _within(kind.field(index).type)
