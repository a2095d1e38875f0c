"""Fly hashing against random hyperplanes: how well each finds the true neighbours of GloVe words.

python -m benchmarks.hashing DATA [--plot docs/hashing.svg] [--time]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.timing import format_duration, measure_best_times, print_table, save_figure
from ir_engine.hashing import fly_hash, hamming_search, hyperplane_hash
from ir_engine.vectors.kmeans import normalize_rows

QUERY_COUNT, NEIGHBOUR_COUNT = 1000, 200
HASH_LENGTHS = (2, 4, 8, 16, 32)


class Trial:
    """A sample of query words and their true neighbours, by cosine after the mean vector is subtracted."""

    def __init__(self, vectors, seed):
        # Shuffled, because ties go to the lower row and GloVe lists frequent words first.
        self.vectors = np.random.default_rng(seed).permutation(normalize_rows(vectors - vectors.mean(axis=0)))
        self.seed = seed
        distances = cdist(self.vectors[:QUERY_COUNT], self.vectors)
        np.fill_diagonal(distances, np.inf)
        self.relevant = distances <= np.partition(distances, NEIGHBOUR_COUNT - 1)[:, NEIGHBOUR_COUNT - 1, None]

    def search(self, method):
        codes = method(self.vectors, seed=self.seed)
        return hamming_search(codes, codes[:QUERY_COUNT], NEIGHBOUR_COUNT + 1).rows

    def compute_map(self, method):
        """Mean average precision of the first 200 hits; a true neighbour that is missed counts as 0."""
        total = 0.0
        for query, rows in enumerate(self.search(method)):
            is_relevant = self.relevant[query, rows[rows != query][:NEIGHBOUR_COUNT]]
            total += (is_relevant.cumsum() / np.arange(1, NEIGHBOUR_COUNT + 1))[is_relevant].sum() / NEIGHBOUR_COUNT
        return total / QUERY_COUNT


def make_hyperplane_hash(bits):
    return partial(hyperplane_hash, bits=bits)


def make_fly_hash(active, cells):
    return partial(fly_hash, active=active, cells=cells)


def list_methods(dimension):
    """Return each method as a function of the hash length."""
    cells = 10 * dimension
    cell_bits = (cells - 1).bit_length()
    return {
        "Hyperplanes": make_hyperplane_hash,
        "Fly, 20k cells": lambda length: make_fly_hash(length, 20 * length),
        f"Fly, {cells} cells": lambda length: make_fly_hash(length, cells),
        f"Hyperplanes at equal bits ({cell_bits}k)": lambda length: make_hyperplane_hash(cell_bits * length),
    }


def compare_at_equal_time(trial, score_method):
    """For each fly hash, the longest hyperplane code that hashes and searches at least as fast."""
    cells = 10 * trial.vectors.shape[1]
    fly_hashes = {length: make_fly_hash(length, cells) for length in (4, 16, 32)}
    hyperplane_hashes = {
        bits: make_hyperplane_hash(bits) for bits in (64, 128, 256, 384, 512, 768, 1024, 1536, 2048, 3072)
    }
    times = measure_best_times(
        {method: partial(trial.search, method) for method in [*fly_hashes.values(), *hyperplane_hashes.values()]}
    )
    for length, method in fly_hashes.items():
        bits = max((bits for bits in hyperplane_hashes if times[hyperplane_hashes[bits]] <= times[method]), default=64)
        baseline = hyperplane_hashes[bits]
        yield (
            length,
            format_duration(times[method]),
            score_method(method),
            bits,
            format_duration(times[baseline]),
            score_method(baseline),
        )


def plot_curves(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (name, scores), style in zip(curves.items(), ("o-", "^-", "s-", "o--"), strict=True):
        axes.plot(HASH_LENGTHS, scores, style, label=name)
    axes.set_xscale("log", base=2)
    axes.set_xticks(HASH_LENGTHS, map(str, HASH_LENGTHS))
    axes.set(xlabel="Hash length k", ylabel="Mean average precision", ylim=(0, None))
    axes.set_title(f"Finding the {NEIGHBOUR_COUNT} nearest GloVe words")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    save_figure(figure, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains words/glove10k.npz")
    parser.add_argument("--plot", type=Path, help="draw the curves into this file")
    parser.add_argument("--time", action="store_true", help="compare at equal time too")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    vectors = np.load(options.data / "words" / "glove10k.npz")["vectors"]
    trials = [Trial(vectors, seed) for seed in range(options.seeds)]

    def score_method(method):
        return float(np.mean([trial.compute_map(method) for trial in trials]))

    methods = list_methods(vectors.shape[1])
    curves = {
        name: [score_method(make_method(length)) for length in HASH_LENGTHS] for name, make_method in methods.items()
    }
    print_table(["Hash length k", *map(str, HASH_LENGTHS)], ([name, *scores] for name, scores in curves.items()))
    cells = 10 * vectors.shape[1]
    packed = {"Fly, 5% active": make_fly_hash(None, cells), "Hyperplanes": make_hyperplane_hash(cells)}
    print_table(
        [f"Packed codes of {cells} bits", "MAP"], ((name, score_method(method)) for name, method in packed.items())
    )
    if options.time:
        print_table(
            ["Fly k", "Time", "MAP", "Hyperplane bits", "Time", "MAP"], compare_at_equal_time(trials[0], score_method)
        )
    if options.plot:
        plot_curves(curves, options.plot)


if __name__ == "__main__":
    main()
