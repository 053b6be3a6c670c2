import io
import json
import zipfile
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bucketline
from bucketline.core.errors import BadData, UsageError
from bucketline.records.paths import format_path, quote
from tests.transforms.mapped import as_parquet, ndjson, records, seeded

PRICES = "id;name;price\n1;a;1,50\n"
ORDER = {"customer": {"name": "Ada", "tags": ["a", "b"]}, "lines": [{"sku": "x"}, {"sku": "y"}]}


def test_a_decimal_comma_is_text_until_it_is_given_a_type(cli, tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES)
    assert cli("read", "prices.csv", "--field", "price").stdout == '{"price":"1,50"}\n'
    typed = cli("read", "prices.csv", "--field", "cost=price:decimal", "--field", "id:integer")
    assert typed.stdout == '{"cost":1.50,"id":1}\n'


@pytest.mark.parametrize(
    "fields",
    [
        ["cost=price:decimal:required", "name", "vat:decimal:default=0,5"],
        {"cost": "price:decimal:required", "name": None, "vat": ":decimal:default=0.5"},
        {"cost": {"path": "price", "type": "decimal"}, "name": {}, "vat": {"type": "decimal", "default": 0.5}},
        [{"name": "cost", "path": "price", "type": "Decimal"}, "name", "vat:decimal:default=.5"],
    ],
)
def test_every_way_to_write_a_mapping_means_the_same(fields, tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES)
    found = list(bucketline.read(tmp_path / "prices.csv", fields=fields))
    assert found == [{"cost": Decimal("1.50"), "name": "a", "vat": Decimal("0.5")}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": ["a:decmal"]}, "Did you mean decimal"),
        ({"fields": ["a=dc:title:string"]}, "double quotes"),
        ({"fields": ["a", "a=b"]}, "2 fields are named a"),
        ({"fields": ["a:integer:default=x"]}, "default of a.*not an integer"),
        ({"fields": ["a:date:default=03/04/2026"]}, "default of a is unclear"),
        ({"fields": ["a:required:default=1"]}, "required"),
        ({"fields": ["a:decimal(2,5)"]}, "precision"),
        ({"fields": ["=a"]}, "NAME=PATH:TYPE"),
        ({"fields": ["_source_row=a"], "lineage": True}, "another name"),
        ({"timezone": "Europe/Berln"}, "Did you mean Europe/Berlin"),
    ],
)
def test_a_wrong_mapping_is_refused_before_anything_is_read(options, message):
    with pytest.raises(UsageError, match=message):
        bucketline.read("missing.csv", **options)


def test_headers_match_despite_case_and_spaces():
    assert records("ORDER  ID ,x\n7,1\n", "id=order id:integer") == [{"id": 7}]
    assert records('{"Id":1}\n{"ID":2}\n{"id":3,"ID":4}', "id") == [{"id": 1}, {"id": 2}, {"id": 3}]


def test_headers_that_differ_only_in_case_must_be_spelled_exactly():
    content = as_parquet({"Id": [1], "ID": [2]})
    assert records(content, "ID") == [{"ID": 2}]
    with pytest.raises(BadData, match="matches Id and ID"):
        records(content, "id")


def test_awkward_headers_can_be_named():
    content = "address.city,No.,Price [EUR],a=b,time: start,x[0]\n1,2,3,4,5,6\n"
    fields = "a=address.city", "b=No.", "c=Price [EUR]:integer", "d=a=b", '"e:="="time: start"', "f=x[0]"
    assert records(content, *fields) == [{"a": "1", "b": "2", "c": 3, "d": "4", "e:=": "5", "f": "6"}]


@seeded
@given(st.text(min_size=1), st.lists(st.text(), min_size=1, max_size=3))
def test_any_name_and_any_key_can_be_written_in_a_flag(name, keys):
    record = 7
    for key in reversed(keys):
        record = {key: record}
    flag = f"{quote(name)}={format_path(keys)}:integer"
    assert records(json.dumps(record), flag, format="ndjson") == [{name: 7}]


