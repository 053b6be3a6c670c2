"""Pooled HTTP connections that are cut off when the work is stopped, and their faults as errors."""

import contextlib
import os
import socket
import ssl
import threading
import weakref
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any, cast

import certifi
import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from bucketline.core import deadline
from bucketline.core.errors import AuthenticationFailed, Unavailable, UsageError

CONNECTIONS = 128
TIMEOUT = urllib3.Timeout(connect=10, read=60)

CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Unreachable(Unavailable):
    """The request was never sent, so it had no effect."""


def is_passing(status: int) -> bool:
    return status in (408, 409, 429) or (status >= 500 and status != 501)


class _Interruptible(HTTPConnection):
    """Breaks its socket when the work that last used it is stopped, which ends any wait on it."""

    _withdraw: Callable[[], object] | None = None

    def connect(self) -> None:
        """Looking up the host, connecting and the TLS handshake cannot be interrupted, so a thread does them."""
        outcome: SimpleQueue[Exception | None] = SimpleQueue()
        establish = super().connect

        def run() -> None:
            try:
                establish()
            except Exception as fault:
                outcome.put(fault)
            else:
                outcome.put(None)

        withdraw = deadline.current().on_stop(lambda: outcome.put(None))
        try:
            threading.Thread(target=run, name="bucketline-connect", daemon=True).start()
            fault = outcome.get()
        finally:
            withdraw()
        deadline.check()
        if fault:
            raise fault

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.is_closed:
            self.connect()
        if self._withdraw:
            self._withdraw()
        # Held weakly and apart from self.sock, which is forgotten once a reply says "Connection: close".
        sock = weakref.ref(self.sock)
        # A finalizer, so that long work does not collect an entry for every connection that it ever had.
        self._withdraw = weakref.finalize(self.sock, deadline.current().on_stop(lambda: _break(sock())))
        super().request(*args, **kwargs)


def _break(sock: socket.socket | None) -> None:
    if sock is not None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(sock, socket.SHUT_RDWR)  # Beneath TLS, which another thread may be in.


class _InterruptibleTls(_Interruptible, HTTPSConnection):
    pass


class ConnectionPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Interruptible

    def borrow(self) -> HTTPConnection | None:
        """An idle connection, if one is open already."""
        connection = cast("HTTPConnection", self._get_conn())
        if connection.is_closed:
            self.give_back(connection)
            return None
        connection.timeout = self.timeout.read_timeout
        return connection

    def give_back(self, connection: HTTPConnection) -> None:
        self._put_conn(connection)


class _TlsPool(ConnectionPool, urllib3.HTTPSConnectionPool):
    ConnectionCls = _InterruptibleTls


def pool_manager(url: str, *, shares_tls: bool = False) -> urllib3.PoolManager:
    """Proxy and CA settings are read as `requests` reads them, but once.

    With `shares_tls`, so are the trusted certificates, which cost a connection many times what its handshake does.
    The manager's TLS settings must then be left as they are.
    """
    settings: dict[str, Any] = {"maxsize": CONNECTIONS, "timeout": TIMEOUT, "retries": False}
    if url.lower().startswith("https"):
        trusted = _trusted_certificates()
        settings |= {"ssl_context": _tls_context(**trusted)} if shares_tls else trusted
    manager = _proxy_manager(url, settings) or urllib3.PoolManager(**settings)
    manager.pool_classes_by_scheme = {"http": ConnectionPool, "https": _TlsPool}
    return manager


def _tls_context(ca_certs: str | None = None, ca_cert_dir: str | None = None) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context()
    context.load_verify_locations(ca_certs, ca_cert_dir)
    return context


def _trusted_certificates() -> dict[str, str]:
    if not (name := next((name for name in CA_VARIABLES if os.environ.get(name)), None)):
        return {"ca_certs": certifi.where()}
    if os.path.isdir(path := os.environ[name]):
        return {"ca_cert_dir": path}
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise UsageError(f"{name} names {path}, from which no certificate can be read. Correct or unset it.") from None
    return {"ca_certs": path}


def refuse_untrusted(fault: BaseException) -> None:
    """Raise if a certificate is behind the fault, since no retry would mend that."""
    if isinstance(fault, ssl.SSLCertVerificationError):
        raise AuthenticationFailed(
            f"The server's TLS certificate is not trusted ({fault.verify_message}). Check the endpoint and the clock. "
            f"Behind a proxy that inspects TLS, set {CA_VARIABLES[0]} to a file with its CA's certificate."
        ) from None
    for cause in fault.args:
        if isinstance(cause, BaseException):
            refuse_untrusted(cause)


def _proxy_manager(url: str, settings: dict[str, Any]) -> urllib3.ProxyManager | None:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from requests import adapters, utils  # Slow to import.

    if not (proxy := utils.select_proxy(url, utils.get_environ_proxies(url))):
        return None
    proxy = utils.prepend_scheme_if_needed(proxy, "http")
    headers = adapters.HTTPAdapter().proxy_headers(proxy)
    return urllib3.ProxyManager(proxy, proxy_headers=headers, proxy_ssl_context=settings.get("ssl_context"), **settings)


@contextlib.contextmanager
def network_faults() -> Iterator[None]:
    """Turns a broken connection into Unavailable, without the URL: an upload session's is a secret."""
    try:
        yield
    except urllib3.exceptions.ConnectTimeoutError as fault:  # Also a refused connection and an unknown host.
        peer = getattr(fault, "conn", None) or next(iter(fault.args), None)
        address = f" at {peer.host}:{peer.port}" if isinstance(peer, HTTPConnection) else ""
        raise Unreachable(f"the server cannot be reached{address}.") from None
    except urllib3.exceptions.ProxyError as fault:
        refuse_untrusted(fault)
        raise Unreachable("the proxy cannot be reached, or refused the connection.") from None
    except urllib3.exceptions.TimeoutError:
        raise Unavailable("the server did not answer in time.") from None
    except urllib3.exceptions.SSLError as fault:
        refuse_untrusted(fault)
        raise Unavailable(f"TLS failed ({fault}).") from None
    except urllib3.exceptions.HTTPError:
        raise Unavailable("the connection was dropped.") from None
