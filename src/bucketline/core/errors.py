"""Every error that bucketline raises. A message names the object, the cause and the remedy."""

import logging
from typing import Any, ClassVar

failure_log = logging.getLogger("bucketline.failures")
"""For the failure of one item, as it happens, if the operation's result or error will hold it too."""


class BucketlineError(Exception):
    """The work failed."""

    code: ClassVar[str] = "failed"
    exit_code: ClassVar[int] = 1
    partial: Any = None
    """The result of what was finished before the failure, if the operation knows it."""

    def __init__(self, *args: object, brief: str | None = None) -> None:
        super().__init__(*args)
        self.brief = brief
        """The message without the failures that it repeats from `failure_log`, for someone who has read those."""


class UsageError(BucketlineError):
    """An option or the configuration is wrong. Nothing was touched."""

    code = "usage"
    exit_code = 2


class NotFound(BucketlineError):
    """The object, or the generation of it that was asked for, does not exist."""

    code = "not_found"


class BucketNotFound(BucketlineError):
    """The bucket does not exist."""

    # Not a NotFound: code that takes a missing object for "nothing there yet" must not swallow this.
    code = "bucket_not_found"


class PreconditionFailed(BucketlineError):
    """The name does not hold the generation that the write or delete was conditioned on."""

    code = "precondition_failed"
    holder: Any = None
    """The object that was seen under the name instead, if the store looked."""


class AlreadyExists(PreconditionFailed):
    """The name is taken."""

    code = "already_exists"


class PermissionDenied(BucketlineError):
    """The identity lacks a permission, or the bucket's policy forbids the change."""

    code = "permission_denied"


class Unconfirmed(PermissionDenied):
    """A reply was lost, the name is known to be taken, and the identity may not look at what holds it."""

    code = "unconfirmed"


class AuthenticationFailed(BucketlineError):
    """The credentials are missing, expired or refused."""

    code = "authentication_failed"


class InvalidRequest(BucketlineError):
    """The store refused the request itself, for example an illegal object name."""

    code = "invalid_request"


class Unavailable(BucketlineError):
    """A passing fault outlasted the retries. The same call may work later."""

    code = "unavailable"
    last_fault: str | None = None
    """What the last attempt met, for a caller that goes on trying and so must not say that it gave up."""


class ChecksumMismatch(Unavailable):
    """The bytes that arrived are not the bytes that were stored."""

    code = "checksum_mismatch"


class DiskError(BucketlineError):
    """A local file could not be read or written, for example on a full disk."""

    code = "disk_error"


def disk_error(error: OSError, path: str | None = None) -> DiskError:
    subject = error.filename or path or "a local file"
    return DiskError(
        f"Cannot use {subject}: {error.strerror or error}. Check the path, its permissions and the free space."
    )


class BadData(BucketlineError):
    """A file or record is truncated, corrupt, ambiguous or past a limit."""

    code = "bad_data"


class BadRow(BadData):
    """Raise it in a transform to refuse the record, with the reason as its message."""


class LimitExceeded(BucketlineError):
    """The job is larger than a limit that an option can raise."""

    code = "limit_exceeded"


class StateError(BucketlineError):
    """A ledger, outbox or history is damaged or has a newer format."""

    code = "bad_state"


class MessagesMissing(StateError):
    """A stream no longer holds the messages that come after those in the ledger."""

    code = "messages_missing"


class Stopped(BucketlineError):
    """The work was told to stop before it finished."""

    code = "stopped"


class DeadlineExceeded(Stopped):
    """The timeout passed before the work finished."""

    code = "timeout"


class Undelivered(BucketlineError):
    """Records are safe in the outbox but not yet delivered."""

    code = "undelivered"
    exit_code = 75


class FilesFailed(BucketlineError):
    """Some files could not be loaded. The others were."""

    code = "files_failed"


class TooFewRecords(BucketlineError):
    """A file has fewer records than its feed is expected to deliver."""

    code = "too_few_records"


class Overdue(BucketlineError):
    """A feed's newest delivery is older than expected."""

    code = "overdue"


class FileChanged(BucketlineError):
    """A file may repeat rows that are loaded, and nothing says what is to become of those."""

    code = "file_changed"


class Unpublished(BucketlineError):
    """A claimed load cannot be finished. It stays open, and other files load."""

    code = "unpublished"


class NodesFailed(BucketlineError):
    """At least one node of a pipeline failed."""

    code = "nodes_failed"


class ExpressionError(BucketlineError):
    """An expression cannot be read or has no value."""

    code = "expression"


def is_interruption(error: BaseException | None) -> bool:
    """Ctrl-C, or what it has become in the library that it struck, as in a serializer or in the middle of a wait."""
    while error and not isinstance(error, KeyboardInterrupt | BucketlineError):
        error = error.__cause__ or error.__context__
    return isinstance(error, KeyboardInterrupt)
