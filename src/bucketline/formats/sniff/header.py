"""Signs that the row which was taken as a table's header is something else."""

import re
from collections.abc import Sequence
from itertools import pairwise

Row = Sequence[str]

MOST_TITLES = 20
_ROWS_COMPARED = 20
_KIND = re.compile(
    r"(?P<year>(?:19|20)\d\d)"
    r"|(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{2,4}(?:[T ]\d.*)?)"
    r"|(?P<number>[-+]?\d[\d.,]*)"
    r"|(?P<address>[^@\s]+@[\w-]+\.[\w.-]+)"
    r"|(?P<blank>|-+|\?|\\N|#?N/?A|NaN|null|none|unknown)",
    re.IGNORECASE,
)
_MONTH = re.compile(r"((?:19|20)\d\d)\.?(0[1-9]|1[0-2])")
_VALUES = {"year", "date", "number", "address"}


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _kind(cell: str) -> str:
    match = _KIND.fullmatch(cell.strip())
    return str(match.lastgroup) if match else "text"


def _cells_below(body: Sequence[Row], column: int) -> list[str]:
    return [row[column] for row in body[:_ROWS_COMPARED] if column < len(row) and _kind(row[column]) != "blank"]


def _kinds_below(body: Sequence[Row], column: int) -> set[str]:
    return set(map(_kind, _cells_below(body, column)))


def _is_usual_below(kind: str, body: Sequence[Row], column: int) -> bool:
    """An amount may happen to look like a year, so one such cell proves nothing."""
    kinds = list(map(_kind, _cells_below(body, column)))
    return kind in kinds and (kind != "year" or 2 * kinds.count(kind) >= len(kinds))


def is_all_words(rows: Sequence[Row], top: int) -> bool:
    """Whether no column holds numbers, dates, codes or addresses, which would tell its name from its values."""
    body = [row for row in _body(rows, top) if row[1:] != rows[top][1:]]
    columns = (_cells_below(body, column) for column in range(len(rows[top])))
    return bool(body) and not any(cells and all(re.search(r"[\d@]", cell) for cell in cells) for cells in columns)


def _body(rows: Sequence[Row], top: int) -> list[Row]:
    return [row for row in rows[top + 1 :] if any(row)]


def _holds_values(row: Row) -> bool:
    values = [cell.strip() for cell in row if _kind(cell) in _VALUES]
    return bool(values) and not _is_series(values)


def _names_values(header: Row, body: Sequence[Row]) -> bool:
    """Whether a word stands above a column of numbers or dates, perhaps with a total at its end."""
    for column, cell in enumerate(header):
        if _kind(cell) == "text" and (below := _kinds_below(body[:-1] or body, column)) and below <= _VALUES:
            return True
    return False


def looks_like_data(rows: Sequence[Row], top: int) -> bool:
    """Whether `rows[top]` is just like the rows below it. Years, dates and 1, 2, 3 may name columns too."""
    header = rows[top]
    values = [(column, kind) for column, cell in enumerate(header) if (kind := _kind(cell)) in _VALUES]
    # pandas writes `,0` above a column that has no name.
    if not values or [cell.strip() for cell in header] == ["", "0"]:
        return False
    body = _body(rows, top)
    if _is_series([header[column].strip() for column, _ in values]):
        return all(_is_month_above_months(header, body, column) for column, _ in values)
    if not body:
        return values[0][0] == 0 or any(kind not in ("year", "date") for _, kind in values)
    if _names_values(header, body):
        return False
    # Beside other numbers, 2010 is just one more.
    numbers = {"number", "year"} if any(kind == "number" for _, kind in values) else set()
    return all(_is_usual_below(kind, body, column) for column, kind in values if kind not in numbers) and any(
        _kinds_below(body, column) & _VALUES for column, _ in values
    )


def _is_month_above_months(header: Row, body: Sequence[Row], column: int) -> bool:
    below = _cells_below(body, column)
    return bool(below) and all(_MONTH.fullmatch(cell.strip()) for cell in [header[column], *below])


def _is_series(cells: list[str]) -> bool:
    """Whether they count up, as 0, 1, 2 do. Months such as 202412 may also count down."""
    months = [12 * int(month[1]) + int(month[2]) for cell in cells if (month := _MONTH.fullmatch(cell))]
    numbers = months or [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 5]
    if len(numbers) < max(len(cells), 2):
        return False
    steps = {after - before for before, after in pairwise(numbers)}
    if months:
        return steps in ({1}, {-1})
    return steps == {1} and (len(numbers) > 2 or numbers[0] == 0 or numbers[0] > 1900)


def later_header(rows: Sequence[Row], top: int) -> int | None:
    """A row below `top` that makes a better header, as under a statement's account details or merged headings."""
    above = [rows[top]]
    for index in range(top + 1, len(rows)):
        row = rows[index]
        if not any(row):
            continue
        set_apart = not any(rows[index - 1]) and any(map(any, rows[index + 1 : index + 2]))
        if _is_names(row) and _outranks(row, above, _body(rows, index), set_apart):
            return index
        above.append(row)
        if len(above) > MOST_TITLES or (len(above) > 3 and filled(rows[top]) == len(row) == len(rows[top]) > 2):
            break
    return None


def _is_names(row: Row) -> bool:
    names = [cell.strip() for cell in row if cell.strip()]
    return len(names) > 1 and 4 * len(set(names)) > 3 * len(names) and all(_kind(name) == "text" for name in names)


def _outranks(row: Row, above: list[Row], body: list[Row], set_apart: bool) -> bool:
    top = above[0]
    if not body:
        return False
    if filled(row) > max(map(filled, above)):
        if len(above) == 1 and not set_apart and not top[0].strip() and filled(top) == len(row) - 1:
            return False  # pandas and R leave the index column without a name.
        same_width = 2 * sum(len(each) == len(row) for each in body) >= len(body)
        has_gaps = 1 < filled(top) < len(top) - 1 and filled(row) == len(row) and len(above) == 1
        return same_width and (set_apart or has_gaps or all(map(is_remark, above)) or _names_values(row, body))
    if all(map(is_remark, above)) or (len(above) == 1 and set_apart):
        return _names_values(row, body)
    return len(above) == 1 and _holds_values(top) and filled(row) == filled(top) and _names_values(row, body)


def is_remark(row: Row) -> bool:
    """A title, a comment or `Account:;123`, none of which can be a table's header or record."""
    first = next((cell.strip() for cell in row if cell.strip()), "")
    return filled(row) < 2 or first.startswith(("# ", "##", "//")) or (first.endswith(":") and filled(row) == 2)
