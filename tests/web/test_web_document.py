"""From a hit to its passage and to the original file."""

import gzip
import re

import pytest
from file_fixtures import make_docx, make_paragraph_xml, make_pdf, write_files
from playwright.sync_api import expect
from web_browser import PHONE, find_serious_violations, run_server
from web_site import find_link, get_page, get_papers_index, select_texts

from ir_engine import Index
from ir_engine.web import create_app

KEYWORD_ONLY = {"themes": 0, "phrases": False}
REMOTE = {"environ_base": {"REMOTE_ADDR": "192.0.2.7"}}
SENTENCE = "the heron waits beside a frozen river"
OTTER_PAGES = [5, 50, 51, 110]
WRAPPED = (
    "A kayak is a narrow boat, which its paddler moves with a\n"
    "double blade while sitting low and facing forward in the\n"
    "cockpit."
)
ITEMS = "- a paddle that is long enough to reach the water\n- a spray deck that keeps the waves out of the boat"
CODE = f"def paddle():\n    return {'stroke + ' * 30}1\n\n    # kayak"
SCRIPT = "<script>document.title = 'script ran'</script>"


def make_page_text(number):
    lines = [" ".join(f"w{number}x{line}y{word}" for word in range(6)) for line in range(30)]
    lines[3] = "a river" if number % 4 == 1 else lines[3]
    lines[20] = SENTENCE if number == 87 else "an otter" if number in OTTER_PAGES else lines[20]
    return "\n".join(lines)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("document")
    chapters = (
        f"# Chapter {n}\n\n" + "".join(f"## Topic {n}.{m}\n\nSome text.\n\n" for m in range(9)) for n in range(9)
    )
    files = {
        "book.pdf": make_pdf(*map(make_page_text, range(1, 121))),
        "guide.md": f"# Guide\n\n{WRAPPED}\n\n{ITEMS}\n\n## Code\n\n```\n{CODE}\n```\n",
        "chapters.md": "".join(chapters),
        "page.html": f"<title>Café</title>{SCRIPT}<p>Intro</p><h2 id='nests'>Nests</h2><p>The stork builds one.</p>",
        "report.docx": make_docx(make_paragraph_xml("quarterly figures")),
        "notes.txt.gz": gzip.compress(b"compressed notes"),
        "table.csv": "id,text\nrow1,a red kite\nrow2,a green finch\n",
    }
    write_files(directory / "shelf", files)
    image = write_files(directory, {"logo.svg": f"<svg xmlns='http://www.w3.org/2000/svg'>{SCRIPT}</svg>"})
    return Index.build(directory / "index", [directory / "shelf", image], **KEYWORD_ONLY)


@pytest.fixture(scope="module")
def client(index):
    return create_app(index).test_client()


@pytest.fixture(scope="module")
def server_url(index):
    with run_server(create_app(index)) as url:
        yield url


def get_page_number(page):
    return int(page.css_first("#page").attributes["value"])


def test_a_document_matches_where_its_hit_does(index):
    for query in (SENTENCE, f'"{SENTENCE}"', "otter OR river", "ott*"):
        hit = index.search(query)[0]
        matches = index.match_document(hit.id, query)
        assert matches.best[0].snippet == hit.snippet
        assert [match.url for match in hit.find_matches(3)] == [passage.url for passage in hit.passages(3)]
        spans = hit.find_highlights()[1]
        assert matches.find_highlights(0, len(hit.document.text)) == spans
        assert matches.find_highlights(spans[-1][0], spans[-1][0] + 1) == spans[-1:]
    assert index.match_document("shelf/book.pdf", "kayak").starts == []


def test_stray_words_of_plain_text_are_not_matching_passages(index):
    assert len(index.match_document("shelf/book.pdf", "river").starts) == 31
    assert len(index.match_document("shelf/book.pdf", SENTENCE).starts) == 10


