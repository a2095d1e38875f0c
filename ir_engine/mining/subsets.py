"""The documents that the `cluster`, `theme` and `within` arguments of a search select."""

from collections.abc import Iterable

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.lsa.labels import list_theme_members
from ir_engine.mining.clustering import list_cluster_members
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64


def select_subset(reader: IndexReader, cluster: int | None, theme: int | None, within: Iterable[str] | None) -> I64:
    """Return the doc ids that satisfy each argument that is not None, in the order of the first such argument."""
    subsets = [
        *([] if cluster is None else [list_cluster_members(reader, cluster)]),
        *([] if theme is None else [list_theme_members(reader, theme)]),
        *([] if within is None else [_find_doc_ids(reader, within)]),
    ]
    doc_ids = subsets[0]
    for other in subsets[1:]:
        doc_ids = doc_ids[np.isin(doc_ids, other)]
    return doc_ids


def _find_doc_ids(reader: IndexReader, within: Iterable[str]) -> I64:
    if isinstance(within, str | bytes) or not isinstance(within, Iterable):
        raise UsageError(f"within must be a list of document ids, not {within!r:.80}.")
    return np.fromiter(map(reader.find_doc_id, dict.fromkeys(map(str, within))), np.int64)
