"""The matches of a query within one document, for a reader who opens it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ir_engine.document.document import Document
from ir_engine.search.highlight import LabeledPassage, Spans
from ir_engine.search.passage_finder import PassageFinder
from ir_engine.search.results import Hit, Match, Results
from ir_engine.store.passages import TEXT_END, TEXT_START, WHOLE_DOCUMENT, Excerpt
from ir_engine.util.arrays import F64, I64, compute_offsets

_BEST_MATCH_COUNT = 10
_MIN_WEIGHT_RATIO = 0.5  # For plain text, a passage matches if its words have this ratio of the highest weight.


class DocumentMatches:
    """Where one document matches a query. Get one from `Index.match_document`. Offsets are those of its text."""

    def __init__(self, results: Results, external_id: str) -> None:
        """`results` supplies the query as it was executed, with its embedding and its fallback mode."""
        query, mode = results._query, results.mode
        doc_id = query.reader.find_doc_id(external_id)
        self._hit = Hit(external_id, 1.0, (), doc_id, query, mode, PassageFinder(query, mode))
        self._segment, local_doc_id = query.reader.locate_doc(doc_id)
        self._passage_ids = self._segment.get_passage_ids(local_doc_id) or range(WHOLE_DOCUMENT, 0)

    @property
    def document(self) -> Document:
        """The stored document."""
        return self._hit.document

    @property
    def title_spans(self) -> Spans:
        """The (start, end) offsets to highlight in the title."""
        return self._hit.snippet.title_spans

    @cached_property
    def best(self) -> list[Match]:
        """Up to ten matching passages, best first. The first is the one that a search shows for this document."""
        hit = self._hit
        return [match for match in hit.find_matches(_BEST_MATCH_COUNT) if match.snippet.spans or hit._is_by_meaning]

    @cached_property
    def starts(self) -> list[int]:
        """The ascending start offsets of the matching passages.

        For plain text, they are those of `best` and those with at least half of the highest weight of query words.
        """
        starts = {match.start for match in self.best}
        if self._passage_ids.start != WHOLE_DOCUMENT:
            weights = self._weigh_passages()
            min_weight = 0 if self._hit._query.is_parsed else _MIN_WEIGHT_RATIO * weights.max()
            starts.update(self._bounds[(weights > 0) & (weights >= min_weight), 0].tolist())
        return sorted(starts)

    def _weigh_passages(self) -> F64:
        """Return the total weight of the distinct labels in each passage."""
        labeler, passage_ids = self._hit._labeler, self._passage_ids
        labels = labeler.label_document(self._hit._doc_id)[1]
        positions = np.flatnonzero(labels)
        if not len(positions):
            return np.zeros(len(passage_ids))
        offsets = compute_offsets(self._segment.container["passage_lengths"][passage_ids.start : passage_ids.stop])
        indexes, label_count = offsets[1:-1].searchsorted(positions, "right"), len(labeler.weights)
        indexes, distinct_labels = np.divmod(np.unique(indexes * label_count + labels[positions]), label_count)
        return np.asarray(np.bincount(indexes, labeler.weights[distinct_labels], len(passage_ids)), np.float64)

    @cached_property
    def _bounds(self) -> I64:
        """The start and end offset of each passage."""
        if self._passage_ids.start == WHOLE_DOCUMENT:
            return np.array([[0, len(self.document.text)]])
        bounds = self._segment.container["passage_bounds"][self._passage_ids.start : self._passage_ids.stop]
        return bounds[:, [TEXT_START, TEXT_END]].astype(np.int64)

    def _find_passage_index(self, offset: int) -> int:
        return int(self._bounds[1:, 0].searchsorted(offset, "right"))

    def get_match(self, offset: int) -> Match:
        """Return the passage that contains character `offset`, or the nearest one, whether or not it matches."""
        return self._hit._make_match(self._passage_ids[self._find_passage_index(offset)])

    def find_highlights(self, start: int, end: int) -> Spans:
        """Return the spans to highlight that overlap `text[start:end]`. Only the passages in that range are read."""
        hit, document, spans = self._hit, self.document, list[tuple[int, int]]()
        for index in range(self._find_passage_index(start), self._find_passage_index(end - 1) + 1):
            first, last = self._bounds[index].tolist()
            excerpt = Excerpt(replace(document, text=document.text[first:last]), first, False)
            passage = LabeledPassage(hit._labeler, hit._doc_id, self._passage_ids[index], excerpt, None)
            spans += passage.collect_highlights()
        return tuple(span for span in spans if span[1] > start and span[0] < end)
