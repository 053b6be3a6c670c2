"""Matches the steps of `--record-path` with the names of elements."""

from collections.abc import Sequence

from bucketline.formats.xml.outside import MOST_COUNTED, Path
from bucketline.records.paths import fold, match_name


def is_named(name: str, wanted: str) -> bool:
    """A step of a record path may leave out the prefix."""
    return wanted in ("*", name, name.partition(":")[2])


def respelt(name: str, wanted: str) -> str | None:
    """The step as the element spells it, if they differ at most in letter case and spaces."""
    if is_named(name, wanted):
        return wanted
    return next((each for each in (name, name.partition(":")[2]) if fold(each) == fold(wanted)), None)


class SimilarPaths:
    """The spellings that a file has of a record path. They count only if no element has the exact one."""

    def __init__(self, given: str, steps: Sequence[str], from_root: bool) -> None:
        # A name may hold dots, so the whole text is tried as one name first.
        self._found: dict[Path, dict[Path, None]] = {(given,): {}, tuple(steps): {}}
        self._from_root = from_root

    def see(self, path: Path) -> None:
        for steps, found in self._found.items():
            fits = len(path) == len(steps) if self._from_root else len(path) >= len(steps) > 0
            if fits and len(found) < MOST_COUNTED:
                spelling = tuple(filter(None, map(respelt, path[-len(steps) :], steps)))
                if len(spelling) == len(steps):
                    found[spelling] = None

    def chosen(self) -> Path | None:
        """Raises BadData if there are several to choose from."""
        for steps, found in self._found.items():
            left = list(found)
            for index, step in enumerate(steps):
                name = match_name(step, [each[index] for each in left])
                left = [each for each in left if each[index] == name]
            if left:
                return left[0]
        return None
