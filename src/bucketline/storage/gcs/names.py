"""Which names GCS allows for an object."""

from bucketline.core.errors import InvalidRequest

LONGEST_NAME = 1024


def check_name(key: str) -> None:
    """Raise InvalidRequest for a name that no object can have."""
    try:
        size = len(key.encode())
    except UnicodeEncodeError:
        size = 0
    if not 0 < size <= LONGEST_NAME:
        cause = f"a name is 1 to {LONGEST_NAME} bytes of UTF-8"
    elif "\n" in key or "\r" in key:
        cause = "a name cannot hold a line break"
    elif key in (".", "..") or key.startswith(".well-known/acme-challenge/"):
        cause = "GCS reserves it"
    else:
        return
    raise InvalidRequest(f"{key[:80]!r} cannot be an object's name: {cause}. Choose another name.")
