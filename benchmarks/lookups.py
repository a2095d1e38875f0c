"""Known-item search in hybrid and keyword mode, and the IVF index against an exhaustive scan.

Usage: python -m benchmarks.lookups CORPUS
"""

import argparse
import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.corpus import STOPWORDS, get_full_text, read_corpus, sample_mixed_queries
from benchmarks.timing import format_duration, measure_best_times, print_table
from ir_engine import Index
from ir_engine.lsa.model import compute_document_rows, get_model
from ir_engine.store.passages import split_into_passages
from ir_engine.vectors.kmeans import normalize_rows

_WORD = re.compile(r"\b[a-z]{3,}\b")
_IDENTIFIER = re.compile(r"\b[A-Za-z]+(?:_[A-Za-z0-9]+)+\b")
_ERROR_MESSAGE = re.compile(r"(?:ERROR|FATAL|WARNING|[a-z]Error|Exception): +([A-Za-z][^\n.>]{15,70})\s")


def generate_known_item_queries(records: list[dict[str, str]], count: int) -> Iterator[tuple[str, dict[str, set[str]]]]:
    """Yield each kind of look-up with up to `count` queries, each mapped to the ids of its possible sources."""
    generator = random.Random(0)
    doc_freqs = Counter(word for record in records for word in set(_WORD.findall(get_full_text(record).lower())))
    answers_by_kind: dict[str, dict[str, set[str]]] = {}
    for record in records:
        queries_by_kind = {
            "Title": [record.get("title", "")],
            "Identifier": _IDENTIFIER.findall(record["text"]),
            "Error message": _ERROR_MESSAGE.findall(record["text"]),
        }
        for kind, queries in queries_by_kind.items():
            for query in filter(None, queries):
                answers_by_kind.setdefault(kind, {}).setdefault(query.lower(), set()).add(record["_id"])
    answers_by_kind["Three rarest words"], answers_by_kind["Six words in a row"] = {}, {}
    for record in generator.sample(records, min(len(records), 4 * count)):
        words = set(_WORD.findall(get_full_text(record).lower())) - STOPWORDS
        if len(words) >= 3:
            rarest = sorted(words, key=lambda word: (doc_freqs[word], word))[:3]
            answers_by_kind["Three rarest words"][" ".join(rarest)] = {record["_id"]}
        if len(tokens := record["text"].split()) >= 20:
            start = generator.randrange(len(tokens) - 5)
            answers_by_kind["Six words in a row"][" ".join(tokens[start : start + 6])] = {record["_id"]}
    for kind, answers in answers_by_kind.items():
        yield kind, dict(generator.sample(sorted(answers.items()), min(count, len(answers))))


def compute_mrr(index: Index, answers: dict[str, set[str]], mode: str) -> float:
    total = 0.0
    for query, relevant_ids in answers.items():
        ids = index.search(query, 10, mode, syntax=False).ids
        total += next((1 / rank for rank, id in enumerate(ids, 1) if id in relevant_ids), 0)
    return total / len(answers)


def measure_theme_search(index: Index, queries: list[str]) -> list[tuple[str, float, str, str]]:
    """A hit counts toward recall if its best unquantized cosine reaches the scan's tenth best, so a tie is no miss."""
    reader, model = index.reader, get_model(index.reader)
    doc_ids = reader.list_doc_ids()
    rows, owners = [compute_document_rows(reader, doc_ids)], [np.arange(len(doc_ids))]
    stored_vectors = [reader.read_vectors(doc_ids)]
    for segment, local_doc_ids, indexes in reader.group_by_segment(doc_ids):
        passage_counts = np.diff(segment.passage_offsets)[local_doc_ids]
        long_doc_ids = local_doc_ids[passage_counts > 0]
        tokens, vector_ids = split_into_passages(segment, long_doc_ids, segment.read_tokens(long_doc_ids, words=False))
        rows.append(model.vectorizer.vectorize_stream(tokens, segment.terms))
        stored_vectors.append(segment.read_vectors(vector_ids))
        owners.append(indexes.repeat(passage_counts))
    vectors = normalize_rows(np.concatenate([block.multiply(model.term_vectors) for block in rows]))
    vectors *= np.linalg.norm(np.concatenate(stored_vectors), axis=1, keepdims=True)  # Their confidences.
    owner_indexes = np.concatenate(owners)
    query_vectors = {query: model.project_terms(reader.analyzer.hash_text(query)) for query in queries}
    query_vectors = {
        query: normalize_rows(vector) for query, vector in query_vectors.items() if vector @ vector > 1e-12
    }
    recalled_count = 0
    for query, vector in query_vectors.items():
        cosines = np.full(len(doc_ids), -1, np.float32)
        np.maximum.at(cosines, owner_indexes, vectors @ vector)
        hit_cosines = cosines[doc_ids.searchsorted(index.search(query, 10, "theme").doc_ids)]
        recalled_count += int((hit_cosines >= np.partition(cosines, -10)[-10] - 1e-6).sum())
    times = measure_best_times(
        {
            "ir-engine": lambda: [index.search(query, 10, "theme").ids for query in query_vectors],
            "numpy": lambda: [np.argpartition(vectors @ vector, -10)[-10:].copy() for vector in query_vectors.values()],
        }
    )
    recalls = {"ir-engine": recalled_count / (10 * len(query_vectors)), "numpy": 1.0}
    return [
        (name, recalls[name], format_duration(time / len(query_vectors)), f"{times['numpy'] / time:.1f}x")
        for name, time in times.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="JSONL with _id, title and text")
    parser.add_argument("--index", type=Path, help="an existing index of the corpus")
    parser.add_argument("--queries", type=int, default=2000, help="the number of queries of each kind")
    arguments = parser.parse_args()
    records = read_corpus(arguments.corpus)
    with tempfile.TemporaryDirectory() as scratch_directory:
        index = (
            Index.open(arguments.index)
            if arguments.index
            else Index.build(Path(scratch_directory, "index"), arguments.corpus)
        )
        rows = (
            (kind, len(answers), compute_mrr(index, answers, "keyword"), compute_mrr(index, answers, "hybrid"))
            for kind, answers in generate_known_item_queries(records, arguments.queries)
            if answers
        )
        print_table(("Look-up", "Queries", "Keyword MRR@10", "Hybrid MRR@10"), rows)
        queries = sample_mixed_queries(records, min(600, arguments.queries))
        print_table(("Theme top 10", "Recall", "Time", "Speed"), measure_theme_search(index, queries))


if __name__ == "__main__":
    main()
