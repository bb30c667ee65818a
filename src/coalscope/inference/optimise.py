"""Damped Fisher scoring within linear constraints. For least squares this is Gauss-Newton."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Infeasible, Problem, Quadratic
from coalscope.inference.results import Starts

log = logging.getLogger(__name__)

MOST_ITERATIONS = 300
_TOLERANCE = 1e-7  # the log-likelihood left to gain: about 0.0005 standard errors from the top
_LEAST_DAMPING = 1e-10
_QUICK_SECONDS = 0.05  # so little work is done sooner than it is packed for other processes
_SAME_HEIGHT = 0.1  # of two peaks, in log-likelihood
_HOPE = 20  # a climb is given up once this many times its promised gain would not be enough


@dataclass(frozen=True)
class Optimum:
    point: FloatArray
    quadratic: Quadratic
    unsettled: list[str]  # the parameters that were still moving when the search stopped
    starts: Starts | None = None  # how they ended, if there were several

    @property
    def log_likelihood(self) -> float:
        return self.quadratic.log_likelihood


def maximise(
    problem: Problem, space: Space, starts: int, rng: np.random.Generator, optimiser: str
) -> Optimum:
    """The best optimum reached from the given start and from `starts` - 1 scattered ones.

    The given start is climbed first. Each other start stops early if it is heading for that
    optimum, or clearly cannot reach its log-likelihood. The other starts do not depend on each
    other, so they can run in parallel.
    """
    began = time.monotonic()
    try:
        first = OPTIMISERS[optimiser](problem, space, space.start)
    except Infeasible as error:
        cause = f"the model cannot be computed at its starting values: {error}"
        raise InputError(cause, "Change them with --start or --fix.") from error
    if starts == 1 or not space.free:
        return first
    run = OPTIMISERS[optimiser]
    if run is climb:
        run = partial(climb, floor=first.log_likelihood - _SAME_HEIGHT, known=first)

    def from_start(point: FloatArray) -> Optimum | None:
        try:
            return run(problem, space, point)
        except Infeasible:
            return None

    points = [space.scattered_start(rng) for _ in range(starts - 1)]
    is_quick = (time.monotonic() - began) * len(points) < _QUICK_SECONDS
    rest = (
        map(from_start, points) if is_quick else parallel.map(from_start, points, label="Fitting")
    )
    optima = [first, *filter(None, rest)]
    for i, optimum in enumerate(optima, 1):
        log.debug("Start %d reached log-likelihood %.4f.", i, optimum.log_likelihood)
    best = max(optima, key=lambda optimum: optimum.log_likelihood - 1e-4 * bool(optimum.unsettled))
    agreed = sum(x.log_likelihood > best.log_likelihood - _SAME_HEIGHT for x in optima)
    ends = Starts(agreed=int(agreed), lower=int(len(optima) - agreed), skipped=starts - len(optima))
    return replace(best, starts=ends)


def climb(
    problem: Problem,
    space: Space,
    point: FloatArray,
    *,
    tolerance: float = _TOLERANCE,
    floor: float = -np.inf,
    known: Optimum | None = None,
) -> Optimum:
    """Climb from one point to the nearest optimum, until only `tolerance` is left to gain.

    The climb stops where it is once it clearly cannot reach the log-likelihood `floor`, and returns
    a `known` optimum once its next step would land there.
    """
    if space.free and not problem.has_information:
        point = _quasi_newton(problem, space, point)
    here = problem.quadratic(space, point)
    if not np.isfinite(here.log_likelihood):
        raise Infeasible("the likelihood is zero.")
    if not space.free:
        return Optimum(point, here, [])
    damping = _Damping()
    for _ in range(MOST_ITERATIONS):
        _report(space, point, here.log_likelihood)
        least = max(tolerance, 1e-13 * abs(here.log_likelihood))
        ideal = _step(here, space, point, _LEAST_DAMPING)
        if (promised := _gain(here, ideal)) < least:
            return Optimum(point, here, [])
        if _is_losing(here, space, point, promised, floor):
            return Optimum(point, here, [])
        if known and here.log_likelihood < known.log_likelihood and _is_at(known, point + ideal):
            return known
        if (advanced := _advance(problem, space, point, here, damping)) is None:
            break
        before, (point, here, damping) = here.log_likelihood, advanced
        if here.log_likelihood - before < least and _is_level(here, space, point):
            return Optimum(point, here, [])
    if _is_level(here, space, point):
        return Optimum(point, here, [])
    pull = np.abs(_step(here, space, point, 1.0)) * np.sqrt(np.diag(here.information))
    return Optimum(point, here, [n for n, p in zip(space.names, pull) if p >= pull.max() / 3])


def _is_losing(
    here: Quadratic, space: Space, point: FloatArray, promised: float, floor: float
) -> bool:
    """Whether the gain that the quadratic predicts is too small to reach the best optimum so far.

    Far from an optimum a step overshoots, so only the bounds that the point is already on limit the
    prediction.
    """
    if here.log_likelihood + _HOPE * promised >= floor:
        return False
    met = space.limits - space.normals @ point < 1e-6
    step = _step(here, space, point, _LEAST_DAMPING, met)
    return here.log_likelihood + _HOPE * _gain(here, step) < floor


def _is_at(optimum: Optimum, point: FloatArray) -> bool:
    """Whether a point is within a standard error of a peak, and near it along flat directions."""
    offset = point - optimum.point
    is_near = not optimum.unsettled and np.abs(offset).max() < 0.3
    return bool(is_near and offset @ optimum.quadratic.information @ offset < 1)


def _quasi_newton(problem: Problem, space: Space, point: FloatArray) -> FloatArray:
    """Get near the optimum on gradients alone, since each information costs one per parameter."""
    from scipy.optimize import LinearConstraint, minimize

    def cost(x: FloatArray) -> tuple[float, FloatArray]:
        try:
            return -problem.log_likelihood(space.values(x)), -problem.gradient(space, x)
        except Infeasible:
            return 1e100, np.zeros(len(x))

    orders = slice(2 * len(point), None)
    constraints = [LinearConstraint(space.normals[orders], ub=space.limits[orders])]
    method = {"method": "slsqp", "constraints": constraints} if space.orders else {}
    found = minimize(
        cost, point, jac=True, bounds=np.c_[space.low, space.high], tol=1e-12, **method
    )
    return _snap(space, found.x) if found.fun < cost(point)[0] else point


def _report(space: Space, point: FloatArray, log_likelihood: float) -> None:
    if log.isEnabledFor(logging.DEBUG):
        values = ", ".join(f"{name} = {x:.5g}" for name, x in space.values(point).items())
        log.debug("log-likelihood %.4f at %s", log_likelihood, values)


def search(method: str, problem: Problem, space: Space, point: FloatArray) -> Optimum:
    """One of scipy's searches without derivatives, restarted until it gains no more."""
    from scipy.optimize import minimize

    def cost(x: FloatArray) -> float:
        try:
            is_allowed = space.allows(x, 1e-12)
            return -problem.log_likelihood(space.values(x)) if is_allowed else 1e100
        except Infeasible:
            return 1e100

    best, unsettled = -problem.log_likelihood(space.values(point)), space.names
    for _ in range(20 if space.free else 0):
        # Each round stays near its start: a line search across the whole range finds plateaus.
        near = np.c_[np.maximum(space.low, point - 2), np.minimum(space.high, point + 2)]
        steps = np.diag(np.where(point + 0.2 < space.high, 0.2, -0.2))
        simplex = {"adaptive": True, "initial_simplex": np.vstack([point, point + steps])}
        options = simplex if method == "nelder-mead" else {"ftol": 1e-10}
        found = minimize(cost, point, method=method, bounds=near, options=options)
        gained = best - found.fun
        if gained > 0:
            best, point = found.fun, _snap(space, found.x, 1e-4)
        _report(space, point, -best)
        if gained < 1e-4:
            unsettled = []
            break
    return Optimum(point, problem.quadratic(space, point), unsettled)


