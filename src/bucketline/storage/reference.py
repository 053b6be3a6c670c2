"""Which store is meant and as whom, in a form that holds no secret. A store is kept and sent only so."""

from typing import Any

import msgspec

from bucketline.storage.access import Access
from bucketline.storage.credentials import from_reference

DEFAULT_SCHEME = "gs"
"""That of a bucket which is named without a URL."""
LOCAL_SCHEME = "file"


def url_in(scheme: str, bucket: str | None, key: str) -> str:
    return key if bucket is None else f"{scheme}://{bucket}/{key}"


class StoreRef(msgspec.Struct, frozen=True, omit_defaults=True):
    """Without a bucket it leads to local files. An outbox finds its entries by this JSON, so no default may change."""

    endpoint: str | None = None
    bucket: str | None = None
    billing_project: str | None = None
    credentials: dict[str, Any] | None = None
    """From `Credentials.reference`."""
    account: str | None = None
    """Tells apart two identities that the reference does not: a key file's account, or a digest of a secret."""
    scheme: str = DEFAULT_SCHEME

    @property
    def namespace(self) -> str:
        if self.bucket is None:
            return LOCAL_SCHEME
        if self.scheme == DEFAULT_SCHEME and self.endpoint:
            return f"{self.endpoint}/{self.bucket}"
        return f"{self.url('')} {self.endpoint}" if self.endpoint else self.url("")

    def url(self, key: str) -> str:
        return url_in(self.scheme, self.bucket, key)

    def identity(self) -> str | None:
        if self.credentials is None:
            return "anonymous" if self.bucket and self.scheme == DEFAULT_SCHEME else None
        parts = [f"{name}={_shown(value)}" for name, value in self.credentials.items()]
        return " ".join(parts) or "this machine's service account"

    def without_identity(self) -> "StoreRef":
        return msgspec.structs.replace(self, credentials=None, account=None)

    def access(self, **settings: Any) -> Access:
        """The settings that open the store, with `settings` over them. Raises AuthenticationFailed or UsageError."""
        if settings.get("credentials") is None and self.credentials is not None:
            settings["credentials"] = from_reference(self.credentials)
        return Access(endpoint=self.endpoint, billing_project=self.billing_project, **settings)


def _shown(value: object) -> str:
    if not isinstance(value, dict):
        return str(value)
    return f"${value['variable']}" if value["variable"] else "(not kept)"
