"""The server's background work: updating the index, loading the kernels, and watching the sources."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import ir_engine
from ir_engine.errors import IREngineError, NoIndexError, StoreError
from ir_engine.util.progress import AdvanceCallback, logger, watch_progress

_STOP_TIMEOUT_SECONDS = 1


@dataclass(eq=False)
class _Step:
    label: str
    total: float | None
    completed: float = 0

    def advance(self, amount: float) -> None:
        self.completed += amount

    def __str__(self) -> str:
        return f"{self.label}, {min(self.completed / self.total, 1):.0%}" if self.total else self.label


class BackgroundIndexer:
    """Updates the index in a thread, so that the protocol is answered meanwhile.

    Args:
        path: The index directory.
        update: Builds or updates the index. None if the index is only read.
        watch: Whether to follow changes to the sources after `update`.
        timeout_seconds: How long a call waits for the first build. Calls wait for the update of an existing index
            only during the first `timeout_seconds / 2` after the start.
    """

    def __init__(self, path: Path, update: Callable[[], object] | None, watch: bool, timeout_seconds: float) -> None:
        self._path, self._update, self._watch, self._timeout_seconds = path, update, watch, timeout_seconds
        self._thread = threading.Thread(target=self._run_tasks, daemon=True)
        self._started = threading.Event()  # Set once the update has ended and the watcher runs.
        self._stopped = threading.Event()
        self._watcher: ir_engine.Watcher | None = None
        self._start_time = time.monotonic()
        self._steps: list[_Step] = []
        self._update_error = ""
        self._base_commit_id: int | None = None  # The commit from which the update started.

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_exception: object) -> None:
        self._stopped.set()
        self._thread.join(_STOP_TIMEOUT_SECONDS)

    @cached_property
    def _manager(self) -> ir_engine.IndexManager:
        return ir_engine.IndexManager(self._path)  # Imports numba, so it must not run before `initialize`.

    @contextmanager
    def _track_step(self, label: str, total: float | None) -> Iterator[AdvanceCallback]:
        self._steps.append(step := _Step(label, total))
        try:
            yield step.advance
        finally:
            self._steps.remove(step)

    def _read_commit_id(self) -> int | None:
        with suppress(IREngineError, OSError):
            return self._manager.open_latest().commit_id
        return None

    def _run_update(self, update: Callable[[], object]) -> None:
        """Run `update`, and repeat it if another writer interfered: several clients may start the same server."""
        while not self._stopped.is_set():
            self._base_commit_id = self._read_commit_id()
            try:
                with watch_progress(self._track_step):
                    update()
                return
            except IREngineError as error:
                is_locked = isinstance(error, StoreError) and isinstance(error.__context__, TimeoutError)
                if not is_locked and self._read_commit_id() == self._base_commit_id:
                    raise

    def _run_tasks(self) -> None:
        try:
            if self._update:
                self._run_update(self._update)
            else:
                self._manager.open_latest()
        except Exception as error:
            message = str(error) if isinstance(error, IREngineError | OSError) else repr(error)
            logger.error("Error: %s", message)
            self._update_error = message if self._update else ""
        threading.Thread(target=self._load_kernels, daemon=True).start()
        if self._watch:
            with ir_engine.Watcher(self._path) as watcher:
                self._watcher = watcher
                self._started.set()
                self._stopped.wait()
        self._started.set()

    def _load_kernels(self) -> None:
        with suppress(IREngineError, OSError):  # A tool call reports it.
            index = self._manager.open_latest()
            for document in index.sample_documents(1):
                index.retrieve(" ".join(document.text[:200].split()[:5]), max_words=100, syntax=False)

    def format_progress(self) -> str:
        """Return the running steps of the update and the time since the start."""
        return "; ".join([*map(str, self._steps[:]), f"{time.monotonic() - self._start_time:.0f} s since the start"])

    @property
    def is_updating(self) -> bool:
        return self._update is not None and not self._started.is_set()

    def open_latest(self) -> tuple[ir_engine.Index, list[str]]:
        """Return the latest commit, and notes on why it may be out of date. Raises TimeoutError in a first build."""
        call_time = time.monotonic()
        update_deadline = self._start_time + self._timeout_seconds / 2
        self._started.wait(update_deadline - call_time)
        is_updating = self.is_updating
        try:
            index = self._manager.open_latest()
        except NoIndexError as error:
            if not is_updating:
                message = f"The index could not be built: {self._update_error}" if self._update_error else str(error)
                raise NoIndexError(f"{message} The user must correct this, or the server's configuration.") from None
            if not self._started.wait(call_time + self._timeout_seconds - time.monotonic()):
                raise TimeoutError from None
            return self.open_latest()
        if self._watcher and not self._update and not self._watcher.wait_until_synced(0):
            is_updating = not self._watcher.wait_until_synced(update_deadline - time.monotonic())
            index = self._manager.open_latest()
        notes = []
        if is_updating:
            notes.append(f"The index is being updated ({self.format_progress()}), so recent changes may be missing.")
        if self._update_error and index.commit_id == self._base_commit_id:
            notes.append(f"The index may be out of date, because its update failed: {self._update_error}")
        return index, notes
