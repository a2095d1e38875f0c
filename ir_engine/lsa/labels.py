"""Labels for themes and clusters, and the themes of the corpus, a document or a text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ir_engine.analysis.data_filter import is_readable
from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.document.document import Document
from ir_engine.errors import NotFoundError, UsageError
from ir_engine.lsa.model import compute_document_rows, get_column_name, get_model, mask_deleted_terms
from ir_engine.lsa.tokenized_text import tokenize_passages
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import F32, F64, I64, Array, select_top_k
from ir_engine.util.cache import cached_on_owner
from ir_engine.util.validation import validate_integer
from ir_engine.vectors.kmeans import normalize_rows

CANDIDATE_TERM_COUNT = 24  # The number of columns to pass to `select_readable_terms`.
TOP_DOCUMENT_COUNT = 5
_MIN_LABEL_TERMS, _MAX_TERMS = 3, 8
_MIN_PHRASE_SCORE_RATIO = 0.45  # A phrase replaces one of its words if it has this ratio of the word's score.
_MIN_TERM_SCORE_RATIO = 0.02  # Relative to the best score. Lower-scoring terms are noise.
_CANDIDATE_DOCUMENT_COUNT = 20  # For each theme.
_CHUNK_SIZE = 8192
_MAX_TEXT_THEMES, _MIN_TEXT_THEME_SHARE = 8, 0.02
_MIN_MEMBER_SHARE = 0.1  # A text belongs to its highest-weighted theme, and to any other with this share.


@dataclass(frozen=True)
class Theme:
    """One coordinate of the LSA space.

    Attributes:
        number: The index of its coordinate in theme vectors.
        label: The first three terms, or more if another theme would have the same label.
        terms: Up to eight words and phrases, no two of which share a stem.
        share: Its fraction of the corpus, or of the requested document or text. Shares of all themes sum to 1.
        documents: The ids of its five highest-weighted documents.
        titles: The titles of `documents`.
    """

    number: int
    label: str
    terms: tuple[str, ...]
    share: float
    documents: tuple[str, ...]
    titles: tuple[str, ...]


@cached_on_owner
def get_theme_labels(reader: IndexReader) -> list[str]:
    """Return the label of each coordinate of the theme space."""
    return make_distinct_labels(_get_theme_terms(reader), "theme")


def list_themes(reader: IndexReader, of: Document | str | None = None) -> list[Theme]:
    """Return the themes of the corpus, or the main themes of a document, word or text, by descending share."""
    model = get_model(reader)
    if not isinstance(of, Document | str | None):
        raise UsageError(f"`of` must be a Document, a string or None, not {type(of).__name__}.")
    themes = _get_corpus_themes(reader)
    if of is None:
        return sorted((theme for theme in themes if theme.documents), key=lambda theme: -theme.share)
    token_hashes = tokenize_passages(reader.analyzer, of)[0].token_hashes
    shares = _compute_shares(_compute_energy(model.project_terms(mask_deleted_terms(reader, token_hashes))))
    ranked = [index for index in select_top_k(shares, _MAX_TEXT_THEMES) if themes[index].documents]
    if not ranked and isinstance(of, str):
        raise NotFoundError(
            f"No theme contains a word of {of[:60]!r}. Themes contain the content words that several documents use; "
            "check the spelling, or refit if the documents are new."
        )
    return [
        replace(themes[index], share=float(shares[index]))
        for index in ranked
        if index == ranked[0] or shares[index] >= _MIN_TEXT_THEME_SHARE
    ]


def list_theme_members(reader: IndexReader, number: int) -> I64:
    """Return the doc ids of a theme: its `Theme.documents`, then the other members by descending weight."""
    number, theme_count = validate_integer("theme", number, 0), get_model(reader).theme_count
    if number >= theme_count:
        raise NotFoundError(f"There is no theme {number}. The index has {theme_count}, numbered from 0.")
    return _rank_theme_members(reader, number)


def select_readable_terms(reader: IndexReader, columns: Array, scores: Array) -> tuple[str, ...]:
    """Return the best of `columns`, given by descending score, as words and phrases that share no stem."""
    ranked = [
        (name, _get_content_stems(reader, column), score)
        for column, score in zip(columns.tolist(), scores.tolist(), strict=True)
        if score >= _MIN_TERM_SCORE_RATIO * scores[0] and (name := get_column_name(reader, column))
    ]
    # A single letter is kept as the top term, where it can be a name such as "c".
    readable = [term for rank, term in enumerate(ranked) if is_readable(term[0]) or (rank == 0 and term[0].isalpha())]
    return tuple(islice(_deduplicate_by_stem(readable or ranked), _MAX_TERMS))


def get_readable_names(reader: IndexReader, columns: I64) -> dict[int, str]:
    """Return the name of each column that is in a live document and is meaningful without context."""
    names = {column: get_column_name(reader, column) for column in columns.tolist()}
    return {column: name for column, name in names.items() if name and is_readable(name)}


def make_distinct_labels(term_lists: Iterable[tuple[str, ...]], kind: str) -> list[str]:
    """Join the first terms of each list, and more of them if the label would repeat an earlier one."""
    labels: dict[str, None] = {}
    for index, terms in enumerate(term_lists):
        candidates = [", ".join(terms[:count]) for count in range(_MIN_LABEL_TERMS, _MAX_TERMS + 1)]
        fallback = f"{candidates[0]} ({index})" if terms else f"{kind} {index}"
        labels[next((label for label in candidates if label and label not in labels), fallback)] = None
    return list(labels)


def get_display_titles(reader: IndexReader, doc_ids: Array) -> list[str]:
    """Return each document's title, or else the first 12 words of its text, or else its id."""
    return [
        document.title or " ".join(document.text[:200].split()[:12]) or document.id
        for document in reader.read_documents(doc_ids)
    ]


