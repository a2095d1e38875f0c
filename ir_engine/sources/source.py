"""The `Source` protocol and its implementations.

A file key identifies a file in an index: `SOURCE_NAME/relative/path`, or the name alone if the source is one file.
"""

import os
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

from ir_engine.document.batches import OmissionCause, Skipped


@dataclass(frozen=True)
class SourceFile:
    """A file and its metadata at the time of listing.

    Attributes:
        key: The file key, which is stored as `Provenance.file`.
        location: The absolute path as a string. Creating a `Path` for each file would slow a directory walk.
        ctime_ns: The change time; on Windows, the creation time.
        is_walked: True if a directory walk found the file, False if the user named it.
    """

    key: str
    location: str
    size: int
    mtime_ns: int
    inode: int = 0
    ctime_ns: int = 0
    is_walked: bool = False

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def version(self) -> tuple[int, int]:
        """The size and mtime, as the catalog stores them."""
        return self.size, self.mtime_ns


class Source(Protocol):
    """A named input that lists its files, each with a key and a version. The defaults describe an input without files.

    Attributes:
        name: The prefix of its file keys and generated ids. Empty for in-memory records.
        path: The absolute path, with symbolic links unresolved.
        is_missing: Whether `path` does not exist.
        files: The files, in reading order.
        listing_errors: The files and directories that could not be listed, with the causes.
        scopes: The keys of the files and directories to which a write is restricted. Empty for the whole source.
    """

    name: str
    path: Path | None = None
    is_missing: bool = False
    files: Sequence[SourceFile] = ()
    listing_errors: Sequence[Skipped] = ()
    scopes: Set[str] = frozenset()

    @property
    def real_path(self) -> str | None:
        """The resolved path that identifies the source across writes, or None if it cannot be read again."""
        return None


@dataclass(frozen=True)
class PathSource(Source):
    """A file or a directory. An update compares its versions with the catalog, and deletes what it no longer has."""

    name: str
    path: Path = field()  # Required: `field` overrides the protocol's default.
    files: list[SourceFile] = field(default_factory=list)
    listing_errors: list[Skipped] = field(default_factory=list)
    is_missing: bool = False
    has_explicit_name: bool = False
    scopes: Set[str] = frozenset()
    omitted: dict[str, OmissionCause] = field(default_factory=dict)  # By key. That of a directory ends in a slash.

    @property
    def real_path(self) -> str:
        return os.path.realpath(self.path)

    def is_in_scope(self, file_key: str) -> bool:
        return not self.scopes or is_within(file_key, self.scopes)


@dataclass(frozen=True)
class StreamSource(Source):
    """A pipe, or standard input if `path` is None. Each read is a new batch, so a write only adds and replaces."""

    name: str
    path: Path | None = None
    files: Sequence[SourceFile] = ()


@dataclass(frozen=True)
class RecordSource(Source):
    """In-memory records. A write only adds and replaces."""

    records: Iterable[Any]
    name: str = ""


def escape_file_name(name: str) -> str:
    """Return `name` as valid UTF-8 for a file key. Undecodable bytes become escapes, so keys stay distinct."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def get_source_name(file_key: str) -> str:
    return file_key.partition("/")[0]


def list_key_prefixes(file_key: str) -> list[str]:
    """Return the keys of the directories above `file_key`, outermost first, and `file_key` itself."""
    return list(accumulate(file_key.split("/"), "{}/{}".format))


def is_within(file_key: str, keys: Set[str]) -> bool:
    """Return whether `file_key`, or a directory above it, is in `keys`."""
    return bool(keys) and not keys.isdisjoint(list_key_prefixes(file_key))
