"""The real Xenova/all-MiniLM-L6-v2, which is downloaded from Hugging Face on the first run."""

import json
import shutil
import sys

import huggingface_hub
import numpy as np
import pytest
from embedding_helpers import KEYWORD_ONLY, CountingModel, assert_vectors_match, make_records, read_embeddings
from typer.testing import CliRunner

from benchmarks.dask_cluster import start_cluster
from ir_engine import Index, UsageError, embeddings
from ir_engine.cli.app import app
from ir_engine.embeddings.model_files import locate_model
from ir_engine.embeddings.models import load_encoder

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["The kitten sleeps on the sofa.", "Shares fell sharply on Monday.", "Boil the pasta in salted water."]
QUERIES = ["napping cat", "stock market crash", "how do I cook spaghetti"]


@pytest.fixture(scope="module")
def encoder():
    return load_encoder(MODEL, None)


@pytest.fixture
def copy_model(encoder, tmp_path):
    """Return a function that copies the model to a directory, and writes JSON files into it."""

    def copy_model(json_files=None, name="model"):
        files, directory = locate_model(MODEL, encoder.identity.revision), tmp_path / name
        contents = {path.relative_to(files.directory): path.read_bytes() for path in files.list_paths()}
        contents |= {file: json.dumps(value).encode() for file, value in (json_files or {}).items()}
        for file, content in contents.items():
            (directory / file).parent.mkdir(parents=True, exist_ok=True)
            (directory / file).write_bytes(content)
        return directory

    return copy_model


def test_a_query_is_nearest_to_its_paraphrase_without_network_access(build, encoder, monkeypatch):
    path = build(TEXTS, embedding_model=MODEL, **KEYWORD_ONLY).path
    for function in ("list_repo_files", "hf_hub_download"):
        monkeypatch.setattr(huggingface_hub, function, None)
    reader = Index.open(path).reader
    similarities = (
        read_embeddings(reader.segments[0]) @ np.array([embeddings.embed_query(reader, q) for q in QUERIES]).T
    )
    assert (similarities.diagonal() > 0.4).all()
    assert (similarities[~np.eye(3, dtype=bool)] < 0.25).all()


def test_a_vector_does_not_depend_on_its_batch(encoder):
    np.testing.assert_array_equal(encoder.encode_passages(TEXTS)[1], encoder.encode_passages(TEXTS[1:2])[0])


@pytest.mark.parametrize("text", ["", "\ud800", "word " * 5000], ids=["empty", "surrogate", "long"])
def test_any_query_has_a_unit_vector(encoder, text):
    assert np.linalg.norm(encoder.encode_query(text)) == pytest.approx(1)


def test_prefixes_and_maximum_length_come_from_the_model_files(encoder, copy_model):
    files = {
        "config_sentence_transformers.json": {"prompts": {"query": "ask: ", "document": "text: "}},
        "sentence_bert_config.json": {"max_seq_length": 6},
    }
    configured = load_encoder(copy_model(files), None)
    np.testing.assert_array_equal(configured.encode_query("one two three"), encoder.encode_query("ask: one two"))
    np.testing.assert_array_equal(configured.encode_passages(["one"])[0], encoder.encode_query("text: one"))


def test_pooling_comes_from_the_model_files(encoder, copy_model):
    def encode_text(mode):
        config = {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True}
        return load_encoder(copy_model({"1_Pooling/config.json": config}, mode), None).encode_query(TEXTS[0])

    np.testing.assert_array_equal(encode_text("mean_tokens"), encoder.encode_query(TEXTS[0]))
    assert 0.2 < encode_text("cls_token") @ encoder.encode_query(TEXTS[0]) < 0.9
    with pytest.raises(UsageError, match=r"weightedmean.*not supported"):
        encode_text("weightedmean_tokens")


def test_a_model_may_move_but_not_change(build, copy_model, encoder):
    directory = copy_model()
    index = Index.open(build(TEXTS, embedding_model=directory, **KEYWORD_ONLY).path)
    shutil.rmtree(directory)
    assert "no such directory" in embeddings.get_unavailable_reason(index.reader)
    assert index.search("pasta").ids == ["c"]
    copy_model({"sentence_bert_config.json": {"max_seq_length": 6}})
    with pytest.raises(UsageError, match="has changed"):
        index.add(make_records([0]))
    index.update(make_records([0]), embedding_model=MODEL)
    assert Index.open(index.path).info().embedding_model == MODEL
    assert_vectors_match(index, encoder.encode_passages)


def test_an_incomplete_directory_is_reported(copy_model):
    directory = copy_model()
    (directory / "onnx/model_quantized.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UsageError, match="cannot be loaded"):
        load_encoder(directory, None)
    shutil.rmtree(directory / "onnx")
    with pytest.raises(UsageError, match=r"has no onnx/model\.onnx"):
        load_encoder(directory, None)


def test_a_search_works_without_the_extra(build, monkeypatch):
    path = build(TEXTS, embedding_model=MODEL, **KEYWORD_ONLY).path
    monkeypatch.delitem(sys.modules, "ir_engine.embeddings.onnx_encoder")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    index = Index.open(path)
    assert "`embeddings` extra" in embeddings.get_unavailable_reason(index.reader)
    assert index.search("pasta").ids == ["c"]


def test_dask_workers_load_the_model(build, encoder, tmp_path):
    with start_cluster(tmp_path, 1) as cluster:
        index = build(make_records(range(20)), embedding_model=MODEL, scheduler=cluster.address, **KEYWORD_ONLY)
    assert_vectors_match(index, encoder.encode_passages)


def test_the_command_line_adds_embeddings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text(TEXTS[0])
    for command in ("index a.txt --themes 0 --no-phrases", f"index --embedding-model {MODEL}", "check", "info"):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert f"Embeddings of 384 dimensions from {MODEL}" in result.output


def test_a_refresh_follows_a_rebuild_with_another_model(build):
    index = build(TEXTS, embedding_model=CountingModel(), **KEYWORD_ONLY)
    Index.build(index.path, make_records([0]), replace=True, embedding_model=MODEL, **KEYWORD_ONLY)
    index.refresh()
    assert embeddings.embed_query(index.reader, "a").shape == (384,)


def test_serve_adds_embeddings_without_a_source(build, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text(TEXTS[0])
    index = build(tmp_path / "a.txt", **KEYWORD_ONLY)
    monkeypatch.setattr("ir_engine.web.serve", lambda *arguments, **options: None)
    CliRunner().invoke(app, ["serve", "-i", str(index.path), "--embedding-model", MODEL], catch_exceptions=False)
    index.refresh()
    assert (len(index), index.info().embedding_model) == (1, MODEL)
