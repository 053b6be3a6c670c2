"""Cutting a stream of records into objects, and uploading them while more are being made."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO, TYPE_CHECKING, cast

from bucketline.core.pools import Pool
from bucketline.core.scratch import SMALL_BYTES, MemoryBudget
from bucketline.formats.base import Encoder, Writer
from bucketline.formats.object_names import batch_key
from bucketline.formats.registry import writer_named
from bucketline.ledger.entries import Output
from bucketline.records.batch import Batch, TableBatch
from bucketline.storage.locations import Address
from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.transfer import discard
from bucketline.storage.unfinished import Unfinished

if TYPE_CHECKING:
    import pyarrow as pa

IN_MEMORY_BYTES = 64 << 20
"""For all the objects of a load that are not uploaded yet."""


@dataclass(frozen=True)
class Layout:
    """How one kind of output is named and cut."""

    folder: Address
    format: str
    object_size: int
    batch_size: int | None = None
    object_prefix: str = ""
    holds_bad_rows: bool = False
    describe: "Callable[[Encoder, pa.Schema], str] | None" = None
    """What to keep of an object's closed encoder, which is too large to keep for each of many objects."""

    @property
    def writer(self) -> Writer:
        return writer_named(self.format)

    def key(self, partition: str, time: datetime) -> str:
        return batch_key(self.folder, self.object_prefix, partition, time, self.writer)


@dataclass(frozen=True)
class StagedOutput:
    output: Output
    info: ObjectInfo
    partition: str
    description: str | None
    schema: "pa.Schema | None"
    origins: tuple[str, ...]
    """The files that its records came from, as far as its writer was told."""


class _Object:
    """An output that is still being written."""

    def __init__(self, name: str, file: Unfinished, writer: Writer, first: Batch) -> None:
        self.name = name
        self.file = file
        self.records = 0
        self.size = 0
        """Before compression."""
        self.origins: set[str] = set()
        self.schema = first.table.schema if writer.needs_schema and isinstance(first, TableBatch) else None
        self.encoder = writer.open(cast(IO[bytes], self.file))

    def accepts(self, batch: Batch) -> bool:
        return self.schema is None or (isinstance(batch, TableBatch) and batch.table.schema == self.schema)

    def write(self, batch: Batch) -> None:
        self.records += len(batch)
        self.size += self.encoder.write(batch)

    def finish(self) -> int:
        """Gives its length."""
        self.encoder.close()
        return self.file.tell()


class Uploads:
    """Puts finished objects into a load's staging folder."""

    def __init__(self, staging: Address, small: Pool, large: Pool, memory: int) -> None:
        self.staging = staging
        self._budget = MemoryBudget(memory)
        self._unfinished: set[Unfinished] = set()
        self._small = small
        self._large = large
        self._failure: BaseException | None = None

    def begin(self, writer: Writer, first: Batch) -> _Object:
        name, attributes = uuid.uuid4().hex, Attributes(content_type=writer.content_type)
        self._unfinished.add(file := self.staging.store.create(self.staging.key + name, attributes, self._budget))
        return _Object(name, file, writer, first)

    def release(self, file: Unfinished) -> None:
        self._unfinished.discard(file)
        file.close()

    def close(self) -> None:
        """Drops the objects that an error has cut short."""
        for file in list(self._unfinished):
            self.release(file)

    def start(self, finished: _Object, layout: Layout, partition: str, key: str) -> Future[StagedOutput]:
        if self._failure:
            raise self._failure
        location = layout.folder.store.url(key)
        output = Output(finished.name, location, finished.records, finished.finish(), layout.holds_bad_rows)

        def upload() -> StagedOutput:
            try:
                info = finished.file.finish()
            finally:
                self.release(finished.file)
            output.crc32c = info.crc32c
            description = layout.describe(finished.encoder, finished.schema) if layout.describe else None
            return StagedOutput(output, info, partition, description, finished.schema, tuple(finished.origins))

        future = (self._small if output.size <= SMALL_BYTES else self._large).submit(upload)
        future.add_done_callback(self._note)
        return future

    def _note(self, future: Future[StagedOutput]) -> None:
        self._failure = self._failure or future.exception()


@contextmanager
def uploading(staging: Address, memory: int = IN_MEMORY_BYTES) -> Iterator[Uploads]:
    # Small objects wait on latency, so many go at once; each large one holds a part in memory.
    small, large = Pool(32, backlog=0), Pool(3, backlog=1)
    with closing(Uploads(staging, small, large, memory)) as uploads, small, large:
        yield uploads


class RollingWriter:
    """The objects that one file, or several together, are written to. Another partition starts another object.

    `origins_of` tells the files that records came from by their `rows`.
    """

    def __init__(
        self,
        layout: Layout,
        uploads: Uploads,
        time: datetime,
        origins_of: Callable[[Sequence[int]], Iterable[str]] = lambda rows: (),
    ) -> None:
        self._layout = layout
        self._uploads = uploads
        self._time = time
        self._origins_of = origins_of
        self._open: _Object | None = None
        self._partition = ""
        self.sealed: list[Future[StagedOutput]] = []

    def write(self, partition: str, batch: Batch, origin: str | None = None) -> None:
        record_size = max(batch.nbytes / max(len(batch), 1), 1)
        done = 0
        while done < len(batch):
            target = self._object_for(partition, batch)
            room = math.ceil((self._layout.object_size - target.size) / record_size)
            count = min(len(batch) - done, room, (self._layout.batch_size or 1 << 62) - target.records)
            target.origins.update([origin] if origin else self._origins_of(batch.rows[done : done + count]))
            target.write(batch if count == len(batch) else batch.slice(done, count))
            done += count
            if target.records == self._layout.batch_size or target.size >= self._layout.object_size:
                self.close()

    def close(self) -> None:
        if finished := self._open:
            self._open, key = None, self._layout.key(self._partition, self._time)
            self.sealed.append(self._uploads.start(finished, self._layout, self._partition, key))

    def discard(self) -> None:
        if self._open:
            self._open.finish()
            self._uploads.release(self._open.file)
        for future in self.sealed:
            discard(self._uploads.staging.store, future.result().info)
        self._open, self.sealed = None, []

    def _object_for(self, partition: str, batch: Batch) -> _Object:
        if self._open and not (partition == self._partition and self._open.accepts(batch)):
            self.close()
        if not self._open:
            self._open, self._partition = self._uploads.begin(self._layout.writer, batch), partition
        return self._open
