"""Identifiers in a query, such as `url_for`, `--no-index`, `2.4.1` or `ann@example.org`.

Their words should match as a phrase. The index stores no punctuation, so the exact form is verified in stored text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.search.matching.compiler import match_clause
from ir_engine.search.matching.passage_phrases import flag_phrase_passages
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.query.ast import PhraseQuery
from ir_engine.search.query.variants import restore_accents
from ir_engine.search.scoring import maxscore
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F64, U64

IDENTIFIER_POOL_SIZE = 16  # This many of the best phrase matches are reranked, and as many exact matches.

_MAX_QUERY_LENGTH = 200  # Characters.
_MIN_EXACT_RATIO = 0.25  # An identifier that is a smaller ratio of the query's words is matched only as a phrase.
_MIN_DECIMAL_RATIO = 0.5  # In a longer query, "2.4" is a quantity rather than a version.
_MAX_VERIFIED_DOCUMENTS, _MAX_VERIFIED_CHARACTERS = 256, 2_000_000
_MAX_UNSPLIT_PASSAGES = 8  # A document of up to this many passages is faster to read whole.
_MAX_READ_PASSAGES = 512  # Of one document.
_SAMPLE_SIZE = 4  # A long document is read until it has this many occurrences of the exact form.
_SEPARATOR = re.compile(r"[-_.:/@]")
_JOINED_WORDS = re.compile(r"[-_.:/@]\w")
_DECIMAL = re.compile(r"\d+\.\d+")
_IDENTIFIER = re.compile(
    r"""
    ^\w+(?:[-/.:@+]+\w+)+$                       # A hyphen in a sentence is spelling, so it joins only a whole query
    | (?<!\S)--\w+(?:-\w+)+                      # or a command-line flag.
    | \b[a-z]+://\S*\w                           # A URL.
    | \b\w[\w.+-]*@[\w-]+(?:\.[\w-]+)+           # An email address.
    | \b\d+(?:\.\d+){2,}(?:[-+:]\w+(?:\.\w+)*)?\b  # A version or an IP address, with a tag or a port.
    | \b[^\W_]+(?:(?:_+|\.|::)[^\W_]+)+
    """,
    re.VERBOSE,
)


class Identifier(NamedTuple):
    """The longest identifier of a query.

    Attributes:
        text: Its exact form, in lower case.
        words: Its words, as the analyzer spells them.
        ratio: Its ratio of the query's words.
        is_prominent: Whether `ratio` is high enough for the exact form to count.
    """

    text: str
    words: list[str]
    ratio: float
    is_prominent: bool

    @property
    def pattern(self) -> re.Pattern[str]:
        """The pattern of `text` where no word character and none of its own separators extends it."""
        literal = re.escape(self.text)
        separators = "[_" + re.escape("".join(sorted(set(_SEPARATOR.findall(self.text))))) + "]"
        # The literal comes first, since `re` searches for a literal prefix much faster than for a lookbehind.
        return re.compile(rf"{literal}(?<!\w{literal})(?<!\w{separators}{literal})(?!{separators}?\w)")


class IdentifierMatches(NamedTuple):
    """The documents that have the query's longest identifier.

    Attributes:
        bitset: The matches that have its words as a phrase.
        ratio: Its ratio of the query's words.
        best_doc_ids: The best of `bitset` by BM25.
        exact_strengths: By doc id, a value of at most `ratio` for the best matches that have the exact form.
    """

    bitset: U64
    ratio: float
    best_doc_ids: list[int]
    exact_strengths: dict[int, float]


def read_phrase_passages(
    reader: IndexReader, doc_id: int, identifier: Identifier, priorities: F64 | None = None
) -> Iterator[tuple[int, str]]:
    """Yield the id and the lower-case text of a long document's passages that have the identifier's words in a row.

    They are in document order, or by descending `priorities`, which has a value for each passage.
    """
    segment, local_doc_id = reader.locate_doc(doc_id)
    passage_ids, phrase = segment.get_passage_ids(local_doc_id), reader.analyzer.hash_words(identifier.words)
    indexes = np.flatnonzero(flag_phrase_passages(reader, doc_id, passage_ids, phrase))
    if priorities is not None:
        indexes = indexes[np.argsort(-priorities[indexes], kind="stable")]
    for passage_id in (indexes[:_MAX_READ_PASSAGES] + passage_ids.start).tolist():
        yield passage_id, reader.read_excerpt(doc_id, passage_id).document.text.lower()


def _read_candidate_texts(reader: IndexReader, doc_id: int, identifier: Identifier) -> Iterator[str]:
    """Yield the lower-case parts of a document that may have `identifier`."""
    segment, local_doc_id = reader.locate_doc(doc_id)
    passage_ids = segment.get_passage_ids(local_doc_id)
    is_long = len(passage_ids) > _MAX_UNSPLIT_PASSAGES
    document = reader.read_excerpt(doc_id, passage_ids[0]).document if is_long else reader.read_document(doc_id)
    yield "\n".join(map(str, [document.title, "" if is_long else document.text, *document.extras.values()])).lower()
    if is_long:
        yield from (text for _, text in read_phrase_passages(reader, doc_id, identifier))


def _verify_exact_form(reader: IndexReader, identifier: Identifier, doc_ids: list[int]) -> dict[int, float]:
    """Return, for the first of `doc_ids` that have the exact form, 1/2 plus half its ratio of the occurrences."""
    pattern, character_count = identifier.pattern, 0
    strengths: dict[int, float] = {}
    for doc_id in doc_ids:
        exact_count = occurrence_count = 0
        for text in _read_candidate_texts(reader, doc_id, identifier):
            character_count += len(text)
            exact_count += len(pattern.findall(text))
            occurrence_count += text.count(identifier.text)
            if exact_count >= _SAMPLE_SIZE:
                break
        if exact_count:
            strengths[doc_id] = (1 + exact_count / max(exact_count, occurrence_count)) / 2
        if len(strengths) >= IDENTIFIER_POOL_SIZE or character_count > _MAX_VERIFIED_CHARACTERS:
            break
    return strengths


def may_have_identifier(text: str) -> bool:
    """Return False if `text` certainly has no identifier. This is much faster than `match_identifier`."""
    return len(text) <= _MAX_QUERY_LENGTH and bool(_JOINED_WORDS.search(text))


def find_identifier(query: PreparedQuery) -> Identifier | None:
    """Return the query's longest identifier, or None."""
    text = query.scored_text
    if not may_have_identifier(text):
        return None
    found = ((match, tokenizer.tokenize_words(match)) for match in _IDENTIFIER.findall(text.strip().strip('()"')))
    identifier, words = max(found, key=lambda pair: len(pair[1]), default=("", []))
    if len(words) < 2:
        return None
    ratio = len(words) / max(len(words), len(query.term_hashes))
    is_prominent = ratio >= (_MIN_DECIMAL_RATIO if _DECIMAL.fullmatch(identifier) else _MIN_EXACT_RATIO)
    # Single characters are an identifier only as a version: "e.g." is an abbreviation.
    if max(map(len, words)) < 2 and not (is_prominent and any(map(str.isdigit, words))):
        return None
    return Identifier(identifier.lower(), restore_accents(query.reader, words), ratio, is_prominent)


def match_identifier(reader: IndexReader, query: PreparedQuery) -> IdentifierMatches | None:
    """Return the matches of the query's longest identifier, or None if there are none."""
    if not (identifier := find_identifier(query)):
        return None
    _, words, ratio, is_prominent = identifier
    bitset = match_clause(reader, PhraseQuery(words, 0), reader.analyzer.hash_words(words))
    if query.clause_matches is not None:
        bitset &= query.clause_matches
    if not bitset.any():
        return None
    depth = _MAX_VERIFIED_DOCUMENTS if is_prominent else IDENTIFIER_POOL_SIZE
    doc_ids = maxscore.rank_by_bm25(reader, query.term_hashes, query.boosts, bitset, depth)[0].tolist()
    exact = _verify_exact_form(reader, identifier, doc_ids) if is_prominent else {}
    exact_strengths = {doc_id: ratio * strength for doc_id, strength in exact.items()}
    return IdentifierMatches(bitset, ratio, doc_ids[:IDENTIFIER_POOL_SIZE], exact_strengths)
