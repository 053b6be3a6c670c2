"""The options of read, ingest, status and reset."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from bucketline.cluster.options import ClusterOptions
from bucketline.core.errors import UsageError
from bucketline.core.options import COMMON, NO_FLAG, ByteSize, Duration, Flag, Options, Pairs, base_folder
from bucketline.core.service_options import ServiceOptions
from bucketline.destinations.bigquery.options import ClusteringOptions
from bucketline.destinations.files.options import FilesOptions, StateOptions
from bucketline.destinations.options import LoadOptions
from bucketline.destinations.registry import destination_class
from bucketline.destinations.tables.options import DroppedTableOptions, TableOptions
from bucketline.extract.expectations import ExpectationOptions, ScheduleExpectation
from bucketline.extract.options import ReadingOptions
from bucketline.formats.options import ParsingOptions
from bucketline.sources.kafka.options import BrokerOptions, KafkaOptions, MessageOptions
from bucketline.sources.notifications.options import NotificationOptions
from bucketline.sources.options import MaskOptions
from bucketline.sources.ordering import Pick
from bucketline.sources.registry import is_stream
from bucketline.storage.connection import AccessOptions, Place, anchored_place
from bucketline.storage.if_exists import WriteIntent

Mode = Literal["last_unprocess", "all_unprocess", "all"]

_SOURCE = "An exact key, a folder or a pattern, in a bucket or on disk. Or a topic: kafka://HOST:PORT/TOPIC."
_DEST = (
    "The folder that receives the records, in a bucket or on disk, or a database: "
    "duckdb:///FILE, sqlite:///FILE, postgresql://USER@HOST/NAME or bigquery://PROJECT/DATASET."
)


class ReadOptions(MessageOptions, ExpectationOptions, MaskOptions, ReadingOptions, AccessOptions):
    source: Place = Field(kw_only=False, description=_SOURCE)

    @model_validator(mode="after")
    def _suits_the_source(self) -> Self:
        _refuse_those_of_other_sources(self, is_stream(self.source))
        return self


class SelectionOptions(MaskOptions):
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


class LedgerOptions(StateOptions, TableOptions):
    """What names a destination, and so its ledger."""

    heading = "the destination"

    dest_options: Annotated[Pairs, Flag(name="--dest-option")] = Field(
        default={}, description="The settings of a destination that another package adds."
    )

    @field_validator("dest", check_fields=False)
    @classmethod
    def _anchored(cls, dest: Any, info: ValidationInfo) -> Any:
        return destination_class(dest).anchored(dest, base_folder(info))

    @model_validator(mode="after")
    def _suits_the_destination(self) -> Self:
        kind = destination_class(getattr(self, "dest", None), getattr(self, "output_format", None))
        for model, noun in (
            (FilesOptions, "folder"),
            (TableOptions, "database"),
            (DroppedTableOptions, "database"),
            (ClusteringOptions, "BigQuery table"),
        ):
            for name in model.model_fields:
                if name in self.model_fields_set and getattr(self, name) and name not in kind.options.model_fields:
                    raise ValueError(f"{name}: This is only for a destination that is a {noun}")
        kind.check(self.narrowed(kind.options))
        try:
            kind.settings.parse(self.dest_options)
        except UsageError as mistake:
            raise ValueError(f"dest_options: {mistake}") from None
        return self


class MoveTo(Options):
    move: Place = Field(description="The folder that loaded files are moved to.")


def _after(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and value.startswith("move:"):
        return MoveTo(move=anchored_place(value.removeprefix("move:"), info))
    if isinstance(value, str) and value != "delete":
        raise ValueError("Write delete or move:LOCATION")
    return value


After = Annotated[
    str | MoveTo | None,
    BeforeValidator(_after, json_schema_input_type=str | MoveTo | None),
    Flag(metavar="delete|move:LOCATION"),
]


class CleanupOptions(AccessOptions):
    """What becomes of a loaded file."""

    heading = "loading"

    after: Annotated[After, COMMON] = Field(
        default=None, description="What becomes of each file once it is loaded: delete, or move:LOCATION to archive it."
    )


class PlanOptions(ServiceOptions, ExpectationOptions, SelectionOptions, CleanupOptions, LoadOptions):
    """How a run goes about its loads."""

    heading = "loading"
    zone_is_for_data = True

    baseline: bool = Field(default=False, description="Mark the files that are there now as loaded, and load nothing.")
    accept_gap: bool = Field(
        default=False,
        description="Give up the messages that a stream no longer holds, so that the next run goes on after them, "
        "and load nothing.",
    )
    dry_run: Annotated[bool, COMMON] = Field(
        default=False, description="Show what would be loaded, and change nothing."
    )
    load_files: int = Field(default=5000, ge=1, description="The most files that are committed together.")
    load_size: ByteSize = Field(default=1 << 30, description="The most source bytes that are committed together.")
    accept_hash_key_id: Annotated[str | None, Flag(metavar="ID")] = Field(
        default=None, description="Go on with another hash key than earlier loads had. The refusal gives its id."
    )
    intent: Annotated[WriteIntent | None, NO_FLAG] = Field(
        default=None, description="Given again, it makes mode all continue its sync rather than start another."
    )


_FOR_STREAMS = (*KafkaOptions.model_fields, "accept_gap")
_FOR_FILES = (
    *("include", "exclude", "pick", "min_age", "after", "load_files", "min_records", "format", "scheduler"),
    *NotificationOptions.model_fields,
    *sorted(ParsingOptions.model_fields.keys() - {"max_record_size", "max_depth"}),
)


def _refuse_those_of_other_sources(options: Options, streams: bool) -> None:
    for name in _FOR_FILES if streams else _FOR_STREAMS:
        if name in options.model_fields_set and getattr(options, name):
            raise ValueError(f"{name}: This is only for a source that is {'files' if streams else 'a Kafka topic'}")


class _Ends(AccessOptions):
    source: Place = Field(kw_only=False, description=_SOURCE)
    dest: Place = Field(kw_only=False, description=_DEST)


# A model's fields are checked from its last base on, and `bad_rows` needs to know `dest`.
class IngestOptions(
    KafkaOptions,
    PlanOptions,
    NotificationOptions,
    ClusteringOptions,
    DroppedTableOptions,
    FilesOptions,
    ReadingOptions,
    LedgerOptions,
    LoadOptions,
    ClusterOptions,
    _Ends,
):
    @field_validator("bad_rows", mode="wrap")
    @classmethod
    def _table_for_bad_rows(cls, value: Any, as_place: Any, info: ValidationInfo) -> Any:
        if value is None or destination_class(info.data.get("dest")).is_folder:
            return as_place(value)
        if not isinstance(value, str) or "/" in value:
            raise ValueError("Bad rows go to a table in this destination, not to a folder. Give that table's name")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        kind = destination_class(self.dest, self.output_format)
        if self.write and self.write not in kind.writes:
            raise ValueError(
                f"write: This destination takes only {' or '.join(kind.writes)}. "
                "The others are for a database, or for --output-format delta"
            )
        if self.write == "merge" and not (self.primary_key and all(self.primary_key)):
            raise ValueError("primary_key: Name the columns that identify a row, which --write merge needs")
        if self.primary_key and self.write != "merge":
            raise ValueError("primary_key: It is only for --write merge")
        if self.order_by and self.write != "merge":
            raise ValueError("order_by: It is only for --write merge")
        if self.max_bad_rows is not None and self.bad_rows is None:
            raise ValueError("max_bad_rows: Any bad row fails its file unless --bad-rows names a place for them")
        if self.repeats and (self.dry_run or self.baseline):
            raise ValueError(
                f"{'--watch' if self.watch else '--schedule'} cannot be combined with --dry-run or --baseline"
            )
        if self.scheduler and not kind.is_shareable:
            raise ValueError("dest: A cluster's workers cannot share a database's transaction. Load it without one")
        if self.baseline and (self.after or self.mode == "all"):
            raise ValueError("--baseline loads nothing, so it cannot be combined with --after or --mode all")
        return self

    @model_validator(mode="after")
    def _suits_the_source(self) -> Self:
        streams = is_stream(self.source)
        _refuse_those_of_other_sources(self, streams)
        if streams and self.mode not in (None, "all_unprocess"):
            raise ValueError("mode: Each of a topic's messages is loaded once, so leave it out")
        if streams and self.write in ("replace", "replace_file"):
            raise ValueError("write: A load holds only some of a topic's messages, so it must append or merge")
        if self.accept_gap and self.repeats:
            raise ValueError("accept_gap: It loads nothing, so run it once, by itself")
        return self

    def time_limit(self) -> float | None:
        return None if self.repeats else self.round_limit()

    def round_limit(self) -> float | None:
        """Under `watch`, the timeout applies to each round."""
        return super().time_limit()


class StatusOptions(BrokerOptions, ScheduleExpectation, SelectionOptions, DroppedTableOptions, LedgerOptions):
    source: Place | None = Field(
        default=None, kw_only=False, description="The source as given to ingest. By default, each that it has used."
    )
    dest: Place = Field(kw_only=False, description="The destination as given to ingest.")  # type: ignore[misc]
    limit: int = Field(default=1000, ge=1, description="The most files to list of each kind. The counts cover all.")
    check: Annotated[bool, COMMON] = Field(
        default=False, description="Fail if a file has failed, a feed is overdue, or a table has lost loads."
    )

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
    file: Place | None = Field(default=None, kw_only=False, description="The source file to forget, or a pattern.")
    all: Annotated[bool, COMMON] = Field(default=False, description="Forget every file.")
    undone: bool = Field(
        default=False, description="Make the ledger agree with a table that was dropped, or has lost or regained loads."
    )
    delete_rows: Annotated[bool, COMMON] = Field(
        default=False, description="Also delete the rows whose _source_file names those files, in the same commit."
    )
    yes: Annotated[bool, COMMON] = Field(
        default=False, description="Do it. Without this, only show what would be forgotten."
    )

    @model_validator(mode="after")
    def _one_or_all(self) -> Self:
        if self.undone and (self.file is not None or self.all or self.delete_rows):
            raise ValueError("undone: It finds the files itself, and their rows are gone. Pass it alone")
        if not self.undone and (self.file is None) != self.all:
            raise ValueError("Name one file to forget, or pass --all")
        return self
