"""Verifying an index: every checksum, and then the structure of each segment, which a faulty writer could break."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import zstandard

from ir_engine.store.container import ContainerFile, make_damage_error
from ir_engine.store.doc_values import read_doc_values
from ir_engine.store.forward_index import STREAM_PADDING
from ir_engine.store.manifest import MANIFEST_FILE
from ir_engine.store.passage_writer import count_unit_freqs
from ir_engine.store.passages import (
    BLOCKS_PREFIX,
    RECORD_END,
    RECORD_START,
    STREAM_START,
    TEXT_END,
    TEXT_START,
    WHOLE_DOCUMENT,
)
from ir_engine.store.postings import build_postings
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.stored_fields import read_records
from ir_engine.store.unit_postings import NAME_PREFIX, PASSAGE_PREFIX, UNIT_SECTIONS, UNIT_SHIFT
from ir_engine.util.arrays import Array

# A description, and whether it holds. They are evaluated lazily, so each may rely on those before it.
_Invariants = Iterator[tuple[str, object]]


@dataclass(frozen=True)
class CheckReport:
    """What `Index.check` verified.

    Attributes:
        files: The number of files, the manifest included.
        bytes: The size of the data files.
        documents: The number of live documents.
    """

    files: int
    bytes: int
    documents: int


def check_index(directory: Path) -> CheckReport:
    """Read every byte of the latest commit afresh. Raises DamagedIndexError at the first violation."""
    reader = IndexReader.open(directory)
    containers = [reader.model_file, reader.cluster_file, reader.centroid_file]
    for segment in reader.segments:
        containers += [segment.container, segment.vector_container, segment.embedding_container]
    for container in filter(None, containers):
        container.verify_checksums()
    for segment in reader.segments:
        try:
            invariants = chain(_list_invariants(segment), _list_embedding_invariants(reader, segment))
            violation = next((description for description, holds in invariants if not holds), None)
        except (KeyError, IndexError, ValueError, zstandard.ZstdError) as error:
            violation = f"every section is present and readable ({error})"
        if violation:
            raise make_damage_error(segment.container.path, f"violates the invariant that {violation}")
        segment.container.release_pages()
    if len(set(reader.read_external_ids(reader.list_doc_ids()))) != reader.doc_count:
        raise make_damage_error(directory / MANIFEST_FILE, "lists two live documents with the same id")
    files = reader.manifest.files
    return CheckReport(len(files) + 1, sum(file.size for file in files), reader.doc_count)


def _is_ascending(values: Array, limit: int) -> bool:
    """Return whether `values` are strictly ascending and below `limit`."""
    return bool((values[1:] > values[:-1]).all() and (values[-1:] < limit).all())


def _is_offset_array(offsets: Array, count: int, start: int, end: int) -> bool:
    """Return whether `offsets` divide the range from `start` to `end` into `count` parts."""
    return (
        len(offsets) == count + 1
        and (offsets[0], offsets[-1]) == (start, end)
        and bool((offsets[1:] >= offsets[:-1]).all())
    )


def _list_invariants(segment: SegmentReader) -> _Invariants:
    container, doc_count = segment.container, len(segment)
    yield "deleted doc ids are ascending and in range", _is_ascending(segment.ref.deleted_doc_ids, doc_count)
    yield "each document has an id", len(segment.read_external_ids()) == doc_count
    yield "each document has a provenance", segment.list_provenances()[-1][1].stop == len(segment.rows) == doc_count
    yield "each document has a record", all(segment.read_records(list(range(doc_count))))
    yield "each document has a signature", segment.signatures is None or len(segment.signatures) == doc_count
    yield from _list_posting_invariants(segment)
    yield from _list_unit_invariants(segment)
    for field_index, field in enumerate(segment.fields):
        values = read_doc_values(container, field_index)
        doc_ids = values.local_doc_ids
        is_sorted = (doc_ids[1:] >= doc_ids[:-1]).all() and doc_ids[-1] < doc_count
        yield f"the doc ids of field {field!r} are sorted and in range", is_sorted
        yield (
            f"each entry of field {field!r} has a value",
            len(values.ordinals) == len(values.local_doc_ids)
            and values.ordinals.max() < len(values.values) == len(values.numbers) == len(values.dates),
        )
    if segment.vector_container:
        yield from _list_vector_invariants(segment, segment.vector_container, "vector")


def _list_vector_invariants(segment: SegmentReader, vectors: ContainerFile, kind: str) -> _Invariants:
    owners = segment.list_vector_doc_ids()
    vector_count = len(owners)
    yield f"each document and passage has its {kind}", len(vectors["vectors"]) == len(vectors["scales"]) == vector_count
    yield (
        f"{kind} rows are a permutation of the documents and passages",
        np.array_equal(np.sort(vectors["place_rows"]), np.arange(vector_count))
        and np.array_equal(vectors["row_places"][vectors["place_rows"]], owners),
    )
    yield (
        f"IVF cells cover the {kind}s",
        _is_offset_array(vectors["list_starts"], len(vectors["list_starts"]) - 1, 0, vector_count),
    )


def _list_embedding_invariants(reader: IndexReader, segment: SegmentReader) -> _Invariants:
    model, centroid_file, vectors = reader.manifest.embedding_model, reader.centroid_file, segment.embedding_container
    yield "all segments have embeddings, or none", (model is None) == (centroid_file is None) == (vectors is None)
    if model and centroid_file and vectors:
        yield from _list_vector_invariants(segment, vectors, "embedding")
        centroids = centroid_file["centroids"]
        yield "each embedding has a text hash", len(vectors["text_hashes"]) == len(vectors["vectors"])
        yield "each IVF cell has a centroid", len(vectors["list_starts"]) == len(centroids) + 1
        yield (
            "embeddings have the dimension of their model",
            vectors["vectors"].shape[1] == centroids.shape[1] == model.dimension,
        )


def _list_posting_invariants(segment: SegmentReader) -> _Invariants:
    """Invert the forward index again. Kernels check no bounds, so their input is verified first."""
    container, terms = segment.container, segment.terms
    stream_end = len(container["stream"]) - STREAM_PADDING
    yield (
        "token offsets cover the forward index",
        _is_offset_array(container["stream_starts"], len(segment), 1, stream_end),
    )
    yield "term hashes are ascending", (terms.hashes[1:] > terms.hashes[:-1]).all()
    yield (
        "each word has a term",
        terms.word_term_ids.max() < len(terms.hashes)
        and len(terms.word_term_ids) == len(segment.read_vocabulary().words),
    )
    tokens = segment.read_tokens(np.arange(len(segment)), body=False, words=False)
    yield "each token is a word of the vocabulary", tokens.codes.max() >> 1 < len(terms.word_term_ids)
    for name, expected in build_postings(tokens, terms).items():
        yield f"section {name!r} agrees with the forward index", np.array_equal(container.read_array(name), expected)
    yield "the token count is the sum of the document lengths", container.meta["tokens"] == container["lengths"].sum()


def _list_unit_invariants(segment: SegmentReader) -> _Invariants:
    container, term_count = segment.container, len(segment.terms.hashes)
    for prefix in (PASSAGE_PREFIX, NAME_PREFIX):
        if prefix + "docs" in container:
            offsets, docs, lengths, term_starts, postings = (container[prefix + name] for name in UNIT_SECTIONS)
            yield f"{prefix}offsets cover the units", _is_offset_array(offsets, len(segment), 0, len(lengths))
            yield f"{prefix}docs agree", np.array_equal(docs, np.arange(len(segment)).repeat(np.diff(offsets)))
            yield f"{prefix}term_starts cover the postings", _is_offset_array(term_starts, term_count, 0, len(postings))
            yield f"{prefix}postings are in range", postings.max(initial=0) >> UNIT_SHIFT < len(docs)
            is_ascending = np.concatenate([[True], np.diff((postings >> UNIT_SHIFT).view(np.int32)) > 0, [True]])
            is_ascending[term_starts] = True
            yield f"{prefix}postings are ascending within a term", is_ascending.all()
    if segment.passage_count:
        yield from _list_passage_invariants(segment)
    if "name_docs" in container:
        docs, passage_ids = container["name_docs"], container["name_passages"]
        firsts, ends = segment.passage_offsets[:-1][docs], segment.passage_offsets[1:][docs]
        is_valid = np.where(
            firsts < ends, (firsts <= passage_ids) & (passage_ids < ends), passage_ids == WHOLE_DOCUMENT
        )
        yield "each name is in a passage of its document", is_valid.all()
        yield "each name has a kind", len(container["name_kinds"]) == len(docs) and container["name_kinds"].max() <= 1


def _list_passage_invariants(segment: SegmentReader) -> _Invariants:
    container = segment.container
    bounds, docs = container["passage_bounds"], container["passage_docs"]
    owners = container["stream_starts"].searchsorted(bounds[:, STREAM_START], "right") - 1
    yield "each passage starts within its document", np.array_equal(owners, docs)
    is_continued = docs[1:] == docs[:-1]
    text_starts = np.append(0, bounds[:-1, TEXT_END] * is_continued)
    yield (
        "passages tile the text",
        np.array_equal(bounds[:, TEXT_START], text_starts) and (text_starts < bounds[:, TEXT_END]).all(),
    )
    yield "passages tile the record", (bounds[1:, RECORD_START] == bounds[:-1, RECORD_END])[is_continued].all()
    # Every byte of the forward index but the last of a token has its high bit set.
    token_ends = np.flatnonzero(container["stream"] < 0x80)
    stream_ends = np.minimum(
        np.append(bounds[1:, STREAM_START], len(container["stream"])), container["stream_starts"][1:][docs]
    )
    lengths = token_ends.searchsorted(stream_ends) - token_ends.searchsorted(bounds[:, STREAM_START])
    yield "passage_lengths agree with the forward index", np.array_equal(container["passage_lengths"], lengths)
    unit_freqs = count_unit_freqs(container, np.diff(container["term_starts"]))
    yield "passage_freqs agree with the postings", np.array_equal(container["passage_freqs"], unit_freqs)
    if BLOCKS_PREFIX + "records" in container:
        yield "each passage has its blocks", all(read_records(container, list(range(len(docs))), BLOCKS_PREFIX))
