"""The clauses of a parsed query. `str(clause)` formats a clause in the query language."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeGuard

from ir_engine.search.field_values import FieldValues
from ir_engine.search.fields import SCORED_FIELDS, Field
from ir_engine.util.arrays import I64


def _format_leaf(text: str, field: Field | None, boost: float) -> str:
    return (f"{field.query_name}:" if field else "") + text + (f"^{boost:g}" if boost != 1 else "")


@dataclass(slots=True)
class PhraseQuery:
    """One word, or several words in order.

    Attributes:
        words: The normalized words.
        word_offset: The index of the first word in the query's `word_hashes`.
        field: The field that must contain the words, or None for any field.
        slop: The maximum distance from one word to the next. 1 means adjacent.
        boost: The weight of the words, for display.
    """

    words: list[str]
    word_offset: int
    field: Field | None = None
    slop: int = 1
    boost: float = 1.0

    def __str__(self) -> str:
        text = " ".join(self.words)
        if len(self.words) > 1:
            text = f'"{text}"' + (f"~{self.slop}" if self.slop > 1 else "")
        return _format_leaf(text, self.field, self.boost)


@dataclass(slots=True)
class MultiTermQuery:
    """Any word that a wildcard or fuzzy pattern expands to. `ordinals` lists them in the lexicon, ascending."""

    text: str
    ordinals: I64
    field: Field | None
    boost: float

    def __str__(self) -> str:
        return _format_leaf(self.text, self.field, self.boost)


@dataclass(slots=True)
class _ValueQuery:
    """A condition on stored values. `text` is its form in the query language."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(slots=True)
class RangeQuery(_ValueQuery):
    """The documents with a value whose ordinal in `values` is in `range(start, stop)`."""

    values: FieldValues
    start: int
    stop: int


@dataclass(slots=True)
class DocIdSetQuery(_ValueQuery):
    """The documents in `doc_ids`, which is ascending."""

    doc_ids: I64


@dataclass(slots=True)
class NotQuery:
    """The documents that do not match `clause`."""

    clause: Clause

    def __str__(self) -> str:
        return f"NOT {_format_operand(self.clause)}"


@dataclass(slots=True)
class OrQuery:
    """The documents that match any of `clauses`."""

    clauses: list[Clause]

    def __str__(self) -> str:
        return " OR ".join(dict.fromkeys(map(_format_operand, self.clauses)))


@dataclass(slots=True)
class AndQuery:
    """The documents that match all of `clauses`, which may be empty. `optional_clauses` only add to the score."""

    clauses: list[Clause]
    optional_clauses: list[Clause]

    def __str__(self) -> str:
        required = " AND ".join(filter(None, map(_format_operand, self.clauses))) or "*:*"
        return " ANDMAYBE ".join([required, *map(_format_operand, self.optional_clauses)])


type Clause = PhraseQuery | MultiTermQuery | RangeQuery | DocIdSetQuery | NotQuery | OrQuery | AndQuery


def _format_operand(clause: Clause) -> str:
    return f"({clause})" if isinstance(clause, OrQuery | AndQuery) else str(clause)


def make_disjunction(clauses: list[Clause]) -> Clause:
    return clauses[0] if len(clauses) == 1 else OrQuery(clauses)


def make_conjunction(clauses: list[Clause]) -> Clause:
    return clauses[0] if len(clauses) == 1 else AndQuery(clauses, [])


def is_term_query(clause: Clause) -> TypeGuard[PhraseQuery]:
    """Return whether `clause` is one word in any field, which a posting list alone can match."""
    return type(clause) is PhraseQuery and len(clause.words) == 1 and clause.field is None


def get_positive_clauses(clause: Clause, is_positive: bool = True) -> Iterator[PhraseQuery | MultiTermQuery]:
    """Yield the phrase and multi-term leaves that are under an even number of negations."""
    if isinstance(clause, NotQuery):
        yield from get_positive_clauses(clause.clause, not is_positive)
    elif isinstance(clause, OrQuery | AndQuery):
        for child in clause.clauses + (clause.optional_clauses if isinstance(clause, AndQuery) else []):
            yield from get_positive_clauses(child, is_positive)
    elif is_positive and isinstance(clause, PhraseQuery | MultiTermQuery):
        yield clause


def remove_filters(clause: Clause) -> Clause | None:
    """Return `clause` without its non-scoring conjuncts: the same object if it has none, None if nothing scores."""
    if not isinstance(clause, AndQuery):
        return clause if any(leaf.field in SCORED_FIELDS for leaf in get_positive_clauses(clause)) else None
    scoring_clauses = [scoring for child in clause.clauses if (scoring := remove_filters(child))]
    if not clause.optional_clauses and len(scoring_clauses) < 2:
        return scoring_clauses[0] if scoring_clauses else None
    is_unchanged = list(map(id, scoring_clauses)) == list(map(id, clause.clauses))
    return clause if is_unchanged else AndQuery(scoring_clauses, clause.optional_clauses)


def list_optional_words(clause: Clause) -> list[PhraseQuery | MultiTermQuery] | None:
    """Return the leaves of a disjunction of single words and patterns without fields, or None for another clause."""
    if is_term_query(clause) or (isinstance(clause, MultiTermQuery) and not clause.field):
        return [clause]
    if not isinstance(clause, OrQuery):
        return None
    children = list(map(list_optional_words, clause.clauses))
    return None if None in children else [leaf for leaves in children for leaf in leaves or ()]
