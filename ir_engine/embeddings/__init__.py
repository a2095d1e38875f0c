"""Optional neural embeddings of passages. The packages of the `embeddings` extra are imported only to load a model."""

from ir_engine.embeddings.query import embed_query, get_embedding_centroids, get_unavailable_reason, has_embeddings

__all__ = ["embed_query", "get_embedding_centroids", "get_unavailable_reason", "has_embeddings"]
