"""A timeout that passes when a test says so, since a busy machine may not get far enough within a short one.

As a program, this is the command line, whose timeout of HELD seconds passes once the file TIME_IS_UP exists.
"""

import os
import sys
import threading

HELD = 7200
TIME_IS_UP = "time-is-up"


def timer_that_skips(is_due):
    """A threading.Timer for which HELD seconds pass as soon as `is_due()`, unless that was so from its start."""

    class Timer(threading.Timer):
        def start(self):
            self._skips = self.interval >= HELD and not is_due()
            super().start()

        def run(self):
            if self._skips:
                while not (self.finished.wait(0.01) or is_due()):
                    pass
                self.interval -= HELD
            super().run()

    return Timer


if __name__ == "__main__":
    from bucketline.cli.main import program

    threading.Timer = timer_that_skips(lambda: os.path.exists(TIME_IS_UP))
    sys.exit(program())
