"""Finding and naming the header row of a CSV file or a sheet."""

import re
from collections.abc import Sequence

from bucketline.core.errors import BadData
from bucketline.core.results import counted
from bucketline.formats.sniff.header import MOST_TITLES, Row, filled, is_remark, later_header, looks_like_data

LOOKAHEAD = 100
"""How many rows, not counting empty ones, `find_header` needs to see."""

REPEATED_NAMES_NOTE = "Skipped the first row, which repeats the names given with --columns."

_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")


def first_filled(rows: Sequence[Row]) -> int:
    return next((index for index, row in enumerate(rows) if any(row)), len(rows))


def find_header(rows: Sequence[Row]) -> int:
    """The index of the header among a table's first rows, past empty rows, titles and remarks.

    With no filled row, gives `len(rows)`.
    """
    top = _past_titles(rows)
    below = next((index for index in range(top, len(rows)) if not is_remark(rows[index])), top)
    widths = [count for row in rows[top:below] if (count := filled(row))]
    if not widths or max(widths) == 1 or len(widths) > MOST_TITLES:
        return top
    # A lone `Name:,Age:` right above rows as wide as itself is their header.
    wider = filled(rows[below]) > max(widths)
    return below if wider or (below > top + 1 and later_header(rows, top) == below) else top


def check_header(rows: Sequence[Row], top: int, numbers: Sequence[int], unit: str) -> None:
    """Refuse a header that may be none. `numbers` holds the line or row number of each of `rows`."""
    here, text = f"{unit.title()} {numbers[top]}", ", ".join(cell.strip() for cell in rows[top] if cell.strip())[:60]
    insist = f"If it is the header, pass --skip-lines {numbers[top] - 1}."
    if filled(rows[top]) > 1 and (later := later_header(rows, top)):
        raise BadData(
            f"{here}: {text!r} may be a heading above the table. If the column names are in {unit} {numbers[later]}, "
            f"pass --skip-lines {numbers[later] - 1}. {insist}"
        )
    if looks_like_data(rows, top):
        titled = f" If the header is above it, pass --skip-lines {numbers[first_filled(rows)] - 1}."
        raise BadData(
            f"{here}: {text!r} looks like a record, not like column names. Name the columns with --columns. "
            f"{insist}{titled if first_filled(rows) < top else ''}"
        )


def _past_titles(rows: Sequence[Row]) -> int:
    """A title is a leading row with one filled cell, above a wider table."""
    titles: list[int] = []
    for index, row in enumerate(rows):
        count = filled(row)
        if count > 1:
            return titles[0] if titles and not _is_table_below(rows, titles, index) else index
        if count == 1:
            if _heads_an_index(row) and index + 1 < len(rows) and _NUMBER.fullmatch("".join(rows[index + 1][:1])):
                return index
            titles.append(index)
            if len(titles) > MOST_TITLES:
                break
    return titles[0] if titles else len(rows)


def _heads_an_index(row: Row) -> bool:
    """pandas writes `,value` above a column and its unnamed index."""
    return len(row) == 2 and not row[0].strip()


def _is_table_below(rows: Sequence[Row], titles: list[int], start: int) -> bool:
    header, title = rows[start], rows[titles[-1]]
    set_apart = start > titles[-1] + 1
    if not set_apart:
        if all(_NUMBER.fullmatch(cell) for cell in header if cell.strip()):
            return False
        if len(title) == 1 and len(header) == 2 and header[1].startswith(" ") and len(title[0].split()) < 3:
            return False  # One column of values such as `Smith, Bob`.
        if len(title) == len(header) == 2 and (_heads_an_index(title) or _NUMBER.fullmatch(header[0])):
            return False
    body = [row for row in rows[start + 1 :] if any(row)]
    if not body:
        return set_apart or (len(titles) == 1 and len(title) > 1) or filled(header) > len(titles) + 1
    return 2 * sum(len(row) > 1 for row in body) >= len(body)


def trimmed(name: str) -> str:
    """A column name without the spaces around it, or a byte order mark that was saved twice."""
    return name.lstrip("\ufeff").strip()


def unique_names(cells: Row) -> list[str]:
    """Column names: a blank third cell becomes `column_3`, and a second `id` becomes `id_2`."""
    cells = list(map(trimmed, cells))
    taken = set(cells)
    if len(taken) == len(cells) == filled(cells):
        return list(cells)
    names, seen = [], set()
    copies: dict[str, int] = {}
    for position, cell in enumerate(cells, 1):
        name = stem = cell if cell.strip() else f"column_{position}"
        if cell in seen or (stem != cell and stem in taken):
            while name in taken:
                copies[stem] = copies.get(stem, 1) + 1
                name = f"{stem}_{copies[stem]}"
        if stem == cell:
            seen.add(cell)
        taken.add(name)
        names.append(name)
    return names


def repeats_names(cells: Row, names: Sequence[str]) -> bool:
    return [cell.strip().casefold() for cell in cells] == [name.casefold() for name in names]


def skipped_note(above: Sequence[Row], unit: str = "line") -> str | None:
    """What to tell the user about the rows above the header, unless all of them are empty."""
    texts = [cell.strip() for row in above for cell in row if cell.strip()]
    if not texts:
        return None
    return f"Skipped {counted(len(above), unit)} above the header, starting with {texts[0][:60]!r}."
