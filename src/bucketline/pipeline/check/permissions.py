"""Asks each bucket whether a node's credentials may do what the node does."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bucketline.core.errors import BucketlineError, PermissionDenied
from bucketline.core.operation import bounded
from bucketline.destinations.sql.url import is_database
from bucketline.objects.sign import signed_url
from bucketline.pipeline.config.calls import Call
from bucketline.pipeline.config.kinds import SOURCES
from bucketline.pipeline.config.locations import UNKNOWN_PLACE, url_of
from bucketline.storage.connection import AccessOptions, Connection
from bucketline.storage.gcs.store import GcsStore
from bucketline.storage.locations import Address, resolve

PATIENCE = 20.0
"""Seconds for one question, so that an outage is reported and not waited out."""

_ALL = ("get", "list", "create", "delete")
_LEDGER = {"get", "list", "create", "delete"}


def _needs(call: Call, name: str, address: Address) -> set[str]:
    """The `storage.objects.` permissions that the call uses at one of its locations."""
    if call.method == "sign":  # A signed URL acts with its signer's permissions.
        return {"create"} if str(call.option("method")).upper() == "PUT" else {"get"}
    if call.method == "list":
        return {"list"}
    if name in SOURCES:
        is_many = address.is_folder or call.option("regex") or (call.kind.matches and address.is_pattern)
        removes = call.method in ("delete", "move") or call.option("after")
        reads = call.method != "delete" or not (is_many or call.option("generation"))
        return {need for need, is_needed in (("get", reads), ("list", is_many), ("delete", removes)) if is_needed}
    if call.method == "ingest":
        return _LEDGER if name == ("dest" if call.option("state") is None else "state") else {"create"}
    taken = {"overwrite": {"get", "delete"}, "version": {"list"}}.get(call.option("if_exists"), set())
    return {"create", *taken, *(["get"] if call.option("sign") else [])}


class Prober:
    """Each identity is asked about once for each bucket."""

    def __init__(self) -> None:
        self._granted: list[tuple[GcsStore, set[str] | BucketlineError]] = []

    def connection_problems(self, connection: Connection) -> Iterator[str]:
        try:
            address = resolve(connection.at(), AccessOptions(retry_for=2))
            if isinstance(address.store, GcsStore):
                self._permissions(address.store)
        except BucketlineError as error:
            yield str(error)

    def call_problems(self, call: Call) -> Iterator[str]:
        options = call.options.model_copy(update={"retry_for": 2})
        for name, place in call.places():
            url = url_of(place, call.beside(name))
            if url.startswith(UNKNOWN_PLACE) or is_database(place) or name == "file":
                continue
            try:
                yield from self._place_problems(call, name, resolve(place, options, beside=call.beside(name)))
            except BucketlineError as error:
                yield str(error)

    def _place_problems(self, call: Call, name: str, address: Address) -> Iterator[str]:
        needs = _needs(call, name, address)
        if not isinstance(address.store, GcsStore):
            path = Path(address.pattern().prefix)
            folder = next(each for each in [path, *path.parents] if each.is_dir())
            if not os.access(folder, os.W_OK if needs & {"create", "delete"} else os.R_OK):
                yield f"This user may not use the folder {folder}. Check its permissions."
            return
        if missing := needs - self._permissions(address.store):
            role = "Viewer" if missing <= {"get", "list"} else "Creator" if missing == {"create"} else "User"
            names = ", ".join(f"storage.objects.{each}" for each in _ALL if each in missing)
            yield f"It lacks {names} on the bucket {address.store.bucket}. Grant roles/storage.object{role}."
        if call.method == "sign" or call.option("sign"):
            sample = replace(address, key="any")
            try:
                with bounded(PATIENCE):
                    signed_url(sample, "GET", 1)
            except PermissionDenied as denial:
                yield str(denial).replace(sample.url, f"in the bucket {address.store.bucket}")

    def _permissions(self, store: GcsStore) -> set[str]:
        known = (
            found for other, found in self._granted if (other.bucket, other.access) == (store.bucket, store.access)
        )
        if (found := next(known, None)) is None:
            try:
                with bounded(PATIENCE):
                    found = _ask(store)
            except BucketlineError as error:
                found = error
            self._granted.append((store, found))
        if isinstance(found, BucketlineError):
            raise found
        return found


def _ask(store: GcsStore) -> set[str]:
    """Unlike reading the bucket's metadata, testPermissions needs no permission of its own."""
    bucket = store.google_bucket
    wanted = [f"storage.objects.{each}" for each in _ALL]
    granted = store.requests("list", "")(lambda: bucket.test_iam_permissions(wanted, retry=None))
    return {each.removeprefix("storage.objects.") for each in granted}
