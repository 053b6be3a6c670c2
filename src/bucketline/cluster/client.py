"""The connection to a scheduler. Dask's client runs on a thread of its own, so every wait for it can be stopped."""

import asyncio
import io
import itertools
import threading
import uuid
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib.metadata import version
from typing import Any, TypeVar

from distributed import Client, KilledWorker

from bucketline.cluster.worker import PROGRESS_TOPIC
from bucketline.core import deadline
from bucketline.core.errors import BucketlineError, Unavailable, UsageError

T = TypeVar("T")

POLL_SECONDS = 0.1
PARTING_SECONDS = 10
ROLE_SHARE = 2.0**-20
"""A role is a label, so a task takes so little of the resource that `eu=1` limits nothing."""


def _standalone() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Nested functions are pickled whole, so these two run where bucketline is missing, and pass the scheduler."""

    def enter(wanted: str, key: str = "", packed: io.BytesIO | None = None) -> bytes | str:
        """Text says what is wrong with the worker."""
        from importlib import metadata, util

        from distributed import get_worker

        try:
            found = util.find_spec("bucketline") and metadata.version("bucketline")
        except metadata.PackageNotFoundError:
            found = None
        if found != wanted:
            name = f"The worker {get_worker().name} " if packed else ""
            return name + (f"has bucketline {found}" if found else "does not have bucketline")
        if packed is None:
            return b""
        from bucketline.cluster.worker import perform

        return perform(key, packed.getvalue())

    async def settle(prefix: str, dask_worker: Any) -> None:
        while any(str(key).startswith(prefix) for key in dask_worker.active_keys):
            await asyncio.sleep(0.05)

    return enter, settle


_enter, _settle = _standalone()


class Link:
    def __init__(self, address: str, roles: list[str], patience: float) -> None:
        self._address = address
        self._roles = roles
        self._patience = max(patience, 1)
        self._version = version("bucketline")
        self._prefix = f"bucketline-{uuid.uuid4().hex}-"
        self._numbers = itertools.count()
        self._client: Any = None
        self._unfinished: dict[str, Any] = {}
        self._abandoned_work = False
        self.progress: dict[str, tuple[int, int]] = {}
        """The items and bytes that each running task has reported, by its key."""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="bucketline-cluster", daemon=True)

    def open(self) -> None:
        self._thread.start()
        self._call(self._connect())

    def close(self) -> None:
        """Returns once the workers have stopped this link's tasks, or have had their time to."""
        try:
            wait([self._start(self._part())], PARTING_SECONDS)
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(PARTING_SECONDS)

    def threads(self) -> dict[str, int]:
        """How many tasks each worker with the roles can run at once, by its address."""
        workers = self._call(self._identity())["workers"]
        return {
            address: worker["nthreads"]
            for address, worker in workers.items()
            if all(worker["resources"].get(role, 0) >= ROLE_SHARE for role in self._roles)
        }

    def require_same_version(self, workers: list[str]) -> None:
        for address, answer in self._call(self._run(_enter, self._version, workers=workers)).items():
            if isinstance(answer, str):
                raise self._unfit(f"The worker {address} {answer}")

    def submit(self, packed: io.BytesIO) -> tuple[str, Future[bytes]]:
        """The task's key, and its pickled report. Cancelling the future stops the task."""
        key = f"{self._prefix}{next(self._numbers)}"
        return key, self._start(self._perform(key, packed))

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            asyncio.set_event_loop(self._loop)
            self._loop.run_forever()

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        future = self._start(asyncio.wait_for(work, self._patience))
        try:
            while not wait([future], POLL_SECONDS).done:
                deadline.check()
            return future.result()
        except OSError:
            raise self._unreachable() from None
        finally:
            future.cancel()

    async def _connect(self) -> None:
        # Dask's own limit is the longer one, so that it is this class that says what went wrong.
        self._client = Client(self._address, timeout=2 * self._patience, asynchronous=True, set_as_default=False)
        await self._client
        self._client.subscribe_topic(PROGRESS_TOPIC, self._note_progress)

    async def _identity(self) -> Any:
        if self._client.status != "running":
            raise self._unreachable()
        return await self._client.scheduler.identity(n_workers=-1)

    async def _run(self, function: Callable[..., Any], *arguments: object, workers: list[str] | None = None) -> Any:
        return await self._client.run(function, *arguments, workers=workers, on_error="ignore")

    def _note_progress(self, event: tuple[float, tuple[str, int, int]]) -> None:
        key, items, size = event[1]
        if key in self._unfinished:
            self.progress[key] = items, size

    async def _perform(self, key: str, packed: io.BytesIO) -> bytes:
        if self._client.status != "running":
            raise self._unreachable()
        resources = dict.fromkeys(self._roles, ROLE_SHARE) or None
        task = self._client.submit(_enter, self._version, key, packed, key=key, resources=resources)
        self._unfinished[key] = task
        try:
            answer: bytes | str = await task
        except asyncio.CancelledError:
            self._abandoned_work = True
            raise
        except Exception as error:
            raise self._explain(error) from error
        finally:
            self._unfinished.pop(key).release()
            self.progress.pop(key, None)
        if isinstance(answer, str):
            raise self._unfit(answer)
        return answer

    async def _part(self) -> None:
        if self._client is None:
            return
        if self._client.status == "running" and (self._abandoned_work or self._unfinished):
            await self._client.cancel(list(self._unfinished.values()))
            with suppress(OSError):
                await asyncio.wait_for(self._run(_settle, self._prefix), PARTING_SECONDS - 2)
        await self._client._close(fast=self._client.status != "running")

    def _explain(self, error: Exception) -> BucketlineError:
        if isinstance(error, KilledWorker):
            return Unavailable(
                f"{error.allowed_failures + 1} workers died in turn on one part of the job. "
                "See their logs; they may need more memory."
            )
        if self._client.status != "running":
            return self._unreachable()
        return BucketlineError(f"A task failed on the cluster ({type(error).__name__}). See the workers' logs.")

    def _unreachable(self) -> Unavailable:
        return Unavailable(
            f"The Dask scheduler at {self._address} does not answer. Check the address, and that it is running."
        )

    def _unfit(self, fault: str) -> UsageError:
        return UsageError(f"{fault}. Install bucketline {self._version} there, or keep the work from it with roles.")
