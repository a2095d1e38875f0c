"""Every Python call, command and HTTP route, on a small corpus, on the given one, and on long documents.

Usage: python -m benchmarks.wide CORPUS.jsonl [queries calls commands routes]

The small corpus is every hundredth document, and each long document is 500 in a row. A call is timed on a
newly opened index ("first") and again; a command includes starting Python.
"""

import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import peers
from benchmarks.corpus import get_full_text, read_corpus, sample_mixed_queries, sample_queries
from benchmarks.speed import make_cli_runner
from benchmarks.timing import format_duration, measure_best_times, measure_seconds, print_table
from ir_engine import Index, find_duplicates
from ir_engine.util.serialization import to_json_value
from ir_engine.web import create_app

Cells = Iterator[tuple[str, str]]
QUERY, WORD = "memory allocation failure", "stream"
# Moves Latin letters into Cyrillic, which sends every word down the tokeniser's non-ASCII path.
CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхижклмнопщрстувшьыз")
QUESTIONS = ["what is the {} of a {}", "how do i {} with the {}", "why does my {} not have any {}"]


def write_corpus(path: Path, records: list[dict[str, Any]]) -> Path:
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))
    return path


class Corpus:
    def __init__(self, directory: Path, records: list[dict[str, Any]], query_source: list[dict[str, str]]) -> None:
        directory.mkdir()
        self.directory, self.query_source = directory, query_source
        self.records = [
            {**record, "shelf": record["_id"].split("-")[0], "year": 1900 + position % 120}
            for position, record in enumerate(records)
        ]
        self.file = write_corpus(directory / "corpus.jsonl", self.records)
        self.id = records[len(records) * 19 // 20]["_id"]
        self.id_counter = count()

    @cached_property
    def index(self) -> Index:
        return Index.build(self.directory / "index", self.file)

    def make_new_records(self) -> list[dict[str, Any]]:
        return [{**record, "_id": f"new-{next(self.id_counter)}"} for record in self.query_source[-100:]]

    def build_fragmented_index(self) -> Index:
        """Build an index with 40 further commits, which delete a tenth of the documents."""
        index = Index.build(self.directory / "fragmented", self.file, themes=0, phrases=False)
        deleted_ids = random.Random(0).sample([record["_id"] for record in self.records], len(self.records) // 10)
        for commit in range(20):
            index.add(self.make_new_records()[: 1 + len(self.records) // 2000])
            index.delete(deleted_ids[commit::20])
        return index

    def measure_queries(self) -> Cells:
        def measure_cell(index: Index, peer: peers.TantivySearch, queries: list[str], mode: str, k: int = 10) -> str:
            times = measure_best_times(
                {
                    "ours": lambda: [index.search(query, k, mode).ids for query in queries],
                    "tantivy": lambda: [peer.search(query, k) for query in queries],
                }
            )
            return f"{format_duration(times['ours'] / len(queries))} ({times['tantivy'] / times['ours']:.1f}x)"

        rng, tantivy = random.Random(7), peers.TantivySearch(self.records, self.directory / "tantivy")
        mixed, pairs = (
            sample_mixed_queries(self.query_source, 300, seed=7),
            sample_queries(self.query_source, 2, 300, seed=8),
        )
        common = ["used", "one", "n", "see", "1", "also", "set", "may", "time", "the", "of", "file"]
        kinds = {
            "content words": mixed,
            "questions": [rng.choice(QUESTIONS).format(*pair.split()) for pair in pairs],
            "very common words": [" ".join(rng.sample(common, 3)) for _ in range(50)],
            "200 words": sample_queries(self.query_source, 200, 20, stop_words=frozenset()),
        }
        for mode in ("keyword", "hybrid"):
            for kind, queries in kinds.items():
                yield f"{mode}, {kind}", measure_cell(self.index, tantivy, queries, mode)
            yield f"{mode}, k = 1,000", measure_cell(self.index, tantivy, mixed, mode, 1000)
        yield "theme, content words", measure_cell(self.index, tantivy, mixed, "theme")
        yield (
            "keyword, many segments and deletions",
            measure_cell(self.build_fragmented_index(), tantivy, mixed, "keyword"),
        )
        cyrillic_records = [
            {"_id": record["_id"], "text": get_full_text(record).lower().translate(CYRILLIC)} for record in self.records
        ]
        file, directory = write_corpus(self.directory / "foreign.jsonl", cyrillic_records), self.directory / "foreign"
        times = measure_best_times(
            {
                "ours": lambda: Index.build(directory, file, themes=0, phrases=False, language="ru", replace=True),
                "tantivy": lambda: peers.build_tantivy_index(file, self.directory / "tantivy-foreign"),
            }
        )
        yield (
            "keyword-only build, Cyrillic",
            f"{format_duration(times['ours'])} ({times['tantivy'] / times['ours']:.1f}x)",
        )
        tantivy = peers.TantivySearch(cyrillic_records, self.directory / "tantivy-foreign")
        yield (
            "keyword, Cyrillic",
            measure_cell(Index.open(directory), tantivy, [q.translate(CYRILLIC) for q in mixed], "keyword"),
        )

    def measure_calls(self) -> Cells:
        id = self.id
        reads: dict[str, Callable[[Index], object]] = {
            "search, with snippets": lambda index: index.search(QUERY).to_dict(),
            "search, explained": lambda index: [hit.explain() for hit in index.search(QUERY)],
            "search, folded": lambda index: index.search(QUERY, fold=True).ids,
            "search, phrase and range": lambda index: index.search('"memory allocation" year:>1950').ids,
            "search, sorted": lambda index: index.search(QUERY, sort="-year").ids,
            "facets": lambda index: index.search(QUERY).facets("shelf"),
            "export": lambda index: index.export("allocation", self.directory / "hits.jsonl"),
            "suggest": lambda index: index.suggest("memroy alocation"),
            "complete": lambda index: index.complete("memory al"),
            "get": lambda index: index.get(id),
            "similar": lambda index: index.similar(id).ids,
            "compare": lambda index: index.compare(QUERY, index.get(id)),
            "phrases": lambda index: index.phrases(),
            "themes": lambda index: index.themes(),
            "clusters": lambda index: index.clusters(),
            "clusters of hits": lambda index: index.clusters(query=QUERY),
            "atlas": lambda index: index.atlas(),
            "categorize": lambda index: index.categorize("shelf"),
            "words": lambda index: index.words(WORD),
            "content_words": lambda index: index.content_words(),
            "senses": lambda index: index.senses(WORD),
            "duplicates": lambda index: index.duplicates(),
            "info": lambda index: to_json_value(index.info()),
            "check": lambda index: index.check(),
        }
        for name, call in reads.items():
            index = Index.open(self.index.path)
            first = measure_seconds(lambda: call(index))  # noqa: B023
            warm = measure_best_times({"": lambda: call(index)}, 1 if first > 1 else 3)[""]  # noqa: B023
            yield f"`{name}`", f"{format_duration(warm)} (first {format_duration(first)})"
        writable_index = Index.build(self.directory / "live", self.file)
        for name, write in {
            "Index.open": lambda: Index.open(writable_index.path),
            "Index.build": lambda: Index.build(self.directory / "again", self.file),
            "update, unchanged": lambda: writable_index.update(self.file),
            "add, 100": lambda: writable_index.add(self.make_new_records()),
            "delete": lambda: writable_index.delete(id),
            "refit": writable_index.refit,
            "tune": writable_index.tune,
            "find_duplicates": lambda: find_duplicates(self.file),
        }.items():
            yield f"`{name}`", format_duration(measure_seconds(write))

    def measure_commands(self) -> Cells:
        index_option = ["-i", str(self.directory / "shell")]
        for line in (
            ["index", str(self.file)], ["search", QUERY], ["search", "memroy alocation"], ["similar", self.id],
            ["compare", QUERY, "--id", self.id], ["phrases"], ["themes"], ["clusters"], ["categorize", "shelf"],
            ["words", WORD], ["senses", WORD], ["dedup"], ["tune"], ["info"], ["check"], ["delete", self.id], ["refit"],
        ):  # fmt: skip
            misspelt = ", misspelt" if "memroy alocation" in line else ""
            yield (
                f"`ir-engine {line[0]}`{misspelt}",
                format_duration(measure_seconds(make_cli_runner(*line, *index_option))),
            )

    def measure_routes(self) -> Cells:
        app = create_app(self.index)
        client = app.test_client()
        for rule in sorted({rule.rule for rule in app.url_map.iter_rules() if not rule.arguments}):
            parameters = {"q": "allocation" if "export" in rule else QUERY, "id": self.id, "word": WORD}

            def fetch_route(rule: str = rule, parameters: dict[str, str] = parameters) -> None:
                while (response := client.get(rule, query_string=parameters, buffered=True)).status_code in (202, 503):
                    pass  # The job is still pending.
                assert response.status_code == 200 and response.data, rule

            first = measure_seconds(fetch_route)
            yield (
                f"`GET {rule}`",
                f"{format_duration(measure_best_times({'': fetch_route})[''])} (first {format_duration(first)})",
            )


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    records = read_corpus(Path(sys.argv[1]))
    long_records = [
        {**records[start], "text": "\n\n".join(map(get_full_text, records[start : start + 500]))}
        for start in range(0, len(records), 500)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        kinds = {"Small": records[::100], "Big": records, "Long": long_records}
        corpora = [Corpus(Path(scratch, name), corpus_records, records) for name, corpus_records in kinds.items()]
        header = [f"{name}: {len(corpus_records):,} documents" for name, corpus_records in kinds.items()]
        for suite in sys.argv[2:] or ["queries", "calls", "commands", "routes"]:
            rows = zip(*(getattr(corpus, f"measure_{suite}")() for corpus in corpora), strict=True)
            print_table([suite.capitalize(), *header], ([row[0][0], *(value for _, value in row)] for row in rows))


if __name__ == "__main__":
    main()
