"""The model file: the phrases and the LSA theme space of the last fit. Only this module knows its layout.

    meta      themes, phrases and unexplained: counts at fit time. Without themes, unexplained is absent.
    phrases   JSON: the collocations, best first
    others    the theme space, if there is one; see `encode_theme_sections`

A column of the term-document matrix is a stem or a phrase. Columns are ordered by term hash.
"""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ir_engine.analysis.data_filter import remove_data
from ir_engine.errors import UsageError
from ir_engine.lsa.tfidf import SparseRows, TfidfVectorizer
from ir_engine.store.container import ContainerFile, FileRef, encode_json_section, write_container
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.vocabulary import get_word_shapes
from ir_engine.terms.phrase import Phrase
from ir_engine.util import filesystem
from ir_engine.util.arrays import F32, I64, U32, U64, Array, compute_offsets
from ir_engine.util.cache import cached_on_owner

if TYPE_CHECKING:
    from ir_engine.lsa.live_terms import LiveTerms

ThemeSections = dict[str, Array]  # Empty for a model without themes.


class LsaModel:
    """The theme space of a model file. Each section is read and verified on first use.

    Attributes:
        theme_count: The dimension of the space.
        vectorizer: Maps a text to its tf-idf row.
    """

    def __init__(self, model_file: ContainerFile) -> None:
        self._file = model_file
        self.theme_count: int = model_file.meta["themes"]
        self.vectorizer = TfidfVectorizer(model_file["keys"], model_file["idf"], model_file["phrase_keys"])

    @cached_property
    def term_vectors(self) -> F32:
        """A columns x themes matrix. The themes are orthonormal."""
        return self._file["vectors"]

    @property
    def singular_values(self) -> F32:
        """The singular values of the term-document matrix, before rotation."""
        return self._file["singular_values"]

    @property
    def rotation(self) -> F32:
        """The orthogonal matrix by which the right singular vectors were multiplied to give `term_vectors`."""
        return self._file["rotation"]

    @cached_property
    def centroids(self) -> F32:
        """The centroid of each IVF cell."""
        return self._file["centroids"]

    @property
    def doc_freqs(self) -> U32:
        """The number of passages and short documents that contained each column at fit time."""
        return self._file["documents"]

    @cached_property
    def column_names(self) -> list[str]:
        """The surface form of each column at fit time. Results use `get_column_name`, which respects deletions."""
        return self._file.read_json("names")  # type: ignore[no-any-return]

    def project_terms(self, term_hashes: U64) -> F32:
        """Return the theme vector of a text's tokens. Its norm is the part of their tf-idf row that themes explain."""
        vector: F32 = self.vectorizer.vectorize_hashes(term_hashes).multiply(self.term_vectors)[0]
        return vector


def encode_theme_sections(
    vectorizer: TfidfVectorizer,
    *,
    doc_freqs: I64,
    column_names: list[str],
    term_vectors: F32,
    singular_values: F32,
    rotation: F32,
    centroids: F32,
) -> ThemeSections:
    """Return the sections from which `LsaModel` reads these values."""
    return {
        "keys": vectorizer.term_hashes,
        "idf": vectorizer.idf,
        "documents": doc_freqs.astype(np.uint32),
        "phrase_keys": vectorizer.phrase_hashes,
        "names": encode_json_section(column_names),
        "vectors": term_vectors,
        "singular_values": singular_values,
        "rotation": rotation,
        "centroids": centroids,
    }


def write_scratch_model(directory: Path, sections: ThemeSections) -> FileRef:
    """Write a temporary file that `LsaModel` can read. The writer deletes it."""
    return write_container(directory, "tmp", {"themes": len(sections["singular_values"])}, sections)


def write_model(directory: Path, sections: ThemeSections, phrases: list[Phrase], unexplained_count: int) -> FileRef:
    """Write and sync a model file."""
    meta = {"themes": len(sections.get("singular_values", ())), "phrases": len(phrases)}
    meta |= {"unexplained": unexplained_count} if sections else {}
    all_sections = sections | {"phrases": encode_json_section(phrases)}
    file = write_container(directory, "model", meta, all_sections, ["names", "phrases"])
    filesystem.sync_path(directory / file.name)
    return file


def get_theme_count(reader: IndexReader) -> int:
    return reader.model_file.meta["themes"] if reader.model_file else 0


def get_fitted_phrase_count(reader: IndexReader) -> int:
    """Return the number of phrases at fit time, including those that only deleted documents contain."""
    return reader.model_file.meta["phrases"] if reader.model_file else 0


def get_fitted_unexplained_count(reader: IndexReader) -> int:
    """Return the number of documents that the themes explained poorly at fit time; 0 if it was not stored."""
    return reader.model_file.meta.get("unexplained", 0) if reader.model_file else 0


