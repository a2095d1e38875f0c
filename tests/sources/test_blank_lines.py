import tracemalloc

import pytest

from ir_engine.sources.discovery import find_sources
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.planner import create_tasks

BLANK_LINE_COUNT = 2_000_000


@pytest.mark.parametrize("blank_line", ["\n", " \r\n"])
def test_blank_lines_take_no_memory_and_keep_their_row_numbers(tmp_path, blank_line):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(('{"text": "a"}\n' + blank_line * BLANK_LINE_COUNT + '{broken\n\n  {"text": "b"}').encode())
    (task,) = create_tasks(find_sources(path), ReadOptions(), 1 << 24)
    task.read()  # Imports are not part of the measurement.
    tracemalloc.start()
    try:
        result = task.read()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [row for batch in result.batches for row in batch.rows] == [1, BLANK_LINE_COUNT + 4]
    assert [skipped.row for skipped in result.skipped] == [BLANK_LINE_COUNT + 2]
    assert peak_bytes < 8 * path.stat().st_size
