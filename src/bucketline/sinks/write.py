"""Feeds a sink from standard input, a file or a list."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain

from bucketline.core import deadline, progress, watch
from bucketline.core.errors import BadData, BucketlineError, DeadlineExceeded, LimitExceeded, Stopped, UsageError
from bucketline.core.operation import operation
from bucketline.formats.json.syntax import fault_in
from bucketline.objects.pipes import unless_stopped
from bucketline.outbox.schema import outbox_folder
from bucketline.outbox.stats import outbox_command
from bucketline.records.frames import is_frame
from bucketline.sinks.bad_lines import BadLines
from bucketline.sinks.batch import BatchSink
from bucketline.sinks.frames import frame_lines
from bucketline.sinks.input_reader import InputReader
from bucketline.sinks.message import MessageSink
from bucketline.sinks.options import BatchSinkOptions, MessageSinkOptions, WriteOptions
from bucketline.sinks.records import checked_lines, json_line
from bucketline.sinks.resume import where_to_resume
from bucketline.sinks.sink import Sink, WriteResult

_RECORDS_A_BLOCK = 1000
_TOO_LONG = "longer than --max-record-size. Raise that, or check the line ends."


@operation(WriteOptions)
def write(options: WriteOptions) -> WriteResult:
    """Write NDJSON, a list of records or a data frame as batches or, with `key`, as one object each."""
    return watch.once(options, lambda: write_until(options, lambda: False))


def write_until(
    options: WriteOptions,
    stopped: Callable[[], bool],
    on_start: Callable[[Callable[[], str]], None] = lambda advice: None,
) -> WriteResult:
    """Once `stopped` is true the input counts as ended. Unlike an exception, that cannot strike inside a record.

    `on_start` is given a function that says how to go on if the process has to end at that moment.
    """
    with ExitStack() as stack:
        lines = None if options.records is None else _encoded(options)
        reader = None if lines is not None else _open_input(options, stack)
        sink = stack.enter_context(_sink(options))
        feed, cut_short = _Feed(sink, options), None
        on_start(feed.advice)

        def wait_for_room() -> int:
            sink.wait_for_room(stopped)
            return sink.read_ahead() // 4

        blocks = reader.blocks(wait_for_room, stopped) if reader else _blocks_of(lines or [], sink)
        try:
            with progress.tracking("Writing", size=reader.file_size() if reader else None) as advance:
                for block in blocks:
                    before = sink.result.records
                    feed.take(block)
                    advance(items=sink.result.records - before, size=len(block))
        except (LimitExceeded, Stopped) as cause:
            if reader is None and options.intent:  # Then sending all again is right.
                raise
            cut_short = cause
        if reader:
            if not cut_short:
                reader.close()
            if not (reader.is_file() and reader.has_unread()):
                feed.take_last_line(is_whole=reader.is_at_end)
            feed.has_all = reader.is_at_end
        sink.finish()
        if reader and not cut_short and reader.has_unread():
            cut_short = Stopped("Interrupted while input was still coming.")
    result = feed.completed(sink.result, cut_short)
    if cut_short and reader is None:
        result.raise_for_failure()
    return result


def _sink(options: WriteOptions) -> Sink:
    kind, model = (MessageSink, MessageSinkOptions) if options.key else (BatchSink, BatchSinkOptions)
    return kind(**{name: getattr(options, name) for name in options.model_fields_set & model.model_fields.keys()})


def _open_input(options: WriteOptions, stack: ExitStack) -> InputReader:
    if file := options.file:  # Opening a named pipe waits for its writer.
        descriptor = stack.enter_context(unless_stopped(lambda: file.open("rb", buffering=0))).fileno()
    elif sys.stdin is None:
        raise UsageError("Standard input is closed. Pipe NDJSON in, or pass --file.")
    else:
        descriptor = sys.stdin.fileno()
    return InputReader(descriptor, min(options.max_record_size, max(options.outbox_limit // 16, 1 << 10)))


def _encoded(options: WriteOptions) -> list[bytes]:
    """All are encoded first, so that a value without a JSON form fails the call before anything is written."""
    lines: list[bytes] = []
    for number, record in enumerate(options.records or [], 1):
        if is_frame(record):
            lines += chain.from_iterable(frame_lines(record))
            continue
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
        self.has_all = False
        self._sink = sink
        self._longest = options.max_record_size
        self._is_partitioned = bool(options.partition_by)
        self._flush = outbox_command(options.outbox, "flush")
        self._bad = BadLines(outbox_folder(options.outbox))
        self._line = 1
        self._partial = bytearray()
        self._overlong = False

    def take(self, block: bytes) -> None:
        head, newline, rest = block.partition(b"\n")
        if not self._overlong and len(self._partial) + len(head) > self._longest:
            self._overlong = True
            self._bad.report(self._line, _TOO_LONG)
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
        fitting = lines
        if len(block) > self._longest and max(map(len, lines)) > self._longest:
            reasons = {number: _TOO_LONG for number, line in enumerate(lines, first) if len(line) > self._longest}
            fitting = [b"" if number in reasons else line for number, line in enumerate(lines, first)]
        whole = block if block.isascii() else block[: len(block) - len(self._partial)]
        batch = checked_lines(whole, fitting, first, reasons.__setitem__)
        with deadline.within(detached=True):  # These lines have left the input, so a deadline must not drop them.
            self._sink.accept(batch, reasons.__setitem__)
        for number in sorted(reasons):
            self._bad.report(number, reasons[number])
            self._bad.keep(lines[number - first] + b"\n")

    def take_last_line(self, *, is_whole: bool) -> None:
        """It needs no line end, unless more of it may have been on the way."""
        is_record = self._partial.lstrip().startswith(b"{") and not fault_in(bytes(self._partial))
        if (self._partial or self._overlong) and (is_whole or is_record):
            with suppress(Stopped):  # Bad lines that found no room are reported as such.
                self.take(b"\n")

    def completed(self, result: WriteResult, cut_short: BucketlineError | None) -> WriteResult:
        # The start of a line is kept only if that line is not the one to resume from.
        if self._partial.strip() and not cut_short:
            self._bad.report(self._line, "cut short when the reading stopped.")
            self._bad.keep(bytes(self._partial) + b"\n")
            with suppress(Stopped):
                self._bad.save()
        if self._bad.count:
            result.bad_lines, result.bad_lines_file = self._bad.count, str(self._bad.path)
            kept = "They are kept in" if self._bad.is_saved() else "The disk had no room to keep all of them in"
            result.fail(BadData(f"Lines that were not written: {self._bad.count:,}. {kept} {self._bad.path}."))
        if cut_short or result.unstored:
            cause = cut_short or Stopped("Stopped before every record was safe.")
            # A deadline's own advice is to try again, which would store the first records twice.
            reason = "The timeout passed before the input ended." if isinstance(cause, DeadlineExceeded) else cause
            result.fail(type(cause)(f"{reason} {self._way_on()}"))
        return result

    def advice(self) -> str:
        is_complete = self.has_all and not self._sink.unstored_rows()
        way_on = "All of the input was taken: do not send it again." if is_complete else self._way_on()
        return f"{way_on} Deliver what is left in the outbox with {self._flush}."

    def _way_on(self) -> str:
        writes = self._sink.unstored_rows()
        way_on = f"Send {where_to_resume(writes, self._line, self._is_partitioned)}."
        if url := self._sink.url_in_doubt():
            rest = where_to_resume(writes[1:], self._line, self._is_partitioned)
            return f"{way_on} But if {url} holds the records that may be stored, send {rest}."
        return way_on
