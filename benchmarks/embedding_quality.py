"""nDCG@10 of hybrid mode with an embedding model, beside the model alone, the model with BM25, and hybrid mode alone.

Usage: python -m benchmarks.embedding_quality INDEXES COLLECTION...

INDEXES is a directory that keeps each collection's index, since embedding is slow.
"""

import argparse
from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.timing import print_table
from ir_engine import Index, NoIndexError
from ir_engine.embeddings import embed_query
from ir_engine.evaluation.evaluate import compute_measure
from ir_engine.evaluation.qrels import find_corpus_source, read_judged_queries
from ir_engine.search.matching.prepared_query import prepare_query
from ir_engine.search.rerank import pipeline
from ir_engine.search.scoring.dense import compute_passage_cosines
from ir_engine.util.arrays import compute_offsets

_DEPTH, _FUSION_DEPTH, _RRF_CONSTANT = 10, 100, 60
_METHODS = ("Model alone", "Model + BM25", "Hybrid alone", "Hybrid with the model")


def rank_by_each_method(index: Index, text: str) -> list[list[str]]:
    """Return the ids for each of _METHODS. The model scores every passage, and is fused by reciprocal rank."""
    reader = index.reader
    doc_ids = reader.list_doc_ids()
    counts = np.concatenate([np.diff(segment.passage_offsets)[segment.is_live] for segment in reader.segments])
    cosines = compute_passage_cosines(reader.embedding_addresses, doc_ids, embed_query(reader, text))
    best_cosines = np.maximum.reduceat(cosines, compute_offsets(counts.clip(min=1))[:-1])
    by_model = reader.read_external_ids(doc_ids[np.argsort(-best_cosines)[:_FUSION_DEPTH]])
    by_bm25 = index.search(text, _FUSION_DEPTH, "keyword", syntax=False).ids
    fused = Counter[str]()
    for ids in (by_model, by_bm25):
        fused.update({id: 1 / (_RRF_CONSTANT + rank) for rank, id in enumerate(ids, 1)})
    hits = pipeline.rank_hybrid(reader, prepare_query(reader, text, False), _DEPTH)
    without_model = reader.read_external_ids(hits[0]) if hits else by_bm25
    return [by_model, [id for id, _ in fused.most_common()], without_model, index.search(text, syntax=False).ids]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", type=Path)
    parser.add_argument("collections", type=Path, nargs="+")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    rows = []
    for directory in arguments.collections:
        path, judged = arguments.indexes / directory.name, read_judged_queries(directory)
        try:
            index = Index.open(path)
        except NoIndexError:
            index = Index.build(path, find_corpus_source(directory), embedding_model=arguments.model)
        runs = zip(*(rank_by_each_method(index, text) for text in judged.queries.values()), strict=True)
        scores = (fmean(compute_measure(judged, dict(zip(judged.queries, run, strict=True)))) for run in runs)
        rows.append((directory.name, *scores))
    print_table(("nDCG@10", *_METHODS), rows)


if __name__ == "__main__":
    main()
