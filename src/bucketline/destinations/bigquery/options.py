"""How a table in BigQuery is named, and the options that it takes."""

import re
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated

from pydantic import BeforeValidator, Field

from bucketline.core.errors import UsageError
from bucketline.core.extras import missing_extra
from bucketline.core.options import Flag, Options
from bucketline.destinations.options import split_names
from bucketline.destinations.tables.options import DatabaseOptions
from bucketline.records.partitions.options import Level, PartitionOptions, parse_levels

OWN_PREFIX = "_bucketline_"

_URL = re.compile(r"(?i:bigquery)://((?:[a-z0-9.-]+:)?[a-z][a-z0-9-]*)/([A-Za-z0-9_]{1,1024})/?")
_TABLE = re.compile(r"[\w\- ]+")
_LONGEST_TABLE = 1000


def is_dataset(place: object) -> bool:
    return isinstance(place, str) and bool(_URL.fullmatch(place))


def require_client() -> None:
    try:
        import_module("google.cloud.bigquery")
    except ImportError:
        raise UsageError(missing_extra("bigquery://", "bigquery")) from None


@dataclass(frozen=True)
class DatasetName:
    project: str
    dataset: str

    @classmethod
    def parse(cls, url: str) -> "DatasetName":
        """Raises ValueError."""
        if not (parts := _URL.fullmatch(url)):
            raise ValueError("Write bigquery://PROJECT/DATASET with the project's id, and name the table with --table")
        return cls(parts[1], parts[2])

    def __str__(self) -> str:
        return f"bigquery://{self.project}/{self.dataset}"


class ClusteringOptions(Options):
    heading = "partitions"

    cluster_by: Annotated[
        list[str], BeforeValidator(split_names, json_schema_input_type=str | list[str]), Flag(metavar="FIELD")
    ] = Field(
        default=[],
        description="Up to four fields by which a new BigQuery table is clustered, repeated or separated by commas.",
    )


class BigQueryOptions(ClusteringOptions, PartitionOptions, DatabaseOptions):
    def partition(self) -> Level | None:
        return next(iter(parse_levels(self.partition_by)), None)

    def check(self) -> None:
        """Raises ValueError."""
        if not self.table:
            raise ValueError("table: Name the table in the dataset")
        _check_table_name("table", self.table)
        if self.bad_rows is not None:
            _check_table_name("bad_rows", str(self.bad_rows))
        if len(parse_levels(self.partition_by)) > 1:
            raise ValueError("partition_by: BigQuery partitions by one date or time. Use --cluster-by for the others")
        if len(self.cluster_by) > 4 or not all(self.cluster_by):
            raise ValueError("cluster_by: Name one to four fields")


def _check_table_name(option: str, name: str) -> None:
    if not _TABLE.fullmatch(name) or len(name.encode()) > _LONGEST_TABLE:
        raise ValueError(
            f"{option}: {name!r} is not a table's name in BigQuery. Use letters, digits, _, - and spaces. "
            "The dataset goes in the URL"
        )
    if name.lower().startswith(OWN_PREFIX):
        raise ValueError(f"{option}: Names such as {name} are kept for bucketline's own tables. Choose another")
