"""A program that writes lines into the pipe to `write`, which is killed or signalled before the input ends."""

import fcntl
import multiprocessing
import os
import signal
import sys
import termios
import threading

from tests.faults.processes import Process

SECONDS_BEFORE_KILL = 3
"""`write` has about one to put a line on disk. The rest allows for a busy machine."""
SECONDS_A_LINE = 0.003


class Producer:
    """Writes the first lines, waits until they are read, and goes on with the later ones while `ending` comes."""

    def __init__(self, first: list[bytes], later: list[bytes], ending: signal.Signals) -> None:
        self.ending = ending
        self.stdin, self._pipe = multiprocessing.Pipe(duplex=False)
        self.accepted: list[bytes] = []
        """The lines that the pipe took whole."""
        self.read_in_time: list[bytes] = []
        """Those that were read well before the kill, or before the signal. Empty unless that struck."""
        self._first, self._later = first, later

    def start(self, process: Process) -> None:
        self._thread = threading.Thread(target=self._feed, args=(process,), daemon=True)
        self._thread.start()

    def join(self) -> None:
        self._thread.join()
        self._pipe.close()  # Not before the process has gone: the end of the input must not be what ends it.

    def _feed(self, process: Process) -> None:
        if not all(map(self._write, self._first)):
            return
        while self._unread_bytes():
            if process.ends_within(SECONDS_A_LINE):
                return
        if self.ending == signal.SIGKILL:
            pause = SECONDS_BEFORE_KILL / (len(self._later) + 1)
            self._write_on(process, pause)
            process.ends_within(pause)
            self._end(process)
        else:
            self._end(process)
            self._write_on(process, SECONDS_A_LINE)

    def _end(self, process: Process) -> None:
        if process.is_running:
            self.read_in_time = self._first
            process.send(self.ending)

    def _write_on(self, process: Process, pause: float) -> None:
        for line in self._later:
            if process.ends_within(pause) or not self._write(line):
                return

    def _write(self, line: bytes) -> bool:
        rest = line + b"\n"
        try:
            while rest:
                rest = rest[os.write(self._pipe.fileno(), rest) :]
        except BrokenPipeError:
            return False
        self.accepted.append(line)
        return True

    def _unread_bytes(self) -> int:
        return int.from_bytes(fcntl.ioctl(self._pipe.fileno(), termios.FIONREAD, bytes(4)), sys.byteorder)
