import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH

from bucketline.core.errors import Unavailable
from tests.formats.typed_files import Dropped, read, refusal, seeded
from tests.formats.untidy_workbooks import MAIN, package


def workbook(*, hidden=(), epoch=None, iso_dates=False, **sheets):
    book = openpyxl.Workbook(iso_dates=iso_dates)
    book.epoch = epoch or book.epoch
    book.active.title = "Blank"
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def by_hand(cells, *, code="General", strings="", numbered=False, compression=zipfile.ZIP_DEFLATED):
    """A column `v` of these cells, as XML. Style 1 has the format `code`."""
    cells = ['<c t="inlineStr"><is><t>v</t></is></c>', *cells]
    rows = "".join(f"<row>{cell}</row>" for cell in cells)
    if numbered:
        rows = "".join(
            f'<row r="{row}">' + cell.replace("<c", f'<c r="A{row}"', 1) + "</row>" for row, cell in enumerate(cells, 1)
        )
    return package(
        sheet=f'<worksheet xmlns="{MAIN}"><dimension ref="A1"/><sheetData>{rows}</sheetData></worksheet>',
        styles=f"<styleSheet xmlns='{MAIN}'><numFmts><numFmt numFmtId='164' formatCode='{code}'/></numFmts>"
        '<cellXfs><xf numFmtId="0"/><xf numFmtId="164"/><xf numFmtId="14"/></cellXfs></styleSheet>',
        strings=f'<sst xmlns="{MAIN}">{strings}</sst>',
        compression=compression,
    )


def forms(cells, **options):
    """The JSON of each cell. Rows give the same whether or not they are numbered, as Excel's are."""
    lines = read(by_hand(cells, **options)).lines
    assert read(by_hand(cells, numbered=True, **options)).lines == lines
    return [line.removeprefix('{"v":').removesuffix("}") for line in lines]


@pytest.mark.parametrize(
    ("stored", "code", "form"),
    [
        ("15", "General", "15"),
        ("15.0", "0.00", "15"),
        ("-1E+3", "General", "-1000"),
        ("1.1000000000000001", "General", "1.1"),
        ("0.30000000000000004", "General", "0.30000000000000004"),
        ("1.23456789012345E+19", "General", "12345678901234500000"),
        ("12345678901234567890", "0", "12345678901234567890"),
        ("-9007199254740993", "0", "-9007199254740993"),
        ("0.12345678901234567890123", "General", "0.12345678901234567890123"),
        ("0.256", "0%", "0.256"),
        ("1234", "00000", '"01234"'),
        ("123456", "00000", '"123456"'),
        ("12345678", r"000\-00\-0000", '"012-34-5678"'),
        ("7", '"No. "000', '"No. 007"'),
        ("1.5", "00000", "1.5"),
        ("3", '#,##0 "days";[Red]-0', "3"),
        ("3", r"[$USD-409]\ 0.0\h", "3"),
        ("46024", "dd/mm/yyyy", '"2026-01-02"'),
        ("46024", "[$-F800]mmmm", '"2026-01-02"'),
        ("46024.5", "dd/mm/yyyy", '"2026-01-02T12:00:00"'),
        ("46024", "yyyy-mm-dd hh:mm", '"2026-01-02T00:00:00"'),
        ("46024.999999999", "yyyy-mm-dd hh:mm", '"2026-01-03T00:00:00"'),
        ("59", "d/m/y", '"1900-02-28"'),
        ("60", "d/m/y", '"1900-02-29"'),
        ("61", "d/m/y", '"1900-03-01"'),
        ("2958465", "d/m/y", '"9999-12-31"'),
        ("20260102", "d/m/y", "20260102"),
        ("-1", "d/m/y", "-1"),
        ("0.75", "h:mm AM/PM", '"18:00:00"'),
        ("0", "h:mm", '"00:00:00"'),
        ("1.5", "h:mm", '"36:00:00"'),
        ("10.632060185185185", "[hh]:mm:ss", '"255:10:10"'),
    ],
)
def test_numbers_by_their_format(stored, code, form):
    assert forms([f'<c s="1"><v>{stored}</v></c>'], code=code) == [form]


@pytest.mark.parametrize("options", [{}, {"epoch": MAC_EPOCH}, {"iso_dates": True}])
def test_dates_in_both_epochs_and_as_iso_text(options):
    cells = [date(2026, 1, 2), datetime(2026, 1, 2, 3, 4, 5, 600_000), time(3, 4), timedelta(hours=30)]
    assert read(workbook(S=[[*"abcd"], cells], **options)).records == [
        {"a": "2026-01-02", "b": "2026-01-02T03:04:05.6", "c": "03:04:00", "d": "30:00:00"}
    ]


