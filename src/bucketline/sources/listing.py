"""The files that a source stands for, less those that are masked out or are not data."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from bucketline.core.errors import BadData, BucketlineError, NotFound, UsageError
from bucketline.ingestion.options import MaskOptions
from bucketline.sources.not_data import Exceptions, marked_segments
from bucketline.storage.local.store import PartlyListed
from bucketline.storage.locations import Address
from bucketline.storage.masks import MaskFilter, split_masks
from bucketline.storage.store import ObjectInfo


def folder_of(source: Address) -> str:
    """The key of the deepest folder that holds every match."""
    prefix = source.pattern().prefix
    return prefix[: prefix.rfind("/") + 1]


@dataclass
class Omitted:
    """What a listing met besides its files. It is complete once the listing has been read to its end."""

    not_data: int = 0
    unusable: dict[str, BucketlineError] = field(default_factory=dict)
    """By location: folders that could not be listed, and files whose names cannot be recorded."""


class SourceFiles:
    def __init__(self, address: Address, options: MaskOptions) -> None:
        self.address = address
        self.store = address.store
        self.folder = folder_of(address)
        self.masks = MaskFilter(options.include, options.exclude)
        self._base = self.store.url("")
        self._pattern = address.pattern()
        self._exceptions = Exceptions(address.key[len(self.folder) :] or "**", split_masks(options.include))

    def location(self, info: ObjectInfo) -> str:
        return self._base + info.key

    def key(self, location: str) -> str:
        return location[len(self._base) :]

    def selects(self, location: str) -> bool:
        """Whether a listing would give a file at this location. Other sources may share a ledger."""
        if not (location.startswith(self._base) and self._pattern.matches(key := self.key(location))):
            return False
        relative = key[len(self.folder) :]
        return self.masks.accepts(relative) and self._is_data(relative)

    def list(self, omitted: Omitted) -> Iterator[ObjectInfo]:
        """In name order."""
        address = self.address
        if _escaped(address.key) != address.key:
            raise UsageError(f"The name {_escaped(address.url)} is not UTF-8. Rename it.")
        if address.is_local and address.is_folder and not address.is_pattern and not os.path.isdir(address.key):
            raise NotFound(f"The folder {address.url} does not exist. Check the path.")
        return self._chosen(address.files(), omitted)

    def _chosen(self, matches: Iterator[ObjectInfo], omitted: Omitted) -> Iterator[ObjectInfo]:
        start, has_masks = len(self.folder), bool(self.masks)
        try:
            for info in matches:
                relative = info.key[start:]
                if has_masks and not self.masks.accepts(relative):
                    continue
                if not self._is_data(relative):
                    omitted.not_data += 1
                elif not relative.isascii() and (name := _escaped(info.key)) != info.key:
                    omitted.unusable[name] = BadData(f"{name}: Its name is not UTF-8. Rename it.")
                else:
                    yield info
        except PartlyListed as partly:
            for key, error in partly.unreadable.items():
                if self._may_hold_files(key):
                    omitted.unusable[_escaped(key)] = type(error)(_escaped(str(error)))

    def _is_data(self, relative: str) -> bool:
        return not (marked := marked_segments(relative)) or self._exceptions.cover(relative, marked)

    def _may_hold_files(self, key: str) -> bool:
        if not key.endswith("/"):
            return self.selects(key)
        relative = key[len(self.folder) :]
        return not self.masks.rejects(relative) and self._is_data(relative)


def _escaped(name: str) -> str:
    """With each byte that is not UTF-8 spelt out."""
    return os.fsencode(name).decode(errors="backslashreplace")
