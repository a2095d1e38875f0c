"""Every write, sync, rename and deletion that the store makes."""

import errno
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# What fsync returns for a directory on file systems that do not support it, such as some SMB and FUSE mounts.
_UNSUPPORTED_ERRNOS = {errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EBADF}


def create_file(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Create a file that only its owner can read. Raise FileExistsError if `path` exists."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(chunks)


def sync_path(path: Path) -> None:
    """Flush a file, or a directory's entries, to the disk (fsync)."""
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There fsync stops at the drive's cache.
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS or not path.is_dir():
            raise
    finally:
        os.close(descriptor)


def rename_path(source: Path, target: Path) -> None:
    """Replace `target` atomically. Windows refuses while a reader has it open, so retry there for one second."""
    for _ in range(50 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.02)
    source.replace(target)


def create_directory(path: Path) -> None:
    """Create `path` if it is missing, and restrict it to its owner."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)


def remove_path(path: Path) -> None:
    """Remove a file or an empty directory. Errors are ignored, since the next writer tries again."""
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()
