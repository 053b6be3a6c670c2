"""Uploading: one request for a small object, a resumable session for a stream of any length."""

import contextlib
import io
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from bucketline.core import deadline, progress
from bucketline.core.errors import ChecksumMismatch, InvalidRequest, Unavailable
from bucketline.core.retry import READS
from bucketline.storage.gcs.client import described
from bucketline.storage.gcs.network import HttpError
from bucketline.storage.gcs.new_object import NewObject
from bucketline.storage.gcs.requests import Requests
from bucketline.storage.gcs.transport import Transport
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.streams import Checksum, Readable, start_of

SINGLE_REQUEST_BYTES = 8 << 20
"""The most that Google's client sends in one request."""

PART_BYTES = 16 << 20
"""Held in memory until the server confirms it. GCS wants a multiple of 256 KiB."""

LARGE_UPLOAD_BYTES = 256 << 20
"""Past this, parts are twice the size: each costs a round trip in which nothing is sent."""

PIECE_BYTES = 4 << 20
"""Read at once. A tail that is shorter goes with the part before it, which saves a round trip."""


@dataclass
class _Part:
    """Sent as the pieces that were read, since joining them would cost a copy into fresh memory."""

    pieces: list[bytes]
    size: int
    is_last: bool
    checksum: str
    """Of the upload up to the end of this part."""

    def tail(self, size: int) -> list[memoryview]:
        skipped, views = self.size - size, []
        for piece in self.pieces:
            views.append(memoryview(piece)[max(skipped, 0) :])
            skipped -= len(piece)
        return views


class _SessionLost(Exception):
    """The server has dropped the session, or refused its bytes as damaged. Nothing was stored."""


class Upload:
    def __init__(self, target: NewObject, data: bytes | Readable, requests: Requests) -> None:
        self._target = target
        self._requests = requests
        self._stream: Any = io.BytesIO(data) if isinstance(data, bytes) else data
        self._start = start_of(self._stream)
        self._size = 0
        self._checksum = Checksum()
        self._ahead: list[bytes] = []
        self._part = self._next_part()

    def send(self) -> ObjectInfo:
        if self._part.size <= SINGLE_REQUEST_BYTES:
            return self._send_whole()
        for _ in range(READS):
            url = self._requests(self._target.open_session)
            session = _Session(self._target.transport, url, self._requests)
            with contextlib.suppress(_SessionLost):
                while (resource := session.send(self._part)) is None:
                    self._advance()
                return described(resource, ObjectInfo)
            self._requests.in_doubt = True
            if not self.rewind():
                break
        # This kind of error lets a caller who can open the stream again start over.
        raise ChecksumMismatch(f"{self._requests.attempted}: the upload was lost or damaged on the way. Try again.")

    def rewind(self) -> bool:
        """Get ready to send again, if the first part is still in hand or can be read again."""
        if self._size > self._part.size:
            if self._start is None:
                return False
            self._stream.seek(self._start)
            self._size, self._checksum, self._ahead = 0, Checksum(), []
            self._advance()
        return True

    def whole_size(self) -> int:
        """The length of the data, even if the upload ended before all of it was read."""
        while not self._part.is_last:
            self._advance()
        return self._size

    def whole_checksum(self) -> str:
        self.whole_size()
        return self._part.checksum

    def _send_whole(self) -> ObjectInfo:
        def attempt() -> Any:
            progress.sent_up_to(0)
            return self._target.send_whole(self._part.pieces, self._part.checksum)

        return described(self._requests(attempt), ObjectInfo)

    def _advance(self) -> None:
        self._part.pieces.clear()  # It need not be held beside the next.
        self._part = self._next_part()

    def _next_part(self) -> _Part:
        """Whole parts, and then the last, which may have any size."""
        wanted = PART_BYTES * (2 if self._size >= LARGE_UPLOAD_BYTES else 1)
        pieces = self._ahead + self._read(wanted - _length(self._ahead))
        self._ahead = self._read(PIECE_BYTES) if _length(pieces) == wanted else []
        if is_last := _length(self._ahead) < PIECE_BYTES:
            pieces, self._ahead = pieces + self._ahead, []
        for piece in pieces:
            self._checksum.update(piece)
        self._size += _length(pieces)
        return _Part(pieces, _length(pieces), is_last, str(self._checksum))

    def _read(self, size: int) -> list[bytes]:
        """Less only at the end."""
        pieces = []
        while size and (piece := self._stream.read(min(size, PIECE_BYTES))):
            deadline.check()
            pieces.append(piece)
            size -= len(piece)
        return pieces


def _length(pieces: list[bytes]) -> int:
    return sum(map(len, pieces))


class _Session:
    def __init__(self, transport: Transport, url: str, requests: Requests) -> None:
        self._transport = transport
        self._url = url
        self._requests = requests
        self._stored = 0
        self._in_doubt = False
        self.sent = 0
        self.resource: dict[str, Any] | None = None
        """The object, once it exists."""

    def send(self, part: _Part) -> dict[str, Any] | None:
        """The last part ends the upload, and returns the object."""
        self.sent += part.size
        while self.resource is None and (part.is_last or self._stored < self.sent):
            self._requests(partial(self._attempt, part))
        return self.resource

    def _attempt(self, part: _Part) -> None:
        last = part.is_last
        total = self.sent if last else "*"
        headers = {"X-Goog-Hash": f"crc32c={part.checksum}"} if last else {}
        before = self._stored
        if self._in_doubt:
            self._put([], {**headers, "Content-Range": f"bytes */{total}"})
        if self._stored < self.sent - part.size:
            raise _SessionLost
        if self.resource is None and self._stored <= before:
            span = f"{self._stored}-{self.sent - 1}" if self._stored < self.sent else "*"
            self._put(part.tail(self.sent - self._stored), {**headers, "Content-Range": f"bytes {span}/{total}"})
        if self.resource is not None and not last:
            raise InvalidRequest(f"{self._requests.attempted}: the server ended the upload early. Check the endpoint.")
        if self.resource is None and self._stored <= before:
            raise Unavailable("the server kept none of the bytes sent.")

    def _put(self, body: list[memoryview], headers: dict[str, str]) -> None:
        self._in_doubt = True
        if body:
            progress.sent_up_to(self._stored)
        headers["Content-Length"] = str(sum(map(len, body)))
        try:
            reply = self._transport.request("PUT", self._url, body, headers)
        except HttpError as refusal:
            if refusal.status in (404, 410, 499) or "crc32c" in refusal.detail.lower():
                raise _SessionLost from None
            raise
        if reply.status_code == 308:
            confirmed = re.fullmatch(r"bytes=0-(\d+)", reply.headers.get("Range", ""))
            self._stored = int(confirmed[1]) + 1 if confirmed else 0
        else:
            self.resource = reply.json()
        self._in_doubt = False
