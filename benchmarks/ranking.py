"""Ranking quality against bm25s, an ablation of each signal, and document similarity.

Usage: python -m benchmarks.ranking DATA [COLLECTION...]

DATA contains retrieval/NAME (collections in BEIR's layout), topics/20newsgroups.jsonl.gz and lee/. Each COLLECTION is a
further judged collection, such as a documentation site.
"""

import argparse
import gzip
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from statistics import correlation, fmean

import numpy as np

from benchmarks.corpus import read_corpus
from benchmarks.peers import Bm25sSearch
from benchmarks.timing import print_table
from ir_engine import Index
from ir_engine.evaluation.evaluate import TrecRun, compute_measure, remove_self_matches, run_queries
from ir_engine.evaluation.qrels import JudgedQueries, find_corpus_source, read_judged_queries
from ir_engine.search.matching.prepared_query import prepare_query
from ir_engine.search.rerank import pipeline
from ir_engine.search.rerank.parameters import DEFAULT_PARAMETERS, RankingParameters
from ir_engine.search.rerank.signals import SIGNALS

_QUOTED_LINE = re.compile(r"^\s*\w{0,3}[>|:#]|@|writes")
_DEPTH = 11  # nDCG@10, and an extra hit in case the query's own document is among them.
_ABSTRACT_SETS = ("cisi", "cranfield", "med", "nfcorpus", "npl", "scifact")

# A parameter is named by its field of `RankingParameters`, or by its signal.
DEFAULTS = DEFAULT_PARAMETERS._asdict() | {signal.name: signal.weight for signal in SIGNALS}
# BM25 sets the scale of the other weights. benchmarks.lookups and benchmarks.embeddings measure the rest.
_FIXED = "bm25", "identifier", "exact_form", "file_name", "embedding", "embedding_length_exponent"
_FITTED = [name for name in DEFAULTS if name not in _FIXED]
_FIT_RANGE = 3.0  # Fitting tries each parameter from its default divided by this to its default times this.
_FIT_SAMPLE_COUNT, _FIT_QUERY_COUNT = 160, 200
ABLATIONS = {
    "burstiness": {"burstiness_exponent": 0.0},
    "damping of repeated query words": {"repeat_exponent": 1.0},
    "b and feedback that follow query length": {"query_length_exponent": 0.0, "feedback_query_exponent": 0.0},
    "BM25 of the whole document": {"whole_document_odds": 0.0},
    "BM25 of the best passage": {"whole_document_odds": 1e9},
    "the boost of titles and headings": {"title_boost": 0.0},
    **{signal.name: {signal.name: 0.0} for signal in SIGNALS if signal.name in _FITTED},
    "less feedback for a known item": {"known_item_damping": 0.0},
    "negative feedback": {"negative_feedback": 0.0},
    "all feedback": {"term_feedback": 0.0, "theme_feedback": 0.0},
}


class Collection:
    def __init__(self, directory: Path, scratch_directory: Path) -> None:
        self.name, self.judged = directory.name, read_judged_queries(directory)
        self.index = Index.build(scratch_directory / f"{self.name}-index", find_corpus_source(directory))
        self._queries = {id: prepare_query(self.index.reader, text, False) for id, text in self.judged.queries.items()}

    def compute_ndcg(self, overrides: Mapping[str, float], query_count: int | None = None) -> float:
        """Return the nDCG@10 of hybrid mode on the first `query_count` queries, with `overrides` of DEFAULTS."""
        values, reader, run = DEFAULTS | overrides, self.index.reader, {}
        parameters = RankingParameters(*(float(values[name]) for name in RankingParameters._fields))
        weights = np.array([values[signal.name] for signal in SIGNALS], np.float64)
        for id, query in islice(self._queries.items(), query_count):
            hits = pipeline.rank_hybrid(reader, query, _DEPTH, parameters, weights)
            run[id] = (
                reader.read_external_ids(hits[0]) if hits else self.index.search(query.text, _DEPTH, syntax=False).ids
            )
        return self._evaluate_run(run)

    def _evaluate_run(self, run: TrecRun) -> float:
        judged = JudgedQueries(*({id: table[id] for id in run} for table in (self.judged.queries, self.judged.grades)))
        return fmean(compute_measure(judged, remove_self_matches(self.index, judged, run)))

    def evaluate_mode(self, mode: str) -> float:
        return self._evaluate_run(run_queries(self.index, self.judged, mode, _DEPTH))

    def evaluate_bm25s(self) -> float:
        records = [{"_id": document.id, "title": document.title, "text": document.text} for document in self.index]
        ranked_ids = Bm25sSearch(records).search_many(list(self.judged.queries.values()), _DEPTH)
        return self._evaluate_run(dict(zip(self.judged.queries, ranked_ids, strict=True)))