def test_text_is_untouched_in_both_outputs():
    values = ["01234", "NA", "1.10", "12345678901234567890", " padded\n", "2026-01-02", "TRUE"]
    result = read(workbook(S=[["v"], *([value] for value in values)]), name="a.csv")
    assert [record["v"] for record in result.records] == values == result.as_parquet()["v"].to_pylist()


def test_types_reach_parquet():
    rows = [[*"nfbdt"], [1, 72, True, date(2026, 1, 2), "a"], [None, 22.2, False, None, None]]
    result = read(workbook(S=rows))
    assert result.lines[0] == '{"n":1,"f":72,"b":true,"d":"2026-01-02","t":"a"}'
    table = result.as_parquet()
    assert [table[name].type for name in "nbdt"] == [pa.int64(), pa.bool_(), pa.date32(), pa.string()]
    assert table["f"].to_pylist() == [72, 22.2]


def test_error_cells_are_not_blanks():
    cells = ["<c><v>1</v></c>", '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', '<c t="e"><v>#N/A</v></c>']
    assert forms(cells) == ["1", '"#DIV/0!"', '"#N/A"']


def test_formulas_give_their_result_or_else_their_text():
    cells = ["<c><f>1+1</f><v>2</v></c>", '<c t="str"><f>"a"</f><v>a</v></c>', "<c><f>SUM(A2:A3)</f><v/></c>"]
    result = read(by_hand(cells), skip_footer=0)
    assert [record["v"] for record in result.records] == [2, "a", "=SUM(A2:A3)"]
    assert "without a stored result (1)" in result.notes


def test_formatted_text_escapes_and_pronunciation_guides():
    strings = "<si><r><t>a </t></r><r><rPr/><t>b</t></r><rPh><t>c</t></rPh></si><si><t>x_x000D_\n_x005F_x0041_</t></si>"
    cells = ['<c t="s"><v>0</v></c>', '<c t="s"><v>1</v></c>']
    assert forms(cells, strings=strings) == ['"a b"', r'"x\r\n_x0041_"']


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        ('<c t="str"><f>A1&amp;"x"</f><v>&amp;lt; &lt;&#13;é</v></c>', r'"&lt; <\ré"'),
        ('<c t="str"><v>&#233;\r\n</v></c>', r'"é\n"'),
        ('<c t="str"><v><![CDATA[</row>]]></v></c>', '"</row>"'),
        ("<c><v>1<!-- </row> -->2</v></c>", "12"),
        ("<c t='b'><v>0</v></c>", "false"),
        ('<c t="n" s="2">\n <v>46024</v>\n</c>', '"2026-01-02"'),
        ('<c><f t="shared" si="0"/><v>3</v></c>', "3"),
        ("<c><f>1+2</f></c>", '"=1+2"'),
        ('<c t="inlineStr"><is><t xml:space="preserve"> a</t></is></c>', '" a"'),
        ('<c t="inlineStr"><is><r><t>a</t></r><r><t>b</t></r></is></c>', '"ab"'),
    ],
)
def test_every_spelling_of_a_cell_between_plain_rows(cell, form):
    blanks = ['<c s="1"/>', '<c t="str"><f>""</f><v></v></c>']
    assert forms(["<c><v>1</v></c>", *blanks, cell, "<c><v>2</v></c>"]) == ["1", form, "2"]


def test_no_row_is_lost_between_the_pieces_of_a_long_sheet():
    cells = [f'<c t="str"><v>é{index}</v></c>' for index in range(9000)]
    cells[7000] = cells[7000].replace('"', "'")
    assert forms(cells) == [f'"é{index}"' for index in range(9000)]


def test_more_text_than_is_kept_in_memory():
    strings = "".join(f"<si><t>é{index:030000}</t></si>" for index in range(1800))
    result = read(by_hand([f'<c t="s"><v>{index}</v></c>' for index in (1799, 0, 1700)], strings=strings))
    assert [record["v"] for record in result.records] == [f"é{index:030000}" for index in (1799, 0, 1700)]


def test_headers_never_cross_sheets():
    data = workbook(Old=[["x"], [0]], Orders=[["a"], [1]], Returns=[["b"], [2]], hidden=["Old"])
    assert "'Old' (hidden), 'Orders', 'Returns'. If you want only 'Orders'" in refusal(data)
    assert read(data, sheet="*").records == [{"x": 0}, {"a": 1}, {"b": 2}]
    assert read(data, sheet="returns ").records == [{"b": 2}]
    assert read(data, sheet="Old").records == [{"x": 0}]
    assert "Did you mean Returns?" in refusal(data, sheet="Return")


def test_a_cover_sheet_is_not_the_one_that_is_advised():
    data = workbook(Readme=[["Sales export"], ["Made today"]], Data=[["a", "b"], [1, 2]])
    assert "pass --sheet Data." in refusal(data)


