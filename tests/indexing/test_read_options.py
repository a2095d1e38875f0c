"""The options `include`, `exclude`, `encoding`, `ocr` and `base_url`, which an index stores for later updates."""

import pytest
from typer.testing import CliRunner

from ir_engine import Index, UsageError
from ir_engine.cli.app import app

KEYWORD_ONLY = {"themes": 0, "phrases": False}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def list_paths(index):
    return sorted(document.id.partition("/")[2] for document in index)


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "notes", dict.fromkeys(["a.md", "b.txt", "old/c.md", "new/old/d.txt"], "kite"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": "*.md"}, ["a.md", "old/c.md"]),
        ({"include": ["new", "./a.md"]}, ["a.md", "new/old/d.txt"]),
        ({"exclude": "old"}, ["a.md", "b.txt"]),
        ({"exclude": "old/**"}, ["a.md", "b.txt", "new/old/d.txt"]),
        ({"include": "**/*.md", "exclude": "old/"}, ["a.md"]),
    ],
)
def test_globs_select_files_in_a_build_and_in_later_updates(tmp_path, source, options, expected):
    index = Index.build(tmp_path / "index", source, **options, **KEYWORD_ONLY)
    assert list_paths(index) == expected
    assert index.update(source).added == 0
    index.update(source, include=[], exclude="")
    assert len(index) == 4
    index.update(source, **options)
    index.update(source)
    assert list_paths(index) == expected


def test_globs_of_a_subdirectory_are_relative_to_it(tmp_path, source):
    index = Index.build(tmp_path / "index", source, **KEYWORD_ONLY)
    write_files(source, {"new/e.txt": "heron"})
    index.update(source / "new", exclude="/old")
    index.update(source)
    assert list_paths(index) == ["a.md", "b.txt", "new/e.txt", "old/c.md"]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.txt", "{}"),
        ("a.csv", "id,text\n1,{}\n"),
        ("a.jsonl", '{{"text": "{}"}}\n'),
        ("a.json", '[{{"text": "{}"}}]'),
        ("a.html", "<meta charset=latin1><p>{}</p>"),
    ],
)
def test_encoding_overrides_detection_and_spares_utf8(tmp_path, name, template):
    source = write_files(tmp_path / "notes", {name: template.format("ūdens").encode("iso8859-4"), "b.txt": "café"})
    index = Index.build(tmp_path / "index", source, **KEYWORD_ONLY)
    index.update(source, encoding="iso8859-4")
    assert sorted(document.text.strip() for document in index) == ["café", "ūdens"]
    assert index.update(source, encoding="iso8859-4").unchanged_files == 2
    write_files(source, {name: template.format("ūdens ķēde").encode("iso8859-4")})
    index.update(source)
    assert sorted(document.text.strip() for document in index) == ["café", "ūdens ķēde"]


def test_the_command_line_stores_the_options(tmp_path, source):
    def run_index(*arguments):
        result = CliRunner().invoke(app, ["index", str(source), "-i", str(tmp_path / "index"), *arguments])
        assert result.exit_code == 0, result.output
        return Index.open(tmp_path / "index")

    run_index("--themes=0", "--no-phrases", "--exclude=old", "--ocr", "--base-url=https://example.org/a/")
    index = run_index()
    reading = index.info().settings.reading
    assert (len(index), reading["ocr"], reading["base_url"]) == (2, True, "https://example.org/a/")
    assert run_index("--base-url=https://example.org/b/").info().settings.reading["base_url"].endswith("/b/")
    assert run_index("--base-url=").info().settings.reading["base_url"] is None


@pytest.mark.parametrize("options", [{"encoding": "utf-9"}, {"encoding": "hex"}, {"base_url": "x.org"}, {"include": 1}])
def test_invalid_values_are_rejected(tmp_path, source, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Index.build(tmp_path / "index", source, **options)
    with pytest.raises(UsageError, match=next(iter(options))):
        Index.build(tmp_path / "index", source, **KEYWORD_ONLY).update(source, **options)
