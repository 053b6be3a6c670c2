"""The `status` and `reset` commands."""

import sys

from bucketline.cli.command import Command
from bucketline.cli.terminal import printable, say
from bucketline.core.results import counted
from bucketline.ingestion.history import LoadedFileResult
from bucketline.ingestion.missing_files import missing_preview
from bucketline.ingestion.options import ResetOptions, StatusOptions
from bucketline.ingestion.results import left_out_note
from bucketline.ingestion.status import ResetResult, StatusResult, reset, status

_SHOWN = 20


def _history(file: LoadedFileResult) -> str:
    when = f" at {file.loaded_at:%Y-%m-%dT%H:%M:%SZ}" if file.loaded_at else ""
    if not file.outputs:
        return when
    more = f" and {len(file.outputs) - 1:,} more" if len(file.outputs) > 1 else ""
    return f"{when} into {file.outputs[0]}{more}{', since replaced' if file.replaced else ''}"


def _show_status(result: StatusResult) -> None:
    for done in result.loaded_files[:_SHOWN]:
        print(printable(f"loaded   {done.location}  ({counted(done.records or 0, 'record')}){_history(done)}"))
    if result.loaded > _SHOWN:
        print(f"loaded   and {result.loaded - _SHOWN:,} earlier; --json lists more")
    for file in result.pending_files:
        print(printable(f"pending  {file.location}"))
    for file in result.failed_files:
        print(printable(f"failed   {file.error.message if file.error else ''}"))
    for each in result.partitions or ():
        print(
            printable(f"offset   {each.location}  (at {each.next_offset:,} of {each.end_offset:,}, lag {each.lag:,})")
        )
    for late in result.overdue or ():
        print(printable(f"overdue  {late.message}"))
    print(
        f"{result.loaded:,} loaded, {result.pending:,} pending, {result.failed:,} failed, "
        f"{result.passed_over:,} passed over."
    )
    if result.left_out:
        print(left_out_note(result.left_out))
    if result.unfinished_loads:
        print(f"The next run finishes {counted(result.unfinished_loads, 'load')} under way.")


def _reset_after_asking(options: ResetOptions) -> ResetResult:
    plan = reset.run(options.model_copy(update={"yes": False}))
    if not plan.count:
        return reset.run(options) if options.yes else plan
    for file in plan.files[:_SHOWN]:
        print(printable(file.location), file=sys.stderr)
    rows = (
        f"What was written to {plan.destination} stays ({counted(plan.records, 'record')}): remove it first, or it "
        "will be there twice."
        if plan.deleted_rows is None
        else f"It deletes {counted(plan.deleted_rows, 'row')} from {plan.destination}."
    )
    effect = f"This forgets {counted(plan.count, 'file')}, which the next ingest loads again. {rows}"
    if options.undone:
        effect = (
            f"This makes the ledger agree with the table about {counted(plan.count, 'file')}. The next ingest loads "
            "only those whose rows the table lacks."
        )
    print(printable(effect), file=sys.stderr)
    if plan.missing and not options.yes:
        print(printable(missing_preview(plan.missing, _SHOWN)), file=sys.stderr)
    return reset.run(options.model_copy(update={"yes": True})) if options.yes or _agreed() else plan


def _agreed() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _show_reset(result: ResetResult) -> None:
    if not result.forgotten:
        say("Nothing was changed. Pass --yes to do it.")
    elif result.deleted_rows is not None:
        say(f"Forgot {counted(result.count, 'file')} and deleted {counted(result.deleted_rows, 'row')}.")
    else:
        say(f"Reset {counted(result.count, 'file')}." if result.count else "The next ingest takes every file as new.")


STATUS = Command("status", StatusOptions, status.run, _show_status, examples="  bucketline status gs://lake/products/")
RESET = Command(
    "reset",
    ResetOptions,
    _reset_after_asking,
    _show_reset,
    examples="  bucketline reset gs://lake/orders/ gs://drop/orders/monday.csv\n"
    "  bucketline reset gs://lake/orders/ --all --yes",
)
