"""Phrase, boolean, filtered and prefix queries, compared with tantivy and Whoosh: from a string to the top 10 ids.

Usage: python -m benchmarks.queries CORPUS.jsonl [--whoosh DOCUMENTS]

Each record is given a random year and one of ten shelves to filter by. ir-engine caches a shelf's filter after its
first use. Whoosh takes minutes to index a large corpus, so both engines index an evenly spaced sample for that table.
"""

import argparse
import random
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tantivy

from benchmarks.corpus import STOPWORDS, get_full_text, read_corpus, sample_queries
from benchmarks.generated_queries import SHELVES, add_filter_fields
from benchmarks.timing import format_duration, measure_best_times, print_table
from ir_engine import Index
from ir_engine.search.query.parser import get_syntax_parser

Record = dict[str, Any]
Search = Callable[[str], list[str]]

QUERY_COUNT = 500
WHOOSH_QUERY_COUNT = 100


def sample_phrases(records: list[Record], size: int, count: int) -> list[str]:
    """Return sequences of `size` consecutive words that are not all stopwords."""
    candidates = sample_queries(records, size, 10 * count, stop_words=frozenset())
    return [phrase for phrase in candidates if not STOPWORDS.issuperset(phrase.split())][:count]


def make_workload(records: list[Record], count: int) -> dict[str, list[tuple[str, str]]]:
    """Map each query type to pairs: a query in the syntax of ir-engine and Whoosh, and in tantivy's."""
    rng = random.Random(1)
    words = [query.split() for query in sample_queries(records, 3, count)]
    long_words = re.findall(r"\w{5,}", " ".join(sample_queries(records, 3, 4 * count)))[:count]
    years = [f"year:[{year} TO {year + 9}]" for year in rng.choices(range(1975, 2016), k=count)]
    shelves = [f"shelf:{shelf}" for shelf in rng.choices(SHELVES, k=count)]

    def add_filters(filters: list[str]) -> list[tuple[str, str]]:
        return [
            (f"({a} OR {b}) AND {condition}", f"+({a} {b}) +{condition}")
            for (a, b, _), condition in zip(words, filters, strict=True)
        ]

    return {
        '"a b"': [(f'"{phrase}"',) * 2 for phrase in sample_phrases(records, 2, count)],
        '"a b c d"': [(f'"{phrase}"',) * 2 for phrase in sample_phrases(records, 4, count)],
        "a AND b": [(f"{a} AND {b}", f"+{a} +{b}") for a, b, _ in words],
        "(a OR b) AND NOT c": [(f"({a} OR {b}) AND NOT {c}", f"{a} {b} -{c}") for a, b, c in words],
        "(a OR b) AND shelf:x": add_filters(shelves),
        "(a OR b) AND year:[y TO z]": add_filters(years),
        "abcd*": [(f"{word[:4]}*", f"words:[{word[:4]} TO {word[:4]}zzzz]") for word in long_words],
    }


def build_tantivy_search(records: list[Record], directory: Path) -> Search:
    """One segment, no counting and ids from a list. A prefix is a range of unstemmed words, which it does not rank."""
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("body", tokenizer_name="en_stem")
    schema.add_text_field("words", index_option="basic")
    schema.add_text_field("shelf", tokenizer_name="raw", index_option="basic")
    schema.add_integer_field("year", indexed=True, fast=True)
    directory.mkdir()
    index = tantivy.Index(schema.build(), str(directory))
    writer = index.writer(4_000_000_000, 1)
    for record in records:
        document = tantivy.Document(body=get_full_text(record), words=get_full_text(record), shelf=record["shelf"])
        document.add_integer("year", record["year"])
        writer.add_document(document)
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    searcher, ids = index.searcher(), [record["_id"] for record in records]
    assert searcher.num_segments == 1
    return lambda query: [
        ids[address.doc] for _, address in searcher.search(index.parse_query(query, ["body"]), 10, count=False).hits
    ]


