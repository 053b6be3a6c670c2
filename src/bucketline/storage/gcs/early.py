"""A GET that is sent now and whose reply is collected later, so that one thread can have many under way."""

import http.client
import io
from contextlib import suppress
from http.client import HTTPException

from urllib3 import HTTPHeaderDict, HTTPResponse, exceptions
from urllib3.connection import HTTPConnection

from bucketline.core.http import ConnectionPool
from bucketline.storage.streams import CHUNK_BYTES


class EarlyGet:
    """One attempt, for a reply that is small enough to wait in the socket. Its faults are kept for `response`."""

    def __init__(self, pool: ConnectionPool, connection: HTTPConnection, path: str, headers: dict[str, str]) -> None:
        self.headers = headers
        self._pool = pool
        self._connection: HTTPConnection | None = connection
        self._outcome: HTTPResponse | exceptions.HTTPError = exceptions.ProtocolError()
        self._is_whole = False
        try:
            connection.request("GET", path, headers=headers, preload_content=False, decode_content=False)
        except (OSError, HTTPException):
            self.close()

    def wait(self) -> bool:
        """Whether the reply has come whole, and is no refusal."""
        if self._connection:
            try:  # Beneath urllib3, whose own response would only be read into a second one.
                self._outcome = self._in_memory(http.client.HTTPConnection.getresponse(self._connection))
            except TimeoutError:
                self._outcome = exceptions.TimeoutError()
            except (OSError, HTTPException):
                self._outcome = exceptions.ProtocolError()
            finally:
                self.close()
        return self._is_whole and isinstance(self._outcome, HTTPResponse) and self._outcome.status == 200

    def response(self) -> HTTPResponse:
        """What `urlopen` would have returned or raised."""
        self.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _in_memory(self, reply: http.client.HTTPResponse) -> HTTPResponse:
        """A body that is cut stays short, so its reader meets the cut too, and resumes from there."""
        pieces = []
        with reply, suppress(OSError, HTTPException):
            while piece := reply.read1(CHUNK_BYTES):
                pieces.append(piece)
            self._is_whole = not reply.length
        body, headers = io.BytesIO(b"".join(pieces)), HTTPHeaderDict(reply.getheaders())
        return HTTPResponse(body, headers, reply.status, preload_content=False, decode_content=False)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            if not self._is_whole:  # The rest of this reply would pass for the next one.
                connection.close()
            self._pool.give_back(connection)
