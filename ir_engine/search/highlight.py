"""Highlighting the query's words in a hit, and selecting the snippet of its best passage."""

import copy
import re
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.document.document import Document
from ir_engine.jit.decorators import gil_kernel
from ir_engine.jit.intrinsics import to_int64
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.passages import strip_range
from ir_engine.search.token_labels import TokenLabeler
from ir_engine.store.passages import WHOLE_DOCUMENT, Excerpt
from ir_engine.util.arrays import F64, I32, U64, Array

Spans = tuple[tuple[int, int], ...]

SNIPPET_LENGTH = 240  # In characters, like the next two.
_MAX_UNTRUNCATED_LENGTH = 300
_MAX_LEADING_CONTEXT = 80  # Before the first highlight.
_WINDOW_SIZE = 24  # In tokens.
_WEIGHT_SCALE = 10_000  # Turns a label's weight into an integer. A repeated label adds 1.
_EXACT_FORM_WEIGHT = 4.0
_SENTENCE_START = re.compile(r".*(?:[.!?]\s+|[。！？\f]\s*|\n\s*\n\s*)", re.DOTALL)


@dataclass(frozen=True)
class Snippet:
    """The excerpt of a document that best matches the query.

    Attributes:
        text: Plain text, with "…" at each end where the document continues.
        spans: The (start, stop) character offsets of each highlight in `text`.
        location: The page, line or row of the first highlight; empty if the document has no file.
        title_spans: The (start, stop) character offsets of each highlight in the document's title.
    """

    text: str
    spans: Spans
    location: str
    title_spans: Spans = ()


@gil_kernel
def _find_best_window(labels: I32, weights: F64, label_counts: I32) -> int:
    """Return the first position of the window whose distinct labels weigh most, then with the most highlights."""
    best_score = best_position = score = 0
    for position in range(len(labels) - 1, -1, -1):
        if position + _WINDOW_SIZE < len(labels) and labels[position + _WINDOW_SIZE]:
            label = labels[position + _WINDOW_SIZE]
            label_counts[label] -= 1
            score -= 1 if label_counts[label] else to_int64(_WEIGHT_SCALE * weights[label])
        if labels[position]:
            label = labels[position]
            score += 1 if label_counts[label] else to_int64(_WEIGHT_SCALE * weights[label])
            label_counts[label] += 1
            if score >= best_score:
                best_score, best_position = score, position
    return best_position


def _collect_highlights(token_spans: Array, labels: I32, start: int, stop: int, shift: int = 0) -> Spans:
    """Return the labeled spans that begin in `range(start, stop)`, moved by `shift`. Adjacent spans are merged."""
    highlights: list[tuple[int, int]] = []
    for span_start, span_stop in token_spans[labels.nonzero()[0]].tolist():
        if start <= span_start < stop:
            is_adjacent = highlights and highlights[-1][1] == span_start + shift
            highlights.append(
                (highlights.pop()[0] if is_adjacent else span_start + shift, min(span_stop, stop) + shift)
            )
    return tuple(highlights)


def _highlight_text(text: str, labels: I32) -> Spans:
    return (
        _collect_highlights(tokenizer.find_token_spans(text), labels, 0, len(text)) if np.count_nonzero(labels) else ()
    )


def find_highlights(
    query: PreparedQuery, doc_id: int, document: Document, extra_terms: U64 | None = None
) -> tuple[Spans, Spans]:
    """Return all highlights in the title and in the text. `extra_terms` are term hashes to highlight as well."""
    title_labels, text_labels = TokenLabeler(query, extra_terms).label_document(doc_id)
    return _highlight_text(document.title, title_labels), _highlight_text(document.text, text_labels)


def _choose_bounds(text: str, token_spans: I32, match_start: int, match_stop: int) -> tuple[int, int]:
    """Return the character range of a snippet for a match. It starts at a sentence or a token, and ends at a token."""
    starts, stops = token_spans[:, 0], token_spans[:, 1]
    min_start = min(match_start, max(match_start - _MAX_LEADING_CONTEXT, match_stop - SNIPPET_LENGTH))
    if min_start <= 0:
        start = 0
    elif sentence := _SENTENCE_START.match(text, min_start, match_start):
        start = sentence.end()
    else:
        start = int(starts[starts.searchsorted(min_start)])
    stop = start + SNIPPET_LENGTH
    if stop >= len(text):
        return start, len(text)
    token_stop = int(stops[max(0, int(stops.searchsorted(stop, "right")) - 1)])
    return start, min(stop, token_stop) if token_stop > match_start else stop


