"""The settings with which a store is opened."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from bucketline.core.errors import UsageError
from bucketline.core.options import COMMON, Duration, Flag, Options
from bucketline.storage.credentials import Account, Credentials


class Access(Options):
    """How GCS is reached."""

    heading = "access"

    credentials: Annotated[Credentials | str | Path | None, Flag(metavar="FILE"), COMMON] = Field(
        default=None, description="A credentials file. Without one, Application Default Credentials are used."
    )
    impersonate: Account | None = Field(default=None, description="A service account to act as.")
    project: str | None = Field(
        default=None,
        description="The project's id. It completes a short account name in impersonate; objects need no project.",
    )
    endpoint: Annotated[str | None, Flag(metavar="URL")] = Field(
        default=None, description="The address of the JSON API, for a private endpoint or an emulator."
    )
    billing_project: Annotated[str | None, Flag(metavar="PROJECT")] = Field(
        default=None, description="The project that pays for requests to a requester-pays bucket."
    )
    timeout: Annotated[Duration | None, Flag(metavar="DURATION")] = Field(
        default=None, description="A deadline for the whole operation, such as 30s or 10m."
    )
    retry_for: Duration = Field(default=30, description="How long one failing request is retried.")

    @field_validator("credentials", mode="before", json_schema_input_type=Credentials | str | None)
    @classmethod
    def _as_credentials(cls, value: object, info: ValidationInfo) -> Credentials | None:
        return None if value is None else Credentials.model_validate(value, context=info.context)

    @field_validator("endpoint")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None and not url.lower().startswith(("http://", "https://")):
            raise ValueError("Start the endpoint with https:// or http://")
        return url

    def whole_credentials(self) -> Credentials | None:
        """`credentials` with `impersonate` in them, and every account's name completed from the project."""
        assert self.credentials is None or isinstance(self.credentials, Credentials)
        if not (account := self.impersonate or (self.credentials and self.credentials.impersonate)):
            return self.credentials
        given = self.credentials or Credentials()
        project = self.project or given.project_id
        names = [*given.delegates, account]
        if not project and (short := [name for name in names if "@" not in name and not name.isdecimal()]):
            raise UsageError(f"Cannot impersonate {short[0]}: give its whole email address, or its --project.")
        *delegates, account = (
            name if "@" in name or name.isdecimal() else f"{name}@{project}.iam.gserviceaccount.com" for name in names
        )
        return given.model_copy(update={"impersonate": account, "delegates": tuple(delegates)})
