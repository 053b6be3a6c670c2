"""The rows of a sheet or the shared strings, cut into blocks that are read on several cores.

A block that is not in the plain spelling goes to the XML parser, and so does what stands around the blocks.
"""

import io
import re
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from typing import IO, TypeVar

from lxml import etree

from bucketline.core import deadline
from bucketline.core.pools import CORES, made_ahead
from bucketline.formats.options import ParsingOptions
from bucketline.formats.xml.tree import Element, GrowingTree, Stream

T = TypeVar("T")

FIRST_BLOCK = 128 << 10
BLOCK = 1 << 20
SMALLEST_BLOCK = 8 << 10  # The parser is done with less before Arrow has started.
_THREADS = min(CORES, 3)
_AT_ONCE = threading.Semaphore(_THREADS)  # For all files together, since a block takes many times its size.
_HAS_THREADS = threading.Lock()  # One file at a time, since Arrow's allocator keeps freed memory for each thread.
_START = (
    rb"(?:\xef\xbb\xbf)?"
    rb'(?:<\?xml version=["\']1\.0["\'](?: encoding=["\'](?i:utf-8)["\'])?(?: standalone=["\']\w+["\'])? ?\?>)?\s*'
    rb"(?=<([^\s>]+))(?:[^<]++|<(?![!?]))*?<%b(?:\s[^<>]*)?(?<!/)>"
)


class _Blocks:
    """Whole children of the parent. Read as a stream afterwards, it is the document without them."""

    def __init__(self, stream: IO[bytes], parent: bytes, child: bytes) -> None:
        self._stream, self._parent_end, self._child_end = stream, b"</%b" % parent, b"</%b>" % child
        self._unread = stream.read(FIRST_BLOCK)
        found = re.match(_START % parent, self._unread)
        self._start = found[0] if found else b""
        self._end = b"".join(b"</%b>" % name for name in dict.fromkeys([parent, found[1]])) if found else b""

    def __iter__(self) -> Iterator[bytes]:
        unread = self._unread[len(self._start) :]
        while self._start:
            deadline.check()
            stop = self._stop(unread)
            if (cut := unread.rfind(self._child_end, 0, stop)) >= 0:
                cut += len(self._child_end)
                yield unread[:cut]
                unread = unread[cut:]
            if stop is not None or len(unread) > BLOCK or not (piece := self._stream.read(BLOCK)):
                break
            unread += piece
        self._unread = self._start + unread

    def _stop(self, xml: bytes) -> int | None:
        """Where the children end, or a comment, CDATA or an instruction starts, in which an end tag is mere text."""
        marks = [self._parent_end, *(b"<" + sign for sign in (b"!", b"?") if sign in xml)]
        return min((at for mark in marks if (at := xml.find(mark)) >= 0), default=None)

    def document(self, block: bytes) -> Stream:
        return io.BytesIO(self._start + block + self._end)

    def read(self, size: int) -> bytes:
        piece, self._unread = self._unread[:size], self._unread[size:]
        return piece or self._stream.read(size)


def children(
    stream: IO[bytes], options: ParsingOptions, parent: str, child: str, read_plain: Callable[[bytes], T]
) -> Generator[T | Element, None, None]:
    """In their order, what `read_plain` makes of each block, or the block's elements if it raises."""
    blocks = _Blocks(stream, parent.encode(), child.encode())

    def attempt(block: bytes) -> T | bytes:
        if len(block) < SMALLEST_BLOCK:
            return block
        try:
            with _AT_ONCE:
                return read_plain(block)
        except (ValueError, ArithmeticError, etree.XMLSyntaxError):
            return block

    has_threads = False

    def is_read_here(block: bytes) -> bool:
        nonlocal has_threads
        if len(block) < SMALLEST_BLOCK:
            return True
        if not has_threads and (has_threads := _HAS_THREADS.acquire(blocking=False)):
            held.callback(_HAS_THREADS.release)
        return not has_threads

    attempts = made_ahead(attempt, blocks, _THREADS, backlog=1, is_quick=is_read_here)
    with ExitStack() as held, closing(attempts) as results:
        for result in results:
            if isinstance(result, bytes):
                yield from GrowingTree(blocks.document(result), options).stream_children(parent)
            else:
                yield result
    yield from GrowingTree(blocks, options).stream_children(parent)
