"""Who called an operation. Its errors, results and log messages name options as that caller spells them."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

from bucketline.core.arguments import Argument
from bucketline.core.errors import BucketlineError, failure_log
from bucketline.core.options import Options
from bucketline.core.results import Result
from bucketline.core.spelling import Style, respell


@dataclass(frozen=True)
class Caller:
    style: Style = "flags"
    options: type[Options] = Options
    """Those of the operation that was called."""
    given: Collection[object] = ()
    """The values that it was given, which a message may repeat."""
    reads_result: bool = False
    """It finds each failure in the result or the error, so that logging one would tell it twice."""

    def spell(self, text: str, *names: object) -> str:
        """`names` are further words of the user's, such as the file that the text is about."""
        if self.style == "flags" or "--" not in text:
            return text
        own = [str(name) for name in (*self.given, *names) if isinstance(name, str | PurePath)]
        return respell(text, self.style, _by_flag(self.options), own)

    def respell(self, outcome: object) -> None:
        """Rewrite the messages of an error or a result in place."""
        if isinstance(outcome, BucketlineError):
            outcome.args = tuple(self.spell(each) if isinstance(each, str) else each for each in outcome.args)
            outcome.brief = outcome.brief and self.spell(outcome.brief)
            self.respell(outcome.partial)
        elif isinstance(outcome, Result):
            outcome.respell(self.spell)
            self.respell(outcome.failure())

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Around the call: respells what is logged and raised."""
        global _latest
        _latest, token = self, _current.set(self)
        try:
            yield
        except BucketlineError as error:
            self.respell(error)
            raise
        finally:
            _current.reset(token)


_current: ContextVar[Caller] = ContextVar("caller")
_latest = Caller()
"""Speaks for the work that goes on outside any call, such as a sink's deliveries."""


def current() -> Caller:
    return _current.get(_latest)


@cache
def _by_flag(model: type[Options]) -> dict[str, Argument]:
    arguments = (Argument(name, field) for name, field in model.model_fields.items())
    return {each.flag: each for each in arguments if not each.is_positional}


def _respelt_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
    record = _plain_record(*args, **kwargs)
    is_ours = (record.name or "").partition(".")[0] == "bucketline"
    if is_ours and (text := current().spell(record.getMessage())) != record.getMessage():
        record.msg, record.args = text, ()
    return record


# A filter would miss the loggers below ours, and a handler would silence Python's own last resort.
_plain_record = logging.getLogRecordFactory()
logging.setLogRecordFactory(_respelt_record)
failure_log.addFilter(lambda _: not _current.get(Caller()).reads_result or failure_log.isEnabledFor(logging.DEBUG))
