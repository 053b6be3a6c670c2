"""One process's work on one run, which it has begun itself or found unfinished."""

import logging
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bucketline.core import deadline, events
from bucketline.core.errors import BucketlineError, Unavailable, failure_log
from bucketline.core.results import rfc3339
from bucketline.core.retry import rounds
from bucketline.pipeline.check.check import shown_path
from bucketline.pipeline.check.review import Review
from bucketline.pipeline.config.calls import Calls
from bucketline.pipeline.config.context import fill_params, first_names
from bucketline.pipeline.config.model import Node, in_order
from bucketline.pipeline.config.options import RunOptions
from bucketline.pipeline.config.scope import Scope
from bucketline.pipeline.config.secrecy import Secrets
from bucketline.pipeline.config.statuses import RunStatus
from bucketline.pipeline.config.values import as_text
from bucketline.pipeline.journal.entries import Queued
from bucketline.pipeline.journal.journal import Conflict, Journal, Superseded
from bucketline.pipeline.journal.logs import NoLog
from bucketline.pipeline.journal.params import Params
from bucketline.pipeline.run.forwarding import deliver_leftovers
from bucketline.pipeline.run.gates import is_owed_files, settled_gate
from bucketline.pipeline.run.lane import Lane
from bucketline.pipeline.run.outcomes import Outcome
from bucketline.pipeline.run.performers import Lister, Performer, Rehearser
from bucketline.pipeline.run.recorder import Recorder
from bucketline.pipeline.run.results import RunResult
from bucketline.pipeline.run.rework import Needs
from bucketline.pipeline.run.runner import Runner

PASSES = 10_000
"""Each pass after the first follows progress that another process has made."""

log = logging.getLogger(__name__)


