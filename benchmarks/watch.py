"""`ir-engine index --watch`: latency, idle CPU, and equality with a fresh build after random changes.

Run: python -m benchmarks.watch [--files N] [--operations N]
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import format_duration, print_table
from ir_engine import Index, IndexManager

WORDS = [first + second for first in ("bal", "cor", "dun", "fen", "gar") for second in ("ma", "no", "pi", "ru", "to")]


def generate_text(rng: random.Random) -> str:
    return " ".join(rng.choices(WORDS, k=rng.randint(5, 200)))


def create_tree(root: Path, file_count: int, rng: random.Random) -> None:
    for number in range(file_count):
        path = root / f"part{number % 5}" / f"topic{number // 50}" / f"note{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(generate_text(rng))


def apply_random_changes(root: Path, operation_count: int, rng: random.Random) -> None:
    """Save, rename and delete files and directories, in bursts and with pauses."""
    files = sorted(root.rglob("*.txt"))
    for number in range(operation_count):
        path, new_path = rng.choice(files), rng.choice(files).with_name(f"new{number}.txt")
        match rng.choice(("save", "replace", "create", "rename", "delete", "create_directory", "rename_directory")):
            case "save":
                path.write_text(generate_text(rng))
            case "replace":
                path.with_suffix(".tmp").write_text(generate_text(rng))
                path.with_suffix(".tmp").replace(path)
            case "create":
                new_path.write_text(generate_text(rng))
                files.append(new_path)
            case "rename":
                files[files.index(path)] = path.rename(new_path)
            case "delete" if len(files) > 1:
                path.unlink()
                files.remove(path)
            case "create_directory":
                files.append(root / f"created{number}" / "nested" / path.name)
                files[-1].parent.mkdir(parents=True)
                files[-1].write_text(generate_text(rng))
            case "rename_directory":
                target = path.parent.rename(path.parent.with_name(f"renamed{number}"))
                files = [target / file.name if file.parent == path.parent else file for file in files]
        time.sleep(rng.choices((0, 0.02, 0.25), (85, 12, 3))[0])


def get_keyword_scores(index: Index) -> dict[str, dict[str, float]]:
    """Return the score of every hit, by query and id."""
    return {word: {hit.id: hit.score for hit in index.search(word, len(index), "keyword")} for word in WORDS[::5]}


def wait_until(condition: Callable[[], object], timeout_seconds: float = 60, interval_seconds: float = 0.02) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition is still false after {timeout_seconds} s.")
        time.sleep(interval_seconds)


def measure_save_latency(manager: IndexManager, path: Path, word: str) -> float:
    start = time.perf_counter()
    path.write_text(word)
    wait_until(lambda: manager.open_latest().search(word, mode="keyword").ids)
    return time.perf_counter() - start


def measure_cpu_ratio(process_id: int, seconds: float = 10) -> float:
    import psutil

    process = psutil.Process(process_id)
    start = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    return float(sum(process.cpu_times()[:2]) - start) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--operations", type=int, default=1000)
    arguments, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory, "notes")
        create_tree(root, arguments.files, rng)
        manager = IndexManager(Index.build(Path(directory, "index"), root, language="english"))
        manager.open_latest().search(WORDS[0], mode="keyword")
        command = [sys.executable, "-m", "ir_engine", "index", "--watch", "-i", str(manager.path)]
        log_path = Path(directory, "log")
        with log_path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                wait_until(lambda: "Watching" in log_path.read_text())
                latencies = []
                for number, path in enumerate(rng.sample(sorted(root.rglob("*.txt")), 20)):
                    latencies.append(measure_save_latency(manager, path, f"saved{chr(97 + number)}x"))
                    time.sleep(rng.uniform(0.3, 0.5))
                cpu_ratio = measure_cpu_ratio(process.pid)
                apply_random_changes(root, arguments.operations, rng)
                fresh = Index.build(Path(directory, "fresh"), root, themes=0, phrases=False, language="english")
                expected = get_keyword_scores(fresh)
                wait_until(lambda: get_keyword_scores(manager.open_latest()) == expected, interval_seconds=1)
                manager.open_latest().check()
            finally:
                process.terminate()
    rows = [
        ("Save to hit, first", format_duration(latencies[0])),
        ("Save to hit, median", format_duration(statistics.median(latencies))),
        ("Save to hit, maximum", format_duration(max(latencies))),
        ("Idle CPU, of one core", f"{cpu_ratio:.1%}"),
        (f"Keyword scores after {arguments.operations:,} changes", "equal a fresh build's"),
    ]
    print_table((f"{arguments.files:,} files", "Result"), rows)


if __name__ == "__main__":
    main()
