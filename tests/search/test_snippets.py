from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ir_engine import Index
from ir_engine.search.highlight import find_highlights
from ir_engine.search.matching.phrase import find_phrase_tokens
from ir_engine.search.matching.prepared_query import prepare_query

FILLER = "Nothing of note happens in this sentence. "


def slice_spans(text, spans):
    return [text[start:stop] for start, stop in spans]


@pytest.fixture
def search_snippet(build):
    def search_snippet(text, query):
        return build([text], themes=0, phrases=False).search(query)[0].snippet

    return search_snippet


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("The herons and a heron", "the heron", ["herons", "heron"]),
        ("The herons", "the", ["The"]),
        ("universe university", "universi*", ["university"]),
        ("kite kit site", "kitte~", ["kite"]),
        ("elm oak", "elm OR NOT oak", ["elm"]),
        ("red old kite, red and very old kite", '"red kite"~2', ["red", "kite"]),
        ("red kite nest, red kite", '"red kite nest"', ["red", "kite", "nest"]),
        ("館と図書館", "図書館", ["図書館"]),
    ],
)
def test_highlights_cover_matching_words(search_snippet, text, query, expected):
    snippet = search_snippet(text, query)
    assert (snippet.text, slice_spans(snippet.text, snippet.spans)) == (text, expected)


def test_snippet_is_window_with_most_distinct_terms(search_snippet):
    snippet = search_snippet(
        "Kite kite kite. " + FILLER * 5000 + "A red kite met a heron. " + FILLER * 50, "kite heron"
    )
    assert snippet.text.startswith("…A red kite met a heron. Nothing")
    assert snippet.text.endswith("…")
    assert slice_spans(snippet.text, snippet.spans) == ["kite", "heron"]


def test_snippet_without_highlights_is_start_of_text(search_snippet):
    snippet = search_snippet(FILLER * 50, "NOT kite")
    assert snippet.text.startswith(FILLER)
    assert (len(snippet.text) < 250, snippet.spans) == (True, ())


def test_snippet_location_is_line_of_first_highlight(build, tmp_path):
    (tmp_path / "notes.txt").write_text((FILLER + "\n") * 99 + "a heron\n" + FILLER * 20)
    assert build(tmp_path / "notes.txt", themes=0, phrases=False).search("heron")[0].snippet.location == "line 100"


def test_highlights_respect_fields_and_extra_terms(build):
    record = {"title": "Kite and heron", "text": "heron pond " + FILLER * 20 + "kite", "tag": "kite pond"}
    reader = build([record], themes=0, phrases=False).reader
    query, document = prepare_query(reader, "kite title:heron tag:pond"), reader.read_document(0)
    title_spans, text_spans = find_highlights(query, 0, document)
    assert (slice_spans(document.title, title_spans), slice_spans(document.text, text_spans)) == (
        ["Kite", "heron"],
        ["kite"],
    )
    _, text_spans = find_highlights(prepare_query(reader, "zebra"), 0, document, reader.analyzer.hash_text("ponds"))
    assert slice_spans(document.text, text_spans) == ["pond"]


contexts = st.lists(
    st.sampled_from(["é", "x" * 400, "word " * 30, "図書" * 90, ". ", "\n\n", "🙂", "-" * 350, "İ "]), max_size=8
)


@settings(max_examples=50)
@given(contexts, contexts)
def test_snippet_is_short_substring_with_highlight(tmp_path_factory, before, after):
    text = "".join([*before, " heron ", *after])
    index = Index.build(tmp_path_factory.mktemp("snippet") / "index", [{"text": text}], themes=0, phrases=False)
    snippet = index.search("heron")[0].snippet
    assert slice_spans(snippet.text, snippet.spans) == ["heron"]
    assert snippet.text.strip("…") in text
    assert len(snippet.text) <= 300


@settings(max_examples=200)
@given(st.lists(st.integers(0, 2), max_size=12), st.lists(st.integers(0, 2), min_size=1, max_size=4), st.integers(1, 4))
def test_phrase_tokens_equal_brute_force_enumeration(terms, phrase, slop):
    expected = {
        position
        for positions in combinations(range(len(terms)), len(phrase))
        if [terms[position] for position in positions] == phrase
        and all(second - first <= slop for first, second in pairwise(positions))
        for position in positions
    }
    is_match = find_phrase_tokens(np.array(terms, np.uint64), np.array(phrase, np.uint64), slop)
    assert set(np.flatnonzero(is_match).tolist()) == expected
