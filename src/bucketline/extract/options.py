"""Every option that has a say in how a file is read."""

from pydantic import Field

from bucketline.formats.options import ParsingOptions
from bucketline.formats.registry import InputFormat
from bucketline.transforms.options import FieldOptions


# Ledgers hold a digest of some of these fields in their order, so the order of the bases must stay.
class ReadingOptions(ParsingOptions, FieldOptions):
    heading = ParsingOptions.heading

    format: InputFormat | None = Field(
        default=None,
        description="The format inside any gzip, zip or PGP wrapper. A plugin may add others. "
        "Detected from content if not set.",
    )
