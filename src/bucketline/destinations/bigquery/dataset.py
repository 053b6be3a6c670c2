"""The tables and jobs of a dataset, through Google's client. Any request may be repeated without harm."""

import io
import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar

from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from bucketline.core import deadline
from bucketline.core.errors import (
    AlreadyExists,
    BucketlineError,
    InvalidRequest,
    LimitExceeded,
    NotFound,
    PreconditionFailed,
    Unavailable,
)
from bucketline.core.retry import backoff, retrying
from bucketline.destinations.base import Usage
from bucketline.destinations.bigquery.options import DatasetName
from bucketline.storage.access import Access
from bucketline.storage.gcs.client import connect
from bucketline.storage.gcs.network import HttpError
from bucketline.storage.gcs.services import BIGQUERY
from bucketline.storage.gcs.transport import Transport

T = TypeVar("T")

PAGE_ROWS = 10_000

_PASSING = ("backendError", "internalError", "jobBackendError", "jobInternalError")
_TOO_FAST = ("rateLimitExceeded", "jobRateLimitExceeded")
# BigQuery gives a conflict the same reason as a syntax error, so only its words tell them apart.
_CONFLICT = re.compile(r"concurrent update|serialize access|Too many DML statements outstanding")


class Collision(Unavailable):
    """A job was aborted for another one that changes the same table."""


class InvalidUpload(InvalidRequest):
    """A load job failed for the rows that it was sent."""


class _JobFault(Unavailable):
    """A job ended without effect, for a reason that passes."""


