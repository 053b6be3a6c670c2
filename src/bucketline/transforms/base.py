"""What a transform implements, and what it knows of the file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from bucketline.records.batch import BadRow, Batch, Origin


@dataclass(frozen=True)
class FileContext:
    origin: Origin
    reject: Callable[[BadRow], None]
    """Takes a row that is left out. It raises, unless the user sets bad rows aside."""


class Transform(Protocol):
    """One instance serves many files on many threads, so what it learns of a file stays inside `apply`."""

    def apply(self, batches: Iterator[Batch], file: FileContext) -> Iterator[Batch]:
        """Change the records of one file, or of one member of an archive. No batch, in or out, is empty.

        Records keep their row numbers. Raise BadData if the whole file is at fault.
        """


def apply_all(transforms: Iterable[Transform], batches: Iterator[Batch], file: FileContext) -> Iterator[Batch]:
    for transform in transforms:
        batches = transform.apply(batches, file)
    return batches