def test_workbooks_without_a_table_say_so():
    assert "holds no table" in read(workbook()).notes
    assert "holds no table" in read(workbook(S=[["a", "b"]])).notes
    assert "--sheet" in refusal(workbook(S=[["a"], [1]], hidden=["S"]))


def test_a_table_in_the_middle_of_a_sheet_below_a_title():
    rows = [["Sales"], [], [None, None, "a", "b"], [None, None, 1, None], [], [" "], [None, None, None, 2]]
    result = read(workbook(S=[row for row in rows if row != [" "]]))
    assert (result.records, result.rows) == ([{"a": 1, "b": None}, {"a": None, "b": 2}], [4, 6])
    assert '"Sales"' in result.notes
    assert read(workbook(S=rows)).records == result.records


def test_blank_and_repeated_headers_and_late_cells_beside_the_table():
    result = read(workbook(S=[["a", None, "a"], *[[1, 2, 3]] * 150, [1, 2, 3, None, "late"]]))
    assert result.records[-1] == {"a": 1, "column_2": 2, "a_2": 3, "column_5": "late"}


def test_a_sheet_without_a_header():
    data = workbook(S=[["a", 1], ["b", 2, "extra"]])
    assert "--columns" in refusal(data)
    assert read(data, columns="x,y,z").records[0] == {"x": "a", "y": 1, "z": None}
    assert refusal(data, columns="x,y").startswith("Row 2")
    bad = []
    assert read(data, columns="x,y", on_bad_row=bad.append).rows == [1]
    assert [(each.row, each.raw) for each in bad] == [(2, '["b",2,"extra"]')]


def test_a_number_cell_is_never_ambiguous_to_a_mapping():
    assert read(workbook(S=[["v"], [1.234], [5]]), fields=["v=v:decimal"]).lines == ['{"v":1.234}', '{"v":5}']


def test_a_kind_of_cell_that_first_appears_in_a_later_batch():
    cells = [f'<c><v>{index}</v></c><c t="s"><v>0</v></c>' for index in range(100)] + ['<c t="e"><v>#N/A</v></c>']
    result = read(by_hand(cells, strings=f"<si><t>{'x' * 30_000}</t></si>"), columns="v,w")
    assert len(result.batches) > 1
    assert [record["v"] for record in result.records] == ["v", *range(100), "#N/A"]


def test_damage():
    assert "row 2" in refusal(by_hand(['<c t="s"><v>5</v></c>']))
    assert "damaged" in refusal(by_hand(["<c><v>1</c>"]))
    assert "damaged" in refusal(by_hand(["<c><v>1234</v></c>"], compression=0).replace(b"1234", b"1235"))
    assert "cut short" in refusal(workbook(S=[["a"], [1]])[:-30])
    assert "XLSX" in refusal("a,b\n1,2\n", format="xlsx")


def test_limits():
    data = by_hand([f'<c t="str"><v>{"x" * 5000}</v></c>'])
    assert "Row 2" in refusal(data, max_record_size="4KB")
    assert "--max-expanded-size" in refusal(data, max_expanded_size="4KB")


def test_a_failed_download_is_not_blamed_on_the_file():
    with pytest.raises(Unavailable):
        read(Dropped(workbook(S=[["a"], [1]])))


CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(10**15), 10**15),
    st.decimals(-1000, 1000, places=6).map(float),
    st.dates(date(1904, 1, 2)),
    st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn"], exclude_characters="=_"), min_size=1),
)


@seeded
@given(st.lists(st.tuples(CELLS, CELLS), max_size=8), st.sampled_from([None, MAC_EPOCH]))
def test_round_trip(rows, epoch):
    rows = [(index, *row) for index, row in enumerate(rows)]
    expected = [[cell.isoformat() if isinstance(cell, date) else cell for cell in row] for row in rows]
    records = read(workbook(S=[["n", "a", "b"], *rows], epoch=epoch)).records
    assert [[*record.values()] for record in records] == expected


@pytest.mark.parametrize("text", ["<t>東京</t>", "<r><t>東</t></r><r><t>京</t></r>", ""])
@pytest.mark.parametrize("guide", ["<t>トウキョウ</t>", "<r><t>トウキョウ</t></r>"])
def test_a_pronunciation_guide_is_no_part_of_a_value(text, guide):
    item = f'{text}<rPh sb="0" eb="2">{guide}</rPh>' + '<phoneticPr fontId="1"/>' * bool(text)
    cells = ['<c t="s"><v>0</v></c>', f'<c t="inlineStr"><is>{item}</is></c>']
    assert forms(cells, strings=f"<si>{item}</si>") == ['"東京"'] * 2 * bool(text)
