"""Slow jobs, such as the map or a duplicate report. Each runs once for a commit, outside the server's threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any

from flask import Response
from werkzeug.exceptions import TooManyRequests

type JobKey = tuple[int, *tuple[Hashable, ...]]  # The first item is the commit id.

MAX_WAITING_REQUESTS = 4  # Requests that may block a server thread on a job or a download.
_MAX_RUNNING_JOBS = 2  # More than one, so that a long report does not block the map.
_MAX_PENDING_JOBS = 8
_MAX_CACHED_JOBS = 24
_MEDIA_TYPES = {"csv": "text/csv", "html": "text/html", "json": "application/json", "jsonl": "application/jsonl"}


class JobPending(TooManyRequests):
    def __init__(self) -> None:
        super().__init__("The result is still being computed. Retry in a moment.", retry_after=1)


class JobRunner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running_slots = threading.Semaphore(_MAX_RUNNING_JOBS)
        self._waiting_slots = threading.Semaphore(MAX_WAITING_REQUESTS)
        self._jobs: OrderedDict[JobKey, Future[Any]] = OrderedDict()  # Least recently used first.

    def wait_for_result[Value](self, key: JobKey, compute: Callable[[], Value], timeout: float | None) -> Value:
        """Raises JobPending after `timeout` seconds, or at once if too many requests are waiting."""
        job = self._submit_job(key, compute)
        if not job.done():
            with self._acquire_waiting_slot():
                if not wait([job], timeout).done:
                    raise JobPending
        return job.result()

    def stream_download(self, file_name: str, generate_chunks: Callable[[], Iterator[str]]) -> Response:
        """Stream a file. It blocks a server thread, so it takes a waiting slot until the response is closed."""
        with self._acquire_waiting_slot() as slot:
            response = Response(generate_chunks(), mimetype=_MEDIA_TYPES[file_name.rpartition(".")[2]])
            response.headers["Content-Disposition"] = f"attachment; filename={file_name}"
            response.call_on_close(slot.pop_all().close)
        return response

    def evict_other_commits(self, commit_id: int) -> None:
        """Drop the finished jobs of every commit but this one."""
        with self._lock:
            for key in [key for key, job in self._jobs.items() if key[0] != commit_id and job.done()]:
                del self._jobs[key]

    def _acquire_waiting_slot(self) -> ExitStack:
        """Return a context that releases the slot. Raises JobPending if none is free."""
        if not self._waiting_slots.acquire(blocking=False):
            raise JobPending
        slot = ExitStack()
        slot.callback(self._waiting_slots.release)
        return slot

    def _submit_job[Value](self, key: JobKey, compute: Callable[[], Value]) -> Future[Value]:
        with self._lock:
            if key not in self._jobs:
                finished_keys = [other_key for other_key, job in self._jobs.items() if job.done()]
                if len(self._jobs) - len(finished_keys) >= _MAX_PENDING_JOBS:
                    raise JobPending
                if len(self._jobs) >= _MAX_CACHED_JOBS:
                    del self._jobs[finished_keys[0]]
                self._jobs[key] = Future()
                # A daemon thread, so that Ctrl-C does not wait for it.
                threading.Thread(target=self._run_job, args=(key, self._jobs[key], compute), daemon=True).start()
            self._jobs.move_to_end(key)
            return self._jobs[key]

    def _run_job[Value](self, key: JobKey, job: Future[Value], compute: Callable[[], Value]) -> None:
        with self._running_slots:
            try:
                job.set_result(compute())
            except Exception as error:
                with self._lock:  # Errors are not cached: the next request runs the job again.
                    del self._jobs[key]
                job.set_exception(error)
