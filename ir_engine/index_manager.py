"""Sharing the latest commit of an index between the threads of a server."""

import os
import threading

from ir_engine.api import Index
from ir_engine.opening import FileVersion, get_file_version, open_reader, resolve_directory
from ir_engine.store.manifest import MANIFEST_FILE


class IndexManager:
    """Gives the threads of a server the latest commit of an index, like Lucene's SearcherManager.

    `IndexManager(index)` takes an `Index` or a path. The index need not exist yet.

    Attributes:
        path: The absolute path of the index directory.
    """

    def __init__(self, index: Index | str | os.PathLike[str]) -> None:
        self.path = index.path if isinstance(index, Index) else resolve_directory(index)
        self._reader = index.reader if isinstance(index, Index) else None
        self._manifest_path = str(self.path / MANIFEST_FILE)
        self._manifest_version: FileVersion = None
        self._open_lock = threading.Lock()

    def open_latest(self) -> Index:
        """Return the latest commit, at the cost of one `stat` call if it is unchanged. Raises as `Index.open` does."""
        version = get_file_version(self._manifest_path)
        if version is None or version != self._manifest_version:
            with self._open_lock:
                # The version is read first, so a commit during the open is detected by the next call.
                version = get_file_version(self._manifest_path)
                self._reader = open_reader(self.path, self._reader)
                self._manifest_version = version
        assert self._reader
        return Index(self._reader)
