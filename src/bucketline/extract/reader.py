"""From a file's stored bytes to batches of records: unwrap, detect, parse, transform."""

import codecs
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, BinaryIO, Protocol, Self

from bucketline.core.errors import BadData
from bucketline.extract.new_columns import KnownColumns
from bucketline.extract.options import ReadingOptions
from bucketline.extract.withholding import withheld
from bucketline.formats.base import Findings, Format, InputFile
from bucketline.formats.built_in import Xlsx
from bucketline.formats.content import CHUNK, Chunks, Content
from bucketline.formats.limits import MOST_LAYERS, PastLimit, check_expanded_size
from bucketline.formats.sniff import detection
from bucketline.records.batch import Batch, Origin, RejectedRow, TableBatch
from bucketline.records.quoting import WITHHELD
from bucketline.transforms.base import FileContext, Transform, apply_all
from bucketline.transforms.chain import file_transforms, member_transforms
from bucketline.transforms.field_use import FieldUse

if TYPE_CHECKING:
    from zipfile import ZipInfo

    from bucketline.formats.compression.pgp import Keyring

# How far to read on after a parser's error, looking for damage that would explain it.
_SEARCH_FOR_DAMAGE = 64 << 20


Parse = Callable[[Callable[[RejectedRow], None]], Iterator[Batch]]
"""Gives batches, and passes the rows that it cannot read to its argument."""


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


class Reader:
    """Reads any number of files, on any number of threads. Close it to remove the PGP key."""

    def __init__(self, options: ReadingOptions, *, offers_bad_rows: bool = True, transforms: bool = True) -> None:
        """Without `transforms`, records come as the file has them. Messages still withhold what a mapping hides."""
        self.options = options
        self.known_columns = KnownColumns(options)
        self._use = options.field_use()
        self._transforms: tuple[list[Transform], list[Transform]] | None = None if transforms else ([], [])
        self._offers_bad_rows = offers_bad_rows
        self._keyring: Keyring | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._keyring is not None:
                self._keyring.close()
                self._keyring = None
            self._transforms = None

    def read(
        self,
        stream: Readable,
        name: str,
        *,
        origin: Origin | None = None,
        findings: Findings | None = None,
        on_bad_row: Callable[[RejectedRow], object] | None = None,
    ) -> Generator[Batch, None, None]:
        """The records in `stream`. They can be trusted only once the last batch has come without an error.

        Without `on_bad_row`, the first bad row raises BadData.
        """
        stored = Content(iter(lambda: stream.read(CHUNK) or b"", b""))
        findings = findings or Findings()
        file = self._file(stored, origin or Origin(name, 0), findings, on_bad_row)
        yield from self._finished(file, file.batches(stored, name, 0))
        if not file.has_rows and not findings.is_explained:
            findings.notes.append("The file holds no records.")

    def read_parsed(
        self, parse: Parse, *, origin: Origin, findings: Findings, on_bad_row: Callable[[RejectedRow], object] | None
    ) -> Iterator[Batch]:
        """As `read`, for the messages of a stream, which are records already."""
        file = self._file(Content(iter(())), origin, findings, on_bad_row)
        file.context.row_word = "Offset"
        return self._finished(file, file.transformed(parse(file.reject_unread)))

    def _file(
        self, stored: Content, origin: Origin, findings: Findings, on_bad_row: Callable[[RejectedRow], object] | None
    ) -> "_File":
        each_member, _ = self._made_transforms()
        return _File(
            self.options,
            each_member,
            self._use,
            self._decrypt,
            stored,
            origin,
            findings,
            on_bad_row,
            self._offers_bad_rows,
        )

    def _finished(self, file: "_File", batches: Generator[Batch, None, None]) -> Generator[Batch, None, None]:
        _, whole_file = self._made_transforms()
        with closing(file), closing(withheld(batches) if self._use.withholds_values else batches) as mapped:
            yield from apply_all(whole_file, mapped, file.context)
        file.findings.filtered = max(file.findings.filtered, 0)

    def _made_transforms(self) -> tuple[list[Transform], list[Transform]]:
        """Made when the first file needs them, so that a run without new files stays light."""
        with self._lock:
            self._transforms = self._transforms or (member_transforms(self.options), file_transforms(self.options))
            return self._transforms

    def _decrypt(self, stream: BinaryIO) -> Chunks:
        from bucketline.formats.compression.pgp import Keyring

        with self._lock:
            keyring = self._keyring = self._keyring or Keyring(self.options)
        return keyring.decrypt(stream)


