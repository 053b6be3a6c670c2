"""A store on a GCS bucket.

Google's client builds every request that changes something. Reads are plain GETs, so that work which only reads
never waits for the client to load, and work which writes loads it while other threads are busy.
"""

import heapq
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

import msgspec

from bucketline.core.errors import (
    AlreadyExists,
    BucketlineError,
    InvalidRequest,
    NotFound,
    PermissionDenied,
    PreconditionFailed,
    Unconfirmed,
)
from bucketline.storage.connection import Access
from bucketline.storage.gcs_client import client_for, connect, describe, described
from bucketline.storage.gcs_download import GcsDownload
from bucketline.storage.gcs_requests import Attempted, CannotReplace, Requests
from bucketline.storage.gcs_upload import Upload
from bucketline.storage.names import check_name
from bucketline.storage.store import (
    ABSENT,
    WRITE_ID,
    Attributes,
    CannotMove,
    Download,
    ObjectInfo,
    Readable,
    find,
)

if TYPE_CHECKING:
    from google.cloud.storage import Blob, Bucket

T = TypeVar("T")

# Google compresses a reply only if the user agent asks too.
_COMPRESSED = {"Accept-Encoding": "gzip", "User-Agent": "bucketline (gzip)"}
_JSON = {"Content-Type": "application/json"}
_LISTED_FIELDS = f"nextPageToken,prefixes,items({','.join(ObjectInfo.__struct_encode_fields__)})"


class _Page(msgspec.Struct, rename="camel"):
    items: list[ObjectInfo] | None = None
    prefixes: list[str] | None = None
    next_page_token: str | None = None


