"""A store whose objects live in the memory of one process, at `mem://name/key`."""

import io
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from bucketline import errors
from bucketline.plugins import ABSENT, Access, Attributes, Checksum, Download, ObjectInfo, Readable, Store


@dataclass(frozen=True)
class _Object:
    info: ObjectInfo
    content: bytes


# bucketline opens a store anew for each call, so the objects cannot live in the instance.
_buckets: dict[str, dict[str, _Object]] = {}
_lock = threading.Lock()
# A ledger kept elsewhere outlives this process, and must not meet the same generation with other content.
_generations = count(time.time_ns() // 1000)


class MemoryStore(Store):
    scheme = "mem"
    is_shared = False

    def __init__(self, bucket: str, access: Access) -> None:
        super().__init__(bucket, access)
        self._objects = _buckets.setdefault(bucket, {})

    def stat(self, key: str) -> ObjectInfo:
        return self._live(key).info

    def list(self, prefix: str, *, delimiter: str | None = None, start: str = "") -> Iterator[ObjectInfo | str]:
        with _lock:
            found = {key: each.info for key, each in self._objects.items() if key.startswith(prefix) and key >= start}
        last_folder = None
        for key in sorted(found):
            if not delimiter or (cut := key.find(delimiter, len(prefix))) < 0:
                yield found[key]
            elif (folder := key[: cut + len(delimiter)]) != last_folder:
                yield (last_folder := folder)

    def open(self, info: ObjectInfo) -> Download:
        live = self._live(info.key)
        if live.info.generation != info.generation:
            raise errors.NotFound(f"{self.url(info.key)} was replaced after it was seen. Run again.")
        return _MemoryDownload(live)

    def put(
        self,
        key: str,
        data: bytes | Readable,
        *,
        if_generation: int = ABSENT,
        attributes: Attributes | None = None,
        write_id: str | None = None,
        unique: bool = False,
    ) -> ObjectInfo:
        self.check_name(key)
        content = data if isinstance(data, bytes) else b"".join(iter(lambda: data.read(1 << 20), b""))
        with _lock:  # The check and the write are one step, so that of two writers only one wins.
            holder = self._objects.get(key)
            if if_generation == (holder.info.generation if holder else ABSENT):
                info = ObjectInfo.of(
                    attributes,
                    write_id,
                    key=key,
                    size=len(content),
                    generation=next(_generations),
                    created=datetime.now(UTC),
                    crc32c=str(Checksum(content)),
                )
                self._objects[key] = _Object(info, content)
                return info
        if holder and unique and holder.content == content:
            return holder.info
        if if_generation == ABSENT:
            raise errors.AlreadyExists(f"{self.url(key)} already exists.")
        raise errors.PreconditionFailed(f"{self.url(key)} has changed since it was seen, so it was not replaced.")

    def delete(self, key: str, *, if_generation: int) -> None:
        with _lock:
            if self._live(key).info.generation != if_generation:
                raise errors.PreconditionFailed(f"{self.url(key)} has changed since it was seen, so it stays.")
            del self._objects[key]

    def _live(self, key: str) -> _Object:
        try:
            return self._objects[key]
        except KeyError:
            raise errors.NotFound(f"{self.url(key)} does not exist.") from None


class _MemoryDownload(Download):
    def __init__(self, stored: _Object) -> None:
        super().__init__(stored.info)
        self._content = io.BytesIO(stored.content)

    def fetch(self, limit: int) -> bytes:
        return self._content.read(limit)
