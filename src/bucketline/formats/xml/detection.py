"""Which element of an XML document is the record.

A repeated element settles it. A file with one record must give the answer that a longer one would, and there
only names and proportions can tell a record from the envelope around it or the header beside it.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bucketline.core.errors import BadData
from bucketline.formats.xml.tree import Element, has_text, local_name

_FEEDS = {"rss": ["channel", "item"], "{http://www.w3.org/2005/Atom}feed": ["entry"]}
_RSS_1_CHANNEL = "{http://purl.org/rss/1.0/}channel"
_RECORD = re.compile(r"record|row|item|entry|rec")
_ENVELOPE = re.compile(
    r"root|xml|doc|document|body|envelope|channel|payload|table|results?|batch|file"
    r"|.*(data|dataset|resultset|rowset|recordset|response|export|feed|list|catalog|catalogue|collection|report)"
)
_METADATA = re.compile(
    r"head|meta|info|properties|schema|status|paging|pagination|links?|generator|signature|totals?"
    r"|.*(header|hdr|metadata|footer|trailer|summary)"
)
MOST_METADATA = 20
_PLURAL = re.compile(r".*[^siu]s|people|children")
_FIELD_SET = re.compile(r"details|settings|options|attributes|fields|params|parameters")


def _plain(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()


def _word(element: Element) -> str:
    return _plain(local_name(element.tag))


def _lists(parent: str, child: str) -> bool:
    """Whether the names say that one holds many of the other."""
    plurals = {child + ending for ending in ("s", "es", "list", "set", "array", "collection")}
    plurals |= {child[:-1] + "ies", "arrayof" + child, "listof" + child}
    return parent.endswith(tuple(plurals)) or (parent, child) in (("people", "person"), ("children", "child"))


def _is_envelope(word: str) -> bool:
    return bool(_ENVELOPE.fullmatch(word) or (_PLURAL.fullmatch(word) and not _FIELD_SET.fullmatch(word)))


@dataclass
class _Kind:
    """The children of one element that share a name."""

    members: list[Element]
    parent_word: str

    def __post_init__(self) -> None:
        self.first = self.members[0]
        self.word = _word(self.first)
        self.repeats = len(self.members) > 1
        self.has_children = any(map(len, self.members))
        self.has_fields = self.has_children or any(each.attrib and not each.text for each in self.members)
        self.values = sum(len(each.attrib) + (not len(each)) for top in self.members for each in top.iter())
        self.listed = _lists(self.parent_word, self.word)
        self.named = self.listed or (self.has_fields and bool(_RECORD.fullmatch(self.word)))
        self.metadata = not self.named and len(self.members) <= MOST_METADATA and is_metadata(self.word)

    def is_table(self) -> bool:
        return self.has_fields and (self.repeats or self.named or self._holds_table())

    def rank(self) -> tuple[bool, bool, bool, int]:
        """Size decides, but a few records outweigh one larger block."""
        weight = 1 if not self.is_table() else 8 if self.has_children or self.named else 3
        return self.listed, not self.metadata, self.has_fields or self.repeats, weight * self.values

    def _holds_table(self) -> bool:
        kinds = _kinds(self.first)
        if any(kind.has_fields and (kind.repeats or kind.named) for kind in kinds):
            return True
        return any(kind.has_children and kind._holds_table() for kind in kinds if _is_envelope(self.word))


def _kinds(parent: Element) -> list[_Kind]:
    members = defaultdict(list)
    for child in parent:
        members[child.tag].append(child)
    word = _word(parent)
    return [_Kind(each, word) for each in members.values()]


def is_feed(root: Element) -> bool:
    return root.tag in _FEEDS or root.find(_RSS_1_CHANNEL) is not None


def record_path(root: Element, complete: bool) -> list[str]:
    """The names from the root down to the record. Unless `complete`, `root` holds only the file's start."""
    name = local_name(root.tag)
    if is_feed(root):
        return [name, *_FEEDS.get(root.tag, ["item"])]
    path = [name]
    element, unfinished = root, not complete
    while kinds := _kinds(element):
        # Of equals the last wins, because headers come first.
        *others, best = sorted(kinds, key=_Kind.rank)
        if not (unfinished or _holds_records(element, kinds, best)):
            return path
        _refuse_rivals(best, others, path)
        if not best.has_fields and not best.repeats and _is_envelope(best.word) and not has_text(best.first):
            return [*path, local_name(best.first.tag), "*"]
        path.append(local_name(best.first.tag))
        if best.repeats or (best.named and not _wraps_one_kind(best)):
            return path
        unfinished = unfinished and best.first is element[-1]
        element = best.first
    empty_envelope = not has_text(element) and (_is_envelope(_word(element)) or not element.attrib)
    return [*path, "*"] if empty_envelope else path


def _refuse_rivals(best: _Kind, others: list[_Kind], path: list[str]) -> None:
    """Of two tables of like size, the larger could be one today and the other tomorrow."""
    for other in others:
        alike = other.rank()[:3] == best.rank()[:3] and other.has_children == best.has_children
        if alike and other.is_table() and best.is_table() and 4 * other.values >= best.values:
            raise two_kinds(*([*path, local_name(kind.first.tag)] for kind in (best, other)))


def two_kinds(*paths: Sequence[str]) -> BadData:
    first, second = sorted("/" + "/".join(path) for path in paths)
    parent = first.rpartition("/")[0]
    both = f" {parent}/* reads all children of {parent}." if parent == second.rpartition("/")[0] else ""
    return BadData(
        f"The XML has records of two kinds, in {first} and in {second}. "
        f"Name the record element with --record-path.{both}"
    )


def is_metadata(name: str) -> bool:
    return bool(_METADATA.fullmatch(_plain(name.rpartition(":")[2])))


def _wraps_one_kind(kind: _Kind) -> bool:
    """As in results/result/row, where the middle name looks like a record's."""
    inner = _kinds(kind.first)
    return _is_envelope(kind.word) and len(inner) == 1 and inner[0].has_fields and inner[0].named


def _holds_records(element: Element, kinds: list[_Kind], best: _Kind) -> bool:
    """Whether an element that occurs once is an envelope for `best`, not itself the record."""
    is_root = element.getparent() is None
    envelope = _is_envelope(_word(element))
    beside = [kind for kind in kinds if kind is not best and not kind.metadata]
    if best.listed:
        return True
    if not best.has_fields:
        empty_list = _is_envelope(best.word) and not has_text(best.first)
        if envelope and best.repeats and best.values > 8 * sum(kind.values for kind in beside):
            return True
        return not beside and (is_root or (envelope and empty_list))
    if envelope or (not beside and (is_root or not element.attrib)):
        return True
    if not is_root:
        return False
    # The root of a file that is one record has fields of its own; a little text beside a record is a header.
    return best.is_table() or best.values > sum(kind.values for kind in beside)