@cached_on_owner
def _get_phrase_hashes(reader: IndexReader) -> frozenset[int]:
    return frozenset(get_model(reader).vectorizer.phrase_hashes.tolist())


def _get_content_stems(reader: IndexReader, column: int) -> frozenset[int]:
    """Return the term hashes of a column's content words."""
    model = get_model(reader)
    term_hash = int(model.vectorizer.term_hashes[column])
    if term_hash not in _get_phrase_hashes(reader):
        return frozenset([term_hash])
    token_hashes = reader.analyzer.hash_text(model.column_names[column])
    return frozenset(token_hashes[~is_stopword(token_hashes)].tolist())


def _deduplicate_by_stem(ranked: list[tuple[str, frozenset[int], float]]) -> Iterator[str]:
    """Yield the names of (name, stems, score) entries, preferring a phrase to a word that it contains."""
    used_stems: set[int] = set()
    for name, stems, score in ranked:
        if used_stems.isdisjoint(stems):
            phrases = (
                (phrase, phrase_stems)
                for phrase, phrase_stems, phrase_score in ranked
                if stems < phrase_stems
                and phrase_score >= _MIN_PHRASE_SCORE_RATIO * score
                and used_stems.isdisjoint(phrase_stems)
            )
            name, stems = next(phrases, (name, stems))
            used_stems |= stems
            yield name


@cached_on_owner
def _get_theme_terms(reader: IndexReader) -> list[tuple[str, ...]]:
    vectors = get_model(reader).term_vectors
    # Only terms with a large loading can rank first in a theme, and reading all rows column by column is slow.
    columns = np.sort(select_top_k(vectors.max(axis=1), 4 * CANDIDATE_TERM_COUNT * vectors.shape[1]))
    # A frequent word loads on every theme, so each loading is weighted by its fraction of the word's norm.
    theme_scores = np.ascontiguousarray((np.maximum(vectors[columns], 0) * np.abs(normalize_rows(vectors[columns]))).T)
    top_indexes = (select_top_k(scores.round(6), CANDIDATE_TERM_COUNT) for scores in theme_scores)
    return [
        select_readable_terms(reader, columns[top], np.sqrt(scores[top]))
        for scores, top in zip(theme_scores, top_indexes, strict=True)
    ]


def _compute_energy(vectors: Array) -> Array:
    """Return the squared positive coordinates. After the rotation, negative ones are small and carry no subject."""
    return np.asarray(np.square(np.maximum(vectors, 0)))


def _compute_shares(energy: Array) -> F64:
    return energy.astype(np.float64) / max(float(energy.sum()), 1e-30)


