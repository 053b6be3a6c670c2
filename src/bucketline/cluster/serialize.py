"""A task as bytes for a worker. Secrets are taken out here, wherever in the task they lie."""

import io
import pickle
from collections.abc import Callable
from typing import Any

from pydantic import SecretStr

from bucketline.core.errors import UsageError
from bucketline.storage.connection import Access, Connection
from bucketline.storage.credentials import Credentials
from bucketline.storage.gcs.client import credentials_in_use
from bucketline.storage.gcs.credential_sources import read_json_file
from bucketline.storage.gcs.store import GcsStore


def pack(task: Callable[[], object], *, send_credentials: bool) -> io.BytesIO:
    """Not bytes, because Dask can write a task's arguments to its logs."""
    packed = io.BytesIO()
    _Packer(packed, send_credentials).dump(task)
    return packed


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, send_credentials: bool) -> None:
        super().__init__(file)
        self._send_credentials = send_credentials

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, GcsStore):
            credentials = _sent(value.access) if self._send_credentials else _left_to_worker(value.access)
            settings = {**dict(value.access), "endpoint": value.transport.endpoint, "credentials": credentials}
            return _reopen, (value.bucket, settings)
        # A task reaches GCS through its stores alone, so it has no use for these.
        if isinstance(value, Credentials | Connection) or (isinstance(value, SecretStr) and not self._send_credentials):
            return _nothing, ()
        return NotImplemented


def _left_to_worker(access: Access) -> dict[str, Any] | None:
    """An account to act as is no secret, and dropping it would let the work use the worker's own rights."""
    given = access.whole_credentials()
    return given.model_dump(include={"impersonate", "delegates", "scopes"}) if given and given.impersonate else None


def _sent(access: Access) -> dict[str, Any] | None:
    if (credentials := credentials_in_use(access)) is None:
        return None
    if credentials.is_default:
        raise UsageError(
            "This machine's own service account cannot be sent to workers. "
            "Pass --credentials FILE, or leave out --send-credentials."
        )
    if path := credentials.key_file:
        return {**dict(credentials), "key_file": None, "key_json": read_json_file(path, f"the credentials file {path}")}
    return dict(credentials)


def _reopen(bucket: str, settings: dict[str, Any]) -> GcsStore:
    return GcsStore(bucket, Access.parse(settings))


def _nothing() -> None:
    return None
