"""Feature extraction: what the signals need to know about one document and one of its passages.

Term frequencies come from the postings. Positions come from the tokens of that passage alone, so a book costs no more
than an article. A short document is its own passage.
"""

from typing import Any, NamedTuple

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import inline_function, internal_function
from ir_engine.jit.intrinsics import as_pointer, prefetch, to_int64
from ir_engine.search.rerank import token_features
from ir_engine.search.rerank.parameters import RankingParameters
from ir_engine.search.rerank.query_terms import UNIT_WEIGHT, Collection, QueryTerms
from ir_engine.search.rerank.token_features import IS_CONTENT, MARKER_TOKEN, SLOT_SHIFT, read_tokens
from ir_engine.search.scoring import bm25, units
from ir_engine.search.scoring.query_vector import compute_dot_product
from ir_engine.store import address_table
from ir_engine.store.doc_ids import get_local_doc_id, get_segment_index
from ir_engine.store.passages import WHOLE_DOCUMENT
from ir_engine.store.postings import decode_term_freq, seek_doc_id
from ir_engine.util.arrays import F32, F64, I32, I64, U16, U32
from ir_engine.vectors.quantization import dequantize_coordinate

WINDOW_SIZE = 6  # In content tokens.

_HALF_EARLINESS_POSITION = 20
_MAX_TITLE_TOKENS = 48
_CACHE_LINE_BYTES, _PREFETCH_TOKEN_BYTES = 64, 256

# The columns of `Features.terms`.
(
    DOC_TERM_FREQ,  # In the whole document, including the title boost.
    IS_IN_TITLE,
    TERM_FREQ,  # From here on, in the passage. It includes the boosts of the title and the headings.
    COSINE,  # In theme space. The last row has that of the whole query.
    EARLINESS,  # 1 if the term is the first token, and 1/2 at _HALF_EARLINESS_POSITION.
    PAIR_COUNT,  # How often the term is next to one that it is next to in the query, in the same order.
    PAIR_TERM,  # The other term of such a pair, for explanations.
    IS_IN_WINDOW,  # Whether it is in the window of WINDOW_SIZE that has the most query weight.
    TERM_FEATURE_COUNT,
) = range(9)

# The entries of `Features.scalars`.
(
    DOC_LENGTH_NORM,  # BM25's length normalization.
    TITLE_RATIO,  # The fraction of the title's content tokens that are in the query.
    OTHER_PASSAGE_SCORES,  # The sum of the BM25 scores of the second and the third best passage.
    LENGTH_NORM,  # From here on, of the passage.
    HEADING_STRENGTH,  # The highest `units.compute_name_strength` of its headings.
    DEFINITION_STRENGTH,  # The cube of that of the other names that it defines.
    SIMILARITY,  # See `embedding_matches`.
    PASSAGE_ID,
    TOKEN_COUNT,  # In `Features.tokens`.
    SCALAR_FEATURE_COUNT,
) = range(10)

QUERY_TERM, TOKEN_FREQ = range(2)  # The columns of `Context.slots`.


class Features(NamedTuple):
    """The features of one document and one of its passages. Those of a pool have another first axis.

    Attributes:
        terms: [term, feature], with one more row than the query has terms.
        scalars: [feature].
        tokens: The passage's tokens: see `token_features`.
        vector: The document's theme vector.
    """

    terms: F32
    scalars: F64
    tokens: U32
    vector: F32


class Context(NamedTuple):
    """The inputs that all documents share.

    Attributes:
        unit_bm25: The formula for a passage or a short document.
        document_bm25: That for a whole document.
        slots: For each slot, its query term + 1, and a counter. All are 0 between queries.
        occurrences: Temporary space for the (content position, term) of each occurrence of a query term.
    """

    collection: Collection
    parameters: RankingParameters
    query: QueryTerms
    unit_bm25: bm25.Bm25
    document_bm25: bm25.Bm25
    slots: U16
    occurrences: I32


@inline_function
def get_pooled_features(pooled: Features, document: int) -> Features:
    """Return views without reference counts, so only an internal function may call this, and no kernel."""
    return Features(pooled.terms[document], pooled.scalars[document], pooled.tokens[document], pooled.vector[document])


@inline_function
def mark_query_slots(context: Context, is_marked: bool) -> None:
    """Enter the query's terms in `context.slots`, or remove them."""
    for term, term_hash in enumerate(context.query.terms[:, bm25.TERM_HASH]):
        context.slots[token_features.get_slot(term_hash), QUERY_TERM] = (term + 1) * is_marked


