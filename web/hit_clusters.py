"""The clusters of a search's top hits, as a filter of the search page."""

from dataclasses import dataclass
from typing import Any

from ir_engine import Cluster, Index

from .search_state import SearchPage

_MIN_HIT_COUNT, _MAX_HIT_COUNT = 12, 100


@dataclass(frozen=True)
class HitClusters:
    where: list[str]  # The filters under which the hits were clustered.
    hit_count: int
    counts: list[tuple[Cluster, int]]  # Each cluster, with the number of results that selecting it gives.
    selected: Cluster | None
    selected_ids: list[str] | None


def cluster_top_hits(index: Index, state: SearchPage, query: str) -> HitClusters:
    """Cluster the top hits. Sorting, folding, and filters set after a cluster's selection do not change them."""
    where = state.where if state.hit_cluster is None else state.hit_cluster_where
    base_options: dict[str, Any] = {"where": where, "sort": None, "fold": True}
    k = _MAX_HIT_COUNT if index.has_themes else 0
    hits = index.search(query, k, **state.model_copy(update=base_options).get_search_options(index))
    clusters = index.cluster_documents(hits.ids) if len(hits) >= _MIN_HIT_COUNT else []
    if len(clusters) < 2:
        return HitClusters(where, 0, [], None, None)
    members = {
        cluster.number: [id for hit in hits if hit.id in cluster.members for id in (hit.id, *hit.copies)]
        for cluster in clusters
    }
    ids = [id for member_ids in members.values() for id in member_ids]
    if state.sort or state.where != where:  # Both can remove hits.
        options: dict[str, Any] = state.get_search_options(index) | {"fold": False, "within": ids}
        ids = index.search(query, len(ids), **options).ids
    counts = [(cluster, len(set(members[cluster.number]).intersection(ids))) for cluster in clusters]
    selected = next((cluster for cluster in clusters if cluster.number == state.hit_cluster), None)
    return HitClusters(where, len(hits), counts, selected, members[selected.number] if selected else None)
