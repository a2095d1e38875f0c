"""The names that code and manuals define."""

import pytest
from file_fixtures import read_source, write_files

from ir_engine.document.definitions import find_definitions
from ir_engine.sources.text_blocks import create_blocks


def list_names(directory, file_name, content):
    (document,) = read_source(write_files(directory, {file_name: content})).documents
    return [definition.name for definition in find_definitions(document.text, document.blocks)]


@pytest.mark.parametrize(
    ("file_name", "content", "expected"),
    [
        ("a.py", "MAX: int = 3\nclass Kite[T]:\n    async def fly(x):\n        y = 1\n", "MAX Kite fly"),
        ("a.py", 'def fly(f):\n    """\n    function to call\n    class of birds\n    """\n', "fly"),
        ("a.c", "#define N 1\nstruct node {\n  struct node *next;\n};\nconst char *name(void)\n{\n}\n", "N node name"),
        ("a.c", "struct node;\nint use(void);\nint\nmain (void)\n{\n  if (x) {\n  }\n}\n", "main"),
        ("a.js", "const fs = wrap(require('fs'))\nconst N = 1\nclass A extends B {\n  run (x) {\n  }\n}\n", "N A run"),
        ("a.go", "type Server struct {\n}\nfunc (s *Server) Run() {\n}\n", "Server Run"),
        ("a.rb", "class Kite < Bird\n  def self.build\n  def empty?\n", "Kite build empty"),
        ("a.md", "# 2.1. Setup\n\n```\ndef example(): pass\n```\n", "Setup"),
        ("a.rst", ".. function:: os.stat(path)\n\n   Text.\n", "os.stat stat"),
        ("a.html", "<dl><dt>class os.PathLike()<dd>x<dt>wal_level (enum)<dd>x</dl>", "os.PathLike PathLike wal_level"),
        ("a.html", "<dl><dt>exception KeyError<dd>x<dt>PyObject *Py_None<dd>x</dl>", "KeyError Py_None"),
        ("a.html", '<dl><dt><a href="#b">Contents</a><dd>x<dt id="own"><a href="#own">own</a><dd>x</dl>', "own"),
    ],
)
def test_definitions_are_found_and_uses_are_not(tmp_path, file_name, content, expected):
    assert list_names(tmp_path, file_name, content) == expected.split()


@pytest.mark.parametrize("prefix", ["", "  ", "def ", "const a =", "a(", "  public ", ".. ", "type a "])
@pytest.mark.parametrize("unit", ["a", " ", "a ", "a::", "a(", "static ", "*"])
def test_a_long_line_does_not_backtrack(prefix, unit):
    """A quadratic pattern would not finish."""
    text = f"{prefix}{unit * 100_000};"
    for kind in ("code", "paragraph"):
        assert all(len(found.name) <= 120 for found in find_definitions(text, create_blocks(text, default_kind=kind)))
