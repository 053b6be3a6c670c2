from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bucketline.core.errors import BadData
from bucketline.records.batch import Origin, TableBatch
from bucketline.transforms.base import FileContext
from bucketline.transforms.mapping import FieldMapping
from bucketline.transforms.options import FieldOptions
from tests.transforms.mapped import as_parquet, column, ndjson, records, seeded


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        ("decimal", {"1,50": "1.50", "1.234,5": "1234.5", "1.234": "1234", "1,234": "1.234", "7": "7", "": "null"}),
        ("decimal", {"1.10": "1.10", "1,234": "1234", "1.234": "1.234", "12,34,567.5": "1234567.5"}),
        ("decimal", {"1'234.50": "1234.50", "1’234": "1234", "1 234,5": "1234.5", "1\u202f234\xa0567": "1234567"}),
        ("decimal", {"(1,234.50)": "-1234.50", "12.5-": "-12.5", "−3": "-3", "+4": "4", " 5 ": "5"}),
        ("decimal", {".5": "0.5", "-.5": "-0.5", "5.": "5", "007.10": "7.10", "1.5E-3": "0.0015", "000": "0"}),
        ("decimal", {"0,123": "0.123", "1,234": "1.234"}),
        ("decimal", {"12345678901234567890.123456789012": "12345678901234567890.123456789012"}),
        ("decimal(5,2)", {"999,99": "999.99", "1,5000": "1.5000"}),
        ("integer", {"1.234.567": "1234567", "1.000": "1000", "12,00": "12", "-0": "0", "007": "7"}),
        ("integer", {"9223372036854775807": "9223372036854775807", " -1": "-1", "": "null"}),
        ("number", {"1,5": "1.5", "2": "2.0", "1,5e3": "1500.0", "NaN": '"NaN"', "-Infinity": '"-Infinity"'}),
        ("number", {"0.30000000000000004": "0.30000000000000004", "1.5000000000000000000": "1.5"}),
        ("boolean", {"TRUE": "true", "no": "false", " y": "true", "0": "false", "WAHR": "true", "": "null"}),
        ("string", {"01234": '"01234"', " NA ": '" NA "', "": '""'}),
        ("json", {'{"a":\n [1.10]}': '{"a":[1.10]}', "": "null"}),
    ],
)
def test_spellings(kind, spellings):
    assert column(spellings, kind) == [*spellings.values()]


@pytest.mark.parametrize(
    "text",
    [
        *["2026-08-23", "2026/8/23", "2026.08.23", "20260823", "23/08/2026", "8/23/2026", "23.8.2026", "23. 8. 2026"],
        *["23-08-2026", "23-Aug-26", "23AUG2026", "23 August 2026", "August 23rd, 2026", "Aug. 23 2026", "8/23/26"],
        *["Sunday, August 23, 2026", "2026-Aug-23", "2026-08-23 00:00:00", "8/23/2026 12:00:00 AM", "23rd Aug 2026"],
    ],
)
def test_date_spellings(text):
    assert column([text], "date") == ['"2026-08-23"']


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026-03-24 21:05", "2026-03-24T21:05:00"),
        ("2026-03-24", "2026-03-24T00:00:00"),
        ("24.03.2026 21:05:07,5", "2026-03-24T21:05:07.5"),
        ("3/24/2026 9:05 PM", "2026-03-24T21:05:00"),
        ("Mar 24, 2026, 12:05:00 a.m.", "2026-03-24T00:05:00"),
        ("20260324210507", "2026-03-24T21:05:07"),
        ("20260324T210507Z", "2026-03-24T21:05:07Z"),
        ("2026-03-24T21:05:07+01:00", "2026-03-24T20:05:07Z"),
        ("2026-03-24 21:05:07.1234560 -0530", "2026-03-25T02:35:07.123456Z"),
        ("2026-03-24 21:05:07+00", "2026-03-24T21:05:07Z"),
        ("Tue, 24 Mar 2026 21:05:07 GMT", "2026-03-24T21:05:07Z"),
    ],
)
def test_datetime_spellings(text, moment):
    assert column([text, ""], "datetime") == [f'"{moment}"', "null"]


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        *[("integer", text, "not an integer") for text in ("NA", "0x1F", "--1", "-", "1 2", "١٢")],
        ("integer", "1.5", "not a whole number"),
        ("integer", "9223372036854775808", "too large"),
        ("integer", "1.23457E+11", "rounds"),
        *[("number", text, "more digits") for text in ("9007199254740993", "1e999", "1e-999")],
        *[("decimal", text, "not a decimal") for text in ("1,2,3", "1.23.4", "$5", "5%", "NaN", "(-1)", "+-1")],
        ("decimal", "1" * 39, "more than 38 digits"),
        *[("decimal(5,2)", text, "more than 3 digits") for text in ("1000", "0.125")],
        ("boolean", "2", "not a boolean"),
        *[("date", text, "not a date") for text in ("2026-02-30", "31/31/2026", "46000", "0000-00-00", "²/1/2026")],
        ("date", "2026-01-01 10:00", "time of day"),
        ("date", "13/01/55", "either century"),
        *[("datetime", f"2026-01-01 {clock}", "not a date and") for clock in ("25:00", "10:00 CET", "13:00 PM")],
        ("datetime", "2026-01-01T10:00:00.123456789", "finer"),
        ("json", "{a}", "not JSON"),
    ],
)
def test_a_misfit_names_its_line_field_and_cause(kind, text, cause):
    with pytest.raises(BadData, match=f"^Line 3: Field v: .*{cause}"):
        column(["", text], kind)


