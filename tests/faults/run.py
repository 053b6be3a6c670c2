"""One run: a job, a few rounds of faults, calm rounds until it converges, and the checks after each."""

import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bucketline.emulator.faults import Call
from tests.faults.bigquery import IngestToBigQuery
from tests.faults.conditions import CONDITIONS, conditions_for
from tests.faults.delta import IngestToDelta, erase_marker
from tests.faults.job import Finding, Job
from tests.faults.lake import IngestToLake
from tests.faults.notified import NotifiedIngest
from tests.faults.objects import Compose, Move
from tests.faults.pipeline import Pipeline
from tests.faults.processes import KILLED, KILLED_AT_FILE, SIZE_LIMIT_MET, SPILLED, Launch, Process
from tests.faults.replace import ReplaceInLake
from tests.faults.sinks import ENDINGS, UNDELIVERED, Batches, Messages
from tests.faults.storm import Storm, Straggler
from tests.faults.tables import IngestToDuckDb, IngestToPostgres, IngestToSqlite
from tests.faults.topic import IngestTopic
from tests.faults.volume import Volume
from tests.faults.world import BUCKETS, World

JOBS: dict[str, tuple[Callable[..., Job], int]] = {
    "ingest": (IngestToLake, 8),
    "sqlite": (IngestToSqlite, 1),
    "duckdb": (IngestToDuckDb, 1),
    "postgres": (IngestToPostgres, 1),
    "write": (Batches, 2),
    "messages": (Messages, 2),
    "mv": (Move, 3),
    "compose": (Compose, 2),
    "notified": (NotifiedIngest, 1),
    "delta": (IngestToDelta, 4),
    "kafka": (IngestTopic, 2),
    "replace": (ReplaceInLake, 2),
    "pipeline": (Pipeline, 3),
    "bigquery": (IngestToBigQuery, 0),
}
"""Each with its share of the runs. One with none runs only when it is named."""

_LOG = "_bucketline/log/"
PRECONDITIONS: dict[str, Callable[[Call], str | None]] = {
    "ledger": lambda call: "ifGenerationMatch" if _LOG in call.name else None,
    "deletes": lambda call: {"delete": "ifGenerationMatch", "move": "ifSourceGenerationMatch"}.get(call.operation),
    "writes": lambda call: "ifGenerationMatch" if call.operation != "delete" and _LOG not in call.name else None,
}
"""The parameter of a request that the server can be told to ignore, to show that the checks can fail."""
JOURNAL = "journal"
"""Without it, a pipeline's journal is deleted before each round."""
MARKER = "marker"
"""To the same end, the server can erase the transaction marker from each commit to a Delta table."""

CALM_ROUNDS = 3
SECONDS_A_PROCESS = 90
CONFLICTS_A_ROUND, CONFLICTS_A_LINE = 1500, 30
"""More 412s than these show a loop that does not end."""
LITTLE_ROOM = (4096, 20_000, 50_000, 100_000, 600_000)
ROOM_FOR_AN_OUTBOX = (2 << 20, 4 << 20)
"""Enough to go on with, so nobody has to make more."""


@dataclass
class Outcome:
    seed: int
    job: str
    conditions: frozenset[str]
    hits: Counter[str]
    findings: list[Finding] = field(default_factory=list)
    story: list[str] = field(default_factory=list)
    """Each process with its output and the round's requests, if there are findings."""


def jobs_with(conditions: Iterable[str]) -> list[str]:
    """The jobs that can have all these conditions, each as often as its share."""
    fitting = set(JOBS).intersection(*(CONDITIONS[name].jobs for name in conditions))
    return [name for name, (_, share) in JOBS.items() for _ in range(share) if name in fitting]


def run(
    seed: int,
    name: str,
    *,
    conditions: frozenset[str] | None = None,
    without: str | None = None,
    postgres: str | None = None,
) -> Outcome:
    """`conditions` replace those of the seed. `postgres` is the URL of a server on which to create a database."""
    conditions = conditions_for(seed, name) if conditions is None else conditions
    server = [postgres] if name == "postgres" else []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bucketline-faults-"))).resolve()
        volume = Volume(folder / "volume")
        if "full-disk" in conditions:
            stack.enter_context(volume.mounted())
        world = World(seed, conditions, volume)
        outcome = Outcome(seed, name, conditions, world.hits)
        stack.enter_context(world.gcs)
        job = stack.enter_context(closing(JOBS[name][0](world, random.Random(f"job {seed}"), folder, *server)))
        _Run(job, outcome, without).complete()
    if not outcome.findings:
        outcome.story.clear()
    return outcome