@pytest.mark.parametrize(
    "content", [json.dumps(ORDER), as_parquet(pa.Table.from_pylist([ORDER]))], ids=["json", "arrow"]
)
def test_paths_reach_into_nested_values(content):
    fields = {
        "name": "Customer.Name",
        "last": "customer.tags[-1]:string",
        "beyond": "customer.tags[2]",
        "before": "customer.tags[-3]",
        "first": "lines[0].sku",
        "skus": "lines[*].sku",
        "customer": ":json",
        "all": ".",
    }
    assert records(content, fields=fields) == [
        {"name": "Ada", "last": "b", "beyond": None, "before": None, "first": "x", "skus": ["x", "y"]}
        | {"customer": ORDER["customer"], "all": ORDER}
    ]


def test_paths_reach_into_arrow_maps_and_past_null_structs():
    tags = pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64()))
    content = as_parquet({"tags": tags, "at": [None, {"day": date(2026, 1, 2)}]})
    assert records(content, "k=tags.k:integer", "day=at.day") == [
        {"k": 1, "day": None},
        {"k": None, "day": "2026-01-02"},
    ]


def test_paths_reach_xml_attributes_text_and_prefixed_names():
    content = """<f xmlns:dc="urn:dc">
        <p k="1"><price cur="EUR">1,50</price><dc:title>a</dc:title><tag>x</tag></p>
        <p k="2"><price>2</price><dc:title>b</dc:title><tag>y</tag></p></f>"""
    fields = "k=@k:integer", "price:decimal", "cur=price.@cur", 'title="dc:title"', "tag=tag[0]", "raw=price.#text"
    assert ndjson(content, *fields).splitlines() == [
        '{"k":1,"price":1.50,"cur":"EUR","title":"a","tag":"x","raw":"1,50"}',
        '{"k":2,"price":2,"cur":null,"title":"b","tag":"y","raw":"2"}',
    ]


def test_spreadsheet_cells_keep_their_meaning():
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in ["zip", "weight", "day"], [1234, 1.234, date(2026, 3, 4)], ["01234", 72, "13/04/2026"]:
        book.active.append(row)
    book.save(content)
    assert ndjson(content.getvalue(), "zip:string", "weight:decimal", "day:date").splitlines() == [
        '{"zip":"1234","weight":1.234,"day":"2026-03-04"}',
        '{"zip":"01234","weight":72,"day":"2026-04-13"}',
    ]


def test_a_field_without_a_type_keeps_its_value():
    lines = ['{"v":1.10}', '{"v":12345678901234567890}', '{"v":{"a":[1]}}', '{"v":"none"}', '{"v":null}']
    assert ndjson("\n".join(lines), "v").splitlines() == lines


@pytest.mark.parametrize(
    ("field", "message"),
    [("v=lines.sku", r"lines is a list. Write lines\[0\]"), ("v=customer:string", "is a list or an object")],
)
def test_a_path_that_does_not_lead_to_one_value_is_a_bad_row(field, message):
    with pytest.raises(BadData, match=message):
        records(json.dumps(ORDER), field)


@pytest.mark.parametrize(
    ("content", "field", "hint"),
    [
        (PRICES, "prise:decimal", "Did you mean price"),
        (PRICES, "prise:required", "Did you mean price"),
        (PRICES, "name.first", "name has no fields"),
        (PRICES, "id=integer", "write :integer"),
        (json.dumps(ORDER), "customer.nam", "Did you mean customer.name"),
        (json.dumps(ORDER), "v=lines[0].id", r"lines\[0\] has sku"),
        (as_parquet(pa.Table.from_pylist([ORDER])), "customer.nam", "Did you mean customer.name"),
    ],
    ids=range(7),
)
def test_a_path_that_matches_nothing_fails_the_file(content, field, hint):
    with pytest.raises(BadData, match=f"nothing is at the path.*{hint}"):
        records(content, field, bad=[])


def test_each_table_of_a_zip_must_have_the_column():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("a.csv", "id,n\n1,2\n")
        archive.writestr("b.csv", "key,n\n3,4\n")
    with pytest.raises(BadData, match="nothing is at the path id"):
        records(content.getvalue(), "id", member="*")
    assert records(content.getvalue(), "id:optional", member="*") == [{"id": "1"}, {"id": None}]


def test_a_key_that_only_some_records_have_is_null_in_the_others():
    assert records('{"a":1}\n{"late":2}', "late") == [{"late": None}, {"late": 2}]
    assert records('{"a":null,"b":[]}', "x=a.x", "y=b[0].y") == [{"x": None, "y": None}]


