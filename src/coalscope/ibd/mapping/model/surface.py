"""The segments that a map's parameters predict.

The lattice gives the effect of the landscape. Its own errors are divided out: each group of pairs
is scaled by what `ibd fit` would expect of it on an even plane, over what an endless lattice does,
at the sigma around those pairs. That also brings in the samples' exact positions and ages, and the
caller's errors.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.ibd.mapping.model.grid import Grid
from coalscope.ibd.mapping.model.lattice import Ages, Lattice, Walk
from coalscope.ibd.mapping.model.pairs import Pairs
from coalscope.ibd.models import theory
from coalscope.ibd.models.histories import PowerLaw

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_STEP = 0.2
_KNOTS = _STEP * np.arange(-10, 9)  # at which the scaling is tabled: log sigma, less the even fit's
_STRAYS = 1e-4  # the share of segments that could be anywhere, so that none has a great pull


class Layout(NamedTuple):
    """The parameters, in order. Beyond the free demes, each takes the nearest one's value."""

    of_edge: IntArray  # log sigma
    of_deme: IntArray  # log density, at the segments' median age
    beta: int
    jumps: int  # 0 if lineages diffuse, and 1 if they move a whole deme at a time
    barriers: IntArray  # log(1 + strength / spacing)

    @classmethod
    def of(cls, grid: Grid) -> Self:
        from scipy.spatial import KDTree

        ends, is_free = grid.centres[grid.edges], grid.is_free[grid.edges].all(axis=1)
        is_free |= not is_free.any()
        # Steps of one direction are kept together, so that a barrier goes on through the margin.
        places = np.hstack([ends.mean(axis=1), 9 * np.abs(ends[:, 0] - ends[:, 1])])
        of_edge = KDTree(places[is_free]).query(places)[1]
        of_edge[is_free] = np.arange(edges := is_free.sum())
        of_deme = KDTree(grid.centres[grid.is_free]).query(grid.centres)[1]
        of_deme[grid.is_free] = np.arange(demes := grid.is_free.sum())
        beta = int(edges + demes)
        barriers = beta + 2 + np.arange(len(grid.crossings))
        return cls(of_edge, edges + of_deme, beta, beta + 1, barriers)

    @property
    def size(self) -> int:
        return self.jumps + 1 + len(self.barriers)

    @property
    def sigmas(self) -> slice:
        return slice(0, self.of_edge.max() + 1)

    @property
    def densities(self) -> slice:
        return slice(self.of_edge.max() + 1, self.beta)

    def even(self) -> FloatArray:
        """The directions [4, parameter] in which an even landscape can change."""
        found = np.zeros((4, self.size))
        found[0, self.sigmas] = found[1, self.densities] = 1
        found[2, self.beta] = found[3, self.jumps] = 1
        return found


class Prediction(NamedTuple):
    point: FloatArray
    lattice: Lattice
    scale: FloatArray  # [group, class]: from the lattice's sharing to segments
    true: FloatArray
    expected: FloatArray  # with false calls