@pytest.mark.parametrize(
    ("kind", "values", "remedy"),
    [
        ("decimal", ["1,234", "5"], "--decimal-mark point or --decimal-mark comma"),
        ("number", ["1.234"], "--decimal-mark"),
        ("integer", ["1.234", "5"], "--decimal-mark"),
        ("decimal", ["1.5", "1,234", "2,5"], "mixes spellings.*--decimal-mark"),
        ("date", ["03/04/2026", "2026-12-25", "05/05/2026"], "--date-order dmy or --date-order mdy"),
        ("date", ["25/12/26"], "--date-order dmy or --date-order ymd"),
        ("datetime", ["13/01/2026 10:00", "03/04/2026 10:00", "01/13/2026 10:00"], "mixes spellings.*--date-order"),
        ("datetime", ["2026-01-01T10:00:00Z", "2026-01-01T10:00:00"], "--timezone"),
    ],
)
def test_an_ambiguous_column_fails_the_file_and_names_the_option(kind, values, remedy):
    with pytest.raises(BadData, match=remedy):
        column(values, kind, bad=[])


def test_options_settle_a_column_and_a_field_can_override_them():
    content = "a;b;c;d\n1,234;1,234;03/04/2026;03/04/2026\n"
    fields = "a:decimal", "b:decimal:point", "c:date", "d:date:mdy"
    assert records(content, *fields, decimal_mark="comma", date_order="dmy") == [
        {"a": Decimal("1.234"), "b": 1234, "c": "2026-04-03", "d": "2026-03-04"}
    ]


@pytest.mark.parametrize(
    ("kind", "text", "option"),
    [
        ("decimal", "1.5", {"decimal_mark": "comma"}),
        ("decimal", "1,5", {"decimal_mark": "point"}),
        ("date", "01/13/2026", {"date_order": "dmy"}),
    ],
)
def test_a_value_against_the_given_convention_is_a_bad_row(kind, text, option):
    with pytest.raises(BadData, match=r"Line 2: .* is not a "):
        column([text], kind, **option)


def test_timezone_places_the_times_that_name_no_zone():
    bad = []
    values = ["2026-07-01 12:00", "2026-07-01T12:00:00Z", "2026-10-25 02:30", "2026-03-29 02:30"]
    placed = column(values, "datetime", timezone="Europe/Berlin", bad=bad)
    assert placed == ['"2026-07-01T10:00:00Z"', '"2026-07-01T12:00:00Z"']
    assert ["twice or never" in row.reason for row in bad] == [True, True]


def test_a_value_that_was_a_number_already_is_never_ambiguous():
    assert ndjson('{"v":1.234}', "v:decimal") == '{"v":1.234}\n'
    assert ndjson('{"v":1.234}\n{"v":"1.234"}', "v:decimal", decimal_mark="comma") == '{"v":1.234}\n{"v":1234}\n'
    assert ndjson(as_parquet({"v": [1.234], "n": [1e15]}), "v:decimal", "n:integer") == (
        '{"v":1.234,"n":1000000000000000}\n'
    )
    with pytest.raises(BadData, match="--decimal-mark"):
        ndjson('{"v":1.5}\n{"v":"1.234"}', "v:decimal")


