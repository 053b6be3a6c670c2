"""Bounded thread pools whose tasks share the caller's deadline and never outlive the caller's block."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import islice
from queue import SimpleQueue
from types import TracebackType
from typing import ParamSpec, Self, TypeVar

from bucketline.core import deadline

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

CORES = os.cpu_count() or 1
_DEEPEST = 32


class Pool:
    """`submit` blocks while `workers + backlog` tasks are unfinished, so a slow consumer slows its producer.

    Leaving the block waits for the tasks. Leaving it with an error stops them first.
    """

    def __init__(self, workers: int, *, backlog: int | None = None) -> None:
        self._executor = ThreadPoolExecutor(workers, thread_name_prefix="bucketline")
        self.capacity = workers + (workers if backlog is None else backlog)
        self._room = threading.Semaphore(self.capacity)
        self._within = deadline.within()

    def __enter__(self) -> Self:
        self._scope = self._within.__enter__()
        self._context = copy_context()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if error is not None:
                self._scope.stop()
            self._executor.shutdown()
        except KeyboardInterrupt:
            self._scope.stop()
            self._executor.shutdown()
            raise
        finally:
            self._within.__exit__(None, None, None)

    def submit(self, task: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        self._room.acquire()

        def run() -> R:
            self._scope.check()
            return task(*args, **kwargs)

        future = self._executor.submit(self._context.copy().run, run)
        future.add_done_callback(lambda _: self._room.release())
        return future

    def in_order(
        self, task: Callable[[T], R], items: Iterable[T], *, is_quick: Callable[[T], bool] = lambda item: False
    ) -> Iterator[R]:
        """Results in the order of `items`, which are drawn only as fast as results are taken.

        A quick item is done on the caller's thread, if nothing is ahead of it.
        """
        pending: deque[Future[R]] = deque()
        for item in items:
            while pending and (len(pending) >= self.capacity or (is_quick(item) and pending[0].done())):
                yield pending.popleft().result()
            if not pending and is_quick(item):
                yield task(item)
            else:
                pending.append(self.submit(task, item))
        while pending:
            yield pending.popleft().result()

    def each(self, task: Callable[[T], object], items: Iterable[T]) -> None:
        """Run `task` on every item, or raise its first error."""
        deque(self.as_finished(task, items), maxlen=0)

    def as_finished(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results as they come, so that one slow item holds up no other."""
        finished: SimpleQueue[Future[R]] = SimpleQueue()
        unreported = 0
        for item in items:
            self.submit(task, item).add_done_callback(finished.put)
            unreported += 1
            while not finished.empty():
                unreported -= 1
                yield finished.get().result()
        for _ in range(unreported):
            yield finished.get().result()


def made_ahead(
    task: Callable[[T], R], items: Iterable[T], workers: int, *, backlog: int, is_quick: Callable[[T], bool]
) -> Generator[R, None, None]:
    """`Pool.in_order` for a generator, which any thread may draw from. Close it to end its threads."""

    def results() -> Generator[list[R], None, None]:
        with Pool(workers, backlog=backlog) as pool:
            yield from ([result] for result in pool.in_order(task, items, is_quick=is_quick))

    # The pool's deadline scope must not become that of whoever takes the results.
    context, made = copy_context(), results()
    try:
        while result := context.run(next, made, []):
            yield result.pop()
    finally:
        context.run(made.close)


@contextmanager
def read_ahead(items: Iterator[T], depth: Callable[[T], int] = lambda item: 1) -> Iterator[Iterator[T]]:
    """`items`, with more being made on another thread while the caller uses one. `depth` says how many more.

    While it says none, the caller's own thread makes them.
    """
    with Pool(1, backlog=_DEEPEST) as pool:

        def drawn() -> Iterator[T]:
            coming: deque[Future[list[T]]] = deque()
            while made := coming.popleft().result() if coming else list(islice(items, 1)):
                while len(coming) < min(depth(made[0]), _DEEPEST):
                    coming.append(pool.submit(list, islice(items, 1)))
                yield made.pop()

        try:
            yield drawn()
        except Exception as error:
            # Letting the items in hand finish keeps `items` usable, and its source unbroken, for the caller.
            failure = error
        else:
            return
    raise failure