@dataclass(frozen=True, kw_only=True, eq=False)
class Surface:
    grid: Grid
    pairs: Pairs
    layout: Layout
    even: PowerLaw  # as `ibd fit` finds it
    age: float  # the segments' median
    ages: Ages  # under a constant density
    log_ages: FloatArray  # [time]: of the ancestors, over `age`
    class_ages: FloatArray  # the median for each class of length
    false: FloatArray  # [group, class]
    log_scales: FloatArray  # [knot, group, class]
    log_jumps: FloatArray  # the same: the endless lattice, over diffusion between its demes
    # Lineages gather in proportion to density to this power. It is 0 if all demes take the same
    # share of migrants, 1 if each takes as many as it sends, and 2 if each sends the same share.
    pull: int = 1
    # Slopes are most of a map's memory. So a surface and its copies keep only the last.
    _last: list[tuple[Prediction, FloatArray]] = field(default_factory=list)

    @classmethod
    def of(cls, problem: SharingProblem, even: PowerLaw, grid: Grid, pairs: Pairs) -> Self:
        values = {"sigma": even.sigma, "density": even.density, "beta": even.beta}
        # A map's answers allow for repeated meetings, at each cell's own density.
        sharing, age = replace(problem.sharing, first_meetings=None), problem.ages(values)["50"]
        geography = sharing.geography
        _, kernel, chance, rates = sharing.at(values)
        by_class = np.add.reduceat(kernel.by_bin, pairs.cuts[:-1], axis=1)
        # Where calls can join, the kernel is not the whole model.
        joining = np.add.reduceat(rates, pairs.cuts[:-1], axis=1) / (chance @ by_class + 1e-200)
        plane = replace(sharing, geography=replace(geography, gains=None))
        knots = [replace(even, sigma=even.sigma * x) for x in np.exp(_KNOTS)]
        exact = [
            pairs.rows @ (joining * (plane.chance(x, kernel)[:, :-1] @ by_class[:-1]))
            for x in knots
        ]
        older = (
            np.average(geography.ages.means[sharing.first :], weights=problem.pairs)
            if geography.ages
            else 0
        )
        t = kernel.times
        weights = by_class[:-1] / even.density_at(t + older)[:, None]
        stepping, diffusing = _endless(
            grid, pairs, np.outer([x.sigma**2 for x in knots], t), weights
        )
        strays = np.outer(
            pairs.rows.sum(axis=1), _STRAYS * pairs.counts.sum(axis=0) / pairs.rows.sum()
        )
        by_age = (problem.pairs @ chance * by_class.T)[:, :-1]
        return cls(
            grid=grid,
            pairs=pairs,
            layout=Layout.of(grid),
            even=even,
            age=age,
            ages=Ages(t, by_class[:-1]),
            log_ages=np.log((t + older) / age),
            class_ages=np.array([theory.age_quantiles(t + older, x, 0.5) for x in by_age]),
            false=pairs.rows @ (joining * by_class[-1]) + strays,
            log_scales=np.log(np.add(exact, 1e-200) / stepping).clip(-60, 30),
            log_jumps=np.log(stepping / diffusing).clip(-30, 30),
        )

    def of_class(self, index: int) -> Self:
        """The same surface, for the segments of one class of length alone."""
        names = "class_ages", "false", "log_scales", "log_jumps"
        ages = Ages(self.ages.times, self.ages.segments[:, [index]])
        tables = {x: getattr(self, x)[..., [index]] for x in names}
        return replace(self, ages=ages, pairs=self.pairs.of_class(index), **tables)

    @property
    def counts(self) -> FloatArray:
        return self.pairs.counts

    @property
    def start(self) -> FloatArray:
        density = self.even.density_at(np.array([self.age]))[0]
        return [np.log(self.even.sigma), np.log(density), self.even.beta, 0] @ self.layout.even()

    def ages_at(self, beta: float) -> Ages:
        return Ages(self.ages.times, self.ages.segments * np.exp(beta * self.log_ages)[:, None])

    def barrier_effects(self, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The barriers' effects on each edge's log sigma, and their slopes [barrier, edge].

        A barrier of strength B adds B / cosine to the length of a step. Below 0, where B has no
        meaning, the effect goes on in a straight line, so that an interval can end at 0.
        """
        own, cosines = point[self.layout.barriers, None], self.grid.crossings
        shares = np.divide(1, cosines, out=0 * cosines, where=cosines > 0)
        lengths = 1 + (shares * np.expm1(np.maximum(own, 0))).sum(axis=0)
        effects = np.log(lengths) + (shares.clip(0, 2) * np.minimum(own, 0)).sum(axis=0)
        slopes = np.where(own < 0, shares.clip(0, 2), shares * np.exp(own) / lengths)
        return -effects / 2, -slopes / 2

    @cached_property
    def _around(self) -> "csr_array":
        """[group, parameter]: the weights in the mean log sigma around its two demes."""
        from scipy.sparse import csr_array, diags_array

        grid, own = self.grid, self.layout.of_edge.repeat(2)
        touching = csr_array(
            (np.ones(len(own)), (grid.edges.ravel(), own)), (len(grid.sizes), self.layout.size)
        )
        first, second = self.pairs.sampled[self.pairs.ends.T]
        both = touching[first] + touching[second]
        return diags_array(1 / np.maximum(both.sum(axis=1), 1)) @ both

    def _tabled(self, table: FloatArray, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Values [group, class] at the sigma around each group, and their slopes in log sigma."""
        place = (self._around @ (point - self.start) - _KNOTS[0]) / _STEP
        within = place.clip(0, len(_KNOTS) - 1)
        below, each = np.minimum(within.astype(int), len(_KNOTS) - 2), np.arange(len(place))
        rise = table[below + 1, each] - table[below, each]
        values = table[below, each] + rise * (within - below)[:, None]
        return values, rise * (place == within)[:, None] / _STEP

    def walk(self, point: FloatArray) -> Walk:
        layout = self.layout
        sigmas = np.exp(point[layout.of_edge] + self.barrier_effects(point)[0])
        return Walk.of(self.grid, sigmas, np.exp(point[layout.of_deme]), self.pull)

    def at(self, point: FloatArray) -> Prediction:
        layout, lattice = self.layout, Lattice.of(self.walk(point), self.pairs.sampled)
        scales, jumps = (self._tabled(x, point)[0] for x in (self.log_scales, self.log_jumps))
        scale = np.exp(scales + point[layout.jumps] * jumps)
        shared = lattice.sharing(self.ages_at(point[layout.beta]), self.pairs.ends)
        true = scale * np.maximum(shared, 0)
        return Prediction(point, lattice, scale, true, true + self.false)

    def log_likelihoods(self, found: Prediction) -> FloatArray:
        """That of each group of pairs."""
        return (self.counts * np.log(found.expected) - found.expected).sum(axis=1)

    def _chain(self, point: FloatArray) -> "csr_array":
        """[parameter, each edge's log flow and then each deme's log density]: its effects."""
        from scipy.sparse import csr_array, eye_array, vstack

        layout, (a, b) = self.layout, self.grid.edges.T
        each = eye_array(layout.size, format="csr")
        densities, barriers = each[layout.of_deme], csr_array(self.barrier_effects(point)[1].T)
        sigmas = each[layout.of_edge] + barriers @ each[layout.barriers]
        flows = 2 * sigmas + self.pull / 2 * (densities[a] + densities[b])
        return vstack([flows, densities], "csc", np.float32).T

    def log_slopes(self, found: Prediction) -> FloatArray:
        """[parameter, group, class], of the logarithm of the expected segments."""
        if not self._last or self._last[0][0] is not found:
            self._last.clear()
            self._last.append((found, self._log_slopes(found)))
        return self._last[0][1]

    def _log_slopes(self, found: Prediction) -> FloatArray:
        (point, lattice, scale, true, expected), layout = found, self.layout
        ages, ends = self.ages_at(point[layout.beta]), self.pairs.ends
        slopes = lattice.slopes(ages, ends, self.pull, self._chain(point), scale / expected)
        tilted = Ages(ages.times, ages.segments * self.log_ages[:, None])
        slopes[layout.beta] = lattice.sharing(tilted, ends) * scale / expected
        (_, rise), (jumps, jumps_rise) = (
            self._tabled(x, point) for x in (self.log_scales, self.log_jumps)
        )
        slopes[layout.jumps], around = jumps * true / expected, self._around.tocoo()
        local = (rise + point[layout.jumps] * jumps_rise) * true / expected
        slopes[around.col, around.row] += around.data[:, None] * local[around.row]
        return slopes


def _endless(
    grid: Grid, pairs: Pairs, variances: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Sharing [knot, group, class] between the demes' centres: on a lattice, and by diffusion.

    `variances` are [knot, time], and `weights` the segments [time, class] over the density.
    """
    from scipy.special import ive

    steps = np.abs(np.subtract(*grid.centres[pairs.sampled[pairs.ends.T]])) / grid.spacing_km
    if grid.dimensions == 1:
        steps = np.hypot(*steps.T)[:, None]
    steps, group = np.unique((8 * steps).round() / 8, axis=0, return_inverse=True)
    orders, order = np.unique(steps, return_inverse=True)
    along = ive(orders[:, None], 2 * variances[:, None] / grid.spacing_km**2) / grid.spacing_km
    squares = ((grid.spacing_km * steps) ** 2).sum(axis=1)
    stepping = along[:, order].prod(axis=2) / 2
    diffusing = np.array([theory.coalescence(squares, x, x**0, grid.dimensions) for x in variances])
    return (stepping @ weights)[:, group] + 1e-200, (diffusing @ weights)[:, group] + 1e-200
