"""The token sequences that one query word matches.

A compound such as `JavaScript` is indexed as its parts, and accents can change a stem. A query must not depend on case
or accents, so each segment stores its compounds and such accented words, and a query word expands to them.
"""

import fnmatch
import re
from itertools import islice
from typing import NamedTuple

from ir_engine.analysis import tokenizer
from ir_engine.analysis.normalization import normalize_text
from ir_engine.search.query.compounds import find_compound_docs
from ir_engine.search.word_list import WordList
from ir_engine.store.reader import IndexReader
from ir_engine.util.cache import cached_on_owner

MAX_COMPOUND_EXPANSIONS = 64  # Each is matched as a phrase.
MIN_FREQUENT_DOC_FREQ = 100
_MAX_INCIDENTAL_RATIO = 0.02

_POSSIBLE_SPLIT = re.compile(r"[^\W_][A-Z]|[^\0-\x7f]")


class Variant(NamedTuple):
    """A token sequence that a query word matches: one spelling, or the parts of a compound.

    Attributes:
        spellings: The spelling of each token.
        is_typed: Whether the query word itself splits into these parts.
    """

    spellings: list[str]
    is_typed: bool = False


def _read_lines(reader: IndexReader, section: str) -> list[str]:
    """Return the distinct lines of `section` in all segments, sorted."""
    texts = (segment.container.read_array(section).tobytes().decode() for segment in reader.segments)
    return sorted({line for text in texts if text for line in text.split("\n")})


@cached_on_owner
def get_indexed_variants(reader: IndexReader) -> dict[str, list[str]]:
    """Map a normalized word to its accented spellings and its splits. The parts of a split are joined by spaces."""
    variants: dict[str, list[str]] = {}
    spellings = _read_lines(reader, "accented_words")
    for word, spelling in zip(reader.analyzer.normalize_spellings(spellings), spellings, strict=True):
        variants.setdefault(word, []).append(spelling)
    for split in _read_lines(reader, "compounds"):
        variants.setdefault(split.replace(" ", ""), []).append(split)
    return variants


def has_variants(reader: IndexReader, text: str) -> bool:
    """Return whether a word of `text` can match anything other than the term of its normalized form."""
    indexed, may_split = get_indexed_variants(reader), _POSSIBLE_SPLIT.search(text)
    if not indexed and not may_split:
        return False
    words = tokenizer.tokenize_query_words(text, split_compounds=False)
    return not indexed.keys().isdisjoint(words) or bool(may_split and words != reader.analyzer.tokenize_spellings(text))


@cached_on_owner
def _get_incidental_flags(reader: IndexReader) -> dict[str, bool]:
    """The cache of `has_incidental_splits`, which has at most one entry for each indexed compound."""
    return {}


def has_incidental_splits(reader: IndexReader, word: str) -> bool:
    """Return whether a normalized `word` is frequent, and its only variants are rare splits, such as `ciRcuit`.

    Such a split matches but does not score, since its parts are rare terms that would outweigh the word.
    """
    flags, splits = _get_incidental_flags(reader), get_indexed_variants(reader).get(word)
    if splits and word not in flags:
        term_hash = reader.analyzer.hash_words([word])[0]
        doc_freq = sum(len(segment.read_postings(term_hash)) for segment in reader.segments)
        flags[word] = (
            doc_freq >= MIN_FREQUENT_DOC_FREQ
            and all(" " in split for split in splits)
            and sum(len(find_compound_docs(reader, parts)) for parts in list_splits(reader, word))
            <= _MAX_INCIDENTAL_RATIO * doc_freq
        )
    return flags.get(word, False)


def has_only_incidental_variants(reader: IndexReader, text: str) -> bool:
    """Return whether every word of `text` that has a variant is a content word with `has_incidental_splits`."""
    words = tokenizer.tokenize_query_words(text, split_compounds=False)
    compounds = get_indexed_variants(reader).keys() & words
    return (
        reader.analyzer.stopwords.isdisjoint(compounds)
        and all(has_incidental_splits(reader, word) for word in compounds)
        and (not _POSSIBLE_SPLIT.search(text) or words == reader.analyzer.tokenize_spellings(text))
    )


def _has_term(reader: IndexReader, term_hash: int) -> bool:
    term_arrays = (segment.terms.hashes for segment in reader.segments)
    return any(terms.searchsorted(term_hash) < terms.searchsorted(term_hash, "right") for terms in term_arrays)


def is_indexed(reader: IndexReader, spelling: str) -> bool:
    """Return whether any segment has the term of `spelling`."""
    return _has_term(reader, reader.analyzer.hash_words([spelling])[0])


