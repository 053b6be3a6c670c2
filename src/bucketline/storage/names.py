"""The rule that a new object's name keeps in every store."""

from bucketline.core.errors import InvalidRequest

LONGEST_NAME = 1024


def check_recordable(key: str) -> None:
    """Raise InvalidRequest for a name that a ledger, an outbox or a line of a listing could not hold."""
    try:
        size = len(key.encode())
    except UnicodeEncodeError:
        size = 0
    if not 0 < size <= LONGEST_NAME:
        raise illegal_name(key, f"a name is 1 to {LONGEST_NAME} bytes of UTF-8")
    if "\n" in key or "\r" in key:
        raise illegal_name(key, "a name cannot hold a line break")


def illegal_name(key: str, cause: str) -> InvalidRequest:
    return InvalidRequest(f"{key[:80]!r} cannot be an object's name: {cause}. Choose another name.")
