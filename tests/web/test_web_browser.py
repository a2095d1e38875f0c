"""The pages in real Chromium, behind waitress."""

import re
import threading
from pathlib import Path

import pytest
from flask import Response
from playwright.sync_api import expect
from web_browser import PHONE, find_serious_violations, run_server
from web_site import PAGES, get_papers_index

from ir_engine import Index
from ir_engine.web import create_app, site


@pytest.mark.parametrize("options", [{}, PHONE], ids=["light desktop", "dark phone"])
def test_every_page_is_accessible_and_fits(open_page, options):
    page = open_page("/", **options)
    for path in PAGES:
        assert page.goto(path).status == 200
        page.evaluate("document.querySelector('.why')?.setAttribute('open', '')")
        assert not find_serious_violations(page), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path


def test_search_by_keyboard_alone(open_page):
    page, expected = open_page("/about"), get_papers_index().search("heat shield", fold=True)
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.wait_for_load_state()
    page.keyboard.type("heat sh")
    expect(page.locator(".completions a")).to_have_text(["heat shield"])
    expect(page).to_have_url(re.compile(r"q=heat\+sh$"))
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile(r"q=heat\+shield$"))
    expect(page.get_by_role("status")).to_have_text(f"{expected.total} matches")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".why[open] .sum")).to_contain_text(f"{expected.scores[1]:.2f}")
    for key in ("Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text(expected[1].title)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("heat shield")
    expect(page.locator(".hit")).to_have_count(10)


def test_typing_keeps_the_filters_after_an_invalid_query(open_page):
    page = open_page("/?q=crew&mode=keyword&where=topic:space")
    page.get_by_role("searchbox").fill("year:abc")
    expect(page.locator(".notice")).to_contain_text("year")
    page.get_by_role("searchbox").fill("heat")
    total = get_papers_index().search("heat", where={"topic": "space"}).total
    expect(page.locator(".summary b")).to_have_text(f"{total} matches")
    expect(page.locator(".switch [aria-current]")).to_have_text("Keyword")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("crew")


def test_a_pasted_page_is_searched(open_page):
    page = open_page("/")
    page.get_by_role("searchbox").fill("garlic and olive oil " * 400)
    expect(page.locator(".hit")).to_have_count(10)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator(".hit")).to_have_count(10)
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager span")).to_have_text("Page 2")


def test_pasted_lines_are_plain_words(open_page):
    page = open_page("/", permissions=["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('orbit\\n-satellite')")
    page.get_by_role("searchbox").press("ControlOrMeta+v")
    expect(page.locator(".summary b")).to_have_text(f"{get_papers_index().search('orbit satellite').total} matches")
    page.get_by_role("link", name="Read its operators").click()
    expect(page.locator(".summary b")).to_have_text(f"{get_papers_index().search('orbit -satellite').total} matches")


def test_search_works_without_javascript(open_page):
    page = open_page("/", java_script_enabled=False)
    page.get_by_role("searchbox").fill("crew")
    page.keyboard.press("Enter")
    page.get_by_role("link", name=re.compile(r"^sailing")).click()
    page.get_by_text("Why this hit").first.click()
    page.get_by_role("link", name="Compare theme by theme").first.click()
    best = get_papers_index().search("crew", 1, fold=True, where={"topic": "sailing"})[0]
    expect(page.locator(".verdict .key.second")).to_have_text(best.title)


def test_the_map_responds_to_hover_and_click(open_page):
    page, atlas = open_page("/themes"), get_papers_index().atlas()
    page.locator(".map text").first.click()
    expect(page.locator("aside .button")).to_contain_text(f"{atlas.islands[0].size} documents")
    highest = min(atlas.points, key=lambda point: point.y)
    dot = page.locator(f".map a[href$='id={highest.id}'] circle")
    dot.hover()
    expect(page.locator(".tooltip")).to_have_text(highest.title)
    dot.click()
    expect(page.locator("h1")).to_have_text(highest.title)


def test_a_slow_page_shows_a_pending_page_and_then_reloads(open_page, monkeypatch):
    page, release, duplicates = open_page("/duplicates"), threading.Event(), Index.duplicates
    monkeypatch.setattr(site, "_BROWSER_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(Index, "duplicates", lambda *arguments: release.wait(60) and duplicates(*arguments))
    page.get_by_label("Threshold").fill("0.99")
    expect(page.locator("output")).to_have_text("0.99")
    with page.expect_response(lambda response: response.status == 202):
        page.get_by_role("button", name="Apply").click()
    release.set()
    expect(page.locator(".dup-group")).to_have_count(len(duplicates(get_papers_index(), 0.99).groups))


def test_the_token_form_leads_to_the_missing_index_page(browser, tmp_path):
    with run_server(create_app(tmp_path / "none", token="sesame")) as url, browser.new_page() as page:
        page.goto(f"{url}/?q=kite")
        assert not find_serious_violations(page)
        page.get_by_label("Token").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator(".command")).to_contain_text("ir-engine index SOURCE")
        expect(page).to_have_url(f"{url}/?q=kite")
        Index.build(tmp_path / "none", [{"id": "a", "text": "red kite"}], themes=0, phrases=False)
        expect(page.locator(".hit")).to_have_count(1)


def test_the_documented_search_box_works_from_another_origin(browser):
    manual = (Path(__file__).parents[2] / "docs/docs-site.md").read_text("utf-8")
    markup, site_response = re.search(r"```html\n(.*?)```", manual, re.DOTALL)[1], Response(mimetype="text/html")
    index = get_papers_index()
    with (
        run_server(site_response) as site_url,
        run_server(create_app(index, public=True, cors=[site_url])) as api_url,
        run_server(create_app(index, token="secret", cors=[site_url])) as token_url,
        run_server(create_app(index, public=True)) as default_url,
        browser.new_page() as page,
    ):
        site_response.set_data(markup.replace("https://search.example.org", api_url))
        page.goto(site_url)
        page.fill("input", "colour")
        page.press("input", "Enter")
        expect(page.locator("#hits li").first).to_contain_text("<img")
        assert page.locator("#hits img").count() == 0
        post_search = """url => fetch(url + "/api/search", {
            method: "POST", body: "{}", headers: {"Authorization": "Bearer secret", "Content-Type": "application/json"}
        }).then(response => response.status, error => error.name)"""
        assert [page.evaluate(post_search, url) for url in (token_url, default_url)] == [200, "TypeError"]
