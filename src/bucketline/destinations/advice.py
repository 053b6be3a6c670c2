"""The errors of a destination that name a command to run. `dest_words` are its `arguments`."""

import shlex

from bucketline.core.errors import Unpublished, UsageError
from bucketline.core.results import counted
from bucketline.sources.registry import is_stream


def no_ledger(evidence: str, ledger: str, dest_words: list[str], *, takes_state: bool) -> UsageError:
    forgotten = "If earlier runs had --state, pass the same one. " if takes_state else ""
    return UsageError(
        f"{evidence}, but {ledger} is empty, so files that were loaded before would load again. {forgotten}"
        "If the ledger is gone and the present files are all loaded, run once with --baseline. To start afresh, "
        "remove the old records; or keep them, and run: "
        f"bucketline reset {shlex.join(dest_words)} --all --yes"
    )


def refused_load(file: str, refusal: str, dest_words: list[str]) -> Unpublished:
    return Unpublished(
        f"Its load is not wholly published. {refusal} The next run tries again. "
        f"To give the load up, and have its files loaded anew, run: {_reset(file, dest_words)}"
    )


def missing_output(file: str, output: str, dest_words: list[str]) -> Unpublished:
    source, flag = (file.rpartition("/")[0], "--accept-gap") if is_stream(file) else (file, "--baseline")
    return Unpublished(
        f"The output {output} of its load is neither there nor staged.\n"
        f"If a consumer has taken it, run: bucketline ingest {shlex.join([source, *dest_words])} {flag}\n"
        f"If it is lost, have the load's files loaded anew: {_reset(file, dest_words)}"
    )


def dropped_table(table: str, files: int, dest_words: list[str]) -> UsageError:
    return UsageError(
        f"{table} is gone, and with it the rows of {counted(files, 'loaded file')}. If the new table is to hold only "
        "files that are not loaded yet, pass --accept-dropped-table. If it is to hold those rows too, restore it; or, "
        f"to have their files loaded again, run {reset_undone(dest_words)}"
    )


def reset_undone(dest_words: list[str]) -> str:
    """It follows the word `run`."""
    return (
        "this, and put back the files that it names as missing from the source: "
        f"bucketline reset {shlex.join(dest_words)} --undone --yes"
    )


def _reset(file: str, dest_words: list[str]) -> str:
    return f"bucketline reset {shlex.join([dest_words[0], file, *dest_words[1:]])}"
