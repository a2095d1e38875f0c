"""A two-dimensional map of the corpus: PCA between and within clusters, with circle packing to remove overlaps.

Points in the plane are complex numbers.
"""

from dataclasses import dataclass

import numpy as np

from ir_engine.lsa.labels import get_display_titles
from ir_engine.mining.clustering import cluster_corpus
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32, Array, sample_indexes
from ir_engine.util.cache import cached_on_owner

_MAX_POINTS, _MIN_CLUSTER_POINTS = 2000, 10
_CLUSTER_PADDING = 0.035  # The clusters' total area is that of the unit circle.
_MARGIN = 0.03
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
# The scale of the coordinates at each packing step. Clusters contract until they touch, and then only separate.
_CLUSTER_SCHEDULE, _POINT_SCHEDULE = (0.97,) * 150 + (1.0,) * 100, (1.0,) * 12


@dataclass(frozen=True)
class AtlasPoint:
    """A document on the map.

    Attributes:
        id: The document's id.
        title: Its title, or the start of its text.
        x: The horizontal coordinate, from 0 to 1.
        y: The vertical coordinate, from 0 to 1.
        cluster: The number of its cluster, which indexes `Atlas.islands`.
    """

    id: str
    title: str
    x: float
    y: float
    cluster: int


@dataclass(frozen=True)
class Island:
    """A cluster on the map.

    Attributes:
        number: The cluster's number in `Index.clusters()`.
        label: The cluster's label.
        size: Its number of documents, including those that are not drawn.
        x: The horizontal coordinate of its centre, from 0 to 1.
        y: The vertical coordinate of its centre, from 0 to 1.
    """

    number: int
    label: str
    size: int
    x: float
    y: float


@dataclass(frozen=True)
class Atlas:
    """A map on which similar clusters, and similar documents of one cluster, tend to be adjacent.

    Attributes:
        points: A sample of the documents, about 2,000 at most.
        islands: The clusters, by number.
        total: The number of documents in the index.
    """

    points: tuple[AtlasPoint, ...]
    islands: tuple[Island, ...]
    total: int


@cached_on_owner
def build_atlas(reader: IndexReader) -> Atlas:
    clusters = cluster_corpus(reader)
    if not any(len(cluster.doc_ids) for cluster in clusters):
        return Atlas((), (), reader.doc_count)
    sizes = np.array([len(cluster.doc_ids) for cluster in clusters])
    # Quotas are proportional to the square root of the size, so that one large cluster does not take all points.
    quotas = np.maximum(_MAX_POINTS * np.sqrt(sizes) // np.sqrt(sizes).sum(), _MIN_CLUSTER_POINTS).astype(int)
    counts = sizes if sizes.sum() <= _MAX_POINTS else np.minimum(sizes, quotas)
    samples = [
        cluster.doc_ids[sample_indexes(len(cluster.doc_ids), count)]
        for cluster, count in zip(clusters, counts, strict=True)
    ]
    radii = np.sqrt(counts / counts.sum())
    centres = _project_to_plane(np.array([cluster.centroid for cluster in clusters]))
    centres = _pack_circles(centres, radii + _CLUSTER_PADDING + radii.mean() / 5, _CLUSTER_SCHEDULE)
    positions = [
        centre + radius * _lay_out_cluster(reader.read_vectors(sample))
        for sample, centre, radius in zip(samples, centres, radii, strict=True)
        if len(sample)
    ]
    coordinates = _fit_to_unit_square(np.concatenate([centres, *positions]))
    doc_ids = np.concatenate(samples)
    points = zip(
        reader.read_external_ids(doc_ids),
        get_display_titles(reader, doc_ids),
        coordinates[len(clusters) :],
        np.repeat(np.arange(len(clusters)), counts).tolist(),
        strict=True,
    )
    return Atlas(
        tuple(AtlasPoint(external_id, title, x, y, cluster) for external_id, title, (x, y), cluster in points),
        tuple(
            Island(index, cluster.label, len(cluster.doc_ids), *coordinates[index])
            for index, cluster in enumerate(clusters)
        ),
        reader.doc_count,
    )


def _project_to_plane(vectors: F32) -> Array:
    """Return the first two principal components, with a root mean square of about 1 and no two points equal."""
    centred = np.pad(vectors - vectors.mean(axis=0), ((0, 0), (0, 1))).astype(np.float64)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -2:]
    components = centred @ (axes * np.sign(axes.sum(axis=0) + 1e-9))
    components /= np.maximum(components.std(axis=0), 1e-3) * np.sqrt(2)
    indexes = np.arange(len(vectors))
    jitter = np.sqrt(indexes / len(vectors)) * np.exp(1j * _GOLDEN_ANGLE * indexes)  # A Fermat spiral.
    return np.asarray(components[:, 1] + 1j * components[:, 0] + 0.05 * jitter)


def _lay_out_cluster(vectors: F32) -> Array:
    """Return points of even density in the unit circle, each at the angle and radial rank of its PCA projection."""
    projected = _project_to_plane(vectors)
    ranks = np.argsort(np.argsort(np.abs(projected)))
    points = np.exp(1j * np.angle(projected)) * 0.8 * np.sqrt(ranks / len(vectors))
    points = _pack_circles(points, np.full(len(points), 0.65 / np.sqrt(len(points))), _POINT_SCHEDULE)
    return np.asarray(points / np.maximum(np.abs(points), 1))


def _pack_circles(centres: Array, radii: Array, schedule: tuple[float, ...]) -> Array:
    """For each factor of `schedule`, scale `centres` and move overlapping circles apart by 0.4 of the overlap each."""
    for scale in schedule:
        centres = centres * scale
        offsets = centres[:, None] - centres
        distances = np.abs(offsets)
        first, second = np.nonzero(distances < radii[:, None] + radii)
        relative_overlaps = (radii[first] + radii[second]) / np.maximum(distances[first, second], 1e-9) - 1
        np.add.at(centres, first, 0.4 * offsets[first, second] * relative_overlaps)
    return centres


def _fit_to_unit_square(points: Array) -> list[tuple[float, float]]:
    """Centre and scale `points`, preserving the aspect ratio."""
    coordinates = np.stack([points.real, points.imag], axis=1)
    low, high = coordinates.min(axis=0), coordinates.max(axis=0)
    coordinates = 0.5 + (coordinates - (low + high) / 2) * (1 - 2 * _MARGIN) / max((high - low).max(), 1e-9)
    return [(x, y) for x, y in coordinates.round(4).tolist()]
