"""A page of hits. Totals, documents, snippets and explanations are computed on first access."""

from __future__ import annotations  # Otherwise inspect.signature fails on the names that are imported lazily.

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ir_engine.document.document import Document
from ir_engine.search.confidence import compute_confidence
from ir_engine.search.highlight import LabeledPassage, Snippet, Spans, find_highlights
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.passage_finder import PassageFinder
from ir_engine.search.passages import Passage, Reference, make_passage, make_reference
from ir_engine.search.token_labels import TokenLabeler
from ir_engine.store.doc_ids import get_local_doc_id, get_segment_index, passes_filter
from ir_engine.store.passages import WHOLE_DOCUMENT, Excerpt
from ir_engine.util.arrays import F64, I64, U64
from ir_engine.util.serialization import hide_file_uri
from ir_engine.util.validation import validate_integer

if TYPE_CHECKING:
    from ir_engine.search.json_types import HitDict, ResultsDict
    from ir_engine.search.rerank.explain import Explanation


class Results(Sequence["Hit"]):
    """A sequence of `Hit`, best first. It keeps the commit that was searched, so later writes do not change it."""

    # A frozen dataclass takes several times as long to construct, which is measurable in a keyword query.
    __slots__ = ("_copies", "_doc_ids", "_hits", "_k", "_match_set", "_mode", "_note", "_offset", "_query", "_scores")

    def __init__(
        self,
        query: PreparedQuery,
        mode: str,
        offset: int,
        k: int,
        note: str | None,
        doc_ids: I64,
        scores: F64,
        copies: list[I64] | None = None,
    ) -> None:
        """`doc_ids`, `scores` and `copies` start at `offset`, and are longer than `k` if there is a next page."""
        self._query, self._mode, self._offset, self._k, self._note = query, mode, offset, k, note
        self._doc_ids, self._scores, self._copies = doc_ids, scores, copies
        self._match_set: U64 | None = None  # Overrides `query.matched`.
        self._hits: list[Hit] | None = None

    @property
    def query(self) -> str:
        """The text of the query."""
        return self._query.text

    @property
    def understood(self) -> str:
        """The query as it was parsed, written in the query language."""
        return self._query.understood

    @property
    def mode(self) -> str:
        """The mode that ranked the hits. It is "keyword" for a sorted search, and where themes could not be used."""
        return self._mode

    @property
    def note(self) -> str | None:
        """A message for the user if the query fell back to keyword mode or may have been misread, or None."""
        return self._note or self._query.hint

    @property
    def offset(self) -> int:
        """The number of hits before this page."""
        return self._offset

    @property
    def doc_ids(self) -> I64:
        """The internal doc id of each hit. They are valid only for the commit that was searched."""
        return self._doc_ids[: self._k]

    @property
    def ids(self) -> list[str]:
        """The id of each hit. No document is read for it."""
        return self._query.reader.read_external_ids(self._doc_ids[: self._k])

    @property
    def scores(self) -> list[float]:
        """The score of each hit."""
        scores: list[float] = self._scores[: self._k].tolist()
        return scores

    @property
    def has_more(self) -> bool:
        """Whether there is a next page."""
        return len(self._doc_ids) > self._k

    def _get_match_set(self) -> U64:
        return self._query.keyword_matches if self._match_set is None else self._match_set

    @property
    def total(self) -> int:
        """The number of keyword matches after filters. It counts folded copies, and no hit found by theme alone."""
        return int(np.bitwise_count(self._get_match_set()).sum())

    def count_theme_only(self) -> int:
        """Return the number of hits found by theme alone, on all pages. With `total`, it counts every result."""
        from ir_engine.search.theme_only import count_theme_only_hits

        return count_theme_only_hits(self._query, self._mode)

    def facets(self, field: str, k: int | None = None) -> dict[Any, int]:
        """Return the number of keyword matches with each value of `field`: all values, or the `k` most frequent."""
        from ir_engine.search.facets import count_facets

        return count_facets(self._query.reader, self._get_match_set(), field, k)

    def suggest_query(self) -> str | None:
        """Return the query with its unknown words corrected, or None. It is parsed only if the search parsed it."""
        from ir_engine.search.spelling import suggest_query

        return suggest_query(self._query.reader, self._query.text, self._query.is_parsed)

    def _exclude_document(self, doc_id: int, offset: int, k: int) -> Results:
        """Return a page of these hits, as if `doc_id` did not match. These results must start at offset 0."""
        ranks = np.flatnonzero(self._doc_ids != doc_id)[offset:]
        page = Results(self._query, self._mode, offset, k, self._note, self._doc_ids[ranks], self._scores[ranks])
        page._match_set = self._get_match_set() & ~self._query.reader.make_bitset_of(np.array([doc_id]))
        return page

    def _get_hits(self) -> list[Hit]:
        if self._hits is None:
            finder = PassageFinder(self._query, self._mode)
            self._hits = [
                Hit(
                    external_id,
                    score,
                    tuple(self._query.reader.read_external_ids(self._copies[rank])) if self._copies else (),
                    doc_id,
                    self._query,
                    self._mode,
                    finder,
                )
                for rank, (external_id, score, doc_id) in enumerate(
                    zip(self.ids, self.scores, self.doc_ids.tolist(), strict=True)
                )
            ]
        return self._hits

    def __len__(self) -> int:
        return min(self._k, len(self._doc_ids))

    def __iter__(self) -> Iterator[Hit]:
        return iter(self._get_hits())

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | list[Hit]:
        return self._get_hits()[index]

    def __repr__(self) -> str:
        return f"Results(query={self.query!r}, mode={self._mode!r}, ids={self.ids!r})"

    def to_records(self) -> list[dict[str, Any]]:
        """Return a flat dict for each hit, with a key for each field, as `pandas.DataFrame` accepts."""
        from ir_engine.search.export import make_records

        return make_records(self._query.reader, self)

    def to_dict(self, explain: bool = False) -> ResultsDict:
        """Return the page with the keys of the JSON output. With `explain`, each hit has its explanation."""
        return {
            "query": self.query,
            "understood": self.understood,
            "mode": self.mode,
            "note": self.note,
            "total": self.total,
            "offset": self.offset,
            "has_more": self.has_more,
            "hits": [hit.to_dict(explain) for hit in self],
        }


