"""Sharing tasks out among a cluster's workers, as many at a time as they have threads."""

import logging
import pickle
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, wait
from functools import partial
from typing import Generic, Self, TypeVar

from bucketline.cluster.client import POLL_SECONDS, Link
from bucketline.cluster.options import ClusterOptions
from bucketline.cluster.serialize import pack
from bucketline.cluster.worker import Report
from bucketline.core import deadline, progress
from bucketline.core.errors import Unavailable
from bucketline.core.results import counted

T = TypeVar("T")
R = TypeVar("R")

CENSUS_SECONDS = 1

log = logging.getLogger(__name__)


class Task(Generic[R]):
    """Dask runs it again if its worker dies, so the work must be safe to repeat."""

    def __init__(self, link: Link, send_credentials: bool, advance: progress.Advance) -> None:
        self._link = link
        self._send_credentials = send_credentials
        self._advance = advance
        self._items = self._size = 0
        self.starts = 0

    def start(self, work: Callable[[], R]) -> None:
        """Starting a finished task anew replaces its result, and counts no progress twice."""
        self._key, self.future = self._link.submit(pack(work, send_credentials=self._send_credentials))
        self._report: Report | None = None
        self.starts += 1

    def result(self) -> R:
        """Of a task whose future is done. Its messages are logged here."""
        if self._report is None:
            self._report = report = pickle.loads(self.future.result())
            self._reach(report.items, report.size)
            for name, level, message in report.messages:
                logging.getLogger(name).log(level, "%s", message)
        if self._report.error:
            raise self._report.error
        value: R = self._report.value
        return value

    def show_progress(self) -> None:
        self._reach(*self._link.progress.get(self._key, (0, 0)))

    def _reach(self, items: int, size: int) -> None:
        items, size = max(items, self._items), max(size, self._size)
        if (items, size) != (self._items, self._size):
            self._advance(items=items - self._items, size=size - self._size)
            self._items, self._size = items, size


class Workers:
    """Those that have a job's roles. For one thread. Leaving the block stops whatever they still do for it."""

    def __init__(self, options: ClusterOptions) -> None:
        assert options.scheduler
        self._options = options
        self._roles = options.all_roles()
        self._link = Link(options.scheduler, self._roles, options.retry_for)
        self._counted_at = 0.0
        self.slots = 0
        """How many tasks can run at once. It follows the workers that come and go."""

    def __enter__(self) -> Self:
        try:
            self._link.open()
            workers = self._census()
            self._link.require_same_version(workers)
        except BaseException:
            self._link.close()
            raise
        log.debug("Using %s at %s.", counted(len(workers), "worker"), self._options.scheduler)
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()

    def start(self, work: Callable[[], R], advance: progress.Advance = progress.ignore) -> Task[R]:
        task: Task[R] = Task(self._link, self._options.send_credentials, advance)
        task.start(work)
        return task

    def wait(self, tasks: Iterable[Task[R]]) -> None:
        """Until one of `tasks` is done, or for a moment. Raises if no worker is left to finish them."""
        tasks = list(tasks)
        wait([task.future for task in tasks], POLL_SECONDS, FIRST_COMPLETED)
        deadline.check()
        for task in tasks:
            task.show_progress()
        if time.monotonic() > self._counted_at + CENSUS_SECONDS:
            self._census()

    def as_finished(
        self, work: Callable[[T], R], items: Iterable[T], advance: progress.Advance = progress.ignore
    ) -> Generator[R, None, None]:
        """Items are drawn only as threads come free."""
        running: list[Task[R]] = []

        def finished_until(most_running: Callable[[], int]) -> Generator[R, None, None]:
            while len(running) > most_running():
                self.wait(running)
                for task in [task for task in running if task.future.done()]:
                    running.remove(task)
                    yield task.result()

        try:
            for item in items:
                yield from finished_until(lambda: self.slots - 1)
                running.append(self.start(partial(work, item), advance))
            yield from finished_until(lambda: 0)
        finally:
            for task in running:
                task.future.cancel()

    def run(self, work: Callable[[], R]) -> R:
        task = self.start(work)
        while not task.future.done():
            self.wait([task])
        return task.result()

    def _census(self) -> list[str]:
        seconds = self._options.wait_for_workers
        give_up_at = time.monotonic() + seconds
        having = f" with the roles {', '.join(self._roles)}" if self._roles else ""
        lack = f"The cluster at {self._options.scheduler} has no worker{having}{' left' if self.slots else ''}."
        if not (threads := self._link.threads()) and seconds:
            log.warning("%s Waiting up to %g s for one.", lack, seconds)
        while not threads:
            if time.monotonic() >= give_up_at:
                resources = f' --resources "{" ".join(f"{role}=1" for role in self._roles)}"' if self._roles else ""
                raise Unavailable(f"{lack} Start one with: dask worker {self._options.scheduler}{resources}")
            deadline.sleep(2 * POLL_SECONDS)
            threads = self._link.threads()
        self.slots, self._counted_at = sum(threads.values()), time.monotonic()
        return list(threads)
