"""Writes the documents that are derived from the option models: python3 dev.py python scripts/generate_docs.py"""

from pathlib import Path

from bucketline.cli.command import Presentation
from bucketline.cli.main import COMMANDS, load_command
from bucketline.cluster.options import ClusterOptions, ClusterSettings
from bucketline.core.arguments import Argument, arguments_of
from bucketline.core.options import Options
from bucketline.extract.options import ReadingOptions
from bucketline.formats.options import ParsingOptions
from bucketline.objects.options import Filters
from bucketline.pipeline.config.options import Settings
from bucketline.pipeline.config.schema import schema_text
from bucketline.storage.connection import Access, AccessOptions, Connection, Location
from bucketline.storage.credentials import Credentials
from bucketline.transforms.options import FieldOptions, FieldSpec

DOCS = Path(__file__).parent.parent / "docs"

SHARED: dict[type[Options], str] = {
    ReadingOptions: "Reading",
    ParsingOptions: "Reading",
    FieldOptions: "Mapping",
    Filters: "Filtering",
    ClusterSettings: "Cluster",
    ClusterOptions: "Cluster",
    Access: "Access",
    AccessOptions: "Access",
    Presentation: "Presentation",
}

INTRODUCTION = """# Reference

This page is generated from the option models by `scripts/generate_docs.py`.

An option has one name: `--batch-size` on the command line is `batch_size` in Python and in a pipeline. One without a
flag exists only there. A duration is seconds or a form such as `500ms`, `10m` or `1h30m`; a size is bytes or a form
such as `64MB`, in powers of 1,024. Every command also takes `--json` and the [presentation](#presentation) options.
"""


def table(arguments: list[Argument], *, flags: bool = True) -> str:
    rows = [["Option", "Flag", "Meaning"], ["---"] * 3]
    for each in arguments:
        flag = each.metavar if each.is_positional else each.flag if each.is_switch else f"{each.flag} {each.metavar}"
        rows.append([f"`{each.name}`", "" if each.is_hidden else f"`{flag}`", each.help.replace("*", r"\*")])
    cells = ([cell.replace("|", r"\|") for cell in (row if flags else row[::2])] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)


def reference() -> str:
    commands = {name: load_command(name) for name in COMMANDS}
    groups = {name: arguments_of(command.options) for name, command in commands.items()}
    parts = [INTRODUCTION]
    for name, command in commands.items():
        summary = COMMANDS[name][1]
        parts.append(f"## {name}\n\n{summary}\n\n```text\n{command.parser(name, summary).usage}\n```\n")
        own = [each for group, arguments in groups[name].items() if group not in SHARED for each in arguments]
        parts.append(table(sorted(own, key=lambda each: not each.is_positional)))
        titles = dict.fromkeys(SHARED[group].lower() for group in groups[name] if group in SHARED)
        if links := [f"[{title}](#{title})" for title in titles]:
            parts.append(f"It also takes these options: {', '.join(links)}.\n")
    parts.append("## Shared options\n")
    for title in dict.fromkeys(SHARED.values()):
        arguments = [each for group in SHARED if SHARED[group] == title for each in arguments_of(group)[group]]
        parts += [f"### {title}\n", table(arguments)]
    parts.append("## Values in Python and pipelines\n")
    for model in (Connection, Credentials, Location, FieldSpec, Settings):
        arguments = [each for group in arguments_of(model).values() for each in group]
        parts += [f"### {model.__name__}\n", table(arguments, flags=False)]
    return "\n".join(parts)


def documents() -> dict[Path, str]:
    return {DOCS / "reference" / "commands.md": reference(), DOCS / "pipeline.schema.json": schema_text()}


if __name__ == "__main__":
    for path, text in documents().items():
        path.write_text(text)
