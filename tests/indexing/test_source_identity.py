"""No source replaces, deletes or duplicates another's documents, and recommended options take effect."""

import io
import json
import os
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from file_fixtures import write_files
from indexing_helpers import KEYWORD_ONLY, encode_jsonl, get_texts, list_texts
from typer.testing import CliRunner

from ir_engine import Index, SourceError, UsageError
from ir_engine.cli.app import app
from ir_engine.sources import walker

NOTES = {"notes/a.txt": "otter", "notes/b.txt": "heron", "notes/deep/c.txt": "beaver"}


def run_index(*arguments, exit_code=0, stdin=None):
    command = ["index", *arguments, "-i", "./index", "--themes", "0", "--no-phrases"]
    result = CliRunner().invoke(app, command, input=stdin, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def index(build, tmp_path):
    write_files(tmp_path, NOTES)
    return build(tmp_path / "notes", **KEYWORD_ONLY)


def test_stdin_batches_accumulate_without_duplicates():
    batches = [encode_jsonl("a", "b", "b"), encode_jsonl("c", "c"), encode_jsonl("a", "b", "b", "b"), "plain text"]
    for batch in [*batches, "other text", *batches]:
        run_index("-", stdin=batch)
    assert list_texts(Index.open("index")) == ["a", "b", "b", "b", "c", "c", "other text", "plain text"]
    assert Index.open("index").get("stdin#1").text == "a"


def test_stdin_records_with_ids_add_and_replace():
    run_index("-", stdin=encode_jsonl({"id": 1, "text": "one"}, {"id": 2, "text": "two"}))
    run_index("-", stdin=encode_jsonl({"id": 2, "text": "new"}, {"id": 3, "text": "three"}))
    assert get_texts(Index.open("index")) == {"1": "one", "2": "new", "3": "three"}


@pytest.mark.skipif(sys.platform == "win32", reason="It has no /dev/fd.")
def test_pipes_with_one_name_accumulate(index):
    for text in ("first", "second", "first"):
        reader, writer = os.pipe()
        os.write(writer, encode_jsonl(text).encode())
        os.close(writer)
        index.update(f"/dev/fd/{reader}", name="feed")
        os.close(reader)
    assert list_texts(index) == ["beaver", "first", "heron", "otter", "second"]


def test_stdin_and_a_directory_cannot_share_a_name(index, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"piped")))
    with pytest.raises(SourceError, match="--name"):
        index.update("-", name="notes")
    index.update("-")
    write_files(tmp_path, {"stdin/x.txt": "kite"})
    with pytest.raises(SourceError, match="--name"):
        index.update("stdin")
    assert len(index) == 4


@pytest.mark.parametrize("old_path", ["present", "missing", "empty"])
@pytest.mark.parametrize("operation", ["add", "update", "prune"])
def test_another_directory_of_the_same_name_is_refused(index, tmp_path, old_path, operation):
    write_files(tmp_path, {"other/notes/a.txt": "kite", "other/notes/b.txt": "heron"})
    if old_path != "present":
        Path("notes").rename("unmounted")
    if old_path == "empty":
        Path("notes").mkdir()
    with pytest.raises(SourceError, match=r"--name.* -i"):
        index.add("other/notes") if operation == "add" else index.update("other/notes", prune=operation == "prune")
    assert list_texts(index) == ["beaver", "heron", "otter"]
    assert index.update("other/notes", name="other").added == 2


def test_prune_needs_the_path_of_the_source(index):
    with pytest.raises(SourceError, match="no file or directory"):
        index.update("typo/notes", prune=True)
    assert len(index) == 3


def test_name_and_prune_replace_a_source_whose_path_is_gone(index, tmp_path):
    write_files(tmp_path, {"other/notes/z.txt": "kite"})
    with pytest.raises(SourceError, match="Two sources"):
        index.update("other/notes", name="notes", prune=True)
    shutil.rmtree("notes")
    with pytest.raises(SourceError, match="--name notes --prune"):
        index.update("other/notes")
    index.update("other/notes", name="notes", prune=True)
    assert list_texts(index) == ["kite"]


def test_a_moved_and_edited_directory_keeps_its_ids(index, tmp_path):
    Path("moved").mkdir()
    Path("notes").rename("moved/notes")
    write_files(tmp_path, {"moved/notes/a.txt": "kite"})
    changes = index.update("moved/notes")
    assert (changes.replaced, changes.unchanged_files, index.get("notes/a.txt").text) == (1, 2, "kite")


