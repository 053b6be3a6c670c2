"""CSV files. Every value stays text, and every row keeps its line number."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from bucketline.core.pools import CORES
from bucketline.formats.base import InputFile
from bucketline.formats.content import CHUNK
from bucketline.formats.csv.misfits import Misfit, Misfits
from bucketline.formats.csv.opening import Opening, read_opening
from bucketline.formats.csv.text import Text
from bucketline.formats.csv.tidy import SMALL, read_tidy
from bucketline.formats.delimited import Flaw, Record, extent
from bucketline.formats.limits import check_columns, check_record_size
from bucketline.formats.names import trimmed
from bucketline.formats.sniff.comments import Comments
from bucketline.formats.table_end import records_of
from bucketline.formats.table_part import Part
from bucketline.records.batch import Batch, TableBatch, TextRows

# A table with metadata waits for its load's schema, which must have a column that only a late row fills.
_MAY_WIDEN = {"bucketline.columns": "open"}

_BLOCK = 2 * CHUNK if CORES <= 2 else CHUNK
"""A larger one costs less for each row, but with more cores, more are in memory at once."""


def parse(source: InputFile) -> Iterator[Batch]:
    if tidy := read_tidy(source):
        names, rows = tidy
        part = _part(names, rows, rows, range(2, len(rows) + 2), len(source.head))
        yield from (batch for batch, _ in records_of(iter([part]), source, "line"))
        return
    text = Text(source)
    if not (opening := read_opening(source, text)):
        return
    table = _Table(source, text, opening)
    for batch, other_table in records_of(table.parts(), source, "line"):
        yield table.without_unused_columns(table.misfits.settle(batch, other_table))
    table.comments.report()
    table.misfits.report()


class _Table:
    """The rows below the header."""

    def __init__(self, source: InputFile, text: Text, opening: Opening) -> None:
        self._source, self._options = source, source.options
        self._text, self._lines = text, text.lines
        self._opening = opening
        self._names, self._named, _ = opening.top
        self._used = self._named
        # The first name may or may not follow a byte order mark, so the last one tells a repeated header.
        self._telltale = extent(opening.header) - 1
        self._noted: set[bool] = set()
        self.misfits = Misfits(source, self._names, self._named, opening.is_evident)
        self.comments = Comments(source, opening.sample.rows, opening.top, opening.header)

    def parts(self) -> Iterator[Part]:
        size, lines = self._block_size(), self._lines
        while block := self._text.peek(size):
            if len(self._names) == 1:
                block = _without_final_blanks(block)
            is_large = SMALL < len(block) <= self._options.max_record_size and not self.comments.may_be_in(block)
            if part := (is_large and self._by_arrow(block)) or self._by_record(block):
                yield part
            if lines.ended and (rest := lines.peek()):
                if rest.strip(b"\r\n"):
                    raise self._text.unclosed()
                return

    def without_unused_columns(self, batch: TableBatch) -> TableBatch:
        """Delimiters at the end of the header make no column, until a row has a value there."""
        if self._named == len(self._names):
            return batch
        from bucketline.records.arrow.text_columns import holds_text  # A small file needs no Arrow otherwise.

        table = batch.table
        for position in range(self._used, len(self._names)):
            if holds_text(table.column(position)):
                self._used = position + 1
        return TableBatch(table.select(range(self._used)).replace_schema_metadata(_MAY_WIDEN), batch.rows)

    def _block_size(self) -> int:
        """Larger for wide tables, which cost per column, and smaller where long names swell the NDJSON."""
        width = len(self._names)
        swelling = 1 + sum(map(len, self._names)) // (width * 16)
        size = min(_BLOCK + (width << 10), 4 * CHUNK) // swelling
        return max(min(size, self._options.max_record_size // 4), 1 << 10)

    def _by_arrow(self, block: bytes) -> Part | None:
        from bucketline.formats.csv import blocks

        is_strict, lines = self._options.strict_csv, self._lines
        width = len(self._names) if is_strict or len(self._names) == 1 else max(self._opening.sample.width, self._named)
        read = blocks.read_block(block, self._text.dialect, width, lines.line, final=lines.ended, is_strict=is_strict)
        if not read or not read.batch or not (table := blocks.named(read.batch.table, self._names)):
            return None
        if self._telltale >= 0 and blocks.has_value(table.column(self._telltale), self._opening.header[self._telltale]):
            return None
        lines.advance(read.size, read.lines)
        batch = TableBatch(table, read.batch.rows)
        return Part(
            batch.rows,
            read.size,
            lambda start, stop: blocks.rows(table[start:stop]),
            lambda count, index: table.column(index)[:count].to_pylist(),
            partial(_some, batch),
            find_longer=partial(blocks.first_longer, table),
        )

    def _by_record(self, block: bytes) -> Part:
        """The complete records of `block`, moving past them."""
        options, width, text = self._options, len(self._names), block.decode()
        rows, written, numbers, line, end = [], [], [], self._lines.line, 0
        telltale, name = self._telltale, self._opening.header and self._opening.header[self._telltale]
        for record in self._text.split(text, width):
            cells, start, end, length, _ = record
            if len(block) > options.max_record_size:
                check_record_size(len(text[start:end].rstrip("\r\n").encode()), options, f"Line {line}")
            is_plain = len(cells) == width and not record.flaw and not options.strict_csv
            is_row = (is_plain and cells[0] and cells[telltale] != name) or self._is_row(cells, line)
            if text.startswith(self.comments.marks, start) and (is_row or self._text.dialect.comment):
                is_row = not self.comments.takes(text[start:end], cells, line)
            if is_row:
                rows.append(cells if is_plain else self._fitted(record, text[start:end].rstrip("\r\n"), line))
                written.append(cells)
                numbers.append(line)
            line += length
        self._lines.advance(len(block) - len(text[end:].encode()), line - self._lines.line)
        return _part(self._names, rows, written, numbers, end)

    def _is_row(self, cells: list[str], line: int) -> bool:
        if len(cells) != len(self._names):
            return any(map(str.strip, cells)) and not self._is_header_again(cells, line)
        return len(cells) == 1 or self._options.strict_csv or (any(cells) and not self._is_header_again(cells, line))

    def _fitted(self, record: Record, raw: str, line: int) -> list[str]:
        """The row's cells, one for each name. If that takes more than was asked for, the row is a misfit."""
        cells, width, is_strict = record.cells, len(self._names), self._options.strict_csv
        check_columns(len(cells))
        flaw: Flaw | None = record.flaw if record.flaw is Flaw.UNCLEAR_END else None
        if is_strict and not flaw and self._text.dialect.quote in raw and not self._is_rfc_4180(raw):
            flaw = Flaw.STRAY_QUOTE
        count = len(cells) if is_strict or len(cells) < width else max(extent(cells), width)
        if flaw or count > width or (count < self._named and not self._options.short_rows):
            self.misfits.waiting[line] = Misfit(line, count, raw, flaw)
        return cells[:width] + [""] * (width - len(cells))

    def _is_rfc_4180(self, raw: str) -> bool:
        """Whether quotes only enclose whole cells. Other stated quotes and escapes have their own rules."""
        delimiter = re.escape(self._text.dialect.delimiter)
        unquoted = re.sub(rf'(?:\A|(?<={delimiter}))"(?:[^"]++|"")*+"(?={delimiter}|\Z)', "", raw)
        return self._text.dialect.marks != '"' or '"' not in unquoted

    def _is_header_again(self, cells: list[str], line: int) -> bool:
        header = self._opening.header
        if not header or cells[1:] != header[1:] or trimmed(cells[0]).strip('"') != trimmed(header[0]):
            return False
        # In a table of nothing but words, it may well be a record.
        is_header = self._opening.is_evident or cells[0].startswith("\ufeff")
        if is_header not in self._noted:
            self._noted.add(is_header)
            note = "Skipped the header where it is repeated" if is_header else "Kept a row that equals the header"
            self._source.findings.notes.append(f"{note}, first in line {line}.")
        return is_header


def _part(names: list[str], rows: list[list[str]], written: list[list[str]], lines: Sequence[int], size: int) -> Part:
    def batch(kept: Sequence[int]) -> TableBatch:
        if len(kept) == len(rows):
            return TextRows(names, rows, lines)
        return TextRows(names, [rows[index] for index in kept], [lines[index] for index in kept])

    def column(count: int, index: int) -> list[str]:
        return [row[index] for row in rows[:count]] if index < len(names) else [""]

    return Part(lines, size, lambda start, stop: written[start:stop], column, batch)


def _some(batch: TableBatch, kept: Sequence[int]) -> TableBatch:
    return batch.take(kept) if kept and kept[-1] >= len(kept) else batch.slice(0, len(kept))


def _without_final_blanks(block: bytes) -> bytes:
    """In a one-column file a blank line is an empty value, but only if another value follows it."""
    end = len(block.rstrip(b"\r\n"))
    return block[: end + 1 + block.startswith(b"\r\n", end)] if end else b""
