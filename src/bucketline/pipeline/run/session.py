"""What one use of `run` has in hand: the checked file, its journal, and the runs that it makes of them."""

import secrets as randomness
from contextlib import suppress
from datetime import UTC, datetime

from bucketline.core.errors import BucketlineError, BucketNotFound, ExpressionError, UsageError
from bucketline.core.results import Result
from bucketline.pipeline.check.check import describe
from bucketline.pipeline.check.review import Review, review
from bucketline.pipeline.config.foresight import timeless_scope
from bucketline.pipeline.config.locations import url_of
from bucketline.pipeline.config.options import RunOptions, Settings
from bucketline.pipeline.config.param_uses import param_uses
from bucketline.pipeline.journal.journal import Journal
from bucketline.pipeline.journal.location import journal_log
from bucketline.pipeline.journal.logs import Log, NoLog
from bucketline.pipeline.journal.params import Params, require_same_values
from bucketline.pipeline.run.attempts import attempt
from bucketline.pipeline.run.execution import Execution
from bucketline.storage.connection import is_store_url
from bucketline.storage.locations import resolve
from bucketline.storage.probe import refuse_missing_buckets


class Session:
    def __init__(self, options: RunOptions) -> None:
        """A mistake in the file raises UsageError."""
        self.options = options
        self.found = _checked(review(options.file, options.set))
        self.pipeline = self.found.pipeline
        self.log = journal_log(self.pipeline, options.set)
        self._given = Params(self.pipeline, param_uses(self.pipeline), options.set)

    def refuse_missing_buckets(self) -> None:
        addresses = []
        for _, call in self.found.prepared:
            for name, place in call.places():
                if is_store_url(url_of(place, beside := call.beside(name))):
                    with suppress(BucketlineError):  # The node reports it.
                        addresses.append(resolve(place, call.access, beside=beside))
        try:
            refuse_missing_buckets(addresses)
        except BucketNotFound as missing:
            raise BucketNotFound(self.found.secrets.hide(str(missing))) from None

    def read_journal(self, *, joins: bool) -> Journal | int:
        """The unfinished run, or else the number of the last entry. It is read as the first node would be run."""
        states: list[Journal | int] = []

        def read() -> Result:
            states.append(state := Journal.unfinished(self.log))
            if joins and isinstance(state, Journal):
                state.join()
            return Result()

        if error := attempt(read, self._first_settings(), "The journal").error:
            raise error
        return states[-1]

    def new_run(self, last: int | None = None) -> Execution:
        """Without the number of the journal's last entry, it is a run that is not to be resumed."""
        log: Log = NoLog() if last is None or self.options.dry_run else self.log
        begin = self._given.begin(datetime.now(UTC))
        journal = Journal(log, last or 0, randomness.token_hex(6), begin)
        execution = Execution(self.found, self.options.set, self._given, self.options, journal)
        begin.fingerprints |= execution.fingerprints
        return execution

    def resumed_run(self, journal: Journal, *, needs_secrets: bool = True) -> Execution:
        if needs_secrets:
            self._given.require_withheld(journal.begin)
        params = self._given.to_resume(journal.begin)
        found = self.found if params == self.options.set else _checked(self.found.with_params(params))
        execution = Execution(found, params, self._given, self.options, journal)
        if needs_secrets:
            require_same_values(journal.begin, execution.fingerprints)
        return execution

    def _first_settings(self) -> Settings:
        with suppress(UsageError, ExpressionError):
            return self.found.calls.settings(
                self.pipeline.nodes[0].settings, timeless_scope(self.pipeline, self.options.set)
            )
        return Settings()


def _checked(found: Review) -> Review:
    describe(found).raise_for_failure()
    return found
