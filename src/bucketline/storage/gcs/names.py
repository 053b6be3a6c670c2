"""Which names GCS allows."""

import re

from bucketline.storage.names import check_recordable, illegal_name

_BUCKET = re.compile(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]")


def check_bucket(name: str) -> None:
    if not _BUCKET.fullmatch(name):
        shown = "That" if ":" in name else repr(name)  # What follows a colon may be a password.
        raise ValueError(f"{shown} is not a bucket name: use 3 or more of a-z, 0-9, '-', '_' and '.'.")


def check_name(key: str) -> None:
    check_recordable(key)
    if key in (".", "..") or key.startswith(".well-known/acme-challenge/"):
        raise illegal_name(key, "GCS reserves it")
