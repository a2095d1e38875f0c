"""Running a transformer with ONNX Runtime.

Each text runs alone, on the calling thread, so there is no padding. A dynamically quantized model scales its
activations by the range of the whole batch, so a batch would also make a text's vector depend on the other texts.
"""

import hashlib
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation
from xxhash import xxh3_64

from ir_engine.embeddings.model_config import POOLING_FUNCTIONS, read_model_config
from ir_engine.embeddings.model_files import CONFIG_FILES, TOKENIZER_FILE, ModelFiles
from ir_engine.embeddings.models import load_encoder
from ir_engine.errors import UsageError
from ir_engine.store.manifest import EmbeddingModel
from ir_engine.util.arrays import F32
from ir_engine.vectors.kmeans import normalize_rows

_MAX_CHARACTERS_PER_TOKEN = 32  # Bounds the tokenizer's work on a text that will be truncated.
_POOLED_OUTPUT = "sentence_embedding"
_LOG_LEVEL_FATAL = 4  # Errors are raised as well as logged.


class OnnxEncoder:
    """An `Encoder` that threads can share. Pickling sends only its identity, and a worker loads the model itself."""

    def __init__(self, files: ModelFiles) -> None:
        try:
            self._load_model(files)
            dimension = len(self._encode_text("dimension"))
            self.identity = EmbeddingModel(
                files.name, dimension, files.revision, files.onnx_file, self._compute_checksum(files)
            )
        except Exception as error:  # Both libraries raise direct subclasses of Exception.
            raise UsageError(f"The embedding model {files.name} cannot be loaded: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return load_encoder, (None, self.identity)

    def _load_model(self, files: ModelFiles) -> None:
        self._config = read_model_config(files.directory)
        tokenizer = Tokenizer.from_file(files.directory / TOKENIZER_FILE)
        tokenizer.padding, tokenizer.truncation = None, Truncation(self._config.max_length)
        self._tokenizer = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_LEVEL_FATAL
        path = files.directory / files.onnx_file
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._input_names = [node.name for node in self._session.get_inputs()]
        output_names = [node.name for node in self._session.get_outputs()]
        self._output_name = _POOLED_OUTPUT if _POOLED_OUTPUT in output_names else output_names[0]
        if self._config.has_dense_layer and self._output_name != _POOLED_OUTPUT:
            raise ValueError(f"modules.json lists a Dense layer, but {files.onnx_file} has no {_POOLED_OUTPUT} output")

    def _compute_checksum(self, files: ModelFiles) -> str:
        checksum = xxh3_64(repr(tuple(self._config)).encode())
        for path in files.list_paths():
            if path.relative_to(files.directory).as_posix() not in CONFIG_FILES:
                with path.open("rb") as file:
                    hashlib.file_digest(file, lambda: checksum)
        return checksum.hexdigest()

    def _encode_text(self, text: str) -> F32:
        text = text[: self._config.max_length * _MAX_CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
        token_ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
            "position_ids": np.arange(token_ids.size, dtype=np.int64)[None],
        }
        output = self._session.run([self._output_name], {name: inputs[name] for name in self._input_names})[0][0]
        return normalize_rows(output if output.ndim == 1 else POOLING_FUNCTIONS[self._config.pooling](output))

    def encode_passages(self, texts: list[str]) -> F32:
        return np.stack([self._encode_text(self._config.passage_prefix + text) for text in texts])

    def encode_query(self, text: str) -> F32:
        return self._encode_text(self._config.query_prefix + text)
