"""The tunable parameters of hybrid ranking. One set serves every corpus; benchmarks/ranking.py fits and ablates it."""

from typing import NamedTuple


class RankingParameters(NamedTuple):
    """The parameters of the term weights, of BM25 and of feedback. `signals.SIGNALS` has the weights of the signals.

    Some of them apply in proportion to the corpus's *split ratio*: 1 minus its document count over its passage count.
    That is 0 for abstracts, and nearly 1 for books.

    Attributes:
        burstiness_exponent: A query term's weight is its IDF times this power of its burstiness. The power falls to 0
            as the split ratio rises.
        repeat_exponent: The weight is also multiplied by this power of the term's frequency in the query.
        k1: BM25's k1, for a passage or a short document.
        b_odds: The odds of BM25's b, for a query of eight content terms.
        query_length_exponent: They are multiplied by this power of the query's length relative to eight.
        long_k1: BM25's k1 for whole documents, at a split ratio of 1.
        whole_document_odds: The odds of the whole document's BM25 against its best passage's, at a split ratio of 1.
        title_boost: Added to the frequency of a term that is in the title or in a heading.
        passage_earliness: The value of an early position in a passage, relative to that in a short document.
        feedback_sharpness: The inverse temperature of the softmax that turns base scores into feedback weights.
        feedback_query_exponent: Feedback is divided by this power of the length of the query.
        known_item_damping: It is also divided by 1 plus this multiple of the best sum of the look-up signals.
        negative_feedback: The multiple of the pool's mean theme vector that is subtracted from the feedback vector.
        embedding_length_exponent: The signal `embedding` is divided by this power of the average document length.
    """

    burstiness_exponent: float = 0.75
    repeat_exponent: float = 0.6
    k1: float = 1.2
    b_odds: float = 1.2
    query_length_exponent: float = 0.3
    long_k1: float = 3.0
    whole_document_odds: float = 1.0
    title_boost: float = 2.0
    passage_earliness: float = 0.2
    feedback_sharpness: float = 7.5
    feedback_query_exponent: float = 0.25
    known_item_damping: float = 4.0
    negative_feedback: float = 0.5
    embedding_length_exponent: float = 0.5


DEFAULT_PARAMETERS = RankingParameters()
