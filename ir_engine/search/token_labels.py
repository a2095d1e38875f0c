"""Labeling the tokens of a document that match a query.

Matches are found in the stored token stream, which is aligned with the tokenizer's spans, so nothing is stemmed again.
Each token gets a label: 0, or a positive number that identifies the term or clause that it matches.
"""

from functools import cached_property

import numpy as np

from ir_engine.jit.decorators import gil_kernel
from ir_engine.jit.intrinsics import as_pointer
from ir_engine.search.fields import BODY, SCORED_FIELDS, TITLE, Field
from ir_engine.search.lexicon import get_lexicon
from ir_engine.search.matching.compiler import select_matching_terms
from ir_engine.search.matching.passage_phrases import get_stream_offsets
from ir_engine.search.matching.phrase import find_phrase_tokens
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.query.ast import MultiTermQuery, PhraseQuery, get_positive_clauses
from ir_engine.search.rerank.query_terms import UNIT_WEIGHT, weigh_query
from ir_engine.search.scoring.bm25 import TERM_HASH
from ir_engine.store import address_table
from ir_engine.store.doc_ids import get_segment_index
from ir_engine.store.forward_index import TEXT_MARKER, TITLE_MARKER, read_code
from ir_engine.store.passages import STREAM_START, WHOLE_DOCUMENT
from ir_engine.store.postings import seek_doc_id
from ir_engine.util.arrays import F64, I32, I64, U64, Array, Bools, compute_offsets

MAX_CLAUSES = 64  # Limits the clauses that each need a pass over the tokens.
_MIN_WEIGHT = 0.01


@gil_kernel
def _read_tokens(
    addresses: I64, offset: int, end: int, query_terms: U64, word_ids: I32, term_hashes: U64, labels: I32
) -> tuple[int, int]:
    """Fill the last three arrays from a byte range of the stream, and return the title's and the total token count.

    A token's label is 1 plus the index of its term in the ascending `query_terms`, or 0.
    """
    stream = as_pointer(addresses[address_table.TOKEN_BYTES], np.uint8)
    word_term_ids = as_pointer(addresses[address_table.WORD_TERMS], np.int32)
    segment_term_hashes = as_pointer(addresses[address_table.TERM_HASHES], np.uint64)
    token_count = title_length = 0
    while offset < end:
        code, offset = read_code(stream, offset)
        word_id = code >> 1
        if word_id == TITLE_MARKER:
            token_count = 0  # Discard the tokens of the other fields, which come first.
        elif word_id == TEXT_MARKER:
            title_length = token_count
        elif word_term_ids[word_id] >= 0:
            term_hash = segment_term_hashes[word_term_ids[word_id]]
            index = seek_doc_id(query_terms, 0, len(query_terms), term_hash)
            word_ids[token_count], term_hashes[token_count] = word_id, term_hash
            labels[token_count] = index + 1 if index < len(query_terms) and query_terms[index] == term_hash else 0
            token_count += 1
    return title_length, token_count


def _hash_bigrams(term_hashes: U64) -> U64:
    """Return a polynomial hash of each pair of adjacent terms. The multiplier is 2**64 over the golden ratio."""
    return term_hashes[:-1] * np.uint64(0x9E3779B97F4A7C15) + term_hashes[1:]


def _is_in_sorted(values: Array, sorted_values: Array) -> Array:
    return sorted_values.searchsorted(values) < sorted_values.searchsorted(values, "right")


