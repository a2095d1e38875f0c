"""Writing batches of records as one segment file."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.token_stream import TokenStream, hash_joined_strings
from ir_engine.analysis.tokenizer import tokenize_documents, tokenize_fields
from ir_engine.document.batches import RecordBatch
from ir_engine.document.field_mapping import FieldMapping
from ir_engine.document.file_metadata import FILE_FIELD, FILE_TITLE_FIELD, derive_fields, derive_title, split_extension
from ir_engine.document.splitting import SplitRecords, split_records
from ir_engine.document.structure import NO_STRUCTURE
from ir_engine.store.container import encode_json_section, write_container
from ir_engine.store.doc_values import DocValues, build_doc_value_sections, build_doc_values
from ir_engine.store.file_names import DERIVED_TITLE_LENGTHS, build_name_sections, remove_leading_tokens
from ir_engine.store.forward_index import (
    FIRST_FIELD_MARKER,
    TEXT_MARKER,
    TITLE_MARKER,
    decode_token_stream,
    encode_token_stream,
)
from ir_engine.store.manifest import SegmentRef
from ir_engine.store.passage_writer import PassageWriter
from ir_engine.store.postings import build_postings
from ir_engine.store.stored_fields import STRUCTURE_PREFIX, compress_records
from ir_engine.util import filesystem
from ir_engine.util.arrays import U64, Array, Bools

# These sections are read whole or not at all, and compress well.
_COMPRESSED_SECTIONS = (
    "accented_words",
    "compounds",
    "ids",
    "words",
    "spellings",
    "origins",
    "row_steps",
    "term_counts",
    "lengths",
    "passage_offsets",
    "passage_freqs",
    "name_offsets",
    "name_term_starts",
)

type _IndexedTexts = dict[str, dict[int, str]]  # By field and local doc id: the text to index instead of the value.


@dataclass(frozen=True)
class WrittenSegment:
    ref: SegmentRef
    external_id_hashes: U64  # The hash of each external id.
    field_types: dict[str, str]  # The type that each field's values suggest.
    mappings: list[FieldMapping]


def _split_batches(batches: list[RecordBatch]) -> SplitRecords:
    titles: list[str] = []
    texts: list[str] = []
    fields: dict[str, list[Any]] = {}
    mappings: dict[FieldMapping, None] = {}
    for batch in batches:
        split = split_records(batch.records, batch.provenance.columns)
        for name, values in split.fields.items():
            column = fields.setdefault(name, [])
            column += [None] * (len(titles) - len(column)) + values
        titles += split.titles
        texts += split.texts
        mappings |= dict.fromkeys(split.mappings)
    return SplitRecords(titles, texts, fields, list(mappings))


def _add_file_metadata(batches: list[RecordBatch], records: SplitRecords) -> tuple[Bools, _IndexedTexts]:
    """Add the derived titles and fields to `records`. Return which titles are derived, and the texts to index.

    Only the file's title is indexed, and its path without the extension: otherwise "md" would match every such file.
    """
    doc_count, start = len(records.titles), 0
    has_derived_title = np.zeros(doc_count, np.bool_)
    indexed_texts: _IndexedTexts = {}
    for batch in batches:
        if file_fields := derive_fields(batch.provenance):
            for name, value in file_fields.items():
                column, texts = records.fields.setdefault(name, []), indexed_texts.setdefault(name, {})
                column += [None] * (doc_count - len(column))
                text = split_extension(value)[0] if name == FILE_FIELD else value if name == FILE_TITLE_FIELD else ""
                for local_doc_id, record in enumerate(batch.records, start):
                    if name not in record:
                        column[local_doc_id], texts[local_doc_id] = value, text
            for local_doc_id in range(start, start + len(batch.rows)):
                if not records.titles[local_doc_id]:
                    records.titles[local_doc_id] = derive_title(batch.provenance)
                    has_derived_title[local_doc_id] = True
        start += len(batch.rows)
    return has_derived_title, indexed_texts


def _tokenize_records(records: SplitRecords, indexed_texts: _IndexedTexts) -> tuple[TokenStream, dict[str, DocValues]]:
    """Return each document's tokens (fields, title and text, each after its marker) and each field's doc values."""
    doc_values: dict[str, DocValues] = {}
    columns: list[tuple[int, Array, list[str]]] = []  # The marker, local doc ids and strings of each field.
    for name, values in records.fields.items():
        field_values, local_doc_ids, strings = build_doc_values(values)
        if overrides := indexed_texts.get(name):
            entries = [entry for entry in zip(local_doc_ids, strings, strict=True) if entry[0] not in overrides]
            entries += [entry for entry in overrides.items() if entry[1]]
            local_doc_ids, strings = [entry[0] for entry in entries], [entry[1] for entry in entries]
        if len(field_values.local_doc_ids):
            columns.append((FIRST_FIELD_MARKER + len(doc_values), np.array(local_doc_ids, np.int64), strings))
            doc_values[name] = field_values
    every_doc_id = np.arange(len(records.titles))
    columns += [(TITLE_MARKER, every_doc_id, records.titles), (TEXT_MARKER, every_doc_id, records.texts)]
    tokens = tokenize_fields(
        list(chain.from_iterable(strings for _, _, strings in columns)),
        np.concatenate([local_doc_ids for _, local_doc_ids, _ in columns]),
        np.concatenate([np.full(len(local_doc_ids), marker) for marker, local_doc_ids, _ in columns]),
        len(every_doc_id),
        FIRST_FIELD_MARKER + len(doc_values),
    )
    return tokens, doc_values


def write_segment(
    directory: Path,
    batches: list[RecordBatch],
    analyzer: Analyzer,
    compute_signatures: Callable[[TokenStream], Array] | None,
) -> WrittenSegment:
    """Write and sync a segment of fewer than `SEGMENT_CAPACITY` documents."""
    records = _split_batches(batches)
    has_derived_title, indexed_texts = _add_file_metadata(batches, records)
    tokens, doc_values = _tokenize_records(records, indexed_texts)
    terms = analyzer.build_term_table(tokens.vocabulary)
    external_ids = ("\0".join(chain.from_iterable(batch.external_ids for batch in batches)) + "\0").encode()
    rows = np.fromiter(chain.from_iterable(batch.rows for batch in batches), np.int64, len(tokens))
    encoded_records = list(chain.from_iterable(batch.encoded_records for batch in batches))
    passages, postings = PassageWriter(batches, records.texts, tokens), build_postings(tokens, terms)
    stream, byte_offsets, passage_offsets = encode_token_stream(tokens, passages.positions)
    sections = {
        **postings,
        **passages.build_sections(analyzer, terms, np.diff(postings["term_starts"]), passage_offsets),
        **compress_records(encoded_records),
        **build_name_sections(batches, tokens, has_derived_title),
        "stream": stream,
        "stream_starts": byte_offsets,
        "word_terms": terms.word_term_ids,
        "words": np.frombuffer("\n".join(tokens.vocabulary.words).encode(), np.uint8),
        "spellings": encode_json_section(tokens.vocabulary.surface_forms),
        "accented_words": np.frombuffer("\n".join(analyzer.list_accented_words(tokens.vocabulary)).encode(), np.uint8),
        "compounds": np.frombuffer("\n".join(tokens.compounds).encode(), np.uint8),
        "compound_docs": tokens.compound_doc_indexes.astype(np.uint32),
        "ids": np.frombuffer(external_ids, np.uint8),
        "origins": encode_json_section([(batch.provenance, len(batch.external_ids)) for batch in batches]),
        "row_steps": np.diff(rows, prepend=0),
    }
    if any(structure != NO_STRUCTURE for batch in batches for structure in batch.structures):
        structures = chain.from_iterable(batch.structures or [NO_STRUCTURE] * len(batch.rows) for batch in batches)
        sections |= compress_records(list(structures), STRUCTURE_PREFIX)
    if compute_signatures:
        body_tokens = decode_token_stream(stream, byte_offsets, np.arange(len(tokens)), True, tokens.vocabulary)
        if DERIVED_TITLE_LENGTHS in sections:
            body_tokens = remove_leading_tokens(body_tokens, sections[DERIVED_TITLE_LENGTHS])
        sections["signatures"] = compute_signatures(body_tokens)
        if doc_indexes := tokens.compound_doc_indexes.tolist():  # Duplicates ignore case, so compounds stay whole.
            titles = ["" if has_derived_title[index] else records.titles[index] for index in doc_indexes]
            texts = [records.texts[index] for index in doc_indexes]
            sections["signatures"][doc_indexes] = compute_signatures(
                tokenize_documents(titles, texts, split_compounds=False)
            )
    field_sections: dict[str, Array] = {}
    for field_index, field_values in enumerate(doc_values.values()):
        field_sections |= build_doc_value_sections(field_index, field_values)
    meta = {
        "fields": list(doc_values),
        "tokens": int(sections["lengths"].sum()),
        "record_bytes": sum(map(len, encoded_records)),
        "layouts": records.mappings,
    }
    compressed = {*_COMPRESSED_SECTIONS, *field_sections}
    file = write_container(directory, "segment", meta, sections | field_sections, compressed)
    filesystem.sync_path(directory / file.name)
    field_types = {name: field_values.infer_type() for name, field_values in doc_values.items()}
    id_hashes = hash_joined_strings(external_ids, len(tokens), "\0")
    return WrittenSegment(SegmentRef(file, len(tokens)), id_hashes, field_types, records.mappings)
