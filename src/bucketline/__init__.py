"""Google Cloud Storage pipelines that load every file exactly once and never change a value."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bucketline.core import errors
    from bucketline.core.errors import BucketlineError, UsageError
    from bucketline.ingestion.ingest import ingest
    from bucketline.ingestion.inspect import inspect
    from bucketline.ingestion.read import read
    from bucketline.ingestion.status import reset, status
    from bucketline.objects.compose import compose
    from bucketline.objects.delete import delete
    from bucketline.objects.get import get
    from bucketline.objects.listing import list_objects as list
    from bucketline.objects.put import put
    from bucketline.objects.relocate import copy, move
    from bucketline.objects.sign import sign
    from bucketline.pipeline.check.check import check
    from bucketline.pipeline.report.page import report
    from bucketline.pipeline.run.run import run
    from bucketline.sinks.batch import BatchSink
    from bucketline.sinks.message import MessageSink
    from bucketline.storage.connection import Connection, Location
    from bucketline.storage.credentials import Credentials

__all__ = [
    "BatchSink",
    "BucketlineError",
    "Connection",
    "Credentials",
    "Location",
    "MessageSink",
    "UsageError",
    "check",
    "compose",
    "copy",
    "delete",
    "errors",
    "get",
    "ingest",
    "inspect",
    "list",
    "move",
    "put",
    "read",
    "report",
    "reset",
    "run",
    "sign",
    "status",
]

# Each name is imported on first use, because pyarrow and Google's client are slow to load.
_HOMES = {
    "BatchSink": "sinks.batch:BatchSink",
    "BucketlineError": "core.errors:BucketlineError",
    "Connection": "storage.connection:Connection",
    "Credentials": "storage.credentials:Credentials",
    "Location": "storage.connection:Location",
    "MessageSink": "sinks.message:MessageSink",
    "UsageError": "core.errors:UsageError",
    "check": "pipeline.check.check:check",
    "compose": "objects.compose:compose",
    "copy": "objects.relocate:copy",
    "delete": "objects.delete:delete",
    "errors": "core.errors:",
    "get": "objects.get:get",
    "ingest": "ingestion.ingest:ingest",
    "inspect": "ingestion.inspect:inspect",
    "list": "objects.listing:list_objects",
    "move": "objects.relocate:move",
    "put": "objects.put:put",
    "read": "ingestion.read:read",
    "report": "pipeline.report.page:report",
    "reset": "ingestion.status:reset",
    "run": "pipeline.run.run:run",
    "sign": "objects.sign:sign",
    "status": "ingestion.status:status",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'bucketline' has no attribute {name!r}")
        module, _, attribute = _HOMES[name].partition(":")
        home = import_module(f"bucketline.{module}")
        return getattr(home, attribute) if attribute else home

    def __dir__():
        return __all__