class TokenLabeler:
    """Labels tokens for one query. The labels from 1 are those of `terms`, then of `bigrams`, then of `clauses`.

    Attributes:
        terms: The ascending hashes of the single terms, with `extra_terms`.
        bigrams: The exact two-word phrases. They share one lookup, because pasted unspaced text has thousands.
        clauses: The other phrases, the wildcards, and the words that are restricted to the title or the text.
    """

    def __init__(self, query: PreparedQuery, extra_terms: U64 | None = None) -> None:
        self.query = query
        self.bigrams: list[PhraseQuery] = []
        self.clauses: list[PhraseQuery | MultiTermQuery] = []
        term_offsets = []
        for clause in get_positive_clauses(query.clause) if query.clause else ():
            if isinstance(clause, PhraseQuery) and len(clause.words) <= 2 and clause.slop == 1 and not clause.field:
                if len(clause.words) == 1:
                    term_offsets.append(clause.word_offset)
                else:
                    self.bigrams.append(clause)
            elif clause.field in SCORED_FIELDS and len(self.clauses) < MAX_CLAUSES:
                self.clauses.append(clause)
        terms = query.word_hashes[term_offsets] if query.clause else select_matching_terms(query.term_hashes)
        self.terms = np.sort(terms if extra_terms is None else np.concatenate([terms, extra_terms]))
        if self.bigrams:
            hashes = _hash_bigrams(query.word_hashes)[[bigram.word_offset for bigram in self.bigrams]]
            self.bigrams, self._bigram_hashes = [self.bigrams[index] for index in hashes.argsort()], np.sort(hashes)

    def get_phrase_terms(self, phrase: PhraseQuery) -> U64:
        return self.query.word_hashes[phrase.word_offset : phrase.word_offset + len(phrase.words)]

    @cached_property
    def weights(self) -> F64:
        """The weight of each label. The content terms add up to 1, and a typed phrase or wildcard outweighs them."""
        query = weigh_query(self.query)
        by_term = dict(zip(query.terms[:, TERM_HASH].view(np.uint64).tolist(), query.weights[UNIT_WEIGHT], strict=True))
        weights = [0.0, *(max(by_term.get(term, 0), _MIN_WEIGHT) for term in self.terms.tolist())]
        for clause in (*self.bigrams, *self.clauses):
            terms = self.get_phrase_terms(clause).tolist() if isinstance(clause, PhraseQuery) else []
            weights.append(max(sum(by_term.get(term, 0) for term in terms) + self.query.is_parsed, _MIN_WEIGHT))
        return np.array(weights)

    def _read_range(self, doc_id: int, start: int, end: int) -> tuple[I32, U64, I32, int]:
        """Return the word ids, term hashes and term labels in a byte range, and how many of them are the title's."""
        size, addresses = end - start, self.query.reader.stream_addresses[get_segment_index(doc_id)]
        word_ids, term_hashes, labels = np.empty(size, np.int32), np.empty(size, np.uint64), np.empty(size, np.int32)
        title_length, count = _read_tokens(addresses, start, end, self.terms, word_ids, term_hashes, labels)
        return word_ids[:count], term_hashes[:count], labels[:count], title_length

    def _flag_expansions(self, doc_id: int, clause: MultiTermQuery, word_ids: I32) -> Bools:
        ordinals = get_lexicon(self.query.reader).ordinal_maps[get_segment_index(doc_id)]
        return _is_in_sorted(ordinals[word_ids], clause.ordinals)

    def _label_clauses(self, doc_id: int, field: Field, word_ids: I32, term_hashes: U64, labels: I32) -> None:
        if self.bigrams and len(labels) > 1:
            bigrams = _hash_bigrams(term_hashes)
            positions = _is_in_sorted(bigrams, self._bigram_hashes).nonzero()[0]
            bigram_labels = len(self.terms) + 1 + self._bigram_hashes.searchsorted(bigrams[positions])
            labels[positions] = labels[positions + 1] = bigram_labels
        for label, clause in enumerate(self.clauses, len(self.terms) + len(self.bigrams) + 1):
            if clause.field not in (None, field):
                continue
            if isinstance(clause, PhraseQuery):
                labels[find_phrase_tokens(term_hashes, self.get_phrase_terms(clause), clause.slop)] = label
            else:
                labels[self._flag_expansions(doc_id, clause, word_ids)] = label

    def _label_range(self, doc_id: int, start: int, end: int) -> tuple[I32, I32]:
        """Return the labels of the title's tokens and of the text's tokens in a byte range."""
        word_ids, term_hashes, labels, title_length = self._read_range(doc_id, start, end)
        if self.bigrams or self.clauses:
            for field, tokens in ((TITLE, slice(title_length)), (BODY, slice(title_length, None))):
                self._label_clauses(doc_id, field, word_ids[tokens], term_hashes[tokens], labels[tokens])
        return labels[:title_length], labels[title_length:]

    def label_document(self, doc_id: int) -> tuple[I32, I32]:
        """Return the labels of the title and of the whole text."""
        segment, local_doc_id = self.query.reader.locate_doc(doc_id)
        return self._label_range(doc_id, *segment.container["stream_starts"][local_doc_id : local_doc_id + 2].tolist())

    def label_title(self, doc_id: int) -> I32:
        """Return the labels of a long document's title."""
        segment, local_doc_id = self.query.reader.locate_doc(doc_id)
        end = segment.container["passage_bounds"][segment.get_passage_ids(local_doc_id).start, STREAM_START]
        return self._label_range(doc_id, int(segment.container["stream_starts"][local_doc_id]), int(end))[0]

    def label_passage(self, doc_id: int, passage_id: int) -> I32:
        """Return the labels of one passage."""
        if passage_id == WHOLE_DOCUMENT:
            return self.label_document(doc_id)[1]
        segment, local_doc_id = self.query.reader.locate_doc(doc_id)
        passage_ids, lengths = segment.get_passage_ids(local_doc_id), segment.container["passage_lengths"]
        margin = bool(self.bigrams or self.clauses)  # A phrase may continue in an adjacent passage.
        context = range(max(passage_ids.start, passage_id - margin), min(passage_ids.stop, passage_id + margin + 1))
        offsets = get_stream_offsets(self.query.reader, doc_id, context).tolist()
        start = int(lengths[context.start]) if context.start < passage_id else 0
        return self._label_range(doc_id, offsets[0], offsets[-1])[1][start : start + int(lengths[passage_id])]

    def flag_passages(self, doc_id: int, passage_ids: range, clause: MultiTermQuery | None = None) -> Bools:
        """Flag each of `passage_ids` that has a word of `clause`, or by default one of `terms`."""
        offsets = get_stream_offsets(self.query.reader, doc_id, passage_ids)
        word_ids, _, labels, _ = self._read_range(doc_id, int(offsets[0]), int(offsets[-1]))
        lengths = self.query.reader.locate_doc(doc_id)[0].container["passage_lengths"]
        positions = np.flatnonzero(labels if clause is None else self._flag_expansions(doc_id, clause, word_ids))
        return np.diff(positions.searchsorted(compute_offsets(lengths[passage_ids.start : passage_ids.stop]))) > 0
