"""What other packages implement to add a store, a source, a destination or a format."""

from bucketline.storage.access import Access
from bucketline.storage.reference import StoreRef
from bucketline.storage.store import (
    ABSENT,
    WRITE_ID,
    Attributes,
    CannotMove,
    Checksum,
    Download,
    ObjectInfo,
    Readable,
    SignedUrl,
    Store,
)

__all__ = [
    "ABSENT",
    "WRITE_ID",
    "Access",
    "Attributes",
    "CannotMove",
    "Checksum",
    "Download",
    "ObjectInfo",
    "Readable",
    "SignedUrl",
    "Store",
    "StoreRef",
]