class LabeledPassage:
    """One stored passage with the label of each token. The matches of `exact_pattern` get a label of their own."""

    def __init__(
        self,
        labeler: TokenLabeler,
        doc_id: int,
        passage_id: int,
        excerpt: Excerpt,
        exact_pattern: re.Pattern[str] | None,
    ) -> None:
        self.excerpt, self._labeler, self._doc_id = excerpt, labeler, doc_id
        self.token_spans = tokenizer.find_token_spans(excerpt.document.text)
        self._title_labels = None
        if passage_id == WHOLE_DOCUMENT:
            self._title_labels, labels = labeler.label_document(doc_id)
        else:
            labels = labeler.label_passage(doc_id, passage_id)
        if len(labels) != len(self.token_spans):  # A passage that starts within a word is tokenized differently.
            labels = np.append(labels, np.zeros(len(self.token_spans), np.int32))[: len(self.token_spans)]
        self._labels = labels
        self._weights = labeler.weights if np.count_nonzero(labels) else np.zeros(1)
        if exact_pattern:
            self._weights = np.append(self._weights, _EXACT_FORM_WEIGHT)
            for match in exact_pattern.finditer(excerpt.document.text):
                tokens = labels[slice(*self.token_spans[:, 0].searchsorted(match.span()))]
                tokens[tokens > 0] = len(self._weights) - 1

    def has_phrase_at(self, position: int) -> bool:
        """Return whether the token at `position` matches a clause other than a single term."""
        return bool(len(self._labels) and self._labels[position] > len(self._labeler.terms))

    def join(self, following: LabeledPassage) -> LabeledPassage:
        """Return this passage and the next one as one, for a snippet."""
        first, second, joined = self.excerpt.document, following.excerpt.document, copy.copy(self)
        shift = len(first.text)
        blocks = [*first.blocks, *(msgspec.structs.replace(b, start=b.start + shift) for b in second.blocks)]
        document = replace(first, text=first.text + second.text, _structure=msgspec.json.encode(blocks))
        joined.excerpt = Excerpt(document, self.excerpt.start, following.excerpt.is_last)
        joined.token_spans = np.concatenate([self.token_spans, following.token_spans + shift], dtype=np.int32)
        joined._labels = np.concatenate([self._labels, following._labels])
        joined._weights = max(self._weights, following._weights, key=len)
        vars(joined).pop("_match_position", None)
        return joined

    def weigh_tokens(self, start: int, end: int) -> float:
        """Return the total weight of the distinct labels in a range of tokens."""
        return float(self._weights[list(set(self._labels[start:end].tolist()))].sum())

    @cached_property
    def _match_position(self) -> int:
        return _find_best_window(self._labels, self._weights, np.zeros(len(self._weights), np.int32))

    @property
    def match_offset(self) -> int:
        """The character offset of the best match, or of the first token if nothing matches."""
        return int(self.token_spans[self._match_position, 0]) if len(self._labels) else 0

    def collect_highlights(self) -> Spans:
        """Return the highlights as offsets in the whole text."""
        excerpt = self.excerpt
        return _collect_highlights(self.token_spans, self._labels, 0, len(excerpt.document.text), excerpt.start)

    def make_snippet(self) -> Snippet:
        """Return the excerpt that matches most of the query."""
        document, spans, labels = self.excerpt.document, self.token_spans, self._labels
        text, position, match_start = document.text, self._match_position, self.match_offset
        if len(text) <= _MAX_UNTRUNCATED_LENGTH:
            start, stop = 0, len(text)
        elif len(labels):
            window = labels[: position + _WINDOW_SIZE].nonzero()[0]
            start, stop = _choose_bounds(
                text, spans, match_start, int(spans[window[-1], 1]) if len(window) else match_start
            )
        else:
            start, stop = 0, SNIPPET_LENGTH
        prefix = "…" * (start > 0 or self.excerpt.start > 0)
        suffix = "…" * (stop < len(text) or not self.excerpt.is_last)
        if suffix:
            stop = strip_range(text, start, stop)[1]
        title_labels = self._labeler.label_title(self._doc_id) if self._title_labels is None else self._title_labels
        return Snippet(
            prefix + text[start:stop] + suffix,
            _collect_highlights(spans, labels, start, stop, len(prefix) - start),
            document.format_location(match_start),
            _highlight_text(document.title, title_labels),
        )
