"""Building and updating through the public API."""

import os
import shutil
import sys

import pytest
from file_fixtures import write_files
from indexing_helpers import KEYWORD_ONLY, encode_jsonl

from ir_engine import Index, NoIndexError, NotFoundError, SourceError, StoreError, UsageError
from ir_engine.lsa.model import get_model
from ir_engine.store import commit


def write_text(path, text):
    return write_files(path.parent, {path.name: text})


def write_jsonl(path, *records):
    return write_text(path, encode_jsonl(*records))


def list_ids(index):
    return sorted(document.id for document in index)


@pytest.fixture
def notes(tmp_path):
    for name, text in {"a.txt": "otter river", "b.md": "heron pond", "deep/c.txt": "beaver dam"}.items():
        write_text(tmp_path / "notes" / name, text)
    return tmp_path / "notes"


def test_an_index_is_private_and_replaced_only_on_request(build):
    index = build(["otter"], **KEYWORD_ONLY)
    assert (index.path / ".gitignore").read_text() == "*\n"
    assert sys.platform == "win32" or index.path.stat().st_mode & 0o077 == 0
    with pytest.raises(StoreError, match="replace"):
        Index.build(index.path, [{"text": "heron"}])
    with pytest.raises(SourceError):
        Index.build(index.path, [], replace=True)
    assert list_ids(Index.open(index.path)) == ["a"]
    assert list_ids(Index.build(index.path, [{"id": 7.0, "text": "heron"}], replace=True, **KEYWORD_ONLY)) == ["7"]
    assert index.search("otter").ids == ["a"]


def test_a_directory_that_is_not_an_index_is_not_modified(notes):
    mode = notes.stat().st_mode
    with pytest.raises(StoreError, match="not an index"):
        Index.build(notes, [{"text": "kite"}], replace=True)
    with pytest.raises(NoIndexError):
        Index.open(notes)
    assert sorted(os.listdir(notes)) == ["a.txt", "b.md", "deep"]  # noqa: PTH208
    assert notes.stat().st_mode == mode


@pytest.mark.parametrize("options", [{}, {"themes": -1}, {"language": "klingon"}, {"memory": 5}])
def test_a_failed_build_leaves_nothing(tmp_path, options):
    with pytest.raises(UsageError if options else SourceError):
        Index.build(tmp_path / "index", tmp_path / "missing.jsonl", **options)
    assert not (tmp_path / "index").exists()


def test_update_reads_only_what_changed(build, notes):
    index = build(notes, **KEYWORD_ONLY)
    generation = index.info().generation
    assert index.update(notes).unchanged_files == 3
    assert index.info().generation == generation
    write_text(notes / "a.txt", "otter in the sea")
    write_text(notes / "d.txt", "wombat")
    (notes / "b.md").unlink()
    changes = index.update(notes)
    assert (changes.added, changes.replaced, changes.deleted, changes.unchanged_files) == (1, 1, 1, 1)
    assert list_ids(index) == ["notes/a.txt", "notes/d.txt", "notes/deep/c.txt"]
    assert (index.search("sea").ids, index.search("river heron").ids) == (["notes/a.txt"], [])


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_missing_source_deletes_nothing_without_prune(build, notes, tmp_path, is_empty):
    index = build([notes, write_jsonl(tmp_path / "more.jsonl", {"id": "x", "text": "kite"})], **KEYWORD_ONLY)
    shutil.rmtree(notes)
    if is_empty:
        notes.mkdir()
    with pytest.raises(SourceError, match="--prune"):
        index.update(notes)
    assert len(Index.open(index.path)) == 4
    assert index.update(notes, prune=True).deleted == 3
    assert list_ids(index) == ["x"]


