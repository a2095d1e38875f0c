"""Choosing the number of themes by nDCG@10 on judged or held-out queries."""

import os
import random
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, pstdev

from ir_engine.errors import UsageError
from ir_engine.evaluation.evaluate import compute_measure, run_queries, validate_judged_ids
from ir_engine.evaluation.index_protocol import IndexFactory, SearchableIndex
from ir_engine.evaluation.qrels import JudgedQueries, read_judged_queries
from ir_engine.indexing.operations import MAX_THEMES
from ir_engine.indexing.writer import Resources, create_writer
from ir_engine.lsa.model import get_model
from ir_engine.store.reader import IndexReader
from ir_engine.util import progress
from ir_engine.util.validation import validate_integer

_DEFAULT_THEME_COUNTS = (16, 32, 64, 128, 256)
_MIN_QUERIES, _MAX_QUERIES = 10, 500
_MIN_QUERY_WORDS, _MAX_QUERY_WORDS = 3, 12
_MAX_SCANNED_DOCUMENTS, _MAX_SCANNED_CHARACTERS = 20_000, 20_000
_WORD = re.compile(r"\S+")


@dataclass(frozen=True)
class TuningPoint:
    """The result for one number of themes.

    Attributes:
        themes: The number of fitted themes.
        hybrid: Mean nDCG@10 in hybrid mode.
        theme: Mean nDCG@10 in theme mode.
    """

    themes: int
    hybrid: float
    theme: float


@dataclass(frozen=True)
class Tuning:
    """A comparison of several numbers of themes.

    Attributes:
        points: The results, by ascending number of themes.
        best: The recommended number: `present`, unless another gains more than one standard error in hybrid mode.
        present: The index's number of themes before tuning.
        queries: The number of queries.
        judged: True if the caller supplied the queries, and False if they were held out of the documents.
        applied: Whether the index was refitted with `best` themes.
    """

    points: tuple[TuningPoint, ...]
    best: int
    present: int
    queries: int
    judged: bool
    applied: bool


def _hold_out_queries(reader: IndexReader) -> tuple[JudgedQueries, dict[str, str]]:
    """Create an inverse cloze task: a query is a span cut from a random document, which is its only relevant hit.

    Return the queries, and the remaining text of those documents by external id.
    """
    generator, doc_ids = random.Random(0), reader.list_doc_ids()
    queries, remaining_texts = {}, {}
    for index in generator.sample(range(len(doc_ids)), min(len(doc_ids), _MAX_SCANNED_DOCUMENTS)):
        document = reader.read_document(int(doc_ids[index]))
        excess_length = len(document.text) - _MAX_SCANNED_CHARACTERS
        offset = generator.randrange(excess_length) if excess_length > 0 else 0
        words = list(_WORD.finditer(document.text, offset, offset + _MAX_SCANNED_CHARACTERS))
        word_count = min(_MAX_QUERY_WORDS, len(words) // 3)
        if word_count >= _MIN_QUERY_WORDS:
            first = generator.randrange(len(words) - word_count + 1)
            start, stop = words[first].start(), words[first + word_count - 1].end()
            queries[document.id] = document.text[start:stop]
            remaining_texts[document.id] = document.text[:start] + document.text[stop:]
            if len(queries) == _MAX_QUERIES:
                break
    if len(queries) < _MIN_QUERIES:
        raise UsageError(
            f"Tuning needs {_MIN_QUERIES} documents of nine words or more to make queries from, and this index has "
            f"{len(queries)}. Add documents, or give judged queries."
        )
    return JudgedQueries(queries, {query_id: {query_id: 1} for query_id in queries}), remaining_texts


def _choose_theme_count(query_scores: dict[int, list[float]], current_count: int) -> int:
    """Return the count with the best mean, unless its paired gain over `current_count` is within a standard error."""
    best_count = max(query_scores, key=lambda count: sum(query_scores[count]))
    if current_count not in query_scores:
        return best_count
    gains = [new - old for new, old in zip(query_scores[best_count], query_scores[current_count], strict=True)]
    return best_count if fmean(gains) > pstdev(gains) / len(gains) ** 0.5 else current_count


def _copy_documents(index: SearchableIndex, directory: Path) -> SearchableIndex:
    """Return a keyword-only copy of `index`, whose documents keep their fields and headings."""
    reader = index.reader
    with create_writer(directory, replace(reader.settings, themes=0, phrases=False), False, Resources()) as writer:
        writer.update_manifest(fields=reader.fields)
        writer.merge_segments(reader.segments, {})
        writer.commit(0)
    return index.open(directory)


def tune_theme_count(
    build_index: IndexFactory,
    index: SearchableIndex,
    judged: str | os.PathLike[str] | None,
    themes: Iterable[int] | None,
    apply: bool,
) -> Tuning:
    """Score each number of themes on a temporary index. With held-out queries, it has only titles and texts."""
    current_count = get_model(index.reader).theme_count
    if not isinstance(themes, Iterable | None):
        raise UsageError(f"themes must be a list of the numbers to try, such as [64, 128], not {themes!r}.")
    counts = {validate_integer("themes", count, 1, MAX_THEMES) for count in themes or _DEFAULT_THEME_COUNTS}
    counts.add(current_count)
    queries, remaining_texts = _hold_out_queries(index.reader) if judged is None else (read_judged_queries(judged), {})
    validate_judged_ids(index, queries)
    records = (
        {"id": document.id, "title": document.title, "text": remaining_texts.get(document.id, document.text)}
        for document in index
    )
    points, hybrid_scores = [], {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        directory, language = Path(scratch, "index"), index.reader.settings.language
        if judged is None:
            trial_index = build_index(directory, records, themes=0, phrases=False, language=language)
        else:
            trial_index = _copy_documents(index, directory)
        with progress.track_step("Trying numbers of themes", len(counts)) as advance:
            for count in sorted(counts):
                trial_index.refit(count)
                fitted_count = get_model(trial_index.reader).theme_count  # Limited by the rank of the matrix.
                if fitted_count not in hybrid_scores:
                    hybrid_scores[fitted_count] = compute_measure(
                        queries, run_queries(trial_index, queries, "hybrid", 10)
                    )
                    theme_scores = compute_measure(queries, run_queries(trial_index, queries, "theme", 10))
                    points.append(TuningPoint(fitted_count, fmean(hybrid_scores[fitted_count]), fmean(theme_scores)))
                advance(1)
    best_count = _choose_theme_count(hybrid_scores, current_count)
    if applied := apply and best_count != current_count:
        index.refit(best_count)
    return Tuning(tuple(points), best_count, current_count, len(queries.queries), judged is not None, applied)