def write_thread_collection(posts: Path, directory: Path) -> Path:
    """Write a judged collection of long queries: a post, without its quoted lines, must retrieve its thread."""
    threads, records = defaultdict(list), []
    with gzip.open(posts) as lines:
        for post in map(json.loads, lines):
            lines_of_author = [
                line for line in post["text"].partition("\n--")[0].split("\n") if not _QUOTED_LINE.search(line)
            ]
            if post["split"] == "test" and len((text := "\n".join(lines_of_author)).split()) >= 15:
                records.append({"_id": post["_id"], "text": text})
                threads[re.sub(r"^(re: *)+", "", post["title"].lower()).strip()].append(records[-1])
    query_threads = [
        posts for posts in threads.values() if len(posts) in (2, 3) and 60 < len(posts[0]["text"].split()) < 400
    ]
    directory.mkdir()
    (directory / "corpus.jsonl").write_text("\n".join(map(json.dumps, records)))
    (directory / "queries.jsonl").write_text("\n".join(json.dumps(first) for first, *_ in query_threads))
    (directory / "qrels.tsv").write_text(
        "".join(f"{first['_id']}\t{post['_id']}\t1\n" for first, *replies in query_threads for post in replies)
    )
    return directory


def _scale_defaults(point: np.ndarray) -> dict[str, float]:
    """Return the parameters at `point`, each coordinate of which is from -1 to 1."""
    return {name: DEFAULTS[name] * _FIT_RANGE**exponent for name, exponent in zip(_FITTED, point, strict=True)}


def fit_without_each(collections: list[Collection]) -> dict[str, dict[str, float]]:
    """Return, by collection name, the parameters that are best for the other collections.

    Random points are evaluated once on every collection. Each fit is then a response surface: the maximum of a sum of
    one parabola for each parameter, regressed on the mean nDCG@10 of the other collections.
    """
    points = np.random.default_rng(0).uniform(-1, 1, (_FIT_SAMPLE_COUNT, len(_FITTED)))
    scores = np.array(
        [[each.compute_ndcg(_scale_defaults(point), _FIT_QUERY_COUNT) for each in collections] for point in points]
    )
    design, grid, fits = np.column_stack([points, points**2, np.ones(len(points))]), np.linspace(-1, 1, 21), {}
    for index, collection in enumerate(collections):
        coefficients = np.linalg.lstsq(design, np.delete(scores, index, axis=1).mean(axis=1))[0]
        linear, quadratic = coefficients[:-1].reshape(2, -1, 1)
        fits[collection.name] = _scale_defaults(grid[(linear * grid + quadratic * grid**2).argmax(axis=1)])
    return fits


def measure_lee_correlations(directory: Path, scratch_directory: Path) -> list[tuple[str, float, float, float]]:
    rated, background = read_corpus(directory / "corpus.jsonl"), read_corpus(directory / "background.jsonl")
    texts = {record["_id"]: record["text"] for record in rated}
    pairs = [line.split() for line in (directory / "pairs.tsv").read_text().splitlines()]
    ratings, rows = [float(rating) for _, _, rating in pairs], []
    for name, records in {"Rated and background items": rated + background, "Background alone": background}.items():
        index = Index.build(scratch_directory / name, records)
        comparisons = [index.compare(texts[first], texts[second]) for first, second, _ in pairs]
        columns = zip(
            *((item.similarity, item.theme_similarity, item.term_similarity) for item in comparisons), strict=True
        )
        rows.append((name, *(correlation(column, ratings) for column in columns)))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("collections", type=Path, nargs="*")
    parser.add_argument(
        "--fit", action="store_true", help="also fit the weights with leave-one-collection-out validation"
    )
    parser.add_argument("--lee", action="store_true", help="only measure document similarity")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        correlations = measure_lee_correlations(arguments.data / "lee", Path(temporary_directory))
    print_table(("Lee: Pearson r, indexing", "similarity", "themes", "terms"), correlations)
    if arguments.lee:
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        scratch_directory = Path(temporary_directory)
        directories = [*sorted((arguments.data / "retrieval").iterdir()), *arguments.collections]
        collections = [Collection(directory, scratch_directory) for directory in directories]
        posts = arguments.data / "topics/20newsgroups.jsonl.gz"
        threads = Collection(write_thread_collection(posts, scratch_directory / "threads"), scratch_directory)
        header = ("nDCG@10", *(each.name for each in collections), "abstracts", "mean", "threads")

        def make_row(label: str, score: Callable[[Collection], float]) -> tuple[object, ...]:
            scores = {collection.name: score(collection) for collection in collections}
            abstract_scores = [scores[name] for name in _ABSTRACT_SETS if name in scores] or [float("nan")]
            return label, *scores.values(), fmean(abstract_scores), fmean(scores.values()), score(threads)

        rows = [make_row("bm25s", Collection.evaluate_bm25s)]
        rows += [
            make_row(mode, lambda collection, mode=mode: collection.evaluate_mode(mode))
            for mode in ("keyword", "theme", "hybrid")
        ]
        if arguments.fit:
            fits = fit_without_each(collections)
            mean_fit = {name: fmean(fit[name] for fit in fits.values()) for name in _FITTED}
            rows.append(make_row("fitted on the others", lambda each: each.compute_ndcg(fits.get(each.name, mean_fit))))
            print_table(
                ("Parameter", "Default", "Mean fit"), [(name, DEFAULTS[name], mean_fit[name]) for name in _FITTED]
            )
        print_table(header, rows)
        rows = [
            make_row(label, lambda collection, overrides=overrides: collection.compute_ndcg(overrides))
            for label, overrides in ABLATIONS.items()
        ]
        print_table(("Hybrid without", *header[1:]), rows)


if __name__ == "__main__":
    main()
