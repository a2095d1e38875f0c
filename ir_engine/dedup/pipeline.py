"""The duplicate detection pipeline. A *copy* is a document that matches another by its text or by a key.

1. Sketch (`signatures`): read each partition, and compute MinHash or SimHash signatures.
2. Find exact copies (`exact`): one *representative* stands for equal texts in stages 3 and 4.
3. Select candidates (`lsh`): LSH banding and union-find sort the representatives into blocks.
4. Verify (`verification`): a prefix-filtered similarity join computes exact similarities within each block.
5. Link (`keys`): each copy gets a parent, by an equal key such as a DOI, or else by its text.
6. Classify (`classification`): each tree is a group, and each copy in it a duplicate or a variant.
7. Gather (`members`): the report retains the documents that it can show.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.dedup.classification import Links, classify_copies
from ir_engine.dedup.conflicts import Classifier
from ir_engine.dedup.exact import find_representatives
from ir_engine.dedup.job import Job, start_job
from ir_engine.dedup.keys import NO_MATCH, list_field_names, match_keys, validate_field_options
from ir_engine.dedup.lsh import find_components
from ir_engine.dedup.members import gather_members
from ir_engine.dedup.partitions import Corpus, list_segment_partitions
from ir_engine.dedup.report.command import format_options, list_match_arguments, list_read_arguments
from ir_engine.dedup.report.inputs import IndexOrigin, Inputs
from ir_engine.dedup.report.report import DuplicateReport, Findings
from ir_engine.dedup.settings import DEFAULT_THRESHOLD, SHORT_TEXT_WORDS, FieldNames, Settings, make_settings
from ir_engine.dedup.signatures import Fingerprints, Sketch, concatenate_fingerprints, sketch_segment
from ir_engine.dedup.verification import Candidates, TextMatches, verify_candidates
from ir_engine.document.batches import Skipped
from ir_engine.document.field_mapping import FieldOptions
from ir_engine.errors import UsageError
from ir_engine.sources.discovery import SourceLike, find_filtered_sources, find_sources
from ir_engine.sources.options import ReadOptions, normalize_globs
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, U64, compute_offsets
from ir_engine.util.atomic_write import PathLike
from ir_engine.util.progress import track_step

# A default key's value identifies a collection, such as a paper or a supplement, if this many unrelated texts of this
# length share it. Two texts suffice in a field where _COLLECTION_RATIO of the repeated values are collections.
_COLLECTION_TEXT_COUNT, _COLLECTION_TEXT_WORDS, _COLLECTION_RATIO = 3, 20, 0.1
_RELATED_TEXTS = Settings(0.5, "containment")


def find_duplicates(
    source: SourceLike,
    threshold: float = DEFAULT_THRESHOLD,
    *,
    method: str = "minhash",
    keep: str = "first",
    against: SourceLike | None = None,
    keys: FieldNames = None,
    ignore_fields: FieldNames = None,
    id_field: str | None = None,
    title_field: str | None = None,
    text_fields: str | Sequence[str] | None = None,
    name: str | Sequence[str] | None = None,
    split: str | None = None,
    header: bool = True,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    encoding: str | None = None,
    ocr: bool = False,
    language: str = "english",
    scheduler: Any = None,
    scratch: PathLike | None = None,
) -> DuplicateReport:
    """Group the copies in a source, without writing an index.

    Args:
        source: Paths of files or directories, or an iterable of records.
        threshold: The minimum similarity of a copy, above 0 and at most 1.
        method: "minhash" (Jaccard similarity of shingles), "simhash" (cosine of stems) or "containment".
        keep: The document of a group to keep: "first" or "longest".
        against: Another source. If given, only the copies of its documents are reported.
        keys: Fields in which an equal value makes a duplicate and a different one a variant. By default, DOI and PMID.
        ignore_fields: Fields in which a difference makes no variant.
        id_field: The field that holds the id. By default it is detected.
        title_field: The field that holds the title. By default it is detected; "" selects none.
        text_fields: The fields that hold the text. By default they are detected.
        name: The name of each source. By default, the last component of its path.
        split: The unit into which text files are split, as for `Index.build`.
        header: Whether tables have a header row.
        include: Globs of the only files to compare in each directory of `source` and `against`, as for `Index.build`.
        exclude: Globs of the files and directories not to compare. They take precedence over `include`.
        encoding: The encoding of text files that are not recognizably Unicode. By default it is detected.
        ocr: Whether to read scanned PDF pages with Tesseract, which must be installed.
        language: The language of the stems that "simhash" compares.
        scheduler: A Dask scheduler's address or a Dask client. By default, local threads do the work.
        scratch: Where to create the private scratch directory, which is deleted afterwards.
    """
    settings, analyzer = make_settings(threshold, method, keep, keys, ignore_fields), Analyzer(language)
    text_names = (text_fields,) if isinstance(text_fields, str) else tuple(text_fields or ()) or None
    field_options = FieldOptions(id_field, title_field, text_names)
    options = ReadOptions(
        field_options, split, typed=False, ids_by_position=True, header=header, ocr=bool(ocr), encoding=encoding
    )
    sources = find_filtered_sources(source, name, include, exclude)
    against_sources = [] if against is None else find_filtered_sources(against, None, include, exclude)
    other_options = {
        "include": normalize_globs("include", include),
        "exclude": normalize_globs("exclude", exclude),
        "language": language if settings.uses_terms else None,
    }
    arguments = *list_match_arguments(settings), *list_read_arguments(sources, options), *format_options(other_options)
    inputs = Inputs(sources, against_sources, options, arguments=arguments)
    against_locations = {file.location for other in inputs.against for file in other.files}
    if shared := [file.location for file in inputs.files if file.location in against_locations]:
        raise UsageError(f"{shared[0]} is on both sides, the source and --against, so it matches itself. Remove one.")
    with start_job(settings, analyzer, scheduler, scratch) as job:
        return _build_report(job, job.sketch_sources(inputs.sources, options), inputs)


def find_index_duplicates(
    reader: IndexReader,
    threshold: float = DEFAULT_THRESHOLD,
    *,
    origin: IndexOrigin,
    method: str = "minhash",
    keep: str = "first",
    against: SourceLike | None = None,
    keys: FieldNames = None,
    ignore_fields: FieldNames = None,
    scheduler: Any = None,
    scratch: PathLike | None = None,
) -> DuplicateReport:
    """Like `find_duplicates`, for the live documents of an index, from its stored tokens and signatures."""
    settings = make_settings(threshold, method, keep, keys, ignore_fields)
    options = ReadOptions(typed=False, ids_by_position=True)
    against_sources = [] if against is None else find_sources(against)
    inputs = Inputs([], against_sources, options, arguments=tuple(list_match_arguments(settings)), index=origin)
    catalog = reader.read_catalog()
    skipped = [entry for state in catalog.values() for entries in state.skipped.values() for entry in entries]
    with start_job(settings, reader.analyzer, scheduler, scratch) as job:
        partitions = list_segment_partitions(reader)
        sketches = job.sketch_partitions(partial(sketch_segment, settings), partitions, reader.doc_count)
        return _build_report(job, sketches, inputs, skipped)


def _build_report(
    job: Job, source_sketches: list[Sketch], inputs: Inputs, index_skipped: Sequence[Skipped] = ()
) -> DuplicateReport:
    """Sketch `inputs.against` too, run the remaining stages, and count the totals."""
    against_sketches = job.sketch_sources(inputs.against, inputs.options) if inputs.against else []
    sketches = source_sketches + against_sketches
    field_names = [name for sketch in sketches for name in (*list_field_names(sketch.mappings), *sketch.field_names)]
    validate_field_options(job.settings, list(dict.fromkeys(field_names)))
    offsets = compute_offsets([len(sketch.fingerprints.word_counts) for sketch in sketches])
    source_count = int(offsets[len(source_sketches)])
    corpus = Corpus([sketch.partition for sketch in sketches], offsets, source_count if inputs.against else None)
    fingerprints = concatenate_fingerprints(sketches, job.settings)
    mappings = dict.fromkeys(mapping for sketch in source_sketches for mapping in sketch.mappings)
    compared = {name: None for mapping in mappings for name in (mapping.title_field, *mapping.text_fields) if name}
    rejected = [*index_skipped, *(skipped for sketch in source_sketches for skipped in sketch.skipped)]
    error_keys = frozenset(skipped.file for skipped in rejected if skipped.row is None)
    partly_read_keys = error_keys.intersection(key for sketch in source_sketches for key in sketch.file_keys)
    return DuplicateReport(
        threshold=job.settings.threshold,
        method=job.settings.method,
        compared=tuple(compared),
        ignored=tuple({name: None for mapping in mappings for name in mapping.other_fields if name not in compared}),
        ignore_fields=job.settings.ignore_fields,
        document_count=source_count,
        wordless=int((fingerprints.word_counts[:source_count] == 0).sum()),
        rejected=rejected,
        against=int(offsets[-1]) - source_count if inputs.against else None,
        against_rejected=[skipped for sketch in against_sketches for skipped in sketch.skipped],
        _findings=_find_copies(job, corpus, fingerprints),
        _inputs=replace(inputs, partly_read_keys=partly_read_keys),
    )


def _find_copies(job: Job, corpus: Corpus, fingerprints: Fingerprints) -> Findings:
    """Run stages 2 to 7."""
    word_counts, text_hashes, blocking_keys, _ = fingerprints
    with track_step("Confirming exact copies"):
        # With `is_against` in the hash, each side has its own representatives, and the join matches across sides.
        hashes = text_hashes + blocking_keys + corpus.is_against
        representatives = find_representatives(corpus, hashes, word_counts, job.executor)
    is_representative = representatives == np.arange(len(representatives))
    candidates = _select_candidates(job, fingerprints, np.flatnonzero(is_representative & (word_counts > 0)))
    matches = verify_candidates(corpus, job.settings, candidates, job.executor)
    links = _link_copies(job, corpus, fingerprints, representatives, matches)
    verdicts = classify_copies(corpus, Classifier(job.settings, job.analyzer), links, job.executor)

    is_duplicate = verdicts.duplicate_of != NO_MATCH
    is_exact = is_duplicate & (text_hashes[verdicts.positions] == text_hashes[verdicts.duplicate_of])
    exact_pairs = np.stack([representatives[~is_representative], np.flatnonzero(~is_representative)], axis=1)
    paired = [exact_pairs.ravel(), *(verifier.positions for verifier in matches.verifiers)]
    grouped = [verdicts.positions, verdicts.roots, verdicts.duplicate_of[is_duplicate]]
    members = gather_members(corpus, paired, grouped, job.executor)
    return Findings(verdicts, is_exact, exact_pairs, matches.verifiers, members)


def _select_candidates(job: Job, fingerprints: Fingerprints, positions: I64) -> Candidates:
    """Return `positions` with blocking keys that are equal only for documents that may match."""
    blocking_keys, word_counts = fingerprints.blocking_keys[positions], fingerprints.word_counts[positions]
    if job.settings.method == "containment":  # A short text occurs inside long ones by chance, so separate them.
        blocking_keys += word_counts < SHORT_TEXT_WORDS
    elif job.settings.uses_lsh and len(positions):
        document_count = len(fingerprints.word_counts)
        components = find_components(job.signature_path, positions, document_count, job.settings, job.executor)
        blocking_keys += components.astype(np.uint64)
    return Candidates(positions, blocking_keys, word_counts)


def _link_copies(
    job: Job, corpus: Corpus, fingerprints: Fingerprints, representatives: I64, matches: TextMatches
) -> Links:
    """Give each document its text parent and its key parent. An exact copy inherits its representative's match."""
    positions, is_against = np.arange(len(representatives)), corpus.is_against
    parents = matches.parents[representatives]
    is_copy = parents != positions if corpus.against_start is None else is_against[parents] & ~is_against
    keeps_longest = job.settings.keep == "longest" or job.settings.method == "containment"
    order = np.lexsort((-fingerprints.word_counts * keeps_longest, ~is_against))
    ranks = np.empty_like(order)
    ranks[order] = positions
    key_parents = match_keys(_clear_collection_keys(job, corpus, fingerprints), order, corpus.against_start)
    # The containment join orders by distinct shingles, not by words, so these few text links could close a cycle.
    is_copy &= ~((ranks[parents] > ranks) & (key_parents[parents] != NO_MATCH))
    return Links(
        text_parents=np.where(is_copy, parents, NO_MATCH),
        key_parents=key_parents,
        similarities=matches.similarities[representatives],
        text_hashes=fingerprints.text_hashes,
        word_counts=fingerprints.word_counts,
        ranks=ranks,
        against_representatives=np.where(is_against & (representatives != positions), representatives, NO_MATCH),
    )


def _clear_collection_keys(job: Job, corpus: Corpus, fingerprints: Fingerprints) -> U64:
    """Zero the default keys that identify a collection, as a DOI does for passages. Return `key_hashes`."""
    for hashes in fingerprints.key_hashes.T if job.settings.keys is None else ():
        positions = np.flatnonzero((hashes != 0) & (fingerprints.word_counts >= _COLLECTION_TEXT_WORDS))
        if len(positions):
            candidates = Candidates(positions, hashes[positions], fingerprints.word_counts[positions])
            matches = verify_candidates(corpus._replace(against_start=None), _RELATED_TEXTS, candidates, job.executor)
            values, value_ids, doc_freqs = np.unique(hashes[positions], return_inverse=True, return_counts=True)
            unrelated_counts = np.bincount(value_ids, matches.parents[positions] == positions)
            is_collection = unrelated_counts >= _COLLECTION_TEXT_COUNT
            if is_collection.sum() >= _COLLECTION_RATIO * np.count_nonzero(doc_freqs > 1):
                is_collection = unrelated_counts > 1
            hashes[np.isin(hashes, values[is_collection])] = 0
    return fingerprints.key_hashes
