"""Turns a problem into a result: optimises, measures the uncertainty, and collects warnings."""

import itertools as it
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import check_range, choose, listing
from coalscope.inference import goodness, uncertainty
from coalscope.inference.optimise import OPTIMISERS, Optimum, maximise, noisy_peak
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import Problem, Simulable, Spread, linearise
from coalscope.inference.results import Curvature, Estimate, Profile, Starts
from coalscope.inference.simulated import calibration, profiles
from coalscope.inference.uncertainty import Intervals

log = logging.getLogger(__name__)


class FitOptions(TypedDict, total=False):
    """The keywords that every `fit` takes. `Settings` has their meanings and defaults."""

    fix: Values
    start: Values
    bounds: Mapping[str, tuple[float, float]]
    starts: int
    optimiser: str
    intervals: str
    replicates: int
    seed: int
    jobs: int | None
    scheduler: Any


@dataclass(frozen=True, kw_only=True)
class Settings:
    fix: Values = field(default_factory=dict)  # parameters to hold at a value
    start: Values = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    starts: int = 4  # the first is the given start, and the rest are scattered around it
    optimiser: str = "gauss-newton"  # or, for a model that is not smooth, nelder-mead or powell
    intervals: str = "auto"
    replicates: int = 1000  # for bootstrap and simulation intervals
    seed: int = 1
    jobs: int | None = None  # cores to use; by default, all that are allowed
    scheduler: Any = None  # a Dask scheduler's address, or a Client

    def __post_init__(self) -> None:
        object.__setattr__(self, "optimiser", choose("optimiser", self.optimiser, OPTIMISERS))
        object.__setattr__(self, "intervals", self.intervals.lower())
        check_range("starts", self.starts, 1, 10_000)
        check_range("replicates", self.replicates, 20, 100_000)
        check_range("seed", self.seed, 0, 2**63 - 1)

    def workers(self) -> AbstractContextManager[None]:
        """Apply `jobs` and `scheduler` within this context.

        `optimise` and `conclude` do so themselves.
        """
        return parallel.workers(self.jobs, self.scheduler)

    def apply(self, space: Space) -> Space:
        return space.adjusted(self.fix, self.start, self.bounds)

    def optimise(self, problem: Problem, space: Space) -> Optimum:
        self.interval_method(problem)  # refuse an invalid one before the work, not after
        rng = np.random.default_rng([self.seed, 0])
        with self.workers():
            if problem.is_noisy and space.free:
                return noisy_peak(problem, space, self.seed)
            return maximise(problem, space, self.starts, rng, self.optimiser)

    def interval_method(self, problem: Problem) -> str:
        choices = dict.fromkeys(["auto", *problem.interval_methods, "none"])
        method = choose("kind of interval for these data,", self.intervals, choices)
        return problem.interval_methods[0] if method == "auto" else method


class Conclusion(TypedDict):
    """The fields of a `Result` that the engine fills."""

    converged: bool
    starts: Starts | None
    log_likelihood: float
    fit_p_value: float | None
    interval_method: str
    parameters: dict[str, Estimate]
    derived: dict[str, Estimate]
    nuisance: dict[str, Estimate]
    warnings: list[str]
    curvature: Curvature
    profiles: dict[str, Profile]


class _Uncertainty(NamedTuple):
    method: str
    intervals: Intervals | None
    doubts: list[str]


