"""The writer's lock and the commit protocol, which leaves either the old commit or the new one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock

from ir_engine.errors import NoIndexError, StoreError
from ir_engine.store.manifest import MANIFEST_FILE, Catalog, Manifest, read_manifest, write_manifest
from ir_engine.util import filesystem

LOCK_FILE = "ir-engine.lock"
LOCK_TIMEOUT_SECONDS = 10
CHECKPOINT_SUFFIX = "checkpoint"  # Of the files from which the next write resumes an interrupted one.

_IGNORE_FILE = ".gitignore"
_DATA_FILE = re.compile(r"[0-9a-f]{32}\.(segment|vectors|model|embeddings|tmp)")
_CHECKPOINT_FILE = re.compile(rf"[0-9a-f]{{32}}\.{CHECKPOINT_SUFFIX}")


class SourceReadError(Exception):
    """Carries a source's OSError through `lock_for_writing`, which reports any other OSError as a failed write."""

    def __init__(self, error: OSError) -> None:
        super().__init__(error)
        self.error = error


def list_checkpoints(directory: Path) -> list[Path]:
    return [path for path in directory.iterdir() if _CHECKPOINT_FILE.fullmatch(path.name)]


def _validate_new_directory(directory: Path, overwrite: bool) -> None:
    """Refuse to build on a file, in a directory that has other files, or over an index without `overwrite`."""
    if (directory / MANIFEST_FILE).exists():
        if not overwrite:
            raise StoreError(f"{directory} already holds an index. Update it, or pass replace=True (--replace).")
    elif directory.is_dir():
        names = {path.name for path in directory.iterdir()}
        # A first build that was killed leaves its lock beside unreferenced files.
        is_abandoned_index = LOCK_FILE in names and all(
            name in (LOCK_FILE, _IGNORE_FILE) or _DATA_FILE.fullmatch(name) or _CHECKPOINT_FILE.fullmatch(name)
            for name in names
        )
        if names and not is_abandoned_index:
            raise StoreError(f"{directory} holds other files and is not an index. Choose a new or empty directory.")
    elif directory.exists():
        raise StoreError(f"{directory} is a file. Choose a new or empty directory for the index.")


def _delete_unreferenced_files(directory: Path) -> None:
    """Delete the data files that the manifest on disk does not reference."""
    try:
        referenced = {file.name for file in read_manifest(directory)[0].files}
        # A rename that a failed writer left unsynced could be undone, and would need the old files.
        filesystem.sync_path(directory)
    except NoIndexError:
        referenced = set()
    except StoreError, OSError:
        return
    for path in directory.iterdir():
        if path.name not in referenced and _DATA_FILE.fullmatch(path.name):
            filesystem.remove_path(path)


@contextmanager
def lock_for_writing(directory: Path, *, create: bool = False, overwrite: bool = False) -> Iterator[None]:
    """Hold the writer's lock. Whatever is written inside and not committed is removed, except checkpoints."""
    try:
        is_new = create and not directory.exists()
        if create:
            _validate_new_directory(directory, overwrite)
            filesystem.create_directory(directory)
        else:
            read_manifest(directory)
        with filelock.FileLock(directory / LOCK_FILE, timeout=LOCK_TIMEOUT_SECONDS):
            try:
                if create:
                    _validate_new_directory(directory, overwrite)  # Another writer may have been first.
                    _initialize_directory(directory)
                _delete_unreferenced_files(directory)
                yield
            finally:
                _delete_unreferenced_files(directory)
                if create and not (directory / MANIFEST_FILE).exists() and not list_checkpoints(directory):
                    _undo_initialization(directory, is_new)
    except SourceReadError as failure:
        raise failure.error from failure.error.__cause__
    except filelock.Timeout:
        raise StoreError(f"Another process is writing to {directory}. Try again when it has finished.") from None
    except OSError as error:
        raise StoreError(
            f"Writing the index {directory} failed: {error.strerror or error}. The index is as it was last committed."
        ) from error


def _initialize_directory(directory: Path) -> None:
    if not (directory / MANIFEST_FILE).exists():
        filesystem.sync_path(directory)  # The lock marks the directory as an index, so it must reach the disk first.
        filesystem.remove_path(directory / _IGNORE_FILE)
        filesystem.create_file(directory / _IGNORE_FILE, [b"*\n"])
        filesystem.sync_path(directory / _IGNORE_FILE)
        with suppress(PermissionError):
            filesystem.sync_path(directory.absolute().parent)


def _undo_initialization(directory: Path, is_new: bool) -> None:
    """Undo `_initialize_directory` after a first build has failed."""
    filesystem.remove_path(directory / _IGNORE_FILE)
    filesystem.sync_path(directory)
    filesystem.remove_path(directory / LOCK_FILE)
    if is_new:
        filesystem.remove_path(directory)


def commit_manifest(directory: Path, manifest: Manifest, catalog: Catalog) -> None:
    """Commit `manifest`. Its files are already synced, each by the task that wrote it."""
    pending_manifest = write_manifest(directory, replace(manifest, generation=manifest.generation + 1), catalog)
    filesystem.sync_path(pending_manifest)
    filesystem.sync_path(directory)
    filesystem.rename_path(pending_manifest, directory / MANIFEST_FILE)
    try:
        filesystem.sync_path(directory)
    except OSError as error:
        raise StoreError(
            f"The change to {directory} is made, but the disk did not confirm it ({error.strerror or error}). "
            "A power cut may undo it. Check the disk."
        ) from error
