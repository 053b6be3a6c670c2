"""Where an entry goes and as whom, in a form that holds no secret."""

import hashlib
import re
from pathlib import Path
from typing import Any

import msgspec

from bucketline.core.errors import AuthenticationFailed
from bucketline.storage.connection import Access
from bucketline.storage.credentials import Credentials, from_reference
from bucketline.storage.gcs.credential_sources import read_json_file
from bucketline.storage.local.store import FolderStore
from bucketline.storage.store import Store
from bucketline.storage.transfer import is_gcs

RETRY_FOR = 0.5
"""The store gives up this soon, so that an outage is noticed. The outbox then goes on trying."""

_EMAIL = re.compile(r'"client_email"\s*:\s*"([^"]+)"')


class StoreRef(msgspec.Struct, frozen=True, omit_defaults=True):
    """Without a bucket it leads to local files. Without credentials it is anonymous."""

    endpoint: str | None = None
    bucket: str | None = None
    billing_project: str | None = None
    credentials: dict[str, Any] | None = None
    account: str | None = None
    """Tells apart two identities that the reference does not: a key file's account, or a digest of a secret."""

    @property
    def namespace(self) -> str:
        return f"{self.endpoint}/{self.bucket}" if self.bucket else FolderStore.namespace

    def url(self, key: str) -> str:
        return f"gs://{self.bucket}/{key}" if self.bucket else key

    def identity(self) -> str | None:
        if self.credentials is None:
            return "anonymous" if self.bucket else None
        parts = [f"{name}={_shown(value)}" for name, value in self.credentials.items()]
        return " ".join(parts) or "this machine's service account"

    def open(self, substitute: Path | None = None) -> Store:
        """The store as the writer reached it, or with `substitute`. Raises AuthenticationFailed or UsageError."""
        if self.bucket is None:
            return FolderStore()
        from bucketline.storage.gcs.store import GcsStore  # Google's client is slow to import.

        credentials = substitute or (None if self.credentials is None else from_reference(self.credentials))
        access = Access(credentials=credentials, endpoint=self.endpoint, billing_project=self.billing_project)
        route, store = route_to(GcsStore(self.bucket, access))
        if substitute is None and (route.account != self.account or _kinds(route) != _kinds(self)):
            raise AuthenticationFailed(
                f"They were written with other credentials ({self.identity()}) than those found now. "
                "Restore those, or pass --credentials."
            )
        return store


def _shown(value: object) -> str:
    if not isinstance(value, dict):
        return str(value)
    return f"${value['variable']}" if value["variable"] else "(not kept)"


def _kinds(route: StoreRef) -> set[str] | None:
    return None if route.credentials is None else set(route.credentials)


def route_to(store: Store) -> tuple[StoreRef, Store]:
    """The route that `store` takes, and the same store as the outbox uses it."""
    if not is_gcs(store):
        return StoreRef(), store
    from bucketline.storage.gcs.client import credentials_in_use

    access = store.access
    route = StoreRef(store.transport.endpoint, store.bucket, access.billing_project)
    if (credentials := credentials_in_use(access)) is not None:
        reference = credentials.reference()
        route = msgspec.structs.replace(route, credentials=reference, account=_account(credentials, reference))
    impatient = access.model_copy(update={"retry_for": min(access.retry_for, RETRY_FOR)})
    return route, type(store)(str(store.bucket), impatient)


def _account(credentials: Credentials, reference: dict[str, Any]) -> str | None:
    if credentials.key_file:
        return read_json_file(credentials.key_file, f"the credentials file {credentials.key_file}").get("client_email")
    if credentials.key_json and (email := _EMAIL.search(credentials.reveal("key_json"))):
        return email[1]
    unnamed = [credentials.reveal(name) for name, value in sorted(reference.items()) if value == {"variable": None}]
    return hashlib.sha256(ascii(unnamed).encode()).hexdigest()[:16] if unnamed else None
