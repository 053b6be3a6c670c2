"""Working out a CSV file's delimiter and header from its first rows."""

import re
from dataclasses import dataclass

from bucketline.formats.csv.records import Record, records
from bucketline.formats.options import ParsingOptions
from bucketline.formats.sniff.header import is_all_words
from bucketline.formats.sniff.header_row import LOOKAHEAD, find_header, first_filled

# On a tie the rarer character wins: commas turn up in values far more often than tabs do.
_DELIMITERS = "\t;|,"
# These count only where they split every row alike.
_RARE_DELIMITERS = "^~\x01\x1f"
_COLUMN_NAME = re.compile(r"[a-z][a-z0-9_]*")
_URL = re.compile(r"\w+://")


@dataclass
class Layout:
    """A file's first records as one delimiter splits them. `top` indexes the header, or the first data row."""

    delimiter: str
    sample: list[Record]
    top: int
    width: int

    @property
    def table(self) -> list[Record]:
        return [record for record in self.sample[self.top :] if any(record.cells)]

    def fits(self) -> list[bool]:
        return [len(record.cells) == self.width and not record.misquoted for record in self.table]

    def merit(self) -> tuple[float, ...]:
        fits = self.fits()
        if not fits:
            return ()
        titles = sum(any(record.cells) for record in self.sample[: self.top])
        header = self.sample[self.top].cells
        return (
            # A header that no row agrees with is probably a title that happens to hold this character.
            all(fits[:2]) and 2 * sum(fits) > len(fits),
            not any(cell.startswith('"') for cell in header),
            -titles,
            sum(fits) / len(fits),
            sum(not cell.startswith(" ") for cell in header),
        )


def find_layout(text: str, delimiter: str | None, options: ParsingOptions) -> Layout:
    """The best reading of `text`, the first lines of a file."""
    candidates = delimiter or [each for each in _DELIMITERS if each in text] or ","
    layouts = [_layout(text, each, options) for each in candidates]
    if not delimiter:
        rare = (_layout(text, each, options) for each in _RARE_DELIMITERS if each in text)
        layouts += [layout for layout in rare if _is_even(layout)]
    if delimiter or (len(layouts) == 1 and layouts[0].width > 1):
        return layouts[0]
    if tables := [layout for layout in layouts if layout.width > 1]:
        return max(tables, key=Layout.merit)
    # One column. A delimiter that splits most rows, but not the header, must not go unnoticed.
    for layout in layouts:
        split = [row for row in layout.table if len(row.cells) > 1]
        if layout.delimiter != "," and all(_is_one_value(row.cells) for row in split):
            continue
        if 2 * sum(layout.fits()) < len(layout.table) and not options.columns:
            return layout
    return _layout(text, ",", options)


def _is_even(layout: Layout) -> bool:
    fits = layout.fits()
    return (
        layout.width > 1
        and len(fits) > 1
        and all(fits)
        and not any(any(row.cells) for row in layout.sample[: layout.top])
    )


def with_spaced_delimiter(text: str, layout: Layout, options: ParsingOptions) -> Layout:
    """In `id, name` above `1, Ann` the space belongs to the delimiter, if all unquoted cells have it."""
    delimiter, header = layout.delimiter, layout.sample[layout.top]
    if (
        options.delimiter
        or delimiter not in ",;"
        or layout.width < 2
        or not header.cells[1:2]
        or header.cells[1][:1] != " "
    ):
        return layout
    table = text[header.start : layout.sample[-1].end]
    bare = re.search(rf"{delimiter}(?![ \r\n{delimiter}])", re.sub(r'"[^"]*"', " ", table))
    aligned = delimiter + "  " in text[header.start : header.end]
    return layout if bare or aligned else _layout(text, delimiter + " ", options)


def _layout(text: str, delimiter: str, options: ParsingOptions) -> Layout:
    sample = []
    wanted = LOOKAHEAD
    for record in records(text, delimiter):
        sample.append(record)
        wanted -= any(record.cells)
        if not wanted:
            break
    rows = [record.cells for record in sample]
    if options.columns:
        return Layout(delimiter, sample, first_filled(rows), len(options.columns))
    top = first_filled(rows)
    if options.skip_lines is None and not _heads_one_column(rows, top):
        top = find_header(rows)
    return Layout(delimiter, sample, top, len(rows[top]) if top < len(rows) else 0)


def _heads_one_column(rows: list[list[str]], top: int) -> bool:
    """Whether a lone cell is no title, but the name of a column whose values hold the delimiter."""
    if top + 1 >= len(rows) or len(rows[top]) > 1 or len(rows[top + 1]) < 2:
        return False
    if _is_one_value(rows[top + 1]):
        return True
    return bool(_COLUMN_NAME.fullmatch(rows[top][0])) and is_all_words(rows, top + 1)


def _is_one_value(cells: list[str]) -> bool:
    """Whether these are the pieces of a URL or of a sentence."""
    if _URL.match(cells[0]):
        return not any(map(_URL.match, cells[1:]))
    return all(cell.startswith(" ") for cell in cells[1:]) and cells[-1].endswith((".", "!"))
