"""What an XML document holds outside its records."""

from collections import Counter

from bucketline.formats.xml.detection import MOST_METADATA, is_metadata
from bucketline.formats.xml.tree import Element, attribute_keys, has_text

Path = tuple[str, ...]

MOST_COUNTED = 1000


class Outside:
    def __init__(self) -> None:
        self._counts: Counter[Path] = Counter()
        self._fields: dict[Path, set[str]] = {}

    def see(self, element: Element, path: Path) -> None:
        """`element` is finished, and is no record."""
        if path not in self._counts and len(self._counts) >= MOST_COUNTED:
            return
        self._counts[path] += 1
        self._fields.setdefault(path[:-1], set()).add(path[-1])
        if element.attrib and not has_text(element):
            fields = self._fields.setdefault(path, set())
            if len(fields) < MOST_COUNTED:
                fields.update(attribute_keys(element))

    def repeated_holder(self, record: Path) -> Path | None:
        """The outermost element around the records that occurs more than once."""
        holders = (record[:length] for length in range(2, len(record)))
        return next((path for path in holders if self._counts[path] > 1), None)

    def other_table(self, record: Path, record_fields: set[str]) -> Path | None:
        """An element with fields that repeats, or that stands beside the records and resembles them."""
        for path in sorted(self._counts, key=len):
            count, fields = self._counts[path], self._fields.get(path)
            if not fields or path == record[: len(path)]:
                continue
            if count <= MOST_METADATA and any(map(is_metadata, path[1:])):
                continue
            if count > 1 or (path[:-1] == record[:-1] and 2 * len(fields & record_fields) >= len(fields)):
                return path
        return None
