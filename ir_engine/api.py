"""The public facade. Each method passes the current `IndexReader` to the package that implements it.

Those packages are imported on first use, so that a search imports only what it needs.
"""

from __future__ import annotations  # Otherwise inspect.signature fails on the names imported for type checking.

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec
import numpy as np

from ir_engine.document.batches import Skipped
from ir_engine.errors import NoIndexError, NotFoundError, UsageError
from ir_engine.lsa.model import get_phrases, has_themes
from ir_engine.opening import open_reader, resolve_directory
from ir_engine.search.matching.prepared_query import prepare_query
from ir_engine.search.query.parser import Where
from ir_engine.search.searcher import search, search_many
from ir_engine.store.manifest import Settings
from ir_engine.store.reader import IndexReader
from ir_engine.util.progress import logger
from ir_engine.util.validation import validate_integer

if TYPE_CHECKING:
    from ir_engine import (
        BlockingFilter,
        Changes,
        Cluster,
        Comparison,
        Document,
        DocumentMatches,
        DuplicateReport,
        Facet,
        Info,
        Neighbour,
        Passage,
        Phrase,
        Results,
        Senses,
        Theme,
    )
    from ir_engine.embeddings.models import Encoder, ModelOption
    from ir_engine.evaluation.evaluate import Evaluation
    from ir_engine.evaluation.tune import Tuning
    from ir_engine.mining.classification import Categories
    from ir_engine.mining.projection import Atlas
    from ir_engine.mining.words.content_words import WordStatistics
    from ir_engine.mining.words.word_space import WordSpace
    from ir_engine.search.highlight import Spans
    from ir_engine.sources.discovery import SourceLike
    from ir_engine.store.checker import CheckReport
    from ir_engine.util.arrays import I64

CLUSTERED_HIT_COUNT = 100  # How many of a query's top hits are clustered.
_LINK_CAUSE = "it is a symbolic link; name it as a source to read its target"
_READ_BATCH_SIZE = 256  # Documents read at once during iteration.


