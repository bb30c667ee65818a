"""A network of rivers or shores, along which diffusion is solved on a chain of short pieces."""

import itertools as it
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.ibd.models.habitats import LEAST_GAIN, ROUNDING, Drawn

_PIECES, _MOST_PIECES = 800, 3000


def joined(lines: Any, within_km: float) -> Any:
    """Lines cut at their junctions alone. An end that nearly touches another line joins it."""
    import shapely
    from scipy.spatial import KDTree

    ends = shapely.get_coordinates([shapely.get_point(lines, x) for x in (0, -1)])
    ends = np.delete(ends, KDTree(ends).query_pairs(within_km, output_type="ndarray")[:, 1], 0)
    snapped = shapely.snap(lines, shapely.multipoints(ends), within_km)
    return shapely.line_merge(shapely.union_all(snapped))


class Pieces(NamedTuple):
    lines: Any  # [piece], shapely's
    edges: IntArray  # [edge, 2]: pieces that touch
    couplings: FloatArray  # [edge]: 1 over the distance between their middles, or less at a fork

    @classmethod
    def of(cls, shape: Any, spacing_km: float) -> Self:
        import shapely
        from shapely.ops import substring

        reaches = shapely.get_parts(shape)
        reaches = reaches[shapely.length(reaches) > 0]
        counts = np.maximum(np.round(shapely.length(reaches) / spacing_km), 1).astype(int)
        if counts.sum() > _MOST_PIECES:
            cause = f"the network has over {_MOST_PIECES:,} stretches near the samples."
            raise InputError(cause, "Leave out the smallest streams.")
        lines = np.array(
            [
                substring(reach, *span, normalized=True)
                for reach, count in zip(reaches, counts)
                for span in it.pairwise(np.linspace(0, 1, count + 1))
            ]
        )
        ends = shapely.get_coordinates([shapely.get_point(lines, x) for x in (0, -1)])
        junction = np.unique((ends / spacing_km).round(6), axis=0, return_inverse=True)[1]
        piece = np.tile(np.arange(len(lines)), 2)
        a, b = np.nonzero((junction[:, None] == junction) & (piece[:, None] < piece))
        # Half of each piece leads to the junction, which is eliminated as in a star of resistors.
        halves = 2 / shapely.length(lines)[piece]
        couplings = halves[a] * halves[b] / np.bincount(junction, halves)[junction[a]]
        return cls(lines, np.column_stack([piece[a], piece[b]]), couplings)

    @property
    def middles(self) -> FloatArray:
        import shapely

        return shapely.get_coordinates(
            shapely.line_interpolate_point(self.lines, 0.5, normalized=True)
        )

    def nearest(self, km: FloatArray) -> IntArray:
        import shapely

        return shapely.STRtree(self.lines).nearest(shapely.points(km))


def laplacian(edges: IntArray, weights: FloatArray, nodes: int) -> FloatArray:
    (a, b), found = edges.T, np.zeros((nodes, nodes))
    np.add.at(
        found, (np.r_[a, b, a, b], np.r_[a, b, b, a]), np.outer([1, 1, -1, -1], weights).ravel()
    )
    return found


def components(edges: IntArray, nodes: int) -> IntArray:
    """The connected part of a graph that each node is in."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(nodes, nodes))
    return connected_components(graph, directed=False)[1]


@dataclass(frozen=True, kw_only=True, eq=False)
class Network(Drawn):
    """Rivers, as `joined` gives them. The gain is over a straight line's, so it holds detours."""

    @property
    def dimensions(self) -> int:
        return 1

    @property
    def width_km(self) -> float:
        return self.shape.length

    @property
    def inland_km(self) -> FloatArray:
        return np.full(len(self.km), np.inf)

    @cached_property
    def parts(self) -> IntArray:
        pieces = Pieces.of(self.near_samples(float(np.ptp(self.km))).shape, self.shape.length)
        return components(pieces.edges, len(pieces.lines))[pieces.nearest(self.km)]

    def gains(self, ends: IntArray, variances: FloatArray) -> FloatArray:
        import shapely
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        pieces = Pieces.of(self.shape, spacing := self.shape.length / _PIECES)
        lengths, count = shapely.length(pieces.lines), len(pieces.lines)
        weights = laplacian(pieces.edges, pieces.couplings, count)
        rates, modes = np.linalg.eigh(weights / np.sqrt(np.outer(lengths, lengths)))
        used, own = np.unique(pieces.nearest(self.km)[ends], return_inverse=True)
        modes = (modes / np.sqrt(lengths)[:, None])[used]
        edges = np.unique(pieces.edges, axis=0)
        steps = csr_array((lengths[edges].mean(axis=1), tuple(edges.T)), (count, count))
        along = dijkstra(steps, False, used)[own[:, 0], used[own[:, 1]]]
        detour = along**2 - (np.subtract(*pieces.middles[used][own.T]) ** 2).sum(axis=1)
        found = np.ones((len(variances) + 1, len(ends)))
        for i, variance in reversed(list(enumerate(variances))):
            roots = modes[:, : rates.searchsorted(36 / variance)]
            roots = roots * np.exp(-variance / 2 * rates[: roots.shape[1]])
            bounded = np.maximum(roots @ roots.T, 0)[*own.T] * np.sqrt(4 * np.pi * variance)
            endless = np.exp(-(along**2) / (4 * variance))
            # The chain is like a line only once a lineage has had time for many more steps.
            is_sound = (endless > ROUNDING) & ((along + spacing) * spacing < variance)
            found[i] = np.where(is_sound, bounded / np.maximum(endless, ROUNDING), found[i + 1])
        return found[:-1] * np.exp(-np.outer(0.25 / variances, detour)) + LEAST_GAIN
