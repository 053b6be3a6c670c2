"""Reading one generation from GCS, across as many connections as it takes."""

import re
from collections.abc import Callable

from urllib3 import BaseHTTPResponse

from bucketline.core.errors import ChecksumMismatch, NotFound, Unavailable
from bucketline.core.http import network_faults
from bucketline.storage.gcs.early import EarlyGet
from bucketline.storage.gcs.requests import Requests
from bucketline.storage.gcs.transport import Transport
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.streams import CHUNK_BYTES, Download

_ENCODINGS = ("x-goog-stored-content-encoding", "Content-Encoding")
_HASH = re.compile(r"\bcrc32c=([^,\s]+)")


class GcsDownload(Download):
    """Each read is retried on its own, so a download that makes progress is never given up."""

    def __init__(
        self,
        transport: Transport,
        media_url: str,
        name: str,
        info: ObjectInfo,
        requests: Requests,
        look_up: Callable[[], ObjectInfo],
    ) -> None:
        """`look_up` describes this generation afresh."""
        super().__init__(info)
        self._look_up = look_up
        self._expected = info.crc32c
        self._transport = transport
        self._media_url = media_url
        self._name = name
        self._requests = requests
        self._response: BaseHTTPResponse | None = None
        self._early: EarlyGet | None = None
        self._ended = False
        self._form_is_known = info.content_encoding != "gzip"
        if not self._form_is_known:
            requests(self._connect)  # Only the reply tells what form the bytes come in.

    def send_early(self) -> bool:
        self._early = self._transport.get_early(self._media_url, self._headers())
        return self._early is not None

    def wait(self) -> bool:
        return self._early is not None and self._early.wait()

    def fetch(self, limit: int) -> bytes:
        if self._ended:
            return b""
        if data := self._next(limit):
            return data
        if self._true_checksum() not in (None, str(self.checksum)):
            raise ChecksumMismatch(f"{self._name} arrived damaged: its crc32c differs. Try again.")
        self._ended = True
        return b""

    def skip_to(self, position: int) -> None:
        self._disconnect()
        self.position = position

    def _next(self, limit: int) -> bytes:
        return self._requests(lambda: self._receive(limit))

    def _true_checksum(self) -> str | None:
        """None only on a server that keeps no checksums."""
        if not self.transcoded:
            return self._expected or self._look_up().crc32c
        # GCS has no checksum of what it decompresses, so a second download must agree with the first.
        with GcsDownload(
            self._transport, self._media_url, self._name, self.info, self._requests, self._look_up
        ) as again:
            while data := again._next(CHUNK_BYTES):
                again._count(data)
            return str(again.checksum)

    def _receive(self, limit: int) -> bytes:
        if self.position == self.info.size and not self.transcoded and self._response is None and self.position:
            return b""  # Cut after the last byte: there is no range left to ask for.
        try:
            with network_faults():
                # Unlike read, read1 does not lose the bytes that came before a cut.
                data = (self._response or self._connect()).read1(min(limit, CHUNK_BYTES))
            if not data and not self.transcoded and self.position < self.info.size:
                raise Unavailable("the download ended early.")
        except BaseException:
            self._disconnect()
            raise
        return data

    def _headers(self) -> dict[str, str]:
        # Unless asked for gzip, GCS decompresses a gzip-encoded object, defeating ranges and the checksum.
        # Any other object is asked for as it is, so that nothing on the way compresses it.
        encoding = "gzip" if self.info.content_encoding == "gzip" else "identity"
        headers = {"Accept-Encoding": encoding, "User-Agent": f"bucketline ({encoding})"}
        if self.position:
            headers["Range"] = f"bytes={self.position}-"
        return headers

    def _send(self) -> BaseHTTPResponse:
        early, self._early = self._early, None
        if early:
            return self._transport.collect(early, self._media_url, self._headers())
        return self._transport.stream("GET", self._media_url, None, self._headers())

    def _connect(self) -> BaseHTTPResponse:
        response = self._response = self._send()
        if response.headers.get("x-goog-generation") not in (None, str(self.info.generation)):
            raise NotFound(f"{self._name} was replaced after it was seen. Run again for the new version.")
        if not self._expected and (stated := _HASH.search(response.headers.get("x-goog-hash", ""))):
            self._expected = stated[1]
        stored_as, sent_as = (response.headers.get(name) for name in _ENCODINGS)
        transcoded = stored_as == "gzip" and sent_as != "gzip"
        if self._form_is_known and transcoded != self.transcoded:
            raise NotFound(f"The encoding of {self._name} was changed after it was seen. Run again.")
        self.transcoded, self._form_is_known = transcoded, True
        repeated = 0 if response.status == 206 else self.position
        while repeated:
            if not (skipped := response.read1(min(repeated, CHUNK_BYTES))):
                raise Unavailable("the download ended early.")
            repeated -= len(skipped)
        return response

    def _disconnect(self) -> None:
        if self._early is not None:
            self._early.close()
            self._early = None
        if self._response is not None:
            self._response.close()
            self._response.release_conn()
            self._response = None

    def close(self) -> None:
        self._disconnect()
        super().close()
