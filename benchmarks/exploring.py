"""Clustering, classification and word sense induction against gold labels, compared with scikit-learn.

python -m benchmarks.exploring DATA [--only clusters|categories|senses|speed] [--limit N]
"""

import argparse
import gzip
import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from benchmarks.timing import format_duration, measure_best_times, print_table
from ir_engine import Index

THEMES = 128
COLLECTIONS = ("cisi", "cranfield", "med", "nfcorpus", "npl", "scifact")


def read_records(path: Path, limit: int | None) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        records = list(map(json.loads, lines))
    return random.Random(0).sample(records, limit) if limit and limit < len(records) else records


def read_labelled_corpora(data_directory: Path, limit: int | None) -> Iterator[tuple[str, list[dict]]]:
    """Yield each corpus's name and records, which have a `topic` and a `split`."""
    yield "20 Newsgroups", read_records(data_directory / "topics/20newsgroups.jsonl.gz", limit)
    yield (
        "Six collections, mixed",
        [
            record
            | {
                "_id": f"{name}/{position}",
                "topic": name,
                "split": ("train", "test")[position % 2],
            }
            for name in COLLECTIONS
            for position, record in enumerate(
                read_records(data_directory / "retrieval" / name / "corpus.jsonl", min(limit or 1000, 1000))
            )
        ],
    )


def build_index(
    index_directory: Path, records: list[dict], labelled_split: str | None = None, phrases: bool = True
) -> Index:
    """Index the records without labels, except for the topics of `labelled_split`."""
    documents = (
        {"id": record["_id"], "title": record.get("title", ""), "text": record["text"]}
        | ({"topic": record["topic"]} if labelled_split and record["split"] == labelled_split else {})
        for record in records
    )
    return Index.build(index_directory, documents, replace=True, phrases=phrases)


def compute_peer_features(records: list[dict]):
    vectorizer = TfidfVectorizer(stop_words="english", min_df=2, sublinear_tf=True, dtype=np.float32)
    terms = vectorizer.fit_transform(f"{record.get('title', '')} {record['text']}" for record in records)
    return terms, normalize(TruncatedSVD(THEMES, random_state=0).fit_transform(terms))


def compute_peer_clusters(records: list[dict], k: int, restarts: int = 10) -> np.ndarray:
    return KMeans(k, n_init=restarts, random_state=0).fit_predict(compute_peer_features(records)[1])


def measure_clusters(data_directory: Path, index_directory: Path, limit: int | None) -> Iterator[list[object]]:
    for name, records in read_labelled_corpora(data_directory, limit):
        labels = [record["topic"] for record in records]
        index, k = build_index(index_directory, records), len(set(labels))
        row = [name, k, nmi(labels, compute_peer_clusters(records, k))]
        for result in index.clusters(k), index.clusters():
            cluster_by_id = {id: cluster.number for cluster in result for id in cluster.members}
            row.append(nmi(labels, [cluster_by_id.get(record["_id"], -1) for record in records]))
        yield [*row, len(result)]


def measure_categories(data_directory: Path, index_directory: Path, limit: int | None) -> Iterator[list[object]]:
    for name, records in read_labelled_corpora(data_directory, limit):
        labels = np.array([record["topic"] for record in records])
        is_train = np.array([record["split"] == "train" for record in records])
        terms, themes = compute_peer_features(records)
        peer_accuracies = [
            model.fit(features[is_train], labels[is_train]).score(features[~is_train], labels[~is_train])
            for model, features in ((LogisticRegression(C=10, max_iter=1000), themes), (LinearSVC(C=0.5), terms))
        ]
        classifier = build_index(index_directory, records, "train").categorize("topic")
        topic_by_id = {record["_id"]: record["topic"] for record in records}
        is_correct = [assignment.category == topic_by_id[assignment.id] for assignment in classifier.assignments]
        confidence = np.mean([assignment.confidence for assignment in classifier.assignments])
        yield [name, *peer_accuracies, np.mean(is_correct), confidence, classifier.accuracy]


def measure_senses(data_directory: Path, index_directory: Path, limit: int | None) -> Iterator[list[object]]:
    scores = []
    for word in ("line", "interest", "serve"):
        records = read_records(data_directory / f"senses/{word}.jsonl", limit)
        labels = [record["sense"] for record in records]
        starts = [
            sum(len(token) + 1 for token in record["text"].split(" ")[: record["position"]]) for record in records
        ]
        index, k = build_index(index_directory, records), len(set(labels))
        scores.append([nmi(labels, compute_peer_clusters(records, k))])
        for result in index.senses(word, k), index.senses(word):
            predicted = [
                result.which(record["text"], position).number for record, position in zip(records, starts, strict=True)
            ]
            scores[-1].append(nmi(labels, predicted))
        yield [word, k, *scores[-1], len(result)]
    yield ["mean", "", *np.mean(scores, axis=0), ""]


def measure_speed(data_directory: Path, index_directory: Path, limit: int | None) -> Iterator[list[object]]:
    """Time the clustering of in-memory texts into 20 clusters. The engine's time includes writing a search index."""
    records = next(read_labelled_corpora(data_directory, limit))[1]
    index_path = build_index(index_directory / "built", records).path
    times = measure_best_times(
        {
            "scikit-learn: TF-IDF, SVD, k-means with one start": lambda: compute_peer_clusters(records, 20, 1),
            "scikit-learn, with ten starts": lambda: compute_peer_clusters(records, 20),
            "ir-engine: build and cluster": lambda: build_index(index_directory / "timed", records).clusters(20),
            "ir-engine, without phrases": lambda: build_index(
                index_directory / "timed", records, phrases=False
            ).clusters(20),
            "ir-engine: open an index and cluster": lambda: Index.open(index_path).clusters(20),
        }
    )
    baseline_seconds = next(iter(times.values()))
    for name, time in times.items():
        yield [name, format_duration(time), f"{time / baseline_seconds:.2f}"]


TABLES = {
    "clusters": (measure_clusters, ["NMI", "Groups", "LSA + k-means", "Number given", "Number chosen", "Chosen"]),
    "categories": (
        measure_categories,
        ["Test accuracy", "LSA + logistic", "Linear SVM", "ir-engine", "Mean confidence", "Cross-validated"],
    ),
    "senses": (measure_senses, ["NMI", "Senses", "LSA + k-means", "Number given", "Number chosen", "Chosen"]),
    "speed": (measure_speed, ["20 Newsgroups, 20 clusters", "Time", "Ratio to the first"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains topics/, retrieval/ and senses/")
    parser.add_argument("--only", choices=TABLES, action="append")
    parser.add_argument("--limit", type=int, help="documents of each set, for a quick run")
    arguments = parser.parse_args()
    for table in arguments.only or TABLES:
        measure_rows, header = TABLES[table]
        with tempfile.TemporaryDirectory() as index_directory:
            print_table(header, measure_rows(arguments.data, Path(index_directory), arguments.limit))


if __name__ == "__main__":
    main()
