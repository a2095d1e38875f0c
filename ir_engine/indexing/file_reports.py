"""What a write reports about whole files: those without a document, and those whose encoding was guessed."""

from typing import NamedTuple

from ir_engine.document.batches import OmissionCause
from ir_engine.indexing.ingest import IngestResult
from ir_engine.indexing.planning import WritePlan
from ir_engine.indexing.provenance import collect_provenances
from ir_engine.sources.source import PathSource, get_source_name, is_within
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64


class FileReport(NamedTuple):
    """The entries of one source, by file key."""

    omitted: dict[str, OmissionCause]
    encodings: dict[str, str]


def create_file_reports(
    reader: IndexReader, plans: WritePlan, new: I64, ingested: IngestResult
) -> dict[str, FileReport]:
    """Return the report of each source, by name. `new` are the documents that were just read."""
    read_keys = {provenance.file for provenance in collect_provenances(reader, new)}
    reported_keys = read_keys | {entry.file for entry in ingested.skipped}
    reports = {name: FileReport({}, {}) for name in plans}
    for name, (source, state, _, _, unchanged_keys) in plans.items():
        if isinstance(source, PathSource):
            omitted = reports[name].omitted
            omitted |= source.omitted
            omitted |= {key: cause for key, cause in state.omitted.items() if is_within(key, unchanged_keys)}
            for key in (file.key for file in source.files):
                if key not in unchanged_keys and key not in reported_keys:
                    omitted[key] = "unsupported" if key in ingested.unsupported_keys else "empty"
    for key in ingested.unsupported_keys:
        if is_within(key.rpartition("/")[0], reported_keys):  # An entry of an archive, such as a WARC response.
            reports[get_source_name(key)].omitted[key] = "unsupported"
    for key, encoding in ingested.encodings.items():
        if key in read_keys:
            reports[get_source_name(key)].encodings[key] = encoding
    return reports
