"""Telling a table from plain text, or from an error message that was saved in its place."""

import re

from bucketline.core.errors import BadData
from bucketline.formats.built_in import Csv
from bucketline.formats.csv.dialect import Layout
from bucketline.formats.sniff.detection import SAVED_ERROR, no_table, suffix

_ERROR_TEXT = (
    r"(?i)\W*(?:(?:http\S* )?[45]\d\d\b[ :-]+[a-z]|(?:fatal |http )?(?:error|exception)(?: code)?(?::| \d))"
    r"|.*\b(?:(?:access|permission) (?:is )?denied|forbidden|unauthori[sz]ed|not authori[sz]ed|went wrong"
    r"|(?:page|file|report|resource) not found|^not found|server error|bad (?:gateway|request)|service unavailable"
    r"|too many requests|limit exceeded|timed out|gateway time-?out|(?:session|token|link) (?:has )?expired"
    r"|invalid (?:api key|token|credentials)|(?:login|authentication|export) (?:failed|required)|error occurred)\b"
)
_MOST_ERROR_LINES = 5


class UnclearText(BadData):
    """The file is not laid out like a table, but holds no sentences either, so it must not be passed over."""


def require_table(layout: Layout, name: str) -> None:
    """Any text parses as CSV, so check that this text is laid out like a table."""
    header = layout.sample[layout.top].cells
    extension = suffix(name)
    sentence = layout.delimiter in ",;" and all(cell[:1] in ("", " ") for cell in header[1:])
    if layout.width > 1 and not sentence:
        return
    first = layout.delimiter.join(header)[:200]
    if _may_be_an_error(layout) and re.match(_ERROR_TEXT, first):
        no_table(f"an error message ({first[:60]!r})", SAVED_ERROR)
    if not (
        _reads_like_sentences(layout, extension)
        if layout.width > 1
        else _is_no_column(first.strip(), layout, extension)
    ):
        return
    remedy = "If it is CSV after all, pass --format csv."
    if (
        _may_be_data(extension)
        and _words_per_line(layout) <= 3
        and len(layout.table) > 1
        and not first.endswith((".", "!"))
    ):
        raise UnclearText(f"This looks like plain text, and holds no table. {remedy}")
    no_table("plain text", remedy)


def _may_be_an_error(layout: Layout) -> bool:
    """A message is short, and does not go on in single words as a column named `Forbidden` does."""
    if layout.width > 1:
        return len(layout.table) == 1
    below = layout.table[1:]
    is_column = len(below) > 1 and all(record.cells[0].isalnum() for record in below)
    return len(layout.table) <= _MOST_ERROR_LINES and not is_column


def _may_be_data(extension: str) -> bool:
    return extension in ("", "txt", "dat") or extension.isdigit()


def _words_per_line(layout: Layout) -> float:
    return sum(len(cell.split()) for record in layout.table for cell in record.cells) / len(layout.table)


def _reads_like_sentences(layout: Layout, extension: str) -> bool:
    header = layout.sample[layout.top].cells
    if header[-1].endswith((".", "!")) and sum(len(cell.split()) for cell in header) >= 2 * layout.width:
        return True
    if extension in Csv.suffixes:
        return False
    return not all(layout.fits()) or _words_per_line(layout) > 4 * layout.width


def _is_no_column(header: str, layout: Layout, extension: str) -> bool:
    words = len(header.split())
    sentence = words > 2 and header.endswith((".", "!"))
    if extension in Csv.suffixes:
        return sentence or (words > 8 and not header.endswith(("?", ")")))
    if not _may_be_data(extension):
        return True
    label = re.fullmatch(r"\w[\w ./()%#-]*", header) and words <= 4
    return sentence or not label or len(layout.table) < 2 or _words_per_line(layout) > 4 or not all(layout.fits())
