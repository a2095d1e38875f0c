"""Joining the words of a PDF that are hyphenated at the end of a line."""

import re

from ir_engine.sources.formats.pdf_page import LINE_END_HYPHEN, Line, Page

_HYPHENS = f"-\u2010\xad{LINE_END_HYPHEN}"
_MIN_WORD_LENGTH = 4  # Shorter halves are no evidence of a compound.
_LINKING_WORDS = frozenset({"a", "and", "by", "for", "in", "of", "on", "the", "to"})  # As in "state-of-the-art".
_SPLIT_WORD = re.compile(rf"\b(\w+){LINE_END_HYPHEN}(\w+)")
_WORD = re.compile(rf"[\w{LINE_END_HYPHEN}]+")
_WORD_PAIR = re.compile(r"\b(?=(\w+-\w+))")


def join_hyphenated_words(pages: list[Page]) -> None:
    """Merge the two lines of each split word. Across a page break, only the second half of the word moves."""
    lines = [line for page in pages for line in page.lines]
    previous = Line("", 0, 0)
    for page in pages:
        last_line_before_page = previous
        for line in page.lines:
            if _is_continued(previous.text, line.text):
                if previous is last_line_before_page:
                    moved_text, _, line.text = line.text.partition(" ")
                else:
                    moved_text, line.text, previous.bottom = line.text, "", max(previous.bottom, line.bottom)
                previous.text = previous.text[:-1] + LINE_END_HYPHEN + moved_text
            if line.text:
                previous = line
    if split_lines := [line for line in lines if LINE_END_HYPHEN in line.text]:
        vocabulary = _collect_vocabulary(" ".join(line.text for line in lines))
        for line in split_lines:
            text = _SPLIT_WORD.sub(lambda match: _join_halves(match, vocabulary), line.text)
            line.text = (text[:-1] + "-" if text.endswith(LINE_END_HYPHEN) else text).replace(LINE_END_HYPHEN, "")
    for page in pages:
        page.lines = [line for line in page.lines if line.text]


def _is_continued(text: str, next_text: str) -> bool:
    # PDFium does not mark a hyphen that precedes a space or a page break, and OCR marks none.
    if len(text) < 2 or text[-1] not in _HYPHENS:
        return False
    return next_text[0].isalnum() if text[-1] == LINE_END_HYPHEN else text[-2].isalpha() and next_text[0].islower()


def _collect_vocabulary(text: str) -> set[str]:
    """Return the lower-case words of `text`, and the pairs of words that a hyphen joins."""
    distinct_tokens = " ".join(set(text.lower().split()))
    return {*_WORD.findall(distinct_tokens), *_WORD_PAIR.findall(distinct_tokens)}


def _join_halves(match: re.Match[str], vocabulary: set[str]) -> str:
    """Join the halves of a word. The hyphen stays if they or `vocabulary` suggest a compound."""
    left, right = match[1].lower(), match[2].lower()
    is_compound = left + right not in vocabulary and (
        f"{left}-{right}" in vocabulary
        or (min(len(left), len(right)) >= _MIN_WORD_LENGTH and left in vocabulary and right in vocabulary)
        or match[2].istitle()
        or (match[1].isupper() != match[2].isupper() and len(left) > 1)
        or left[-1].isdigit()
        or right[0].isdigit()
        or (left in _LINKING_WORDS and match.string.endswith("-", 0, match.start()))
        or (right in _LINKING_WORDS and match.string.startswith("-", match.end()))
    )
    return match[1] + "-" * is_compound + match[2]