@inline_function
def _open_vector(addresses: I64, doc_id: int, passage_id: int, dimension: int) -> tuple[Any, Any]:
    """Return pointers to the int8 codes and the float32 scale of a theme vector."""
    segment, vector_id = get_segment_index(doc_id), get_local_doc_id(doc_id)
    if passage_id != WHOLE_DOCUMENT:
        vector_id = addresses[segment, address_table.DOC_COUNT] + passage_id
    row = to_int64(as_pointer(addresses[segment, address_table.VECTOR_ROWS], np.uint32)[vector_id])
    return (
        as_pointer(addresses[segment, address_table.VECTORS] + row * dimension, np.int8),
        as_pointer(addresses[segment, address_table.VECTOR_SCALES] + 4 * row, np.float32),
    )


@inline_function
def read_vector(addresses: I64, doc_id: int, passage_id: int, vector: F32) -> None:
    if len(vector):
        codes, scale = _open_vector(addresses, doc_id, passage_id, len(vector))
        for axis in range(len(vector)):
            vector[axis] = scale[0] * dequantize_coordinate(codes[axis])


@inline_function
def prefetch_documents(addresses: I64, pool: I64, dimension: int) -> None:
    """Prefetch the theme vector and the token offsets of each document."""
    for doc_id in pool:
        prefetch(token_features.open_tokens(addresses, doc_id)[1], 0)
        if dimension:
            codes, scale = _open_vector(addresses, doc_id, WHOLE_DOCUMENT, dimension)
            prefetch(scale, 0)
            for axis in range(0, dimension, _CACHE_LINE_BYTES):
                prefetch(codes, axis)


@internal_function
def extract_document_features(context: Context, doc_id: int, features: Features) -> None:
    """Fill the zeroed features that come from the document's postings, while its tokens are prefetched."""
    addresses, formula = context.collection.addresses, context.document_bm25
    stream, offsets = token_features.open_tokens(addresses, doc_id)
    for offset in range(0, _PREFETCH_TOKEN_BYTES, _CACHE_LINE_BYTES):
        prefetch(stream, to_int64(offsets[0]) + offset)
    segment, local_doc_id = get_segment_index(doc_id), get_local_doc_id(doc_id)
    for term in range(len(context.query.terms)):
        postings = bm25.open_postings(addresses, segment, context.query.terms, term)
        index = seek_doc_id(postings.local_doc_ids, 0, postings.size, local_doc_id)
        if index < postings.size and postings.local_doc_ids[index] == local_doc_id:
            freq_byte = postings.freq_bytes[index]
            term_freq = decode_term_freq(addresses, segment, postings.start + index, freq_byte)
            features.terms[term, IS_IN_TITLE] = is_in_title = freq_byte >> bm25.IN_TITLE_SHIFT
            features.terms[term, DOC_TERM_FREQ] = term_freq + formula.title_boost * is_in_title
    doc_length = as_pointer(addresses[segment, address_table.DOC_LENGTHS], np.uint32)[local_doc_id]
    features.scalars[DOC_LENGTH_NORM] = bm25.compute_length_norm(formula, doc_length)
    features.scalars[LENGTH_NORM] = bm25.compute_length_norm(context.unit_bm25, doc_length)


@internal_function
def extract_title_ratio(context: Context, doc_id: int, features: Features) -> None:
    """Fill TITLE_RATIO. This overwrites `features.tokens`."""
    collection, tokens = context.collection, features.tokens[:_MAX_TITLE_TOKENS]
    token_count = read_tokens(collection.addresses, collection.token_feature_addresses, doc_id, WHOLE_DOCUMENT, tokens)
    content_count = match_count = 0
    for token in tokens[:token_count]:
        if token == MARKER_TOKEN:
            break
        if token & IS_CONTENT:
            term = to_int64(context.slots[token >> SLOT_SHIFT, QUERY_TERM]) - 1
            content_count += 1
            match_count += term >= 0 and features.terms[term, IS_IN_TITLE] > 0
    features.scalars[TITLE_RATIO] = match_count / max(content_count, 1)


