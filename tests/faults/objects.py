"""`mv`, `cp` and `compose`, over objects that keep changing."""

import random
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bucketline.emulator.faults import Call
from tests.faults.job import IF_EXISTS, PAST_AN_OPEN_FILE, Finding, Job, is_name_for, is_write
from tests.faults.processes import KILLED, Launch, Process
from tests.faults.world import LOCAL, Change, World, is_local, location

ODD_NAMES = ("plain", "with space", "50%25+more#1", "deep/er", "Zoë")


class ObjectJob(Job):
    sources = "drop/in/"

    def __init__(self, world: World, chance: random.Random, folder: Path) -> None:
        super().__init__(world, chance, folder)
        self.if_exists = chance.choice(IF_EXISTS)
        self.origins: dict[bytes, str] = {}
        """The path of each content that a source has had. No two are alike."""
        self.latest: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def deliver(self, path: str) -> None:
        with self._lock:
            data = f"{len(self.origins)} {self.chance.randbytes(self.chance.randint(8, 200)).hex()}\n".encode()
            self.origins[data], self.latest[path] = path, data
            self.world.plant(path, data)


class Move(ObjectJob):
    def __init__(self, world: World, chance: random.Random, folder: Path) -> None:
        super().__init__(world, chance, folder)
        conditions = world.conditions
        # Only within a bucket is a move one request.
        self._dest = "drop/moved/" if "late-412" in conditions else chance.choice(("drop/moved/", "lake/moved/"))
        local = chance.choice(("source", "dest", "both")) if "local-folders" in conditions else None
        if local in ("source", "both") or "slow-writers" in conditions:
            self.sources = f"{LOCAL}in/"
        if local in ("dest", "both"):
            self._dest = f"{LOCAL}moved/"
        self.uses_project = is_local(self.sources) or is_local(self._dest)
        self.targets = () if is_local(self._dest) else (self._dest.partition("/")[0],)
        self.creates_only_in = "lake" if self._dest.startswith("lake/") else None
        self.must_compare = True
        self._verb = "mv"
        self._edits = Counter[bytes]()
        """How often a copy of each content has been edited."""
        self._at_launch: dict[str, bytes] = {}
        self._left_behind: list[Finding] = []
        self.plant_bystanders(f"{self.sources}left.txt", f"{self.sources[:-1]}2/other.bin", f"{self._dest}resident.bin")
        for _ in range(3):
            self.produce()

    def produce(self) -> None:
        for _ in range(self.chance.randint(1, 3)):
            path = f"{self.sources}{self.chance.choice(ODD_NAMES)}-{self.chance.randrange(6)}.bin"
            if path not in self.latest and self.chance.random() < 0.2:
                self.plant_bystanders(self._target(path))
            self.deliver(path)

    def overwrite_source(self, call: Call) -> None:
        self.deliver(f"{call.bucket}/{call.name}")

    def launch(self, disk: Path, *, calm: bool) -> Launch:
        locations = location(self.sources), location(self._dest)
        self._at_launch = dict(self.latest)
        return self.command(disk, self._verb, *locations, "--include", "**/*.bin", "--if-exists", self.if_exists)

    @contextmanager
    def faulty_round(self) -> Iterator[None]:
        """Only `cp` comes before an edit, so no delete that rests on the unedited copy can be on its way."""
        copies = "edited-targets" in self.world.conditions and (not self.finished or self.chance.random() < 0.3)
        self._verb = "cp" if copies else "mv"
        if not copies and "slow-writers" in self.world.conditions and self.chance.random() < 0.7:
            path = f"{self.sources}slow-{len(self.finished)}.bin"
            with self.world.holding_open(path, b"the start"), self.counting_runs(PAST_AN_OPEN_FILE):
                yield
            self.deliver(path)
        else:
            yield
        self._verb = "mv"
        for path, data in self.world.written(self._dest) if copies else ():
            source = self.world.live.get(self.origins.get(data, ""))
            if self.world.live[path] == data == source and self.chance.random() < 0.6:
                edited = self.chance.choice((data[:-2] + b"!\n", data + b"edited\n"))
                self.world.plant(path, edited, keep_metadata=True)
                self._edits[data] += 1
                self.world.hits["targets edited, with their metadata kept"] += 1

    def end(self, processes: list[Process]) -> None:
        super().end(processes)
        succeeded, live = any(process.code == 0 for process in processes), self.world.live
        there = {data for path, data in live.items() if path.startswith(self._dest)}
        self._left_behind += [
            Finding("lost", f"{self._verb} exited with 0, and {path} has no copy")
            for path, data in self._at_launch.items()
            if succeeded and live.get(path) == data and data not in there and not self._is_blocked(path)
        ]

    def _target(self, path: str) -> str:
        return self._dest + path.removeprefix(self.sources)

    def _is_blocked(self, path: str) -> bool:
        holder = self.world.live.get(self._target(path))
        if self.if_exists == "ignore" and "late-412" in self.world.conditions:
            return holder is not None  # A move's copy has no write id, so it may be another's.
        return self.if_exists in ("error", "ignore") and holder not in (None, self.latest[path])

    def expected_code(self) -> int:
        return int(self.if_exists == "error" and any(map(self._is_blocked, self.latest)))

    def allows(self, change: Change) -> bool:
        if change.path in self.latest:
            return change.new is None
        wanted = self._target(self.origins.get(change.new or b"", ""))
        return is_write(change, self.if_exists) and is_name_for(change.path, wanted, self.if_exists)

    def check(self, *, final: bool) -> Iterator[Finding]:
        yield from self._left_behind
        arrived: dict[str, bytes] = {}
        for change in self.world.history:
            if change.new is not None and change.path.startswith(self._dest):
                arrived[change.path] = change.new
            elif change.new is None and change.old not in arrived.values():
                yield Finding("lost", f"{change.path} was removed while the destination had no copy")
        copies = Counter(data for _, data in self.world.written(self._dest)) - self._edits
        yield from (Finding("doubled", f"{self.origins.get(data)}") for data, count in copies.items() if count > 1)
        for path, data in self.latest.items() if final else ():
            if path in self.world.live and not self._is_blocked(path):
                yield Finding("stuck", f"{path} was never moved")
            elif data not in self.world.live.values():
                yield Finding("lost", f"the last version of {path} is nowhere")


