"""Ranking behaviour in each mode, `similar` and `compare`."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ir_engine import Index, NotFoundError, UsageError
from ir_engine.lsa.model import get_model
from ir_engine.search.rerank.pipeline import KEYWORD_POOL_SIZE
from ir_engine.search.scoring import dense
from ir_engine.search.scoring.dense import find_nearest_documents
from ir_engine.terms.burstiness import compute_burstiness, compute_residual_idf
from ir_engine.vectors import ivf

MODES = ("hybrid", "keyword", "theme")
TOPICS = {
    "road": "engine wheel brake driver fuel tyre garage traffic",
    "food": "butter flour oven sugar dough yeast salt crust",
    "sea": "anchor mast harbour tide keel sailor rope deck",
}
WORDS = [*" ".join(TOPICS.values()).split(), "car", "the", "of", "unheard"]


def generate_records(count=240):
    """Five road documents have "car" and the others have "automobile"."""
    generator = random.Random(1)
    for number in range(count):
        topic = list(TOPICS)[number % 3]
        words = generator.choices([*TOPICS[topic].split(), "the"], k=generator.randint(6, 30))
        if topic == "road":
            words.insert(2, "car" if number < 15 else "automobile")
        title = " ".join(generator.sample(TOPICS[topic].split(), 2))
        yield {"id": f"d{number:03}", "title": title, "text": " ".join(words), "topic": topic, "shelf": number % 4}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    records = list(generate_records())
    index = Index.build(tmp_path_factory.mktemp("ranking") / "index", records[:220], themes=3, phrases=False)
    index.add(records[220:])
    index.delete(["d020", "d021"])
    return index


queries = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5).map(" ".join)


@settings(max_examples=60)
@given(queries, st.sampled_from(["", " shelf:1", " -rope"]), st.sampled_from(MODES), st.integers(1, 45))
def test_pages_are_slices_of_one_ordered_list(index, words, suffix, mode, k):
    all_hits = index.search(words + suffix, 1000, mode)
    assert len(set(all_hits.ids)) == len(all_hits) >= all_hits.total * (all_hits.mode != "theme")
    assert not {"d020", "d021"} & set(all_hits.ids)
    order = [(-score, id) for score, id in zip(all_hits.scores, all_hits.ids, strict=True)]
    assert order == sorted(order)
    for offset in range(0, min(len(all_hits) + 1, 4 * k), k):
        page = index.search(words + suffix, k, mode, offset=offset)
        assert (page.ids, page.scores) == (all_hits.ids[offset : offset + k], all_hits.scores[offset : offset + k])
        assert page.has_more == (offset + k < len(all_hits))


@settings(max_examples=40)
@given(queries, st.sampled_from(["", " shelf:1", " sail*", " oven^3"]), st.sampled_from(MODES))
def test_parts_are_labelled_and_sum_to_score_with_any_syntax(index, words, suffix, mode):
    """test_explanations.py checks the value of each part."""
    for hit in index.search(words + suffix, 60, mode)[::7]:
        explanation = hit.explain()
        assert sum(part.value for part in explanation.parts) == pytest.approx(hit.score, abs=1e-5)
        assert all(part.label for part in explanation.parts)


def test_theme_only_hits_follow_matches_and_have_linking_terms(index):
    hits = index.search("car", 20)
    assert [hit.by_theme for hit in hits] == [False] * 5 + [True] * 15
    assert {hit.fields["topic"] for hit in index.search("car", 100)} == {"road"}
    hit = hits[5]
    assert hit.linking and set(hit.linking) <= set(f"{hit.title} {hit.document.text}".split())
    assert {hit.snippet.text[start:stop] for start, stop in hit.snippet.spans} <= set(hit.linking)
    assert hit.find_highlights()[1]
    assert {part.kind for part in hit.explain().parts} == {"theme", "feedback"}


@pytest.mark.parametrize("mode", MODES)
def test_filters_apply_to_theme_only_hits(index, mode):
    for hits in (index.search("car shelf:1", 100, mode), index.search("car", 100, mode, where={"shelf": 1})):
        assert {hit.fields["shelf"] for hit in hits} == {1}


@pytest.mark.parametrize("mode", MODES)
@given(texts=st.lists(st.lists(st.sampled_from(WORDS[:12]), min_size=1, max_size=4), min_size=2, max_size=7))
@settings(max_examples=10)
def test_tiny_corpus_returns_no_unrelated_hit(build, mode, texts):
    index = build([" ".join(text) for text in texts] + ["blue heron", "heron pond"], phrases=False)
    hits = index.search(texts[0][0], 20, mode)
    assert "a" in hits.ids and not any("heron" in hit.document.text for hit in hits)


@pytest.mark.parametrize(
    ("query", "worse", "better"),
    [
        ("heat shield", "heat one two three four shield", "heat shield one two three four"),
        ("shield", "one two three four five shield", "shield one two three four five"),
        ("heat shield tile", "heat shield heat shield", "tile one two heat three shield"),
    ],
)
def test_proximity_position_and_coverage_raise_rank(build, query, worse, better):
    assert build([worse, better, "other words"], phrases=False).search(query).ids == ["b", "a"]


def test_exact_title_ranks_first(build):
    index = build(
        [
            {"id": "a", "title": "Heat shield tests", "text": "The heat shield held. A heat shield must."},
            {"id": "b", "title": "Heat shield", "text": "A layer that protects a capsule on its way down."},
            {"id": "c", "title": "Bread", "text": "Flour and water."},
        ]
    )
    assert index.search("heat shield").ids == ["b", "a"]


def test_copies_tie_and_are_ordered_by_id(build):
    copies = [{"id": f"c{number:02}", "text": "moss on stone by the river"} for number in range(50)]
    random.Random(0).shuffle(copies)
    hits = build([*copies, {"id": "z", "text": "fern river"}], phrases=False).search("moss river", 50)
    assert hits.ids == sorted(copy["id"] for copy in copies)
    assert len(set(hits.scores[:KEYWORD_POOL_SIZE])) == 1


def test_term_at_end_of_long_document_is_scored(build):
    index = build(["filler words go on " * 20_000 + "narwhal", "filler words", "other things"], phrases=False)
    (hit,) = index.search("narwhal")
    assert hit.id == "a" and "narwhal" in {part.label for part in hit.explain().parts}


def test_explanation_labels_use_query_spelling(build):
    index = build(["the heat shields held", "heat rises", "bread and butter"])
    labels = {(part.kind, part.label) for part in index.search("Heat shielding")[0].explain().parts}
    assert {("term", "heat"), ("term", "shielding"), ("phrase", "heat near shielding")} <= labels


def test_keyword_parts_equal_single_term_scores(build):
    index = build(["the heat shield heat", "heat rises", "bread and butter"], phrases=False)
    term_scores = {word: index.search(word, mode="keyword").scores[0] for word in ("the", "heat", "shield")}
    parts = index.search("the heat shield^2", mode="keyword")[0].explain().parts
    expected = {"the": 0.1 * term_scores["the"], "heat": term_scores["heat"], "shield": 2 * term_scores["shield"]}
    assert {part.label: part.value for part in parts} == pytest.approx(expected, rel=1e-5)


def test_burstiness_is_higher_for_recurring_terms():
    assert compute_residual_idf(632, 1000, 1000) == pytest.approx(0, abs=1e-3)
    assert compute_residual_idf(50, 200, 1_000_000) == pytest.approx(2, abs=1e-3)
    scattered, rare, bursty = compute_burstiness(np.array([500, 1, 500]), np.array([500, 9, 2000]), 1_000_000)
    assert 0 < scattered < rare < bursty


def test_ivf_recall_is_close_to_exhaustive_scan(build, monkeypatch):
    monkeypatch.setattr(ivf, "MIN_IVF_VECTORS", 100)
    reader = build(list(generate_records(600)), themes=12, phrases=False).reader
    assert len(get_model(reader).centroids) > 10
    doc_ids = reader.list_doc_ids()
    vectors = reader.read_vectors(doc_ids)
    recalled_count = 0
    for vector in vectors[:50]:
        nearest_ids, cosines = find_nearest_documents(reader, vector, 10, min_cosine=0.0, scan_budget=150)
        assert cosines == pytest.approx(reader.read_vectors(nearest_ids) @ vector, abs=1e-5)
        recalled_count += len(set(nearest_ids) & set(doc_ids[np.argsort(-vectors @ vector)[:10]]))
    assert recalled_count >= 0.95 * 500


def test_theme_mode_returns_keyword_matches_from_unscanned_cells(build, monkeypatch):
    monkeypatch.setattr(ivf, "MIN_IVF_VECTORS", 100)
    monkeypatch.setattr(dense, "MIN_IVF_VECTORS", 1)
    monkeypatch.setattr(dense, "_SCANNED_CELLS", 1)
    records = list(generate_records(600))
    index, query = build(records, themes=12, phrases=False), " ".join(records[0]["text"].split()[:3])
    results = index.search(query, 1000, "theme")
    assert set(results.ids) >= set(index.search(query, 1000, "keyword").ids)
    assert results.scores == sorted(results.scores, reverse=True)


@pytest.mark.parametrize("mode", MODES)
def test_similar_returns_same_topic_and_excludes_source_document(index, mode):
    hits = index.similar("d001", 50, mode)
    assert len(hits) == 50 and "d001" not in hits.ids and hits.total == 79
    assert {hit.fields["topic"] for hit in hits} == {"food"}
    assert index.similar("d001", 5, mode, offset=5).ids == hits.ids[5:10]
    assert sum(part.value for part in hits[0].explain().parts) == pytest.approx(hits[0].score, abs=1e-5)


def test_similar_ranks_copy_first_and_returns_no_unrelated_hit(build):
    index = build(["moss on a stone wall", "stone bridge", "moss on a stone wall", "blue heron", ""])
    assert index.similar("a").ids == ["c", "b"]
    assert index.similar("d").ids == index.similar("e").ids == []
    with pytest.raises(NotFoundError):
        index.similar("nobody")


def test_compare_relates_synonyms_by_theme(index):
    related, unrelated = index.compare("car", "automobile"), index.compare("car", "butter")
    assert related.similarity > 0.9 and unrelated.similarity < 0.1
    assert (related.shared, related.term_similarity) == ((), 0)
    assert [(link.first, link.second) for link in related.linking] == [("car", "automobile")]
    assert related.themes[0].first > 0.9 and related.themes[0].second > 0.9 and related.themes[0].label
    assert index.compare("The Engines and oven", "an engine").shared == ("engines",)


@settings(max_examples=30)
@given(queries, queries)
def test_similarity_is_symmetric_and_bounded(index, first, second):
    similarity = index.compare(first, second).similarity
    assert 0 <= similarity <= 1
    assert similarity == pytest.approx(index.compare(second, first).similarity, abs=1e-5)


def test_compare_takes_documents_and_never_an_id(index):
    document = index.get("d001")
    assert index.compare(document, document).similarity == 1
    assert index.compare("butter dough", document).similarity > 0.9
    assert index.compare("d001", document).similarity == index.compare("", document).similarity == 0
    with pytest.raises(UsageError, match=r"index\.get"):
        index.compare(7, "butter")


@pytest.mark.parametrize("mode", MODES)
def test_edge_case_queries_and_emptied_index(build, mode):
    index = build(["elm", "elm oak", "oak of old", "?!"], phrases=False)
    index.add([{"id": "new", "text": "wombat"}])
    for query, ids in {"elm OR NOT oak": "a b d new", "NOT oak": "a d new", "of": "c", "wombat": "new", "": ""}.items():
        hits = index.search(query, mode=mode)
        assert sorted(hits.ids) == ids.split()
        for hit in hits:
            assert sum(part.value for part in hit.explain().parts) == pytest.approx(hit.score, abs=1e-5)
    assert "new" in index.search("wombat elm", mode=mode).ids
    index.delete(["a", "b", "c", "d", "new"])
    assert index.search("elm").ids == []


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
def test_rare_split_of_frequent_word_matches_but_ranks_last(tmp_path, mode):
    records = [{"id": f"d{number:03}", "text": "circuit " + "board " * (number % 7)} for number in range(120)]
    index = Index.build(tmp_path / "index", [*records, {"id": "split", "text": "ciRcuit"}], themes=2, phrases=False)
    first_page, all_hits = index.search("circuit", 10, mode), index.search("circuit", 200, mode)
    assert first_page.total == len(all_hits) == 121 and all_hits.ids[-1] == "split"
    assert first_page.ids == all_hits.ids[:10] and first_page.scores == pytest.approx(all_hits.scores[:10])
    assert index.search_many(["circuit"], 200, mode)[0].ids == all_hits.ids
