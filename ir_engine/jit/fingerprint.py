"""Checksums of the source code that a kernel depends on, for its cache key."""

import re
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from xxhash import xxh3_64_digest, xxh3_64_hexdigest

# Unindented imports only: the others are for type checkers or run inside a function. Parsing would slow every start.
_IMPORT = re.compile(r"\n(?:from ([\w.]+) )?import (\([^)]*|.*)")
_IMPORTED_NAME = re.compile(r"#.*|([\w.*]+)(?: as \w+)?")


@cache
def _find_source(root: Path, module_name: str) -> Path | None:
    base = root.joinpath(*module_name.split("."))
    return next((path for path in (base.with_suffix(".py"), base / "__init__.py") if path.is_file()), None)


def _list_imports(source: str, package: str) -> list[str]:
    """Return the absolute dotted name of everything that `source` imports. It may name a module's attribute."""
    return [
        f"{resolve_name(origin, package)}.{name}" if origin else name
        for origin, names in _IMPORT.findall("\n" + source)
        for name in _IMPORTED_NAME.findall(names)
        if name
    ]


@cache
def _scan_module(root: Path, module_name: str) -> tuple[bytes, frozenset[str]]:
    """Return the checksum of a module's source, and the modules of its top-level package that it imports."""
    path = _find_source(root, module_name)
    assert path
    content = path.read_bytes()
    package = module_name if path.name == "__init__.py" else module_name.rpartition(".")[0]
    imported = (
        name if "." not in name or _find_source(root, name) else name.rpartition(".")[0]
        for name in _list_imports(content.decode(errors="replace"), package)
        if not package or name.partition(".")[0] == package.partition(".")[0]
    )
    return xxh3_64_digest(content), frozenset(name for name in imported if _find_source(root, name))


@cache
def compute_fingerprint(module_name: str) -> str:
    """Return a checksum of a module and of the first-party modules that it imports, directly or not.

    numba freezes imported constants and functions into a kernel, but watches only the kernel's own file.
    """
    path = Path(vars(sys.modules[module_name])["__file__"])
    path = path.parent if path.name == "__init__.py" else path
    root = path.parents[module_name.count(".")]
    checksums: dict[str, bytes] = {}
    pending = [path.stem if module_name == "__main__" else module_name]
    while pending:
        name = pending.pop()
        if name not in checksums:
            checksums[name], imported = _scan_module(root, name)
            pending += imported
    return xxh3_64_hexdigest(b"".join(checksums[name] for name in sorted(checksums)))
