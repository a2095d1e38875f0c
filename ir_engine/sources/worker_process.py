"""Running an extractor in a worker process, so that a crash or a hang fails a single file.

The workers are plain subprocesses, because no process pool meets the requirements. Every pool that is built on
`multiprocessing`, which includes `concurrent.futures`, pebble 5.2 and loky 3.7, refuses to start in a daemonic
process, and a Dask worker is one. In addition, the first two import the caller's `__main__` again where they cannot
fork, as on Windows, and loky fails every pending task when one worker dies and has no timeout for a task.
"""

import atexit
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from ir_engine.sources.records import ExtractionError
from ir_engine.util.executor import get_core_count

# The timeout for one file grows with its size.
MIN_TIMEOUT_SECONDS, TIMEOUT_SECONDS_PER_MB, MAX_TIMEOUT_SECONDS = 30.0, 10.0, 600.0
MAX_MEMORY_BYTES = 6 << 30
_BOOTSTRAP_CODE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_requests; serve_requests()"
_responses: IO[bytes] | None = None  # In a worker process, the pipe to its parent.


class _TimeoutExtension(NamedTuple):
    seconds: float


class _Progress(NamedTuple):
    part_index: int | None


class WorkerDiedError(ExtractionError):
    """The worker crashed or timed out. `part_index` is the part that caused it (see `report_part`), if known."""

    part_index: int | None = None


class _Worker:
    """One worker process, started on first use, after it dies, and after the parent forks."""

    _process: Any = None
    _parent_pid = 0  # The process that started `_process`; 0 if there is none.

    def run_extractor[Result](self, extract: Callable[[bytes], Result], data: bytes) -> Result:
        if self._parent_pid != os.getpid() or self._process.poll() is not None:
            self._start_process()
        base_seconds = min(MIN_TIMEOUT_SECONDS + TIMEOUT_SECONDS_PER_MB * len(data) / 1e6, MAX_TIMEOUT_SECONDS)
        timeout_seconds = base_seconds
        timer, timer_start = self._start_timer(timeout_seconds), time.monotonic()
        part_index, part_start = None, timer_start
        try:
            pickle.dump((extract, data), self._process.stdin)
            self._process.stdin.flush()
            while isinstance(message := pickle.load(self._process.stdout), _Progress | _TimeoutExtension):
                if isinstance(message, _Progress):
                    part_index, part_start = message.part_index, time.monotonic()
                else:
                    timer.cancel()
                    timeout_seconds = base_seconds + message.seconds
                    timer, timer_start = self._start_timer(timeout_seconds), time.monotonic()
            response: Result | ExtractionError = message
        except BaseException as error:
            self.stop_process()  # Also after Ctrl-C: the next file would otherwise receive this response.
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                failure = WorkerDiedError(f"its reader crashed, or took over {timeout_seconds:.0f} seconds")
                now = time.monotonic()
                # A part causes a timeout only if it used most of the time.
                if now - timer_start < timeout_seconds or now - part_start > timeout_seconds / 2:
                    failure.part_index = part_index
                raise failure from None
            raise
        finally:
            timer.cancel()
        if isinstance(response, ExtractionError):
            raise response
        return response

    def _start_timer(self, timeout_seconds: float) -> threading.Timer:
        timer = threading.Timer(timeout_seconds, self._process.kill)
        timer.daemon = True
        timer.start()
        return timer

    def _start_process(self) -> None:
        self.stop_process()
        command = [sys.executable, "-c", _BOOTSTRAP_CODE, *map(str, sys.path)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._parent_pid = os.getpid()

    def stop_process(self) -> None:
        if self._parent_pid == os.getpid():
            with suppress(OSError), self._process:
                self._process.kill()
        self._parent_pid = 0


_idle_workers: queue.LifoQueue[_Worker] = queue.LifoQueue()
for _ in range(get_core_count()):
    _idle_workers.put(_Worker())
    atexit.register(_idle_workers.queue[-1].stop_process)


def run_in_subprocess[Result](extract: Callable[[bytes], Result], data: bytes) -> Result:
    """Return `extract(data)`, computed in a worker process. Any failure is raised as `ExtractionError`."""
    worker = _idle_workers.get()
    try:
        return worker.run_extractor(extract, data)
    finally:
        _idle_workers.put(worker)


def extend_timeout(seconds: float) -> None:
    """Restart the running extractor's timeout with `seconds` added. Outside a worker process, do nothing."""
    _send_response(_TimeoutExtension(seconds))


def report_part(part_index: int | None) -> None:
    """Tell the parent which part of the file, such as a page, the extractor reads next, or None after the last."""
    _send_response(_Progress(part_index))


def _send_response(response: object) -> None:
    if _responses is not None:
        pickle.dump(response, _responses)
        _responses.flush()


def call_extractor[Result](extract: Callable[[bytes], Result], data: bytes) -> Result | ExtractionError:
    """Return `extract(data)`, or its failure as an `ExtractionError`."""
    try:
        return extract(data)
    except ExtractionError as error:
        return error.with_traceback(None)  # The frames would retain the extractor's buffers during a batch.
    except Exception as error:
        return ExtractionError(f"it is damaged, or not in the format of its suffix ({error!s:.200})")


def serve_requests() -> None:
    """The main loop of a worker process, which ends when the parent closes the pipe."""
    global _responses
    _responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints to stdout must not corrupt the responses.
    warnings.simplefilter("ignore")
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        _send_response(call_extractor(*pickle.load(sys.stdin.buffer)))
