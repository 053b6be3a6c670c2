"""Concatenating objects on the server, in stages where they are more than one request takes."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import TYPE_CHECKING

from bucketline.core import deadline
from bucketline.core.errors import BucketlineError, InvalidRequest, NotFound, PermissionDenied, Stopped, UsageError
from bucketline.core.operation import operation
from bucketline.core.pools import Pool
from bucketline.core.results import Result
from bucketline.objects.content import ChunkReader, Chunks, content_of
from bucketline.objects.content_types import content_type_of
from bucketline.objects.if_exists import IfExists, Write, WriteIntent, Writer, holds
from bucketline.objects.options import ComposeOptions
from bucketline.storage.address import STATE_FOLDER, Address, resolve
from bucketline.storage.crc import joined_checksum
from bucketline.storage.store import ABSENT, Attributes, ObjectInfo, Store, find, objects_under
from bucketline.storage.transfer import discard, is_gcs

if TYPE_CHECKING:
    from bucketline.storage.gcs import GcsStore

PARTS_A_REQUEST = 32
WORKERS = 32
ABANDONED_AFTER = timedelta(days=1)
CLEAN_UP_SECONDS = 3
"""How long intermediates are still removed after the deadline has passed."""

log = logging.getLogger(__name__)


class ComposeResult(Result):
    destination: str
    source_count: int
    size_bytes: int
    generation: int
    etag: str | None = None


@operation(ComposeOptions)
def compose(options: ComposeOptions) -> ComposeResult:
    """Concatenate `sources` into `dest` without downloading them. The sources stay."""
    sources, dest = _locations(options)
    with Pool(WORKERS) as pool:
        groups = pool.in_order(lambda source: _parts_of(source, dest, options.if_exists), sources)
        parts = list(chain.from_iterable(groups))
    store, intent = dest.store, options.intent or WriteIntent.new()
    attributes = _attributes(parts, dest, options)

    def checksum() -> str:
        return joined_checksum(store, parts)

    def has_content(info: ObjectInfo) -> bool:
        return holds(store, info, sum(part.size for part in parts), checksum)

    with _staged(dest, parts, attributes) as pieces:

        def attempt(key: str, generation: int) -> ObjectInfo:
            if generation != ABSENT and any(part.key == key and part.generation != generation for part in parts):
                raise NotFound(f"{dest.url} changed while it was being appended to, so it was left alone. Run again.")
            if is_gcs(store):
                return store.compose(
                    pieces, key, if_generation=generation, attributes=attributes, write_id=intent.write_id
                )
            with closing(_joined(store, pieces)) as chunks:
                return store.put(key, ChunkReader(chunks), if_generation=generation)

        write = Write(intent, attempt, has_content, first_try=options.intent is None)
        written = Writer(store, options.if_exists).write(dest.key, write)
    if written.outcome == "ignored":
        log.info("%s already exists, and was left as it is.", dest.url)
    info = written.info or dest.stat()
    return ComposeResult(
        destination=info.key, source_count=len(parts), size_bytes=info.size, generation=info.generation, etag=info.etag
    )


def _locations(options: ComposeOptions) -> tuple[list[Address], Address]:
    if not (places := options.parts()):
        raise UsageError("There is nothing to compose. Give at least one source.")
    dest = resolve(options.dest, options, beside=places[0])
    if dest.is_folder:
        raise UsageError(f"{dest.url} is a folder, and compose writes one object. Add the object's name.")
    sources = [resolve(place, options, beside=options.dest) for place in places]
    if stranger := next((source for source in sources if not source.shares_namespace(dest)), None):
        raise UsageError(f"{stranger.url} and {dest.url} are not in one bucket, which compose needs. Copy it first.")
    return [source.as_literal() if options.literal else source for source in sources], dest


def _parts_of(source: Address, dest: Address, if_exists: IfExists) -> list[ObjectInfo]:
    if not (source.is_folder or source.is_pattern):
        return [source.stat()]
    # An earlier result that is taken for a part would double the data.
    if if_exists in ("version", "timestamp") and source.pattern().matches(f"{dest.key}.1"):
        raise UsageError(f"{source.url} also matches the versions of {dest.url}. Compose into another folder.")
    if parts := [info for info in source.files() if info.key != dest.key]:
        return parts
    raise NotFound(f"No object matches {source.url}, so nothing was composed. Check the pattern.")


def _attributes(parts: Sequence[ObjectInfo], dest: Address, options: ComposeOptions) -> Attributes:
    encodings = {part.content_encoding: part for part in parts if part.size}
    if len(encodings) > 1:
        one, other, *_ = (dest.store.url(part.key) for part in encodings.values())
        raise InvalidRequest(
            f"{one} and {other} differ in Content-Encoding, so their concatenation could not be read. "
            "Compose parts of one encoding."
        )
    types = {part.content_type for part in parts}
    keys = (part.kms_key_name for part in parts)
    return Attributes(
        content_type=options.content_type or (types.pop() if len(types) == 1 else None) or content_type_of(dest.key),
        content_encoding=next(iter(encodings), None),
        kms_key_name=next(filter(None, keys), None),  # Encrypted data must not come out from under its key.
        metadata=options.metadata,
    )


def _joined(store: Store, parts: Sequence[ObjectInfo]) -> Chunks:
    for part in parts:
        yield from content_of(store, part)


@contextmanager
def _staged(dest: Address, parts: Sequence[ObjectInfo], attributes: Attributes) -> Iterator[Sequence[ObjectInfo]]:
    """The same bytes in few enough objects for one request."""
    store = dest.store
    if not is_gcs(store) or len(parts) <= PARTS_A_REQUEST:
        yield parts
        return
    folder, slash, _ = dest.key.rpartition("/")
    stages = f"{folder}{slash}{STATE_FOLDER}compose/"
    _remove_abandoned(store, stages)
    stage = _Stage(store, f"{stages}{uuid.uuid4().hex}/", attributes)
    try:
        while len(parts) > PARTS_A_REQUEST:
            groups = (parts[start : start + PARTS_A_REQUEST] for start in range(0, len(parts), PARTS_A_REQUEST))
            with Pool(WORKERS) as pool:
                parts = list(pool.in_order(stage.join, groups))
        yield parts
    finally:
        stage.clear()


def _remove_abandoned(store: Store, stages: str) -> None:
    """What killed runs left. Parts are pinned, so a run that is merely this slow fails rather than write less."""
    cutoff = datetime.now(UTC) - ABANDONED_AFTER
    with suppress(PermissionDenied), Pool(WORKERS) as pool:
        abandoned = (info for info in objects_under(store, stages) if info.created < cutoff)
        pool.each(lambda info: discard(store, info), abandoned)


class _Stage:
    """Intermediates live under the state folder, where no pattern or load takes them for data."""

    def __init__(self, store: "GcsStore", folder: str, attributes: Attributes) -> None:
        self._store = store
        self._folder = folder
        self._attributes = attributes
        self._made: dict[str, ObjectInfo | None] = {}

    def join(self, group: Sequence[ObjectInfo]) -> ObjectInfo:
        if len(group) == 1:
            return group[0]
        key = self._folder + uuid.uuid4().hex
        self._made[key] = None  # It may come to exist even if the request seems to fail.
        self._made[key] = info = self._store.compose(group, key, if_generation=ABSENT, attributes=self._attributes)
        return info

    def clear(self) -> None:
        try:
            try:
                self._remove_all()
            except Stopped:
                with deadline.within(CLEAN_UP_SECONDS, detached=True):
                    self._remove_all()
        except BucketlineError as error:
            log.warning("Intermediates remain under %s; delete them. %s", self._store.url(self._folder), error)

    def _remove_all(self) -> None:
        with Pool(WORKERS) as pool:
            for key in pool.as_finished(self._remove, list(self._made)):
                del self._made[key]

    def _remove(self, key: str) -> str:
        if info := self._made[key] or find(self._store, key):
            discard(self._store, info)
        return key
