"""Finding the documents in which a sequence of terms is one compound, such as `CopyRight`, not separate words.

The index stores no compound postings. A match is a document with any compound, in which a break precedes each part
but the first. The token stream has the same break flag for punctuation, so `copy_right` passes there too.
"""

from functools import reduce

import numpy as np

from ir_engine.jit.decorators import kernel
from ir_engine.jit.intrinsics import as_pointer, to_int64
from ir_engine.store import address_table
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.forward_index import read_code
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, Bools
from ir_engine.util.cache import lru_cached_on_owner

_CACHE_SIZE = 256  # Splits, for each reader.


@kernel
def _flag_matches(addresses: I64, local_doc_ids: I64, term_ids: I64, is_match: Bools) -> None:
    """Flag each of `local_doc_ids` that has `term_ids` consecutively, with a break between each pair."""
    offsets = as_pointer(addresses[address_table.TOKEN_OFFSETS], np.uint32)
    stream = as_pointer(addresses[address_table.TOKEN_BYTES], np.uint8)
    word_term_ids = as_pointer(addresses[address_table.WORD_TERMS], np.int32)
    for index, local_doc_id in enumerate(local_doc_ids):
        offset, end = to_int64(offsets[local_doc_id]), to_int64(offsets[local_doc_id + 1])
        while offset < end:
            code, offset = read_code(stream, offset)
            if word_term_ids[code >> 1] != term_ids[0]:
                continue
            part_count, part_offset = 1, offset
            while part_count < len(term_ids) and part_offset < end:
                code, part_offset = read_code(stream, part_offset)
                if not code & 1 or word_term_ids[code >> 1] != term_ids[part_count]:
                    break
                part_count += 1
            if part_count == len(term_ids):
                is_match[index] = True
                break


@lru_cached_on_owner(_CACHE_SIZE)
def _find_docs(reader: IndexReader, parts: tuple[str, ...], requires_compound: bool) -> I64:
    term_hashes, doc_ids = reader.analyzer.hash_words(list(parts)), [np.empty(0, np.int64)]
    for segment_index, segment in enumerate(reader.segments):
        postings = [segment.read_postings(term_hash) for term_hash in np.unique(term_hashes)]
        if requires_compound:
            postings.append(segment.container["compound_docs"])
        candidates = reduce(lambda left, right: left[np.isin(left, right)], sorted(postings, key=len)).astype(np.int64)
        if len(candidates):
            term_ids = segment.terms.hashes.searchsorted(term_hashes)
            is_match = np.zeros(len(candidates), np.bool_)
            _flag_matches(reader.stream_addresses[segment_index], candidates, term_ids, is_match)
            doc_ids.append(make_doc_id(segment_index, candidates[is_match]))
    return np.concatenate(doc_ids)


def find_compound_docs(reader: IndexReader, parts: list[str], is_typed: bool = False) -> I64:
    """Return the ascending ids of the live documents that have the spellings `parts` as a compound.

    `is_typed` means that the query itself has this split, as `retryLimit` does. Then `retry_limit` always matches.
    """
    return _find_docs(reader, tuple(parts), not is_typed)