def _scan_document_vectors(reader: IndexReader) -> tuple[F64, I64]:
    """Return each theme's share of the live passages and short documents, and the doc ids in any theme's top k."""
    doc_ids, theme_count = reader.list_doc_ids(), get_model(reader).theme_count
    total_energy, min_competitive_energy = np.zeros(theme_count), np.zeros(theme_count, np.float32)
    top_ids, top_energy = np.empty(0, np.int64), np.empty((0, theme_count), np.float32)
    for start in range(0, len(doc_ids), _CHUNK_SIZE):
        chunk = doc_ids[start : start + _CHUNK_SIZE]
        energy = _compute_energy(reader.read_vectors(chunk))
        total_energy += energy.sum(axis=0)
        is_competitive = (energy > min_competitive_energy).any(axis=1)
        top_ids, top_energy = np.append(top_ids, chunk[is_competitive]), np.vstack([top_energy, energy[is_competitive]])
        theme_rows = [select_top_k(column, _CANDIDATE_DOCUMENT_COUNT) for column in np.ascontiguousarray(top_energy.T)]
        min_competitive_energy[:] = [
            top_energy[rows[-1], theme] if len(rows) == _CANDIDATE_DOCUMENT_COUNT else 0
            for theme, rows in enumerate(theme_rows)
        ]
        rows = np.unique(np.concatenate(theme_rows))
        top_ids, top_energy = top_ids[rows], top_energy[rows]
    return _compute_shares((total_energy + sum(map(_sum_passage_energy, reader.segments))).clip(min=0)), top_ids


def _sum_passage_energy(segment: SegmentReader) -> Array | int:
    """Return the energy of the live passages, minus that of their whole documents, which they replace."""
    passage_counts = np.diff(segment.passage_offsets)
    long_doc_ids = np.flatnonzero(segment.is_live & (passage_counts > 0))
    passage_vector_ids = len(segment) + np.flatnonzero(segment.is_live.repeat(passage_counts))
    return sum(
        sign * _compute_energy(segment.read_vectors(vector_ids[start : start + _CHUNK_SIZE])).sum(0, np.float64)
        for sign, vector_ids in ((1, passage_vector_ids), (-1, long_doc_ids))
        for start in range(0, len(vector_ids), _CHUNK_SIZE)
    )


@cached_on_owner
def _get_corpus_themes(reader: IndexReader) -> list[Theme]:
    shares, candidate_ids = _scan_document_vectors(reader)
    # Stored vectors are normalized, which overrates a poorly explained document. The raw projection ranks them.
    projections = compute_document_rows(reader, candidate_ids).multiply(get_model(reader).term_vectors)
    themes = []
    for index, (label, terms) in enumerate(zip(get_theme_labels(reader), _get_theme_terms(reader), strict=True)):
        doc_ids = candidate_ids[select_top_k(projections[:, index].round(4), TOP_DOCUMENT_COUNT if terms else 0)]
        external_ids, titles = tuple(reader.read_external_ids(doc_ids)), tuple(get_display_titles(reader, doc_ids))
        themes.append(Theme(index, label, terms, float(shares[index]), external_ids, titles))
    return themes


@cached_on_owner
def _get_theme_memberships(reader: IndexReader) -> tuple[I64, I64, F32]:
    """Return a doc id, a theme and a weight for each main theme of each live document, and of each of its passages."""
    chunks = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    for segment_index, segment in enumerate(reader.segments):
        local_doc_ids = segment.list_vector_doc_ids().astype(np.int64)
        live_vector_ids = np.flatnonzero(segment.is_live[local_doc_ids])
        for start in range(0, len(live_vector_ids), _CHUNK_SIZE):
            vector_ids = live_vector_ids[start : start + _CHUNK_SIZE]
            energy = _compute_energy(segment.read_vectors(vector_ids))
            min_energy = np.minimum(energy.max(axis=1), _MIN_MEMBER_SHARE * energy.sum(axis=1)).clip(min=1e-30)
            rows, themes = np.nonzero(energy >= min_energy[:, None])
            chunks.append((make_doc_id(segment_index, local_doc_ids[vector_ids[rows]]), themes, energy[rows, themes]))
    doc_ids, themes, weights = map(np.concatenate, zip(*chunks, strict=True))
    return doc_ids, themes, weights


@cached_on_owner
def _rank_theme_members(reader: IndexReader, number: int) -> I64:
    doc_ids, themes, weights = _get_theme_memberships(reader)
    entries = np.flatnonzero(themes == number)
    top_ids = np.fromiter(map(reader.find_doc_id, _get_corpus_themes(reader)[number].documents), np.int64)
    ranked: I64 = np.concatenate([top_ids, doc_ids[entries[np.argsort(-weights[entries], kind="stable")]]])
    return ranked[np.sort(np.unique(ranked, return_index=True)[1])]
