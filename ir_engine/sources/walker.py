"""Listing the files of a path, with a depth-first walk of a directory."""

import os
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import Path

from ir_engine.document.batches import Skipped
from ir_engine.errors import SourceError
from ir_engine.sources.ignore_rules import IgnoreRules, enter_directory, is_ignored, read_parent_rules, read_rules
from ir_engine.sources.path_filter import PathFilter
from ir_engine.sources.source import PathSource, SourceFile, escape_file_name, list_key_prefixes

_INDEX_MARKER = "manifest.ire"
_WHOOSH_MARKER = "_*_[0-9]*.toc"
_WHOOSH_SIGNATURE = b"\x04\x08\x04\xff\xff\xcf\xc7"  # Three type sizes and -12345. LaTeX also writes .toc files.
_HIDDEN_PREFIXES = (".", "~$")  # The second marks the lock file of an open Office document.


def scan_path(
    path: Path,
    name: str,
    excluded_directory: str | None,
    path_filter: PathFilter | None = None,
    scopes: Set[str] = frozenset(),
) -> PathSource:
    """List the files of `path`. If it is a directory, `scopes` restricts the walk to those file keys.

    The resolved path `excluded_directory` is not walked, nor are the directories that `path_filter` excludes.
    """
    try:
        status = path.stat()
    except OSError:
        return PathSource(name, path, is_missing=True)
    if not path.is_dir():
        file = SourceFile(name, str(path), status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)
        return PathSource(name, path, [file])
    if (path / _INDEX_MARKER).exists():
        raise SourceError(f"{path} is an index, not a source. Name the documents, and the index with -i.")
    if any(map(_is_whoosh_toc, path.glob(_WHOOSH_MARKER))):  # A Whoosh index counts as one file.
        statuses = [child.stat() for child in path.iterdir() if child.is_file()]
        size, mtime_ns = sum(status.st_size for status in statuses), max(status.st_mtime_ns for status in statuses)
        return PathSource(name, path, [SourceFile(name, str(path), size, mtime_ns)])
    return _walk_directory(PathSource(name, path, scopes=scopes), excluded_directory, path_filter)


def _is_whoosh_toc(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return stream.read(len(_WHOOSH_SIGNATURE)) == _WHOOSH_SIGNATURE
    return False


def _is_maildir_folder(location: str) -> bool:
    """Return whether a directory is a Maildir++ folder, such as `.Sent`, rather than a hidden Maildir of its own."""
    path = Path(location)
    return _is_maildir(path) and (_is_maildir(path.parent) or (path / "maildirfolder").is_file())


def _is_maildir(path: Path) -> bool:
    return (path / "cur").is_dir() and (path / "new").is_dir()


def _walk_directory(source: PathSource, excluded_directory: str | None, path_filter: PathFilter | None) -> PathSource:
    """Fill the lists of `source`. A directory's files precede those of its subdirectories."""
    stack = [(source.real_path, source.name, read_parent_rules(Path(source.real_path)))]
    scope_prefixes = {prefix for scope in source.scopes for prefix in list_key_prefixes(scope)}
    while stack:
        directory, key, rules = stack.pop()
        if path_filter and path_filter.find_excluded_key(key, is_directory=True):
            source.omitted[f"{key}/"] = "excluded"
            continue
        try:
            selected_keys = None if source.is_in_scope(key) else scope_prefixes
            stack += reversed(list(_list_directory(source, directory, key, rules, excluded_directory, selected_keys)))
        except OSError as error:
            source.listing_errors.append(Skipped(key, None, error.strerror or str(error)))
    return source


def _list_directory(
    source: PathSource,
    directory: str,
    directory_key: str,
    rules: IgnoreRules,
    excluded_directory: str | None,
    selected_keys: Set[str] | None,
) -> Iterator[tuple[str, str, IgnoreRules]]:
    """Add the entries of `directory` to `source`, and yield the path, key and rules of each subdirectory to walk.

    Only the entries in `selected_keys` are examined, unless it is None.
    """
    with os.scandir(directory) as listing:
        entries = {entry.name: entry for entry in listing}
    if _INDEX_MARKER in entries:
        source.omitted[f"{directory_key}/"] = "ignored"
        return
    if ".gitignore" in entries or ".git" in entries:
        rules = read_rules(Path(directory), rules)
    for name in sorted(entries):
        entry, key = entries[name], f"{directory_key}/{escape_file_name(name)}"
        if entry.path == excluded_directory or (selected_keys is not None and key not in selected_keys):
            continue
        try:
            is_directory = entry.is_dir(follow_symlinks=False)
            is_hidden = name.startswith(_HIDDEN_PREFIXES) and not (is_directory and _is_maildir_folder(entry.path))
            if is_hidden or (rules and is_ignored(name, is_directory, rules)):
                source.omitted[f"{key}/" if is_directory else key] = "hidden" if is_hidden else "ignored"
            elif is_directory:
                yield entry.path, key, enter_directory(rules, name)
            elif entry.is_file(follow_symlinks=False):
                status = entry.stat()
                inode = status.st_ino or entry.inode()  # On Windows, `DirEntry.stat` leaves `st_ino` 0.
                source.files.append(
                    SourceFile(key, entry.path, status.st_size, status.st_mtime_ns, inode, status.st_ctime_ns, True)
                )
            else:
                source.omitted[key] = "link" if entry.is_symlink() else "unsupported"
        except OSError as error:
            source.listing_errors.append(Skipped(key, None, error.strerror or str(error)))
