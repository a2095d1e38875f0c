"""The similarity of two texts, by their terms and by their themes."""

from dataclasses import dataclass, replace

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.document.document import Document
from ir_engine.document.structure import slice_blocks
from ir_engine.errors import UsageError
from ir_engine.lsa.confidence import compute_text_coverage
from ir_engine.lsa.labels import get_theme_labels
from ir_engine.lsa.model import get_model
from ir_engine.lsa.tokenized_text import tokenize_passages
from ir_engine.search.passage_alignment import align_passages
from ir_engine.search.scoring import dense, query_vector
from ir_engine.search.term_vector import TermVector
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32, I64, select_top_k
from ir_engine.vectors.kmeans import normalize_rows

_NEIGHBOUR_COUNT, _MIN_NEIGHBOUR_COSINE = 20, 0.1
_DOCUMENTS_PER_NEIGHBOUR = 15
_MAX_THEMES, _MIN_THEME_SALIENCE = 8, 0.005
_MAX_SHARED_TERMS = 12
_MAX_LINKS, _MAX_LINK_CANDIDATES, _MIN_LINK_SIMILARITY = 6, 15, 0.3
_MIN_LINKED_THEME_SIMILARITY = 0.15  # Texts below this get no links.
_FULL_CONFIDENCE_NORM = 0.6


@dataclass(frozen=True)
class ThemePair:
    """One coordinate of the theme vectors of two texts. The norm of each vector is its text's confidence.

    Attributes:
        number: The theme's number.
        label: The theme's label.
        first: The coordinate of the first text.
        second: The coordinate of the second text.
    """

    number: int
    label: str
    first: float
    second: float


@dataclass(frozen=True)
class Link:
    """Two words that are close in theme space, each of which is in only one of the texts.

    Attributes:
        first: The word of the first text.
        second: The word of the second text.
        similarity: Their cosine, times 1 - 1 / doc_freq of the rarer word.
    """

    first: str
    second: str
    similarity: float


@dataclass(frozen=True)
class ComparedPassage:
    """The passage of one text that is closest to the other text. A short text is one passage.

    Attributes:
        start: Its character offset in the string, or in the document's text.
        end: The offset of its end.
        text: The text from `start` to `end`.
        heading_path: The headings of the sections that contain it, outermost first. A string has none.
        location: Its location in the document's file, such as "page 3", or "".
        spans: The (start, stop) offsets in `text` of the content words that the other passage has too.
    """

    start: int
    end: int
    text: str
    heading_path: tuple[str, ...]
    location: str
    spans: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Comparison:
    """The result of `Index.compare`.

    The longer text counts either whole or only with the passages that are closest to those of the shorter text,
    whichever gives the higher `similarity`.

    Attributes:
        similarity: From 0 to 1: 1 - (1 - t) * (1 - term_similarity) ** 2. t is like `theme_similarity`, but each text's
            vector is first smoothed with its nearest documents.
        theme_similarity: The cosine in theme space, reduced where the themes explain either text poorly.
        term_similarity: The cosine of the TF-IDF vectors.
        themes: The highest-weighted themes of either text, the most shared first.
        shared: The words that are in both texts, by descending weight.
        linking: Pairs of different words that relate the texts by theme, the closest first.
        passages: The closest pair of passages: that of the first text, and that of the second.
    """

    similarity: float
    theme_similarity: float
    term_similarity: float
    themes: tuple[ThemePair, ...]
    shared: tuple[str, ...]
    linking: tuple[Link, ...]
    passages: tuple[ComparedPassage, ComparedPassage]


