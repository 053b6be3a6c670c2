"""What a run asks where two intentions are common and would give different data."""

import posixpath
import shlex

from bucketline.core.errors import FileChanged, Unpublished, UsageError
from bucketline.core.results import counted
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.ordering import Contradiction


def which_mode(source: str, passed: list[str], options: IngestOptions) -> UsageError:
    # Under replace, every file can only mean the shards of one export.
    every = "--mode all" if options.write == "replace" else "--mode all_unprocess"
    return UsageError(
        f"Loading only the most recent match of {source} would pass over {counted(len(passed), 'new file')}, such as "
        f"{passed[0]}. If each file holds records of its own, pass {every}. If each is a full export that "
        "supersedes the others, pass --mode last_unprocess."
    )


def which_order(base: str, contradiction: Contradiction) -> UsageError:
    lower, higher = (key.removeprefix(posixpath.commonpath(contradiction)).lstrip("/") for key in contradiction)
    return UsageError(
        f"{base}{contradiction.lower} was written after {base}{contradiction.higher}, though its name comes first, "
        f"and the order decides which rows stand. If {higher} is the more recent, pass --pick name. "
        f"If {lower} is, pass --pick last_modified."
    )


def which_write(location: str, dest_words: list[str], options: IngestOptions) -> FileChanged:
    correct = (
        "If it corrects them, pass --write merge with --primary-key, or --write replace_file if the table has the "
        "column _source_file. "
    )
    return FileChanged(
        f"{location}: It was loaded before, with other bytes, and those rows are in the destination. "
        f"To add all its rows beside them, pass --write append. {correct if options.table else ''}"
        f"To load nothing of this version, run: bucketline ingest {shlex.join([location, *dest_words])} --baseline"
    )


def moved_or_new(location: str, old: str, dest_words: list[str]) -> FileChanged:
    folder = location[: location.rfind("/") + 1]
    return FileChanged(
        f"{location}: Its folder is much like {old}, which was loaded and has gone. If it is a new delivery, pass "
        "--write append. If it is a copy, and all that it holds is loaded, run: "
        f"bucketline ingest {shlex.join([folder, *dest_words])} --baseline"
    )


def refused_load(file: str, refusal: str, dest_words: list[str]) -> Unpublished:
    return Unpublished(
        f"Its load is not wholly published. {refusal} The next run tries again. "
        f"To give the load up, and have its files loaded anew, run: {_reset(file, dest_words)}"
    )


def missing_output(file: str, output: str, dest_words: list[str]) -> Unpublished:
    return Unpublished(
        f"The output {output} of its load is neither there nor staged.\n"
        f"If a consumer has taken it, run: bucketline ingest {shlex.join([file, *dest_words])} --baseline\n"
        f"If it is lost, have the load's files loaded anew: {_reset(file, dest_words)}"
    )


def _reset(file: str, dest_words: list[str]) -> str:
    return f"bucketline reset {shlex.join([dest_words[0], file, *dest_words[1:]])}"
