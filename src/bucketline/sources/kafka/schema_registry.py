"""Fetching Avro schemas from a registry that speaks Confluent's API."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec

from bucketline.core.errors import AuthenticationFailed, BadData, Unavailable, UsageError
from bucketline.core.http import is_passing, network_faults, pool_manager
from bucketline.core.retry import retrying

_NO_SUCH_SCHEMA = 40403
_TLS = {"ssl.ca.location": "ca_certs", "ssl.certificate.location": "cert_file", "ssl.key.location": "key_file"}


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] = []


class _Refusal(msgspec.Struct):
    error_code: int


class SchemaRegistry:
    def __init__(self, url: str, settings: Mapping[str, str], retry_for: float) -> None:
        self._url = url.rstrip("/")
        self._retry_for = retry_for
        self._pools = pool_manager(url)
        self._pools.connection_pool_kw |= {name: settings[key] for key, name in _TLS.items() if key in settings}
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if user := settings.get("basic.auth.user.info"):
            self._headers["Authorization"] = f"Basic {base64.b64encode(user.encode()).decode()}"
        elif token := settings.get("bearer.auth.token"):
            self._headers["Authorization"] = f"Bearer {token}"

    def schema(self, name: str) -> Any:
        """The schema `ids/N` or `guids/GUID`, with those that it refers to written into it.

        BadData is the fault of the message that names it. Any other error says nothing about that message.
        """
        root = self._get(f"schemas/{name}")
        if root.schema_type != "AVRO":
            raise BadData(f"it is {root.schema_type}")
        named: dict[str, Any] = {}
        waiting = list(root.references)
        while waiting:
            if (reference := waiting.pop()).name not in named:
                found = self._get(f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}")
                named[reference.name] = json.loads(found.schema)
                waiting += found.references
        return _inlined(json.loads(root.schema), named, "")

    def _get(self, path: str) -> _Schema:
        status, body = retrying(lambda: self._attempt(path), seconds=self._retry_for)
        with suppress(ValueError):
            if status == 200:
                return msgspec.json.decode(body, type=_Schema)
            if msgspec.json.decode(body, type=_Refusal).error_code == _NO_SUCH_SCHEMA:
                raise BadData("the registry does not have it")
        if status in (401, 403):
            raise AuthenticationFailed(
                f"The registry at {self._url} answered {status}. "
                "Put basic.auth.user.info=USER:PASSWORD, of a user who may read schemas, in --kafka-config."
            )
        raise UsageError(f"{self._url}/{path} answered {status}, with no schema. Check --schema-registry.")

    def _attempt(self, path: str) -> tuple[int, bytes]:
        try:
            with network_faults():
                reply = self._pools.request("GET", f"{self._url}/{path}", headers=self._headers, redirect=False)
            if is_passing(reply.status):
                raise Unavailable(f"it answered {reply.status}.")
        except Unavailable as fault:
            raise Unavailable(f"Cannot get a schema from the registry at {self._url}: {fault}") from None
        return reply.status, reply.data


def _inlined(schema: Any, named: dict[str, Any], namespace: str) -> Any:
    """Each of `named` takes the place of the first mention of its name."""
    if isinstance(schema, list):
        return [_inlined(branch, named, namespace) for branch in schema]
    if isinstance(schema, str):
        name = next((each for each in (f"{namespace}.{schema}", schema) if each in named), None)
        return _inlined({"namespace": "", **named.pop(name)}, named, "") if name else schema
    if "fields" in schema:
        inner = schema["name"].rpartition(".")[0] or schema.get("namespace", namespace) or ""
        fields = [{**field, "type": _inlined(field["type"], named, inner)} for field in schema["fields"]]
        return {**schema, "fields": fields}
    return schema | {
        key: _inlined(schema[key], named, namespace) for key in ("type", "items", "values") if key in schema
    }
