"""Parquet, through pyarrow, which is optional."""

from ir_engine.sources.arrow import convert_batch
from ir_engine.sources.format import Format
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.mappings import read_mappings
from ir_engine.sources.records import ExtractionError


def read_parquet(file: InputFile) -> Batches:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ExtractionError("reading Parquet needs pyarrow; install ir-engine with its `parquet` extra") from None
    try:
        batches = pyarrow.parquet.ParquetFile(file.stream).iter_batches(batch_size=2048)
        rows = (row for batch in batches for row in convert_batch(batch))
        yield from read_mappings(file.provenance, rows, file.options, file.batch_bytes)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise ExtractionError(f"it is damaged, or not a Parquet file ({error})") from None


FORMAT = Format((".parquet",), read_parquet, has_records=True, streaming="always")
