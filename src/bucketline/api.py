"""The public signatures. Generated from the option models by scripts/generate_docs.py; do not edit."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from bucketline.lazy import on_first_use

if TYPE_CHECKING:
    from pydantic.types import SecretStr

    from bucketline.core.errors import BadRow, BucketlineError, UsageError
    from bucketline.core.results import Failure
    from bucketline.emulator.emulator import Emulator
    from bucketline.extract.results import FileResult
    from bucketline.formats.registry import PluginFormat
    from bucketline.ingestion.compact import CompactResult
    from bucketline.ingestion.history import LoadedFileResult
    from bucketline.ingestion.inspect import InspectedField, InspectResult, RivalReading
    from bucketline.ingestion.missing_files import MissingFile
    from bucketline.ingestion.options import MoveTo
    from bucketline.ingestion.records import Records
    from bucketline.ingestion.results import IngestResult, ObjectResult, PartitionResult
    from bucketline.ingestion.status import ResetResult, StatusResult
    from bucketline.objects.bulk import ObjectFailure
    from bucketline.objects.compose import ComposeResult
    from bucketline.objects.delete import DeleteResult
    from bucketline.objects.get import GetResult
    from bucketline.objects.listing import ListedObject, ListResult
    from bucketline.objects.matching import ObjectMetadata
    from bucketline.objects.put import PutResult
    from bucketline.objects.relocate import CopyResult, MoveResult
    from bucketline.objects.sign import SignResult
    from bucketline.objects.stat import StatResult
    from bucketline.outbox.manage import OutboxEntry, OutboxResult
    from bucketline.pipeline.check.check import CheckResult, Finding
    from bucketline.pipeline.report.page import ReportResult
    from bucketline.pipeline.run.results import RunResult
    from bucketline.sinks.batch import BatchSink as _BatchSink
    from bucketline.sinks.message import MessageSink as _MessageSink
    from bucketline.sinks.sink import WriteResult
    from bucketline.storage.connection import Connection as _Connection
    from bucketline.storage.connection import Location as _Location
    from bucketline.storage.credentials import Credentials as _Credentials
    from bucketline.storage.gcs.login import LoginResult
    from bucketline.storage.if_exists import WriteIntent
    from bucketline.transforms.field_spec import FieldSpec
else:
    _BatchSink = _MessageSink = _Connection = _Location = _Credentials = object

__all__ = [
    "BadRow",
    "BatchSink",
    "BucketlineError",
    "CheckResult",
    "CompactResult",
    "ComposeResult",
    "Connection",
    "CopyResult",
    "Credentials",
    "DeleteResult",
    "Emulator",
    "Failure",
    "FieldSpec",
    "FileResult",
    "Finding",
    "GetResult",
    "IngestResult",
    "InspectResult",
    "InspectedField",
    "ListResult",
    "ListedObject",
    "LoadedFileResult",
    "Location",
    "LoginResult",
    "MessageSink",
    "MissingFile",
    "MoveResult",
    "MoveTo",
    "ObjectFailure",
    "ObjectMetadata",
    "ObjectResult",
    "OutboxEntry",
    "OutboxResult",
    "PartitionResult",
    "PluginFormat",
    "PutResult",
    "Records",
    "ReportResult",
    "ResetResult",
    "RivalReading",
    "RunResult",
    "SignResult",
    "StatResult",
    "StatusResult",
    "UsageError",
    "WriteIntent",
    "WriteResult",
    "check",
    "compact",
    "compose",
    "copy",
    "delete",
    "get",
    "ingest",
    "inspect",
    "list",
    "login",
    "manage_outbox",
    "move",
    "put",
    "read",
    "report",
    "reset",
    "run",
    "sign",
    "start_emulator",
    "stat",
    "status",
    "write",
]


def ingest(
    source: str | Path | Location | Mapping[str, Any],
    dest: str | Path | Location | Mapping[str, Any],
    *,
    dry_run: bool = False,
    watch: float | str | timedelta | None = None,
    mode: Literal["last_unprocess", "all_unprocess", "all"] | None = None,
    include: Sequence[str] | str = (),
    after: str | MoveTo | Mapping[str, Any] | None = None,
    output_format: Literal["jsonl", "jsonl.gz", "parquet", "delta"] | PluginFormat = "jsonl",
    partition_by: Sequence[str] | str = (),
    record_path: str | None = None,
    fields: Sequence[FieldSpec | Mapping[str, Any] | str] | Mapping[str, str | Mapping[str, Any] | None] = (),
    write: Literal["append", "replace_file", "replace", "merge"] | None = None,
    bad_rows: str | Path | Location | Mapping[str, Any] | None = None,
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    table: str | None = None,
    group: str | None = None,
    schema_registry: str | None = None,
    envelope: bool = False,
    kafka_config: str | Path | None = None,
    baseline: bool = False,
    accept_gap: bool = False,
    load_files: int = 5000,
    load_size: int | str = "1GB",
    accept_hash_key_id: str | None = None,
    intent: WriteIntent | Mapping[str, Any] | None = None,
    schedule: str | None = None,
    timezone: str | None = None,
    listen: str | None = None,
    metrics_file: str | Path | None = None,
    min_records: str | int | None = None,
    expect_every: float | str | timedelta | None = None,
    pick: Literal["last_modified", "name"] | None = None,
    min_age: float | str | timedelta = 0,
    exclude: Sequence[str] | str = (),
    notifications: str | None = None,
    cluster_by: Sequence[str] | str = (),
    accept_dropped_table: bool = False,
    object_prefix: str = "",
    batch_size: int | None = None,
    object_size: int | str = "128MB",
    format: Literal["csv", "json", "ndjson", "xml", "xlsx", "xls", "parquet", "avro", "jsonl", "tsv"]
    | PluginFormat
    | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    comment: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip_lines: int | None = None,
    header_rows: int | None = None,
    skip_footer: int | None = None,
    short_rows: Literal["pad"] | None = None,
    keep_totals: bool = False,
    skip_totals: bool = False,
    strict_csv: bool = False,
    sheet: str | None = None,
    member: Sequence[str] | str = (),
    pgp_key: str | None = None,
    pgp_passphrase: str | SecretStr | None = None,
    pgp_passphrase_file: str | Path | None = None,
    max_record_size: int | str = "10MB",
    max_depth: int = 100,
    max_expanded_size: int | str = "64GB",
    sql: str | None = None,
    sql_memory: int | str = "512MB",
    transform: Callable[..., Any] | str | None = None,
    transform_batches: Callable[..., Any] | str | None = None,
    keep_others: bool = False,
    drop: Sequence[str] | str = (),
    on_new_column: Literal["load", "fail"] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal_mark: Literal["point", "comma"] | None = None,
    locale: str | None = None,
    null_values: Sequence[str] | str = (),
    hash_key: str | SecretStr | None = None,
    lineage: bool = False,
    dest_options: Mapping[str, str] | Sequence[str] = (),
    state: str | Path | Location | Mapping[str, Any] | None = None,
    primary_key: Sequence[str] | str = (),
    order_by: str | None = None,
    infer_types: bool = False,
    max_bad_rows: str | int | None = None,
    roles: Sequence[str] | str = (),
    scheduler: str | None = None,
    send_credentials: bool = False,
    wait_for_workers: float | str | timedelta = "10s",
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> IngestResult:
    """Load the files of `source` that `dest` does not have yet, each exactly once.

    A bad file does not raise: the result names it, and `raise_for_failure()` turns that into an error.

    Args:
        source: An exact key, a folder or a pattern, in a bucket or on disk. Or a topic: kafka://HOST:PORT/TOPIC.
        dest: The folder that receives the records, in a bucket or on disk, or a database: duckdb:///FILE,
            sqlite:///FILE, postgresql://USER@HOST/NAME or bigquery://PROJECT/DATASET.
        dry_run: Show what would be loaded, and change nothing.
        watch: Run again after each such wait, such as 5m, until stopped.
        mode: last_unprocess loads the most recent match, all_unprocess every match not loaded yet, and all every
            match on every run. The default is all_unprocess, except that a pattern loads its most recent match and
            asks for a mode rather than pass a new file over.
        include: Take only these masks, relative to the source's folder. Repeat it, or separate masks with ;. A mask
            such as _*.csv takes names that are otherwise left out as not data, and ** takes them all.
        after: What becomes of each file once it is loaded: delete, or move:LOCATION to archive it.
        output_format: The format of the objects, or delta for a Delta Lake table. A plugin may add others.
        partition_by: Sort records into Hive folders: by a field (country), by the year, month, day or hour of a
            time field (dt=created_at:day), or of the load time (dt=:day). Repeat it for more levels. A new BigQuery
            table takes one date or time field.
        record_path: Where the records are: an array in a JSON object (data.items), or an XML element.
        fields: Keep only these fields, each renamed and typed as NAME=PATH:TYPE. The path A|B takes whichever a
            file has. Add :required, :optional, :unit=SIGN, :format=PATTERN, :hash or :default=VALUE.
        write: What becomes of earlier rows: append keeps them, replace_file replaces those of a file's earlier
            version, replace all of them, and merge those with the same key. A plain folder takes append and
            replace. Without it, new files are appended and a loaded file that has changed fails.
        bad_rows: A folder for rows that do not fit, or a table if dest is a database, so that the rest of their
            file loads.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        table: The table, as NAME or SCHEMA.NAME, if dest is a database.
        group: Also commit the loaded offsets to this consumer group, for lag dashboards. They are never read.
        schema_registry: Read values as Avro, with the schemas in this registry. Otherwise they are JSON.
        envelope: Keep each message's partition, offset, time, key and headers beside its value, and keep tombstones
            and values that cannot be read.
        kafka_config: A file of librdkafka's settings, one KEY=VALUE a line, for TLS and SASL.
        baseline: Mark the files that are there now as loaded, and load nothing.
        accept_gap: Give up the messages that a stream no longer holds, so that the next run goes on after them, and
            load nothing.
        load_files: The most files that are committed together.
        load_size: The most source bytes that are committed together.
        accept_hash_key_id: Go on with another hash key than earlier loads had. The refusal gives its id.
        intent: Given again, it makes mode all continue its sync rather than start another.
        schedule: Run at the times of this cron expression, such as '0 6 * * *', until stopped.
        timezone: The zone, such as Europe/Berlin, of the schedule, which is otherwise in UTC. In ingest with no
            schedule, or one that starts with CRON_TZ=ZONE, that of datetime values that name none.
        listen: Serve /metrics for Prometheus, and /healthz, at this address.
        metrics_file: Keep the same metrics in this file, for node_exporter's textfile collector.
        min_records: Fail a file with fewer records than this number, or this share of the previous file's.
        expect_every: Fail if the newest delivery is older than this. 0 ends the expectation.
        pick: What makes a file more recent: its write time, or its name. The default is the write time, unless the
            numbers in the names contradict it.
        min_age: Leave files written less than this long ago for a later run.
        exclude: Leave out these masks, even if they are included.
        notifications: A Pub/Sub subscription to the source bucket's events, as projects/P/subscriptions/S. A watch
            then loads a new file within seconds, and its interval is that of the listing which catches the rest.
        cluster_by: Up to four fields by which a new BigQuery table is clustered, repeated or separated by commas.
        accept_dropped_table: If a database's table has been dropped, its files still count as loaded, and the next
            load makes a table without their rows.
        object_prefix: Text that starts each object's name within the destination.
        batch_size: The most records in one object.
        object_size: Start a new object after about this many bytes, before compression.
        format: The format inside any gzip, zip or PGP wrapper. A plugin may add others. Detected from content if
            not set.
        delimiter: The CSV delimiter: any text, or comma, semicolon, tab, pipe or space; spaces for any run of them;
            none for one column. Detected if not set.
        quote: The character that encloses CSV cells, or none. The double quote if not set.
        escape: What stands before a quote or a delimiter inside a CSV cell: a character, or backslash; none if
            quotes stand bare; double if they are written twice, as is assumed if not set.
        comment: Skip the lines of a CSV file that start with this, such as #. With none, keep them.
        encoding: The encoding of text files, such as cp1252. UTF-8 if not set. A byte order mark outranks it.
        columns: Column names for a CSV file or sheet that has no header, or to replace --header-rows.
        skip_lines: How many lines of a CSV file, or rows of a sheet, stand above the table. Detected if not set.
        header_rows: How many rows hold the column names, which are joined with spaces. With 0, the columns are
            numbered. Detected if not set.
        skip_footer: How many rows at the end of a CSV file or sheet are not records, not counting empty ones.
            Detected if not set.
        short_rows: Fill up a CSV row that has fewer cells than the header with empty ones.
        keep_totals: Read rows that sum those above them as records.
        skip_totals: Leave out every row that sums those above it, such as subtotals.
        strict_csv: Guess nothing: read RFC 4180 with the given delimiter, and line 1 as the header.
        sheet: The sheet of a workbook to read, or * for all. Needed if several hold data.
        member: Read only these members of a zip archive. Needed if they are different tables.
        pgp_key: The private key for PGP files: a key file, or the armoured key as text.
        pgp_passphrase: The PGP key's passphrase. BUCKETLINE_PGP_PASSPHRASE is used if not set.
        pgp_passphrase_file: A file whose first line is the PGP key's passphrase.
        max_record_size: Refuse a file that has a record larger than this.
        max_depth: Refuse a file whose values are nested more deeply than this.
        max_expanded_size: Refuse a file that decompresses to more than this.
        sql: A DuckDB query over each file's mapped records, which are the table `records`. Its result loads.
        sql_memory: The memory that DuckDB may use for queries, beyond which it uses the disk.
        transform: A Python function that gets each record, and returns one, several or None.
        transform_batches: A Python function that gets each Arrow batch, and returns one, several or None.
        keep_others: Also pass on the fields that the mapping does not use.
        drop: Remove this field of the file. Add :optional if a file may lack it.
        on_new_column: What becomes of a file with a column that no earlier file had and the mapping does not name.
            By default it loads, and a column that the mapping leaves out is reported.
        date_order: How typed fields read a date such as 03/04/2026. By default the column's values decide.
        decimal_mark: The decimal mark of typed fields, which settles a number such as 1,234. By default the
            column's values decide.
        locale: The language, such as de, whose month names and yes and no typed fields also read.
        null_values: Text, such as NA, that means no value in a typed field other than a string.
        hash_key: The key for :hash. BUCKETLINE_HASH_KEY is used if not set.
        lineage: Add _source_file, _source_generation and _source_row to each record, and _source_member in a zip.
        dest_options: The settings of a destination that another package adds.
        state: A folder for the ledger, in place of the destination.
        primary_key: The columns that identify a row for merge, repeated or separated by commas.
        order_by: For merge, a column of numbers or times, such as a version. The row with the greater value wins,
            in whatever order the files arrive.
        infer_types: Type a text column if no value in the load would change, and keep that choice.
        max_bad_rows: Fail a file with more bad rows than this number, or this share of its rows. The default allows
            10 rows or 10%, whichever is more.
        roles: Use only workers that declare all of these as Dask resources.
        scheduler: Do the work on the Dask cluster with this scheduler, such as tcp://host:8786.
        send_credentials: Send your credentials and PGP key to the workers, which otherwise use their own.
        wait_for_workers: How long to wait while the cluster has no worker that can do the work.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def read(
    source: str | Path | Location | Mapping[str, Any],
    *,
    include: Sequence[str] | str = (),
    record_path: str | None = None,
    fields: Sequence[FieldSpec | Mapping[str, Any] | str] | Mapping[str, str | Mapping[str, Any] | None] = (),
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    schema_registry: str | None = None,
    envelope: bool = False,
    kafka_config: str | Path | None = None,
    min_records: str | int | None = None,
    expect_every: float | str | timedelta | None = None,
    exclude: Sequence[str] | str = (),
    format: Literal["csv", "json", "ndjson", "xml", "xlsx", "xls", "parquet", "avro", "jsonl", "tsv"]
    | PluginFormat
    | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    comment: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip_lines: int | None = None,
    header_rows: int | None = None,
    skip_footer: int | None = None,
    short_rows: Literal["pad"] | None = None,
    keep_totals: bool = False,
    skip_totals: bool = False,
    strict_csv: bool = False,
    sheet: str | None = None,
    member: Sequence[str] | str = (),
    pgp_key: str | None = None,
    pgp_passphrase: str | SecretStr | None = None,
    pgp_passphrase_file: str | Path | None = None,
    max_record_size: int | str = "10MB",
    max_depth: int = 100,
    max_expanded_size: int | str = "64GB",
    sql: str | None = None,
    sql_memory: int | str = "512MB",
    transform: Callable[..., Any] | str | None = None,
    transform_batches: Callable[..., Any] | str | None = None,
    keep_others: bool = False,
    drop: Sequence[str] | str = (),
    on_new_column: Literal["load", "fail"] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal_mark: Literal["point", "comma"] | None = None,
    locale: str | None = None,
    null_values: Sequence[str] | str = (),
    timezone: str | None = None,
    hash_key: str | SecretStr | None = None,
    lineage: bool = False,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> Records:
    """Iterate over the records of every match, in name order. A number with a fraction is a Decimal.

    The result is also an Arrow stream, with `to_arrow()`, so DuckDB, Polars and pandas take it as a typed table. A
    bad file raises before any of its records is given. `timeout` applies to each file.

    Args:
        source: An exact key, a folder or a pattern, in a bucket or on disk. Or a topic: kafka://HOST:PORT/TOPIC.
        include: Take only these masks, relative to the source's folder. Repeat it, or separate masks with ;. A mask
            such as _*.csv takes names that are otherwise left out as not data, and ** takes them all.
        record_path: Where the records are: an array in a JSON object (data.items), or an XML element.
        fields: Keep only these fields, each renamed and typed as NAME=PATH:TYPE. The path A|B takes whichever a
            file has. Add :required, :optional, :unit=SIGN, :format=PATTERN, :hash or :default=VALUE.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        schema_registry: Read values as Avro, with the schemas in this registry. Otherwise they are JSON.
        envelope: Keep each message's partition, offset, time, key and headers beside its value, and keep tombstones
            and values that cannot be read.
        kafka_config: A file of librdkafka's settings, one KEY=VALUE a line, for TLS and SASL.
        min_records: Fail a file with fewer records than this number, or this share of the previous file's.
        expect_every: Fail if the newest delivery is older than this. 0 ends the expectation.
        exclude: Leave out these masks, even if they are included.
        format: The format inside any gzip, zip or PGP wrapper. A plugin may add others. Detected from content if
            not set.
        delimiter: The CSV delimiter: any text, or comma, semicolon, tab, pipe or space; spaces for any run of them;
            none for one column. Detected if not set.
        quote: The character that encloses CSV cells, or none. The double quote if not set.
        escape: What stands before a quote or a delimiter inside a CSV cell: a character, or backslash; none if
            quotes stand bare; double if they are written twice, as is assumed if not set.
        comment: Skip the lines of a CSV file that start with this, such as #. With none, keep them.
        encoding: The encoding of text files, such as cp1252. UTF-8 if not set. A byte order mark outranks it.
        columns: Column names for a CSV file or sheet that has no header, or to replace --header-rows.
        skip_lines: How many lines of a CSV file, or rows of a sheet, stand above the table. Detected if not set.
        header_rows: How many rows hold the column names, which are joined with spaces. With 0, the columns are
            numbered. Detected if not set.
        skip_footer: How many rows at the end of a CSV file or sheet are not records, not counting empty ones.
            Detected if not set.
        short_rows: Fill up a CSV row that has fewer cells than the header with empty ones.
        keep_totals: Read rows that sum those above them as records.
        skip_totals: Leave out every row that sums those above it, such as subtotals.
        strict_csv: Guess nothing: read RFC 4180 with the given delimiter, and line 1 as the header.
        sheet: The sheet of a workbook to read, or * for all. Needed if several hold data.
        member: Read only these members of a zip archive. Needed if they are different tables.
        pgp_key: The private key for PGP files: a key file, or the armoured key as text.
        pgp_passphrase: The PGP key's passphrase. BUCKETLINE_PGP_PASSPHRASE is used if not set.
        pgp_passphrase_file: A file whose first line is the PGP key's passphrase.
        max_record_size: Refuse a file that has a record larger than this.
        max_depth: Refuse a file whose values are nested more deeply than this.
        max_expanded_size: Refuse a file that decompresses to more than this.
        sql: A DuckDB query over each file's mapped records, which are the table `records`. Its result loads.
        sql_memory: The memory that DuckDB may use for queries, beyond which it uses the disk.
        transform: A Python function that gets each record, and returns one, several or None.
        transform_batches: A Python function that gets each Arrow batch, and returns one, several or None.
        keep_others: Also pass on the fields that the mapping does not use.
        drop: Remove this field of the file. Add :optional if a file may lack it.
        on_new_column: What becomes of a file with a column that no earlier file had and the mapping does not name.
            By default it loads, and a column that the mapping leaves out is reported.
        date_order: How typed fields read a date such as 03/04/2026. By default the column's values decide.
        decimal_mark: The decimal mark of typed fields, which settles a number such as 1,234. By default the
            column's values decide.
        locale: The language, such as de, whose month names and yes and no typed fields also read.
        null_values: Text, such as NA, that means no value in a typed field other than a string.
        timezone: The zone, such as Europe/Berlin or UTC, of datetime fields whose values name none.
        hash_key: The key for :hash. BUCKETLINE_HASH_KEY is used if not set.
        lineage: Add _source_file, _source_generation and _source_row to each record, and _source_member in a zip.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def inspect(
    source: str | Path | Location | Mapping[str, Any],
    *,
    include: Sequence[str] | str = (),
    record_path: str | None = None,
    fields: Sequence[FieldSpec | Mapping[str, Any] | str] | Mapping[str, str | Mapping[str, Any] | None] = (),
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    sample: int = 5,
    scan: int = 1000000,
    schema_registry: str | None = None,
    envelope: bool = False,
    kafka_config: str | Path | None = None,
    min_records: str | int | None = None,
    expect_every: float | str | timedelta | None = None,
    exclude: Sequence[str] | str = (),
    format: Literal["csv", "json", "ndjson", "xml", "xlsx", "xls", "parquet", "avro", "jsonl", "tsv"]
    | PluginFormat
    | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    comment: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip_lines: int | None = None,
    header_rows: int | None = None,
    skip_footer: int | None = None,
    short_rows: Literal["pad"] | None = None,
    keep_totals: bool = False,
    skip_totals: bool = False,
    strict_csv: bool = False,
    sheet: str | None = None,
    member: Sequence[str] | str = (),
    pgp_key: str | None = None,
    pgp_passphrase: str | SecretStr | None = None,
    pgp_passphrase_file: str | Path | None = None,
    max_record_size: int | str = "10MB",
    max_depth: int = 100,
    max_expanded_size: int | str = "64GB",
    sql: str | None = None,
    sql_memory: int | str = "512MB",
    transform: Callable[..., Any] | str | None = None,
    transform_batches: Callable[..., Any] | str | None = None,
    keep_others: bool = False,
    drop: Sequence[str] | str = (),
    on_new_column: Literal["load", "fail"] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal_mark: Literal["point", "comma"] | None = None,
    locale: str | None = None,
    null_values: Sequence[str] | str = (),
    timezone: str | None = None,
    hash_key: str | SecretStr | None = None,
    lineage: bool = False,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> InspectResult:
    """Describe the most recent file that the source selects, or a topic, and propose a mapping of its fields.

    Args:
        source: An exact key, a folder or a pattern, in a bucket or on disk. Or a topic: kafka://HOST:PORT/TOPIC.
        include: Take only these masks, relative to the source's folder. Repeat it, or separate masks with ;. A mask
            such as _*.csv takes names that are otherwise left out as not data, and ** takes them all.
        record_path: Where the records are: an array in a JSON object (data.items), or an XML element.
        fields: Keep only these fields, each renamed and typed as NAME=PATH:TYPE. The path A|B takes whichever a
            file has. Add :required, :optional, :unit=SIGN, :format=PATTERN, :hash or :default=VALUE.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        sample: How many records to show.
        scan: Judge the fields by at most this many records.
        schema_registry: Read values as Avro, with the schemas in this registry. Otherwise they are JSON.
        envelope: Keep each message's partition, offset, time, key and headers beside its value, and keep tombstones
            and values that cannot be read.
        kafka_config: A file of librdkafka's settings, one KEY=VALUE a line, for TLS and SASL.
        min_records: Fail a file with fewer records than this number, or this share of the previous file's.
        expect_every: Fail if the newest delivery is older than this. 0 ends the expectation.
        exclude: Leave out these masks, even if they are included.
        format: The format inside any gzip, zip or PGP wrapper. A plugin may add others. Detected from content if
            not set.
        delimiter: The CSV delimiter: any text, or comma, semicolon, tab, pipe or space; spaces for any run of them;
            none for one column. Detected if not set.
        quote: The character that encloses CSV cells, or none. The double quote if not set.
        escape: What stands before a quote or a delimiter inside a CSV cell: a character, or backslash; none if
            quotes stand bare; double if they are written twice, as is assumed if not set.
        comment: Skip the lines of a CSV file that start with this, such as #. With none, keep them.
        encoding: The encoding of text files, such as cp1252. UTF-8 if not set. A byte order mark outranks it.
        columns: Column names for a CSV file or sheet that has no header, or to replace --header-rows.
        skip_lines: How many lines of a CSV file, or rows of a sheet, stand above the table. Detected if not set.
        header_rows: How many rows hold the column names, which are joined with spaces. With 0, the columns are
            numbered. Detected if not set.
        skip_footer: How many rows at the end of a CSV file or sheet are not records, not counting empty ones.
            Detected if not set.
        short_rows: Fill up a CSV row that has fewer cells than the header with empty ones.
        keep_totals: Read rows that sum those above them as records.
        skip_totals: Leave out every row that sums those above it, such as subtotals.
        strict_csv: Guess nothing: read RFC 4180 with the given delimiter, and line 1 as the header.
        sheet: The sheet of a workbook to read, or * for all. Needed if several hold data.
        member: Read only these members of a zip archive. Needed if they are different tables.
        pgp_key: The private key for PGP files: a key file, or the armoured key as text.
        pgp_passphrase: The PGP key's passphrase. BUCKETLINE_PGP_PASSPHRASE is used if not set.
        pgp_passphrase_file: A file whose first line is the PGP key's passphrase.
        max_record_size: Refuse a file that has a record larger than this.
        max_depth: Refuse a file whose values are nested more deeply than this.
        max_expanded_size: Refuse a file that decompresses to more than this.
        sql: A DuckDB query over each file's mapped records, which are the table `records`. Its result loads.
        sql_memory: The memory that DuckDB may use for queries, beyond which it uses the disk.
        transform: A Python function that gets each record, and returns one, several or None.
        transform_batches: A Python function that gets each Arrow batch, and returns one, several or None.
        keep_others: Also pass on the fields that the mapping does not use.
        drop: Remove this field of the file. Add :optional if a file may lack it.
        on_new_column: What becomes of a file with a column that no earlier file had and the mapping does not name.
            By default it loads, and a column that the mapping leaves out is reported.
        date_order: How typed fields read a date such as 03/04/2026. By default the column's values decide.
        decimal_mark: The decimal mark of typed fields, which settles a number such as 1,234. By default the
            column's values decide.
        locale: The language, such as de, whose month names and yes and no typed fields also read.
        null_values: Text, such as NA, that means no value in a typed field other than a string.
        timezone: The zone, such as Europe/Berlin or UTC, of datetime fields whose values name none.
        hash_key: The key for :hash. BUCKETLINE_HASH_KEY is used if not set.
        lineage: Add _source_file, _source_generation and _source_row to each record, and _source_member in a zip.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def write(
    dest: str | Path | Location | Mapping[str, Any],
    *,
    file: str | Path | None = None,
    batch_size: int = 100,
    flush_interval: float | str | timedelta = "1m",
    partition_by: Sequence[str] | str = (),
    key: str | None = None,
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    records: Sequence[Any] | Iterable[Any] | None = None,
    max_record_size: int | str = "32MB",
    batch_bytes: int | str = "32MB",
    output_format: Literal["jsonl", "jsonl.gz"] = "jsonl",
    body: str | None = None,
    folder_prefix: str = "",
    object_suffix: str = "",
    content_type: str = "application/octet-stream",
    if_exists: Literal["error", "overwrite", "ignore", "version", "timestamp"] = "error",
    create_subfolders: bool = False,
    object_prefix: str = "",
    concurrency: int = 64,
    intent: WriteIntent | Mapping[str, Any] | None = None,
    outbox: str | Path | None = None,
    outbox_limit: int | str = "1GB",
    drain_timeout: float | str | timedelta = "30s",
    keep_refused: bool = True,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
    listen: str | None = None,
    metrics_file: str | Path | None = None,
) -> WriteResult:
    """Write NDJSON, a list of records or a data frame as batches or, with `key`, as one object each.

    Args:
        dest: The folder to write to: gs://bucket/folder/ or a local path.
        file: Read NDJSON from this file, not from standard input.
        batch_size: Seal a batch at this many records.
        flush_interval: Seal a batch this long after its first record, even if the input is idle.
        partition_by: Sort records into Hive folders: by a field (country), by the year, month, day or hour of a
            time field (dt=created_at:day), or of the load time (dt=:day). Repeat it for more levels. A new BigQuery
            table takes one date or time field.
        key: Write one object a message, named by this field.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        records: The records to write, or in Python an Arrow table or a data frame.
        max_record_size: Keep aside a line that is longer than this.
        batch_bytes: Seal a batch before it grows past this size.
        output_format: The format of each batch.
        body: Store only this field of each message.
        folder_prefix: A folder for the messages within DEST, with or without its slash.
        object_suffix: The end of each message's name, such as .json.
        content_type: The content type of each message.
        if_exists: What to do when a message's name is taken.
        create_subfolders: Also write an empty placeholder object for each folder of a message's name.
        object_prefix: The start of each object's name, after the folder.
        concurrency: The most uploads in progress at once.
        intent: Fixes names and write ids, so that the same records are not written twice.
        outbox: The folder where writes wait for delivery. By default, in the user's state folder.
        outbox_limit: The outbox's size at which writing pauses.
        drain_timeout: How long to wait, with nothing being delivered, before leaving writes in the outbox.
        keep_refused: Keep a refused write in the outbox. Turn it off only if you will send it again.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
        listen: Serve /metrics for Prometheus, and /healthz, at this address.
        metrics_file: Keep the same metrics in this file, for node_exporter's textfile collector.
    """


def get(
    source: str | Path | Location | Mapping[str, Any],
    file: str | Path | None = None,
    *,
    if_exists: Literal["error", "overwrite", "ignore", "version", "timestamp"] = "error",
    pick: Literal["last_modified", "name"] = "last_modified",
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    stream: bool = False,
    max_data_size: int | str = "64MB",
    regex: bool = False,
    literal: bool = False,
    discovery_limit: int | None = None,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> GetResult:
    """Download one object to `file`, or without a file return its bytes as `data`.

    Args:
        source: An object's name, a pattern or a regular expression.
        file: The local file or folder to write. Without it: standard output, or the result's data.
        if_exists: What to do when the file exists with other content.
        pick: Of several matches, the one written last, or the last by name, with numbers compared by value.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        stream: Write to a pipe while downloading, with no temporary file. Damage then shows only at the end.
        max_data_size: The most bytes that are returned as the result's data, which is held in memory.
        regex: Take the key as an RE2 expression that a whole name must match.
        literal: Take * and ? as part of the name.
        discovery_limit: The most objects to list: the connection's limit, or 10,000, unless given.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def stat(
    source: str | Path | Location | Mapping[str, Any],
    *,
    set: Mapping[str, str] | Sequence[str] = (),
    unset: Sequence[str] | str = (),
    pick: Literal["last_modified", "name"] = "last_modified",
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    generation: int | None = None,
    dry_run: bool = False,
    regex: bool = False,
    literal: bool = False,
    discovery_limit: int | None = None,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> StatResult:
    """Describe one object, after any edit of its custom metadata. The edit applies only to the object that was seen.

    Args:
        source: An object's name, a pattern or a regular expression.
        set: Add or change this custom metadata. Other keys stay as they are.
        unset: Remove this key from the custom metadata.
        pick: Of several matches, the one written last, or the last by name, with numbers compared by value.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        generation: Fail unless the live object is this generation.
        dry_run: Show the object as the edit would leave it, and change nothing.
        regex: Take the key as an RE2 expression that a whole name must match.
        literal: Take * and ? as part of the name.
        discovery_limit: The most objects to list: the connection's limit, or 10,000, unless given.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def put(
    dest: str | Path | Location | Mapping[str, Any],
    *,
    content_type: str | None = None,
    if_exists: Literal["error", "overwrite", "ignore", "version", "timestamp"] = "error",
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    data: Any = None,
    base64: str | None = None,
    file: str | Path | None = None,
    content_encoding: str | None = None,
    cache_control: str | None = None,
    storage_class: Literal["STANDARD", "NEARLINE", "COLDLINE", "ARCHIVE", "standard", "nearline", "coldline", "archive"]
    | None = None,
    kms_key: str | None = None,
    metadata: Mapping[str, str] | Sequence[str] = (),
    sign: bool = False,
    expires: float | str | timedelta = "1h",
    outbox: str | Path | None = None,
    intent: WriteIntent | Mapping[str, Any] | None = None,
    outbox_limit: int | str = "1GB",
    drain_timeout: float | str | timedelta = "30s",
    keep_refused: bool = True,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> PutResult:
    """Upload `data` (bytes, text or a stream), `base64` or a `file` as one object. Text is never taken for a path.

    Args:
        dest: The object to write, or the folder to put the file in.
        content_type: The content type. By default it follows the name's extension.
        if_exists: When the name holds other content: fail, replace it, leave it, write KEY.1, KEY.2 and so on, or
            write KEY.<epoch milliseconds>.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        data: Bytes, text (stored as UTF-8), a binary stream, or a mapping or list.
        base64: The content as base64, as get gives it in JSON.
        file: The local file to upload.
        content_encoding: The encoding that the bytes already have, such as gzip.
        cache_control: The Cache-Control header to serve it with.
        storage_class: The storage class, if not the bucket's.
        kms_key: The Cloud KMS key to encrypt it with, if not the bucket's.
        metadata: Custom metadata.
        sign: Also give a signed URL that downloads the object.
        expires: How long the signed URL works, at most 7d.
        outbox: Keep the write in this folder until it is delivered, by this run or a later one.
        intent: Given the same intent again, the call writes nothing twice.
        outbox_limit: The outbox's size at which writing pauses.
        drain_timeout: How long to wait, with nothing being delivered, before leaving writes in the outbox.
        keep_refused: Keep a refused write in the outbox. Turn it off only if you will send it again.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def list(
    location: str | Path | Location | Mapping[str, Any],
    *,
    delimiter: str | None = None,
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    literal: bool = False,
    discovery_limit: int | None = None,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> ListResult:
    """List the objects whose names start with the location, or match it, up to the discovery limit.

    Args:
        location: A bucket, a folder, the start of a name, or a pattern.
        delimiter: Fold deeper names into prefixes at this text, usually /.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        literal: Take * and ? as part of the name.
        discovery_limit: The most objects to list: the connection's limit, or 10,000, unless given.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def delete(
    location: str | Path | Location | Mapping[str, Any],
    *,
    include: Sequence[str] | str = (),
    dry_run: bool = False,
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    generation: int | None = None,
    exclude: Sequence[str] | str = (),
    match_metadata: Mapping[str, str] | Sequence[str] = (),
    match_metadata_file: str | Path | None = None,
    min_age: float | str | timedelta = 0,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> DeleteResult:
    """Delete one exact key, or what the filters choose in a folder. A newer generation than the one seen stays.

    Args:
        location: One object's exact name, or a folder to filter.
        include: Take only these masks, relative to the folder. Repeat it, or separate masks with ;.
        dry_run: Show what would happen, and change nothing.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        generation: Delete only if the live object is this generation.
        exclude: Leave out these masks, even if they are included.
        match_metadata: Take only objects that have all of this custom metadata.
        match_metadata_file: More metadata to match, from a Java properties file.
        min_age: Take only objects written at least this long ago, such as 30d.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def sign(
    location: str | Path | Location | Mapping[str, Any],
    *,
    method: Literal["GET", "PUT"] = "GET",
    expires: float | str | timedelta = "1h",
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    create_only: bool = False,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> SignResult:
    """Make a URL with which anyone can download, or upload, one object until it expires.

    Args:
        location: The object. Its name is literal, and it need not exist.
        method: GET lets the holder download, PUT upload.
        expires: How long the URL works: seconds, or such as 15m. At most 7d.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        create_only: Let a PUT replace nothing. The holder must send the header x-goog-if-generation-match: 0.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def compose(
    sources: Sequence[str | Path | Location | Mapping[str, Any]] | str | Path | Location | Mapping[str, Any],
    dest: str | Path | Location | Mapping[str, Any],
    *,
    if_exists: Literal["error", "overwrite", "ignore", "version", "timestamp"] = "error",
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    order: Literal["numeric", "text"] | None = None,
    content_type: str | None = None,
    metadata: Mapping[str, str] | Sequence[str] = (),
    kms_key: str | None = None,
    intent: WriteIntent | Mapping[str, Any] | None = None,
    literal: bool = False,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> ComposeResult:
    """Concatenate `sources` into `dest` without downloading them. The sources stay.

    Args:
        sources: The parts in order. A pattern or a folder gives its objects in name order.
        dest: The object to write, in the same bucket.
        if_exists: When the name holds other content: fail, replace it, leave it, write KEY.1, KEY.2 and so on, or
            write KEY.<epoch milliseconds>.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        order: How a pattern's or a folder's names are sorted: numeric puts part-2 before part-10, and text puts it
            after. It is needed only where the two differ.
        content_type: The content type. By default it is the one that the parts share.
        metadata: Custom metadata.
        kms_key: The Cloud KMS key of the result, or none for the bucket's default. By default it is the parts'.
        intent: Given the same intent again, the call writes nothing twice.
        literal: Take * and ? as part of the name.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def copy(
    source: str | Path | Location | Mapping[str, Any],
    dest: str | Path | Location | Mapping[str, Any],
    *,
    include: Sequence[str] | str = (),
    dry_run: bool = False,
    if_exists: Literal["error", "overwrite", "ignore", "version", "timestamp"] = "error",
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    kms_key: str | None = None,
    storage_class: Literal["STANDARD", "NEARLINE", "COLDLINE", "ARCHIVE", "standard", "nearline", "coldline", "archive"]
    | None = None,
    exclude: Sequence[str] | str = (),
    match_metadata: Mapping[str, str] | Sequence[str] = (),
    match_metadata_file: str | Path | None = None,
    min_age: float | str | timedelta = 0,
    literal: bool = False,
    roles: Sequence[str] | str = (),
    scheduler: str | None = None,
    send_credentials: bool = False,
    wait_for_workers: float | str | timedelta = "10s",
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> CopyResult:
    """Copy one object, or a folder with its relative paths. For a folder, failures are in the result.

    Args:
        source: An object, a folder ending in /, or a pattern.
        dest: A folder ending in /, or the new name of one object.
        include: Take only these masks, relative to the folder. Repeat it, or separate masks with ;.
        dry_run: Show what would happen, and change nothing.
        if_exists: When the name holds other content: fail, replace it, leave it, write KEY.1, KEY.2 and so on, or
            write KEY.<epoch milliseconds>.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        kms_key: The Cloud KMS key of the copies, or none for the bucket's default. By default an object with a key
            gets another bucket's default key, or else keeps its own.
        storage_class: The storage class of the copies. By default each keeps that of its source.
        exclude: Leave out these masks, even if they are included.
        match_metadata: Take only objects that have all of this custom metadata.
        match_metadata_file: More metadata to match, from a Java properties file.
        min_age: Take only objects written at least this long ago, such as 30d.
        literal: Take * and ? as part of the name.
        roles: Use only workers that declare all of these as Dask resources.
        scheduler: Do the work on the Dask cluster with this scheduler, such as tcp://host:8786.
        send_credentials: Send your credentials and PGP key to the workers, which otherwise use their own.
        wait_for_workers: How long to wait while the cluster has no worker that can do the work.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def move(
    source: str | Path | Location | Mapping[str, Any],
    dest: str | Path | Location | Mapping[str, Any],
    *,
    include: Sequence[str] | str = (),
    dry_run: bool = False,
    if_exists: Literal["error", "overwrite", "ignore", "version", "timestamp"] = "error",
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    kms_key: str | None = None,
    storage_class: Literal["STANDARD", "NEARLINE", "COLDLINE", "ARCHIVE", "standard", "nearline", "coldline", "archive"]
    | None = None,
    exclude: Sequence[str] | str = (),
    match_metadata: Mapping[str, str] | Sequence[str] = (),
    match_metadata_file: str | Path | None = None,
    min_age: float | str | timedelta = 0,
    literal: bool = False,
    roles: Sequence[str] | str = (),
    scheduler: str | None = None,
    send_credentials: bool = False,
    wait_for_workers: float | str | timedelta = "10s",
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> MoveResult:
    """Move one object, or a folder with its relative paths. For a folder, failures are in the result.

    Args:
        source: An object, a folder ending in /, or a pattern.
        dest: A folder ending in /, or the new name of one object.
        include: Take only these masks, relative to the folder. Repeat it, or separate masks with ;.
        dry_run: Show what would happen, and change nothing.
        if_exists: When the name holds other content: fail, replace it, leave it, write KEY.1, KEY.2 and so on, or
            write KEY.<epoch milliseconds>.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        kms_key: The Cloud KMS key of the copies, or none for the bucket's default. By default an object with a key
            gets another bucket's default key, or else keeps its own.
        storage_class: The storage class of the copies. By default each keeps that of its source.
        exclude: Leave out these masks, even if they are included.
        match_metadata: Take only objects that have all of this custom metadata.
        match_metadata_file: More metadata to match, from a Java properties file.
        min_age: Take only objects written at least this long ago, such as 30d.
        literal: Take * and ? as part of the name.
        roles: Use only workers that declare all of these as Dask resources.
        scheduler: Do the work on the Dask cluster with this scheduler, such as tcp://host:8786.
        send_credentials: Send your credentials and PGP key to the workers, which otherwise use their own.
        wait_for_workers: How long to wait while the cluster has no worker that can do the work.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def run(
    file: str | Path,
    *,
    dry_run: bool = False,
    abandon: bool = False,
    node: str | None = None,
    watch: float | str | timedelta | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    keep_runs: int = 200,
    function: str | None = None,
    with_options: Mapping[str, str] | Sequence[str] = (),
    schedule: str | None = None,
    timezone: str | None = None,
    listen: str | None = None,
    metrics_file: str | Path | None = None,
    history: str | Path | None = None,
) -> RunResult:
    """Run a pipeline file, after finishing its unfinished run. A mistake in the file raises UsageError at once.

    A failed node does not raise: the result holds it, and `raise_for_failure()` turns that into an error.

    Args:
        file: The pipeline's YAML file.
        dry_run: Show what each node would do, and change nothing.
        abandon: Give up the unfinished run, list what it leaves undone, and start no other.
        node: Run only this node.
        watch: Run again after each such wait, such as 5m, until stopped.
        set: Give one of the pipeline's params another value. Repeat for more.
        keep_runs: How many runs the history keeps; 0 records none.
        function: Run only this function.
        with_options: Give the function an option, as a node's `with` does. Repeat for more.
        schedule: Run at the times of this cron expression, such as '0 6 * * *', until stopped.
        timezone: The zone, such as Europe/Berlin, of the schedule, which is otherwise in UTC. In ingest with no
            schedule, or one that starts with CRON_TZ=ZONE, that of datetime values that name none.
        listen: Serve /metrics for Prometheus, and /healthz, at this address.
        metrics_file: Keep the same metrics in this file, for node_exporter's textfile collector.
        history: The folder of the run history. By default, one in the user's state folder.
    """


def check(
    file: str | Path,
    *,
    connect: bool = False,
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> CheckResult:
    """Find the mistakes in a pipeline file, or test the access to one bucket.

    What is wrong is in the result, and `raise_for_failure()` raises it.

    Args:
        file: The pipeline's YAML file, or a bucket such as gs://bucket/ to test by itself.
        connect: Also test the credentials and each node's permissions.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        set: Give one of the pipeline's params another value. Repeat for more.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def report(file: str | Path, output: str | Path | None = None, *, history: str | Path | None = None) -> ReportResult:
    """Write a pipeline's diagram and run history as one HTML page that needs no network.

    Args:
        file: The pipeline's YAML file.
        output: The page to write. By default NAME-report.html.
        history: The folder of the run history. By default, one in the user's state folder.
    """


@overload
def status(
    dest: str | Path | Location | Mapping[str, Any],
    *,
    check: bool = False,
    mode: Literal["last_unprocess", "all_unprocess", "all"] | None = None,
    include: Sequence[str] | str = (),
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    table: str | None = None,
    limit: int = 1000,
    kafka_config: str | Path | None = None,
    expect_every: float | str | timedelta | None = None,
    pick: Literal["last_modified", "name"] | None = None,
    min_age: float | str | timedelta = 0,
    exclude: Sequence[str] | str = (),
    accept_dropped_table: bool = False,
    dest_options: Mapping[str, str] | Sequence[str] = (),
    state: str | Path | Location | Mapping[str, Any] | None = None,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> StatusResult: ...
@overload
def status(
    source: str | Path | Location | Mapping[str, Any] | None,
    dest: str | Path | Location | Mapping[str, Any],
    *,
    check: bool = False,
    mode: Literal["last_unprocess", "all_unprocess", "all"] | None = None,
    include: Sequence[str] | str = (),
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    table: str | None = None,
    limit: int = 1000,
    kafka_config: str | Path | None = None,
    expect_every: float | str | timedelta | None = None,
    pick: Literal["last_modified", "name"] | None = None,
    min_age: float | str | timedelta = 0,
    exclude: Sequence[str] | str = (),
    accept_dropped_table: bool = False,
    dest_options: Mapping[str, str] | Sequence[str] = (),
    state: str | Path | Location | Mapping[str, Any] | None = None,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> StatusResult: ...
def status(  # type: ignore[misc]
    source: str | Path | Location | Mapping[str, Any] | None = None,
    dest: str | Path | Location | Mapping[str, Any] | None = None,
    *,
    check: bool = False,
    mode: Literal["last_unprocess", "all_unprocess", "all"] | None = None,
    include: Sequence[str] | str = (),
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    table: str | None = None,
    limit: int = 1000,
    kafka_config: str | Path | None = None,
    expect_every: float | str | timedelta | None = None,
    pick: Literal["last_modified", "name"] | None = None,
    min_age: float | str | timedelta = 0,
    exclude: Sequence[str] | str = (),
    accept_dropped_table: bool = False,
    dest_options: Mapping[str, str] | Sequence[str] = (),
    state: str | Path | Location | Mapping[str, Any] | None = None,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> StatusResult:
    """Show which files are loaded into `dest`, when and to where, which are pending, and which failed and why.

    Args:
        source: The source as given to ingest. By default, each that it has used.
        dest: The destination as given to ingest.
        check: Fail if a file has failed, a feed is overdue, or a table has lost loads.
        mode: last_unprocess loads the most recent match, all_unprocess every match not loaded yet, and all every
            match on every run. The default is all_unprocess, except that a pattern loads its most recent match and
            asks for a mode rather than pass a new file over.
        include: Take only these masks, relative to the source's folder. Repeat it, or separate masks with ;. A mask
            such as _*.csv takes names that are otherwise left out as not data, and ** takes them all.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        table: The table, as NAME or SCHEMA.NAME, if dest is a database.
        limit: The most files to list of each kind. The counts cover all.
        kafka_config: A file of librdkafka's settings, one KEY=VALUE a line, for TLS and SASL.
        expect_every: Fail if the newest delivery is older than this. 0 ends the expectation.
        pick: What makes a file more recent: its write time, or its name. The default is the write time, unless the
            numbers in the names contradict it.
        min_age: Leave files written less than this long ago for a later run.
        exclude: Leave out these masks, even if they are included.
        accept_dropped_table: If a database's table has been dropped, its files still count as loaded, and the next
            load makes a table without their rows.
        dest_options: The settings of a destination that another package adds.
        state: A folder for the ledger, in place of the destination.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def reset(
    dest: str | Path | Location | Mapping[str, Any],
    file: str | Path | Location | Mapping[str, Any] | None = None,
    *,
    all: bool = False,
    delete_rows: bool = False,
    yes: bool = False,
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    table: str | None = None,
    undone: bool = False,
    dest_options: Mapping[str, str] | Sequence[str] = (),
    state: str | Path | Location | Mapping[str, Any] | None = None,
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> ResetResult:
    """Forget that some files, or all, were loaded, so that the next ingest loads them again.

    Their rows stay where they are, unless `delete_rows` is given. Without `yes`, nothing is changed.

    Args:
        dest: The destination as given to ingest.
        file: The source file to forget, or a pattern.
        all: Forget every file.
        delete_rows: Also delete the rows whose _source_file names those files, in the same commit.
        yes: Do it. Without this, only show what would be forgotten.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        table: The table, as NAME or SCHEMA.NAME, if dest is a database.
        undone: Make the ledger agree with a table that was dropped, or has lost or regained loads.
        dest_options: The settings of a destination that another package adds.
        state: A folder for the ledger, in place of the destination.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def compact(
    dest: str | Path | Location | Mapping[str, Any],
    *,
    vacuum: float | str | timedelta | None = None,
    dry_run: bool = False,
    credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
    object_size: int | str = "128MB",
    connection: Connection | Mapping[str, Any] | None = None,
    impersonate: str | None = None,
    project: str | None = None,
    endpoint: str | None = None,
    billing_project: str | None = None,
    timeout: float | str | timedelta | None = None,
    retry_for: float | str | timedelta = "30s",
) -> CompactResult:
    """Join the small files of a Delta table, which changes no row. It is safe while loads run.

    Args:
        dest: The folder of a Delta table, in a bucket or on disk.
        vacuum: Also delete the data files that the table dropped longer ago than this, such as 7d.
        dry_run: Show what would be done, and change nothing.
        credentials: A credentials file. Without one, Application Default Credentials are used.
        object_size: Join files up to about this many stored bytes.
        connection: The connection that plain keys are in.
        impersonate: A service account to act as.
        project: The project's id. It completes a short account name in impersonate; objects need no project.
        endpoint: The address of the JSON API, for a private endpoint or an emulator.
        billing_project: The project that pays for requests to a requester-pays bucket.
        timeout: A deadline for the whole operation, such as 30s or 10m.
        retry_for: How long one failing request is retried.
    """


def manage_outbox(
    action: Literal["list", "flush", "drop", "show"] = "list",
    ids: Sequence[int] = (),
    *,
    outbox: str | Path | None = None,
    all: bool = False,
    refused: bool = False,
    limit: int = 100,
    credentials: str | Path | None = None,
    bucket: str | None = None,
    if_exists: Literal["error", "overwrite", "ignore", "version", "timestamp"] | None = None,
    drain_timeout: float | str | timedelta = "30s",
    timeout: float | str | timedelta | None = None,
    concurrency: int = 64,
) -> OutboxResult:
    """List, deliver, discard or show the writes that wait in an outbox. A failed delivery is in the result.

    Args:
        action: List the entries, deliver them, discard them, or print their content.
        ids: The entries to drop, show or apply --if-exists to, as the list numbers them.
        outbox: The outbox, if not the one in the user's state folder.
        all: With drop: discard every entry.
        refused: With drop: discard every refused entry.
        limit: The most entries listed. The totals cover all.
        credentials: With flush and --bucket: credentials to use in place of the recorded ones.
        bucket: With flush: deliver only the entries for this bucket.
        if_exists: With flush: the new rule for entries that were refused because their name is taken.
        drain_timeout: How long to wait, with nothing being delivered, before leaving writes in the outbox.
        timeout: With flush: stop after this long, even if writes are still being delivered.
        concurrency: The most uploads in progress at once.
    """


def login(
    client_file: str | Path,
    *,
    output: str | Path | None = None,
    scopes: Sequence[str] | str = ("https://www.googleapis.com/auth/devstorage.read_write",),
    services: Literal["pubsub", "bigquery"] | Sequence[Literal["pubsub", "bigquery"]] = (),
    overwrite: bool = False,
    browser: bool = True,
    port: int = 0,
    timeout: float | str | timedelta = "5m",
) -> LoginResult:
    """Sign in through a browser, and store the refresh token where only its owner can read it.

    Args:
        client_file: The OAuth client's JSON file, as Google's console gives it for a desktop app.
        output: Where to store the credentials. Default: ~/.config/bucketline/credentials.json.
        scopes: A scope to ask for; repeat for more. Default: devstorage.read_write.
        services: Another of Google's services to ask for, besides those scopes: pubsub, or bigquery.
        overwrite: Replace the file if it exists.
        browser: Open the sign-in page. Its address is printed either way.
        port: The port on 127.0.0.1 to return to; 0 takes a free one.
        timeout: How long to wait for the sign-in.
    """


def start_emulator(
    *,
    bucket: Sequence[str] | str,
    port: int = 0,
    latency: float | str | timedelta = 0,
    subscription: Mapping[str, str] | Sequence[str] = (),
    fault: Mapping[Literal["lose", "repeat", "delay", "reorder", "fail"], float] | Sequence[str] = (),
) -> Emulator:
    """Serve an in-memory GCS on this machine until its `close`. Give its `endpoint` to the other calls.

    Args:
        bucket: A bucket to create. Repeat for more.
        port: The port on 127.0.0.1; 0 takes a free one.
        latency: A delay added to every request, such as 25ms.
        subscription: A Pub/Sub subscription that gets a bucket's events, as in projects/P/subscriptions/S=drop, or
            those under a prefix, as in =drop/orders/. Repeat for more.
        fault: The chance, from 0 to 1, to lose, repeat, delay or reorder a notification, or to fail a request to
            Pub/Sub, as in lose=0.1. Repeat for more.
    """


class BatchSink(_BatchSink):
    """Collects records into batches, each of which reaches the outbox and then the bucket. Safe from several threads.

    The options are those of `bucketline write`. Use it in a `with` block, or call `close`."""

    def __init__(
        self,
        dest: str | Path | Location | Mapping[str, Any],
        *,
        batch_size: int = 100,
        flush_interval: float | str | timedelta = "1m",
        partition_by: Sequence[str] | str = (),
        credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
        batch_bytes: int | str = "32MB",
        output_format: Literal["jsonl", "jsonl.gz"] = "jsonl",
        object_prefix: str = "",
        concurrency: int = 64,
        intent: WriteIntent | Mapping[str, Any] | None = None,
        outbox: str | Path | None = None,
        outbox_limit: int | str = "1GB",
        drain_timeout: float | str | timedelta = "30s",
        keep_refused: bool = True,
        connection: Connection | Mapping[str, Any] | None = None,
        impersonate: str | None = None,
        project: str | None = None,
        endpoint: str | None = None,
        billing_project: str | None = None,
        timeout: float | str | timedelta | None = None,
        retry_for: float | str | timedelta = "30s",
    ) -> None:
        """Collects records into batches, each of which reaches the outbox and then the bucket. Safe from several
        threads.

        The options are those of `bucketline write`. Use it in a `with` block, or call `close`.

        Args:
            dest: The folder to write to: gs://bucket/folder/ or a local path.
            batch_size: Seal a batch at this many records.
            flush_interval: Seal a batch this long after its first record, even if the input is idle.
            partition_by: Sort records into Hive folders: by a field (country), by the year, month, day or hour of a
                time field (dt=created_at:day), or of the load time (dt=:day). Repeat it for more levels. A new
                BigQuery table takes one date or time field.
            credentials: A credentials file. Without one, Application Default Credentials are used.
            batch_bytes: Seal a batch before it grows past this size.
            output_format: The format of each batch.
            object_prefix: The start of each object's name, after the folder.
            concurrency: The most uploads in progress at once.
            intent: Fixes names and write ids, so that the same records are not written twice.
            outbox: The folder where writes wait for delivery. By default, in the user's state folder.
            outbox_limit: The outbox's size at which writing pauses.
            drain_timeout: How long to wait, with nothing being delivered, before leaving writes in the outbox.
            keep_refused: Keep a refused write in the outbox. Turn it off only if you will send it again.
            connection: The connection that plain keys are in.
            impersonate: A service account to act as.
            project: The project's id. It completes a short account name in impersonate; objects need no project.
            endpoint: The address of the JSON API, for a private endpoint or an emulator.
            billing_project: The project that pays for requests to a requester-pays bucket.
            timeout: A deadline for the whole operation, such as 30s or 10m.
            retry_for: How long one failing request is retried.
        """


class MessageSink(_MessageSink):
    """Names each object `[folder prefix/][object prefix]key[object suffix]`. Safe from several threads.

    The options are those of `bucketline write --key`. Use it in a `with` block, or call `close`."""

    def __init__(
        self,
        dest: str | Path | Location | Mapping[str, Any],
        *,
        key: str | None = None,
        credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
        body: str | None = None,
        folder_prefix: str = "",
        object_suffix: str = "",
        content_type: str = "application/octet-stream",
        if_exists: Literal["error", "overwrite", "ignore", "version", "timestamp"] = "error",
        create_subfolders: bool = False,
        object_prefix: str = "",
        concurrency: int = 64,
        intent: WriteIntent | Mapping[str, Any] | None = None,
        outbox: str | Path | None = None,
        outbox_limit: int | str = "1GB",
        drain_timeout: float | str | timedelta = "30s",
        keep_refused: bool = True,
        connection: Connection | Mapping[str, Any] | None = None,
        impersonate: str | None = None,
        project: str | None = None,
        endpoint: str | None = None,
        billing_project: str | None = None,
        timeout: float | str | timedelta | None = None,
        retry_for: float | str | timedelta = "30s",
    ) -> None:
        """Names each object `[folder prefix/][object prefix]key[object suffix]`. Safe from several threads.

        The options are those of `bucketline write --key`. Use it in a `with` block, or call `close`.

        Args:
            dest: The folder to write to: gs://bucket/folder/ or a local path.
            key: Write one object a message, named by this field.
            credentials: A credentials file. Without one, Application Default Credentials are used.
            body: Store only this field of each message.
            folder_prefix: A folder for the messages within DEST, with or without its slash.
            object_suffix: The end of each message's name, such as .json.
            content_type: The content type of each message.
            if_exists: What to do when a message's name is taken.
            create_subfolders: Also write an empty placeholder object for each folder of a message's name.
            object_prefix: The start of each object's name, after the folder.
            concurrency: The most uploads in progress at once.
            intent: Fixes names and write ids, so that the same records are not written twice.
            outbox: The folder where writes wait for delivery. By default, in the user's state folder.
            outbox_limit: The outbox's size at which writing pauses.
            drain_timeout: How long to wait, with nothing being delivered, before leaving writes in the outbox.
            keep_refused: Keep a refused write in the outbox. Turn it off only if you will send it again.
            connection: The connection that plain keys are in.
            impersonate: A service account to act as.
            project: The project's id. It completes a short account name in impersonate; objects need no project.
            endpoint: The address of the JSON API, for a private endpoint or an emulator.
            billing_project: The project that pays for requests to a requester-pays bucket.
            timeout: A deadline for the whole operation, such as 30s or 10m.
            retry_for: How long one failing request is retried.
        """


class Connection(_Connection):
    """A bucket or local folder, an optional prefix that no key can leave, and the way to reach it."""

    credentials: Credentials | str | Path | None

    def __init__(
        self,
        url: str | None = None,
        *,
        credentials: Credentials | Mapping[str, Any] | str | Path | None = None,
        bucket: str | None = None,
        prefix: str = "",
        discovery_limit: int = 10000,
        description: str | None = None,
        roles: Sequence[str] | str = (),
        impersonate: str | None = None,
        project: str | None = None,
        endpoint: str | None = None,
        billing_project: str | None = None,
        timeout: float | str | timedelta | None = None,
        retry_for: float | str | timedelta = "30s",
    ) -> None:
        """A bucket or local folder, an optional prefix that no key can leave, and the way to reach it.

        Args:
            url: gs://bucket/prefix/ or a local folder.
            credentials: A credentials file. Without one, Application Default Credentials are used.
            bucket: The bucket, in place of url.
            prefix: The folder that keys are relative to, with bucket.
            discovery_limit: The most objects that get and list look at.
            description: What the connection is for.
            roles: Ingest, copy and move with it only on a cluster's workers that have these roles.
            impersonate: A service account to act as.
            project: The project's id. It completes a short account name in impersonate; objects need no project.
            endpoint: The address of the JSON API, for a private endpoint or an emulator.
            billing_project: The project that pays for requests to a requester-pays bucket.
            timeout: A deadline for the whole operation, such as 30s or 10m.
            retry_for: How long one failing request is retried.
        """

    def at(self, key: str = "") -> Location:
        """A key, folder or pattern in this connection, to pass wherever a location is taken."""


class Location(_Location):
    """A key in a connection or a bucket. With neither, it is in the bucket of the call's other location."""

    connection: Connection | None

    def __init__(
        self,
        *,
        connection: Connection | Mapping[str, Any] | None = None,
        bucket: str | None = None,
        key: str = "",
        literal: bool = False,
    ) -> None:
        """A key in a connection or a bucket. With neither, it is in the bucket of the call's other location.

        Args:
            connection: The connection that the key is in.
            bucket: The bucket, in place of a connection.
            key: An object's name, a folder ending in /, or a pattern.
            literal: Take * and ? in the key as part of the name.
        """


class Credentials(_Credentials):
    """One way to authenticate, and optionally an account to impersonate. With no way, the default credentials.

    A plain path stands for `key_file`, and the contents of such a file for `key_json`."""

    def __init__(
        self,
        *,
        key_file: str | Path | None = None,
        key_json: str | SecretStr | Mapping[str, Any] | None = None,
        client_email: str | None = None,
        private_key: str | SecretStr | None = None,
        project_id: str | None = None,
        access_token: str | SecretStr | None = None,
        client_id: str | None = None,
        client_secret: str | SecretStr | None = None,
        refresh_token: str | SecretStr | None = None,
        scopes: Sequence[str] | str = (),
        token_uri: str | None = None,
        impersonate: str | None = None,
        delegates: Sequence[str] = (),
    ) -> None:
        """One way to authenticate, and optionally an account to impersonate. With no way, the default credentials.

        A plain path stands for `key_file`, and the contents of such a file for `key_json`.

        Args:
            key_file: A service-account key, a file stored by login, or another Google credentials file.
            key_json: The contents of such a file.
            client_email: A service account's address, with private_key.
            private_key: Its PEM key. Newlines may be real, CRLF or written \\n.
            project_id: The project that the service account belongs to.
            access_token: An OAuth access token. It cannot be refreshed.
            client_id: An OAuth 2.0 client's id.
            client_secret: That client's secret.
            refresh_token: A refresh token issued to that client.
            scopes: The OAuth scopes to ask for, such as devstorage.read_only.
            token_uri: The token endpoint, if it is not Google's.
            impersonate: A service account to act as.
            delegates: The accounts through which impersonation passes, in order.
        """


_HOMES = {
    "BadRow": "bucketline.core.errors:BadRow",
    "BatchSink": "bucketline.sinks.batch:BatchSink bucketline.sinks.options:BatchSinkOptions",
    "BucketlineError": "bucketline.core.errors:BucketlineError",
    "CheckResult": "bucketline.pipeline.check.check:CheckResult",
    "CompactResult": "bucketline.ingestion.compact:CompactResult",
    "ComposeResult": "bucketline.objects.compose:ComposeResult",
    "Connection": "bucketline.storage.connection:Connection",
    "CopyResult": "bucketline.objects.relocate:CopyResult",
    "Credentials": "bucketline.storage.credentials:Credentials",
    "DeleteResult": "bucketline.objects.delete:DeleteResult",
    "Emulator": "bucketline.emulator.emulator:Emulator",
    "Failure": "bucketline.core.results:Failure",
    "FieldSpec": "bucketline.transforms.field_spec:FieldSpec",
    "FileResult": "bucketline.extract.results:FileResult",
    "Finding": "bucketline.pipeline.check.check:Finding",
    "GetResult": "bucketline.objects.get:GetResult",
    "IngestResult": "bucketline.ingestion.results:IngestResult",
    "InspectResult": "bucketline.ingestion.inspect:InspectResult",
    "InspectedField": "bucketline.ingestion.inspect:InspectedField",
    "ListResult": "bucketline.objects.listing:ListResult",
    "ListedObject": "bucketline.objects.listing:ListedObject",
    "LoadedFileResult": "bucketline.ingestion.history:LoadedFileResult",
    "Location": "bucketline.storage.connection:Location",
    "LoginResult": "bucketline.storage.gcs.login:LoginResult",
    "MessageSink": "bucketline.sinks.message:MessageSink bucketline.sinks.options:MessageSinkOptions",
    "MissingFile": "bucketline.ingestion.missing_files:MissingFile",
    "MoveResult": "bucketline.objects.relocate:MoveResult",
    "MoveTo": "bucketline.ingestion.options:MoveTo",
    "ObjectFailure": "bucketline.objects.bulk:ObjectFailure",
    "ObjectMetadata": "bucketline.objects.matching:ObjectMetadata",
    "ObjectResult": "bucketline.ingestion.results:ObjectResult",
    "OutboxEntry": "bucketline.outbox.manage:OutboxEntry",
    "OutboxResult": "bucketline.outbox.manage:OutboxResult",
    "PartitionResult": "bucketline.ingestion.results:PartitionResult",
    "PluginFormat": "bucketline.formats.registry:PluginFormat",
    "PutResult": "bucketline.objects.put:PutResult",
    "Records": "bucketline.ingestion.records:Records",
    "ReportResult": "bucketline.pipeline.report.page:ReportResult",
    "ResetResult": "bucketline.ingestion.status:ResetResult",
    "RivalReading": "bucketline.ingestion.inspect:RivalReading",
    "RunResult": "bucketline.pipeline.run.results:RunResult",
    "SecretStr": "pydantic.types:SecretStr",
    "SignResult": "bucketline.objects.sign:SignResult",
    "StatResult": "bucketline.objects.stat:StatResult",
    "StatusResult": "bucketline.ingestion.status:StatusResult",
    "UsageError": "bucketline.core.errors:UsageError",
    "WriteIntent": "bucketline.storage.if_exists:WriteIntent",
    "WriteResult": "bucketline.sinks.sink:WriteResult",
    "check": "bucketline.pipeline.check.check:check",
    "compact": "bucketline.ingestion.compact:compact",
    "compose": "bucketline.objects.compose:compose",
    "copy": "bucketline.objects.relocate:copy",
    "delete": "bucketline.objects.delete:delete",
    "get": "bucketline.objects.get:get",
    "ingest": "bucketline.ingestion.ingest:ingest",
    "inspect": "bucketline.ingestion.inspect:inspect",
    "list": "bucketline.objects.listing:list_objects",
    "login": "bucketline.storage.gcs.login:login",
    "manage_outbox": "bucketline.outbox.manage:manage_outbox",
    "move": "bucketline.objects.relocate:move",
    "put": "bucketline.objects.put:put",
    "read": "bucketline.ingestion.read:read",
    "report": "bucketline.pipeline.report.page:report",
    "reset": "bucketline.ingestion.status:reset",
    "run": "bucketline.pipeline.run.run:run",
    "sign": "bucketline.objects.sign:sign",
    "start_emulator": "bucketline.emulation:start_emulator",
    "stat": "bucketline.objects.stat:stat",
    "status": "bucketline.ingestion.status:status",
    "write": "bucketline.sinks.write:write",
}
if not TYPE_CHECKING:
    __getattr__ = on_first_use(globals(), _HOMES)
