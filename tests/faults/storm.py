"""The faults of one round. The seed picks their kinds, and the requests at which they strike."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

from bucketline.emulator.faults import Call, Fault
from bucketline.emulator.refusals import POLICIES
from tests.faults.job import Job
from tests.faults.processes import Process

WRITES = ("upload", "delete", "move", "rewrite", "compose")
PATIENCE = 0.5
"""The longest that a request or a kill waits for the moment that it aims at."""


def _is_write(call: Call) -> bool:
    return call.operation in WRITES


def _is_storage(call: Call) -> bool:
    return call.operation != "token"


class Straggler:
    """A request that is still on its way when its sender dies, and lands during the next round."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.released = threading.Event()

    def land(self) -> None:
        self.released.set()
        _wait_for(lambda: bool(self._call.status))


class Storm:
    def __init__(self, job: Job, chance: random.Random) -> None:
        self._job = job
        self._gcs = job.world.gcs
        self._chance = chance
        self._hits = job.world.hits
        self._counted: list[tuple[str, Fault]] = []
        self._processes: Sequence[Process] = ()
        self._started = threading.Event()
        self._killers: list[threading.Thread] = []
        self.stragglers: list[Straggler] = []
        self.has_outage = False
        self.has_lasting_policy = False

    def plan(self, processes: int, *, has_tokens: bool) -> None:
        chance = self._chance
        self._plan_noise()
        if has_tokens and chance.random() < 0.6:
            self._gcs.before(callback=lambda _: self._gcs.expire_tokens(), **self._moment())
        # A source that is about to be removed is the one that it would hurt most to mistake.
        for operations in (("download", "rewrite", "compose"), ("delete", "move")) if self._job.sources else ():
            if chance.random() < 0.5:
                self._plan_overwrite(operations)
        if processes > 1 and chance.random() < 0.7:
            self._plan_race()
        if chance.random() < 0.15:
            self._plan_outage()
        self._plan_conditions()
        for victim in range(processes):
            if chance.random() < 0.6 / processes:
                self._plan_kill(victim)

    def admit(self, straggler: Straggler) -> None:
        self._gcs.before(callback=lambda _: straggler.land(), **self._moment())

    def begin(self, processes: Sequence[Process]) -> None:
        self._processes = processes
        self._started.set()

    def end(self) -> None:
        for killer in self._killers:
            killer.join()
        for name, fault in self._counted:
            self._hits[name] += fault.hits

    def _moment(self) -> dict[str, Any]:
        """Selects one request, most often a write, since those change something."""
        if self._job.is_in_transaction() is None and self._chance.random() < 0.75:
            return {"when": _is_write, "skip": self._chance.randrange(self._job.requests)}
        return {"when": _is_storage, "skip": self._chance.randrange(self._job.requests + 2)}

    def _plan_noise(self) -> None:
        gcs, chance = self._gcs, self._chance
        kinds: dict[str, Callable[..., Fault]] = {
            "429": partial(gcs.fail, status=429, when=_is_storage),
            "5xx": partial(
                gcs.fail, status=chance.choice((500, 502, 503)), html=chance.random() < 0.3, when=_is_storage
            ),
            "dropped requests": partial(gcs.drop, when=_is_storage),
            "cut bodies": gcs.cut_body,
            "flipped bits": gcs.flip_bit,
            "lost replies": partial(gcs.lose_reply, when=_is_write),
            "short pages": partial(gcs.shorten_page, size=chance.randrange(2)),
        }
        for name, plan in kinds.items():
            if chance.random() < 0.4:
                self._counted.append((name, plan(times=chance.randint(1, 2), chance=chance.choice((0.1, 0.3)))))

    def _plan_conditions(self) -> None:
        gcs, chance, world = self._gcs, self._chance, self._job.world
        if "policy" in world.conditions and self._job.targets and chance.random() < 0.7:
            self._plan_policy(chance.choice(self._job.targets))
        if "late-412" in world.conditions and chance.random() < 0.7:
            interrupted = gcs.interrupt_move(skip=chance.randrange(2), times=chance.choice((1, 2, None)))
            self._counted.append(("moves that answered 412 after their copy", interrupted))
        if "no-checksums" in world.conditions and chance.random() < 0.7:
            flip = gcs.flip_bit("download", f"{self._job.sources.partition('/')[2]}*", skip=chance.randrange(2))
            self._counted.append(("flipped bits in a source that was listed without a checksum", flip))
        if world.volume.room and self._job.keeps_disk and chance.random() < 0.6:
            self._plan_outage_until_full()
        if world.volume.room and chance.random() < 0.4:
            gcs.before(callback=lambda _: world.volume.fill_up(), **self._moment())

    def _plan_policy(self, bucket: str) -> None:
        """From one request on the bucket refuses every write, until the round has ended or it has refused a few."""
        gcs, chance = self._gcs, self._chance
        policy, refusals = chance.choice(list(POLICIES)), count(1)
        mended_after = chance.choice((None, None, None, 1, 2, 8))
        self.has_lasting_policy = mended_after is None

        def writes_there(call: Call) -> bool:
            return _is_write(call) and call.operation != "delete" and (call.target_bucket or call.bucket) == bucket

        def note(call: Call) -> None:
            if call.status == 412 and gcs.bucket(bucket).policy:
                self._hits["412s of a policy"] += 1
                if next(refusals) == mended_after:
                    gcs.set_policy(bucket, None)

        first = chance.choice((0, chance.randrange(self._job.requests)))
        gcs.before(callback=lambda _: gcs.set_policy(bucket, policy), when=writes_there, skip=first)
        gcs.after(callback=note, when=writes_there, times=None)

    def _plan_outage_until_full(self) -> None:
        volume, give_up_at = self._job.world.volume, time.monotonic() + 4 * PATIENCE
        outage = self._gcs.fail(
            "upload", times=None, when=lambda _: not volume.is_nearly_full and time.monotonic() < give_up_at
        )
        self._counted.append(("5xx", outage))

    def _plan_outage(self) -> None:
        """From one request on, all fail or all lose their replies, for longer than anyone retries."""
        strike = self._chance.choice((self._gcs.fail, self._gcs.lose_reply))

        def begin(_: Call) -> None:
            self._hits["outages"] += 1
            strike(times=None, when=_is_storage)

        self.has_outage = True
        self._gcs.before(callback=begin, **self._moment())

    def _plan_overwrite(self, operations: Sequence[str]) -> None:
        job, mid_body = self._job, self._chance.random() < 0.4

        def uses_source(call: Call) -> bool:
            reads = call.operation == "compose" or f"{call.bucket}/{call.name}".startswith(job.sources)
            return reads and call.operation in operations

        def overwrite(call: Call) -> None:
            self._hits["sources overwritten"] += 1
            job.overwrite_source(call)
            if mid_body and call.operation == "download":
                self._counted.append(("cut bodies", self._gcs.cut_body(when=lambda other: other is call)))

        when = self._gcs.after if mid_body else self._gcs.before
        when(callback=overwrite, when=uses_source, skip=self._chance.randrange(min(job.requests, 2)))

    def _plan_race(self) -> None:
        """Holds the first write that two processes could both want, until the other asks for the same."""
        names: list[tuple[str, str]] = []
        order = count()

        def meet(call: Call) -> None:
            names.append(name := (call.operation, call.name))
            if next(order) == 0:
                _wait_for(lambda: names.count(name) > 1)

        self._gcs.before(callback=meet, times=None, when=lambda call: _is_write(call) and "/staged/" not in call.name)

    def _plan_kill(self, victim: int) -> None:
        has_transactions = self._job.is_in_transaction() is not None
        way = self._chance.choice(
            ["before", "after", "after", "straggler", "later", *["transaction"] * 8 * has_transactions]
        )
        delay = self._chance.random() * 0.01

        def strike(call: Call) -> None:
            self._started.wait()
            process = self._processes[victim]
            if way in ("later", "transaction"):
                self._killers.append(killer := threading.Thread(target=self._kill_later, args=(process, delay)))
                killer.start()
                return
            # With a second process about, the request may be the survivor's, which must not be held up.
            straggles = way == "straggler" and len(self._processes) == 1 and _is_write(call)
            if straggles:
                self.stragglers.append(straggler := Straggler(call))
            process.kill()
            if straggles:
                self._hits["writes that outlived their process"] += 1
                straggler.released.wait()
            elif way == "before":
                self._gcs.drop(when=lambda other: other is call)

        (self._gcs.after if way == "after" else self._gcs.before)(callback=strike, **self._moment())

    def _kill_later(self, process: Process, delay: float) -> None:
        """Between requests, and inside a database's transaction if one comes."""
        _wait_for(lambda: self._job.is_in_transaction() is not False or not process.is_running, 10 * PATIENCE)
        time.sleep(delay)
        if process.is_running and self._job.is_in_transaction():
            self._hits["kills inside a transaction"] += 1
        process.kill()


def _wait_for(condition: Callable[[], bool], seconds: float = PATIENCE) -> None:
    give_up_at = time.monotonic() + seconds
    while not condition() and time.monotonic() < give_up_at:
        time.sleep(0.001)
