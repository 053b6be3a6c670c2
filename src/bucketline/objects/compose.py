"""Concatenating objects on the server."""

import logging
from collections.abc import Sequence
from contextlib import closing
from itertools import chain

from bucketline.core.errors import InvalidRequest, NotFound, UsageError
from bucketline.core.operation import operation
from bucketline.core.pools import Pool
from bucketline.core.results import Result
from bucketline.objects.content import ChunkReader, Chunks, stored
from bucketline.objects.content_types import content_type_of
from bucketline.objects.intermediates import WORKERS, staged
from bucketline.objects.options import ComposeOptions
from bucketline.storage.crc import joined_checksum
from bucketline.storage.if_exists import Write, WriteIntent, Writer, stable_id
from bucketline.storage.kms import NO_KEY, lacks_key, refuse_unusable_key, without_version
from bucketline.storage.locations import Address, resolve
from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.patterns import by_name
from bucketline.storage.store import ABSENT, Store, checksum_of, holds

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
        groups = pool.in_order(lambda source: _parts_of(source, dest, options), sources)
        parts = list(chain.from_iterable(groups))
    store, intent = dest.store, options.intent or WriteIntent.new()
    attributes = _attributes(parts, dest, options)
    size = sum(part.size for part in parts)

    def has_content(info: ObjectInfo) -> bool:
        if lacks_key(info, attributes, options.kms_key):
            return False
        return holds(store, info, size, lambda: joined_checksum(store, parts))

    # A repeated append finds its result among its parts, so the id itself must vouch for that result's content.
    def write_id(result_size: int, checksum: str) -> str:
        return stable_id(intent.write_id, result_size, checksum)

    def is_own(info: ObjectInfo) -> bool:
        return info.write_id == write_id(info.size, checksum_of(store, info))

    with staged(dest, parts, attributes) as pieces:

        def attempt(key: str, generation: int) -> ObjectInfo:
            if generation != ABSENT and any(part.key == key and part.generation != generation for part in parts):
                raise NotFound(f"{dest.url} changed while it was being appended to, so it was left alone. Run again.")
            own_id = write_id(size, joined_checksum(store, pieces)) if store.keeps_attributes else None
            if store.compose_limit:
                return store.compose(pieces, key, if_generation=generation, attributes=attributes, write_id=own_id)
            with closing(_joined(store, pieces)) as chunks:
                content = ChunkReader(chunks)
                return store.put(key, content, if_generation=generation, attributes=attributes, write_id=own_id)

        write = Write(intent, attempt, has_content, first_try=options.intent is None, is_own=is_own)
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
    refuse_unusable_key(dest, options.kms_key)
    sources = [resolve(place, options, beside=options.dest) for place in places]
    if stranger := next((source for source in sources if not source.shares_namespace(dest)), None):
        raise UsageError(f"{stranger.url} and {dest.url} are not in one bucket, which compose needs. Copy it first.")
    return [source.as_literal() if options.literal else source for source in sources], dest


def _parts_of(source: Address, dest: Address, options: ComposeOptions) -> list[ObjectInfo]:
    if not (source.is_folder or source.is_pattern):
        return [source.stat()]
    # An earlier result that is taken for a part would double the data.
    if options.if_exists in ("version", "timestamp") and source.pattern().matches(f"{dest.key}.1"):
        raise UsageError(f"{source.url} also matches the versions of {dest.url}. Compose into another folder.")
    if parts := [info for info in source.files() if info.key != dest.key]:
        return _in_order(parts, source, options.order)
    raise NotFound(f"No object matches {source.url}, so nothing was composed. Check the pattern.")


def _in_order(listed: list[ObjectInfo], source: Address, order: str | None) -> list[ObjectInfo]:
    if order == "text":
        return listed
    numeric = sorted(listed, key=lambda part: by_name(part.key))
    for as_text, by_value in zip(listed, numeric, strict=True):
        if order is None and as_text is not by_value:
            raise UsageError(
                f"The parts of {source.url} can be joined in two orders, so nothing was composed. "
                f"Pass --order numeric to put {by_value.key} before {as_text.key}, or --order text to put it after."
            )
    return numeric


def _attributes(parts: Sequence[ObjectInfo], dest: Address, options: ComposeOptions) -> Attributes:
    encodings = {part.content_encoding: part for part in parts if part.size}
    if len(encodings) > 1:
        one, other, *_ = (dest.store.url(part.key) for part in encodings.values())
        raise InvalidRequest(
            f"{one} and {other} differ in Content-Encoding, so their concatenation could not be read. "
            "Compose parts of one encoding."
        )
    types = {part.content_type for part in parts}
    return Attributes(
        content_type=options.content_type or (types.pop() if len(types) == 1 else None) or content_type_of(dest.key),
        content_encoding=next(iter(encodings), None),
        kms_key_name=_kms_key(parts, dest, options.kms_key),
        metadata=options.metadata,
    )


def _kms_key(parts: Sequence[ObjectInfo], dest: Address, asked: str | None) -> str | None:
    """No part comes out from under its key unless that is asked for."""
    if asked:
        return None if asked == NO_KEY else asked
    keys = sorted({without_version(part.kms_key_name) for part in parts if part.kms_key_name})
    if len(keys) > 1:
        raise UsageError(
            f"The parts of {dest.url} have different KMS keys, and it can have only one. "
            f"Choose {', '.join(f'--kms-key {key}' for key in keys)} or --kms-key {NO_KEY}."
        )
    return next(iter(keys), None)


def _joined(store: Store, parts: Sequence[ObjectInfo]) -> Chunks:
    for part in parts:
        yield from stored(store, part)
