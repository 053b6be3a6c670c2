"""Reads the bytes of a file as a user would, for the tests of XML, XLSX, Parquet and Avro."""

import io
import json
from dataclasses import dataclass

import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, settings

from bucketline.core.errors import BadData, Unavailable
from bucketline.extract.options import ReadingOptions
from bucketline.extract.reader import Reader
from bucketline.formats.base import Findings
from bucketline.formats.parquet.writer import ParquetEncoder
from bucketline.records.bad_rows import refuse
from bucketline.records.schema import SchemaInference

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=[*HealthCheck])


@dataclass
class Result:
    batches: list
    findings: Findings

    @property
    def lines(self):
        return [line.decode() for batch in self.batches for line in bytes(batch.to_ndjson()).splitlines()]

    @property
    def records(self):
        return [json.loads(line) for line in self.lines]

    @property
    def rows(self):
        return [row for batch in self.batches for row in batch.rows]

    @property
    def notes(self):
        return " ".join(self.findings.notes)

    def as_parquet(self):
        """The table that a load with Parquet output would leave."""
        inference = SchemaInference()
        batches = [inference.observe(batch, refuse) for batch in self.batches]
        plan, file = inference.plan(), io.BytesIO()
        encoder = ParquetEncoder(file)
        for batch in batches:
            encoder.write(plan.convert(batch))
        encoder.close()
        return pq.read_table(io.BytesIO(file.getvalue()))


def stream(data, findings=None, *, name="file", on_bad_row=None, **options):
    file = io.BytesIO(data.encode() if isinstance(data, str) else data) if isinstance(data, str | bytes) else data
    with Reader(ReadingOptions.parse(options)) as reader:
        yield from reader.read(file, name, findings=findings, on_bad_row=on_bad_row)


def read(data, **options):
    findings = Findings()
    return Result([*stream(data, findings, **options)], findings)


def refusal(data, **options):
    with pytest.raises(BadData) as raised:
        read(data, **options)
    return str(raised.value)


class Dropped(io.BytesIO):
    """A download that fails just before its end."""

    def read(self, size=-1):
        left = len(self.getbuffer()) - 10 - self.tell()
        if not left:
            raise Unavailable("The connection dropped.")
        return super().read(min(size, left))