class GcsStore:
    def __init__(self, bucket: str, access: Access) -> None:
        self.bucket = bucket
        self.access = access
        self.transport = connect(access)
        self.namespace = f"{self.transport.endpoint}/{bucket}"
        self.moves_natively = True

    @cached_property
    def google_bucket(self) -> "Bucket":
        return client_for(self.transport).bucket(self.bucket, user_project=self.access.billing_project)

    def __reduce__(self) -> tuple[type["GcsStore"], tuple[str, Access]]:
        return GcsStore, (self.bucket, self.access)

    def url(self, key: str) -> str:
        return f"gs://{self.bucket}/{key}"

    def blob(self, key: str, *, generation: int | None = None) -> "Blob":
        check_name(key)
        return self.google_bucket.blob(key, generation=generation)

    def requests(self, verb: str, key: str, source_bucket: str | None = None) -> Requests:
        return Requests(Attempted(verb, self.bucket, key, source_bucket), self.access.retry_for)

    def stat(self, key: str) -> ObjectInfo:
        check_name(key)
        url = self._api_url(f"/{quote(key, safe='')}", projection="noAcl")
        return self.requests("read", key)(lambda: self._get(url, ObjectInfo))

    def list(self, prefix: str, *, delimiter: str | None = None, start: str = "") -> Iterator[ObjectInfo | str]:
        query = {"prefix": prefix, "delimiter": delimiter, "startOffset": start, "fields": _LISTED_FIELDS}
        token = None
        while True:
            url = self._api_url(projection="noAcl", pageToken=token, **query)
            page = self.requests("list", prefix)(partial(self._get, url, _Page))
            # Some emulators ignore the start.
            entries: Iterator[ObjectInfo | str] = (item for item in page.items or () if item.key >= start)
            if page.prefixes:
                entries = iter(heapq.merge(entries, page.prefixes, key=lambda item: str(getattr(item, "key", item))))
            yield from entries
            if not (token := page.next_page_token):
                return

    def open(self, info: ObjectInfo) -> Download:
        url = self._api_url(f"/{quote(info.key, safe='')}", "/download", alt="media", generation=str(info.generation))
        return GcsDownload(self.transport, url, self.url(info.key), info, self.requests("read", info.key))

    def _api_url(self, path: str = "", service: str = "", /, **query: str | None) -> str:
        query["userProject"] = self.access.billing_project
        given = "&".join(f"{name}={quote(value, safe='')}" for name, value in query.items() if value)
        return f"{self.transport.endpoint}{service}/storage/v1/b/{self.bucket}/o{path}?{given}"

    def _get(self, url: str, kind: type[T]) -> T:
        return described(self.transport.request("GET", url, headers=_COMPRESSED).json(), kind)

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
        blob = self._blob_to_write(key, attributes or Attributes(), write_id)
        requests = self.requests("write", key)
        upload = Upload(self.transport, blob, data, if_generation, requests)
        try:
            return self._write_once(blob, if_generation, requests, upload.send)
        except (AlreadyExists, Unconfirmed):
            if not unique:
                raise
        try:
            if found := find(self, key):
                return found
        except PermissionDenied:
            pass
        return ObjectInfo(key=key, size=upload.whole_size(), generation=0, created=datetime.now(UTC))

    def delete(self, key: str, *, if_generation: int) -> None:
        blob, requests = self.blob(key), self.requests("delete", key)
        try:
            requests(lambda: blob.delete(if_generation_match=if_generation, retry=None))
        except NotFound:
            if not requests.in_doubt:
                raise

    def move(self, source: ObjectInfo, key: str, *, if_generation: int = ABSENT) -> ObjectInfo:
        if not self.moves_natively:
            raise CannotMove
        check_name(key)
        blob, requests = self.blob(source.key), self.requests("move", source.key)
        conditions = {"if_generation_match": if_generation, "if_source_generation_match": source.generation}
        try:
            return describe(requests(lambda: self.google_bucket.move_blob(blob, key, retry=None, **conditions)))
        except (NotFound, PreconditionFailed, InvalidRequest) as refusal:
            still = find(self, source.key)
            if still and still.generation == source.generation:
                if isinstance(refusal, PreconditionFailed):
                    raise self._conflict(key, if_generation) from None
                self.moves_natively = False  # The source is there, so it is the method that is not.
                raise CannotMove from None
        moved = find(self, key) if requests.in_doubt else None
        if moved and (moved.size, moved.crc32c) == (source.size, source.crc32c):
            return moved
        raise NotFound(f"{self.url(source.key)} was replaced or deleted after it was seen, so it was not moved.")

    def rewrite(
        self,
        origin: "GcsStore",
        source: ObjectInfo,
        key: str,
        *,
        if_generation: int,
        attributes: Attributes,
        write_id: str | None = None,
    ) -> ObjectInfo:
        """Copy on the server, as `put` writes. The copy has exactly `attributes`."""
        blob, requests = self._blob_to_write(key, attributes, write_id), self.requests("copy to", key, origin.bucket)
        pinned = origin.blob(source.key, generation=source.generation)
        step = partial(blob.rewrite, pinned, if_generation_match=if_generation, retry=None)

        def copy() -> ObjectInfo:
            token = requests(step)[0]
            while token:
                token = requests(partial(step, token))[0]
            return describe(blob)

        try:
            return self._write_once(blob, if_generation, requests, copy)
        except NotFound:
            raise NotFound(f"{origin.url(source.key)} was replaced or deleted after it was seen.") from None

    def compose(
        self,
        sources: Sequence[ObjectInfo],
        key: str,
        *,
        if_generation: int,
        attributes: Attributes,
        write_id: str | None = None,
    ) -> ObjectInfo:
        """Concatenate up to 32 generations on the server, as `put` writes. NotFound if one has gone."""
        blob, requests = self._blob_to_write(key, attributes, write_id), self.requests("compose", key)
        # Google's client would put the KMS key in the body, where GCS does not take it.
        destination = dict(blob._properties)
        query = {"ifGenerationMatch": str(if_generation), "kmsKeyName": destination.pop("kmsKeyName", None)}
        url = self._api_url(f"/{quote(key, safe='')}/compose", **query)
        pinned = [{"name": source.key, "generation": source.generation} for source in sources]
        body = msgspec.json.encode({"sourceObjects": pinned, "destination": destination})

        def concatenate() -> ObjectInfo:
            reply = requests(lambda: self.transport.request("POST", url, body, _JSON).json())
            return described(reply, ObjectInfo)

        try:
            return self._write_once(blob, if_generation, requests, concatenate)
        except NotFound:
            raise NotFound(f"{requests.attempted}: a source was replaced or deleted after it was seen.") from None

    def _blob_to_write(self, key: str, attributes: Attributes, write_id: str | None) -> "Blob":
        blob = self.blob(key)
        for name in Attributes.__struct_fields__:
            if (value := getattr(attributes, name)) is not None:
                setattr(blob, name, value)
        if attributes.kms_key_name:  # An object names a version of its key, which a write may not.
            blob.kms_key_name = attributes.kms_key_name.partition("/cryptoKeyVersions/")[0]
        blob.content_type = attributes.content_type or "application/octet-stream"
        blob.metadata = {**(attributes.metadata or {}), WRITE_ID: write_id or uuid.uuid4().hex}
        return blob

    def _write_once(
        self, blob: "Blob", if_generation: int, requests: Requests, write: Callable[[], ObjectInfo]
    ) -> ObjectInfo:
        """A retry is refused by its own first attempt if that landed, so a refusal in doubt needs a look."""
        key, write_id = blob.name, blob.metadata[WRITE_ID]
        try:
            return write()
        except CannotReplace:
            if if_generation != ABSENT:
                raise
        except PreconditionFailed:
            pass
        try:
            found = find(self, key) if requests.in_doubt else None
        except PermissionDenied:
            raise Unconfirmed(
                f"{self.url(key)} exists, perhaps from this very write, whose reply was lost. "
                "Telling needs roles/storage.objectViewer."
            ) from None
        if found and found.write_id == write_id:
            return found
        raise self._conflict(key, if_generation)

    def _conflict(self, key: str, if_generation: int) -> BucketlineError:
        if if_generation == ABSENT:
            return AlreadyExists(f"{self.url(key)} already exists.")
        return PreconditionFailed(f"{self.url(key)} has changed since it was seen, so it was not replaced.")
