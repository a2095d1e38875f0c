"""Embedding speed beside fastembed, with the same ONNX file and the same cores.

python -m benchmarks.embeddings speed CORPUS.jsonl [--documents N] [--rounds N] [--model NAME]
"""

import argparse
import json
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.timing import measure_best_times, print_table
from ir_engine import Index
from ir_engine.embeddings.model_files import locate_model
from ir_engine.embeddings.models import load_encoder
from ir_engine.embeddings.texts import read_embedding_texts
from ir_engine.util.executor import get_core_count


def load_fastembed(identity):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name, source = "benchmark/model", ModelSource(hf=identity.name)
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, source, identity.dimension, identity.file)
    directory = locate_model(identity.name, identity.revision, identity.file).directory
    return TextEmbedding(name, threads=get_core_count(), specific_model_path=str(directory))


def measure_speed(arguments):
    """ir-engine's time is that of a whole keyword-only build. fastembed gets the same texts, and only embeds them."""
    with arguments.corpus.open(encoding="utf-8") as lines:
        records = list(map(json.loads, islice(lines, arguments.documents)))
    encoder = load_encoder(arguments.model, None)
    peer = load_fastembed(encoder.identity)
    with tempfile.TemporaryDirectory() as scratch:

        def build_index(model):  # A new directory, since a replaced index would supply its vectors.
            return Index.build(tempfile.mkdtemp(dir=scratch), records, themes=0, phrases=False, embedding_model=model)

        def run_fastembed(texts, **options):
            return list(peer.embed(texts, **options))

        texts = [text for segment in build_index(None).reader.segments for _, text in read_embedding_texts(segment)]
        build_index(lambda batch: np.ones((len(batch), 2)))  # Loads the kernels.
        tasks = {
            "ir-engine, whole build": partial(build_index, encoder),
            "fastembed, default batches": partial(run_fastembed, texts),
            "fastembed, batches of 8 sorted by length": partial(run_fastembed, sorted(texts, key=len), batch_size=8),
        }
        times = measure_best_times(tasks, arguments.rounds)
    word_count = sum(len(text.split()) for text in texts)
    similarity = encoder.encode_passages(texts[:1])[0] @ run_fastembed(texts[:1])[0]
    print(f"{len(texts):,} passages, {word_count:,} words, {get_core_count()} cores, {encoder.identity.file}")
    print(f"The cosine between the two libraries' vectors of the first passage is {similarity:.4f}.\n")
    rows = [(name, f"{len(texts) / time:,.0f}", f"{word_count / time:,.0f}") for name, time in times.items()]
    print_table(("Method", "Passages a second", "Words a second"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    speed = parser.add_subparsers(required=True).add_parser("speed")
    speed.add_argument("corpus", type=Path)
    speed.add_argument("--documents", type=int, default=100)
    speed.add_argument("--rounds", type=int, default=2)
    speed.add_argument("--model", default="Xenova/all-MiniLM-L6-v2")
    speed.set_defaults(run=measure_speed)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
