"""Word sense induction: clusters the occurrences of a word by their contexts."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, overload

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.document.document import Document
from ir_engine.errors import NotFoundError, UsageError
from ir_engine.lsa.grouping import (
    Grouping,
    choose_group_count,
    compute_centroid_similarities,
    group_texts,
    rank_members,
    validate_group_count,
)
from ir_engine.lsa.labels import CANDIDATE_TERM_COUNT, make_distinct_labels, select_readable_terms
from ir_engine.lsa.model import get_model
from ir_engine.mining.sense_contexts import Contexts, ContextVectorizer, extract_contexts, sample_contexts
from ir_engine.search.query.variants import respell_text
from ir_engine.store.reader import IndexReader
from ir_engine.util import progress
from ir_engine.util.arrays import I64, U64

_MAX_PHRASE_TOKENS = 5
_MAX_SENSES, _PENALTY_EXPONENT = 8, 0.6  # For `choose_group_count`.
_EXAMPLE_COUNT, _EXAMPLE_CANDIDATE_COUNT = 3, 60
_MAX_EXAMPLE_OVERLAP = 0.6  # The fraction of an example's window that an earlier example may share.
_EXAMPLE_RADIUS = 10  # Tokens on each side.


@dataclass(frozen=True)
class SenseExample:
    """An occurrence of the word, as a keyword in context.

    Attributes:
        id: The id of its document.
        before: Up to ten preceding words.
        word: The word as the document spells it.
        after: Up to ten following words.
    """

    id: str
    before: str
    word: str
    after: str


@dataclass(frozen=True)
class Sense:
    """A cluster of a word's occurrences.

    Attributes:
        number: Its rank by frequency. The most frequent sense is 0.
        label: The first three terms, or more if another sense would have the same label.
        terms: Up to eight words and phrases that are characteristic of its contexts.
        uses: Its number of occurrences among those read, which are a sample for a frequent word.
        share: `uses` as a fraction of the occurrences read.
        examples: Up to three typical occurrences.
    """

    number: int
    label: str
    terms: tuple[str, ...]
    uses: int
    share: float
    examples: tuple[SenseExample, ...]


@dataclass(frozen=True)
class Senses(Sequence[Sense]):
    """The senses of a word, as a sequence.

    Attributes:
        word: The requested word or phrase.
        senses: Its senses, most frequent first.
    """

    word: str
    senses: tuple[Sense, ...]
    _reader: IndexReader = field(repr=False, compare=False)
    _vectorizer: ContextVectorizer = field(repr=False, compare=False)
    _grouping: Grouping = field(repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.senses)

    @overload
    def __getitem__(self, index: int) -> Sense: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Sense]: ...
    def __getitem__(self, index: int | slice) -> Sense | Sequence[Sense]:
        return self.senses[index]

    def which(self, text: str, at: int | None = None) -> Sense:
        """Return the sense of the occurrence nearest to the character offset `at`, or else the majority sense.

        If `text` does not contain the word, its start is the context. Raises NotFoundError if that has no known term.
        """
        contexts = self._extract_contexts(text)
        if not contexts:
            contexts = self._extract_contexts(f"{self.word}. {text}")
            if not np.isin(contexts.window_hashes, get_model(self._reader).vectorizer.term_hashes).any():
                raise NotFoundError(f"The text contains neither {self.word!r} nor any term of the themes.")
        elif at is not None:
            starts = tokenizer.find_token_spans(text)[contexts.positions, 0]
            contexts = contexts.select_rows(np.abs(starts - at).argmin(keepdims=True))
        groups = self._grouping.assign_groups(*self._vectorizer.vectorize_contexts(contexts))
        return self.senses[np.bincount(groups).argmax()]

    def to_dict(self) -> dict[str, Any]:
        """Return the public attributes as JSON-compatible values."""
        return {"word": self.word, "senses": [asdict(sense) for sense in self.senses]}

    def _extract_contexts(self, text: str) -> Contexts:
        analyzer, tokens = self._reader.analyzer, tokenizer.tokenize_documents([text])
        terms = analyzer.build_term_table(tokens.vocabulary)
        token_hashes, is_compound = _analyze_word(self._reader, self.word)
        return extract_contexts(tokens, terms, token_hashes, np.zeros(1, np.int64), is_compound=is_compound)


def _analyze_word(reader: IndexReader, word: str) -> tuple[U64, bool]:
    """Return the term hashes that `word` is indexed as, and whether they outnumber its words, as for a compound."""
    token_hashes = reader.analyzer.hash_text(respell_text(reader, word))
    return token_hashes, len(token_hashes) > len(tokenizer.tokenize_words(word, split_compounds=False))


def find_senses(reader: IndexReader, word: str, k: int | None = None) -> Senses:
    """Return at most `k` senses of a word or phrase in any inflection. With `k=None` the number is chosen."""
    model = get_model(reader)
    token_hashes, is_compound = _analyze_word(reader, word if isinstance(word, str) else "")
    if not 0 < len(token_hashes) <= _MAX_PHRASE_TOKENS:
        raise UsageError(f"word must be one word or a phrase of up to {_MAX_PHRASE_TOKENS}, not {str(word)[:60]!r}.")
    with progress.track_step("Finding senses"):
        contexts = sample_contexts(reader, token_hashes, is_compound)
        if contexts is None:
            raise NotFoundError(f"No title or text contains {word!r}. Check the spelling, or try another word.")
        validate_group_count(k, len(contexts), "senses", f"uses of {word!r}")
        vectorizer = ContextVectorizer(model, contexts)
        vectors, rows = vectorizer.vectorize_contexts(contexts)
        max_count = min(_MAX_SENSES, max(2, math.isqrt(len(contexts)) // 2))
        grouping, groups = group_texts(vectors, rows, k or choose_group_count(vectors, max_count, _PENALTY_EXPONENT))
    members = rank_members(groups, compute_centroid_similarities(vectors, grouping.centroids, groups))
    term_lists = [_select_sense_terms(reader, grouping, group) for group in members]
    senses = tuple(
        Sense(
            group,
            label,
            term_lists[group],
            len(members[group]),
            len(members[group]) / len(contexts),
            _select_examples(reader, contexts, members[group], len(token_hashes)),
        )
        for group, label in enumerate(make_distinct_labels(term_lists, "sense"))
    )
    return Senses(word, senses, reader, vectorizer, grouping)


def _select_sense_terms(reader: IndexReader, grouping: Grouping, group: int) -> tuple[str, ...]:
    columns, scores = grouping.select_discriminative_terms(group, 3 * CANDIDATE_TERM_COUNT)
    is_term = columns < len(get_model(reader).term_vectors)  # Later columns are local features.
    return select_readable_terms(reader, columns[is_term], scores[is_term])


def _select_examples(
    reader: IndexReader, contexts: Contexts, ranked_rows: I64, token_count: int
) -> tuple[SenseExample, ...]:
    """Return the first occurrences of `ranked_rows` that are not near duplicates of each other."""
    selected: list[int] = []
    for row in ranked_rows[:_EXAMPLE_CANDIDATE_COUNT].tolist():
        hashes = contexts.window_hashes[row]
        overlaps = (np.isin(hashes[hashes > 0], contexts.window_hashes[other]).sum() for other in selected)
        if all(overlap < _MAX_EXAMPLE_OVERLAP * np.count_nonzero(hashes) for overlap in overlaps):
            selected.append(row)
            if len(selected) == _EXAMPLE_COUNT:
                break
    occurrences = zip(reader.read_documents(contexts.doc_ids[selected]), contexts.positions[selected], strict=True)
    return tuple(_make_example(document, first, first + token_count - 1) for document, first in occurrences)


def _make_example(document: Document, first: int, last: int) -> SenseExample:
    """Quote the tokens from position `first` to `last` inclusive, with their context."""
    text = f"{document.content_title}\n\n{document.text}"
    spans = tokenizer.find_token_spans(text)
    start, end = spans[first, 0], spans[last, 1]
    before = text[spans[max(0, first - _EXAMPLE_RADIUS), 0] : start]
    after = text[end : spans[min(len(spans) - 1, last + _EXAMPLE_RADIUS), 1]]
    return SenseExample(document.id, *(re.sub(r"\s+", " ", part) for part in (before, text[start:end], after)))
