"""Feeds a sink from standard input, a file or a list."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

from bucketline.core import deadline, progress
from bucketline.core.errors import BadData, BucketlineError, LimitExceeded, Stopped, UsageError
from bucketline.core.operation import operation
from bucketline.objects.pipes import unless_stopped
from bucketline.outbox.schema import outbox_folder
from bucketline.sinks.bad_lines import BadLines
from bucketline.sinks.batch import BatchSink
from bucketline.sinks.message import MessageSink
from bucketline.sinks.options import BatchSinkOptions, MessageSinkOptions, WriteOptions
from bucketline.sinks.records import checked_lines, fault_in, json_line
from bucketline.sinks.sink import Sink, WriteResult
from bucketline.sinks.source import Source

_RECORDS_A_BLOCK = 1000


@operation(WriteOptions)
def write(options: WriteOptions) -> WriteResult:
    """Write NDJSON or a list of records as batches or, with `key`, as one object each."""
    return write_until(options, lambda: False)


def write_until(options: WriteOptions, stopped: Callable[[], bool]) -> WriteResult:
    """Once `stopped` is true the input counts as ended. Unlike an exception, that cannot strike inside a record."""
    with ExitStack() as stack:
        lines = None if options.records is None else _encoded(options)
        source = None if lines is not None else _open_input(options, stack)
        sink = stack.enter_context(_sink(options))
        feed, cut_short = _Feed(sink, options), None
        blocks = (
            source.blocks(lambda: sink.wait_for_room(stopped), stopped) if source else _blocks_of(lines or [], sink)
        )
        try:
            with progress.tracking("Writing") as advance:
                for block in blocks:
                    before = sink.result.records
                    feed.take(block)
                    advance(items=sink.result.records - before, size=len(block))
        except (LimitExceeded, Stopped) as cause:
            if source is None:
                raise
            cut_short = cause
        if source:
            if not cut_short:
                source.close()
            feed.end(is_whole=source.is_at_end)
        sink.finish()
        if source and not cut_short and source.has_unread():
            cut_short = Stopped("Interrupted while input was still coming.")
    return feed.completed(sink.result, cut_short)


def _sink(options: WriteOptions) -> Sink:
    kind, model = (MessageSink, MessageSinkOptions) if options.key else (BatchSink, BatchSinkOptions)
    return kind(**{name: getattr(options, name) for name in options.model_fields_set & model.model_fields.keys()})


def _open_input(options: WriteOptions, stack: ExitStack) -> Source:
    if file := options.file:  # Opening a named pipe waits for its writer.
        descriptor = stack.enter_context(unless_stopped(lambda: file.open("rb", buffering=0))).fileno()
    elif sys.stdin is None:
        raise UsageError("Standard input is closed. Pipe NDJSON in, or pass --file.")
    else:
        descriptor = sys.stdin.fileno()
    return Source(descriptor, min(options.max_record_size, max(options.outbox_limit // 16, 1 << 10)))


def _encoded(options: WriteOptions) -> list[bytes]:
    """All are encoded first, so that a value without a JSON form fails the call before anything is written."""
    lines = []
    for number, record in enumerate(options.records or [], 1):
        try:
            lines.append(json_line(record))
        except BadData as fault:
            raise BadData(f"Record {number}: {fault}") from None
    return lines


def _blocks_of(lines: list[bytes], sink: Sink) -> Iterator[bytes]:
    for start in range(0, len(lines), _RECORDS_A_BLOCK):
        deadline.check()
        sink.wait_for_room()
        yield b"\n".join([*lines[start : start + _RECORDS_A_BLOCK], b""])


class _Feed:
    """Cuts blocks of input into lines, and sees each into the sink or into the file of bad lines."""

    def __init__(self, sink: Sink, options: WriteOptions) -> None:
        self._sink = sink
        self._longest = options.max_record_size
        self._is_partitioned = bool(options.partition_by)
        self._bad = BadLines(outbox_folder(options.outbox))
        self._line = 1
        self._partial = bytearray()
        self._overlong = False

    def take(self, block: bytes) -> None:
        head, newline, rest = block.partition(b"\n")
        if not self._overlong and len(self._partial) + len(head) > self._longest:
            self._overlong = True
            self._bad.report(self._line, "longer than --max-record-size. Raise that, or check the line ends.")
            self._bad.keep(bytes(self._partial))
            self._partial.clear()
        if self._overlong:
            self._bad.keep(head + newline)
            block = rest
            self._overlong = not newline
            self._line += len(newline)
        if b"\n" in block:
            self._take_lines(bytes(self._partial) + block)
        else:
            self._partial += block
        self._bad.save()

    def _take_lines(self, block: bytes) -> None:
        lines, first = block.split(b"\n"), self._line
        self._partial = bytearray(lines.pop())
        self._line += len(lines)
        reasons: dict[int, str] = {}
        whole = block if block.isascii() else block[: len(block) - len(self._partial)]
        batch = checked_lines(whole, lines, first, reasons.__setitem__)
        with deadline.within(detached=True):  # These lines have left the input, so a deadline must not drop them.
            self._sink.accept(batch, reasons.__setitem__)
        for number in sorted(reasons):
            self._bad.report(number, reasons[number])
            self._bad.keep(lines[number - first] + b"\n")

    def end(self, *, is_whole: bool) -> None:
        """The last line needs no line end, unless more of it may have been on the way."""
        if not (self._partial or self._overlong):
            return
        with suppress(Stopped):  # Bad lines that found no room are reported as such.
            if is_whole or (self._partial.lstrip().startswith(b"{") and not fault_in(bytes(self._partial))):
                self.take(b"\n")
            elif self._partial.strip():
                self._bad.report(self._line, "cut short when the reading stopped.")
                self._bad.keep(bytes(self._partial) + b"\n")
                self._bad.save()

    def completed(self, result: WriteResult, cut_short: BucketlineError | None) -> WriteResult:
        if self._bad.count:
            result.bad_lines, result.bad_lines_file = self._bad.count, str(self._bad.path)
            kept = "They are kept in" if self._bad.is_saved() else "The disk had no room to keep all of them in"
            result.fail(BadData(f"Lines that were not written: {self._bad.count:,}. {kept} {self._bad.path}."))
        if cut_short or result.unstored:
            cause = cut_short or Stopped("Stopped before every record was safe.")
            result.fail(type(cause)(f"{cause} {self._way_on(result)}"))
        return result

    def _way_on(self, result: WriteResult) -> str:
        if not result.unstored:
            return f"Send the input again from line {self._line:,}."
        if self._is_partitioned:
            return f"Each partition lacks its last records before line {self._line:,}. Send those again, and the rest."
        is_plain = result.records + result.unstored == self._line - 1
        return (
            f"Send the input again from line {result.records + 1:,}{'' if is_plain else ', counting good lines only'}."
        )
