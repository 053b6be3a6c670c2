"""Objects as JSON: what a reply shows, and what a request may set."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeAlias
from urllib.parse import quote

import msgspec

from bucketline.emulator.buckets import Attributes, Bucket, StoredObject
from bucketline.emulator.wire import ApiError

Mask: TypeAlias = dict[str, "Mask"]
"""The fields that a request selects. An empty mask selects everything."""

_EDITABLE = {
    "contentType": "content_type",
    "contentEncoding": "content_encoding",
    "contentDisposition": "content_disposition",
    "contentLanguage": "content_language",
    "cacheControl": "cache_control",
    "customTime": "custom_time",
}
_OBJECT_FIELDS = re.compile(
    "|".join(_EDITABLE) + "|kind|id|selfLink|mediaLink|name|bucket|generation|metageneration|storageClass"
    "|size|md5Hash|crc32c|etag|timeCreated|updated|timeFinalized|timeStorageClassUpdated|timeDeleted|metadata"
    "|kmsKeyName|componentCount|acl|owner|temporaryHold|eventBasedHold|retention|retentionExpirationTime"
    "|customerEncryption|contexts|softDeleteTime|hardDeleteTime|restoreToken"
)
_KMS_KEY = re.compile(r"projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+")
_MAX_METADATA_BYTES = 8 * 1024


@lru_cache(maxsize=256)
def parse_mask(text: str) -> Mask:
    """Parse a `fields` parameter such as `items(name,metadata/id),nextPageToken`."""
    root: Mask = {}
    groups, current = [root], root
    for token in re.findall(r"[(),]|[^(),/\s]+", text):
        if token == "(":
            groups.append(current)
        elif token == ")" and len(groups) > 1:
            groups.pop()
        elif token == ",":
            current = groups[-1]
        elif token != "*":
            current = current.setdefault(token, {})
    if text.count("(") != text.count(")"):
        raise ApiError(400, f"Invalid field selection {text}", "invalidParameter")
    return root


def select(document: Any, mask: Mask) -> Any:
    if not mask or not isinstance(document, dict):
        return document
    return {key: select(value, mask[key]) for key, value in document.items() if key in mask}


def check_mask(mask: Mask, known: re.Pattern[str] = _OBJECT_FIELDS) -> Mask:
    for name in mask:
        if not known.fullmatch(name):
            raise ApiError(400, f"Invalid field selection {name}", "invalidParameter")
    return mask


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def describe(stored: StoredObject, endpoint: str, mask: Mask) -> dict[str, Any]:
    created = timestamp(stored.created)
    resource = {
        "kind": "storage#object",
        "id": f"{stored.bucket}/{stored.name}/{stored.generation}",
        "name": stored.name,
        "bucket": stored.bucket,
        "generation": str(stored.generation),
        "metageneration": str(stored.metageneration),
        "storageClass": stored.storage_class,
        "size": str(stored.size),
        "md5Hash": stored.md5 if not mask or "md5Hash" in mask else None,
        "crc32c": stored.crc32c,
        "componentCount": stored.content.components,
        "etag": stored.etag,
        "timeCreated": created,
        "timeFinalized": created,
        "timeStorageClassUpdated": created,
        "updated": created if stored.updated is stored.created else timestamp(stored.updated),
        "metadata": stored.metadata,
        # GCS reports the key's version, though a write must name the key alone.
        "kmsKeyName": stored.kms_key and f"{stored.kms_key}/cryptoKeyVersions/1",
    }
    for key, attribute in _EDITABLE.items():
        resource[key] = getattr(stored, attribute)
    if not mask or "selfLink" in mask or "mediaLink" in mask:
        path = f"storage/v1/b/{stored.bucket}/o/{quote(stored.name, safe='')}"
        resource["selfLink"] = f"{endpoint}/{path}"
        resource["mediaLink"] = f"{endpoint}/download/{path}?generation={stored.generation}&alt=media"
    if not mask:
        return {key: value for key, value in resource.items() if value}
    return {key: select(resource[key], inner) for key, inner in mask.items() if resource.get(key)}


def describe_all(objects: list[StoredObject], endpoint: str, mask: Mask) -> list[msgspec.Raw]:
    """Return objects as a listing shows them: without the checksums of those that have a customer-managed key."""
    key = repr(mask)
    for stored in objects:
        if key not in stored.renderings:
            resource = describe(stored, endpoint, mask)
            for hidden in ("crc32c", "md5Hash") if stored.kms_key else ():
                resource.pop(hidden, None)
            stored.renderings[key] = msgspec.json.encode(resource)
    return [msgspec.Raw(stored.renderings[key]) for stored in objects]


def describe_bucket(bucket: Bucket) -> dict[str, Any]:
    resource = {
        "kind": "storage#bucket",
        "id": bucket.name,
        "name": bucket.name,
        "metageneration": "1",
        "location": bucket.location,
        "storageClass": bucket.storage_class,
        "timeCreated": timestamp(bucket.created),
        "updated": timestamp(bucket.created),
        "billing": bucket.requester_pays and {"requesterPays": True},
        "versioning": bucket.versioning and {"enabled": True},
        "retentionPolicy": bucket.retention and {"retentionPeriod": "3155760000"},
        "hierarchicalNamespace": bucket.hierarchical and {"enabled": True},
        "encryption": bucket.kms_key and {"defaultKmsKeyName": bucket.kms_key},
    }
    return {key: value for key, value in resource.items() if value}


def attributes_of(stored: StoredObject) -> dict[str, Any]:
    return {name: getattr(stored, name) for name in Attributes.__dataclass_fields__}


def editable_fields(stored: StoredObject) -> dict[str, Any]:
    """Return the request body that would give a new object this one's editable metadata."""
    return {key: getattr(stored, name) for key, name in _EDITABLE.items()} | {"metadata": stored.metadata}


