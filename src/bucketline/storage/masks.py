"""The masks of --include and --exclude, which choose among the names below a folder."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import AfterValidator

from bucketline.core.options import Flag
from bucketline.storage.patterns import Pattern, has_wildcards

Masks = Annotated[
    Sequence[str] | str,
    AfterValidator(lambda given: [given] if isinstance(given, str) else list(given)),
    Flag(metavar="MASK"),
]


def split_masks(values: Iterable[str], *, with_folders: bool = False) -> list[str]:
    """`with_folders` lets a mask that ends in a plain name, such as `keep`, stand for the folder `keep/` too."""
    masks = [mask.strip().removeprefix("./").removeprefix("/") for value in values for mask in value.split(";")]
    if with_folders:
        masks += [mask + "/" for mask in masks if (name := mask.rpartition("/")[2]) and not has_wildcards(name)]
    return [mask + "**" if mask.endswith("/") else mask for mask in masks if mask]


class MaskFilter:
    def __init__(self, include: Iterable[str], exclude: Iterable[str]) -> None:
        self.includes = [Pattern(mask) for mask in split_masks(include)]
        self.excludes = [Pattern(mask) for mask in split_masks(exclude, with_folders=True)]

    def __bool__(self) -> bool:
        return bool(self.includes or self.excludes)

    def accepts(self, relative: str) -> bool:
        is_included = not self.includes or any(mask.matches(relative) for mask in self.includes)
        return is_included and not self.rejects(relative)

    def rejects(self, relative: str) -> bool:
        return any(mask.matches(relative) for mask in self.excludes)