def quote(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


@lru_cache(maxsize=32)
def _client_for(project: str, transport: Transport) -> bigquery.Client:
    # The transport authorises, so the client must not look for credentials of its own.
    return bigquery.Client(
        project, AnonymousCredentials(), transport, client_options={"api_endpoint": transport.endpoint}
    )


class Dataset:
    def __init__(self, name: DatasetName, access: Access) -> None:
        """Raises NotFound if there is no such dataset."""
        self.name = name
        self.usage = Usage()
        self._access = access
        self._reference = bigquery.DatasetReference(name.project, name.dataset)
        self.endpoint = connect(access, BIGQUERY).endpoint
        self.is_emulated = self.endpoint.startswith("http://")
        try:
            found = self._call("read the dataset", lambda: self._client.get_dataset(self._reference, retry=None))
        except NotFound:
            raise NotFound(
                f"The dataset {name} does not exist at {self.endpoint}. Correct the name, or create it: "
                f"bq mk --dataset --location LOCATION {name.project}:{name.dataset}"
            ) from None
        self._location = found.location
        self._ignores_case = bool(found.is_case_insensitive)

    @property
    def _client(self) -> bigquery.Client:
        """Found again for each request, so that a watch takes up a rotated key."""
        return _client_for(self.name.project, connect(self._access, BIGQUERY))

    def identity(self, table: str) -> str:
        """The same for every spelling that means this table."""
        return table.lower() if self._ignores_case else table

    def sql_name(self, table: str) -> str:
        return ".".join(map(quote, (self.name.project, self.name.dataset, table)))

    def table(self, name: str) -> bigquery.Table | None:
        with suppress(NotFound):
            return self._call(f"read {name}", lambda: self._client.get_table(self._reference.table(name), retry=None))
        return None

    def first_row(self, name: str, schema: Sequence[bigquery.SchemaField]) -> Any:
        """None if there is no such table. It runs no query, and so is free."""
        table = self._reference.table(name)
        with suppress(NotFound):
            return self._call(
                f"read {name}",
                lambda: next(iter(self._client.list_rows(table, schema, max_results=1, retry=None)), None),
            )
        return None

    def create(self, name: str, schema: Sequence[bigquery.SchemaField], **properties: Any) -> None:
        """Unless it exists."""
        table = bigquery.Table(self._reference.table(name), schema)
        for key, value in properties.items():
            setattr(table, key, value)
        with self.creating(name):
            self._call(f"create {name}", lambda: self._client.create_table(table, retry=None))

    @contextmanager
    def creating(self, name: str) -> Iterator[None]:
        """Losing a race to create this table is no failure, in whatever words it is reported."""
        try:
            yield
        except (AlreadyExists, InvalidRequest):
            if not self.table(name):
                raise

    def update(self, table: bigquery.Table, **properties: Any) -> None:
        """It does nothing if the table has changed since it was read, so read it again."""
        for key, value in properties.items():
            setattr(table, key, value)
        with suppress(PreconditionFailed):
            self._call(f"change {table.table_id}", lambda: self._client.update_table(table, [*properties], retry=None))

    def delete(self, name: str) -> None:
        with suppress(NotFound):
            self._call(f"delete {name}", lambda: self._client.delete_table(self._reference.table(name), retry=None))

    def upload(self, name: str, parquet: io.IOBase) -> None:
        """Append a file's rows to a table, once."""
        config = bigquery.LoadJobConfig(
            source_format="PARQUET", write_disposition="WRITE_APPEND", create_disposition="CREATE_NEVER"
        )

        def start(job_id: str) -> Any:
            return self._client.load_table_from_file(
                parquet, self._reference.table(name), rewind=True, num_retries=0, job_id=job_id,
                location=self._location, job_config=config,
            )  # fmt: skip

        self._job("upload rows", start)

    def execute(self, purpose: str, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """Run a statement or a script to its end. One that fails for a passing reason is run again."""
        config = bigquery.QueryJobConfig(query_parameters=list(parameters), use_query_cache=False)

        def start(job_id: str) -> Any:
            return self._client.query(sql, config, job_id, location=self._location, retry=None, job_retry=None)

        return self._job(purpose, start)

    def query(self, purpose: str, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        job = self.execute(purpose, sql, parameters)
        return self._call(purpose, lambda: [row.values() for row in job.result(retry=None, job_retry=None)])

    def pages(self, purpose: str, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        """For a result that may not fit in memory."""
        job, done = self.execute(purpose, sql), 0

        def page() -> list[tuple[Any, ...]]:
            # Given a `page_size`, the client would keep the first page, and answer every later call with it.
            rows = job.result(start_index=done, max_results=PAGE_ROWS, retry=None, job_retry=None)
            return [row.values() for row in rows]

        while rows := self._call(purpose, page):
            yield rows
            done += len(rows)

    def _job(self, purpose: str, start: Callable[[str], Any]) -> Any:
        """A failed job has used up its id. Another is begun only once it is known to have failed.

        So an attempt raises only for that, and returns the errors that must not be retried.
        """

        def attempt() -> Any:
            try:
                job = self._finished(purpose, start)
            except Unavailable as outage:
                return outage
            if not (failure := job.error_result):
                return job
            error = self._job_error(f"Cannot {purpose} in {self.name}", job, failure)
            if isinstance(error, _JobFault):
                raise error
            return error

        outcome = retrying(attempt, seconds=self._access.retry_for)
        if isinstance(outcome, BucketlineError):
            raise outcome
        return outcome

    def _finished(self, purpose: str, start: Callable[[str], Any]) -> Any:
        job_id, job = f"bucketline_{uuid.uuid4().hex}", None
        self.usage.job_ids.append(job_id)
        with suppress(AlreadyExists):  # An earlier attempt began it, and the reply was lost.
            job = self._call(purpose, lambda: start(job_id))
        for waits in count():
            if job and job.state == "DONE":
                break
            deadline.sleep(backoff(waits, 0.1, 2))
            job = self._call(purpose, lambda: self._client.get_job(job_id, location=self._location, retry=None))
        self.usage.bytes_billed += getattr(job, "total_bytes_billed", None) or 0
        return job

    def _call(self, purpose: str, request: Callable[[], T]) -> T:
        attempted = f"Cannot {purpose} in {self.name}"

        def attempt() -> T:
            try:
                return request()
            except HttpError as refusal:
                raise self._explain(attempted, refusal) from None
            except Unavailable as fault:
                raise Unavailable(f"{attempted}: {fault}") from None

        return retrying(attempt, seconds=self._access.retry_for)

    def _job_error(self, attempted: str, job: Any, failure: dict[str, str]) -> BucketlineError:
        reason, message = failure.get("reason"), " ".join(failure.get("message", "").split()).rstrip(".")
        said = f"{attempted}: the job {job.job_id} failed ({message[:500]})."
        if _CONFLICT.search(message):
            return Collision(said)
        if reason in (*_PASSING, *_TOO_FAST):
            return _JobFault(said)
        if reason in ("accessDenied", "quotaExceeded", "billingNotEnabled"):
            body = json.dumps({"error": {"message": message, "errors": [failure]}})
            return self._explain(attempted, HttpError(403, body.encode()))
        if reason == "invalid" and job.job_type == "load":
            return InvalidUpload(said)
        return (NotFound if reason == "notFound" else InvalidRequest)(said)

    def _explain(self, attempted: str, refusal: HttpError) -> BucketlineError:
        said = f"{attempted}: BigQuery answered {refusal}."
        if refusal.status in (409, 412):
            return (AlreadyExists if refusal.status == 409 else PreconditionFailed)(said)
        if refusal.reason in _TOO_FAST:
            return Unavailable(said)
        if refusal.reason == "quotaExceeded":
            return LimitExceeded(f"{said} Run again once the quota has refilled, or have it raised.")
        if refusal.reason == "billingNotEnabled":
            return InvalidRequest(f"{said} Enable billing for the project, since its sandbox takes no transactions.")
        grant = f"roles/bigquery.dataEditor on the dataset {self.name.project}:{self.name.dataset}"
        if "bigquery.jobs." in refusal.detail:
            grant = f"roles/bigquery.jobUser on the project {self.name.project}"
        return BIGQUERY.explain(attempted, refusal, grant)
