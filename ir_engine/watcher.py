"""Following the changes of an index's sources in a background thread."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Self

from ir_engine.embeddings.models import ModelOption, load_encoder
from ir_engine.errors import IREngineError, SourceError
from ir_engine.indexing.background_refit import refit_snapshot
from ir_engine.indexing.changes import Changes
from ir_engine.indexing.file_events import EventBatch, Subscription
from ir_engine.indexing.mount_points import MountPoints
from ir_engine.indexing.operations import update_scanned_sources
from ir_engine.indexing.recorded_sources import RecordedSources
from ir_engine.indexing.writer import Resources, is_refit_due
from ir_engine.opening import FileVersion, get_file_version, open_reader, resolve_directory
from ir_engine.sources.source import PathSource
from ir_engine.store.manifest import MANIFEST_FILE
from ir_engine.store.reader import IndexReader
from ir_engine.util.plurals import format_count
from ir_engine.util.progress import AdvanceCallback, logger, watch_progress

_CHECK_INTERVAL_SECONDS = 1  # Between checks for what sends no notification: mounts, and commits of other processes.
_POLL_INTERVAL_SECONDS = 5  # Between full scans, while notifications are unavailable.
_MAX_RETRY_DELAY_SECONDS = 30
_MAX_LOGGED_SKIPPED = 10

# The device and inode of each watched directory, or None if it is missing, by its path and whether it is recursive.
type _Targets = dict[tuple[str, bool], tuple[int, int] | None]


class _Cancelled(BaseException):
    """Unwinds a write when the watcher is closed."""


class Watcher:
    """Keeps an index up to date with its recorded sources, in a background thread.

    `with Watcher(index_path):` returns at once. The thread syncs the index, and then commits each batch of changed
    files. It logs commits and errors to the `ir_engine` logger, and retries after an error. The index need not exist
    yet. `memory` is as in `Index.build`, and `on_commit` is called in the background with each commit's `Changes`.
    `embedding_model` is needed only for an index that was built with a callable.

    Attributes:
        path: The absolute path of the index directory.
    """

    def __init__(
        self,
        index_path: str | os.PathLike[str],
        *,
        memory: int | None = None,
        on_commit: Callable[[Changes], object] | None = None,
        embedding_model: ModelOption | None = None,
    ) -> None:
        self.path = resolve_directory(index_path)
        encoder = None if embedding_model is None else load_encoder(embedding_model, None)
        self._resources = Resources(memory, embedding_model=encoder, defer_refit=True)
        self._on_commit = on_commit
        self._queue: SimpleQueue[EventBatch] = SimpleQueue()
        self._closed, self._synced = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow_changes, name="ir-engine-watcher", daemon=True)
        self._refit_thread: threading.Thread | None = None
        self._refit_commit: int | None = None  # The last commit that was considered for a refit.
        self._recorded: RecordedSources | None = None
        self._manifest_path = str(self.path / MANIFEST_FILE)
        self._manifest_version: FileVersion = None
        self._subscriptions: list[Subscription] = []
        self._directories: list[tuple[str, bool]] = []
        self._targets: _Targets | None = None  # None forces a new subscription and a full scan.
        self._mount_points = MountPoints()
        self._changed_paths: set[str] = set()
        self._pending_keys: dict[str, set[str]] = {}  # The file keys to scan, by source name.
        self._failed_names: set[str] = set()  # The next change in such a source scans all of it.
        self._has_burst = False
        self._rescan_time: float | None = None
        self._last_warnings: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._queue.put(EventBatch(set()))
        self._thread.join()

    def wait_until_synced(self, timeout_seconds: float | None = None) -> bool:
        """Wait for the first sync, after which changes are followed. Returns False on a timeout."""
        return self._synced.wait(timeout_seconds)

    def _follow_changes(self) -> None:
        with suppress(_Cancelled), watch_progress(self._track_cancellation):
            retry_delay = 0
            while not self._closed.is_set():
                retry_delay = min(2 * retry_delay or 1, _MAX_RETRY_DELAY_SECONDS)
                with self._log_errors("index"):
                    self._apply_changes()
                    self._synced.set()
                    retry_delay = 0
                retry_time, version = time.monotonic() + retry_delay, get_file_version(self._manifest_path)
                self._receive_events()
                # After an error, back off until another process commits. The failed write caused events of its own.
                while time.monotonic() < retry_time and version == get_file_version(self._manifest_path):
                    if self._closed.wait(_CHECK_INTERVAL_SECONDS):
                        break
        for subscription in self._subscriptions:
            subscription.close()
        if self._refit_thread:
            self._refit_thread.join()

    @contextmanager
    def _track_cancellation(self, label: str, total: float | None) -> Iterator[AdvanceCallback]:
        """A `ProgressListener` that aborts the running write once the watcher is closed."""

        def raise_if_closed(amount: float) -> None:
            if self._closed.is_set():
                raise _Cancelled

        raise_if_closed(0)
        yield raise_if_closed

    @contextmanager
    def _log_errors(self, topic: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The thread must outlive any failed write.
            is_expected = isinstance(error, IREngineError | OSError)
            self._warn_once(topic, str(error) if is_expected else f"Updating {self.path} failed: {error!r}")
        else:
            self._last_warnings.pop(topic, None)

    def _warn_once(self, topic: str, message: str) -> None:
        if self._last_warnings.get(topic) != message:
            self._last_warnings[topic] = message
            logger.warning("%s", message)

    def _receive_events(self) -> None:
        """Wait for a batch or for the next check, and collect all queued batches."""
        with suppress(Empty):
            batch = self._queue.get(timeout=_CHECK_INTERVAL_SECONDS)
            while True:
                self._changed_paths |= batch.paths
                if batch.error:
                    message = f"File notifications failed, so the sources are scanned every {_POLL_INTERVAL_SECONDS} s"
                    self._warn_once("notifications", f"{message}: {batch.error}")
                    self._rescan_time = time.monotonic() + _POLL_INTERVAL_SECONDS
                self._has_burst |= batch.is_burst
                batch = self._queue.get_nowait()

    def _load_sources(self) -> RecordedSources:
        """Return the sources of the latest commit, which another process may have made."""
        version, previous = get_file_version(self._manifest_path), self._recorded
        if previous and version and version == self._manifest_version:
            return previous
        recorded = RecordedSources(open_reader(self.path, previous.reader if previous else None))
        if not previous or recorded.paths != previous.paths:
            self._targets = None
            if not recorded.paths:
                logger.warning("%s has no file or directory as a source, so there is nothing to watch yet.", self.path)
        self._recorded, self._manifest_version = recorded, version
        return recorded

    def _stat_targets(self) -> _Targets:
        targets: _Targets = dict.fromkeys(self._directories)
        for target in targets:
            with suppress(OSError):
                status = Path(target[0]).stat()
                targets[target] = status.st_dev, status.st_ino
        return targets

    def _subscribe(self, recorded: RecordedSources) -> None:
        """Replace the subscriptions, and schedule a full scan for the changes that they missed."""
        # An editor may replace a file, so a source that is one file is watched through its directory.
        self._directories = [
            (str(Path(path).parent), False) if name in recorded.catalog[name].files else (path, True)
            for name, path in recorded.paths.items()
        ]
        self._targets, self._rescan_time = self._stat_targets(), None
        while self._subscriptions:
            self._subscriptions.pop().close()
        for recursive in (True, False):
            if paths := [path for (path, flag), identity in self._targets.items() if identity and flag == recursive]:
                self._subscriptions.append(Subscription(paths, recursive, self._queue))
        self._pending_keys = {name: {name} for name in recorded.paths}

    def _apply_changes(self) -> None:
        recorded = self._load_sources()
        paths, self._changed_paths = self._changed_paths, set()
        for name, key in recorded.find_keys(paths):
            self._pending_keys.setdefault(name, set()).add(name if name in self._failed_names else key)
        is_rescan_due = time.monotonic() >= (self._rescan_time or float("inf"))
        # A directory that is deleted and created again may get the same inode.
        is_replaced = any(path in paths for path, _ in self._targets or ())
        if (
            self._mount_points.check_for_changes()
            or is_rescan_due
            or is_replaced
            or self._targets != self._stat_targets()
        ):
            self._subscribe(recorded)
        sources = [source for name in self._pending_keys if (source := self._scan_source(recorded, name))]
        if sources:
            self._update_sources(sources)
            if self._has_burst:  # Once it is over, a full scan finds the changes whose notifications were lost.
                self._rescan_time = time.monotonic() + _CHECK_INTERVAL_SECONDS
        self._has_burst = False
        self._pending_keys.clear()
        self._start_refit(self._load_sources().reader)

    def _scan_source(self, recorded: RecordedSources, name: str) -> PathSource | None:
        source = recorded.scan_changes(name, self._pending_keys[name])
        if source and (entry := recorded.describe_unavailable(source)):
            self._failed_names.add(name)
            self._warn_once(f"source/{name}", f"{entry}.")
            return None
        return self._mount_points.protect_unmounted(source) if source and (source.files or source.scopes) else None

    def _update_sources(self, sources: list[PathSource]) -> None:
        """Commit the changes of `sources`. One that is refused does not hold back the others."""
        reader = self._load_sources().reader
        try:
            changes = update_scanned_sources(reader, sources, self._resources)
        except SourceError as error:
            if len(sources) > 1:
                self._update_sources(sources[: len(sources) // 2])
                self._update_sources(sources[len(sources) // 2 :])
            else:
                self._failed_names.add(sources[0].name)
                self._warn_once(f"source/{sources[0].name}", str(error))
            return
        for source in sources:
            self._failed_names.discard(source.name)
            self._last_warnings.pop(f"source/{source.name}", None)
        self._report_changes(changes)

    def _report_changes(self, changes: Changes) -> None:
        for entry in changes.skipped[:_MAX_LOGGED_SKIPPED]:
            self._warn_once(f"file/{entry.file}/{entry.row}", f"Skipped {entry}")
        counts = {"added": changes.added, "replaced": changes.replaced, "deleted": changes.deleted}
        events = [f"{count:,} {verb}" for verb, count in counts.items() if count] + ["refitted"] * changes.refitted
        if events:
            logger.info("%s holds %s: %s.", self.path, format_count(changes.documents, "document"), ", ".join(events))
            if self._on_commit:
                with self._log_errors("on_commit"):
                    self._on_commit(changes)

    def _start_refit(self, reader: IndexReader) -> None:
        if reader.commit_checksum != self._refit_commit and not (self._refit_thread and self._refit_thread.is_alive()):
            self._refit_commit = reader.commit_checksum
            if is_refit_due(reader):
                self._refit_thread = threading.Thread(
                    target=self._refit_model, args=(reader,), name="ir-engine-refit", daemon=True
                )
                self._refit_thread.start()

    def _refit_model(self, snapshot: IndexReader) -> None:
        with suppress(_Cancelled), watch_progress(self._track_cancellation), self._log_errors("refit"):
            if changes := refit_snapshot(snapshot, self._resources):
                self._report_changes(changes)
