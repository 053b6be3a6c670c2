import json
import struct
from base64 import b64decode
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bucketline.records.arrow.json_form import json_text
from tests.formats.typed_files import seeded

ID = UUID("fe7bc30b-4ce8-4c5e-b67c-2234a2d38e66")
POINT = pa.struct([('x"', pa.int8()), ("é", pa.list_(pa.string()))])

FORMS = [
    (pa.bool_(), True, "true"),
    (pa.uint64(), 2**64 - 1, "18446744073709551615"),
    (pa.float64(), 1.0, "1.0"),
    (pa.float64(), -0.0, "-0.0"),
    (pa.float64(), 1e21, "1e+21"),
    (pa.float64(), float("nan"), '"NaN"'),
    (pa.float64(), float("inf"), '"Infinity"'),
    (pa.float32(), float("-inf"), '"-Infinity"'),
    (pa.float32(), 1.1, "1.1"),
    (pa.float16(), 1.5, "1.5"),
    (pa.decimal128(5, 2), Decimal("1.10"), "1.10"),
    (pa.decimal128(20, 10), Decimal("1e-8"), "0.0000000100"),
    (pa.decimal256(76, 0), Decimal("9" * 76), "9" * 76),
    (pa.string(), 'a"\\\n\0é', r'"a\"\\\n\u0000é"'),
    (pa.large_string(), "", '""'),
    (pa.string_view(), "01234", '"01234"'),
    (pa.binary(), b"\xff\0", '"/wA="'),
    (pa.binary(), b"", '""'),
    (pa.binary(2), b"ab", '"YWI="'),
    (pa.uuid(), ID.bytes, f'"{ID}"'),
    (pa.json_(), '{\n  "a": 1.10\r\n}', '{"a": 1.10}'),
    (pa.date32(), date(1, 2, 3), '"0001-02-03"'),
    (pa.date32(), 2**31 - 1, '"+5881580-07-11"'),
    (pa.date32(), -800_000, '"-0221-09-04"'),
    (pa.date64(), 86_400_000, '"1970-01-02"'),
    (pa.time32("s"), 600, '"00:10:00"'),
    (pa.time32("ms"), 600_000, '"00:10:00"'),
    (pa.time64("ns"), 1, '"00:00:00.000000001"'),
    (pa.time64("us"), 86_400 * 10**6, '"24:00:00"'),
    (pa.timestamp("s"), 0, '"1970-01-01T00:00:00"'),
    (pa.timestamp("ms", "Asia/Tokyo"), 1500, '"1970-01-01T00:00:01.5Z"'),
    (pa.timestamp("ns"), -1, '"1969-12-31T23:59:59.999999999"'),
    (pa.timestamp("ns"), -(2**63), '"1677-09-21T00:12:43.145224192"'),
    (pa.timestamp("ms", "UTC"), 2**63 - 1, '"+292278994-08-17T07:12:55.807Z"'),
    (pa.duration("ms"), -90_500, '"-PT90.5S"'),
    (pa.month_day_nano_interval(), (1, 2, 3), '{"months":1,"days":2,"nanoseconds":3}'),
    (pa.list_(pa.int8()), [1, None], "[1,null]"),
    (pa.large_list(pa.list_(pa.int8())), [[], None], "[[],null]"),
    (pa.list_(pa.int8(), 2), [1, 2], "[1,2]"),
    (pa.list_view(pa.int8()), [1, 2], "[1,2]"),
    (POINT, {"é": ["a"]}, r'{"x\"":null,"é":["a"]}'),
    (pa.struct([]), {}, "{}"),
    (pa.map_(pa.string(), pa.int8()), [("a", 1), ("b", None)], '{"a":1,"b":null}'),
    (pa.map_(pa.string(), pa.int8()), [], "{}"),
    (pa.map_(pa.int8(), pa.string()), [(1, "a")], '[{"key":1,"value":"a"}]'),
    (pa.dictionary(pa.int8(), pa.string()), "a", '"a"'),
    (pa.run_end_encoded(pa.int32(), pa.string()), "a", '"a"'),
    (pa.null(), None, "null"),
]


@pytest.mark.parametrize(("kind", "value", "form"), FORMS, ids=[f"{kind}-{form[:12]}" for kind, _, form in FORMS])
def test_form_beside_nulls_and_in_slices(kind, value, form):
    column = pa.array([value, None, value], kind)
    assert json_text(column).to_pylist() == [form, "null", form]
    assert json_text(column[1:]).to_pylist() == ["null", form]
    assert json_text(column[:0]).to_pylist() == []
    assert json_text(pa.chunked_array([column[2:], column[:2]])).to_pylist() == [form, form, "null"]


def test_union_gives_the_form_of_each_branch():
    column = pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])])
    assert json_text(column).to_pylist() == ["1", '"b"']


@seeded
@given(st.lists(st.tuples(st.text(), st.floats(allow_nan=False), st.binary(), st.datetimes(timezones=st.just(UTC)))))
def test_values_come_back_from_their_form(rows):
    kind = pa.struct({"s": pa.string(), "f": pa.float64(), "b": pa.binary(), "t": pa.timestamp("us", "UTC")})
    for text, row in zip(json_text(pa.array(rows, kind)).to_pylist(), rows, strict=True):
        string, number, binary, moment = json.loads(text, parse_constant=pytest.fail).values()
        assert (string, b64decode(binary), datetime.fromisoformat(moment)) == (row[0], row[2], row[3])
        assert struct.pack("d", float(number)) == struct.pack("d", row[1])
