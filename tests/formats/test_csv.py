import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bucketline.core.errors import BadData, UsageError
from bucketline.formats.content import CHUNK, HEAD
from tests.formats.reading import read, refusal

TWO = [{"id": "1", "name": "Ann"}, {"id": "2", "name": "Bo"}]

SAVED = {
    "comma": "id,name\n1,Ann\n2,Bo\n",
    "semicolon": "id;name\n1;Ann\n2;Bo\n",
    "tab": "id\tname\n1\tAnn\n2\tBo\n",
    "pipe": "id|name\n1|Ann\n2|Bo\n",
    "crlf": "id,name\r\n1,Ann\r\n2,Bo\r\n",
    "cr": "id,name\r1,Ann\r2,Bo\r",
    "doubled cr": "id,name\r\r\n1,Ann\r\r\n2,Bo\r\r\n",
    "no final line end": "id,name\n1,Ann\n2,Bo",
    "ctrl-z": "id,name\r\n1,Ann\r\n2,Bo\r\n\x1a",
    "bom and quotes": '\ufeff"id";"name"\n"1";"Ann"\n2;Bo\n',
    "sep line": "sep=;\nid;name\n1;Ann\n2;Bo\n",
    "sep line naming a rare delimiter": '\ufeff"SEP=~"\r\nid~name\r\n1~Ann\r\n2~Bo\r\n',
    "title": "Staff list\nid,name\n1,Ann\n2,Bo\n",
    "padded titles": "Staff list,\nMarch,\n,\nid,name\n1,Ann\n2,Bo\n",
    "title with another delimiter": "Staff, March 2026\n\nid;name\n1;Ann\n2;Bo\n",
    "quoted title": '"Staff, March\n2026"\nid,name\n1,Ann\n2,Bo\n',
    "empty rows": '\n\nid,name\n\n1,Ann\n,\n  \n,,,\n"",""\n2,Bo\n\n,\n',
    "spaces after the delimiter": 'id, name\n1, Ann\n"2", "Bo"\n',
    "spaces except before quotes": 'id, name\n1, Ann\n2,"Bo"\n',
    "spaces around names": " id ;name\xa0\n1;Ann\n2;Bo\n",
    "two boms": "\ufeff\ufeffid,name\n1,Ann\n2,Bo\n",
    "trailing delimiters": "id,name,,\n1,Ann,,\n2,Bo,,\n",
    "caret": "id^name\n1^Ann\n2^Bo\n",
    "hive": "id\x01name\n1\x01Ann\n2\x01Bo\n",
    "comments": "# made 2026-01-01, by us\n# v2\nid,name\n1,Ann\n2,Bo\n",
    "labelled details": '"Account:";"DE12";\n\n"From:";"01.01.2026";\n\nid;name;\n1;Ann;\n2;Bo;\n',
    "files joined end to end": '\ufeff"id","name"\n1,Ann\n\ufeff"id","name"\n2,Bo\nid,name\n',
    "a long run of empty rows first": ",\n" * HEAD + "id,name\n1,Ann\n2,Bo\n",
}


@pytest.fixture(params=[0, 2000], ids=["small", "large"])
def filler(request):
    """Rows enough for Arrow to take over, so that both ways through a file are checked."""
    return request.param


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_however_it_was_saved(text):
    assert read(text).records == TWO


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('\ufeff"sku";"qty"\nA;2\n', {"sku": "A", "qty": "2"}),
        ("id;name;price\n1;a;1,50\n", {"id": "1", "name": "a", "price": "1,50"}),
        ("Net, EUR;Tax, EUR\n1,50;0,30\n", {"Net, EUR": "1,50", "Tax, EUR": "0,30"}),
        ("id,tags\n1,a;b;c\n", {"id": "1", "tags": "a;b;c"}),
        ('"a;b",c\n"1;2",3\n', {"a;b": "1;2", "c": "3"}),
        ("id\tnote\n1\t'a, b', c|d\n", {"id": "1", "note": "'a, b', c|d"}),
        ("id, name\n1, Ann\n", {"id": "1", "name": "Ann"}),
        ("id, name\n1,Ann \n", {"id": "1", "name": "Ann "}),
        ("id,name\n1, Ann\n", {"id": "1", "name": " Ann"}),
        (",value\n0,a\n", {"column_1": "0", "value": "a"}),
        (",value\nx,a\n", {"column_1": "x", "value": "a"}),
        ("id,\n1,a\n", {"id": "1", "column_2": "a"}),
        ("a,,a,a_2, \n1,2,3,4,5\n", {"a": "1", "column_2": "2", "a_3": "3", "a_2": "4", "column_5": "5"}),
        ("a,,column_2\n1,2,3\n", {"a": "1", "column_2_2": "2", "column_2": "3"}),
        ('"x""y","l\nm"\n1,2\n', {'x"y': "1", "l\nm": "2"}),
        ("Sales\ncountry,2025,2026\nNO,1,2\n", {"country": "NO", "2025": "1", "2026": "2"}),
    ],
)
def test_delimiter_and_header(text, expected):
    assert read(text).records == [expected]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[(text, text) for text in ("01234", "NA", "null", "1.10", "12345678901234567890", " a ", "", "C:\\x")],
        ('5" disk', '5" disk'),
        ('"Big" Bob', '"Big" Bob'),
        ('"x"y', '"x"y'),
        ("padded\0\0\0", "padded\0\0\0"),
        ('"say ""hi"", ok"', 'say "hi", ok'),
        ('"a\r\nb\rc\n\nd"', "a\r\nb\rc\n\nd"),
        ("é\u2028😀\x7f\x01\t", "é\u2028😀\x7f\x01\t"),
    ],
)
def test_values_never_change(written, value, filler):
    records = read("id,v\n" + "1,234\n" * filler + f"2,{written}\n3,z\n").records
    assert records[filler:] == [{"id": "2", "v": value}, {"id": "3", "v": "z"}]


