"""`write`, in batches and in messages. Each process gets input of its own, which is never sent again."""

import json
import random
import signal
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bucketline.emulator.faults import Call
from tests.faults.job import IF_EXISTS, Finding, Job, is_name_for, is_write
from tests.faults.processes import KILLED, Launch, Process
from tests.faults.producer import Producer
from tests.faults.records import json_line, make_records
from tests.faults.world import Change, World

UNDELIVERED = 75
ENDINGS = {"late-kill": signal.SIGKILL, "sigterm": signal.SIGTERM, "sighup": signal.SIGHUP}


@dataclass
class Stream:
    launch: Launch
    lines: list[bytes]
    disk: int
    """How many disks had been lost before it."""
    producer: Producer | None
    """Without one, the lines are in a file."""
    is_cramped: bool
    """Whether its disk had little room, which can keep a line from being stored for a while."""
    process: Process | None = None


class Sink(Job):
    keeps_disk = uses_disk = True
    output = "lake/events/"
    targets = ("lake",)

    def __init__(self, world: World, chance: random.Random, folder: Path) -> None:
        super().__init__(world, chance, folder)
        self.words: list[str] = []
        self.streams: list[Stream] = []
        self.padding = chance.choice((15_000, 30_000)) if "full-disk" in world.conditions else 1
        self._endings = [ending for name, ending in ENDINGS.items() if name in world.conditions]
        self._disks_lost = 0
        self._calls_seen = 0
        self._begun: list[Call] = []
        """The requests for writes that are on this disk."""
        self.plant_bystanders(f"{self.output}README", "lake/events2/a.jsonl")

    @abstractmethod
    def make_lines(self, label: str) -> list[bytes]: ...

    def launch(self, disk: Path, *, calm: bool) -> Launch:
        outbox = ["--outbox", str(disk / "outbox")]
        if calm:
            return self.command(disk, "outbox", "flush", *outbox)
        launch = self.command(disk, "write", f"gs://{self.output}", *self.words, *outbox, "--json")
        launch.words += ["--drain-timeout", "0.3", "--concurrency", str(self.chance.choice((1, 2, 16)))]
        label, room = f"s{len(self.streams)}", self.world.volume.room
        lines, producer = self.make_lines(label), None
        while room and sum(map(len, lines)) < 1.25 * room:
            lines += self.make_lines(f"{label}-{len(lines)}")
        if self._endings and self.chance.random() < 0.7:
            ending = self.chance.choice(self._endings)
            is_idle = ending == signal.SIGKILL and self.chance.random() < 0.5
            later = [line for part in ("" if is_idle else "abc") for line in self.make_lines(label + part)]
            producer = Producer(lines, later, ending)
            launch.stdin, lines = producer.stdin, lines + later
        else:
            launch.stdin = self.folder / f"stream-{len(self.streams)}"
            launch.stdin.write_bytes(b"".join(line + b"\n" for line in lines))
        launch.lines = len(lines)
        self.streams.append(Stream(launch, lines, self._disks_lost, producer, room is not None))
        return launch

    def begin(self, processes: list[Process]) -> None:
        for stream in self.streams[-len(processes) :]:
            if not stream.process:
                stream.process = next(each for each in processes if each.launch is stream.launch)
                if stream.producer:
                    stream.producer.start(stream.process)

    def end(self, processes: list[Process]) -> None:
        super().end(processes)
        calls = self.world.gcs.calls[self._calls_seen :]
        self._calls_seen += len(calls)
        # What a full disk cannot take is sent from memory.
        if not any(stream.is_cramped for stream in self.streams if stream.process in processes):
            self._begun += calls
        for stream in self.streams:
            if (producer := stream.producer) and stream.process in processes:
                producer.join()
                is_kill = producer.ending == signal.SIGKILL
                name = "kills seconds after a line was read" if is_kill else f"{producer.ending.name}s in mid-stream"
                self.world.hits[name] += bool(producer.read_in_time)

    def lose_disk(self) -> None:
        self._disks_lost += 1
        self._begun.clear()

    def owed(self, *, final: bool) -> Iterator[bytes]:
        """Exit code 0 says delivered. Any other report of records taken says stored, for as long as the disk lasts."""
        for stream in self.streams:
            process, producer = stream.process, stream.producer
            assert process
            is_kept = final and stream.disk == self._disks_lost
            if process.code == 0 or (is_kept and process.code == UNDELIVERED):
                yield from producer.accepted if producer else stream.lines
            elif is_kept:
                yield from self._reported_by(process, stream.lines)
                # A kill that follows a signal at once leaves no time.
                if producer and not stream.is_cramped and (process.code == KILLED) == (producer.ending == -KILLED):
                    yield from producer.read_in_time

    def _reported_by(self, process: Process, lines: list[bytes]) -> Iterator[bytes]:
        for report in (json.loads(line) for line in process.output.splitlines() if line.endswith("}}")):
            result = report.get("result", {})
            if result.get("unstored"):  # Each partition then has a gap of its own, so only the count can be checked.
                arrived = {line for _, data in self.world.written(self.output) for line in data.splitlines()}
                lines = sorted(lines, key=lambda line: line not in arrived)
            yield from lines[: result.get("records", 0)]

    def check_lines(self, delivered: list[bytes], owed: list[bytes]) -> Iterator[Finding]:
        counts, sent = Counter(delivered), {line for stream in self.streams for line in stream.lines}
        yield from (Finding("changed", f"nobody sent {line!r:.80}") for line in counts.keys() - sent)
        yield from (Finding("doubled", f"{line!r:.40}, {count} times") for line, count in counts.items() if count > 1)
        yield from (Finding("lost", f"{line!r:.40}") for line in owed if line not in counts)

    def check_attempts(self) -> Iterator[Finding]:
        """A write is in the outbox before its first upload, so even a killed process's must arrive."""
        for call in self._begun:
            path = f"{call.bucket}/{call.name}"
            # The suffix of a version is not fixed, but the name that it is beside is.
            if call.operation == "upload" and call.name and path.rstrip("0123456789.") not in self.world.live:
                yield Finding("lost", f"the upload of {path} was begun and never finished")


