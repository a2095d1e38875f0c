"""A disk that fails on demand, and a model of what a power cut leaves of the calls made to it.

The model promises no more than POSIX does. A file's bytes are durable only once it is synced. Each creation, rename and
removal is durable only once the directory is synced, and until then may be lost whatever happens to the others.
"""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from ir_engine.store.commit import LOCK_FILE
from ir_engine.store.manifest import MANIFEST_FILE
from ir_engine.util import filesystem

CALLS = ("create_file", "sync_path", "rename_path", "create_directory", "remove_path")


@dataclass(frozen=True)
class Call:
    kind: str
    name: str  # A file's name; "." for the index directory and ".." for any directory above it.
    detail: bytes | str | None = None  # What was written, or the new name.


class Recorder:
    """Records the calls that take effect on an index directory. Call `fail_at` fails; if `full`, writes from it on."""

    def __init__(self, directory: Path, fail_at: int | None = None, full: bool = False):
        self.directory, self.fail_at, self.full = directory, fail_at, full
        self.before = {path.name: path.read_bytes() for path in directory.iterdir()} if directory.exists() else None
        self.calls: list[Call] = []
        self.attempts = 0
        self.failed = False
        self._lock = threading.Lock()

    @contextmanager
    def install(self) -> Iterator[Recorder]:
        with mock.patch.multiple(
            filesystem, **{kind: self._wrap_call(kind, getattr(filesystem, kind)) for kind in CALLS}
        ):
            yield self

    def _should_fail(self, kind: str) -> bool:
        self.attempts += 1
        if self.full:
            return kind == "create_file" and self.attempts > self.fail_at
        return self.attempts - 1 == self.fail_at

    def _wrap_call(self, kind, real):
        def call(path, *arguments):
            name = "." if path == self.directory else path.name if path.parent == self.directory else ".."
            with self._lock:
                fails = self._should_fail(kind)
                if kind == "create_file":
                    data = b"".join(arguments[0])
                    data = data[: len(data) // 2] if fails else data
                    real(path, [data])
                    self.calls.append(Call(kind, name, data))
                elif not fails:
                    real(path, *arguments)
                    self.calls.append(Call(kind, name, arguments[0].name if arguments else None))
                if fails and kind != "remove_path":  # `remove_path` suppresses its errors.
                    self.failed = True
                    code = errno.ENOSPC if self.full else errno.EIO
                    raise OSError(code, os.strerror(code), str(path))

        return call

    def cut_power(self, done: int, target: Path, rng) -> None:
        """Make `target` something that the directory could hold if the power failed after `done` calls."""
        durable = {name: _File(data, synced=True) for name, data in (self.before or {}).items()}
        seen = dict(durable)
        pending: list[dict[str, _File | None]] = []
        is_directory_durable = self.before is not None
        for call in self.calls[:done]:
            change = {}
            if call.kind == "sync_path" and call.name == "..":
                is_directory_durable = True
            elif call.kind == "sync_path" and call.name == ".":
                durable, pending = dict(seen), []
            elif call.kind == "sync_path":
                seen[call.name].synced = True
            elif call.kind == "create_file":
                change = {call.name: _File(call.detail)}
            elif call.kind == "create_directory":  # The lock is taken next, by another library.
                change = {LOCK_FILE: _File(b"", synced=True)}
            elif call.kind == "rename_path":
                change = {call.name: None, call.detail: seen[call.name]}
            else:
                change = {call.name: None}
            seen |= change
            pending.append(change)
        for change in pending:
            durable |= change if rng.random() < 0.5 else {}
        if is_directory_durable or rng.random() < 0.75:
            target.mkdir()
            for name, file in durable.items():
                if file:
                    (target / name).write_bytes(file.data if file.synced else corrupt_bytes(file.data, rng))

    def check_order(self, new_files: set[str]) -> None:
        """The commit protocol, for a write that succeeded and whose manifest names `new_files` for the first time."""
        [renamed] = [index for index, call in enumerate(self.calls) if call.kind == "rename_path"]
        assert self.calls[renamed].detail == MANIFEST_FILE
        steps = [(call.kind, call.name) for call in self.calls]
        for name in {*new_files, self.calls[renamed].name}:
            between = steps[steps.index(("create_file", name)) : renamed]
            assert ("sync_path", name) in between, f"{name} is not synced before the commit"
            assert ("sync_path", ".") in between, f"the directory is not synced between {name} and the commit"
        assert steps[renamed + 1] == ("sync_path", "."), "the commit is not synced at once"
        early = {name for kind, name in steps[:renamed] if kind == "remove_path"} & set(self.before or ())
        assert not early, f"{early} are removed before the commit"


@dataclass
class _File:
    data: bytes
    synced: bool = False


def corrupt_bytes(data: bytes, rng) -> bytes:
    """Return the bytes with a bit flipped, truncated, or with their end zeroed. Often near the end."""
    if not data:
        return data
    index = rng.randrange(rng.choice([0, max(0, len(data) - 200)]), len(data))
    flipped = data[:index] + bytes([data[index] ^ 1 << rng.randrange(8)]) + data[index + 1 :]
    return rng.choice(
        [flipped, flipped, flipped, data[:index], data[:index], b"", data[:index].ljust(len(data), b"\0")]
    )
