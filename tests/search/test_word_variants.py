"""A word matches regardless of case, accents, script variants and attached particles."""

import unicodedata

import pytest

from ir_engine import find_duplicates

KEYWORD_ONLY = {"themes": 0, "phrases": False}


def search_texts(index, query):
    return {hit.snippet.text for hit in index.search(query)}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("reader", "Reader"),
        ("stream reader", "StreamReader"),
        ('"stream reader"', "StreamReader"),
        ("BufferedStreamReader", "BufferedStreamReader"),
        ("bufferedstreamreader", "BufferedStreamReader"),
        ("BUFFEREDSTREAMREADER", "BufferedStreamReader"),
        ("bufferedstr*", "BufferedStreamReader"),
        ("BufferedStreamRaeder~2", "BufferedStreamReader"),
        ("BufferedStr*", "BufferedStreamReader"),
        ('"bufferedstreamreader closes"', "BufferedStreamReader closes"),
        ('"reader closes"', "Reader closes"),
    ],
)
def test_camel_case_matches_whole_and_by_parts(build, query, expected):
    index = build(["The BufferedStreamReader closes twice", "A buffered solution"], **KEYWORD_ONLY)
    (hit,) = index.search(query)
    assert " ".join(hit.snippet.text[start:stop] for start, stop in hit.snippet.spans) == expected
    assert index.suggest(query) is None


@pytest.mark.parametrize("query", ["TypeScript", "typescript", '"typescript compiler"', '"TypeScript compiler"'])
def test_case_does_not_change_the_matches(build, query):
    expected = {"TypeScript compiler", "typescript compiler", "TYPESCRIPT compiler"}
    index = build([*sorted(expected), "a script of this type"], **KEYWORD_ONLY)
    assert search_texts(index, query) == expected
    assert [hit.snippet.text for hit in index.search_many([query])[0]] == [
        hit.snippet.text for hit in index.search(query)
    ]
    assert search_texts(index, "type -typescript") == {"a script of this type"}


@pytest.mark.parametrize("method", ["minhash", "simhash"])
@pytest.mark.parametrize("options", [KEYWORD_ONLY, {}])
def test_copies_that_differ_in_case_are_duplicates(build, method, options):
    text = "Install TypeScript from GitHub and open PowerShell to start the WebSocket server on your MacBook today"
    texts = [text, text.lower(), "Herons nest in colonies near the lake"]
    index = build(texts, **options)
    for report in (index.duplicates(method=method), find_duplicates([{"text": text} for text in texts], method=method)):
        (group,) = report.groups
        assert [copy.exact for copy in group.copies] == [True]
    assert len(index.search("server", fold=True)) == 1


@pytest.mark.parametrize(
    ("language", "text", "queries"),
    [
        ("portuguese", "duas organizações locais", ["organização", "organizacoes", '"organizacoes locais"']),
        ("portuguese", "uma organizacao local", ["organização", '"organização local"']),
        ("french", "la porte est fermée", ["fermer", "fermee", "fermées", "FERMEE"]),
        ("spanish", "cantó los servicios", ["cantar", "canto", "servicio"]),
        ("czech", "velkých městech", ["velký", "velkych"]),
        ("turkish", "kitaplarımız burada", ["kitap", "kitaplarimiz"]),
        ("arabic", "مدرسة إبراهيم", ["مدرسه", "ابراهيم"]),
        ("english", "رقم ٣٥ و ۷۱ और ४२", ["35", "۳۵", "71", "42"]),
        ("english", "كتاب علي آمد", ["کتاب", "علی", "امد"]),
        ("english", "мʼята Hawaiʻi O’Neill", ['"м\'ята"', '"hawai’i"', '"oʼneill"']),
        ("english", "aspirin⁴ on 5 m²", ["aspirin", "m2", "m²"]),
        ("english", "학교에서 Java를 책이", ["학교", "학교를", "java", "책"]),
        ("english", unicodedata.normalize("NFD", "병원에서"), ["병원"]),
    ],
)
def test_equivalent_forms_match(build, language, text, queries):
    index = build([text, "unrelated"], language=language, **KEYWORD_ONLY)
    for query in queries:
        (hit,) = index.search(query)
        assert hit.snippet.text == text
        assert hit.snippet.spans


