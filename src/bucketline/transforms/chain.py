"""The transforms that the options ask for, in the order in which they apply."""

from bucketline.transforms.base import Transform
from bucketline.transforms.options import FieldOptions


def transforms_for(options: FieldOptions) -> list[Transform]:
    """Each is imported only if it is wanted, since it loads Arrow."""
    transforms: list[Transform] = []
    if options.fields:
        from bucketline.transforms.mapping import FieldMapping

        transforms.append(FieldMapping(options))
    if options.lineage:
        from bucketline.transforms.lineage import Lineage

        transforms.append(Lineage())
    return transforms
