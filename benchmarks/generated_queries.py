"""Fuzz the query language: no query may raise anything but an IREngineError, or take more than a second.

Usage: python -m benchmarks.generated_queries CORPUS.jsonl [--count N] [--themes N]
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.corpus import read_corpus
from benchmarks.timing import format_duration, print_table
from ir_engine import Index, IREngineError

SYMBOLS = [*"()[]{}\"“”'*?~^:+-<>=/\\.,!#&|%", "~2", "~9", "^2", "^0", "*:*", "--", *"\n\t\0\ud800\u0301"]
OPERATORS = ["AND", "OR", "NOT", "ANDNOT", "ANDMAYBE", "TO"]
FIELDS = ["title", "text", "id", "year", "shelf", "date", "Year", "nothing"]
VALUES = [
    "2001",
    "-5",
    "1e999",
    "2021-06-30",
    "0000",
    "amber",
    "[1990 TO 2000]",
    "{TO 1980}",
    "[TO]",
    ">=2020",
    "<",
    "*",
]
UNUSUAL_WORDS = [
    "C++",
    "covid-19",
    "図書館",
    "किताब",
    "İzmir",
    "ﬃ",
    "🙂",
    "https://example.org/a?b=1",
    "x" * 300,
    "٣",
    "½",
]
STOPWORDS = ["the", "of", "a", "to", "in", "is", "and", "or", "n"]
SHELVES = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "jetty"]


def add_filter_fields(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rng = random.Random(0)
    return [record | {"year": rng.randrange(1975, 2025), "shelf": rng.choice(SHELVES)} for record in records]


def generate_queries(words: list[str], seed: int = 0) -> Iterator[str]:
    """Yield well-formed queries, random token sequences and, rarely, very long chains of either."""
    rng = random.Random(seed)

    def make_word() -> str:
        return rng.choice(rng.choices([words, STOPWORDS, UNUSUAL_WORDS], [14, 5, 1])[0])

    def make_leaf() -> str:
        text = make_word()
        offset = rng.randrange(len(text) + 1)
        phrase = '"' + " ".join(make_word() for _ in range(rng.randrange(4))) + '"'
        forms = [
            text,
            phrase,
            f"{phrase}~{rng.choice([2, 5, 9999])}",
            text[:offset] + "*",
            "*" + text[offset:],
            f"{text}~",
        ]
        forms += [f"{text}~2", f"{text[:offset]}?{text[offset + 1 :]}", f"{rng.choice(FIELDS)}:{rng.choice(VALUES)}"]
        return rng.choices(forms, [24, 8, 2, 3, 1, 1, 1, 1, 3])[0]

    def make_tree(depth: int) -> str:
        prefix = rng.choices(["", "NOT ", "-", "+", "title:", "text:", "shelf:"], [16, 1, 1, 1, 1, 1, 1])[0]
        if not depth or rng.random() < 0.4:
            return prefix + make_leaf()
        separator = rng.choice([" ", " AND ", " OR ", " ANDNOT ", " ANDMAYBE "])
        return f"{prefix}({separator.join(make_tree(depth - 1) for _ in range(rng.randint(1, 3)))})"

    def make_token_sequence() -> str:
        pools = rng.choices(
            [words, SYMBOLS, OPERATORS, FIELDS, VALUES, UNUSUAL_WORDS], [4, 6, 3, 1, 1, 1], k=rng.randrange(14)
        )
        return "".join(rng.choice(pool) + rng.choice(["", " ", " "]) for pool in pools)

    def make_stopword_phrase() -> str:
        return '"' + " ".join(rng.choices(STOPWORDS, k=rng.randint(2, 5))) + rng.choice(['"', '"~3'])

    while True:
        if rng.random() < 0.005:
            make_operand = rng.choice([make_word, make_leaf, make_token_sequence, make_stopword_phrase])
            separator = rng.choice([" ", " OR ", " AND ", " ANDNOT ", " (", " NOT ", ""])
            yield separator.join(make_operand() for _ in range(rng.choice([30, 300, 1000, 10_000])))
        else:
            yield make_tree(3) if rng.random() < 0.5 else make_token_sequence()


def run_query(index: Index, query: str) -> str:
    """Make the calls of a search page, and return the name of the outcome."""
    try:
        results = index.search(query)
        assert results.to_dict()["total"] >= 0
        index.suggest(query)
        index.complete(query)
    except IREngineError:
        return "IREngineError"
    return "Hits" if results else "No hits"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--themes", type=int, default=128)
    options = parser.parse_args()
    records = add_filter_fields(read_corpus(options.corpus))
    words = [word for record in records[:: len(records) // 2000 + 1] for word in record["text"].split()[:30]]
    outcomes: Counter[str] = Counter()
    slowest = 0.0, ""
    with tempfile.TemporaryDirectory() as temporary_directory:
        index = Index.build(
            Path(temporary_directory, "index"), records, themes=options.themes, phrases=options.themes > 0
        )
        # Kernels and the tables of words and values are loaded by the first query that needs them.
        for query in ("*a", "word~", "year:*", "id:a*", "title:*", "shelf:*", '"of the" wrod', "図書"):
            run_query(index, query)
        for query in islice(generate_queries(words), options.count):
            start = time.perf_counter()
            try:
                outcomes[run_query(index, query)] += 1
            except Exception as error:
                outcomes["Other exceptions"] += 1
                print(f"{error!r} from {query[:200]!r}", file=sys.stderr)
            elapsed = time.perf_counter() - start
            outcomes["Over 1 s"] += elapsed > 1
            slowest = max(slowest, (elapsed, query))
    names = ["Hits", "No hits", "IREngineError", "Other exceptions", "Over 1 s"]
    print_table([*names, "Slowest"], [[*(f"{outcomes[name]:,}" for name in names), format_duration(slowest[0])]])
    print(f"The slowest query starts with {slowest[1][:100]!r}")
    sys.exit(bool(outcomes["Other exceptions"] or outcomes["Over 1 s"]))


if __name__ == "__main__":
    main()
