"""The statistics, settings and sources of an index."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from ir_engine.document.batches import Omitted, Skipped
from ir_engine.document.field_mapping import FieldMapping
from ir_engine.lsa.confidence import count_new_unexplained
from ir_engine.lsa.model import get_fitted_phrase_count, get_theme_count
from ir_engine.store.container import FORMAT_VERSION
from ir_engine.store.manifest import MANIFEST_FILE, Settings
from ir_engine.store.reader import IndexReader


@dataclass(frozen=True)
class SourceInfo:
    """One source of an index.

    Attributes:
        name: The prefix of its file keys and generated ids. Empty for records passed from Python.
        path: Its resolved path. None for records, standard input and pipes.
        files: The number of its files.
        documents: The number of its live documents.
    """

    name: str
    path: str | None
    files: int
    documents: int


@dataclass(frozen=True)
class Info:
    """The description of one commit of an index.

    Attributes:
        path: The index directory.
        documents: The number of live documents.
        deleted: The number of deleted documents that stay on disk until a merge or `refit`.
        tokens: The number of tokens in the live documents.
        segments: The number of segments.
        bytes: The total size of the segment, vector, embedding and model files.
        themes: The number of fitted themes.
        phrases: The number of collocations.
        changed: The number of documents added, replaced or deleted since the phrases and themes were fitted.
        unexplained: The number of new documents that the themes explain poorly.
        themes_out_of_date: Whether `unexplained` is above 0.
        generation: The number of commits since the index was built, including the build.
        format_version: The version of the file format.
        settings: The settings that the index was built with.
        fields: The type of each field: "text", "number" or "date".
        layouts: The fields that were used as id, title and text, for each schema.
        sources: The indexed sources.
        skipped: The files and records that were not indexed when they were last read, each with its cause. For
            records from Python or standard input, only those of the latest batch.
        omitted: The files and directories of the sources that are not indexed, without that being an error.
        encodings: The guessed encoding of each file that is not valid Unicode.
        embedding_model: The hub name or directory of the embedding model, "<callable>", or None.
        embedding_dimension: The length of an embedding, or 0.
        updated: The time of the latest commit in ISO 8601, in UTC. It is the modification time of the manifest, so a
            copy that does not preserve timestamps resets it. None if the index has been deleted.
    """

    path: str
    documents: int
    deleted: int
    tokens: int
    segments: int
    bytes: int
    themes: int
    phrases: int
    changed: int
    unexplained: int
    themes_out_of_date: bool
    generation: int
    format_version: int
    settings: Settings
    fields: dict[str, str]
    layouts: tuple[FieldMapping, ...]
    sources: tuple[SourceInfo, ...]
    skipped: tuple[Skipped, ...]
    omitted: tuple[Omitted, ...]
    encodings: dict[str, str]
    embedding_model: str | None
    embedding_dimension: int
    updated: str | None


def _read_commit_time(directory: Path) -> str | None:
    try:
        mtime = (directory / MANIFEST_FILE).stat().st_mtime
    except OSError:
        return None
    return datetime.fromtimestamp(mtime, UTC).isoformat(timespec="seconds")


def describe_index(reader: IndexReader) -> Info:
    manifest, catalog, segments = reader.manifest, reader.read_catalog(), reader.segments
    doc_counts: Counter[str] = Counter()
    for segment in segments:
        for provenance, local_doc_ids in segment.list_provenances():
            doc_counts[provenance.source] += int(segment.is_live[local_doc_ids.start : local_doc_ids.stop].sum())
    field_mappings = (
        msgspec.convert(mapping, FieldMapping) for segment in segments for mapping in segment.container.meta["layouts"]
    )
    unexplained_count = count_new_unexplained(reader)
    return Info(
        path=str(reader.directory),
        documents=reader.doc_count,
        deleted=sum(map(len, segments)) - reader.doc_count,
        tokens=sum(segment.live_token_count for segment in segments),
        segments=len(segments),
        bytes=sum(file.size for file in manifest.files),
        themes=get_theme_count(reader),
        phrases=get_fitted_phrase_count(reader),
        changed=manifest.changed,
        unexplained=unexplained_count,
        themes_out_of_date=unexplained_count > 0,
        generation=manifest.generation,
        format_version=FORMAT_VERSION,
        settings=manifest.settings,
        fields=dict(manifest.fields),
        layouts=tuple(dict.fromkeys(field_mappings)),
        sources=tuple(
            SourceInfo(name, state.path, len(state.files), doc_counts[name]) for name, state in catalog.items()
        ),
        skipped=tuple(entry for state in catalog.values() for entries in state.skipped.values() for entry in entries),
        omitted=tuple(Omitted(*item) for state in catalog.values() for item in state.omitted.items()),
        encodings={key: encoding for state in catalog.values() for key, encoding in state.encodings.items()},
        embedding_model=manifest.embedding_model.name if manifest.embedding_model else None,
        embedding_dimension=manifest.embedding_model.dimension if manifest.embedding_model else 0,
        updated=_read_commit_time(reader.directory),
    )
