"""The TF-IDF matrix, its SVD, and search over small corpora in every mode."""

import math
import os
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from ir_engine.lsa.model import compute_document_rows, get_model
from ir_engine.lsa.svd import compute_truncated_svd
from ir_engine.lsa.tfidf import SparseRows
from ir_engine.util.executor import start_executor

MODES = ["keyword", "hybrid", "theme"]


def compute_svd(matrix, rank, block_count=3):
    parts = [sparse.csr_array(part.astype(np.float32)) for part in np.array_split(matrix, block_count)]
    rows = list(map(SparseRows.from_csr, parts))
    with start_executor() as executor:
        return compute_truncated_svd(rows, [part.nnz for part in parts], matrix.shape[1], rank, executor)


def test_randomized_svd_approximates_the_exact_svd():
    rng = np.random.default_rng(0)
    matrix = (rng.random((900, 400)) < 0.5 / np.arange(1, 401) ** 0.6) * rng.random((900, 400))
    vectors, values = compute_svd(matrix, 20)
    expected_values = np.linalg.svd(matrix, compute_uv=False)[:20]
    assert vectors.T @ vectors == pytest.approx(np.eye(20), abs=1e-4)
    assert values == pytest.approx(expected_values, rel=0.01)
    assert np.square(matrix @ vectors).sum() > 0.999 * np.square(expected_values).sum()


@pytest.mark.parametrize("rank", [1, 3, 30])
def test_svd_stops_at_the_rank_of_the_matrix(rank):
    rng = np.random.default_rng(rank)
    matrix = rng.normal(size=(60, rank)) @ rng.normal(size=(rank, 200))
    vectors, values = compute_svd(matrix, 128)
    assert values == pytest.approx(np.linalg.svd(matrix, compute_uv=False)[:rank], rel=1e-3)
    assert matrix @ vectors @ vectors.T == pytest.approx(matrix, abs=1e-2)


def test_rows_are_log_tf_times_idf_over_words_and_phrases(build):
    rng = random.Random(0)
    fillers = ["moss", "fern", "rock", "lake", "cliff", "sand"]
    texts = [f"We drank green tea. {'. '.join(rng.choices(fillers, k=4))}. Not green, tea." for _ in range(30)]
    texts += [". ".join(rng.choices(fillers, k=9)) for _ in range(60)]
    index = build(texts)
    assert [phrase.text for phrase in index.phrases()] == ["green tea"]
    counts = [Counter(text.lower().replace(".", "").replace(",", "").split()) for text in texts]
    for count in counts[:30]:
        del count["we"], count["not"]
        count["green tea"] = 1
    doc_freqs = Counter(term for count in counts for term in count)
    names = get_model(index.reader).column_names
    assert sorted(names) == sorted(doc_freqs)
    idf = [math.log(91 / (doc_freqs[name] + 0.5)) for name in names]
    expected = np.log1p([[count[name] for name in names] for count in counts]) * idf
    rows = compute_document_rows(index.reader, np.arange(90)[::-1]).to_csr(len(names)).toarray()[::-1]
    assert rows == pytest.approx(expected / np.linalg.norm(expected, axis=1, keepdims=True), abs=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_results_exclude_unrelated_documents(build, mode):
    index = build(["red kite", "blue heron"])
    assert index.search("kite", mode=mode).ids == ["a"]
    assert index.search("zebra", mode=mode).ids == []


@pytest.mark.parametrize("mode", MODES)
def test_a_word_in_every_document_still_scores(build, mode):
    index = build(["moss stone", "fern stone"])
    results = index.search("stone", mode=mode)
    assert sorted(results.ids) == ["a", "b"]
    assert min(results.scores) > 0
    assert index.search("moss stone", mode=mode).ids[0] == "a"


@pytest.mark.parametrize("mode", MODES)
def test_empty_documents_shift_no_ids(build, mode):
    results = build(["", "  ", "?!", "kite"]).search("kite", mode=mode)
    assert results.ids == ["d"]
    assert math.isfinite(results.scores[0])


@pytest.mark.parametrize(("texts", "themes"), [(["red kite"], 1), (["red kite"] * 5, 1), (["the", "?"], 0)])
def test_theme_count_is_limited_by_matrix_rank(build, texts, themes):
    index = build(texts)
    assert index.info().themes == themes
    assert index.search(texts[0]).ids[0] == "a"


@pytest.mark.parametrize("mode", MODES)
def test_filter_applies_before_top_k_selection(build, mode):
    records = [{"id": number, "text": "kite kite kite", "shelf": "x"} for number in range(200)]
    index = build([*records, {"id": "far", "text": "a kite among many other birds", "shelf": "y"}])
    assert index.search("kite shelf:y", 3, mode).ids == ["far"]


def test_builds_do_not_depend_on_the_hash_seed(tmp_path):
    program = """
import random, sys
from ir_engine import Index
from ir_engine.lsa.model import get_model
rng = random.Random(0)
words = [a + b for a in ("ka", "lo", "mi", "nu", "po") for b in ("rak", "lit", "mon", "dur", "fen", "zab")]
records = [{"text": " ".join(rng.sample(words, 6)), "tag": rng.choice(words)} for _ in range(80)]
index = Index.build(sys.argv[1], records, themes=8, phrases=False)
results = index.search("karak lolit")
print(get_model(index.reader).term_vectors.tolist())
print([theme.label for theme in index.themes()], results.ids, results.scores)
"""
    outputs = [
        subprocess.check_output(
            [sys.executable, "-c", program, tmp_path / seed], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    ]
    assert outputs[0] == outputs[1]
