"""Scanning the sources that the catalog records, in full or only at the paths that changed."""

import os
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from pathlib import Path

from ir_engine.document.batches import Skipped
from ir_engine.indexing.fingerprints import UNREAD
from ir_engine.indexing.identity import get_nested_key, has_key_within, is_present
from ir_engine.indexing.source_options import SourceOptions
from ir_engine.sources.discovery import DESCRIPTOR_PATH
from ir_engine.sources.source import PathSource, is_within
from ir_engine.sources.walker import scan_path
from ir_engine.store.reader import IndexReader


class RecordedSources:
    """The files and directories that one commit was read from.

    Attributes:
        paths: The resolved path of each, by source name.
    """

    def __init__(self, reader: IndexReader) -> None:
        self.reader = reader
        self.catalog = reader.read_catalog()
        self._index_directory = os.path.realpath(reader.directory)
        # A pruned source has no files, and its path may now belong to another source.
        used_paths = {state.path for state in self.catalog.values() if state.files}
        self.paths = {
            name: state.path
            for name, state in self.catalog.items()
            if state.path
            and not DESCRIPTOR_PATH.fullmatch(state.path)
            and (state.files or state.path not in used_paths)
        }
        self._names = {path: name for name, path in self.paths.items()}

    def scan_source(self, name: str, scopes: Set[str] = frozenset()) -> PathSource:
        """List the files of the source `name`, or only those within the file keys `scopes`."""
        state, path = self.catalog[name], Path(self.paths[name])
        path_filter = SourceOptions(self.reader.settings.reading, state.options).create_path_filter(name)
        if not (path.is_dir() or path.is_file()):  # Reading a named pipe would block.
            return PathSource(name, path, is_missing=True)
        return scan_path(path, name, self._index_directory, path_filter, scopes)

    def describe_unavailable(self, source: PathSource) -> Skipped | None:
        """Report `source` if it had files and now has none, as on an unmounted disk."""
        if source.files or source.scopes or not self.catalog[source.name].files:
            return None
        condition = "missing" if source.is_missing else "unreadable" if source.listing_errors else "empty"
        cause = f"{source.path} is {condition}, so its documents are kept; to delete them, run index with --prune"
        return Skipped(source.name, None, cause)

    def find_keys(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield the source name and the file key of each of the resolved `paths`, in every source that contains it."""
        for path in map(Path, paths):
            if not path.is_relative_to(self._index_directory):
                # The ignore rules of a directory can affect any file in it.
                path = path.parent if path.name == ".gitignore" and str(path) not in self._names else path
                for root in map(str, (path, *path.parents)):
                    if name := self._names.get(root):
                        yield name, name if root == str(path) else get_nested_key(name, root, str(path))

    def scan_changes(self, name: str, keys: Set[str]) -> PathSource | None:
        """List the files of the source `name` within `keys`. Returns None if no document can be affected."""
        state = self.catalog[name]
        if name in keys or not state.files or not is_present(self.paths[name]):
            return self.scan_source(name)
        source = self.scan_source(name, keys)
        if source.scopes and not source.files:
            if all(is_within(key, keys) for key in state.files):
                return self.scan_source(name)
            if not source.listing_errors and not any(has_key_within(state.files, key) for key in keys):
                return None
        # A file that lost an id to another one is read again, since the id may now be free.
        shadowed_keys = {
            key
            for key, entries in state.skipped.items()
            if state.files.get(key) == UNREAD and any(entry.row is not None for entry in entries)
        }
        return self.scan_source(name, keys | shadowed_keys) if shadowed_keys else source

    def scan_all(self, prune: bool) -> tuple[list[PathSource], list[Skipped]]:
        """Return the sources to update, and a report of each unavailable one. `prune` updates those too."""
        sources, unavailable = [], []
        for source in map(self.scan_source, self.paths):
            if not prune and (entry := self.describe_unavailable(source)):
                unavailable.append(entry)
            elif source.files or self.catalog[source.name].files:
                sources.append(replace(source, is_missing=False))
        return sources, unavailable
