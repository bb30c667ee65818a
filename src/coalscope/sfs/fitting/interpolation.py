"""Expected spectra, computed once at a table's nodes and interpolated, for fits by the thousand.

Estimates come from exact spectra. Tests apply the interpolated ones to observed and simulated data
alike, so an error here costs power, and not validity.
"""

import functools
import itertools as it
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.simulated.batches import Multinomial
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.models import moran
from coalscope.sfs.models.catalogue import GROWTH, MISORIENTATION, Family
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.models.observation import Observation

_NODES, _SMOOTH_NODES = 41, 17  # along one axis
_COSTLY_NODES = 8, 15  # the smooth and the rest, where growth rates cannot share their solves
_MOST_MODELS = 1000  # in a table, unless four nodes to each axis make more
_STARTS = {1: 41, 2: 9, 3: 5, 4: 5}  # along each of so many own parameters; of more, 3
_DRIFT_STEP = 0.04  # in its logarithm

Grid = list[tuple[float, float, int]]  # each axis's start, step and number of nodes


class _Nodes(NamedTuple):
    lengths: FloatArray  # [node, class]
    heights: FloatArray  # [node]
    unit: FloatArray  # one unit of time, on each node's scale
    grid: Grid


class Spectra(Multinomial):
    """A family's expected shares of sites in these classes.

    `to_cells` may take the table's lengths [node, group] to other cells, linearly.
    """

    def __init__(
        self,
        family: Family,
        classes: Classes,
        to_cells: Callable[[FloatArray], FloatArray] = np.asarray,
    ) -> None:
        self.family, n, own = family, classes.sample_size, family.own
        growth, error = (
            family.space.parameters.get(p.name, replace(p, start=0, fixed=True))
            for p in (GROWTH, MISORIENTATION)
        )
        tabulate = _by_drift if family.has_epochs else _by_parameters
        lengths, height, unit, grid = tabulate(family, n)
        both = [classes.observe(side) for side in (lengths, lengths[:, ::-1])]
        self._lengths = np.ascontiguousarray(np.hstack([*map(to_cells, both)]))
        self._extents = np.column_stack([x for side in both for x in (side.sum(1), height, unit)])
        self._layout = np.array(grid, float), error.log_offset, family.has_epochs
        usual = _STARTS.get(sum(not p.fixed for p in own), 3)
        starts = [min(usual, 5) if p.is_smooth else usual for p in own]
        if family.has_epochs:  # whose several peaks differ in their times
            super().__init__(Space([*own, error]), [*starts, 4], range(0, len(own), 2))
        else:
            strata = [i for i, p in enumerate(own) if not p.fixed][:2]  # more would be too many
            super().__init__(Space([*own, growth, error]), [*starts, 7, 4], strata)

    def extents(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The expected length in the classes that count, and the expected height."""
        length, height, unit = self._shares(self._with_fixed(points), self._extents).T
        return length / unit, height / unit

    def _shares(self, points: FloatArray, table: FloatArray | None = None) -> FloatArray:
        from coalscope.sfs.fitting import _interpolation

        table = self._lengths if table is None else table
        out = np.empty((len(points), table.shape[1] // 2))
        _interpolation.shares((table, *self._layout), points, out)  # type: ignore[arg-type]
        return out

    def _climb(self, *arrays: FloatArray) -> None:
        from coalscope.sfs.fitting import _interpolation

        _interpolation.climb((self._lengths, *self._layout), *arrays)  # type: ignore[arg-type]


def _axes(family: Family) -> tuple[dict[str, list[float]], Grid]:
    """The values in the table of each of the family's own parameters, and last of growth."""
    own, growth = family.own, family.space.parameters.get(GROWTH.name)
    most = max(int(_MOST_MODELS ** (1 / max(sum(not p.fixed for p in own), 1)) + 1e-9), 4)
    smooth, rough = (_SMOOTH_NODES, _NODES) if family.is_plain else _COSTLY_NODES
    counts = [min(smooth if p.is_smooth else rough, most) for p in own]
    axes, grid = {}, []
    for p, count in zip([*own, growth or replace(GROWTH, start=0, fixed=True)], [*counts, rough]):
        nodes, step = np.linspace(*p.coordinate_bounds, count, retstep=True)
        axes[p.name] = [p.start] if p.fixed else [*map(p.to_value, nodes.tolist())]
        grid.append((nodes[0], float(step), len(axes[p.name])))
    return axes, grid


def nodes_of(family: Family) -> tuple[tuple[Tractable, ...], tuple[float, ...]]:
    """The table has a row for each of these models at each of these rates of growth in turn."""
    axes = _axes(family)[0]
    growths = tuple(axes.pop(GROWTH.name))
    return tuple(family.at(dict(zip(axes, x))) for x in it.product(*axes.values())), growths


def _by_parameters(family: Family, n: int) -> _Nodes:
    """A node for every combination of the model's own parameters, and of growth."""
    (axes, grid), (models, growths) = _axes(family), nodes_of(family)
    is_fitted = GROWTH.name in family.space.parameters  # if not, a model keeps any of its own
    lengths = _table(models, n, growths if is_fitted else None)
    heights = lengths @ np.arange(1, n) / n
    if not family.is_plain:
        names = [name for name in axes if name in family.space.parameters]
        every = (dict(zip(names, x)) for x in it.product(*axes.values()))
        lengths = _observed_table(tuple((family.at(x), family.observation(x)) for x in every), n)
    unit = 1 / lengths.sum(axis=1)
    return _Nodes(lengths * unit[:, None], heights * unit, unit, grid)


@functools.lru_cache(2)
def _observed_table(nodes: tuple[tuple[Tractable, Observation], ...], n: int) -> FloatArray:
    return np.array([observation.expected(model, n) for model, observation in nodes])


@functools.lru_cache(12)
def _table(models: tuple[Tractable, ...], n: int, growths: tuple[float, ...] | None) -> FloatArray:
    def rows(model: Tractable) -> FloatArray:
        if growths is None:
            return moran.exact(model, n)[None]
        return moran.with_growth(model.without_growth(), n, growths)

    if 300 < n <= 4000:  # above this each solve holds gigabytes, so they are taken in turn
        return np.vstack(parallel.map(rows, models, label="Expected spectra", threads=True))
    return np.vstack([*map(rows, models)])


def _by_drift(family: Family, n: int) -> _Nodes:
    """The part of a constant population's genealogy beyond each drift, and last the whole of it."""
    low, high = np.transpose(
        [(np.log(p.start),) * 2 if p.fixed else p.coordinate_bounds for p in family.own[::2]]
    )
    logs = np.arange(low[0], np.logaddexp.reduce(high) + 4 * _DRIFT_STEP, _DRIFT_STEP)
    rates, weights = moran.kingman_modes(n)
    reached = np.exp(-np.minimum(np.outer(np.r_[np.exp(logs), 0], rates), 300))
    lengths, unit = reached / rates @ weights, np.r_[np.zeros(len(logs)), 1]
    return _Nodes(lengths, lengths @ np.arange(1, n) / n, unit, [(logs[0], _DRIFT_STEP, len(logs))])
