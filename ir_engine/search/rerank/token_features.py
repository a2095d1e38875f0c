"""The tokens of a passage, as the reranker reads them.

A token is one uint32: `slot << 16 | IDF in eighths << 1 | is_content`. A term outside the model has IDF 0, and a marker
is 0. A *slot* is the top 16 bits of the term hash, which is the same in every segment. Two terms can share a slot. That
adds slight noise to positions and similarities, and none to term frequencies.
"""

from typing import Any

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import inline_function, internal_function
from ir_engine.jit.intrinsics import as_pointer, count_trailing_zeros, to_int64
from ir_engine.lsa.tfidf import TfidfVectorizer, find_columns
from ir_engine.store import address_table, passages
from ir_engine.store.doc_ids import get_local_doc_id, get_segment_index
from ir_engine.store.forward_index import TITLE_MARKER, match_word, read_code
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import I64, U32

MAX_TOKENS = 384  # Enough for a title and the longest text that is not split.
SLOT_SHIFT, IDF_SHIFT, IDF_MASK, IS_CONTENT = np.uint32(16), np.uint32(1), np.uint32(255), np.uint32(1)
MARKER_TOKEN = 0

_MAX_FIELD_BYTES = 1 << 16  # How far to search for the title, which follows the other fields in the token stream.


@inline_function
def get_slot(term_hash: Any) -> Any:
    return np.uint64(term_hash) >> np.uint64(48)


def get_token_features(segment: SegmentReader, vectorizer: TfidfVectorizer) -> U32:
    """Return the token of each word of a segment. Like its vectors, they last until the next refit."""

    def compute_token_features() -> U32:
        term_hashes = segment.terms.hashes
        columns = find_columns(vectorizer, term_hashes)
        idf_eighths = np.ceil(8 * vectorizer.idf[columns]).astype(np.uint64) * (columns >= 0)
        by_term = get_slot(term_hashes) << SLOT_SHIFT | idf_eighths << IDF_SHIFT | ~is_stopword(term_hashes)
        return np.append(by_term.astype(np.uint32), np.uint32(MARKER_TOKEN))[segment.terms.word_term_ids]

    cache = (segment.vector_container or segment.container).cache
    return cache.get_or_compute(get_token_features, compute_token_features)


@inline_function
def open_tokens(addresses: I64, doc_id: int) -> tuple[Any, Any]:
    """Return pointers to the token stream of a document's segment, and to the document's start and end offsets."""
    segment = get_segment_index(doc_id)
    return (
        as_pointer(addresses[segment, address_table.TOKEN_BYTES], np.uint8),
        as_pointer(addresses[segment, address_table.TOKEN_OFFSETS] + 4 * get_local_doc_id(doc_id), np.uint32),
    )


@inline_function
def get_passage_length(addresses: I64, doc_id: int, passage_id: int) -> int:
    return to_int64(
        as_pointer(addresses[get_segment_index(doc_id), address_table.PASSAGE_LENGTHS], np.uint16)[passage_id]
    )


@internal_function
def read_tokens(addresses: I64, token_feature_addresses: I64, doc_id: int, passage_id: int, tokens: U32) -> int:
    """Fill `tokens` from the start of a passage, or for WHOLE_DOCUMENT from the title. Return the token count."""
    segment, (stream, offsets) = get_segment_index(doc_id), open_tokens(addresses, doc_id)
    word_features = as_pointer(token_feature_addresses[segment], np.uint32)
    start, end = to_int64(offsets[0]), to_int64(offsets[1])
    offset, token_count, max_count = end, 0, len(tokens)
    if passage_id != passages.WHOLE_DOCUMENT:
        bounds = as_pointer(addresses[segment, address_table.PASSAGE_BOUNDS], np.uint32)
        offset = to_int64(bounds[passage_id * passages.BOUND_COUNT + passages.STREAM_START])
        max_count = min(max_count, get_passage_length(addresses, doc_id, passage_id))
    else:
        for block in range(start, min(end, start + _MAX_FIELD_BYTES), 64):
            marker_bits = match_word(stream, block, TITLE_MARKER)
            if marker_bits:
                offset = block + count_trailing_zeros(marker_bits) + 1
                break
    while offset < end and token_count < max_count:
        code, offset = read_code(stream, offset)
        tokens[np.uint64(token_count)] = word_features[code >> 1]
        token_count += 1
    return token_count
