"""The peer libraries, each at the fastest settings found for the job."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tantivy

from benchmarks.corpus import STOPWORDS, get_full_text, stream_corpus
from ir_engine.util.executor import get_core_count


def get_directory_size(directory: Path) -> int:
    return sum(file.stat().st_size for file in directory.iterdir())


def _recreate_directory(directory: Path) -> str:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return str(directory)


def build_tantivy_index(corpus: Path, directory: Path) -> None:
    """Build an index with the same content as ours: stems, positions and stored text. tantivy parses the JSON."""
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("_id", stored=True, tokenizer_name="raw", index_option="basic")
    schema.add_text_field("title", stored=True, tokenizer_name="en_stem")
    schema.add_text_field("text", stored=True, tokenizer_name="en_stem")
    writer = tantivy.Index(schema.build(), _recreate_directory(directory)).writer(
        heap_size=1_000_000_000, num_threads=get_core_count()
    )
    with corpus.open(encoding="utf-8") as lines:
        for line in lines:
            writer.add_json(line)
    writer.commit()
    writer.wait_merging_threads()


class TantivySearch:
    """Configured for ranking only: one field, one segment, no match count, and ids from a list instead of its store."""

    def __init__(self, records: Iterable[dict[str, str]], directory: Path) -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("body", tokenizer_name="en_stem", index_option="freq")
        self.index = tantivy.Index(schema.build(), _recreate_directory(directory))
        writer = self.index.writer(heap_size=4_000_000_000, num_threads=1)
        self.ids = []
        for record in records:
            writer.add_document(tantivy.Document(body=get_full_text(record)))
            self.ids.append(record["_id"])
        writer.commit()
        writer.wait_merging_threads()
        self.index.reload()
        self.searcher = self.index.searcher()
        assert self.searcher.num_segments == 1

    def search(self, query: str, k: int = 10) -> list[str]:
        hits = self.searcher.search(self.index.parse_query(query, ["body"]), k, count=False).hits
        return [self.ids[address.doc] for _, address in hits]


class Bm25sSearch:
    """bm25s with its numba backend. It gets all queries in one call, which is much faster than one at a time."""

    def __init__(self, records: list[dict[str, str]]) -> None:
        import bm25s
        import Stemmer

        self._tokenize = bm25s.tokenize
        self._options: dict[str, Any] = {
            "stopwords": "en",
            "stemmer": Stemmer.Stemmer("english"),
            "show_progress": False,
        }
        self.ids = np.array([record["_id"] for record in records], object)
        self.model = bm25s.BM25(backend="numba")
        self.model.index(self._tokenize(list(map(get_full_text, records)), **self._options), show_progress=False)

    def search_many(self, queries: list[str], k: int = 10, thread_count: int = 1) -> list[list[str]]:
        tokens = self._tokenize(queries, return_ids=False, **self._options)
        rows = self.model.retrieve(tokens, k=k, n_threads=thread_count, show_progress=False).documents
        return list(self.ids[rows].tolist())


def run_peer_pipeline(corpus: Path, directory: Path) -> None:
    """The equivalent of a full build, from peer libraries. They share one tokenization, and none tags words."""
    import rensa
    from gensim.models.phrases import Phrases
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    build_tantivy_index(corpus, directory)
    find_words = re.compile(r"\w+").findall
    texts = [find_words(get_full_text(record).lower()) for record in stream_corpus(corpus)]
    Phrases(texts, connector_words=STOPWORDS).freeze()
    vectorizer = TfidfVectorizer(
        analyzer=lambda text: [word for word in text if word not in STOPWORDS],
        min_df=2,
        max_features=100_000,
        sublinear_tf=True,
        dtype=np.float32,
    )
    TruncatedSVD(128, random_state=0).fit_transform(vectorizer.fit_transform(texts))
    shingles = (list(map(" ".join, zip(text, text[1:], text[2:], strict=False))) for text in texts)
    rensa.RMinHash.digest_matrix_from_token_sets(shingles, 128, 0)
