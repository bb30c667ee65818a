"""A model's likelihood over all its parameters, quick enough to fit thousands of spectra.

Expected spectra are computed once, at a table's nodes, and interpolated between them.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Parameter
from coalscope.inference.problem import Peaks
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.models import moran, theory
from coalscope.sfs.models.catalogue import GROWTH, MISORIENTATION, Family
from coalscope.sfs.models.coalescents import Tractable

LEAST_SHARE = 1e-13  # below this, a class's computed share is rounding error
_NODES = {"alpha": 17, "growth": 41}
_OTHER_NODES = 41
_DRIFT_STEP = 0.04  # in its logarithm
_STARTS = {"alpha": 5, "growth": 7, "misorientation": 4}  # along each axis; else see `_starts`


class _Nodes(NamedTuple):
    """A table, laid out as `_surface` describes."""

    lengths: FloatArray  # [row, column, class]
    unit: FloatArray  # one unit of time, on each node's scale
    grid: list[tuple[float, float]]


class Surface:
    """Points are coordinates of the family's free parameters."""

    def __init__(self, family: Family, classes: Classes) -> None:
        self.family = family
        given = family.space.parameters
        growth, error = (
            given.get(p.name, replace(p, start=0, fixed=True)) for p in (GROWTH, MISORIENTATION)
        )
        if family.has_epochs:
            self._slots = [*family.own, error]
            lengths, unit, grid = _by_drift(classes.sample_size, family.own[::2])
        else:
            idle = Parameter(name="", start=1, lower=1, upper=1, fixed=True)
            self._slots = [next((p for p in family.own if not p.fixed), idle), growth, error]
            lengths, unit, grid = _by_parameters(family, classes.sample_size, *self._slots[:2])
        both = [classes.observe(lengths), classes.observe(lengths[..., ::-1])]
        self._table = np.ascontiguousarray(np.concatenate(both, axis=-1))
        height = lengths @ np.arange(1, classes.sample_size) / classes.sample_size
        self._extents = np.dstack([x for side in both for x in (side.sum(axis=2), height, unit)])
        self._grid = np.array([*grid, (MISORIENTATION.log_offset, family.has_epochs)], float)
        self._free = np.flatnonzero([not p.fixed for p in self._slots])
        self._ends = np.transpose([_span(p) for p in self._slots]).copy()
        self._lattice = self._starts(self._ends)

    def shares(self, points: FloatArray) -> FloatArray:
        """[point, group]."""
        return self._shares(self._table, self._in_slots(points))

    def extents(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The expected length in the classes that count, and the expected height."""
        length, height, unit = self._shares(self._extents, self._in_slots(points)).T
        return length / unit, height / unit

    def peaks(
        self,
        data: FloatArray,
        held: tuple[int, float] | None = None,
        also_from: FloatArray | None = None,
        *,
        thorough: bool = False,
    ) -> Peaks:
        """Climb from the best point of a lattice. Heights are minus half the deviance.

        If `thorough`, as a single data set always is, climb from the best in each of its strata.
        """
        from coalscope.sfs.fitting import _interpolation

        ends, (lattice, logs) = self._ends, self._lattice
        if held is not None:
            ends = ends.copy()
            ends[:, self._free[held[0]]] = held[1]
            lattice, logs = self._starts(ends)
        if not (thorough or len(data) == 1):
            lattice = lattice.reshape(1, -1, len(self._slots))
        best = (data @ logs).reshape(len(data), *lattice.shape[:2]).argmax(axis=2)
        points = lattice[np.arange(len(lattice))[:, None], best.T]
        if also_from is not None:
            points = np.concatenate([points, self._in_slots(also_from)[None]])
        points, heights = np.ascontiguousarray(points), np.empty(points.shape[:2])
        each = np.tile(data.astype(float), (len(points), 1)), points.reshape(heights.size, -1)
        _interpolation.climb(self._table, self._grid, ends[0], ends[1], *each, heights.ravel())
        winners = heights.argmax(axis=0), np.arange(len(data))
        return Peaks(heights[winners], points[winners][:, self._free])

    def _in_slots(self, points: FloatArray) -> FloatArray:
        full = np.tile(self._ends[0], (len(points), 1))
        full[:, self._free] = points
        return full

    def _shares(self, table: FloatArray, points: FloatArray) -> FloatArray:
        from coalscope.sfs.fitting import _interpolation

        out = np.empty((len(points), table.shape[2] // 2))
        _interpolation.shares(table, self._grid, points, out)
        return out

    def _starts(self, ends: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A lattice [stratum, point, slot], and its log shares [group, stratum x point].

        The strata differ in the parameters that make several peaks: the model's own, or its times.
        """
        usual = {2: 9, 4: 5}[len(self.family.own)] if self.family.has_epochs else _OTHER_NODES
        axes = [
            np.linspace(low, high, _STARTS.get(p.name, usual) if low < high else 1)
            for p, low, high in zip(self._slots, *ends)
        ]
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        layers = [0, 2] if len(axes) == 5 else [0]
        points = np.moveaxis(points, layers, range(len(layers)))
        points = points.reshape(math.prod(points.shape[: len(layers)]), -1, len(axes))
        return points, np.log(self._shares(self._table, points.reshape(-1, len(axes)))).T


def _span(p: Parameter) -> tuple[float, float]:
    return (p.to_coordinate(p.start),) * 2 if p.fixed else p.coordinate_bounds


def _by_parameters(family: Family, n: int, own: Parameter, growth: Parameter) -> _Nodes:
    axes, grid = [], []
    for p in (own, growth):
        nodes = np.linspace(*_span(p), _NODES.get(p.name, _OTHER_NODES), retstep=True)
        axes.append([p.start] if p.fixed else [p.to_value(x) for x in nodes[0].tolist()])
        grid.append((nodes[0][0], nodes[1] or 1.0))
    fixed = {p.name: p.start for p in family.own}
    models = [family.at(fixed | ({} if own.fixed else {own.name: x})) for x in axes[0]]
    growths = tuple(axes[1]) if "growth" in family.space.parameters else None
    lengths = _table(tuple(models), n, growths)
    unit = 1 / lengths.sum(axis=2)
    return _Nodes(lengths * unit[..., None], unit, grid)


@functools.lru_cache(12)
def _table(models: tuple[Tractable, ...], n: int, growths: tuple[float, ...] | None) -> FloatArray:
    def row(model: Tractable) -> FloatArray:
        if growths is None:
            return theory.exact(model, n)[None]
        return moran.with_growth(model.without_growth(), n, growths)

    # Above this size each solve holds gigabytes, so they are taken in turn.
    rows = (
        parallel.map(row, models, label="Expected spectra", threads=True)
        if 300 < n <= 4000
        else map(row, models)
    )
    return np.array([*rows])


def _by_drift(n: int, drifts: list[Parameter]) -> _Nodes:
    spans = np.array([_span(p) for p in drifts])
    logs = np.arange(spans[0, 0], np.logaddexp.reduce(spans[:, 1]) + 4 * _DRIFT_STEP, _DRIFT_STEP)
    rates, weights = moran.kingman_modes(n)
    lengths, unit = np.zeros((2, len(logs), n - 1)), np.zeros((2, len(logs)))
    lengths[0] = np.exp(-np.minimum(np.outer(np.exp(logs), rates), 300)) / rates @ weights
    lengths[1, 0], unit[1, 0] = 1 / rates @ weights, 1
    return _Nodes(lengths, unit, [(0.0, 1.0), (logs[0], _DRIFT_STEP)])
