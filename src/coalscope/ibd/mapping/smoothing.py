"""Penalised Fisher scoring, with the penalty chosen by cross-validation over places.

At each step the model is linear in its parameters, so a refit without some places is one linear
solve (Gu's performance iteration).
"""

import itertools as it
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.fitting.geography import clusters
from coalscope.ibd.mapping.model.surface import Prediction, Surface
from coalscope.ibd.models.rivers import laplacian
from coalscope.inference import cross_validation

PLACES = 36
_SPLITS = 3  # of the places into halves. Each half is fitted, and predicts the other.
_HALVES = np.arange(2**_SPLITS) >> np.arange(_SPLITS)[:, None] & 1 == np.c_[[0, 1]][..., None]
_LEVELS = 10 ** np.arange(0, 4.1, 0.5)  # of the penalty's weight, for each of the two fields
_TOP = len(_LEVELS) - 1
_RISE = 2  # levels by which a sharp penalty's weight may rise in one step
_FIRM = 4  # the level beyond which it does not rise, since a faint barrier would break up
_STEP_COSTS = 2.0, 4.0  # of a large difference in log sigma, or log density, times its logarithm
_PRIOR_SDS = 3.0, 1.0, 4.0  # of beta, the jumps and a barrier: they keep each finite
_HELD = 1e8  # the precision of a parameter that is not fitted
_DAMPING = 1.0  # added to the information, which keeps a step short where the data say nothing
_LONGEST_STEP = 2.0
_SMOOTH_STEPS, _SHARPENING_STEPS, _MOST_STEPS = 2, 3, 25
_VARIED = 0.1  # the standard deviation of log density above which the pull matters
_SETTLED = 5.0  # the gain in penalised log-likelihood, from one step, at which a search ends
_REWEIGHTINGS = 3
_INFORMING = 6000  # groups are thinned only below this share of the segments, and below one segment


class Linear(NamedTuple):
    """The likelihood about a point. A half holds the pairs with both samples in its places.

    A sample's own ancestry shows in all of its pairs. So if pairs across the halves were used, a
    map that merely fitted that ancestry would seem to predict well.
    """

    found: Prediction
    slopes: Callable[[], FloatArray]  # [parameter, group, class]
    score: FloatArray
    information: FloatArray
    half_scores: FloatArray  # [side, split, parameter]
    half_informations: FloatArray
    half_likelihoods: FloatArray  # [half]: their logarithms

    @classmethod
    def of(cls, surface: Surface, found: Prediction) -> Self:
        from coalscope.ibd.mapping.model import _gather

        slopes, size = surface.log_slopes(found), surface.layout.size
        first, second = np.sort(_parts(surface)[surface.pairs.ends]).T
        sets = np.vstack([_HALVES.reshape(2 * _SPLITS, -1), np.ones(2**_SPLITS, bool)])
        is_in = (sets[:, first] & sets[:, second]).T
        residuals = (surface.counts - found.expected)[:, :, None] * is_in[:, None]
        scores = slopes.reshape(size, -1) @ residuals.reshape(-1, len(sets)).astype(np.float32)
        weights = _thinning(found.expected.sum(axis=1))
        roots = np.sqrt(weights[:, None] * found.expected).astype(np.float32)
        informations = np.zeros((len(sets), size, size))
        for members in np.unique(is_in, axis=0):
            own = np.flatnonzero((is_in == members).all(axis=1) & (weights > 0))
            block = _gather.weighted(slopes, own, roots[own])
            information = block @ block.T
            for i in np.flatnonzero(members):
                informations[i] += information
        *halves, score = scores.T.astype(float)
        by_half = np.reshape(halves, (2, -1, size)), informations[:-1].reshape(2, -1, size, size)
        likelihoods = surface.log_likelihoods(found) @ is_in[:, :-1]
        again = partial(surface.log_slopes, found)
        return cls(found, again, score, informations[-1], *by_half, likelihoods)


def _thinning(expected: FloatArray) -> FloatArray:
    """Weights that thin the distant groups, which add little, when summing the information."""
    chance = np.minimum(expected * _INFORMING / expected.sum(), 1)
    chance = np.maximum(chance, np.minimum(expected, 1))
    return np.diff(np.floor(np.cumulative_sum(chance, include_initial=True) + 0.5)) / chance


def _parts(surface: Surface) -> IntArray:
    """For each sampled deme, a bit for its side of each split. Neighbours stay together."""
    centres = surface.grid.centres[surface.pairs.sampled]
    # A grid is full of ties, which whole numbers keep from being broken by rounding.
    centres = np.round(64 * (centres - centres[0]) / surface.grid.spacing_km)
    place = clusters(centres, np.ones(len(centres), int), PLACES)
    return (np.random.default_rng(0).permutation(place.max() + 1) % 2**_SPLITS)[place]


