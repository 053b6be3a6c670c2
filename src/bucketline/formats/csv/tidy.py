"""The cheap way through a small CSV file that can be split in one way only, and starts with its header."""

from operator import attrgetter

from bucketline.formats.base import InputFile
from bucketline.formats.content import CTRL_Z
from bucketline.formats.delimited import Dialect, even_rows
from bucketline.formats.sniff.dialect import sole_delimiter
from bucketline.formats.sniff.header import find_header
from bucketline.formats.sniff.shapes import LOOKAHEAD, Row, Rows
from bucketline.formats.table_top import read_top

SMALL = 8 << 10
"""Up to this many bytes, Arrow is not worth its start."""

_stated = attrgetter("encoding", "delimiter", "quote", "escape", "comment", "skip_lines", "header_rows", "columns")


def read_tidy(source: InputFile) -> tuple[list[str], list[Row]] | None:
    """The names and the rows below them. None, with nothing read or reported, if the file needs a closer look."""
    options, findings = source.options, source.findings
    is_stated = options.strict_csv or any(value is not None for value in _stated(options))
    if is_stated or len(source.head) >= min(SMALL, options.max_record_size // 4):
        return None
    try:
        text = source.head.rstrip(CTRL_Z).decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        return None
    if not (delimiter := sole_delimiter(text)) or not (rows := even_rows(text, delimiter)) or len(rows[0]) < 2:
        return None
    names, *records = rows
    if not (names[1][:1].isalpha() and names[-1].strip() and all(row[0] and row[-1] != names[-1] for row in records)):
        return None
    head = Rows(rows[:LOOKAHEAD], range(1, len(rows) + 1)[:LOOKAHEAD], "line")
    if not records or (header := find_header(head, options)).top or header.unsure:
        return None
    findings.dialect["delimiter"] = delimiter
    findings.reading |= Dialect(delimiter).options()
    return read_top(head, header, source).names, records
