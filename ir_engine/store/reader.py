"""One commit of an index, open for reading. It is immutable, so any number of threads can share it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.token_stream import hash_strings
from ir_engine.document.document import Document
from ir_engine.document.file_metadata import UrlResolver
from ir_engine.errors import NotFoundError, StoreError
from ir_engine.store import address_table
from ir_engine.store.container import ContainerFile, FileRef, make_damage_error
from ir_engine.store.doc_ids import BITSET_WORDS, SEGMENT_CAPACITY, get_local_doc_id, get_segment_index, make_doc_id
from ir_engine.store.external_ids import read_external_ids
from ir_engine.store.file_names import NAME_HASHES
from ir_engine.store.manifest import Catalog, Manifest, read_manifest
from ir_engine.store.passages import Excerpt, read_excerpt
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.unit_postings import NAME_PREFIX, PASSAGE_PREFIX, UNIT_SECTIONS
from ir_engine.util.arrays import F32, I64, U64, Array, Bools
from ir_engine.util.cache import OwnerCache

NO_FILTER = np.zeros((0, BITSET_WORDS), np.uint64)  # A bitset with no rows contains every document.

_AddressRow = dict[int, Array | int]


class IndexReader:
    def __init__(
        self,
        directory: Path,
        manifest: Manifest,
        read_catalog: Callable[[], Catalog] = dict,
        commit_checksum: int = 0,
        earlier: IndexReader | None = None,
    ) -> None:
        """Map every file now, since a later commit may delete it. Files that `earlier` has open are shared."""
        self.directory = directory
        self.manifest = manifest
        self.settings = manifest.settings
        self.fields = manifest.fields
        self.read_catalog = read_catalog
        self.commit_checksum = commit_checksum
        self.cache = OwnerCache()
        open_segments = {segment.ref.file: segment for segment in earlier.segments} if earlier else {}
        self.segments: list[SegmentReader] = []
        for ref in manifest.segments:
            segment = open_segments.get(ref.file)
            self.segments.append(segment if segment and segment.ref == ref else SegmentReader(directory, ref, segment))
        open_files = earlier._model_files if earlier else {}
        self._model_files: dict[FileRef | None, ContainerFile] = {
            file: open_files[file] if file in open_files else ContainerFile.open(directory, file)
            for file in (manifest.model, manifest.clusters, manifest.embedding_centroids)
            if file
        }
        self.model_file = self._model_files.get(manifest.model)
        self.cluster_file = self._model_files.get(manifest.clusters)
        self.centroid_file = self._model_files.get(manifest.embedding_centroids)  # Of the embeddings.
        # The encoder that the caller supplied, in place of the one that the manifest names.
        self.embedding_model: Any = None
        if earlier and (model := manifest.embedding_model):  # A rebuild may have named another model.
            is_inherited = model.probe or model == earlier.manifest.embedding_model
            self.embedding_model = earlier.embedding_model if is_inherited else None
        self.doc_count = sum(ref.live_count for ref in manifest.segments)
        self._address_table = np.zeros((len(self.segments), address_table.COLUMN_COUNT), np.int64)
        self._address_table[:, address_table.DOC_COUNT] = [ref.documents for ref in manifest.segments]
        self._addressed_arrays: list[Array] = []  # These references keep the addresses valid.

    @classmethod
    def open(cls, directory: Path, earlier: IndexReader | None = None) -> IndexReader:
        """Return a reader of the latest commit: `earlier` itself, if that is still the latest."""
        while True:
            manifest, read_catalog, commit_checksum = read_manifest(directory)
            if earlier and earlier.commit_checksum == commit_checksum:
                return earlier
            try:
                return cls(directory, manifest, read_catalog, commit_checksum, earlier)
            except FileNotFoundError as error:
                if read_manifest(directory)[2] == commit_checksum:  # Otherwise a newer commit deleted it: retry.
                    raise make_damage_error(Path(error.filename), "is missing") from None
            except OSError as error:
                raise StoreError(f"The index {directory} cannot be read: {error.strerror}.") from None

    @cached_property
    def analyzer(self) -> Analyzer:
        return Analyzer(self.settings.language, self.manifest.function_words)

    @cached_property
    def average_doc_length(self) -> float:
        return max(1, sum(segment.live_token_count for segment in self.segments)) / max(1, self.doc_count)

    @cached_property
    def unit_count(self) -> int:
        """The number of passages of the live documents, where a short document counts as one."""
        return sum(segment.live_unit_count for segment in self.segments)

    @cached_property
    def average_unit_length(self) -> float:
        return self.average_doc_length * max(1, self.doc_count) / max(1, self.unit_count)

    @cached_property
    def has_file_metadata(self) -> bool:
        """Whether any segment has documents with fields that are derived from their file."""
        return any(NAME_HASHES in segment.container for segment in self.segments)

    @cached_property
    def _url_resolver(self) -> UrlResolver:
        read_catalog = self.read_catalog  # A closure over `self` would keep the files mapped while a document exists.
        return UrlResolver(
            self.settings.reading.get("base_url"),
            lambda: {name: source.path for name, source in read_catalog().items()},
        )

    def make_bitset(self, flags_by_segment: Iterable[Bools]) -> U64:
        """Return a bitset of documents from one array of flags for each segment."""
        flags = np.zeros((len(self.segments), SEGMENT_CAPACITY), np.bool_)
        for row, segment_flags in zip(flags, flags_by_segment, strict=True):
            row[: len(segment_flags)] = segment_flags
        return np.packbits(flags, axis=1, bitorder="little").view(np.uint64)

    def make_bitset_of(self, doc_ids: I64) -> U64:
        flags = np.zeros((len(self.segments), SEGMENT_CAPACITY), np.bool_)
        flags.reshape(-1)[doc_ids] = True
        return self.make_bitset(flags)

    @cached_property
    def live_docs(self) -> U64:
        """The bitset of live documents."""
        return self.make_bitset(segment.is_live for segment in self.segments)

    @cached_property
    def default_filter(self) -> U64:
        """The filter of a query that has none: `live_docs`, or the faster NO_FILTER if nothing is deleted."""
        return self.live_docs if any(ref.deleted for ref in self.manifest.segments) else NO_FILTER

    def list_doc_ids(self, bitset: U64 | None = None) -> I64:
        """Return the ascending doc ids in `bitset`, or those of all live documents."""
        bits = np.unpackbits((self.live_docs if bitset is None else bitset).view(np.uint8), bitorder="little")
        return np.flatnonzero(bits.view(np.bool_))

    def group_by_segment(self, doc_ids: Array | list[int]) -> Iterator[tuple[SegmentReader, I64, I64]]:
        """Yield each segment that has some of `doc_ids`, their ascending local doc ids, and their indexes."""
        order = np.argsort(doc_ids, kind="stable")
        sorted_doc_ids = np.asarray(doc_ids, np.int64)[order]
        offsets = sorted_doc_ids.searchsorted(make_doc_id(np.arange(len(self.segments) + 1), 0)).tolist()
        for segment, (start, end) in zip(self.segments, pairwise(offsets), strict=True):
            if start < end:
                yield segment, get_local_doc_id(sorted_doc_ids[start:end]), order[start:end]

    def locate_doc(self, doc_id: int) -> tuple[SegmentReader, int]:
        """Return a document's segment and local doc id."""
        return self.segments[get_segment_index(doc_id)], int(get_local_doc_id(doc_id))

    @cached_property
    def _external_id_index(self) -> tuple[U64, I64]:
        """The ascending hashes of the live external ids, and the doc id of each."""
        segment_hashes = (segment.external_id_hashes[segment.is_live] for segment in self.segments)
        hashes = np.concatenate([np.empty(0, np.uint64), *segment_hashes])
        order = np.argsort(hashes)
        return hashes[order], self.list_doc_ids()[order]

    def find_doc_id(self, external_id: str) -> int:
        hashes, doc_ids = self._external_id_index
        id_hash = hash_strings([external_id.encode("utf-8", "replace").decode().partition("\0")[0]], "\0")[0]
        for doc_id in doc_ids[hashes.searchsorted(id_hash) : hashes.searchsorted(id_hash, "right")].tolist():
            if self.read_external_ids([doc_id]) == [external_id]:
                return int(doc_id)
        raise NotFoundError(f"The index has no document with the id {external_id!r}.")

    def read_external_ids(self, doc_ids: Array | list[int]) -> list[str]:
        return read_external_ids(self.keyword_addresses, np.array(doc_ids, np.int64))

    def read_document(self, doc_id: int) -> Document:
        segment, local_doc_id = self.locate_doc(doc_id)
        return segment.read_documents([local_doc_id], self._url_resolver)[0]

    def read_excerpt(self, doc_id: int, passage_id: int) -> Excerpt:
        return read_excerpt(*self.locate_doc(doc_id), passage_id, self._url_resolver)

    def read_documents(self, doc_ids: Array | list[int]) -> list[Document]:
        """Return many documents, decompressing each block of records once."""
        documents: dict[int, Document] = {}
        for segment, local_doc_ids, indexes in self.group_by_segment(doc_ids):
            segment_documents = segment.read_documents(local_doc_ids.tolist(), self._url_resolver)
            documents.update(zip(indexes.tolist(), segment_documents, strict=True))
        return [documents[index] for index in range(len(documents))]

    def read_vectors(self, doc_ids: Array | list[int]) -> F32:
        """Return the theme vectors of these documents. A vector's norm, from 0 to 1, is its confidence."""
        dimension = self.segments[0].read_vectors(np.empty(0, np.int64)).shape[1]
        vectors = np.empty((len(doc_ids), dimension), np.float32)
        for segment, local_doc_ids, indexes in self.group_by_segment(doc_ids):
            vectors[indexes] = segment.read_vectors(local_doc_ids)
        return vectors

    def _fill_address_table(
        self, list_addresses: Callable[[SegmentReader], _AddressRow], table: I64 | None = None
    ) -> I64:
        table = self._address_table if table is None else table
        for segment_index, segment in enumerate(self.segments):
            for column, value in list_addresses(segment).items():
                if isinstance(value, np.ndarray):
                    self._addressed_arrays.append(value)
                    value = value.ctypes.data
                table[segment_index, column] = value
        return table

    @cached_property
    def keyword_addresses(self) -> I64:
        """The address table, with the columns for postings and external ids filled."""
        return self._fill_address_table(_list_keyword_addresses)

    @cached_property
    def stream_addresses(self) -> I64:
        """The same table, with the columns of the forward index, the passages and the names filled too."""
        return self._fill_address_table(
            lambda segment: _list_keyword_addresses(segment) | _list_stream_addresses(segment)
        )

    @cached_property
    def vector_addresses(self) -> I64:
        """The same table, with the columns for postings, external ids and theme vectors filled."""
        return self._fill_address_table(
            lambda segment: _list_keyword_addresses(segment) | _list_vector_addresses(segment, segment.vector_container)
        )

    @cached_property
    def embedding_addresses(self) -> I64:
        """A copy of `stream_addresses`, in which the columns for vectors point to the embeddings."""
        return self._fill_address_table(
            lambda segment: _list_vector_addresses(segment, segment.embedding_container), self.stream_addresses.copy()
        )


