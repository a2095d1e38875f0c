"""The server under load on loopback, alone and while another process adds documents, and the time of each page.

Usage: python -m benchmarks.serving CORPUS.jsonl [--index BUILT] [--requests N] [--seconds S]
"""

import argparse
import http.client
import json
import multiprocessing
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from multiprocessing.synchronize import Event
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np

from benchmarks.corpus import read_corpus, sample_mixed_queries
from benchmarks.timing import format_duration, print_table
from ir_engine import Index

CLIENT_COUNT = 8
DOCUMENTS_PER_COMMIT = 100  # The writer commits once a second.


@contextmanager
def run_server(index: Path) -> Iterator[int]:
    command = [sys.executable, "-m", "ir_engine", "serve", "-i", str(index), "--port", "0", "--no-browser", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield urlsplit(json.loads(server.stdout.readline())["url"]).port
        finally:
            server.terminate()


def open_connection(port: int) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300))


def time_request(connection: http.client.HTTPConnection, path: str) -> tuple[float, bool]:
    """Return the duration of a request in seconds, and whether it succeeded."""
    start = time.perf_counter()
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        succeeded = bool(response.read()) and response.status == 200
    except OSError, http.client.HTTPException:
        connection.close()
        succeeded = False
    return time.perf_counter() - start, succeeded


def measure_load(port: int, queries: list[str], seconds: float) -> tuple[str, ...]:
    """Each client sends its chunk of `queries` in sequence, for at most `seconds`."""
    paths = [f"/api/search?{urlencode({'q': query})}" for query in queries]
    start = time.perf_counter()

    def run_client(client_index: int) -> list[tuple[float, bool]]:
        with open_connection(port) as connection:
            return [
                time_request(connection, path)
                for path in paths[client_index::CLIENT_COUNT]
                if time.perf_counter() < start + seconds
            ]

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        times, succeeded = zip(
            *(pair for timings in pool.map(run_client, range(CLIENT_COUNT)) for pair in timings), strict=True
        )
    rate = sum(succeeded) / (time.perf_counter() - start)
    return (
        f"{len(times):,}",
        f"{rate:.0f}",
        *map(format_duration, np.percentile(times, [50, 99])),
        str(succeeded.count(False)),
    )


def add_documents_until_stopped(path: Path, texts: list[str], started: Event, stop: Event) -> None:
    index = Index.open(path)
    for commit in count():
        index.add(
            {"id": f"added-{commit}-{offset}", "text": texts[(commit * DOCUMENTS_PER_COMMIT + offset) % len(texts)]}
            for offset in range(DOCUMENTS_PER_COMMIT)
        )
        started.set()
        if stop.wait(1):
            return


def measure_load_while_adding(
    port: int, path: Path, texts: list[str], queries: list[str], seconds: float
) -> tuple[str, ...]:
    spawn_context = multiprocessing.get_context("spawn")
    started, stop = spawn_context.Event(), spawn_context.Event()
    writer = spawn_context.Process(target=add_documents_until_stopped, args=(path, texts, started, stop))
    writer.start()
    try:
        if not started.wait(300):
            raise SystemExit("The writer did not start.")
        before = Index.open(path).info().generation
        cells = measure_load(port, queries, seconds)
        commits = Index.open(path).info().generation - before
    finally:
        stop.set()
        writer.join()
    if writer.exitcode:
        raise SystemExit("The writer failed.")
    return f"Beside {commits} commits of {DOCUMENTS_PER_COMMIT} documents", *cells


def measure_pages(port: int, queries: list[str], ids: list[str]) -> Iterator[tuple[str, ...]]:
    """A page that takes a query or an id gets a new one in each request. The others repeat one request."""
    pairs = list(zip(queries, ids, strict=False))
    pages = {
        "Search": [f"/?{urlencode({'q': query})}" for query, _ in pairs],
        "Document": [f"/document?{urlencode({'id': id, 'q': query})}" for query, id in pairs],
        "Compare": [f"/compare?{urlencode({'id': id, 'q': query})}" for query, id in pairs],
        "Word": [f"/words?word={queries[0].split()[0]}"] * len(pairs),
    }
    fixed_pages = {
        "Start": "/",
        "Map": "/themes",
        "Cluster": "/themes?cluster=0",
        "Themes": "/themes/list",
        "Phrases": "/phrases",
        "Duplicates": "/duplicates",
        "About": "/about",
    }
    with open_connection(port) as connection:
        for name, paths in (pages | {name: [path] * len(pairs) for name, path in fixed_pages.items()}).items():
            (first, *warm), succeeded = zip(*(time_request(connection, path) for path in paths), strict=True)
            yield name, *map(format_duration, (first, statistics.median(warm), max(warm))), str(succeeded.count(False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--index", type=Path, help="an index of the corpus to copy, instead of building one")
    parser.add_argument("--requests", type=int, default=12_000, help="the maximum in each run")
    parser.add_argument("--seconds", type=float, default=20, help="the maximum duration of each run")
    options = parser.parse_args()
    records = read_corpus(options.corpus)
    warm_up_queries, idle_queries, concurrent_queries = (
        sample_mixed_queries(records, query_count, seed)
        for seed, query_count in enumerate([300, *[options.requests] * 2])
    )
    texts = [record["text"] for record in records[:5000]]
    del records
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "index")
        if options.index:
            shutil.copytree(options.index, path)
        else:
            Index.build(path, options.corpus)
        ids = [Index.open(path).search(query, 1).ids[0] for query in warm_up_queries[:21]]
        with run_server(path) as port:
            measure_load(port, warm_up_queries, options.seconds)
            idle_row = ("Alone", *measure_load(port, idle_queries, options.seconds))
            print_table(
                ("Page", "First", "Warm median", "Warm worst", "Errors"), measure_pages(port, warm_up_queries, ids)
            )
            print_table(
                (f"Hybrid searches, {CLIENT_COUNT} clients", "Requests", "A second", "Median", "p99", "Errors"),
                [idle_row, measure_load_while_adding(port, path, texts, concurrent_queries, options.seconds)],
            )


if __name__ == "__main__":
    main()
