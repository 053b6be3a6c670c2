"""Ingest into a bucket or a local folder, whose outputs the oracle decodes as they appear."""

import random
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.ingest import Ingest
from tests.faults.job import Finding, is_write
from tests.faults.processes import Launch, Process
from tests.faults.records import Census, Version, decode
from tests.faults.world import LOCAL, Change, World, is_data, is_local, location


@cache
def _append_words() -> list[str]:
    """Older versions always append to a folder, and refuse to be told so."""
    words = ["--write", "append"]
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").mkdir()
        process = Process(Launch(["ingest", "in/", "out/", *words], folder, folder, "http://127.0.0.1:0"))
        process.ends_within(60)
        process.reap()
    return [] if process.code == 2 else words


class IngestToLake(Ingest):
    def __init__(self, world: World, chance: random.Random, folder: Path) -> None:
        local = chance.choice(("source", "output", "both", "both")) if "local-folders" in world.conditions else None
        super().__init__(world, chance, folder, only_output_is_local=local == "output")
        if "moved-project" in world.conditions and not local:
            local = chance.choice(("source", "both", "both"))
        home = LOCAL if local in ("output", "both") or "full-disk" in world.conditions else "lake/"
        self._output = f"{home}out/"
        self._format = chance.choice(("jsonl", "jsonl", "jsonl.gz", "parquet", "parquet"))
        self._splitting = chance.choice(([], [], ["--batch-size", "7"], ["--partition-by", "shard"]))
        if self.supplier.has_large_files and "--batch-size" in self._splitting:
            self._splitting = ["--batch-size", "70"]
        state = chance.choice((None, None, f"{home}state/", "books/state/"))
        self._state = f"{state or self._output}_bucketline/"
        self.words = [location(self._output), *self.words, "--output-format", self._format, *self._splitting]
        self.words += ["--state", location(state)] if state else []
        self.words += _append_words() if self.mode == "all_unprocess" and not self.after else []
        self.plant_bystanders(f"{self._output}README", f"{home}out2/a.jsonl")
        self.uses_project |= home == LOCAL
        self.uses_disk = self.supplier.has_large_files or home == LOCAL
        self.requests = 14 if self._splitting else 9
        places = (self._output, self._output, self._output, self._state, self.after or "")
        self.targets = tuple(path.partition("/")[0] for path in places if "/" in path and not is_local(path))
        if state == "books/state/" and home == "lake/" and self.after != "lake/done/":
            self.creates_only_in = "lake"
        self._census = Census(self.versions)
        self._counted = 0
        self._whole_at: dict[str, int] = {}

    def allows(self, change: Change) -> bool:
        if change.path.startswith(self._state):
            return is_write(change) or (change.new is None and not change.path.startswith(f"{self._state}log/"))
        return is_write(change) if is_data(change.path, self._output) else super().allows(change)

    def census(self) -> Census:
        """Goes through the history, so that every moment at which a consumer could have looked is examined."""
        history, census = self.world.history[:], self._census
        for place, change in enumerate(history[self._counted :], self._counted):
            if change.new is not None and not change.planted and is_data(change.path, self._output):
                self._count(change.path, change.new, place)
        self._counted = len(history)
        return census

    def _count(self, path: str, data: bytes, place: int) -> None:
        census = self._census
        try:
            rows = decode(path, data)
        except (ValueError, OSError, EOFError) as error:
            census.findings.append(Finding("changed", f"{path} cannot be read: {error}"))
            return
        census.add(rows, numbers=None if self._format == "parquet" else self.extension == ".ndjson")
        for version in self.versions.values():
            fewest, most = census.copies(version)
            if fewest:
                self._whole_at.setdefault(version.label, place)
            if fewest != most and not self._splitting:
                census.findings.append(Finding("partial", f"{version.path} ({version.label}) once {path} appeared"))

    def is_settled(self) -> bool:
        """A file that is spread over several objects is whole only when its load is."""
        return not any(path.startswith(f"{self._state}staged/") for path in list(self.world.live))

    def was_loaded(self, version: Version, census: Census, *, before: int) -> bool:
        return self._whole_at.get(version.label, before) < before
