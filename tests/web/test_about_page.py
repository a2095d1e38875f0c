"""The About page, and the page of a missing index."""

import os
import shlex
from dataclasses import replace

import pytest
from file_fixtures import write_files
from playwright.sync_api import expect
from typer.testing import CliRunner
from web_browser import PHONE, find_serious_violations, run_server
from web_site import get_page, select_texts

from ir_engine import Index
from ir_engine.cli.app import app
from ir_engine.web import create_app

FILES = {
    "kite.txt": "red kite",
    "table.csv": "id,text\n1,blue heron\n1,grey heron\n2,too,many,cells\n",
    "broken.pdf": b"%PDF-1.4 and no more",
    "empty.txt": "",
    ".first.txt": "hidden",
    ".second.txt": "hidden",
}


@pytest.fixture
def index(tmp_path):
    write_files(tmp_path / "notes", FILES)
    return Index.build(tmp_path / "my index", tmp_path / "notes", themes=0, phrases=False)


def run_command(command, *options):
    return CliRunner().invoke(app, [*shlex.split(command)[1:], *options], catch_exceptions=False)


def test_about_counts_skipped_rows_and_omitted_files(index):
    page = get_page(create_app(index).test_client(), "/about")
    assert select_texts(page, ".totals div")[-1] == "Not indexed6"
    assert select_texts(page, "#not-indexed summary") == [
        "Files skipped because of an error 1",
        "Rows or pages skipped because of an error 2",
        "Without text 1",
        "Hidden 2",
    ]
    assert "Nothing was left out" not in page.text()


def test_about_gives_the_time_of_the_last_commit_and_a_command_that_updates(index, tmp_path, monkeypatch):
    os.utime(index.path / "manifest.ire", (0, 1_000_000_000))
    client = create_app(index.path).test_client()
    page = get_page(client, "/about")
    assert select_texts(page, "time") == ["2001-09-09 at 01:46 UTC"]
    write_files(tmp_path / "notes", {"owl.txt": "barn owl"})
    monkeypatch.chdir(tmp_path / "notes")
    run_command(select_texts(page, ".command")[0])
    assert client.get("/api/search?q=owl").json["total"] == 1
    assert client.get("/api/info").json["updated"] > "2002"


def test_about_offers_no_sync_command_for_records(build):
    page = get_page(create_app(build(["red kite"], themes=0, phrases=False)).test_client(), "/about")
    assert all("SOURCE" in command for command in select_texts(page, ".command"))
    assert "Index.add" in page.text() and "only the latest batch" in page.text()


def test_a_remote_client_gets_no_server_path(index, tmp_path, monkeypatch):
    info = replace(index.info(), embedding_model=str(tmp_path / "model"))
    monkeypatch.setattr(Index, "info", lambda _: info)
    client = create_app(index, public=True).test_client()
    assert select_texts(get_page(client, "/about"), ".command")[0] == "ir-engine index -i INDEX"
    missing_page = create_app(tmp_path / "missing", public=True).test_client().get("/")
    for response in (client.get("/about"), client.get("/api/info"), missing_page):
        assert response.status_code == 200 and str(tmp_path) not in response.text


def test_the_command_of_the_default_index_works_in_another_directory(browser, tmp_path, monkeypatch):
    write_files(tmp_path / "notes", FILES)
    monkeypatch.chdir(tmp_path)
    with run_server(create_app("indexes/default")) as url, browser.new_page(**PHONE) as page:
        page.goto(f"{url}/about")
        command = page.locator(".command").inner_text()
        monkeypatch.chdir(tmp_path / "notes")
        monkeypatch.setenv("IR_ENGINE_INDEX", "other")
        run_command(command.replace("SOURCE", "."), "--themes", "0", "--no-phrases")
        page.locator("summary", has_text="Hidden").click()
        expect(page.get_by_text("notes/.first.txt")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not find_serious_violations(page)
