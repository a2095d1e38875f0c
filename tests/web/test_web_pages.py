"""The pages, as a browser without JavaScript gets them."""

import csv
import io
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest
from file_fixtures import make_pdf, write_files
from web_site import MARKUP, PAGES, SPECIAL_ID, find_link, get_page, get_papers_index, select_texts

from ir_engine import Index
from ir_engine.web import create_app


@pytest.fixture(scope="module")
def client():
    return create_app(get_papers_index()).test_client()


def select_ids(page, selector=".hit h3 a"):
    return [parse_qs(urlsplit(node.attributes["href"]).query)["id"][0] for node in page.css(selector)]


@pytest.mark.parametrize("path", PAGES)
def test_document_content_is_escaped(client, path):
    page = get_page(client, path)
    assert page.css_first("h1")
    assert not page.css("[onerror], select, [style], script:not([src])")


@pytest.mark.parametrize("path", ["/?q=", "/compare?q=", "/words?word=", "/document?id=", "/?q=a&sort=", "/?where="])
def test_user_input_is_escaped(client, path):
    assert "<select>" not in client.get(path + MARKUP).text


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "theme"])
def test_result_pages_equal_the_library_results(client, mode):
    expected = get_papers_index().search("heat shield", 20, mode, fold=True)
    first = get_page(client, find_link(get_page(client, "/?q=heat+shield"), ".switch a", mode.title()))
    second = get_page(client, find_link(first, "[rel=next]"))
    assert select_ids(first) + select_ids(second) == expected.ids
    assert select_texts(first, ".summary b") == [f"{expected.total} matches"]
    assert select_texts(first, ".why .sum .figure") == [f"{score:.2f}" for score in expected.scores[:10]]
    assert select_ids(get_page(client, find_link(second, "[rel=prev]"))) == select_ids(first)


def test_a_hit_by_theme_names_its_linking_words(client):
    page = get_page(client, "/?q=skipper&mode=theme&k=100")
    hit = next(hit for hit in get_papers_index().search("skipper", 100, "theme", fold=True) if hit.by_theme)
    assert hit.linking
    assert select_texts(page, ".by-theme .linked b")[0] == ", ".join(hit.linking)


def test_a_facet_count_equals_the_filtered_total_and_other_values_remain(client):
    page = get_page(client, "/?q=crew")
    (count,) = [
        text.removeprefix("sailing") for text in select_texts(page, "aside .check") if text.startswith("sailing")
    ]
    narrowed = get_page(client, find_link(page, "aside .check", "sailing"))
    assert select_texts(narrowed, ".summary b") == [f"{count} matches"]
    assert {get_papers_index().get(id).fields["topic"] for id in select_ids(narrowed)} == {"sailing"}
    both = get_page(client, find_link(narrowed, "aside .check", "space"))
    assert select_texts(both, ".summary b") == select_texts(page, ".summary b")
    assert find_link(narrowed, ".filters a") == "/?q=crew"


def test_sorting_and_export_keep_the_selection(client):
    page = get_page(client, "/?q=crew&where=author:Team+A")
    newest = get_page(client, find_link(page, ".menu a", "date, newest"))
    expected = get_papers_index().search("crew", 300, sort="-date", fold=True, where={"author": "Team A"}).ids
    assert select_ids(newest) == expected[:10]
    with client.get(find_link(newest, ".menu a", "CSV")) as download:
        rows = csv.DictReader(io.StringIO(download.data.decode("utf-8-sig")))
        assert [row["id"] for row in rows if not row["copy_of"]] == expected


def test_copies_are_collapsed_by_default(client):
    folded = get_page(client, "/?q=id:p56+OR+id:p59")
    assert select_ids(folded) == ["p56"]
    assert select_ids(folded, ".extras ul a") == ["p59"]
    assert select_ids(get_page(client, find_link(folded, ".actions .check"))) == ["p56", "p59"]


def test_an_unfinished_word_is_completed_and_a_misspelled_one_corrected(client):
    page = get_page(client, "/?q=telesc")
    assert select_texts(page, ".remark b") == ["telescope"]
    assert select_ids(page) == get_papers_index().search("telescope", fold=True).ids
    assert not select_ids(get_page(client, find_link(page, ".remark a")))
    assert find_link(get_page(client, "/?q=telescpoe"), ".remark a") == "/?q=telescope"
    assert "heat shield" in select_texts(get_page(client, "/?q=heat"), ".completions a")


