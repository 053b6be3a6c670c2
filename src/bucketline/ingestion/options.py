"""The options of read, ingest, status and reset."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from bucketline.cluster.options import ClusterOptions
from bucketline.core.options import COMMON, NO_FLAG, ByteSize, Duration, Flag, Options, base_folder
from bucketline.destinations.sql.url import DatabaseUrl, is_database
from bucketline.extract.options import ReadingOptions
from bucketline.formats.registry import OutputFormat
from bucketline.records.partitions.options import PartitionOptions
from bucketline.storage.connection import AccessOptions, Place, anchored_place
from bucketline.storage.if_exists import WriteIntent
from bucketline.storage.masks import Masks

Mode = Literal["last_unprocess", "all_unprocess", "all"]
Pick = Literal["last_modified", "name"]

_SOURCE = "An exact key, a folder or a pattern, in a bucket or on disk."
_DEST = (
    "The folder that receives the records, in a bucket or on disk, or a database: "
    "duckdb:///FILE, sqlite:///FILE or postgresql://USER@HOST/NAME."
)
_FOR_FOLDERS = ("state", "output_format", "object_prefix", "batch_size", "object_size", "partition_by")
_FOR_TABLES = ("table", "primary_key")


class MaskOptions(Options):
    """Which names below the source's folder count."""

    heading = "choosing files"

    include: Annotated[Masks, COMMON] = Field(
        default=(),
        description="Take only these masks, relative to the source's folder. Repeat it, or separate masks with ;. "
        "A mask such as _*.csv takes names that are otherwise left out as not data, and ** takes them all.",
    )
    exclude: Masks = Field(default=(), description="Leave out these masks, even if they are included.")


class ReadOptions(MaskOptions, ReadingOptions, AccessOptions):
    source: Place = Field(kw_only=False, description=_SOURCE)


class ChoosingOptions(MaskOptions):
    """Which files are loaded."""

    heading = "choosing files"

    mode: Annotated[Mode | None, COMMON] = Field(
        default=None,
        description="last_unprocess loads the most recent match, all_unprocess every match not loaded yet, and all "
        "every match on every run. The default is all_unprocess, except that a pattern loads its most recent match "
        "and asks for a mode rather than pass a new file over.",
    )
    pick: Pick | None = Field(
        default=None,
        description="What makes a file more recent: its write time, or its name. The default is the write time, "
        "unless the numbers in the names contradict it.",
    )
    min_age: Duration = Field(default=0, description="Leave files written less than this long ago for a later run.")


class LedgerOptions(AccessOptions):
    """Where the record of loaded files is."""

    heading = "the destination"

    state: Place | None = Field(default=None, description="A folder for the ledger, in place of the destination.")
    table: Annotated[str | None, COMMON] = Field(
        default=None, description="The table, as NAME or SCHEMA.NAME, if dest is a database."
    )

    @field_validator("dest", check_fields=False)
    @classmethod
    def _anchored_database(cls, dest: Any, info: ValidationInfo) -> Any:
        if is_database(dest) and (url := DatabaseUrl.parse(dest, base_folder(info))).is_file:
            return str(url)
        return dest

    @model_validator(mode="after")
    def _suits_the_destination(self) -> Self:
        to_table = is_database(getattr(self, "dest", None))
        if to_table and not self.table:
            raise ValueError("table: Name the table in the database")
        for name in _FOR_FOLDERS if to_table else _FOR_TABLES:
            if name in self.model_fields_set and getattr(self, name):
                raise ValueError(
                    f"{name}: This is only for a destination that is a {'folder' if to_table else 'database'}"
                )
        return self


class MoveTo(Options):
    move: Place = Field(description="The folder that loaded files are moved to.")


def _after(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and value.startswith("move:"):
        return MoveTo(move=anchored_place(value.removeprefix("move:"), info))
    if isinstance(value, str) and value != "delete":
        raise ValueError("Write delete or move:LOCATION")
    return value


def _names(value: Any) -> Any:
    given = [value] if isinstance(value, str) else value
    if not (isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)):
        return value
    return list(dict.fromkeys(name.strip() for each in given for name in each.split(",")))


def _row_limit(value: Any) -> Any:
    text = str(value).replace(" ", "")
    if not re.fullmatch(r"[0-9]+|(100|[0-9]{1,2}(\.[0-9]+)?)%", text):
        raise ValueError("Write a number of rows, such as 50, or a share, such as 2.5%")
    return text


RowLimit = Annotated[str | int, BeforeValidator(_row_limit), Flag(metavar="N|P%")]
After = Annotated[
    str | MoveTo | None,
    BeforeValidator(_after, json_schema_input_type=str | MoveTo | None),
    Flag(metavar="delete|move:LOCATION"),
]


