"""The round trip of a warm MCP `search`, compared with the same `Index.retrieve` call in Python.

Usage: python -m benchmarks.mcp_latency INDEX [--queries N]

The target is at most twice the Python call, plus 2 ms. The client is the SDK's, and its own time is included.
"""

import argparse
import asyncio
import os
import statistics
import sys
import time

from mcp import Client, StdioServerParameters

from benchmarks.corpus import sample_mixed_queries
from benchmarks.timing import format_duration, print_table
from ir_engine import Index
from ir_engine.mcp.arguments import SearchArguments

ROUND_COUNT = 3


async def measure_latencies(index: Index, queries: list[str]) -> tuple[list[float], list[float]]:
    """Return each query's best seconds in Python and by MCP. They are interleaved, so that load affects both."""
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "ir_engine", "mcp", "-i", str(index.path)], env=dict(os.environ)
    )
    defaults = SearchArguments(query="")
    python_seconds, mcp_seconds = [float("inf")] * len(queries), [float("inf")] * len(queries)
    async with Client(server) as client:
        for _ in range(ROUND_COUNT):
            for number, query in enumerate(queries):
                start = time.perf_counter()
                passages = index.retrieve(query, defaults.k, defaults.max_words)
                middle = time.perf_counter()
                result = await client.call_tool("search", {"query": query})
                mcp_seconds[number] = min(mcp_seconds[number], time.perf_counter() - middle)
                python_seconds[number] = min(python_seconds[number], middle - start)
                assert not result.is_error, result.content
                returned_ids = [passage["id"] for passage in result.structured_content["passages"]]
                assert returned_ids == [passage.document_id for passage in passages]
    return python_seconds, mcp_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("--queries", type=int, default=300)
    arguments = parser.parse_args()
    index = Index.open(arguments.index)
    records = [{"text": document.text} for document in index.sample_documents(5000)]
    latencies = asyncio.run(measure_latencies(index, sample_mixed_queries(records, arguments.queries)))
    rows = []
    for label, percentile in (("Median", 50), ("95th percentile", 95)):
        python_seconds, mcp_seconds = (statistics.quantiles(each, n=100)[percentile - 1] for each in latencies)
        rows.append([label, *map(format_duration, (python_seconds, mcp_seconds, 2 * python_seconds + 0.002))])
    print_table([f"{len(index):,} documents", "Python", "MCP", "Target"], rows)


if __name__ == "__main__":
    main()