def test_an_invalid_query_stays_in_the_input_with_its_error(client):
    page = get_page(client, "/?q=year:abc", 400)
    assert "year" in select_texts(page, ".notice")[0]
    assert page.css_first("[name=q]").attributes["value"] == "year:abc"
    get_page(client, find_link(page, ".empty a"))


def test_any_id_leads_to_its_document(client):
    page = get_page(client, "/?q=colour&fold=0")
    document_pages = [get_page(client, node.attributes["href"]) for node in page.css(".hit h3 a")[:2]]
    assert sorted(select_texts(document_page, "h1")[0] for document_page in document_pages) == [
        MARKUP,
        f"Colour {MARKUP}",
    ]
    assert {client.get(find_link(document_page, "aside a", "JSON")).json["id"] for document_page in document_pages} == {
        SPECIAL_ID,
        MARKUP,
    }


def test_a_document_shows_its_text_highlights_and_related_documents(client):
    document = get_papers_index().get("p56")
    word = document.text.split()[-1].strip(".")
    page = get_page(client, f"/document?id=p56&q={word}")
    assert select_texts(page, ".text") == [document.text]
    assert set(select_texts(page, ".text mark")) == {word}
    assert (
        dict(zip(select_texts(page, ".fields dt"), select_texts(page, ".fields dd"), strict=True))["topic"] == "sailing"
    )
    assert select_texts(page, ".shares a") == [theme.label for theme in get_papers_index().themes(document)]
    assert select_ids(page, ".links a") == ["p59"]
    assert len(select_ids(page, ".cards h3 a")) == 6
    phrases = select_texts(page, ".chips a")
    assert phrases
    assert all(phrase in f"{document.title} {document.text}".lower() for phrase in phrases)
    assert "nothing" in select_texts(get_page(client, "/document?id=nothing", 404), "main p")[0]


def test_a_long_document_opens_at_the_part_that_matches(build):
    words = [f"w{index}" for index in range(30_000)]
    client = create_app(build([" ".join(words)], themes=0, phrases=False)).test_client()
    page = get_page(client, "/document?id=a&q=w15000")
    assert select_texts(page, ".pager span") == ["Part 2 of 4"]
    assert select_texts(page, ".text mark") == ["w15000"]
    parts = [select_texts(get_page(client, f"/document?id=a&part={part}"), ".text")[0] for part in range(1, 5)]
    assert " ".join(parts).split() == words


def test_hits_and_documents_name_their_page_and_about_lists_what_was_skipped(build, tmp_path):
    write_files(
        tmp_path / "shelf", {"birds.pdf": make_pdf("red kite", "blue heron"), "broken.pdf": b"%PDF-1.4 and no more"}
    )
    index = build(tmp_path / "shelf", themes=0, phrases=False)
    client = create_app(index).test_client()
    found = get_page(client, "/?q=heron")
    assert select_texts(found, ".facts") == ["shelf/birds.pdfpage 2Open original"]
    assert select_texts(get_page(client, find_link(found, ".hit h3 a")), ".divider") == ["page 1", "page 2"]
    assert f"shelf/broken.pdf{index.skipped[0].cause}" in select_texts(get_page(client, "/about"), "tr")


def test_compare_draws_both_sides_of_each_theme(client):
    index = get_papers_index()
    expected = index.compare("orbit of a satellite", index.get("p0"))
    page = get_page(client, "/compare?q=orbit+of+a+satellite&id=p0")
    assert select_texts(page, ".similarity b") == [f"{expected.similarity:.2f}"]
    labels = [pair.label for pair in expected.themes if pair.first > 0 or pair.second > 0]
    assert select_texts(page, ".paired tbody th") == labels
    assert len(page.css(".paired .meter")) == 2 * len(labels) > 0
    assert select_ids(get_page(client, "/compare?q=garlic"), ".verdict a") == index.search("garlic", 1).ids
    assert "similarity" in client.post("/compare", data={"q": "garlic soup\n" * 5000, "id": "p1"}).text