def edited_attributes(body: dict[str, Any], metadata: dict[str, str]) -> dict[str, Any]:
    """Return the attributes that `body` sets, with its custom metadata merged into `metadata`."""
    changes = {name: _text(body, key) for key, name in _EDITABLE.items() if key in body}
    if "content_type" in changes and not changes["content_type"]:
        changes["content_type"] = Attributes.content_type
    edits = body.get("metadata", {})
    if not isinstance(edits, dict | None):
        raise ApiError(400, "Invalid value for metadata: it must be an object.")
    merged = {} if edits is None else metadata | edits
    merged = {key: str(value) for key, value in merged.items() if value is not None}
    if sum(len(key.encode()) + len(value.encode()) for key, value in merged.items()) > _MAX_METADATA_BYTES:
        raise ApiError(400, f"Custom metadata is limited to {_MAX_METADATA_BYTES} bytes.")
    return changes | {"metadata": merged}


def new_attributes(body: dict[str, Any], bucket: Bucket, kms_key: str | None) -> dict[str, Any]:
    """Return a new object's attributes: what `body` sets, and otherwise the bucket's defaults."""
    storage_class = (_text(body, "storageClass") or bucket.storage_class).upper()
    bucket.check_storage_class(storage_class)
    kms_key = kms_key or _text(body, "kmsKeyName")
    if kms_key and not _KMS_KEY.fullmatch(kms_key):
        raise ApiError(400, f"Malformed Cloud KMS crypto key: {kms_key}")
    return edited_attributes(body, {}) | {
        "storage_class": storage_class,
        "kms_key": kms_key or bucket.kms_key,
    }


def _text(body: dict[str, Any], key: str) -> str | None:
    value = body.get(key)
    # These values come back as headers.
    if value is not None and not (isinstance(value, str) and value.isprintable()):
        raise ApiError(400, f"Invalid value for {key}: {value!r}")
    return value
