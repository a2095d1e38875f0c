"""Dense retrieval: the documents nearest to a theme vector, from an IVF index of int8 vectors.

An IVF (inverted file) index groups the vectors into cells around k-means centroids, and a search scans only the cells
nearest to the query. A small index has one cell, so its search is exhaustive. A long document has a vector for its
whole text and one for each passage, and its cosine is the highest of them.
"""

import numpy as np

from ir_engine.jit.decorators import inline_function, vector_kernel
from ir_engine.jit.intrinsics import as_pointer, to_int64
from ir_engine.lsa.model import get_model
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.scoring.accumulators import THREAD_STATE
from ir_engine.search.scoring.query_vector import compute_dot_product, project_query
from ir_engine.search.scoring.top_k import offer_document, sort_heap
from ir_engine.store import address_table
from ir_engine.store.doc_ids import SEGMENT_CAPACITY, get_local_doc_id, get_segment_index, make_doc_id, passes_filter
from ir_engine.store.reader import IndexReader
from ir_engine.store.unit_postings import count_units, get_unit_range
from ir_engine.util.arrays import F32, F64, I64, U64
from ir_engine.vectors.ivf import MIN_IVF_VECTORS
from ir_engine.vectors.quantization import dequantize_coordinate

MIN_COSINE = 0.15  # In theme mode, a document below this is a hit only if it is a keyword match.
_COSINE_BIAS = 2.0  # Makes every cosine positive.
_UNLIMITED_BUDGET = 1 << 62
_SCANNED_CELLS = 40  # The default scan budget, in cells of the average size: the square root of the vector count.


@inline_function
def _compute_cosine(addresses: I64, segment: int, row: int, vector: F32) -> float:
    """Return the dot product of `vector` with the quantized vector in `row` of a segment."""
    codes = as_pointer(addresses[segment, address_table.VECTORS] + row * len(vector), np.int8)
    total = np.float32(0)
    for axis in range(len(vector)):
        total += dequantize_coordinate(codes[axis]) * vector[axis]
    return np.float64(total * as_pointer(addresses[segment, address_table.VECTOR_SCALES], np.float32)[row])


@vector_kernel
def _scan_cells(
    addresses: I64,
    centroids: F32,
    vector: F32,
    filter_bitset: U64,
    scan_budget: int,
    min_cosine: float,
    scratch: tuple[F64, I64],
    hits: tuple[F64, I64],
) -> int:
    """The kernel of `find_nearest_documents`. Fill `hits`, best first, and return the hit count.

    `scratch` is the best cosine of each doc id plus _COSINE_BIAS, all 0 between calls, and space for those doc ids.
    """
    (best_cosines, long_doc_ids), (scores, doc_ids) = scratch, hits
    cell_similarities = np.empty(len(centroids), np.float32)
    for cell in range(len(centroids)):
        cell_similarities[cell] = compute_dot_product(centroids[cell], vector)
    hit_count = long_count = 0
    for _ in range(len(centroids)):
        cell = to_int64(cell_similarities.argmax())
        cell_similarities[cell] = -np.inf
        for segment in range(len(addresses)):
            cell_offsets = as_pointer(addresses[segment, address_table.CELL_OFFSETS], np.uint32)
            local_doc_ids = as_pointer(addresses[segment, address_table.ROW_DOC_IDS], np.uint16)
            for row in range(to_int64(cell_offsets[cell]), to_int64(cell_offsets[cell + 1])):
                if passes_filter(filter_bitset, segment, to_int64(local_doc_ids[row])):
                    scan_budget -= 1
                    cosine = _compute_cosine(addresses, segment, row, vector)
                    if cosine < min_cosine:
                        continue
                    doc_id = make_doc_id(segment, local_doc_ids[row])
                    if count_units(addresses, address_table.PASSAGE_OFFSETS, doc_id):
                        long_doc_ids[long_count] = doc_id
                        long_count += best_cosines[doc_id] == 0
                        best_cosines[doc_id] = max(best_cosines[doc_id], cosine + _COSINE_BIAS)
                    else:
                        hit_count = offer_document(addresses, scores, doc_ids, hit_count, cosine, doc_id)
                        min_cosine = scores[0] if hit_count == len(scores) else min_cosine
        if scan_budget <= 0:
            break
    for doc_id in long_doc_ids[:long_count]:
        cosine, best_cosines[doc_id] = best_cosines[doc_id] - _COSINE_BIAS, 0
        hit_count = offer_document(addresses, scores, doc_ids, hit_count, cosine, doc_id)
    sort_heap(addresses, scores, doc_ids, hit_count)
    return hit_count


