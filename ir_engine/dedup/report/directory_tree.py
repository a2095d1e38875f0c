"""Listing every entry of a source, including those that the reader skips, and copying their metadata."""

import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ir_engine.document.batches import Skipped
from ir_engine.sources.source import Source


@dataclass(frozen=True)
class TreeEntry:
    key: str  # `SOURCE_NAME/relative/path`, as in `SourceFile.key`.
    path: Path
    relative_path: Path  # In an output directory.
    status: os.stat_result


@dataclass
class Tree:
    directories: list[TreeEntry] = field(default_factory=list)  # Parents precede their children.
    files: list[TreeEntry] = field(default_factory=list)
    links: list[TreeEntry] = field(default_factory=list)
    excluded: list[Skipped] = field(default_factory=list)


def list_tree(sources: list[Source], outputs: Collection[Path]) -> Tree:
    """List `sources` without following the links inside them. `outputs` are resolved paths to exclude."""
    tree = Tree()
    stack = [
        (source.name, Path(os.path.realpath(source.path)), Path(source.name if len(sources) > 1 else ""))
        for source in reversed(sources)
        if source.path
    ]
    while stack:
        key, path, relative_path = stack.pop()
        if path in outputs:
            tree.excluded.append(Skipped(key, None, "it is an output of this command"))
            continue
        try:
            entry = TreeEntry(key, path, relative_path, path.lstat())
            if stat.S_ISDIR(entry.status.st_mode):
                children = {*path.iterdir(), *(output for output in outputs if output.parent == path)}
                for child in sorted(children, reverse=True):
                    name = os.fsencode(child.name).decode(errors="backslashreplace")
                    stack.append((f"{key}/{name}", child, relative_path / child.name))
                tree.directories.append(entry)
            elif stat.S_ISLNK(entry.status.st_mode):
                tree.links.append(entry)
            elif stat.S_ISREG(entry.status.st_mode):
                tree.files.append(entry)
            else:
                tree.excluded.append(Skipped(key, None, "it is a pipe, socket or device"))
        except OSError as error:
            tree.excluded.append(Skipped(key, None, error.strerror or str(error)))
    return tree


def copy_mode(entry: TreeEntry, target: Path) -> None:
    """Copy permissions. A file loses its set-id bits, since the copy may have another owner."""
    set_id_bits = stat.S_ISUID | stat.S_ISGID if stat.S_ISREG(entry.status.st_mode) else 0
    target.chmod(stat.S_IMODE(entry.status.st_mode) & ~set_id_bits)


def copy_times(entry: TreeEntry, target: Path) -> None:
    is_link = stat.S_ISLNK(entry.status.st_mode)
    if not is_link or os.utime in os.supports_follow_symlinks:
        os.utime(target, ns=(entry.status.st_atime_ns, entry.status.st_mtime_ns), follow_symlinks=not is_link)
