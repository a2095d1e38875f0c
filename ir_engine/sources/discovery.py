"""Turning the `source` and `name` arguments of the API into named sources."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

from ir_engine.errors import SourceError
from ir_engine.sources.data_frames import iterate_table_rows
from ir_engine.sources.options import Globs, normalize_globs
from ir_engine.sources.path_filter import PathFilter
from ir_engine.sources.source import PathSource, RecordSource, Source, StreamSource, escape_file_name
from ir_engine.sources.walker import scan_path


class Table(Protocol):
    """A pandas or Polars data frame, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


SourceLike = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Iterable[Mapping[str, Any]] | Table
SourceNames = str | Sequence[str] | None
FilterFactory = Callable[[str, Path], PathFilter | None]  # Its arguments are a source's name and path.

_STDIN = "-"
_URL = re.compile(r"(https?|ftps?|s3|gs)://", re.IGNORECASE)
# The path of an open file descriptor, such as the shell's <(...) produces.
DESCRIPTOR_PATH = re.compile(r"/dev/stdin|/dev/fd/\d+|/proc/\w+/fd/[^/]+")


def find_sources(source: SourceLike, name: SourceNames = None, exclude: Path | None = None) -> list[Source]:
    """Return the sources for a path, several paths, "-" or an iterable of mappings.

    Raises SourceError if two have the same name. The directory `exclude` is not walked.
    """
    return require_distinct_names(scan_sources(source, name, exclude))


def find_filtered_sources(source: SourceLike, name: SourceNames, include: Globs, exclude: Globs) -> list[Source]:
    """Like `find_sources`, with only the files of each directory that the `include` and `exclude` globs select."""
    included, excluded = normalize_globs("include", include) or (), normalize_globs("exclude", exclude) or ()

    def create_filter(source_name: str, _: Path) -> PathFilter:
        return PathFilter({source_name: included}, {source_name: excluded})

    return [
        create_filter(found.name, found.path).filter_source(found) if isinstance(found, PathSource) else found
        for found in require_distinct_names(scan_sources(source, name, None, create_filter))
    ]


def require_distinct_names(sources: list[Source]) -> list[Source]:
    """Return `sources`, or raise SourceError if two have the same name."""
    by_name: dict[str, Source] = {}
    for source in sources:
        if (first := by_name.setdefault(source.name, source)) is not source:
            raise SourceError(
                f"{first.path or _STDIN} and {source.path or _STDIN} would both be called {source.name!r}. "
                "Give each source its own --name, or name a directory that contains both."
            )
    return sources


def scan_sources(
    source: SourceLike, name: SourceNames, exclude: Path | None, create_filter: FilterFactory | None = None
) -> list[Source]:
    """Like `find_sources`, but names may repeat, for a caller that takes them from an index's catalog."""
    if (rows := iterate_table_rows(source)) is not None:
        return [RecordSource(rows)]
    items: Any = [source] if isinstance(source, str | os.PathLike | Mapping) else source
    if not isinstance(items, Iterable) or isinstance(items, bytes):
        raise SourceError(f"A source is a path, a list of paths, a table or an iterable of mappings, not {source!r}.")
    tail = iter(items)
    head = list(islice(tail, 1))
    if not head or not isinstance(head[0], str | os.PathLike):
        return [RecordSource(items if isinstance(items, Sequence) else chain(head, tail))]
    paths = list(dict.fromkeys(map(_parse_path, chain(head, tail))))
    named_paths = zip(paths, _choose_names(paths, name), strict=True)
    return [_create_source(path, source_name, bool(name), exclude, create_filter) for path, source_name in named_paths]


def _parse_path(path: Any) -> Path | None:
    """Return the absolute path, or None for standard input."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise SourceError(f"{path!r:.80} is not a path. Pass either paths or mappings.")
    if isinstance(path, str) and _URL.match(path):
        raise SourceError(
            f"{path:.200} is a URL, and sources must be local. Download it first, for example with `wget --mirror`, "
            "and name the file or directory. With --base-url, hits link to the site."
        )
    # Symbolic links stay unresolved, so that the default name is the one that the user typed.
    return None if path == _STDIN else Path(os.path.normpath(Path.cwd() / os.path.expanduser(path)))  # noqa: PTH111


def _choose_names(paths: list[Path | None], name: SourceNames) -> list[str]:
    names = [name] if isinstance(name, str) else list(name or ())
    if names and len(names) != len(paths):
        raise SourceError(f"There are {len(paths)} sources and {len(names)} names. Give one --name for each.")
    names = names or [path.name or "root" if path else "stdin" for path in paths]
    for source_name in names:
        if not source_name or "/" in source_name or "\0" in source_name:
            raise SourceError(f"{source_name!r} cannot name a source. Give a --name without a slash.")
    return list(map(escape_file_name, names))


def _create_source(
    path: Path | None, name: str, has_explicit_name: bool, exclude: Path | None, create_filter: FilterFactory | None
) -> Source:
    if path is None:
        return StreamSource(name)
    path_filter = create_filter(name, path) if create_filter and path.is_dir() else None
    source = scan_path(path, name, os.path.realpath(exclude) if exclude else None, path_filter)
    if not (source.is_missing or path.is_dir()) and (not path.is_file() or DESCRIPTOR_PATH.fullmatch(str(path))):
        return StreamSource(name, path, source.files)
    return replace(source, has_explicit_name=has_explicit_name)
