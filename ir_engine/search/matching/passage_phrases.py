"""Finding the passages of a long document that contain a phrase, without decoding its text."""

import numpy as np

from ir_engine.jit.decorators import gil_kernel
from ir_engine.jit.intrinsics import as_pointer
from ir_engine.search.matching.phrase import REMAINING_STEPS, TERMS, scan_range, set_phrase_target
from ir_engine.store import address_table
from ir_engine.store.doc_ids import get_segment_index
from ir_engine.store.passages import STREAM_START
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, U64, Bools

_MAX_TOKEN_BYTES = 4
_MAX_STEPS = 100_000_000


def get_stream_offsets(reader: IndexReader, doc_id: int, passage_ids: range) -> I64:
    """Return the byte offset in the token stream at which each of `passage_ids` starts, then the end of the last."""
    segment, local_doc_id = reader.locate_doc(doc_id)
    offsets = np.full(len(passage_ids) + 1, segment.container["stream_starts"][local_doc_id + 1], np.int64)
    stop = min(passage_ids.stop + 1, segment.get_passage_ids(local_doc_id).stop)
    offsets[: stop - passage_ids.start] = segment.container["passage_bounds"][passage_ids.start : stop, STREAM_START]
    return offsets


@gil_kernel
def _flag_ranges(addresses: I64, state: I64, slop: int, rarest_index: int, offsets: I64, is_match: Bools) -> None:
    stream = as_pointer(addresses[address_table.TOKEN_BYTES], np.uint8)
    word_term_ids = as_pointer(addresses[address_table.WORD_TERMS], np.int32)
    length = (len(state) - TERMS) // 2
    set_phrase_target(addresses, state, length, slop, rarest_index)
    margin = _MAX_TOKEN_BYTES * (length + 1) * slop
    for index in range(len(is_match)):
        start, end = offsets[index], offsets[index + 1]
        is_match[index] = scan_range(stream, word_term_ids, start, end, state)
        if index and not is_match[index] and not is_match[index - 1]:  # An occurrence may cross the boundary.
            start, end = max(offsets[index - 1], start - margin), min(end, start + margin)
            is_match[index - 1] = scan_range(stream, word_term_ids, start, end, state)


def flag_phrase_passages(reader: IndexReader, doc_id: int, passage_ids: range, phrase: U64, slop: int = 1) -> Bools:
    """Flag each of a document's `passage_ids` that has an occurrence of the term hashes `phrase`, or a part of one."""
    container, is_match = reader.locate_doc(doc_id)[0].container, np.zeros(len(passage_ids), np.bool_)
    term_ids = container["term_keys"].searchsorted(phrase)
    if (container["term_keys"].take(term_ids, mode="clip") == phrase).all():
        state = np.zeros(TERMS + 2 * len(phrase), np.int64)
        state[REMAINING_STEPS], state[TERMS : TERMS + len(phrase)] = _MAX_STEPS, term_ids
        addresses = reader.stream_addresses[get_segment_index(doc_id)]
        rarest_index = int(container["term_counts"][term_ids].argmin())
        _flag_ranges(addresses, state, slop, rarest_index, get_stream_offsets(reader, doc_id, passage_ids), is_match)
    return is_match
