"""What a transform implements, and what it knows of the file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

from bucketline.formats.base import Findings
from bucketline.records.batch import Batch, Origin, RejectedRow

MOST_COLUMNS_NOTED = 10_000


@dataclass
class FileContext:
    origin: Origin
    reject: Callable[[RejectedRow], None]
    """Takes a row that is left out. It raises, unless the user sets bad rows aside."""
    findings: Findings = field(default_factory=Findings)
    row_word: str = "Row"
    """What the row numbers count."""

    def in_member(self) -> str:
        return f"In {self.findings.member}: " if self.findings.member else ""

    def place(self, row: int) -> str:
        """A row as a message starts with it."""
        return f"{self.in_member()}{self.row_word} {row}"

    def note_columns(self, names: Iterable[str]) -> None:
        columns = self.findings.columns
        columns.update(dict.fromkeys(islice(names, MOST_COLUMNS_NOTED)))
        while len(columns) > MOST_COLUMNS_NOTED:
            columns.popitem()


class Transform(Protocol):
    """One instance serves many files on many threads, so what it learns of a file stays inside `apply`."""

    def apply(self, batches: Iterator[Batch], file: FileContext) -> Iterator[Batch]:
        """Change the records of one file, or of one member of an archive. No batch, in or out, is empty.

        Records keep their row numbers, or else `file.row_word` says what the new ones count.
        Raise BadData if the whole file is at fault.
        """


def apply_all(transforms: Iterable[Transform], batches: Iterator[Batch], file: FileContext) -> Iterator[Batch]:
    for transform in transforms:
        batches = transform.apply(batches, file)
    return batches
