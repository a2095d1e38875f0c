"""Reviewing duplicates on the page and in the saved report, through to the clean file."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from web_browser import run_server
from web_site import MARKUP, find_link, get_page, select_texts

from ir_engine import Index, find_duplicates
from ir_engine.web import create_app

SPECIAL_ID = f'=1+1, "ü" {MARKUP}'
GROUP_COUNT, LARGEST_SIZE = 13, 13


def make_text(seed):
    return " ".join(f"{chr(97 + seed)}word{chr(97 + index)}" for index in range(26))


def make_records():
    """Group 0 is the largest, 1 has a variant, 2 has a near copy, and the others have one exact copy."""
    records = [{"id": f"g{seed}", "text": make_text(seed), "year": 2020} for seed in range(GROUP_COUNT)]
    copies = [record | {"id": f"{record['id']}-copy"} for record in records]
    copies[1]["year"] = 2024
    copies[2] |= {"id": SPECIAL_ID, "text": make_text(2) + " reprinted"}
    return records + copies + [records[0] | {"id": f"g0-{number}"} for number in range(2, LARGEST_SIZE + 1)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("review") / "it's $HOME; `a` b.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in make_records()) + "{broken\n")
    return path


@pytest.fixture(scope="module")
def app(source):
    return create_app(Index.build(source.parent / "the index's", source, themes=0, phrases=False))


@pytest.fixture(scope="module")
def server_url(app):
    app.test_client().get("/duplicates")
    with run_server(app) as url:
        yield url


@pytest.fixture(params=["page", "saved report"])
def review_url(request, source, tmp_path):
    if request.param == "page":
        return "/duplicates"
    find_duplicates(source).write(tmp_path / "report.html")
    return (tmp_path / "report.html").as_uri()


def find_button(page, id, name):
    group = page.get_by_role("group", name=f"Action for {id}", exact=True).first
    return group.get_by_role("button", name=name, exact=True)


def apply_decisions(page, output_directory):
    """Download the decisions and run the command in a shell. Return the ids in the clean file."""
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the decisions").click()
    download.value.save_as(output_directory / "Downloads" / download.value.suggested_filename)
    command = page.locator("[data-part=command]").text_content().replace("~/Downloads", f"{output_directory}/Downloads")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(
        ["sh", "-c", command], cwd="/", env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode in (0, 3), result.stderr
    *lines, rejected_line = Path(page.locator("[data-part=output]").input_value()).read_text().splitlines()
    assert rejected_line == "{broken"
    return {json.loads(line)["id"] for line in lines}


def test_the_choices_survive_paging_and_produce_the_clean_file(open_page, review_url, tmp_path):
    page = open_page(review_url)
    summary = page.locator("[data-part=summary]")
    expect(summary).to_have_text("0 choices, 24 documents to remove")
    find_button(page, "g1-copy", "Remove").click()
    find_button(page, SPECIAL_ID, "Keep this instead").click()
    find_button(page, "g3-copy", "Keep").click()
    find_button(page, "g0-copy", "Keep this instead").click()
    find_button(page, "g0-2", "Keep this instead").click()
    expect(find_button(page, "g0-copy", "Remove")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("Page 2 of 2")).to_be_visible()
    find_button(page, "g12", "Remove").click()
    expect(page.get_by_text("Nothing is kept")).to_have_count(1)
    page.reload()
    expect(find_button(page, "g12", "Remove")).to_have_attribute("aria-pressed", "true")
    page.go_back()
    expect(find_button(page, "g3-copy", "Keep")).to_have_attribute("aria-pressed", "true")
    expect(summary).to_have_text("7 choices, 25 documents to remove")
    expected = {f"g{seed}" for seed in range(GROUP_COUNT)} - {"g0", "g2", "g12"} | {"g0-2", SPECIAL_ID, "g3-copy"}
    assert apply_decisions(page, tmp_path) == expected


def test_filters_and_undo_work_and_fit_a_phone(open_page, review_url):
    page = open_page(review_url, viewport={"width": 375, "height": 800}, color_scheme="dark")
    for name, count, first_id in (("Variants", 1, "g1"), ("Weakest", 1, "g2"), ("Largest", 10, "g0")):
        page.get_by_role("link", name=name).click()
        expect(page.locator(".dup-group:visible")).to_have_count(count)
        expect(page.locator(".dup-group:visible h2 bdi").first).to_have_text(first_id)
    find_button(page, "g3", "Remove").click()
    find_button(page, SPECIAL_ID, "Keep").click()
    page.get_by_text("List the choices").click()
    page.get_by_text("Change the paths").click()
    page.get_by_label("Download directory").fill("/a b's/")
    expect(page.locator("[data-part=command]")).to_contain_text("--decisions '/a b'\\''s/decisions-")
    results = Axe().run(page)
    assert not results.violations_count, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("button", name="Undo").first.click()
    expect(find_button(page, "g3", "Keep")).to_have_attribute("aria-pressed", "true")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Discard all").click()
    expect(page.locator("[data-part=summary]")).to_contain_text("0 choices")


def test_choices_outlive_an_update_of_the_index(open_page, tmp_path):
    records, path = make_records(), tmp_path / "in.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    index = Index.build(tmp_path / "index", path, themes=0, phrases=False)
    with run_server(create_app(index.path)) as url:
        page = open_page(f"{url}/duplicates")
        find_button(page, "g3-copy", "Keep").click()
        expect(page.get_by_text("The groups have changed")).to_be_hidden()
        path.write_text("\n".join(map(json.dumps, [records[5] | {"id": "new"}, *records])))
        index.update(path)
        page.reload()
        expect(page.get_by_text("The groups have changed")).to_be_visible()
        expect(find_button(page, "g3-copy", "Keep")).to_have_attribute("aria-pressed", "true")


def test_every_copy_can_be_compared_without_javascript(app):
    client = app.test_client()
    first = get_page(client, find_link(get_page(client, "/duplicates"), ".dup-group a", "Compare all 13"))
    second = get_page(client, find_link(first, ".pager [rel=next]"))
    assert select_texts(second, ".pager span") == ["Page 2 of 2"]
    assert len({*select_texts(first, ".dup-copy a"), *select_texts(second, ".dup-copy a")}) == LARGEST_SIZE
    get_page(client, f"/duplicates?group={GROUP_COUNT + 1}", 404)


@pytest.mark.parametrize("path", ["/duplicates", "/api/duplicates/report"])
def test_skipped_rows_are_counted_and_only_a_local_client_gets_paths(app, source, path):
    with app.test_client().get(path) as response:
        assert "1 rejected" in response.text
        assert str(source.parent) in response.text
    remote_client = create_app(source.parent / "the index's", public=True).test_client()
    with remote_client.get(path, environ_base={"REMOTE_ADDR": "192.0.2.7"}) as response:
        assert "dedup -i INDEX" in response.text
        assert str(source.parent) not in response.text
