"""The folders that a load writes to."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from bucketline.core.errors import InvalidRequest, UsageError
from bucketline.destinations.base import Footprint
from bucketline.destinations.files.options import FilesOptions
from bucketline.formats.object_names import batch_folder, batch_key
from bucketline.formats.registry import writer_named
from bucketline.storage.connection import AccessOptions, Place
from bucketline.storage.locations import STATE_FOLDER, Address, resolve


@dataclass(frozen=True)
class Folders:
    dest: Address
    state: Address
    bad_rows: Address | None

    @classmethod
    def of(cls, place: Place, options: FilesOptions, beside: Place | None) -> Self:
        dest = _output_folder(place, options, beside)
        home = dest if options.state is None else resolve(options.state, options, beside=place).as_folder()
        is_named = options.state is not None and f"/{home.key}".endswith(f"/{STATE_FOLDER}")
        bad_rows = None if options.bad_rows is None else _output_folder(options.bad_rows, options, place)
        if bad_rows and bad_rows.shares_namespace(dest) and bad_rows.key == dest.key:
            raise UsageError("Bad rows would be mixed with the records. Give them a folder of their own.")
        return cls(dest, home if is_named else home.child(STATE_FOLDER), bad_rows)

    def footprints(self, options: FilesOptions) -> list[Footprint]:
        now, partition = datetime.now(UTC), "name=value/" * len(options.partition_by)
        try:
            output = batch_key(self.dest, options.object_prefix, partition, now, writer_named(options.output_format))
            self.dest.store.check_name(output)
        except InvalidRequest as illegal:
            raise UsageError(
                f"The object prefix would leave the destination or make an illegal name. {illegal}"
            ) from None
        found = [
            Footprint("destination", self.dest, replace(self.dest, key=output)),
            Footprint("state", self.state, self.state.child("log/000000000001")),
        ]
        if self.bad_rows:
            sample = replace(self.bad_rows, key=batch_key(self.bad_rows, "", "", now, writer_named("jsonl")))
            found.append(Footprint("folder for bad rows", self.bad_rows, sample))
        return found


def _output_folder(place: Place, options: AccessOptions, beside: Place | None) -> Address:
    address = resolve(place, options, beside=beside)
    if address.is_local and address.key.endswith((".duckdb", ".sqlite", ".sqlite3", ".db")):
        raise UsageError(
            f"{address.url} would be a folder. For a database, write duckdb:///FILE or sqlite:///FILE with --table; "
            "for a folder, end it with /."
        )
    return batch_folder(address)
