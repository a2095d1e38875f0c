"""Matching the sources of a write with those in the catalog. A path identifies a source; a name alone never does."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ir_engine.errors import SourceError
from ir_engine.indexing.fingerprints import Fingerprinter
from ir_engine.indexing.provenance import select_source_documents
from ir_engine.sources.discovery import DESCRIPTOR_PATH, require_distinct_names
from ir_engine.sources.source import PathSource, Source, escape_file_name, is_within
from ir_engine.sources.walker import scan_path
from ir_engine.store.manifest import Catalog
from ir_engine.store.reader import IndexReader
from ir_engine.util.progress import logger


def make_empty_source_error(source: Source, condition: str) -> SourceError:
    return SourceError(
        f"{source.path} is {condition}, so nothing was changed. To remove its documents from the index, pass --prune."
    )


def is_present(path: str) -> bool:
    """Return whether `path` exists and is not an empty directory, such as an unused mount point."""
    try:
        return (not Path(path).is_dir() and Path(path).exists()) or any(Path(path).iterdir())
    except OSError:
        return False


def get_nested_key(name: str, directory: str, path: str) -> str:
    """Return the file key that `path` has in the source `name` at `directory`."""
    return f"{name}/{escape_file_name(Path(path).relative_to(directory).as_posix())}"


def _find_nested_keys(source: PathSource, paths: dict[str, str]) -> dict[str, str]:
    """Return, by source name, the file key in `source` of each of `paths` that is inside it."""
    directory = source.real_path
    prefix = os.path.join(directory, "")  # noqa: PTH118 (string comparison is faster with many sources)
    return {
        name: get_nested_key(source.name, directory, path)
        for name, path in (paths.items() if Path(directory).is_dir() else ())
        if path.startswith(prefix) and path != directory
    }


def has_key_within(file_keys: Iterable[str], key: str) -> bool:
    """Return whether one of `file_keys` is `key`, or is in the directory `key`."""
    prefix = f"{key}/"
    return any(file_key == key or file_key.startswith(prefix) for file_key in file_keys)


class SourceResolver:
    """Resolves the sources of one write. docs/indexing.md lists the rules under "Source identity"."""

    def __init__(self, reader: IndexReader, catalog: Catalog, fingerprinter: Fingerprinter, prune: bool) -> None:
        self._reader = reader
        self._catalog = catalog
        self._fingerprinter = fingerprinter
        self._prune = prune
        self._paths = {  # The indexed files and directories, by source name.
            name: state.path
            for name, state in catalog.items()
            if state.path and state.files and not DESCRIPTOR_PATH.fullmatch(state.path)
        }
        self._names = {path: name for name, path in self._paths.items()}
        self._index_directory = os.path.realpath(reader.directory)
        self._scans: dict[str, PathSource] = {}
        self._scopes: dict[str, set[str]] = {}  # The named parts of each indexed directory.

    def resolve_sources(self, sources: list[Source]) -> list[Source]:
        """Return `sources` under their catalog names, each file in exactly one. Raises SourceError if ambiguous."""
        distinct: dict[str | int, Source] = {}
        for index, source in enumerate(sources):
            distinct.setdefault(source.real_path or index, source)
        resolved = list(filter(None, map(self._resolve_source, distinct.values())))
        whole_paths = {source.real_path for source in resolved}
        resolved += [self._scan_scopes(name) for name in self._scopes if self._paths[name] not in whole_paths]
        resolved = require_distinct_names(list(map(self._mark_named_files, resolved)))
        self._check_renames(resolved)
        return self._separate_nested(resolved)

    def _resolve_source(self, source: Source) -> Source | None:
        """Return the source to read, or None if it is read as a scope of an indexed directory."""
        if not isinstance(source, PathSource):
            if source.name in self._paths:
                raise self._make_name_error(source)
            return source
        path, state = source.real_path, self._catalog.get(source.name)
        if self._paths.get(source.name) == path:
            return self._require_files(source)
        if name := self._names.get(path):
            raise SourceError(
                f"{source.path} is in the index already, as {name!r}. Update it with --name {shlex.quote(name)}."
            )
        if source.name in self._paths and self._can_relocate(source, source.has_explicit_name and self._prune):
            return self._require_files(source)
        if self._add_scope(source, path):
            return None
        if source.is_missing and self._prune and state and state.path == path:  # It was pruned before.
            return replace(source, is_missing=False)
        if source.name in self._paths or (state and len(select_source_documents(self._reader, source.name))):
            raise self._make_name_error(source)
        return source

    def _can_relocate(self, source: PathSource, is_requested: bool) -> bool:
        """Return whether `source` may take over the catalog entry of its name, which has another path.

        Two of three conditions must hold: the old path is gone, the files are the same, and `is_requested`, which
        means that the user gave --name and --prune.
        """
        if is_requested == (not is_present(self._paths[source.name])):
            return is_requested
        return self._fingerprinter.is_moved(source, self._catalog[source.name])

    def _require_files(self, source: PathSource) -> PathSource:
        """Refuse a known source that looks like an unmounted disk, unless it is to be pruned."""
        if not (source.files or source.scopes or self._prune):
            raise make_empty_source_error(source, "missing" if source.is_missing else "empty")
        return replace(source, is_missing=False)

    def _make_name_error(self, source: Source) -> SourceError:
        known_path = self._paths.get(source.name)
        if source.is_missing:
            location = f" The source {source.name!r} is at {known_path}." if known_path else ""
            return SourceError(f"There is no file or directory at {source.path}.{location} Check the path.")
        message = (
            f"Two sources are called {source.name!r}: {known_path or 'piped input'}, which is in the index, and "
            f"{source.real_path or 'piped input'}. Give the new one another name with --name, or its own index with -i."
        )
        if known_path and isinstance(source, PathSource) and self._can_relocate(source, is_requested=True):
            message += f" If it replaces the old one, update with --name {shlex.quote(source.name)} --prune."
        return SourceError(message)

    def _has_new_files(self, source: PathSource) -> bool:
        known_files = self._catalog[source.name].files if source.name in self._paths else {}
        return any(file.key not in known_files for file in source.files)

    def _check_renames(self, sources: list[Source]) -> None:
        """Check each indexed source whose path is gone against the sources that have new files."""
        names = {source.name for source in sources}
        growing = [source for source in sources if isinstance(source, PathSource) and self._has_new_files(source)]
        for name, path in self._paths.items() if growing else ():
            if name not in names and not is_present(path):
                self._check_missing_source(name, growing)

    def _check_missing_source(self, name: str, growing: list[PathSource]) -> None:
        """Refuse a new source in `growing` that has the files of the source `name`; otherwise log a warning."""
        path, state = self._paths[name], self._catalog[name]
        prune_command = shlex.join(["ir-engine", "index", path, "--name", name, "--prune", "-i", self._index_directory])
        for source in (source for source in growing if source.name not in self._paths):
            is_moved = self._fingerprinter.is_moved(source, state)
            if is_moved or (not source.has_explicit_name and self._fingerprinter.is_similar(source, state)):
                raise SourceError(
                    f"{source.path} has the files of the source {name!r}, whose path {path} is gone. If it was "
                    f"renamed, update it with --name {shlex.quote(name)}{'' if is_moved else ' --prune'}. To index it "
                    f"under a new name, first remove the old documents: {prune_command}"
                )
        logger.warning(
            "The source %r is no longer at %s, and keeps its documents. If its files were moved into %s, "
            "remove the old documents: %s",
            *(name, path, growing[0].path, prune_command),
        )

    def _scan_source(self, name: str) -> PathSource:
        """List the files of the indexed source `name`. It has none if its path is gone."""
        if name not in self._scans:
            self._scans[name] = replace(
                scan_path(Path(self._paths[name]), name, self._index_directory), is_missing=False
            )
        return self._scans[name]

    def _add_scope(self, source: PathSource, path: str) -> bool:
        """Return whether `path` is updated as a part of the indexed directory around it."""
        name = next((self._names[str(parent)] for parent in Path(path).parents if str(parent) in self._names), None)
        if name is None or (source.files and source.files[0].path.is_dir()):  # A Whoosh index is not walked.
            return False
        key = get_nested_key(name, self._paths[name], path)
        is_walked = has_key_within((file.key for file in self._scan_source(name).files), key)
        is_indexed = has_key_within(self._catalog[name].files, key)
        if is_walked and source.has_explicit_name and source.name != name:
            raise SourceError(
                f"{source.path} is inside the source {name!r}, at {self._paths[name]}. Update it with "
                f"--name {shlex.quote(name)}, or give it its own index with -i."
            )
        if is_indexed:
            self._require_files(source)
        if is_walked or is_indexed:
            self._scopes.setdefault(name, set()).add(key)
        # A file that the walk excludes, such as a hidden one, is a separate source.
        return is_walked or (is_indexed and not source.files)

    def _mark_named_files(self, source: Source) -> Source:
        """Clear `is_walked` for the files that the user named, which exempts them from credential screening."""
        if not isinstance(source, PathSource) or not (keys := self._scopes.get(source.name)):
            return source
        files = [replace(file, is_walked=False) if file.key in keys else file for file in source.files]
        return replace(source, files=files)

    def _scan_scopes(self, name: str) -> PathSource:
        """Return the indexed source `name`, restricted to the parts that the user named."""
        source, scopes = self._scan_source(name), self._scopes[name]
        files = [file for file in source.files if is_within(file.key, scopes)]
        errors = [entry for entry in source.listing_errors if is_within(entry.file, scopes)]
        return PathSource(name, source.path, files, errors, scopes=scopes)

    def _separate_nested(self, sources: list[Source]) -> list[Source]:
        """Assign each file to the innermost source that contains it, and update that source with its parent."""
        names = {source.name for source in sources}
        paths = self._paths | {source.name: path for source in sources if (path := source.real_path)}
        separated, stack = [], sources[::-1]
        while stack:
            source = stack.pop()
            if isinstance(source, PathSource) and (nested_keys := _find_nested_keys(source, paths)):
                for name, key in nested_keys.items():
                    is_pruned = self._prune and source.is_in_scope(key) and not is_present(paths[name])
                    if name not in names and (is_pruned or has_key_within((file.key for file in source.files), key)):
                        names.add(name)
                        stack.append(self._scan_source(name))
                keys = set(nested_keys.values())
                source = replace(source, files=[file for file in source.files if not is_within(file.key, keys)])
            separated.append(source)
        return separated
