"""Random queries against a reference evaluator, on several segments with deletions."""

import operator
import random
from collections import Counter
from fnmatch import fnmatchcase
from functools import cache, reduce

import pytest
import Stemmer
from hypothesis import given, settings
from hypothesis import strategies as st

from ir_engine import Index

WORDS = ["run", "runs", "running", "rung", "elm", "elms", "oak", "fir", "the", "of", "universe", "university"]
# Enough different words that codes take two bytes, and documents long enough to span several blocks of the stream.
FILLERS = [f"w{suffix}" for suffix in range(300)]
stem = cache(Stemmer.Stemmer("english").stemWord)


def make_record(rng, row):
    def make_text(max_length):
        return " ".join(rng.choice(WORDS if rng.random() < 0.6 else FILLERS) for _ in range(rng.randrange(max_length)))

    record = {"id": f"d{row}", "title": make_text(4), "text": make_text(rng.choice([6, 6, 20, 150]))}
    optional = {
        "tags": [make_text(3) + " w0" for _ in range(rng.randrange(3))],
        "size": rng.randint(-3, 6) if rng.random() < 0.7 else rng.sample(range(-3, 7), 2),
        "day": f"2021-0{rng.randint(1, 3)}-0{rng.randint(1, 3)}",
    }
    return record | {name: value for name, value in optional.items() if rng.random() < 0.8}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    rng = random.Random(0)
    records = [make_record(rng, row) for row in range(900)]
    index = Index.build(tmp_path_factory.mktemp("random") / "index", records[:700], themes=0, phrases=False)
    replacements = [make_record(rng, row) for row in range(0, 800, 17)]
    for batch in (records[700:830], records[830:], replacements, [{"id": "bare", "title": "", "text": "elm oak"}]):
        index.add(batch)
        records = records + batch
    deleted_ids = {f"d{row}" for row in range(3, 900, 11)}
    index.delete(deleted_ids)
    assert len(index.reader.segments) > 2
    return index, [
        record for id, record in {record["id"]: record for record in records}.items() if id not in deleted_ids
    ]


def list_values(record, field):
    value = record.get(field, [])
    return value if isinstance(value, list) else [value]


def tokenize_values(record, field):
    """Return the words of each value. A phrase cannot span two values."""
    return [
        text.split() for name in ([field] if field else ["title", "text", "tags"]) for text in list_values(record, name)
    ]


def has_phrase(words, phrase, slop):
    ends = [position for position, word in enumerate(words) if stem(word) == stem(phrase[0])]
    for phrase_word in phrase[1:]:
        reachable = {position for end in ends for position in range(end + 1, min(len(words), end + slop + 1))}
        ends = [position for position in reachable if stem(words[position]) == stem(phrase_word)]
    return bool(ends)


@cache
def compute_edit_distance(first, second):
    if not first or not second:
        return len(first) + len(second)
    distances = [
        compute_edit_distance(first[1:], second) + 1,
        compute_edit_distance(first, second[1:]) + 1,
        compute_edit_distance(first[1:], second[1:]) + (first[0] != second[0]),
    ]
    if len(first) > 1 and first[:2] == second[1::-1]:
        distances.append(compute_edit_distance(first[2:], second[2:]) + 1)
    return min(distances)


# A query is a pair: its text, and a predicate on a record.
def make_phrase_query(field, phrase, slop):
    text = f'"{" ".join(phrase)}"~{slop}' if len(phrase) > 1 else phrase[0]
    return add_field_prefix(field, text), lambda record: any(
        has_phrase(value, phrase, slop) for value in tokenize_values(record, field)
    )


def make_word_query(field, text, is_match):
    is_match = cache(is_match)
    return add_field_prefix(field, text), lambda record: any(
        is_match(word) for value in tokenize_values(record, field) for word in value
    )


def add_field_prefix(field, text):
    return f"{field}:{text}" if field else text


def make_range_query(field, low, high, brackets):
    def is_match(value):
        value = value[: len(low)] if field == "day" else value
        return (low <= value if brackets[0] == "[" else low < value) and (
            value <= high if brackets[1] == "]" else value < high
        )

    return f"{field}:{brackets[0]}{low} TO {high}{brackets[1]}", lambda record: any(
        map(is_match, list_values(record, field))
    )