def read_fitted_phrases(model_file: ContainerFile) -> list[Phrase]:
    """Return the phrases at fit time. Results use `get_phrases`, which respects deletions."""
    return model_file.read_json("phrases", list[Phrase])  # type: ignore[no-any-return]


def has_themes(reader: IndexReader) -> bool:
    return get_theme_count(reader) > 0


@cached_on_owner
def get_model(reader: IndexReader) -> LsaModel:
    """Return the theme space. Raises UsageError if the index has none."""
    if reader.model_file and has_themes(reader):
        return LsaModel(reader.model_file)
    if reader.settings.themes:
        raise UsageError("This index has no themes, since its documents have no content words.")
    raise UsageError("This index was built without themes. Build it again with --replace and --themes 128.")


def _has_deletions(reader: IndexReader) -> bool:
    """Return whether the model can contain text of a deleted or replaced document."""
    manifest = reader.manifest
    # A merge drops the deletion marks, but only additions raise `doc_count` as much as they raise `changed`.
    is_append_only = reader.doc_count == manifest.fitted + manifest.changed
    return bool(reader.model_file) and (not is_append_only or any(ref.deleted for ref in manifest.segments))


@cached_on_owner
def _get_live_terms(reader: IndexReader) -> LiveTerms | None:
    if reader.model_file is None or not _has_deletions(reader):
        return None
    from ir_engine.lsa.live_terms import LiveTerms

    return LiveTerms(reader, reader.model_file)


def count_live_doc_freqs(segment: SegmentReader, term_hashes: U64) -> I64:
    """Return the number of the segment's live documents that contain each term."""
    hashes, posting_offsets = segment.terms.hashes, segment.container["term_starts"]
    low, high = hashes.searchsorted(term_hashes), hashes.searchsorted(term_hashes, "right")
    doc_freqs: I64 = (posting_offsets[high] - posting_offsets[low]).astype(np.int64)
    if segment.ref.deleted:
        doc_freqs[low < high] -= segment.deleted_term_stats[low[low < high], 0]
    return doc_freqs


def mask_deleted_terms(reader: IndexReader, term_hashes: U64) -> U64:
    """Return `term_hashes` with 0, which has no column, for each term that only deleted documents contained."""
    if not _has_deletions(reader):
        return term_hashes
    absent_hashes = np.unique(term_hashes)
    for segment in reader.segments:
        absent_hashes = absent_hashes[count_live_doc_freqs(segment, absent_hashes) == 0]
        if not len(absent_hashes):
            return term_hashes
    return np.where(np.isin(term_hashes, absent_hashes), np.uint64(0), term_hashes)


def get_column_name(reader: IndexReader, column: int) -> str | None:
    """Return the surface form of `column` in a live title or text, or None if none contains it."""
    model, live_terms = get_model(reader), _get_live_terms(reader)
    name = model.column_names[column]
    return live_terms.get_surface_form(int(model.vectorizer.term_hashes[column]), name) if live_terms else name


@cached_on_owner
def get_phrases(reader: IndexReader) -> list[Phrase]:
    """Return the collocations of the last fit that a live document contains, best first."""
    if not (reader.model_file and get_fitted_phrase_count(reader)):
        return []
    live_terms = _get_live_terms(reader)
    return list(live_terms.phrases.values()) if live_terms else read_fitted_phrases(reader.model_file)


def compute_document_rows(reader: IndexReader, doc_ids: Array | list[int], *, keep_data: bool = False) -> SparseRows:
    """Return the tf-idf rows of `doc_ids`, in that order. `keep_data` includes numbers and encoded data."""
    vectorizer = get_model(reader).vectorizer
    blocks, positions = [SparseRows(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))], []
    for segment, local_doc_ids, segment_positions in reader.group_by_segment(doc_ids):
        tokens = segment.read_tokens(local_doc_ids, words=False)
        tokens = tokens if keep_data else remove_data(tokens, get_word_shapes(segment))
        blocks.append(vectorizer.vectorize_stream(tokens, segment.terms))
        positions += segment_positions.tolist()
    row_sizes = np.concatenate([np.diff(block.starts) for block in blocks])
    order = np.argsort(np.array(positions, np.int64))
    offsets = compute_offsets(row_sizes[order])
    entries = np.repeat(compute_offsets(row_sizes)[order] - offsets[:-1], row_sizes[order]) + np.arange(offsets[-1])
    columns, weights = zip(*((block.columns, block.weights) for block in blocks), strict=True)
    return SparseRows(offsets, np.concatenate(columns)[entries], np.concatenate(weights)[entries])
