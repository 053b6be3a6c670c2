"""What every command does: parse, call, print, and choose the exit code."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import Field

from bucketline.cli import process, signals, terminal
from bucketline.cli.flags import Parser
from bucketline.cli.progress_bar import ProgressBar
from bucketline.core import events
from bucketline.core.caller import Caller
from bucketline.core.errors import BucketlineError, Stopped, UsageError, is_interruption
from bucketline.core.options import Flag, Options
from bucketline.core.results import Envelope, Result, to_json
from bucketline.storage.connection import AccessOptions
from bucketline.storage.credentials import JSON_VARIABLE, is_pasted_json
from bucketline.storage.locations import bucket_of

OptionsT = TypeVar("OptionsT", bound=Options)
ResultT = TypeVar("ResultT", bound=Result)

_OPTION_PATH = re.compile(r"(?:^|(?<=\. ))(?P<name>\w+)(?:\.(?P<index>\d+))?(?P<rest>[.\w]*)(?=: )")


class Presentation(Options):
    """What is printed. Every command takes these."""

    heading = "what is printed"

    as_json: Annotated[bool, Flag(name="--json")] = Field(
        default=False, description="Print the result as one JSON envelope."
    )
    log_format: Literal["text", "json"] = Field(
        default="text", description="The form of messages on standard error; json suits Cloud Logging."
    )
    quiet: bool = Field(default=False, description="Print only data, warnings and errors.")
    debug: bool = Field(default=False, description="Print retries, and a traceback for an error.")

    @property
    def has_bar(self) -> bool:
        return sys.stderr.isatty() and self.log_format == "text" and not self.quiet


@dataclass(frozen=True)
class Command(Generic[OptionsT, ResultT]):
    method: str
    """The operation's name in the envelope."""
    options: type[OptionsT]
    run: Callable[[OptionsT], ResultT]
    show: Callable[[ResultT], None]
    """Prints a result for a person, through `terminal`. Its failure, if any, is printed afterwards."""
    run_for_json: Callable[[OptionsT], ResultT] | None = None
    """In place of `run`, when that writes data to standard output."""
    examples: str = ""
    is_run: bool = False
    """Its log lines get a `run_id`. A pipeline has ids of its own."""
    logs_failures: bool = False
    """The operation has logged all that its result's failure would say."""
    is_self_contained: Callable[[OptionsT], bool] = lambda options: False
    """It calls no function of the user's, and no engine that may look for numpy or pandas."""

    def parser(self, name: str, summary: str) -> Parser:
        return Parser(f"bucketline {name}", summary, self.examples, self.options, Presentation)

    def execute(self, name: str, summary: str, words: Sequence[str], *, owns_process: bool = False) -> int:
        with (
            signals.interrupting(),
            Caller().calling(),
            events.labelled(run_id=events.new_run_id() if self.is_run else None),
        ):
            return self._execute(name, summary, words, owns_process)

    def _execute(self, name: str, summary: str, words: Sequence[str], owns_process: bool) -> int:
        envelope, parser = Envelope(self.method), self.parser(name, summary)
        as_json, options = "--json" in words, None
        terminal.set_up()
        outcome: ResultT | BucketlineError
        try:
            options, shown = self._options(parser, words)
            if owns_process:
                process.resume_collecting()
                process.reuse_freed_memory()
                if self.is_self_contained(options):
                    process.skip_optional_imports()
            if (limit := options.time_limit()) is not None:
                signals.end_after(limit, f"Not finished after {limit:g} s")
            with events.subscribed(ProgressBar(), *ProgressBar.kinds) if shown.has_bar else nullcontext():
                outcome = (self.run_for_json if as_json and self.run_for_json else self.run)(options)
            if not as_json:
                with events.labelled(**outcome.log_fields()):
                    self.show(outcome)
                sys.stdout.flush()
        except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except (Exception, KeyboardInterrupt) as error:
            terminal.log.debug("The traceback:", exc_info=True)
            outcome = _as_bucketline_error(error)
        if as_json:
            bucket = bucket_of(options) if isinstance(options, AccessOptions) else None
            sys.stdout.buffer.write(to_json(envelope.wrap(outcome, bucket=bucket)) + b"\n")
        failure = outcome if isinstance(outcome, BucketlineError) else outcome.failure()
        if failure and (failure is outcome or not self.logs_failures):
            result = outcome.partial if isinstance(outcome, BucketlineError) else outcome
            counts = result.log_fields() if isinstance(result, Result) else {}
            terminal.log.error("%s", failure.brief or failure, extra=events.fields(**counts, code=failure.code))
        return failure.exit_code if failure else 0

    def _options(self, parser: Parser, words: Sequence[str]) -> tuple[OptionsT, Presentation]:
        values: dict[str, Any] = parser.values(words)
        if is_pasted_json(values.get("credentials")):  # Other users of the machine can read a command's arguments.
            raise UsageError(f"--credentials takes a file's name. Put the JSON itself in {JSON_VARIABLE}.")
        try:
            shown = Presentation.parse({name: values.pop(name) for name in Presentation.model_fields & values.keys()})
            terminal.set_up(as_json=shown.log_format == "json", quiet=shown.quiet, debug=shown.debug)
            return self.options.parse(values), shown
        except UsageError as mistake:
            flags = {name: each.flag for name, each in parser.arguments.items() if not each.is_positional}
            raise UsageError(_OPTION_PATH.sub(partial(_as_flag, flags), str(mistake))) from None


def _as_flag(flags: Mapping[str, str], path: re.Match[str]) -> str:
    """`fields.1.type` is about the second `--field`."""
    if path["name"] not in flags:
        return path[0]
    return flags[path["name"]] + (f" number {int(path['index']) + 1}" if path["index"] else path["rest"])


def _as_bucketline_error(error: BaseException) -> BucketlineError:
    if isinstance(error, BucketlineError):
        return error
    if is_interruption(error):
        return Stopped(f"Interrupted. {signals.advice_after_stop()}")
    # The text of an error that nobody expected could hold anything, a secret included.
    return BucketlineError(f"Unexpected {type(error).__name__}. Run again with --debug to see where.")