def test_a_moved_and_appended_file_keeps_its_ids(build, tmp_path):
    index = build(write_files(tmp_path, {"a/rows.jsonl": encode_jsonl("one")}), **KEYWORD_ONLY)
    shutil.rmtree("a")
    index.update(write_files(tmp_path, {"b/rows.jsonl": encode_jsonl("one", "two")}))
    assert get_texts(index) == {"rows.jsonl#1": "one", "rows.jsonl#2": "two"}


@pytest.mark.parametrize("keeps_name", [True, False])
def test_a_renamed_directory_is_refused_with_commands_that_work(index, keeps_name):
    Path("notes").rename("journal")
    with pytest.raises(SourceError, match="--name notes") as caught:
        index.update("journal")
    if keeps_name:
        assert index.update("journal", name="notes").unchanged_files == 3
    else:
        command = shlex.split(str(caught.value).partition("documents: ir-engine ")[2])
        assert CliRunner().invoke(app, command).exit_code == 0
        index.update("journal")
    assert list_texts(index) == ["beaver", "heron", "otter"]


def test_nested_paths_are_updated_as_part_of_their_directory(index, tmp_path):
    write_files(tmp_path, {"notes/a.txt": "kite", "notes/b.txt": "not named", "notes/deep/a.txt": "wren"})
    Path("notes/deep/c.txt").unlink()
    index.update(["notes/a.txt", "notes/deep", "notes/deep/a.txt"])
    assert get_texts(index) == {"notes/a.txt": "kite", "notes/b.txt": "heron", "notes/deep/a.txt": "wren"}
    assert index.update("notes").unchanged_files == 2
    Path("notes/a.txt").unlink()
    with pytest.raises(SourceError, match="--prune"):
        index.update("notes/a.txt")
    assert index.update("notes/a.txt", prune=True).deleted == 1
    with pytest.raises(SourceError, match="--name notes"):
        index.update("notes/deep", name="deep")
    assert [source.name for source in index.info().sources] == ["notes"]


def test_a_named_hidden_file_survives_an_update_of_its_directory(index, tmp_path):
    index.update(write_files(tmp_path, {"notes/.plan.txt": "kite"}))
    index.update("notes")
    assert list_texts(index) == ["beaver", "heron", "kite", "otter"]


@pytest.mark.parametrize("is_one_build", [False, True])
def test_a_parent_directory_updates_the_sources_inside_it(build, tmp_path, is_one_build):
    write_files(tmp_path, NOTES)
    paths = [Path("notes/deep"), Path("notes/a.txt"), Path("notes")]
    index = build(paths if is_one_build else paths[:2], **KEYWORD_ONLY)
    write_files(tmp_path, {"notes/deep/c.txt": "kite"})
    index.update("notes")
    assert get_texts(index) == {"a.txt": "otter", "notes/b.txt": "heron", "deep/c.txt": "kite"}


@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_file_of_equal_size_and_mtime_is_read_again(index, tmp_path, is_in_place):
    status = Path("notes/a.txt").stat()
    path = write_files(tmp_path, {"notes/a.txt" if is_in_place else "new.txt": "raven"})
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    path.replace("notes/a.txt")
    assert index.update("notes").replaced == 1
    assert index.get("notes/a.txt").text == "raven"


def test_an_edit_within_coarse_timestamps_is_read(build, tmp_path, monkeypatch):
    now_ns, make_file = 1_700_000_000 * 10**9, walker.SourceFile
    monkeypatch.setattr("time.time_ns", lambda: now_ns + 10**9)
    monkeypatch.setattr(
        walker, "SourceFile", lambda *fields: replace(make_file(*fields), mtime_ns=now_ns, ctime_ns=now_ns)
    )
    index = build(write_files(tmp_path, {"a.txt": "otter"}), **KEYWORD_ONLY)
    index.update(write_files(tmp_path, {"a.txt": "raven"}))
    assert list_texts(index) == ["raven"]


def test_a_restored_copy_changes_nothing(index):
    index.delete("notes/a.txt")
    Path("notes").rename("backup")
    shutil.copytree("backup", "notes", copy_function=shutil.copyfile)
    changes = index.update("notes")
    assert (changes.added, changes.replaced, changes.unchanged_files, len(index)) == (0, 0, 3, 2)


