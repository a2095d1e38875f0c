"""Blocks, titles and front matter of text files and notebooks."""

import json
import random

import pytest
from file_fixtures import read_source, write_files

from ir_engine.sources import text_blocks
from ir_engine.sources.formats.notebook import extract_notebook
from ir_engine.sources.text_blocks import create_blocks, find_markdown_spans, find_plain_spans, find_rst_spans


def read_document(directory, text, name="a.md"):
    (document,) = read_source(write_files(directory, {name: text})).documents
    return document


def test_markdown_blocks():
    text = (
        "# The `a_b` *kite* #\nintro\n\n````\n```\n# code\n````\n<!--\n# hidden\n-->\n\nUse\n---\n"
        "a | b\n--|--\n1 | 2\n\n## [Use](x)\n### C# {#sharp}\n- item\n---\n"
    )
    blocks = create_blocks(text, find_markdown_spans(text))
    assert [(block.line, block.kind) for block in blocks if not block.level] == [
        *[(2, "paragraph"), (4, "code"), (8, "paragraph")],
        *[(14, "row"), (16, "row"), (20, "paragraph")],
    ]
    assert [(block.line, block.level, block.heading, block.anchor) for block in blocks if block.level] == [
        (1, 1, "The a_b kite", "the-a_b-kite"),
        (12, 2, "Use", "use"),
        (18, 2, "Use", "use-1"),
        (19, 3, "C#", "sharp"),
    ]


def test_rst_blocks():
    text = (
        "===\nTop\n===\n\nRun::\n\n  x\n\n  y\n\n:mod:`os`\n=========\n\n.. code:: c\n\n  z\n\n"
        "+---+\n| a |\n+===+\n| b |\n+---+\n"
    )
    blocks = create_blocks(text, find_rst_spans(text))
    assert [(block.line, block.heading or block.kind, block.level) for block in blocks] == [
        *[(1, "Top", 1), (5, "paragraph", 0), (7, "code", 0), (11, "os", 2)],
        *[(14, "code", 0), (18, "paragraph", 0), (19, "row", 0), (21, "row", 0)],
    ]


@pytest.mark.parametrize("find_spans", [find_markdown_spans, find_rst_spans, lambda text: find_plain_spans(text, True)])
def test_blocks_ascend_and_have_their_line(find_spans):
    lines = ["", "", "word", "  word", "# a", "---", "===", "```", "a|b", "-|-", "x::", "+--+", "| a |", " .. code::"]
    generator = random.Random(1)
    for _ in range(2000):
        text = "\n".join(generator.choices(lines, k=12))
        blocks = create_blocks(text, find_spans(text))
        starts = [block.start for block in blocks]
        assert starts == sorted(set(starts)) and not text[: starts[0]].strip(), text
        assert [block.line for block in blocks] == [text.count("\n", 0, start) + 1 for start in starts]


def test_block_count_is_bounded(monkeypatch):
    monkeypatch.setattr(text_blocks, "MAX_PARAGRAPH_COUNT", 100)
    text = "event\n-----\n\n" * 10_000
    assert len(create_blocks(text, find_plain_spans(text, False), max_span_count=10)) <= 111


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## Setup\nx", ""),
        ("intro\n\n# One\n\n# Two", ""),
        ("[![badge](a)](b)\n\n# One\n\n# Two", "One"),
        ("---\ntitle: >-\n  Long\n  title\n---\nx", "Long title"),
        ("---\r\nTitle: No\r\n---\r\nx", "No"),
        ('+++\ntitle = "Toml"\n+++\nx', "Toml"),
        ("---\nname: Ann\n---\nx", ""),
    ],
)
def test_markdown_title(tmp_path, text, expected):
    assert read_document(tmp_path, text).title == expected


def test_front_matter_becomes_fields(tmp_path, build):
    text = "---\nID: 7\ntags: &t [reed]\nalso: *t\ndescription: A heron\nversion: 1.10\n---\n# Pond\n\nan otter\n"
    write_files(tmp_path, {"s/a.md": text, "s/b.md": "---\ntags: 3\nversion: [1]\n---\nb", "s/c.py": "# c\n\nx = 1\n"})
    index = build(tmp_path / "s", themes=0, phrases=False)
    document = index.get("s/a.md")
    expected = {"front_matter_ID": 7, "tags": ["reed"], "also": ["reed"], "description": "A heron", "version": "1.10"}
    assert expected.items() <= document.extras.items()
    assert index.search("tags", mode="keyword").total == 0
    assert [document.format_location(document.text.index(word)) for word in ("heron", "otter")] == ["line 5", "line 10"]
    assert document.get_heading_path(document.text.index("otter")) == ["Pond"]
    assert [(block.kind, block.line) for block in index.get("s/c.py").blocks] == [("code", 1), ("code", 3)]


def test_split_lines_are_numbered_as_in_the_file(tmp_path):
    path = write_files(tmp_path, {"a.md": "---\na: 1\n---\none\n"})
    assert [document.id for document in read_source(path, split="line").documents] == ["a.md#p4"]


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    "source", ["a: b: c\n", "prose\n", "a: &a [*a]\n", "a: " + "[" * 5000 + "\n", ALIAS_BOMB], ids=range(5)
)
def test_invalid_front_matter_stays_text(tmp_path, source):
    text = f"---\n{source}---\nbody"
    assert read_document(tmp_path, text).fields == {"text": text}


def test_data_uri_is_a_digest_and_not_text(tmp_path):
    first, second = (
        read_document(tmp_path, f"![map](data:image/png;base64,{letter * 70}\n{letter * 70}\nAA==) end")
        for letter in "AB"
    )
    assert first.text == second.text == "![map](\n\n) end"
    assert first.fields["attachments"] != second.fields["attachments"]


def test_notebook_cells_and_outputs():
    outputs = [
        {"output_type": "stream", "text": ["\x1b[1mdone\x1b[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "depth"},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Tides\n", "high\n", "water"]},
        None,
        {"cell_type": "code", "source": "# plot\nrun()", "outputs": outputs},
    ]
    content = extract_notebook(json.dumps({"cells": cells}).encode())
    assert content.text == "# Tides\n\nhigh\nwater\n\n# plot\nrun()\n\ndone\n\nKeyError: depth"
    assert (content.title, content.problems) == ("Tides", ["cell 2 is damaged"])
    assert [(block.kind, block.label) for block in content.blocks[:3]] == [
        *[("heading", "cell 1"), ("paragraph", "cell 1"), ("code", "cell 3")]
    ]


def test_notebook_lines_without_line_ends_stay_separate():
    cells = [{"cell_type": "markdown", "source": ["# Tides", "", "high", "water"]}]
    content = extract_notebook(json.dumps({"nbformat": 2, "worksheets": [{"cells": cells}]}).encode())
    assert (content.title, content.text) == ("Tides", "# Tides\n\nhigh\nwater")


def test_other_json_is_not_a_notebook(tmp_path):
    assert "not a Jupyter notebook" in read_source(write_files(tmp_path, {"a.ipynb": "{}"})).skipped[0]
