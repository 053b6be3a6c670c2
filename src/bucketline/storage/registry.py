"""The kinds of store by URL scheme, and opening one."""

from pathlib import Path

from bucketline.core.errors import AuthenticationFailed, UsageError
from bucketline.core.registry import Registry
from bucketline.storage.access import Access
from bucketline.storage.local.store import FolderStore
from bucketline.storage.reference import StoreRef
from bucketline.storage.store import Store

STORES: Registry[type[Store]] = Registry("bucketline.stores", {"gs": "bucketline.storage.gcs.store:GcsStore"})

OUTBOX_RETRY_FOR = 0.5
"""The store gives up this soon, so that an outage is noticed. The outbox then goes on trying."""


def store_class(scheme: str) -> type[Store]:
    if scheme not in STORES:
        raise UsageError(f"No installed package provides the store {scheme}://. Install the one that does.")
    found = STORES.load(scheme)
    if not (isinstance(found, type) and issubclass(found, Store) and getattr(found, "scheme", None) == scheme):
        raise UsageError(f"The plugin for {scheme}:// is not a Store whose scheme is {scheme!r}. Correct its package.")
    return found


def open_store(scheme: str, bucket: str | None, access: Access) -> Store:
    return FolderStore() if bucket is None else store_class(scheme)(bucket, access)


def route_to(store: Store) -> tuple[StoreRef, Store]:
    """The reference to `store`, and the same store as the outbox uses it."""
    impatient = store.access.model_copy(update={"retry_for": min(store.access.retry_for, OUTBOX_RETRY_FOR)})
    return store.reference(), open_store(store.scheme, store.bucket, impatient)


def reopen(route: StoreRef, substitute: Path | None = None) -> Store:
    """The store as an outbox's writer reached it, or with `substitute`. Raises AuthenticationFailed or UsageError."""
    found, store = route_to(open_store(route.scheme, route.bucket, route.access(credentials=substitute)))
    if substitute is None and (found.account != route.account or _kinds(found) != _kinds(route)):
        raise AuthenticationFailed(
            f"They were written with other credentials ({route.identity()}) than those found now. "
            "Restore those, or pass --credentials."
        )
    return store


def _kinds(route: StoreRef) -> set[str] | None:
    return None if route.credentials is None else set(route.credentials)
