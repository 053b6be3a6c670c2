import bz2
import io
import json
import lzma
import zlib
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bucketline.core.errors import Unavailable
from tests.formats.typed_files import Dropped, read, refusal, seeded

SYNC = b"0123456789abcdef"
CODECS = {
    "null": bytes,
    "deflate": lambda data: zlib.compress(data, 1, wbits=-15),
    "snappy": lambda data: pa.compress(data, "snappy", asbytes=True) + zlib.crc32(data).to_bytes(4),
    "zstandard": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "lz4": lambda data: len(data).to_bytes(4, "little") + pa.compress(data, "lz4_raw", asbytes=True),
}


def record(name="r", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def logical(stored, name, /, **more):
    return {"type": stored, "logicalType": name, **more}


def encoded(schema, value):
    file = io.BytesIO()
    fastavro.schemaless_writer(file, schema, value)
    return file.getvalue()


def container(schema, blocks, codec="null"):
    """A file of blocks, each a record count and the bytes as they are to be stored."""
    metadata = {"avro.schema": json.dumps(schema).encode(), "avro.codec": codec.encode()}
    body = b"".join(encoded("long", count) + encoded("bytes", data) + SYNC for count, data in blocks)
    return b"Obj\x01" + encoded({"type": "map", "values": "bytes"}, metadata) + SYNC + body


def avro(schema, records, **options):
    file = io.BytesIO()
    fastavro.writer(file, schema, records, **options)
    return file.getvalue()


CHAIN = record("link", n="int", next=["null", "link"])


@pytest.mark.parametrize("codec", CODECS)
def test_codecs(codec):
    blocks = [(2, CODECS[codec](b"\x02\x04")), (1, CODECS[codec](b"\x06"))]
    result = read(container(record(a="int"), blocks, codec), name="a.csv")
    assert (result.records, result.rows) == ([{"a": 1}, {"a": 2}, {"a": 3}], [1, 2, 3])
    assert result.findings.dialect == {"codec": codec}


@pytest.mark.parametrize(
    ("schema", "stored", "form", "kind"),
    [
        ("float", encoded("float", 1.1), "1.1", pa.float32()),
        ("double", encoded("double", float("nan")), '"NaN"', pa.float64()),
        ("bytes", encoded("bytes", b"\xff"), '"/w=="', pa.binary()),
        ({"type": "enum", "name": "e", "symbols": ["A", "B"]}, b"\x02", '"B"', pa.string()),
        (logical("int", "date"), encoded("int", 2932897), '"+10000-01-01"', pa.date32()),
        (logical("int", "time-millis"), b"\x02", '"00:00:00.001"', pa.time32("ms")),
        (logical("long", "time-micros"), b"\x02", '"00:00:00.000001"', pa.time64("us")),
        (logical("long", "timestamp-nanos"), b"\x02", '"1970-01-01T00:00:00.000000001Z"', pa.timestamp("ns", "UTC")),
        (logical("long", "local-timestamp-micros"), b"\x01", '"1969-12-31T23:59:59.999999"', pa.timestamp("us")),
        (logical("bytes", "decimal", precision=4, scale=2), b"\x02\x92", "-1.10", pa.decimal128(4, 2)),
        (logical("fixed", "decimal", name="f", size=1, precision=2), b"\x07", "7", pa.decimal128(2, 0)),
        (logical("bytes", "decimal", precision=2, scale=3), b"\x02\x07", '"Bw=="', pa.binary()),
        (logical("string", "unheard-of"), b"\x02a", '"a"', pa.string()),
        (logical("fixed", "uuid", name="f", size=16), bytes(16), '"00000000-0000-0000-0000-000000000000"', None),
        (
            logical("fixed", "duration", name="f", size=12),
            b"\1\0\0\0\2\0\0\0\3\0\0\0",
            '{"months":1,"days":2,"milliseconds":3}',
            None,
        ),
        ({"type": "map", "values": "int"}, b"\x02\x02k\x02\0", '{"k":1}', pa.map_(pa.string(), pa.int32())),
        (record("empty"), b"", "{}", None),
    ],
)
def test_types_reach_both_outputs(schema, stored, form, kind):
    result = read(container(record(v=["null", schema]), [(2, b"\x02" + stored + b"\0")]))
    assert result.lines == [f'{{"v":{form}}}', '{"v":null}']
    column = result.as_parquet()["v"]
    assert column.null_count == 1
    assert kind is None or column.type == kind


@pytest.mark.parametrize("precision", [76, 77])
def test_the_widest_decimals(precision):
    digits = "9" * (precision - 38) + "." + "9" * 38
    schema = record(v=logical("bytes", "decimal", precision=precision, scale=38))
    assert read(avro(schema, [{"v": Decimal(digits)}])).lines == [f'{{"v":{digits}}}']


def test_each_branch_of_a_union_keeps_its_form():
    schema = record(v=["null", "string", "long", logical("int", "date"), "boolean", record("p", x="bytes")])
    data = b"\0" + b"\x02\x021" + b"\x04\0" + b"\x06\0" + b"\x08\0" + b"\x0a\x02a"
    assert [each["v"] for each in read(container(schema, [(6, data)])).records] == [
        *(None, "1", 0, "1970-01-01", False, {"x": "YQ=="})
    ]


def test_named_types_are_found_by_their_namespace():
    first, second = record("a.t", x="int"), record("t", y="string")
    schema = record("b.r", p=first, q=second, r="a.t", s={"type": "array", "items": "t"})
    records = [{"p": {"x": 1}, "q": {"y": "a"}, "r": {"x": 2}, "s": [{"y": "b"}]}]
    assert read(avro(schema, records)).records == records


def test_a_type_that_contains_itself():
    records = [{"n": 1, "next": {"n": 2, "next": {"n": 3, "next": None}}}, {"n": 4, "next": None}]
    assert read(avro(CHAIN, records)).records == records


@pytest.mark.parametrize("depth", [120, 200_000])
def test_endless_nesting_is_refused(depth):
    assert "nested" in refusal(container(CHAIN, [(1, b"\x02\x02" * depth + b"\x02\0")]))


def test_values_that_are_not_records():
    assert read(avro("string", ["a"])).records == [{"value": "a"}]


def test_a_bad_default_in_the_schema_does_not_matter():
    schema = {"type": "record", "name": "r", "fields": [{"name": "a", "type": "int", "default": None}]}
    assert read(container(schema, [(1, b"\x02")])).records == [{"a": 1}]


def test_one_large_block_comes_in_several_batches():
    result = read(container(record(a="int"), [(40_000, b"\x02" * 40_000)]))
    assert len(result.batches) > 1
    assert result.rows == [*range(1, 40_001)]


def test_every_cut_inside_a_block_is_an_error():
    header, whole = container(record(a="int"), []), container(record(a="int"), [(100, b"\x02" * 100)])
    assert read(header).records == []
    for size in {*range(4, len(whole))} - {len(header)}:
        assert "cut short" in refusal(whole[:size])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (container(record(a="int"), [(1, b"\x02\x02")]), "longer than its records"),
        (container(record(a="int"), [(3, b"\x02\x02")]), "row 1"),
        (container(record(a="string"), [(1, b"\x02\xff")]), "utf-8"),
        (container(record(a="int"), [(1, b"\x02")])[:-1] + b"!", "does not end where it says"),
        (container(record(a="int"), [(1, CODECS["snappy"](b"\x02")[:-1] + b"!")], "snappy"), "checksum"),
        (container(record(a="int"), [], "rot13"), "'rot13' is unknown"),
        (container(record(a="nothing"), []), "schema"),
        (container(record(a="int"), [(1, b"\xff\xff\xff\x7f" + bytes(9))], "snappy"), "limit of 128 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(data, cause):
    assert cause in refusal(data)


def test_record_size_limit():
    assert "Row 2" in refusal(avro(record(a="string"), [{"a": ""}, {"a": "x" * 2000}]), max_record_size="1KB")


def test_a_failed_download_is_not_blamed_on_the_file():
    with pytest.raises(Unavailable):
        read(Dropped(avro(record(a="bytes"), [{"a": bytes(3 << 20)}])))


@seeded
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "u": st.none() | st.text() | st.integers(-(2**63), 2**63 - 1) | st.booleans(),
                "l": st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=3),
                "m": st.none() | st.dictionaries(st.text(), st.none() | st.text(), max_size=3),
            }
        )
    )
)
def test_round_trip(records):
    schema = record(
        u=["null", "string", "boolean", "long"],
        l={"type": "array", "items": "double"},
        m=[{"type": "map", "values": ["null", "string"]}, "null"],
    )
    assert read(avro(schema, records, codec="deflate", sync_interval=50)).records == records


@pytest.mark.parametrize("items", ["null", record("e"), record("e", a="null")])
def test_an_endless_list_of_values_without_bytes_is_refused(items, monkeypatch):
    monkeypatch.setattr("bucketline.formats.avro.decoding._MOST_ITEMS", 1000)
    schema = record(v={"type": "array", "items": items})
    assert "take no bytes" in refusal(container(schema, [(1, encoded("long", 1 << 60) + b"\0")]))
    assert "take no bytes" in refusal(container(schema, [(50, (encoded("long", 900) + b"\0") * 50)]))
    assert "take no bytes" in refusal(container(items, [(1 << 20, b"")]))


def test_short_lists_of_nulls_are_read():
    records = [{"v": [None, None]}, {"v": []}]
    assert read(avro(record(v={"type": "array", "items": "null"}), records)).records == records
