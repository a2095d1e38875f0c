"""Score explanations. The kernels that rank also compute the components; this module splits and labels them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.document.document import Document
from ir_engine.lsa.labels import get_theme_labels
from ir_engine.lsa.model import has_themes
from ir_engine.search.matching.compiler import select_matching_terms
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.rerank import pipeline, signals
from ir_engine.search.rerank.embedding_matches import NO_SIMILARITIES
from ir_engine.search.rerank.literal_matches import LITERAL_SIGNALS, compute_literal_bonuses
from ir_engine.search.rerank.parameters import DEFAULT_PARAMETERS
from ir_engine.search.rerank.passage_selection import find_best_passage
from ir_engine.search.rerank.reranker import PAIR_TERM_COLUMN
from ir_engine.search.scoring import bm25, maxscore, query_vector
from ir_engine.search.term_vector import TermVector
from ir_engine.store.passages import WHOLE_DOCUMENT
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32, F64, U64, select_top_k
from ir_engine.vectors.kmeans import normalize_rows

_MAX_THEMES, _MIN_THEME_RATIO = 3, 0.05  # The themes that are named; the rest are summed as "other themes".
_MAX_LINKING_TERMS = 5
_LINKING_TEXT_LENGTH = 50_000  # Characters of the document that are searched for linking terms.
_MIN_COMPONENT_VALUE = 0.0005
_TOP_HIT_FEEDBACK_LABEL = "sets the subject of the results"
# With these, the signal BM25 is in proportion to the first stage's score.
_FIRST_STAGE_PARAMETERS = DEFAULT_PARAMETERS._replace(whole_document_odds=1e18)


@dataclass(frozen=True)
class ScoreComponent:
    """One part of a hit's score.

    Attributes:
        kind: "term", "phrase", "position", "coverage", "theme", "feedback" or "embedding".
        label: The term, term pair or theme that the part is for, or a description of the signal.
        value: What the part adds to the score.
    """

    kind: signals.ComponentKind
    label: str
    value: float


@dataclass(frozen=True)
class Explanation:
    """Why a hit has its score. `str()` formats it as a table.

    Attributes:
        score: The hit's score.
        parts: The components, largest first. Their values add up to `score`.
        linking: The document's words that are not in the query and relate it to the query by theme. Empty in keyword
            mode.
        passage: The number, heading path and location of the passage that was scored, or "" for the whole document.
    """

    score: float
    parts: tuple[ScoreComponent, ...]
    linking: tuple[str, ...]
    passage: str = ""

    def __str__(self) -> str:
        lines = [f"{part.value:+7.3f}  {part.kind:<11}{part.label}" for part in self.parts]
        footer = f"\nlinked by {', '.join(self.linking)}" if self.linking else ""
        footer += f"\nfrom {self.passage}" if self.passage else ""
        return "\n".join([*lines, f"{self.score:7.3f}  score{footer}"])


def find_linking_terms(reader: IndexReader, query: PreparedQuery, document: Document) -> tuple[U64, tuple[str, ...]]:
    """Return the hashes and words of the terms outside the query that add most to its theme cosine with `document`."""
    if not has_themes(reader) or (vector := query_vector.project_query(reader, query)) is None:
        return np.empty(0, np.uint64), ()
    term_vector = TermVector(reader, document, _LINKING_TEXT_LENGTH)
    terms = term_vector.select_linking_terms(normalize_rows(vector), query.term_hashes, _MAX_LINKING_TERMS)
    return term_vector.term_hashes[terms], term_vector.get_surface_forms(terms)


def _get_term_labels(reader: IndexReader, query: PreparedQuery, document: Document, term_hashes: U64) -> list[str]:
    """Return each term as the query spells it. A term from a wildcard takes its surface form in `document`."""
    text = query.scored_text
    query_words = [text[start:end].lower() for start, end in tokenizer.find_token_spans(text).tolist()]
    labels = dict(zip(reader.analyzer.hash_text(text).tolist(), query_words, strict=True))
    if not labels.keys() >= set(term_hashes.tolist()):
        # The segment's vocabulary is not used, since it also has the surface forms of deleted documents.
        text = "\n".join(map(str, [document.title, document.text, *document.extras.values()]))
        vocabulary = tokenizer.tokenize_documents([text]).vocabulary
        word_hashes = reader.analyzer.hash_words(reader.analyzer.list_spellings(vocabulary))
        for word_id in np.flatnonzero(np.isin(word_hashes, term_hashes)).tolist():
            labels.setdefault(int(word_hashes[word_id]), vocabulary.get_surface_form(word_id))
    return [labels.get(term_hash, "") for term_hash in term_hashes.tolist()]


def _split_by_term(labels: list[str], values: F64, total: float) -> Iterator[ScoreComponent]:
    """Split `total` among the terms in proportion to `values`."""
    for label, value in zip(labels, values * (total / (values.sum() or 1)), strict=True):
        yield ScoreComponent("term", label, float(value))


def _split_by_term_pair(labels: list[str], values: F64, other_terms: F64, total: float) -> Iterator[ScoreComponent]:
    """Split `total` among the terms in proportion to `values`, and report each under the pair with its other term."""
    pair_values: dict[tuple[int, ...], float] = defaultdict(float)
    for term in np.flatnonzero(values).tolist():
        pair_values[tuple(sorted((term, int(other_terms[term]))))] += values[term]
    scale = total / (values.sum() or 1)
    for (first, second), value in pair_values.items():
        yield ScoreComponent("phrase", f"{labels[first]} next to {labels[second]}", float(value * scale))


def _split_by_theme(reader: IndexReader, products: F32, total: float) -> Iterator[ScoreComponent]:
    """Split `total` among the themes by their positive `products`, which add up to a cosine."""
    values = products.astype(np.float64) * total / max(products.clip(min=0).sum(), 1e-12)
    themes = [theme for theme in select_top_k(values, _MAX_THEMES).tolist() if values[theme] > _MIN_THEME_RATIO * total]
    for theme in themes:
        yield ScoreComponent("theme", get_theme_labels(reader)[theme], float(values[theme]))
    yield ScoreComponent("theme", "other themes", float(total - values[themes].sum()))


def _read_vector(reader: IndexReader, doc_id: int, passage_id: int) -> F32:
    segment, local_doc_id = reader.locate_doc(doc_id)
    return np.asarray(segment.read_vectors(segment.get_vector_ids(local_doc_id, [passage_id]))[0])


def _explain_keyword_score(
    query: PreparedQuery, doc_id: int, document: Document, score: float
) -> Iterator[ScoreComponent]:
    """Score each term alone. The kernel rounds a single term more finely, so the results are scaled to `score`."""
    reader = query.reader
    term_hashes, term_indexes = np.unique(query.term_hashes, return_inverse=True)
    # A content term with a boost of 0 accompanies each term, so that a stopword stays optional as in the query.
    content_hash, match_set = select_matching_terms(term_hashes)[:1], reader.make_bitset_of(np.array([doc_id]))
    values = [
        maxscore.rank_by_bm25(reader, np.append(term_hash, content_hash), np.array([boost, 0.0]), match_set, 1)[1][0]
        for term_hash, boost in zip(term_hashes, np.bincount(term_indexes, query.boosts), strict=True)
    ]
    bonuses = compute_literal_bonuses(reader, query)
    if bonuses and doc_id in bonuses[0]:
        bonus_values = bonuses[1][bonuses[0].searchsorted(doc_id)]
        if score - sum(values) > bonus_values.sum() / 2:  # A search with mode="keyword" added no bonus.
            for signal, value in zip(LITERAL_SIGNALS, bonus_values.tolist(), strict=True):
                yield ScoreComponent(signals.SIGNALS[signal].kind, signals.SIGNALS[signal].label, value)
                score -= value
    yield from _split_by_term(_get_term_labels(reader, query, document, term_hashes), np.array(values), score)


def _explain_hybrid_score(
    query: PreparedQuery, doc_id: int, passage_id: int, document: Document, score: float
) -> Iterator[ScoreComponent]:
    """Rerank again with a report on `doc_id`."""
    reader, query = query.reader, query.remove_filters()
    retrieval = pipeline.collect_candidates(reader, query, 0)
    assert retrieval
    terms, candidates = retrieval.terms, retrieval.candidates
    labels = _get_term_labels(reader, query, document, terms.terms[:, bm25.TERM_HASH].astype(np.uint64))
    if is_tail_hit := doc_id not in candidates.pool:
        retrieval = retrieval._replace(
            candidates=candidates._replace(pool=np.array([doc_id]), similarities=NO_SIMILARITIES)
        )
    report = np.zeros((len(labels) + 1, signals.SIGNAL_COUNT))
    parameters = _FIRST_STAGE_PARAMETERS if is_tail_hit else DEFAULT_PARAMETERS
    ranked_ids, _, _ = pipeline.score_pool(reader, retrieval, parameters, explain_doc_id=doc_id, report=report)
    term_values, values = report[:-1], report[-1]
    if is_tail_hit:  # Its score is the first stage's, which is BM25 alone.
        yield from _split_by_term(labels, term_values[:, signals.BM25], score)
        return
    values *= score / (values.sum() or 1)  # A deferred hit was scaled down after reranking.
    window_terms = np.flatnonzero(term_values[:, signals.PROXIMITY]).tolist()
    term_parts = term_values[:, signals.BM25] * values[signals.BM25] / (term_values[:, signals.BM25].sum() or 1)
    if len(window_terms) > 1:
        label = " near ".join(labels[term] for term in window_terms)
        yield ScoreComponent("phrase", label, float(values[signals.PROXIMITY]))
    else:  # A window of one term shows only that the term occurs.
        term_parts[window_terms] += values[signals.PROXIMITY]
    yield from _split_by_term(labels, term_parts, term_parts.sum())
    yield from _split_by_term_pair(
        labels, term_values[:, signals.WORD_PAIRS], term_values[:, PAIR_TERM_COLUMN], values[signals.WORD_PAIRS]
    )
    if values[signals.SOFT_MATCH]:
        products = _read_vector(reader, doc_id, passage_id) * terms.vectors[-1]
        yield from _split_by_theme(reader, products, values[signals.SOFT_MATCH])
    if ranked_ids[0] == doc_id:
        feedback_signals = [signals.TERM_FEEDBACK, signals.THEME_FEEDBACK]
        yield ScoreComponent("feedback", _TOP_HIT_FEEDBACK_LABEL, float(values[feedback_signals].sum()))
        values[feedback_signals] = 0
    for signal, value in zip(signals.SIGNALS, values.tolist(), strict=True):
        if signal.label:
            yield ScoreComponent(signal.kind, signal.label, value)


def _merge_small_components(components: Iterable[ScoreComponent]) -> tuple[ScoreComponent, ...]:
    """Sort by descending value, and add the components that would be displayed as zero to the largest."""
    parts = sorted((part for part in components if part.value), key=lambda part: -part.value)
    remainder = sum(part.value for part in parts[1:] if abs(part.value) < _MIN_COMPONENT_VALUE)
    largest = [replace(part, value=part.value + remainder) for part in parts[:1]]
    return (*largest, *(part for part in parts[1:] if abs(part.value) >= _MIN_COMPONENT_VALUE))


def _describe_passage(reader: IndexReader, doc_id: int, passage_id: int) -> str:
    if passage_id == WHOLE_DOCUMENT:
        return ""
    segment, local_doc_id = reader.locate_doc(doc_id)
    passage_ids, document = segment.get_passage_ids(local_doc_id), reader.read_excerpt(doc_id, passage_id).document
    location = document.format_location() if document.blocks else ""
    details = filter(None, [" › ".join(document.get_heading_path()), location])
    return ", ".join([f"passage {passage_ids.index(passage_id) + 1} of {len(passage_ids)}", *details])


def explain_score(query: PreparedQuery, mode: str, doc_id: int, document: Document, score: float) -> Explanation:
    """Explain the `score` that `document` got for `query` in `mode`."""
    reader, passage_id = query.reader, WHOLE_DOCUMENT
    if mode == "keyword":
        components = _explain_keyword_score(query, doc_id, document, score)
    elif mode == "hybrid":
        passage_id = find_best_passage(query, doc_id)
        components = _explain_hybrid_score(query, doc_id, passage_id, document, score)
    else:
        vector = query_vector.project_query(reader, query)
        assert vector is not None
        segment, local_doc_id = reader.locate_doc(doc_id)
        passage_ids = [WHOLE_DOCUMENT, *segment.get_passage_ids(local_doc_id)]
        vectors = segment.read_vectors(segment.get_vector_ids(local_doc_id, passage_ids))
        index = int(np.abs(vectors @ vector - score).argmin())  # An IVF search may not have scanned the nearest.
        passage_id, components = passage_ids[index], _split_by_theme(reader, vectors[index] * vector, score)
    linking = () if mode == "keyword" else find_linking_terms(reader, query, document)[1]
    return Explanation(
        score, _merge_small_components(components), linking, _describe_passage(reader, doc_id, passage_id)
    )