@inline_function
def _extract_positions(context: Context, tokens: U32, terms: F32) -> int:
    """Fill EARLINESS and the pairs. Return the number of `context.occurrences`."""
    previous_term, content_position, occurrence_count = -1, 0, 0
    for position, token in enumerate(tokens):
        content_position += bool(token & IS_CONTENT)
        term = to_int64(context.slots[token >> SLOT_SHIFT, QUERY_TERM]) - 1
        if term >= 0:
            is_content = not is_stopword(context.query.terms[term, bm25.TERM_HASH])
            # Another term can share the slot. A passage has no postings for stopwords.
            if is_content != bool(token & IS_CONTENT) or not terms[term, TERM_FREQ if is_content else DOC_TERM_FREQ]:
                term = -1
            elif is_content:
                earliness = _HALF_EARLINESS_POSITION / (_HALF_EARLINESS_POSITION + position)
                terms[term, EARLINESS] = max(terms[term, EARLINESS], earliness)
                context.occurrences[occurrence_count, 0] = content_position
                context.occurrences[occurrence_count, 1] = term
                occurrence_count += 1
        if min(term, previous_term) >= 0 and context.query.successors[previous_term] >> np.uint64(
            term & 63
        ) & np.uint64(1):
            terms[term, PAIR_COUNT] += 1
            terms[previous_term, PAIR_COUNT] += 1
            terms[term, PAIR_TERM], terms[previous_term, PAIR_TERM] = previous_term, term
        previous_term = term
    return occurrence_count


@inline_function
def _extract_best_window(occurrences: I32, weights: F64, terms: F32) -> None:
    """Fill IS_IN_WINDOW, which counts each term's occurrences in the sliding window until the last two loops."""
    start = best_start = best_end = 0
    weight = best_weight = 0.0
    for end, (position, term) in enumerate(occurrences):
        weight += weights[term] * (terms[term, IS_IN_WINDOW] == 0)
        terms[term, IS_IN_WINDOW] += 1
        while position - occurrences[start, 0] >= WINDOW_SIZE:
            terms[occurrences[start, 1], IS_IN_WINDOW] -= 1
            weight -= weights[occurrences[start, 1]] * (terms[occurrences[start, 1], IS_IN_WINDOW] == 0)
            start += 1
        if weight > best_weight + 1e-9:
            best_weight, best_start, best_end = weight, start, end + 1
    for term in occurrences[start:, 1]:
        terms[term, IS_IN_WINDOW] = 0
    for term in occurrences[best_start:best_end, 1]:
        terms[term, IS_IN_WINDOW] = 1


@internal_function
def extract_passage_features(context: Context, doc_id: int, passage_id: int, features: Features) -> None:
    """Fill the features of a passage, except for its names and its similarity. `features.vector` gets its vector."""
    collection, query, terms = context.collection, context.query, features.terms
    addresses, segment = collection.addresses, get_segment_index(doc_id)
    read_vector(addresses, doc_id, passage_id, features.vector)
    for term in range(len(terms)):
        if term == len(query.terms) or not is_stopword(query.terms[term, bm25.TERM_HASH]):
            terms[term, COSINE] = compute_dot_product(features.vector, query.vectors[term])
        terms[term, TERM_FREQ] = terms[term, DOC_TERM_FREQ]
        terms[term, EARLINESS] = terms[term, PAIR_COUNT] = terms[term, IS_IN_WINDOW] = 0
    if passage_id != WHOLE_DOCUMENT:
        formula, kind = context.unit_bm25, address_table.PASSAGE_OFFSETS
        length = token_features.get_passage_length(addresses, doc_id, passage_id)
        features.scalars[LENGTH_NORM] = bm25.compute_length_norm(formula, length)
        for term, term_id in enumerate(query.terms[:, bm25.FIRST_TERM_ID + segment]):
            is_absent = not terms[term, DOC_TERM_FREQ] or is_stopword(query.terms[term, bm25.TERM_HASH])
            postings, size = units.open_unit_postings(
                addresses, segment, kind, -1 if is_absent else term_id, passage_id, passage_id + 1
            )
            terms[term, TERM_FREQ] = units.decode_boosted_freq(postings[0], formula.title_boost) if size else 0
    token_count = read_tokens(addresses, collection.token_feature_addresses, doc_id, passage_id, features.tokens)
    features.scalars[PASSAGE_ID], features.scalars[TOKEN_COUNT] = passage_id, token_count
    occurrence_count = _extract_positions(context, features.tokens[:token_count], terms)
    _extract_best_window(context.occurrences[:occurrence_count], query.weights[UNIT_WEIGHT], terms)


@inline_function
def compute_coverage(query: QueryTerms, features: Features, feature: int) -> float:
    """Return the fraction of the query's content term weight for which `feature` is positive."""
    covered_weight = 0.0
    for term in range(len(query.terms)):
        if features.terms[term, feature] > 0 and not is_stopword(query.terms[term, bm25.TERM_HASH]):
            covered_weight += query.weights[UNIT_WEIGHT, term]
    return covered_weight
