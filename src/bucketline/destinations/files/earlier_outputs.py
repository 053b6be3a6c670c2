"""Finding the outputs of earlier loads, which a ledger that is elsewhere or gone leaves behind."""

import re
import uuid
from contextlib import suppress

from bucketline.core.errors import DiskError, PermissionDenied, UsageError
from bucketline.storage.if_exists import stable_id
from bucketline.storage.locations import Address
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import objects_under

_DATED_NAME = r"[^/]*\d{4}/\d\d/\d\d/\d\d-\d\d-\d\d-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def find_output(dest: Address, object_prefix: str = "") -> ObjectInfo | None:
    """An object that a load has published here. Those in other subfolders belong to destinations of their own."""
    subfolder = re.escape(object_prefix[: object_prefix.rfind("/") + 1])
    name = re.compile(f"(?:{subfolder})?(?:[^/]+=[^/]*/)*{_DATED_NAME}[.][^/]+")
    # With --state, an identity need only create objects here, and on a cluster only the workers need one.
    with suppress(PermissionDenied, UsageError, DiskError):
        for info in objects_under(dest.store, dest.key):
            if name.fullmatch(info.key, len(dest.key)) and not _is_from_sink(info):
                return info
    return None


def _is_from_sink(info: ObjectInfo) -> bool:
    """`write` gives the same kind of names and keeps no ledger, but derives each name from its write id."""
    return info.write_id is not None and str(uuid.UUID(stable_id(info.write_id, "name"), version=4)) in info.key