def test_defaults_stand_in_for_missing_and_blank_values():
    fields = "n:integer:default=0", "s:default=a:b", "day:date:default=1 Jan 2026", "j:json:default=[]", "o:optional"
    filled = {"n": 0, "s": "a:b", "day": "2026-01-01", "j": [], "o": None}
    assert records("n,s,x\n, ,1\n5,t,1\n", *fields) == [filled, filled | {"n": 5, "s": "t"}]
    assert records('{"n":null,"s":""}', *fields) == [filled]


def test_a_default_is_no_evidence_of_a_convention():
    with pytest.raises(BadData, match="--decimal-mark"):
        records("id;v\n1;1,234\n2;\n", "v:decimal:default=0.5")


def test_bad_rows_are_reported_once_as_they_were_and_the_rest_load():
    content = "id,day,n\n1,03/04/2026,x\n,13/04/2026,2\nthree,never,3\n4,03/04/2026,4\nTotal,9\n"
    bad = []
    assert records(content, "id:required", "day:date", "n:integer", bad=bad) == [
        {"id": "4", "day": "2026-04-03", "n": 4}
    ]
    bad.sort(key=lambda row: row.row)
    assert [row.row for row in bad] == [2, 3, 4, 6]
    assert [row.reason for row in bad[:2]] == ['Field n: "x" is not an integer.', "Field id: a value is required."]
    assert json.loads(bad[0].raw) == {"id": "1", "day": "03/04/2026", "n": "x"}


def test_an_error_names_file_row_and_field(tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES + "2;b;\x1b[2Jfree\n")
    with pytest.raises(BadData, match=r'prices.csv: Line 3: Field price: "\\u001b\[2Jfree" is not a decimal'):
        list(bucketline.read(tmp_path / "prices.csv", fields=["price:decimal"]))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("Prices\na,b\n1,2\n", {}, {3: {"a": "1", "b": "2"}}),
        ("a,b\n1,2\n", {"fields": ["b:integer"]}, {2: {"b": 2}}),
        ('{"a":1.10}\n\n{ }\n', {}, {1: {"a": Decimal("1.10")}, 3: {}}),
        ("[5, [6]]", {}, {1: {"value": 5}, 2: {"value": [6]}}),
    ],
)
def test_lineage_names_file_generation_and_row(gcs, content, options, expected):
    gcs.put("drop", 'in/"a" 100%', content.encode())
    generation = bucketline.inspect("gs://drop/in/").generation
    origin = {"_source_file": 'gs://drop/in/"a" 100%', "_source_generation": generation}
    assert list(bucketline.read("gs://drop/in/", lineage=True, **options)) == [
        {**record, **origin, "_source_row": row} for row, record in expected.items()
    ]


@pytest.mark.parametrize("content", ["a,_source_row\n1,2\n", '{"_source_row":1}'])
def test_lineage_never_replaces_a_field(content):
    with pytest.raises(BadData, match="already have a field _source_row"):
        records(content, lineage=True)


def test_fields_are_found_in_a_very_wide_record_among_narrow_ones():
    wide = {f"Key {number}": number for number in range(12_000)} | {"rare": "wide", "id": 1, "ID": 2}
    lines = [{"rare": "first"}, *[{"Id": 0}] * 200, wide, *[{"Id": 0}] * 200, {"rare": "last"}]
    found = records("\n".join(map(json.dumps, lines)), "rare", "last=key 11999", "ID", name="file.ndjson")
    empty = {"rare": None, "last": None, "ID": 0}
    assert {index: record for index, record in enumerate(found) if record != empty} == {
        0: {"rare": "first", "last": None, "ID": None},
        201: {"rare": "wide", "last": 11999, "ID": 2},
        402: {"rare": "last", "last": None, "ID": None},
    }


def test_far_too_many_other_fields_are_refused_before_they_become_columns(tmp_path):
    (source := tmp_path / "wide.ndjson").write_text(json.dumps({f"k{number}": number for number in range(50_002)}))
    options = {"fields": ["k7"], "output_format": "parquet"}
    [refused] = bucketline.ingest(source, tmp_path / "table", keep_others=True, **options).files
    assert "more than 50,000 different fields" in refused.error.message
    assert bucketline.ingest(source, tmp_path / "table", **options).records == 1
    assert bucketline.ingest(source, tmp_path / "lines", fields=["k7"], keep_others=True).records == 1
