"""Cutting a listing into loads and tasks."""

from collections.abc import Iterable, Iterator

from bucketline.storage.object_info import ObjectInfo


def in_batches(objects: Iterable[ObjectInfo], most_objects: int, most_bytes: int) -> Iterator[list[ObjectInfo]]:
    """In order. An object larger than `most_bytes` is a batch of its own."""
    batch: list[ObjectInfo] = []
    size = 0
    for info in objects:
        if batch and (len(batch) == most_objects or size + info.size > most_bytes):
            yield batch
            batch, size = [], 0
        batch.append(info)
        size += info.size
    if batch:
        yield batch
