"""Opening the latest commit of an index of any format, and detecting a newer commit."""

import os
from contextlib import suppress
from pathlib import Path

from ir_engine.store.container import is_older_format
from ir_engine.store.manifest import MANIFEST_FILE
from ir_engine.store.reader import IndexReader

type FileVersion = tuple[int, ...] | None


def resolve_directory(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()


def open_reader(directory: Path, earlier: IndexReader | None = None) -> IndexReader:
    """Like `IndexReader.open`, but an index of an older format is migrated first."""
    if is_older_format(directory / MANIFEST_FILE):
        from ir_engine.indexing.migration import open_migrated

        return open_migrated(directory, earlier)
    return IndexReader.open(directory, earlier)


def get_file_version(path: str) -> FileVersion:
    """Return a value that changes when the file at `path` is replaced, or None if there is no file."""
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 (a server calls this for each request)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
