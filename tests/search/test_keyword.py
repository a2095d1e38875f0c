"""Keyword ranking against exhaustive BM25."""

import math
import random
from collections import Counter

import pytest

from ir_engine import Index, UsageError
from ir_engine.indexing.writer import IndexWriter

WORDS = ["the", "of", *(f"w{number}x" for number in range(300))]
ZIPF_WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]


def compute_exhaustive_bm25(texts, query):
    term_freqs = {id: Counter(text.split()) for id, text in texts.items()}
    average_length = sum(count.total() for count in term_freqs.values()) / len(term_freqs)
    content_words = set(query.split()) - {"the", "of"}
    scores = Counter()
    for word in query.split():
        matching_ids = [id for id, count in term_freqs.items() if word in count]
        weight = math.log(1 + (len(term_freqs) - len(matching_ids) + 0.5) / (len(matching_ids) + 0.5))
        weight *= 0.1 if content_words and word not in content_words else 1
        for id in matching_ids:
            if not content_words or content_words & term_freqs[id].keys():
                term_freq = term_freqs[id][word]
                scores[id] += (
                    weight
                    * term_freq
                    * 2.2
                    / (term_freq + 1.2 * (0.25 + 0.75 * term_freqs[id].total() / average_length))
                )
    return scores


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Several segments, with deletions, ties, and term frequencies that overflow a byte."""
    rng = random.Random(0)
    texts = {
        f"d{rng.random()}": " ".join(rng.choices(WORDS, ZIPF_WEIGHTS, k=rng.choice([2, 2, 5, 20, 60, 60])))
        for _ in range(3000)
    }
    texts |= {f"long{size}": " ".join(rng.choices(WORDS, ZIPF_WEIGHTS, k=size)) for size in (900, 4000, 9000)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(IndexWriter, "batch_bytes", 100_000)
        records = [{"id": id, "text": text} for id, text in texts.items()]
        index = Index.build(tmp_path_factory.mktemp("keyword"), records, themes=0, phrases=False)
        deleted_ids = rng.sample(sorted(texts)[:3000], 200)
        index.delete(deleted_ids)
    assert index.info().segments > 2
    assert index.info().deleted == 200
    return index, {id: text for id, text in texts.items() if id not in deleted_ids}


def generate_queries(count):
    rng = random.Random(1)
    return [
        " ".join(rng.choices(WORDS, [weight**0.6 for weight in ZIPF_WEIGHTS], k=rng.choice([1, 2, 4, 10])))
        for _ in range(count)
    ]


@pytest.mark.parametrize("k", [1, 10, 2000])
def test_top_k_equals_exhaustive_bm25(corpus, k):
    index, texts = corpus
    for query in ["the", "of the", *generate_queries(40)]:
        expected = compute_exhaustive_bm25(texts, query)
        results = index.search(query, k, "keyword")
        assert results.scores == pytest.approx(sorted(expected.values(), reverse=True)[:k], rel=1e-5)
        assert results.scores == pytest.approx([expected[id] for id in results.ids], rel=1e-5)
        assert results.total == len(expected)
        assert results.has_more == (len(expected) > k)


def test_maxscore_pruning_keeps_order_and_ties_break_by_id(corpus):
    index, _ = corpus
    for query in generate_queries(300):
        all_hits = index.search(query, 10**9, "keyword")
        ranked = list(zip(all_hits.ids, all_hits.scores, strict=True))
        assert ranked == sorted(ranked, key=lambda hit: (-hit[1], hit[0]))
        page = index.search(query, 5, "keyword", offset=3)
        assert list(zip(page.ids, page.scores, strict=True)) == ranked[3:8]


def test_search_many_equals_search(corpus):
    index, _ = corpus
    queries = [*generate_queries(200), "", "?!", "w3x -w4x", '"w1x w2x"', "crème w5x", "one\nw7x"]
    for query, results in zip(queries, index.search_many(queries, 7), strict=True):
        expected = index.search(query, 7)
        assert (results.query, results.ids, results.scores) == (query, expected.ids, expected.scores)
        assert (results.total, results.has_more) == (expected.total, expected.has_more)


def test_documents_beyond_segment_capacity_are_searchable(build):
    index = build([{"id": number, "text": f"n{number} kite"} for number in range(70_000)], themes=0, phrases=False)
    assert [index.search(f"n{number}").ids for number in (0, 69_999)] == [["0"], ["69999"]]
    assert index.search("kite").total == 70_000


@pytest.mark.parametrize("arguments", [{"k": -1}, {"k": 1.5}, {"offset": -1}, {"mode": "fuzzy"}, {"mode": "theme"}])
def test_invalid_arguments_raise_usage_error(corpus, arguments):
    with pytest.raises(UsageError):
        corpus[0].search("w1x", **arguments)
