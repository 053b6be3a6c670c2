"""An XML document parsed a piece at a time. Its reader deletes what it has used, so memory stays flat."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

from lxml import etree

from bucketline.core import deadline
from bucketline.formats import limits
from bucketline.formats.options import ParsingOptions

Element: TypeAlias = Any

_PIECE = 64 << 10
_SCOUTED_PIECE = 512
_MOST_TAGS = 1_000_000
_BYTES_FOR_A_TAG = 32  # Of --max-record-size, where that allows more tags.
SAMPLE_BYTES = 2 << 20  # A reader may always hold this much of the document.
# With comments kept, 12<!-- -->34 would read as 12; with entities off, text would end at the first one.
_SETTINGS = {
    "remove_comments": True,
    "remove_pis": True,
    "resolve_entities": "internal",
    "load_dtd": False,
    "no_network": True,
    "huge_tree": True,
}


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def has_text(element: Element) -> bool:
    return bool(element.text and element.text.strip())


def attribute_keys(element: Element) -> list[str]:
    """Its attributes as `@name`, without those that only speak to a schema validator."""
    return ["@" + local_name(name) for name in element.attrib if "XMLSchema-instance}" not in name]


class GrowingTree:
    """Until the tree is `complete`, the last child of an unfinished element may be unfinished too.

    Raises lxml's XMLSyntaxError.
    """

    def __init__(self, stream: Stream, options: ParsingOptions, encoding: str | None = None) -> None:
        self.complete = False
        self.size = 0
        self._stream = stream
        self._options = options
        self._released_at = 0
        self._tags = 0
        start, root_tag = self._scout(encoding)
        # An event costs more than parsing its element does, so only the root gets one.
        self._parser = etree.XMLPullParser(["start"], tag=root_tag, encoding=encoding, **_SETTINGS)
        self._parser.feed(start)
        self.root: Element = next(self._parser.read_events())[1]

    def _scout(self, encoding: str | None) -> tuple[bytes, str]:
        """The document as far as the root's start tag, and that tag."""
        scout = etree.XMLPullParser(["start"], encoding=encoding, **_SETTINGS)
        start = bytearray()
        while piece := self._stream.read(_SCOUTED_PIECE):
            deadline.check()
            self.size += len(piece)
            limits.check_record_size(self.size - SAMPLE_BYTES, self._options, "Before the first element")
            # Templates often leave an empty line above the declaration, which libxml2 refuses.
            piece = piece if start else piece.removeprefix(BOM_UTF8).lstrip()
            start += piece
            scout.feed(piece)
            for _, root in scout.read_events():
                return bytes(start), root.tag
        # The parser holds back a document of four bytes, such as <a/>, until it has more.
        return bytes(start) + b"\n", scout.close().tag

    def grow(self, hint: str = "") -> None:
        """Parse the next piece. `hint` goes into the error for a record that outgrows the limit."""
        deadline.check()
        self._check_held(hint)
        piece = self._stream.read(_PIECE)
        self.size += len(piece)
        self._tags += piece.count(b"<")
        if piece:
            self._parser.feed(piece)
        else:
            self._parser.close()
            self.complete = True
        for _ in self._parser.read_events():
            pass

    def _check_held(self, hint: str) -> None:
        limit = self._options.max_record_size
        if self.size - self._released_at > limit + SAMPLE_BYTES + _PIECE:
            limits.check_record_size(self.size - self._released_at, self._options, self._position(), hint)
        # A parsed tag takes over a hundred bytes, however short it is in the file.
        if self._tags > (most := max(_MOST_TAGS, limit // _BYTES_FOR_A_TAG)):
            advice = f"{hint} If it really is that large, raise --max-record-size.".lstrip()
            raise limits.PastLimit(f"{self._position()}: the record has more than {most:,} tags. {advice}")

    def _position(self) -> str:
        last = self.root
        while len(last):
            last = last[-1]
        return f"Line {last.sourceline}"

    def release(self, parent: Element, count: int) -> None:
        """Delete the first children of `parent`. It is far quicker if nothing refers to them."""
        if count > 0:
            del parent[:count]
            self._released_at, self._tags = self.size, 0

    def stream_children(self, parent_name: str) -> Iterator[Element]:
        """The children of the root, or of a child of it, that has this local name."""
        while True:
            named = (each for each in (self.root, *self.root) if local_name(each.tag) == parent_name)
            parent = next(named, None)
            if parent is not None:
                count = len(parent) if self.complete or parent.getnext() is not None else len(parent) - 1
                yield from parent[: max(count, 0)]
                self.release(parent, count)
            if self.complete:
                return
            # What stands before and after the parent, such as a sheet's hyperlinks, may be large too.
            for other in self.root if parent is not self.root else ():
                self.release(other, len(other) - 1)
            self.grow()