class Index:
    """An index on disk. Get one from `Index.open` or `Index.build`.

    It reads the commit at which it was opened, until it writes or is refreshed. `len(index)` is the number of
    documents, `id in index` tests for a document, and iteration yields each `Document`.

    Attributes:
        changes: The `Changes` of the last write through this object, or None.
    """

    def __init__(self, reader: IndexReader, changes: Changes | None = None) -> None:
        self.reader = reader
        self.changes = changes

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, embedding_model: ModelOption | None = None) -> Index:
        """Open the latest commit of the index at `path`. Raises NoIndexError if there is none.

        `embedding_model` supplies the callable that the index was built with, or the new location of its model.
        """
        reader = open_reader(resolve_directory(path))
        if embedding_model is not None and not reader.manifest.embedding_model:
            raise UsageError(f"{reader.directory} has no embeddings. Add them with update(..., embedding_model=...).")
        reader.embedding_model = _load_encoder(embedding_model, reader)
        return cls(reader)

    @classmethod
    def build(
        cls,
        path: str | os.PathLike[str],
        source: SourceLike,
        *,
        themes: int = 128,
        phrases: bool = True,
        language: str = "auto",
        replace: bool = False,
        id_field: str | None = None,
        title_field: str | None = None,
        text_fields: str | Sequence[str] | None = None,
        name: str | Sequence[str] | None = None,
        split: str | None = None,
        date_order: str | None = None,
        decimal: str | None = None,
        header: bool = True,
        include: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        encoding: str | None = None,
        ocr: bool = False,
        base_url: str | None = None,
        from_whoosh: bool = False,
        spacy_model: str | os.PathLike[str] | None = None,
        embedding_model: ModelOption | None = None,
        memory: int | None = None,
        scheduler: Any = None,
    ) -> Index:
        """Create an index. Its `skipped` attribute lists the input that could not be indexed.

        Args:
            path: The index directory.
            source: A path, a list of paths, an iterable of mappings, or a pandas, Polars or Arrow table.
            themes: The number of LSA themes, from 0 to 1,024.
            phrases: Whether to extract collocations. With `themes=0, phrases=False` the index is keyword-only.
            language: The language of the stemmer and the stopwords. "auto" detects it from the first documents.
            replace: Whether to overwrite an existing index at `path`.
            id_field: The field with the document id. By default it is detected.
            title_field: The field with the title. By default it is detected.
            text_fields: The fields with the text. By default they are detected.
            name: The name of each source, as it appears in ids.
            split: "page", "section", "paragraph" or "line", to index each such part of a file as a document.
            date_order: "dmy" or "mdy", for dates such as 01/02/2024 that the data leaves ambiguous.
            decimal: "." or ",", for numbers such as 1.234 that the data leaves ambiguous.
            header: False reads the first row of a table as data.
            include: Globs in `.gitignore` syntax, relative to each directory in `source`. Only matching files are read.
            exclude: Globs of the files and directories to omit. They take precedence over `include`.
            encoding: The encoding of text files that are not recognizably Unicode. By default it is detected.
            ocr: Whether to read scanned PDF pages with Tesseract, which must be installed.
            base_url: The URL at which the files are published. A document's URL is this plus its path.
            from_whoosh: Whether to import Whoosh indexes. Reading one can run code, so it must be trusted.
            spacy_model: The package name or directory of the part-of-speech tagger for collocations.
            embedding_model: A Hugging Face name or a directory of an ONNX model, or a callable that maps a list of
                strings to an array. A vector is stored for each passage, and used in ranking.
            memory: The memory budget in bytes.
            scheduler: The Dask cluster to run on.
        """
        from ir_engine.analysis.languages import resolve_language
        from ir_engine.document.field_mapping import FieldOptions
        from ir_engine.indexing.operations import build_index
        from ir_engine.indexing.writer import Resources
        from ir_engine.sources.options import ReadOptions, normalize_globs

        field_options = FieldOptions(id_field, title_field, _normalize_field_names(text_fields))
        read_options = ReadOptions(
            field_options,
            split,
            date_order=date_order,
            decimal=decimal,
            header=bool(header),
            ocr=bool(ocr),
            encoding=encoding,
            include=normalize_globs("include", include) or (),
            exclude=normalize_globs("exclude", exclude) or (),
        )
        reading = msgspec.json.decode(msgspec.json.encode(read_options)) | {"base_url": _validate_url(base_url) or None}
        tagger = None if spacy_model is None else os.fspath(spacy_model)
        settings = Settings(themes, bool(phrases), resolve_language(language), tagger, reading)
        directory = resolve_directory(path)
        resources = Resources(memory, scheduler, _load_encoder(embedding_model))
        changes = build_index(directory, source, name, from_whoosh, settings, replace, resources)
        if skipped := changes.skipped:  # The caller may never read `.skipped`.
            logger.warning("Skipped %s (1 of %d in `.skipped`).", skipped[0], len(skipped), extra={"listed": True})
        reader = open_reader(directory)
        reader.embedding_model = resources.embedding_model
        return cls(reader, changes)

    @classmethod
    def build_or_update(
        cls,
        path: str | os.PathLike[str],
        source: SourceLike,
        *,
        replace: bool = False,
        prune: bool = False,
        **options: Any,
    ) -> Index:
        """Update the index at `path`, or build it if there is none. Its `changes` attribute reports the write.

        An update raises UsageError if `themes`, `phrases`, `language`, `split` or `spacy_model` differs from the
        value that the index was built with.

        Args:
            path: The index directory.
            source: As in `build`.
            replace: Whether to rebuild an existing index.
            prune: As in `update`.
            options: The other keyword arguments of `build`. None leaves an option unspecified.
        """
        from ir_engine.indexing.settings_check import BUILD_SETTINGS, validate_same_settings

        options = _drop_none_values(options)
        try:
            index = None if replace else cls.open(path)
        except NoIndexError:
            index = None
        if index is None:
            return cls.build(path, source, replace=replace, **options)
        requested = {name: options.pop(name) for name in BUILD_SETTINGS if name in options}
        validate_same_settings(index.reader.settings, requested)
        index.update(source, prune=prune, **options)
        return index

    @property
    def path(self) -> Path:
        """The absolute path of the index directory."""
        return self.reader.directory

    @property
    def commit_id(self) -> int:
        """A checksum that identifies the commit being read. Use it as a cache key."""
        return self.reader.commit_checksum

    @property
    def fields(self) -> dict[str, str]:
        """The type of each field that can be filtered and sorted: "text", "number" or "date"."""
        return dict(self.reader.fields)

    @property
    def language(self) -> str:
        """The language of the stemmer and the stopwords, such as "english"."""
        return self.reader.settings.language

    @property
    def has_themes(self) -> bool:
        """Whether the index has a theme model."""
        return has_themes(self.reader)

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        """The input that the last write skipped, with file, row and cause, and the links that it did not follow."""
        if not self.changes:
            return ()
        links = (Skipped(entry.file, None, _LINK_CAUSE) for entry in self.changes.omitted if entry.cause == "link")
        return (*self.changes.skipped, *links)

    def refresh(self) -> bool:
        """Move to the latest commit. Returns whether there was a newer one."""
        previous_reader, self.reader = self.reader, open_reader(self.path, self.reader)
        return self.reader is not previous_reader

    def _record_commit(self, changes: Changes, encoder: Encoder | None = None) -> Changes:
        self.refresh()
        self.reader.embedding_model = encoder or self.reader.embedding_model
        self.changes = changes
        return changes

    def update(
        self,
        source: SourceLike,
        *,
        name: str | Sequence[str] | None = None,
        prune: bool = False,
        id_field: str | None = None,
        title_field: str | None = None,
        text_fields: str | Sequence[str] | None = None,
        date_order: str | None = None,
        decimal: str | None = None,
        header: bool | None = None,
        include: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        encoding: str | None = None,
        ocr: bool | None = None,
        base_url: str | None = None,
        from_whoosh: bool = False,
        embedding_model: ModelOption | None = None,
        memory: int | None = None,
        scheduler: Any = None,
    ) -> Changes:
        """Read the new and changed files of `source`, and delete the documents that it no longer has.

        A missing or empty source is an error, unless `prune` is true: then its documents are deleted. The other
        arguments are those of `build`. A read option, such as `date_order`, applies to the paths in `source` from
        now on, even if they are unchanged. An empty `include`, `exclude` or `base_url` clears the stored value, as
        does `encoding="auto"`. `embedding_model` adds embeddings to all documents of an index that has none.
        """
        from ir_engine.indexing.operations import update_index
        from ir_engine.indexing.planning import WriteRequest
        from ir_engine.indexing.writer import Resources
        from ir_engine.sources.options import normalize_globs

        read_options = {
            "id_field": id_field,
            "title_field": title_field,
            "text_fields": _normalize_field_names(text_fields),
            "date_order": date_order or None,
            "decimal": decimal or None,
            "header": None if header is None else bool(header),
            "include": normalize_globs("include", include),
            "exclude": normalize_globs("exclude", exclude),
            "encoding": encoding,
            "ocr": None if ocr is None else bool(ocr),
        }
        request = WriteRequest(True, _drop_none_values(read_options), prune, from_whoosh, _validate_url(base_url))
        resources = Resources(memory, scheduler, _load_encoder(embedding_model, self.reader))
        changes = update_index(self.reader, source, name, request, resources)
        return self._record_commit(changes, resources.embedding_model)

    def sync(
        self,
        *,
        prune: bool = False,
        embedding_model: ModelOption | None = None,
        memory: int | None = None,
        scheduler: Any = None,
    ) -> Changes:
        """Update every file and directory that the index was read from, with its stored options, in one commit.

        A missing or empty source keeps its documents and is listed in `skipped`, unless `prune` is true. Raises
        SourceError if the index has no such source. The other arguments are those of `update`.
        """
        from ir_engine.indexing.operations import sync_index
        from ir_engine.indexing.writer import Resources

        resources = Resources(memory, scheduler, _load_encoder(embedding_model, self.reader))
        changes = sync_index(open_reader(self.path, self.reader), prune, resources)
        return self._record_commit(changes, resources.embedding_model)

    def add(self, source: SourceLike, *, name: str | Sequence[str] | None = None) -> Changes:
        """Add documents, replacing any that have the same id. The arguments are those of `build`."""
        from ir_engine.indexing.operations import update_index
        from ir_engine.indexing.planning import WriteRequest
        from ir_engine.indexing.writer import Resources

        return self._record_commit(update_index(self.reader, source, name, WriteRequest(False, {}), Resources()))

    def delete(self, ids: str | Iterable[str]) -> Changes:
        """Delete documents by id. Their text stays on disk until `refit`. `unknown_ids` lists the ids not found."""
        from ir_engine.indexing.operations import delete_documents
        from ir_engine.indexing.writer import Resources

        return self._record_commit(delete_documents(self.reader, ids, Resources()))

    def refit(self, themes: int | None = None, *, memory: int | None = None, scheduler: Any = None) -> Changes:
        """Fit phrases and themes again, and erase the text of deleted documents. `themes=0` removes the themes."""
        from ir_engine.indexing.operations import refit_index
        from ir_engine.indexing.writer import Resources

        return self._record_commit(refit_index(self.reader, themes, Resources(memory, scheduler)))

    def check(self) -> CheckReport:
        """Verify the files of the latest commit. Raises DamagedIndexError at the first error."""
        from ir_engine.store.checker import check_index

        return check_index(self.path)

    def info(self) -> Info:
        """Return the size, settings, sources and fields of the index."""
        from ir_engine.indexing.info import describe_index

        reader = self.reader
        return reader.cache.get_or_compute(
            Index.info, lambda: replace(describe_index(reader), phrases=len(get_phrases(reader)))
        )

    def __len__(self) -> int:
        return self.reader.doc_count

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} documents at {self.path}>"

    def __contains__(self, id: str) -> bool:
        try:
            self.reader.find_doc_id(str(id))
        except NotFoundError:
            return False
        return True

    def __iter__(self) -> Iterator[Document]:
        reader = self.reader
        doc_ids = reader.list_doc_ids()
        for start in range(0, len(doc_ids), _READ_BATCH_SIZE):
            yield from reader.read_documents(doc_ids[start : start + _READ_BATCH_SIZE])

    def get(self, id: str) -> Document:
        """Return the stored document. Raises NotFoundError if there is none."""
        reader = self.reader
        return reader.read_document(reader.find_doc_id(str(id)))

    def sample_documents(self, k: int) -> list[Document]:
        """Return up to `k` documents, evenly spaced in index order."""
        reader = self.reader
        step = max(1, reader.doc_count // validate_integer("k", k, 1))
        return reader.read_documents(reader.list_doc_ids()[step // 2 :: step][:k])

    def get_display_titles(self, ids: Iterable[str]) -> list[str]:
        """Return each document's title, or its first words if it has no title."""
        from ir_engine.lsa.labels import get_display_titles

        reader = self.reader
        return get_display_titles(reader, np.array([reader.find_doc_id(str(id)) for id in ids], np.int64))

    def find_by_title(self, text: str, k: int = 10) -> list[Document]:
        """Return up to `k` documents for a partly typed title or id. The last word of `text` may be a prefix.

        The order is: the document with that id, titles with all the words (an equal title first), ids that contain
        `text`, and documents with all the words anywhere.
        """
        from ir_engine.search.title_lookup import find_by_title

        return find_by_title(self.reader, text, k)

    def search(
        self,
        query: str,
        k: int = 10,
        mode: str = "hybrid",
        *,
        offset: int = 0,
        sort: str | None = None,
        fold: bool = False,
        syntax: bool | None = None,
        where: Where | None = None,
        cluster: int | None = None,
        theme: int | None = None,
        within: Iterable[str] | None = None,
    ) -> Results:
        """Return the top hits for a query.

        Args:
            query: Plain text, or a query in the query language.
            k: The number of hits.
            mode: The ranking: "hybrid", "keyword" or "theme".
            offset: The number of hits to skip.
            sort: A field by which to order the keyword matches; "-field" for descending order.
            fold: Whether to collapse duplicates into their best hit.
            syntax: True always parses operators, and False never does. By default, pasted text is plain words.
            where: Exact filters: a value, or a list of accepted values, for each field. A number or date field also
                takes a range, such as "[2015 TO 2020]".
            cluster: Search only the cluster with this number in `clusters()`. An empty query lists its documents, the
                most typical first.
            theme: Search only the documents of the theme with this number. An empty query lists them likewise.
            within: Search only the documents with these ids. An empty query lists them in this order.
        """
        reader = self.reader
        subset = _select_subset(reader, cluster, theme, within)
        return search(reader, query, k, mode, offset, sort, fold, syntax, where, subset)

    def retrieve(
        self,
        query: str,
        k: int = 10,
        max_words: int | None = None,
        where: Where | None = None,
        syntax: bool | None = None,
        min_confidence: float = 0,
    ) -> list[Passage]:
        """Return the best passages of all documents, best first. None overlaps or repeats another.

        Args:
            query: Plain text, or a query in the query language.
            k: The maximum number of passages. Several may be from one document.
            max_words: The maximum total number of words. Passages are trimmed to their best sentences to fit.
            where: As in `search`.
            syntax: As in `search`.
            min_confidence: Passages with a lower `confidence` are omitted.
        """
        from ir_engine.search.retrieval import retrieve_passages

        return retrieve_passages(self.reader, query, k, max_words, where, syntax, min_confidence)

    def search_many(
        self, queries: Iterable[str], k: int = 10, mode: str = "hybrid", *, syntax: bool | None = None
    ) -> list[Results]:
        """Run many queries on all cores, and return their results in order."""
        return search_many(self.reader, queries, k, mode, syntax)

    def export(
        self,
        query: str,
        path: str | os.PathLike[str],
        mode: str = "hybrid",
        *,
        include_copies: bool = False,
        **options: Any,
    ) -> int:
        """Write every hit to a .jsonl or .csv file, and return the row count. `options` are those of `search`.

        With `fold=True`, `include_copies` gives each copy a row after its hit, instead of listing its id in `copies`.
        """
        from ir_engine.search.export import export_hits

        pinned = Index(self.reader)  # Another thread may refresh `self`.
        return export_hits(pinned.reader, pinned.search(query, len(pinned), mode, **options), path, include_copies)

    def stream_export(
        self, query: str, format: str, mode: str = "hybrid", *, include_copies: bool = False, **options: Any
    ) -> Iterator[str]:
        """Return the text that `export` writes, in chunks. `format` is "jsonl" or "csv"."""
        from ir_engine.search.export import format_hits

        pinned = Index(self.reader)
        return format_hits(pinned.reader, pinned.search(query, len(pinned), mode, **options), format, include_copies)

    def list_facet_fields(self) -> list[str]:
        """Return up to six fields that suit faceting: their values are short and shared by several documents."""
        from ir_engine.search.navigation import select_facet_fields

        return list(select_facet_fields(self.reader))

    def count_facets(
        self,
        query: str,
        k: int | None = None,
        *,
        syntax: bool | None = None,
        where: dict[str, list[str]] | None = None,
        cluster: int | None = None,
        theme: int | None = None,
        within: Iterable[str] | None = None,
    ) -> dict[str, dict[str, int]]:
        """Count a query's matches by each field of `list_facet_fields` and of `where`, for multi-select faceting.

        A field in `where` is counted without its own filter. Each field gets its `k` most frequent values, as
        strings, plus those that `where` selects. A field without values is omitted. `cluster`, `theme` and `within`
        are as in `search`.
        """
        from ir_engine.search.facet_summary import count_sideways_facets

        reader = self.reader
        subset = _select_subset(reader, cluster, theme, within)
        return count_sideways_facets(reader, query, k, syntax, where or {}, subset)

    def summarize_facets(
        self,
        query: str,
        k: int | None = None,
        *,
        containing: dict[str, str] | None = None,
        syntax: bool | None = None,
        where: dict[str, list[str]] | None = None,
        cluster: int | None = None,
        theme: int | None = None,
        within: Iterable[str] | None = None,
    ) -> list[Facet]:
        """Return the counts of `count_facets`, with each field's number of values and the histograms for ranges.

        Up to four more number and date fields are included. `containing` maps a field to a text, whose words each
        listed value of that field must contain. An empty query counts all documents that pass the filters.
        """
        from ir_engine.search.facet_summary import summarize_facets

        reader = self.reader
        subset = _select_subset(reader, cluster, theme, within)
        return summarize_facets(reader, query, k, syntax, where or {}, subset, containing or {})

    def find_blocking_filters(
        self,
        query: str,
        *,
        syntax: bool | None = None,
        where: dict[str, list[str]] | None = None,
        cluster: int | None = None,
        theme: int | None = None,
        within: Sequence[str] | None = None,
    ) -> list[BlockingFilter]:
        """Return the filters whose removal gives a search without matches some. The arguments are those of `search`.

        The list is empty if the search has matches, or has none without its filters either.
        """
        from ir_engine.search.filter_diagnosis import find_blocking_filters

        reader, subset_options = self.reader, {"cluster": cluster, "theme": theme, "within": within}
        select_subset = partial(_select_subset, reader)
        return find_blocking_filters(reader, query, syntax, where or {}, subset_options, select_subset)

    def find_highlights(self, id: str, query: str, *, syntax: bool | None = None) -> tuple[Spans, Spans]:
        """Return the (start, end) offsets of a query's matches in a document's title, and those in its text."""
        from ir_engine.search.highlight import find_highlights

        reader = self.reader
        doc_id = reader.find_doc_id(str(id))
        return find_highlights(prepare_query(reader, query, syntax), doc_id, reader.read_document(doc_id))

    def match_document(
        self, id: str, query: str, mode: str = "hybrid", *, syntax: bool | None = None
    ) -> DocumentMatches:
        """Return the passages and highlights of a query in one document, as `search` would find them for its hit."""
        from ir_engine.search.document_matches import DocumentMatches

        return DocumentMatches(self.search(query, 0, mode, syntax=syntax), str(id))

    def has_original(self, id: str) -> bool:
        """Return whether the index allows `open_original` for this document. The disk is not examined."""
        from ir_engine.indexing.originals import has_original

        return has_original(self.reader, str(id))

    def open_original(self, id: str) -> BinaryIO:
        """Open the file that a document was read from. The caller closes it.

        Raises NotFoundError unless the whole file is indexed, still has the indexed content, and is at its indexed
        path, with no symbolic link. A record of a table, a mailbox or a web archive has no original.
        """
        from ir_engine.indexing.originals import open_original

        return open_original(self.reader, str(id))

    def find_copies(self, id: str) -> list[str]:
        """Return the ids of a document's duplicates, as `fold` defines them, among the top 100 hits for its text."""
        from ir_engine.search.navigation import find_document_copies

        return find_document_copies(self.reader, str(id))

    def find_phrases(self, id: str) -> list[Phrase]:
        """Return the collocations in a document, best first. Raises UsageError if the index has no themes."""
        from ir_engine.search.navigation import find_document_phrases

        return find_document_phrases(self.reader, str(id))

    def suggest(self, text: str, *, syntax: bool | None = None) -> str | None:
        """Return the query with its unknown words corrected, or None if there is nothing to correct."""
        from ir_engine.search.spelling import suggest_query

        return suggest_query(self.reader, text, syntax)

    def complete(self, text: str, k: int = 8, *, syntax: bool | None = None) -> list[str]:
        """Return up to `k` queries that complete the last word of `text` with a word or phrase of the corpus."""
        from ir_engine.search.completion import complete_query

        return complete_query(self.reader, text, k, syntax)

    def similar(self, id: str, k: int = 10, mode: str = "hybrid", *, offset: int = 0) -> Results:
        """Return the documents most similar to the one with this id (more-like-this), without that document."""
        from ir_engine.search.more_like_this import find_similar

        return find_similar(self.reader, str(id), k, mode, offset)

    def compare(self, first: Document | str, second: Document | str) -> Comparison:
        """Return the similarity of two texts or documents, and their closest passages. A string is never an id."""
        from ir_engine.search.compare import compare_texts

        return compare_texts(self.reader, first, second)

    def tune(
        self, judged: str | os.PathLike[str] | None = None, *, themes: Iterable[int] | None = None, apply: bool = False
    ) -> Tuning:
        """Evaluate the ranking with several theme counts.

        Args:
            judged: A directory with queries.jsonl and qrels. By default, queries are held out of the documents.
            themes: The theme counts to evaluate.
            apply: Whether to refit the index with the best count.
        """
        from ir_engine.evaluation.tune import tune_theme_count

        return tune_theme_count(Index.build, self, judged, themes, apply)

    def phrases(self, k: int | None = 50, sort: str = "llr", *, query: str | None = None) -> list[Phrase]:
        """Return the top `k` collocations by "llr", "pmi" or "count". `k=None` returns all.

        `query` keeps those that contain each of its words, even as part of a word, ignoring case and accents.
        """
        from ir_engine.mining.phrase_list import list_phrases

        return list_phrases(self.reader, k, sort, query)

    def themes(self, of: Document | str | None = None) -> list[Theme]:
        """Return the themes of the corpus, or the main themes of a document, word or text, by descending share."""
        from ir_engine.lsa.labels import list_themes

        return list_themes(self.reader, of)

    def list_theme_labels(self) -> list[str]:
        """Return each theme's label, by theme number. Raises UsageError if the index has no themes."""
        from ir_engine.lsa.labels import get_theme_labels

        return list(get_theme_labels(self.reader))

    def clusters(self, k: int | None = None, *, query: str | None = None, words: bool = False) -> list[Cluster]:
        """Return labelled clusters of the documents, the largest first.

        Without arguments, the clusters keep their order and numbers until the themes are fitted again.

        Args:
            k: The maximum number of clusters. By default it is chosen from the data.
            query: Cluster only the top 100 hits of this query.
            words: Cluster the words instead of the documents.
        """
        from ir_engine.mining.clustering import find_clusters

        pinned = Index(self.reader)
        doc_ids = None if query is None else pinned.search(query, CLUSTERED_HIT_COUNT).doc_ids
        return find_clusters(pinned.reader, k, doc_ids=doc_ids, words=words)

    def cluster_documents(self, ids: Iterable[str], k: int | None = None) -> list[Cluster]:
        """Return at most `k` labelled clusters of these documents, such as `results.ids`, the largest first."""
        from ir_engine.mining.clustering import find_clusters

        reader = self.reader
        return find_clusters(reader, k, doc_ids=[reader.find_doc_id(str(id)) for id in ids])

    def atlas(self) -> Atlas:
        """Return a two-dimensional map of a sample of the documents, by cluster."""
        from ir_engine.mining.projection import build_atlas

        return build_atlas(self.reader)

    def categorize(self, field: str) -> Categories:
        """Train a classifier on the documents that have `field`, and predict its value for the others."""
        from ir_engine.mining.classification import learn_field_categories

        return learn_field_categories(self.reader, field)

    def senses(self, word: str, k: int | None = None) -> Senses:
        """Cluster a word's occurrences by context into at most `k` senses. By default `k` is chosen from the data."""
        from ir_engine.mining.word_senses import find_senses

        return find_senses(self.reader, word, k)

    def words(
        self, word: str, k: int = 10, space: str = "ppmi", hash: str | None = None, dimensions: int | None = None
    ) -> list[Neighbour]:
        """Return the nearest neighbours of a word or phrase.

        Args:
            word: A word or phrase, in any inflection.
            k: The number of neighbours.
            space: The word space: "ppmi", "lsa" or "random".
            hash: "fly" or "lsh", to compare hashes instead of vectors.
            dimensions: The length of the word vectors.
        """
        from ir_engine.mining.words.spaces import find_nearest_words

        return find_nearest_words(self.reader, word, k, space, hash, dimensions)

    def content_words(self, k: int | None = 20) -> list[WordStatistics]:
        """Return `k` words ranked by burstiness, content words first. `k=None` returns all."""
        from ir_engine.mining.words.content_words import rank_content_words

        return rank_content_words(self.reader, k)

    def word_space(
        self, space: str = "ppmi", dimensions: int | None = None, since: WordSpace | None = None
    ) -> WordSpace:
        """Return word vectors, built on demand. A "random" space can be updated from an earlier one, `since`."""
        from ir_engine.mining.words.spaces import get_word_space

        return get_word_space(self.reader, space, dimensions, since)

    def duplicates(
        self,
        threshold: float = 0.8,
        *,
        method: str = "minhash",
        keep: str = "first",
        against: SourceLike | None = None,
        keys: str | Sequence[str] | None = None,
        ignore_fields: str | Sequence[str] | None = None,
        scheduler: Any = None,
        scratch: str | os.PathLike[str] | None = None,
    ) -> DuplicateReport:
        """Find the groups of copies from the stored signatures. The arguments are those of `find_duplicates`."""
        from ir_engine.dedup.pipeline import find_index_duplicates
        from ir_engine.indexing.indexed_files import describe_origin

        return find_index_duplicates(
            self.reader,
            threshold,
            origin=describe_origin(self.reader),
            method=method,
            keep=keep,
            against=against,
            keys=keys,
            ignore_fields=ignore_fields,
            scheduler=scheduler,
            scratch=scratch,
        )


def evaluate(
    folder: str | os.PathLike[str],
    mode: str | None = None,
    run_file: str | os.PathLike[str] | None = None,
    *,
    themes: int = 128,
    language: str = "auto",
    embedding_model: ModelOption | None = None,
) -> Evaluation:
    """Index a judged collection, and measure the ranking on it.

    Args:
        folder: A directory with queries.jsonl, qrels, and corpus.jsonl or a subdirectory of documents.
        mode: The search mode to evaluate. By default, all are.
        run_file: The path of a TREC run file to write, with the hits of `mode` or else of "hybrid".
        themes: As in `Index.build`.
        language: As in `Index.build`.
        embedding_model: As in `Index.build`.
    """
    from ir_engine.evaluation.evaluate import evaluate_collection

    build_index = partial(Index.build, embedding_model=embedding_model)
    return evaluate_collection(build_index, folder, mode, run_file, themes=themes, language=language)


def is_record_source(path: str) -> bool:
    """Return whether `path` is "-" (standard input) or has the suffix of a record format, such as .csv or .jsonl."""
    from ir_engine.sources.registry import RECORD_SUFFIXES, get_suffix

    return path == "-" or get_suffix(path) in RECORD_SUFFIXES


def _select_subset(
    reader: IndexReader, cluster: int | None, theme: int | None, within: Iterable[str] | None
) -> I64 | None:
    """Return the doc ids that these arguments of `Index.search` select, or None if none of them is given."""
    if cluster is None and theme is None and within is None:
        return None
    from ir_engine.mining.subsets import select_subset

    return select_subset(reader, cluster, theme, within)


def _normalize_field_names(names: str | Sequence[str] | None) -> tuple[str, ...] | None:
    return (names,) if isinstance(names, str) else tuple(names or ()) or None


def _validate_url(base_url: str | None) -> str | None:
    if base_url and not (isinstance(base_url, str) and re.match(r"(https?|file)://.|/", base_url, re.IGNORECASE)):
        raise UsageError(f"base_url must start with https://, http://, file:// or /, not {base_url!r}.")
    return base_url


def _load_encoder(option: ModelOption | None, reader: IndexReader | None = None) -> Encoder | None:
    """Return None without `option`. Raises UsageError if `reader` has the embeddings of another model."""
    from ir_engine.embeddings.models import load_encoder

    return None if option is None else load_encoder(option, reader.manifest.embedding_model if reader else None)


def _drop_none_values(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
