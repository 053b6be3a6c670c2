"""Ending in order on SIGTERM and SIGHUP, whose default in Python skips `with` blocks and exit handlers."""

import ctypes
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType

from bucketline.core import deadline
from bucketline.core.errors import Stopped

PATIENCE = 7.0
"""After a signal, the seconds without a delivery that end the work. A supervisor often kills after ten."""

_SIGNALS = (signal.SIGTERM, signal.SIGHUP)

_users: set[object] = set()
_received = False


def catch_for(user: object) -> None:
    """Until `release`, the signals raise SystemExit. A program's own handler is left alone, and so is `nohup`."""
    global _received
    _received = _received and bool(_users)
    _users.add(user)
    if threading.current_thread() is threading.main_thread():
        _swap(signal.SIG_DFL, _exit_in_order)


def release(user: object) -> None:
    _users.discard(user)
    if threading.current_thread() is threading.main_thread():
        _restore(None)
    else:  # Only the main thread may set a handler. It makes this call as soon as it runs Python code.
        ctypes.pythonapi.Py_AddPendingCall(_restore_when_called, None)


def was_requested() -> bool:
    return _received


def stop_when_idle(scope: deadline.Scope, last_delivery: Callable[[], float]) -> None:
    """Let deliveries go on after a signal, but no wait for anything else."""
    start = time.monotonic()

    def watch() -> None:
        while (left := max(start, last_delivery()) + PATIENCE - time.monotonic()) > 0:
            time.sleep(left)
        scope.stop(Stopped("Interrupted."))

    threading.Thread(target=watch, name="bucketline-signal", daemon=True).start()


def _exit_in_order(number: int, frame: FrameType | None) -> None:
    global _received
    if not _users:  # The signal woke the main thread before that could restore the default.
        _restore(None)
        os.kill(os.getpid(), number)
    _received = True
    raise SystemExit(128 + number)


def _restore(_: object) -> int:
    if not _users:
        _swap(_exit_in_order, signal.SIG_DFL)
    return 0


_restore_when_called = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_restore)


def _swap(old: object, new: signal.Handlers | Callable[[int, FrameType | None], None]) -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is old:
            signal.signal(number, new)
