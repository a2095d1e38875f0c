"""Postings: for each term, the documents that contain it and its frequency in each.

A posting is a u16 local doc id and one frequency byte. The byte's top bit says that the term is in the title, and
its other bits are the term frequency. Positions are not stored; phrases are matched in the forward index.
"""

from typing import Any, NamedTuple

import numpy as np

from ir_engine.analysis.token_stream import TermTable, TokenStream
from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.jit.intrinsics import as_pointer, to_int64
from ir_engine.store.address_table import OVERFLOW, OVERFLOW_COUNT
from ir_engine.store.forward_index import TITLE_MARKER
from ir_engine.util.arrays import I32, I64, U8, U16, U32, Array, as_read_only, compute_offsets

IN_TITLE_FLAG = 128
OVERFLOW_TERM_FREQ = 127  # The term frequency is at least this, and is stored in the overflow section.


class _TermVectors(NamedTuple):
    """The distinct terms of each document, before inversion."""

    entries: U32  # Rows of term id and `2 * term_freq + is_in_title`. Row 0 is unused.
    offsets: I64  # Document d has the entries from [d] to [d + 1].
    doc_lengths: U32
    term_stats: U32  # Rows of doc_freq and total_term_freq, by term id.


@inline_function
def seek_doc_id(doc_ids: Any, low: int, high: int, target: int) -> int:
    """Return the first index from `low` to `high` whose doc id is at least `target`, or `high`. Branchless."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (doc_ids[low + half - 1] < target)
        size -= half
    return int(low + (size > 0 and doc_ids[low] < target))


@inline_function
def decode_term_freq(address_table: I64, segment_index: int, posting_index: int, frequency_byte: Any) -> int:
    if frequency_byte & OVERFLOW_TERM_FREQ != OVERFLOW_TERM_FREQ:
        return int(frequency_byte & OVERFLOW_TERM_FREQ)
    overflow = as_pointer(address_table[segment_index, OVERFLOW], np.uint32)
    low, high = 0, address_table[segment_index, OVERFLOW_COUNT] - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if overflow[2 * middle] < posting_index else (low, middle)
    return to_int64(overflow[2 * low + 1])


@kernel
def _count_terms(codes: U32, offsets: I64, word_term_ids: I32, last_entries: U32, vectors: _TermVectors) -> None:
    """Fill `vectors`. `last_entries` is zeroed scratch space for each term's most recent entry."""
    entries, entry_offsets, doc_lengths, term_stats = vectors
    entry_count = np.uint32(1)
    for local_doc_id in range(len(offsets) - 1):
        first_entry = entry_count
        is_in_title = False
        doc_length = 0
        for position in range(np.uint64(offsets[local_doc_id]), np.uint64(offsets[local_doc_id + 1])):
            word_id = codes[position] >> np.uint32(1)
            if word_term_ids[word_id] < 0:
                is_in_title = word_id == TITLE_MARKER
                continue
            term_id = np.uint32(word_term_ids[word_id])
            is_new = last_entries[term_id] < first_entry
            entry = entry_count if is_new else last_entries[term_id]
            last_entries[term_id] = entry
            entries[entry, 0] = term_id
            entries[entry, 1] = (entries[entry, 1] + 2) | is_in_title
            entry_count = np.uint32(entry_count + is_new)
            doc_length += 1
        entry_offsets[local_doc_id + 1] = entry_count
        doc_lengths[local_doc_id] = doc_length
        for entry in range(np.uint64(first_entry), np.uint64(entry_count)):
            term_stats[entries[entry, 0], 0] += 1
            term_stats[entries[entry, 0], 1] += entries[entry, 1] >> 1


@kernel
def _invert(entries: U32, offsets: I64, cursors: U32, doc_ids: U16, frequency_bytes: U8, overflow: U32) -> int:
    """Append each entry to its term's postings at `cursors`. Return the number of rows written to `overflow`."""
    overflow_count = 0
    for local_doc_id in range(len(offsets) - 1):
        for entry in range(np.uint64(offsets[local_doc_id]), np.uint64(offsets[local_doc_id + 1])):
            term_id, term_freq = entries[entry, 0], np.int64(entries[entry, 1] >> 1)
            posting_index = cursors[term_id]
            cursors[term_id] += 1
            doc_ids[posting_index] = local_doc_id
            title_flag = IN_TITLE_FLAG * (entries[entry, 1] & 1)
            frequency_bytes[posting_index] = min(term_freq, OVERFLOW_TERM_FREQ) + title_flag
            if term_freq >= OVERFLOW_TERM_FREQ:
                overflow[overflow_count, 0], overflow[overflow_count, 1] = posting_index, term_freq
                overflow_count += 1
    return overflow_count


def _build_term_vectors(tokens: TokenStream, terms: TermTable) -> _TermVectors:
    vectors = _TermVectors(
        np.zeros((len(tokens.codes) + 1, 2), np.uint32),
        np.ones(len(tokens) + 1, np.int64),
        np.empty(len(tokens), np.uint32),
        np.zeros((len(terms.hashes), 2), np.uint32),
    )
    last_entries = np.zeros(len(terms.hashes), np.uint32)
    _count_terms(tokens.codes, tokens.offsets, as_read_only(terms.word_term_ids), last_entries, vectors)
    return vectors


def compute_term_stats(tokens: TokenStream, terms: TermTable) -> U32:
    """Return a row of doc_freq and total_term_freq for each term."""
    return _build_term_vectors(tokens, terms).term_stats


def build_postings(tokens: TokenStream, terms: TermTable) -> dict[str, Array]:
    """Return the sections that keyword search reads, by their stored names."""
    vectors = _build_term_vectors(tokens, terms)
    offsets = compute_offsets(vectors.term_stats[:, 0]).astype(np.uint32)
    doc_ids, frequency_bytes = np.empty(offsets[-1], np.uint16), np.empty(offsets[-1], np.uint8)
    overflow = np.empty((len(tokens.codes) // OVERFLOW_TERM_FREQ, 2), np.uint32)
    overflow = overflow[: _invert(vectors.entries, vectors.offsets, offsets.copy(), doc_ids, frequency_bytes, overflow)]
    return {
        "term_keys": terms.hashes,
        "term_starts": offsets,
        "term_counts": vectors.term_stats[:, 1],
        "places": doc_ids,
        "frequencies": frequency_bytes,
        "overflow": overflow[np.argsort(overflow[:, 0])],
        "lengths": vectors.doc_lengths,
    }
