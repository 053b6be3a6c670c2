"""One call under a node's timeout and retries. No attempt repeats the effect of an earlier one."""

import logging
import posixpath
import time
from dataclasses import dataclass, replace

from bucketline.core import deadline, errors
from bucketline.core.errors import BucketlineError, DeadlineExceeded, StateError, Undelivered
from bucketline.core.operation import bounded
from bucketline.core.results import Result
from bucketline.core.retry import backoff
from bucketline.objects.delete import DeleteResult
from bucketline.objects.relocate import MoveResult
from bucketline.pipeline.config.calls import Call
from bucketline.pipeline.config.options import Settings
from bucketline.storage.if_exists import WriteIntent
from bucketline.storage.locations import Address, resolve
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import checksum_of, find, objects_under

LONGEST_BACKOFF = 60.0

# What a later attempt does not do again, and so does not count again.
_ADDED_UP = ("loaded", "records", "bad_rows", "moved", "copied", "deleted", "bytes", "objects", "bad_row_objects")

# The same call would meet these again. A missing object may yet arrive, and a new grant takes minutes to spread.
_LASTING = {
    error.code
    for error in (
        *(errors.UsageError, errors.InvalidRequest, errors.BucketNotFound, errors.AuthenticationFailed),
        *(errors.AlreadyExists, errors.Unconfirmed, errors.BadData, errors.LimitExceeded, errors.StateError),
    )
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempted:
    result: Result | None
    error: BucketlineError | None
    retries: int


def attempt(call: Call, settings: Settings, label: str) -> Attempted:
    """Raises only if the work around the node is stopped."""
    if settings.may_retry and "intent" in call.kind.model.model_fields:
        call = call.with_options(intent=WriteIntent.new())
    work = _Removal(call) if settings.may_retry and call.kind.removes else None
    total: Result | None = None
    caller, retries = call.caller(), 0
    while True:
        started = time.monotonic()
        try:
            with caller.calling(), bounded(settings.timeout):
                result = work.run() if work else call.kind.operation.run(call.options)
            caller.respell(result)
            error = result.failure()
        except BucketlineError as failure:
            result, error = failure.partial, failure
        if error is not None:
            deadline.check()
        if result is not None:
            total = _added(total, result) if total is not None and call.kind.resumes else result
        if (
            error is None
            or retries == settings.retries
            or _is_lasting(call, error, result)
            or not _is_retried(error, settings, time.monotonic() - started)
        ):
            return Attempted(total, error, retries)
        wait = backoff(retries, settings.backoff, LONGEST_BACKOFF, jitter=0.2)
        retries += 1
        log.warning("%s: %s Retry %d of %d in %.1f s.", label, error, retries, settings.retries, wait)
        deadline.sleep(wait)


def _is_lasting(call: Call, error: BucketlineError, result: Result | None) -> bool:
    if call.kind.signs and isinstance(error, errors.PermissionDenied):  # These credentials cannot sign.
        return True
    if result is None or result is error.partial:
        return error.code in _LASTING
    # Work on many files is worth repeating if any one of them may pass.
    parts = dict(result)
    causes = [file.error for name in ("files", "untidied") for file in parts.get(name) or () if file.error]
    return all(cause.code in _LASTING for cause in causes or parts.get("failures") or [error])


def _is_retried(error: BucketlineError, settings: Settings, seconds: float) -> bool:
    # A write that times out is safe in the outbox, and says that instead.
    is_late = settings.timeout is not None and seconds >= settings.timeout
    if isinstance(error, DeadlineExceeded) or (isinstance(error, Undelivered) and is_late):
        return settings.retry_on_timeout
    return settings.retries_failures and not isinstance(error, Undelivered)


def _added(earlier: Result, later: Result) -> Result:
    """An attempt at many files reports only its own share, but later nodes need the whole."""
    before, after = dict(earlier), dict(later)
    sums = {name: before[name] + (after[name] or type(before[name])()) for name in _ADDED_UP if before.get(name)}
    if "files" in before:
        sums["files"] = [file for file in before["files"] if not file.error] + after["files"]
    if "copied" in before:  # The later attempt skipped what the earlier one had copied.
        sums["skipped"] = max(after["skipped"] - before["copied"], 0)
    return later.model_copy(update=sums)


class _Removal:
    """A delete or move. Of one object, it is bound to the generation that the first attempt saw.

    A retry would otherwise fail on finding the object gone, or remove one that has arrived since.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._seen: ObjectInfo | None = None
        self._checksum: str | None = None

    def run(self) -> Result:
        call = self._call
        source = self._address(call.kind.locations[0])
        is_one = not source.is_folder and (not call.kind.matches or call.option("literal") or not source.is_pattern)
        if is_one and not call.option("dry_run"):
            live = find(source.store, source.key)
            if self._seen is None:
                self._seen = live if live and call.option("generation") in (None, live.generation) else None
            elif live is None or live.generation != self._seen.generation:
                return self._already_done(source, self._seen)
            if self._seen and not call.kind.writes:
                call = call.with_options(generation=self._seen.generation)
            elif self._seen and not source.store.keeps_attributes:
                self._checksum = checksum_of(source.store, self._seen)
        return call.kind.operation.run(call.options)

    def _already_done(self, source: Address, seen: ObjectInfo) -> Result:
        if not self._call.kind.writes:
            return DeleteResult(object_key=source.key)
        dest = self._address("dest")
        key = dest.child(posixpath.basename(source.key)).key if dest.is_folder else dest.key
        checksum = seen.crc32c or self._checksum
        # The listing also finds KEY.1 and KEY.<time>.
        for info in objects_under(dest.store, key):
            if info.size == seen.size and checksum_of(dest.store, info) == checksum:
                return MoveResult(moved=1, skipped=0, failed=0, bytes=seen.size, failures=[])
        raise StateError(
            f"{source.url} was replaced or deleted between attempts, and {replace(dest, key=key).url} "
            "does not hold what it was. Nothing more was moved; run the pipeline again to move what is there now."
        )

    def _address(self, name: str) -> Address:
        return resolve(self._call.option(name), self._call.options, beside=self._call.beside(name))
