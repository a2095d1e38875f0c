"""The command that a report shows, and the clean copy of an index's files."""

import json
import os
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ir_engine import Index, IREngineError, find_duplicates
from ir_engine.cli.app import app

KEYWORD_ONLY = {"themes": 0, "phrases": False}
KITE = "a red kite circles above the valley and waits for the farmer to cut the hay"
HERON = "a heron waits in the shallows until a fish swims within reach of its bill"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_records(path, *rows):
    Path(path).write_text("".join(json.dumps({"id": id, "text": text}) + "\n" for id, text in rows))


def read_ids(path):
    return [json.loads(line)["id"] for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"threshold": 0.55, "method": "simhash", "language": "german", "keep": "longest", "keys": []},
        {"id_field": "", "title_field": "", "text_fields": ["it's text"], "ignore_fields": ["-n"], "name": "other"},
        {"header": False, "encoding": "cp1252", "text_fields": ["column2"], "keys": ["column3"]},
    ],
)
def test_the_command_repeats_the_report_from_another_directory(options, monkeypatch):
    Path("a b.csv").write_text(f"id,it's text,-n\na,{KITE},1\nb,{KITE} again,2\nc,{HERON},3\nd,{HERON},3\n")
    report = find_duplicates("a b.csv", **options)
    command = report.review.build_command()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    result = CliRunner().invoke(app, [*shlex.split(command.prefix)[1:], "--json", "--clean", command.output_path])
    assert json.loads(result.stdout) == json.loads(json.dumps(report.to_dict()))
    assert len(Path("../a b-clean.csv").read_text().splitlines()) == 5 - report.removed < 5
    assert report.review.build_command().output_path.endswith("a b-clean-2.csv")


def test_records_have_no_command(build):
    assert find_duplicates([{"text": KITE}] * 2).review.build_command() is None
    report = build([KITE, KITE], **KEYWORD_ONLY).duplicates()
    assert report.review.build_command() is None
    with pytest.raises(IREngineError, match="came from no file"):
        report.write_clean("out.jsonl")


def test_an_index_counts_its_skipped_rows_and_removes_only_its_own_duplicates(build):
    write_records("in.jsonl", ("a", KITE), ("b", KITE), ("a", KITE), ("c", HERON), ("d", HERON))
    index = build("in.jsonl", **KEYWORD_ONLY)
    index.delete(["c"])
    report = index.duplicates()
    assert (report.read, [entry.row for entry in report.rejected]) == (4, [3])
    result = CliRunner().invoke(app, ["dedup", "-i", str(index.path), "--clean", "out.jsonl"])
    assert result.exit_code == 0
    assert read_ids("out.jsonl") == ["a", "a", "c", "d"]
    with pytest.raises(IREngineError, match="--drop-rejected"):
        report.write_clean("out.jsonl", drop_rejected=True)


def test_the_files_of_an_index_are_read_with_their_own_options(build):
    Path("plain.csv").write_text(f"{KITE}\n{KITE}\n")
    Path("named.csv").write_text(f"text\n{HERON}\n{HERON}\n")
    index = build("named.csv", **KEYWORD_ONLY)
    index.update("plain.csv", header=False)
    index.duplicates().write_clean("out")
    assert [Path("out", name).read_text() for name in ("plain.csv", "named.csv")] == [f"{KITE}\n", f"text\n{HERON}\n"]


def test_a_file_that_changed_after_indexing_is_refused(build):
    write_records("in.jsonl", ("a", KITE), ("b", KITE))
    index = build("in.jsonl", **KEYWORD_ONLY)
    write_records("in.jsonl", ("c", HERON), ("a", KITE), ("b", KITE))
    with pytest.raises(IREngineError, match=r"in\.jsonl has changed since it was indexed"):
        index.duplicates().write_clean("out.jsonl")
    assert not Path("out.jsonl").exists()
    index.update("in.jsonl")
    os.utime("in.jsonl", (1, 1))
    index.update("in.jsonl")
    Index.open(index.path).duplicates().write_clean("out.jsonl")
    assert read_ids("out.jsonl") == ["c", "a"]


def test_the_report_of_an_index_never_replaces_its_source(build):
    Path("in.csv").write_text(content := f"text\n{KITE}\n{KITE}\n")
    with pytest.raises(IREngineError):
        build("in.csv", **KEYWORD_ONLY).duplicates().write("in.csv")
    assert Path("in.csv").read_text() == content


def test_a_document_of_against_has_no_action():
    write_records("test.jsonl", ("a", KITE))
    write_records("train.jsonl", ("b", KITE))
    report = find_duplicates("test.jsonl", against="train.jsonl")
    assert "".join(report.render_chunks(".html")).count("data-record='") == 1
    assert f"--against {Path('train.jsonl').absolute()}" in report.review.build_command().prefix
    Path("decisions.csv").write_text("id,action\nb,remove\n")
    with pytest.raises(IREngineError, match="is in --against"):
        report.list_removed(decisions="decisions.csv")
