"""Writes docs/api.md from the docstrings of the public API and of every result type that it returns.

Usage: python docs/generate_api_reference.py
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, is_typeddict

OUTPUT_PATH = Path(__file__).with_name("api.md")
PUBLIC_MODULES = ("ir_engine", "ir_engine.web", "ir_engine.hashing", "ir_engine.terms.association")
# Names without a leading underscore that only the engine's own packages use.
INTERNAL_MEMBERS = {"Document.from_stored", "Provenance.columns", "Results.doc_ids"}
INTRODUCTION = """# Python API reference

`python docs/generate_api_reference.py` writes this page from the docstrings. Import a name from the module under which
it is listed. The result types are what those functions and methods return; do not construct them yourself.
"""
MAX_SIGNATURE_LENGTH = 110
SECTION = re.compile(r"^(Args|Attributes):\n((?:    .*\n?|\n(?=    ))+)", re.MULTILINE)
SECTION_ENTRY = re.compile(r"^    \*{0,2}(\w+)(?: \(.*?\))?:((?:.|\n {5,})*)", re.MULTILINE)


class Docstring(NamedTuple):
    text: str
    entries: dict[str, str]  # Those of the `Args:` or `Attributes:` section.


def parse_docstring(node: ast.ClassDef | ast.FunctionDef) -> Docstring:
    text = ast.get_docstring(node) or ""
    entries = [entry for _, body in SECTION.findall(text) for entry in SECTION_ENTRY.findall(body)]
    return Docstring(SECTION.sub("", text).strip(), {name: " ".join(value.split()) for name, value in entries})


@cache
def parse_module(module_name: str) -> ast.Module:
    return ast.parse(inspect.getsource(import_module(module_name)))


def find_definition(value: Any) -> Any:
    """Return the syntax tree of a top-level class or function."""
    return next(node for node in parse_module(value.__module__).body if getattr(node, "name", "") == value.__name__)


def resolve_name(module_name: str, name: str) -> Any:
    """Return what `name` means in a module, which may import it only for type checking."""
    for node in ast.walk(parse_module(module_name)):
        is_engine_import = isinstance(node, ast.ImportFrom) and (node.module or "").startswith("ir_engine")
        if is_engine_import and any(alias.name == name for alias in node.names):
            return getattr(import_module(node.module), name)
    return getattr(sys.modules[module_name], name, None)


def is_engine_definition(value: Any) -> bool:
    is_definition = inspect.isclass(value) or inspect.isfunction(value)
    return is_definition and value.__module__.startswith("ir_engine") and not value.__name__.startswith("_")


def format_annotation(annotation: ast.expr | None) -> str:
    return ast.unparse(annotation) if annotation else ""


def format_signature(name: str, node: ast.FunctionDef) -> str:
    """Return the signature without `self` or `cls`, with one parameter on each line if it is long."""
    arguments = node.args

    def format_parameter(argument: ast.arg, default: ast.expr | None = None, prefix: str = "") -> str:
        annotation = f": {ast.unparse(argument.annotation)}" if argument.annotation else ""
        return prefix + argument.arg + annotation + (f" = {ast.unparse(default)}" if default else "")

    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    parameters = list(map(format_parameter, arguments.args, defaults, strict=True))
    if arguments.vararg or arguments.kwonlyargs:
        parameters.append(format_parameter(arguments.vararg, prefix="*") if arguments.vararg else "*")
    parameters += map(format_parameter, arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    parameters += [format_parameter(arguments.kwarg, prefix="**")] if arguments.kwarg else []
    parameters = [parameter for parameter in parameters if parameter not in ("self", "cls")]
    returns = "" if node.name == "__init__" else f" -> {format_annotation(node.returns)}"
    line = f"{name}({', '.join(parameters)}){returns}"
    if len(line) <= MAX_SIGNATURE_LENGTH:
        return line
    return f"{name}(\n" + "".join(f"    {parameter},\n" for parameter in parameters) + f"){returns}"


def format_table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [headings, ("---",) * len(headings), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


class Reference:
    """The page, and the names of the public members that have no documentation."""

    def __init__(self) -> None:
        self.undocumented: list[str] = []
        self._result_types: list[type] = []
        self.text = "\n\n".join(block.strip("\n") for block in self._render_page() if block) + "\n"

    def _render_page(self) -> Iterator[str]:
        yield INTRODUCTION
        rendered = set()
        for module_name in PUBLIC_MODULES:
            module = import_module(module_name)
            yield f"## `{module_name}`"
            local_names = [getattr(node, "name", "_") for node in parse_module(module_name).body]
            values = {name: getattr(module, name) for name in getattr(module, "__all__", local_names) if name[0] != "_"}
            for name, value in sorted(values.items(), key=lambda item: (item[0] != "Index", item[0].lower())):
                rendered.add(value)
                if isinstance(value, int):
                    yield f"### `{name}`\n\nThe constant {value:,}."
                elif inspect.isclass(value):
                    yield from self._render_class(value, has_constructor=module_name == "ir_engine.hashing")
                else:
                    yield f"### `{name}`"
                    yield from self._render_function(name, find_definition(value), value.__module__)
        yield "## Other result types"
        for result_type in self._result_types:  # Rendering a type appends those that it refers to.
            if result_type not in rendered:
                rendered.add(result_type)
                yield from self._render_class(result_type)

    def _add_result_types(self, annotation: str, module_name: str) -> None:
        values = (resolve_name(module_name, name) for name in re.findall(r"\w+", annotation))
        self._result_types += [value for value in values if inspect.isclass(value) and is_engine_definition(value)]

    def _require_text(self, name: str, text: str) -> str:
        if not text:
            self.undocumented.append(name)
        return text

    def _render_function(self, name: str, node: ast.FunctionDef, module_name: str) -> Iterator[str]:
        docstring = parse_docstring(node)
        self._add_result_types(format_annotation(node.returns), module_name)
        yield f"```text\n{format_signature(name, node)}\n```"
        yield docstring.text if node.name == "__init__" else self._require_text(name, docstring.text)
        yield format_table(("Argument", "Description"), [(f"`{key}`", text) for key, text in docstring.entries.items()])

    def _render_class(self, public_class: type, has_constructor: bool = False) -> Iterator[str]:
        class_name, node = public_class.__name__, find_definition(public_class)
        docstring = parse_docstring(node)
        yield f"### `{class_name}`"
        if issubclass(public_class, Exception):
            yield f"Subclass of {' and '.join(f'`{base.__name__}`' for base in public_class.__bases__)}."
        yield self._require_text(class_name, docstring.text)
        attributes = {name: ("", text) for name, text in docstring.entries.items()}
        methods = {}
        # Base classes come first, so that an override replaces the member that it overrides.
        for owner in filter(is_engine_definition, reversed(public_class.__mro__)):
            owner_node = find_definition(owner)
            descriptions = parse_docstring(owner_node).entries | docstring.entries
            for member in owner_node.body:
                name = ast.unparse(member.target) if isinstance(member, ast.AnnAssign) else getattr(member, "name", "_")
                is_public = name[0] != "_" and f"{class_name}.{name}" not in INTERNAL_MEMBERS
                if not is_public and not (has_constructor and name == "__init__"):
                    attributes.pop(name, None)
                elif isinstance(member, ast.AnnAssign):
                    attributes[name] = format_annotation(member.annotation), descriptions.get(name, "")
                    self._add_result_types(attributes[name][0], owner.__module__)
                elif any("property" in ast.unparse(decorator) for decorator in member.decorator_list):
                    text = " ".join(parse_docstring(member).text.split()) or descriptions.get(name, "")
                    attributes[name] = format_annotation(member.returns), text
                    self._add_result_types(attributes[name][0], owner.__module__)
                else:
                    methods[name] = member, owner.__module__
        if is_typeddict(public_class):  # Its docstring refers to the class that describes the keys.
            yield format_table(("Key", "Type"), [(f"`{key}`", f"`{row[0]}`") for key, row in attributes.items()])
            return
        if constructor := methods.pop("__init__", None):
            yield from self._render_function(class_name, *constructor)
        rows = [
            (f"`{name}`", annotation and f"`{annotation}`", self._require_text(f"{class_name}.{name}", text))
            for name, (annotation, text) in attributes.items()
        ]
        yield format_table(("Attribute", "Type", "Description"), rows)
        for name, (method, module_name) in methods.items():
            yield f"#### `{class_name}.{name}`"
            yield from self._render_function(f"{class_name}.{name}", method, module_name)


if __name__ == "__main__":
    reference = Reference()
    OUTPUT_PATH.write_text(reference.text, encoding="utf-8")
    if reference.undocumented:
        sys.exit(f"These public members have no documentation: {', '.join(reference.undocumented)}")