def test_values_first_seen_after_fifty_thousand_rows():
    late = ["01234", "NA", "1.10", "12345678901234567890", "a\0b"]
    records = read("id,v\n" + "1,2\n" * 50_000 + "".join(f"1,{value}\n" for value in late)).records
    assert [record["v"] for record in records[49_999:]] == ["2", *late]


@pytest.mark.parametrize("shift", range(-2, 4))
@pytest.mark.parametrize("cell", ['"x\r\ny"', "xy"])
def test_a_crlf_on_a_read_boundary(shift, cell):
    start = "id,v\r\n" + ("1," + "a" * 96 + "\r\n") * 600
    text = start + "2," + "b" * (HEAD - len(start) - 9 - shift) + f"\r\n3,{cell}\r\n4,z\r\n"
    outcome = read(text)
    assert outcome.records[601:] == [{"id": "3", "v": cell.strip('"')}, {"id": "4", "v": "z"}]
    assert outcome.rows[601:] == [603, 604 + cell.count("\n")]


@pytest.mark.parametrize("stray", ["", '5"'])
def test_blocks_that_end_inside_quotes(stray):
    value = "line\r\n" * 150
    count = 3 * CHUNK // len(value)
    outcome = read("id,v\r\n" + "".join(f'{number}{stray},"{value}"\r\n' for number in range(count)))
    assert outcome.records == [{"id": f"{number}{stray}", "v": value} for number in range(count)]
    assert outcome.rows == list(range(2, 151 * count + 2, 151))


@pytest.mark.parametrize("value", ["x" * 200_000, "x,\n" * 1_000_000], ids=["200 KB", "3 MB"])
def test_a_large_cell(value):
    assert read(f'a,b\n1,"{value}"\n2,y\n').records == [{"a": "1", "b": value}, {"a": "2", "b": "y"}]


def test_three_thousand_columns():
    names = [f"a rather long column name {number}" for number in range(3000)]
    assert read("|".join(names) + "\n" + "|".join(names).upper()).records == [{n: n.upper() for n in names}]


def test_rows_know_their_lines(filler):
    outcome = read("Title\n\nid,v\n" + "0,abcd\n" * filler + '1,"a\n\nb"\n\n,\n2,c\n')
    assert outcome.rows[filler:] == [4 + filler, 9 + filler]
    assert outcome.findings.notes == ['Skipped 2 lines above the header, starting with "Title".']
    assert (outcome.findings.format, outcome.findings.dialect) == ("csv", {"delimiter": ","})


def test_one_column_keeps_blank_lines_between_values(filler):
    outcome = read("\ncode\n" + "00000\n" * filler + '01\n\n"a,b"\nx;y\n""\n\n\n')
    assert [record["code"] for record in outcome.records[filler:]] == ["01", "", "a,b", "x;y", ""]


@pytest.mark.parametrize("text", ["name\nAnn\nBo\nSmith, Jo\n", "price\n1,50\n2,30\n", "name\nLee, Al\nAnn\nBo\n"])
def test_one_column_with_commas_is_not_taken_for_titles(text):
    assert "--delimiter" in refusal(text)
    assert len(read(text, delimiter="tab").records) == text.count("\n") - 1


@pytest.mark.parametrize("text", ["", "\ufeff", "\n\n", ",,\n", "id,name", "id\n", "Report\n\nid,name\n"])
def test_no_rows(text):
    assert read(text).records == []


def test_headerless_files():
    assert read("1;Ann\n2;Bo\n", columns="id,name").records == TWO
    assert read("1,\n2,Bo\n", columns=["id", "name"]).records[0] == {"id": "1", "name": ""}
    assert "--columns names 3" in refusal("1,Ann\n", columns="a,b,c")


def test_columns_that_repeat_the_header():
    outcome = read("ID,Name\n1,Ann\n2,Bo\n", columns="id,name")
    assert outcome.records == TWO
    assert "Skipped the first row" in outcome.findings.notes[0]


def test_a_header_of_two_rows_needs_a_choice():
    text = "Person,,Pay,\nid,name,net,tax\n1,Ann,2,3\n"
    assert "--skip-lines 1" in refusal(text)
    assert read(text, skip_lines=1).records == [{"id": "1", "name": "Ann", "net": "2", "tax": "3"}]


