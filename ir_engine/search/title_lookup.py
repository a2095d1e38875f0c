"""Looking up documents by a partly typed title or id, for a document picker."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.document.document import Document
from ir_engine.errors import NotFoundError
from ir_engine.search.matching.prepared_query import prepare_query
from ir_engine.search.query.parser import validate_query_text
from ir_engine.search.searcher import search
from ir_engine.store.forward_index import find_marker_positions
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import I64
from ir_engine.util.cache import cached_on_owner
from ir_engine.util.validation import validate_integer

_MAX_QUERY_WORDS = 32
_CANDIDATES_PER_RESULT = 4


def _build_prefix_query(words: list[str], field_prefix: str) -> str:
    """Return a conjunction of `words`, of which the last may be a prefix."""
    clauses = [f'{field_prefix}"{word}"' for word in words]
    if words[-1].isalnum():
        clauses[-1] = f"({clauses[-1]} OR {field_prefix}{words[-1]}*)"
    return " AND ".join(clauses)


@cached_on_owner
def _get_title_lengths(segment: SegmentReader) -> I64:
    """Return the token count of each title, by local doc id."""
    tokens = segment.read_tokens(np.arange(len(segment)), body=False, words=False)
    title_positions, text_positions = find_marker_positions(tokens)
    return text_positions - title_positions - 1


def _rank_title_matches(reader: IndexReader, text: str, query: str, k: int) -> list[int]:
    """Return the matches with the shortest titles, which BM25 would not prefer. Those starting with `text` go first."""
    doc_ids = reader.list_doc_ids(prepare_query(reader, query, True).keyword_matches)
    lengths = np.empty(len(doc_ids), np.int64)
    for segment, local_doc_ids, indexes in reader.group_by_segment(doc_ids):
        lengths[indexes] = _get_title_lengths(segment)[local_doc_ids]
    candidates: list[int] = doc_ids[np.argsort(lengths, kind="stable")[: k * _CANDIDATES_PER_RESULT]].tolist()
    titles = (" ".join(document.title.casefold().split()) for document in reader.read_documents(candidates))
    sort_keys = [(not title.startswith(text.casefold()), len(title)) for title in titles]
    return [doc_id for _, doc_id in sorted(zip(sort_keys, candidates, strict=True))]


def _iterate_doc_ids(reader: IndexReader, text: str, k: int) -> Iterator[int]:
    """Yield the matches in the order of `find_by_title`, with repetitions. A query runs only if it is reached."""
    with suppress(NotFoundError):
        yield reader.find_doc_id(text)
    if not (words := tokenizer.tokenize_words(text)[:_MAX_QUERY_WORDS]):
        return
    yield from _rank_title_matches(reader, text, _build_prefix_query(words, "title:"), k)
    queries = [f'path:"{text}"'] if '"' not in text else []
    for query in (*queries, _build_prefix_query(words, "")):
        yield from search(reader, query, k, "keyword", 0, None, False, True, None).doc_ids.tolist()


def find_by_title(reader: IndexReader, text: str, k: int) -> list[Document]:
    validate_query_text(text)
    k = validate_integer("k", k, 1)
    doc_ids: dict[int, None] = {}
    for doc_id in _iterate_doc_ids(reader, " ".join(text.split()), k):
        doc_ids[doc_id] = None
        if len(doc_ids) == k:
            break
    return reader.read_documents(list(doc_ids))
