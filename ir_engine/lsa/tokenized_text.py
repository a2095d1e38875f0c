"""The tokens of one text or stored document, by passage."""

from dataclasses import dataclass, replace

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.data_filter import classify_words, find_data_tokens, remove_tokens
from ir_engine.analysis.passage_splitter import MAX_UNSPLIT_TOKENS, split_passages
from ir_engine.analysis.token_stream import TermTable, TokenStream
from ir_engine.analysis.tokenizer import tokenize_documents
from ir_engine.document.document import Document
from ir_engine.store.reader import IndexReader
from ir_engine.store.vocabulary import get_live_surface_forms, get_word_shapes
from ir_engine.util.arrays import I64, U8, U64, Bools, compute_offsets


@dataclass(frozen=True)
class TokenizedText:
    """A title and a text, without encoded data and tables of numbers unless they have nothing else.

    Attributes:
        tokens: An entry for each passage, or one for the whole text. The title belongs to the first.
        terms: The terms of `tokens.vocabulary`.
    """

    tokens: TokenStream
    terms: TermTable

    @property
    def token_hashes(self) -> U64:
        return np.asarray(self.terms.hashes[self.terms.word_term_ids[self.tokens.codes >> 1]])

    def select_passages(self, is_selected: Bools) -> TokenizedText:
        """Return the text of the passages whose flag in `is_selected` is set."""
        lengths = np.diff(self.tokens.offsets)
        codes, offsets = self.tokens.codes[is_selected.repeat(lengths)], compute_offsets(lengths[is_selected])
        return TokenizedText(TokenStream(codes, offsets, self.tokens.vocabulary), self.terms)


def _filter_tokens(tokens: TokenStream, terms: TermTable, shapes: U8) -> TokenizedText:
    is_data = find_data_tokens(replace(tokens, offsets=tokens.offsets[[0, -1]]), shapes, keep_short_numbers=True)
    return TokenizedText(tokens if is_data.all() else remove_tokens(tokens, is_data), terms)


def tokenize_passages(
    analyzer: Analyzer, source: Document | str, max_length: int | None = None
) -> tuple[TokenizedText, I64]:
    """Split up to `max_length` characters as indexing does. Also return the passages' character offsets."""
    title, text = (source.content_title, source.text) if isinstance(source, Document) else ("", source)
    text = text[:max_length].encode("utf-8", "replace").decode()  # Replaces each lone surrogate with one character.
    tokens = tokenize_documents([title, text])
    starts = np.zeros((1, 2), np.int64)
    if len(tokens.codes) - tokens.offsets[1] > MAX_UNSPLIT_TOKENS:
        starts = split_passages(text, source.blocks if isinstance(source, Document) else [])
    tokens = replace(tokens, offsets=np.concatenate([[0], starts[1:, 0] + tokens.offsets[1], [len(tokens.codes)]]))
    words = tokens.vocabulary.words
    shapes = classify_words(np.frombuffer("\n".join(words).encode(), np.uint8), len(words))
    tokenized = _filter_tokens(tokens, analyzer.build_term_table(tokens.vocabulary), shapes)
    return tokenized, np.append(starts[:, 1], len(text))


def read_tokenized_text(reader: IndexReader, doc_id: int) -> TokenizedText:
    """Return a stored document as one entry, from the forward index."""
    segment, local_doc_id = reader.locate_doc(doc_id)
    tokens = segment.read_tokens([local_doc_id])
    if segment.ref.deleted:
        tokens = replace(tokens, vocabulary=replace(tokens.vocabulary, surface_forms=get_live_surface_forms(segment)))
    return _filter_tokens(tokens, segment.terms, get_word_shapes(segment))
