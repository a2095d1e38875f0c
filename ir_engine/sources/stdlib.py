"""The demo's documents: the docstrings and help topics of Python's standard library."""

import ast
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path

from ir_engine.document.field_mapping import Record

# Tests, installed packages, an editor, obsolete tools, and tables of characters.
_EXCLUDED_DIRECTORIES = frozenset(
    {"test", "tests", "site-packages", "dist-packages", "idlelib", "turtledemo", "lib2to3", "distutils", "encodings"}
)
_MIN_WORD_COUNT = 5


def read_stdlib_documents() -> Iterator[Record]:
    """Yield records with `id`, `title`, `text`, `module` and `kind`. Modules are parsed and never imported."""
    root = Path(sysconfig.get_path("stdlib"))
    documents: dict[str, Record] = {}
    for path in _list_modules(root):
        module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(path.read_bytes())
        except OSError, SyntaxError, ValueError:
            continue
        for record in (
            _extract_topics(tree) if module == "pydoc_data.topics" else _extract_docstrings(tree, module, module)
        ):
            if len(record["text"].split()) >= _MIN_WORD_COUNT:
                documents.setdefault(record["id"], record)  # A name may be defined twice, as a setter is.
    return iter(documents.values())


def _list_modules(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if path.suffix == ".py":
            yield path
        elif path.name not in _EXCLUDED_DIRECTORIES and path.name.isidentifier() and path.is_dir():
            yield from _list_modules(path)


def _extract_docstrings(
    node: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef,
    name: str,
    module: str,
    kind: str = "module",
) -> Iterator[Record]:
    title = f"{name}()" if kind in ("function", "method") else name
    text = ast.get_docstring(node) or ""
    yield {"id": name, "title": title, "text": text, "module": module.partition(".")[0], "kind": kind}
    for child in node.body if kind in ("module", "class") else ():
        if isinstance(child, ast.ClassDef):
            yield from _extract_docstrings(child, f"{name}.{child.name}", module, "class")
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef) and not child.name.startswith("_"):
            child_kind = "method" if kind == "class" else "function"
            yield from _extract_docstrings(child, f"{name}.{child.name}", module, child_kind)


def _extract_topics(tree: ast.Module) -> Iterator[Record]:
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Dict):
            for name, page in ast.literal_eval(statement.value).items():
                title, _, body = page.partition("\n")
                text = body.lstrip("*=-").strip()
                yield {"id": f"help:{name}", "title": title, "text": text, "module": "help", "kind": "topic"}
