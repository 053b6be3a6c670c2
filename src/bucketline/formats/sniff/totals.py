"""A closing row of totals. It has the width of a record, and loaded as one it would double every sum."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from bucketline.formats.base import InputFile
from bucketline.records.batch import BadRow, Batch, TableBatch

_LABEL = re.compile(
    r'"?\s*(?:(?:grand )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totaal|totale|total général|summa)\s*:?\s*"?',
    re.IGNORECASE,
)
# These are also the names of people, firms and functions.
_ALSO_A_NAME = {"total", "sum", "summa"}
_DATE = re.compile(r"\d\d?\.\d\d?\.\d{2,4}")
# Three places could be a group of thousands.
_PLAIN_NUMBER = re.compile(r"\d+(?:\.(?:\d\d?|\d{4,}))?")
_ROWS_COMPARED = 100
_AMOUNT = re.compile(r"[^\w]*(?:[A-Z]{3} )?\d[\d.,'\s]*(?:[A-Z]{3})?[^\w]*|=(?:SUM|SUBTOTAL)\(.*")
_LABEL_COLUMNS = 8
_MOST_FOOTNOTES = 5


def without_totals(batches: Iterator[TableBatch], source: InputFile) -> Iterator[Batch]:
    held, count, footer = None, 0, 0
    for batch in batches:
        if held:
            yield held
        count += len(batch)
        footer = 0 if source.options.keep_totals else _footer_rows(batch)
        held = batch if 0 < footer < count else None
        if not held:
            yield batch
    if held:
        yield held.slice(0, len(held) - footer)
        remedy = "Set it aside with --bad-rows, or load" if source.offers_bad_rows else "Remove it, or read"
        reason = f"the row is part of the closing totals, not a record. {remedy} it with --keep-totals."
        for row, raw in zip(held.rows[-footer:], _last_records(held, footer), strict=True):
            source.reject(BadRow(row, reason, raw.decode()))


def _last_records(batch: TableBatch, count: int) -> list[bytes]:
    return bytes(batch.slice(len(batch) - count, count).to_ndjson()).splitlines()


def _footer_rows(batch: TableBatch) -> int:
    """How many rows at the end are totals, and footnotes of one cell below them."""
    count = min(len(batch), _MOST_FOOTNOTES + 1)
    if not any(map(_LABEL.fullmatch, filter(None, batch.last_texts(count, _LABEL_COLUMNS)))):
        return 0
    records = [*map(_cells, _last_records(batch, min(len(batch), _ROWS_COMPARED)))]
    for rows in range(1, count + 1):
        cells = [*filter(None, records[-rows])]
        if len(cells) > 1:
            labelled = _LABEL.fullmatch(cells[0]) and all(map(_is_amount, cells[1:]))
            return rows if labelled and not _is_namesake(records[-rows], records[:-rows]) else 0
    return 0


def _cells(raw: bytes) -> list[str]:
    record: dict[str, Any] = msgspec.json.decode(raw)
    return ["" if cell is None else str(cell).strip() for cell in record.values()]


def _is_amount(cell: str) -> bool:
    return bool(_AMOUNT.fullmatch(cell)) and not _DATE.fullmatch(cell)


def _is_namesake(row: list[str], above: list[list[str]]) -> bool:
    """Whether a row named Total or Sum is a record: it lacks no cell, and none of its numbers can be a total."""
    if not above or row[0].lower() not in _ALSO_A_NAME:
        return False
    columns = [*zip(row, *above, strict=True)][1:]
    return not any(_may_total(last, [*filter(None, others)]) for last, *others in columns)


def _may_total(last: str, others: list[str]) -> bool:
    if not last:
        return bool(others)
    if not all(map(_PLAIN_NUMBER.fullmatch, [last, *others])):
        return True
    amounts = [*map(float, others)]
    # Rounding can make a total a little less than the sum, and subtotals among the rows much less.
    return float(last) >= min(0.98 * sum(amounts), 1.5 * max(amounts, default=0)) or float(last) == len(amounts)