def test_typed_columns_convert_without_loss_or_not_at_all():
    content = as_parquet({"big": pa.array([2**64 - 1], pa.uint64()), "at": [datetime(2026, 1, 2)], "n": [2**53 + 1]})
    assert records(content, "big:decimal", "at:date", "n:string") == [
        {"big": 2**64 - 1, "at": "2026-01-02", "n": "9007199254740993"}
    ]
    for field in "big:integer", "n:number":
        with pytest.raises(BadData, match="Use the type decimal"):
            records(content, field)


def test_the_last_row_of_a_large_file_settles_the_first():
    content = "id;day;amount\n" + f"{'x' * 200};03/04/2026;1,234\n" * 50_000 + "last;04/13/2026;0,5\n"
    lines = ndjson(content, "day:date", "amount:decimal").splitlines()
    assert lines == ['{"day":"2026-03-04","amount":1.234}'] * 50_000 + ['{"day":"2026-04-13","amount":0.5}']


def _outcome(kind, rows, size):
    bad = []
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    batches = (TableBatch(pa.table({"v": [text for _, text in part]}), [row for row, _ in part]) for part in parts)
    mapping, file = (
        FieldMapping(FieldOptions.parse({"fields": [f"v:{kind}"]})),
        FileContext(Origin("file", 1), bad.append),
    )
    try:
        good = [
            pair
            for out in mapping.apply(batches, file)
            for pair in zip(out.rows, out.table["v"].to_pylist(), strict=True)
        ]
    except BadData:
        return "refused"
    return sorted(good, key=lambda pair: pair[0]), sorted((row.row, row.reason) for row in bad)


_NUMBERS = ["1,234", "1.234", "1.5", "2,5", "1.000", "1.234,5", "1,234,567", "7", "1 234", "", "x", "+1.234"]
_DAYS = ["03/04/2026", "13/04/2026", "04/13/2026", "2026-01-02", "01/02/03", "25/12/26", "01/01/02", "", "2026-02-30"]
_TIMES = [*_DAYS, "2026-01-02T03:04:05Z", "2026-01-02 03:04:05", "03/04/2026 10:00", "2026-01-02 25:00:00"]


@pytest.mark.parametrize(
    ("kind", "pool"),
    [("decimal", _NUMBERS), ("integer", _NUMBERS), ("number", _NUMBERS), ("date", _DAYS), ("datetime", _TIMES)],
)
@seeded
@given(data=st.data())
def test_neither_batch_boundaries_nor_row_order_change_the_result(kind, pool, data):
    rows = list(enumerate(data.draw(st.lists(st.sampled_from(pool), min_size=2, max_size=5))))
    shuffled = data.draw(st.permutations(rows))
    assert _outcome(kind, shuffled, data.draw(st.integers(1, 2))) == _outcome(kind, rows, len(rows))


@seeded
@given(
    st.lists(st.decimals(-(10**20), 10**20, places=2), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]),
)
def test_amounts_keep_their_digits_in_every_convention(amounts, marks):
    spelled = [f"{amount:,f}".translate(str.maketrans(",.", marks)) for amount in amounts]
    assert column(spelled, "decimal") == [f"{amount:f}" for amount in amounts]


@seeded
@given(
    st.lists(st.dates(date(1000, 1, 1)), max_size=8),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%d %B %Y", "%b %d, %Y"]),
)
def test_dates_round_trip_in_every_spelling(days, spelling):
    days.append(date(2026, 12, 31))
    assert column([day.strftime(spelling) for day in days], "date") == [f'"{day}"' for day in days]


def test_integers_follow_the_other_numbers_of_the_file():
    fields = "n:integer", "price:decimal"
    assert records("n;price\n1.200;7,25\n", *fields)[0]["n"] == 1200
    assert records("n;price\n1,200;7.25\n", *fields)[0]["n"] == 1200
    with pytest.raises(BadData, match="not a whole number"):
        records("n;price\n1.200;7.25\n", *fields)
    with pytest.raises(BadData, match="--decimal-mark"):
        records("n;price\n1.200;7\n", *fields)


def test_a_word_means_no_value_only_when_it_is_named_and_never_in_a_string():
    with pytest.raises(BadData, match="--null-value"):
        records("n,country\nNA,NA\n", "n:integer")
    assert records("n,country\nNA,NA\n", "n:integer", "country:string", null_values=["NA"]) == [
        {"n": None, "country": "NA"}
    ]
