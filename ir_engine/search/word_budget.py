"""Fitting passages into a word budget, by trimming each to a run of whole sentences or lines of code."""

import re
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from ir_engine.document.structure import find_block
from ir_engine.search.highlight import LabeledPassage

_SENTENCE_END = re.compile(r"""[.!?؟।]["'”’»)\]]*\s+|[。！？]["”」』）]*\s*|\n\s*\n|\f""")
_LINE_END = re.compile(r"\n")
_MAX_SENTENCE_WORDS = 60  # A longer one is a list or a log, and is split into lines.
_LINE_KINDS = ("code", "row")
_MAX_LABEL_WORDS = 10  # A fragment of up to this many words without a final period introduces the next sentence.


@cache
def _compile_word_pattern() -> Any:
    """Unspaced scripts count by their mean word length: two Chinese or Japanese characters, or four of the others."""
    import regex

    cjk, others = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ", r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    space = r"\s\x1c-\x1f"  # As for `str.split`.
    return regex.compile(rf"[{cjk}]{{1,2}}\p{{P}}*|[{others}]{{1,4}}\p{{P}}*|[^{space}{cjk}{others}]+")


def count_words(text: str) -> int:
    """Return the number of whitespace-separated words, with an estimate for unspaced scripts."""
    return len(text.split() if text.isascii() else _compile_word_pattern().findall(text))


def _is_label(text: str) -> bool:
    """Return whether `text` is like a defined term, or a heading that its format does not mark as one."""
    return count_words(text) <= _MAX_LABEL_WORDS and not _SENTENCE_END.search(" ".join(text.split()) + " ")


def _split_sentences(passage: LabeledPassage) -> list[tuple[int, int]]:
    """Return the character range of each sentence, heading, table row and line of code."""
    text, blocks = passage.excerpt.document.text, passage.excerpt.document.blocks
    starts = {0, *(block.start for block in blocks)}
    for start, end in pairwise([*sorted(starts), len(text)]):
        block = find_block(blocks, start)
        if block and block.kind in _LINE_KINDS:
            starts.update(match.end() for match in _LINE_END.finditer(text, start, end))
        elif not (block and block.level):
            # A lower-case letter after a period means that the period ends an abbreviation.
            ends = (match for match in _SENTENCE_END.finditer(text, start, end))
            starts.update(m.end() for m in ends if "\n" in m[0] or not text[m.end() : m.end() + 1].islower())
    for start, end in pairwise([*sorted(starts), len(text)]):
        if count_words(text[start:end]) > _MAX_SENTENCE_WORDS:
            starts.update(match.end() for match in _LINE_END.finditer(text, start, end))
    sentences: list[tuple[int, int]] = []
    follows_label = False
    for start, end in pairwise([*sorted(starts), len(text)]):
        if text[start:end].strip():
            block = find_block(blocks, start)
            is_heading = bool(block and block.level)
            sentences.append((sentences.pop()[0] if follows_label and not is_heading else start, end))
            is_prose = not is_heading and not (block and block.kind in _LINE_KINDS)
            follows_label = is_prose and _is_label(text[slice(*sentences[-1])])
    return sentences


class _SentenceRun:
    """Consecutive sentences of one passage. The run is empty at first, and grows outwards from the best sentence."""

    def __init__(self, passage: LabeledPassage) -> None:
        self._passage, document = passage, passage.excerpt.document
        self._sentences = _split_sentences(passage)
        self._word_counts = [count_words(document.text[start:end]) for start, end in self._sentences]
        token_ranges = passage.token_spans[:, 0].searchsorted(self._sentences).tolist()
        self._weights = [passage.weigh_tokens(start, end) for start, end in token_ranges]
        blocks = [find_block(document.blocks, start) for start, _ in self._sentences]
        is_heading = [bool(block and block.level) for block in blocks]
        best = int(np.argmax(self._weights))
        # A heading stands for the text beneath it.
        indexes = [*range(best, len(blocks)), *range(best - 1, -1, -1)]
        self._first: int = next(index for index in indexes if not is_heading[index])
        self._stop = self._first
        self._is_heading = is_heading
        self.word_count = 0

    @property
    def min_word_count(self) -> int:
        """The number of words in the best sentence. It is valid while the run is empty."""
        return self._word_counts[self._first]

    def extend(self, max_words: int) -> int:
        """Add adjacent sentences of at most `max_words` in total, the better match first. Return their word count."""
        initial_count, max_count = self.word_count, self.word_count + max_words
        while True:
            # On a tie the following sentence wins, since a statement precedes its elaboration.
            adjacent = (self._stop, self._first - 1) if self.word_count else (self._stop,)
            fitting = [
                index
                for index in adjacent
                if 0 <= index < len(self._sentences) and self.word_count + self._word_counts[index] <= max_count
            ]
            if not fitting:
                return self.word_count - initial_count
            index = max(fitting, key=self._weights.__getitem__)
            self._first, self._stop = min(self._first, index), max(self._stop, index + 1)
            self.word_count += self._word_counts[index]

    def get_bounds(self) -> tuple[int, int] | None:
        """Return the character range without the headings at its end, or None if the run is empty."""
        if not self.word_count:
            return None
        last = next(index for index in reversed(range(self._first, self._stop)) if not self._is_heading[index])
        return self._sentences[self._first][0], self._sentences[last][1]

    def cut_best_sentence(self, max_words: int) -> tuple[int, int]:
        """Return the range of `max_words` words of the best sentence, around the match."""
        text, (start, end) = self._passage.excerpt.document.text, self._sentences[self._first]
        spans = np.array([match.span() for match in _compile_word_pattern().finditer(text, start, end)])
        match_index = int(spans[:, 1].searchsorted(self._passage.match_offset, "right"))
        first = max(0, min(match_index - max_words // 4, len(spans) - max_words))
        return int(spans[first, 0]), int(spans[first : first + max_words][-1, 1])


def fit_passages(passages: list[LabeledPassage], max_words: int | None) -> list[tuple[int, int] | None]:
    """Return the character range to keep of each of the ranked `passages`, or None for one that does not fit.

    The chance that a passage has the answer falls about as 1 / rank, so its share of the budget does too. Each gets at
    least its best sentence while the budget lasts, and unused words go back to the best passages.
    """
    texts = [passage.excerpt.document.text for passage in passages]
    if max_words is None or sum(map(count_words, texts)) <= max_words:
        return [(0, len(text)) for text in texts]
    runs, remaining = list(map(_SentenceRun, passages)), max_words
    if runs[0].min_word_count > max_words:
        return [runs[0].cut_best_sentence(max_words), *[None] * (len(runs) - 1)]
    shares = 1 / np.arange(1, len(runs) + 1)
    for run, ratio in zip(runs, shares / shares[::-1].cumsum()[::-1], strict=True):
        remaining -= run.extend(min(remaining, max(run.min_word_count, int(remaining * ratio))))
    for run in runs:
        remaining -= run.extend(remaining)
    return [run.get_bounds() for run in runs]