def conclude(
    problem: Problem,
    space: Space,
    peak: Optimum,
    settings: Settings,
    *,
    warnings: Sequence[str] = (),
    derived: Callable[[Values], list[Parameter]] = lambda _: [],
    quantities: profiles.Quantities | None = None,
    p_value: float | None = None,
    is_quiet: bool = False,
) -> Conclusion:
    """Correct the peak's bias, measure its uncertainty, and test the fit.

    `warnings` are the method's own. `derived` gives functions of the parameters, each as a
    `Parameter` that starts at its value; a `Simulable` problem gives `quantities` instead.
    `p_value` is that of the test of fit, if the caller has run it to keep its simulations. With
    `is_quiet`, warnings are stored but not logged.
    """
    if p_value is None:
        rng = np.random.default_rng([settings.seed, 2])
        p_value = goodness.p_value(problem, space, peak.point, rng)
    scores = problem.unit_scores(space, peak.point) if space.free else None
    heights = problem.unit_heights(space.values(peak.point))
    corrected, optimum = problem, peak
    if space.free and (debiased := problem.debiased(space, peak.point)):
        corrected, optimum = debiased, OPTIMISERS[settings.optimiser](debiased, space, peak.point)
    method, intervals, lacks = _uncertainty(corrected, space, optimum, settings)
    values, spread = space.values(optimum.point), intervals.spread if intervals else None
    flat = _flat(peak, optimum, spread)
    estimates = {
        name: Estimate(estimate=values[name], unit=p.unit, fixed=True)
        for name, p in space.parameters.items()
    } | _estimates(space.free, values, intervals, flat)
    nuisance = {name: estimates.pop(name) for name, p in space.parameters.items() if p.is_nuisance}
    doubts = [*warnings, *goodness.doubts(p_value), *_doubts(space, optimum, estimates), *lacks]
    doubts += peak.starts.doubts() if peak.starts else []
    for doubt in [] if is_quiet else doubts:
        log.warning(doubt)
    following = _derived(derived, space, optimum.point, spread, flat)
    following |= quantities.estimates if quantities else {}
    traced: dict[str, Profile] = {}
    if isinstance(problem, Simulable) and method != "none":
        traced, plausible = profiles.trace(problem, space, intervals)
        if quantities and following and method == "simulation":
            rng = np.random.default_rng([settings.seed, 7])
            following = quantities.with_intervals(plausible, estimates, rng)
    return Conclusion(
        converged=not optimum.unsettled,
        starts=peak.starts,
        log_likelihood=float(peak.log_likelihood + problem.penalty(space.values(peak.point))),
        fit_p_value=p_value,
        interval_method=method,
        parameters=estimates,
        derived=following,
        nuisance=nuisance,
        warnings=doubts,
        curvature=_curvature(space, peak, optimum, spread, scores, heights),
        profiles=traced,
    )


def _uncertainty(
    problem: Problem, space: Space, optimum: Optimum, settings: Settings
) -> _Uncertainty:
    """The intervals; or none, with a warning, if the data cannot support the default method."""
    method = settings.interval_method(problem)
    if not space.free or method == "none":
        return _Uncertainty(method, None, [])
    try:
        with settings.workers():
            intervals = _intervals(method, problem, space, optimum, settings)
    except uncertainty.TooFewUnits as error:
        if settings.intervals != "auto":
            raise
        reason = str(error).replace("\n", " ")
        return _Uncertainty("none", None, [f"There are no intervals: {reason}"])
    narrow = "Fisher intervals take linked data as independent, so they are too narrow."
    return _Uncertainty(method, intervals, [narrow] if method == "fisher" else [])


def _intervals(
    method: str, problem: Problem, space: Space, optimum: Optimum, settings: Settings
) -> Intervals:
    point, rng = optimum.point, np.random.default_rng([settings.seed, 1])
    if method == "bootstrap":
        return uncertainty.bootstrap(problem, space, point, settings.replicates, rng)
    if method == "simulation" and isinstance(problem, Simulable):
        return calibration.calibrate(problem, space, point, settings.replicates, rng)
    if method in ("profile", "simulation"):
        # Where simulated data cannot be refitted, their scores set the test's cutoff.
        spread = uncertainty.spread(problem.interval_methods[0], problem, space, optimum)
        return uncertainty.profile(problem, space, optimum, spread)
    return uncertainty.wald(point, uncertainty.spread(method, problem, space, optimum))


def _flat(peak: Optimum, optimum: Optimum, spread: Spread | None) -> BoolArray:
    """Which parameters the data do not identify."""
    flat = uncertainty.unidentified(peak.quadratic.information)
    if optimum is not peak:
        flat |= uncertainty.unidentified(optimum.quadratic.information)
    if spread is not None:
        flat |= np.diag(spread.covariance) <= 0  # the direction was flat once a unit was left out
    return flat


