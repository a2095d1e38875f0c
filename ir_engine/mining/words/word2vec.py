"""Writing word2vec's text format."""

import math
import os
import re
from pathlib import Path

import msgspec
import numpy as np

from ir_engine.errors import UsageError
from ir_engine.util import progress
from ir_engine.util.arrays import F32
from ir_engine.util.atomic_write import resolve_output_path, write_output

_HEADER = re.compile(rb"([1-9]\d*) ([1-9]\d*)\r?\n")
_DECIMALS = 6
_MAX_LINE_BYTES = 1 << 20
_NORM_TOLERANCE = 1e-4


def write_word2vec(path: str | os.PathLike[str], words: list[str], vectors: F32) -> None:
    """Write the file atomically. An existing file is replaced only if it is an earlier export."""
    target = resolve_output_path(path)
    with write_output(target) as temporary_path:
        if target.exists() and not _is_export(target):
            raise UsageError(f"{path} exists and is not an export of word vectors. Choose another name.")
        with temporary_path.open("xb") as file, progress.track_step("Writing vectors", len(words)) as advance:
            file.write(b"%d %d\n" % vectors.shape)
            for word, vector in zip(words, vectors, strict=True):
                # The JSON encoder prints numbers many times faster than Python does.
                numbers = msgspec.json.encode(vector.astype(np.float64).round(_DECIMALS).tolist())
                file.write(b"%s %s\n" % (word.replace(" ", "_").encode(), numbers[1:-1].replace(b",", b" ")))
                advance(1)


def _is_export(path: Path) -> bool:
    """Check every line, since edge lists, matrices and other tools' vectors start with the same header."""
    with path.open("rb") as file:
        header = _HEADER.fullmatch(file.readline(64))
        if not header:
            return False
        row_count, dimension = map(int, header.groups())
        rows = (file.readline(_MAX_LINE_BYTES) for _ in range(row_count))
        return all(_is_unit_vector_row(row, dimension) for row in rows) and not file.read(1)


def _is_unit_vector_row(row: bytes, dimension: int) -> bool:
    try:
        values = msgspec.json.decode(b"[%s]" % row.partition(b" ")[2].replace(b" ", b","), type=list[float])
    except msgspec.DecodeError:
        return False
    has_floats = b"." in row  # A row of an adjacency matrix has norm 1 too.
    return has_floats and len(values) == dimension and abs(math.hypot(*values) - 1) < _NORM_TOLERANCE
