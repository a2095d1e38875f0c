"""The interface that evaluation requires of an index. `api.Index` and `Index.build`, a layer above, implement it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from ir_engine.document.document import Document
from ir_engine.evaluation.qrels import CorpusSource
from ir_engine.search.results import Results
from ir_engine.store.reader import IndexReader


class SearchableIndex(Protocol):
    @classmethod
    def open(cls, path: Path, /) -> SearchableIndex: ...

    @property
    def reader(self) -> IndexReader: ...

    def __contains__(self, id: str, /) -> bool: ...

    def __iter__(self) -> Iterator[Document]: ...

    def get(self, id: str, /) -> Document: ...

    def search_many(self, queries: Iterable[str], k: int, mode: str, /, *, syntax: bool) -> list[Results]: ...

    def refit(self, themes: int, /) -> object: ...


class IndexFactory(Protocol):
    def __call__(
        self, path: Path, source: CorpusSource, /, *, themes: int, phrases: bool, language: str
    ) -> SearchableIndex: ...