def find_nearest_documents(
    reader: IndexReader,
    vector: F32,
    k: int,
    *,
    min_cosine: float,
    filter_bitset: U64 | None = None,
    scan_budget: int | None = None,
    space: tuple[I64, F32] | None = None,
) -> tuple[I64, F64]:
    """Return the doc ids and cosines of the `k` documents nearest to a unit vector, down to `min_cosine`.

    A cosine is multiplied by the norm of the stored vector, which is the document's confidence.

    Cells are scanned, nearest first, until `scan_budget` vectors of `filter_bitset` have been compared. The budget
    does not depend on `k`, so neither does the order of the hits.

    `space` is the address table and the centroids of other vectors than the themes.
    """
    scores, doc_ids = np.empty(k), np.empty(k, np.int64)
    hit_count = _scan_cells(
        *(space or (reader.vector_addresses, get_model(reader).centroids)),
        vector,
        reader.default_filter if filter_bitset is None else filter_bitset,
        scan_budget or max(MIN_IVF_VECTORS, int(_SCANNED_CELLS * reader.unit_count**0.5)),
        float(min_cosine),
        THREAD_STATE.get_unit_scratch(len(reader.segments) * SEGMENT_CAPACITY),
        (scores, doc_ids),
    )
    return doc_ids[:hit_count], scores[:hit_count]


@vector_kernel
def compute_passage_cosines(addresses: I64, doc_ids: I64, vector: F32) -> F64:
    """Return the cosine of `vector` with each passage of each of `doc_ids`. A short document has one."""
    size = 0
    for doc_id in doc_ids:
        size += max(1, count_units(addresses, address_table.PASSAGE_OFFSETS, doc_id))
    cosines, index = np.empty(size), 0
    for doc_id in doc_ids:
        segment = get_segment_index(doc_id)
        first, end = get_unit_range(addresses, address_table.PASSAGE_OFFSETS, doc_id)
        start = addresses[segment, address_table.DOC_COUNT] + first if first < end else get_local_doc_id(doc_id)
        for vector_id in range(start, start + max(1, end - first)):
            row = to_int64(as_pointer(addresses[segment, address_table.VECTOR_ROWS], np.uint32)[vector_id])
            cosines[index] = _compute_cosine(addresses, segment, row, vector)
            index += 1
    return cosines


def rank_by_theme(reader: IndexReader, query: PreparedQuery, k: int) -> tuple[I64, F64] | None:
    """Return the doc ids and cosines of the best `k` hits in theme mode, or None if the query has no theme vector."""
    if (vector := project_query(reader, query)) is None:
        return None
    doc_ids, scores = find_nearest_documents(reader, vector, k, min_cosine=MIN_COSINE, filter_bitset=query.dense_filter)
    if len(doc_ids) < k:
        # Append the other keyword matches. One in a cell that was not scanned can be nearer than the last hit.
        matches = np.setdiff1d(reader.list_doc_ids(query.keyword_matches), doc_ids)
        if len(matches):
            tail_ids, tail_scores = find_nearest_documents(
                reader,
                vector,
                k - len(doc_ids),
                min_cosine=-np.inf,
                filter_bitset=reader.make_bitset_of(matches),
                scan_budget=_UNLIMITED_BUDGET,
            )
            tail_scores = np.minimum(tail_scores, scores.min(initial=np.inf))
            return np.concatenate([doc_ids, tail_ids]), np.concatenate([scores, tail_scores])
    return doc_ids, scores
