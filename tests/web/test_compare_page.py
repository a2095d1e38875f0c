"""The comparison page: its document pickers, long texts and closest passages."""

import pytest
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser
from test_docs import papers
from web_browser import PHONE, find_serious_violations, run_server
from web_site import MARKUP, SPECIAL_ID, get_page, get_papers_index, select_texts

from ir_engine import MAX_QUERY_LENGTH, Index
from ir_engine.web import create_app

REPORTS = [
    {"id": "r2020", "title": "Annual report", "text": "The satellite reached its orbit.", "year": 2020},
    {"id": "r2021", "title": "Annual report", "text": "The skipper dropped the anchor.", "year": 2021},
    {"id": "summary", "title": "Summary of the annual report", "text": "Garlic soup was served.", "year": 2021},
]
# The first 500 characters are about another subject than the rest.
LONG_TEXT = "Simmer the garlic soup in butter.\n" * 20 + "\n" + "The satellite reached its orbit.\n" * 150


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return Index.build(tmp_path_factory.mktemp("compare") / "index", papers() + REPORTS, themes=12, phrases=False)


@pytest.fixture(scope="module")
def client(index):
    return create_app(index).test_client()


def list_choices(page, name):
    return [node.attributes["value"] for node in page.css(f"#{name}-matches button")]


def format_similarity(index, first, second_id):
    return f"{index.compare(first, index.get(second_id)).similarity:.2f}"


@pytest.mark.parametrize(("name", "other_side"), [("id", "q=orbit"), ("other", "id=p0")])
def test_equal_titles_are_listed_with_their_details(client, name, other_side):
    page = get_page(client, f"/compare?{other_side}&{name}=annual+report")
    assert not page.css(".similarity")
    assert list_choices(page, name) == ["r2020", "r2021", "summary"]
    details = select_texts(page, f"#{name}-matches button")[1]
    assert all(part in details for part in ("r2021", "year 2021", "The skipper"))


def test_a_unique_title_selects_its_document(client, index):
    page = get_page(client, "/compare?other=summary+of+the+Annual+report&id=r2020")
    assert select_texts(page, ".similarity b") == [format_similarity(index, index.get("summary"), "r2020")]


@pytest.mark.parametrize("first", ["text", "document"])
def test_a_wrong_id_keeps_every_input(client, first):
    page = get_page(client, f"/compare?first={first}&q=heat+shield&other=r2020&id=missing9", 404)
    assert select_texts(page, ".notice") == ["No document has the id or title “missing9”."]
    assert select_texts(page, "textarea") == ["heat shield"]
    values = [node.attributes["value"] for node in page.css("input[checked], #other, #id")]
    assert values == [first, "r2020", "missing9"]


def test_the_radio_button_selects_the_first_side(client, index):
    for first, source in (("text", "garlic soup"), ("document", index.get("r2020"))):
        page = get_page(client, f"/compare?first={first}&q=garlic+soup&other=r2020&id=summary")
        assert select_texts(page, ".similarity b") == [format_similarity(index, source, "summary")]


def test_a_text_over_the_limit_is_refused_and_kept(client):
    text = "orbit " * (MAX_QUERY_LENGTH // 5) + "last"
    response = client.post("/compare", data={"q": text, "id": "p0"})
    assert response.status_code == 400
    assert f"{len(text):,} characters" in response.text and text in response.text


def test_the_closest_passages_highlight_their_shared_words(client, index):
    page = LexborHTMLParser(client.post("/compare", data={"q": LONG_TEXT, "id": "r2020"}).text)
    passages = index.compare(LONG_TEXT.strip(), index.get("r2020")).passages
    assert select_texts(page, "blockquote") == [" ".join(passage.text.split()) for passage in passages]
    assert set(select_texts(page, "blockquote mark")) == {"satellite", "reached", "orbit"}


def test_a_passage_links_to_its_position_in_the_document(build):
    client = create_app(
        build([*papers(), {"id": "long", "text": LONG_TEXT * 2}], themes=12, phrases=False)
    ).test_client()
    page = get_page(client, "/compare?q=garlic+soup&id=long")
    link = page.css_first(".passage-pair a").attributes["href"]
    assert "&at=" in link and get_page(client, link.partition("#")[0]).css_first("#target")


def test_the_document_page_does_not_compare_a_truncated_query(client):
    results = LexborHTMLParser(client.post("/", data={"q": LONG_TEXT}).text)
    page = get_page(client, results.css_first(".hit h3 a").attributes["href"])
    links = [node.attributes["href"] for node in page.css("main a[href^='/compare']")]
    assert links and not any("q=" in link for link in links)


def test_matches_are_escaped():
    client = create_app(get_papers_index()).test_client()
    page = get_page(client, "/compare/matches?name=pick&text=colour")
    assert {node.attributes["value"] for node in page.css("button")} >= {SPECIAL_ID, MARKUP}
    assert not page.css("img, select")


def test_both_documents_are_picked_by_title_in_a_browser(browser, index):
    with run_server(create_app(index)) as url, browser.new_page(**PHONE) as page:
        page.goto(f"{url}/compare")
        page.get_by_label("A document", exact=True).check()
        page.get_by_label("First document").press_sequentially("annual rep")
        expect(page.locator("#announced")).to_have_text("3 matches")
        assert not find_serious_violations(page)
        page.get_by_role("button", name="r2021").click()
        expect(page.locator("#other")).to_have_value("r2021")
        page.get_by_label("Compare with").fill("summary of")
        expect(page.locator("#id-matches button")).to_have_count(1)
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        expect(page.locator("#id")).to_have_value("summary")
        expect(page.locator(".similarity b")).to_have_text(format_similarity(index, index.get("r2021"), "summary"))
        expect(page.locator(".similarity")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not find_serious_violations(page)


def test_a_hit_is_compared_with_the_whole_pasted_text_in_a_browser(browser, index):
    text = " ".join(LONG_TEXT.split())
    with run_server(create_app(index)) as url, browser.new_page(java_script_enabled=False) as page:
        page.goto(url)
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        hit = page.locator(".hit", has=page.locator("button[value=r2020]"))
        hit.locator("details", has_text="Compare theme by theme").locator("summary").click()
        hit.get_by_role("button", name="Compare theme by theme").click()
        expect(page.locator("#q")).to_have_value(text)
        expect(page.locator(".similarity b")).to_have_text(format_similarity(index, text, "r2020"))
        first, second = (passage.bounding_box() for passage in page.locator(".passage-pair .card").all())
        assert first["y"] == second["y"] and first["x"] < second["x"]
        page.get_by_label("Compare with").fill("annual")
        page.keyboard.press("Enter")
        expect(page.locator("#id-matches button")).to_have_count(3)
        page.get_by_label("Compare with").fill("summary")
        page.keyboard.press("Enter")  # It must not activate the first match.
        expect(page.locator(".verdict a")).to_have_text("Summary of the annual report")