class Compose(ObjectJob):
    dest = "drop/all/joined.txt"
    targets = ("drop",)

    def __init__(self, world: World, chance: random.Random, folder: Path) -> None:
        super().__init__(world, chance, folder)
        self._appends = self.if_exists == "overwrite" and chance.random() < 0.5
        count = chance.choice((2, 5, 32, 33, 70))
        self.requests = 1 if count <= 32 else 6
        self.plant_bystanders("drop/in/notes.txt", "drop/all/joined.txt2", "drop/all/_bucketline/compose/other/part")
        if self._appends or chance.random() < 0.4:
            world.plant(self.dest, b"here first\n")
        for number in range(count):
            self.deliver(f"{self.sources}part-{number:02}")

    def produce(self) -> None:
        if self.chance.random() < 0.3:
            self.deliver(self.chance.choice(list(self.latest)))

    def overwrite_source(self, call: Call) -> None:
        self.deliver(self.chance.choice(list(self.latest)))

    def launch(self, disk: Path, *, calm: bool) -> Launch:
        sources = [f"gs://{self.dest}"] * self._appends + [f"gs://{self.sources}part-*"]
        return self.command(disk, "compose", *sources, f"gs://{self.dest}", "--if-exists", self.if_exists)

    def _joined(self) -> bytes:
        return b"".join(self.latest.values())

    def expected_code(self) -> int:
        return int(self.if_exists == "error" and self.world.live.get(self.dest) not in (None, self._joined()))

    def allows(self, change: Change) -> bool:
        if change.path.startswith("drop/all/_bucketline/compose/"):
            return "/other/" not in change.path and (change.old is None or change.new is None)
        return is_write(change, self.if_exists) and is_name_for(change.path, self.dest, self.if_exists)

    def check(self, *, final: bool) -> Iterator[Finding]:
        results = [
            (change.path, change.old or b"", change.new)
            for change in self.world.history
            if change.new is not None and not change.planted and change.path.startswith(self.dest)
        ]
        for path, old, new in results:
            if self._appends and not new.startswith(old):
                yield Finding("lost", f"{path} no longer starts with what it held")
            parts = new.removeprefix(old if self._appends else b"").splitlines(keepends=True)
            if [self.origins.get(part) for part in parts] != list(self.latest):
                yield Finding("partial", f"{path} is not one version of each part, in order")
        # Each process is a write of its own, and under these three rules each success must show as one.
        successes = sum(process.code == 0 for process in self.finished)
        least = successes if self.if_exists in ("overwrite", "version", "timestamp") else 0
        if not least <= len(results) <= len(self.finished):
            said = f"{len(results)} results from {len(self.finished)} processes, of which {successes} succeeded"
            yield Finding("lost" if len(results) < least else "doubled", said)
        if successes and self.dest not in self.world.live:
            yield Finding("lost", f"compose exited with 0, and {self.dest} is not there")
        if final:
            yield from self._check_end([new for _, _, new in results])

    def _check_end(self, results: list[bytes]) -> Iterator[Finding]:
        if self.dest not in self.world.live:
            yield Finding("lost", f"{self.dest} was never written")
        elif self.if_exists not in ("error", "ignore") and not any(new.endswith(self._joined()) for new in results):
            yield Finding("lost", "no result has the parts as they are now")
        left = [path for path in self.world.live if "/compose/" in path and "/other/" not in path]
        warned = any(process.code == KILLED or "Intermediates remain" in process.output for process in self.finished)
        if left and not warned:
            yield Finding("stray", f"{left[0]} was left without a word")
