"""Detecting changed and moved files. Equal metadata shows that a file is unchanged; otherwise its digest decides."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from ir_engine.sources.registry import TEXT, get_format, get_suffix
from ir_engine.sources.source import Source, SourceFile, get_source_name
from ir_engine.store.manifest import Fingerprint, SourceState

UNREAD = (-1, -1)  # The version recorded for a file that the next update must read.
_NO_DIGEST = 0
STALE_FINGERPRINT = Fingerprint(0, -1, _NO_DIGEST)  # Matches no file. Unlike UNREAD, it keeps a move detectable.

_BLOCK_BYTES = 1 << 20
_SECOND_NS = 10**9
_FINE_GRANULARITY_NS = 20 * 10**6  # Kernels advance file times once per clock tick.
_COARSE_GRANULARITY_NS = 2 * _SECOND_NS  # FAT; ext3 and HFS+ have 1 s.


def _compute_digest(path: Path, max_bytes: int) -> int:
    """Hash the first `max_bytes` of `path`. Returns _NO_DIGEST if it is unreadable or a large unsupported binary."""
    hasher = xxhash.xxh3_64()
    with suppress(OSError), path.open("rb", buffering=0) as stream:
        block = stream.read(min(max_bytes, _BLOCK_BYTES))
        is_large_binary = max_bytes > _BLOCK_BYTES and b"\0" in block and path.suffix.lower() != ".gz"
        if not is_large_binary or get_format(get_suffix(path.name)) is not TEXT:
            while block:
                hasher.update(block)
                max_bytes -= len(block)
                block = stream.read(min(max_bytes, _BLOCK_BYTES))
            return hasher.intdigest()
    return _NO_DIGEST


@dataclass
class Fingerprinter:
    """Fingerprints files before they are parsed, so that an edit in between causes another read."""

    _cache: dict[str, Fingerprint] = field(default_factory=dict)
    _has_waited: bool = False

    def _get_fingerprint(self, file: SourceFile) -> Fingerprint:
        if file.location not in self._cache:
            ctime_ns = file.ctime_ns if self._wait_for_clock_tick(file) else -1
            self._cache[file.location] = Fingerprint(file.inode, ctime_ns, _compute_digest(file.path, file.size))
        return self._cache[file.location]

    def _wait_for_clock_tick(self, file: SourceFile) -> bool:
        """Return whether any later edit will change the timestamps of `file`, after at most one short wait."""
        newest_ns = max(file.mtime_ns, file.ctime_ns)
        age_ns = time.time_ns() - newest_ns
        if newest_ns % _SECOND_NS == 0 and abs(age_ns) < _COARSE_GRANULARITY_NS:
            return False
        if age_ns < _FINE_GRANULARITY_NS and not self._has_waited:
            time.sleep(_FINE_GRANULARITY_NS / _SECOND_NS)
            self._has_waited = True
        return True

    def check_file(self, file: SourceFile, state: SourceState) -> tuple[bool, Fingerprint]:
        """Return whether `file` is unchanged since `state` recorded it, and its current fingerprint."""
        version, recorded = state.files.get(file.key, UNREAD), state.fingerprints.get(file.key)
        if recorded and version == file.version and recorded.inode == file.inode and recorded.ctime_ns == file.ctime_ns:
            return True, recorded
        fingerprint = self._get_fingerprint(file)
        if recorded is None:  # Release 0.1.0 recorded only the version.
            return version == file.version, fingerprint
        return version != UNREAD and recorded.digest == fingerprint.digest != _NO_DIGEST, fingerprint

    def _has_same_content(self, file: SourceFile, state: SourceState, file_key: str) -> bool:
        """Return whether `file` has the content that `state` recorded for `file_key`."""
        version, recorded = state.files[file_key], state.fingerprints.get(file_key)
        if recorded is None or recorded.digest == _NO_DIGEST:
            return version == file.version
        return version[0] in (file.size, UNREAD[0]) and recorded.digest == self._get_fingerprint(file).digest

    def is_moved(self, source: Source, state: SourceState) -> bool:
        """Return whether `source` has the files of `state`, by relative path and content."""
        old_name = get_source_name(next(iter(state.files)))
        files = {old_name + file.key[len(source.name) :]: file for file in source.files}
        keys = [key for key, (size, _) in state.files.items() if size] or list(state.files)
        same_keys = [key for key in keys if key in files and self._has_same_content(files[key], state, key)]
        is_single_file = keys == [old_name] == list(files)
        if same_keys == keys or (is_single_file and _is_appended(files[old_name], state, old_name)):
            return True
        # Unrelated directories can share a licence or a template, but a move also preserves the mtime. A majority of
        # the files must match; exactly half is enough if no file is missing.
        moved_count = sum(state.files[key][1] == files[key].mtime_ns for key in same_keys)
        return 2 * moved_count + all(key in files for key in keys) > len(keys) and moved_count > 0

    def is_similar(self, source: Source, state: SourceState) -> bool:
        """Return whether `source` has at least half of the non-empty files of `state`, under any path."""
        keys = [key for key, (size, _) in state.files.items() if size > 0]
        sizes = {state.files[key][0] for key in keys}
        digests = {self._get_fingerprint(file).digest for file in source.files if file.size in sizes} - {_NO_DIGEST}
        versions = {file.version for file in source.files}
        match_count = sum(
            digest in digests
            if (digest := state.fingerprints.get(key, STALE_FINGERPRINT).digest)
            else state.files[key] in versions
            for key in keys
        )
        return 2 * match_count >= len(keys) > 0


def _is_appended(file: SourceFile, state: SourceState, file_key: str) -> bool:
    """Return whether `file` starts with the content that `state` recorded for `file_key`."""
    size, recorded = state.files[file_key][0], state.fingerprints.get(file_key)
    return recorded is not None and size > 0 and _NO_DIGEST != recorded.digest == _compute_digest(file.path, size)
