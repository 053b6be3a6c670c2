"""XLSX: one sheet's table, streamed, with the types that its cells have."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date, datetime, time
from itertools import chain, dropwhile, islice
from types import NoneType

import msgspec
import pyarrow as pa
from lxml import etree

from bucketline.core.errors import BadData
from bucketline.core.options import did_you_mean
from bucketline.formats import limits
from bucketline.formats.base import InputFile
from bucketline.formats.sniff import header_row as header
from bucketline.formats.sniff.totals import without_totals
from bucketline.formats.xlsx.values import Cell
from bucketline.formats.xlsx.workbook import Row, Sheet, Workbook
from bucketline.records.arrow.column_types import as_json
from bucketline.records.batch import BadRow, Batch, TableBatch

_BATCH_BYTES = 2 << 20
_CELL_BYTES = 12
_COVER = re.compile(r"(?i)read.?me|(cover|title)( page| sheet)?|about|info(rmation)?|notes?|instructions|contents")
_ARROW_TYPES = {
    frozenset[type](): pa.null(),
    frozenset([str]): pa.string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([date]): pa.date32(),
    frozenset([time]): pa.time64("us"),
    frozenset([datetime]): pa.timestamp("us"),
}
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError, EOFError, KeyError, NotImplementedError, RuntimeError,
    TypeError, ValueError,
)  # fmt: skip
_encode = msgspec.json.Encoder(decimal_format="number").encode


def parse(source: InputFile) -> Iterator[Batch]:
    file = source.seekable()
    try:
        with ExitStack() as scratch:
            yield from _read(Workbook(file, source.options, scratch), source)
    except _DAMAGE as error:
        raise BadData(f"The XLSX file is cut short or damaged ({error}). Save or upload it again.") from error


def _read(book: Workbook, source: InputFile) -> Iterator[Batch]:
    notes = source.findings.notes
    filled = [sheet for sheet in book.sheets if next(book.rows(sheet), None)]
    covers_last = sorted(filled, key=lambda sheet: _is_cover(book, sheet))
    sheet = _choose(book.sheets, covers_last, source.options.sheet)
    if sheet is None:
        source.findings.note_empty("The workbook holds no table: every sheet is empty.")
        return
    source.findings.dialect["sheet"] = sheet.name
    if not source.options.sheet and (others := [each for each in filled if each is not sheet]):
        notes.append(f"Read the sheet {sheet.name!r}. Other sheets hold data: {_listed(others)}. Pass --sheet for one.")
    book.uncalculated = 0
    records = 0
    for batch in without_totals(_Table(book.rows(sheet), source).batches(), source):
        records += len(batch)
        yield batch
    if not records:
        source.findings.note_empty(f"The sheet {sheet.name!r} holds no table: it has no rows below a header.")
    if book.uncalculated:
        notes.append(
            f"Formulas without a stored result ({book.uncalculated:,}) are given as their text. "
            "Open and save the workbook in a spreadsheet program to calculate them."
        )


def _is_cover(book: Workbook, sheet: Sheet) -> bool:
    """A few lines of text that introduce the workbook, as a title does a table."""
    if not _COVER.fullmatch(sheet.name.strip()):
        return False
    rows = [*islice(book.rows(sheet), header.LOOKAHEAD)]
    return len(rows) < header.LOOKAHEAD and all(len(row.cells) == 1 for row in rows)


def _listed(sheets: list[Sheet]) -> str:
    return ", ".join(repr(sheet.name) + ("" if sheet.visible else " (hidden)") for sheet in sheets)


def _choose(sheets: list[Sheet], filled: list[Sheet], wanted: str | None) -> Sheet | None:
    if not wanted:
        if filled and not any(sheet.visible for sheet in filled):
            raise BadData(f"Only hidden sheets hold data: {_listed(filled)}. Pass --sheet to read one.")
        return next((sheet for sheet in filled if sheet.visible), None)
    exact = [sheet for sheet in sheets if sheet.name == wanted]
    close = [sheet for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]
    if not close:
        hint = did_you_mean(wanted, [sheet.name for sheet in sheets])
        raise BadData(f"There is no sheet {wanted!r}. Pass one of these to --sheet: {_listed(sheets)}.{hint}")
    return (exact or close)[0]


def _shown(cell: Cell) -> str:
    return cell if isinstance(cell, str) else _encode(cell).decode().strip('"')


def _span(rows: list[Row]) -> range:
    used = {column for row in rows for column in row.cells}
    return range(min(used), max(used) + 1) if used else range(0)


class _Table:
    """The rows of a sheet below its header, wherever on the sheet that is."""

    def __init__(self, rows: Iterator[Row], source: InputFile) -> None:
        self._source = source
        self._names: dict[int, str] = {}
        rows = dropwhile(lambda row: row.number <= (source.options.skip_lines or 0), rows)
        first = [*islice(rows, header.LOOKAHEAD)]
        if first and source.options.columns:
            first = self._take_names(first, source.options.columns)
        elif first:
            first = self._take_header(first)
        self._rows = chain(first, rows)

    def _take_names(self, rows: list[Row], names: list[str]) -> list[Row]:
        span = _span(rows)
        # Names are counted from column A, unless the table starts further right and they cannot reach its end.
        self._names = dict(enumerate(names, span.start if span.stop > len(names) else 0))
        top = [_shown(rows[0].cells.get(column, "")) for column in self._names]
        if not header.repeats_names(top, names):
            return rows
        self._source.findings.notes.append(header.REPEATED_NAMES_NOTE)
        return rows[1:]

    def _take_header(self, rows: list[Row]) -> list[Row]:
        left = _span(rows).start
        texts: list[list[str]] = []
        positions = {}
        for index, row in enumerate(rows):
            if index and row.number > rows[index - 1].number + 1:
                texts.append([])
            positions[len(texts)] = index
            texts.append([_shown(row.cells.get(column, "")) for column in range(left, _span([row]).stop)])
        found = 0
        if self._source.options.skip_lines is None:
            found = header.find_header(texts)
            numbers = [rows[positions.get(index, 0)].number for index in range(len(texts))]
            width = max(map(len, texts))
            header.check_header([text and text + [""] * (width - len(text)) for text in texts], found, numbers, "row")
        top, *below = rows[positions[found] :]
        notes = self._source.findings.notes
        if titles := [text for text in texts[:found] if text]:
            notes.append(header.skipped_note(titles, "row") or "")
        span = _span([top, *below])
        self._names = dict(zip(span, header.unique_names([_shown(top.cells.get(c, "")) for c in span]), strict=True))
        self._source.findings.header = list(self._names.values())
        return below

    def batches(self) -> Iterator[TableBatch]:
        waiting: list[Row] = []
        size = 0
        for row in self._rows:
            if not row.cells.keys() <= self._names.keys() and not self._admit(row):
                continue
            if row.characters > self._source.options.max_record_size:
                limits.check_record_size(row.characters, self._source.options, f"Row {row.number}")
            waiting.append(row)
            size += row.characters
            if size + len(waiting) * len(self._names) * _CELL_BYTES >= _BATCH_BYTES:
                yield self._batch(waiting)
                waiting, size = [], 0
        if waiting:
            yield self._batch(waiting)

    def _admit(self, row: Row) -> bool:
        """Deal with cells outside the known columns, and tell whether their row stays."""
        if self._source.options.columns:
            reason = f"it has a cell outside the {len(self._names)} columns that --columns names. Name them all."
            self._source.reject(BadRow(row.number, reason, _encode([*row.cells.values()]).decode()))
            return False
        left = next(iter(self._names))
        for column in sorted(row.cells.keys() - self._names.keys()):
            name = f"column_{column - left + 1}" if column > left else f"column_left_{left - column}"
            self._names[column] = header.unique_names([*self._names.values(), name])[-1]
        return True

    def _batch(self, rows: list[Row]) -> TableBatch:
        cells = [row.cells for row in rows]
        columns = [_column([row.get(column) for row in cells]) for column in self._names]
        return TableBatch(pa.Table.from_arrays(columns, [*self._names.values()]), [row.number for row in rows])


def _column(cells: list[Cell | None]) -> pa.Array:
    """Cells of one kind get that kind's type. A mix stays JSON, where 72 beside 22.2 is still 72."""
    kinds = frozenset(map(type, cells)) - {NoneType}
    if kinds in _ARROW_TYPES:
        try:
            return pa.array(cells, _ARROW_TYPES[kinds])
        except OverflowError:
            pass
    texts = [None if cell is None else _encode(_trimmed(cell)) for cell in cells]
    return as_json(pa.array(texts, pa.string()))


def _trimmed(cell: Cell) -> Cell:
    """A fraction of a second reads the same in a mixed column as in one of times."""
    return cell.isoformat().rstrip("0") if isinstance(cell, datetime | time) and cell.microsecond else cell
