"""The fast way through a block of CSV: Arrow, with the GIL released.

Arrow's streaming reader can lose bytes at the edge of a block, and its parser drops misplaced quotes. So it is
only given whole records that were checked first, and any other block is left to `records`.
"""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bucketline.formats.delimited import Dialect
from bucketline.formats.lines import count_lines, last_line_end
from bucketline.formats.options import DOUBLE, NONE, SPACES
from bucketline.records.arrow.spelling import may_hold
from bucketline.records.arrow.text_columns import holds_text, one_value, text_scalar
from bucketline.records.batch import TableBatch

_LINES_TO_BACK_UP = 1000
_STAND_IN = "\x1f"  # For a delimiter that is more than one byte, which Arrow does not take.


class Read(NamedTuple):
    batch: TableBatch
    size: int
    lines: int


def read_block(block: bytes, dialect: Dialect, width: int, line: int, *, final: bool, is_strict: bool) -> Read | None:
    """The records at the start of `block`, or all of them if it is `final`. None if they need a closer look."""
    if block.startswith(codecs.BOM_UTF8) or b"\0" in block or dialect.delimiter == SPACES:
        return None
    delimiter, marks = dialect.delimiter, [mark for mark in dialect.marks if mark.encode() in block]
    if marks and (marks != ['"'] or dialect.escape != DOUBLE or len(delimiter.encode()) > 1):
        return None
    if marks and is_strict and not _well_quoted(block, delimiter, '"'):
        return None
    if len(delimiter.encode()) == 1:
        read = _read(block, delimiter, width, line, final=final, is_quoted=bool(marks), is_strict=is_strict)
    elif _STAND_IN.encode() in block:
        return None
    else:
        plain = block.replace(delimiter.encode(), delimiter[0].encode()) if dialect.is_spaced else block
        if delimiter != NONE:
            plain = plain.replace((delimiter[0] if dialect.is_spaced else delimiter).encode(), _STAND_IN.encode())
        read = _read(plain, _STAND_IN, width, line, final=final, is_quoted=False, is_strict=is_strict)
        read = read and read._replace(size=len(block))
    if not read or is_strict or width == 1 or not read.batch:
        return read
    return read._replace(batch=_without_empty_rows(read.batch))


def _read(
    block: bytes, delimiter: str, width: int, line: int, *, final: bool, is_quoted: bool, is_strict: bool
) -> Read | None:
    """Mostly each line gives a row, so that nothing need be counted. Empty rows are left for the caller to drop."""
    table, skips_blanks = None, is_strict and width > 1
    if not is_quoted or _quotes_close_cleanly(block, delimiter):
        table = _parse(block, delimiter, width, is_quoted, skips_blanks=skips_blanks)
    if table is not None and not skips_blanks and not (is_quoted and _has_line_end(table)):
        return Read(TableBatch(table, range(line, line + len(table))), len(block), len(table))
    if is_quoted and not _well_quoted(block, delimiter):
        block, table = b"" if final else _before_open_quote(block), None
        if not block or not _well_quoted(block, delimiter):
            return None
    if table is None and is_quoted:
        table = _parse(block, delimiter, width, is_quoted, skips_blanks=skips_blanks)
    if table is None:
        return None
    lines = count_lines(block)
    rows: Sequence[int] = range(line, line + lines)
    if lines != len(table):
        rows = _first_lines(block, line, delimiter.encode(), width, is_quoted, skips_blanks=skips_blanks)
    return Read(TableBatch(table, rows), len(block), lines) if len(rows) == len(table) else None


def _has_line_end(table: pa.Table) -> bool:
    return any(may_hold(chunk, b"\r\n") for column in table.columns for chunk in column.chunks)


def named(table: pa.Table, names: list[str]) -> pa.Table | None:
    """With one column for each name. None if that would cut off a value."""
    if table.num_columns == len(names):
        return table.rename_columns(names)
    if any(map(holds_text, table.columns[len(names) :])):
        return None
    missing = [pa.repeat(text_scalar(""), len(table))] * (len(names) - table.num_columns)
    return pa.Table.from_arrays([*table.columns[: len(names)], *missing], names)


