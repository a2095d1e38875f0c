"""The map, the theme list and the phrases lead to result sets."""

import json

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner
from web_browser import PHONE, find_serious_violations
from web_site import MARKUP, find_link, get_page, get_papers_index, select_texts

from ir_engine import UsageError
from ir_engine.cli.app import app
from ir_engine.web import create_app


@pytest.fixture(scope="module")
def client():
    return create_app(get_papers_index()).test_client()


def list_links(page, selector):
    return [node.attributes["href"] for node in page.css(selector)]


def test_clusters_and_themes_link_to_their_documents(client):
    index = get_papers_index()
    assert list_links(get_page(client, "/themes"), ".dot") == [f"/?cluster={item.number}" for item in index.clusters()]
    preview = get_page(client, "/themes?cluster=0")
    assert find_link(preview, "aside .button") == "/?cluster=0"
    assert {link.rpartition("&")[2] for link in list_links(preview, ".chips a")} == {"cluster=0"}
    expected = {theme.label: f"/?theme={theme.number}" for theme in index.themes()}
    for path in ("/", "/themes/list", "/document?id=p1", "/compare?id=p1&q=orbit"):
        links = {node.text(): node.attributes["href"] for node in get_page(client, path).css("a[href*='?theme=']")}
        assert links
        assert links.items() <= expected.items()


@pytest.mark.parametrize("query", ["shield", " SHÍELD  hea", '"heat shield"'])
def test_phrases_are_filtered_by_text(client, query):
    index = get_papers_index()
    expected = ["heat shield"]
    assert [phrase.text for phrase in index.phrases(1, query=query)] == expected
    assert [phrase["text"] for phrase in client.get("/api/phrases", query_string={"q": query}).json] == expected
    assert select_texts(get_page(client, "/phrases", query_string={"q": query}), "tbody th") == expected
    output = CliRunner().invoke(app, ["phrases", query, "-i", str(index.path), "--json"]).stdout
    assert [phrase["text"] for phrase in json.loads(output)] == expected


def test_phrase_filter_without_matches(client):
    page = get_page(client, "/phrases", query_string={"q": MARKUP})
    assert page.css_first("input[name=q]").attributes["value"] == MARKUP
    assert not page.css("main img, tbody th")
    assert find_link(page, ".empty a") == "/phrases"
    with pytest.raises(UsageError, match="query must be a string"):
        get_papers_index().phrases(query=3)


def test_pages_say_when_themes_are_out_of_date(build):
    index = build([{"id": document.id, "text": document.text} for document in get_papers_index()], themes=12)
    client = create_app(index.path).test_client()

    def list_notices():
        paths = ("/themes", "/themes/list", "/phrases", "/compare?id=p1&q=orbit", "/?cluster=0", "/?theme=0")
        return [select_texts(get_page(client, path), ".stale-themes") for path in paths]

    assert not any(list_notices())
    index.add([{"id": f"new{number}", "text": "violin concerto cadenza rehearsal"} for number in range(3)])
    assert all("out of date: they explain 3 new documents poorly" in notice for (notice,) in list_notices())
    index.refit()
    assert not any(list_notices())


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_browser_opens_a_cluster_and_a_theme_and_filters_phrases(open_page, options):
    index = get_papers_index()
    page = open_page("/themes?cluster=1", **options)
    assert not find_serious_violations(page)
    page.get_by_role("link", name="Open its").click()
    expect(page.locator(".hit").first).to_contain_text(index.clusters()[1].titles[0])
    page.goto("/themes/list")
    page.locator(".themes h2 a").first.click()
    expect(page.locator(".hit").first).to_contain_text(index.themes()[0].titles[0])
    page.goto("/phrases?sort=count")
    page.get_by_label("Filter the phrases").fill("shield")
    page.keyboard.press("Enter")
    expect(page.locator("tbody th")).to_have_text(["heat shield"])
    assert "sort=count" in page.url
    assert not find_serious_violations(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