COMPARISONS = {"": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPERATORS = {"AND": operator.and_, "OR": operator.or_, "ANDNOT": operator.gt, "ANDMAYBE": lambda required, _: required}


def make_comparison(symbol, bound):
    return f"size:{symbol}{bound}", lambda record: any(
        COMPARISONS[symbol](size, bound) for size in list_values(record, "size")
    )


def join_queries(operator_name, queries):
    text = f" {operator_name} ".join(text for text, _ in queries)
    return f"({text})", lambda record: reduce(OPERATORS[operator_name], (predicate(record) for _, predicate in queries))


def negate_query(query):
    return f"NOT {query[0]}", lambda record: not query[1](record)


fields = st.sampled_from(["", "", "title", "text", "tags"])
words = st.sampled_from([*WORDS, "w0", "w7", "w250", "absent"])
patterns = st.sampled_from(["run*", "runn*", "r?n", "*s", "universi*", "e*m*", "w1*", "w?9", "*n*g", "zz*"])
brackets = st.sampled_from(["[]", "[}", "{]", "{}"])
sizes = st.integers(-4, 7)
days, months = st.sampled_from(["2021-01-02", "2021-02-01", "2021-03-03"]), st.sampled_from(["2021-01", "2021-02"])
leaves = st.one_of(
    st.builds(make_phrase_query, fields, st.lists(words, min_size=1, max_size=1), st.just(1)),
    st.builds(make_phrase_query, fields, st.lists(words, min_size=2, max_size=3), st.sampled_from([1, 1, 2, 4, 70])),
    st.builds(
        lambda field, pattern: make_word_query(field, pattern, lambda word: fnmatchcase(word, pattern)),
        fields,
        patterns,
    ),
    st.builds(
        lambda field, target, max_distance: make_word_query(
            field, f"{target}~{max_distance}", lambda word: compute_edit_distance(word, target) <= max_distance
        ),
        fields,
        st.sampled_from(["rnu", "elm", "univers", "w12", "runing"]),
        st.integers(0, 2),
    ),
    st.builds(make_range_query, st.just("size"), sizes, sizes, brackets),
    st.builds(make_range_query, st.just("day"), days, days, brackets),
    st.builds(make_range_query, st.just("day"), months, months, brackets),
    st.builds(make_comparison, st.sampled_from(list(COMPARISONS)), sizes),
    st.builds(
        lambda id: (f"id:{id}", lambda record: fnmatchcase(record["id"], id)),
        st.sampled_from(["d3", "d17", "d8*", "*7"]),
    ),
)
queries = st.recursive(
    leaves,
    lambda inner: (
        st.builds(negate_query, inner)
        | st.builds(join_queries, st.sampled_from(list(OPERATORS)), st.lists(inner, min_size=2, max_size=3))
    ),
    max_leaves=6,
)


@settings(max_examples=400)
@given(queries)
def test_matches_equal_reference_evaluator(corpus, query):
    index, records = corpus
    text, predicate = query
    expected = sorted(record["id"] for record in records if predicate(record))
    results = index.search(text, k=1000, syntax=True)
    assert (sorted(results.ids), results.total) == (expected, len(expected)), text
    assert index.search(text, k=3, syntax=True).ids == results.ids[:3], text
    reparsed = index.search(results.understood, k=1000, syntax=True)
    assert sorted(reparsed.ids) == expected, results.understood


@settings(max_examples=40)
@given(queries, st.sampled_from(["size", "day", "tags", "id", "title"]), st.booleans(), st.sampled_from([3, 1000]))
def test_facets_and_sort_order_equal_reference(corpus, query, field, descending, k):
    index, records = corpus
    values = {record["id"]: set(list_values(record, field)) - {""} for record in records if query[1](record)}
    results = index.search(query[0], k=k, sort="-" * descending + field, syntax=True)
    counts = Counter(value for doc_values in values.values() for value in doc_values)
    assert list(results.facets(field).items()) == sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ids_with_value = sorted(id for id in values if values[id])
    ids_with_value.sort(key=lambda id: (max if descending else min)(values[id]), reverse=descending)
    assert results.ids == (ids_with_value + sorted(id for id in values if not values[id]))[:k]


@settings(max_examples=40)
@given(st.lists(words, min_size=2, max_size=3), st.sampled_from([1, 3]))
def test_every_phrase_hit_highlights_phrase_words(corpus, phrase, slop):
    for hit in corpus[0].search(make_phrase_query("text", phrase, slop)[0], k=5):
        highlighted = [hit.snippet.text[start:stop] for start, stop in hit.snippet.spans]
        assert set(map(stem, highlighted)) == set(map(stem, phrase))
        assert not hit.snippet.title_spans
