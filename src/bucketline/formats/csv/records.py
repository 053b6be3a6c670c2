"""The CSV grammar, record by record. Arrow reads the blocks where it is known to agree with this."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from bucketline.formats.limits import MOST_COLUMNS

_UNQUOTED_LINE = re.compile(r'([^"\r\n]*)(?:\r\n?|\n)')


class Record(NamedTuple):
    cells: list[str]
    start: int
    end: int
    lines: int
    misquoted: bool


def records(text: str, delimiter: str) -> Iterator[Record]:
    """The records of `text`, which ends with a line end. Stops before one whose quotes are still open.

    A second character in `delimiter` is a space that may follow the first.
    To bound memory, a record keeps only enough cells to show that it is past the column limit.
    """
    start, mark = 0, delimiter[0]
    while start < len(text):
        if line := _UNQUOTED_LINE.match(text, start):
            cells = line[1] if mark == delimiter else line[1].replace(delimiter, mark)
            record = Record(cells.split(mark, MOST_COLUMNS), start, line.end(), 1, False)
        elif quoted := _with_quotes(text, start, delimiter):
            record = quoted
        else:
            return
        yield record
        start = record.end


@cache
def _rest_of_cell(delimiter: str) -> re.Pattern[str]:
    escaped = re.escape(delimiter[0])
    space = " ?" if delimiter[1:] else ""
    return re.compile(rf"([^{escaped}\r\n]*)(?:({escaped}){space}|\r\n?|\n|\Z)")


def _with_quotes(text: str, start: int, delimiter: str) -> Record | None:
    rest_of_cell = _rest_of_cell(delimiter).match
    cells: list[str] = []
    position, misquoted = start, False
    while True:
        after_quotes = _after_quotes(text, position) if text.startswith('"', position) else position
        rest = rest_of_cell(text, after_quotes)
        if rest is None or after_quotes < 0:
            return None
        if after_quotes == position:
            cells.append(rest[1])
        elif not rest[1]:
            cells.append(text[position + 1 : after_quotes - 1].replace('""', '"'))
        else:
            # In `"Big" Bob` the quotes are part of the value. Where they hide a delimiter or a line end,
            # nobody can tell where the cell or the row was meant to stop.
            cells.append(cell := text[position : rest.end(1)])
            misquoted = misquoted or delimiter[0] in cell or "\n" in cell or "\r" in cell
        del cells[MOST_COLUMNS + 1 :]
        position = rest.end()
        if not rest[2]:
            raw = text[start:position]
            return Record(cells, start, position, raw.count("\n") + raw.count("\r") - raw.count("\r\n"), misquoted)


def _after_quotes(text: str, opening: int) -> int:
    closing = text.find('"', opening + 1)
    while closing >= 0 and text.startswith('"', closing + 1):
        closing = text.find('"', closing + 2)
    return closing + 1 if closing >= 0 else -1
