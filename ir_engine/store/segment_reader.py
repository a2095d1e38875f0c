"""Reading a segment: an immutable batch of documents, minus those deleted since it was written."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np

from ir_engine.analysis.token_stream import TermTable, TokenStream, Vocabulary, hash_joined_strings
from ir_engine.document.batches import Provenance
from ir_engine.document.document import NO_SOURCES, Document
from ir_engine.document.file_metadata import UrlResolver
from ir_engine.document.structure import NO_STRUCTURE
from ir_engine.jit.decorators import kernel
from ir_engine.store.container import ContainerFile
from ir_engine.store.doc_values import DocValues, read_doc_values
from ir_engine.store.file_names import DERIVED_TITLE_LENGTHS, remove_leading_tokens
from ir_engine.store.forward_index import FIRST_FIELD_MARKER, decode_token_stream
from ir_engine.store.manifest import SegmentRef
from ir_engine.store.passages import WHOLE_DOCUMENT
from ir_engine.store.postings import compute_term_stats
from ir_engine.store.stored_fields import STRUCTURE_PREFIX, read_records
from ir_engine.store.term_dictionary import build_hash_directory
from ir_engine.util.arrays import F32, I32, I64, U16, U32, U64, Array, Bools, compute_offsets
from ir_engine.util.cache import OwnerCache
from ir_engine.vectors.quantization import dequantize_vectors

# These cached properties do not depend on deletions, so the next commit's reader inherits them.
_INHERITED_PROPERTIES = frozenset(
    ("vocabulary", "hash_directory", "term_words", "external_id_offsets", "external_id_hashes", "_provenances", "rows")
)


@kernel
def _group_words_by_term(word_term_ids: I32, cursors: U32, word_ids: U32) -> None:
    for word_id in range(len(word_term_ids)):
        if word_term_ids[word_id] >= 0:
            word_ids[cursors[word_term_ids[word_id]]] = word_id
            cursors[word_term_ids[word_id]] += 1


class SegmentReader:
    """One segment with one set of deletions. Pickling sends only its file names, and a worker maps the files itself."""

    def __init__(self, directory: Path, ref: SegmentRef, previous: SegmentReader | None = None) -> None:
        self.directory = directory
        self.ref = ref
        self.cache = OwnerCache()
        self.container: ContainerFile = previous.container if previous else ContainerFile.open(directory, ref.file)
        self.vector_container: ContainerFile | None = None
        if previous and previous.ref.vectors == ref.vectors:
            self.vector_container = previous.vector_container
        elif ref.vectors:
            self.vector_container = ContainerFile.open(directory, ref.vectors)
        self.embedding_container: ContainerFile | None = None
        if previous and previous.ref.embeddings == ref.embeddings:
            self.embedding_container = previous.embedding_container
        elif ref.embeddings:
            self.embedding_container = ContainerFile.open(directory, ref.embeddings)
        if previous:
            vars(self).update({name: vars(previous)[name] for name in _INHERITED_PROPERTIES if name in vars(previous)})
        self.fields: list[str] = self.container.meta["fields"]  # Field n has the marker FIRST_FIELD_MARKER + n.

    def __reduce__(self) -> tuple[Any, ...]:
        return SegmentReader, (self.directory, self.ref)

    def __len__(self) -> int:
        """The number of documents, deleted ones included."""
        return self.ref.documents

    @cached_property
    def is_live(self) -> Bools:
        is_live = np.ones(len(self), np.bool_)
        is_live[self.ref.deleted_doc_ids] = False
        return is_live

    @property
    def live_doc_ids(self) -> I64:
        return np.flatnonzero(self.is_live)

    @cached_property
    def live_token_count(self) -> int:
        deleted_count = self.container["lengths"][self.ref.deleted_doc_ids].sum() if self.ref.deleted else 0
        return int(self.container.meta["tokens"] - deleted_count)

    def read_vocabulary(self) -> Vocabulary:
        """Return the vocabulary without caching it, as `vocabulary` does."""
        words = self.container.read_array("words").tobytes().decode().split("\n")
        surface_forms = self.container.read_json("spellings", dict[int, str])
        return Vocabulary(words, FIRST_FIELD_MARKER + len(self.fields), surface_forms)

    vocabulary = cached_property(read_vocabulary)

    @property
    def terms(self) -> TermTable:
        return TermTable(self.container["term_keys"], self.container["word_terms"])

    @cached_property
    def hash_directory(self) -> U32:
        return build_hash_directory(self.container["term_keys"])

    @cached_property
    def term_words(self) -> tuple[U32, U32]:
        """`offsets, word_ids`: term t has `word_ids[offsets[t]:offsets[t + 1]]`, the most frequent first."""
        word_counts = np.bincount(self.terms.word_term_ids + 1, minlength=len(self.terms.hashes) + 1)[1:]
        offsets = compute_offsets(word_counts).astype(np.uint32)
        word_ids = np.empty(offsets[-1], np.uint32)
        _group_words_by_term(self.terms.word_term_ids, offsets.copy(), word_ids)
        return offsets, word_ids

    @cached_property
    def deleted_term_stats(self) -> U32:
        """A row for each term: its doc_freq and total_term_freq in the deleted documents."""
        return compute_term_stats(self.read_tokens(self.ref.deleted_doc_ids, body=False, words=False), self.terms)

    def read_postings(self, term_hash: int) -> U16:
        """Return the local doc ids of the live documents that contain a term in any field."""
        hashes, offsets = self.container["term_keys"], self.container["term_starts"]
        low, high = hashes.searchsorted(np.uint64(term_hash)), hashes.searchsorted(np.uint64(term_hash), "right")
        local_doc_ids: U16 = self.container["places"][offsets[low] : offsets[high]]
        return local_doc_ids[self.is_live[local_doc_ids]]

    def read_tokens(
        self, local_doc_ids: Array | list[int] | None = None, *, body: bool = True, words: bool = True
    ) -> TokenStream:
        """Return the tokens of these documents, or of all live ones.

        `body` selects the title and the text, without markers and without a title that is only the file name.
        `words=False` leaves the vocabulary empty, which saves reading it when `terms` is enough.
        """
        selected = self.live_doc_ids if local_doc_ids is None else np.array(local_doc_ids, np.int64)
        vocabulary = self.vocabulary if words else Vocabulary([])
        stream, byte_offsets = self.container["stream"], self.container["stream_starts"]
        tokens = decode_token_stream(stream, byte_offsets, selected, body, vocabulary)
        if body and DERIVED_TITLE_LENGTHS in self.container:
            tokens = remove_leading_tokens(tokens, self.container[DERIVED_TITLE_LENGTHS][selected])
        if local_doc_ids is None:
            self.container.release_pages()
        return tokens

    @cached_property
    def external_id_offsets(self) -> U32:
        return np.append(0, np.flatnonzero(self.container["ids"] == 0) + 1).astype(np.uint32)

    @cached_property
    def external_id_hashes(self) -> U64:
        return hash_joined_strings(self.container["ids"].tobytes(), len(self), "\0")

    def read_external_ids(self) -> list[str]:
        """Return every id, those of deleted documents included."""
        return self.container["ids"].tobytes().decode().split("\0")[:-1]

    def read_external_id(self, local_doc_id: int) -> str:
        offsets = self.external_id_offsets
        return self.container["ids"][offsets[local_doc_id] : offsets[local_doc_id + 1] - 1].tobytes().decode()

    def read_records(self, local_doc_ids: list[int]) -> list[bytes]:
        """Return the records as JSON."""
        return read_records(self.container, local_doc_ids)

    def read_structures(self, local_doc_ids: list[int]) -> list[bytes]:
        """Return each document's blocks as JSON."""
        if STRUCTURE_PREFIX + "records" not in self.container:
            return [NO_STRUCTURE] * len(local_doc_ids)
        return read_records(self.container, local_doc_ids, STRUCTURE_PREFIX)

    def read_documents(self, local_doc_ids: list[int], url_resolver: UrlResolver = NO_SOURCES) -> list[Document]:
        """Return these documents. Ascending ids are fastest."""
        stored = zip(local_doc_ids, self.read_records(local_doc_ids), self.read_structures(local_doc_ids), strict=True)
        return [self.decode_document(id, record, structure, url_resolver) for id, record, structure in stored]

    def decode_document(self, local_doc_id: int, record: bytes, structure: bytes, resolver: UrlResolver) -> Document:
        provenance, row = self.get_provenance(local_doc_id), int(self.rows[local_doc_id])
        return Document.from_stored(self.read_external_id(local_doc_id), record, provenance, row, structure, resolver)

    @cached_property
    def passage_offsets(self) -> U32:
        """Document d has the passage ids from [d] to [d + 1]. A short document has none."""
        has_passages = "passage_offsets" in self.container
        return self.container["passage_offsets"] if has_passages else np.zeros(len(self) + 1, np.uint32)

    @property
    def passage_count(self) -> int:
        return int(self.passage_offsets[-1])

    @property
    def name_count(self) -> int:
        return len(self.container["name_docs"]) if "name_docs" in self.container else 0

    def get_passage_ids(self, local_doc_id: int) -> range:
        return range(*self.passage_offsets[local_doc_id : local_doc_id + 2].tolist())

    @cached_property
    def live_unit_count(self) -> int:
        """The number of passages of the live documents, where a short document counts as one."""
        return int(np.maximum(np.diff(self.passage_offsets), 1)[self.is_live].sum())

    @cached_property
    def _provenances(self) -> tuple[list[Provenance], list[int]]:
        """Each provenance, and the offsets of their local doc ids."""
        runs = self.container.read_json("origins", list[tuple[Provenance, int]])
        return [provenance for provenance, _ in runs], compute_offsets([count for _, count in runs]).tolist()

    def list_provenances(self) -> list[tuple[Provenance, range]]:
        """Return each provenance with its local doc ids."""
        provenances, offsets = self._provenances
        return list(zip(provenances, starmap(range, pairwise(offsets)), strict=True))

    def get_provenance(self, local_doc_id: int) -> Provenance:
        provenances, offsets = self._provenances
        return provenances[bisect_right(offsets, local_doc_id) - 1]

    @cached_property
    def rows(self) -> I64:
        """The row, line or page of its file on which each document starts."""
        return np.cumsum(self.container.read_array("row_steps"), dtype=np.int64)

    def get_doc_values(self, field: str) -> DocValues | None:
        """Return a field's values, those of deleted documents included."""
        return read_doc_values(self.container, self.fields.index(field)) if field in self.fields else None

    @property
    def signatures(self) -> Array | None:
        """Each document's MinHash signature, or None in a keyword-only index."""
        return self.container["signatures"] if "signatures" in self.container else None  # noqa: SIM401

    def list_vector_doc_ids(self) -> I64:
        """Return the local doc id of each vector id."""
        return np.append(np.arange(len(self)), np.arange(len(self)).repeat(np.diff(self.passage_offsets)))

    def get_vector_ids(self, local_doc_id: int, passage_ids: Array | Sequence[int]) -> I64:
        """Return the vector id of each of a document's `passage_ids`, which may include WHOLE_DOCUMENT."""
        ids = np.asarray(passage_ids, np.int64)
        return np.where(ids == WHOLE_DOCUMENT, local_doc_id, len(self) + ids)

    def read_vectors(self, vector_ids: Array, container: ContainerFile | None = None) -> F32:
        """Return theme vectors, whose norm, from 0 to 1, is their confidence, or else the vectors of `container`.

        A document's vector id is its local doc id, and a passage's is `len(self)` plus its passage id.
        """
        container = container or self.vector_container
        assert container
        rows = container["place_rows"][vector_ids]
        return dequantize_vectors(container["vectors"][rows], container["scales"][rows])
