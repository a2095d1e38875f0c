"""How well the top hit's confidence separates a collection's own queries from those of collections on other subjects.

Usage: python -m benchmarks.confidence DATA [SUBJECT=DIRECTORY ...]

DATA contains retrieval/NAME. Each further argument is a judged collection, such as programming=python-manual.
"""

import argparse
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.timing import print_table
from ir_engine import Index
from ir_engine.evaluation.qrels import find_corpus_source, read_judged_queries
from ir_engine.search.confidence import ConfidenceFeatures, convert_logit, extract_confidence_features
from ir_engine.search.matching.prepared_query import prepare_query
from ir_engine.search.rerank.passage_selection import find_best_passage
from ir_engine.util.arrays import F64, Bools

SUBJECTS = {
    "medicine": ("covidqa", "med", "nfcorpus", "scifact"),
    "physics": ("cranfield", "npl"),
    "libraries": ("cisi",),
    "meetings": ("qmsum",),
    "web-apps": ("stackfaq",),
    "programming": ("cosqa",),
}
THRESHOLD = 0.5
_MAX_OTHER_QUERY_COUNT = 150  # From each other collection, so that the large ones do not dominate.


class Samples(NamedTuple):
    """The top hit of each query in one corpus. A query without hits has confidence 0 and NaN features."""

    is_own: Bools
    confidences: F64
    features: F64


def collect_samples(index: Index, own_queries: list[str], other_queries: list[str]) -> Samples:
    texts = own_queries + other_queries
    confidences, features = np.zeros(len(texts)), np.full((len(texts), len(ConfidenceFeatures._fields)), np.nan)
    for row, text in enumerate(texts):
        if results := index.search(text, 1, syntax=False):
            query, doc_id = prepare_query(index.reader, text, False), int(results.doc_ids[0])
            confidences[row] = results[0].confidence
            features[row] = extract_confidence_features(query, doc_id, find_best_passage(query, doc_id))
    return Samples(np.arange(len(texts)) < len(own_queries), confidences, features)


def concatenate_samples(collections: list[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*collections, strict=True)))


def fit_model(collections: list[Samples]) -> LogisticRegression:
    """Fit the coefficients. The own and the other queries of each collection have the same total weight."""
    weights = np.concatenate([1 / np.bincount(is_own)[is_own.astype(int)] for is_own, _, _ in collections])
    is_own, confidences, features = concatenate_samples(collections)
    has_hit = confidences > 0
    return LogisticRegression(alpha=1e-3, tol=1e-6).fit(features[has_hit], is_own[has_hit], weights[has_hit])


def predict_confidences(model: LogisticRegression, samples: Samples) -> F64:
    confidences, has_hit = np.zeros(len(samples.is_own)), samples.confidences > 0
    features = samples.features[has_hit]
    has_whole_query = features[:, ConfidenceFeatures._fields.index("missing")] == 0
    confidences[has_hit] = list(map(convert_logit, model.decision_function(features), has_whole_query, strict=True))
    return confidences


def print_report(samples_by_name: dict[str, Samples]) -> None:
    collections = list(samples_by_name.values())
    held_out = [
        predict_confidences(fit_model([other for other in collections if other is not samples]), samples)
        for samples in collections
    ]
    rows = [
        *zip(samples_by_name, collections, held_out, strict=True),
        ("Pooled", concatenate_samples(collections), np.concatenate(held_out)),
    ]
    print_table(
        ["Corpus", "AUC", "AUC, fitted on the other sets", f"Own queries ≥ {THRESHOLD}", f"Others ≥ {THRESHOLD}"],
        (
            [
                name,
                roc_auc_score(is_own, confidences),
                roc_auc_score(is_own, held_out_confidences),
                np.mean(confidences[is_own] >= THRESHOLD),
                np.mean(confidences[~is_own] >= THRESHOLD),
            ]
            for name, (is_own, confidences, _), held_out_confidences in rows
        ),
    )
    model = fit_model(collections)
    print_table(["intercept", *ConfidenceFeatures._fields], [[*model.intercept_, *model.coef_[0]]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("collections", nargs="*", metavar="SUBJECT=DIRECTORY")
    arguments = parser.parse_args()
    subjects = {arguments.data / "retrieval" / name: subject for subject, names in SUBJECTS.items() for name in names}
    for argument in arguments.collections:
        subject, _, path = argument.partition("=")
        if not path:
            parser.error(f"Expected SUBJECT=DIRECTORY, got {argument!r}.")
        subjects[Path(path)] = subject
    queries = {directory: list(read_judged_queries(directory).queries.values()) for directory in subjects}
    for texts in queries.values():
        random.Random(0).shuffle(texts)
    samples_by_name = {}
    for directory, subject in subjects.items():
        other_queries = [
            text for other in subjects if subjects[other] != subject for text in queries[other][:_MAX_OTHER_QUERY_COUNT]
        ]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch_directory:
            index = Index.build(Path(scratch_directory, "index"), find_corpus_source(directory))
            samples_by_name[directory.name] = collect_samples(index, queries[directory], other_queries)
    print_report(samples_by_name)


if __name__ == "__main__":
    main()
