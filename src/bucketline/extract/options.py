"""Every option that has a say in how a file is read."""

from bucketline.formats.options import ParsingOptions
from bucketline.transforms.options import FieldOptions


class ReadingOptions(ParsingOptions, FieldOptions):
    # A ledger holds a digest of some of these fields, in order, so the order of the bases must stay.
    pass
