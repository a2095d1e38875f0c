"""The stored fields of a Whoosh index directory."""

import warnings
from dataclasses import replace

from ir_engine.errors import SourceError
from ir_engine.sources.field_detection import ID_NAMES, find_field_name
from ir_engine.sources.format import Format
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.mappings import read_mappings
from ir_engine.sources.records import ExtractionError


def read_whoosh(file: InputFile) -> Batches:
    assert file.source_file
    directory, field_options = file.source_file.path, file.provenance.columns
    if not file.options.from_whoosh:
        raise SourceError(
            f"{directory} is a Whoosh index. Opening one runs any code that its author put in it; "
            "if you trust it, import it with --from-whoosh."
        )
    with warnings.catch_warnings(action="ignore"):  # Its source code raises SyntaxWarning in current Python.
        import whoosh.codec.whoosh3
        import whoosh.index

    try:
        index_name = min(directory.glob("_*.toc")).name[1:].rpartition("_")[0]
        with whoosh.index.open_dir(str(directory), index_name, readonly=True).reader() as reader:
            stored_names = reader.schema.stored_names()
            unique_names = [name for name in stored_names if reader.schema[name].unique]
            if unique_names and not field_options.id_field and not find_field_name(stored_names, *ID_NAMES):
                field_options = replace(field_options, id_field=unique_names[0])
            records = (fields for _, fields in reader.iter_docs() if fields)
            provenance = replace(file.provenance, columns=field_options)
            yield from read_mappings(provenance, records, file.options, file.batch_bytes)
    except Exception as error:
        raise ExtractionError(f"Whoosh cannot read it ({error})") from None


FORMAT = Format((), read_whoosh, has_records=True)  # A directory.
