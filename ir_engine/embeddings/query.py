"""What a search needs from the embeddings of a commit."""

from functools import cache

from ir_engine.embeddings.models import Encoder, load_encoder
from ir_engine.errors import UsageError
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32
from ir_engine.util.progress import logger


def has_embeddings(reader: IndexReader) -> bool:
    """Return whether the commit has segments, each of which then has an embedding file."""
    return reader.centroid_file is not None and bool(reader.segments)


def get_embedding_centroids(reader: IndexReader) -> F32:
    """Return the centroid of each IVF cell of the embedding files."""
    assert reader.centroid_file
    return reader.centroid_file["centroids"]


def embed_query(reader: IndexReader, text: str) -> F32 | None:
    """Return the unit vector of a query, or None if there are no embeddings or `get_unavailable_reason` has a cause."""
    encoder = _get_encoder(reader)
    return None if encoder is None or isinstance(encoder, str) else encoder.encode_query(text)


def get_unavailable_reason(reader: IndexReader) -> str | None:
    """Return a sentence for the user if the index has embeddings but their model cannot be loaded."""
    encoder = _get_encoder(reader)
    return encoder if isinstance(encoder, str) else None


def _get_encoder(reader: IndexReader) -> Encoder | str | None:
    """Return the encoder, or the reason for its absence. A failed load is tried again only for the next commit."""
    if not (identity := reader.manifest.embedding_model):
        return None

    def try_load_encoder() -> Encoder | str:
        try:
            return load_encoder(reader.embedding_model, identity)
        except UsageError as error:
            _warn_once(reason := f"Searching without embeddings. {error}")
            return reason

    return reader.cache.get_or_compute((_get_encoder, id(reader.embedding_model)), try_load_encoder)


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
