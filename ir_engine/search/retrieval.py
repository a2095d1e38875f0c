"""Retrieving the best passages of a whole index, without repeats, within a word budget."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, islice
from numbers import Real

from ir_engine.analysis.tokenizer import tokenize_words
from ir_engine.dedup.text_conflicts import find_text_conflicts
from ir_engine.document.document import Document
from ir_engine.errors import UsageError
from ir_engine.search.confidence import compute_confidence
from ir_engine.search.highlight import LabeledPassage
from ir_engine.search.matching.prepared_query import PreparedQuery, prepare_query
from ir_engine.search.passages import Passage, make_passage
from ir_engine.search.query.parser import Where
from ir_engine.search.results import Hit
from ir_engine.search.searcher import execute_query
from ir_engine.search.word_budget import fit_passages
from ir_engine.store.reader import IndexReader
from ir_engine.util.validation import validate_integer

_MAX_REJECTED_PASSAGES = 2000  # Bounds the work when most candidates are copies or below `min_confidence`.
_SHINGLE_SIZE, _MIN_REPEAT_RATIO = 3, 0.8


class _RepeatFilter:
    """Recognizes a text of which an earlier one has most word shingles, unless a number, sign or negation differs."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._indexes_by_shingle: dict[tuple[str, ...], list[int]] = defaultdict(list)

    def add_if_new(self, text: str) -> bool:
        """Return whether `text` is new, and remember it if it is."""
        words = tokenize_words(text)
        shingles = {tuple(words[start : start + _SHINGLE_SIZE]) for start in range(len(words) - _SHINGLE_SIZE + 1)}
        shingles = shingles or {tuple(words)}
        overlaps = Counter(index for shingle in shingles for index in self._indexes_by_shingle.get(shingle, ()))
        for index, overlap in overlaps.items():
            if overlap >= _MIN_REPEAT_RATIO * len(shingles) and not find_text_conflicts(self._texts[index], text):
                return False
        for shingle in shingles:
            self._indexes_by_shingle[shingle].append(len(self._texts))
        self._texts.append(text)
        return True


def _iterate_hits(query: PreparedQuery, page_size: int) -> Iterator[Hit]:
    offset = 0
    while True:
        results = execute_query(query, page_size, "hybrid", offset)
        yield from results
        if not results.has_more:
            return
        offset, page_size = offset + page_size, 4 * page_size


def _merge_passages(hits: Iterator[Hit]) -> Iterator[tuple[Hit, int, float]]:
    """Yield the passage ids of `hits` by descending score. A hit is not read until its best passage is next."""
    heap: list[tuple[float, int, Hit, int, Iterator[tuple[int, float]]]] = []
    sequence, next_hit = count(), next(hits, None)

    def push_next_passage(hit: Hit, passages: Iterator[tuple[int, float]]) -> None:
        for passage_id, score in islice(passages, 1):
            heapq.heappush(heap, (-score, next(sequence), hit, passage_id, passages))

    while heap or next_hit:
        if next_hit and (not heap or next_hit.score >= -heap[0][0]):
            push_next_passage(next_hit, next_hit._iterate_passages())
            next_hit = next(hits, None)
        negated_score, _, hit, passage_id, passages = heapq.heappop(heap)
        yield hit, passage_id, -negated_score
        push_next_passage(hit, passages)


def _has_body_text(document: Document) -> bool:
    """Return whether the text has anything but headings and whitespace."""
    blocks = document.blocks
    starts = [0, *(block.start for block in blocks), len(document.text)]
    levels = [0, *(block.level for block in blocks)]
    return any(not level and document.text[starts[i] : starts[i + 1]].strip() for i, level in enumerate(levels))


def retrieve_passages(
    reader: IndexReader,
    text: str,
    k: int,
    max_words: int | None,
    where: Where | None,
    syntax: bool | None,
    min_confidence: float,
) -> list[Passage]:
    """Validate the arguments of `Index.retrieve`, and return its passages."""
    k = validate_integer("k", k, 0)
    max_words = None if max_words is None else validate_integer("max_words", max_words, 1)
    if isinstance(min_confidence, bool) or not isinstance(min_confidence, Real) or not 0 <= min_confidence <= 1:
        raise UsageError(f"min_confidence must be a number from 0 to 1, not {min_confidence!r}.")
    query, repeats = prepare_query(reader, text, syntax, where), _RepeatFilter()
    selected: list[LabeledPassage] = []
    scores: list[tuple[float, float]] = []
    for rank, (hit, passage_id, score) in enumerate(_merge_passages(_iterate_hits(query, max(k, 10)))):
        if len(selected) == k or rank - len(selected) > _MAX_REJECTED_PASSAGES:
            break
        if (confidence := compute_confidence(hit._query, hit._doc_id, passage_id)) >= min_confidence:
            passage = hit._read_passage(passage_id)
            if _has_body_text(passage.excerpt.document) and repeats.add_if_new(passage.excerpt.document.text):
                selected.append(passage)
                scores.append((score, confidence))
    # Passages that differ can be trimmed to the same sentences.
    trimmed_repeats = _RepeatFilter()
    return [
        make_passage(passage.excerpt, bounds, passage.match_offset, *passage_scores)
        for passage, bounds, passage_scores in zip(selected, fit_passages(selected, max_words), scores, strict=True)
        if bounds and (max_words is None or trimmed_repeats.add_if_new(passage.excerpt.document.text[slice(*bounds)]))
    ]
