"""Which `write` suits which mode. It needs no database, so a pipeline can be checked for it."""

from bucketline.core.errors import UsageError
from bucketline.ingestion.locations import Places
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.selection import mode_of


def check_write(options: IngestOptions, places: Places) -> None:
    mode = mode_of(places.source, options)
    if options.baseline:
        return
    if options.write is None and mode != "all_unprocess":
        raise UsageError(
            f"In mode {mode} a file may repeat rows that the table has, so say what becomes of those: "
            "--write append, replace_file, replace or merge."
        )
    if options.write == "replace" and mode == "all_unprocess":
        raise UsageError(
            "--write replace would keep only the newest files' rows in mode all_unprocess. "
            "Use --mode all or --mode last_unprocess, or --write replace_file."
        )
