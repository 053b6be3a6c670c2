"""Who a transport calls as: access tokens, refreshed when they run out, and signatures."""

import base64
import json
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from google.auth import exceptions
from google.auth.credentials import Signing
from google.auth.transport.urllib3 import Request

from bucketline.core import deadline
from bucketline.core.errors import AuthenticationFailed, PermissionDenied, Unavailable
from bucketline.core.http import Unreachable, is_passing, pool_manager, refuse_untrusted
from bucketline.storage.credentials import Credentials
from bucketline.storage.gcs.credential_sources import CLOUD_PLATFORM, GOOGLE_TOKEN_URI, Loader, Source
from bucketline.storage.gcs.network import HttpError

IAM_ENDPOINT = "https://iamcredentials.googleapis.com"
RENEWAL_MARGIN = 225
"""Seconds before its expiry at which a token is replaced, as in google-auth."""

_PERMISSIONS = {"generateAccessToken": "iam.serviceAccounts.getAccessToken", "signBlob": "iam.serviceAccounts.signBlob"}


def cannot_sign(cause: str) -> PermissionDenied:
    return PermissionDenied(
        f"{cause} Use a service-account key, or --impersonate an account on which you have "
        "iam.serviceAccounts.signBlob (roles/iam.serviceAccountTokenCreator)."
    )


def _request(url: str, *args: Any, **kwargs: Any) -> Any:
    """One attempt for google-auth. Raising our own error keeps it from waiting and retrying past a deadline."""
    try:
        with pool_manager(url) as pools:  # These hosts may have another proxy than the storage endpoint.
            response = Request(pools)(url, *args, **kwargs)
    except exceptions.TransportError as fault:
        refuse_untrusted(fault)
        raise Unreachable("the authentication server cannot be reached.") from None
    if is_passing(response.status):
        raise Unreachable(f"the authentication server answered {response.status}.")
    return response


@dataclass(frozen=True)
class Signer(Signing):
    """Signs as a service account, in the form that Google's client takes."""

    email: str
    sign: Any
    is_remote: bool
    """IAM signs, with a key that Google rotates."""

    @property
    def signer_email(self) -> str:
        return self.email

    @property
    def signer(self) -> "Signer":
        return self

    def sign_bytes(self, message: bytes) -> bytes:
        signature: bytes = self.sign(message)
        return signature


class Identity:
    """Safe for any number of threads, which share one token."""

    def __init__(self, iam_endpoint: str) -> None:
        self._iam_endpoint = iam_endpoint
        self._lock = threading.Lock()
        self._grant: tuple[dict[str, str], float] = {}, 0.0

    def authorize(self, headers: dict[str, str]) -> None:
        """Add a live token to a request's headers. Raises Unavailable if one may be had later."""
        while not self._lock.acquire(timeout=0.05):
            deadline.check()
        try:
            if time.time() >= self._grant[1]:
                self._grant = self._renew()
            headers.update(self._grant[0])
        finally:
            self._lock.release()

    def refused(self, headers: dict[str, str]) -> None:
        """The server answered 401 to these headers. Raises AuthenticationFailed if no new token can be had."""
        granted = self._grant[0]
        if granted["authorization"] == headers["authorization"]:
            self._grant = granted, 0.0

    def signer(self) -> Signer:
        """Raises PermissionDenied for an identity that is no service account."""
        raise NotImplementedError

    def _renew(self) -> tuple[dict[str, str], float]:
        """The headers of a new token, and the time at which to replace it."""
        raise NotImplementedError

    def call_iam(self, method: str, chain: Sequence[str], body: dict[str, Any]) -> dict[str, Any]:
        """One attempt at a method of the last service account in `chain`, reached through the others."""
        *delegates, account = chain
        url = f"{self._iam_endpoint}/v1/projects/-/serviceAccounts/{quote(account, safe='@')}:{method}"
        payload = json.dumps({**body, "delegates": [f"projects/-/serviceAccounts/{name}" for name in delegates]})
        for _ in range(2):
            headers = {"Content-Type": "application/json"}
            self.authorize(headers)
            response = _request(url, method="POST", headers=headers, body=payload.encode())
            if response.status != 401:
                break
            self.refused(headers)
        if response.status != 200:
            raise _iam_refusal(method, account, HttpError(response.status, response.data))
        try:
            return dict(json.loads(response.data))
        except ValueError:
            raise Unavailable("the reply from IAM was not JSON.") from None

    def iam_signer(self, chain: Sequence[str]) -> Signer:
        def sign(message: bytes) -> bytes:
            reply = self.call_iam("signBlob", chain, {"payload": base64.b64encode(message).decode()})
            return base64.b64decode(reply["signedBlob"])

        return Signer(chain[-1], sign, is_remote=True)


