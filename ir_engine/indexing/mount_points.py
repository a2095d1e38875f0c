"""The file systems that are mounted inside a source. An unmounted one looks like a directory that was emptied."""

import os
from dataclasses import replace
from pathlib import Path

from ir_engine.document.batches import Skipped
from ir_engine.indexing.identity import is_present
from ir_engine.sources.source import PathSource, get_source_name

_UNMOUNTED_CAUSE = "its file system is not mounted, so its documents are kept"


class MountPoints:
    """Remembers the mount points that full scans have found files in."""

    def __init__(self) -> None:
        self._paths: dict[str, Path] = {}  # By directory key.
        self._mounted_keys: set[str] = set()

    def check_for_changes(self) -> bool:
        """Return whether a file system was mounted or unmounted since the last call."""
        previous = self._mounted_keys
        self._mounted_keys = {key for key, path in self._paths.items() if os.path.ismount(path)}
        return self._mounted_keys != previous

    def protect_unmounted(self, source: PathSource) -> PathSource:
        """Return `source` with a listing error for each unmounted directory, which keeps its documents."""
        if not source.scopes:
            self._record_mount_points(source)
        errors = [
            Skipped(key, None, _UNMOUNTED_CAUSE)
            for key, path in self._paths.items()
            if get_source_name(key) == source.name
            and source.is_in_scope(key)
            and not (os.path.ismount(path) or is_present(str(path)))
        ]
        return replace(source, listing_errors=source.listing_errors + errors)

    def _record_mount_points(self, source: PathSource) -> None:
        visited_keys = {source.name, ""}
        for parent_key, file in {file.key.rpartition("/")[0]: file for file in source.files}.items():
            key, path = parent_key, file.path.parent
            while key not in visited_keys:
                visited_keys.add(key)
                if os.path.ismount(path):
                    self._paths[key] = path
                    self._mounted_keys.add(key)
                key, path = key.rpartition("/")[0], path.parent
