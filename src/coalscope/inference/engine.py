"""From a problem to a result: optimise, measure the uncertainty, and say what went wrong."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from coalscope.errors import check_range, choose, listing
from coalscope.inference import calibration, uncertainty
from coalscope.inference.optimise import Optimum, maximise
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Problem, Simulable, Spread
from coalscope.inference.results import Estimate
from coalscope.inference.uncertainty import Intervals

log = logging.getLogger(__name__)


class FitOptions(TypedDict, total=False):
    """The keywords that every `fit` takes. `Settings` has their meanings and defaults."""

    fix: Values
    start: Values
    bounds: Mapping[str, tuple[float, float]]
    starts: int
    intervals: str
    replicates: int
    seed: int


@dataclass(frozen=True, kw_only=True)
class Settings:
    fix: Values = field(default_factory=dict)  # parameters to hold at a value
    start: Values = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    starts: int = 4  # the first is the given start, and the rest are scattered around it
    intervals: str = "auto"
    replicates: int = 1000  # for bootstrap and simulation intervals
    seed: int = 1

    def __post_init__(self) -> None:
        check_range("starts", self.starts, 1, 10_000)
        check_range("replicates", self.replicates, 20, 100_000)
        check_range("seed", self.seed, 0, 2**63 - 1)

    def apply(self, space: Space) -> Space:
        return space.adjusted(self.fix, self.start, self.bounds)

    def optimise(self, problem: Problem, space: Space) -> Optimum:
        self.interval_method(problem)  # refuse an invalid one before the work, not after
        return maximise(problem, space, self.starts, np.random.default_rng([self.seed, 0]))

    def interval_method(self, problem: Problem) -> str:
        choices = dict.fromkeys(["auto", *problem.interval_methods, "none"])
        method = choose("kind of interval for these data,", self.intervals, choices)
        return problem.interval_methods[0] if method == "auto" else method


def conclude(
    problem: Problem, space: Space, optimum: Optimum, settings: Settings, *warnings: str
) -> dict[str, Any]:
    """The fields that every `Result` shares. `warnings` are the method's own."""
    method, intervals = settings.interval_method(problem), None
    doubts = list(warnings)
    if space.free and method != "none":
        try:
            intervals = _intervals(method, problem, space, optimum, settings)
        except uncertainty.TooFewUnits as error:
            if settings.intervals != "auto":
                raise
            method = "none"
            doubts.append("There are no intervals: " + str(error).replace("\n", " "))
    estimates = _estimates(space, optimum, intervals)
    doubts += _doubts(space, optimum, estimates)
    if method == "fisher":
        doubts.append("Fisher intervals take linked data as independent, so they are too narrow.")
    for doubt in doubts:
        log.warning(doubt)
    slopes = space.slopes(space.values(optimum.point))
    scale = np.outer(slopes, slopes)
    covariance = None if intervals is None else intervals.covariance
    return {
        "converged": not optimum.unsettled,
        "log_likelihood": float(optimum.log_likelihood),
        "interval_method": method,
        "parameters": estimates,
        "warnings": doubts,
        "information": (optimum.quadratic.information / scale).tolist(),
        "covariance": None if covariance is None else (covariance * scale).tolist(),
    }


def _intervals(
    method: str, problem: Problem, space: Space, optimum: Optimum, settings: Settings
) -> Intervals:
    point, rng = optimum.point, np.random.default_rng([settings.seed, 1])

    def spread(kind: str) -> Spread:
        if kind == "fisher":
            return Spread(uncertainty.invert(optimum.quadratic.information))
        return (problem.godambe if kind == "godambe" else problem.jackknife)(space, point)

    if method == "simulation":
        assert isinstance(problem, Simulable)
        return calibration.calibrate(problem, space, point, settings.replicates, rng)
    if method == "bootstrap":
        return uncertainty.bootstrap(problem, space, point, settings.replicates, rng)
    if method == "profile":
        return uncertainty.profile(problem, space, optimum, spread(problem.interval_methods[0]))
    return uncertainty.wald(point, spread(method))


def _estimates(space: Space, optimum: Optimum, intervals: Intervals | None) -> dict[str, Estimate]:
    values = space.values(optimum.point)
    estimates = {
        name: Estimate(estimate=values[name], unit=p.unit, fixed=True)
        for name, p in space.parameters.items()
    }
    flat = uncertainty.unidentified(optimum.quadratic.information)
    for i, p in enumerate(space.free):
        value, lower, upper, error = values[p.name], None, None, None
        if intervals is not None:
            lower, upper = p.to_value(float(intervals.low[i])), p.to_value(float(intervals.high[i]))
            if intervals.covariance is not None and flat[i]:
                lower, upper = p.lower, p.upper  # curvature says nothing along a flat direction
            elif intervals.covariance is not None:
                error = p.slope(value) * float(np.sqrt(max(intervals.covariance[i, i], 0)))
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


def _doubts(space: Space, optimum: Optimum, estimates: dict[str, Estimate]) -> list[str]:
    doubts = []
    if optimum.unsettled:
        doubts.append(
            f"The fit did not converge: {listing(optimum.unsettled)} had not settled. "
            "Try more --starts, other --start values or a simpler model."
        )
    for p in space.free:
        if (found := estimates[p.name]).on_bound:
            side = "lower" if found.estimate == p.lower else "upper"
            advice = (
                "" if found.estimate in p.domain else " The best fit may lie past it: see --bounds."
            )
            doubts.append(f"{p.name} ended on its {side} bound, {found.estimate:g}.{advice}")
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
