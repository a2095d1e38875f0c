"""The corpus's collocations, sorted and filtered by text."""

from ir_engine.analysis.normalization import normalize_text
from ir_engine.errors import UsageError
from ir_engine.lsa.model import get_phrases
from ir_engine.store.reader import IndexReader
from ir_engine.terms.phrase import Phrase, sort_phrases
from ir_engine.util.validation import validate_integer


def list_phrases(reader: IndexReader, k: int | None, sort: str, query: str | None) -> list[Phrase]:
    """Return the top `k` phrases whose text contains each word of `query`, ignoring case and accents."""
    if not isinstance(query, str | None):
        raise UsageError(f"query must be a string or None, not {type(query).__name__}.")
    phrases = get_phrases(reader)
    if words := set(normalize_text(query or "").replace('"', " ").split()):
        texts = (normalize_text(phrase.text) for phrase in phrases)
        phrases = [phrase for phrase, text in zip(phrases, texts, strict=True) if all(map(text.__contains__, words))]
    return sort_phrases(phrases, sort)[: None if k is None else validate_integer("k", k, 0)]
