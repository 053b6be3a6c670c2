"""Listing objects."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from bucketline.core.errors import UsageError
from bucketline.core.operation import operation
from bucketline.core.results import Result, Timestamp
from bucketline.objects.content_types import content_type_of
from bucketline.objects.options import ListOptions
from bucketline.objects.selection import as_text, require_folder
from bucketline.storage.locations import Address, resolve
from bucketline.storage.object_info import ObjectInfo


class ListedObject(Result):
    name: str
    size_bytes: int
    content_type: str
    generation: int
    etag: str | None = None
    updated: Timestamp | None = None
    storage_class: str | None = None


class ListResult(Result):
    objects: list[ListedObject]
    prefixes: list[str]
    count: int
    truncated: bool

    def envelope_metadata(self) -> dict[str, Any]:
        return {"truncated": self.truncated}


@operation(ListOptions)
def list_objects(options: ListOptions) -> ListResult:
    """List the objects whose names start with the location, or match it, up to the discovery limit."""
    location = resolve(options.location, options)
    entries = _entries(location, options)
    found = list(islice(entries, options.limit_in(location)))
    objects = [_describe(item) for item in found if isinstance(item, ObjectInfo)]
    return ListResult(
        objects=objects,
        prefixes=[as_text(item) for item in found if isinstance(item, str)],
        count=len(objects),
        truncated=next(entries, None) is not None,
    )


def _entries(location: Address, options: ListOptions) -> Iterator[ObjectInfo | str]:
    if options.literal or not location.is_pattern:
        if location.is_folder:
            require_folder(location)
        return location.store.list(location.key, delimiter=options.delimiter or None)
    if options.delimiter:
        raise UsageError(f"{location.url} is a pattern, which sets its own depth. Drop --delimiter, or add --literal.")
    return location.files()


def _describe(info: ObjectInfo) -> ListedObject:
    return ListedObject(
        name=as_text(info.key),
        size_bytes=info.size,
        content_type=info.content_type or content_type_of(info.key),
        generation=info.generation,
        etag=info.etag,
        updated=info.updated,
        storage_class=info.storage_class,
    )
