"""Make a corpus FACTOR times as large, without duplicate documents.

Usage: python -m benchmarks.enlarge CORPUS.jsonl OUT.jsonl [FACTOR]

The first part is the corpus itself. In each further part, a third of the tokens are replaced by nearby
tokens, and half of the rare words get a new suffix, so that the vocabulary keeps growing (Heaps' law).
"""

import sys
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.corpus import read_corpus
from ir_engine.util.arrays import compute_offsets

MAX_DISPLACEMENT = 2000


def enlarge_corpus(corpus: Path, output_path: Path, factor: int) -> None:
    records = read_corpus(corpus)
    fields = [record[field].split() for record in records for field in ("title", "text")]
    offsets = compute_offsets(list(map(len, fields))).tolist()
    counts = Counter(word for field_words in fields for word in field_words)
    word_ids = {word: index for index, word in enumerate(counts)}
    stream = np.array([word_ids[word] for field_words in fields for word in field_words])
    is_rare = np.array([count <= 2 and word.isalpha() for word, count in counts.items()])
    with output_path.open("wb") as lines:
        for part in range(factor):
            rng = np.random.default_rng(part)
            vocabulary, positions = np.array(list(counts), object), np.arange(len(stream))
            if part:
                vocabulary[is_rare & (rng.random(len(is_rare)) < 0.5)] += "".join(rng.choice(list("aeioukrnt"), 3))
                positions += rng.integers(-MAX_DISPLACEMENT, MAX_DISPLACEMENT, len(stream)) * (
                    rng.random(len(stream)) < 1 / 3
                )
            words = vocabulary[stream[positions % len(stream)]].tolist()
            for index, record in enumerate(records):
                title, text = (
                    " ".join(words[offsets[field_index] : offsets[field_index + 1]])
                    for field_index in (2 * index, 2 * index + 1)
                )
                lines.write(msgspec.json.encode({"_id": f"{part}-{record['_id']}", "title": title, "text": text}))
                lines.write(b"\n")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    enlarge_corpus(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 10)
