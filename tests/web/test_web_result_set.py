"""The search page has one result set: its count, its pages and its export agree, and Back restores it."""

import csv
import io
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect
from web_browser import find_serious_violations, run_server
from web_site import find_link, get_page, get_papers_index, select_texts

from ir_engine.web import create_app

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


@pytest.fixture(scope="module")
def client():
    return create_app(get_papers_index()).test_client()


def read_result_set(client, url):
    """Return the export's rows, after checking them against the count and the pages."""
    page = get_page(client, url)
    with client.get(find_link(page, ".menu a", "CSV")) as download:
        rows = list(csv.DictReader(io.StringIO(download.data.decode("utf-8-sig"))))
    summary = select_texts(page, ".summary")[0]
    counts = [re.search(pattern, summary) for pattern in (r"(\d+) match", r"(\d+) \w+ by theme")]
    marks = [row.get("by_theme", "false") for row in rows]
    assert [int(count[1]) if count else 0 for count in counts] == [marks.count("false"), marks.count("true")]
    links = page.css(".hit h3 a")
    while page.css_first("[rel=next]"):
        page = get_page(client, find_link(page, "[rel=next]"))
        links += page.css(".hit h3 a")
    ids = [parse_qs(urlsplit(link.attributes["href"]).query)["id"][0] for link in links]
    assert ids == [row["id"] for row in rows if not row.get("copy_of")]
    return rows


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "theme"])
@pytest.mark.parametrize(
    "selection",
    [
        "q=skipper",
        "q=crew&fold=0&where=year:[2016+TO+2019]",
        "q=telescope+-orbit&where=author:Team+A",
        "q=crew&sort=-date&hit_cluster=1",
        "q=skipper&hit_cluster=0",
        "cluster=0",
        "theme=0&sort=year",
    ],
)
def test_the_count_the_pages_and_the_export_agree(client, selection, mode):
    assert read_result_set(client, f"/?{selection}&mode={mode}&k=40")


def test_the_export_marks_copies_and_theme_only_hits(client):
    rows = read_result_set(client, "/?q=id:p56+OR+id:p59")
    assert [(row["id"], row["copy_of"]) for row in rows] == [("p56", ""), ("p59", "p56")]
    assert {row["by_theme"] for row in read_result_set(client, "/?q=skipper&mode=theme&k=100")} == {"true", "false"}
    assert '"copies":["p59"]' in "".join(get_papers_index().stream_export("id:p56 OR id:p59", "jsonl", fold=True))


def test_a_cluster_of_hits_is_kept_by_sorting_and_narrowed_by_a_facet(client):
    page = get_page(client, "/?q=crew&mode=keyword&k=100&where=topic:sailing")
    url = find_link(page, ".dot")
    ids, clustered = {row["id"] for row in read_result_set(client, url)}, get_page(client, url)
    assert len(ids) == int(select_texts(page, ".dot .count")[0])
    assert {row["id"] for row in read_result_set(client, find_link(clustered, ".menu a", "date, newest"))} == ids
    url = find_link(clustered, "aside .check", "Team B")
    expected = {id for id in ids if get_papers_index().get(id).fields["author"] == "Team B"}
    assert {row["id"] for row in read_result_set(client, url)} == expected
    assert select_texts(get_page(client, url), ".dot[aria-current] .count") == [str(len(expected))]


def test_a_corpus_cluster_and_a_theme_are_removable_filters(client):
    index = get_papers_index()
    page = get_page(client, "/?q=crew&cluster=0&theme=1")
    label = next(cluster.label for cluster in index.clusters() if cluster.number == 0)
    assert find_link(page, ".filters a", f"Cluster: {label}") == "/?q=crew&theme=1"
    assert find_link(page, ".filters a", f"Theme: {index.list_theme_labels()[1]}") == "/?q=crew&cluster=0"
    assert find_link(get_page(client, "/?q=crew&theme=999", 400), ".filters a") == "/?q=crew"


def test_an_empty_result_names_its_filter_and_keeps_the_sidebar(client):
    page = get_page(client, "/?q=crew+topic:sailng&where=author:Team+A")
    assert select_texts(page, ".blocking b") == ["topic:sailng"]
    assert select_texts(page, ".remark b") == ["crew topic:sailing"]
    assert find_link(page, ".blocking .chips a") == "/?q=crew&where=author%3ATeam+A&where=topic%3Asailing"
    assert get_page(client, find_link(page, "aside .check", "space")).css(".hit")
    page = get_page(client, "/?where=year:1900&where=topic:none")
    assert get_page(client, find_link(page, ".blocking a", "Remove them all")).css(".hit")


