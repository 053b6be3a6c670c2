"""The names in a source that are not finished data: hidden, a job's bookkeeping, or a transfer under way."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bucketline.formats.registry import BUILT_IN_SUFFIXES
from bucketline.formats.sniff.detection import is_data_suffix, suffix
from bucketline.formats.system_files import is_system_file
from bucketline.sources.ordering import stem_of
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.patterns import Pattern

LARGEST_MARKER = 1024

_TEMPORARY_SUFFIXES = (
    "filepart|part|partial|crdownload|crswap|download|opdownload|tmp|temp|gstmp|_copying_|in-?progress|uploading|"
    "incomplete|aria2|lftp-pget-status|aspera-ckpt|!ut|!qb|!sync|swp"
)
_NOT_DATA = re.compile(
    "|".join(
        [
            r"\..*",
            r"_[^=]*/|_[^/]*",  # As in Spark, a partition's folder is data whatever it starts with.
            rf".*\.(?:{_TEMPORARY_SUFFIXES})",
            r".*\.(?:download|tmp)/",
            r".*\.[a-z]+\.te?mp[-.]?[0-9a-f-]+",
            r".*~|#.*#|.*_\$folder\$",
            r"(?:lost\+found|parallel_composite_uploads|(?:temp-beam|beam-temp)-.*)/",
        ]
    ),
    re.IGNORECASE | re.DOTALL,
)
_EVERYTHING = ("**", "**/*")
_USUAL_ENDINGS = tuple(sorted(f".{each}" for each in {*BUILT_IN_SUFFIXES, "dat", "zip", "gz"}))


def marked_segments(relative: str) -> Sequence[str]:
    """The folders, with their slashes, and the base name that make this path something other than data."""
    folder, _, base = relative.rpartition("/")
    marked = _marked_folders(folder) if folder else ()
    is_usual = base.endswith(_USUAL_ENDINGS) and base[0] not in "._~"  # A listing may have millions of these.
    return (*marked, base) if base and not is_usual and (_NOT_DATA.fullmatch(base) or is_system_file(base)) else marked


@lru_cache(maxsize=1024)
def _marked_folders(path: str) -> Sequence[str]:
    folders = (name + "/" for name in path.split("/"))
    return tuple(each for each in folders if _NOT_DATA.fullmatch(each) or is_system_file(each + "file"))


class Exceptions:
    """The names that patterns or masks ask for all the same.

    As in a shell, a wildcard does not reach a hidden name: `_*.csv` asks for `_a.csv`, and `*.csv` does not.
    """

    def __init__(self, pattern: str, includes: Iterable[str]) -> None:
        masks = [pattern, *includes]
        self._takes_all = any(mask in _EVERYTHING for mask in masks[1:])
        self._spelt = [(Pattern(mask), [Pattern(each) for each in marked_segments(mask)]) for mask in masks]

    def cover(self, relative: str, marked: Sequence[str]) -> bool:
        spelt = [segment for mask, segments in self._spelt if mask.matches(relative) for segment in segments]
        return self._takes_all or all(any(segment.matches(each) for segment in spelt) for each in marked)


def _is_export(extension: str) -> bool:
    return extension == "zip" or is_data_suffix(extension)


def markers_among(files: list[ObjectInfo], loaded: Iterable[str]) -> set[str]:
    """The keys of the files that only announce or check another, such as `export.done` or `export.csv.md5`."""
    filled = [*loaded, *(info.key for info in files if info.size)]
    suffixes = set(map(suffix, filled))
    stems = {stem_of(key) for key in filled if _is_export(suffix(key))}

    def is_marker(info: ObjectInfo) -> bool:
        if _is_export(kind := suffix(info.key)):
            return False
        return (info.size == 0 and kind not in suffixes) or stem_of(info.key) in stems

    return {info.key for info in files if info.size <= LARGEST_MARKER and is_marker(info)}
