"""Words ranked by burstiness (residual IDF). A content word concentrates in few documents; a stopword does not."""

from dataclasses import dataclass

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.mining.words.vocabulary import get_vocabulary
from ir_engine.store.reader import IndexReader
from ir_engine.terms.burstiness import shrink_estimate
from ir_engine.util.arrays import F64, I64
from ir_engine.util.validation import validate_integer


@dataclass(frozen=True)
class WordStatistics:
    """The distribution of a word over the live titles and texts.

    Attributes:
        text: Its most frequent surface form.
        burstiness: Its residual IDF in bits, shrunk toward a prior if the word is rare.
        rarity: Its IDF in bits.
        documents: Its document frequency.
        count: Its number of occurrences.
    """

    text: str
    burstiness: float
    rarity: float
    documents: int
    count: int


def rank_content_words(reader: IndexReader, k: int | None = 20) -> list[WordStatistics]:
    """Return the top `k` words by descending burstiness, or all words if `k` is None."""
    k = None if k is None else validate_integer("k", k, 1)
    vocabulary = get_vocabulary(reader)
    entries = np.flatnonzero(~vocabulary.is_phrase & vocabulary.is_readable)
    if reader.doc_count < 2 or not len(entries):
        raise UsageError("This index is too small to estimate burstiness. Add more documents.")
    doc_freqs, counts = vocabulary.doc_freqs[entries], vocabulary.counts[entries]
    burstiness = shrink_estimate(np.log2(_compute_expected_doc_freqs(reader, counts) / doc_freqs), doc_freqs)
    idf = np.log2(reader.doc_count / doc_freqs)
    return [
        WordStatistics(
            vocabulary.surface_forms[entries[index]],
            float(burstiness[index]),
            float(idf[index]),
            int(doc_freqs[index]),
            int(counts[index]),
        )
        for index in np.lexsort((-idf, -burstiness))[:k].tolist()
    ]


def _compute_expected_doc_freqs(reader: IndexReader, counts: I64) -> F64:
    """Return the doc_freq of a word with each of `counts` occurrences under a Poisson model.

    The rate is proportional to document length. With one rate for all documents, "the" would appear bursty.
    """
    segment_lengths = [np.diff(segment.read_tokens(words=False).offsets) for segment in reader.segments]
    lengths, doc_counts = np.unique(np.concatenate(segment_lengths), return_counts=True)
    relative_lengths = lengths / (lengths @ doc_counts)
    distinct_counts, inverse = np.unique(counts, return_inverse=True)
    return np.array([-np.expm1(-count * relative_lengths) @ doc_counts for count in distinct_counts])[inverse]
