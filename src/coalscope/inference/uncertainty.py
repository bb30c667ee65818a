"""95% intervals from a covariance, from bootstrap refits, or from the profile likelihood."""

import functools
from dataclasses import dataclass

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError
from coalscope.inference.optimise import Optimum, climb
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Infeasible, Problem, Shifts, Spread

LEVEL = 0.95
_TAIL = (1 - LEVEL) / 2
_BATCH = 20  # bootstrap replicates in a task
_REFIT_TOLERANCE = 1e-3  # in log-likelihood, which is 0.05 standard errors from the top
_FLAT = 1e-9  # an eigenvalue of the scaled information below this is zero but for rounding


class TooFewUnits(InputError):
    """The data hold too few independent parts to measure the uncertainty."""


@dataclass(frozen=True)
class Intervals:
    """Ends for each free parameter, as coordinates."""

    low: FloatArray
    high: FloatArray
    spread: Spread | None = None


def _scaled(information: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The information scaled to a diagonal of 1 (0 for an idle parameter), and that scale."""
    diagonal = np.einsum("...ii->...i", information)
    matters = diagonal > 1e-14 * np.maximum(diagonal.max(axis=-1, keepdims=True, initial=0), 1)
    root = np.where(matters, 1 / np.sqrt(np.where(matters, diagonal, 1)), 0)
    scale = root[..., :, None] * root[..., None, :]
    return information * scale, scale


def invert(information: FloatArray) -> FloatArray:
    """The inverse within the directions that the data identify, for one matrix or a stack."""
    scaled, scale = _scaled(information)
    eigenvalues, vectors = np.linalg.eigh(scaled)
    sizes = np.abs(eigenvalues)
    is_kept = sizes > _FLAT * sizes.max(axis=-1, keepdims=True, initial=0)
    inverses = is_kept / np.where(is_kept, eigenvalues, 1)
    return (vectors * inverses[..., None, :]) @ vectors.mT * scale


def unidentified(information: FloatArray) -> BoolArray:
    """Which parameters can move, alone or together, without changing the prediction."""
    eigenvalues, vectors = np.linalg.eigh(_scaled(information)[0])
    return (vectors[:, eigenvalues < _FLAT * len(eigenvalues)] ** 2).sum(axis=1) > 1e-4


def sandwich(information: FloatArray, score_covariance: FloatArray) -> FloatArray:
    """Godambe's covariance, which holds where the likelihood is only composite."""
    bread = invert(information)
    return bread @ score_covariance @ bread


def leave_out(scores: FloatArray, informations: FloatArray) -> FloatArray:
    """How far one scoring step moves the estimate, for each row's score and information."""
    return np.einsum("uij,uj->ui", invert(informations), scores)


def jackknife(shifts: Shifts) -> Spread:
    """The spread implied by leaving out each unit, or each window of units (Künsch 1989).

    Windows allow for dependence between neighbours. They overlap, and so have fewer degrees of
    freedom: Satterthwaite's, for the Bartlett kernel that they amount to.
    """
    units, window = len(shifts.moves), shifts.window
    centred = shifts.moves - shifts.moves.mean(axis=0)
    freedom = (units - window) * 3 * window / (2 * window**2 + 1)
    covariance = (units - window) / (window * units) * centred.T @ centred
    return Spread(covariance + shifts.unseen, freedom)


def spread(method: str, problem: Problem, space: Space, optimum: Optimum) -> Spread:
    """The covariance of the estimates, by "fisher", "godambe" or "jackknife"."""
    if method == "jackknife":
        return jackknife(problem.shifts(space, optimum.point))
    if method == "fisher":
        return Spread(invert(optimum.quadratic.information))
    scores = problem.score_spread(space, optimum.point)
    return scores._replace(covariance=sandwich(optimum.quadratic.information, scores.covariance))


def wald(point: FloatArray, spread: Spread) -> Intervals:
    """Centred on the estimate less its bias, but never leaving the estimate out."""
    centre, reach = point - spread.bias, _reach(spread)
    return Intervals(np.minimum(centre - reach, point), np.maximum(centre + reach, point), spread)


def _reach(spread: Spread) -> FloatArray:
    from scipy.special import stdtrit

    quantile = stdtrit(spread.degrees_of_freedom, 1 - _TAIL)
    return quantile * np.sqrt(np.maximum(np.diag(spread.covariance), 0))


def bootstrap(
    problem: Problem, space: Space, point: FloatArray, replicates: int, rng: np.random.Generator
) -> Intervals:
    """Percentiles of the estimates refitted to resampled data."""
    values, given = space.values(point), problem.given_resamples()
    sizes = parallel.batches(min(replicates, len(given)) if given else replicates, _BATCH)

    def refit(task: tuple[int, np.random.Generator]) -> list[FloatArray]:
        i, rng = task
        batch = (
            given[i * _BATCH :][: sizes[i]] if given else problem.resamples(values, sizes[i], rng)
        )
        return [climb(x, space, point, tolerance=_REFIT_TOLERANCE).point for x in batch]

    tasks = list(enumerate(rng.spawn(len(sizes))))
    refits = np.concatenate(parallel.map(refit, tasks, label="Refitting resampled data"))
    low, high = np.quantile(refits, [_TAIL, 1 - _TAIL], axis=0)
    return Intervals(low, high, Spread(np.atleast_2d(np.cov(refits, rowvar=False))))


def profile(problem: Problem, space: Space, optimum: Optimum, spread: Spread) -> Intervals:
    """Where the profile likelihood has fallen as far as its quadratic does at the Wald ends.

    That scales the usual cutoff by the ratio of `spread` to Fisher's variance, and so allows for
    the composite likelihood.
    """
    reach = _reach(spread)
    fisher = np.diag(invert(optimum.quadratic.information))
    ends = np.array([space.low, space.high])
    tasks = [(side, int(i)) for i in np.flatnonzero((fisher > 0) & (reach > 0)) for side in (0, 1)]

    def end(task: tuple[int, int]) -> float:
        side, i = task
        cutoff = reach[i] / np.sqrt(fisher[i])
        return _profile_end(problem, space, optimum, i, (2 * side - 1) * reach[i], cutoff)

    for task, found in zip(tasks, parallel.map(end, tasks, label="Profiling the likelihood")):
        ends[task] = found
    return Intervals(ends[0], ends[1], spread)


def _profile_end(
    problem: Problem, space: Space, optimum: Optimum, i: int, reach: float, cutoff: float
) -> float:
    """The coordinate, in the direction of `reach`, where the root of the deviance is `cutoff`.

    Each climb starts from the nearest finished one, moved along the ridge of the optimum.
    """
    from scipy.optimize import brentq

    parameter, inside = space.free[i], optimum.point[i]
    others = np.arange(len(space.free)) != i
    information = optimum.quadratic.information[others]
    follows = -invert(information[:, others]) @ information[:, i]
    tops = {inside: optimum.point[others]}

    @functools.cache
    def excess(coordinate: float) -> float:
        if coordinate == optimum.point[i]:
            return -cutoff
        held = space.starting_at({parameter.name: parameter.to_value(coordinate)}, fixed=True)
        nearest = min(tops, key=lambda x: abs(x - coordinate))
        led = np.clip(tops[nearest] + follows * (coordinate - nearest), held.low, held.high)
        start = led if held.allows(led) else tops[nearest]
        try:
            top = climb(problem, held, start, tolerance=_REFIT_TOLERANCE)
        except Infeasible:
            return cutoff
        tops[coordinate] = top.point
        return float(np.sqrt(2 * max(optimum.log_likelihood - top.log_likelihood, 0)) - cutoff)

    reach = np.clip(reach, -1, 1)
    while (outside := np.clip(inside + reach, space.low[i], space.high[i])) != inside:
        if excess(outside) > 0:
            return brentq(excess, inside, outside, xtol=1e-3 * abs(reach))
        inside = outside
    return inside
