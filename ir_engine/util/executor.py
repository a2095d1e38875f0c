"""The executor that runs a job's parallel tasks, on a thread pool or on a Dask cluster."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from ir_engine.errors import IREngineError, UsageError

_CONNECT_TIMEOUT_SECONDS = 10
NO_WORKERS_TIMEOUT_SECONDS = 20  # Enough for Dask to restart a worker process.
_POLL_INTERVAL_SECONDS = 1


def get_core_count() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


def run_in_daemon_thread[Result](function: Callable[[], Result]) -> Future[Result]:
    """Start `function` in a thread that, unlike an executor's, does not delay the exit after Ctrl-C."""
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future


@dataclass(frozen=True)
class Executor:
    """Runs tasks. On a cluster a task is pickled, can access only shared directories, and may run twice.

    Attributes:
        submit: Starts `task(*arguments)`, and returns its future.
        worker_count: The number of tasks that can run at once.
    """

    submit: Callable[..., Any]
    worker_count: int

    def map[Item, Result](self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `task(item)` in order. The number of pending tasks is bounded, and so is their memory."""
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(self.submit(task, item))
                if len(pending) > 2 * self.worker_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def start_executor(scheduler: Any = None, threads: int | None = None) -> Iterator[Executor]:
    """Yield a pool of `threads` threads, or the cluster of `scheduler`, which is an address or a Dask client."""
    if scheduler is None:
        thread_count = threads or get_core_count()
        with ThreadPoolExecutor(thread_count, "ir-engine") as pool:
            yield Executor(pool.submit, thread_count)
    else:
        with _connect_to_cluster(scheduler) as executor:
            yield executor


class _ClusterWatchdog:
    """Submits tasks, and cancels them if the cluster has no workers: Dask itself would wait indefinitely."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._futures: WeakSet[Any] = WeakSet()
        self._lock = threading.Lock()
        self.stopped = threading.Event()
        self.failure_reason: str | None = None

    def submit_task(self, task: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            future = self._client.submit(task, *arguments, pure=False)
            self._futures.add(future)
        return future

    def monitor_workers(self) -> None:
        last_seen = time.monotonic()
        while not self.stopped.wait(_POLL_INTERVAL_SECONDS):
            with suppress(OSError):  # The tasks report a lost scheduler themselves.
                if self._client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > NO_WORKERS_TIMEOUT_SECONDS:
                    self.failure_reason = f"it has had no workers for {NO_WORKERS_TIMEOUT_SECONDS} seconds."
                    with self._lock:
                        futures = list(self._futures)
                    self._client.cancel(futures)


@contextmanager
def _connect_to_cluster(scheduler: Any) -> Iterator[Executor]:
    try:
        import dask.config
        from distributed.client import Client, ClosedClientError, FutureCancelledError
        from distributed.comm import CommClosedError
        from distributed.scheduler import KilledWorker
    except ImportError:
        raise UsageError("A cluster needs Dask: install ir-engine with its `cluster` extra.") from None
    try:
        client = (
            Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            if isinstance(scheduler, str)
            else scheduler
        )
    except (OSError, ValueError) as error:
        raise UsageError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    if not isinstance(client, Client):
        raise UsageError(f"scheduler must be an address or a Dask client, not {type(scheduler).__name__}.")
    watchdog = _ClusterWatchdog(client)
    try:
        with suppress(TimeoutError):  # The workers may still be starting.
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_SECONDS)
        thread_count = sum(client.nthreads().values())
        if not thread_count:
            raise UsageError("The Dask scheduler has no workers. Start some with `dask worker`.")
        run_in_daemon_thread(watchdog.monitor_workers)
        # The SVD's basis is embedded in its tasks on purpose: scattered data would be lost with a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "100GB"}):
            yield Executor(watchdog.submit_task, thread_count)
    except (ClosedClientError, CommClosedError, FutureCancelledError, KilledWorker) as error:
        raise IREngineError(f"The cluster failed, so nothing was changed: {watchdog.failure_reason or error}") from None
    finally:
        watchdog.stopped.set()
        if client is not scheduler:
            client.close()
