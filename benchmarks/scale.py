"""Ten times the corpus, one very long document, and one cluster worker against two.

Usage: python -m benchmarks.scale CORPUS.jsonl LARGER.jsonl [large long cluster]
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import peers
from benchmarks.corpus import read_corpus, sample_mixed_queries, stream_corpus
from benchmarks.dask_cluster import start_cluster
from benchmarks.timing import format_duration, measure_best_times, measure_process, print_table
from ir_engine import Index

Row = tuple[str, str, str]


def measure_build(corpus: Path, directory: Path, options: str = "") -> tuple[float, int]:
    shutil.rmtree(directory, ignore_errors=True)
    return measure_process(f"from ir_engine import Index; Index.build({str(directory)!r}, {str(corpus)!r}, {options})")


def format_cost(time: float, peak_bytes: int) -> str:
    return f"{format_duration(time)}, {peak_bytes / 1e9:.2f} GB"


def measure_large_corpus(corpus: Path, larger: Path, scratch: Path) -> Iterator[Row]:
    directory = scratch / "large"
    for label, options in (
        ("Keyword-only build", "themes=0, phrases=False"),
        ("Full build, `--memory 1G`", "memory=1 << 30"),
        ("Full build", ""),
    ):
        small_cost, large_cost = (
            min(measure_build(corpus, directory, options) for _ in range(2)),
            measure_build(larger, directory, options),
        )
        yield (
            label,
            format_cost(*large_cost),
            f"{large_cost[0] / small_cost[0]:.1f}x the time of the smaller ({format_cost(*small_cost)})",
        )
    open_times = measure_best_times(
        {"open": lambda: Index.open(directory), "search": lambda: Index.open(directory).search("heat shield").ids}
    )
    yield (
        "Open",
        format_duration(open_times["open"]),
        f"with the first hybrid search: {format_duration(open_times['search'])}",
    )
    index, tantivy = Index.open(directory), peers.TantivySearch(stream_corpus(larger), scratch / "tantivy")
    queries = sample_mixed_queries(read_corpus(corpus), 1500)
    times = measure_best_times(
        {
            "Keyword": lambda: [index.search(query, mode="keyword").ids for query in queries],
            "Hybrid": lambda: [index.search(query).ids for query in queries],
            "tantivy": lambda: [tantivy.search(query) for query in queries],
        }
    )
    peer_time = times.pop("tantivy")
    for mode, time in times.items():
        comparison = f"{peer_time / time:.2f}x tantivy's keyword query ({format_duration(peer_time / len(queries))})"
        yield f"{mode} top 10", format_duration(time / len(queries)), comparison


def measure_long_document(corpus: Path, larger: Path, scratch: Path) -> Iterator[Row]:
    document_path = scratch / "book.txt"
    with document_path.open("wb") as text:
        for record in stream_corpus(larger):
            if text.write(record["text"].encode() + b"\n\n") and text.tell() > 100e6:
                break
    build_cost = measure_build(document_path, scratch / "book")
    index = Index.open(scratch / "book")
    time = measure_best_times({"": lambda: index.search("heat shield")[0].snippet})[""]
    yield (
        "Full build of one 100 MB document",
        format_cost(*build_cost),
        f"a search with its snippet: {format_duration(time)}",
    )


def measure_cluster(corpus: Path, larger: Path, scratch: Path) -> Iterator[Row]:
    """Each worker has one thread. The coordinator and the scheduler share the machine with them."""
    for source in (corpus, larger):
        for worker_count in (1, 2):
            with start_cluster(scratch, worker_count) as cluster:
                options = f"scheduler={cluster.address!r}"
                measure_build(corpus, scratch / "cluster", options)  # The workers load their kernels.
                processes = [psutil.Process(process.pid) for process in (cluster.scheduler, *cluster.workers)]
                before = _get_cpu_seconds(processes)
                time, peak_bytes = measure_build(source, scratch / "cluster", options)
                coordinator, scheduler, *workers = (
                    end - start for end, start in zip(_get_cpu_seconds(processes), before, strict=True)
                )
                ratio = coordinator / (coordinator + scheduler + sum(workers))
                yield (
                    f"Full build of {source.name}, {worker_count} of the workers",
                    format_duration(time),
                    f"CPU: workers {format_duration(sum(workers))}, scheduler {format_duration(scheduler)}, "
                    f"coordinator {format_duration(coordinator)} ({ratio:.0%}), peak {peak_bytes / 1e9:.2f} GB",
                )


def _get_cpu_seconds(processes: list[psutil.Process]) -> list[float]:
    """Return the CPU time of the finished child processes, which are the coordinators, and of each of `processes`."""
    times = psutil.Process().cpu_times()
    return [times.children_user + times.children_system, *(sum(process.cpu_times()[:2]) for process in processes)]


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    corpus, larger = (Path(name).resolve() for name in sys.argv[1:3])
    benchmarks = {"large": measure_large_corpus, "long": measure_long_document, "cluster": measure_cluster}
    if not benchmarks.keys() >= set(sys.argv[3:]):
        sys.exit(__doc__)
    selected = [benchmarks[name] for name in sys.argv[3:] or benchmarks]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Work", "Cost", "Comparison"],
            (row for measure in selected for row in measure(corpus, larger, Path(scratch))),
        )


if __name__ == "__main__":
    main()
