"""Scoring each search mode against relevance judgments."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from ir_engine.errors import SourceError, UsageError
from ir_engine.evaluation.index_protocol import IndexFactory, SearchableIndex
from ir_engine.evaluation.qrels import JudgedQueries, find_corpus_source, read_judged_queries
from ir_engine.search.searcher import RANKERS
from ir_engine.util import progress
from ir_engine.util.atomic_write import resolve_output_path, write_output
from ir_engine.util.validation import validate_choice

MEASURES = ("nDCG@10", "MAP", "MRR", "R@100")
_RUN_DEPTH = 1000
_RUN_LINE = re.compile(rb"\S+ Q0 \S+ \d+ \d+ ir-engine-\w+\r?\n")

TrecRun = Mapping[str, Sequence[str]]  # A TREC run: the ranked external ids for each query id.


@dataclass(frozen=True)
class Evaluation:
    """Retrieval effectiveness on a judged collection. `evaluation[mode]` is `evaluation.scores[mode]`.

    Attributes:
        documents: The number of indexed documents.
        queries: The number of judged queries.
        scores: The mean over all queries, by mode and then by measure: "nDCG@10", "MAP", "MRR" or "R@100".
    """

    documents: int
    queries: int
    scores: dict[str, dict[str, float]]

    def __getitem__(self, mode: str) -> dict[str, float]:
        return self.scores[mode]


def validate_judged_ids(index: SearchableIndex, judged: JudgedQueries) -> None:
    external_ids = [external_id for grades in judged.grades.values() for external_id in grades]
    if not any(external_id in index for external_id in external_ids):
        example = "".join(f", whose ids are like {document.id!r}" for document in islice(index, 1))
        raise SourceError(
            f"No judged document, such as {external_ids[0]!r}, is in the corpus{example}. Check that their ids agree."
        )


def remove_self_matches(index: SearchableIndex, judged: JudgedQueries, run: TrecRun) -> TrecRun:
    """Remove each hit that is the query itself: an unjudged document with the query's id and text."""

    def is_self_match(query_id: str) -> bool:
        is_judged = query_id in judged.grades[query_id]
        return not is_judged and index.get(query_id).text.strip() == judged.queries[query_id].strip()

    return {
        query_id: [hit_id for hit_id in hit_ids if hit_id != query_id or not is_self_match(query_id)]
        for query_id, hit_ids in run.items()
    }


def run_queries(index: SearchableIndex, judged: JudgedQueries, mode: str, depth: int = _RUN_DEPTH) -> TrecRun:
    """Return the top `depth` hits of each query, which is searched without query syntax."""
    all_results = index.search_many(judged.queries.values(), depth + 1, mode, syntax=False)
    run = {query_id: results.ids for query_id, results in zip(judged.queries, all_results, strict=True)}
    return {query_id: hit_ids[:depth] for query_id, hit_ids in remove_self_matches(index, judged, run).items()}


def compute_measure(judged: JudgedQueries, run: TrecRun, name: str = "nDCG@10") -> list[float]:
    """Return the measure `name`, one of MEASURES, for each query in order."""
    from ir_measures import AP, RR, R, iter_calc, nDCG

    # ir-measures cannot parse these from their names on Python 3.14.
    requested = dict(zip(MEASURES, (nDCG @ 10, AP, RR, R @ 100), strict=True))[name]
    # Scores are derived from ranks, since trec_eval would reorder tied hits.
    scores = {
        query_id: {hit_id: float(-rank) for rank, hit_id in enumerate(hit_ids)}
        for query_id, hit_ids in run.items()
        if hit_ids
    }
    values = {metric.query_id: float(metric.value) for metric in iter_calc([requested], judged.grades, scores)}
    return [values.get(query_id, 0.0) for query_id in judged.queries]


def _escape_whitespace(text: str) -> str:
    return re.sub(r"\s", lambda match: quote(match[0]), text)


def _write_run(path: Path, run: TrecRun, mode: str) -> None:
    with write_output(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        for query_id, hit_ids in run.items():
            for rank, hit_id in enumerate(map(_escape_whitespace, hit_ids), 1):
                file.write(
                    f"{_escape_whitespace(query_id)} Q0 {hit_id} {rank} {_RUN_DEPTH + 1 - rank} ir-engine-{mode}\n"
                )


def _resolve_run_path(run_file: str | os.PathLike[str]) -> Path:
    """Accept a new file, or an earlier run of this engine, which is empty if it had no hits."""
    path = resolve_output_path(run_file)
    if path.exists():
        with path.open("rb") as file:
            if not all(map(_RUN_LINE.fullmatch, file)):
                raise UsageError(f"{path} exists and is not a run file, so it is not replaced. Choose another name.")
    return path


def evaluate_collection(
    build_index: IndexFactory,
    directory: str | os.PathLike[str],
    mode: str | None = None,
    run_file: str | os.PathLike[str] | None = None,
    *,
    themes: int = 128,
    language: str = "auto",
) -> Evaluation:
    """Index the collection in `directory`, and score `mode` or all modes. `run_file` gets the first mode's run."""
    modes = list(RANKERS) if mode is None else [validate_choice("mode", mode, RANKERS)]
    source = find_corpus_source(directory)
    judged = read_judged_queries(directory)
    run_path = None if run_file is None else _resolve_run_path(run_file)
    themes = 0 if modes == ["keyword"] else themes
    scores = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        index = build_index(Path(scratch, "index"), source, themes=themes, phrases=bool(themes), language=language)
        validate_judged_ids(index, judged)
        with progress.track_step("Searching", len(modes)) as advance:
            for mode in modes:
                run = run_queries(index, judged, mode)
                scores[mode] = {name: sum(compute_measure(judged, run, name)) / len(run) for name in MEASURES}
                if run_path and mode == modes[0]:
                    _write_run(run_path, run, mode)
                advance(1)
        return Evaluation(index.reader.doc_count, len(judged.queries), scores)
