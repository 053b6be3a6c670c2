"""Who a store calls as: without its secrets for an outbox, and with them for a worker that was granted them."""

import hashlib
import re
from typing import Any

from bucketline.core.errors import UsageError
from bucketline.storage.access import Access
from bucketline.storage.credentials import Credentials
from bucketline.storage.gcs.client import credentials_in_use
from bucketline.storage.gcs.credential_sources import read_json_file
from bucketline.storage.reference import StoreRef

_EMAIL = re.compile(r'"client_email"\s*:\s*"([^"]+)"')


def reference_to(endpoint: str, bucket: str, access: Access) -> StoreRef:
    if (credentials := credentials_in_use(access)) is None:
        return StoreRef(endpoint, bucket, access.billing_project)
    reference = credentials.reference()
    return StoreRef(endpoint, bucket, access.billing_project, reference, _account(credentials, reference))


def _account(credentials: Credentials, reference: dict[str, Any]) -> str | None:
    if credentials.key_file:
        return read_json_file(credentials.key_file, f"the credentials file {credentials.key_file}").get("client_email")
    if credentials.key_json and (email := _EMAIL.search(credentials.reveal("key_json"))):
        return email[1]
    unnamed = [credentials.reveal(name) for name, value in sorted(reference.items()) if value == {"variable": None}]
    return hashlib.sha256(ascii(unnamed).encode()).hexdigest()[:16] if unnamed else None


def credentials_to_send(access: Access) -> dict[str, Any] | None:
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