@pytest.mark.parametrize("source", ["rows.jsonl", "rows.json", "rows.csv", "-"])
def test_date_order_takes_effect_on_unchanged_input(tmp_path, source):
    records = [{"text": "kite", "seen": "01/02/2024"}, {"text": "wren", "seen": "03/04/2024"}]
    table = "text,seen\nkite,01/02/2024\nwren,03/04/2024\n"
    write_files(
        tmp_path, {"rows.jsonl": encode_jsonl(*records), "rows.json": json.dumps(records), "rows.csv": table} | NOTES
    )
    first = run_index(source, "notes", stdin=encode_jsonl(*records), exit_code=3 if source == "rows.csv" else 0)
    assert "--date-order dmy" in first.stderr
    run_index(source, "--date-order", "dmy", stdin=encode_jsonl(*records))
    run_index(source, stdin=encode_jsonl(*records))
    index = Index.open("index")
    assert (len(index), index.info().fields["seen"]) == (5, "date")
    assert [hit.document.text for hit in index.search("seen:2024-02")] == ["kite"]


def test_decimal_applies_only_to_the_named_source(tmp_path):
    write_files(tmp_path, {"de.csv": "text,price\nkite,1.234\n", "us.csv": "text,price\nwren,1.234\n"})
    run_index("de.csv", "us.csv")
    run_index("de.csv", "--decimal", ",")
    write_files(tmp_path, {"us.csv": "text,price\nwren,1.235\n"})
    run_index("de.csv", "us.csv")
    assert {document.text: document.fields["price"] for document in Index.open("index")} == {
        "kite": 1234,
        "wren": 1.235,
    }


@pytest.mark.parametrize("source", ["rows.jsonl", "-"])
def test_an_empty_id_field_recovers_repeated_ids(tmp_path, source):
    rows = encode_jsonl({"id": 7, "text": "kite"}, {"id": 7, "text": "wren"})
    write_files(tmp_path, {"rows.jsonl": rows, "other.jsonl": encode_jsonl({"id": 8, "text": "crow"})})
    assert "--id-field ''" in run_index(source, stdin=rows, exit_code=3).stderr
    run_index(source, "--id-field", "", stdin=rows)
    run_index("other.jsonl")
    assert list_texts(Index.open("index")) == ["crow", "kite", "wren"]
    assert "8" in Index.open("index")


def test_a_new_source_can_have_its_own_fields(tmp_path):
    write_files(tmp_path, {"a.csv": "id,memo,tag\n1,kite,x\n", "b.csv": "id,key,note,tag\n1,k,wren,y\n"})
    run_index("a.csv", "--text-field", "memo")
    assert "--text-field" in run_index("b.csv", exit_code=1).stderr
    assert "--id-field" in run_index("b.csv", "--text-field", "note", exit_code=1).stderr
    run_index("b.csv", "--text-field", "note", "--id-field", "key")
    write_files(tmp_path, {"b.csv": "id,key,note,tag\n1,k,crow,y\n"})
    run_index("a.csv", "b.csv")
    assert get_texts(Index.open("index")) == {"1": "kite", "k": "crow"}


def test_no_header_applies_to_one_file_of_an_existing_index(tmp_path):
    write_files(tmp_path, {"data/a.csv": "title,text\nkite,soars\n", "data/b.csv": "title,text\nwren,sings\n"})
    run_index("data")
    run_index("data/a.csv", "--no-header")
    write_files(tmp_path, {"data/a.csv": "title,text\nkite,glides\n", "data/b.csv": "title,text\nwren,hops\n"})
    run_index("data")
    assert sorted(get_texts(Index.open("index"))) == ["data/a.csv#1", "data/a.csv#2", "data/b.csv#1"]
    run_index("data", "--header")
    assert list_texts(Index.open("index")) == ["glides", "hops"]
    assert len(Index.build("other", "data", header=False, **KEYWORD_ONLY)) == 4


def test_a_text_field_identifies_a_header_that_was_read_as_data(tmp_path):
    write_files(tmp_path, {"a.csv": "memo,tag\nred kite,x\nblue heron,y\n"})
    run_index("a.csv", "--no-header")
    run_index("a.csv", "--header", "--text-field", "memo")
    assert list_texts(Index.open("index")) == ["blue heron", "red kite"]


@pytest.mark.parametrize("name", ["large.jsonl", "large.txt"])
def test_a_larger_memory_budget_admits_a_skipped_document(tmp_path, monkeypatch, name):
    monkeypatch.setattr("ir_engine.indexing.writer.get_max_document_bytes", lambda memory: memory >> 20)
    write_files(tmp_path, NOTES | {f"notes/{name}": encode_jsonl("kite " * 300)})
    assert "--memory" in run_index("notes", "--memory", "1GB", exit_code=3).stderr
    run_index("notes", "--memory", "2GB")
    assert len(Index.open("index")) == 4


def test_an_invalid_option_is_not_stored(index):
    with pytest.raises(UsageError, match="date_order"):
        index.update("notes", date_order="ymd")
    assert index.update("notes").unchanged_files == 3