def _list_keyword_addresses(segment: SegmentReader) -> _AddressRow:
    container = segment.container
    return {
        address_table.BUCKET_COUNT: len(segment.hash_directory) - 1,
        address_table.HASH_DIRECTORY: segment.hash_directory,
        address_table.TERM_HASHES: container["term_keys"],
        address_table.POSTING_OFFSETS: container["term_starts"],
        address_table.TOTAL_TERM_FREQS: container["term_counts"],
        address_table.DELETED_TERM_STATS: segment.deleted_term_stats if segment.ref.deleted else 0,
        address_table.POSTING_DOC_IDS: container["places"],
        address_table.POSTING_TERM_FREQS: container["frequencies"],
        address_table.OVERFLOW_COUNT: len(container["overflow"]),
        address_table.OVERFLOW: container["overflow"],
        address_table.DOC_LENGTHS: container["lengths"],
        address_table.EXTERNAL_IDS: container["ids"],
        address_table.EXTERNAL_ID_OFFSETS: segment.external_id_offsets,
    }


def _list_unit_addresses(segment: SegmentReader, first_column: int, prefix: str, *extra_sections: str) -> _AddressRow:
    names = [prefix + name for name in (*UNIT_SECTIONS, *extra_sections)] * (prefix + "docs" in segment.container)
    return {column: segment.container[name] for column, name in enumerate(names, first_column)}


def _list_stream_addresses(segment: SegmentReader) -> _AddressRow:
    return {
        **_list_unit_addresses(segment, address_table.PASSAGE_OFFSETS, PASSAGE_PREFIX, "bounds", "freqs"),
        **_list_unit_addresses(segment, address_table.NAME_OFFSETS, NAME_PREFIX, "passages", "kinds"),
        address_table.TOKEN_BYTES: segment.container["stream"],
        address_table.TOKEN_OFFSETS: segment.container["stream_starts"],
        address_table.WORD_TERMS: segment.container["word_terms"],
        address_table.TERM_WORD_OFFSETS: segment.term_words[0],
        address_table.TERM_WORDS: segment.term_words[1],
    }


def _list_vector_addresses(segment: SegmentReader, container: ContainerFile | None) -> _AddressRow:
    assert container
    return {
        address_table.PASSAGE_OFFSETS: segment.passage_offsets if segment.passage_count else 0,
        address_table.VECTORS: container["vectors"],
        address_table.VECTOR_SCALES: container["scales"],
        address_table.ROW_DOC_IDS: container["row_places"],
        address_table.VECTOR_ROWS: container["place_rows"],
        address_table.CELL_OFFSETS: container["list_starts"],
    }
