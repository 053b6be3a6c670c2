"""Text files as UTF-8, in blocks of whole lines."""

import codecs
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from bucketline.core import deadline
from bucketline.core.errors import BadData
from bucketline.formats.base import InputFile
from bucketline.formats.content import CHUNK, CTRL_Z, Content
from bucketline.formats.limits import check_record_size

_USUAL_LINE = 4 << 10
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def needs_decoding(head: bytes, encoding: str | None) -> bool:
    """UTF-8 is parsed as bytes, which is much quicker."""
    return head.startswith(_WIDE_MARKS) or (bool(encoding) and codecs.lookup(encoding or "").name != "utf-8")


def as_utf8(chunks: Iterable[bytes], head: bytes, encoding: str | None, errors: str = "strict") -> Iterator[bytes]:
    """Text that starts with `head`, recoded. A byte order mark outranks `encoding`."""
    import webencodings

    # The web has no UTF-32, and would take its mark for that of UTF-16.
    is_utf32 = head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE))
    named = webencodings.Encoding(encoding or "utf-8", codecs.lookup(encoding or "utf-8"))
    try:
        if is_utf32:
            texts = codecs.iterdecode(chunks, "utf-32", errors)
        else:
            texts, _ = webencodings.iter_decode(chunks, named, errors)
        for text in texts:
            yield text.encode(errors=errors)
    except UnicodeError:
        if head.startswith((*_WIDE_MARKS, codecs.BOM_UTF8)):
            raise BadData("The text is not in the encoding that its byte order mark names. Export it again.") from None
        raise BadData(f"The text is not valid {encoding}. Give the file's real encoding with --encoding.") from None


def utf8_stream(source: InputFile) -> BinaryIO:
    """The source's text as UTF-8 without a byte order mark. If it was UTF-8 already, it is not validated yet."""
    stream, head, encoding = source.stream, source.head, source.options.encoding
    if needs_decoding(head, encoding):
        content = Content(as_utf8(iter(lambda: source.stream.read(CHUNK), b""), head, encoding))
        stream, head = content.buffered(), content.head
    if head.startswith(codecs.BOM_UTF8):
        stream.read(len(codecs.BOM_UTF8))
    return stream


def decode(data: bytes, line: int) -> str:
    """`data`, which starts on `line`, as text."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise BadData(
            f"Line {line + count_lines(data[: error.start])}: byte 0x{data[error.start]:02X} is not valid UTF-8. "
            "Give the file's encoding with --encoding, for example --encoding cp1252."
        ) from None


def count_lines(data: bytes) -> int:
    """How many line ends `data` holds: LF, CRLF or CR."""
    count = data.count(b"\n")
    return count + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else count


def last_line_end(data: bytes, before: int) -> int:
    """Where the last line that ends within `data[:before]` ends, or 0."""
    end = data.rfind(b"\n", 0, before)
    return max(end, data.rfind(b"\r", end + 1, before)) + 1


class Lines:
    """A window on a text file. `peek` shows whole lines, and `advance` moves past those that were used."""

    def __init__(self, source: InputFile) -> None:
        self._stream = utf8_stream(source)
        self._options = source.options
        self._window = b""
        self._stuck = False
        self.line = 1
        self.ended = False

    @property
    def held(self) -> int:
        """Bytes read but not used yet, including those of an unfinished line."""
        return len(self._window)

    def peek(self, size: int = CHUNK, hint: str = "") -> bytes:
        """About `size` bytes, or more than last time if none were used. Empty only at the end of the file.

        The last line always has its line end. `hint` says what an endless record may mean.
        """
        while not self.ended:
            deadline.check()
            if self._stuck:
                check_record_size(len(self._window) - 2, self._options, f"Line {self.line}", hint)
            self._fill(size)
            self._stuck = True
            # A final CR may be the first half of a CRLF.
            end = last_line_end(self._window, len(self._window) - self._window.endswith(b"\r"))
            if end and not self.ended:
                return self._window[:end]
        return self._window

    def _fill(self, size: int) -> None:
        held = self.held
        # Doubling keeps the work on one long record linear.
        wanted = max(size, min(held, self._options.max_record_size - held + 3)) if self._stuck else size
        if held >= size and not self._stuck:
            return
        more = self._stream.read(wanted)
        # A window that ends with a line is passed on whole, which saves copying it.
        self._window = b"".join([self._window, more, self._stream.readline(min(wanted, _USUAL_LINE))])
        if len(more) < wanted:
            self.ended = True
            self._window = self._window.rstrip(CTRL_Z)
            if self._window and not self._window.endswith((b"\n", b"\r")):
                self._window += b"\n"

    def advance(self, size: int, lines: int | None = None) -> None:
        if size:
            self.line += count_lines(self._window[:size]) if lines is None else lines
            self._window = self._window[size:]
            self._stuck = False

    def recode(self, encoding: str) -> None:
        """Take all that is not used yet to be in this encoding, which has one byte for each character."""
        stream = self._stream
        self._window = self._window.decode(encoding).encode()
        self._stream = Content(
            chunk.decode(encoding).encode() for chunk in iter(lambda: stream.read(CHUNK), b"")
        ).buffered()
        self._stuck = False
