"""The `report` command."""

from bucketline.cli.command import Command
from bucketline.cli.terminal import say
from bucketline.core.results import counted
from bucketline.pipeline.config.options import ReportOptions
from bucketline.pipeline.report.page import report

REPORT = Command(
    "report",
    ReportOptions,
    report.run,
    show=lambda result: say(f"Wrote {result.file}, with {counted(result.runs, 'run')}."),
    examples="  bucketline report pipeline.yaml report.html",
)
