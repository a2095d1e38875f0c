"""Git's ignore rules: `.gitignore` and `.git/info/exclude`."""

import codecs
import os
from contextlib import suppress
from pathlib import Path

from ir_engine.sources.globs import Glob, compile_globs, find_matching_glob

# The globs of each directory, innermost first, with the path from that directory to the one being listed.
IgnoreRules = list[tuple[list[Glob], str]]

_WILDCARD_PROBE = "\x01"  # A file name that only a pattern such as `*` matches.


def read_rules(directory: Path, outer_rules: IgnoreRules) -> IgnoreRules:
    """Return the rules in force in `directory`. Those of an outer repository do not apply in a nested one."""
    lines: list[bytes] = []
    for path in (directory / ".git/info/exclude", directory / ".gitignore"):
        if path.is_file(follow_symlinks=path.name != ".gitignore"):
            with suppress(OSError):  # Git also continues without an unreadable file.
                lines += path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").split(b"\n")
    globs = compile_globs(_trim_spaces(os.fsdecode(line)) for line in lines if line and not line.startswith(b"#"))
    return [(globs, ""), *([] if (directory / ".git").exists() else outer_rules)]


def _trim_spaces(line: str) -> str:
    """Remove the trailing spaces that no backslash escapes."""
    trimmed = line.rstrip(" ")
    backslash_count = len(trimmed) - len(trimmed.rstrip("\\"))
    return line[: len(trimmed) + backslash_count % 2]


def enter_directory(rules: IgnoreRules, name: str) -> IgnoreRules:
    """Return `rules` for the subdirectory `name`."""
    return [(globs, f"{prefix}{name}/") for globs, prefix in rules]


def read_parent_rules(root: Path) -> IgnoreRules:
    """Return the rules of the repository around `root`. If they ignore all of it, naming `root` overrides them."""
    directory = next((path for path in (root, *root.parents) if (path / ".git").exists()), root)
    rules: IgnoreRules = []
    for name in root.relative_to(directory).parts:
        rules = read_rules(directory, rules)
        rules = [] if is_ignored(name, True, rules) else enter_directory(rules, name)
        directory /= name
    # `data/*` ignores the content of one directory. A bare `*` starts an allowlist, which still applies.
    glob = _find_glob(_WILDCARD_PROBE, False, rules)
    return [] if glob and glob.is_anchored and not glob.is_negated else rules


def is_ignored(name: str, is_directory: bool, rules: IgnoreRules) -> bool:
    """Return whether the innermost matching pattern ignores the entry `name`."""
    glob = _find_glob(name, is_directory, rules)
    return glob is not None and not glob.is_negated


def _find_glob(name: str, is_directory: bool, rules: IgnoreRules) -> Glob | None:
    for globs, prefix in rules:
        if glob := find_matching_glob(globs, prefix + name, is_directory):
            return glob
    return None
