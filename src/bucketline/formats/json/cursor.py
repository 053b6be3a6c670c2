"""Stepping through a JSON document of any size, taking values as the bytes they were written in."""

import re
from collections.abc import Iterator

import msgspec

from bucketline.core import deadline
from bucketline.core.errors import BadData
from bucketline.formats.base import InputFile
from bucketline.formats.content import CHUNK, CTRL_Z
from bucketline.formats.json.syntax import explain, too_deep, validate
from bucketline.formats.limits import check_depth, check_record_size
from bucketline.formats.lines import count_lines, decode, utf8_stream
from bucketline.records.json_text import brackets, without_escapes

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_NOT_SPACE = re.compile(rb"[^ \t\r\n]")
_SCALAR = re.compile(rb'"[^"]*"?|[^ \t\r\n,:\[\]{}"]*')
_STRING_OR_BRACKET = re.compile(rb'"[^"]*"?|[\[\]{}]')
_MARK = re.compile(rb'["\[\]{},]')
_STEP = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1), ord('"'): 0, ord(","): 0}


class Cursor:
    def __init__(self, source: InputFile) -> None:
        self._stream = utf8_stream(source)
        self._options = source.options
        self._window = self._masked = b""
        self._position = 0
        self._first_line = 1
        self._ended = False
        # Where a run of items failed to split at once, they are taken singly up to this position.
        self._singly_until = 0

    def _fill(self) -> bool:
        """Drop what was used and read more. False at the end of the file."""
        if self._ended:
            return False
        deadline.check()
        held = len(self._window) - self._position
        wanted = max(CHUNK, min(held, self._options.max_record_size - held + 1))
        more = self._stream.read(wanted)
        self._ended = len(more) < wanted
        split_crlf = self._window.endswith(b"\r", 0, self._position) and not held and more.startswith(b"\n")
        self._first_line = self._line() - split_crlf
        self._window = self._window[self._position :] + (more.rstrip(CTRL_Z) if self._ended else more)
        self._masked = without_escapes(self._window)
        self._position = self._singly_until = 0
        return True

    def _line(self, offset: int = 0) -> int:
        return self._first_line + count_lines(self._window[: self._position + offset])

    def fault(self, cause: str, offset: int = 0) -> BadData:
        return BadData(f"Line {self._line(offset)}: not valid JSON: {cause}. Correct the file, or export it again.")

    def ahead(self) -> bytes:
        """Some of what comes next, for messages."""
        return self._window[self._position : self._position + CHUNK]

    def peek(self) -> bytes:
        """The next byte that is not white space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._window, self._position)):
            self._position = len(self._window)
            if not self._fill():
                return b""
        self._position = found.start()
        return found[0]

    def expect(self, allowed: bytes) -> bytes:
        """Take the next byte, which must be one of `allowed`."""
        found = self.peek()
        if not found:
            raise self.fault("it ends too early")
        if found not in allowed:
            raise self.fault("expected " + " or ".join(repr(chr(byte)) for byte in allowed))
        self._position += 1
        return found

    def value(self, hint: str = "") -> bytes:
        """Take one whole value. `hint` says what a value past the size limit may mean."""
        self.peek()
        end = self._value_end()
        while True:
            size = (len(self._window) if end is None else end) - self._position
            if size > self._options.max_record_size:
                check_record_size(size, self._options, f"Line {self._line()}", hint)
            if end is not None or not self._fill():
                break
            end = None if not self._ended and self._runs_past_window() else self._value_end()
        value = self._window[self._position : self._position + size]
        try:
            validate(value)
            value.decode()
        except msgspec.DecodeError as error:
            raise self.fault(*explain(error, value)) if value or not self.peek() else self._no_value() from None
        except UnicodeDecodeError:
            decode(value, self._line())
        self._position += size
        return value

    def _runs_past_window(self) -> bool:
        """Much quicker than a search for the end of a value that is megabytes long."""
        try:
            validate(self._window)
        except (msgspec.DecodeError, RecursionError) as error:
            return "truncated" in str(error)
        return False

    def _no_value(self) -> BadData:
        return self.fault(f"expected a value before {self.peek().decode()!r}")

    def _value_end(self) -> int | None:
        masked, start = self._masked, self._position
        if not masked.startswith((b"[", b"{"), start):
            scalar = _SCALAR.match(masked, start)
            return scalar.end() if scalar and scalar.end() < len(masked) else None
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(masked, start):
            depth += _STEP[masked[token.start()]]
            if not depth:
                return token.end()
            if depth > self._options.max_depth:
                check_depth(depth, self._options, f"Line {self._line()}")
        return None

    def items(self) -> Iterator[list[bytes]]:
        """Take an array, in runs of items."""
        self.expect(b"[")
        if self.peek() == b"]":
            self._position += 1
            return
        while True:
            yield self._run() or [self.value()]
            if self.expect(b",]") == b"]":
                return

    def _run(self) -> list[bytes]:
        """The whole items in the window, split by one call. Empty if they must be taken singly."""
        if self._position < self._singly_until:
            return []
        if len(self._window) - self._position < CHUNK // 2:
            self._fill()
        self._singly_until = len(self._window)
        size = _whole_items(self._masked[self._position :])
        run = self._window[self._position : self._position + size]
        if too_deep(run, self._options):
            return []
        try:
            # The cut is a guess, but only a cut between two items leaves valid JSON.
            items = [*map(bytes, _split(b"[%b]" % run))]
            run.decode()
        except (ValueError, RecursionError):
            return []
        if not items or max(map(len, items)) > self._options.max_record_size:
            return []
        self._position += size
        return items


def _whole_items(masked: bytes) -> int:
    """The length of the whole items that `masked`, the inside of an array, starts with."""
    marks = brackets(masked)
    depth = 2 * marks.count(b"[") - len(marks)
    quoted = masked.count(b'"') % 2
    for mark in _MARK.finditer(masked[::-1]):
        if mark[0] == b'"':
            quoted = not quoted
        elif not quoted:
            before = depth - _STEP[mark[0][0]]
            if before == 0 and (depth < 0 or mark[0] == b","):
                return len(masked) - mark.end()
            depth = before
    return 0
