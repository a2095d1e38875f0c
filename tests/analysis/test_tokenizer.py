"""The tokenizer against a regular expression, and normalization and stemming."""

import numpy as np
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from ir_engine import UsageError
from ir_engine.analysis import tokenizer
from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.normalization import normalize_text
from ir_engine.analysis.stopword_flag import is_stopword

UNSPACED = r"[[\p{L}\p{Nl}]&&[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"
LETTER = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
MARK = r"[\p{M}\xad]"
WORD = regex.compile(
    rf"(?:{UNSPACED}{MARK}*|{LETTER}(?:{LETTER}|{MARK})*)(?:(?<![0-9])\+\+)?",
    regex.V1,
)
TEXTS = st.text("abZ09 \n\t.,-_+'éßŁİ\u0301\xad図書のกัकि🙂ﬃΣ", max_size=60)


@given(TEXTS)
def test_spans_equal_a_regular_expression(text):
    spans = tokenizer.find_token_spans(text, split_compounds=False)
    assert spans.tolist() == [list(match.span()) for match in WORD.finditer(text)]


@given(TEXTS)
def test_splitting_compounds_keeps_every_character(text):
    parts, words = (
        [text[start:stop] for start, stop in tokenizer.find_token_spans(text, split)] for split in (True, False)
    )
    assert "".join(parts) == "".join(words)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("parseHTTPResponse getX isOK xAxis utf8Decode", "parse http response get x is ok x axis utf8 decode"),
        ("PhD pH mRNA kHz URLs 3D NASA Paris", "phd ph mrna khz urls 3d nasa paris"),
        ("größeÄndern получитьИмя", "grosse andern получить имя"),
        ("aspirin²³ ¹⁴C CO₂", "aspirin 23 14 c co2"),
    ],
)
def test_compounds_split_at_case_changes_and_superscripts(text, expected):
    assert tokenizer.tokenize_words(text) == expected.split()


@given(st.lists(TEXTS, min_size=1, max_size=5))
def test_documents_and_queries_get_the_same_words(documents):
    tokens = tokenizer.tokenize_documents(documents)
    words = [tokens.vocabulary.words[code >> 1] for code in tokens.codes]
    for index, text in enumerate(documents):
        expected = [normalize_text(text[start:stop]) for start, stop in tokenizer.find_token_spans(text)]
        assert words[tokens.offsets[index] : tokens.offsets[index + 1]] == tokenizer.tokenize_words(text) == expected
    assert len(set(tokens.vocabulary.words)) == len(tokens.vocabulary.words)


def test_a_vocabulary_may_overflow_the_initial_hash_table():
    words = [f"w{index}" for index in range(60_000)]
    tokens = tokenizer.tokenize_documents([" ".join(words)])
    assert [tokens.vocabulary.words[code >> 1] for code in tokens.codes] == words


@pytest.mark.parametrize(
    ("gap", "is_break"),
    [(" ", 0), ("  ", 0), ("-", 0), ("\r\n", 0), (". ", 1), (", ", 1), (" - ", 1), ("\n\n", 1), ("_", 1), ("\t", 1)],
)
def test_punctuation_sets_the_break_flag(gap, is_break):
    assert (tokenizer.tokenize_documents([f"one{gap}two"]).codes & 1).tolist() == [1, is_break]


def test_programming_language_names_keep_their_symbols():
    assert tokenizer.tokenize_words("C++ C# C, page#top 1++") == ["c++", "c#", "c", "page", "top", "1"]


def test_the_surface_form_has_the_most_frequent_accents():
    assert tokenizer.tokenize_documents(["Café café cafe"]).vocabulary.get_surface_form(0) == "café"


def test_a_stopword_never_shares_a_term_with_a_content_word():
    term_hashes = Analyzer().hash_text("will willing runs running")
    assert is_stopword(term_hashes).tolist() == [True, False, False, False]
    assert term_hashes[0] != term_hashes[1]
    assert term_hashes[2] == term_hashes[3]


def test_the_language_selects_the_stemmer_and_stopwords():
    term_hashes = Analyzer("DE").hash_text("für Häuser Haus")
    assert is_stopword(term_hashes)[0]
    assert term_hashes[1] == term_hashes[2]
    assert len(np.unique(Analyzer("none").hash_text("run runs"))) == 2
    with pytest.raises(UsageError, match="klingon"):
        Analyzer("klingon")
