"""A document as a set of 64-bit features: the hashes of its word shingles, or of its terms."""

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.dedup.hash_stream import HashStream
from ir_engine.hashing.minhash import count_shingles, hash_shingle
from ir_engine.jit.decorators import kernel
from ir_engine.jit.intrinsics import mix_bits
from ir_engine.util.arrays import I64, U32, U64

Features = tuple[U64, I64]  # The distinct features of consecutive documents, and how many each document has.


def extract_features(stream: HashStream, uses_terms: bool, blocking_keys: U64 | None = None) -> Features:
    """Return each document's distinct features. Documents with different `blocking_keys` share none."""
    sizes = np.diff(stream.offsets)
    table = np.empty(4 << int(sizes.max(initial=0)).bit_length(), np.uint32)
    features = np.empty(len(stream.hashes), np.uint64)
    seeds = np.zeros(len(sizes), np.uint64) if blocking_keys is None else blocking_keys
    return features[: _collect_features(*stream, uses_terms, seeds, table, features, sizes)], sizes


@kernel
def _collect_features(
    hashes: U64, offsets: I64, uses_terms: bool, seeds: U64, table: U32, features: U64, sizes: I64
) -> int:
    """Fill `features` and `sizes`, and return the total. `table` is a hash set with linear probing; 0 is empty."""
    count = 0
    for document in range(len(sizes)):
        start, end, first = offsets[document], offsets[document + 1], count
        capacity = 2
        while capacity < 2 * (end - start):
            capacity *= 2
        for slot in range(capacity):
            table[slot] = 0
        skips_stopwords = False  # They are features only in a text that has no other terms.
        for index in range(start, end if uses_terms else start):
            skips_stopwords |= not is_stopword(hashes[index])
        for index in range(start, end if uses_terms else start + count_shingles(end - start)):
            feature = hashes[index] if uses_terms else hash_shingle(hashes, index, end)
            if skips_stopwords and is_stopword(feature):
                continue
            feature = mix_bits(feature + seeds[document])
            slot = int(np.int64(feature)) & (capacity - 1)
            while table[slot] and features[first + table[slot] - 1] != feature:
                slot = (slot + 1) & (capacity - 1)
            if not table[slot]:
                features[count] = feature
                count += 1
                table[slot] = count - first
        sizes[document] = count - first
    return count
