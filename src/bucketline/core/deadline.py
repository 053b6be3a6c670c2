"""Deadlines that really stop work: waits wake, and blocked sockets and child processes are interrupted."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bucketline.core.errors import DeadlineExceeded, Stopped


class Scope:
    """A stretch of work, on any number of threads, that stops as one."""

    def __init__(self) -> None:
        self._reason: Stopped | None = None
        self._stopped = threading.Event()
        self._interrupts: dict[object, Callable[[], object]] = {}

    def stop(self, reason: Stopped | None = None) -> None:
        """Make every check in this scope, and in the scopes inside it, raise `reason`."""
        self._reason = self._reason or reason or Stopped("Stopped before the work finished.")
        self._stopped.set()
        for interrupt in self._interrupts.copy().values():
            interrupt()

    def check(self) -> None:
        if self._reason is not None:
            raise type(self._reason)(*self._reason.args)

    def sleep(self, seconds: float) -> None:
        # In steps: a signal that comes just as a wait begins, or to another thread, is handled only after that wait.
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not self._stopped.wait(min(left, 1)):
            pass
        self.check()

    def on_stop(self, interrupt: Callable[[], object]) -> Callable[[], object]:
        """Call `interrupt` when the scope stops, perhaps twice. Returns the function that withdraws it."""
        ticket = object()
        self._interrupts[ticket] = interrupt
        if self._reason is not None:
            interrupt()
        return lambda: self._interrupts.pop(ticket, None)


interrupted = threading.Event()
"""The command line has raised KeyboardInterrupt for a signal. A finalizer or compiled code may have dropped that."""

_UNBOUNDED = Scope()
_current: ContextVar[Scope] = ContextVar("scope", default=_UNBOUNDED)


def current() -> Scope:
    return _current.get()


def check() -> None:
    """Raise if the current work has been stopped. Call it in every long loop."""
    _current.get().check()


def sleep(seconds: float) -> None:
    _current.get().sleep(seconds)


@contextmanager
def within(seconds: float | None = None, *, detached: bool = False) -> Iterator[Scope]:
    """Run a block that stops after `seconds`, or when the work around it stops.

    A `detached` block outlives the work around it, which is what cleaning up after a timeout needs.
    """
    outer = _UNBOUNDED if detached else current()
    scope = Scope()
    withdraw = outer.on_stop(lambda: scope.stop(outer._reason))
    timer = None
    if seconds is not None:
        late = DeadlineExceeded(f"Not finished after {seconds:g} s. Raise the timeout, or try again.")
        timer = threading.Timer(seconds, scope.stop, [late])
        timer.daemon = True
        timer.start()
    token = _current.set(scope)
    try:
        yield scope
    finally:
        _current.reset(token)
        withdraw()
        if timer is not None:
            timer.cancel()
