"""Atomic writing of output files and directories. An input is never overwritten."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ir_engine.errors import IREngineError, UsageError
from ir_engine.util import filesystem

PathLike = str | os.PathLike[str]


def resolve_output_path(path: PathLike, input_files: Iterable[Path] = (), is_directory: bool = False) -> Path:
    """Return the real path of `path`. Raise UsageError if it cannot be written or is one of `input_files`."""
    if path == "-":
        raise UsageError("Standard output cannot be written atomically. Give a file name.")
    target = Path(os.path.realpath(Path(path).expanduser()))
    if os.path.lexists(target):
        if any(file.exists() and target.samefile(file) for file in input_files):
            raise UsageError(f"{path} is an input, and is never written over. Choose another name.")
        if is_directory and (not target.is_dir() or any(target.iterdir())):
            raise UsageError(f"{path} is in use. The clean copy of several files needs a new or empty directory.")
        if not is_directory and not target.is_file():
            raise UsageError(f"{path} is a directory or a device. Give a file name.")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise UsageError(f"{path} cannot be written: {target.parent} is missing or read-only.")
    return target


@contextmanager
def write_output(target: Path, source_paths: Sequence[Path] = ()) -> Iterator[Path]:
    """`write_atomically` for one `target`."""
    with write_atomically([target], source_paths) as (staged,):
        yield staged


@contextmanager
def write_atomically(targets: Sequence[Path], source_paths: Sequence[Path] = ()) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `targets`. On success they replace all targets; on an error, none.

    A target is no more accessible to other users than the least readable of `source_paths`.
    """
    try:
        with ExitStack() as stack:
            staged_paths = [
                Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".ir-engine-", dir=path.parent)), path.name)
                for path in targets
            ]
            yield staged_paths
            for staged, target in zip(staged_paths, targets, strict=True):
                for path in (staged, *staged.rglob("*")):
                    if not path.is_symlink():
                        filesystem.sync_path(path)
                _restrict_permissions(staged, target, source_paths)
            _replace_targets(staged_paths, targets)
    except OSError as error:
        names = " and ".join(map(str, targets))
        raise IREngineError(f"{names} could not be written, and nothing was changed: {error}.") from None


def _restrict_permissions(staged: Path, target: Path, source_paths: Sequence[Path]) -> None:
    if target.exists():
        shutil.copymode(target, staged)
    for source in source_paths:
        if source.exists() and not source.stat().st_mode & stat.S_IROTH:
            staged.chmod(staged.stat().st_mode & (0o770 if source.stat().st_mode & stat.S_IRGRP else 0o700))


def _replace_targets(staged_paths: Sequence[Path], targets: Sequence[Path]) -> None:
    """Rename each staged path to its target. The first goes last, as the commit point; the others can roll back."""
    secondary_outputs = [
        (staged, target, staged.with_name("backup" if staged.name != "backup" else "backup~"))
        for staged, target in zip(staged_paths[1:], targets[1:], strict=True)
    ]
    try:
        for staged, target, backup in secondary_outputs:
            if target.exists():
                _move_path(target, backup)
            _move_path(staged, target)
        _move_path(staged_paths[0], targets[0])
    except BaseException:
        for staged, target, backup in secondary_outputs if staged_paths[0].exists() else ():
            if not staged.exists():
                _move_path(target, staged)
            if backup.exists():
                _move_path(backup, target)
        raise


def _move_path(source: Path, target: Path) -> None:
    mode = source.stat().st_mode
    # Moving a directory to another parent rewrites its ".." entry.
    is_read_only_directory = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
    if is_read_only_directory:
        source.chmod(mode | stat.S_IWUSR)
    filesystem.rename_path(source, target)
    if is_read_only_directory:
        target.chmod(mode)
