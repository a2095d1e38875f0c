"""From a syntax tree to clauses, and to the terms and boosts that score."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, product
from typing import Any

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.analysis.normalization import normalize_text
from ir_engine.analysis.scanner import UNSPACED_SCRIPTS
from ir_engine.errors import QueryError
from ir_engine.search.fields import BODY, ID, PATH, TITLE, Field
from ir_engine.search.lexicon import get_lexicon
from ir_engine.search.query import filters, variants
from ir_engine.search.query.ast import (
    AndQuery,
    Clause,
    DocIdSetQuery,
    MultiTermQuery,
    NotQuery,
    OrQuery,
    PhraseQuery,
    is_term_query,
    make_conjunction,
    make_disjunction,
)
from ir_engine.search.query.compounds import find_compound_docs
from ir_engine.search.query.variants import Variant
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F64, U64

MAX_PATTERN_COUNT = 32
MAX_PATTERN_LENGTH = 64
MAX_EDIT_DISTANCE = 3
MAX_EXPANSIONS = 100_000
MAX_SCORED_EXPANSIONS = 16
MAX_PHRASE_VARIANTS = 16

_FUZZY = re.compile(r"(?P<word>[^~]+)~(?P<distance>[0-9])?(?:/(?P<prefix_length>[0-9]{1,3}))?")
_INNER_QUESTION_MARK = re.compile(r"[\w*]+(?:\?+[\w*]+)+\?*")
_BOOST_RANGE = 1e-6, 1e6
_BOOST_PER_EDIT = 0.5

# Lucene's Occur. A hit matches every MUST and FILTER clause. If there is no MUST clause, it also matches at least one
# SHOULD clause; otherwise these only add to the score.
SHOULD, MUST, FILTER = range(3)


@dataclass(slots=True)
class BooleanClause:
    """A clause and its role among adjacent clauses.

    Attributes:
        clause: What a keyword hit must match.
        occur: SHOULD, MUST or FILTER.
        dense_clause: The part of `clause` that a hit found by theme alone must match, if any.
    """

    clause: Clause
    occur: int
    dense_clause: Clause | None


class CompoundQuery(AndQuery):
    """A phrase with the parts of compounds, followed by the doc id set of each compound.

    It occurs only in a disjunction with the unsplit word or pattern.
    """

    def __str__(self) -> str:
        return str(self.clauses[0])


@cache
def get_unspaced_pattern() -> Any:
    """Return a regular expression for two or more characters of a script that is written without spaces."""
    import regex

    return regex.compile(rf"((?:[[\p{{L}}\p{{Nl}}]&&[{UNSPACED_SCRIPTS}]]\p{{M}}*){{2,}})", regex.V1)


def _make_strict(clause: Clause, occur: int) -> BooleanClause:
    """Return a BooleanClause that also applies in full to hits found by theme alone."""
    return BooleanClause(clause, occur, clause)


def _combine_with_or(operands: list[BooleanClause]) -> BooleanClause:
    if len(operands) == 1:
        return operands[0]
    clause = OrQuery([operand.clause for operand in operands])
    is_strict = any(operand.dense_clause for operand in operands)
    return BooleanClause(clause, min(operand.occur for operand in operands), clause if is_strict else None)


class QueryBuilder:
    """Builds the clauses of one query, and collects its words.

    The `weight` parameter of the methods is the accumulated boost. It is negative under an odd number of negations.

    Attributes:
        words: The spelling of every word that a PhraseQuery refers to.
        weights: The weight of each of `words`. A word scores if its weight is positive.
        expansion_weights: The weight of each scoring term hash that a wildcard or fuzzy pattern expands to.
        scored_texts: The parts of the query text that score.
        is_plain: Whether the query has had only ordinary words so far.
    """

    def __init__(self, reader: IndexReader) -> None:
        self.reader = reader
        self.words: list[str] = []
        self.weights: list[float] = []
        self.expansion_weights: dict[int, float] = {}
        self.scored_texts: list[str] = []
        self.is_plain = True
        self._pattern_count = self._compound_count = 0

    def select_scoring_terms(self, word_hashes: U64) -> tuple[U64, F64 | None]:
        """Return the scoring term hashes and their boosts (None if all are 1), given the term hash of each word."""
        if not self.expansion_weights and self.weights.count(1.0) == len(word_hashes):
            return word_hashes, None
        weights = [weight for weight in self.weights if weight > 0] + list(self.expansion_weights.values())
        scoring_hashes = [term for term, weight in zip(word_hashes.tolist(), self.weights, strict=True) if weight > 0]
        boosts = None if weights.count(1.0) == len(weights) else np.array(weights).clip(*_BOOST_RANGE)
        return np.array(scoring_hashes + list(self.expansion_weights), np.uint64), boosts

    def build_node(self, node: Any, field: Field | None = None, weight: float = 1.0) -> BooleanClause | None:
        """Build a node of the syntax tree, inside `field:(...)` if `field` is given. Return None if it has no words."""
        weight *= node.boost
        if node.has_text:
            return self._build_leaf(node, field, weight)
        operator = node.operator
        if operator in ("", "ANDNOT"):
            return self.combine_adjacent(self._build_adjacent(node, field, weight))
        self.is_plain = False
        if operator in ("NOT", "-"):
            # Inside the parentheses of a number field, `-x` is a negative number.
            if (
                operator == "-"
                and field
                and field.kind == "number"
                and node
                and node[0].has_text
                and not node[0].fieldname
            ):
                return _make_strict(filters.build_range_query(self.reader, field, "-" + node[0].text), SHOULD)
            return self._build_exclusion(node[0], field, weight) if node else None
        operands = [operand for child in node if (operand := self.build_node(child, node.field or field, weight))]
        if not operands:
            return None
        if operator == "OR":
            return _combine_with_or(operands)
        clauses = [operand.clause for operand in operands]
        clause = AndQuery(clauses[:1], clauses[1:]) if operator == "ANDMAYBE" else make_conjunction(clauses)
        is_filter = operator == ":" or {operand.occur for operand in operands} == {FILTER}
        return _make_strict(clause, FILTER if is_filter else MUST)

    def build_words(self, text: str, weight: float = 1.0) -> list[BooleanClause]:
        """Return a SHOULD clause for each word of `text`, and for each character bigram of an unspaced script."""
        operands = []
        if weight > 0:
            self.scored_texts.append(text)
        # `split` puts the runs of unspaced characters at the odd indexes.
        for index, chunk in enumerate([text] if text.isascii() else get_unspaced_pattern().split(text)):
            if index % 2 == 0 and variants.has_variants(self.reader, chunk):
                for word_variants in variants.list_word_variants(self.reader, chunk):
                    operands += self._build_word_variants(word_variants, weight)
                continue
            phrase = self._add_phrase(tokenizer.tokenize_query_words(chunk), None, weight)
            ngram_size = 2 if index % 2 and len(phrase.words) > 1 else 1
            self.is_plain &= ngram_size == 1 and weight == 1
            for start in range(len(phrase.words) - ngram_size + 1):
                ngram = PhraseQuery(
                    phrase.words[start : start + ngram_size], phrase.word_offset + start, None, 1, phrase.boost
                )
                operands.append(BooleanClause(ngram, SHOULD, None))
        return operands

    def _build_word_variants(self, word_variants: list[Variant], weight: float) -> list[BooleanClause]:
        """Return a SHOULD clause for each variant of a word. Past MAX_PATTERN_COUNT compounds, each part is one."""
        is_compound = len(word_variants[-1].spellings) > 1
        self._compound_count += is_compound
        if self._compound_count > MAX_PATTERN_COUNT:
            word_variants = [Variant([word]) for variant in word_variants for word in variant.spellings]
        self.is_plain &= weight == 1 and not is_compound
        # One `DataBase` in the index must not give "data" and "base" the weight of the ordinary word "database".
        shares_weight = is_compound and variants.is_indexed(self.reader, word_variants[0].spellings[0])
        is_incidental = shares_weight and variants.has_incidental_splits(self.reader, word_variants[0].spellings[0])
        operands = []
        for variant in word_variants:
            words = variant.spellings
            clause = self._require_compounds(self._add_phrase(words, None, weight), [variant])
            operands.append(BooleanClause(clause, SHOULD, None))
            if shares_weight and len(words) > 1:
                part_weight = 0.0 if is_incidental and not variant.is_typed else weight / len(words)
                self.weights[-len(words) :] = [part_weight] * len(words)
        # A stopword and its splits stay one operand, so that `combine_adjacent` keeps or drops them together.
        return [_combine_with_or(operands)] if is_compound and self._is_stopword(operands[0].clause) else operands

    def _build_phrase_variants(self, text: str, slop: int, field: Field | None, weight: float) -> Clause:
        """Build a phrase in which each word may be any of its variants. A word that they share scores once."""
        word_variants = variants.list_word_variants(self.reader, text)
        # The uniform variants come first, since the product is truncated.
        uniform = [[word[index] for word in word_variants] for index in (0, -1)]
        choices = islice(chain(uniform, product(*word_variants)), MAX_PHRASE_VARIANTS)
        phrases = {tuple(word for variant in choice for word in variant.spellings): choice for choice in choices}
        clauses: list[Clause] = []
        scored_words: set[str] = set()
        for words, choice in phrases.items():
            clauses.append(self._require_compounds(self._add_phrase(list(words), field, weight, slop), choice))
            self.weights[-len(words) :] = [0.0 if word in scored_words else weight for word in words]
            scored_words.update(words)
        return make_disjunction(clauses)

    def _require_compounds(self, phrase: PhraseQuery, word_variants: Iterable[Variant]) -> Clause:
        """Restrict `phrase` to the documents in which its first MAX_PATTERN_COUNT splits are compounds."""
        splits = islice((variant for variant in word_variants if len(variant.spellings) > 1), MAX_PATTERN_COUNT)
        doc_id_sets = [DocIdSetQuery("", find_compound_docs(self.reader, *split)) for split in splits]
        return CompoundQuery([phrase, *doc_id_sets], []) if doc_id_sets else phrase

    def combine_adjacent(self, operands: list[BooleanClause]) -> BooleanClause | None:
        """Combine operands that have no operator between them, according to their `occur`."""
        if len(operands) < 2:
            return operands[0] if operands else None
        required = [operand.clause for operand in operands if operand.occur != SHOULD]
        optional = [operand for operand in operands if operand.occur == SHOULD]
        non_stopwords = [operand for operand in optional if not self._is_stopword(operand.clause)]
        if MUST in [operand.occur for operand in operands]:
            return _make_strict(AndQuery(required, [operand.clause for operand in non_stopwords]), MUST)
        if not optional:
            return _make_strict(AndQuery(required, []), FILTER)
        disjunction = _combine_with_or(non_stopwords or optional)
        if not required:
            return disjunction
        clause = AndQuery([disjunction.clause, *required], [])
        return BooleanClause(clause, MUST, clause if disjunction.dense_clause else make_conjunction(required))

    def _is_stopword(self, clause: Clause) -> bool:
        if isinstance(clause, OrQuery):
            return all(isinstance(child, CompoundQuery) or self._is_stopword(child) for child in clause.clauses)
        return is_term_query(clause) and clause.words[0] in self.reader.analyzer.stopwords

    def _build_adjacent(self, group: Any, field: Field | None, weight: float) -> list[BooleanClause]:
        """Build the children of `group`. `a ANDNOT b` becomes `a -b`, so it also restricts adjacent clauses."""
        operands: list[BooleanClause | None] = []
        for index, node in enumerate(group):
            if index and group.operator == "ANDNOT":
                operands.append(self._build_exclusion(node, field, weight))
            elif not node.has_text and node.operator == "ANDNOT":
                operands += self._build_adjacent(node, field, weight)
            elif field is None and _is_plain_word(node):
                operands += self.build_words(node.text, weight * node.boost)
            else:
                operands.append(self.build_node(node, field, weight))
        return list(filter(None, operands))

    def _build_exclusion(self, node: Any, field: Field | None, weight: float) -> BooleanClause | None:
        self.is_plain = False
        operand = self.build_node(node, field, -weight)
        return operand and _make_strict(
            operand.clause.clause if isinstance(operand.clause, NotQuery) else NotQuery(operand.clause), FILTER
        )

    def _build_leaf(self, node: Any, field: Field | None, weight: float) -> BooleanClause | None:
        self.is_plain = False
        text, slop, field = node.text, getattr(node, "slop", 0), node.fieldname or field
        if text == "*:*" and not slop:
            return _make_strict(AndQuery([], []), FILTER)
        clause = self._build_field(text, slop, field, weight) if field else self._build_text(text, slop, None, weight)
        if clause is None:
            return None
        if node.fieldname or (slop and not field):
            return _make_strict(clause, FILTER if node.fieldname else MUST)
        return BooleanClause(clause, SHOULD, clause if field or isinstance(clause, AndQuery) else None)

    def _build_field(self, text: str, slop: int, field: Field, weight: float) -> Clause | None:
        """Build `field:text`. `slop` is 0 if `text` was not quoted."""
        if text == "*" and not slop:
            return AndQuery([], []) if field in (ID, PATH, BODY) else filters.build_exists_query(self.reader, field)
        if field.is_numeric or (not slop and filters.is_range(text)):
            return filters.build_range_query(self.reader, field, text)
        if field is PATH:
            self._register_pattern(text)
            return filters.build_id_query(self.reader, f"*{text}" if "*" in text else f"*{text}*", is_wildcard=True)
        if field is ID:
            if is_wildcard := not slop and "*" in text:
                self._register_pattern(text.partition("*")[2])
            return filters.build_id_query(self.reader, text, is_wildcard)
        if field is TITLE or field is BODY:
            return self._build_text(text, slop, field, weight)
        text_clause = self._build_text(text, slop, field, 0.0)
        if filters.is_file_field(self.reader, field):
            self._register_pattern(text if "*" in text else "")
            return make_disjunction([filters.build_file_query(self.reader, field, text), *filter(None, [text_clause])])
        if text_clause and not filters.is_untokenized_value(text):
            return text_clause
        value_clause = filters.build_text_value_query(self.reader, field, text)
        return make_disjunction([value_clause, text_clause] if text_clause else [value_clause])

    def _add_phrase(self, words: list[str], field: Field | None, weight: float, slop: int = 1) -> PhraseQuery:
        """Append `words` to the query's words, and return the clause that refers to them."""
        phrase = PhraseQuery(
            self.reader.analyzer.normalize_spellings(words), len(self.words), field, slop, abs(weight) or 1.0
        )
        self.words += words
        self.weights += [weight] * len(words)
        return phrase

    def _build_text(self, text: str, slop: int, field: Field | None, weight: float) -> Clause | None:
        """Build a phrase, a word or a pattern. Unquoted text with several tokens, such as `covid-19`, is a phrase."""
        if weight > 0:
            self.scored_texts.append(text)
        if slop or not is_pattern(text):
            if variants.has_variants(self.reader, text):
                return self._build_phrase_variants(text, slop or 1, field, weight)
            words = tokenizer.tokenize_query_words(text)
            return self._add_phrase(words, field, weight, slop or 1) if words else None
        fuzzy = None if "*" in text else _FUZZY.fullmatch(text)
        text = fuzzy["word"] if fuzzy else text.rstrip("?")
        # Mask wildcards as letters for the tokenizer. A question mark is a wildcard only inside a word.
        masked = text.replace("*", "x").replace("?", "x" if _INNER_QUESTION_MARK.fullmatch(text) else "?")
        clauses: list[Clause] = []
        for start, stop in tokenizer.find_token_spans(masked, split_compounds=False).tolist():
            word = normalize_text(text[start:stop])
            if not word.strip("*?"):
                continue
            if fuzzy or "*" in word or "?" in word:
                expansion = self._expand_pattern(word, fuzzy, field, weight)
                matches = self._expand_to_compounds(word, fuzzy)
                phrases = [
                    self._require_compounds(self._add_phrase(parts, field, weight), [Variant(parts)])
                    for parts in matches
                ]
                clauses.append(make_disjunction([expansion, *phrases]))
            elif variants.has_variants(self.reader, text[start:stop]):
                clauses.append(self._build_phrase_variants(text[start:stop], 1, field, weight))
            elif clauses and isinstance(clauses[-1], PhraseQuery):
                clauses[-1].words += self._add_phrase([word], field, weight).words
            else:
                clauses.append(self._add_phrase([word], field, weight))
        return make_conjunction(clauses) if clauses else None

    def _expand_to_compounds(self, pattern: str, fuzzy: re.Match[str] | None) -> list[list[str]]:
        """Return the parts of each compound that a wildcard or fuzzy pattern matches as a whole."""
        if not fuzzy:
            return variants.find_wildcard_compounds(self.reader, pattern)
        limits = int(fuzzy["distance"] or 1), int(fuzzy["prefix_length"] or 0)
        compounds = variants.find_fuzzy_compounds(self.reader, pattern, *limits)
        return [parts for compound in compounds for parts in variants.list_splits(self.reader, compound)]

    def _register_pattern(self, pattern: str) -> None:
        """Count a wildcard or fuzzy pattern, and raise QueryError if it exceeds a limit."""
        self._pattern_count += 1
        if self._pattern_count > MAX_PATTERN_COUNT:
            raise QueryError(f"The query has more than {MAX_PATTERN_COUNT} wildcards and fuzzy words. Use fewer.")
        if len(pattern) > MAX_PATTERN_LENGTH:
            raise QueryError(f"A wildcard or fuzzy word is limited to {MAX_PATTERN_LENGTH} characters. Shorten it.")

    def _expand_pattern(
        self, pattern: str, fuzzy: re.Match[str] | None, field: Field | None, weight: float
    ) -> MultiTermQuery:
        """Expand a wildcard or fuzzy pattern. All its words match; only the closest, then most frequent, score."""
        self._register_pattern(pattern)
        lexicon = get_lexicon(self.reader)
        if fuzzy:
            max_distance, prefix_length = int(fuzzy["distance"] or 1), fuzzy["prefix_length"]
            if max_distance > MAX_EDIT_DISTANCE:
                raise QueryError(
                    f"A fuzzy word is limited to {MAX_EDIT_DISTANCE} edits. Write {pattern}~{MAX_EDIT_DISTANCE}."
                )
            ordinals, distances = lexicon.find_fuzzy_matches(pattern, max_distance, int(prefix_length or 0))
            pattern += f"~{max_distance}" + (f"/{prefix_length}" if prefix_length else "")
        else:
            ordinals = lexicon.find_wildcard_matches(pattern)
        if len(ordinals) > MAX_EXPANSIONS:
            raise QueryError(f"{pattern} expands to more than {MAX_EXPANSIONS:,} words. Add letters to it.")
        if weight > 0:
            # A frequency is below 2**40, so this orders by distance first.
            sort_keys = (distances << 40) - lexicon.frequencies[ordinals] if fuzzy else -lexicon.frequencies[ordinals]
            top = sort_keys.argsort(kind="stable")[:MAX_SCORED_EXPANSIONS]
            boosts = (_BOOST_PER_EDIT ** distances[top]).tolist() if fuzzy else [1.0] * len(top)
            for term_hash, boost in zip(lexicon.term_hashes[ordinals[top]].tolist(), boosts, strict=True):
                self.expansion_weights.setdefault(term_hash, weight * boost)
        return MultiTermQuery(pattern, ordinals, field, abs(weight) or 1.0)


def is_pattern(text: str) -> bool:
    """Return whether unquoted `text` is a wildcard or fuzzy pattern."""
    return not text.isalnum() and bool(
        "*" in text
        or ("~" in text and _FUZZY.fullmatch(text))
        or ("?" in text and _INNER_QUESTION_MARK.fullmatch(text))
    )


def _is_plain_word(node: Any) -> bool:
    """Return whether `node` is a word without syntax. An asterisk without letters, as in `2 * 3`, is punctuation."""
    return (
        node.has_text
        and not (node.fieldname or getattr(node, "slop", 0))
        and not (is_pattern(node.text) and node.text.strip("*"))
    )