class Execution:
    def __init__(
        self, found: Review, params: Mapping[str, Any], given: Params, options: RunOptions, journal: Journal
    ) -> None:
        """`params` are the run's own, and `given` those of this command, which differ if the run is resumed."""
        self.pipeline = pipeline = found.pipeline
        self.journal = journal
        self.foreseen = {node.id: call for node, call in found.prepared}
        self.calls = Calls(pipeline)
        self.has_new_failure = False
        """Not only one that an earlier process met, and the run went on from."""
        self._options = options
        self._given = given
        self._is_resumed = journal.has_begun
        self._secrets = secrets = Secrets()
        self._scope = Scope(first_names(pipeline, journal.run_id, journal.begin.started, secrets), secrets)
        self._scope.secret_params.update(given.with_values(params).masked())
        fill_params(pipeline, params, self._scope)
        secrets.add([self._scope.names["params"][name] for name in self._scope.secret_params & params.keys()])
        from_env = {name: self._scope.names["params"][name] for name in self._scope.secret_params - params.keys()}
        self.fingerprints = given.with_values(from_env).fingerprints(journal.begin.started)
        for name in pipeline.connections:
            self.calls.connect(name, self._scope)
        self.recorder = Recorder(pipeline, options, journal)
        self.lane = Lane(self._scope)
        self._status: RunStatus = "stopped"
        self._is_closed = self._has_changed = self._had_leftovers = False
        self._note: str | None = None

    @property
    def was_queued(self) -> bool:
        """The outage that queued its writes may also have kept the journal from saying so."""
        return self._had_leftovers or bool(self.journal.facts(Queued))

    def complete(self, after: Journal | None = None) -> RunResult:
        """`after` is a queued run just finished. Raises Superseded if another run began first."""
        with self.recorded():
            if self._is_resumed:
                log.info("Resuming run %s of %s.", self.journal.run_id, rfc3339(self.journal.begin.started))
            if not self._options.dry_run:
                self._had_leftovers = deliver_leftovers(list(self.foreseen.values()))
            self.until_agreed(lambda: self._go_through_nodes(after))
        return self.result()

    def fail_at_once(self, error: BucketlineError) -> RunResult:
        """Without its journal a run may not start, but its `on_failure` still tells of that."""
        with self.recorded():
            self.lane.add(outcome := Outcome.failed(self.pipeline.nodes[0], error, self._secrets))
            self.recorder.announce(outcome)
            self._conclude(self.performer())
        return self.result()

    def list_undone(self, needs: Needs | None = None) -> Lister:
        """Fills the lane from the journal, and runs nothing."""
        self.lane, lister = Lane(self._scope), Lister(self.calls, self.journal, needs)
        Runner(lister, self.foreseen).run(self.pipeline.nodes, self.lane)
        return lister

    def performer(self) -> Performer:
        if self._options.dry_run:
            return Rehearser(self.calls, self.journal)
        return Performer(self.calls, self.journal, Needs(self.pipeline, self.journal, self.foreseen))

    def until_agreed(self, work: Callable[[], object]) -> None:
        """Do `work` from its start again each time that another process has recorded a step first."""
        for _ in rounds(PASSES):
            try:
                work()
                return
            except Conflict:
                self.journal.start_over()
            except Superseded as ended:
                if not self.journal.has_begun:
                    raise
                self._leave_to_others(ended.status)
                return
        raise Unavailable("Another process keeps recording this run's steps first. Let it finish the run.")

    @contextmanager
    def recorded(self, *, is_attempt: bool = True) -> Iterator[None]:
        self.recorder.start(is_attempt=is_attempt)
        try:
            with (
                self._secrets.hidden_from_logs(),
                events.labelled(run_id=self.journal.run_id, pipeline=self.pipeline.name),
            ):
                yield
        except Superseded:
            self.recorder.forget()
            raise
        except BaseException:
            self._record()
            raise
        self._record()

    def settle(self, status: RunStatus, *, is_closed: bool = False) -> None:
        self._status, self._is_closed = status, is_closed

    def undone(self) -> list[str]:
        if not self.journal.has_begun or (self._is_closed and self._status != "abandoned"):
            return []
        return [node.id for node in in_order(self.pipeline.nodes) if self.lane.outcome(node).is_undone]

    def result(self, nodes: list[Node] | None = None) -> RunResult:
        outcomes = self._outcomes() if nodes is None else map(self.lane.outcome, in_order(nodes))
        result = RunResult(
            run_id=self.journal.run_id,
            name=self.pipeline.name,
            status=self._status,
            started=self.journal.begin.started,
            dry_run=self._options.dry_run or None,
            resumed=self._is_resumed or None,
            undone=self.undone() or None,
            nodes={outcome.node.id: outcome.shown(self._secrets) for outcome in outcomes},
        )
        result.note = self._note or (self._way_on(result.undone) if result.undone and not self._is_closed else None)
        return result

    def report(self, result: RunResult) -> RunResult:
        labels = {"run_id": result.run_id, "pipeline": result.name, "status": result.status}
        log.info("%s", result.summary(), extra=events.fields(**labels, nodes=dict(result.counts())))
        if result.note:
            (failure_log if result.failure() else log).warning("%s", result.note, extra=events.fields(**labels))
        return result

    def _go_through_nodes(self, after: Journal | None) -> None:
        self.lane, performer = Lane(self._scope), self.performer()
        if after:
            performer.follow(after)
        try:
            Runner(performer, self.foreseen, self.recorder.announce).run(self.pipeline.nodes, self.lane)
        finally:
            self._has_changed |= performer.has_changed
        if self.undone():
            self.journal.save_if_possible()
        self._conclude(performer)
        if self.journal.has_begun:
            self._close()

    def _conclude(self, performer: Performer) -> None:
        outcomes = list(self.lane.outcomes.values())
        self._status = status_of(outcomes)
        failed = [outcome for outcome in outcomes if outcome.status == "failed"]
        self.has_new_failure = any(not (self._is_resumed and outcome.has_only_restored_errors) for outcome in failed)
        if self.has_new_failure and self.pipeline.on_failure:
            self._tell_of(failed, performer)

    def _tell_of(self, failed: list[Outcome], main: Performer) -> None:
        """These nodes are not resumed. The same failure of the same run gives them the same write ids."""
        errors = [{"node": outcome.node.id, **outcome.error.to_dict()} for outcome in failed if outcome.error]
        for node in in_order(self.pipeline.nodes):
            self.lane.add(self.lane.outcome(node))
        lane = Lane(self.lane.scope.with_names(errors=errors))
        journal = Journal(NoLog(), 0, self.journal.run_id, self.journal.begin)
        if self._options.dry_run:
            performer: Performer = Rehearser(self.calls, journal)
        else:
            performer = Performer(self.calls, journal, salt=repr([(each["node"], each["code"]) for each in errors]))
            performer.holds.queued, performer.sightings = main.holds.queued, main.sightings
        try:
            Runner(performer, self.foreseen, self.recorder.announce).run(self.pipeline.on_failure, lane)
        finally:
            self.lane.outcomes |= {node.id: lane.outcome(node) for node in in_order(self.pipeline.on_failure)}

    def _close(self) -> None:
        try:
            nodes = self.pipeline.nodes
            if not self.undone() or (settled_gate(nodes, self.lane) and not is_owed_files(nodes, self.lane)):
                self.journal.end(self._status)
                self._is_closed = True
            elif not (self._has_changed or self._is_resumed):
                self._is_closed = self.journal.withdraw()
        except BucketlineError as error:
            deadline.check()
            log.warning("The journal does not say that the run has ended, so the next run will look at it. %s", error)

    def _leave_to_others(self, status: RunStatus | None) -> None:
        for node in in_order(self.pipeline.nodes):
            if self.lane.outcome(node).is_undone:
                self.lane.add(Outcome(node, "skipped", summary="Another process has ended the run."))
        own = status_of(list(self.lane.outcomes.values()))
        self.settle(own if status in (None, "succeeded") else "failed", is_closed=True)
        self.has_new_failure = self._status == "failed" and not self._is_resumed
        if status in (None, "succeeded"):
            log.info("Another process has finished run %s.", self.journal.run_id)
        else:
            self._note = f"Run {self.journal.run_id} has ended as {status} in another process."

    def _outcomes(self) -> list[Outcome]:
        told = [node for node in in_order(self.pipeline.on_failure) if node.id in self.lane.outcomes]
        return [self.lane.outcome(node) for node in [*in_order(self.pipeline.nodes), *told]]

    def _record(self) -> None:
        undone = self.undone()
        status: RunStatus = "unfinished" if undone and self._status == "succeeded" else self._status
        self.recorder.finish(status, [outcome.record(self._secrets) for outcome in self._outcomes()], undone)

    def _way_on(self, undone: list[str]) -> str:
        fact = f"Run {self.journal.run_id} is unfinished, with {', '.join(undone)} still to do"
        if self._status != "failed":
            return f"{fact}. The next run finishes it first."
        file, params = shown_path(self.pipeline.file), self._given.recordable()
        settings = [word for name, value in params.items() for word in ("--set", f"{name}={as_text(value)}")]
        remedy = f"Remove the cause or mend {file}, and run it again"
        if gate := settled_gate(self.pipeline.nodes, self.lane):
            remedy = (
                f"It keeps its results, so {gate.id} would fail again. To go on with its files all the same, "
                f"give {gate.id} `when: false` in {file} for one run"
            )
        return (
            f"{fact}, and no new run starts before it is finished. {remedy}; "
            f"finished nodes are not repeated. Or give it up with "
            f"`{shlex.join(['bucketline', 'run', file, *settings, '--abandon'])}`, which lists what is left undone."
        )


def status_of(outcomes: list[Outcome]) -> RunStatus:
    statuses = {outcome.status for outcome in outcomes}
    return "failed" if "failed" in statuses else "queued" if "queued" in statuses else "succeeded"
