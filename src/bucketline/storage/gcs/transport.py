"""HTTP to GCS: pooled, authorised, and cut off when the work is stopped.

Google's client also sends its requests through this, in place of `requests`, which costs more than
everything else in a small request and cannot be interrupted.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import msgspec
import urllib3

from bucketline.core import progress
from bucketline.core.errors import Unavailable
from bucketline.core.http import ConnectionPool, network_faults, pool_manager
from bucketline.storage.gcs.early import EarlyGet
from bucketline.storage.gcs.network import HttpError

if TYPE_CHECKING:
    from bucketline.storage.gcs.identity import Identity

METERED_BYTES = 256 << 10


@dataclass
class Reply:
    """As much of `requests.Response` as Google's client uses."""

    status_code: int
    headers: Mapping[str, str]
    content: bytes

    def json(self) -> Any:
        try:
            return msgspec.json.decode(self.content)
        except ValueError:
            raise Unavailable("the reply was not JSON, so the endpoint may not be GCS.") from None


class Transport:
    """One attempt a call, anonymous without an identity. A refusal or a redirect raises HttpError."""

    is_mtls = False

    def __init__(self, endpoint: str, identity: "Identity | None") -> None:
        self.endpoint = endpoint
        self.identity = identity
        self._pools = pool_manager(endpoint, shares_tls=True)
        self._origin = "/".join(endpoint.split("/")[:3])
        # Finding the pool again for every request would parse its URL three times over.
        self._direct = None if self._pools.proxy else cast("ConnectionPool", self._pools.connection_from_url(endpoint))

    def request(
        self,
        method: str,
        url: str,
        data: bytes | list[memoryview] | str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: object = None,
    ) -> Reply:
        response = self.stream(method, url, data.encode() if isinstance(data, str) else data, headers or {})
        with network_faults():
            return Reply(response.status, response.headers, response.read(decode_content=True))

    def get_early(self, url: str, headers: Mapping[str, str]) -> EarlyGet | None:
        """Send a GET to the endpoint without waiting, which takes a direct connection that is open and idle."""
        if not (self._direct and url.isascii()):
            return None
        authorised = dict(headers)
        if self.identity:
            self.identity.authorize(authorised)
        connection = self._direct.borrow()
        return EarlyGet(self._direct, connection, url.removeprefix(self._origin), authorised) if connection else None

    def collect(self, early: EarlyGet, url: str, headers: Mapping[str, str]) -> urllib3.BaseHTTPResponse:
        """As `stream`, for a request that is sent already."""
        with network_faults():
            if _is_accepted(response := early.response()):
                return response
            refusal = HttpError(response.status, response.read(decode_content=True))
        if refusal.status != 401 or self.identity is None:
            raise refusal
        self.identity.refused(early.headers)
        return self.stream("GET", url, None, headers)

    def stream(
        self, method: str, url: str, body: bytes | list[memoryview] | None, headers: Mapping[str, str]
    ) -> urllib3.BaseHTTPResponse:
        """The reply with its body unread and undecoded."""
        sender: urllib3.PoolManager | urllib3.HTTPConnectionPool = self._pools
        if self._direct and url.startswith(self._origin + "/"):
            sender, url = self._direct, url.removeprefix(self._origin)
        transfer = progress.sending()
        buffers = [memoryview(body)] if isinstance(body, bytes) else body or []
        start, size = (transfer.position, sum(map(len, buffers))) if transfer else (0, 0)
        for token_is_new in (False, True):
            authorised = dict(headers)
            sent: object = body
            if transfer and size > METERED_BYTES:
                authorised["Content-Length"], sent = str(size), _metered(buffers, transfer, start)
            if self.identity:
                self.identity.authorize(authorised)
            with network_faults():
                response = sender.urlopen(
                    method,
                    url,
                    body=cast("bytes | None", sent),  # Any sequence of buffers will do.
                    headers=authorised,
                    redirect=False,
                    preload_content=False,
                    decode_content=False,
                )
                if _is_accepted(response):
                    return response
                refusal = HttpError(response.status, response.read(decode_content=True))
            if refusal.status != 401 or self.identity is None or token_is_new:
                break
            self.identity.refused(authorised)
        raise refusal


def _is_accepted(response: urllib3.BaseHTTPResponse) -> bool:
    return response.status < 300 or response.status == 308  # 308 is an upload's progress.


def _metered(buffers: list[memoryview], transfer: progress.Transfer, position: int) -> Iterator[memoryview]:
    """The next piece is asked for only once the socket has taken the last."""
    for buffer in buffers:
        for start in range(0, len(buffer), METERED_BYTES):
            yield (piece := buffer[start : start + METERED_BYTES])
            transfer.reach(position := position + len(piece))
