"""Runs of records on their way from a parser to an output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, TypeAlias

import msgspec

if TYPE_CHECKING:
    import pyarrow as pa

    from bucketline.records.json_parser import JsonParser, Parsed


@dataclass(frozen=True)
class Origin:
    """The file that records come from, and the member if it is an archive."""

    location: str
    generation: int
    member: str | None = None
    is_segment: bool = False
    """It is a part of a stream, which may be as short as one message, and which nobody can mend and send again."""
    implied_row: "pa.Table | None" = field(default=None, compare=False)
    """That of its ObjectInfo."""


@dataclass(frozen=True)
class RejectedRow:
    row: int
    reason: str
    raw: str


@dataclass(eq=False)
class TableBatch:
    """Records as columns with unique names. `rows` holds each record's number in its file."""

    table: "pa.Table"
    rows: Sequence[int]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def nbytes(self) -> int:
        return int(self.table.nbytes)

    @property
    def column_names(self) -> list[str]:
        return list(self.table.column_names)

    def slice(self, start: int, count: int) -> "TableBatch":
        return TableBatch(self.table.slice(start, count), self.rows[start : start + count])

    def take(self, indices: Sequence[int]) -> "TableBatch":
        table = self.table.take(list(indices)) if indices else self.table.slice(0, 0)
        return TableBatch(table, [self.rows[index] for index in indices])

    def to_ndjson(self) -> bytes | memoryview:
        # Imported here so that JSON passing through never loads Arrow.
        from bucketline.records.ndjson_encoder import encode

        return encode(self.table)


class TextRows(TableBatch):
    """Rows of text that become columns only if asked to. For a small file, Arrow would cost more than all the rest."""

    def __init__(self, names: list[str], cells: list[list[str]], rows: Sequence[int]) -> None:
        self._names = names
        self._cells = cells
        self.rows = rows

    @cached_property
    def table(self) -> "pa.Table":
        from bucketline.records.arrow.text_columns import text_table

        return text_table(self._names, self._cells)

    @cached_property
    def nbytes(self) -> int:
        return sum(len("".join(row)) + 4 * len(row) for row in self._cells)

    @property
    def column_names(self) -> list[str]:
        return self._names

    def to_ndjson(self) -> bytes:
        return msgspec.json.Encoder().encode_lines(map(dict, map(zip, repeat(self._names), self._cells)))


@dataclass(eq=False)
class JsonBatch:
    """Records as UTF-8 JSON values without line ends. `rows` holds each record's number in its file."""

    lines: list[bytes]
    rows: Sequence[int]

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.lines)) + len(self.lines)

    def slice(self, start: int, count: int) -> "JsonBatch":
        return JsonBatch(self.lines[start : start + count], self.rows[start : start + count])

    def take(self, indices: Sequence[int]) -> "JsonBatch":
        return JsonBatch([self.lines[index] for index in indices], [self.rows[index] for index in indices])

    def to_ndjson(self) -> bytes | memoryview:
        return b"\n".join([*self.lines, b""])


@dataclass
class ParseAhead:
    """How a destination that takes columns asks a file's reader to parse the blocks to come."""

    parser: "JsonParser | None" = None


class JsonBlock(JsonBatch):
    """Whole lines as their file has them, which are cut apart only if asked to."""

    def __init__(self, text: bytes, rows: Sequence[int], ahead: ParseAhead | None = None) -> None:
        self.text = text
        self.rows = rows
        self.ahead = ahead or ParseAhead()
        self.parsed: Parsed | None = None

    @cached_property
    def lines(self) -> list[bytes]:  # type: ignore[override]
        return self.text.splitlines()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        return len(self.text)

    def to_ndjson(self) -> bytes | memoryview:
        return super().to_ndjson() if b"\r" in self.text else self.text


Batch: TypeAlias = TableBatch | JsonBatch
