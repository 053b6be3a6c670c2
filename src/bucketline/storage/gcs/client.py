"""Google's client for a way of reaching GCS, shared by every store that reaches it that way."""

import os
import threading
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from bucketline.core.errors import InvalidRequest
from bucketline.core.http import CA_VARIABLES
from bucketline.storage.access import Access
from bucketline.storage.connection import is_plain_loopback, scheme_of
from bucketline.storage.credentials import Credentials
from bucketline.storage.gcs.credential_sources import QUOTA_VARIABLE, environment_secrets, with_defaults
from bucketline.storage.gcs.services import Service
from bucketline.storage.gcs.transport import Transport
from bucketline.storage.object_info import ObjectInfo

if TYPE_CHECKING:
    from google.cloud.storage import Blob, Client

T = TypeVar("T")

PUBLIC_ENDPOINT = "https://storage.googleapis.com"

# The client would look up bucket metadata for its traces, which the object roles may not do.
os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")

_lock = threading.Lock()


def _emulator_host(variable: str = "STORAGE_EMULATOR_HOST") -> str | None:
    host = os.environ.get(variable, "").rstrip("/").removesuffix("/storage/v1")
    return host if scheme_of(host) else f"http://{host}" if host else None


def endpoint_of(access: Access) -> str:
    return (access.endpoint or _emulator_host() or PUBLIC_ENDPOINT).rstrip("/").removesuffix("/storage/v1")


def credentials_in_use(access: Access) -> Credentials | None:
    """Who `access` calls as at this moment, with the environment's choice filled in. None is anonymous."""
    endpoint, credentials = endpoint_of(access), access.whole_credentials()
    if credentials is None and not environment_secrets():
        # Credentials that nobody named are not sent to an emulator, or in the clear.
        in_the_clear = scheme_of(endpoint) == "http" and not os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
        if endpoint == _emulator_host() or in_the_clear:
            return None
    return with_defaults(credentials or Credentials())


def connect(access: Access, service: Service | None = None) -> Transport:
    """To GCS, or as the same identity to another `service`, for which an emulator of GCS stands in too."""
    endpoint, credentials = endpoint_of(access), credentials_in_use(access)
    emulator = endpoint if endpoint == _emulator_host() or is_plain_loopback(endpoint) else None
    if service:
        own_emulator = _emulator_host(service.emulator_variable)
        endpoint = own_emulator or emulator or service.endpoint
        if own_emulator and not (access.whole_credentials() or environment_secrets()):
            credentials = None
    files = (credentials and credentials.key_file, *map(os.environ.get, CA_VARIABLES))
    written = tuple(os.stat(file).st_mtime_ns for file in files if file and os.path.isfile(file))
    variables = tuple(map(os.environ.get, (QUOTA_VARIABLE, *CA_VARIABLES)))
    with _lock:
        return _connect(endpoint, credentials, emulator, service, (written, variables, os.getpid()))


@lru_cache(maxsize=32)
def _connect(
    endpoint: str, credentials: Credentials | None, emulator: str | None, service: Service | None, _renew_on: object
) -> Transport:
    """A rotated key or CA file, a changed variable or a forked process gets new tokens and connections."""
    if credentials is None:
        return Transport(endpoint, None)
    from bucketline.storage.gcs.identity import identity_of

    return Transport(endpoint, identity_of(credentials, emulator, service.scope if service else None))


def client_for(transport: Transport) -> "Client":
    with _lock:  # Also keeps threads from importing Google's packages at once, which their cycles do not bear.
        return _client_for(transport)


@lru_cache(maxsize=32)
def _client_for(transport: Transport) -> "Client":
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.storage import Client

    # The transport authorises, so the client must not look for credentials of its own. Objects need no project.
    return Client(None, AnonymousCredentials(), transport, client_options={"api_endpoint": transport.endpoint})


def described(resource: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(resource, kind, strict=False)
    except msgspec.ValidationError as mismatch:
        raise InvalidRequest(f"The server's reply is not a GCS object ({mismatch}). Check the endpoint.") from None


def describe(blob: "Blob") -> ObjectInfo:
    """The object as the server last described it to `blob`."""
    return described(blob._properties, ObjectInfo)
