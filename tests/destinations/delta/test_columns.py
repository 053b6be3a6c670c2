"""Types that last, and partitions, as four readers see them."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars
import pyarrow as pa
import pytest
from deltalake import write_deltalake

import bucketline
from bucketline.core.errors import UsageError
from tests.destinations.delta.support import READERS, errors, lines, parquet

FORTNIGHT = [
    '{"id": 1, "total": 10, "tag": "a", "note": null, "buyer": {"name": "Ann"}}',
    '{"id": 2, "total": 9.5}',
    '{"id": 3, "total": 10.50, "zip": "01067"}',
    '{"id": 4, "tag": ["b", "c"]}',
    '{"ID": 5, "Total": 12.0, "tag": "d"}',
    '{"id": 6, "note": 7}',
    '{"id": 7, "buyer": {"name": "Bo", "age": 30}}',
    '{"id": 8, "total": 0.123456789012}',
    "id,total,zip\n9,3.25,00501",
    '{"id": 10, "buyer": {"age": 30.5}, "items": [{"sku": "x"}]}',
    '{"id": 11, "items": [{"sku": "y", "count": 2}], "gift": true}',
    '{"id": 12, "total": 1e3}',
    '{"id": 13, "items": {"sku": "z"}, "tag": []}',
    '{"id": 92233720368547758070, "total": 12345678901234567}',
]
EXPECTED = [
    {"id": 1, "total": 10, "tag": ["a"], "buyer": {"name": "Ann"}},
    {"id": 2, "total": Decimal("9.5")},
    {"id": 3, "total": Decimal("10.5"), "zip": "01067"},
    {"id": 4, "tag": ["b", "c"]},
    {"id": 5, "total": 12, "tag": ["d"]},
    {"id": 6, "note": 7},
    {"id": 7, "buyer": {"name": "Bo", "age": 30}},
    {"id": 8, "total": Decimal("0.123456789012")},
    {"id": 9, "total": Decimal("3.25"), "zip": "00501"},
    {"id": 10, "buyer": {"age": Decimal("30.5")}, "items": [{"sku": "x"}]},
    {"id": 11, "items": [{"sku": "y", "count": 2}], "gift": True},
    {"id": 12, "total": 1000},
    {"id": 13, "items": [{"sku": "z"}], "tag": []},
    {"id": 92233720368547758070, "total": 12345678901234567},
]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None and key[0] != "_"}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    "options",
    [{}, {"write": "merge", "primary_key": "id"}, {"write": "replace_file", "partition_by": "x=:year"}],
    ids=["append", "merge", "partitioned"],
)
def test_every_reader_gets_every_value_after_a_fortnight_of_drift(lake, options):
    for day, content in enumerate(FORTNIGHT):
        lake.load(f"{day:02}.{'ndjson' if content[0] == '{' else 'csv'}", content + "\n", **options)
    assert lake.table().version() == 13
    for name, read in READERS.items():
        rows = [without_nulls(row | {"x": None}) for row in read(lake.path())]
        assert sorted(rows, key=lambda row: row["id"]) == EXPECTED, name


def test_a_column_widens_in_the_loads_own_commit_and_the_run_says_so(lake):
    lake.load("1.ndjson", '{"total": 10}\n')
    lake.drop("2.ndjson", '{"total": 11}\n')
    fitting, widening = lake.load("3.ndjson", '{"total": 9.5}\n').files
    assert (fitting.notes, widening.notes) == (None, ['Widened the column "total" from integer to decimal(38,9).'])
    assert (lake.table().version(), lake.types()["total"]) == (1, "decimal128(38, 9)")
    assert polars.read_delta(str(lake.path()), version=0)["total"].to_list() == [10]


def test_a_change_of_kind_is_a_bad_row(lake):
    lake.load("1.ndjson", '{"total": 10}\n')
    lake.drop("2.ndjson", '{"total": 11}\n{"total": "n/a"}\n')
    assert "--bad-rows" in errors(lake.ingest())[0].replace("bad_rows", "--bad-rows")
    result = lake.ingest(bad_rows=lake.folder / "bad")
    [bad] = (lake.folder / "bad").rglob("*.jsonl")
    assert (result.bad_rows, json.loads(bad.read_text())["row"], lake.rows("total")) == (1, 2, [10, 11])


def test_a_widening_that_would_change_a_stored_value_fails_only_its_file(lake):
    lake.load("1.ndjson", '{"n": 123456789012345678901234567890123456}\n')
    lake.drop("2.ndjson", '{"n": 0.1234567}\n')
    lake.drop("3.ndjson", '{"n": 5}\n')
    [error] = errors(lake.ingest())
    assert "2.ndjson" in error
    assert lake.rows("n") == [5, 123456789012345678901234567890123456]
    assert "a column of its own" in error
    lake.ingest(fields=["fine=n"])
    assert lake.rows("fine") == [0.1234567, None, None]


def test_a_struct_never_gains_a_member_that_delta_takes_for_another(lake):
    lake.load("1.ndjson", lines({"buyer": {"name": "Ann"}}))
    lake.drop("2.ndjson", lines({"buyer": {"Name": "Bo"}}))
    assert "other letter case" in errors(lake.ingest())[0]
    assert lake.rows("buyer") == [{"name": "Ann"}]


def test_columns_that_the_user_made_or_typed_never_change(lake):
    schema = pa.schema([pa.field("id", pa.int32(), nullable=False), ("price", pa.decimal128(5, 2))])
    write_deltalake(lake.path(), schema.empty_table())
    lake.load("1.ndjson", lines({"id": 1, "price": 1.5, "n": 1}), fields=["id", "price", "n=n:integer"])
    lake.drop("2.ndjson", lines({"id": 2.0}, {"id": 2.5}, {"price": 1}, {"id": 3, "price": 1.005}, {"id": 4, "n": 0.5}))
    assert lake.ingest(bad_rows=lake.folder / "bad").bad_rows == 4
    assert lake.types() == {"id": "int32", "price": "decimal128(5, 2)", "n": "int64", "_source_file": "string"}
    assert lake.rows("id", "price", reader="polars") == [(1, Decimal("1.5")), (2, None)]


def test_values_that_delta_has_no_type_for_stay_exact_in_every_reader(lake):
    moment = datetime(2026, 1, 2, 3, 4, 5, 678901)
    columns = {
        "local": (pa.array([moment], pa.timestamp("ns")), moment),
        "zoned": (pa.array([moment], pa.timestamp("us", "Europe/Berlin")), moment.replace(tzinfo=UTC)),
        "fine": (pa.array([1], pa.timestamp("ns")), "1970-01-01T00:00:00.000000001"),
        "clock": (pa.array([time(1, 2, 3)]), "01:02:03"),
        "big": (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        "small": (pa.array([200], pa.uint8()), 200),
        "huge": (pa.array([Decimal(10**40)], pa.decimal256(50, 0)), str(10**40)),
        "nothing": (pa.nulls(1), None),
        "day": (pa.array([date(2026, 1, 2)]), date(2026, 1, 2)),
        "bytes": (pa.array([b"\0\xff"]), b"\0\xff"),
        "a b.c`": (pa.array(["x"]).dictionary_encode(), "x"),
        "inner": (pa.array([{"at": moment}], pa.struct({"at": pa.timestamp("ns")})), {"at": moment}),
        "twins": (pa.array([{"a": 1, "A": 2}]), '{"a":1,"A":2}'),
    }
    content = parquet(pa.table({name: values for name, (values, _) in columns.items()}))
    for name in ("1.parquet", "2.parquet"):
        lake.load(name, content)
    bucketline.compact(lake.dest)
    for reader in READERS:
        assert lake.rows(*columns, reader=reader) == [tuple(value for _, value in columns.values())] * 2, reader


def test_a_map_fits_the_column_that_its_own_type_made(lake):
    content = parquet(pa.table({"m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int32()))}))
    for name in ("1.parquet", "2.parquet"):
        lake.load(name, content)
    assert lake.rows("m") == [[("k", 1)]] * 2


def test_json_of_mixed_kinds_is_kept_as_json_text(lake):
    lake.load("1.ndjson", lines({"v": 1, "in": {"w": [1, "a"]}}, {"v": "a"}))
    lake.load("2.ndjson", lines({"v": {"b": 2}, "in": {"w": [True], "x": 1.5}}))
    assert lake.rows("v") == ['"a"', "1", '{"b": 2}']
    assert [each and each["w"] for each in lake.rows("in", reader="polars")] == [["1", '"a"'], ["true"], None]


def test_a_large_text_file_is_read_again_if_its_load_gives_a_column_another_type(lake):
    lake.drop("1.csv", "id,tag,pad\n" + "".join(f"{row},a,{'x' * 1000}\n" for row in range(5000)))
    lake.load("2.ndjson", lines({"id": "x", "tag": ["b"]}))
    assert set(map(str, lake.rows("tag"))) in ({"['a']", "['b']"}, {'"a"', '["b"]'})
    assert len(lake.rows("id")) == 5001


def test_partition_values_come_back_as_they_were(lake):
    values = ["DE", "01234", "a/b=c %20é", "NULL", "__HIVE_DEFAULT_PARTITION__ ", None]
    records = ({"id": place, "country": each, "at": "2026-03-04T23:30:00-02:00"} for place, each in enumerate(values))
    lake.load("1.ndjson", lines(*records), partition_by=["country", "dt=at:day"])
    lake.load("2.csv", "id,Country,at\n6,,2026-01-01\n")
    assert lake.table().metadata().partition_columns == ["country", "dt"]
    for reader in READERS:
        found = lake.rows("id", "country", "dt", reader=reader)
        assert found == [*((place, each, "2026-03-05") for place, each in enumerate(values)), (6, None, "2026-01-01")]
    with pytest.raises(UsageError, match="is partitioned by country, dt=at:day"):
        lake.ingest(partition_by="country")


def test_an_empty_json_string_cannot_name_a_partition_and_the_advice_keeps_it(lake):
    lake.drop("1.ndjson", lines({"country": ""}, {"country": "DE"}))
    assert "country_part=country" in errors(lake.ingest(partition_by="country"))[0]
    assert "no column" in errors(lake.ingest(partition_by="contry"))[0]
    lake.ingest(partition_by="country_part=country")
    assert lake.rows("country", "country_part") == [("", None), ("DE", "DE")]


def test_another_writers_typed_partitions_are_filled(lake):
    rows = pa.table({"id": [1], "day": [date(2026, 1, 1)], "open": [True]})
    write_deltalake(lake.path(), rows, partition_by=["day", "open"])
    options = {"write": "merge", "primary_key": "id", "partition_by": ["day=at:day", "open"]}
    lake.load("1.csv", "id,at,open\n1,2026-02-03T10:00:00,false\n2,2026-01-01,true\n", **options)
    assert lake.rows("id", "day", "open", reader="polars") == [
        (1, date(2026, 2, 3), False),
        (2, date(2026, 1, 1), True),
    ]


def orders(*contents):
    return f"<all>{''.join(f'<order><id>{key}</id>{each}</order>' for key, each in contents)}</all>"


def test_an_element_that_was_always_empty_can_gain_children(lake):
    def load(day, content):
        lake.drop(f"{day}.xml", orders((day, content)))
        return errors(lake.ingest(record_path="/all/order"))

    assert load(1, "<ship/><by><at/></by><part/><note/>") == load(2, "<ship/><note>x</note>") == []
    assert load(3, "<ship><city>Ulm</city></ship><by><at><h>9</h></at></by>" + "<part><n>1</n></part>" * 2) == []
    assert load(4, "<ship/><note/>") == []
    for reader in READERS:
        assert lake.rows("id", "ship", "by", "part", "note", reader=reader) == [
            ("1", None, {"at": None}, None, ""),
            ("2", None, None, None, "x"),
            ("3", {"city": "Ulm"}, {"at": {"h": "9"}}, [{"n": "1"}] * 2, None),
            ("4", None, None, None, ""),
        ]
    assert "cannot hold" in load(5, "<note><b>x</b></note>")[0]


def test_a_column_of_empty_text_stays_text_for_other_values(lake):
    for day, record in enumerate([{"a": "", "b": ""}, {"a": 5, "b": ["x"]}]):
        lake.load(f"{day}.ndjson", lines(record))
    assert lake.rows("a", "b") == [("", [""]), ("5", ["x"])]


@pytest.mark.parametrize("repeats", [1, 3000], ids=["small", "large"])
def test_numbers_that_end_as_text_keep_their_spelling(lake, repeats):
    numbers = ["485", "1.10", "1e22", "0.12345678901234567"]
    record = '{"b":N,"list":[N],"object":{"b":N},"twins":{"a":N,"A":1}}\n'
    lake.load("a.ndjson", "".join(record.replace("N", each) for each in numbers) * repeats)
    expected = [(each, [each], {"b": each}, f'{{"a":{each},"A":1}}') for each in sorted(numbers * repeats)]
    assert lake.rows("b", "list", "object", "twins") == expected