def test_the_map_phrases_and_duplicates_show_the_index(client):
    index = get_papers_index()
    assert sorted(select_ids(get_page(client, "/themes"), ".map g a")) == sorted(
        point.id for point in index.atlas().points
    )
    assert select_ids(get_page(client, "/themes?cluster=1"), ".links a") == list(index.clusters()[1].members[:15])
    by_count = get_page(client, find_link(get_page(client, "/phrases"), "th a", "Count"))
    assert select_texts(by_count, "tbody th") == [phrase.text for phrase in index.phrases(50, "count")]
    for threshold in (0.8, 1):
        page = get_page(client, f"/duplicates?threshold={threshold}")
        assert select_ids(page, ".dup-kept a") == [group.kept for group in index.duplicates(threshold).review_groups]
    with client.get(find_link(page, ".menu a", "CSV")) as download:
        assert "attachment" in download.headers["Content-Disposition"]
        assert "exact copy,remove,p59" in download.text.replace('"', "")


@pytest.mark.parametrize("kind", ["keyword-only", "one document", "wordless", "emptied"])
def test_no_page_fails_on_a_minimal_index(build, kind):
    options = {"themes": 0, "phrases": False} if kind == "keyword-only" else {}
    index = build(["?!" if kind == "wordless" else "heat shield in stock"], **options)
    if kind == "emptied":
        index.delete("a")
    client = create_app(index).test_client()
    for path in [*PAGES, "/document?id=a&q=heat", "/compare?id=a&q=heat", "/?q=*"]:
        names_missing_resource = any(part in path for part in ("id=", "other=", "where="))
        assert client.get(path).status_code in ((200, 400, 404) if names_missing_resource else (200,)), path


def test_the_site_waits_for_its_index_and_follows_its_commits(tmp_path):
    client = create_app(tmp_path / "my index").test_client()
    assert select_texts(get_page(client, "/"), ".command") == [f"ir-engine index SOURCE -i '{tmp_path / 'my index'}'"]
    assert client.get("/api/search?q=kite").status_code == 404
    index = Index.build(tmp_path / "my index", [{"id": "a", "text": "red kite"}])
    assert select_ids(get_page(client, "/?q=kite")) == ["a"]
    assert client.get("/api/duplicates").json["groups"] == []
    index.add([{"id": "b", "text": "red kite"}])
    assert client.get("/api/duplicates").json["removed"] == 1
    index.delete("a")
    assert select_ids(get_page(client, "/?q=kite")) == ["b"]


def test_links_keep_the_prefix_under_which_the_app_is_mounted(client):
    for path in PAGES:
        page = get_page(client, path, base_url="http://localhost/library/")
        for name in ("href", "src", "action"):
            assert all(node.attributes[name].startswith(("/library/", "#")) for node in page.css(f"[{name}]")), path


def test_a_browser_can_add_it_as_a_search_engine(client):
    description = ElementTree.fromstring(client.get(find_link(get_page(client, "/"), "[rel=search]")).data)
    search, suggest = (url.get("template").format(searchTerms="orb") for url in description.findall("{*}Url"))
    assert select_ids(get_page(client, search))
    assert client.get(suggest).json == ["orb", ["orbit"]]


def test_only_http_urls_become_links(build, tmp_path):
    write_files(tmp_path / "notes", {"local.txt": "kayak paddle"})
    urls = {"web": "https://example.org/?a=1&b=2", "script": "javascript:alert(1)", "relative": "//example.org"}
    index = build(tmp_path / "notes", themes=0, phrases=False)
    index.add([{"id": id, "text": f"kayak {id}", "url": url} for id, url in urls.items()])
    client = create_app(index).test_client()
    for path in ("/?q=kayak", "/document?id=web"):
        links = {node.attributes["href"] for node in get_page(client, path).css(".facts a, .toolbar a")}
        assert links - {"/original?id=notes/local.txt"} == {urls["web"]}
    for path in ("/?q=kayak", "/document?id=notes/local.txt", "/api/search?q=kayak"):
        response = client.get(path)
        assert "local.txt" in response.text
        assert tmp_path.name not in response.text
