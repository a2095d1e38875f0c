"""Top-k collection with a binary min-heap in two parallel arrays, `scores` and `doc_ids`.

The root is the worst hit. Of two equal scores, the one with the lower external id is the better.
"""

from typing import Any

from ir_engine.jit.decorators import inline_function, internal_function
from ir_engine.store.external_ids import external_id_precedes
from ir_engine.util.arrays import F64, I64


@inline_function
def _outranks(addresses: I64 | None, score: float, doc_id: int, other_score: float, other_doc_id: int) -> bool:
    if addresses is None:  # Resolved at compile time.
        return score > other_score
    return score > other_score or (score == other_score and external_id_precedes(addresses, doc_id, other_doc_id))


@internal_function
def replace_root(addresses: I64 | None, scores: Any, doc_ids: Any, size: int, score: float, doc_id: int) -> None:
    """Replace the worst of `size` hits and sift the new one down. If `addresses` is None, ties are not broken."""
    index, child = 0, 1
    while child < size:
        child += child + 1 < size and _outranks(
            addresses, scores[child], doc_ids[child], scores[child + 1], doc_ids[child + 1]
        )
        if not _outranks(addresses, score, doc_id, scores[child], doc_ids[child]):
            break
        scores[index], doc_ids[index] = scores[child], doc_ids[child]
        index, child = child, 2 * child + 1
    scores[index], doc_ids[index] = score, doc_id


@internal_function
def offer_document(addresses: I64, scores: F64, doc_ids: I64, size: int, score: float, doc_id: int) -> int:
    """Insert a document if it is among the best `len(scores)`. Return the heap's new size."""
    if size == len(scores):
        if _outranks(addresses, score, doc_id, scores[0], doc_ids[0]):
            replace_root(addresses, scores, doc_ids, size, score, doc_id)
        return size
    index, parent = size, (size - 1) >> 1
    while index and _outranks(addresses, scores[parent], doc_ids[parent], score, doc_id):
        scores[index], doc_ids[index] = scores[parent], doc_ids[parent]
        index, parent = parent, (parent - 1) >> 1
    scores[index], doc_ids[index] = score, doc_id
    return size + 1


@internal_function
def sort_heap(addresses: I64, scores: F64, doc_ids: I64, size: int) -> None:
    """Heapsort the first `size` hits in place, best first."""
    for last in range(size - 1, 0, -1):
        score, doc_id = scores[last], doc_ids[last]
        scores[last], doc_ids[last] = scores[0], doc_ids[0]
        replace_root(addresses, scores, doc_ids, last, score, doc_id)