def build_whoosh_search(records: list[Record], directory: Path) -> Search:
    """One segment, a searcher that stays open, and ids from a list. Its prefixes see stems."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from whoosh import analysis, fields, index, qparser

    text = fields.TEXT(analysis.StemmingAnalyzer(stoplist=None, cachesize=-1))
    schema = fields.Schema(body=text, shelf=fields.ID, year=fields.NUMERIC)
    directory.mkdir()
    whoosh_index = index.create_in(directory, schema)
    with whoosh_index.writer(limitmb=1024) as writer:
        for record in records:
            writer.add_document(body=get_full_text(record), shelf=record["shelf"], year=record["year"])
    searcher, parser, ids = (
        whoosh_index.searcher(),
        qparser.QueryParser("body", schema),
        [record["_id"] for record in records],
    )
    return lambda query: [ids[doc_id] for _, doc_id in searcher.search(parser.parse(query), limit=10).top_n]


def measure_queries(index: Index, peer: Search, pairs: list[tuple[str, str]]) -> tuple[dict[str, float], str]:
    """Return the mean seconds per query, and each engine's mean hit count as a check that both do the same work."""
    process = get_syntax_parser(index.reader).process
    runners = {
        "ours": lambda: [index.search(query, mode="keyword").ids for query, _ in pairs],
        "peer": lambda: [peer(query) for _, query in pairs],
    }
    hits = " / ".join(f"{sum(map(len, run())) / len(pairs):.1f}" for run in runners.values())
    times = measure_best_times(runners | {"parse": lambda: [process(query) for query, _ in pairs]})
    return {name: time / len(pairs) for name, time in times.items()}, hits


def compare_with_tantivy(records: list[Record], temporary_directory: Path) -> Iterator[list[str]]:
    index = Index.build(temporary_directory / "whole", records, themes=0, phrases=False)
    peer = build_tantivy_search(records, temporary_directory / "tantivy")
    for kind, pairs in make_workload(records, QUERY_COUNT).items():
        times, hits = measure_queries(index, peer, pairs)
        ratios = times["peer"] / times["ours"], times["peer"] / (times["ours"] - times["parse"])
        durations = [format_duration(times[name]) for name in ("ours", "parse", "peer")]
        yield [f"`{kind}`", *durations, *(f"{ratio:.2f}x" for ratio in ratios), hits]


def compare_with_whoosh(records: list[Record], temporary_directory: Path) -> Iterator[list[str]]:
    index = Index.build(temporary_directory / "sample", records, themes=0, phrases=False)
    peer = build_whoosh_search(records, temporary_directory / "whoosh")
    for kind, pairs in make_workload(records, WHOOSH_QUERY_COUNT).items():
        times, hits = measure_queries(index, peer, [(query, query) for query, _ in pairs])
        ratio = times["peer"] / times["ours"]
        yield [f"`{kind}`", format_duration(times["ours"]), format_duration(times["peer"]), f"{ratio:.0f}x", hits]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--whoosh", type=int, default=50_000, help="documents in Whoosh's sample; 0 leaves it out")
    options = parser.parse_args()
    records = add_filter_fields(read_corpus(options.corpus))
    with tempfile.TemporaryDirectory() as temporary_directory:
        print(f"{len(records):,} documents\n")
        header = ["Query", "Ours", "Of that, parsing", "tantivy", "Speed-up", "Without parsing", "Hits, ours / theirs"]
        print_table(header, compare_with_tantivy(records, Path(temporary_directory)))
        if options.whoosh:
            sample = records[:: max(1, len(records) // options.whoosh)]
            print(f"{len(sample):,} documents\n")
            header = ["Query", "Ours", "Whoosh", "Speed-up", "Hits, ours / theirs"]
            print_table(header, compare_with_whoosh(sample, Path(temporary_directory)))


if __name__ == "__main__":
    main()
