"""Timing, tables and figures for every benchmark."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


def measure_seconds(task: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def measure_best_times(tasks: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Return each task's best time in seconds. Tasks are interleaved, so that background load affects them equally."""
    times = [{name: measure_seconds(task) for name, task in tasks.items()} for _ in range(rounds)]
    return {name: min(round_times[name] for round_times in times) for name in tasks}


def measure_process(code: str) -> tuple[float, int]:
    """Run `code` in a new interpreter. Return its seconds, start-up included, and its peak resident bytes (Linux)."""
    report = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    start = time.perf_counter()
    output = subprocess.run([sys.executable, "-c", code + report], check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - start, int(output.split()[-1]) * 1024


def format_duration(value: float) -> str:
    if value < 1e-3:
        return f"{value * 1e6:.0f} µs"
    return f"{value * 1e3:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. Each row is flushed as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()


def save_figure(figure: Any, path: Path) -> None:
    """Save without a date or random ids, so that the same data gives the same file."""
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": path.stem}):
        figure.savefig(path, metadata={"Date": None})
