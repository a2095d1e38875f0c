"""How many of the best two-word phrases WordNet lists, by score and filter, beside gensim's Phrases.

python -m benchmarks.phrases DATA [--sets med scifact] [--time CORPUS.jsonl]
"""

import argparse
import json
import re
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from gensim.models.phrases import ENGLISH_CONNECTOR_WORDS, Phrases

from benchmarks.timing import format_duration, measure_best_times, measure_seconds, print_table
from ir_engine import Index
from ir_engine.analysis.languages import load_stopwords
from ir_engine.terms.candidates import find_candidates
from ir_engine.terms.contexts import read_contexts
from ir_engine.terms.examples import find_examples
from ir_engine.terms.extraction import filter_candidates, find_phrases, get_connector_hashes
from ir_engine.terms.tagger import load_tagger
from ir_engine.util.executor import start_executor

TOP_K = 500
CANDIDATE_COUNT = 2000  # Enough candidates for TOP_K to pass the filters.
PLURALS = (("", ""), ("s", ""), ("es", ""), ("ies", "y"))


def compute_precision(texts, wordnet):
    pairs = [text for text in texts if text.count(" ") == 1][:TOP_K]
    is_listed = (
        any(text.endswith(end) and text.removesuffix(end) + stem in wordnet for end, stem in PLURALS) for text in pairs
    )
    return sum(is_listed) / TOP_K


def rank_phrases(reader, tagger, executor):
    """Yield the phrases by each score, from all candidates, with and without the tag filter."""
    connector_hashes = get_connector_hashes(reader.analyzer)
    candidates = find_candidates(reader.segments, connector_hashes, executor)
    for name, scores in {"Frequency": candidates.counts, "PMI": candidates.pmi, "LLR": candidates.llr}.items():
        best = candidates.select_rows(np.argsort(-scores, kind="stable")[:CANDIDATE_COUNT])
        examples = find_examples(reader.segments, best.hashes, connector_hashes, executor)
        contexts = read_contexts(reader, examples)
        for label, optional_tagger in {"no tags": None, "tag filter": tagger}.items():
            yield (
                f"{name}, {label}",
                [phrase.text for phrase in filter_candidates(best, examples, contexts, optional_tagger)],
            )


def read_sentences(corpus):
    with corpus.open(encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            for sentence in re.split(r"[.!?]\s", f"{record.get('title', '')}. {record['text']}".lower()):
                yield re.findall(r"[^\W_]+", sentence)


def rank_gensim_phrases(corpus):
    """Yield gensim's phrases for each scorer and several minimum counts, except those that contain a stopword."""
    text, stopwords = list(read_sentences(corpus)), set(load_stopwords("english"))
    for (scoring, threshold), min_count in product({"default": 1, "npmi": 0}.items(), (3, 5, 10, 20)):
        model = Phrases(text, min_count, threshold, scoring=scoring, connector_words=ENGLISH_CONNECTOR_WORDS)
        scores = model.export_phrases()
        ranked = (phrase.split("_") for phrase in sorted(scores, key=scores.get, reverse=True))
        yield [" ".join(words) for words in ranked if not any(word in stopwords or word.isdigit() for word in words)]


def measure_quality(corpus, directory, wordnet, tagger, executor):
    index = Index.build(directory, corpus, themes=0)
    scores = {name: compute_precision(texts, wordnet) for name, texts in rank_phrases(index.reader, tagger, executor)}
    scores["`index.phrases()`"] = compute_precision([phrase.text for phrase in index.phrases(None)], wordnet)
    scores["gensim Phrases, best of 8 settings"] = max(
        compute_precision(texts, wordnet) for texts in rank_gensim_phrases(corpus)
    )
    return scores


def measure_speed(corpus, directory, executor):
    """Both sides start from tokens. ir-engine's first run also imports spaCy and loads its model."""
    reader, text = Index.build(directory, corpus, themes=0, phrases=False).reader, list(read_sentences(corpus))
    tasks = {
        "ir-engine": lambda: find_phrases(reader, executor),
        "gensim Phrases": lambda: Phrases(text, connector_words=ENGLISH_CONNECTOR_WORDS).export_phrases(),
    }
    times = {"ir-engine, first run": measure_seconds(tasks["ir-engine"])} | measure_best_times(tasks, rounds=2)
    rows = ((name, format_duration(time), f"{times['gensim Phrases'] / time:.1f}x") for name, time in times.items())
    print_table(["Finding phrases", "Time", "Speed"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["med", "scifact"])
    parser.add_argument("--time", type=Path, metavar="CORPUS")
    options = parser.parse_args()
    wordnet = set((options.data / "terms" / "wordnet_multiwords.txt").read_text("utf-8").splitlines())
    with tempfile.TemporaryDirectory() as scratch, start_executor() as executor:
        if options.time:
            measure_speed(options.time, Path(scratch, "timed"), executor)
        tagger = load_tagger("english", None)
        if isinstance(tagger, str):
            raise SystemExit(tagger)
        corpora = {name: options.data / "retrieval" / name / "corpus.jsonl" for name in options.sets}
        columns = [
            measure_quality(path, Path(scratch, name), wordnet, tagger, executor) for name, path in corpora.items()
        ]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table([f"Top {TOP_K} in WordNet", *options.sets], rows)


if __name__ == "__main__":
    main()