def test_a_hit_opens_at_its_passage_and_unfolds_the_others(client):
    results = get_page(client, f"/?q={SENTENCE}")
    assert find_link(results, ".hit a", "Open original") == "/original?id=shelf/book.pdf#page=87"
    for url in (find_link(results, ".hit h3 a"), f"/document?id=shelf/book.pdf&q={SENTENCE}"):
        page = get_page(client, url)
        assert get_page_number(page) == 87
        assert "heron" in select_texts(page, "#target + .current mark")
        assert find_link(page, "a", "Open original").endswith("#page=87")
    links = get_page(client, "/?q=otter").css(".hit h3 a, .other-passages a")
    assert sorted(get_page_number(get_page(client, link.attributes["href"])) for link in links) == OTTER_PAGES


def test_next_and_previous_visit_every_match_in_order(client):
    for label, first_page, expected in (("Next", 1, OTTER_PAGES), ("Previous", 120, OTTER_PAGES[::-1])):
        page, visited = get_page(client, f"/document?id=shelf/book.pdf&q=otter&page={first_page}"), []
        while link := page.css_first(f"[aria-label='{label} match']"):
            page = get_page(client, link.attributes["href"])
            visited.append(get_page_number(page))
        assert visited == expected


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [("page=999", 120), ("page=-1", 1), ("page=", 1), ("at=99999999", 120), ("match=99999999&q=otter", 120)],
)
def test_a_position_outside_the_document_is_clipped(client, parameters, expected):
    assert get_page_number(get_page(client, f"/document?id=shelf/book.pdf&{parameters}")) == expected


def test_a_large_outline_expands_the_current_section(client):
    page = get_page(client, "/document?id=shelf/chapters.md")
    page = get_page(client, find_link(page, ".outline a", "Chapter 7"))
    assert select_texts(page, ".outline .depth-1") == [f"Topic 7.{number}" for number in range(9)]
    assert len(page.css(".outline .depth-0")) == 9
    assert select_texts(page, "h2:has(#target)") == ["# Chapter 7"]
    assert select_texts(page, ".outline [aria-current]") == ["Chapter 7"]


def test_prose_reflows_while_lists_and_code_keep_their_lines(client):
    page = get_page(client, "/document?id=shelf/guide.md&q=blade")
    assert [node.text() for node in page.css(".text p")] == [WRAPPED.replace("\n", " "), ITEMS]
    assert CODE in page.css_first(".text pre").text()
    assert select_texts(page, ".text mark") == ["blade"]


def test_only_http_fields_are_links(build):
    fields = {
        "home": "https://example.org/a",
        "mirrors": ["http://example.org/b", "none"],
        "bad": "javascript:alert(1)",
    }
    index = build([{"id": "a", "text": "kayak", **fields}], text_fields="text", **KEYWORD_ONLY)
    page = get_page(create_app(index).test_client(), "/document?id=a")
    assert [link.attributes["href"] for link in page.css(".fields a")] == [fields["home"], fields["mirrors"][0]]


def test_a_theme_hit_keeps_its_marks():
    client = create_app(get_papers_index()).test_client()
    hit = get_page(client, "/?q=skipper&mode=theme&k=30").css_first(".hit.by-theme")
    expected = set(select_texts(hit, ".snippet mark"))
    assert expected
    assert expected <= set(select_texts(get_page(client, find_link(hit, "h3 a")), ".text mark"))


def test_a_very_long_document_shows_its_copies_on_request(build):
    text = " ".join(f"w{number}" for number in range(50_000))
    client = create_app(build([text, text], **KEYWORD_ONLY)).test_client()
    page = get_page(client, "/document?id=a")
    assert not page.css(".links a")
    assert select_texts(get_page(client, find_link(page, "aside a", "copies")), ".links a") == ["b"]


