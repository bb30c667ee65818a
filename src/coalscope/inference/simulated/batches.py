"""One multinomial model, fitted to thousands of data sets at once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Held, Peaks


class Multinomial(ABC):
    """Counts in cells, whose chances a compiled kernel gives for any number of parameters.

    Each fit climbs from the best point of a lattice, which has `starts[i]` values of parameter i.
    The parameters listed in `strata` are those along which there may be several peaks. The two
    kernels see every parameter's coordinate; elsewhere a point has only the free ones.
    """

    def __init__(self, space: Space, starts: Sequence[int], strata: Sequence[int]) -> None:
        parameters = space.parameters.values()
        self._starts, self._strata = starts, strata
        self._free = np.flatnonzero([not p.fixed for p in parameters])
        self._ends = np.tile([p.to_coordinate(p.start) for p in parameters], (2, 1))
        self._ends[:, self._free] = space.low, space.high
        self._whole_lattice = self._lattice(self._ends)

    @abstractmethod
    def _shares(self, points: FloatArray) -> FloatArray: ...

    @abstractmethod
    def _climb(self, *arrays: FloatArray) -> None:
        """Pass these, the last four arguments of `_scoring.climb`, to a kernel that calls it."""

    def shares(self, points: FloatArray) -> FloatArray:
        """Chances [point, cell]."""
        return self._shares(self._with_fixed(points))

    def peaks(
        self,
        data: FloatArray,
        held: Held | None = None,
        also_from: FloatArray | None = None,
        *,
        thorough: bool = False,
    ) -> Peaks:
        """As `Simulable.peaks`. If `thorough`, as one data set always is, climb in each stratum."""
        ends, (lattice, logs) = self._ends, self._whole_lattice
        if held:
            ends = ends.copy()
            ends[:, self._free[[*held]]] = [*held.values()]
            lattice, logs = self._lattice(ends)
        if not (thorough or len(data) == 1):
            lattice = lattice.reshape(1, -1, len(self._starts))
        best = (data @ logs).reshape(len(data), *lattice.shape[:2]).argmax(axis=2)
        points = lattice[np.arange(len(lattice))[:, None], best.T]
        if also_from is not None:
            second = np.broadcast_to(self._with_fixed(also_from), points.shape[1:])
            points = np.concatenate([points, second[None]])
        points, heights = np.ascontiguousarray(points), np.empty(points.shape[:2])
        repeated = np.tile(data.astype(float), (len(points), 1))
        self._climb(ends, repeated, points.reshape(heights.size, -1), heights.ravel())
        winners = heights.argmax(axis=0), np.arange(len(data))
        return Peaks(heights[winners], points[winners][:, self._free])

    def _with_fixed(self, points: FloatArray) -> FloatArray:
        full = np.tile(self._ends[0], (len(points), 1))
        full[:, self._free] = points
        return full

    def _lattice(self, ends: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Points [stratum, point, parameter], and their log chances [cell, stratum x point]."""
        axes = [np.linspace(a, b, n if a < b else 1) for a, b, n in zip(*ends, self._starts)]
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        points = np.moveaxis(points, self._strata, range(len(self._strata)))
        points = points.reshape(math.prod(points.shape[: len(self._strata)]), -1, len(axes))
        return points, np.log(self._shares(points.reshape(-1, len(axes)))).T


class Fitted(Protocol):
    def peaks(self, data: FloatArray, *, thorough: bool) -> Peaks: ...


def likelihood_ratios(
    nulls: Sequence[Fitted], alternatives: Sequence[Fitted], data: FloatArray
) -> FloatArray:
    """For each data set, twice the log ratio of the best alternative's likelihood to the null's."""

    def best(models: Sequence[Fitted], rows: FloatArray, thorough: bool) -> FloatArray:
        return np.max([x.peaks(rows, thorough=thorough).heights for x in models], axis=0)

    alternative = best(alternatives, data, thorough=False)
    ratios = 2 * (alternative - best(nulls, data, thorough=False))
    # Only a positive ratio can reject, and a missed peak of the null's must not make one.
    if len(data) > 1 and len(rows := np.flatnonzero(ratios > 0)):
        ratios[rows] = 2 * (alternative[rows] - best(nulls, data[rows], thorough=True))
    return ratios
