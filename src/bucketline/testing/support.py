"""What the tests of a store work with."""

import random
from typing import Any

from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.store import ABSENT, Store, read_bytes
from bucketline.storage.streams import Readable
from bucketline.storage.transfer import copy_object, move_object

_NOISE = random.Random(0).randbytes(100_003)


def noise(size: int) -> bytes:
    """Bytes whose period divides no block size, so that a misplaced block shows."""
    return (_NOISE * (size // len(_NOISE) + 1))[:size]


class Pipe:
    """A stream that cannot be rewound and gives little at a time. It raises `failure` in place of its end."""

    def __init__(self, data: bytes, failure: Exception | None = None) -> None:
        self._rest = memoryview(data)
        self._failure = failure

    def read(self, size: int, /) -> bytes:
        piece, self._rest = self._rest[: min(size, 65_000)], self._rest[min(size, 65_000) :]
        if not piece and self._failure:
            raise self._failure
        return bytes(piece)


class Folder:
    """A store, seen from a folder in it that starts empty."""

    def __init__(self, store: Store, root: str) -> None:
        self.store, self.root = store, root

    def put(self, name: str, data: bytes | Readable = b"data", **settings: Any) -> ObjectInfo:
        return self.store.put(self.root + name, data, **settings)

    def stat(self, name: str) -> ObjectInfo:
        return self.store.stat(self.root + name)

    def read(self, name: str) -> bytes:
        return read_bytes(self.store, self.stat(name))

    def names(self, prefix: str = "", **settings: Any) -> list[str]:
        listing = self.store.list(self.root + prefix, **settings)
        return [(item if isinstance(item, str) else item.key).removeprefix(self.root) for item in listing]

    def copy(self, source: ObjectInfo, name: str, **settings: Any) -> ObjectInfo:
        return copy_object(self.store, source, self.store, self.root + name, **settings)

    def move(self, source: ObjectInfo, name: str, **settings: Any) -> ObjectInfo:
        return move_object(self.store, source, self.store, self.root + name, **settings)

    def compose(self, sources: list[ObjectInfo], name: str) -> ObjectInfo:
        return self.store.compose(sources, self.root + name, if_generation=ABSENT, attributes=Attributes())
