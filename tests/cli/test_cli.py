"""The core commands, as a user runs them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from file_fixtures import write_files
from typer.testing import CliRunner

from ir_engine import Index
from ir_engine.cli.app import COMMANDS, app
from ir_engine.cli.options import resolve_index_path
from ir_engine.cli.output import ProgressBars, get_console

BIRDS = (
    "ID,Title,Text,Year,Place\n"
    "a,Red kite,The red kite soars over the hills,2019,Wales\n"
    "b,Blue heron,A heron waits in the pond for a fish,2021,Wales\n"
    "c,Box kite,A box kite needs a steady wind,2023,Devon\n"
)
KEYWORD_ONLY = ("--themes", "0", "--no-phrases")
PROGRAM = [sys.executable, "-m", "ir_engine"]


def run_command(*arguments, status=0, input=None):
    result = CliRunner().invoke(app, arguments, input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_as_json(*arguments, status=0):
    return json.loads(run_command(*arguments, "--json", status=status).stdout)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"birds.csv": BIRDS})
    return tmp_path


@pytest.fixture
def birds_index():
    return run_command("index", "birds.csv", *KEYWORD_ONLY)


def test_index_prints_the_field_mapping_and_the_changes(birds_index):
    assert "id: ID; title: Title; text: Text" in birds_index.stdout
    assert "holds 3 documents: 3 added" in birds_index.stdout
    assert "1 file unchanged" in run_command("index", "birds.csv").stdout


def test_a_bare_index_name_is_under_indexes():
    names = [None, "work", "./work", "a/b", "."]
    assert [resolve_index_path(name).as_posix() for name in names] == [
        "indexes/default",
        "indexes/work",
        "work",
        "a/b",
        ".",
    ]


def test_other_settings_need_replace(birds_index):
    run_command("index", "birds.csv", *KEYWORD_ONLY, "--language", "en")
    assert "--replace" in run_command("index", "birds.csv", "--text-field", "Place", status=2).stderr
    run_command("index", "birds.csv", "--text-field", "Place", "--replace", *KEYWORD_ONLY)
    run_command("index", "birds.csv", "--text-field", "Place")
    assert Index.open("indexes/default").get("a").text == "Wales"


def test_skipped_input_is_listed_once_and_gives_status_3():
    result = run_command("index", "-", *KEYWORD_ONLY, "--json", input='{"text": "kite"}\n{oops\n', status=3)
    assert json.loads(result.stdout)["skipped"][0]["row"] == 2
    assert result.stderr.count("stdin, row 2: it is not valid JSON") == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["index", "gone.csv"], 1, "no file or"),
        (["index", "birds.csv", "-i", "."], 1, "index"),
        (["index", "birds.csv", "-i", "new", "--id-field", "key"], 1, "has a field called 'key'"),
        (["index", "birds.csv", "--memory", "lots"], 2, "2GB"),
        (["search", "kite", "-i", "nowhere"], 1, "ir-engine index SOURCE"),
        (["search", "year:abc"], 1, "number"),
        (["search", "kite", "--mode", "magic"], 2, "hybrid"),
        (["delete", "zebra"], 1, "no document 'zebra'"),
        (["serve", "--demo", "birds.csv"], 2, "either"),
    ],
)
def test_an_error_prints_a_message_and_changes_nothing(birds_index, arguments, status, message):
    result = run_command(*arguments, status=status)
    assert (message in result.stderr, result.stdout) == (True, "")
    assert len(Index.open("indexes/default")) == 3


def test_search_prints_hits_facets_and_suggestions(birds_index):
    output = run_command("search", "kite", "--sort", "-Year", "-k", "1", "--facet", "Place").stdout
    for expected in (
        "2 matches",
        "1. Box kite",
        "c · birds.csv, row 4 · Year 2023",
        "steady wind",
        "Devon",
        "--offset 1",
    ):
        assert expected in output
    assert "Did you mean: heron" in run_command("search", "herron").stdout
    assert "Blue heron" in run_command("search", "--", "-kite").stdout


def test_search_json_equals_the_library_result(birds_index):
    response, results = (
        run_as_json("search", "red", "kite", "--explain"),
        Index.open("indexes/default").search("red kite"),
    )
    assert (response["query"], response["total"], [hit["id"] for hit in response["hits"]]) == (
        "red kite",
        2,
        results.ids,
    )
    assert sum(part["value"] for part in response["hits"][0]["explanation"]["parts"]) == pytest.approx(
        results.scores[0]
    )
    assert run_as_json("search", "zebra")["hits"] == []


def test_export_writes_more_than_the_page(birds_index):
    run_command("search", "kite", "-k", "1", "--export", "out.jsonl")
    assert {json.loads(line)["id"] for line in Path("out.jsonl").read_text().splitlines()} == {"a", "c"}


def test_control_characters_in_documents_never_reach_the_terminal(working_directory):
    hostile_text = "[bold]x[/bold] :smile: \x1b]0;owned\x07 \x9b2J \u202e"
    write_files(
        working_directory,
        {
            "odd.jsonl": json.dumps(
                {
                    "id": hostile_text,
                    "title": hostile_text,
                    "text": f"kite {hostile_text}",
                    hostile_text: hostile_text,
                    "tag": hostile_text,
                }
            )
        },
    )
    output = (
        run_command("index", "odd.jsonl", *KEYWORD_ONLY).output + run_command("search", "kite", "--facet", "tag").output
    )
    output += run_command("info").output + run_command("delete", hostile_text + "?", status=1).output
    assert output.count("[bold]x[/bold] :smile:") >= 5
    assert not {"\x1b", "\x07", "\x9b", "\u202e"} & set(output)


def test_delete_refit_check_and_info_agree(birds_index):
    assert "no document 'zebra'" in run_command("delete", "a", "zebra", status=3).stderr
    assert run_as_json("refit")["documents"] == run_as_json("check")["documents"] == 2
    info = run_as_json("info")
    assert (info["deleted"], info["fields"]) == (0, {"Year": "number", "Place": "text"})
    assert run_as_json("phrases") == []


def test_a_missing_source_is_dropped_only_with_prune(birds_index):
    Path("birds.csv").unlink()
    assert "--prune" in run_command("index", "birds.csv", status=1).stderr
    assert run_as_json("index", "birds.csv", "--prune")["deleted"] == 3


def test_progress_is_drawn_for_nested_steps_and_then_cleared(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    bars = ProgressBars()
    with bars("Outer", None), bars("[Inner]", 10) as advance:
        advance(5)
    captured = capsys.readouterr()
    assert (captured.out, "Outer" in captured.err, "[Inner]" in captured.err) == ("", True, True)
    assert captured.err.rindex("\x1b[?25h") > captured.err.rindex("\x1b[?25l") and get_console(stderr=True).is_terminal


def test_every_command_has_an_example_json_and_a_line_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    for name, command in COMMANDS.items():
        assert f"ir-engine {name}" in " ".join(command.__doc__.split())
        assert f"`{name}" in manual
        assert name == "mcp" or "--json" in run_command(name, "--help").stdout  # Its output is the protocol.


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_no_python_type_or_range_notation(name):
    help_text = run_command(name, "--help").stdout
    assert "-h, --help" in help_text
    assert not re.findall(r"<[\w\[\]]+>|x[<>]=|[<>]=x|\[\[", help_text)


def test_help_keeps_arguments_choices_and_defaults():
    help_text = " ".join(run_command("search", "--help").stdout.split())
    for expected in ("Arguments: QUERY Put --", "<hybrid|keyword|theme>", "How many to list. [default: 10]"):
        assert expected in help_text


def test_help_imports_no_slow_dependency():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "numba", "scipy", "spacy", "flask", "whoosh"}


def test_a_closed_pipe_is_not_an_error(birds_index):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*PROGRAM, "info"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, b"")


def test_serve_prints_its_url_and_returns_the_json_of_search(birds_index):
    command = [*PROGRAM, "serve", "birds.csv", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert url.startswith("http://127.0.0.1:")
            with build_opener(ProxyHandler({})).open(f"{url}api/search?q=kite") as response:
                assert json.load(response) == run_as_json("search", "kite")
        finally:
            server.terminate()
