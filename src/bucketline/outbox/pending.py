"""A write as it enters the outbox, and as it leaves."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from bucketline.core.errors import StateError
from bucketline.storage.if_exists import IfExists, WriteIntent
from bucketline.storage.object_info import Attributes, ObjectInfo

Rule = IfExists | Literal["unique"]
"""`unique` is for a name that nobody else can have chosen, and so needs no rule."""


@dataclass(slots=True)
class PendingWrite:
    key: str
    content: Sequence[bytes] | Path
    """Pieces in memory, or a file in the outbox."""
    size: int
    rule: Rule
    intent: WriteIntent
    attributes: Attributes
    records: int = 1
    is_new: bool = True
    """The intent has never been attempted."""
    draft: "Draft | None" = None
    """The start of this content, which was saved earlier and which this write replaces."""
    rows: Sequence[Sequence[int]] = ()
    """The numbers of its records in the input, in runs. They are not stored."""
    as_of: int | None = None
    """If set, an object that was written after this time, in milliseconds, is not replaced."""

    def open(self) -> BinaryIO:
        if not isinstance(self.content, Path):
            if len(whole := b"".join(self.content)) == self.size:
                return io.BytesIO(whole)
        elif self.content.is_file() and self.content.stat().st_size == self.size:
            return self.content.open("rb")
        raise StateError(f"The content of {self.key} is missing or damaged in the outbox. Write it again.")


@dataclass(slots=True, eq=False)
class Draft:
    """A batch that is still growing, as far as it is on the disk. It is delivered only if its writer ends first."""

    heading: PendingWrite
    """All but the content."""
    is_sealed: bool = False
    entry: int | None = None
    size: int = 0
    records: int = 0


@dataclass(slots=True)
class Piece:
    """The next records of a draft."""

    draft: Draft
    content: bytes
    records: int

    @property
    def size(self) -> int:
        return len(self.content)


@dataclass(slots=True, eq=False)
class Entry:
    id: int
    pending: PendingWrite
    is_own: bool
    """Added by the writer that now holds it, and not left by an earlier one."""
    is_elsewhere: bool = False
    """For another destination than this writer's, so that its refusal does not fail this writer."""


def created_millis(info: ObjectInfo) -> int:
    return int(info.created.timestamp() * 1000)
