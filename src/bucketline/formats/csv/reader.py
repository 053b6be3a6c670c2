"""CSV files. Every value stays text, and every row keeps its line number."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from bucketline.core.errors import BadData
from bucketline.formats.base import InputFile
from bucketline.formats.content import CHUNK, HEAD
from bucketline.formats.csv.dialect import Layout, find_layout, with_spaced_delimiter
from bucketline.formats.csv.records import Record, records
from bucketline.formats.limits import check_columns, check_record_size
from bucketline.formats.lines import Lines, count_lines, decode
from bucketline.formats.sniff.header import is_all_words
from bucketline.formats.sniff.header_row import (
    REPEATED_NAMES_NOTE,
    check_header,
    repeats_names,
    skipped_note,
    trimmed,
    unique_names,
)
from bucketline.formats.sniff.not_a_table import require_table
from bucketline.formats.sniff.totals import without_totals
from bucketline.records.batch import BadRow, Batch, TableBatch, TextRows

_SEP_LINE = re.compile(rb'"?sep=([^"\r\n\x80-\xff])"?[,;\t|]*(?:\r\n?|\n)', re.IGNORECASE)
_OPEN_QUOTE = "A quote may have been opened there and never closed."
_MISQUOTED = (
    "a quoted cell goes on after its closing quote, so it is unclear where it ends. "
    'Close the quote, or write a quote inside a quoted cell as "".'
)
_SAMPLE_LINES = 20
_WORTH_ARROW = 8 << 10
# A table with metadata waits for its load's schema, which must have a column that only a late row fills.
_MAY_WIDEN = {"bucketline.columns": "open"}


def parse(source: InputFile) -> Iterator[Batch]:
    return without_totals(_batches(source), source)


def _batches(source: InputFile) -> Iterator[TableBatch]:
    lines = Lines(source)
    if table := _read_header(source, lines):
        size = table.block_size()
        while block := lines.peek(size, _OPEN_QUOTE):
            if batch := table.read(block, lines):
                yield table.without_unused_columns(batch)
            if lines.ended and (rest := lines.peek()):
                if rest.strip(b"\r\n"):
                    raise _unclosed(lines.line)
                return


def _unclosed(line: int) -> BadData:
    return BadData(
        f"Line {line}: a quote is opened and never closed. "
        'The file may be cut short; if not, close the quote, or write it as "" inside a quoted cell.'
    )


def _read_header(source: InputFile, lines: Lines) -> "_Table | None":
    """Move `lines` to the first data row."""
    options = source.options
    _skip_lines(source, lines)
    delimiter = options.delimiter
    while block := lines.peek(HEAD, _OPEN_QUOTE):
        if declared := _SEP_LINE.match(block):
            delimiter = options.delimiter or declared[1].decode()
            lines.advance(declared.end())
            continue
        may_grow = not lines.ended and lines.held < min(CHUNK, options.max_record_size // 2)
        if may_grow and count_lines(block) < _SAMPLE_LINES:
            continue
        text = decode(block, lines.line)
        layout = find_layout(text, delimiter, options)
        if layout.top < len(layout.sample):
            if not (delimiter or source.is_format_stated or options.columns):
                require_table(layout, source.name)
            return _start_table(source, lines, text, with_spaced_delimiter(text, layout, options))
        if layout.sample:
            lines.advance(len(text[: layout.sample[-1].end].encode()))
        elif lines.ended:
            raise _unclosed(lines.line)
    return None


def _skip_lines(source: InputFile, lines: Lines) -> None:
    wanted = source.options.skip_lines or 0
    while lines.line <= wanted and (block := lines.peek(HEAD)):
        lines.advance(sum(map(len, block.splitlines(keepends=True)[: wanted - lines.line + 1])))


def _start_table(source: InputFile, lines: Lines, text: str, layout: Layout) -> "_Table":
    first = layout.sample[layout.top]
    check_columns(layout.width)
    source.findings.dialect["delimiter"] = layout.delimiter
    rows = [record.cells for record in layout.sample]
    if note := skipped_note(rows[: layout.top]):
        source.findings.notes.append(note)
    if layout.delimiter[1:]:
        source.findings.notes.append(
            f"Took {layout.delimiter!r} as the delimiter. To keep the space in the values, "
            f"pass --delimiter {layout.delimiter[0]!r}."
        )
    names, data_start, header = source.options.columns, first.end, first.cells
    if names is None:
        numbers = list(accumulate((record.lines for record in layout.sample), initial=lines.line))
        if first.misquoted:
            raise BadData(f"Line {numbers[layout.top]}: {_MISQUOTED}")
        if source.options.skip_lines is None:
            check_header(rows, layout.top, numbers, "line")
        names = source.findings.header = unique_names(first.cells)
    elif repeats_names(first.cells, names):
        source.findings.notes.append(REPEATED_NAMES_NOTE)
    else:
        data_start, header = first.start, []
    lines.advance(len(text[:data_start].encode()))
    return _Table(
        source, layout.delimiter, names, header if len(names) > 1 else [], cache(lambda: is_all_words(rows, layout.top))
    )


@dataclass
class _Table:
    source: InputFile
    delimiter: str
    names: list[str]
    header: list[str]
    """As written, to know it again where files were joined end to end. Empty if that cannot be told."""
    all_words: Callable[[], bool]
    """If so, a row that equals the header may well be a record."""

    def __post_init__(self) -> None:
        named = [position for position, cell in enumerate(self.header) if cell.strip()]
        self._named = self._used = named[-1] + 1 if named else len(self.names)
        # The first name may or may not follow a byte order mark.
        self._telltale = named[-1] if named else None
        self._noted: set[bool] = set()

    def without_unused_columns(self, batch: TableBatch) -> TableBatch:
        """Delimiters at the end of the header make no column, until a row has a value there."""
        if self._named == len(self.names):
            return batch
        from bucketline.records.arrow.text_columns import holds_text  # A small file needs no Arrow otherwise.

        table = batch.table
        for position in range(self._used, len(self.names)):
            if holds_text(table.column(position)):
                self._used = position + 1
        return TableBatch(table.select(range(self._used)).replace_schema_metadata(_MAY_WIDEN), batch.rows)

    def block_size(self) -> int:
        """Larger for wide tables, which cost per column, and smaller where long names swell the NDJSON."""
        width = len(self.names)
        swelling = 1 + sum(map(len, self.names)) // (width * 16)
        size = min(CHUNK + (width << 10), 4 * CHUNK) // swelling
        return max(min(size, self.source.options.max_record_size // 4), 1 << 10)

    def read(self, block: bytes, lines: Lines) -> TableBatch | None:
        """The complete records of `block`, moving `lines` past them."""
        if len(self.names) == 1:
            block = _without_final_blanks(block)
        if _WORTH_ARROW < len(block) <= self.source.options.max_record_size and (batch := self._by_arrow(block, lines)):
            return batch
        return self._read_records(block, lines)

    def _by_arrow(self, block: bytes, lines: Lines) -> TableBatch | None:
        from bucketline.formats.csv.blocks import has_value, read_block

        mark, spaced = self.delimiter[0], len(self.delimiter) > 1
        if spaced and b'"' in block:
            return None
        plain = block.replace(self.delimiter.encode(), mark.encode()) if spaced else block
        read = read_block(plain, mark, self.names, lines.line, final=lines.ended)
        if not read or not read.batch:
            return None
        if self._telltale is not None and has_value(
            read.batch.table.column(self._telltale), self.header[self._telltale]
        ):
            return None
        lines.advance(len(block) if spaced else read.size, read.lines)
        return read.batch

    def _is_header_again(self, cells: list[str], line: int) -> bool:
        if self._telltale is None or cells[self._telltale] != self.header[self._telltale]:
            return False
        if cells[1:] != self.header[1:] or trimmed(cells[0]).strip('"') != trimmed(self.header[0]):
            return False
        is_header = not self.all_words() or cells[0].startswith("\ufeff")
        if is_header not in self._noted:
            self._noted.add(is_header)
            note = "Skipped the header where it is repeated" if is_header else "Kept a row that equals the header"
            self.source.findings.notes.append(f"{note}, first in line {line}.")
        return is_header

    def _read_records(self, block: bytes, lines: Lines) -> TableBatch | None:
        options, width = self.source.options, len(self.names)
        text = decode(block, lines.line)
        rows, numbers = [], []
        line, end = lines.line, 0
        for record in records(text, self.delimiter):
            cells, start, end, length, misquoted = record
            if len(block) > options.max_record_size:
                check_record_size(len(text[start:end].rstrip("\r\n").encode()), options, f"Line {line}")
            if len(cells) != width or misquoted:
                if any(map(str.strip, cells)):
                    self.source.reject(BadRow(line, self._fault(record), text[start:end].rstrip("\r\n")))
            elif width == 1 or (any(cells) and not self._is_header_again(cells, line)):
                rows.append(cells)
                numbers.append(line)
            line += length
        lines.advance(len(block) - len(text[end:].encode()), line - lines.line)
        return TextRows(self.names, rows, numbers) if rows else None

    def _fault(self, record: Record) -> str:
        if record.misquoted:
            return _MISQUOTED
        count, width = len(record.cells), len(self.names)
        expected = "--columns names" if self.source.options.columns else "the header has"
        otherwise = ", or set such rows aside with --bad-rows" if self.source.offers_bad_rows else ""
        remedy = f"Correct the row{otherwise}."
        if width == 1:
            remedy = "If the file has one column, give a --delimiter that it does not contain."
        return (
            f"the row has {count} cell{'s' * (count > 1)} but {expected} {width}, split at {self.delimiter!r}. {remedy}"
        )


def _without_final_blanks(block: bytes) -> bytes:
    """In a one-column file a blank line is an empty value, but only if another value follows it."""
    end = len(block.rstrip(b"\r\n"))
    return block[: end + 1 + block.startswith(b"\r\n", end)] if end else b""