def expect_total(page, query, **options):
    expect(page.locator(".summary b")).to_have_text(f"{get_papers_index().search(query, **options).total} matches")


def paste_text(page, text):
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.get_by_role("searchbox").press("ControlOrMeta+a")
    page.keyboard.press("ControlOrMeta+v")


@pytest.mark.parametrize("repeat_count", [1, 400], ids=["short", "too long for a URL"])
def test_back_restores_the_results_in_one_step(open_page, repeat_count):
    page, text = open_page("/?q=garlic", **CLIPBOARD), "orbit\n-satellite " * repeat_count
    paste_text(page, text)
    page.keyboard.press("Enter")
    expect_total(page, "orbit satellite")
    page.get_by_role("link", name="Keyword").click()
    expect(page.locator(".switch [aria-current]")).to_have_text("Keyword")
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="JSONL").click()
    assert len(download.value.path().read_bytes().splitlines()) == get_papers_index().search("orbit satellite").total
    titles = page.locator(".hit h3").all_inner_texts()
    page.locator(".hit h3 a").first.click()
    page.wait_for_url(re.compile("/document"))
    page.go_back()
    expect(page.locator(".hit h3")).to_have_text(titles)
    expect(page.locator(".switch [aria-current]")).to_have_text("Keyword")
    expect(page.get_by_role("searchbox")).to_have_value(re.compile(rf"^(orbit -satellite ?){{{repeat_count}}}$"))
    page.go_back()
    expect(page.locator(".switch [aria-current]")).to_have_text("Hybrid")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("garlic")
    expect_total(page, "garlic")


def test_plain_words_last_only_as_long_as_the_pasted_text(open_page):
    page = open_page("/", **CLIPBOARD)
    paste_text(page, "orbit\n-satellite")
    page.keyboard.type(" garlic")
    expect_total(page, "orbit satellite garlic")
    paste_text(page, "orbit -satellite")
    expect_total(page, "orbit -satellite")


def test_a_choice_keeps_the_keyboard_focus(open_page):
    page = open_page("/?q=crew")
    page.get_by_role("link", name="Skip to the filters").press("Enter")
    expect(page.locator("#narrow")).to_be_focused()
    page.get_by_role("link", name=re.compile(r"^sailing")).press("Enter")
    expect(page.locator(".check[aria-current]", has_text="sailing")).to_be_focused()
    page.get_by_role("link", name="Next").focus()
    for number in (2, 3):
        page.keyboard.press("Enter")
        expect(page.locator(".pager span")).to_have_text(f"Page {number}")
    page.get_by_text("Sort", exact=True).press("Enter")
    page.get_by_role("link", name="date, newest").press("Enter")
    expect(page.locator("summary", has_text="date, newest")).to_be_focused()


@pytest.mark.parametrize("has_javascript", [True, False])
def test_a_range_is_typed_or_chosen_in_the_histogram(open_page, has_javascript):
    page = open_page("/?q=crew", java_script_enabled=has_javascript)
    page.get_by_label("year from").fill("2020")
    page.keyboard.press("Enter")
    expect_total(page, "crew year:>=2020")
    expect(page.get_by_label("year from")).to_have_value("2020")
    page.locator(".histogram a[data-key='range:year']").first.click()
    expect_total(page, "crew year:2015")


def test_a_long_facet_is_searched(browser, build):
    records = [{"text": "kite", "author": f"Lee, Ann; Writer {number}"} for number in range(80)]
    with run_server(create_app(build(records, themes=0, phrases=False))) as url, browser.new_page() as page:
        page.goto(f"{url}/?q=kite&fold=0")
        expect(page.locator(".more summary")).to_have_text("75 more")
        assert not find_serious_violations(page)
        page.get_by_label("Find a value of author").press_sequentially("ter 79")
        expect(page.locator("aside .check bdi")).to_have_text(["Writer 79"])
        for key in ("ArrowDown", "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".summary b")).to_have_text("1 match")
