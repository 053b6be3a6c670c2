"""Cuts lines of JSON into blocks, and parses those ahead on other threads once their destination has asked for it."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from bucketline.core.errors import BadData
from bucketline.formats.base import InputFile
from bucketline.formats.lines import Lines
from bucketline.records.batch import JsonBlock, ParseAhead

if TYPE_CHECKING:
    from bucketline.records.json_parser import Parsed

_THREADS = 2
_BLOCKS_AHEAD = 4


def blocks(source: InputFile) -> Iterator[JsonBlock]:
    """One that comes parsed is valid and within the limits. Nothing is known of the others."""
    options, lines, ahead = source.options, Lines(source), ParseAhead()
    pending: deque[tuple[JsonBlock, Future[Parsed | None]]] = deque()

    def finished(leave: int = 0) -> Iterator[JsonBlock]:
        while len(pending) > leave:
            block, parsing = pending.popleft()
            block.parsed = parsing.result()
            yield block

    # Unlike `made_ahead`, this gives the blocks in hand before it raises the reader's error.
    with ThreadPoolExecutor(_THREADS, thread_name_prefix="bucketline") as threads:
        try:
            while text := lines.peek():
                first, parser = lines.line, ahead.parser
                lines.advance(len(text), _line_count(text))
                block = JsonBlock(text, range(first, lines.line), ahead)
                if parser and parser.depth < options.max_depth and len(text) <= min(options.max_record_size, 2 << 20):
                    pending.append((block, threads.submit(parser.parse, text, len(block))))
                    yield from finished(leave=_BLOCKS_AHEAD)
                else:
                    yield from finished()
                    yield block
        except BadData:
            yield from finished()  # An earlier line may have a fault of its own.
            raise
        yield from finished()


def _line_count(text: bytes) -> int | None:
    """Several times as fast as counting, where lines are long. None leaves it to `Lines`."""
    return None if b"\r" in text else len(text) - len(text.replace(b"\n", b""))
