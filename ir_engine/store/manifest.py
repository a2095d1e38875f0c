"""The manifest: the one file that says what an index holds. Replacing it is the commit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ir_engine.document.batches import OmissionCause, Skipped
from ir_engine.errors import NoIndexError, StoreError
from ir_engine.store.container import ContainerFile, FileRef, encode_json_section, write_container
from ir_engine.util.arrays import U16

MANIFEST_FILE = "manifest.ire"


@dataclass(frozen=True)
class Settings:
    """The settings that an index was built with. Updates use the same.

    Attributes:
        themes: The requested number of themes.
        phrases: Whether collocations are extracted.
        language: The language of the stemmer and the stopwords.
        spacy_model: The tagger for phrases, or None for the default.
        reading: The options with which sources are read.
    """

    themes: int
    phrases: bool
    language: str
    spacy_model: str | None
    reading: dict[str, Any]

    @property
    def keyword_only(self) -> bool:
        """Whether the index has neither themes nor phrases."""
        return not self.themes and not self.phrases


@dataclass(frozen=True)
class EmbeddingModel:
    """The identity of the model that computed the embeddings."""

    name: str  # A hub name, an absolute path, or "<callable>".
    dimension: int
    revision: str = ""  # The hub's commit.
    file: str = ""  # The ONNX file.
    checksum: str = ""  # Of the weights, the tokenizer and the configuration.
    probe: bytes = b""  # A callable's vector of a fixed text, as float32.


@dataclass(frozen=True)
class SegmentRef:
    file: FileRef
    documents: int  # Their number, deleted ones included.
    vectors: FileRef | None = None
    deleted: bytes = b""  # Ascending local doc ids, as uint16.
    embeddings: FileRef | None = None

    @property
    def deleted_doc_ids(self) -> U16:
        return np.frombuffer(self.deleted, "<u2")

    @property
    def live_count(self) -> int:
        return self.documents - len(self.deleted) // 2


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    function_words: list[str]  # The stopwords. Field names in this module are stored, and cannot change.
    generation: int = 0
    segments: list[SegmentRef] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)  # "text", "number" or "date", fixed when first seen.
    model: FileRef | None = None  # Phrases and themes.
    fitted: int = 0  # Documents when the model was fitted.
    changed: int = 0  # Documents added or deleted since.
    embedding_model: EmbeddingModel | None = None
    embedding_centroids: FileRef | None = None
    fitted_segments: int | None = None  # How many leading segments the model was fitted to. None means all.
    clusters: FileRef | None = None  # The cluster model, once those segments have changed.

    @property
    def fitted_segment_count(self) -> int:
        return len(self.segments) if self.fitted_segments is None else self.fitted_segments

    @property
    def files(self) -> list[FileRef]:
        segment_files = (file for ref in self.segments for file in (ref.file, ref.vectors, ref.embeddings))
        return [file for file in (self.model, self.clusters, self.embedding_centroids, *segment_files) if file]


class Fingerprint(NamedTuple):
    """What distinguishes a file from another of equal size and modification time."""

    inode: int
    ctime_ns: int  # -1 if the file was read within the granularity of its timestamps.
    digest: int  # XXH3-64 of its content, or 0.


@dataclass(frozen=True)
class Tombstone:
    """A record that was deleted from the index while its file may still hold it."""

    digest: int
    id_hash: int
    row: int
    is_positional: bool  # Its id was generated from its file and position.
    is_replaced: bool = False  # An added document has taken its id.


@dataclass
class SourceState:
    """The fields after `path` are keyed by file. Release 0.1.0 stored only `files` and `skipped`."""

    path: str | None  # None for mappings, standard input and pipes.
    files: dict[str, tuple[int, int]] = field(default_factory=dict)  # Size and modification time in ns, as last read.
    skipped: dict[str, list[Skipped]] = field(default_factory=dict)
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    tombstones: dict[str, list[Tombstone]] = field(default_factory=dict)
    options: dict[str, dict[str, Any]] = field(default_factory=dict)  # Read options that override the settings.
    omitted: dict[str, OmissionCause] = field(default_factory=dict)
    encodings: dict[str, str] = field(default_factory=dict)  # Those that were guessed.


# Sources by name. Only updates and `info` need it, so it is read apart from the manifest proper.
Catalog = dict[str, SourceState]


def write_manifest(directory: Path, manifest: Manifest, catalog: Catalog) -> Path:
    """Write a manifest under a temporary name."""
    sections = {"catalog": encode_json_section(catalog)}
    return directory / write_container(directory, "tmp", manifest, sections, sections).name


def read_manifest(directory: Path) -> tuple[Manifest, Callable[[], Catalog], int]:
    """Return the manifest, a function that reads its catalog, and a checksum that identifies the commit."""
    try:
        container = ContainerFile(directory / MANIFEST_FILE, (directory / MANIFEST_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError:
        problem = "holds no index" if directory.exists() else "does not exist"
        raise NoIndexError(f"{directory} {problem}. Make one with: ir-engine index SOURCE -i {directory}") from None
    except OSError as error:
        raise StoreError(f"The index {directory} cannot be read: {error.strerror}.") from None
    container.verify_checksums()
    return (
        msgspec.convert(container.meta, Manifest),
        lambda: container.read_json("catalog", Catalog),
        container.checksum,
    )
