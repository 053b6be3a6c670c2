"""V4 signed URLs."""

import logging
import os
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from bucketline.storage.credentials import Credentials
from bucketline.storage.gcs.credential_sources import read_json_file
from bucketline.storage.gcs.identity import Identity, cannot_sign, identity_of
from bucketline.storage.gcs.transport import Transport
from bucketline.storage.store import SignedUrl

if TYPE_CHECKING:
    from google.cloud.storage import Blob

IAM_KEY_LIFETIME = timedelta(hours=12)

log = logging.getLogger(__name__)


def sign(transport: Transport, blob: "Blob", method: str, lifetime: timedelta, *, create_only: bool) -> SignedUrl:
    """Sign with the identity's key, or else through IAM. Neither checks that the object exists or may be reached."""
    if (identity := transport.identity or _key_of_the_environment()) is None:
        raise cannot_sign("No credentials were given.")
    signer, payer = identity.signer(), blob.user_project
    url: str = blob.generate_signed_url(
        lifetime,
        version="v4",
        method=method,
        credentials=signer,
        api_access_endpoint=transport.endpoint,
        headers={"x-goog-if-generation-match": "0"} if create_only else None,
        query_parameters={"userProject": payer} if payer else None,
    )
    if signer.is_remote and lifetime > IAM_KEY_LIFETIME:
        log.warning("The URL may stop working after 12 hours, when Google may rotate the key that signed it.")
    signed_at = datetime.fromisoformat(parse_qs(urlsplit(url).query)["X-Goog-Date"][0])
    return SignedUrl(url, signed_at + lifetime)


def _key_of_the_environment() -> Identity | None:
    """Default credentials are never sent to an emulator, but signing with a key sends nothing."""
    if not (named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")):
        return None
    is_key = read_json_file(Path(named), f"the credentials file {named}").get("type") == "service_account"
    return identity_of(Credentials(key_file=Path(named)), None) if is_key else None