def test_a_truncated_file_deletes_nothing_without_prune(build, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", {"id": "x", "text": "kite"})
    index = build(file, **KEYWORD_ONLY)
    write_text(file, "")
    with pytest.raises(SourceError, match="--prune"):
        index.update(file)
    index.update(file, prune=True)
    assert (len(index), index.search("kite").ids, index.search("kite").total) == (0, [], 0)


def test_an_unreadable_file_keeps_its_documents(build, notes):
    write_text(notes / "table.json", '[{"id": "t", "text": "wombat"}]')
    index = build(notes, **KEYWORD_ONLY)
    write_text(notes / "table.json", '[{"id": "t", "te')
    for _ in range(2):
        assert [skipped.file for skipped in index.update(notes).skipped] == ["notes/table.json"]
        assert index.search("wombat").ids == ["t"]
    assert len(index.info().skipped) == 1
    (notes / "table.json").unlink()
    assert index.update(notes).deleted == 1
    assert index.info().skipped == ()


def test_only_add_replaces_a_document_of_another_source(build, tmp_path):
    index = build(write_jsonl(tmp_path / "one.jsonl", {"id": 1, "text": "otter"}), **KEYWORD_ONLY)
    second_path = write_jsonl(tmp_path / "two.jsonl", {"id": 1, "text": "heron"})
    with pytest.raises(SourceError, match=r"one\.jsonl.*two\.jsonl.*--name"):
        index.update(second_path)
    assert index.add(second_path).replaced == 1
    assert index.get("1").text == "heron"


def test_two_sources_of_one_name_are_refused_but_one_may_move(build, notes, tmp_path):
    index = build(notes, **KEYWORD_ONLY)
    other = write_text(tmp_path / "elsewhere" / "notes" / "z.txt", "kite").parent
    with pytest.raises(SourceError, match="--name"):
        index.update(other)
    assert index.update(other, name="more").added == 1
    (tmp_path / "moved").mkdir()
    assert index.update(notes.rename(tmp_path / "moved" / "notes")).unchanged_files == 3


def test_a_shadowed_record_is_indexed_when_its_id_is_released(build, tmp_path):
    write_jsonl(tmp_path / "rows" / "a.jsonl", {"id": 1, "text": "otter"})
    write_jsonl(tmp_path / "rows" / "b.jsonl", {"id": 1, "text": "heron"}, {"id": 2, "text": "kite"})
    index = build(tmp_path / "rows", **KEYWORD_ONLY)
    assert "rows/a.jsonl, row 1" in index.skipped[0].cause
    assert len(index.update(tmp_path / "rows").skipped) == 1
    assert index.get("1").text == "otter"
    (tmp_path / "rows" / "a.jsonl").unlink()
    index.update(tmp_path / "rows")
    assert index.get("1").text == "heron"


def test_a_fields_type_is_fixed_when_first_seen(build):
    index = build([{"id": "a", "text": "kite", "year": 2020, "seen": "2021-06-30", "shelf": "x"}], **KEYWORD_ONLY)
    (mismatch,) = index.add([{"id": "b", "text": "kite", "year": "unknown"}]).misfits
    assert (mismatch.field, mismatch.id, mismatch.value) == ("year", "b", "unknown")
    assert index.info().fields == {"year": "number", "seen": "date", "shelf": "text"}
    assert index.get("b").fields["year"] == "unknown"


def test_segments_merge_and_themes_refit_automatically(build):
    index = build([{"id": row, "text": f"otter river n{row}"} for row in range(40)], phrases=False)
    refitted = [index.add([{"id": f"new{row}", "text": "wombat burrow"}]).refitted for row in range(14)]
    assert refitted.index(True) == 10
    assert index.info().segments < 6
    assert index.search("wombat", 20, "theme").mode == "theme"
    assert len(list(index.path.iterdir())) == 2 * index.info().segments + 4


def test_refit_erases_deleted_text(build):
    index = build([f"otter river n{row}" for row in range(20)] + ["zebrafish"], phrases=False)
    assert index.delete(["u", "nobody"]).unknown_ids == ("nobody",)
    assert index.info().deleted == 1
    with pytest.raises(NotFoundError):
        index.get("u")
    index.refit()
    (segment,) = index.reader.segments
    assert len(segment) == 20
    assert "zebrafish" not in segment.vocabulary.words + get_model(index.reader).column_names


def test_a_reader_keeps_its_commit_and_a_writer_starts_from_the_latest(build):
    writer = build(["otter", "heron"], **KEYWORD_ONLY)
    reader = Index.open(writer.path)
    writer.delete("a")
    writer.refit()
    assert reader.search("otter")[0].snippet.text == "otter"
    reader.add([{"id": "c", "text": "kite"}])
    assert writer.refresh()
    assert not writer.refresh()
    assert list_ids(writer) == ["b", "c"]


def test_the_write_lock_excludes_a_second_writer(build, monkeypatch):
    index = build(["otter"], **KEYWORD_ONLY)
    monkeypatch.setattr(commit, "LOCK_TIMEOUT_SECONDS", 0.05)
    with commit.lock_for_writing(index.path), pytest.raises(StoreError, match="Another process"):
        index.delete("a")
    assert index.delete("a").deleted == 1


@pytest.mark.parametrize("phrases", [False, True])
def test_refit_removes_and_restores_themes(build, phrases):
    index = build([f"otter river n{row}" for row in range(20)] + ["heron pond"], themes=4, phrases=phrases)
    assert index.refit(0).refitted
    index.add([{"id": "new", "text": "heron lake"}])
    assert (index.info().themes, list(index.path.glob("*.vectors"))) == (0, [])
    assert sorted(index.search("heron").ids) == ["new", "u"]
    with pytest.raises(UsageError):
        index.search("heron", mode="theme")
    index.refit(3)
    assert index.info().themes == 3
    assert "new" in index.search("heron", mode="theme").ids


@pytest.mark.parametrize("error", [ConnectionResetError("database"), TimeoutError("slow"), KeyError("column")])
def test_the_exception_of_a_source_reaches_the_caller(build, tmp_path, error):
    def generate_records():
        yield {"text": "kite"}
        raise error

    index = build(["otter"], **KEYWORD_ONLY)
    for write_records in (index.add, index.update, lambda records: Index.build(tmp_path / "new", records)):
        with pytest.raises(type(error)) as caught:
            write_records(generate_records())
        assert caught.value is error
    assert (list_ids(Index.open(index.path)), (tmp_path / "new").exists()) == (["a"], False)
