"""Signed URLs."""

from datetime import timedelta

from pydantic import Field

from bucketline.core.errors import UsageError
from bucketline.core.operation import operation
from bucketline.core.results import Result, Timestamp
from bucketline.objects.sign_options import SignOptions, checked_lifetime
from bucketline.storage.locations import Address, resolve
from bucketline.storage.store import SignedUrl


class SignResult(Result):
    signed_url: str = Field(repr=False)
    method: str
    object_key: str
    expires_at: Timestamp


@operation(SignOptions)
def sign(options: SignOptions) -> SignResult:
    """Make a URL with which anyone can download, or upload, one object until it expires."""
    address = resolve(options.location, options)
    url, expires_at = signed_url(address, options.method, options.expires, create_only=options.create_only)
    return SignResult(signed_url=url, method=options.method, object_key=address.key, expires_at=expires_at)


def signed_url(address: Address, method: str, seconds: float, *, create_only: bool = False) -> SignedUrl:
    if not address.store.can_sign:
        cause = "it is a local path" if address.is_local else "its store has no signed URLs"
        raise UsageError(f"Cannot sign {address.url}: {cause}. Name an object in a GCS bucket.")
    if address.is_folder:
        raise UsageError(f"Cannot sign {address.url}: it is a folder. Name one object.")
    try:
        lifetime = timedelta(seconds=int(checked_lifetime(seconds)))
    except ValueError as mistake:
        raise UsageError(f"Cannot sign {address.url}. {mistake}.") from None
    return address.store.sign(address.key, method, lifetime, create_only=create_only)
