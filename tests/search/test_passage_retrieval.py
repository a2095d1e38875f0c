"""`hit.passages()`, `hit.url` and `index.retrieve()`."""

import json
import random
from itertools import combinations

import pytest
from file_fixtures import make_pdf, write_files
from typer.testing import CliRunner

from ir_engine import Index, UsageError
from ir_engine.cli.app import app
from ir_engine.search.word_budget import count_words
from ir_engine.store.reader import IndexReader
from ir_engine.web import create_app

WORDS = [first + second for first in ("bal", "dor", "fen", "gul", "mik", "tov") for second in ("an", "ix", "op", "um")]
KEYWORD_ONLY = {"themes": 0, "phrases": False}


def make_filler(sentence_count, seed=0):
    rng = random.Random(seed)
    return " ".join(" ".join(rng.choices(WORDS, k=10)).capitalize() + "." for _ in range(sentence_count))


def join_sections(sentences):
    """Return a long text with each of `sentences` in a passage of its own."""
    return "".join(f"{make_filler(30, seed)} {sentence}\n\n" for seed, sentence in enumerate(sentences))


def list_highlights(hit):
    return [hit.snippet.text[start:stop].lower() for start, stop in hit.snippet.spans]


MANUAL = (
    f"# Manual\n\n## Install\n\n{make_filler(30, 1)}\n\n## Copy\n\n### Description\n\n"
    f"{make_filler(4, 2)}\nA heron copies rows. {make_filler(4, 3)}\n\n"
    f"## Notes\n\n{make_filler(30, 4)} One heron left.\n"
)


@pytest.fixture
def site(build, tmp_path):
    write_files(tmp_path / "site", {"manual.md": MANUAL, "other.md": f"# Other\n\n{make_filler(50, 5)}"})
    return build(tmp_path / "site")


def test_hit_and_passage_locate_the_match(site, tmp_path):
    hit = site.search("heron copies")[0]
    best, second = hit.passages(k=None)
    assert (hit.heading, hit.url) == (best.heading, best.url)
    assert best.heading.endswith("Copy › Description")
    assert best.url == (tmp_path / "site/manual.md").as_uri() + "#description"
    assert (MANUAL.splitlines()[best.line - 1].lstrip("# "), best.page) == ("Copy", None)
    assert (best.score, best.confidence) == (hit.score, hit.confidence)
    assert (second.heading.endswith("Notes"), second.score < best.score) == (True, True)
    assert [passage.text for passage in (best, second)] == [hit.document.text[p.start : p.end] for p in (best, second)]
    assert (hit.passages(1), hit.passages(0)) == ([best], [])


@pytest.mark.parametrize("sentence_count", [1, 25])
def test_pdf_url_has_the_page_of_the_match(build, tmp_path, sentence_count):
    pages = [make_filler(sentence_count, page) + " A heron." * (page == 3) for page in range(1, 6)]
    (tmp_path / "book.pdf").write_bytes(make_pdf(*pages))
    index = build(tmp_path / "book.pdf", base_url="https://example.org", **KEYWORD_ONLY)
    (passage,) = index.retrieve("heron")
    assert (passage.page, passage.line, passage.url) == (3, None, "https://example.org/book.pdf#page=3")
    assert index.search("heron")[0].url == passage.url


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@pytest.mark.parametrize(
    ("query", "decoy", "match", "expected"),
    [
        ('"red kite"', "Kite kite kite was red, so red.", "A red kite.", ["red", "kite"]),
        ('"red kite"~2', "Kite kite kite was red, so red.", "A red old kite.", ["red", "kite"]),
        ("to be or not to be", "Not or.", "To be or not to be.", ["to", "be", "or", "not", "to", "be"]),
        ("universi*", "Universe universe universe.", "A university.", ["university"]),
        ('text:"red kite"', "Kite kite kite was red, so red.", "A red kite.", ["red", "kite"]),
        ("retryLimit", "Limit limit a retry retry.", "Set retryLimit.", ["retrylimit"]),
        ("url_for", "Url for url for url for.", "Call url_for.", ["url"]),
        ("図書館", "館。書。図。館。館。図。", "図書館。", ["図書館"]),
    ],
)
def test_passage_shown_contains_the_match(build, mode, query, decoy, match, expected):
    index = build([join_sections([decoy] * 25 + [match, decoy]), make_filler(9)], themes=4, phrases=False)
    hit = index.search(query, mode=mode)[0]
    assert match in hit.passages(1)[0].text
    assert match in hit.snippet.text
    assert list_highlights(hit) == expected


