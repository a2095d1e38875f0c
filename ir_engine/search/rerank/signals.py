"""The ranking signals. A pooled document's score is the sum of their values.

To add a signal, declare it with `_define_signal` and set its value in the function below the declaration. It is then
summed, explained, and fitted and ablated by benchmarks/ranking.py. The inputs are described in `features`.

The groups run in order:

1. Term signals are summed over the query's terms, and scaled so that the best document's total is 1.
2. Passage signals are added. The first two groups select a document's best passage, and are then those of that passage.
3. Document signals are added. The result is the document's base score.
4. Feedback signals depend on the base scores of the other documents: pseudo-relevance feedback.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from ir_engine.jit.decorators import inline_function
from ir_engine.search.rerank import features as feature
from ir_engine.search.rerank.features import Context, Features, compute_coverage
from ir_engine.search.rerank.query_terms import DOCUMENT_WEIGHT, UNIT_WEIGHT, get_relative_length, get_split_ratio
from ir_engine.store.passages import WHOLE_DOCUMENT
from ir_engine.util.arrays import F64

ComponentKind = Literal["term", "phrase", "position", "coverage", "theme", "feedback", "embedding"]

# The last axis of `reranker.Candidates.literal_matches`.
PHRASE_MATCH, EXACT_FORM_MATCH, FILE_NAME_MATCH, LITERAL_MATCH_COUNT = range(4)


class Signal(NamedTuple):
    """A signal's name, its default weight, and the `kind` and `label` of its component in an explanation.

    A signal without a label is split into several components, which `explain` labels by term, term pair or theme.
    """

    name: str
    weight: float
    kind: ComponentKind
    label: str


SIGNALS: list[Signal] = []


def _define_signal(name: str, weight: float, kind: ComponentKind, label: str = "") -> int:
    """Register a signal. Return its index in `weights` and `values`."""
    SIGNALS.append(Signal(name, weight, kind, label))
    return len(SIGNALS) - 1


BM25 = _define_signal("bm25", 1.0, "term")
SOFT_MATCH = _define_signal("soft_match", 2.8, "theme")
WORD_PAIRS = _define_signal("word_pairs", 0.3, "phrase")
PROXIMITY = _define_signal("proximity", 0.45, "phrase")
EARLY_POSITION = _define_signal("early_position", 0.8, "position", "query words come early")
TERM_SIGNAL_COUNT = len(SIGNALS)


@inline_function
def add_term_signals(weights: F64, context: Context, features: Features, term: int, values: F64) -> None:
    """Add one query term's signals to a document's `values`."""
    query, parameters, term_features = context.query, context.parameters, features.terms[term]
    term_weight, term_freq = query.weights[UNIT_WEIGHT, term], term_features[feature.TERM_FREQ]
    length_norm, doc_term_freq = features.scalars[feature.LENGTH_NORM], term_features[feature.DOC_TERM_FREQ]
    saturation = term_freq / (term_freq + length_norm)
    doc_saturation = doc_term_freq / (doc_term_freq + features.scalars[feature.DOC_LENGTH_NORM])
    passage_ratio = 1 / (1 + parameters.whole_document_odds * get_split_ratio(context.collection))
    values[BM25] += weights[BM25] * (
        passage_ratio * term_weight * saturation
        + (1 - passage_ratio) * query.weights[DOCUMENT_WEIGHT, term] * doc_saturation
    )

    # The theme cosine of term and passage counts as a fractional occurrence. The signal is the gain in BM25.
    cosine = max(0.0, term_features[feature.COSINE])
    soft_freq = term_freq + weights[SOFT_MATCH] * context.collection.theme_quality * cosine
    values[SOFT_MATCH] += passage_ratio * term_weight * (soft_freq / (soft_freq + length_norm) - saturation)

    # Every term counts alike, since the order of the words matters most where they are frequent.
    pair_count = term_features[feature.PAIR_COUNT] * (term_weight > 0)
    values[WORD_PAIRS] += weights[WORD_PAIRS] * pair_count / ((pair_count + 0.5) * query.content_count)

    values[PROXIMITY] += weights[PROXIMITY] * term_weight * term_features[feature.IS_IN_WINDOW]

    earliness = math.sqrt(get_relative_length(query)) * term_features[feature.EARLINESS]
    if features.scalars[feature.PASSAGE_ID] != WHOLE_DOCUMENT:
        earliness *= parameters.passage_earliness
    values[EARLY_POSITION] += weights[EARLY_POSITION] * term_weight * earliness


COVERAGE = _define_signal("coverage", 0.45, "coverage", "has all or most of the query")
HEADING_MATCH = _define_signal("heading_match", 0.3, "coverage", "a heading is close to the query")
DEFINITION = _define_signal("definition", 0.6, "coverage", "defines a name in the query")
EMBEDDING = _define_signal("embedding", 4.8, "embedding", "is close in meaning, by the embedding model")
_MAX_FULL_EMBEDDING_LENGTH = 100  # Up to this average document length in tokens, the signal has its full weight.


@inline_function
def get_embedding_weight(weights: F64, context: Context) -> float:
    """The longer the documents, the more evidence their words give, and the more passages are similar by chance."""
    relative_length = max(1.0, context.collection.average_doc_length / _MAX_FULL_EMBEDDING_LENGTH)
    return float(weights[EMBEDDING] * math.pow(relative_length, -context.parameters.embedding_length_exponent))


@inline_function
def set_passage_signals(weights: F64, context: Context, features: Features, values: F64) -> None:
    """The exponents keep the value of a partial coverage small."""
    passage_coverage = compute_coverage(context.query, features, feature.TERM_FREQ)
    document_coverage = compute_coverage(context.query, features, feature.DOC_TERM_FREQ)
    document_ratio = 0.75 * (1 - get_split_ratio(context.collection))  # Every book has the whole query somewhere.
    coverage = (1 - document_ratio) * passage_coverage**4 + document_ratio * document_coverage**16
    values[COVERAGE] = weights[COVERAGE] * coverage
    values[HEADING_MATCH] = weights[HEADING_MATCH] * features.scalars[feature.HEADING_STRENGTH]
    values[DEFINITION] = weights[DEFINITION] * features.scalars[feature.DEFINITION_STRENGTH]
    values[EMBEDDING] = get_embedding_weight(weights, context) * features.scalars[feature.SIMILARITY]


OTHER_PASSAGES = _define_signal("other_passages", 0.25, "coverage", "other passages match too")
TITLE_MATCH = _define_signal("title_match", 0.8, "coverage", "its title is close to the query")
IDENTIFIER = _define_signal("identifier", 1.0, "coverage", "has the joined words in a row")
EXACT_FORM = _define_signal("exact_form", 2.0, "coverage", "has the exact form")
FILE_NAME = _define_signal("file_name", 5.0, "coverage", "its file name is the query")


@inline_function
def set_document_signals(weights: F64, context: Context, features: Features, values: F64) -> None:
    values[OTHER_PASSAGES] = weights[OTHER_PASSAGES] * features.scalars[feature.OTHER_PASSAGE_SCORES]

    # The fraction of the title that is in the query, times the fraction of the query that is in the title.
    title_coverage = compute_coverage(context.query, features, feature.IS_IN_TITLE)
    values[TITLE_MATCH] = weights[TITLE_MATCH] * (features.scalars[feature.TITLE_RATIO] * title_coverage) ** 4


@inline_function
def set_literal_signals(weights: F64, literal_matches: F64, values: F64) -> None:
    values[IDENTIFIER] = weights[IDENTIFIER] * literal_matches[PHRASE_MATCH]
    values[EXACT_FORM] = weights[EXACT_FORM] * literal_matches[EXACT_FORM_MATCH]
    values[FILE_NAME] = weights[FILE_NAME] * literal_matches[FILE_NAME_MATCH]


TERM_FEEDBACK = _define_signal("term_feedback", 1.0, "feedback", "shares words with the best matches")
THEME_FEEDBACK = _define_signal("theme_feedback", 0.9, "feedback", "shares themes with the best matches")
_MAX_THEME_QUALITY, _THEME_QUALITY_EXPONENT = 1.5, 1.7


@inline_function
def compute_known_item_factor(context: Context, values: F64) -> float:
    """Return the factor of feedback and EMBEDDING: low if the query names a document. `values` is the pool's."""
    known_item_score = 0.0
    for row in values:
        known_item_score = max(known_item_score, row[DEFINITION] + row[TITLE_MATCH] + row[EXACT_FORM] + row[FILE_NAME])
    return 1 / (1 + context.parameters.known_item_damping * known_item_score)


@inline_function
def set_feedback_signals(
    weights: F64, context: Context, factor: float, term_cosine: float, theme_cosine: float, values: F64
) -> None:
    """`factor` is from `compute_known_item_factor`. A long query states its subject itself, and needs less feedback."""
    factor *= math.pow(get_relative_length(context.query), -context.parameters.feedback_query_exponent)
    values[TERM_FEEDBACK] = weights[TERM_FEEDBACK] * factor * term_cosine
    quality = min(context.collection.theme_quality, _MAX_THEME_QUALITY) ** _THEME_QUALITY_EXPONENT
    values[THEME_FEEDBACK] = weights[THEME_FEEDBACK] * factor * quality * max(0.0, theme_cosine)


SIGNAL_COUNT, DEFAULT_WEIGHTS = len(SIGNALS), np.array([signal.weight for signal in SIGNALS])
