"""The TF-IDF term vector of a text, with the text's own spelling of each term."""

from itertools import islice

import numpy as np

from ir_engine.analysis.data_filter import is_readable
from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.document.document import Document
from ir_engine.lsa.confidence import get_unknown_idf
from ir_engine.lsa.model import get_model, has_themes, mask_deleted_terms
from ir_engine.lsa.tfidf import CsrArray, SparseRows, find_columns
from ir_engine.lsa.tokenized_text import TokenizedText, tokenize_passages
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32, F64, I64, U64, select_top_k

_MIN_CONTRIBUTION, _MIN_CONTRIBUTION_RATIO = 1e-4, 0.2  # Of a linking term: absolute, and relative to the best one.


class TermVector:
    """The distinct content terms of a text, in order of first occurrence. A method's `terms` are indexes into them.

    Attributes:
        tokenized: The text's tokens.
        token_hashes: The term hash of every token of the text, stopwords included.
        term_hashes: The hash of each term.
        term_freqs: The frequency of each term in the text.
        columns: The column of each term in the LSA model, or -1.
        weights: log(1 + term_freq), times the term's IDF if the index has themes.
    """

    def __init__(
        self, reader: IndexReader, source: TokenizedText | Document | str, max_length: int | None = None
    ) -> None:
        """`max_length` limits the characters that are read of a document's text or of a string."""
        if not isinstance(source, TokenizedText):
            source = tokenize_passages(reader.analyzer, source, max_length)[0]
        self._reader, self.tokenized = reader, source
        # The first word of each term is found among the distinct words, which are far fewer than the tokens.
        word_ids = source.tokens.codes >> 1
        first_positions = np.full(len(source.terms.word_term_ids), len(word_ids))
        np.minimum.at(first_positions, word_ids, np.arange(len(word_ids)))
        distinct_words = word_ids[np.sort(first_positions[first_positions < len(word_ids)])]
        term_ids, first_indexes = np.unique(source.terms.word_term_ids[distinct_words], return_index=True)
        order = np.argsort(first_indexes)
        order = order[~is_stopword(source.terms.hashes[term_ids[order]])]
        self._term_ids, self._first_words = term_ids[order], distinct_words[first_indexes[order]]
        self.token_hashes = mask_deleted_terms(reader, source.token_hashes)
        self.term_hashes: U64 = source.terms.hashes[self._term_ids]
        self.term_freqs: I64 = np.bincount(source.terms.word_term_ids[word_ids])[self._term_ids]
        self.columns: I64 = np.full(len(order), -1)
        self._idf = np.ones(len(order))
        if has_themes(reader):
            model = get_model(reader)
            self.columns = find_columns(model.vectorizer, self.token_hashes[first_positions[self._first_words]])
            self._idf *= np.where(self.columns >= 0, model.vectorizer.idf[self.columns], get_unknown_idf(model))
        self.weights: F64 = np.log1p(self.term_freqs) * self._idf

    def get_surface_forms(self, terms: I64) -> tuple[str, ...]:
        """Return the first word that the text has for each of `terms`, in lower case."""
        return tuple(map(self.tokenized.tokens.vocabulary.get_surface_form, self._first_words[terms].tolist()))

    def select_readable(self, terms: I64, k: int) -> I64:
        """Return the first `k` of `terms` that are not numbers, single letters or digests."""
        words = self.tokenized.tokens.vocabulary.words
        readable = (term for term in terms if is_readable(words[self._first_words[term]]))
        return np.fromiter(islice(readable, k), np.int64)

    def compute_passage_rows(self) -> CsrArray:
        """Return the L2-normalized `weights` of each passage by itself, with a column for each term."""
        tokens, terms = self.tokenized.tokens, self.tokenized.terms
        term_ids = terms.word_term_ids[tokens.codes >> 1]
        occurrences = SparseRows(tokens.offsets.copy(), term_ids, np.ones(len(term_ids), np.float32))
        rows = occurrences.to_csr(len(terms.hashes))[:, self._term_ids]
        rows.sum_duplicates()
        weights, passages = np.log1p(rows.data) * self._idf[rows.indices], rows.tocoo().row
        rows.data = (weights / np.sqrt(np.bincount(passages, weights**2))[passages]).astype(np.float32)
        return rows

    def get_theme_vectors(self, terms: I64) -> F32:
        """Return the theme vector of each of `terms`, or zeros for a term outside the model."""
        columns = self.columns[terms]
        return np.asarray(get_model(self._reader).term_vectors[columns] * (columns >= 0)[:, None])

    def get_reliabilities(self, terms: I64) -> F64:
        """Return 1 - 1 / doc_freq, or 0 outside the model. A term of one document only repeats that document."""
        columns = self.columns[terms]
        return np.asarray((1 - 1 / get_model(self._reader).doc_freqs[columns]) * (columns >= 0))

    def select_linking_terms(self, vector: F32, excluded_hashes: U64, k: int) -> I64:
        """Return up to `k` terms, none in `excluded_hashes`, that add most to the text's theme cosine with `vector`."""
        terms = np.flatnonzero(~np.isin(self.term_hashes, excluded_hashes))
        contributions = self.weights[terms] * (self.get_theme_vectors(terms) @ vector)
        best = select_top_k(contributions, 2 * k)
        min_contribution = max(_MIN_CONTRIBUTION, _MIN_CONTRIBUTION_RATIO * contributions.max(initial=0))
        return self.select_readable(terms[best[contributions[best] > min_contribution]], k)
