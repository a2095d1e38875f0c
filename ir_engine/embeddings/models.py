"""Resolving the `embedding_model` option to an encoder, and verifying that it is the model of the stored vectors."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.store.manifest import EmbeddingModel
from ir_engine.util.arrays import F32
from ir_engine.util.cache import OwnerCache
from ir_engine.vectors.kmeans import normalize_rows

type EmbeddingFunction = Callable[[list[str]], Any]
type ModelOption = str | os.PathLike[str] | EmbeddingFunction

CALLABLE_NAME = "<callable>"

# A callable has no files to hash, so its vector of this text identifies it. Stored indexes depend on the text.
_PROBE_TEXT = "This sentence identifies an embedding model: 42 rivers, green engines and a quiet market."
_MIN_PROBE_SIMILARITY = 0.98  # Allows for rounding that depends on the hardware or on the batch.

_onnx_encoders = OwnerCache()


class Encoder(Protocol):
    @property
    def identity(self) -> EmbeddingModel: ...

    def encode_passages(self, texts: list[str]) -> F32:
        """Return a unit vector for each text."""

    def encode_query(self, text: str) -> F32:
        """Return a unit vector."""


@dataclass(frozen=True)
class CallableEncoder:
    """An `Encoder` for a function of the caller."""

    function: EmbeddingFunction
    identity: EmbeddingModel

    @classmethod
    def create(cls, function: EmbeddingFunction) -> CallableEncoder:
        probe = _call_function(function, [_PROBE_TEXT])[0]
        return cls(function, EmbeddingModel(CALLABLE_NAME, len(probe), probe=probe.astype("<f4").tobytes()))

    def encode_passages(self, texts: list[str]) -> F32:
        vectors = _call_function(self.function, texts)
        if vectors.shape[1] != self.identity.dimension:
            raise UsageError(
                f"embedding_model returned {vectors.shape[1]} dimensions, but {self.identity.dimension} before."
            )
        return vectors

    def encode_query(self, text: str) -> F32:
        return np.asarray(self.encode_passages([text])[0])


def _call_function(function: EmbeddingFunction, texts: list[str]) -> F32:
    result = function(texts)
    expected = f"embedding_model must return an array of finite numbers with one row for each of {len(texts)} texts"
    try:
        vectors = np.asarray(result, np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise UsageError(f"{expected}, but returned {type(result).__name__}: {error}") from None
    if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
        raise UsageError(f"{expected}, but returned the shape {vectors.shape}.")
    if not np.isfinite(vectors).all():
        raise UsageError(f"{expected}, but returned NaN or infinity.")
    return normalize_rows(vectors)


def load_encoder(option: ModelOption | Encoder | None, stored: EmbeddingModel | None) -> Encoder:
    """Return the encoder for `option`, or else for `stored`. Raises UsageError if it is unavailable or not `stored`."""
    encoder: Encoder
    if option is None and stored and stored.name == CALLABLE_NAME:
        raise UsageError(
            "The embeddings of this index come from a Python callable. "
            "Pass it again: Index.open(path, embedding_model=...)."
        )
    if option is None and stored:
        encoder = _load_onnx_encoder(stored.name, stored.revision, stored.file)
    elif callable(option):
        encoder = CallableEncoder.create(option)
    elif isinstance(option, str | os.PathLike):
        name = _resolve_name(option)
        pinned = (stored.revision, stored.file) if stored and stored.name == name else ("", "")
        encoder = _load_onnx_encoder(name, *pinned)
    elif option is not None and isinstance(getattr(option, "identity", None), EmbeddingModel):
        encoder = option
    else:
        raise UsageError(f"embedding_model must be a model name, a directory or a callable, not {option!r}.")
    if stored and not is_same_model(stored, encoder.identity):
        requested = "has changed since" if encoder.identity.name == stored.name else f"is not {encoder.identity.name}"
        raise UsageError(
            f"The index was embedded with the model {stored.name}, which {requested}. The vectors of two models cannot "
            "be mixed: use the original model, or rebuild the index with --replace."
        )
    return encoder


def is_same_model(first: EmbeddingModel, second: EmbeddingModel) -> bool:
    """Return whether two models give the same vectors, whatever their names."""
    if (first.dimension, first.checksum) != (second.dimension, second.checksum):
        return False
    similarity = np.frombuffer(first.probe, "<f4") @ np.frombuffer(second.probe, "<f4")
    return first.probe == second.probe or bool(similarity >= _MIN_PROBE_SIMILARITY)


def _resolve_name(option: str | os.PathLike[str]) -> str:
    """Return the absolute path of a directory, or a hub name unchanged."""
    if not (name := os.fspath(option)):
        raise UsageError("embedding_model is empty. Pass a model name, such as Xenova/all-MiniLM-L6-v2.")
    path = Path(name).expanduser()
    is_path = not isinstance(option, str) or path.is_absolute() or name.startswith(".") or path.is_dir()
    return str(path.resolve()) if is_path else name


def _load_onnx_encoder(name: str, revision: str, file: str) -> Encoder:
    """Load a model once per process, and again if the files of its directory change."""
    try:
        from ir_engine.embeddings.model_files import get_file_versions, locate_model
        from ir_engine.embeddings.onnx_encoder import OnnxEncoder
    except ImportError as error:
        raise UsageError(
            f"The embedding model {name} needs {error.name}: install ir-engine with its `embeddings` extra."
        ) from None
    files = locate_model(name, revision, file)
    return _onnx_encoders.get_or_compute((files, get_file_versions(files)), lambda: OnnxEncoder(files))
