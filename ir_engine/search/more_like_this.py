"""More-like-this search: the query is a document's terms with the highest TF-IDF weights."""

import numpy as np

from ir_engine.embeddings import has_embeddings
from ir_engine.lsa.model import count_live_doc_freqs, has_themes
from ir_engine.lsa.tokenized_text import read_tokenized_text
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.rerank.embedding_matches import read_document_embedding
from ir_engine.search.results import Results
from ir_engine.search.searcher import execute_query, validate_search_arguments
from ir_engine.search.term_vector import TermVector
from ir_engine.store.reader import IndexReader

_MAX_QUERY_TERMS, _MAX_QUERY_TERM_FREQ = 48, 4
_MAX_DISPLAYED_WORD_LENGTH = 100


class _DocumentQuery(PreparedQuery):
    """The terms of a stored document. Unlike a `Query`, an instance can set its own `max_confidence`."""


def find_similar(reader: IndexReader, external_id: str, k: int, mode: str, offset: int) -> Results:
    """Return a page of the documents most similar to the one with `external_id`, without that document."""
    k, offset, mode = validate_search_arguments(k, offset, mode)
    doc_id = reader.find_doc_id(external_id)
    term_vector = TermVector(reader, read_tokenized_text(reader, doc_id))
    weights, (segment, local_doc_id) = term_vector.weights, reader.locate_doc(doc_id)
    if segment.get_passage_ids(local_doc_id):
        # A book has enough terms of its own to fill the query, and they match no other document.
        weights = weights * (sum(count_live_doc_freqs(other, term_vector.term_hashes) for other in reader.segments) > 1)
    terms = np.sort(np.lexsort((-term_vector.weights, -weights))[:_MAX_QUERY_TERMS])
    terms = terms.repeat(term_vector.term_freqs[terms].clip(max=_MAX_QUERY_TERM_FREQ))
    # The hashes are searched. The text is only displayed, so it omits very long tokens.
    text = " ".join(word for word in term_vector.get_surface_forms(terms) if len(word) <= _MAX_DISPLAYED_WORD_LENGTH)
    query = _DocumentQuery(reader, text, term_vector.term_hashes[terms])
    if mode == "theme" and has_themes(reader):
        query.max_confidence = min(1.0, float(np.linalg.norm(reader.read_vectors([doc_id]))))
    elif mode == "hybrid" and has_embeddings(reader):
        query.embedding = read_document_embedding(reader, doc_id)
    return execute_query(query, offset + k + 1, mode)._exclude_document(doc_id, offset, k)
