"""V4 signed URLs."""

import logging
import os
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from pydantic import Field

from bucketline.core.errors import PermissionDenied, UsageError
from bucketline.core.operation import operation
from bucketline.core.results import Result, Timestamp
from bucketline.objects.sign_options import SignOptions, checked_lifetime
from bucketline.storage.credentials import Credentials
from bucketline.storage.locations import Address, resolve
from bucketline.storage.transfer import is_gcs

if TYPE_CHECKING:
    from bucketline.storage.gcs.identity import Identity

IAM_KEY_LIFETIME = 12 * 3600

log = logging.getLogger(__name__)


class SignResult(Result):
    signed_url: str = Field(repr=False)
    method: str
    object_key: str
    expires_at: Timestamp


@operation(SignOptions)
def sign(options: SignOptions) -> SignResult:
    """Make a URL with which anyone can download, or upload, one object until it expires."""
    address = resolve(options.location, options)
    url = signed_url(address, options.method, options.expires, create_only=options.create_only)
    signed_at = datetime.fromisoformat(parse_qs(urlsplit(url).query)["X-Goog-Date"][0])
    expires_at = signed_at + timedelta(seconds=int(options.expires))
    return SignResult(signed_url=url, method=options.method, object_key=address.key, expires_at=expires_at)


def _key_of_the_environment() -> "Identity | None":
    """Default credentials are never sent to an emulator, but signing with a key sends nothing."""
    from bucketline.storage.gcs.credential_sources import read_json_file
    from bucketline.storage.gcs.identity import identity_of

    if not (named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")):
        return None
    is_key = read_json_file(Path(named), f"the credentials file {named}").get("type") == "service_account"
    return identity_of(Credentials(key_file=Path(named)), None) if is_key else None


def signed_url(address: Address, method: str, seconds: float, *, create_only: bool = False) -> str:
    """Sign with the identity's key, or else through IAM. Neither checks that the object exists or may be reached."""
    from bucketline.storage.gcs.identity import cannot_sign  # Loads google-auth.

    store = address.store
    if not is_gcs(store):
        raise UsageError(f"Cannot sign {address.url}: it is a local path. Name an object in a bucket.")
    if address.is_folder:
        raise UsageError(f"Cannot sign {address.url}: it is a folder. Name one object.")
    try:
        lifetime = timedelta(seconds=int(checked_lifetime(seconds)))
    except ValueError as mistake:
        raise UsageError(f"Cannot sign {address.url}. {mistake}.") from None
    blob, identity, payer = store.blob(address.key), store.transport.identity, store.access.billing_project
    identity = identity or _key_of_the_environment()

    def attempt() -> str:
        if identity is None:
            raise cannot_sign("No credentials were given.")
        signer = identity.signer()
        url: str = blob.generate_signed_url(
            lifetime,
            version="v4",
            method=method,
            credentials=signer,
            api_access_endpoint=store.transport.endpoint,
            headers={"x-goog-if-generation-match": "0"} if create_only else None,
            query_parameters={"userProject": payer} if payer else None,
        )
        if signer.is_remote and seconds > IAM_KEY_LIFETIME:
            log.warning("The URL may stop working after 12 hours, when Google may rotate the key that signed it.")
        return url

    try:
        return store.requests("sign", address.key)(attempt)
    except PermissionDenied as denial:
        raise PermissionDenied(f"Cannot sign {address.url}. {denial}") from None