@dataclass(frozen=True)
class Match:
    """A passage of a hit, prepared for display.

    Attributes:
        start: The character offset in the document's text at which the passage starts.
        end: The offset at which it ends.
        offset: The offset of its best match.
        heading: The heading path of that match, or "".
        url: The URL that opens the original there, or None.
        snippet: The excerpt around that match, with its highlights and location.
    """

    start: int
    end: int
    offset: int
    heading: str
    url: str | None
    snippet: Snippet


@dataclass(frozen=True)
class Hit:
    """One document in the results of a search.

    Attributes:
        id: The document's id.
        score: Its score. Scores are comparable only within one query and mode.
        copies: The ids of the duplicates that `fold=True` collapsed into this hit.
    """

    id: str
    score: float
    copies: tuple[str, ...]
    _doc_id: int = field(repr=False, compare=False)
    # Not a reference to the `Results`: that cycle would leave every page to the garbage collector.
    _query: PreparedQuery = field(repr=False, compare=False)
    _mode: str = field(repr=False, compare=False)
    _finder: PassageFinder = field(repr=False, compare=False)

    @cached_property
    def document(self) -> Document:
        """The stored document, with its whole text. It is read from the index on first access."""
        return self._query.reader.read_document(self._doc_id)

    @cached_property
    def _best_passage_id(self) -> int:
        return self._finder.find_best(self._doc_id)

    def _read_excerpt(self, passage_id: int) -> Excerpt:
        if passage_id == WHOLE_DOCUMENT:
            return Excerpt(self.document, 0, True)
        return self._query.reader.read_excerpt(self._doc_id, passage_id)

    @cached_property
    def _excerpt(self) -> Excerpt:
        """The best passage, with the title and the extras. A long document is not decoded for it."""
        return self._read_excerpt(self._best_passage_id)

    @cached_property
    def _labeler(self) -> TokenLabeler:
        return TokenLabeler(self._query, self._linking_terms[0]) if self.by_theme else self._finder.labeler

    def _label_excerpt(self, passage_id: int, excerpt: Excerpt) -> LabeledPassage:
        return LabeledPassage(self._labeler, self._doc_id, passage_id, excerpt, self._finder.exact_pattern)

    @cached_property
    def _best_passage(self) -> LabeledPassage:
        return self._label_excerpt(self._best_passage_id, self._excerpt)

    def _read_passage(self, passage_id: int) -> LabeledPassage:
        if passage_id == self._best_passage_id:
            return self._best_passage
        return self._label_excerpt(passage_id, self._read_excerpt(passage_id))

    def _iterate_passages(self) -> Iterator[tuple[int, float]]:
        """Yield the id and the score of each matching passage, best first."""
        for passage_id, ratio in self._finder.iterate_passages(self._doc_id, self._best_passage_id):
            yield passage_id, self.score * ratio

    @cached_property
    def _reference(self) -> Reference:
        document = self._excerpt.document
        return make_reference(document, self._best_passage.match_offset if document.origin.unit != "row" else 0)

    @property
    def title(self) -> str:
        """The document's title."""
        return self._excerpt.document.title

    @property
    def heading(self) -> str:
        """The heading path of the snippet, such as "COPY › Description", or ""."""
        return self._reference.heading

    @property
    def url(self) -> str | None:
        """The document's URL with the fragment of the snippet, which is `#page=N` or an anchor; or None."""
        return self._reference.url

    @property
    def file(self) -> str:
        """The file that the document came from, or ""."""
        return self._excerpt.document.origin.file

    @property
    def extras(self) -> dict[str, Any]:
        """The fields other than the id, title and text. Unlike `fields`, it does not read a long document's text."""
        return self._excerpt.document.extras

    @property
    def fields(self) -> dict[str, Any]:
        """The whole stored record."""
        return self.document.fields

    @cached_property
    def confidence(self) -> float:
        """How likely the hit is about the query, from 0 to 1. Unlike `score`, it is comparable between queries."""
        return compute_confidence(self._query, self._doc_id, self._best_passage_id)

    @cached_property
    def by_theme(self) -> bool:
        """Whether the hit was found by theme alone, and is not a keyword match."""
        return self._mode != "keyword" and not passes_filter(
            self._query.keyword_matches, get_segment_index(self._doc_id), get_local_doc_id(self._doc_id)
        )

    @cached_property
    def _linking_terms(self) -> tuple[U64 | None, tuple[str, ...]]:
        """The hashes and the words of `linking`."""
        if not self.by_theme:
            return None, ()
        from ir_engine.search.rerank.explain import find_linking_terms

        return find_linking_terms(self._query.reader, self._query, self._excerpt.document)

    @property
    def linking(self) -> tuple[str, ...]:
        """For a hit found by theme alone, the document's words that relate it to the query. The snippet marks them."""
        return self._linking_terms[1]

    @cached_property
    def snippet(self) -> Snippet:
        """The excerpt of the best passage that best matches the query, with the spans to highlight."""
        passage, passage_id = self._best_passage, self._best_passage_id
        # A phrase at the edge of the passage may continue in the adjacent one.
        if not passage.excerpt.is_last and passage.has_phrase_at(-1):
            following = self._read_passage(passage_id + 1)
            passage = passage.join(following) if following.has_phrase_at(0) else passage
        if passage.excerpt.start and passage.has_phrase_at(0):
            preceding = self._read_passage(passage_id - 1)
            passage = preceding.join(passage) if preceding.has_phrase_at(-1) else passage
        return passage.make_snippet()

    def passages(self, k: int | None = 3) -> list[Passage]:
        """Return the document's `k` best passages, best first. `k=None` gives all that match the query."""
        passages = []
        count = None if k is None else min(validate_integer("k", k, 0), self._query.reader.unit_count)
        for passage_id, score in islice(self._iterate_passages(), count):
            labeled, confidence = (
                self._read_passage(passage_id),
                compute_confidence(self._query, self._doc_id, passage_id),
            )
            bounds = 0, len(labeled.excerpt.document.text)
            passages.append(make_passage(labeled.excerpt, bounds, labeled.match_offset, score, confidence))
        return passages

    @property
    def _is_by_meaning(self) -> bool:
        return self.by_theme or self._mode == "theme"

    def _make_match(self, passage_id: int) -> Match:
        passage = self._read_passage(passage_id)
        document, start, _ = passage.excerpt
        heading, _, url = make_reference(document, passage.match_offset if document.origin.unit != "row" else 0)
        snippet = self.snippet if passage_id == self._best_passage_id else passage.make_snippet()
        return Match(start, start + len(document.text), start + passage.match_offset, heading, url, snippet)

    def find_matches(self, k: int = 3) -> list[Match]:
        """Return the same passages as `passages`, each with a highlighted snippet instead of its text."""
        count = min(validate_integer("k", k, 0), self._query.reader.unit_count)
        return [self._make_match(passage_id) for passage_id, _ in islice(self._iterate_passages(), count)]

    def find_highlights(self) -> tuple[Spans, Spans]:
        """Return the spans to highlight in the title, and those in the whole text."""
        return find_highlights(self._query, self._doc_id, self.document, self._linking_terms[0])

    def explain(self) -> Explanation:
        """Return the score, split into parts that add up to it."""
        from ir_engine.search.rerank.explain import explain_score

        # The label of a wildcard's or variant's term is its spelling in the document, which may be in any passage.
        document = self.document if self._query.clause and self._has_expanded_terms() else self._excerpt.document
        return explain_score(self._query, self._mode, self._doc_id, document, self.score)

    def _has_expanded_terms(self) -> bool:
        typed_terms = self._query.reader.analyzer.hash_text(self._query.scored_text)
        return not set(self._query.term_hashes.tolist()) <= set(typed_terms.tolist())

    def to_dict(self, explain: bool = False) -> HitDict:
        """Return the hit with the keys of the JSON output. With `explain`, it has its explanation."""
        result: HitDict = {
            "id": self.id,
            "score": self.score,
            "confidence": self.confidence,
            "title": self.title,
            "snippet": self.snippet.text,
            "spans": self.snippet.spans,
            "file": self.file,
            "heading": self.heading,
            "location": self.snippet.location,
            "url": hide_file_uri(self.url),
            "by_theme": self.by_theme,
            "linking": self.linking,
            "copies": self.copies,
            "fields": self.extras,
        }
        return result | {"explanation": self.explain()} if explain else result
