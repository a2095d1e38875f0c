"""File system notifications, delivered in batches to a queue."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import watchfiles

_QUIET_MILLISECONDS = 100  # A batch ends after this time without an event,
_MAX_BATCH_MILLISECONDS = 300  # or at this age.
_MAX_RELIABLE_BATCH_SIZE = 1000  # The kernel's queue may have overflowed during a larger batch.


class EventBatch(NamedTuple):
    paths: set[str]  # Resolved, except for the last component.
    is_burst: bool = False  # Notifications can be lost during a burst, and while directories are created or renamed.
    error: Exception | None = None  # The subscription has ended.


class Subscription:
    """Puts the changes in `directories` on `queue`, from the return of the constructor until `close`."""

    def __init__(self, directories: Sequence[str], recursive: bool, queue: SimpleQueue[EventBatch]) -> None:
        self._queue = queue
        self._started, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(
            target=self._forward_events, args=(directories, recursive), name="ir-engine-events", daemon=True
        )
        self._thread.start()
        self._started.wait()

    def close(self) -> None:
        """Deliver the pending events, and stop."""
        self._closed.set()
        self._thread.join()

    def _forward_events(self, directories: Sequence[str], recursive: bool) -> None:
        batches = watchfiles.watch(
            *directories,
            watch_filter=None,
            debounce=_MAX_BATCH_MILLISECONDS,
            step=_QUIET_MILLISECONDS,
            rust_timeout=1,
            yield_on_timeout=True,
            recursive=recursive,
            ignore_permission_denied=True,
        )
        try:
            with closing(batches):
                follows_batch = False
                for changes in batches:
                    self._started.set()
                    if changes:
                        self._queue.put(_create_batch(changes, follows_batch))
                    follows_batch = bool(changes)
                    if self._closed.is_set():
                        break
        except (OSError, RuntimeError) as error:
            self._queue.put(EventBatch(set(), error=error))
        finally:
            self._started.set()


def _create_batch(changes: set[tuple[watchfiles.Change, str]], follows_batch: bool) -> EventBatch:
    paths, is_burst = set(), follows_batch or len(changes) > _MAX_RELIABLE_BATCH_SIZE
    for change, location in changes:
        path = Path(location)
        is_directory = path.is_dir()
        # Other systems report a directory as modified with each of its entries.
        is_redundant = is_directory and change == watchfiles.Change.modified and sys.platform != "linux"
        if not is_redundant and not _is_process_output(path):
            # A directory that a symbolic link also leads to may be reported under the link's path.
            paths.add(str(Path(os.path.realpath(path.parent), path.name)))
            is_burst |= is_directory
    return EventBatch(paths, is_burst)


def _is_process_output(path: Path) -> bool:
    """Return whether stdout or stderr is redirected to `path`. Logging its commit would change it again."""
    with suppress(OSError):
        status = path.stat()
        return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (2, 1))
    return False
