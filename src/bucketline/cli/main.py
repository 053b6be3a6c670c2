"""The entry point. It loads only the command that was asked for, so that `--help` is instant."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bucketline.cli.command import Command

# Each command: its module in this package, where it is the attribute of the same name in capitals.
COMMANDS = {
    "ingest": ("ingest", "Load new files as records, exactly once."),
    "read": ("read", "Print the records of every match as NDJSON."),
    "inspect": ("inspect", "Show a file's format, fields and sample rows, and propose a mapping."),
    "write": ("write", "Archive NDJSON from standard input, in batches or one object a message."),
    "get": ("objects", "Download one object, by key or pattern."),
    "put": ("objects", "Upload one object."),
    "stat": ("objects", "Show one object's metadata, or edit it."),
    "ls": ("objects", "List objects."),
    "rm": ("objects", "Delete one object, or the filtered contents of a folder."),
    "sign": ("sign", "Make a signed URL."),
    "compose": ("objects", "Concatenate objects on the server."),
    "cp": ("objects", "Copy one object or a tree."),
    "mv": ("objects", "Move one object or a tree."),
    "run": ("pipeline", "Run a pipeline file."),
    "check": ("pipeline", "Find the mistakes in a pipeline file."),
    "report": ("report", "Write a pipeline's run history as one HTML page."),
    "status": ("status", "Show which files are loaded, pending and failed."),
    "reset": ("status", "Forget that files were loaded."),
    "compact": ("compact", "Join a Delta table's small files, and delete those that it has dropped."),
    "outbox": ("write", "List, deliver or discard writes that are waiting."),
    "login": ("login", "Sign in with an OAuth client and store its refresh token."),
    "emulator": ("emulator", "Serve an in-memory GCS on this machine, for tests."),
    "completion": ("completion", "Print a script that completes commands and options in a shell."),
}

_PYTHON_NAMES = {"list": "ls", "delete": "rm", "copy": "cp", "move": "mv"}


def load_command(name: str) -> "Command[Any, Any]":
    command: Command[Any, Any] = getattr(import_module(f"bucketline.cli.{COMMANDS[name][0]}"), name.upper())
    return command


def overview() -> str:
    lines = [f"  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items()]
    return "\n".join(
        [
            "usage: bucketline COMMAND [ARGUMENTS] [OPTIONS]",
            "",
            "Google Cloud Storage pipelines that load every file exactly once and never change a value.",
            "",
            "commands:",
            *lines,
            "",
            "A location is gs://bucket/key or a local path; a folder ends in /.",
            "`bucketline COMMAND --help` shows a command's options, `bucketline --version` the version.",
        ]
    )


def main(arguments: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name == "help" and rest:
        name, rest = rest[0], ["--help"]
    if name in ("-h", "--help", "help"):
        print(overview())
        return 0
    if name == "--version":
        from importlib.metadata import version

        print(f"bucketline {version('bucketline')}")
        return 0
    if name not in COMMANDS:
        from bucketline.core.options import did_you_mean

        hint = did_you_mean(_PYTHON_NAMES.get(name, name), list(COMMANDS)) or " `bucketline --help` lists them."
        print(f"error: {name!r} is not a command.{hint}", file=sys.stderr)
        return 2
    try:
        return load_command(name).execute(name, COMMANDS[name][1], rest, owns_process=owns_process)
    except KeyboardInterrupt:  # While the command was loading, or printing its outcome.
        print("error: Interrupted.", file=sys.stderr)
        return 1


def program() -> int:
    """`main` as a whole process, where looking for garbage would take a third of the time to start and end."""
    gc.disable()  # Until the options are parsed.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Or it would read every installed package.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")  # Huge pages cost Arrow's allocator memory, and save no time.
    if (os.cpu_count() or 1) > 2:  # More threads run there, and it keeps what each has freed for so many ms.
        os.environ.setdefault("MIMALLOC_PURGE_DELAY", "100")
    code = main(owns_process=True)
    gc.freeze()
    return code
