"""Reaching a location that a ledger names. It holds no credentials, so they come from the run that reads it."""

from collections.abc import Iterable

from bucketline.storage.connection import AccessOptions
from bucketline.storage.locations import Address, resolve


def address_of(location: str, folders: Iterable[Address | None], access: AccessOptions) -> Address:
    """With the credentials of the first of `folders` that holds it, if one does."""
    for folder in folders:
        if folder and location.startswith(folder.url):
            return Address(folder.store, location.removeprefix(folder.store.url("")))
    return resolve(location, access.model_copy(update={"connection": None}))
