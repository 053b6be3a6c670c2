"""The locations that an ingest works with, checked against one another before anything is touched."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from bucketline.core.errors import InvalidRequest, UsageError
from bucketline.formats.object_names import batch_folder, batch_key
from bucketline.formats.registry import writer_named
from bucketline.ingestion.options import IngestOptions, LedgerOptions, MoveTo
from bucketline.sources.listing import folder_of
from bucketline.storage.connection import AccessOptions, Location
from bucketline.storage.gcs.names import check_name
from bucketline.storage.local.store import FolderStore
from bucketline.storage.locations import STATE_FOLDER, Address, resolve
from bucketline.storage.masks import MaskFilter


def output_folder(
    place: str | Path | Location, options: AccessOptions, beside: str | Path | Location | None
) -> Address:
    address = resolve(place, options, beside=beside)
    if address.is_local and address.key.endswith((".duckdb", ".sqlite", ".sqlite3", ".db")):
        raise UsageError(
            f"{address.url} would be a folder. For a database, write duckdb:///FILE or sqlite:///FILE with --table; "
            "for a folder, end it with /."
        )
    return batch_folder(address)


def state_folder(dest: Address, given_as: str | Path | Location, options: LedgerOptions) -> Address:
    if options.state is None:
        return dest.child(STATE_FOLDER)
    home = resolve(options.state, options, beside=given_as).as_folder()
    return home if f"/{home.key}".endswith(f"/{STATE_FOLDER}") else home.child(STATE_FOLDER)


@dataclass(frozen=True)
class Places:
    """Apart from the source, each is a folder. A database is not among them."""

    source: Address
    archive: Address | None
    dest: Address | None = None
    state: Address | None = None
    bad_rows: Address | None = None

    @classmethod
    def of(cls, options: IngestOptions, *, to_objects: bool) -> "Places":
        source = resolve(options.source, options, beside=options.dest if to_objects else None)
        archive = None
        if isinstance(options.after, MoveTo):
            archive = resolve(options.after.move, options, beside=options.source).as_folder()
            _refuse_archive(source, archive, options.exclude)
        if not to_objects:
            return cls(source, archive)
        dest = output_folder(options.dest, options, options.source)
        bad_rows = None if options.bad_rows is None else output_folder(options.bad_rows, options, options.dest)
        places = cls(source, archive, dest, state_folder(dest, options.dest, options), bad_rows)
        places._refuse_overlaps(options)
        return places

    def lookup(self, location: str, options: AccessOptions) -> Address:
        """A location from the ledger, reached with the credentials of the place that holds it, if one does."""
        for known in (self.bad_rows, self.archive, self.dest, self.source):
            if known and location.startswith(known.store.url(folder_of(known))):
                return Address(known.store, location.removeprefix(known.store.url("")))
        return resolve(location, options.model_copy(update={"connection": None}))

    def _refuse_overlaps(self, options: IngestOptions) -> None:
        assert self.dest and self.state
        now = datetime.now(UTC)
        partition = "name=value/" * len(options.partition_by)
        try:
            output = batch_key(self.dest, options.object_prefix, partition, now, writer_named(options.output_format))
            check_name(output)
        except InvalidRequest as illegal:
            raise UsageError(
                f"The object prefix would leave the destination or make an illegal name. {illegal}"
            ) from None
        _refuse_match(self.source, replace(self.dest, key=output), "destination", self.dest, options.exclude)
        _refuse_match(self.source, self.state.child("log/000000000001"), "state", self.state, options.exclude)
        if self.archive and self.archive.shares_namespace(self.dest) and self.archive.key == self.dest.key:
            raise UsageError("The archived files would be mixed with the records. Give them a folder of their own.")
        if self.bad_rows:
            sample = replace(self.bad_rows, key=batch_key(self.bad_rows, "", "", now, writer_named("jsonl")))
            _refuse_match(self.source, sample, "folder for bad rows", self.bad_rows, options.exclude)
            if self.bad_rows.shares_namespace(self.dest) and self.bad_rows.key == self.dest.key:
                raise UsageError("Bad rows would be mixed with the records. Give them a folder of their own.")


def _refuse_archive(source: Address, archive: Address, exclude: Iterable[str]) -> None:
    relative = source.key[len(folder_of(source)) :] or "file"
    sample = relative.replace("**/", "").replace("*", "x").replace("?", "x")
    _refuse_match(source, replace(archive, key=archive.key + sample), "archive", archive, exclude)


def refuse_local_match(source: Address, path: str, role: str, exclude: Iterable[str]) -> None:
    file = Address(FolderStore(), path, root=path)
    _refuse_match(source, file, role, file, exclude)


def _refuse_match(source: Address, sample: Address, role: str, place: Address, exclude: Iterable[str]) -> None:
    """`sample` stands for what will be written in `place`."""
    if not source.shares_namespace(sample):
        return
    real, key = _real(source), _real(sample).key
    if real.pattern().matches(key) and not MaskFilter((), exclude).rejects(key.removeprefix(folder_of(real))):
        raise UsageError(
            f"The source {source.url} would match what is written to the {role}, {place.url}, "
            f"and load it in turn. Move the {role} elsewhere, narrow the source, or leave it out with --exclude."
        )


def _real(address: Address) -> Address:
    """With links resolved, so that two paths to one folder compare equal."""
    if not address.is_local:
        return address
    folder = folder_of(address)
    real = os.path.join(os.path.realpath(folder), "")
    return replace(address, key=real + address.key[len(folder) :], root=real)
