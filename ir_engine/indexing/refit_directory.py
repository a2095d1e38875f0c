"""The scratch directory of a background refit. Elsewhere in the index, a writer would delete its files."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from ir_engine.util import filesystem

_DIRECTORY_NAME = "refit"
_LOCK_FILE = "refit.lock"


@contextmanager
def lock_refit_directory(index_directory: Path) -> Iterator[Path | None]:
    """Yield the scratch directory and delete it afterwards, or yield None if a refit is using it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(index_directory / _LOCK_FILE, timeout=0))
        except filelock.Timeout:
            directory = None
        else:
            directory = index_directory / _DIRECTORY_NAME
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            filesystem.create_directory(directory)
        yield directory


def delete_abandoned_refit(index_directory: Path) -> None:
    """Delete the files of a refit whose process was killed. They may hold words of deleted documents."""
    if (index_directory / _DIRECTORY_NAME).exists():
        with lock_refit_directory(index_directory):
            pass