def test_a_control_character_as_delimiter():
    assert read("a\1b\1c\1d\n1\0012\0013\0014\n", delimiter="\1").records == [dict(zip("abcd", "1234", strict=True))]


def test_skip_lines():
    text = "Account,123,EUR\nFrom,2026-01-01\nid,name\n1,Ann\n2,Bo\n"
    assert "--skip-lines" in refusal(text)
    outcome = read(text, skip_lines=2)
    assert (outcome.records, outcome.rows) == (TWO, [4, 5])


@pytest.mark.parametrize(("row", "cells"), [("Total", "1 cell "), ("1,2,3", "3 cells")])
def test_a_row_of_the_wrong_width(row, cells, filler):
    text = "a,b\n" + "10,200\n" * filler + f'1,"x\ny"\n{row}\n3,4\n'
    assert refusal(text).startswith(f"Line {filler + 4}: the row has {cells}")
    outcome = read(text, collect=True)
    assert [(bad.row, bad.raw) for bad in outcome.bad] == [(filler + 4, row)]
    assert outcome.records[filler:] == [{"a": "1", "b": "x\ny"}, {"a": "3", "b": "4"}]


def test_rows_that_never_match_the_header_are_not_one_column():
    assert "not with the names. Line 3:" in refusal("Title\na;b;c\n1;2\n3;4\n")


@pytest.mark.parametrize("collect", [False, True])
def test_an_unclosed_quote_swallows_nothing(filler, collect):
    message = refusal("a,b\n" + "10,200\n" * filler + '1,"x\n2,y\n', collect=collect)
    assert message.startswith(f"Line {filler + 2}: a quote is opened and never closed")


def test_an_unclosed_quote_in_the_header():
    assert refusal('a,"b\n1,2\n').startswith("Line 1: a quote")


def test_a_quote_that_a_later_row_closes(filler):
    text = "a,b\n" + "10,200\n" * filler + '1,"x\n2,"y"\n3,z\n'
    assert refusal(text).startswith(f"Line {filler + 2}: a quoted cell goes on")
    assert [bad.raw for bad in read(text, collect=True).bad] == ['1,"x\n2,"y"']


def test_bytes_that_are_not_utf8(filler):
    data = ("a,b\n" + "x,2\n" * filler * 10 + "Zoë,€\n").encode("cp1252")
    message = refusal(data)
    assert message.startswith(f"Line {filler * 10 + 2}: byte 0xEB") and "--encoding" in message
    assert read(data, encoding="cp1252").records[-1] == {"a": "Zoë", "b": "€"}
    assert "--encoding" in refusal(data, encoding="ascii")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_wide_encodings_without_a_mark_must_be_named(encoding):
    data = "id\tname\r\n1\tAnn\r\n2\tBo\r\n".encode(encoding)
    assert refusal(data).endswith(f"--encoding {encoding}.")
    assert read(data, encoding=encoding).records == TWO


@pytest.mark.parametrize(
    "options", [{"delimiter": '"'}, {"quote": "<>"}, {"encoding": "hex"}, {"columns": "a,a"}, {"format": "ods"}]
)
def test_wrong_options(options):
    assert refusal("a,b\n", error=UsageError, **options).startswith(next(iter(options)))


AS_IT_STANDS = {"quote": '"', "escape": "double", "skip_lines": 0, "header_rows": 1, "skip_footer": 0}
CELLS = st.text(st.sampled_from(',;\t|"\r\n \\a1é') | st.characters(codec="utf-8", min_codepoint=32), max_size=6)


@settings(derandomize=True, deadline=None, database=None, max_examples=120)
@given(
    rows=st.lists(st.lists(CELLS, min_size=3, max_size=3).filter(any), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    repeats=st.sampled_from([1, 700]),
)
def test_round_trip(rows, delimiter, quoting, repeats):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([["a", "b", "c"], *rows * repeats])
    records = [dict(zip("abc", row, strict=True)) for row in rows]
    expected = [json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() for record in records]
    assert read(file.getvalue(), delimiter=delimiter, **AS_IT_STANDS).lines == expected * repeats


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.sampled_from(["a", ",", ",", '"', '""', "\n", "\r\n", "\r", " ", "\ufeff"]), max_size=14))
def test_a_row_reads_the_same_in_a_small_file_and_a_large_one(pieces):
    def tail(filler):
        outcome = read("a,b\n" + "0123456789,0123456789\n" * filler + "".join(pieces) + '\n1,""\n', **options)
        return outcome.records[filler:], [row - filler for row in outcome.rows[filler:]], len(outcome.bad)

    options = {"delimiter": ",", "collect": True, **AS_IT_STANDS}
    try:
        small = tail(1)
    except BadData:
        with pytest.raises(BadData, match="never closed"):
            tail(400)
    else:
        assert tail(400) == small


@pytest.mark.parametrize("end", [b"\r\n", b"\r"])
def test_a_final_ctrl_z_is_no_record_wherever_a_block_ends(end):
    row = b"A" + b"1" * 90 + end
    for count in range(HEAD // len(row) - 2, HEAD // len(row) + 60):
        assert len(read(b"code" + end + row * count + b"\x1a", max_record_size=4096).records) == count
