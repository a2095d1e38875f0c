"""Text as one stream of integers, from which postings, phrases, shingles and contexts are all derived."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ir_engine.analysis import scanner
from ir_engine.analysis.stopword_flag import clear_stopword_flag
from ir_engine.jit.decorators import inline_function
from ir_engine.jit.intrinsics import GOLDEN_RATIO_64, mix_bits
from ir_engine.util.arrays import I32, I64, U32, U64


def hash_strings(strings: list[str], separator: str = "\n") -> U64:
    """Return a 64-bit hash of each string, the same on every machine. No string may contain `separator`."""
    return hash_joined_strings((separator.join(strings) + separator).encode(), len(strings), separator)


def hash_joined_strings(joined: bytes, count: int, separator: str) -> U64:
    """`hash_strings` for `count` strings that are already encoded, each followed by `separator`."""
    hashes = np.empty(count, np.uint64)
    scanner.hash_lines(np.frombuffer(joined + scanner.PADDING, np.uint8), ord(separator), hashes)
    return hashes


@dataclass(frozen=True)
class Vocabulary:
    """The distinct words of a token stream. A word id is an index into `words`.

    Attributes:
        words: An empty string for each marker, then the normalized words by descending frequency.
        marker_count: The number of markers. A marker is a token that starts a field.
        surface_forms: The display form by word id, where it differs from the normalized word.
    """

    words: list[str]
    marker_count: int = 0
    surface_forms: dict[int, str] = field(default_factory=dict)

    def get_surface_form(self, word_id: int) -> str:
        return self.surface_forms.get(word_id) or self.words[word_id]

    @cached_property
    def word_hashes(self) -> U64:
        """The hash of each unstemmed word."""
        return hash_strings(self.words)


@dataclass(frozen=True)
class TermTable:
    """The terms (stems) of a vocabulary. A term id is an index into `hashes`.

    Attributes:
        hashes: The term hashes, ascending.
        word_term_ids: The term id of each word id, or -1 for a marker.
    """

    hashes: U64
    word_term_ids: I32


@dataclass(frozen=True)
class TokenStream:
    """The tokens of consecutive documents.

    Attributes:
        codes: A code for each token. `code >> 1` is its word id. `code & 1` is set if a break precedes the token:
            punctuation, or the start of a paragraph, field or document.
        offsets: Document `i` is `codes[offsets[i]:offsets[i + 1]]`.
        vocabulary: The words that the word ids refer to.
        compounds: The distinct compounds, such as camelCase words, each as its normalized parts joined by spaces.
            Only the tokenizer fills it.
        compound_doc_indexes: The documents that have a compound, ascending. Only the tokenizer fills it.
    """

    codes: U32
    offsets: I64
    vocabulary: Vocabulary
    compounds: tuple[str, ...] = ()
    compound_doc_indexes: I64 = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1


@inline_function
def combine_hashes(prefix_hash: Any, term_hash: Any) -> Any:
    """Return the hash of a term or phrase followed by one more term. It is never flagged as a stopword.

    Python may pass arrays.
    """
    return clear_stopword_flag(mix_bits(prefix_hash * GOLDEN_RATIO_64 + term_hash))
