"""The analyzer, which maps words to terms: Snowball stems and unstemmed stopwords, identified by 64-bit hashes."""

import threading
from collections.abc import Iterable
from itertools import compress, pairwise
from typing import Any, cast

import numpy as np
import Stemmer

from ir_engine.analysis import languages, scanner, tokenizer
from ir_engine.analysis.normalization import apply_to_words, normalize_text
from ir_engine.analysis.token_stream import TermTable, Vocabulary, hash_strings
from ir_engine.util.arrays import U64, compute_offsets

# The stemmers that need accents to recognize suffixes. The others are given normalized words.
_ACCENT_SENSITIVE_LANGUAGES = frozenset((
    "arabic", "basque", "catalan", "czech", "estonian", "french", "hungarian", "irish", "italian", "lithuanian",
    "polish", "portuguese", "romanian", "spanish", "swedish", "turkish",
))  # fmt: skip


class Analyzer:
    """The stemmer and the stopwords of one language. It is thread-safe and can be pickled.

    Attributes:
        language: The full name of a Snowball language, or "none" for no stemming.
        stopwords: The normalized stopwords, by default the language's. An index stores those that it was built with.
        stems_accents: Whether words are stemmed before their accents are removed. The input of the stemmer is a
            *spelling*: a surface form if this is set, otherwise a normalized word.
    """

    def __init__(self, language: str = "english", stopwords: Iterable[str] | None = None) -> None:
        self.language = languages.resolve_language(language)
        self.stems_accents = self.language in _ACCENT_SENSITIVE_LANGUAGES
        if stopwords is None:
            stopwords = map(normalize_text, languages.load_stopwords(self.language))
        self.stopwords = frozenset(stopwords)
        self._stopword_hashes = np.sort(hash_strings(list(self.stopwords)))
        self._thread_state = threading.local()  # A stemmer is not thread-safe.

    def __reduce__(self) -> tuple[Any, ...]:
        return Analyzer, (self.language, self.stopwords)

    def stem_words(self, words: list[str]) -> list[str]:
        if self.language == languages.NO_LANGUAGE:
            return words
        if not hasattr(self._thread_state, "stemmer"):
            self._thread_state.stemmer = Stemmer.Stemmer(self.language, 0)
        return cast("list[str]", self._thread_state.stemmer.stemWords(words))

    def tokenize_spellings(self, text: str, split_compounds: bool = True) -> list[str]:
        """Return the spelling of each token of `text`."""
        return tokenizer.tokenize_words(text, split_compounds, keep_accents=self.stems_accents)

    def normalize_spellings(self, spellings: list[str]) -> list[str]:
        return apply_to_words(normalize_text, spellings) if self.stems_accents else spellings

    def list_spellings(self, vocabulary: Vocabulary) -> list[str]:
        """Return the most frequent spelling of each word id."""
        if not self.stems_accents:
            return vocabulary.words
        return list(map(vocabulary.get_surface_form, range(len(vocabulary.words))))

    def list_accented_words(self, vocabulary: Vocabulary) -> list[str]:
        """Return the spellings in `vocabulary` that would have another term without their accents."""
        spellings = list(vocabulary.surface_forms.values()) if self.stems_accents else []
        is_changed = self.hash_words(spellings) != self.hash_words(self.normalize_spellings(spellings))
        return list(compress(spellings, is_changed))

    def hash_words(self, words: list[str]) -> U64:
        """Return the term hash of each of `words`, which are spellings."""
        lines = "\n".join(self.normalize_spellings(words + self.stem_words(words))).encode() + scanner.PADDING + b"\n"
        term_hashes = np.empty(len(words), np.uint64)
        scanner.hash_terms(np.frombuffer(lines, np.uint8), self._stopword_hashes, term_hashes)
        return term_hashes

    def hash_text(self, text: str) -> U64:
        """Return the term hash of each token of `text`."""
        return self.hash_words(self.tokenize_spellings(text))

    def hash_texts(self, texts: list[str]) -> list[U64]:
        """Return `hash_text` of each of many short `texts`, in one pass."""
        joined = "\n".join(texts)
        term_hashes, text_offsets = self.hash_text(joined), compute_offsets([len(text) + 1 for text in texts])
        token_offsets = tokenizer.find_token_spans(joined)[:, 0].searchsorted(text_offsets)
        return [term_hashes[start:stop] for start, stop in pairwise(token_offsets.tolist())]

    def build_term_table(self, vocabulary: Vocabulary) -> TermTable:
        spellings = self.list_spellings(vocabulary)[vocabulary.marker_count :]
        hashes, term_ids = np.unique(self.hash_words(spellings), return_inverse=True)
        return TermTable(hashes, np.concatenate([np.full(vocabulary.marker_count, -1), term_ids]).astype(np.int32))
