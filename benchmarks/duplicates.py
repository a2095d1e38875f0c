"""Duplicates: recall against brute force, F1 on labelled sets, and speed beside rensa and datasketch.

python -m benchmarks.duplicates quality DATA [--corpus big.jsonl]
python -m benchmarks.duplicates speed big.jsonl [--larger ten-times.jsonl]
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.corpus import get_full_text, read_corpus, stream_corpus
from benchmarks.timing import format_duration, measure_best_times, print_table
from ir_engine import find_duplicates
from ir_engine.analysis.tokenizer import tokenize_words
from ir_engine.dedup.report.report import DuplicateReport
from ir_engine.dedup.settings import SHORT_TEXT_WORDS

Records = list[dict[str, str]]
Pairs = set[frozenset[str]]

LABELLED = ("asysd-diabetes", "sra-cytology", "digital-work")
SAMPLE_SIZE = 30_000
BLOCK_ROWS = 1000
_MEASURED_RUN = """
import sys, time
from ir_engine import find_duplicates
find_duplicates([{"text": "a b c d e f g h i j k l m" + end} for end in ("", "", " n")])
start = time.perf_counter()
find_duplicates(sys.argv[1]).groups
print(time.perf_counter() - start, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024)
"""


def list_shingles(words: list[str]) -> list[str]:
    return list(map(" ".join, zip(words, words[1:], words[2:], strict=False))) or [" ".join(words)]


def compare_all_pairs(records: Records) -> dict[frozenset[str], float]:
    """Return each pair with a Jaccard similarity of 0.5 or more, except short texts whose other fields differ."""
    texts = [tokenize_words(get_full_text(record)) for record in records]
    shingle_ids: dict[str, int] = {}
    rows = [
        {shingle_ids.setdefault(shingle, len(shingle_ids)) for shingle in list_shingles(words) if shingle}
        for words in texts
    ]
    sizes = np.array(list(map(len, rows)))
    columns = [shingle_id for row in rows for shingle_id in row]
    matrix = sparse.csr_array((np.ones(len(columns)), columns, np.append(0, sizes.cumsum())))
    fields = [{k: v for k, v in record.items() if v and k not in ("_id", "title", "text")} for record in records]
    pairs = {}
    for start in range(0, len(records), BLOCK_ROWS):
        overlaps = (matrix[start : start + BLOCK_ROWS] @ matrix.T).tocoo()
        firsts, seconds = overlaps.row + start, overlaps.col
        similarities = overlaps.data / (sizes[firsts] + sizes[seconds] - overlaps.data)
        for index in np.flatnonzero((firsts < seconds) & (similarities >= 0.5)):
            first, second = firsts[index], seconds[index]
            if min(len(texts[first]), len(texts[second])) >= SHORT_TEXT_WORDS or fields[first] == fields[second]:
                pairs[frozenset((records[first]["_id"], records[second]["_id"]))] = similarities[index]
    return pairs


def compute_scores(found: Pairs, expected: Pairs) -> tuple[float, float, float]:
    """Return precision, recall and F1."""
    correct = len(found & expected)
    return (
        correct / max(len(found), 1),
        correct / max(len(expected), 1),
        2 * correct / max(len(found) + len(expected), 1),
    )


def list_pairs_within(groups: Iterable[Iterable[str]]) -> Pairs:
    return {frozenset(pair) for group in groups for pair in combinations(group, 2)}


def get_verified_pairs(report: DuplicateReport) -> Pairs:
    return {frozenset(pair[:2]) for pair in report.pairs()}


def get_grouped_pairs(report: DuplicateReport) -> Pairs:
    return list_pairs_within([group.kept, *(copy.id for copy in group.copies)] for group in report.groups)


def find_datasketch_pairs(records: Iterable[dict[str, str]]) -> Pairs:
    """Return datasketch's unverified candidates at a threshold of 0.8, with 128 hashes."""
    from datasketch import MinHash, MinHashLSH

    ids: list[str] = []

    def encode_shingles() -> Iterator[list[bytes]]:
        for record in records:
            ids.append(record["_id"])
            yield list(map(str.encode, list_shingles(re.findall(r"\w+", get_full_text(record).lower()))))

    index, found = MinHashLSH(threshold=0.8, num_perm=128), set()
    for position, signature in enumerate(MinHash.generator(encode_shingles(), num_perm=128)):
        found |= {frozenset((ids[position], ids[other])) for other in index.query(signature)}
        index.insert(position, signature, check_duplication=False)
    return found


def find_rensa_flags(corpus: Path) -> list[bool]:
    """Run rensa's fastest path, which samples the shingles, and flags rows without grouping or verifying them."""
    from rensa import RMinHash, RMinHashLSH

    texts = (list_shingles(get_full_text(record).lower().split()) for record in stream_corpus(corpus))
    matrix = RMinHash.digest_matrix_from_token_sets_rho(texts, 128, 0)
    return list(RMinHashLSH(0.8, 128, 8).query_duplicate_flags_matrix_one_shot(matrix))


