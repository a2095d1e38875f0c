"""Finding the vectors that were already computed, by the hash of their text, and saving new ones as checkpoints."""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from ir_engine.embeddings.models import is_same_model
from ir_engine.errors import DamagedIndexError, StoreError
from ir_engine.store.commit import CHECKPOINT_SUFFIX, list_checkpoints
from ir_engine.store.container import ContainerFile, write_container
from ir_engine.store.manifest import EmbeddingModel
from ir_engine.util.arrays import F32, U64, Bools
from ir_engine.vectors.ivf import build_vector_sections
from ir_engine.vectors.quantization import dequantize_vectors

TEXT_HASHES = "text_hashes"  # The section with the hash of each vector id's text.
NO_TEXT = 0  # The hash of a vector that is zero.


class VectorCache:
    """The location of the vector of each of `text_hashes`, in embedding files and checkpoints.

    Quantization is idempotent, so a vector does not change when it is copied from one file to another.
    """

    def __init__(self, directory: Path, model: EmbeddingModel, text_hashes: U64) -> None:
        self._directory, self._model = directory, model
        self._hashes = np.union1d(text_hashes, np.array([NO_TEXT], np.uint64))
        self._files: list[ContainerFile] = []
        self._file_indexes = np.full(len(self._hashes), -1, np.int32)
        self._rows = np.zeros(len(self._hashes), np.uint32)

    def add_file(self, file: ContainerFile) -> None:
        """Use the vectors of `file`, unless it is damaged."""
        with suppress(DamagedIndexError):
            hashes = file[TEXT_HASHES]
            indexes = self._hashes.searchsorted(hashes).clip(max=len(self._hashes) - 1)
            is_needed = (self._hashes[indexes] == hashes) & (self._file_indexes[indexes] < 0) & (hashes != NO_TEXT)
            if is_needed.any():
                file.verify_checksums()
                self._rows[indexes[is_needed]] = file["place_rows"][is_needed]
                self._file_indexes[indexes[is_needed]] = len(self._files)
                self._files.append(file)
            file.release_pages()

    def load_checkpoints(self) -> None:
        """Use the vectors that an interrupted write computed with the same model."""
        for path in list_checkpoints(self._directory):
            with suppress(StoreError, ValueError):  # Checkpoints are not synced, so one may be truncated or empty.
                file = ContainerFile.open_path(path)
                if is_same_model(self._model, msgspec.convert(file.meta, EmbeddingModel)):
                    self.add_file(file)

    def write_checkpoint(self, text_hashes: U64, vectors: F32) -> None:
        """Save `vectors` in a file that outlives a failed write, and use them."""
        count = len(vectors)
        sections = build_vector_sections(vectors, np.ones(count), np.zeros(count), np.ones_like(vectors[:1]))
        file = write_container(self._directory, CHECKPOINT_SUFFIX, self._model, sections | {TEXT_HASHES: text_hashes})
        self.add_file(ContainerFile.open(self._directory, file))

    def find_missing(self, text_hashes: U64) -> Bools:
        return np.asarray((self._file_indexes[self._hashes.searchsorted(text_hashes)] < 0) & (text_hashes != NO_TEXT))

    def read_vectors(self, text_hashes: U64) -> F32:
        indexes = self._hashes.searchsorted(text_hashes)
        file_indexes, rows = self._file_indexes[indexes], self._rows[indexes]
        vectors = np.zeros((len(indexes), self._model.dimension), np.float32)
        for file_index in np.unique(file_indexes[file_indexes >= 0]).tolist():
            file, selected = self._files[file_index], np.flatnonzero(file_indexes == file_index)
            vectors[selected] = dequantize_vectors(file["vectors"][rows[selected]], file["scales"][rows[selected]])
            file.release_pages()
        return vectors