def test_accents_match_across_segments(build):
    index = build([{"id": "a", "text": "organização local"}], language="portuguese", **KEYWORD_ONLY)
    index.add([{"id": "b", "text": "organizacao local"}])
    for query in ("organização", "organizacao", '"organizacao local"', "text:organização"):
        assert {hit.id for hit in index.search(query)} == {"a", "b"}
        assert index.suggest(query) is None


def test_live_compounds_are_completed_and_corrected(build):
    index = build([{"id": "a", "text": "open a FileChannel"}, {"id": "b", "text": "a file"}], **KEYWORD_ONLY)
    assert index.complete("FileCh") == index.complete("filech") == ["filechannel"]
    assert index.suggest("FileChanel") == "filechannel"
    index.delete(["a"])
    assert index.complete("filech") == []
    assert index.suggest("FileChanel") is None


def test_a_query_of_signs_has_a_note(build):
    index = build(["a => b && c"], **KEYWORD_ONLY)
    for query in ("=>", "&&", '"?."', "???", "€", "->", "**"):
        assert "not indexed" in index.search(query).note
    for query in ("", " ", "*", "b =>", "absent"):
        assert index.search(query).note is None


def test_word_vectors_and_senses_accept_any_case_of_a_compound(build):
    topics = ["browser page script event", "server process module package"]
    index = build([f"The JavaScript {topics[row % 2]} number{row}" for row in range(40)], themes=4, phrases=False)
    assert index.words("javascript") == index.words("JavaScript")
    assert index.senses("javascript", 2).to_dict()["senses"] == index.senses("JavaScript", 2).to_dict()["senses"]


COMPOUND_TEXTS = {"the CopyRight notice", "a getCopyRight notice", "plain copyright notice"}
SEPARATE_TEXTS = ["a copy right notice", "copy-right notice in JavaScript", "copy copy right and RightCopy"]


@pytest.mark.parametrize(
    "query",
    [
        "copyright",
        "CopyRight",
        "+copyright",
        "text:copyright",
        '"copyright notice"',
        '"copyright notice"~3',
        "copyright AND notice",
        "copyri*",
        "copyrigt~1",
    ],
)
def test_a_split_does_not_match_separate_words(build, query):
    index = build(SEPARATE_TEXTS + sorted(COMPOUND_TEXTS)[:1], **KEYWORD_ONLY)
    index.add([{"id": text, "text": text} for text in sorted(COMPOUND_TEXTS)[1:]])
    assert search_texts(index, query) == COMPOUND_TEXTS
    assert search_texts(index, f"*:* NOT ({query})") == set(SEPARATE_TEXTS)


def test_punctuation_between_parts_matches_only_a_typed_split(build):
    index = build(["retryLimit", "set retry_limit", "a retry limit"], **KEYWORD_ONLY)
    assert search_texts(index, "retrylimit") == {"retryLimit"}
    assert search_texts(index, "retryLimit") == {"retryLimit", "set retry_limit"}


def test_frequent_parts_do_not_replace_a_word_in_senses(build):
    texts = [f"copy the right file number{row}" for row in range(30)] + ["one CopyRight header"]
    texts += [f"copyright {['law court', 'notice author'][row % 2]} number{row}" for row in range(20)]
    index = build(texts, themes=4, phrases=False)
    assert sum(sense.uses for sense in index.senses("copyright", 2)) == 20


def test_a_stopword_with_a_split_stays_a_stopword(build):
    index = build(["convert inTo bytes", "walk into town", "hand in to them", "a heron"], **KEYWORD_ONLY)
    assert search_texts(index, "into") == search_texts(index, "into -heron") == {"convert inTo bytes", "walk into town"}
    assert search_texts(index, "into heron") == {"a heron"}