def noisy_peak(problem: Problem, space: Space, seed: int) -> Optimum:
    """The peak of a quadratic through a noisy likelihood's best values, in a shrinking box."""
    from scipy.stats.qmc import Sobol

    low, high, count = space.low, space.high, len(space.free)
    scatter = Sobol(count, seed=seed)

    def terms(points: FloatArray) -> FloatArray:
        x, (i, j) = np.c_[np.ones(len(points)), points], np.triu_indices(count + 1)
        return x[:, i] * x[:, j]

    points, heights, size = np.empty((0, count)), np.empty(0), 8 << min(count, 3)
    for _ in range(4):
        fresh = low + (high - low) * scatter.random(size)
        found = parallel.map(problem.log_likelihood, [*map(space.values, fresh)], threads=True)
        points, heights = np.r_[points, fresh], np.r_[heights, found]
        best = np.argsort(-heights)[: max(np.count_nonzero(heights > heights.max() - 2), size // 2)]
        low, high = points[best].min(axis=0), points[best].max(axis=0)
        margin = (high - low) / 8
        low, high = np.maximum(low - margin, space.low), np.minimum(high + margin, space.high)
    fitted = np.linalg.lstsq(terms(points[best]), heights[best])[0]
    ways = 1.2 * Sobol(count, seed=1).random(2**14) - 0.1  # so that some lie on the box's faces
    trials = np.clip(low + (high - low) * ways, low, high)
    point = trials[(terms(trials) @ fitted).argmax()]
    return Optimum(point, problem.quadratic(space, point), [])


OPTIMISERS: dict[str, Callable[[Problem, Space, FloatArray], Optimum]] = {
    "gauss-newton": climb,
    "nelder-mead": partial(search, "nelder-mead"),
    "powell": partial(search, "powell"),
}


def _is_level(here: Quadratic, space: Space, point: FloatArray) -> bool:
    """Whether the gradient is negligible. On a flat ridge, the predicted gain is misleading."""
    scale = max(1.0, 1e-6 * abs(here.log_likelihood))
    return _gain(here, _step(here, space, point, 1e-3)) < 1e-3 * scale


class _Damping(NamedTuple):
    size: float = 1e-4
    is_trusted: bool = False  # whether the last step gained most of what it promised


def _advance(
    problem: Problem, space: Space, point: FloatArray, here: Quadratic, damping: _Damping
) -> tuple[FloatArray, Quadratic, _Damping] | None:
    """A better point, its quadratic and the next damping (Levenberg-Marquardt), if a step gains."""
    # After a step that gained as predicted, the next seldom fails. So its log-likelihood is not
    # checked separately before its derivatives are computed.
    size = damping.size
    is_trusted = problem.has_cheap_slopes or (damping.is_trusted and problem.has_information)
    while size < 1e10:
        step = _step(here, space, point, size)
        if (excess := np.max(np.abs(step) / space.longest_steps)) <= 1:
            moved, there = _snap(space, point + step), None
            try:
                there = problem.quadratic(space, moved) if is_trusted else None
                height = there[0] if there else problem.log_likelihood(space.values(moved))
            except Infeasible:
                height = -np.inf
            if (gained := height - here.log_likelihood) > 0:
                agreement = gained / max(_gain(here, step), gained)
                size = max(size * max(0.1, 1 - (2 * agreement - 1) ** 3), _LEAST_DAMPING)
                there = there or problem.quadratic(space, moved)
                return moved, there, _Damping(size, agreement > 0.75)
            is_trusted = False
        size *= max(4, min(excess, 100))
    return None


def _gain(here: Quadratic, step: FloatArray) -> float:
    return float(step @ (here.score - 0.5 * here.information @ step))


def _snap(space: Space, point: FloatArray, within: float = 1e-9) -> FloatArray:
    """Put a point that is within rounding of a bound exactly on it."""
    point = np.where(point < space.low + within, space.low, point)
    return np.where(point > space.high - within, space.high, point)


def _step(
    here: Quadratic,
    space: Space,
    point: FloatArray,
    damping: float,
    kept: BoolArray | slice = slice(None),
) -> FloatArray:
    """The step to the top of the damped quadratic, within the constraints that are `kept`."""
    from scipy.linalg.lapack import dgesv  # numpy's wrapper takes five times as long as solving

    # Coordinates are logarithms or of order one, so one damping serves them all.
    ridge = damping * max(here.information.trace() / len(point), 1e-12)
    curvature = here.information.copy()
    curvature.flat[:: len(point) + 1] += ridge
    step: FloatArray = dgesv(curvature, here.score)[2]
    room = (space.limits - space.normals @ (point + step))[kept]
    if room.min(initial=0) >= 0:
        return step
    from scipy.optimize import nnls  # slow to import, and most fits never touch a constraint

    # In whitened coordinates the correction is the shortest vector that meets the constraints,
    # which Lawson & Hanson's least-distance programming gets from non-negative least squares.
    unwhiten = np.linalg.inv(np.linalg.cholesky(curvature)).T
    normals = space.normals[kept] @ unwhiten
    lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
    scale = (-room / lengths).max()
    system = -np.vstack([normals.T / lengths, np.minimum(room / lengths / scale, 1e12)])
    target = np.eye(len(point) + 1)[-1]
    residual = system @ nnls(system, target, maxiter=1000)[0] - target
    if residual[-1] == 0:  # no point meets them all
        return np.zeros(len(point))
    return step - scale * unwhiten @ residual[:-1] / residual[-1]
