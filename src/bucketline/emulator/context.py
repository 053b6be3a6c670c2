"""What every handler shares: the request in hand, and the rules that guard a write."""

from dataclasses import dataclass

from bucketline.emulator.buckets import Bucket, Content, StoredObject
from bucketline.emulator.faults import Call
from bucketline.emulator.identities import Caller
from bucketline.emulator.refusals import POLICIES, precondition_failed
from bucketline.emulator.resources import Mask, check_mask, describe, parse_mask
from bucketline.emulator.state import State, Write
from bucketline.emulator.wire import ApiError, Reply, Request, json_reply

_UNRESTRICTED = Caller(unrestricted=True)


@dataclass(slots=True)
class Context:
    state: State
    request: Request
    call: Call
    _caller: Caller | None = None

    @property
    def caller(self) -> Caller:
        if self._caller is None:
            if authorization := self.request.headers.get("authorization"):
                return self.act_as(self.state.directory.authenticate(authorization))
            return _UNRESTRICTED if self.state.anonymous else Caller()
        return self._caller

    def act_as(self, caller: Caller) -> Caller:
        self._caller = caller
        self.call.identity = caller.identity.email if caller.identity else None
        return caller

    def bucket(self, permission: str | None, name: str | None = None) -> Bucket:
        """Return the request's bucket, or the one named, if the caller may use it this way."""
        caller = self.caller
        bucket = self.state.bucket(name or self.call.bucket)
        if bucket.requester_pays and not (
            self.request.query.get("userProject") or self.request.headers.get("x-goog-user-project")
        ):
            raise ApiError(400, "Bucket is a requester pays bucket but no user project provided.", "required")
        if permission:
            caller.require(permission, bucket.name)
        return bucket

    def find(self, bucket: Bucket, *, as_source: bool = False) -> StoredObject:
        """Return the object that the request names, if it meets the request's preconditions."""
        query = self.request.query
        stored = bucket.find(self.call.name, number(query, "sourceGeneration" if as_source else "generation"))
        check_conditions(query, stored, "ifSource" if as_source else "if")
        return stored

    def mask(self) -> Mask:
        return parse_mask(self.request.query.get("fields", ""))

    def object_mask(self) -> Mask:
        return check_mask(self.mask())

    def show(self, stored: StoredObject, mask: Mask) -> Reply:
        return json_reply(describe(stored, self.state.endpoint, mask))


def number(parameters: dict[str, str], name: str) -> int | None:
    text = parameters.get(name)
    if text is None:
        return None
    if not text.isdecimal() or len(text) > 19 or int(text) >= 2**63:
        raise ApiError(400, f"Invalid long value for {name}: '{text}'.", "invalidParameter")
    return int(text)


def check_conditions(query: dict[str, str], stored: StoredObject | None, prefix: str = "if") -> None:
    actual = {
        "Generation": stored.generation if stored else 0,
        "Metageneration": stored.metageneration if stored else None,
    }
    for subject, value in actual.items():
        if number(query, f"{prefix}{subject}Match") not in (None, value):
            raise precondition_failed()
    for subject, value in actual.items():
        unwanted = number(query, f"{prefix}{subject}NotMatch")
        if unwanted is not None and (unwanted == value or stored is None):
            raise ApiError(304, "Not Modified")


def check_retention(bucket: Bucket, name: str) -> None:
    if bucket.retention:
        raise ApiError(
            403,
            f"Object '{bucket.name}/{name}' is subject to bucket's retention policy or object retention "
            "and cannot be deleted or overwritten.",
            "retentionPolicyNotMet",
        )


def count_write(state: State, bucket: Bucket, name: str) -> None:
    if not state.limit_writes_per_name:
        return
    now = state.clock()
    if now - bucket.last_written.get(name, 0.0) < 1:
        raise ApiError(
            429,
            f"The object {bucket.name}/{name} exceeded the rate limit for object mutation operations "
            "(create, update, and delete). Please reduce your request rate.",
        )
    bucket.last_written[name] = now


def check_write(state: State, write: Write) -> None:
    """Refuse a write that could not happen right now."""
    write.bucket.check_name(write.name)
    if write.bucket.policy and write.name.startswith(write.bucket.policy_prefix):
        raise ApiError(412, *POLICIES[write.bucket.policy])
    current = write.bucket.live.get(write.name)
    if current and state.forbidden_before_precondition:
        write.caller.require("storage.objects.delete", write.bucket.name)
    check_conditions(write.conditions, current)
    if current:
        write.caller.require("storage.objects.delete", write.bucket.name)
        check_retention(write.bucket, write.name)


def commit(state: State, write: Write, content: Content) -> StoredObject:
    """Create the object, or refuse and change nothing. The caller holds the lock."""
    check_write(state, write)
    count_write(state, write.bucket, write.name)
    return state.store(write.bucket, write.name, content, write.attributes)