def test_phrase_across_passages_is_highlighted(build):
    words = [f"w{number}" for number in range(900)]
    index = build([" ".join(words)], **KEYWORD_ONLY)
    boundary = words.index(index.search("w450")[0].passages()[0].text.split()[0])
    hit = index.search(f'"{" ".join(words[boundary - 2 : boundary + 2])}"')[0]
    assert list_highlights(hit) == words[boundary - 2 : boundary + 2]


@pytest.mark.parametrize("query", ["heron", '"grey heron"', "hero*"])
def test_all_passages_are_exactly_those_that_match(build, query):
    text = join_sections(["A grey heron.", "Grey."] * 30)
    hit = build([{"title": "Grey heron", "text": text}], **KEYWORD_ONLY).search(query)[0]
    passages = hit.passages(None)
    assert [passage.text.count("grey heron") for passage in passages] == [1] * 30
    assert len({passage.start for passage in passages}) == 30


def test_theme_mode_shows_the_nearest_passage(build):
    birds = "Heron kite pond nest wing egg. " * 25
    index = build([f"{make_filler(45)}\n\n{birds}\n\n{make_filler(45, 1)}", birds, make_filler(20, 2)], themes=2)
    assert "Heron kite" in next(hit for hit in index.search("pond", mode="theme") if hit.id == "a").passages(1)[0].text


def test_snippet_prefers_a_rare_term_to_two_frequent_ones(build):
    text = f"Pond reed. {make_filler(12)} Heron. {make_filler(5)}"
    index = build([text, *[f"pond reed {word}" for word in WORDS]], **KEYWORD_ONLY)
    assert list_highlights(index.search("pond reed heron")[0]) == ["heron"]


def test_hit_does_not_decode_a_long_document(build, monkeypatch):
    index = build([{"title": "Book", "text": join_sections(["Grey."] * 20 + ["Call url_for."]), "year": 2020}])
    monkeypatch.delattr(IndexReader, "read_document")
    monkeypatch.delattr(IndexReader, "read_documents")
    hit = index.search("url_for")[0].to_dict(explain=True)
    assert (hit["title"], hit["fields"], "url_for" in hit["snippet"]) == ("Book", {"year": 2020}, True)


def test_retrieve_keeps_its_invariants(site):
    rng = random.Random(0)
    for _ in range(60):
        query, k = " ".join(rng.sample([*WORDS, "heron", "copy", "notes"], 2)), rng.randint(1, 12)
        max_words = rng.choice([None, 1, 7, 30, 100, 400, 5000])
        passages = site.retrieve(query, k, max_words)
        assert 1 <= len(passages) <= k
        assert sum(len(passage.text.split()) for passage in passages) <= (max_words or 10**6)
        assert [passage.score for passage in passages] == sorted((passage.score for passage in passages), reverse=True)
        for passage in passages:
            assert passage.text == site.get(passage.document_id).text[passage.start : passage.end]
            assert any(word in passage.text.lower() for word in [*WORDS, "heron", "copies", "one"])
        for first, second in combinations(passages, 2):
            assert first.document_id != second.document_id or first.end <= second.start or second.end <= first.start


def test_budget_trims_to_whole_sentences_only_when_needed(site):
    whole = site.retrieve("heron", 2)
    assert site.retrieve("heron", 2, sum(len(passage.text.split()) for passage in whole)) == whole
    assert {passage.text for passage in site.retrieve("heron", 2, 7)} == {"A heron copies rows.", "One heron left."}


