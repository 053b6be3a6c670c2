"""The options of `sign`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bucketline.core.options import COMMON, Duration
from bucketline.storage.connection import AccessOptions, Place

LONGEST_LIFETIME = 7 * 24 * 3600


def checked_lifetime(seconds: float) -> float:
    if not 1 <= seconds <= LONGEST_LIFETIME:
        raise ValueError("A signed URL lasts from 1 second to 7 days, the most that GCS allows")
    return seconds


Lifetime = Annotated[Duration, AfterValidator(checked_lifetime)]
Method = Annotated[Literal["GET", "PUT"], BeforeValidator(lambda word: word.upper() if isinstance(word, str) else word)]


class SignOptions(AccessOptions):
    location: Place = Field(kw_only=False, description="The object. Its name is literal, and it need not exist.")
    method: Annotated[Method, COMMON] = Field(default="GET", description="GET lets the holder download, PUT upload.")
    expires: Annotated[Lifetime, COMMON] = Field(
        default=3600, description="How long the URL works: seconds, or such as 15m. At most 7d."
    )
    create_only: bool = Field(
        default=False,
        description="Let a PUT replace nothing. The holder must send the header x-goog-if-generation-match: 0.",
    )

    @model_validator(mode="after")
    def _guards_a_write(self) -> Self:
        if self.create_only and self.method != "PUT":
            raise ValueError("create_only: It applies only to --method PUT")
        return self