def rows(table: pa.Table) -> list[list[str]]:
    return list(map(list, zip(*(column.to_pylist() for column in table.columns), strict=True)))


def has_value(column: pa.ChunkedArray, text: str) -> bool:
    wanted = text_scalar(text)
    return any(pc.equal(chunk, wanted).true_count for chunk in column.chunks)


def first_longer(table: pa.Table, index: int, length: int) -> int:
    """The first row whose cell in this column has more characters, or -1."""
    column = table.column(index)
    if pc.max(pc.binary_length(column)).as_py() <= length:
        return -1
    return next((at for at, each in enumerate(pc.utf8_length(column).to_pylist()) if each > length), -1)


def _well_quoted(block: bytes, delimiter: str, forbidden: str = "") -> bool:
    """`forbidden` is what a cell without quotes around it must not hold."""
    ends = rf"\x{ord(delimiter):02x}\r\n"
    cells = rf'^(?:(?:"(?:[^"]|"")*"|[^"{ends}][^{forbidden}{ends}]*|)[{ends}])*$'
    return bool(pc.match_substring_regex(one_value(block), cells).true_count)


def _quotes_close_cleanly(block: bytes, delimiter: str) -> bool:
    """Implies `_well_quoted` if no cell spans lines, and is quicker, since it skips from quote to quote."""
    text_after_closing_quote = rf'"[^"\r\n]*"[^"\x{ord(delimiter):02x}\r\n]'
    if pc.match_substring_regex(one_value(block), text_after_closing_quote).true_count:
        return False
    # A quote left open on the last line takes in no other row, so counting rows would not show it.
    return _well_quoted(block[last_line_end(block, block.rfind(b'"')) :], delimiter)


def _before_open_quote(block: bytes) -> bytes:
    """A guess at the whole records of a block that ends inside a quoted cell."""
    end, quotes = len(block), block.count(b'"')
    for _ in range(_LINES_TO_BACK_UP):
        start = last_line_end(block, end - 1 - block.endswith(b"\r\n", 0, end))
        quotes -= block.count(b'"', start, end)
        end = start
        if quotes % 2 == 0:
            return block[:end]
    return b""


def _parse(block: bytes, delimiter: str, width: int, is_quoted: bool, *, skips_blanks: bool) -> pa.Table | None:
    names = list(map(str, range(width)))
    try:
        return csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char=is_quoted and '"',
                newlines_in_values=True,
                ignore_empty_lines=skips_blanks,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None


def _first_lines(
    block: bytes, first: int, delimiter: bytes, width: int, is_quoted: bool, *, skips_blanks: bool
) -> Sequence[int]:
    """The line on which each record starts, where some lines are blank or inside quotes.

    Empty if a quote closes on a line that could be a row of its own, like all since the one that opened it.
    """
    starts, quoted, are_rows = [], 0, False
    for number, line in enumerate(block.splitlines(), first):
        if not quoted and (line or not skips_blanks):
            starts.append(number)
            are_rows = width > 1
        was_quoted, quoted = quoted, quoted ^ (is_quoted & line.count(b'"'))
        if are_rows and line and (quoted or was_quoted):
            are_rows = line.count(delimiter) == width - 1
            if are_rows and not quoted:
                return []
    return starts


def _without_empty_rows(batch: TableBatch) -> TableBatch:
    filled = None
    for column in batch.table.columns:
        has_text = pc.binary_length(column.combine_chunks()).cast(pa.bool_())
        filled = has_text if filled is None else pc.or_(filled, has_text)
        if not filled.false_count:
            return batch
    rows = [batch.rows[index] for index in pc.indices_nonzero(filled).to_pylist()]
    return TableBatch(batch.table.filter(filled), rows)
