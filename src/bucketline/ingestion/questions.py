"""What a run asks where two intentions are common and would give different data."""

import shlex

from bucketline.core.errors import UsageError
from bucketline.core.results import counted
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.ordering import Contradiction
from bucketline.ingestion.results import FileChanged


def which_mode(source: str, passed: list[str], options: IngestOptions) -> UsageError:
    # Under replace, every file can only mean the shards of one export.
    every = "--mode all" if options.write == "replace" else "--mode all_unprocess"
    return UsageError(
        f"Loading only the most recent match of {source} would pass over {counted(len(passed), 'new file')}, such as "
        f"{passed[0]}. If each file holds records of its own, pass {every}. If each is a full export that "
        "supersedes the others, pass --mode last_unprocess."
    )


def which_order(base: str, contradiction: Contradiction) -> UsageError:
    return UsageError(
        f"{base}{contradiction.lower} was written after {base}{contradiction.higher}, though its name comes first, "
        "and the order decides which rows stand. To go by the numbers in the names, pass --pick name. "
        "To go by the write times, pass --pick last_modified."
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