@dataclass(frozen=True, kw_only=True, eq=False)
class Penalty:
    """A penalty on the squared differences between neighbours, with a weight for each field.

    A sharp penalty grows only as the logarithm of a large difference, like Student's t. A barrier
    or a step then stays narrow, and causes no ripples in the land beside it.
    """

    links: IntArray  # [link, 2]: parameters
    field: IntArray  # [link]: 0 for sigma, and 1 for density
    ridge: FloatArray  # [parameter]: the precision of its prior
    centre: FloatArray
    levels: tuple[int, int] = (4, 4)  # indices into `_LEVELS`
    is_sharp: bool = False

    @classmethod
    def of(cls, surface: Surface) -> Self:
        from scipy.sparse import csr_array, triu

        grid, layout = surface.grid, surface.layout
        each, shape = np.arange(len(grid.edges)), (len(grid.edges), len(grid.sizes))
        tails, heads = (csr_array((np.ones(len(each)), (each, x)), shape) for x in grid.edges.T)
        beside = tails.T @ heads + heads.T @ tails
        # Edges are neighbours if they share a deme, or lie side by side.
        near = (tails + heads) @ (tails + heads).T + (tails @ beside @ tails.T) * (
            heads @ beside @ heads.T
        )
        links = np.vstack(
            [layout.of_edge[np.transpose(triu(near, 1).nonzero())], layout.of_deme[grid.edges]]
        )
        links = np.unique(np.sort(links[links[:, 0] != links[:, 1]]), axis=0)
        ridge = np.full(layout.size, 0.1 / layout.size)
        ridge[[layout.beta, layout.jumps]] = np.power(_PRIOR_SDS[:2], -2)
        ridge[layout.barriers] = _PRIOR_SDS[2] ** -2
        field = (links[:, 0] >= layout.densities.start).astype(int)
        return cls(links=links, field=field, ridge=ridge, centre=surface.start)

    def holding(self, point: FloatArray, held: list[int]) -> Self:
        """With some parameters kept at their values in `point`."""
        is_held = np.isin(np.arange(len(point)), held)
        ridge, centre = np.where(is_held, _HELD, self.ridge), np.where(is_held, point, self.centre)
        return replace(self, ridge=ridge, centre=centre)

    @property
    def weights(self) -> FloatArray:
        """The weights for sigma and for density."""
        return _LEVELS[np.array(self.levels)]

    def _squares(self, point: FloatArray) -> FloatArray:
        return self.weights[self.field] * np.subtract(*point[self.links.T]) ** 2

    def value(self, point: FloatArray) -> float:
        squares, costs = self._squares(point), np.take(_STEP_COSTS, self.field)
        terms = costs * np.log1p(squares / costs) if self.is_sharp else squares
        return float(terms.sum() + self.ridge @ (point - self.centre) ** 2) / 2

    def precision(self, point: FloatArray) -> FloatArray:
        """The precision of a quadratic about `centre` that bounds the penalty from above."""
        weights = self.weights[self.field]
        if self.is_sharp:
            weights = weights / (1 + self._squares(point) / np.take(_STEP_COSTS, self.field))
        found = laplacian(self.links, weights, len(point))
        found.flat[:: len(point) + 1] += self.ridge
        return found

    def step(self, linear: Linear) -> FloatArray:
        """The step to the nearest peak of the quadratic log-likelihood minus this penalty."""
        point, step = linear.found.point, 0 * linear.score
        for _ in range(_REWEIGHTINGS if self.is_sharp else 1):
            step = solved(*self.system(linear, point + step))
        return step

    def system(self, linear: Linear, near: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The equations for a step, with the quadratic that touches the penalty at `near`."""
        matrix = self.precision(near)
        pull = linear.score - matrix @ (linear.found.point - self.centre)
        matrix.flat[:: len(near) + 1] += _DAMPING
        return matrix + linear.information, pull


def solved(matrix: FloatArray, right: FloatArray) -> FloatArray:
    """Solve a positive definite system. This overwrites `matrix`."""
    from scipy.linalg import cho_factor, cho_solve

    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right, check_finite=False)


def _held_out(linear: Linear, penalty: Penalty) -> FloatArray:
    """Each half's misfit, after a step that is fitted to the other half."""
    point, errors = linear.found.point, []
    matrix = penalty.precision(point)
    pull = matrix @ (penalty.centre - point)
    scores, informations = linear.half_scores, linear.half_informations
    for side, split in np.ndindex(2, _SPLITS):
        step = solved(matrix + informations[side, split], pull + scores[side, split])
        errors.append(step @ (informations[1 - side, split] @ step / 2 - scores[1 - side, split]))
    return np.array(errors)


def _predictive(linear: Linear, penalty: Penalty) -> float:
    """The halves' log-likelihood, each under the fit to the other half."""
    return float(linear.half_likelihoods.sum() - _held_out(linear, penalty).sum())


_Levels = tuple[int, int]


def _moved(levels: _Levels, field: int, by: int, low: Any = 0, high: Any = _TOP) -> _Levels:
    a, b = np.clip(levels + by * np.eye(2, dtype=int)[field], low, high).tolist()
    return a, b


def _errors_of(linear: Linear, penalty: Penalty) -> Callable[[_Levels], FloatArray]:
    return cache(lambda levels: _held_out(linear, replace(penalty, levels=levels)))


def _weighted(linear: Linear, penalty: Penalty) -> Penalty:
    """For each field, the greatest weight that is within a standard error of the best.

    A sharp penalty's weights only rise, and slowly, so that its steps have time to form.
    """
    errors, best = _errors_of(linear, penalty), penalty.levels
    limits = (
        (best, np.maximum(np.minimum(np.add(best, _RISE), _FIRM), best)) if penalty.is_sharp else ()
    )
    for field, by in it.product((0, 1), (1, -1)):
        while errors(tried := _moved(best, field, by, *limits)).sum() < errors(best).sum():
            best = tried
    for field in (1, 0):
        least = errors(best)
        while (tried := _moved(best, field, 1, *limits)) != best:
            if cross_validation.simplest([errors(tried), least]):
                break
            best = tried
    return replace(penalty, levels=best)


class Fitted(NamedTuple):
    surface: Surface  # with the pull that predicts best
    linear: Linear
    penalty: Penalty
    smooth: FloatArray  # the point from which it was sharpened
    converged: bool


def fitted(surface: Surface, linear: Linear, penalty: Penalty, pulls: Sequence[int]) -> Fitted:
    """Fit a smooth map from `linear`, and then a sharp one. `pulls` are other powers to try."""
    for _ in range(_SMOOTH_STEPS):
        linear, gain = _climbed(surface, linear, penalty := _weighted(linear, penalty))
        if gain < 10 * _SETTLED:
            break
    if pulls and linear.found.point[surface.layout.densities].std() > _VARIED:
        ends = [_settled(replace(surface, pull=x), linear.found.point, penalty) for x in pulls]
        ends.append((surface, _climbed(surface, linear, penalty)[0]))
        # A greater pull lets density bend the flows, and so fit noise: only held-out pairs tell.
        surface, linear = max(ends, key=lambda x: _predictive(x[1], penalty))
    smooth, penalty = linear.found.point, replace(penalty, is_sharp=True)
    for number in range(_MOST_STEPS):
        penalty = _weighted(linear, penalty) if number < _SHARPENING_STEPS else penalty
        found, gain = _stepped(surface, linear, penalty)
        if gain < _SETTLED:  # so short a step hardly changes the slopes, which are costly
            linear = linear._replace(found=found)
            break
        linear = Linear.of(surface, found)
    return Fitted(surface, linear, penalty, smooth, gain < _SETTLED)


def _settled(surface: Surface, point: FloatArray, penalty: Penalty) -> tuple[Surface, Linear]:
    linear = Linear.of(surface, surface.at(point))
    for _ in range(_SMOOTH_STEPS):
        linear, _ = _climbed(surface, linear, penalty)
    return surface, linear


def _height(surface: Surface, found: Prediction, penalty: Penalty) -> float:
    return float(surface.log_likelihoods(found).sum()) - penalty.value(found.point)


def _climbed(surface: Surface, linear: Linear, penalty: Penalty) -> tuple[Linear, float]:
    found, gain = _stepped(surface, linear, penalty)
    return Linear.of(surface, found) if gain else linear, gain


def _stepped(surface: Surface, linear: Linear, penalty: Penalty) -> tuple[Prediction, float]:
    """Take a step, halving it until it gains anything. Returns where it leads, and the gain."""
    point = linear.found.point
    height = _height(surface, linear.found, penalty)
    step = penalty.step(linear)
    step *= min(1, _LONGEST_STEP / np.abs(step).max())
    for share in 0.5 ** np.arange(5):
        found = surface.at(point + share * step)
        if (gain := _height(surface, found, penalty) - height) > 0:
            return found, gain
    return linear.found, 0.0
