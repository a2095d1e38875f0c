"""The public API: its exports, its reference page, and the rule that cli/ and web/ use nothing else."""

import ast
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import ir_engine
from ir_engine import Index, IndexManager, NoIndexError, UsageError

ROOT = Path(__file__).parent.parent
KEYWORD_ONLY = {"themes": 0, "phrases": False}


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(ROOT / "docs/generate_api_reference.py")["Reference"]()


def test_the_api_reference_is_up_to_date(reference):
    is_current = (ROOT / "docs/api.md").read_text("utf-8") == reference.text
    assert is_current, "Run: python docs/generate_api_reference.py"


def test_every_public_member_is_documented(reference):
    assert reference.undocumented == []


def test_the_api_reference_includes_reachable_result_types(reference):
    for name in ("Document", "Hit", "Results", "Snippet", "Explanation", "Changes", "DuplicateReport", "Copy"):
        assert f"### `{name}`" in reference.text
    assert "| `document` | `Document` |" in reference.text


def test_lazy_exports_equal_the_imports_for_type_checking():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(ir_engine))) if isinstance(node, ast.ImportFrom)]
    imported = {(node.module, alias.name) for node in imports for alias in node.names if "ir_engine" in node.module}
    lazy = {(module_name, name) for module_name, names in ir_engine._LAZY_EXPORTS.items() for name in names}
    assert lazy == {pair for pair in imported if pair[0] != "ir_engine.errors"}
    assert sorted(ir_engine.__all__) == sorted(name for _, name in imported)
    assert all(hasattr(ir_engine, name) for name in ir_engine.__all__)


def test_cli_and_web_never_use_the_reader_or_doc_ids():
    """Import-linter checks their imports. It cannot see attribute access."""
    paths = [*ROOT.glob("ir_engine/cli/*.py"), *ROOT.glob("web/*.py"), *ROOT.glob("web/templates/*")]
    assert paths
    assert [path.name for path in paths if re.search(r"\.reader\b|doc_id", path.read_text("utf-8"))] == []


def test_a_search_imports_only_the_packages_that_it_needs(build):
    index = build(["red kite", "blue heron"], **KEYWORD_ONLY)
    command = [sys.executable, "-X", "importtime", "-m", "ir_engine", "search", "kite", "-i", str(index.path)]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    packages = set(re.findall(r"\| +ir_engine\.(\w+)", process.stderr))
    assert "search" in packages
    assert not packages & {"dedup", "evaluation", "indexing", "mining", "sources", "web"}


def test_build_or_update_builds_then_updates_and_rejects_other_settings(tmp_path):
    path, source = tmp_path / "index", tmp_path / "notes"
    source.mkdir()
    (source / "a.txt").write_text("red kite")
    assert Index.build_or_update(path, source, **KEYWORD_ONLY).changes.added == 1
    (source / "b.txt").write_text("blue heron")
    index = Index.build_or_update(path, source, language="en", themes=None)
    assert (len(index), index.changes.added, index.changes.unchanged_files) == (2, 1, 1)
    with pytest.raises(UsageError, match="built with no split, but 'line'"):
        Index.build_or_update(path, source, split="line")
    assert Index.build_or_update(path, source, replace=True, split="line", **KEYWORD_ONLY).changes.added == 2


def test_index_manager_follows_commits_without_moving_earlier_results(tmp_path):
    manager = IndexManager(tmp_path / "index")
    with pytest.raises(NoIndexError):
        manager.open_latest()
    writer = Index.build(tmp_path / "index", [{"id": "a", "text": "red kite"}], **KEYWORD_ONLY)
    before = manager.open_latest()
    assert manager.open_latest().commit_id == before.commit_id
    writer.add([{"id": "b", "text": "blue heron"}])
    assert (len(before), len(manager.open_latest())) == (1, 2)
    assert manager.open_latest().commit_id == writer.commit_id != before.commit_id


def test_a_filtered_facet_is_counted_without_its_own_filter(build):
    rows = [("red", "large"), ("red", "small"), ("blue", "large"), ("blue", "large")]
    records = [
        {"id": str(id), "text": "kite", "colour": colour, "size": size} for id, (colour, size) in enumerate(rows)
    ]
    index = build(records, **KEYWORD_ONLY)
    assert index.list_facet_fields() == ["colour", "size"]
    for query in ("kite", ""):
        facets = index.count_facets(query, where={"colour": ["red", "green"]})
        assert facets == {"colour": {"blue": 2, "red": 2, "green": 0}, "size": {"large": 1, "small": 1}}


def test_a_document_has_copies_and_highlights(build):
    index = build(["The red kite soars over the hills"] * 2 + ["A box kite"], **KEYWORD_ONLY)
    assert [index.find_copies(id) for id in "abc"] == [["b"], ["a"], []]
    assert index.find_highlights("c", "kites") == ((), ((6, 10),))