class IngestOptions(ChoosingOptions, PartitionOptions, ReadingOptions, LedgerOptions, ClusterOptions):
    heading = "loading"

    source: Place = Field(kw_only=False, description=_SOURCE)
    dest: Place = Field(kw_only=False, description=_DEST)
    output_format: Annotated[OutputFormat, COMMON] = Field(
        default="jsonl", description="The format of the objects that are written. A plugin may add others."
    )
    object_prefix: str = Field(default="", description="Text that starts each object's name within the destination.")
    batch_size: int | None = Field(default=None, ge=1, description="The most records in one object.")
    object_size: ByteSize = Field(
        default=128 << 20, description="Start a new object after about this many bytes, before compression."
    )
    write: Annotated[Literal["append", "replace_file", "replace", "merge"] | None, COMMON] = Field(
        default=None,
        description="What becomes of earlier rows: append keeps them, replace_file replaces those of a file's earlier "
        "version, replace all of them, and merge those with the same key. A folder takes only append. Without it, new "
        "files are appended and a loaded file that has changed fails.",
    )
    primary_key: Annotated[list[str], BeforeValidator(_names, json_schema_input_type=str | list[str])] = Field(
        default=[], description="The columns that identify a row for merge, repeated or separated by commas."
    )
    infer_types: bool = Field(
        default=False, description="Type a text column if no value in the load would change, and keep that choice."
    )
    bad_rows: Annotated[Place | None, COMMON] = Field(
        default=None,
        description="A folder for rows that do not fit, or a table if dest is a database, so that the rest of their "
        "file loads.",
    )
    max_bad_rows: RowLimit | None = Field(
        default=None,
        description="Fail a file with more bad rows than this number, or this share of its rows. The default allows 10 "
        "rows or 10%, whichever is more.",
    )
    after: Annotated[After, COMMON] = Field(default=None, description="Delete or archive each file once it is loaded.")
    baseline: bool = Field(default=False, description="Mark the files that are there now as loaded, and load nothing.")
    dry_run: Annotated[bool, COMMON] = Field(
        default=False, description="Show what would be loaded, and change nothing."
    )
    watch: Annotated[Duration | None, Flag(metavar="INTERVAL"), COMMON] = Field(
        default=None, description="Look for new files again after each such wait, until stopped."
    )
    load_files: int = Field(default=5000, ge=1, description="The most files that are committed together.")
    load_size: ByteSize = Field(default=1 << 30, description="The most source bytes that are committed together.")
    intent: Annotated[WriteIntent | None, NO_FLAG] = Field(
        default=None, description="Given again, it makes mode all continue its sync rather than start another."
    )

    @field_validator("bad_rows", mode="wrap")
    @classmethod
    def _table_for_bad_rows(cls, value: Any, as_place: Any, info: ValidationInfo) -> Any:
        if value is None or not is_database(info.data.get("dest")):
            return as_place(value)
        if not isinstance(value, str) or "/" in value:
            raise ValueError("With a database, bad rows go to a table in it. Give that table's name")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.write == "merge") != bool(self.primary_key) or "" in self.primary_key:
            raise ValueError("primary_key: It names the columns that --write merge needs, and is only for that")
        if self.write not in (None, "append") and not is_database(self.dest):
            raise ValueError("write: A folder takes only append. The others are for a database")
        if self.max_bad_rows is not None and self.bad_rows is None:
            raise ValueError("max_bad_rows: Any bad row fails its file unless --bad-rows names a place for them")
        if self.watch is not None and (self.dry_run or self.baseline):
            raise ValueError("--watch cannot be combined with --dry-run or --baseline")
        if self.scheduler and is_database(self.dest):
            raise ValueError("dest: A cluster's workers cannot share a database's transaction. Load it without one")
        if self.watch == 0:
            raise ValueError("--watch needs an interval above zero")
        if self.baseline and (self.after or self.mode == "all"):
            raise ValueError("--baseline loads nothing, so it cannot be combined with --after or --mode all")
        return self

    def time_limit(self) -> float | None:
        return None if self.watch else self.round_limit()

    def round_limit(self) -> float | None:
        """Under `watch`, the timeout applies to each round."""
        return super().time_limit()


class StatusOptions(ChoosingOptions, LedgerOptions):
    source: Place | None = Field(
        default=None, kw_only=False, description="The source as given to ingest. By default, each that it has used."
    )
    dest: Place = Field(kw_only=False, description="The destination as given to ingest.")  # type: ignore[misc]
    limit: int = Field(default=1000, ge=1, description="The most files to list of each kind. The counts cover all.")

    @model_validator(mode="before")
    @classmethod
    def _one_location_is_the_destination(cls, values: dict[str, Any]) -> dict[str, Any]:
        return (
            {**values, "source": None, "dest": values["source"]}
            if values.keys() & {"source", "dest"} == {"source"}
            else values
        )


class ResetOptions(LedgerOptions):
    dest: Place = Field(kw_only=False, description="The destination as given to ingest.")
    file: Place | None = Field(default=None, kw_only=False, description="The source file to forget.")
    all: Annotated[bool, COMMON] = Field(default=False, description="Forget every file.")
    yes: Annotated[bool, COMMON] = Field(
        default=False, description="Do it. Without this, only show what would be forgotten."
    )

    @model_validator(mode="after")
    def _one_or_all(self) -> Self:
        if (self.file is None) != self.all:
            raise ValueError("Name one file to forget, or pass --all")
        return self
