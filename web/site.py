"""The state that requests share: the latest commit of the index, and the results of slow jobs on it."""

import os
import shlex
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from flask import current_app, request
from werkzeug.local import LocalProxy

from ir_engine import DuplicateReport, Index, IndexManager, Info, Neighbour

from .access import AccessPolicy, is_api_request
from .jobs import JobRunner

_SEARCH_LOCK_TIMEOUT_SECONDS = 0.05
_BROWSER_TIMEOUT_SECONDS = 2.0  # After this, a browser gets a page that reloads itself.


class Site:
    def __init__(self, index: Index | str | os.PathLike[str], access: AccessPolicy, serves_originals: bool) -> None:
        self.manager = IndexManager(index)
        self.access = access
        self.serves_originals = serves_originals
        self.jobs = JobRunner()
        self._commit_id: int | None = None
        self._search_lock = threading.Lock()

    def open_index(self) -> Index:
        """Return the latest commit, which a request should use throughout. Raises StoreError if there is none."""
        index = self.manager.open_latest()
        if index.commit_id != self._commit_id:
            self._commit_id = index.commit_id
            self.jobs.evict_other_commits(index.commit_id)
        return index

    @contextmanager
    def serialize_search(self) -> Iterator[None]:
        """Run one search at a time, since GIL contention halves the throughput. After a timeout, run it anyway."""
        is_locked = self._search_lock.acquire(timeout=_SEARCH_LOCK_TIMEOUT_SECONDS)
        try:
            yield
        finally:
            if is_locked:
                self._search_lock.release()

    def run_cached_job[Value](self, index: Index, function: Callable[..., Value], *arguments: Hashable) -> Value:
        """Return `function(index, *arguments)`, computed once for each commit on a background thread.

        A browser's first request times out with JobPending. The reload that follows has no timeout.
        """
        is_browser = not is_api_request() and "text/html" in request.headers.get("Accept", "")
        timeout = _BROWSER_TIMEOUT_SECONDS if is_browser and request.referrer != request.url else None
        key = (index.commit_id, function, arguments)
        return self.jobs.wait_for_result(key, lambda: function(index, *arguments), timeout)

    def find_neighbours(self, index: Index, word: str, k: int) -> list[Neighbour]:
        self.run_cached_job(index, Index.word_space)  # Building the space is the slow part.
        return index.words(word, k)

    def find_duplicates(self, threshold: float) -> DuplicateReport:
        """Only a local client gets the paths on the server."""
        report = self.run_cached_job(self.open_index(), _find_duplicate_groups, threshold)
        return report if self.access.is_local_request else report.redacted

    def get_info(self) -> Info:
        """Describe the index. Only a local client gets the paths on the server."""
        info = self.open_index().info()
        if self.access.is_local_request:
            return info
        paths = [source.path for source in info.sources if source.path]
        model = info.embedding_model
        return replace(
            info,
            path="",
            settings=replace(info.settings, spacy_model=None),
            embedding_model=model if model is None or not Path(model).is_absolute() else "…",
            sources=tuple(replace(source, path=None) for source in info.sources),
            skipped=tuple(replace(entry, cause=self.redact_paths(entry.cause, *paths)) for entry in info.skipped),
        )

    def format_command(self, arguments: str) -> str:
        """Return a command for this index that works in any directory. A remote client gets the placeholder INDEX."""
        path = shlex.quote(str(self.manager.path)) if self.access.is_local_request else "INDEX"
        return f"ir-engine {arguments} -i {path}"

    def redact_paths(self, message: str | Exception, *paths: str) -> str:
        """Remove `paths` and the index directory from a message, unless the client is local."""
        text = str(message)
        if not self.access.is_local_request:
            for path in sorted((str(self.manager.path), *paths), key=len, reverse=True):
                text = text.replace(path, "…")
        return text


def _find_duplicate_groups(index: Index, threshold: float) -> DuplicateReport:
    report = index.duplicates(threshold)
    _ = report.review.filters, report.review.version  # These are slow too, so they are cached on the job's thread.
    return report


site = cast(Site, LocalProxy(lambda: current_app.extensions["ir_engine"]))  # The current app's.
