import zlib

import numpy as np

from ir_engine.embeddings.texts import read_embedding_texts
from ir_engine.vectors.kmeans import normalize_rows
from ir_engine.vectors.quantization import dequantize_vectors

KEYWORD_ONLY = {"themes": 0, "phrases": False}


class CountingModel:
    """Maps each text to a random vector. Records the texts that contain "topic", and fails after `max_count`."""

    def __init__(self, seed=0, dimension=16, max_count=None):
        self.seed, self.dimension, self.max_count = seed, dimension, max_count
        self.texts = []

    def compute_vectors(self, texts):
        generators = (np.random.default_rng([self.seed, zlib.crc32(text.encode())]) for text in texts)
        return np.array([generator.normal(size=self.dimension) for generator in generators])

    def __call__(self, texts):
        if self.max_count is not None and len(self.texts) >= self.max_count:
            raise KeyboardInterrupt
        self.texts += [text for text in texts if "topic" in text]
        return self.compute_vectors(texts)


def make_records(numbers):
    return [{"id": f"d{number}", "text": f"The topic number {number} of group g{number % 7}"} for number in numbers]


def read_embeddings(segment):
    """Return the stored vector of each vector id."""
    container = segment.embedding_container
    return dequantize_vectors(container["vectors"], container["scales"])[container["place_rows"]]


def assert_vectors_match(index, compute_vectors):
    index.check()
    for segment in index.reader.segments:
        vector_ids, texts = zip(*read_embedding_texts(segment), strict=True)
        assert len(texts) == segment.live_unit_count
        expected = normalize_rows(compute_vectors(list(texts)))
        np.testing.assert_allclose(read_embeddings(segment)[list(vector_ids)], expected, atol=0.02)
