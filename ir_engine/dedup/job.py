"""One run of the pipeline: its executor and scratch directory, and the reading of its input into sketches."""

import errno
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.dedup.settings import Settings
from ir_engine.dedup.signatures import Sketch, sketch_batch
from ir_engine.errors import IREngineError, SourceError
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.planner import create_tasks
from ir_engine.sources.source import Source
from ir_engine.util.arrays import U8
from ir_engine.util.atomic_write import PathLike
from ir_engine.util.executor import Executor, start_executor
from ir_engine.util.progress import track_step

# The minimum fits the CPU cache. A large source gets larger batches, to stay near _TARGET_PARTITION_COUNT.
MIN_BATCH_BYTES, _MAX_BATCH_BYTES = 1 << 19, 1 << 25
_TARGET_PARTITION_COUNT = 1000
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Job(NamedTuple):
    settings: Settings
    analyzer: Analyzer
    executor: Executor
    signature_path: Path  # One file for all partitions, since an LSH bucket spans them. They are spilled beside it.

    def sketch_partitions[Item](
        self, sketch_item: Callable[[Item], tuple[Sketch, U8]], items: Iterable[Item], total: int | None
    ) -> list[Sketch]:
        """Return the sketch of each item, and append its signatures to `signature_path`."""
        sketches = []
        with track_step("Reading", total) as advance, self.signature_path.open("ab") as file:
            for sketch, signatures in self.executor.map(sketch_item, items):
                sketches.append(sketch)
                if signatures.size:  # The XOR preserves distances within a blocking key, and randomizes the others.
                    file.write((signatures.view(np.uint64) ^ sketch.fingerprints.blocking_keys[:, None]).data)
                advance(sketch.progress)
        return sketches

    def sketch_sources(self, sources: list[Source], options: ReadOptions) -> list[Sketch]:
        """Read and sketch `sources`. Raises SourceError if they have no document."""
        size = sum(file.size for source in sources for file in source.files)
        batch_bytes = min(max(MIN_BATCH_BYTES, size // _TARGET_PARTITION_COUNT), _MAX_BATCH_BYTES)
        sketch_task = partial(sketch_batch, self.signature_path.parent, self.settings, self.analyzer)
        sketches = self.sketch_partitions(sketch_task, create_tasks(sources, options, batch_bytes), size or None)
        if not any(len(sketch.fingerprints.word_counts) for sketch in sketches):
            names = ", ".join(source.name or "the source" for source in sources)
            hint = next((skipped for sketch in sketches for skipped in sketch.skipped), "Check its path and content")
            raise SourceError(f"There are no documents in {names}. {hint}.")
        return sketches


@contextmanager
def start_job(settings: Settings, analyzer: Analyzer, scheduler: Any, scratch: PathLike | None) -> Iterator[Job]:
    """Yield a job with a private directory under `scratch`, which is deleted on exit."""
    parent = Path(scratch or tempfile.gettempdir()).expanduser().absolute()
    try:
        with (
            tempfile.TemporaryDirectory(prefix="ir-engine-", dir=parent, ignore_cleanup_errors=True) as directory,
            start_executor(scheduler) as executor,
        ):
            yield Job(settings, analyzer, executor, Path(directory, "signatures"))
    except OSError as error:
        if error.errno not in _DISK_FULL_ERRNOS and not str(error.filename).startswith(str(parent / "ir-engine-")):
            raise  # The caller's iterator raised it.
        raise IREngineError(
            f"Scratch files cannot be written in {parent}: {error.strerror}. Pass --scratch with a directory "
            "that has free space for twice the source and that every worker can access."
        ) from None
