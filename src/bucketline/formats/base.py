"""What a parser is given, and what it reports back."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from bucketline.formats.options import ParsingOptions
from bucketline.records.bad_rows import refuse
from bucketline.records.batch import BadRow

_SPOOL_IN_MEMORY = 8 << 20


@dataclass
class Findings:
    """Filled in while a file is read. `notes` are sentences that the run must show to the user."""

    layers: list[str] = field(default_factory=list)
    format: str | None = None
    member: str | None = None
    """The path, inside its archives, of the member that is being read."""
    dialect: dict[str, str] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)
    """The column names of a CSV file or a sheet, which no batch shows if it has no rows."""
    notes: list[str] = field(default_factory=list)


@dataclass
class InputFile:
    """One file's content: decrypted, decompressed and forward-only. `head` is a copy of its first bytes."""

    stream: BinaryIO
    name: str
    options: ParsingOptions
    findings: Findings
    reject: Callable[[BadRow], None] = refuse
    head: bytes = b""
    _copy: BinaryIO | None = field(default=None, init=False)

    def seekable(self) -> BinaryIO:
        """All of the content, rewound. Use it instead of `stream`; it is closed with the source."""
        if self._copy is None:
            self._copy = cast(BinaryIO, SpooledTemporaryFile(_SPOOL_IN_MEMORY))  # noqa: SIM115
            shutil.copyfileobj(self.stream, self._copy, 1 << 20)
        self._copy.seek(0)
        return self._copy

    def close(self) -> None:
        if self._copy is not None:
            self._copy.close()
