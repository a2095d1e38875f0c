"""The fields, title and URL that a document derives from its file, and ranking by file name."""

import os
import pickle
from dataclasses import replace

import pytest
from file_fixtures import write_files

from ir_engine import find_duplicates
from ir_engine.sources.documents import split_document

TEXT = "Turn the heap every second week and keep it as moist as a sponge until the leaves have decomposed fully."
FILES = {
    "garden/Compost bins.md": TEXT,
    "garden/tools.md": "# Spades\n\nOil the handle. Compost bins, compost bins and more compost bins need a spade.",
    "about.txt": "Written by the allotment society.",
    "src/parser.py": "def read(stream): return stream",
    "src/main.py": "import parser  # parser.py has the parser. See parser.py.",
    "rows.jsonl": '{"id": "r1", "text": "first row"}\n{"id": "r2", "text": "second row", "url": "https://example.org/2"}\n',
}
MTIME = 1_600_000_000
KEYWORD_ONLY = {"themes": 0, "phrases": False}


@pytest.fixture
def source(tmp_path):
    write_files(tmp_path / "notes", FILES)
    for name in FILES:
        os.utime(tmp_path / "notes" / name, (0, 0 if name == "about.txt" else MTIME))
    return tmp_path / "notes"


def test_text_files_have_file_fields(build, source):
    index = build(source, **KEYWORD_ONLY)
    document = index.get("notes/garden/tools.md")
    assert document.extras == {"file": "garden/tools.md", "extension": "md", "modified": "2020-09-13T12:26:40Z"}
    assert document.fields.items() >= document.extras.items()
    assert index.get("r1").extras == {}
    assert index.search("*").facets("extension") == {"md": 2, "py": 2, "txt": 1}
    assert index.search("modified:<2000").ids == ["notes/about.txt"]
    assert index.search("file:garden").total == 2


@pytest.mark.parametrize("query", ["md", "txt", "2020", "notes"])
def test_extension_date_and_source_name_are_not_terms(build, source, query):
    assert build(source, **KEYWORD_ONLY).search(query).ids == []


def test_untitled_file_is_titled_by_its_name(build, source):
    index = build(source, **KEYWORD_ONLY)
    assert set(index.search("*").facets("title")) == {"Compost bins", "Spades", "about", "parser.py", "main.py"}
    (hit,) = index.search("title:compost")
    assert (hit.title, hit.snippet.title_spans) == ("Compost bins", ((0, 7),))


def test_each_part_is_titled_by_the_file_name(build, tmp_path):
    write_files(tmp_path / "notes", {"diary.txt": "sowed beans\n\npicked beans"})
    index = build(tmp_path / "notes", split="paragraph", **KEYWORD_ONLY)
    assert [hit.title for hit in index.search("diary")] == ["diary", "diary"]


@pytest.mark.parametrize("options", [KEYWORD_ONLY, {"phrases": False}])
def test_file_name_query_ranks_the_file_first(build, source, options):
    index = build(source, **options)
    expected = {
        "parser.py": "src/parser.py",
        "parser": "src/parser.py",
        "src/parser.py": "src/parser.py",
        "compost-bins": "garden/Compost bins.md",
        "tools.md": "garden/tools.md",
        "about.txt": "about.txt",  # A stopword and an extension.
    }
    for (query, path), batch_results in zip(expected.items(), index.search_many(list(expected)), strict=True):
        results = index.search(query)
        assert results.ids[0] == f"notes/{path}"
        assert results.scores == batch_results.scores
        parts = {part.label: part.value for part in results[0].explain().parts}
        assert parts["its file name is the query"] > 0
        assert sum(parts.values()) == pytest.approx(results.scores[0])


def test_deleted_file_is_not_found_by_name(build, source):
    index = build(source, **KEYWORD_ONLY)
    index.delete("notes/about.txt")
    assert index.search("about.txt").ids == []


@pytest.mark.parametrize("options", [KEYWORD_ONLY, {"phrases": False}])
def test_file_metadata_does_not_affect_duplicates(build, source, options):
    write_files(source, {"a copy with a long and entirely different name.txt": TEXT})
    index = build(source, **options)
    assert [len(hit.copies) for hit in index.search("heap", mode="keyword", fold=True)] == [1]
    assert [len(report.groups) for report in (index.duplicates(threshold=1), find_duplicates(source))] == [1, 1]


def test_url_is_the_url_field_or_a_file_uri(build, source):
    index = build(source, **KEYWORD_ONLY)
    (hit,) = index.search("heap")
    expected = (source / "garden/Compost bins.md").as_uri()
    assert pickle.loads(pickle.dumps(hit.document)).url == hit.url == expected
    assert index.get("r2").url == "https://example.org/2"
    assert build(source / "about.txt", **KEYWORD_ONLY).get("about.txt").url == (source / "about.txt").as_uri()
    assert build(["no file"], **KEYWORD_ONLY).get("a").url is None


@pytest.mark.parametrize("base_url", ["https://example.org/site", "https://example.org/site/"])
def test_url_is_the_base_url_plus_the_quoted_path(build, source, base_url):
    index = build(source, **KEYWORD_ONLY)
    index.reader.settings.reading["base_url"] = base_url
    assert index.get("notes/garden/Compost bins.md").url == "https://example.org/site/garden/Compost%20bins.md"


def test_record_field_takes_precedence(build, source, monkeypatch):
    monkeypatch.setattr(
        "ir_engine.sources.formats.text.split_document",
        lambda file, content: split_document(file, replace(content, fields={"extension": "annex"})),
    )
    index = build(source / "about.txt", **KEYWORD_ONLY)
    (hit,) = index.search("annex")
    assert (hit.fields["extension"], hit.fields["file"]) == ("annex", "about.txt")
    assert index.search("*").facets("extension") == {"annex": 1}
