"""A real Dask scheduler and worker processes, on loopback only. The cluster tests use it too."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@dataclass(frozen=True)
class Cluster:
    address: str
    scheduler: subprocess.Popen[bytes]
    workers: list[subprocess.Popen[bytes]]


@contextmanager
def start_cluster(directory: Path, worker_count: int) -> Iterator[Cluster]:
    from distributed import Client

    processes = []

    def start_process(*arguments: str) -> None:
        command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK_OPTIONS]
        processes.append(subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    scheduler_file = directory / f"scheduler-{time.time_ns()}.json"
    try:
        start_process("scheduler", "--port", "0", "--scheduler-file", str(scheduler_file))
        for _ in range(worker_count):
            start_process("worker", "--scheduler-file", str(scheduler_file), "--nthreads", "1", "--no-nanny")
        with Client(scheduler_file=str(scheduler_file), set_as_default=False, timeout=60) as client:
            client.wait_for_workers(worker_count, timeout=120)
        yield Cluster(json.loads(scheduler_file.read_text())["address"], processes[0], processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()
