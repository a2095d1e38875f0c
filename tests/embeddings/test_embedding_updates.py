"""Storing embeddings through builds, updates, merges and refits, with a callable as the model."""

import json
import logging
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from embedding_helpers import KEYWORD_ONLY, CountingModel, assert_vectors_match, make_records, read_embeddings

from ir_engine import DamagedIndexError, Index, UsageError, Watcher, embeddings, evaluate
from ir_engine.indexing import embedding
from ir_engine.store.commit import commit_manifest
from ir_engine.vectors import ivf
from ir_engine.vectors.kmeans import assign_centroids


@pytest.fixture
def model():
    return CountingModel()


def make_manual(edited_section=None):
    sections = (
        f"## Part {number}\n\n" + f"The topic {number} is {'new' if number == edited_section else 'old'} here. " * 25
        for number in range(20)
    )
    return "# Manual\n\n" + "\n\n".join(sections)


def test_an_edited_or_renamed_file_keeps_its_unchanged_passages(build, model, tmp_path):
    (directory := tmp_path / "notes").mkdir()
    (directory / "manual.md").write_text(make_manual())
    index = build(directory, embedding_model=model, **KEYWORD_ONLY)
    assert len(model.texts) == index.reader.unit_count == 20
    assert model.texts[3].startswith("Manual\nPart 3\n")
    assert not read_embeddings(index.reader.segments[0])[0].any()  # The long document's own row.

    model.texts.clear()
    (directory / "manual.md").write_text(make_manual(edited_section=7))
    index.update(directory)
    (directory / "manual.md").rename(directory / "guide.md")
    index.sync()
    assert ["topic 7 is new" in text for text in model.texts] == [True]
    assert_vectors_match(index, model.compute_vectors)


def test_merges_refits_and_rebuilds_embed_nothing_twice(build, model):
    index = build(make_records(range(20)), embedding_model=model, themes=4, phrases=False)
    original = read_embeddings(index.reader.segments[0])[5]
    for number in range(20, 32):
        index.add([*make_records([number]), {"id": f"copy{number}", "text": index.get("d3").text}])
    assert len(index.reader.segments) < 12
    index.delete(["d0", "d21"])
    index.refit()
    index = Index.build(index.path, make_records(range(1, 10)), replace=True, embedding_model=model, **KEYWORD_ONLY)
    assert sorted(model.texts) == sorted(record["text"] for record in make_records(range(32)))
    assert_vectors_match(index, model.compute_vectors)
    np.testing.assert_array_equal(read_embeddings(index.reader.segments[0])[4], original)


@pytest.mark.parametrize("method", ["update", "sync"])
def test_embeddings_can_be_added_to_an_index(build, model, method):
    index = build(make_records(range(5)), **KEYWORD_ONLY)
    assert not embeddings.has_embeddings(index.reader)
    assert embeddings.embed_query(index.reader, "a") is None
    index.update([], embedding_model=model) if method == "update" else index.sync(embedding_model=model)
    assert (len(model.texts), index.info().embedding_model, index.info().embedding_dimension) == (5, "<callable>", 16)
    assert np.linalg.norm(embeddings.embed_query(index.reader, "a")) == pytest.approx(1)
    assert_vectors_match(index, model.compute_vectors)


@pytest.mark.parametrize("is_first_build", [True, False])
def test_an_interrupted_write_resumes(tmp_path, is_first_build):
    path, interrupted, resumed = tmp_path / "index", CountingModel(max_count=100), CountingModel()
    if not is_first_build:
        Index.build(path, make_records(range(300)), **KEYWORD_ONLY)
    with pytest.raises(KeyboardInterrupt):
        Index.build_or_update(path, make_records(range(300)), embedding_model=interrupted, **KEYWORD_ONLY)
    (path / f"{'0' * 32}.checkpoint").touch()  # As a crash may leave it.
    index = Index.build_or_update(path, make_records(range(300)), embedding_model=resumed, **KEYWORD_ONLY)
    assert 100 <= len(interrupted.texts) == 300 - len(resumed.texts)
    assert_vectors_match(index, resumed.compute_vectors)
    assert not list(path.glob("*.checkpoint"))


