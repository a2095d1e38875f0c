"""The `get` command, and how commands select their index."""

from pathlib import Path

import pytest
from file_fixtures import make_pdf, write_files
from test_cli import KEYWORD_ONLY, run_as_json, run_command

from ir_engine.cli.options import resolve_index_path


@pytest.fixture(autouse=True)
def default_index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pdf = make_pdf("The kite soars.", "The heron waits.")
    write_files(tmp_path, {"docs/a.txt": "one\n\ttwo [b]\nthree\u202e\n", "docs/b.pdf": pdf})
    run_command("index", "docs", *KEYWORD_ONLY)


def test_get_prints_the_text_or_a_range_of_it():
    assert run_command("get", "docs/a.txt").stdout == "one\n\ttwo [b]\nthree \n"
    assert run_command("get", "docs/a.txt", "--lines", "1-2").stdout == "one\n\ttwo [b]\n"
    assert run_command("get", "docs/b.pdf", "--page", "2").stdout.strip() == "The heron waits."
    document = run_as_json("get", "docs/a.txt", "--lines", "3")
    assert (document["id"], document["text"]) == ("docs/a.txt", "three\u202e")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["docs/b.pdf", "--page", "3"], 2, "pages 1 to 2"),
        (["docs/a.txt", "--lines", "9-12"], 2, "lines 1 to 3"),
        (["docs/a.txt", "--lines", "3-1"], 2, "3 or more"),
        (["docs/a.txt", "--lines", "1:2"], 2, "such as 10-40"),
        (["docs/a.txt", "--lines", "1", "--page", "1"], 2, "not both"),
        (["missing"], 1, "missing"),
    ],
)
def test_get_reports_invalid_arguments(arguments, status, message):
    assert message in run_command("get", *arguments, status=status).stderr


def test_the_environment_sets_the_default_index(monkeypatch):
    monkeypatch.setenv("IR_ENGINE_INDEX", "work")
    assert "IR_ENGINE_INDEX" in run_command("info", status=1).stderr
    run_command("index", "docs/a.txt", *KEYWORD_ONLY)
    assert run_as_json("search", "*")["total"] == run_as_json("search", "*", "-i", "work")["total"] == 1
    assert run_as_json("search", "*", "-i", "default")["total"] == 2
    assert resolve_index_path(None, "demo") == Path("indexes/demo")
    monkeypatch.setenv("IR_ENGINE_INDEX", "")
    assert run_as_json("search", "*")["total"] == 2


def test_a_missing_index_lists_those_that_exist():
    for name in ("./local", "other/work"):
        run_command("index", "docs/a.txt", "-i", name, *KEYWORD_ONLY)
    assert run_command("info", "-i", "local", status=1).stderr.endswith("-i: default, ./local\n")
    assert run_command("info", "-i", "other/wrk", status=1).stderr.endswith("-i: default, ./local, other/work\n")


@pytest.mark.parametrize("command", [["search", "kite"], ["index", "docs"], ["info"]])
def test_a_repeated_index_option_is_a_usage_error(command):
    assert "is repeated" in run_command(*command, "-i", "default", "--index=work", status=2).stderr
    assert not Path("indexes/work").exists()


def test_a_query_word_is_not_an_index_option():
    run_command("search", "-i", "default", "--", "-i", "kite")
