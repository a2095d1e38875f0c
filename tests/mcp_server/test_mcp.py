"""Tests `ir-engine mcp` with the SDK's client, which runs the server in another process."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from file_fixtures import make_pdf, write_files
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from ir_engine import Index
from ir_engine.cli.app import app

MANUAL = "# Manual\n\n" + "".join(
    f"## Part {number}\n\n" + f"Valve {number} opens at step {number}. " * 30 + f"\nThe code is zebra{number}.\n\n"
    for number in range(10)
)
# Replaces the build by one that writes to stdout in three ways, and then waits for a file.
BLOCKED_BUILD = """
import os, subprocess, sys, time
import ir_engine.cli.mcp, ir_engine.mcp.server
from ir_engine.util.progress import track_step
ir_engine.mcp.server.CALL_TIMEOUT_SECONDS = 3
update_index = ir_engine.cli.mcp._update_index
def update_after_release(path, sources):
    print("from Python", flush=True)
    os.write(1, b"from native code\\n")
    subprocess.run([sys.executable, "-c", "print('from a child')"])
    with track_step("Reading", 4) as advance:
        advance(1)
        while not os.path.exists(f"{path}.release"):
            time.sleep(0.02)
    update_index(path, sources)
ir_engine.cli.mcp._update_index = update_after_release
ir_engine.cli.main()
"""


class Session:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call_once(self, name, **arguments):
        return self.portal.call(self.client.call_tool, name, arguments)

    def call_until_ready(self, name, arguments):
        results = (self.call_once(name, **arguments) for _ in range(200))
        return next(result for result in results if "repeat this call" not in result.content[0].text)

    def get_result(self, name, **arguments):
        result = self.call_until_ready(name, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def get_error(self, name, **arguments):
        result = self.call_until_ready(name, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    def search_ids(self, query, **arguments):
        return [passage["id"] for passage in self.get_result("search", query=query, **arguments)["passages"]]


@contextmanager
def connect(*arguments, program=("-m", "ir_engine"), mode="auto"):
    server = StdioServerParameters(
        command=sys.executable, args=[*program, "mcp", *map(str, arguments)], env=dict(os.environ)
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server, mode=mode)) as client:
        yield Session(portal, client)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mcp")
    records = [
        {"id": str(number), "text": f"The {noun} of unit {number} failed.", "year": 2000 + number, "shelf": noun[0]}
        for number, noun in enumerate(["rudder", "anchor", "keel"] * 4)
    ]
    records.append({"id": "blob", "title": "long " * 5000, "text": "payload " + "=x" * 50_000, "memo": "m " * 9000})
    records.append({"id": "bare", "title": "Xylophone", "text": ""})
    files = {
        "docs/manual.md": MANUAL,
        "docs/capsule.pdf": make_pdf("The capsule has a crew.", "Replace the heat shield after each flight."),
        "records.jsonl": "".join(json.dumps(record) + "\n" for record in records),
        "private.txt": "Not indexed.",
    }
    write_files(directory, files)
    sources = [directory / "docs", directory / "records.jsonl"]
    return Index.build(directory / "index", sources, phrases=False, themes=4, language="english")


@pytest.fixture(scope="module")
def session(index):
    with connect("-i", index.path) as session:
        yield session


def test_tools_are_read_only_and_describe_each_argument(session):
    tools = session.portal.call(session.client.list_tools).tools
    assert [tool.name for tool in tools] == ["search", "get_document", "find_similar", "describe_index"]
    for tool in tools:
        assert tool.annotations.read_only_hint and 0 < len(tool.description) < 400
        assert all(value["description"] and value["type"] for value in tool.input_schema["properties"].values())


def test_search_equals_retrieve(session, index):
    result = session.get_result("search", query="valve opens", k=3, max_words=50, where=None)
    expected = [(each.document_id, each.heading, each.line, each.text) for each in index.retrieve("valve opens", 3, 50)]
    assert expected and "note" not in result
    assert [(each["id"], each["heading"], each["line"], each["text"]) for each in result["passages"]] == expected
    assert session.search_ids("rudder", where={"year": [2003]}) == ["3"]


def test_citation_selects_text_in_get_document(session):
    passage = session.get_result("search", query="zebra7")["passages"][0]
    document = session.get_result("get_document", id=passage["id"], start=passage["start"], end=passage["end"])
    assert document["text"] == passage["text"] and document["location"] == f"line {passage['line']}"
    line = session.get_result("get_document", id=passage["id"], lines=passage["line"])["text"]
    assert line == MANUAL.splitlines()[passage["line"] - 1]
    passage = session.get_result("search", query="heat shield")["passages"][0]
    assert passage["url"].endswith("capsule.pdf#page=2")
    page = session.get_result("get_document", id=passage["id"], page=passage["page"])["text"]
    assert page.strip() == "Replace the heat shield after each flight."


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({}, MANUAL),
        ({"start": 9, "end": 2009}, MANUAL[9:2009]),
        ({"lines": "3-20"}, "\n".join(MANUAL.split("\n")[2:20])),
    ],
    ids=["whole", "offsets", "lines"],
)
def test_next_continues_without_gap_or_overlap(session, selection, expected):
    arguments, chunks = {"id": "docs/manual.md", "max_characters": 1000, **selection}, []
    while arguments:
        result = session.get_result("get_document", **arguments)
        chunks.append(result["text"])
        arguments = result.get("next")
    assert "".join(chunks).rstrip() == expected.rstrip() and max(map(len, chunks)) == 1000


def test_output_is_bounded_for_text_without_whitespace(session, index):
    result = session.get_result("search", query="payload", max_words=100)
    passage = result["passages"][0]
    assert passage["text"] == index.get("blob").text[passage["start"] : passage["end"]]
    assert len(json.dumps(result)) < 4000
    assert len(json.dumps(session.get_result("get_document", id="blob"))) < 10_000


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"query": "quantum chromodynamics"}, "Nothing in the documents"),
        ({"query": "heat tolerance of alpaca wool socks"}, "probably have nothing"),
        ({"query": "heat tolerance of alpaca wool socks", "min_confidence": 0.9}, "at least 0.9"),
        ({"query": "ruder"}, "try 'rudder'"),
        ({"query": "auther:lee valve"}, "no field 'auther'"),
        ({"query": "xylophone"}, "['bare']"),
    ],
)
def test_note_explains_a_search_without_relevant_passages(session, arguments, expected):
    assert expected in session.get_result("search", **arguments)["note"]


def test_find_similar_pages_through_the_python_results(session, index):
    first = session.get_result("find_similar", id=0, k=2)
    second = session.get_result("find_similar", **first["next"])
    assert [document["id"] for document in first["documents"] + second["documents"]] == index.similar("0", 4).ids


def test_describe_index_lists_sources_subjects_and_fields(session, index):
    description = session.get_result("describe_index")
    assert description["documents"] == 16 and {"name": "docs", "documents": 2} in description["sources"]
    assert description["subjects"] == [theme.label for theme in index.themes()]
    assert description["fields"]["shelf"]["common_values"] == {"a": 4, "k": 4, "r": 4}
    assert (description["fields"]["year"]["min"], description["fields"]["year"]["max"]) == (2000, 2011)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("fetch", {}, "Tools: search, get_document"),
        ("search", {}, "`query`: Field required"),
        ("search", {"query": " "}, "`query` is empty"),
        ("search", {"query": "keel", "limit": 3}, "Unknown argument `limit`. Arguments: query, k"),
        ("search", {"query": "keel", "k": 10**9}, "less than or equal to 50"),
        ("search", {"query": "keel", "where": {"yr": 1}}, "year"),
        ("search", {"query": "keel", "where": {"year": {"gte": 2003}}}, "year:>=2020"),
        ("search", {"query": "year:>soon"}, "soon"),
        ("get_document", {"id": "../private.txt"}, "no document with the id"),
        ("get_document", {"id": "0", "start": 500}, "`start` must be below 28"),
        ("get_document", {"id": "0", "offset": 500}, "`offset` must be below 28"),
        ("get_document", {"id": "0", "start": 5, "end": 2}, "`end` must be above"),
        ("get_document", {"id": "0", "lines": "1 to 5"}, '"40-80"'),
        ("get_document", {"id": "docs/capsule.pdf", "page": 3}, "pages 1 to 2"),
        ("get_document", {"id": "docs/capsule.pdf", "page": 1, "start": 0}, "only one of"),
        ("find_similar", {"id": "missing"}, "no document with the id"),
    ],
)
def test_error_says_what_to_change(session, name, arguments, expected):
    assert expected in session.get_error(name, **arguments)


def test_id_is_not_opened_as_a_path(session, index):
    assert "no document" in session.get_error("get_document", id=str(index.path.parent / "private.txt"))


def test_each_call_reads_the_latest_commit(tmp_path):
    with connect("-i", tmp_path / "index", mode="legacy") as session:
        assert str(tmp_path / "index") in session.get_error("search", query="keel")
        index = Index.build(tmp_path / "index", [{"id": "a", "text": "keel"}], themes=0, phrases=False)
        assert session.search_ids("keel") == ["a"]
        index.add([{"id": "b", "text": "rudder"}])
        assert session.search_ids("rudder") == ["b"]


def test_watch_syncs_recorded_sources_and_follows_changes(tmp_path):
    write_files(tmp_path, {"notes/a.txt": "keel"})
    Index.build(tmp_path / "index", tmp_path / "notes", themes=0, phrases=False)
    write_files(tmp_path, {"notes/b.txt": "rudder"})
    with connect("-i", tmp_path / "index", "--watch") as session:
        result = session.get_result("search", query="rudder")
        assert result["passages"] or "being updated" in result["note"]
        write_files(tmp_path, {"notes/c.txt": "anchor"})
        wait_until(lambda: session.search_ids("anchor") == ["notes/c.txt"])


def test_failed_update_is_reported_until_the_next_commit(tmp_path):
    with connect(tmp_path / "missing", "-i", tmp_path / "index") as session:
        assert "could not be built" in session.get_error("describe_index")
    index = Index.build(tmp_path / "index", [{"id": "a", "text": "keel"}], themes=0, phrases=False)
    with connect(tmp_path / "missing", "-i", index.path) as session:
        assert str(tmp_path / "missing") in session.get_result("describe_index")["note"]
        index.add([{"id": "b", "text": "rudder"}])
        assert "note" not in session.get_result("describe_index")


def test_calls_report_a_running_build_or_update(tmp_path):
    write_files(tmp_path, {"notes/a.txt": "keel"})
    with connect(tmp_path / "notes", "-i", tmp_path / "index", program=("-c", BLOCKED_BUILD)) as session:
        expected = "still being indexed (Reading, 25%"
        wait_until(lambda: expected in session.call_once("search", query="keel").content[0].text)
        Index.build(tmp_path / "index", tmp_path / "notes", themes=0, phrases=False)
        result = session.get_result("search", query="keel")
        assert result["passages"] and "being updated" in result["note"]
        write_files(tmp_path, {"notes/b.txt": "rudder", "index.release": ""})
        wait_until(lambda: session.search_ids("rudder") == ["notes/b.txt"])


def test_build_waits_for_another_writer(tmp_path):
    write_files(tmp_path, {"notes/a.txt": "keel"})
    program = """