@dataclass
class _File:
    """One stored file, on its way through its layers."""

    options: ReadingOptions
    transforms: list[Transform]
    use: FieldUse
    decrypt: Callable[[BinaryIO], Chunks]
    stored: Content
    origin: Origin
    findings: Findings
    on_bad_row: Callable[[RejectedRow], object] | None
    offers_bad_rows: bool
    has_rows: bool = False

    def __post_init__(self) -> None:
        self._expanded = [0] * MOST_LAYERS
        self.context = FileContext(self.origin, self.reject, self.findings, Format.row_word)

    def close(self) -> None:
        """The context refers back to the file, so its bytes would otherwise wait for the garbage collector."""
        del self.context

    def reject(self, bad: RejectedRow) -> None:
        self.has_rows = True
        if self.on_bad_row is None:
            raise _BadRowError(f"{self.context.place(bad.row)}: {bad.reason}")
        self.on_bad_row(replace(bad, reason=self.context.in_member() + bad.reason))

    def reject_unread(self, bad: RejectedRow) -> None:
        """For a row that could not be taken apart, and so cannot be rid of the values that the mapping hides."""
        is_harmless = not self.use.withholds_values or self.use.shows_all(self.findings.header)
        self.reject(bad if is_harmless else replace(bad, raw=WITHHELD))

    def batches(self, content: Content, name: str, depth: int) -> Generator[Batch, None, None]:
        is_stated = self.options.format is not None
        source = InputFile(
            content.buffered(), name, self.options, self.findings, self.reject_unread, content.head, is_stated
        )
        source.offers_bad_rows = self.offers_bad_rows
        source.sets_rows_aside = self.on_bad_row is not None and not self.findings.is_preview
        with closing(source):
            try:
                if content.head:
                    yield from self._unwrap(source, depth)
            except PastLimit:
                raise
            except BadData:
                # Bytes that were altered on the way fail to parse before their checksum is reached.
                content.drain(_SEARCH_FOR_DAMAGE)
                raise
            content.drain()

    def _unwrap(self, source: InputFile, depth: int) -> Iterator[Batch]:
        wrapper = detection.wrapper(source.head)
        if wrapper is None:
            return self._parse(source, detection.detect(source, self.options.format))
        if depth == MOST_LAYERS:
            raise PastLimit(f"The file is wrapped more than {MOST_LAYERS} times. Unpack it first.")
        if wrapper == "zip":
            whole = detection.zipped_format(source, self.options.format)
            return self._parse(source, whole) if whole else self._unzip(source, depth)
        self._note_layer(wrapper, depth)
        if wrapper == "pgp":
            if source.head.startswith(codecs.BOM_UTF8):
                source.stream.read(len(codecs.BOM_UTF8))
            return self._inside(self.decrypt(source.stream), source.name, depth)
        from bucketline.formats.compression.gzip import gunzip

        return self._inside(gunzip(source.stream), source.name, depth)

    def _note_layer(self, wrapper: str, depth: int) -> None:
        if len(self.findings.layers) == depth:
            self.findings.layers.append(wrapper)

    def _parse(self, source: InputFile, format: type[Format]) -> Iterator[Batch]:
        self.findings.format, self.context.row_word, self.findings.header = format.name, format.row_word, []
        batches = format().parse(source)
        if self.origin.implied_row is not None:
            from bucketline.extract.implied_columns import completed  # It needs Arrow.

            batches = completed(batches, self.origin.implied_row)
        # Where several sheets of a workbook are read, each is a member.
        members = groupby(batches, lambda _: self.findings.member) if self.options.sheet else [(None, batches)]
        for _, some in members:
            yield from self.transformed(some)

    def transformed(self, batches: Iterator[Batch]) -> Generator[Batch, None, None]:
        context, member = self.context, self.findings.member
        if member:
            context = replace(context, origin=replace(self.origin, member=member))
        for batch in apply_all(self.transforms, self._noted(filter(len, batches)), context):
            self.has_rows = True
            yield batch

    def _noted(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """A table's columns cost nothing to note. Those of JSON are left to a transform that takes it apart."""
        for batch in batches:
            if isinstance(batch, TableBatch):
                # A header may end in empty cells, which are no columns until a row fills them.
                names = batch.column_names
                self.context.note_columns(filter(set(names).__contains__, self.findings.header or names))
            yield batch

    def _inside(self, chunks: Chunks, name: str, depth: int) -> Iterator[Batch]:
        with closing(self._counted(chunks, depth)) as counted:
            yield from self.batches(Content(counted), name, depth + 1)

    def _counted(self, chunks: Chunks, depth: int) -> Chunks:
        with closing(chunks):
            for chunk in chunks:
                self._expanded[depth] += len(chunk)
                check_expanded_size(self._expanded[depth], self.options, self.stored.size)
                yield chunk

    def _unzip(self, source: InputFile, depth: int) -> Iterator[Batch]:
        from bucketline.formats.compression.members import chosen_members
        from bucketline.formats.compression.zip import is_workbook, members, open_zip, unzip

        def preview(member: "ZipInfo", findings: Findings) -> Iterator[Batch]:
            aside = replace(self, transforms=[], findings=findings, on_bad_row=lambda _: None)
            return aside._member(unzip(archive, member), member.filename, depth)

        with open_zip(source.seekable()) as archive:
            declared = sum(member.file_size for member in archive.infolist())
            check_expanded_size(declared, self.options, self.stored.size)
            if is_workbook(archive):
                if self.options.format not in (None, "xlsx"):
                    raise BadData(f"This is XLSX, not {self.options.format.upper()}. Leave out --format.")
                yield from self._parse(source, Xlsx)
                return
            self._note_layer("zip", depth)
            inside = chosen_members(members(archive), source, preview)
            skipped = 0
            for member in inside:
                chunks = unzip(archive, member)
                skipped += not (yield from self._member(chunks, member.filename, depth))
            if inside and skipped == len(inside):
                detection.no_table("an archive of documents")

    def _member(self, chunks: Chunks, name: str, depth: int) -> Generator[Batch, None, bool]:
        """Gives False for a member that is not data, such as a read-me."""
        outer = self.findings.member
        self.findings.member = f"{outer}/{name}" if outer else name
        notes, kind, first_note = self.findings.notes, self.findings.format, len(self.findings.notes)
        try:
            if detection.is_read_me(name):
                detection.no_table("a read-me")
            yield from self._inside(chunks, name, depth)
        except _BadRowError:
            raise
        except BadData as error:
            if not isinstance(error, detection.NoTable) or detection.is_data_suffix(detection.suffix(name)):
                raise type(error)(f"In {name}: {error}") from error
            notes.append(f"Skipped {name} in the archive, which holds no table.")
            self.findings.format = kind
            return False
        finally:
            self.findings.member = outer
        notes[first_note:] = [f"In {name}: {note}" for note in notes[first_note:]]
        return True


class _BadRowError(BadData):
    """Its message already names the archive member."""
