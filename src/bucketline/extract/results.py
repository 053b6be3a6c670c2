"""What became of one file."""

import logging
from typing import Any

from bucketline.core.errors import BucketlineError, failure_log
from bucketline.core.results import Failure, Result
from bucketline.ledger.entries import Span

log = logging.getLogger(__name__)


class FileResult(Result):
    location: str
    generation: int
    records: int | None = None
    bad_rows: int | None = None
    error: Failure | None = None
    notes: list[str] | None = None
    end_offset: int | None = None
    """For a segment of a stream's partition, the offset after its last. Its generation is its first."""
    tombstones: int | None = None

    @classmethod
    def failed(cls, location: str, generation: int, error: BucketlineError) -> "FileResult":
        return cls(location=location, generation=generation, error=Failure.of(error))

    def compact(self) -> "FileResult":
        """An equal one for a long list, in less than half the memory: it shares the names of its fields."""
        result, values = self.model_construct(_EVERY_FIELD, **vars(self)), _Values()
        for name, value in vars(self).items():
            setattr(values, name, value)
        object.__setattr__(result, "__dict__", vars(values))
        return result


class _Values:
    """Python keeps one copy of the keys for the dictionaries of a plain class's instances, but not for a model's."""


_EVERY_FIELD = set(FileResult.model_fields)  # An assignment adds nothing to it, so it is safe to share.


def offsets_of(span: Span | None) -> dict[str, Any]:
    """The fields of a FileResult that only a segment has."""
    return {"end_offset": span.end, "tombstones": span.tombstones or None} if span else {}


def announce(file: FileResult) -> None:
    """Tell the user what there is to say about one file."""
    for note in file.notes or ():
        log.info("%s: %s", file.location, note)
    if file.error:
        failure_log.error("%s", file.error.message)
