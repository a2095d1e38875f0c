"""Ranking long documents by their passages, headings and definitions."""

import math
import random

import numpy as np
import pytest

from ir_engine import Index
from ir_engine.search.matching.prepared_query import prepare_query
from ir_engine.search.rerank.parameters import DEFAULT_PARAMETERS
from ir_engine.search.rerank.passage_selection import estimate_passage_scores, find_best_passage
from ir_engine.search.rerank.query_terms import UNIT_WEIGHT, weigh_query
from ir_engine.search.scoring.bm25 import TERM_HASH

FILLER_WORDS = [f"{first}{vowel}{last}" for first in "bdgklmnprt" for vowel in "aiou" for last in "bgkpx"]


def make_filler(seed, word_count):
    generator = random.Random(seed)
    sentences = (" ".join(generator.choices(FILLER_WORDS, k=10)).capitalize() + "." for _ in range(word_count // 10))
    return " ".join(sentences)


def build_files(tmp_path, texts):
    (tmp_path / "docs").mkdir()
    for name, text in texts.items():
        (tmp_path / "docs" / name).write_text(text)
    return Index.build(tmp_path / "index", tmp_path / "docs", themes=8, phrases=False)


@pytest.mark.parametrize("preceding_count", [0, 2000, 40_000])
def test_book_with_matching_passage_outranks_many_partial_matches(tmp_path, preceding_count):
    book = f"{make_filler(0, preceding_count)} The otter builds a holt. {make_filler(1, 40_000 - preceding_count)}"
    notes = [{"id": f"n{n}", "text": f"{make_filler(n, 40)} {('otter', 'holt')[n % 2]}"} for n in range(80)]
    index = Index.build(tmp_path / "index", [{"id": "book", "text": book}, *notes], themes=8, phrases=False)
    assert "book" not in index.search("otter holt", 32, "keyword").ids
    assert index.search("otter holt").ids[0] == "book"


def test_words_in_one_passage_outrank_words_pages_apart(tmp_path):
    filler = [make_filler(seed, 1500) for seed in range(3)]
    records = [
        {"id": "apart", "text": f"{filler[0]} Otter otter. {filler[1]} Holt holt. {filler[2]}"},
        {"id": "together", "text": f"{filler[0]} {filler[1]} Holt of an otter. {filler[2]}"},
    ]
    index = Index.build(tmp_path / "index", records, themes=8, phrases=False)
    assert index.search("otter holt", mode="keyword").ids == ["apart", "together"]
    assert index.search("otter holt").ids == ["together", "apart"]
    assert index.search("otter AND holt").total == 2


def test_heading_counts_for_text_beneath_it_and_explanation_names_passage(tmp_path):
    sections = [
        f"## {name}\n\n{make_filler(seed, 400)}\n\nIts diet varies.\n\n{make_filler(seed + 5, 300)}"
        for seed, name in enumerate(["Badger", "Otter", "Stoat"])
    ]
    index = build_files(tmp_path, {"guide.md": "# Mustelids\n\n" + "\n\n".join(sections)})
    hit = index.search("otter diet")[0]
    query = prepare_query(index.reader, "otter diet")
    passage = index.reader.read_excerpt(0, find_best_passage(query, 0)).document
    assert "diet" in passage.text and "Otter" not in passage.text
    assert "Mustelids › Otter, line " in hit.explain().passage
    assert hit.explain().passage in str(hit.explain())
    assert not any("best matches" in part.label for part in hit.explain().parts)


@pytest.mark.parametrize("filler_count", [20, 2000])
def test_definition_outranks_uses(tmp_path, filler_count):
    comment = "\n\n".join(f"# {make_filler(seed, 20)}" for seed in range(filler_count // 20))
    uses = {f"use{n}.py": f"from a import resample\n\n{comment}\n\nprint(resample(resample({n})))\n" for n in range(40)}
    index = build_files(tmp_path, {"a.py": f"{comment}\n\ndef resample(values):\n    return values\n", **uses})
    assert index.search("resample", mode="keyword").ids[0] != "docs/a.py"
    assert index.search("resample").ids[0] == "docs/a.py"


@pytest.fixture(scope="module")
def long_index(tmp_path_factory):
    records = [{"id": f"d{seed}", "text": make_filler(seed, 50 + 130 * seed)} for seed in range(50)]
    index = Index.build(tmp_path_factory.mktemp("long") / "index", records[:40], themes=8, phrases=False)
    index.add(records[40:])
    return index


def list_passage_words(reader, doc_id):
    segment, local_doc_id = reader.locate_doc(doc_id)
    excerpts = {id: reader.read_excerpt(doc_id, id) for id in segment.get_passage_ids(local_doc_id) or [-1]}
    return {id: excerpt.document.text.lower().replace(".", "").split() for id, excerpt in excerpts.items()}


def test_term_weights_follow_passage_frequencies(long_index):
    reader, words = long_index.reader, ["bab", "kox", "tup"]
    units = [unit for doc_id in reader.list_doc_ids().tolist() for unit in list_passage_words(reader, doc_id).values()]
    unit_freqs = [sum(word in unit for unit in units) for word in words]
    expected = np.array([math.log(1 + (len(units) - freq + 0.5) / (freq + 0.5)) for freq in unit_freqs])
    query = prepare_query(reader, " ".join(words))
    terms = weigh_query(query, DEFAULT_PARAMETERS._replace(burstiness_exponent=0.0))
    assert np.array_equal(terms.terms[:, TERM_HASH].astype(np.uint64), query.term_hashes)
    assert terms.weights[UNIT_WEIGHT] == pytest.approx(expected / expected.sum())


def test_first_stage_scores_equal_plain_bm25(long_index):
    reader, words = long_index.reader, ["bab", "kox"]
    query, odds = prepare_query(reader, " ".join(words)), 1.2 * (2 / 8) ** 0.3
    weights, b = weigh_query(query).weights[UNIT_WEIGHT], odds / (1 + odds)
    for doc_id in reader.list_doc_ids()[2:].tolist():
        expected = []
        for unit in list_passage_words(reader, doc_id).values():
            length_norm = 1.2 * (1 - b + b * len(unit) / reader.average_unit_length)
            expected.append(weights @ [unit.count(word) / (unit.count(word) + length_norm) for word in words])
        assert estimate_passage_scores(query, doc_id) == pytest.approx(expected)


@pytest.mark.parametrize("mode", ["hybrid", "theme"])
@pytest.mark.parametrize("query", ["bab kox tup", '"bab kox" OR tup', "bab -kox", "ba*"])
def test_pages_of_long_documents_are_slices_and_parts_add_up(long_index, mode, query):
    hits = long_index.search(query, 100, mode)
    assert len(set(hits.ids)) == len(hits) and hits.scores == sorted(hits.scores, reverse=True)
    assert [id for offset in range(0, 56, 7) for id in long_index.search(query, 7, mode, offset=offset).ids] == hits.ids
    for hit in hits:
        assert sum(part.value for part in hit.explain().parts) == pytest.approx(hit.score, abs=1e-6)


def test_section_continues_after_admonition(tmp_path):
    page = '<h1>Guide</h1><h2>Options</h2><div class="tip"><h3>Tip</h3><p>Rest.</p></div><p>The otter option.</p>'
    assert build_files(tmp_path, {"guide.html": page}).search("otter")[0].heading == "Guide › Options"
