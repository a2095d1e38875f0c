"""Every file is indexed, skipped with an error, or omitted with a cause."""

import os
from dataclasses import replace

import pytest
from test_read_options import KEYWORD_ONLY, list_paths, write_files
from typer.testing import CliRunner

from ir_engine import Index
from ir_engine.cli.app import app
from ir_engine.indexing.writer import IndexWriter
from ir_engine.sources import registry
from ir_engine.sources.mappings import read_mappings

FRENCH = "Un café et une crème brûlée, s’il vous plaît"


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def get_causes(result):
    return {entry.file.removeprefix("notes/"): entry.cause for entry in result.omitted}


@pytest.fixture
def source(tmp_path):
    files = dict.fromkeys(["a.txt", "sub/b.txt", "build/c.txt", "build/d/e.txt", "old/f.txt", "old/.g"], "kite")
    files |= {".gitignore": "build/", "blank.txt": " \n", "sub/zero.md": "", "image.png": b"\x89PNG\0\0\0\0\1\2"}
    directory = write_files(tmp_path / "notes", files)
    (directory / "shortcut").symlink_to(directory / "sub")
    return directory


def test_omitted_files_are_listed_by_cause_across_updates(tmp_path, source):
    expected = {
        ".gitignore": "hidden",
        "blank.txt": "empty",
        "build/": "ignored",
        "image.png": "unsupported",
        "old/": "excluded",
        "shortcut": "link",
        "sub/zero.md": "empty",
    }
    index = Index.build(source / "index", source, exclude="old", **KEYWORD_ONLY)
    assert get_causes(index.changes) == get_causes(index.info()) == expected
    assert (index.changes.skipped, [entry.file for entry in index.skipped]) == ((), ["notes/shortcut"])
    assert get_causes(index.update(source)) == expected
    write_files(source, {"sub/zero.md": "heron"})
    index.update(source / "sub")
    del expected["sub/zero.md"]
    assert get_causes(index.info()) == expected
    (source / "image.png").unlink()
    index.update(source)
    del expected["image.png"]
    assert get_causes(index.info()) == expected


def test_ignored_and_excluded_directories_are_not_walked(tmp_path, source, monkeypatch):
    listed_names, scandir = set(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed_names.add(str(path).rpartition(os.sep)[2]) or scandir(path))
    Index.build(tmp_path / "index", source, exclude="old", **KEYWORD_ONLY).update(source)
    assert listed_names & {"sub", "build", "old"} == {"sub"}


def test_the_command_line_counts_and_lists_omitted_files(tmp_path, source):
    summary = run_command("index", source, "-i", tmp_path / "index", "--themes=0", "--no-phrases").stdout
    assert "Language  english" in summary
    for output in (summary, run_command("info", "-i", tmp_path / "index").stdout):
        assert "2 hidden, 2 empty, 1 ignored, 1 unsupported, 1 link" in output
    assert "ignored notes/build/" in " ".join(run_command("info", "--omitted", "-i", tmp_path / "index").stdout.split())
    run_command("index", source, "-i", tmp_path / "index", "--language=auto")


def test_files_that_are_not_valid_unicode_are_named(tmp_path):
    files = {
        "legacy.txt": FRENCH.encode("cp1252"),
        "late.csv": b"id,text\n" + b"".join(b"%d,plain words\n" % row for row in range(9000)) + b"x,caf\xe9 cr\xe8me\n",
        "stray.txt": "München ".encode() + b"\xa0 Bayern",
        "utf8.txt": FRENCH,
        "utf16.txt": FRENCH.encode("utf-16"),
    }
    source = write_files(tmp_path / "notes", files)
    stderr = run_command("index", source, "-i", tmp_path / "index", "--themes=0", "--no-phrases").stderr
    assert "--encoding" in stderr and "notes/legacy.txt: cp1252" in stderr
    index = Index.open(tmp_path / "index")
    assert index.get("notes/stray.txt").text == "München \ufffd Bayern"
    assert index.update(source).encodings == {}
    assert sorted(index.info().encodings) == ["notes/late.csv", "notes/legacy.txt", "notes/stray.txt"]


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "euc_kr", "big5", "cp1251", "cp874"])
def test_legacy_text_is_not_mistaken_for_damaged_utf8(tmp_path, encoding):
    texts = {
        "gbk": "今天的天气很好，我们一起去公园散步，然后回家吃饭。",
        "shift_jis": "今日はとても良い天気なので、公園を散歩してから家に帰ります。",
        "euc_kr": "오늘은 날씨가 좋아서 공원에서 산책을 하고 집에 돌아갑니다.",
        "big5": "今天的天氣很好，我們一起去公園散步，然後回家吃飯。",
        "cp1251": "Сегодня хорошая погода, и мы идём гулять в парк.",
        "cp874": "วันนี้อากาศดีมาก เราจึงไปเดินเล่นที่สวนสาธารณะแล้วกลับบ้าน",
    }
    source = write_files(tmp_path / "notes", {"a.txt": texts[encoding].encode(encoding)})
    assert Index.build(tmp_path / "index", source, **KEYWORD_ONLY).get("notes/a.txt").text == texts[encoding]


class FailingTask:
    size = 1

    def read(self):
        raise KeyError("cell")


@pytest.mark.parametrize("streaming", ["never", "always"])
@pytest.mark.parametrize("is_deferred", [False, True])
def test_a_reader_exception_costs_one_file(tmp_path, monkeypatch, streaming, is_deferred):
    def read_partially(file):
        records = [{"id": f"part{number}", "text": "heron"} for number in range(3)]
        yield from read_mappings(file.provenance, records, file.options, 1)
        yield FailingTask() if is_deferred else FailingTask().read()

    source = write_files(tmp_path / "notes", {"a.bad": "old text", "b.txt": "kite"})
    index = Index.build(tmp_path / "index", source, **KEYWORD_ONLY)
    write_files(source, {"a.bad": "newer text", "c.txt": "kite"})
    format = replace(registry.TEXT, read=read_partially, streaming=streaming)
    monkeypatch.setitem(registry._FORMAT_BY_SUFFIX, ".bad", format)
    monkeypatch.setattr(IndexWriter, "batch_bytes", 1000)
    changes = index.update(source)
    assert list(map(str, changes.skipped)) == ["notes/a.bad: its reader failed (KeyError: 'cell')"]
    assert (list_paths(index), index.get("notes/a.bad").text) == (["a.bad", "b.txt", "c.txt"], "old text")


def test_an_exception_of_a_python_source_reaches_the_caller(tmp_path):
    def generate_records():
        yield {"text": "kite"}
        raise KeyError("cursor")

    with pytest.raises(KeyError, match="cursor"):
        Index.build(tmp_path / "index", generate_records(), **KEYWORD_ONLY)


def test_a_latex_directory_is_not_a_whoosh_index(tmp_path):
    source = write_files(tmp_path / "notes", {"_part_2.toc": r"\contentsline", "thesis.tex": "kite"})
    assert "thesis.tex" in list_paths(Index.build(tmp_path / "index", source, **KEYWORD_ONLY))
