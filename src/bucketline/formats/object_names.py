"""The names and content types of objects that hold batches of records, for ingest and the batch sink alike."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from bucketline.storage.locations import Address
from bucketline.storage.store import Attributes

BARE_BUCKET_FOLDER = "events/"


@dataclass(frozen=True)
class ObjectKind:
    extension: str
    content_type: str

    @property
    def attributes(self) -> Attributes:
        return Attributes(content_type=self.content_type)


KINDS = {
    "jsonl": ObjectKind(".jsonl", "application/x-ndjson"),
    "jsonl.gz": ObjectKind(".jsonl.gz", "application/gzip"),
    "parquet": ObjectKind(".parquet", "application/vnd.apache.parquet"),
}


def batch_folder(dest: Address) -> Address:
    return dest.as_target_folder() if dest.key else dest.child(BARE_BUCKET_FOLDER)


def batch_key(
    folder: Address,
    object_prefix: str,
    partition: str,
    moment: datetime,
    kind: ObjectKind,
    unique: uuid.UUID | None = None,
) -> str:
    """A name that nobody else can choose. `partition` is empty or Hive folders such as `country=DE/`."""
    subfolder, slash, stem = object_prefix.rpartition("/")
    name = f"{subfolder}{slash}{partition}{stem}{moment.astimezone(UTC):%Y/%m/%d/%H-%M-%S}-{unique or uuid.uuid4()}"
    return folder.child(name + kind.extension).key