def test_checkpoints_of_another_model_are_ignored(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        Index.build(tmp_path, make_records(range(200)), embedding_model=CountingModel(max_count=50), **KEYWORD_ONLY)
    other = CountingModel(seed=1)
    index = Index.build(tmp_path, make_records(range(200)), embedding_model=other, **KEYWORD_ONLY)
    assert_vectors_match(index, other.compute_vectors)


@pytest.mark.parametrize("other", [CountingModel(seed=1), CountingModel(dimension=8)])
def test_two_models_are_not_mixed(build, model, other):
    index = build(make_records(range(3)), embedding_model=model, **KEYWORD_ONLY)
    with pytest.raises(UsageError, match="cannot be mixed"):
        index.update(make_records([3]), embedding_model=other)
    with pytest.raises(UsageError, match="cannot be mixed"):
        Index.open(index.path, embedding_model=other)
    rebuilt = Index.build(index.path, make_records(range(3)), replace=True, embedding_model=other, **KEYWORD_ONLY)
    assert_vectors_match(rebuilt, other.compute_vectors)


def test_a_missing_callable_prevents_only_new_vectors(build, model, caplog):
    embeddings.query._warn_once.cache_clear()
    index = Index.open(build(make_records(range(9)), embedding_model=model, **KEYWORD_ONLY).path)
    assert embeddings.embed_query(index.reader, "a") is None
    assert index.search("number 3").ids[0] == "d3"
    index.delete("d1")
    index.refit()
    assert "embedding_model=" in embeddings.get_unavailable_reason(index.reader)
    assert caplog.text.count("Searching without embeddings") == 1
    with pytest.raises(UsageError, match="Pass it again"):
        index.add(make_records([20]))
    index = Index.open(index.path, embedding_model=CountingModel())
    assert index.add(make_records([20])).documents == 9
    assert embeddings.get_unavailable_reason(index.reader) is None
    assert_vectors_match(index, model.compute_vectors)


def test_a_refit_erases_the_vectors_of_deleted_text(build, model):
    index = build(make_records(range(9)), embedding_model=model, **KEYWORD_ONLY)
    container = index.reader.segments[0].embedding_container
    stored = [container["vectors"][container["place_rows"][4]].tobytes(), container["text_hashes"][4].tobytes()]

    def find_stored_values():
        return [any(value in path.read_bytes() for path in index.path.iterdir()) for value in stored]

    index.delete("d4")
    assert find_stored_values() == [True, True]
    index.refit()
    assert find_stored_values() == [False, False]


def test_an_emptied_index_keeps_its_model(build, model):
    index = build(make_records([0]), embedding_model=model, **KEYWORD_ONLY)
    index.delete("d0")
    index.refit()
    assert not embeddings.has_embeddings(index.reader)
    index.add(make_records([1]))
    assert_vectors_match(index, model.compute_vectors)


def test_centroids_are_retrained_as_the_corpus_grows(build, model, monkeypatch):
    monkeypatch.setattr(ivf, "MIN_IVF_VECTORS", 50)
    index = build(make_records(range(40)), embedding_model=model, **KEYWORD_ONLY)
    cell_counts = []
    for numbers in (range(40, 45), range(45, 100), range(100, 120), range(120, 400)):
        index.add(make_records(numbers))
        centroids = embeddings.get_embedding_centroids(index.reader)
        cell_counts.append(len(centroids))
        for segment in index.reader.segments:
            container = segment.embedding_container
            cell_ids = container["list_starts"].searchsorted(container["place_rows"], "right") - 1
            np.testing.assert_array_equal(cell_ids, assign_centroids(read_embeddings(segment), centroids))
    assert (cell_counts, len(model.texts)) == ([1, 10, 10, 20], 400)


def test_the_time_left_is_logged(build, model, monkeypatch, caplog):
    monkeypatch.setattr(embedding, "LOG_INTERVAL_SECONDS", 0)
    with caplog.at_level(logging.INFO, "ir_engine"):
        build(make_records(range(100)), embedding_model=model, **KEYWORD_ONLY)
    assert "Embedding 100 passages: 100%, 0:00:00 left." in caplog.messages


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (lambda texts: [1.0, 2.0], "shape"),
        (lambda texts: [[1.0, 2.0]], "shape"),
        (lambda texts: [[float("nan")]] * len(texts), "NaN"),
        (lambda texts: np.ones((len(texts), len(texts))), "dimensions"),
        (lambda texts: texts, "returned list"),
        (3, "must be a model name"),
        ("", "is empty"),
        ("./missing-model", "no such directory"),
    ],
)
def test_an_invalid_model_is_reported(tmp_path, option, message):
    with pytest.raises(UsageError, match=message):
        Index.build(tmp_path / "index", make_records(range(3)), embedding_model=option, **KEYWORD_ONLY)
    assert not (tmp_path / "index").exists()


def test_check_finds_damaged_and_missing_embeddings(build, model, tmp_path):
    index = build(make_records(range(9)), embedding_model=model, **KEYWORD_ONLY)
    manifest, copy = index.reader.manifest, shutil.copytree(index.path, tmp_path / "copy")
    with (copy / manifest.segments[0].embeddings.name).open("r+b") as file:
        file.write(b"damaged")
    with pytest.raises(DamagedIndexError, match="checksum"):
        Index.open(copy).check()
    commit_manifest(copy, replace(manifest, segments=[replace(manifest.segments[0], embeddings=None)]), {})
    with pytest.raises(DamagedIndexError, match="all segments have embeddings"):
        Index.open(copy).check()


def test_the_extra_is_not_imported_without_the_option(tmp_path):
    code = """
import sys, ir_engine
ir_engine.Index.build(sys.argv[1], [{"text": "a b"}], themes=0, phrases=False).search("b")
assert not {"onnxruntime", "tokenizers", "huggingface_hub"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


def test_a_watcher_embeds_with_its_callable(build, model, tmp_path):
    (directory := tmp_path / "notes").mkdir()
    (directory / "a.txt").write_text("The first topic")
    index = build(directory, embedding_model=model, **KEYWORD_ONLY)
    (directory / "b.txt").write_text("The second topic")
    with Watcher(index.path, embedding_model=model) as watcher:
        assert watcher.wait_until_synced(120)
    index.refresh()
    assert model.texts == ["The first topic", "The second topic"]
    assert_vectors_match(index, model.compute_vectors)


def test_evaluate_embeds_the_collection(model, tmp_path):
    records = [{"_id": record["id"], "text": record["text"]} for record in make_records(range(9))]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "queries.jsonl").write_text(json.dumps({"_id": "q", "text": "number 3"}))
    (tmp_path / "qrels.tsv").write_text("q\td3\t1\n")
    assert evaluate(tmp_path, "keyword", embedding_model=model).documents == len(model.texts) == 9
