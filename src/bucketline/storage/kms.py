"""Which customer-managed key a copy gets. An object comes out from under its key only when that is asked for."""

import logging
import threading
import uuid
from contextlib import suppress
from weakref import WeakKeyDictionary

from bucketline.core.errors import InvalidRequest, NotFound, PermissionDenied, UsageError
from bucketline.storage.locations import STATE_FOLDER, Address
from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.store import Store

NO_KEY = "none"
"""As a key that is asked for: name none, and so take the bucket's default encryption."""

log = logging.getLogger(__name__)

_has_default: WeakKeyDictionary[Store, bool] = WeakKeyDictionary()
_lock = threading.Lock()


def without_version(kms_key: str) -> str:
    """An object names a version of its key, which a write may not."""
    return kms_key.partition("/cryptoKeyVersions/")[0]


def refuse_unusable_key(dest: Address, asked: str | None) -> None:
    if not dest.store.can_encrypt and asked not in (None, NO_KEY):
        cause = "is local, and a file cannot have a KMS key" if dest.is_local else "is in a store without KMS keys"
        raise UsageError(f"{dest.url} {cause}. Drop --kms-key.")


def key_for_copy(origin: Store, source: ObjectInfo, target: Store, key: str, asked: str | None) -> str | None:
    """The key that was asked for, or another bucket's default key, or else the source's."""
    if asked == NO_KEY or not target.can_encrypt:
        return None
    if asked:
        return asked
    if source.kms_key_name and origin.namespace != target.namespace:
        with _lock:
            if target not in _has_default:
                _has_default[target] = _probe(target, key)
            if _has_default[target]:
                return None
    return source.kms_key_name


def lacks_key(copy: Attributes, source: Attributes, asked: str | None) -> bool:
    """Whether equal bytes in `copy` still cannot stand for a copy of `source`."""
    if asked and asked != NO_KEY:
        return without_version(copy.kms_key_name or "") != without_version(asked)
    return not asked and bool(source.kms_key_name) and not copy.kms_key_name


def _probe(store: Store, beside: str) -> bool:
    """The object roles may not read a bucket's settings, but an empty object shows whether it has a default key."""
    folder, slash, _ = beside.rpartition("/")
    try:
        probe = store.put(f"{folder}{slash}{STATE_FOLDER}key-probe-{uuid.uuid4().hex}", b"", unique=True)
    except (PermissionDenied, InvalidRequest):  # Such as by a policy that demands a key, which the source's then is.
        return False
    try:
        with suppress(NotFound):
            store.delete(probe.key, if_generation=probe.generation)
    except PermissionDenied:
        log.warning("The empty object %s stays, since this identity may not delete it.", store.url(probe.key))
    return probe.kms_key_name is not None
