"""Downloading one object, named exactly or chosen among the matches of a pattern."""

import base64
import io
import logging
import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer

from bucketline.core import progress
from bucketline.core.errors import DiskError, LimitExceeded, NotFound, UsageError
from bucketline.core.operation import operation
from bucketline.core.results import Result, Timestamp
from bucketline.core.retry import rereading
from bucketline.objects import pipes
from bucketline.objects.content import ChunkReader, Chunks, content_of, is_saved_as
from bucketline.objects.content_types import content_type_of
from bucketline.objects.options import GetOptions
from bucketline.objects.selection import as_text, shared_start
from bucketline.storage.connection import AccessOptions
from bucketline.storage.if_exists import IfExists, Write, WriteIntent, Writer
from bucketline.storage.locations import Address, is_state, resolve
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.patterns import by_name
from bucketline.storage.store import objects_under
from bucketline.storage.streams import CHUNK_BYTES

STANDARD_OUTPUT = "-"

SPOOL_MEMORY_BYTES = 8 << 20

log = logging.getLogger(__name__)

# Pydantic's own base64 is the URL-safe kind, which `base64 -d` refuses.
Data = Annotated[bytes, PlainSerializer(lambda data: base64.b64encode(data).decode(), when_used="json")]


class ObjectMetadata(Result):
    object_key: str
    file_name: str
    file_type: str
    size_bytes: int
    content_type: str
    generation: int
    etag: str | None = None
    last_modified: Timestamp | None = None
    updated: Timestamp | None = None
    storage_class: str | None = None
    kms_key_name: str | None = None
    discovery_pattern: str | None = None
    selected_by: Literal["lastModified", "name"] | None = None
    match_count: int | None = None


class GetResult(Result):
    data: Data | None = Field(default=None, repr=False)
    metadata: ObjectMetadata
    path: Path | None = Field(default=None, exclude=True)
    """The file really written. It is not part of the JSON."""


@operation(GetOptions)
def get(options: GetOptions) -> GetResult:
    """Download one object to `file`, or without a file return its bytes as `data`."""
    source = resolve(options.source, options)
    info, metadata = _choose(source, options)
    file = None if options.file is None else str(options.file)
    if file is None:
        return GetResult(data=_read(source, info, options.max_data_size), metadata=metadata)
    if file == STANDARD_OUTPUT or _is_special(file):
        _pour(source, info, file, stream=options.stream)
        return GetResult(metadata=metadata)
    target = resolve(file, AccessOptions())
    if target.is_folder:
        target = target.child(metadata.file_name)
    return GetResult(metadata=metadata, path=_save(source, info, target, options.if_exists))


def _choose(source: Address, options: GetOptions) -> tuple[ObjectInfo, ObjectMetadata]:
    if source.is_folder and not options.regex:
        raise UsageError(f"{source.url} is a folder, and get takes one object. Add * for its newest, or use cp.")
    if not options.regex and (options.literal or not source.is_pattern):
        info = source.stat()
        return info, _describe(info)

    def rank(info: ObjectInfo) -> tuple[Any, ...]:
        return by_name(info.key) if options.pick == "name" else (info.created, by_name(info.key))

    best, count = None, 0
    for info in _matches(source, options):
        count += 1
        best = info if best is None else max(best, info, key=rank)
    if best is None:
        hint = "A regex must match the whole name." if options.regex else "* stays in one folder; ** goes deeper."
        raise NotFound(f"No object matches {source.url}. {hint}")
    metadata = _describe(best)
    metadata.discovery_pattern, metadata.match_count = source.key, count
    metadata.selected_by = "name" if options.pick == "name" else "lastModified"
    return best, metadata


def _matches(source: Address, options: GetOptions) -> Iterator[ObjectInfo]:
    if options.regex:
        prefix, matches = _regex(source)
        candidates = objects_under(source.store, prefix)
    else:
        pattern = source.pattern()
        prefix, matches, candidates = pattern.prefix, pattern.matches, source.candidates()
    limit = options.limit_in(source)
    for seen, info in enumerate(candidates, 1):
        if seen > limit:
            raise LimitExceeded(
                f"More than {limit:,} objects start with {source.store.url(prefix)}, and the right match may be "
                "among the rest. Start the pattern with more fixed text, or raise --discovery-limit."
            )
        if matches(info.key) and not info.is_placeholder and (is_state(prefix) or not is_state(info.key)):
            yield info


