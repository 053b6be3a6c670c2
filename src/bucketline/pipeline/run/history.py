"""The record of past runs: one small file a run, with counts, names and errors but never a result's data."""

import hashlib
import re
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs
from pydantic import ValidationError

from bucketline.core.disk import make_folder, write_durably
from bucketline.core.errors import StateError
from bucketline.core.results import Failure, Result, Timestamp, to_json
from bucketline.pipeline.config.model import Pipeline

FORMAT = 1

_ENTRY = re.compile(r"\d{8}T\d{12}Z-[0-9a-f]+\.json")

NodeStatus = Literal["succeeded", "failed", "skipped", "queued", "held", "planned", "not_run"]
RunStatus = Literal["succeeded", "failed", "queued", "stopped", "unfinished"]


class FileRecord(Result):
    location: str
    records: int | None = None
    error: str | None = None


class NodeRecord(Result):
    id: str
    method: str
    status: NodeStatus
    duration_ms: int = 0
    retries: int = 0
    records: int | None = None
    summary: str | None = None
    error: Failure | None = None
    files: list[FileRecord] = []  # noqa: RUF012 (pydantic copies it)
    more_files: int = 0


class RunRecord(Result):
    format: int = FORMAT
    id: str
    started: Timestamp
    status: RunStatus
    duration_ms: int = 0
    nodes: list[NodeRecord] = []  # noqa: RUF012 (pydantic copies it)

    @property
    def records(self) -> int:
        """Records that were loaded or written. Those that were only read would count twice."""
        return sum(node.records or 0 for node in self.nodes if node.method != "read")


class History:
    def __init__(self, pipeline: Pipeline, folder: Path | None) -> None:
        name = re.sub(r"[^\w.-]", "_", pipeline.name)[:80]
        # Unrelated files can share a name, so the default folder is also told apart by the file's path.
        digest = hashlib.sha256(bytes(pipeline.file.resolve())).hexdigest()[:12]
        usual = platformdirs.user_state_path("bucketline") / "runs" / f"{name}-{digest}"
        self.folder = usual if folder is None else folder / name

    def save(self, run: RunRecord, *, keep: int) -> None:
        """Add or replace a run, and forget the oldest beyond `keep`."""
        make_folder(self.folder, 0o700)
        write_durably(self.folder / f"{run.started:%Y%m%dT%H%M%S%f}Z-{run.id}.json", to_json(run.to_dict()), 0o600)
        for entry in self._entries()[:-keep]:
            _refuse_newer(entry)
            entry.unlink(missing_ok=True)

    def runs(self) -> list[RunRecord]:
        """Oldest first."""
        return [run for entry in self._entries() if (run := _read(entry))]

    def _entries(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("*.json") if _ENTRY.fullmatch(path.name))


class _Versioned(msgspec.Struct):
    format: int


def _refuse_newer(entry: Path) -> None:
    try:
        version = msgspec.json.decode(entry.read_bytes(), type=_Versioned).format
    except (FileNotFoundError, msgspec.DecodeError):
        return
    if version > FORMAT:
        raise StateError(f"{entry} has format {version}, and this version reads up to {FORMAT}. Upgrade bucketline.")


def _read(entry: Path) -> RunRecord | None:
    _refuse_newer(entry)
    try:
        return RunRecord.model_validate_json(entry.read_bytes())
    except FileNotFoundError:  # A run has just forgotten it.
        return None
    except ValidationError:
        raise StateError(f"{entry} is damaged. Delete it; only that run's record is lost.") from None
