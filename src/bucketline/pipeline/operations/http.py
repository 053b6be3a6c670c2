"""The `http` node. Its messages name the server alone, since a webhook's path is often its secret."""

import base64
import re
from contextlib import closing, suppress
from functools import lru_cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import msgspec
from pydantic import BeforeValidator, Field, field_validator, model_validator

from bucketline.core import deadline
from bucketline.core.errors import AuthenticationFailed, BucketlineError, InvalidRequest, Unavailable
from bucketline.core.operation import operation
from bucketline.core.options import Options
from bucketline.core.results import Result, to_json
from bucketline.pipeline.config.values import from_json
from bucketline.storage.if_exists import WriteIntent

if TYPE_CHECKING:
    import urllib3

LARGEST_REPLY = 1 << 20

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")

Method = Annotated[
    Literal["POST", "PUT", "PATCH", "DELETE", "GET", "HEAD"],
    BeforeValidator(lambda word: word.upper() if isinstance(word, str) else word),
]


class _NotNow(Unavailable):
    retry_after: float = 0
    """The seconds that the server asks to be left alone."""


class HttpOptions(Options):
    url: str = Field(repr=False, description="The http:// or https:// address to call.")
    method: Method = Field(default="POST", description="The request's method.")
    headers: dict[str, str] = Field(default={}, repr=False, description="Headers to send, by name.")
    as_json: Any = Field(default=None, alias="json", repr=False, description="A value to send as JSON.")
    body: str | bytes | None = Field(default=None, repr=False, description="Text to send as it is, in place of json.")
    intent: WriteIntent | None = Field(default=None, description="Its write id is the Idempotency-Key.")

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        url = url.strip()
        with suppress(ValueError):
            parts = urlsplit(url)
            is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            if is_whole and not _CONTROL.search(url) and not re.search(r"[\s\\]", parts.netloc):
                return url
        raise ValueError("Write a whole address on one line, such as https://example.com/hook")

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("A header's name has letters, digits and -, and no spaces or colons")
            if name.lower() in _RESERVED_HEADERS:
                raise ValueError(f"{name} follows from the request itself. Remove it")
            if _CONTROL.search(value.strip()):
                raise ValueError(f"{name} has a line break or a control character. Pass its value through urlencode")
        return {name: value.strip() for name, value in headers.items()}

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        if self.as_json is not None and self.body is not None:
            raise ValueError("Give json or body, not both")
        return self

    @property
    def server(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


class HttpResult(Result):
    status: int
    body: str | None = Field(default=None, repr=False)
    """Left out if it is over 1 MB, or is not UTF-8."""
    as_json: Any = Field(default=None, alias="json", repr=False)

    def to_dict(self) -> dict[str, Any]:
        # A reply is data: its nulls stay, and its numbers keep their digits.
        rest = Result.to_dict(self.model_copy(update={"as_json": None}))
        return rest if self.as_json is None else {**rest, "json": self.as_json}

    def summary(self) -> str:
        return f"The server answered {_status_line(self.status)}."


@operation(HttpOptions)
def http(options: HttpOptions) -> HttpResult:
    """Call a webhook, at least once, with an Idempotency-Key that is the same each time."""
    from bucketline.core.http import network_faults

    try:
        with network_faults(), closing(_send(options)) as reply:
            if not 200 <= reply.status < 300:
                raise _refusal(reply, options)
            content = reply.read(LARGEST_REPLY + 1, decode_content=False)
            deadline.check()
    except Unavailable as fault:
        deadline.check()
        fault.args = (f"{options.method} to {options.server} failed: {fault} Check the url, or try again later.",)
        raise
    result = HttpResult(status=reply.status)
    if len(content) <= LARGEST_REPLY:
        with suppress(UnicodeDecodeError, msgspec.DecodeError, RecursionError):
            result.body = content.decode()
            result.as_json = from_json(content)
    return result


def _send(options: HttpOptions) -> "urllib3.BaseHTTPResponse":
    import urllib3

    parts = urlsplit(options.url)
    content, content_type = _content(options)
    usual = {
        "User-Agent": "bucketline",
        "Idempotency-Key": (options.intent or WriteIntent.new()).write_id,
        "Content-Type": content_type,
        "Authorization": _basic_authorization(parts),
    }
    given = {name.lower() for name in options.headers}
    headers = {name: value for name, value in usual.items() if value and name.lower() not in given} | options.headers
    return _connections(options.server).urlopen(
        options.method,
        options.server + (parts.path or "/") + (parts.query and f"?{parts.query}"),
        body=content,
        headers={name: value.encode().decode("latin-1") for name, value in headers.items()},
        redirect=False,
        preload_content=False,
        timeout=urllib3.Timeout(connect=10, read=None),  # The node's timeout ends the wait.
    )


@lru_cache(maxsize=16)
def _connections(server: str) -> "urllib3.PoolManager":
    from bucketline.core.http import pool_manager

    return pool_manager(server)


def _content(options: HttpOptions) -> tuple[bytes | None, str | None]:
    if options.as_json is not None:
        return to_json(options.as_json), "application/json"
    if isinstance(options.body, str):
        return options.body.encode(), "text/plain; charset=utf-8"
    return options.body, None if options.body is None else "application/octet-stream"


def _basic_authorization(parts: SplitResult) -> str | None:
    if parts.username is None:
        return None
    return "Basic " + base64.b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()


def _refusal(reply: "urllib3.BaseHTTPResponse", options: HttpOptions) -> BucketlineError:
    """The reply's own text is left out, since it may repeat the request."""
    status = reply.status
    if status in (408, 409, 425, 429) or status >= 500:
        fault = _NotNow(f"it answered {_status_line(status)}.")
        fault.retry_after = float(wait) if (wait := reply.headers.get("Retry-After", "")).isdecimal() else 0
        return fault
    said = f"{options.method} to {options.server} was answered with {_status_line(status)}."
    if status in (401, 403):
        return AuthenticationFailed(f"{said} Check the token in its url or headers.")
    if status < 400:
        return InvalidRequest(f"{said} Redirects are not followed, so give the final address as the url.")
    return InvalidRequest(f"{said} Check the url, the method and what is sent.")


def _status_line(status: int) -> str:
    with suppress(ValueError):
        return f"{status} {HTTPStatus(status).phrase}"
    return str(status)