def _regex(source: Address) -> tuple[str, Callable[[str], bool]]:
    """The prefix of every match, and the test for one."""
    import re2

    text, settings = source.key[len(source.root) :], re2.Options()
    settings.log_errors = False
    try:
        regex = re2.compile(text, settings)
    except re2.error as mistake:
        cause = os.fsdecode(mistake.args[0])
        raise UsageError(f"{text} is not an RE2 expression: {cause}. RE2 has no look-around.") from None
    try:
        fixed = shared_start([bound.decode(errors="replace") for bound in regex.possiblematchrange(1024)])
    except re2.error:  # It can start with anything.
        fixed = ""
    whole_characters = fixed.partition("\ufffd")[0]
    return source.root + whole_characters, lambda key: bool(regex.fullmatch(as_text(key[len(source.root) :])))


def _describe(info: ObjectInfo) -> ObjectMetadata:
    name = posixpath.basename(info.key)
    return ObjectMetadata(
        object_key=info.key,
        file_name=name,
        file_type=posixpath.splitext(name)[1].removeprefix("."),
        size_bytes=info.size,
        content_type=info.content_type or content_type_of(name),
        generation=info.generation,
        etag=info.etag,
        last_modified=info.created,
        updated=info.updated,
        storage_class=info.storage_class,
        kms_key_name=info.kms_key_name,
    )


def _read(source: Address, info: ObjectInfo, limit: int) -> bytes:
    too_large = LimitExceeded(
        f"{source.store.url(info.key)} holds more than the {limit:,} bytes that are returned as data. "
        "Give a file to write it to, or raise --max-data-size."
    )
    if info.size > limit:
        raise too_large

    def read() -> bytes:
        data = io.BytesIO()
        with closing(content_of(source.store, info)) as chunks:
            for chunk in chunks:
                if data.tell() + len(chunk) > limit:  # Gzip hides its size until it is unpacked.
                    raise too_large
                data.write(chunk)
        return data.getvalue()

    return rereading(read)


def _is_special(file: str) -> bool:
    """A device or pipe, which is written to and cannot be replaced."""
    is_descriptor = file in ("/dev/stdout", "/dev/stderr") or file.startswith("/dev/fd/")
    return is_descriptor or (os.path.exists(file) and not (os.path.isfile(file) or os.path.isdir(file)))


def _pour(source: Address, info: ObjectInfo, file: str, *, stream: bool) -> None:
    def open_pipe() -> io.FileIO:
        return io.FileIO(1, "w", closefd=False) if file == STANDARD_OUTPUT else io.FileIO(file, "a")

    content = content_of(source.store, info) if stream else _verified_first(source, info)
    with pipes.unless_stopped(open_pipe) as pipe, closing(content) as chunks:
        for chunk in chunks:
            pipes.write_all(pipe, chunk)


def _verified_first(source: Address, info: ObjectInfo) -> Chunks:
    """Nothing can be taken back from a pipe, and a checksum is known only at the end."""

    def download() -> None:
        spool.seek(0)
        spool.truncate()
        with closing(content_of(source.store, info)) as chunks:
            for chunk in chunks:
                spool.write(chunk)
        spool.seek(0)

    try:
        with tempfile.SpooledTemporaryFile(SPOOL_MEMORY_BYTES) as spool:
            rereading(download)
            yield from iter(lambda: spool.read(CHUNK_BYTES), b"")
    except OSError as error:
        raise DiskError(
            f"Cannot keep {source.store.url(info.key)} in a temporary file until it is verified: {error.strerror}. "
            "Set TMPDIR to a folder with more room, or pass --stream."
        ) from None


def _save(source: Address, info: ObjectInfo, target: Address, if_exists: IfExists) -> Path:
    def download(key: str, generation: int) -> ObjectInfo:
        with closing(_shown(source, info, target.key)) as chunks:
            return target.store.put(key, ChunkReader(chunks), if_generation=generation)

    write = Write(
        WriteIntent.new(),
        attempt=lambda key, generation: rereading(lambda: download(key, generation)),
        has_content=lambda file: is_saved_as(source.store, info, target.store, file),
        first_try=True,
    )
    written = Writer(target.store, if_exists).write(target.key, write)
    if written.outcome == "ignored":
        log.info("%s already exists, and was left as it is.", written.key)
    return Path(written.key)


def _shown(source: Address, info: ObjectInfo, file_name: str) -> Chunks:
    size = None if info.content_encoding == "gzip" else info.size
    with (
        progress.tracking(source.store.url(info.key), size=size) as advance,
        closing(content_of(source.store, info, file_name=file_name)) as chunks,
    ):
        for chunk in chunks:
            advance(size=len(chunk))
            yield chunk
