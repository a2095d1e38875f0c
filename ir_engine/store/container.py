"""The container file, in which every file of an index is stored: named, checksummed arrays and JSON metadata.

    sections   each at a multiple of 64 bytes; little-endian arrays, or one Zstandard frame each
    footer     JSON: {"meta": ..., "sections": {name: [offset, size, dtype, shape, compressed, XXH3-64]}}
    trailer    footer size u64, XXH3-64 of the footer u64, format version u64, b"ir-engin"

The manifest records each file's size and footer checksum, so one checksum chain covers the whole index.
A section is verified when it is first read, so opening a file reads only its footer.
"""

import mmap
import struct
import sys
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zstandard
from xxhash import xxh3_64_intdigest as compute_checksum

from ir_engine.errors import DamagedIndexError, StoreError
from ir_engine.util import filesystem
from ir_engine.util.arrays import U8, Array
from ir_engine.util.cache import OwnerCache

FORMAT_VERSION = 2  # Version 1 has the same container, and is read only to migrate it.
COMPRESSION_LEVEL = 1

_MAGIC = b"ir-engin"
_TRAILER = struct.Struct("<QQQ8s")
_ALIGNMENT = 64
# Without `trackfd`, each mapping would count against RLIMIT_NOFILE. Windows has neither the option nor the limit.
_MAP_OPTIONS: dict[str, Any] = {} if sys.platform == "win32" else {"trackfd": False}


@dataclass(frozen=True)
class FileRef:
    name: str
    size: int
    checksum: int  # Of the footer.


def encode_json_section(value: Any) -> U8:
    return np.frombuffer(msgspec.json.encode(value), np.uint8)


def write_container(
    directory: Path,
    suffix: str,
    meta: Any,
    arrays: Mapping[str, Array],
    compress: Collection[str] = (),
    *,
    checksums: bool = True,
) -> FileRef:
    """Write a file under a new random name, so that a task which runs twice does no harm. The file is not synced.

    `compress` names the sections to compress. `checksums=False` suits a scratch file that is read only in part.
    """
    chunks: list[bytes | memoryview] = []
    sections = {}
    offset = 0
    for name, array in arrays.items():
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        if name in compress:
            data = memoryview(zstandard.compress(data, COMPRESSION_LEVEL))
        checksum = compute_checksum(data) if checksums else None
        sections[name] = (offset, len(data), array.dtype.str, array.shape, name in compress, checksum)
        chunks += [data, bytes(-len(data) % _ALIGNMENT)]
        offset += len(data) + len(chunks[-1])
    footer = msgspec.json.encode({"meta": meta, "sections": sections})
    chunks += [footer, _TRAILER.pack(len(footer), compute_checksum(footer), FORMAT_VERSION, _MAGIC)]
    path = directory / f"{uuid.uuid4().hex}.{suffix}"
    filesystem.create_file(path, chunks)
    return FileRef(path.name, offset + len(footer) + _TRAILER.size, compute_checksum(footer))


def is_older_format(path: Path) -> bool:
    """Return whether `path` is a container of an older format. Errors are left for `ContainerFile` to report."""
    with suppress(OSError), path.open("rb", buffering=0) as stream:
        stream.seek(-_TRAILER.size, 2)
        _, _, version, magic = _TRAILER.unpack(stream.read(_TRAILER.size))
        return bool(magic == _MAGIC and 1 <= version < FORMAT_VERSION)
    return False


def make_damage_error(path: Path, cause: str) -> DamagedIndexError:
    return DamagedIndexError(
        f"The index is damaged: {path} {cause}. Restore it from a backup, or build it again with --replace."
    )


class ContainerFile:
    """A container that is open for reading. Commits share it, so values in its `cache` outlive a commit."""

    def __init__(self, path: Path, content: bytes | mmap.mmap) -> None:
        self.path = path
        self.cache = OwnerCache()
        self._content = memoryview(content)
        self._arrays: dict[str, Array] = {}
        end = len(content) - _TRAILER.size
        footer_size, self.checksum, version, magic = _TRAILER.unpack(content[end:]) if end > 0 else (0, 0, 0, b"")
        encoded_footer = content[max(0, end - footer_size) : end]
        if magic != _MAGIC or compute_checksum(encoded_footer) != self.checksum:
            raise make_damage_error(path, "is truncated or fails its checksum")
        if not 1 <= version <= FORMAT_VERSION:
            raise StoreError(
                f"{path} has format version {version}, but this ir-engine reads up to version {FORMAT_VERSION}. "
                "Upgrade ir-engine, or build the index again with --replace."
            )
        footer = msgspec.json.decode(encoded_footer)
        self.meta: Any = footer["meta"]
        self._sections: dict[str, list[Any]] = footer["sections"]

    @classmethod
    def open(cls, directory: Path, file: FileRef) -> ContainerFile:
        """Map a file. Raises FileNotFoundError if a newer commit has deleted it."""
        container = cls.open_path(directory / file.name, file.size)
        if container.checksum != file.checksum:
            raise make_damage_error(container.path, "is not the file that was committed")
        return container

    @classmethod
    def open_path(cls, path: Path, expected_size: int | None = None) -> ContainerFile:
        with path.open("rb") as handle:
            if expected_size not in (None, handle.seek(0, 2)):
                raise make_damage_error(path, "has the wrong size")
            return cls(path, mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ, **_MAP_OPTIONS))

    def __contains__(self, name: str) -> bool:
        return name in self._sections

    def _read_section(self, name: str) -> memoryview:
        offset, size, *_, expected_checksum = self._sections[name]
        data = self._content[offset : offset + size]
        if expected_checksum is not None and compute_checksum(data) != expected_checksum:
            raise make_damage_error(self.path, f"fails the checksum of its section {name!r}")
        return data

    def read_array(self, name: str) -> Array:
        """Return a read-only array, which is verified on each call."""
        _, _, dtype, shape, is_compressed, _ = self._sections[name]
        data = self._read_section(name)
        return np.frombuffer(zstandard.decompress(data) if is_compressed else data, dtype).reshape(shape)

    def __getitem__(self, name: str) -> Array:
        """Return a read-only array that is verified once, and keeps its address while this object lives."""
        if name not in self._arrays:
            self._arrays.setdefault(name, self.read_array(name))
        return self._arrays[name]

    def read_json(self, name: str, expected_type: Any = Any) -> Any:
        return msgspec.json.decode(self.read_array(name).data, type=expected_type)

    def release_pages(self) -> None:
        """Drop the resident pages, so that a pass over a large index does not accumulate them. Reads still work."""
        if isinstance(self._content.obj, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self._content.obj.madvise(mmap.MADV_DONTNEED)

    def verify_checksums(self) -> None:
        for name in self._sections:
            self._read_section(name)
