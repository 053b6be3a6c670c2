import json
import os
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import bucketline
from tests.support import records_in

START = datetime(2026, 1, 1, tzinfo=UTC)


def day(number):
    return START + timedelta(days=number)


def table(*ids):
    return "id,note\n" + "".join(f"{each},x\n" for each in ids)


def large_table(name, rows=6000):
    """Too large to be fetched whole or to share an output."""
    return "id,note\n" + "".join(f"{name}{row},{'x' * 1000}\n" for row in range(rows))


def ingest(source="gs://drop/in/", dest="gs://lake/out/", **options):
    return bucketline.ingest(source, dest, **{"retry_for": 2, **options})


def ids(gcs, bucket="lake", prefix="out/"):
    return sorted(record["id"] for record in records_in(gcs, bucket, prefix))


def staged(gcs, bucket="lake"):
    return [name for name in gcs.names(bucket) if "/staged/" in name]


def downloads(gcs):
    return [call.name for call in gcs.calls if call.operation == "download" and call.bucket == "drop"]


def local_ids(folder):
    outputs = Path(folder).rglob("*.jsonl")
    return sorted(json.loads(line)["id"] for path in outputs for line in path.read_text().splitlines())


def advised(message, command):
    """The words of the command that a message ends a sentence with, ready for `cli`."""
    return [command, *shlex.split(re.search(rf"bucketline {command} (.+)$", message, re.MULTILINE)[1])]


def deliver(path, content, written=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    if written:
        os.utime(path, (written.timestamp(),) * 2)
    return path
