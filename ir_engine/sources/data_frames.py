"""pandas, Polars and Arrow tables as records. None of these libraries is imported unless the caller has done so."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ir_engine.errors import SourceError
from ir_engine.sources.arrow import convert_batch

_CHUNK_ROWS = 2048  # The rows converted at once, so that a table is never copied whole.


def iterate_table_rows(table: Any) -> Iterator[dict[str, Any]] | None:
    """Return the rows of `table`, or None if it is not a table of a supported library."""
    if _is_instance(table, "pandas", "DataFrame"):
        table = _convert_index_to_columns(table)
        _require_distinct_columns(table.columns)
        chunks = (table.iloc[start : start + _CHUNK_ROWS] for start in range(0, len(table), _CHUNK_ROWS))
        return (row for chunk in chunks for row in chunk.to_dict("records"))
    if _is_instance(table, "polars", "DataFrame", "LazyFrame"):
        return (row for row in table.lazy().collect().iter_rows(named=True))
    if _is_instance(table, "pyarrow", "Table", "RecordBatch", "RecordBatchReader"):
        _require_distinct_columns(table.schema.names)
        batches = table if _is_instance(table, "pyarrow", "RecordBatchReader") else [table]
        if _is_instance(table, "pyarrow", "Table"):
            batches = table.to_batches()
        slices = (batch.slice(start, _CHUNK_ROWS) for batch in batches for start in range(0, len(batch), _CHUNK_ROWS))
        return (row for batch in slices for row in convert_batch(batch))
    return None


def _is_instance(value: Any, module_name: str, *class_names: str) -> bool:
    module = sys.modules.get(module_name)
    return isinstance(value, tuple(getattr(module, name, ()) for name in class_names))


def _convert_index_to_columns(frame: Any) -> Any:
    """Return `frame` with the named levels of its index as columns, as after `set_index("id")` or `groupby`."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _require_distinct_columns(names: Iterable[Any]) -> None:
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise SourceError(f"The table has several columns called {repeated[0]!r}. Rename or drop all but one.")
