"""Search your own documents by words and themes, see why each hit is there, and find the copies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ir_engine.errors import (
    DamagedIndexError,
    IREngineError,
    NoIndexError,
    NotFoundError,
    QueryError,
    SourceError,
    StoreError,
    UsageError,
)

__all__ = [
    "MAX_QUERY_LENGTH",
    "Bin",
    "Block",
    "BlockingFilter",
    "Changes",
    "Cluster",
    "Comparison",
    "DamagedIndexError",
    "Document",
    "DocumentMatches",
    "DuplicateReport",
    "Facet",
    "FieldMapping",
    "Group",
    "Hit",
    "IREngineError",
    "Index",
    "IndexManager",
    "Info",
    "Match",
    "Neighbour",
    "NoIndexError",
    "NotFoundError",
    "Passage",
    "Phrase",
    "QueryError",
    "ReportTotals",
    "Results",
    "ResultsDict",
    "Senses",
    "SourceError",
    "StoreError",
    "Theme",
    "UsageError",
    "Watcher",
    "evaluate",
    "find_duplicates",
    "has_syntax",
    "is_record_source",
    "read_stdlib_documents",
    "validate_duplicate_outputs",
]

if TYPE_CHECKING:
    from ir_engine.api import Index, evaluate, is_record_source
    from ir_engine.dedup.pipeline import find_duplicates
    from ir_engine.dedup.report.json_types import ReportTotals
    from ir_engine.dedup.report.preflight import validate_duplicate_outputs
    from ir_engine.dedup.report.report import DuplicateReport
    from ir_engine.dedup.report.results import Group
    from ir_engine.document.document import Document
    from ir_engine.document.field_mapping import FieldMapping
    from ir_engine.document.structure import Block
    from ir_engine.index_manager import IndexManager
    from ir_engine.indexing.changes import Changes
    from ir_engine.indexing.info import Info
    from ir_engine.lsa.labels import Theme
    from ir_engine.mining.clustering import Cluster
    from ir_engine.mining.word_senses import Senses
    from ir_engine.mining.words.word_space import Neighbour
    from ir_engine.search.compare import Comparison
    from ir_engine.search.document_matches import DocumentMatches
    from ir_engine.search.facet_summary import Facet
    from ir_engine.search.filter_diagnosis import BlockingFilter
    from ir_engine.search.histogram import Bin
    from ir_engine.search.json_types import ResultsDict
    from ir_engine.search.passages import Passage
    from ir_engine.search.query.parser import MAX_QUERY_LENGTH, has_syntax
    from ir_engine.search.results import Hit, Match, Results
    from ir_engine.sources.stdlib import read_stdlib_documents
    from ir_engine.terms.phrase import Phrase
    from ir_engine.watcher import Watcher
else:
    # Importing numba takes longer than `--help` may, so these names are imported on first use.
    # tests/test_public_api.py checks that this table equals the imports above.
    _LAZY_EXPORTS = {
        "ir_engine.api": ("Index", "evaluate", "is_record_source"),
        "ir_engine.dedup.pipeline": ("find_duplicates",),
        "ir_engine.dedup.report.json_types": ("ReportTotals",),
        "ir_engine.dedup.report.preflight": ("validate_duplicate_outputs",),
        "ir_engine.dedup.report.report": ("DuplicateReport",),
        "ir_engine.dedup.report.results": ("Group",),
        "ir_engine.document.document": ("Document",),
        "ir_engine.document.field_mapping": ("FieldMapping",),
        "ir_engine.document.structure": ("Block",),
        "ir_engine.index_manager": ("IndexManager",),
        "ir_engine.indexing.changes": ("Changes",),
        "ir_engine.indexing.info": ("Info",),
        "ir_engine.watcher": ("Watcher",),
        "ir_engine.lsa.labels": ("Theme",),
        "ir_engine.mining.clustering": ("Cluster",),
        "ir_engine.mining.word_senses": ("Senses",),
        "ir_engine.mining.words.word_space": ("Neighbour",),
        "ir_engine.search.compare": ("Comparison",),
        "ir_engine.search.document_matches": ("DocumentMatches",),
        "ir_engine.search.facet_summary": ("Facet",),
        "ir_engine.search.filter_diagnosis": ("BlockingFilter",),
        "ir_engine.search.histogram": ("Bin",),
        "ir_engine.search.json_types": ("ResultsDict",),
        "ir_engine.search.passages": ("Passage",),
        "ir_engine.search.query.parser": ("MAX_QUERY_LENGTH", "has_syntax"),
        "ir_engine.search.results": ("Hit", "Match", "Results"),
        "ir_engine.sources.stdlib": ("read_stdlib_documents",),
        "ir_engine.terms.phrase": ("Phrase",),
    }

    def __getattr__(name: str) -> Any:
        for module_name, names in _LAZY_EXPORTS.items():
            if name in names:
                return getattr(import_module(module_name), name)
        raise AttributeError(f"module 'ir_engine' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