def _curvature(
    space: Space,
    peak: Optimum,
    optimum: Optimum,
    spread: Spread | None,
    scores: FloatArray | None,
    heights: FloatArray | None,
) -> Curvature:
    own = np.array([not p.is_nuisance for p in space.free], bool)
    shown, slopes = [*it.compress(space.free, own)], space.slopes(space.values(optimum.point))[own]
    scale, information = np.outer(slopes, slopes), optimum.quadratic.information
    # How every coordinate moves with each that is shown, as the nuisance parameters follow.
    moves = np.eye(len(own))[:, own]
    follows = ~own & (space.low < peak.point) & (peak.point < space.high)
    if follows.any():
        among = information[follows]
        moves[follows] = -uncertainty.invert(among[:, follows]) @ among[:, own]
    return Curvature(
        bounds=[(float(p.lower), float(p.upper)) for p in shown],
        can_vanish=[p.name for p in shown if p.log_offset != 0 == p.domain[0]],
        information=(moves.T @ information @ moves / scale).tolist(),
        covariance=None if spread is None else (spread.covariance[own][:, own] * scale).tolist(),
        degrees_of_freedom=None if spread is None else spread.degrees_of_freedom,
        bias=((peak.point - optimum.point)[own] * slopes).tolist(),
        scores=None if scores is None else (scores @ moves / slopes).tolist(),
        heights=None if heights is None else heights.tolist(),
    )


def _estimates(
    parameters: list[Parameter], values: Values, intervals: Intervals | None, flat: BoolArray
) -> dict[str, Estimate]:
    estimates = {}
    for i, p in enumerate(parameters):
        value, lower, upper, error = values[p.name], None, None, None
        if intervals is not None:
            lower, upper = p.to_value(float(intervals.low[i])), p.to_value(float(intervals.high[i]))
            if intervals.spread is not None and flat[i]:
                lower, upper = p.lower, p.upper  # curvature says nothing along a flat direction
            elif intervals.spread is not None:
                error = p.slope(value) * float(np.sqrt(max(intervals.spread.covariance[i, i], 0)))
        estimates[p.name] = Estimate(
            estimate=value,
            lower=lower,
            upper=upper,
            standard_error=error,
            unit=p.unit,
            on_bound=value in (p.lower, p.upper),
            identified=not flat[i] and (lower, upper) != (p.lower, p.upper),
        )
    return estimates


def _derived(
    function: Callable[[Values], list[Parameter]],
    space: Space,
    point: FloatArray,
    spread: Spread | None,
    flat: BoolArray,
) -> dict[str, Estimate]:
    """Intervals carried over by the delta method, with the parameters' correlations."""

    def coordinates(values: Values) -> FloatArray:
        return np.array([p.to_coordinate(p.start) for p in function(values)])

    if not (found := function(space.values(point))):
        return {}
    centre, slopes = linearise(coordinates, space, point)
    intervals = None
    if spread is not None:
        bias = np.broadcast_to(spread.bias, len(point)) @ slopes
        carried = spread._replace(covariance=slopes.T @ spread.covariance @ slopes, bias=bias)
        intervals = uncertainty.wald(centre, carried)
    values = {p.name: float(p.start) for p in found}
    return _estimates(found, values, intervals, np.abs(slopes[flat]).sum(axis=0) > 1e-6)


def _doubts(space: Space, optimum: Optimum, estimates: dict[str, Estimate]) -> list[str]:
    doubts = []
    if optimum.unsettled:
        doubts.append(
            f"The fit did not converge: {listing(optimum.unsettled)} had not settled. "
            "Try more --starts, other --start values or a simpler model."
        )
    for p in (p for p in space.free if not p.is_nuisance):
        if (found := estimates[p.name]).on_bound and not (p.is_often_zero and found.estimate == 0):
            side = "lower" if found.estimate == p.lower else "upper"
            doubts.append(f"{p.name} ended on its {side} bound, {found.estimate:g}.")
            if found.estimate not in p.domain:
                doubts[-1] += " The best fit may lie past it: see --bounds."
    slack = (space.limits - space.normals @ optimum.point)[2 * len(space.free) :]
    doubts += [
        f"{smaller} ended on its bound, {larger}, which it may not exceed."
        for (smaller, larger), room in zip(space.orders, slack)
        if room < 1e-7
    ]
    if lost := [name for name, found in estimates.items() if not found.identified]:
        doubts.append(
            f"These data cannot identify {listing(lost)}: any value within the bounds fits "
            "about as well. Use --fix, a simpler model or more data."
        )
    return doubts
