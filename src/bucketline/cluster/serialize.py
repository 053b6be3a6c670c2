"""A task as bytes for a worker. Secrets are taken out here, wherever in the task they lie."""

import io
import pickle
from collections.abc import Callable
from typing import Any

from pydantic import SecretStr

from bucketline.storage.access import Access
from bucketline.storage.connection import Connection
from bucketline.storage.credentials import Credentials
from bucketline.storage.reference import StoreRef
from bucketline.storage.registry import open_store
from bucketline.storage.store import Store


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
        if isinstance(value, Store):
            credentials = value.credentials_to_send() if self._send_credentials else _left_to_worker(value.access)
            return _reopen, (value.reference().without_identity(), credentials, value.access.retry_for)
        # A task reaches objects through its stores alone, so it has no use for these.
        if isinstance(value, Credentials | Connection) or (isinstance(value, SecretStr) and not self._send_credentials):
            return _nothing, ()
        return NotImplemented


def _left_to_worker(access: Access) -> dict[str, Any] | None:
    """An account to act as is no secret, and dropping it would let the work use the worker's own rights."""
    given = access.whole_credentials()
    return given.model_dump(include={"impersonate", "delegates", "scopes"}) if given and given.impersonate else None


def _reopen(reference: StoreRef, credentials: dict[str, Any] | None, retry_for: float) -> Store:
    access = reference.access(credentials=credentials, retry_for=retry_for)
    return open_store(reference.scheme, reference.bucket, access)


def _nothing() -> None:
    return None
