"""Reading a speed corpus, and sampling queries from it."""

import random
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from ir_engine.analysis.languages import load_stopwords

STOPWORDS = frozenset(load_stopwords("english"))


def stream_corpus(path: Path) -> Iterator[dict[str, str]]:
    with path.open("rb") as lines:
        yield from map(msgspec.json.decode, lines)


def read_corpus(path: Path, max_records: int | None = None) -> list[dict[str, str]]:
    return list(islice(stream_corpus(path), max_records))


def get_full_text(record: dict[str, str]) -> str:
    return f"{record.get('title', '')} {record['text']}"


def sample_queries(
    records: list[dict[str, str]], word_count: int, count: int, seed: int = 0, stop_words: frozenset[str] = STOPWORDS
) -> list[str]:
    """Return `count` sequences of `word_count` words from random documents, so word frequencies match the corpus."""
    rng = random.Random(f"{seed} {word_count}")
    queries: list[str] = []
    while len(queries) < count:
        content_words = [
            word for word in re.findall(r"\b[a-z]{2,}\b", rng.choice(records)["text"].lower()) if word not in stop_words
        ]
        if len(content_words) >= word_count:
            start = rng.randrange(len(content_words) - word_count + 1)
            queries.append(" ".join(content_words[start : start + word_count]))
    return queries


def sample_mixed_queries(records: list[dict[str, str]], count: int, seed: int = 0) -> list[str]:
    """Return equal numbers of queries of 2, 4 and 10 words, interleaved."""
    query_lists = [sample_queries(records, word_count, count // 3, seed) for word_count in (2, 4, 10)]
    return [query for group in zip(*query_lists, strict=True) for query in group]
