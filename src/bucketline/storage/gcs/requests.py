"""Requests to GCS under the retry policy, with refusals as errors that name the object, the cause and the remedy."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from bucketline.core import errors
from bucketline.core.http import Unreachable, is_passing
from bucketline.core.retry import retrying
from bucketline.storage.gcs.network import HttpError
from bucketline.storage.locations import is_state
from bucketline.storage.store import KeyRefused

T = TypeVar("T")

_VIEWER, _CREATOR, _USER = (f"roles/storage.object{name}" for name in ("Viewer", "Creator", "User"))
_ROLE_FOR_PERMISSION = {"get": _VIEWER, "list": _VIEWER, "create": _CREATOR}
_ROLE_FOR_VERB = {"read": _VIEWER, "list": _VIEWER, "write": _CREATOR}
_WRITES = ("write", "copy to", "compose")
_CONFLICT = "At least one of the pre-conditions you specified did not hold"


class Refused(errors.PermissionDenied):
    """A refusal that is a policy's, unless the name turns out to be taken or changed."""


class ConflictReported(Refused):
    """In the words that GCS has for a real conflict."""


class CannotReplace(ConflictReported):
    """The name is taken, and the identity may create but not delete."""


class _KeyDenied(errors.PermissionDenied, KeyRefused):
    pass


class _KeyAgainstPolicy(Refused, KeyRefused):
    pass


class _KeyInvalid(errors.InvalidRequest, KeyRefused):
    pass


_ABOUT_KEY: dict[type, type[KeyRefused]] = {
    errors.PermissionDenied: _KeyDenied,
    Refused: _KeyAgainstPolicy,
    errors.InvalidRequest: _KeyInvalid,
}


@dataclass(frozen=True)
class Attempted:
    """What a request was for."""

    verb: str
    bucket: str
    key: str
    source_bucket: str | None = None
    """Where a copy reads."""

    def __str__(self) -> str:
        return f"Cannot {self.verb} gs://{self.bucket}/{self.key}"

    def explain(self, refusal: HttpError) -> errors.BucketlineError:
        error = self._error_for(refusal)
        kind = _ABOUT_KEY.get(type(error)) if "KMS" in refusal.detail else None
        return kind(str(error)) if kind else error

    def _error_for(self, refusal: HttpError) -> errors.BucketlineError:
        status, detail = refusal.status, refusal.detail
        said = f"{self}: GCS answered {refusal}."
        if is_passing(status):
            return errors.Unavailable(said)
        if status == 401:
            return errors.AuthenticationFailed(f"{said} Pass --credentials, or renew the ones in use.")
        if status == 403 and (remedy := refusal.remedy_beyond_roles()):
            return errors.PermissionDenied(f"{said} {remedy}")
        if status == 403:
            return self._denial(said, detail)
        if status == 404 and (self.verb in ("list", "write") or detail.startswith("The specified bucket does not")):
            return errors.BucketNotFound(
                f"{self}: the bucket {self.bucket} does not exist. Create it, or correct the name."
            )
        if status == 404:
            return errors.NotFound(f"{self}: it does not exist, or was replaced after it was seen.")
        if status == 412:
            remedy = f"Check the policies of the bucket {self.bucket} and of its organization."
            return (ConflictReported if _CONFLICT in detail else Refused)(f"{said} {remedy}")
        if status == 400 and "crc32c" in detail.lower():
            return errors.ChecksumMismatch(f"{self}: the bytes were damaged on the way.")
        if status == 400 and "requester pays" in detail.lower():
            return errors.PermissionDenied(f"{said} Name the project that pays with --billing-project.")
        return errors.InvalidRequest(said)

    def _denial(self, said: str, detail: str) -> errors.PermissionDenied:
        named = re.search(r"storage\.objects\.(\w+)", detail)
        if named and named[1] == "delete" and self.verb in _WRITES:
            return CannotReplace(f"{said} Replacing it needs {_USER} on {self.bucket}.")
        if named:
            keeps_state = self.verb in _WRITES and is_state(self.key)  # What is staged there is also removed.
            role = _USER if self.verb == "move" or keeps_state else _ROLE_FOR_PERMISSION.get(named[1], _USER)
            bucket = self.source_bucket if named[1] == "get" and self.source_bucket else self.bucket
            remedy = f"Grant {role} on the bucket {bucket}."
        elif "serviceusage" in detail:
            remedy = "Grant roles/serviceusage.serviceUsageConsumer on the project that pays."
        elif re.search(r"\b(retention|hold)\b", detail, re.IGNORECASE):
            remedy = "The bucket's retention policy or a hold protects it."
        elif re.search(r"\bscopes?\b", detail):
            remedy = "Use a token with the scope devstorage.read_write."
        elif "KMS" in detail:
            remedy = "Grant the bucket's service agent roles/cloudkms.cryptoKeyEncrypterDecrypter on the key."
        else:
            remedy = f"Grant {_ROLE_FOR_VERB.get(self.verb, _USER)} on the bucket {self.bucket}."
        return errors.PermissionDenied(f"{said} {remedy}")


class Requests:
    """The requests of one operation, each retried, with their refusals explained."""

    def __init__(self, attempted: Attempted, retry_for: float) -> None:
        self.attempted = attempted
        self._retry_for = retry_for
        self.in_doubt = False
        """An attempt failed in a way that leaves open whether it took effect."""

    def __call__(self, request: Callable[[], T]) -> T:
        def attempt() -> T:
            try:
                return request()
            except HttpError as refusal:
                self.in_doubt |= refusal.status in (408, 409) or refusal.status >= 500
                raise self.attempted.explain(refusal) from None
            except errors.Unavailable as fault:
                self.in_doubt |= not isinstance(fault, Unreachable)
                raise errors.Unavailable(f"{self.attempted}: {fault}") from None

        return retrying(attempt, seconds=self._retry_for)
