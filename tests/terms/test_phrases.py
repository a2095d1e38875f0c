"""Collocations: scores, counting and filtering."""

import math
import os
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from ir_engine import IREngineError
from ir_engine.analysis.normalization import normalize_text
from ir_engine.indexing.writer import IndexWriter
from ir_engine.terms import candidates, extraction
from ir_engine.terms.association import likelihoods, llr, pmi
from ir_engine.terms.contexts import read_contexts
from ir_engine.terms.examples import find_examples
from ir_engine.terms.scan import combine_hash_arrays
from ir_engine.terms.tagger import load_tagger
from ir_engine.util.executor import start_executor

CITIES = ["Ghent", "Lima", "Oslo", "Perth", "Quito", "Turin"]
SENTENCES = [
    f"In {city} the heat shield was tested. They saw a red kite over {city}. We quickly agreed to it. "
    f"Nobody doubts the speed of light, said {city}."
    for city in CITIES
]


@pytest.fixture
def require_tagger():
    """Skip without the English model, which needs a download. In CI, fail instead."""
    if isinstance(warning := load_tagger("english", None), str):
        (pytest.fail if "CI" in os.environ else pytest.skip)(warning)


@pytest.fixture
def disable_tagger(monkeypatch):
    monkeypatch.setattr(extraction, "load_tagger", lambda language, model: "No tagger.")


def get_phrases(index):
    return {phrase.text: phrase for phrase in index.phrases(None)}


def test_known_values_from_manning_and_schuetze():
    new_companies = (8, 15_828, 4_675, 14_307_676)
    assert pmi(*new_companies) == pytest.approx(0.63, abs=0.005)
    assert llr(*new_companies) == pytest.approx(1.33, abs=0.005)
    assert likelihoods(*new_companies) == pytest.approx((0.00042, 0.00081), abs=0.00001)
    assert likelihoods(1, 1_979, 584, 1_788_460) == pytest.approx((0.0056, 0.0061), abs=0.00005)


@given(st.lists(st.integers(1, 10**7), min_size=4, max_size=4))
def test_llr_is_the_g_statistic_of_the_contingency_table(cells):
    both, first_only, second_only, _ = cells
    table = np.reshape(cells, (2, 2))
    expected = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    result = llr(both, both + first_only, both + second_only, sum(cells))
    assert result == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("counts", [(7, 8, 8, 8), (3, 3, 3, 6), (5, 6, 6, 7), (1, 1, 1, 2)])
def test_scores_are_finite_at_the_edges(counts):
    assert np.isfinite([llr(*counts), pmi(*counts), *likelihoods(*counts)]).all()


def count_reference_candidates(texts, analyzer, min_count):
    """Return each candidate's count, LLR and PMI by its hash, for texts of words, spaces and full stops."""
    counts = Counter()
    for sentence in ".".join(texts).split("."):
        stems = analyzer.stem_words(sentence.split())
        counts.update(tuple(stems[start : start + n]) for n in (1, 2, 3) for start in range(len(stems) - n + 1))
    total = sum(count for words, count in counts.items() if len(words) == 1)
    result = {}
    for words, count in counts.items():
        ends_are_content = not {words[0], words[-1]} & analyzer.stopwords
        if count >= min_count and len(words) > 1 and ends_are_content and words[1:-1] in ((), ("of",)):
            splits = [
                (count, counts[words[:split_index]], counts[words[split_index:]], total)
                for split_index in range(1, len(words))
            ]
            bits = min(pmi(*split) for split in splits)
            if bits > 0:
                phrase_hash = int(combine_hash_arrays(*analyzer.hash_words(list(words))[:, None])[0])
                result[phrase_hash] = pytest.approx((count, min(llr(*split) for split in splits), bits))
    return result


def find_indexed_candidates(index):
    reader = index.reader
    with start_executor() as executor:
        result = candidates.find_candidates(reader.segments, extraction.get_connector_hashes(reader.analyzer), executor)
    assert (np.diff(result.llr) <= 0).all()
    return dict(zip(result.hashes.tolist(), zip(result.counts, result.llr, result.pmi, strict=True), strict=True))


FRAGMENTS = ["oak", "oaks", "elm", "fern", "of", "the", ".", "oak of elm", "fern moss"]


@settings(max_examples=40)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map(" ".join), min_size=1, max_size=8))
def test_counts_and_scores_equal_the_reference(build, texts):
    index = build(texts, themes=0, phrases=False)
    assert find_indexed_candidates(index) == count_reference_candidates(
        texts, index.reader.analyzer, candidates.MIN_COUNT
    )


def generate_zipf_texts(count):
    rng = random.Random(1)
    words = [f"w{rank}" for rank in range(300)]
    weights = [1 / rank for rank in range(1, 301)]
    return [" ".join(rng.choices(words, weights, k=40)) for _ in range(count)]


def test_a_raised_min_count_keeps_exact_counts_of_everything_above_it(build, monkeypatch):
    monkeypatch.setattr(candidates, "MAX_FREQUENT_COUNTERS", 200)
    texts = generate_zipf_texts(400)
    index = build(texts, themes=0, phrases=False)
    result = find_indexed_candidates(index)
    min_count = min(count for count, _, _ in result.values())
    assert min_count > candidates.MIN_COUNT
    assert result == count_reference_candidates(texts, index.reader.analyzer, min_count)


def test_phrases_do_not_depend_on_segments_order_or_deleted_documents(build, monkeypatch, require_tagger):
    monkeypatch.setattr(candidates, "MAX_FREQUENT_COUNTERS", 300)
    records = [{"id": f"d{n}", "text": text} for n, text in enumerate(generate_zipf_texts(200) + SENTENCES * 3)]
    expected = build(records, themes=0).phrases(None)
    monkeypatch.setattr(IndexWriter, "batch_bytes", 1000)
    index = build([*records[::-1], {"id": "gone", "text": "A heat shield. " * 9}], themes=0)
    index.delete("gone")
    assert len(index.reader.segments) > 5
    with start_executor() as executor:
        assert extraction.find_phrases(index.reader, executor) == expected
    assert len(expected) > 3