import ir_engine.cli, ir_engine.mcp.server, ir_engine.store.commit
ir_engine.mcp.server.CALL_TIMEOUT_SECONDS, ir_engine.store.commit.LOCK_TIMEOUT_SECONDS = 3, 0.1
ir_engine.cli.main()
"""
    with ExitStack() as stack:

        def read_records():  # Runs while this process holds the writer's lock.
            yield {"id": "other", "text": "rudder"}
            sessions.append(stack.enter_context(connect(tmp_path / "notes", "-i", path, program=("-c", program))))
            assert "still being indexed" in sessions[0].call_once("search", query="keel").content[0].text

        sessions, path = [], tmp_path / "index"
        Index.build(path, read_records(), themes=0, phrases=False)
        wait_until(lambda: sessions[0].search_ids("keel") == ["notes/a.txt"])
        assert sessions[0].search_ids("rudder") == ["other"]


@pytest.mark.parametrize("terminate", [False, True], ids=["eof", "sigterm"])
def test_stdout_has_only_the_protocol_and_the_server_exits_during_a_build(tmp_path, terminate):
    parameters = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    command = [sys.executable, "-c", BLOCKED_BUILD, "mcp", str(tmp_path), "-i", str(tmp_path / "index")]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as server:
        try:
            request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}
            print(json.dumps(request), file=server.stdin, flush=True)
            assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "ir-engine"
            assert [server.stderr.readline() for _ in range(3)] == [
                f"from {origin}\n" for origin in ("Python", "native code", "a child")
            ]
            if terminate:
                server.send_signal(signal.SIGTERM)
            else:
                server.stdin.close()
            assert server.wait(60) == 0
            assert server.stdout.read() == server.stderr.read() == ""
        finally:
            server.kill()


def test_missing_extra_and_stdin_source_are_usage_errors(monkeypatch):
    result = CliRunner().invoke(app, ["mcp", "-"])
    assert result.exit_code == 2 and "carries the protocol" in result.stderr
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = CliRunner().invoke(app, ["mcp"])
    assert result.exit_code == 2 and "`mcp` extra" in result.stderr
