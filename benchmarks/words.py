"""Word spaces against human similarity ratings, and against gensim's skip-gram.

python -m benchmarks.words DATA CORPUS [--gensim]

CORPUS is any source, or an index of one.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.timing import format_duration, measure_seconds, print_table
from ir_engine import Index
from ir_engine.analysis import tokenizer
from ir_engine.store.manifest import MANIFEST_FILE
from ir_engine.util.executor import get_core_count

DATASETS = {"MEN": "men3000", "WordSim": "wordsim353", "SimLex": "simlex999"}
RANDOM_DIMENSIONS = (100, 250, 500, 1000, 2000)
MAX_SENTENCE_WORDS = 10_000  # gensim truncates longer sentences.


class SimilarityBenchmark:
    """Spearman's correlation with each data set of rated pairs, computed identically for every model."""

    def __init__(self, data_directory):
        files = (data_directory / "words" / f"{name}.tsv" for name in DATASETS.values())
        self.datasets = [[line.split("\t") for line in file.read_text().lower().splitlines()] for file in files]
        self.ratings = [np.array([float(rating) for *_, rating in pairs]) for pairs in self.datasets]

    def compute_similarities(self, model, normalize_word=str):
        """Return the model's similarity of each pair in each data set, or NaN if a word is unknown."""

        def compute_similarity(first, second):
            return model.similarity(first, second) if first in model and second in model else np.nan

        return [
            np.array([compute_similarity(normalize_word(first), normalize_word(second)) for first, second, _ in pairs])
            for pairs in self.datasets
        ]

    def correlate_all_pairs(self, similarities):
        """A pair with an unknown word gets the model's median similarity."""
        filled = (np.where(np.isnan(values), np.nanmedian(values), values) for values in similarities)
        return [float(spearmanr(*arrays).statistic) for arrays in zip(filled, self.ratings, strict=True)]

    def correlate_shared_pairs(self, similarities, models):
        """Use only the pairs that all `models` know."""
        shared = (~np.isnan(values).any(axis=0) for values in zip(*models, strict=True))
        return [
            float(spearmanr(values[is_known], ratings[is_known]).statistic)
            for values, ratings, is_known in zip(similarities, self.ratings, shared, strict=True)
        ]


def format_unknown_counts(similarities):
    return " / ".join(str(np.isnan(values).sum()) for values in similarities)


def compute_stopword_auc(index):
    """Return the probability that a content word ranks above a stopword."""
    is_stopword = np.array([word.text in index.reader.analyzer.stopwords for word in index.content_words(None)])
    return np.cumsum(~is_stopword)[is_stopword].mean() / (~is_stopword).sum()


def compute_hash_recall(space, name):
    """Return a hash's recall@10 against cosine, over 200 of the 10,000 most frequent words."""
    words = np.random.default_rng(0).permutation(space.words[:10_000])[:200].tolist()
    neighbour_sets = [
        [{neighbour.text for neighbour in space.nearest(word, 10, hash_name)} for hash_name in (None, name)]
        for word in words
    ]
    return sum(len(exact & hashed) for exact, hashed in neighbour_sets) / sum(len(exact) for exact, _ in neighbour_sets)


def compare_spaces(index, benchmark):
    for name in ("ppmi", "lsa", "random"):
        space = index.word_space(name)
        similarities = benchmark.compute_similarities(space)
        hashed = compute_hash_recall(space, "lsh"), compute_hash_recall(space, "fly")
        yield (
            name,
            space.dimensions,
            *benchmark.correlate_all_pairs(similarities),
            format_unknown_counts(similarities),
            *hashed,
        )


def compare_dimensions(path, benchmark):
    for dimensions in RANDOM_DIMENSIONS:
        space = Index.open(path).word_space("random", dimensions)  # Reopened to release the previous space.
        raw, weighted = (
            benchmark.correlate_all_pairs(benchmark.compute_similarities(variant))
            for variant in (space.unweighted(), space)
        )
        yield dimensions, *raw, *weighted


def compare_with_gensim(index, benchmark, scratch_directory):
    """The engine is timed from raw text, and gensim from a pre-tokenized file, its fastest input."""
    from gensim.models import Word2Vec

    records = [{"id": document.id, "title": document.title, "text": document.text} for document in index]
    analyzer, models, times = index.reader.analyzer, {}, {}

    def build_ppmi_space():
        return Index.build(scratch_directory / "race", records, themes=0, phrases=False, replace=True).word_space()

    def record_model(name, train, normalize_word=str):
        trained = []
        times[name] = measure_seconds(lambda: trained.append(train()))
        models[name] = benchmark.compute_similarities(trained[0], normalize_word)

    def train_skip_gram(name, prepare, normalize_word):
        file = scratch_directory / "tokens.txt"
        with file.open("w", encoding="utf-8") as lines:
            for record in records:
                words = prepare(tokenizer.tokenize_words(f"{record['title']}\n{record['text']}"))
                for start in range(0, len(words), MAX_SENTENCE_WORDS):
                    print(*words[start : start + MAX_SENTENCE_WORDS], file=lines)
        record_model(name, lambda: Word2Vec(corpus_file=str(file), sg=1, workers=get_core_count()).wv, normalize_word)

    def stem_content_words(words):
        return analyzer.stem_words([word for word in words if word not in analyzer.stopwords])

    build_ppmi_space()  # Loads the kernels.
    record_model("ir-engine ppmi, indexing included", build_ppmi_space)
    train_skip_gram("gensim skip-gram, words", list, str)
    train_skip_gram(
        "gensim skip-gram, our content stems", stem_content_words, lambda word: analyzer.stem_words([word])[0]
    )
    baseline_seconds = next(iter(times.values()))
    for name, similarities in models.items():
        scores = (
            *benchmark.correlate_all_pairs(similarities),
            format_unknown_counts(similarities),
            *benchmark.correlate_shared_pairs(similarities, models.values()),
        )
        yield name, *scores, format_duration(times[name]), f"{times[name] / baseline_seconds:.1f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains words/men3000.tsv and the other sets")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--gensim", action="store_true", help="compare with gensim instead, with timings")
    options = parser.parse_args()
    benchmark = SimilarityBenchmark(options.data)
    with tempfile.TemporaryDirectory() as directory:
        scratch_directory, path = Path(directory), options.corpus
        if not (path / MANIFEST_FILE).exists():
            path = Index.build(scratch_directory / "index", path).path
        if options.gensim:
            header = ["Model", *DATASETS, "Unknown pairs", *(f"{name}, shared" for name in DATASETS), "Time", "Ratio"]
            print_table(header, compare_with_gensim(Index.open(path), benchmark, scratch_directory))
        else:
            header = ["Space", "Dimensions", *DATASETS, "Unknown pairs", "Found by lsh", "Found by fly"]
            print_table(header, compare_spaces(Index.open(path), benchmark))
            header = ["Dimensions", *(f"{name}, {variant}" for variant in ("raw", "PPMI") for name in DATASETS)]
            print_table(header, compare_dimensions(path, benchmark))
            print(f"Content words rank above stopwords in {compute_stopword_auc(Index.open(path)):.0%} of pairs.")


if __name__ == "__main__":
    main()