UNUSUAL_WORDS = ["C++", "Łódź", "İz", "eﬃ", "図書", "किताब", "co\u00adop", "don't", "🙂", "\n", "oak of elm", "e-mail"]
UNUSUAL_TEXT = st.lists(st.sampled_from(UNUSUAL_WORDS) | st.text(max_size=3), max_size=12).map(" ".join)


@settings(max_examples=30)
@given(UNUSUAL_TEXT, UNUSUAL_TEXT)
def test_each_context_contains_its_candidate(build, title, text):
    rows = [{"id": n, "note": "oak " * n, "title": title, "text": f"{text}. Red Kite"} for n in range(3)]
    reader = build(rows, themes=0, phrases=False).reader
    connector_hashes = extraction.get_connector_hashes(reader.analyzer)
    with start_executor() as executor:
        candidate_hashes = candidates.find_candidates(reader.segments, connector_hashes, executor).hashes
        examples = find_examples(reader.segments, candidate_hashes, connector_hashes, executor)
    assert ("red", "kite") in [example.words for example in examples]
    for example, contexts in zip(examples, read_contexts(reader, examples), strict=True):
        actual_words = [list(map(normalize_text, context.tokens[context.start : context.stop])) for context in contexts]
        assert actual_words == [list(map(normalize_text, example.words))] * 3


def test_only_the_three_patterns_are_kept(build, require_tagger):
    result = {text: (phrase.pattern, phrase.count) for text, phrase in get_phrases(build(SENTENCES)).items()}
    assert result == {"heat shield": ("N N", 6), "red kite": ("A N", 6), "speed of light": ("N P N", 6)}


def test_proper_nouns_count_as_nouns_and_upper_case_does_not_imply_one(build, require_tagger):
    result = get_phrases(build([f"We met Ada Lovelace in {city}. AND WE QUICKLY AGREED TO IT" for city in CITIES]))
    assert {text: phrase.pattern for text, phrase in result.items()} == {"ada lovelace": "N N"}


def test_without_a_tagger_only_stopwords_are_filtered(build, disable_tagger):
    result = get_phrases(build(SENTENCES))
    assert set(result) == {"heat shield", "red kite", "speed of light", "quickly agreed", "nobody doubts"}
    assert {phrase.pattern for phrase in result.values()} == {"untagged"}


def test_the_text_is_the_most_frequent_spelling_and_the_count_covers_all(build, disable_tagger):
    index = build(["the Crème Batteries"] * 3 + ["a creme battery, then"] * 2)
    assert [(phrase.text, phrase.count) for phrase in index.phrases()] == [("crème batteries", 5)]


def test_numbers_and_parts_of_compounds_are_excluded(build, disable_tagger):
    texts = [f"An x-ray tube of {city}, see table 12, set_retry_limit, a glass plate" for city in CITIES]
    assert set(get_phrases(build(texts))) == {"see table", "glass plate"}


def test_scripts_without_spaces_are_written_without_them_and_not_tagged(build, require_tagger):
    index = build([f"{city} の、図書。" for city in CITIES])
    assert [(phrase.text, phrase.pattern) for phrase in index.phrases()] == [("図書", "untagged")]


def test_no_phrase_crosses_a_sentence_or_document_end(build, disable_tagger):
    result = get_phrases(build(["Lamps need oil. Barrels hold rain"] * 20))
    assert set(result) == {"lamps need", "need oil", "barrels hold", "hold rain"}


def test_phrases_come_from_the_title_and_text_but_never_span_them(build, disable_tagger):
    records = [{"id": n, "title": "Olive press", "text": "stone wheel", "maker": "Acme Works"} for n in range(9)]
    assert set(get_phrases(build(records))) == {"olive press", "stone wheel"}


@pytest.mark.parametrize("texts", [["ha " * 8], ["ha"] * 8, ["ha " * 8, "so it is, " * 9], ["", "?!", "kite"]])
def test_degenerate_texts_give_finite_scores_or_no_phrases(build, disable_tagger, texts):
    assert all(math.isfinite(phrase.llr + phrase.pmi) for phrase in build(texts).phrases())


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
def test_a_word_is_found_inside_a_phrase(build, disable_tagger, mode):
    index = build(["green tea time", "green tea cup", "hot green tea"])
    assert list(get_phrases(index)) == ["green tea"]
    assert sorted(index.search("tea", mode=mode).ids) == ["a", "b", "c"]


def test_sorting_by_each_score(build, disable_tagger):
    texts = ["oak tree"] * 30 + ["oak, tree"] * 40 + ["elm bark"] * 20 + ["yew sap"] * 3 + ["it is so"] * 50
    index = build(texts)
    best = {score_name: index.phrases(1, score_name)[0].text for score_name in ("count", "llr", "pmi")}
    assert best == {"count": "oak tree", "llr": "elm bark", "pmi": "yew sap"}
    assert list(index.phrases()[0].to_dict()) == ["text", "count", "pattern", "llr", "pmi"]
    with pytest.raises(IREngineError, match="llr, pmi, count"):
        index.phrases(sort="length")


def test_spacy_is_not_imported_without_a_candidate(tmp_path):
    script = (
        "import sys; from ir_engine import Index\n"
        "index = Index.build(sys.argv[1], [{'text': 'red kite'}, {'text': 'blue heron'}], themes=0)\n"
        "print(index.phrases(), 'spacy' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "index"], text=True)
    assert output == "[] False\n"