def list_spellings(reader: IndexReader, spelling: str) -> list[str]:
    """Return one spelling for each indexed term that `spelling` has with any accents; `spelling` if there is none."""
    if not reader.analyzer.stems_accents:
        return [spelling]
    word = normalize_text(spelling)
    indexed = [variant for variant in get_indexed_variants(reader).get(word, ()) if " " not in variant]
    candidates = list(dict.fromkeys([spelling, *indexed, word]))
    if len(candidates) == 1:
        return candidates
    by_term = dict(zip(reader.analyzer.hash_words(candidates), candidates, strict=True))
    return [candidate for term_hash, candidate in by_term.items() if _has_term(reader, term_hash)] or [spelling]


def restore_accents(reader: IndexReader, words: list[str]) -> list[str]:
    """Return each of `words` in a spelling whose term is indexed, if it has one."""
    return [list_spellings(reader, word)[0] for word in words]


def list_word_variants(reader: IndexReader, text: str) -> list[list[Variant]]:
    """Return the variants that each word of `text` matches: the whole word first, then its splits."""
    indexed, analyzer = get_indexed_variants(reader), reader.analyzer
    spans = tokenizer.find_token_spans(text, split_compounds=False).tolist()
    word_variants = []
    for spelling, (start, stop) in zip(analyzer.tokenize_spellings(text, split_compounds=False), spans, strict=True):
        splits = [variant.split(" ") for variant in indexed.get(normalize_text(spelling), ())]
        typed_flags = {tuple(restore_accents(reader, parts)): False for parts in splits if len(parts) > 1}
        if (
            _POSSIBLE_SPLIT.search(text, start, stop)
            and len(typed := analyzer.tokenize_spellings(text[start:stop])) > 1
        ):
            typed_flags[tuple(restore_accents(reader, typed))] = True
        word_variants.append(
            [Variant([whole]) for whole in list_spellings(reader, spelling)]
            + [Variant(list(parts), is_typed) for parts, is_typed in typed_flags.items()]
        )
    return word_variants


def respell_text(reader: IndexReader, text: str) -> str:
    """Return `text` with each word in its most frequent variant, for a caller that needs one sequence of terms."""
    if not isinstance(text, str) or not has_variants(reader, text):
        return text

    def get_doc_freqs(variant: Variant) -> tuple[int, int]:
        """Return the doc freq of `variant`, and that of its rarest term to break ties."""
        term_hashes = reader.analyzer.hash_words(variant.spellings)
        doc_freq = min(sum(len(segment.read_postings(term)) for segment in reader.segments) for term in term_hashes)
        return len(find_compound_docs(reader, *variant)) if len(term_hashes) > 1 else doc_freq, doc_freq

    return " ".join(" ".join(max(word, key=get_doc_freqs).spellings) for word in list_word_variants(reader, text))


@cached_on_owner
def get_compound_list(reader: IndexReader) -> WordList:
    """Return the normalized compounds, which may include those of deleted documents."""
    return WordList(sorted({split.replace(" ", "") for split in _read_lines(reader, "compounds")}))


def list_splits(reader: IndexReader, compound: str) -> list[list[str]]:
    """Return the parts of each indexed split of the normalized `compound`."""
    return [
        restore_accents(reader, split.split(" ")) for split in get_indexed_variants(reader)[compound] if " " in split
    ]


def find_fuzzy_compounds(reader: IndexReader, word: str, max_distance: int, prefix_length: int = 0) -> list[str]:
    """Return the compounds within `max_distance` edits of `word`, closest first."""
    compounds = get_compound_list(reader)
    if not compounds.words:
        return []
    ordinals, distances = compounds.find_fuzzy_matches(word, max_distance, prefix_length)
    return [
        compounds.words[ordinal] for ordinal in ordinals[distances.argsort(kind="stable")[:MAX_COMPOUND_EXPANSIONS]]
    ]


def find_wildcard_compounds(reader: IndexReader, pattern: str) -> list[list[str]]:
    """Return the parts of the compounds that `pattern` matches as a whole, but by no single part."""
    match, indexed = re.compile(fnmatch.translate(pattern)).match, get_indexed_variants(reader)
    splits = (variant.split(" ") for word in filter(match, indexed) for variant in indexed[word] if " " in variant)
    matches = (restore_accents(reader, parts) for parts in splits if not any(map(match, parts)))
    return list(islice(matches, MAX_COMPOUND_EXPANSIONS))