@pytest.mark.parametrize(
    ("id", "content_type", "disposition"),
    [
        ("shelf/book.pdf", "application/pdf", "inline"),
        ("shelf/page.html", "text/html; charset=utf-8", "inline"),
        ("logo.svg", "image/svg+xml; charset=utf-8", "inline"),
        ("shelf/guide.md", "text/plain; charset=utf-8", "inline"),
        ("shelf/report.docx", "application/", "attachment"),
        ("shelf/notes.txt.gz", "application/gzip", "attachment"),
    ],
)
def test_an_original_is_sandboxed_unless_it_is_a_pdf(client, index, id, content_type, disposition):
    with client.get(f"/original?id={id}") as response:
        assert response.data == (index.path.parent / id).read_bytes()
        assert response.content_type.startswith(content_type)
        assert response.headers["Content-Disposition"].startswith(disposition)
        assert response.headers["Content-Security-Policy"].startswith("sandbox;") == (not id.endswith(".pdf"))


def test_an_original_supports_ranges(client):
    with client.get("/original?id=shelf/book.pdf", headers={"Range": "bytes=1-3"}) as response:
        assert (response.status_code, response.data) == (206, b"PDF")
    assert client.get("/original?id=shelf/book.pdf", headers={"Range": "bytes=99999999-"}).status_code == 416


def test_a_row_has_no_original(client):
    assert "one record" in select_texts(get_page(client, "/original?id=row1", 404), "main p")[0]
    for path in ("/?q=finch", "/document?id=row2"):
        assert "/original" not in client.get(path).text


@pytest.mark.parametrize("access", [{"public": True}, {"token": "secret"}])
@pytest.mark.parametrize("serve_originals", [False, True])
def test_a_remote_client_needs_serve_originals(index, access, serve_originals):
    client = create_app(index, serve_originals=serve_originals, **access).test_client()
    options = {"headers": {"Authorization": "Bearer secret"}, **REMOTE}
    with client.get("/original?id=shelf/guide.md", **options) as response:
        assert response.status_code == (200 if serve_originals else 403)
    for path in ("/?q=kayak", "/document?id=shelf/guide.md"):
        assert ("/original" in client.get(path, **options).text) == serve_originals


@pytest.mark.parametrize("has_javascript", [True, False])
def test_a_browser_scrolls_to_the_passage_and_to_a_page(open_page, has_javascript):
    page = open_page(f"/?q={SENTENCE}", java_script_enabled=has_javascript)
    page.locator(".hit h3 a").first.click()
    expect(page.locator(".text mark", has_text="heron")).to_be_in_viewport()
    page.get_by_label("Page", exact=True).fill("30")
    page.get_by_role("button", name="Go").click()
    expect(page.get_by_text("page 30", exact=True)).to_be_in_viewport()


def test_enter_steps_through_the_matches_and_back_takes_one_step(open_page):
    page = open_page("/?q=otter&k=5")
    page.locator(".other-passages summary").click()
    page.locator(".other-passages a").last.click()
    expect(page.locator(".current mark")).to_be_in_viewport()
    page.locator(".matches a", has_text=re.compile(r"page 5\b")).click()
    expect(page.locator(".steps")).to_contain_text("Match 1 of 4")
    page.get_by_label("Next match").click()
    expect(page.locator(".steps")).to_contain_text("Match 2 of 4")
    expect(page.get_by_label("Next match")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".steps")).to_contain_text("Match 3 of 4")
    expect(page.locator(".current mark")).to_be_in_viewport()
    page.locator("[data-back]").click()
    expect(page).to_have_url(re.compile(r"/\?q=otter&k=5$"))


def test_an_html_original_opens_at_its_anchor_and_runs_no_script(browser, server_url):
    with browser.new_page() as page:  # Not `open_page`: the browser logs an error for the blocked script.
        page.goto(f"{server_url}/?q=stork")
        page.get_by_role("link", name="Open original").click()
        expect(page.locator(":target")).to_have_text("Nests")
        assert page.title() == "Café"


@pytest.mark.parametrize("options", [{}, PHONE], ids=["light desktop", "dark phone"])
def test_the_document_page_is_accessible_and_fits(open_page, options):
    page = open_page("/?q=otter", **options)
    page.locator(".other-passages summary").click()
    for path in (None, "/document?id=shelf/book.pdf&q=otter", "/document?id=shelf/guide.md&q=kayak"):
        if path:
            page.goto(path)
        assert not find_serious_violations(page), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
