"""Hybrid ranking with an embedding model. The model here maps each synonym set to one axis."""

import numpy as np
import pytest

from ir_engine import Index

SYNONYMS = [("car", "automobile"), ("bread", "loaf"), ("boat", "vessel"), ("otter", "lutra")]
FILLER = "The committee met again and agreed on the agenda. "


def embed_synonyms(texts):
    return np.array([[*(sum(map(text.lower().count, words)) for words in SYNONYMS), 0.01] for text in texts])


@pytest.fixture(scope="module", params=[0, 4], ids=["no themes", "themes"])
def index(tmp_path_factory, request):
    records = [
        {"id": f"{word}{number}", "text": f"A {word} of model {number}.", "year": 2000 + number}
        for word in ("car", "bread", "boat")
        for number in range(50)
    ]
    records.append({"id": "book", "text": f"{FILLER * 100}An otter swims here. {FILLER * 100}", "year": 1999})
    path = tmp_path_factory.mktemp("embedding_ranking") / "index"
    return Index.build(path, records, themes=request.param, phrases=False, embedding_model=embed_synonyms)


def test_unknown_synonym_finds_documents_and_is_explained(index):
    results = index.search("automobile", 100)
    assert results.mode == "hybrid" and results.total == 0
    assert len(results) and all(id.startswith("car") for id in results.ids)
    parts = results[0].explain().parts
    assert parts[0].kind == "embedding" and sum(part.value for part in parts) == pytest.approx(results[0].score)
    assert results[0].to_dict()["by_theme"]


def test_embedding_selects_passage_of_long_document(index):
    assert "An otter swims" in index.search("lutra")[0].passages()[0].text
    assert "An otter swims" in index.retrieve("lutra", k=1)[0].text


def test_embedding_reorders_keyword_matches_but_not_keyword_mode(index):
    assert all(id.startswith("boat") for id in index.search("vessel model").ids)
    assert index.search("vessel model", mode="keyword").ids == index.search("model", mode="keyword").ids


def test_filters_and_exclusions_apply_to_embedding_hits(index):
    assert all(2010 <= hit.fields["year"] < 2020 for hit in index.search("automobile year:[2010 TO 2019]", 100))
    assert not any(id.startswith("car") for id in index.search("automobile loaf -car", 100).ids)


def test_pages_are_slices_of_one_list(index):
    pages = [index.search("vessel model", 7, offset=offset).ids for offset in range(0, 154, 7)]
    assert [id for page in pages for id in page] == index.search("vessel model", 154).ids


def test_similar_uses_stored_embedding(index):
    reopened = Index.open(index.path)
    assert any(part.kind == "embedding" for part in reopened.similar("car3")[0].explain().parts)


def test_missing_model_is_reported_and_search_goes_on(index):
    results = Index.open(index.path).search("boat")
    assert "without embeddings" in results.note and results.ids[0].startswith("boat")