class _Run:
    def __init__(self, job: Job, outcome: Outcome, without: str | None) -> None:
        self._job = job
        self._gcs = gcs = job.world.gcs
        self._outcome = outcome
        self._without = without
        self._chance = chance = random.Random(f"faults {outcome.seed}")
        self._stragglers: list[Straggler] = []
        self._access: list[str] = []
        gcs.supports_move = chance.random() < 0.5
        gcs.page_size = chance.choice((3, 1000, 1000))
        gcs.rewrite_chunk = chance.choice((None, 1 << 20))
        self._has_hung = False
        signs_in = chance.random() < 0.4
        self._creates_only = bool("policy" in outcome.conditions and job.creates_only_in and chance.random() < 0.5)
        gcs.supports_move |= "late-412" in outcome.conditions
        if signs_in or self._creates_only:
            gcs.anonymous = False
            self._account = gcs.service_account("loader", dict.fromkeys(BUCKETS, "objectUser"))
            self._access = ["--credentials", str(self._account.key_file(job.folder))]

    def complete(self) -> None:
        job, hits = self._job, self._outcome.hits
        self._grant("objectCreator")
        for number in range(self._chance.randint(2, 3)):
            if number:
                job.produce()
            with job.faulty_round():
                self._round(calm=False)
        job.mend()
        self._grant("objectUser" if job.must_compare else "objectCreator")
        has_converged = any(self._converges() for _ in range(CALM_ROUNDS))
        self._note(job.check(final=has_converged))
        if not has_converged and not self._has_hung:
            self._note([Finding("stuck", f"{CALM_ROUNDS} calm rounds did not finish the job")])
        for straggler in self._stragglers:
            straggler.land()
        hits["expired tokens"] += sum(call.status == 401 for call in self._gcs.calls)
        hits["requests"] += self._gcs.request_count
        hits["runs with local folders"] += job.uses_project
        if self._creates_only:
            hits["412s of a policy, in runs that cannot read back"] += hits["412s of a policy"]

    def _grant(self, role: str) -> None:
        if self._creates_only and self._job.creates_only_in:
            self._account.roles[self._job.creates_only_in] = role

    def _converges(self) -> bool:
        was_quiet = not self._stragglers
        return [process.code for process in self._round(calm=True)] == [self._job.expected_code()] and was_quiet

    def _round(self, *, calm: bool) -> list[Process]:
        if self._has_hung:  # It would again, and takes long to show.
            return []
        job, chance, first_call = self._job, self._chance, len(self._gcs.calls)
        count = 2 if not calm and chance.random() < job.overlaps else 1
        with ExitStack() as stack:
            if not calm and job.world.volume.is_mounted and chance.random() < 0.7:
                room = chance.choice(ROOM_FOR_AN_OUTBOX if job.keeps_disk and chance.random() < 0.6 else LITTLE_ROOM)
                stack.enter_context(job.world.volume.cramped(room, briefly=job.keeps_disk and room in LITTLE_ROOM))
            storm = self._prepare(count, calm=calm)
            launches = [job.launch(self._disk(), calm=calm) for _ in range(count)]
            for launch in launches:
                launch.words += self._access
                launch.spills_ledger = "spilled-ledger" in job.world.conditions
                if not calm:
                    self._hinder(launch, storm)
                job.adapt(launch)
            processes = list(map(Process, launches))
            storm.begin(processes)
            job.begin(processes)
            self._wait_for(processes, first_call)
            storm.end()
            self._account_for_room(processes)
        self._gcs.clear_faults()
        for bucket in BUCKETS:
            self._gcs.set_policy(bucket, None)
        for straggler in self._stragglers:
            straggler.land()
        self._stragglers = storm.stragglers
        job.world.look_at_files()
        job.end(processes)
        self._account_for(processes, self._gcs.calls[first_call:])
        self._note(job.check(final=False))
        self._note(job.unasked_changes())
        return processes

    def _hinder(self, launch: Launch, storm: Storm) -> None:
        job, chance, volume = self._job, self._chance, self._job.world.volume
        launch.words += ["--retry-for", "0.2"] * storm.has_outage
        if job.keeps_disk and volume.room and (storm.has_outage or storm.has_lasting_policy):
            launch.words += ["--timeout", "4"]  # It is right to wait for room, which would never come.
        lacks_tmpfs = "full-disk" in job.world.conditions and not volume.is_mounted
        if job.uses_disk and chance.random() < (0.7 if lacks_tmpfs else 0.3):
            launch.size_limit = chance.choice((0, *LITTLE_ROOM))
        if job.uses_project and chance.random() < 0.3:
            launch.dies_at_file = chance.randrange(chance.choice((30, 120)))

    def _wait_for(self, processes: list[Process], first_call: int) -> None:
        give_up_at = time.monotonic() + SECONDS_A_PROCESS
        limit = CONFLICTS_A_ROUND + CONFLICTS_A_LINE * sum(process.launch.lines for process in processes)
        for process in processes:
            while not self._has_hung and not process.ends_within(0.25):
                loops = sum(call.status == 412 for call in self._gcs.calls[first_call:]) > limit
                if loops or time.monotonic() > give_up_at:
                    self._has_hung = True
                    said = f"went on after {limit:,} answers of 412" if loops else "did not end"
                    self._note([Finding("stuck", f"{process.launch.words[0]} {said}")])
            process.reap()

    def _prepare(self, processes: int, *, calm: bool) -> Storm:
        storm = Storm(self._job, self._chance)
        if self._without == MARKER:
            self._gcs.after(callback=partial(erase_marker, self._job.world), times=None)
        elif self._without == JOURNAL:
            for path in [path for path in list(self._job.world.live) if "/_bucketline/runs/" in path]:
                self._job.world.plant(path, None)
        elif self._without:
            ignored = PRECONDITIONS[self._without]
            self._gcs.before(callback=lambda call: call.query.pop(ignored(call) or "", None), times=None)
        for straggler in self._stragglers:
            storm.admit(straggler)
        if not calm:
            storm.plan(processes, has_tokens=bool(self._access))
        return storm

    def _disk(self) -> Path:
        """Only an outbox is ever seen by a second process. Every other process starts on an empty disk."""
        if not self._job.keeps_disk:
            return Path(tempfile.mkdtemp(dir=self._job.folder))
        (disk := self._job.world.volume.path / "disk").mkdir(exist_ok=True)
        return disk

    def _account_for_room(self, processes: list[Process]) -> None:
        if (volume := self._job.world.volume).room:
            # In the words of the kernel or of SQLite.
            was_told = any(sign in each.output for each in processes for sign in ("No space left", "disk is full"))
            if was_told or not volume.least_free:
                self._outcome.hits["full disks"] += 1
            elif volume.is_nearly_full:
                self._outcome.hits["nearly full disks"] += 1

    def _account_for(self, processes: list[Process], calls: list[Call]) -> None:
        hits, story = self._outcome.hits, self._outcome.story
        kills = sum(process.code == KILLED for process in processes)
        hits.update({"processes": len(processes), "kills": kills, "overlapping runs": len(processes) - 1})
        for process in processes:
            hits["writes past a limit on file size"] += SIZE_LIMIT_MET in process.output
            hits["kills between two steps on local files"] += KILLED_AT_FILE in process.output
            hits["processes whose ledger spilled"] += SPILLED in process.output
            story.append(f"$ bucketline {' '.join(process.launch.words)}\n{process.output}exit code {process.code}")
            if process.code == 2:
                self._note([Finding("refused", process.output[-300:].strip())])
            elif process.code not in (0, 1, UNDELIVERED, *(-ending for ending in ENDINGS.values())) or any(
                sign in process.output for sign in ("Traceback", "Unexpected ")
            ):
                self._note([Finding("crashed", f"exit code {process.code}: {process.output[-200:]}")])
        story += [
            f"    {call.status or '---'} {call.operation} {call.bucket}/{call.name} {call.target}" for call in calls
        ]
        # What a late kill leaves is owed only from a disk that is kept.
        losses = 0.1 if "late-kill" in self._outcome.conditions else 0.4
        if self._job.keeps_disk and kills and self._chance.random() < losses:
            story.append("The disk is lost.")
            shutil.rmtree(self._disk())
            self._job.lose_disk()
        elif self._job.keeps_disk:
            hits["kills with the outbox kept"] += kills

    def _note(self, findings: Iterable[Finding]) -> None:
        self._outcome.findings = list(dict.fromkeys([*self._outcome.findings, *findings]))
