"""The options of the two sinks, and of `write`, which feeds either."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from bucketline.core.options import COMMON, NO_FLAG, Accepts, ByteSize, Duration, Flag, HeaderText, LocalPath, Options
from bucketline.core.service_options import MonitorOptions
from bucketline.outbox.options import CONCURRENCY, Concurrency, ForwardingOptions
from bucketline.records.frames import is_frame
from bucketline.records.partitions.options import PartitionOptions
from bucketline.storage.connection import AccessOptions, Place
from bucketline.storage.if_exists import IfExists, WriteIntent


def leaves_folder(name: str) -> bool:
    return name.startswith("/") or not {".", ".."}.isdisjoint(name.split("/"))


class SinkOptions(ForwardingOptions, AccessOptions):
    dest: Place = Field(kw_only=False, description="The folder to write to: gs://bucket/folder/ or a local path.")
    object_prefix: Annotated[str, Flag(metavar="TEXT")] = Field(
        default="", description="The start of each object's name, after the folder."
    )
    concurrency: Concurrency = CONCURRENCY
    intent: Annotated[WriteIntent | None, NO_FLAG] = Field(
        default=None, description="Fixes names and write ids, so that the same records are not written twice."
    )

    @field_validator("object_prefix")
    @classmethod
    def _prefix_stays_inside(cls, prefix: str) -> str:
        if leaves_folder(prefix + "x"):
            raise ValueError("It cannot start with / or hold a . or .. segment")
        return prefix


class Batching(PartitionOptions):
    heading = "batches"

    batch_size: Annotated[int, COMMON] = Field(default=100, ge=1, description="Seal a batch at this many records.")
    batch_bytes: ByteSize = Field(default=32 << 20, description="Seal a batch before it grows past this size.")
    output_format: Literal["jsonl", "jsonl.gz"] = Field(default="jsonl", description="The format of each batch.")
    flush_interval: Annotated[Duration, COMMON] = Field(
        default=60, gt=0, description="Seal a batch this long after its first record, even if the input is idle."
    )


class Messaging(Options):
    heading = "messages"

    key: Annotated[str | None, Flag(metavar="FIELD"), COMMON] = Field(
        default=None, min_length=1, description="Write one object a message, named by this field."
    )
    body: Annotated[str | None, Flag(metavar="FIELD")] = Field(
        default=None, min_length=1, description="Store only this field of each message."
    )
    folder_prefix: Annotated[str, Flag(metavar="FOLDER")] = Field(
        default="", description="A folder for the messages within DEST, with or without its slash."
    )
    object_suffix: Annotated[str, Flag(metavar="TEXT")] = Field(
        default="", description="The end of each message's name, such as .json."
    )
    content_type: HeaderText = Field(
        default="application/octet-stream", description="The content type of each message."
    )
    if_exists: IfExists = Field(default="error", description="What to do when a message's name is taken.")
    create_subfolders: bool = Field(
        default=False, description="Also write an empty placeholder object for each folder of a message's name."
    )

    @field_validator("folder_prefix")
    @classmethod
    def _as_folder(cls, folder: str) -> str:
        if leaves_folder(folder := folder.strip("/")):
            raise ValueError("It cannot hold a . or .. segment")
        return folder and folder + "/"

    @field_validator("object_suffix")
    @classmethod
    def _suffix_stays_inside(cls, suffix: str) -> str:
        if leaves_folder("x" + suffix) or suffix.endswith("/"):
            raise ValueError("It cannot end in / or hold a . or .. segment")
        return suffix


class BatchSinkOptions(Batching, SinkOptions):
    pass


class MessageSinkOptions(Messaging, SinkOptions):
    pass


def _frame_whole(records: object) -> object:
    """To iterate over a data frame gives its columns."""
    return [records] if is_frame(records) else records


class WriteOptions(BatchSinkOptions, MessageSinkOptions, MonitorOptions):
    """Batches, or with `key` messages, from `records`, from `file` or else from standard input."""

    file: Annotated[LocalPath | None, COMMON] = Field(
        default=None, description="Read NDJSON from this file, not from standard input."
    )
    records: Annotated[list[Any] | None, BeforeValidator(_frame_whole), Accepts(Iterable[Any]), NO_FLAG] = Field(
        default=None, description="The records to write, or in Python an Arrow table or a data frame."
    )
    max_record_size: ByteSize = Field(default=32 << 20, description="Keep aside a line that is longer than this.")

    @model_validator(mode="after")
    def _one_sink_and_one_input(self) -> Self:
        if self.file is not None and self.records is not None:
            raise ValueError("Give records or file, not both")
        other, remedy = (
            (Batching, "for batches; remove it or --key") if self.key else (Messaging, "for messages; add --key")
        )
        for name in sorted(self.model_fields_set & other.model_fields.keys()):
            if getattr(self, name) != other.model_fields[name].default:
                raise ValueError(f"{name}: This option is {remedy}")
        return self