def _iam_refusal(method: str, account: str, refusal: HttpError) -> PermissionDenied:
    remedy = refusal.remedy_beyond_roles() or "Grant the caller roles/iam.serviceAccountTokenCreator on that account."
    if "scope" in refusal.detail:
        remedy = "The caller's token must have the scope cloud-platform."
    return PermissionDenied(f"{_PERMISSIONS[method]} on {account} was refused: IAM answered {refusal}. {remedy}")


class _Direct(Identity):
    def __init__(self, source: Source, iam_endpoint: str) -> None:
        super().__init__(iam_endpoint)
        self._source = source

    def refused(self, headers: dict[str, str]) -> None:
        if self._source.is_fixed:
            raise AuthenticationFailed(
                f"The access token in {self._source.label} has expired or is not valid. {self._source.remedy}"
            )
        super().refused(headers)

    def signer(self) -> Signer:
        google = self._source.google
        if isinstance(google, Signing):
            return Signer(google.signer_email, google.sign_bytes, is_remote=False)
        if self._source.is_platform:
            self.authorize({})  # The account's address comes with its first token.
        if email := getattr(google, "service_account_email", None):
            return self.iam_signer([email])
        raise cannot_sign(f"There is no key or service account to sign with in {self._source.label}.")

    def _renew(self) -> tuple[dict[str, str], float]:
        google, headers = self._source.google, dict[str, str]()
        if not self._source.is_fixed:
            self._refresh()
        google.apply(headers)
        expiry = datetime.fromisoformat(f"{google.expiry}Z").timestamp() if google.expiry else float("inf")
        return headers, expiry - RENEWAL_MARGIN

    def _refresh(self) -> None:
        source, request = self._source, _request
        if source.is_platform:  # The metadata server's mutual TLS works only through `requests`.
            from google.auth.transport import requests

            request = requests.Request()
        try:
            source.google.refresh(request)
        except exceptions.GoogleAuthError as refusal:
            if refusal.retryable or isinstance(refusal.__cause__ or refusal, exceptions.TransportError):
                raise Unreachable("the authentication server gave no token.") from None
            # Only the code is passed on, since the rest of a reply can repeat what was sent.
            code = re.search(r"\b(invalid|unauthorized|access|disabled|deleted)_[a-z]+", str(refusal))
            cause = f" ({code[0]})" if code else ""
            raise AuthenticationFailed(f"No token was granted for {source.label}{cause}. {source.remedy}") from None
        except (TypeError, AttributeError):  # How google-auth fails on a page from a proxy.
            raise Unreachable("the authentication server's reply was not a token.") from None


class _Impersonated(Identity):
    def __init__(
        self,
        caller: Identity,
        chain: Sequence[str],
        scopes: Sequence[str],
        iam_endpoint: str,
        quota_project: str | None,
    ) -> None:
        super().__init__(iam_endpoint)
        self._quota = {"x-goog-user-project": quota_project} if quota_project else {}
        self._caller = caller
        self._chain = chain
        self._scopes = list(scopes) or [CLOUD_PLATFORM]

    def signer(self) -> Signer:
        return self._caller.iam_signer(self._chain)

    def _renew(self) -> tuple[dict[str, str], float]:
        reply = self._caller.call_iam("generateAccessToken", self._chain, {"scope": self._scopes, "lifetime": "3600s"})
        expiry = datetime.fromisoformat(reply["expireTime"]).timestamp()
        return {"authorization": f"Bearer {reply['accessToken']}", **self._quota}, expiry - RENEWAL_MARGIN


def identity_of(credentials: Credentials, emulator: str | None, scope: str | None = None) -> Identity:
    """Raises UsageError for credentials that cannot be read. An emulator stands in for Google's other services too.

    `scope` is that of a service other than GCS, and takes the place of the credentials' own.
    """
    if scope:
        credentials = credentials.model_copy(update={"scopes": (scope,)})
    iam_endpoint = emulator or IAM_ENDPOINT
    token_uri = f"{emulator}/token" if emulator else GOOGLE_TOKEN_URI
    source = Loader(credentials, token_uri, narrows_consent=not scope).load()
    caller = _Direct(source, iam_endpoint)
    chain = [*source.chain, *credentials.delegates, *filter(None, [credentials.impersonate])]
    return _Impersonated(caller, chain, credentials.scopes, iam_endpoint, source.quota_project) if chain else caller
