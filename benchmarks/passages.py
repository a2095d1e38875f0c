"""Passage retrieval: how often a word budget has the answer, and the time of snippets by document length.

python -m benchmarks.passages answers COLLECTION       # corpus.jsonl, queries.jsonl and answers.jsonl
python -m benchmarks.passages snippets SHORT LONG...   # corpora in JSONL, such as abstracts and books
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.corpus import read_corpus, sample_mixed_queries
from benchmarks.timing import format_duration, measure_best_times, print_table
from ir_engine import Index

ANSWER_PREFIX_LENGTH = 60
BUDGETS = [(5, None), (20, 150), (20, 300), (20, 750)]  # k and max_words.
QUERY_COUNT = 150


def normalize_whitespace(text: str) -> str:
    return " ".join(text.split())


def measure_answer_recall(index: Index, cases: list[tuple[str, str]], k: int, max_words: int | None) -> list[object]:
    """Return the ratio of the (query, answer) `cases` whose answer starts in a passage, and the mean result sizes."""
    found_count = passage_count = word_count = 0
    for query, answer in cases:
        texts = [normalize_whitespace(passage.text) for passage in index.retrieve(query, k, max_words)]
        found_count += any(normalize_whitespace(answer)[:ANSWER_PREFIX_LENGTH] in text for text in texts)
        passage_count += len(texts)
        word_count += sum(len(text.split()) for text in texts)
    return [found_count / len(cases), f"{passage_count / len(cases):.1f}", round(word_count / len(cases))]


def report_answers(collection: Path, index_directory: Path) -> None:
    index = Index.build(index_directory / "answers", collection / "corpus.jsonl")
    queries = {record["_id"]: record["text"] for record in read_corpus(collection / "queries.jsonl")}
    cases = [(queries[record["_id"]], record["answer"]) for record in read_corpus(collection / "answers.jsonl")]
    rows = ([k, max_words or "", *measure_answer_recall(index, cases, k, max_words)] for k, max_words in BUDGETS)
    print_table(["k", "max_words", "Has the answer", "Passages", "Words"], rows)


def search_with_snippets(index: Index, queries: list[str]) -> None:
    for query in queries:
        for hit in index.search(query):
            _ = hit.title, hit.url, hit.snippet


def report_snippets(corpora: list[Path], index_directory: Path) -> None:
    tasks = {}
    for number, corpus in enumerate(corpora):
        queries = sample_mixed_queries(read_corpus(corpus, 10_000), QUERY_COUNT)
        tasks[str(corpus)] = partial(search_with_snippets, Index.build(index_directory / str(number), corpus), queries)
    times = measure_best_times(tasks)
    baseline = times[str(corpora[0])]
    rows = ([name, format_duration(time / QUERY_COUNT), f"{time / baseline:.1f}x"] for name, time in times.items())
    print_table(["Corpus", "Hybrid top 10 with snippets", "Against the first"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=["answers", "snippets"])
    parser.add_argument("paths", type=Path, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as index_directory:
        if arguments.measurement == "answers":
            report_answers(arguments.paths[0], Path(index_directory))
        else:
            report_snippets(arguments.paths, Path(index_directory))


if __name__ == "__main__":
    main()
