"""Signals, and the promise that they and `--timeout` end the process whatever it waits on."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

from bucketline.cli import terminal
from bucketline.core import deadline

GRACE = 10.0
"""Seconds for work that has been told to stop. All work is safe against a kill, which is what follows."""

_NUDGE = signal.SIGURG
"""It ends a wait, and is ignored once its handler has gone."""

_LOCKING = (threading.Condition.__enter__.__code__, threading.Condition.__exit__.__code__)
"""An exception that is raised in one of these leaves its lock held for good."""

_timers: list[threading.Timer] = []
_advice: list[Callable[[], str]] = []


@contextmanager
def handled(numbers: Iterable[int], handler: Callable[[], object]) -> Iterator[None]:
    """SIGHUP comes with SIGTERM, unless it is ignored, as under `nohup`."""
    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    is_main = threading.current_thread() is threading.main_thread()

    def handle(number: int, frame: FrameType | None) -> None:
        if frame and frame.f_code in _LOCKING:
            _start_timer(0.05, os.kill, os.getpid(), number)
        else:
            handler()

    before = {number: signal.signal(number, handle) for number in [*numbers, signal.SIGTERM, *hangup] if is_main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def interrupting() -> Iterator[None]:
    """Around a whole command: each signal acts as Ctrl-C, and `end_after` holds."""

    def interrupt() -> None:
        end_after(0, "Interrupted")
        deadline.interrupted.set()
        raise KeyboardInterrupt

    def report(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt:  # One that struck in a finalizer is no fault to show.
            usual_report(dropped)

    usual_report, sys.unraisablehook = sys.unraisablehook, report
    try:
        numbers = [] if signal.getsignal(signal.SIGINT) is signal.SIG_IGN else [signal.SIGINT]
        with _waking_main_thread(), handled(numbers, interrupt):
            yield
    finally:
        sys.unraisablehook = usual_report
        deadline.interrupted.clear()
        _advice.clear()
        while _timers:
            _timers.pop().cancel()


def _start_timer(seconds: float, function: Callable[..., object], *arguments: object) -> None:
    _timers.append(timer := threading.Timer(seconds, function, arguments))
    timer.daemon = True
    timer.start()


@contextmanager
def _waking_main_thread() -> Iterator[None]:
    """Only it runs handlers, and it sleeps through a signal that another thread takes or that comes as it blocks."""
    if (main := threading.get_ident()) != threading.main_thread().ident:
        yield
        return
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    is_awake = is_over = False

    def note_awake(number: int, frame: FrameType | None) -> None:
        nonlocal is_awake
        is_awake = True

    def relay() -> None:
        nonlocal is_awake
        with open(reading, "rb", buffering=0) as arrivals:
            while number := arrivals.read(1):
                is_awake = number[0] == _NUDGE
                while not (is_awake or is_over):
                    signal.pthread_kill(main, _NUDGE)
                    time.sleep(0.1)

    threading.Thread(target=relay, name="bucketline-signals", daemon=True).start()
    handler, descriptor = signal.signal(_NUDGE, note_awake), signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    try:
        yield
    finally:
        is_over = True
        signal.set_wakeup_fd(descriptor)
        signal.signal(_NUDGE, handler)
        os.close(writing)


def end_after(seconds: float, cause: str) -> None:
    """End the process if the command, which is told to stop in `seconds`, has not done so by itself."""
    _start_timer(seconds + GRACE, _end, cause)


def advise(advice: Callable[[], str]) -> None:
    """For a command that must not simply be run again: what to say instead if it has to be ended."""
    _advice.append(advice)


def advice_after_stop() -> str:
    return _advice[-1]() if _advice else "Run the command again to finish the work."


def _end(cause: str) -> None:
    advice = advice_after_stop()
    message = f"{cause}, and the work did not stop within {GRACE:g} s. {advice}"
    # Standard error may be the very thing that is blocked.
    saying = threading.Thread(target=terminal.log.error, args=["%s", message], daemon=True)
    saying.start()
    saying.join(1)
    os._exit(1)