class Batches(Sink):
    creates_only_in = "lake"

    def __init__(self, world: World, chance: random.Random, folder: Path) -> None:
        super().__init__(world, chance, folder)
        self._size = self._scale = chance.choice((3, 10))
        if "late-kill" in world.conditions and "full-disk" not in world.conditions and chance.random() < 0.6:
            self._size = 1000  # No batch fills, so every line is in an open one.
        self._is_partitioned = chance.random() < 0.3
        if "full-disk" not in world.conditions:
            self.padding = chance.choice((1, 1, 30_000))  # The outbox keeps larger content in files.
        self.words = ["--batch-size", str(self._size), *(["--partition-by", "shard"] * self._is_partitioned)]

    def make_lines(self, label: str) -> list[bytes]:
        count = self.chance.randint(5 * self._scale, 12 * self._scale)
        return list(map(json_line, make_records(label, count, self.chance, self.padding)))

    def allows(self, change: Change) -> bool:
        return is_write(change) and change.path.startswith(self.output)

    def check(self, *, final: bool) -> Iterator[Finding]:
        objects = [(path, data.splitlines()) for path, data in self.world.written(self.output)]
        yield from self.check_lines([line for _, lines in objects for line in lines], list(self.owed(final=final)))
        orders = [(stream, order) for stream in self.streams for order in self._partitions_of(stream)]
        for path, lines in objects:
            if not any(self._is_batch(lines, stream, order) for stream, order in orders):
                yield Finding("partial", f"{path} is no batch")
        if final:
            yield from self.check_attempts()

    def _partitions_of(self, stream: Stream) -> list[list[bytes]]:
        shards = (b'"east"', b'"west"') if self._is_partitioned else (b"",)
        return [[line for line in stream.lines if shard in line] for shard in shards]

    def _is_batch(self, lines: list[bytes], stream: Stream, order: list[bytes]) -> bool:
        if not lines or lines[0] not in order:
            return False
        start = order.index(lines[0])
        # A batch is sealed early when its input is cut short, or when the disk has no room for the rest.
        has_room = not stream.is_cramped and stream.launch.size_limit is None
        if has_room and not stream.producer and stream.process and stream.process.code in (0, UNDELIVERED):
            return start % self._size == 0 and lines == order[start : start + self._size]
        return len(lines) <= self._size and lines == order[start : start + len(lines)]


class Messages(Sink):
    def __init__(self, world: World, chance: random.Random, folder: Path) -> None:
        super().__init__(world, chance, folder)
        self._if_exists = chance.choice(IF_EXISTS)
        self._taken = f"{self.output}taken.json"
        self._shared_keys = ["taken", "a b/c+d%20#"] if self._if_exists != "error" or chance.random() < 0.3 else []
        self.words = ["--key", "key", "--object-suffix", ".json", "--if-exists", self._if_exists]
        self._paths: dict[bytes, str] = {}
        self.creates_only_in = "lake" if self._if_exists in ("error", "ignore", "timestamp") else None
        self.must_compare = self._if_exists != "ignore"
        self.plant_bystanders(self._taken)

    def make_lines(self, label: str) -> list[bytes]:
        lines = []
        for place, record in enumerate(make_records(label, self.chance.randint(5, 12), self.chance, self.padding)):
            key = self.chance.choice([*self._shared_keys, *[f"{label}-{place}"] * 2])
            lines.append(json_line({"key": key, **record}))
            self._paths[lines[-1]] = f"{self.output}{key}.json"
        return lines

    def allows(self, change: Change) -> bool:
        wanted = self._paths.get(change.new or b"", "")
        return is_write(change, self._if_exists) and is_name_for(change.path, wanted, self._if_exists)

    def expected_code(self) -> int:
        """A message that was refused its name stays in the outbox, and every flush says so."""
        return int(self._if_exists == "error" and "already exists" in self.finished[-1].output)

    def check(self, *, final: bool) -> Iterator[Finding]:
        delivered, owed = [data for _, data in self.world.written(self.output)], list(self.owed(final=final))
        if self._if_exists in ("error", "ignore"):
            holders = {line: self.world.live.get(self._paths[line], line) for line in owed}
            owed = [line for line in owed if holders[line] == line]
        yield from self.check_lines(delivered, owed)
        # The queue moves on past a refused message, unless the order decides what a name holds.
        is_ordered = self._if_exists != "timestamp" or "policy" not in self.world.conditions
        for stream in self.streams if is_ordered else ():
            order, arrivals = {line: place for place, line in enumerate(stream.lines)}, defaultdict(list)
            for line in filter(order.__contains__, delivered):
                arrivals[self._paths[line]].append(order[line])
            for path, places in arrivals.items():
                if places != sorted(places):
                    yield Finding("overwritten", f"the messages for {path} arrived in the order {places}")
        if final:
            yield from self.check_attempts()
