"""Converting Arrow record batches to records."""

from typing import Any


def convert_batch(batch: Any) -> list[dict[str, Any]]:
    """Return the rows of `batch`. Times are truncated to microseconds, the resolution of Python's types."""
    import pyarrow

    columns = [
        column if (target := _replace_nanoseconds(column.type)) == column.type else column.cast(target, safe=False)
        for column in batch.columns
    ]
    rows: list[dict[str, Any]] = pyarrow.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist()
    return rows


def _replace_nanoseconds(data_type: Any) -> Any:
    import pyarrow

    if "[ns" not in str(data_type):
        return data_type
    match data_type:
        case pyarrow.TimestampType():
            return pyarrow.timestamp("us", data_type.tz)
        case pyarrow.DurationType():
            return pyarrow.duration("us")
        case pyarrow.Time64Type():
            return pyarrow.time64("us")
        case pyarrow.StructType():
            return pyarrow.struct([field.with_type(_replace_nanoseconds(field.type)) for field in data_type])
        case pyarrow.MapType():
            return pyarrow.map_(_replace_nanoseconds(data_type.key_type), _replace_nanoseconds(data_type.item_type))
        case pyarrow.DictionaryType():
            return _replace_nanoseconds(data_type.value_type)
        case _:  # The list types.
            return pyarrow.large_list(_replace_nanoseconds(data_type.value_type))
