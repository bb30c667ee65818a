"""A habitat of any outline, in which diffusion is solved on a lattice.

The gain is the chance of meeting on that lattice, over the chance on an endless one, so most of
the lattice's own error cancels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.ibd.models.habitats import LEAST_GAIN, ROUNDING, Drawn
from coalscope.ibd.models.rivers import laplacian

_NODES = 1200  # of the lattice
_MOST_TRIED = 4_000_000  # points, inside the outline or not


class _Lattice(NamedTuple):
    spacing_km: float
    nodes: IntArray  # [node, (east, north)]
    node_of: IntArray  # [sample]
    rates: FloatArray  # [mode]: its decay with the variance, in spacings squared
    modes: FloatArray  # [node, mode]


@dataclass(frozen=True, kw_only=True, eq=False)
class Polygon(Drawn):
    """Its shape may have holes and islands."""

    @property
    def width_km(self) -> float:
        """The width of a square that has as much area for its length of coast."""
        return 4 * self.shape.area / self.shape.length

    @property
    def inland_km(self) -> FloatArray:
        import shapely

        return shapely.distance(self.shape.boundary, shapely.points(self.km))

    @cached_property
    def parts(self) -> IntArray:
        import shapely

        return shapely.STRtree(shapely.get_parts(self.shape)).nearest(shapely.points(self.km))

    @cached_property
    def _lattice(self) -> _Lattice:
        import shapely
        from scipy.spatial import KDTree

        spacing = np.sqrt(self.shape.area / _NODES)
        (low, high) = np.reshape(self.shape.bounds, (2, 2))
        if (high - low).prod() > _MOST_TRIED * spacing**2 or not spacing:
            raise InputError("the polygon is too thin.", "Give a river or shore as a line.")
        nodes = np.indices(np.ceil((high - low) / spacing).astype(int)).reshape(2, -1).T
        shapely.prepare(self.shape)
        nodes = nodes[shapely.contains_xy(self.shape, *(low + (nodes + 0.5) * spacing).T)]
        tree = KDTree(km := low + (nodes + 0.5) * spacing)
        steps = tree.query_pairs(1.1 * spacing, output_type="ndarray")
        steps = steps[shapely.covers(self.shape, shapely.linestrings(km[steps]))]
        if len(steps) < 1.5 * _NODES:  # a wide lattice has two for each node
            raise InputError("the polygon is too thin.", "Give a river or shore as a line.")
        rates, modes = np.linalg.eigh(laplacian(steps, np.ones(len(steps)), len(km)))
        # The scale makes up for the area that the lattice misses or adds.
        modes = modes * np.sqrt(len(km) / _NODES)
        return _Lattice(spacing, nodes, tree.query(self.km)[1], np.maximum(rates, 0), modes)

    def gains(self, ends: IntArray, variances: FloatArray) -> FloatArray:
        from scipy.special import ive

        spacing, nodes, node_of, rates, modes = self._lattice
        used, own = np.unique(node_of[ends], return_inverse=True)
        east, north = np.abs(np.subtract(*nodes[node_of[ends.T]])).T
        found, steps = np.ones((len(variances) + 1, len(ends))), np.arange(nodes.max() + 1)
        for i, time in reversed(list(enumerate(variances / spacing**2))):
            roots = modes[used, : rates.searchsorted(36 / time)]
            roots = roots * np.exp(-time / 2 * rates[: roots.shape[1]])
            along = ive(steps, 2 * time)
            bounded, endless = (roots @ roots.T)[*own.T], along[east] * along[north]
            gains = np.maximum(bounded, 0) / np.maximum(endless, ROUNDING) + LEAST_GAIN
            found[i] = np.where(endless > ROUNDING, gains, found[i + 1])
        return found[:-1]
