"""The headline timings, each beside its fastest peer.

Usage: python -m benchmarks.speed CORPUS.jsonl [build search svd full add shell]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.corpus import read_corpus, sample_mixed_queries, sample_queries
from benchmarks.timing import format_duration, measure_best_times, measure_process, measure_seconds, print_table
from ir_engine import Index
from ir_engine.lsa.model import compute_document_rows, get_model
from ir_engine.lsa.svd import compute_truncated_svd
from ir_engine.lsa.tfidf import SparseRows
from ir_engine.util.executor import get_core_count, start_executor

Row = tuple[str, str, str, str]
QUERY_COUNT = 3000


def make_comparison_row(label: str, times: dict[str, float], query_count: int = 1) -> Row:
    """Return a table row that compares the first of `times`, which is ours, with the fastest of the others."""
    (_, our_time), *peer_times = times.items()
    peer_cell = "; ".join(f"{name} {format_duration(time / query_count)}" for name, time in peer_times)
    return (
        label,
        format_duration(our_time / query_count),
        peer_cell,
        f"{min(time for _, time in peer_times) / our_time:.2f}x",
    )


class SpeedBenchmark:
    def __init__(self, corpus: Path, scratch_directory: Path) -> None:
        self.corpus, self.scratch_directory = corpus, scratch_directory

    @cached_property
    def records(self) -> list[dict[str, str]]:
        return read_corpus(self.corpus)

    @cached_property
    def index(self) -> Index:
        return Index.build(self.scratch_directory / "full", self.corpus, replace=True)

    def measure_build(self) -> Iterator[Row]:
        our_directory, peer_directory = self.scratch_directory / "keyword", self.scratch_directory / "tantivy"
        implementations = {
            "ours": lambda: Index.build(our_directory, self.corpus, themes=0, phrases=False, replace=True),
            "tantivy": lambda: peers.build_tantivy_index(self.corpus, peer_directory),
        }
        yield make_comparison_row("Keyword-only build", measure_best_times(implementations, 5))
        size, peer_size = peers.get_directory_size(our_directory), peers.get_directory_size(peer_directory)
        yield (
            "Its size",
            f"{size / 1e6:.0f} MB",
            f"tantivy {peer_size / 1e6:.0f} MB",
            f"{size / peer_size:.2f} of the size",
        )

    def measure_search(self) -> Iterator[Row]:
        index, tantivy = self.index, peers.TantivySearch(self.records, self.scratch_directory / "ranking")
        bm25s = peers.Bm25sSearch(self.records)

        def time_single_thread(queries: list[str], mode: str) -> dict[str, float]:
            implementations: dict[str, Callable[[], object]] = {
                "ours": lambda: [index.search(query, mode=mode).ids for query in queries],
                "tantivy": lambda: [tantivy.search(query) for query in queries],
            }
            return measure_best_times(
                implementations | ({"bm25s": lambda: bm25s.search_many(queries)} if mode == "keyword" else {}), 5
            )

        queries = sample_mixed_queries(self.records, QUERY_COUNT)
        yield make_comparison_row("Keyword top 10, one thread", time_single_thread(queries, "keyword"), QUERY_COUNT)
        for word_count in (2, 4, 10):
            fixed_length_queries = sample_queries(self.records, word_count, QUERY_COUNT // 3, seed=1)
            yield make_comparison_row(
                f"- of {word_count} words",
                time_single_thread(fixed_length_queries, "keyword"),
                len(fixed_length_queries),
            )
        batches = [queries[start :: get_core_count()] for start in range(get_core_count())]
        with ThreadPoolExecutor(get_core_count()) as pool:
            implementations = {
                "ours": lambda: [results.ids for results in index.search_many(queries, mode="keyword")],
                "tantivy": lambda: list(pool.map(lambda batch: [tantivy.search(query) for query in batch], batches)),
                "bm25s": lambda: bm25s.search_many(queries, thread_count=get_core_count()),
            }
            yield make_comparison_row(
                "Keyword `search_many`, all cores", measure_best_times(implementations, 5), QUERY_COUNT
            )
        yield make_comparison_row(
            "Hybrid top 10, beside plain keywords", time_single_thread(queries, "hybrid"), QUERY_COUNT
        )

    def measure_svd(self) -> Iterator[Row]:
        from sklearn.decomposition import TruncatedSVD

        reader = self.index.reader
        column_count = len(get_model(reader).vectorizer.term_hashes)
        blocks: list[SparseRows] = [
            compute_document_rows(reader, part) for part in np.array_split(reader.list_doc_ids(), 8)
        ]
        matrix = compute_document_rows(reader, reader.list_doc_ids()).to_csr(column_count)
        matrix.indptr, matrix.indices = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
        projections = {}

        def run_our_svd() -> None:
            with start_executor() as executor:
                vectors, _ = compute_truncated_svd(
                    blocks, [len(block.columns) for block in blocks], column_count, 128, executor
                )
                projections["ours"] = list(executor.map(lambda block: block.multiply(vectors), blocks))

        def run_peer_svd() -> None:
            projections["peer"] = [TruncatedSVD(128, random_state=0).fit_transform(matrix)]

        yield make_comparison_row(
            "SVD, 128 themes", measure_best_times({"ours": run_our_svd, "scikit-learn": run_peer_svd})
        )
        our_energy, peer_energy = (
            sum(np.square(part, dtype=np.float64).sum() for part in parts) for parts in projections.values()
        )
        yield (
            "Its captured energy",
            f"{our_energy:,.0f}",
            f"scikit-learn {peer_energy:,.0f}",
            f"{our_energy / peer_energy:.1%}",
        )

    def measure_full(self) -> Iterator[Row]:
        """Each build runs in a new process, so that its time includes imports and loading the tagger."""
        corpus, directory = str(self.corpus), str(self.scratch_directory / "cold")
        our_code = f"from ir_engine import Index; Index.build({directory!r}, {corpus!r}, replace=True)"
        peer_code = (
            f"from benchmarks.peers import *; run_peer_pipeline(Path({corpus!r}), Path({directory!r} + '-peer'))"
        )
        runs = [(measure_process(our_code), measure_process(peer_code)) for _ in range(3)]
        (time, peak), (peer_time, peer_peak) = (min(side) for side in zip(*runs, strict=True))
        yield make_comparison_row("Full build", {"ours": time, "tantivy + gensim + scikit-learn + rensa": peer_time})
        yield "Its peak memory", f"{peak / 1e9:.2f} GB", f"{peer_peak / 1e9:.2f} GB", ""

    def measure_add(self) -> Iterator[Row]:
        index, id_counter = self.index, count()
        build_time = measure_seconds(lambda: Index.build(self.scratch_directory / "updated", self.corpus))
        updated_index = Index.open(self.scratch_directory / "updated")
        records = self.records[:: len(index) // 100][:100]
        times = [
            measure_seconds(
                lambda: updated_index.add({**record, "_id": f"new-{next(id_counter)}"} for record in records)
            )
            for _ in range(9)
        ]
        time = float(np.median(times))
        yield (
            "Add 100 documents and commit",
            format_duration(time),
            f"our full build {format_duration(build_time)}",
            f"{time / build_time:.1%}",
        )
        directory = self.scratch_directory / "files"
        for number, record in enumerate(self.records[:10_000]):
            (directory / str(number % 100)).mkdir(parents=True, exist_ok=True)
            (directory / str(number % 100) / f"{number}.txt").write_text(record["text"], encoding="utf-8")
        run_index_command = make_cli_runner("index", str(directory), "-i", str(self.scratch_directory / "of-files"))
        run_index_command()
        yield (
            "`index` again on 10,000 unchanged files",
            format_duration(measure_best_times({"": run_index_command})[""]),
            "",
            "",
        )

    def measure_shell(self) -> Iterator[Row]:
        run_search_command = make_cli_runner("search", "heat shield ablation", "-i", str(self.index.path))
        run_search_command()
        for label, time in measure_best_times(
            {"`--help`": make_cli_runner("--help"), "One `search` from the shell": run_search_command}, 5
        ).items():
            yield label, format_duration(time), "", ""
        tiny_corpus = self.scratch_directory / "tiny.jsonl"
        tiny_corpus.write_bytes(b"".join(self.corpus.open("rb").readlines(100_000)))

        def run_first_commands() -> None:
            cache = {"NUMBA_CACHE_DIR": str(self.scratch_directory / "kernels")}
            make_cli_runner(
                "index", str(tiny_corpus), "-i", str(self.scratch_directory / "tiny"), "--replace", **cache
            )()
            make_cli_runner("search", "natural history", "-i", str(self.scratch_directory / "tiny"), **cache)()

        yield (
            "Compiling for the first `index` and `search`",
            format_duration(measure_seconds(run_first_commands) - measure_seconds(run_first_commands)),
            "",
            "",
        )


def make_cli_runner(*arguments: str, **environment: str) -> Callable[[], object]:
    command_line = [sys.executable, "-m", "ir_engine", *arguments]
    return lambda: subprocess.run(command_line, check=True, capture_output=True, env=os.environ | environment)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch_directory:
        benchmark = SpeedBenchmark(Path(sys.argv[1]), Path(scratch_directory))
        names = sys.argv[2:] or ["build", "search", "svd", "full", "add", "shell"]
        rows = (row for name in names for row in getattr(benchmark, f"measure_{name}")())
        print_table(["Work", "ir-engine", "Peer", "Ratio"], rows)


if __name__ == "__main__":
    main()