def list_recall_rows(datasets: dict[str, Records]) -> Iterator[list[object]]:
    for name, records in datasets.items():
        similarities = compare_all_pairs(records)
        for threshold in (0.5, 0.8, 0.9):
            expected = {pair for pair, similarity in similarities.items() if similarity >= threshold}
            precision, recall, _ = compute_scores(get_verified_pairs(find_duplicates(records, threshold)), expected)
            yield [name, str(threshold), len(expected), recall, precision]


def list_label_rows(data: Path, datasets: dict[str, Records]) -> Iterator[list[object]]:
    for name in LABELLED:
        expected = list_pairs_within(json.loads((data / name / "clusters.json").read_text()))
        report = find_duplicates(datasets[name])
        scores = (
            *compute_scores(get_grouped_pairs(report), expected),
            compute_scores(get_verified_pairs(report), expected)[2],
        )
        yield [name, *scores, compute_scores(find_datasketch_pairs(datasets[name]), expected)[2]]


def count_removed(report: DuplicateReport, clusters: list[list[str]], drop_variants: bool) -> tuple[int, float]:
    """Return the distinct records with no copy left, and the ratio of the labelled duplicates that are removed."""
    removed = {copy.id for group in report.groups for copy in group.copies if drop_variants or not copy.conflicts}
    lost = len(removed.difference(*clusters)) + sum(removed.issuperset(cluster) for cluster in clusters)
    found = sum(min(len(removed.intersection(cluster)), len(cluster) - 1) for cluster in clusters)
    return lost, found / sum(len(cluster) - 1 for cluster in clusters)


def list_clean_rows(data: Path) -> Iterator[list[object]]:
    for name in LABELLED:
        clusters = json.loads((data / name / "clusters.json").read_text())
        report = find_duplicates(data / name / "corpus.jsonl")
        yield [name, *count_removed(report, clusters, False), *count_removed(report, clusters, True)]


def list_containment_rows(records: Records) -> Iterator[list[object]]:
    sources = [record for record in records if record["category"] == "orig"]
    answers = [record for record in records if record["category"] != "orig"]
    expected = {frozenset((r["_id"], "orig_" + r["_id"].split("_")[1])) for r in answers if r["category"] != "non"}
    categories = {record["_id"]: record["category"] for record in answers}
    for method, threshold in (("containment", 0.1), ("simhash", 0.5), ("minhash", 0.1)):
        report = find_duplicates(answers, threshold, method=method, against=sources)
        kinds = Counter(categories[copy.id] for group in report.groups for copy in group.copies)
        found = ", ".join(f"{kinds[kind]} {kind}" for kind in ("cut", "light", "heavy", "non"))
        yield [method, str(threshold), *compute_scores(get_verified_pairs(report), expected), found]


def measure_quality(data: Path, corpus: Path | None) -> None:
    datasets = {name: read_corpus(data / name / "corpus.jsonl") for name in (*LABELLED, "clough-stevenson")}
    sample = {f"first {SAMPLE_SIZE:,} of {corpus.stem}": read_corpus(corpus, SAMPLE_SIZE)} if corpus else {}
    print_table(["Set", "Threshold", "Pairs", "Recall", "Precision"], list_recall_rows(datasets | sample))
    header = ["Set", "Precision", "Recall", "F1 of groups", "F1 of pairs()", "datasketch F1"]
    print_table(header, list_label_rows(data, datasets))
    header = ["Set", "Distinct records removed", "Duplicates removed", "Distinct, --drop-variants", "Duplicates"]
    print_table(header, list_clean_rows(data))
    header = ["Method", "Threshold", "Precision", "Recall", "F1", "Answers found"]
    print_table(header, list_containment_rows(datasets["clough-stevenson"]))


def measure_speed(corpus: Path, larger: Path | None) -> None:
    times = measure_best_times(
        {"ir-engine": lambda: find_duplicates(corpus).groups, "rensa": lambda: find_rensa_flags(corpus)}, 7
    )
    times |= measure_best_times({"datasketch": lambda: find_datasketch_pairs(stream_corpus(corpus))}, rounds=1)
    rows = ([name, format_duration(time), f"{time / times['ir-engine']:.1f}x"] for name, time in times.items())
    print_table(["From the file", "Time", "Against scores"], rows)
    if larger:
        runs = {
            path.name: subprocess.check_output([sys.executable, "-c", _MEASURED_RUN, path]).split()
            for path in (corpus, larger)
        }
        first = float(runs[corpus.name][0])
        print_table(
            ["Corpus", "Time", "Growth", "Peak memory"],
            (
                [name, format_duration(float(time)), f"{float(time) / first:.1f}x", f"{int(peak) / 1e9:.2f} GB"]
                for name, (time, peak) in runs.items()
            ),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["quality", "speed"])
    parser.add_argument("path", type=Path, help="the data directory, which contains dedup/; for speed, a corpus")
    parser.add_argument("--corpus", type=Path, help="also check recall on the start of this corpus")
    parser.add_argument("--larger", type=Path, help="also measure time and memory on this corpus")
    arguments = parser.parse_args()
    if arguments.benchmark == "quality":
        measure_quality(arguments.path / "dedup", arguments.corpus)
    else:
        measure_speed(arguments.path, arguments.larger)


if __name__ == "__main__":
    main()
