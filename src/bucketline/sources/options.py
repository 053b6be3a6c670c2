"""The options of every source."""

from typing import Annotated

from pydantic import Field

from bucketline.core.options import COMMON, Options
from bucketline.storage.masks import Masks


class MaskOptions(Options):
    """Which names below the source's folder count."""

    heading = "choosing files"

    include: Annotated[Masks, COMMON] = Field(
        default=(),
        description="Take only these masks, relative to the source's folder. Repeat it, or separate masks with ;. "
        "A mask such as _*.csv takes names that are otherwise left out as not data, and ** takes them all.",
    )
    exclude: Masks = Field(default=(), description="Leave out these masks, even if they are included.")