def test_code_is_trimmed_to_whole_lines(build, tmp_path):
    lines = [f"    value_{number} = compute({number}, base)" for number in range(40)]
    write_files(tmp_path / "code", {"main.py": "\n".join(["def run():", *lines[:20], "    heron = 1", *lines[20:]])})
    (passage,) = build(tmp_path / "code", **KEYWORD_ONLY).retrieve("heron", max_words=8)
    assert (passage.text, passage.line) == (f"    heron = 1\n{lines[20]}", 22)


def test_copies_count_once_and_variants_do_not(build):
    text = f"{make_filler(6)} The heron timeout is 30 seconds."
    texts = [*[text] * 40, text.upper() + " Reprinted.", text.replace("30", "60"), "A heron."]
    passages = build(texts, **KEYWORD_ONLY).retrieve("heron timeout", 3)
    assert sorted(passage.text.partition("heron")[2][:14] for passage in passages) == [
        " timeout is 30",
        " timeout is 60",
        ".",
    ]


def test_bare_heading_is_not_retrieved(build, tmp_path):
    write_files(tmp_path / "notes", {"a.md": "# Birds\n\n## Heron\n", "b.md": "# Birds\n\n## Heron\n\nIt wades."})
    (passage,) = build(tmp_path / "notes", **KEYWORD_ONLY).retrieve("heron", max_words=2)
    assert (passage.document_id, passage.text) == ("notes/b.md", "It wades.")


def test_unmarked_heading_stays_with_its_sentence(build):
    index = build([f"Heron counts\n\n{make_filler(3, seed)}" for seed in range(3)], **KEYWORD_ONLY)
    assert [len(passage.text.split()) for passage in index.retrieve("heron", max_words=30)] == [12, 12]


def test_title_stands_for_a_missing_top_heading(build, tmp_path):
    page = "<title>COPY</title><h2>COPY</h2><p>Copy data.</p><h2>Description</h2><p>A heron.</p>"
    write_files(tmp_path / "site", {"copy.html": page})
    assert build(tmp_path / "site", **KEYWORD_ONLY).search("heron")[0].heading == "COPY › Description"


def test_budget_counts_unspaced_scripts(build):
    (passage,) = build(["今日は晴れです。" * 20 + "図書館は九時に開く。" + "明日は雨です。" * 20]).retrieve(
        "図書館", 1, 6
    )
    assert (passage.text, count_words(passage.text)) == ("図書館は九時に開く。", 5)


def test_retrieve_filters(build):
    index = build([{"text": "grey heron", "year": 2020}, {"text": "grey pond", "year": 2021}], **KEYWORD_ONLY)
    best, other = index.retrieve("grey heron")
    assert index.retrieve("grey heron", min_confidence=(best.confidence + other.confidence) / 2) == [best]
    assert [passage.text for passage in index.retrieve("grey heron", where={"year": 2021})] == ["grey pond"]
    assert index.retrieve("zebra") == index.retrieve("") == index.retrieve("grey", 0) == []


@pytest.mark.parametrize("arguments", [{"k": -1}, {"max_words": 0}, {"min_confidence": 2}, {"min_confidence": "1"}])
def test_retrieve_rejects_invalid_arguments(build, arguments):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        build(["heron"], **KEYWORD_ONLY).retrieve("heron", **arguments)


def test_command_line_and_web_show_passages(site):
    def run_command(*arguments):
        return CliRunner().invoke(app, [*arguments, "heron copies", "-i", str(site.path)]).stdout

    assert "Copy › Description · line 12" in run_command("search")
    assert "A heron copies rows." in run_command("retrieve", "--max-words", "20")
    expected = json.loads(run_command("retrieve", "--max-words", "20", "--json"))
    assert all(passage["url"].startswith("file:") for passage in expected["passages"])
    expected["passages"] = [passage | {"url": None} for passage in expected["passages"]]
    client = create_app(Index.open(site.path)).test_client()
    assert client.get("/api/retrieve?q=heron+copies&max_words=20").json == expected
    assert "file:" not in client.get("/api/search?q=heron").text + client.get("/api/similar?id=site/other.md").text
    assert "Copy › Description" in client.get("/?q=heron+copies").text