def _smooth_vector(reader: IndexReader, vector: F32) -> F32:
    """Add the nearest documents to a unit vector, weighted by cosine. They give a short text its context."""
    # In a small corpus, the neighbours of any two texts would be the same documents.
    if not (neighbour_count := min(_NEIGHBOUR_COUNT, reader.doc_count // _DOCUMENTS_PER_NEIGHBOUR)):
        return vector
    doc_ids, cosines = dense.find_nearest_documents(reader, vector, neighbour_count, min_cosine=_MIN_NEIGHBOUR_COSINE)
    return normalize_rows(vector + cosines @ reader.read_vectors(doc_ids))


def _project_text(reader: IndexReader, text: TermVector) -> tuple[F32, float]:
    """Return a text's unit theme vector and its confidence, or zeros."""
    model = get_model(reader)
    projection = model.project_terms(text.token_hashes)
    if (norm := float(np.linalg.norm(projection))) <= query_vector.MIN_VECTOR_NORM or not len(text.term_hashes):
        return np.zeros_like(projection), 0.0
    explained_norm = norm * compute_text_coverage(model, text.token_hashes)
    # One or two words have a short projection however well the model knows them. Their measure is the squared norm of
    # the mean unit term vector: near 1 for reliable terms that agree, and about 1 / n for n unrelated terms.
    terms = np.flatnonzero(text.columns >= 0)
    term_weights = text.weights[terms] * text.get_reliabilities(terms) / text.weights.sum()
    mean_vector = term_weights @ normalize_rows(text.get_theme_vectors(terms))
    confidence = max(explained_norm, float(mean_vector @ mean_vector)) / _FULL_CONFIDENCE_NORM
    return normalize_rows(projection), min(1.0, confidence)


def _select_theme_pairs(reader: IndexReader, first: F32, second: F32) -> tuple[ThemePair, ...]:
    # A shared theme counts most, and then one that is strong in either text.
    salience = 4 * (first * second).clip(min=0) + first.clip(min=0) ** 2 + second.clip(min=0) ** 2
    themes = [theme for theme in select_top_k(salience, _MAX_THEMES).tolist() if salience[theme] > _MIN_THEME_SALIENCE]
    return tuple(
        ThemePair(theme, get_theme_labels(reader)[theme], float(first[theme]), float(second[theme]))
        for theme in sorted(themes, key=lambda theme: -first[theme] * second[theme])
    )


def _find_links(first: TermVector, second: TermVector, first_vector: F32, second_vector: F32) -> tuple[Link, ...]:
    """Match the linking terms of the two texts greedily by cosine. Each term is in one pair at most."""
    rows = first.select_linking_terms(second_vector, second.term_hashes, _MAX_LINK_CANDIDATES)
    columns = second.select_linking_terms(first_vector, first.term_hashes, _MAX_LINK_CANDIDATES)
    cosines = normalize_rows(first.get_theme_vectors(rows)) @ normalize_rows(second.get_theme_vectors(columns)).T
    cosines *= np.minimum.outer(first.get_reliabilities(rows), second.get_reliabilities(columns))
    first_words, second_words = first.get_surface_forms(rows), second.get_surface_forms(columns)
    links: list[Link] = []
    while len(links) < _MAX_LINKS and cosines.max(initial=0) >= _MIN_LINK_SIMILARITY:
        row, column = divmod(int(cosines.argmax()), len(columns))
        links.append(Link(first_words[row], second_words[column], min(1.0, float(cosines[row, column]))))
        cosines[row] = cosines[:, column] = 0
    return tuple(links)


def _describe_passage(source: Document | str, text_offsets: I64, passage: int) -> ComparedPassage:
    start, end = text_offsets[passage : passage + 2].tolist()
    if isinstance(source, str):
        return ComparedPassage(start, end, source[start:end], (), "")
    body_start = next(
        (block.start for block in slice_blocks(source.blocks, source.text, start, end) if not block.level), 0
    )
    heading_path = tuple(source.get_heading_path(start + body_start))
    return ComparedPassage(start, end, source.text[start:end], heading_path, source.format_location(start))


def _highlight_shared_terms(reader: IndexReader, passage: ComparedPassage, other_text: str) -> ComparedPassage:
    token_hashes = reader.analyzer.hash_text(passage.text)
    is_shared = np.isin(token_hashes, reader.analyzer.hash_text(other_text)) & ~is_stopword(token_hashes)
    return replace(passage, spans=tuple(map(tuple, tokenizer.find_token_spans(passage.text)[is_shared].tolist())))


def compare_texts(reader: IndexReader, first_text: Document | str, second_text: Document | str) -> Comparison:
    """Compare two texts or documents. A string is always text, never an id."""
    sources = first_text, second_text
    for source in sources:
        if not isinstance(source, Document | str):
            raise UsageError(f"compare takes text, or a document from `index.get(id)`, not {type(source).__name__}.")
    tokenized, text_offsets = zip(*(tokenize_passages(reader.analyzer, source) for source in sources), strict=True)
    texts = [TermVector(reader, text) for text in tokenized]
    # Ties are broken by content, so that the order of the arguments does not change the result.
    sizes = [(len(text.tokenized.tokens), len(text.token_hashes), int(text.token_hashes.sum())) for text in texts]
    shorter, longer = sorted((0, 1), key=sizes.__getitem__)
    passage_count = len(tokenized[longer].tokens)
    aligned = [np.zeros(1, np.int64)] * 2
    if passage_count > 1:
        aligned[shorter], aligned[longer] = align_passages(get_model(reader), texts[shorter], texts[longer])
    first, second = (_describe_passage(sources[side], text_offsets[side], aligned[side][0]) for side in (0, 1))
    first, second = (
        _highlight_shared_terms(reader, first, second.text),
        _highlight_shared_terms(reader, second, first.text),
    )
    comparisons = [_compare_term_vectors(reader, texts[0], texts[1], (first, second))]
    if not (is_aligned := np.bincount(aligned[longer], minlength=passage_count) > 0).all():
        texts[longer] = TermVector(reader, tokenized[longer].select_passages(is_aligned))
        comparisons.append(_compare_term_vectors(reader, texts[0], texts[1], (first, second)))
    return max(comparisons, key=lambda comparison: comparison.similarity)


def _compare_term_vectors(
    reader: IndexReader, first: TermVector, second: TermVector, passages: tuple[ComparedPassage, ComparedPassage]
) -> Comparison:
    _, first_terms, second_terms = np.intersect1d(
        first.term_hashes, second.term_hashes, assume_unique=True, return_indices=True
    )
    products = (
        normalize_rows(first.weights)[first_terms].astype(np.float64) * normalize_rows(second.weights)[second_terms]
    )
    term_similarity = min(1.0, float(products.sum()))

    first_vector, first_confidence = _project_text(reader, first)
    second_vector, second_confidence = _project_text(reader, second)
    confidence = min(first_confidence, second_confidence)
    confidence += (1 - confidence) * term_similarity**2  # The unexplained parts of near-identical texts agree too.
    theme_similarity = confidence * float(np.clip(first_vector @ second_vector, -1, 1))
    smoothed_cosine = float(np.clip(_smooth_vector(reader, first_vector) @ _smooth_vector(reader, second_vector), 0, 1))
    return Comparison(
        round(1 - (1 - confidence * smoothed_cosine) * (1 - term_similarity) ** 2, 6),
        round(theme_similarity, 6),
        round(term_similarity, 6),
        _select_theme_pairs(reader, first_confidence * first_vector, second_confidence * second_vector),
        first.get_surface_forms(
            first.select_readable(first_terms[select_top_k(products, len(products))], _MAX_SHARED_TERMS)
        ),
        _find_links(first, second, first_vector, second_vector)
        if theme_similarity >= _MIN_LINKED_THEME_SIMILARITY
        else (),
        passages,
    )
