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

from bucketline.formats.lines import count_lines, last_line_end
from bucketline.records.arrow.text_columns import one_value, text_scalar
from bucketline.records.batch import TableBatch

_LINES_TO_BACK_UP = 1000


class Read(NamedTuple):
    batch: TableBatch
    size: int
    lines: int


def read_block(block: bytes, delimiter: str, names: list[str], line: int, *, final: bool) -> Read | None:
    """The records at the start of `block`, or all of them if it is `final`. None if they need a closer look."""
    if block.startswith(codecs.BOM_UTF8) or b"\0" in block:
        return None
    table, lines = None, count_lines(block)
    trusted = b'"' not in block
    if not trusted and _quotes_close_cleanly(block, delimiter):
        table = _parse(block, delimiter, names)
        trusted = table is not None and len(table) == lines  # Then no cell spans lines.
    if not trusted and not _well_quoted(block, delimiter):
        block = b"" if final else _before_open_quote(block)
        if not block or not _well_quoted(block, delimiter):
            return None
        table, lines = None, count_lines(block)
    if table is None and (table := _parse(block, delimiter, names)) is None:
        return None
    rows = range(line, line + lines) if lines == len(table) else _first_lines(block, line, len(names) == 1)
    if len(rows) != len(table):
        return None
    batch = TableBatch(table, rows)
    return Read(_without_empty_rows(batch) if len(names) > 1 and rows else batch, len(block), lines)


def has_value(column: pa.ChunkedArray, text: str) -> bool:
    wanted = text_scalar(text)
    return any(pc.equal(chunk, wanted).true_count for chunk in column.chunks)


def _well_quoted(block: bytes, delimiter: str) -> bool:
    ends = rf"\x{ord(delimiter):02x}\r\n"
    cells = rf'^(?:(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)[{ends}])*$'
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


def _parse(block: bytes, delimiter: str, names: list[str]) -> pa.Table | None:
    try:
        return csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=len(names) > 1),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=not block.isascii()),
        )
    except pa.ArrowInvalid:
        return None


def _first_lines(block: bytes, first: int, blanks_count: bool) -> Sequence[int]:
    """The line on which each record starts, where some lines are blank or inside quotes."""
    starts, quoted = [], 0
    for number, line in enumerate(block.splitlines(), first):
        if not quoted and (line or blanks_count):
            starts.append(number)
        quoted ^= line.count(b'"') & 1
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
