"""A refusal by one of Google's services, read from its reply."""

import contextlib
import re

import msgspec

_SECRET = re.compile(r"(upload_id=|Bearer )\S+")


class HttpError(Exception):
    def __init__(self, status: int, body: bytes) -> None:
        self.status = status
        try:
            detail = str(msgspec.json.decode(body)["error"]["message"])
        except (ValueError, LookupError, TypeError):
            # Downloads are refused in plain text. Front ends answer in HTML, which adds nothing to the status.
            detail = "" if body.lstrip().startswith(b"<") else body[:2000].decode(errors="replace")
        self.detail = _SECRET.sub(r"\1...", " ".join(detail.split())).rstrip(".")
        self.reason: str | None = None
        """The service's own code for it, such as rateLimitExceeded."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            self.reason = msgspec.json.decode(body)["error"]["errors"][0]["reason"]

    def remedy_beyond_roles(self) -> str | None:
        """For a denial that any of Google's services may give, and that no role lifts."""
        if "billing account" in self.detail.lower():
            return "Billing is closed or disabled, which no role changes. Restore the project's billing account."
        if re.search(r"vpcServiceControls|VPC Service Controls|prohibited by organization's policy", self.detail):
            return (
                "A VPC Service Controls perimeter blocks the request, which no role changes. "
                "Run inside the perimeter, or have its administrator admit the request."
            )
        return None

    def __str__(self) -> str:
        return f"{self.status} ({self.detail[:500]})" if self.detail else str(self.status)
