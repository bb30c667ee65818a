"""Monte Carlo tests: of one parameter's value, and of a whole model's fit."""

from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Held, Peaks, Simulable
from coalscope.inference.uncertainty import LEVEL

_REPLICATES = 200  # at the best fit, and half as many at each other point
_PILOT = 20  # replicates that can show at once that a point is rejected
_WAYS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # shares of the way from the best fit to a bound


def p_values(observed: FloatArray, simulated: FloatArray) -> FloatArray:
    """From statistics [...] that are large under the alternative, and draws [replicate, ...]."""
    return (1 + (simulated >= observed).sum(axis=0)) / (1 + len(simulated))


class Evidence(NamedTuple):
    """What each of several data sets says against one value of a parameter."""

    roots: FloatArray  # of the log-likelihood ratios
    nulls: FloatArray  # the best point that has the value
    best: Peaks


def evidence(
    problem: Simulable, data: FloatArray, held: Held, start: FloatArray | None = None
) -> Evidence:
    null = problem.peaks(data, held, start)
    best = problem.peaks(data, also_from=null.points)
    ratios = np.maximum(best.heights - null.heights, 0) / problem.noise(best.heights)
    return Evidence(np.sqrt(ratios), null.points, best)


class FitTest(NamedTuple):
    deviance: float
    p_value: float
    simulated: FloatArray  # the deviances that gave it

    def unseen_misfit(self, sensitivity: float) -> float:
        """The relative error in the cells' shares that the test would see half of the time.

        An error e in each cell adds about `sensitivity` times e² to the deviance.
        """
        usual, critical = np.quantile(self.simulated, [0.5, LEVEL])
        return float(np.sqrt((critical - usual) / sensitivity))


def goodness_of_fit(
    problem: Simulable, space: Space, point: FloatArray, rng: np.random.Generator
) -> tuple[FitTest, FloatArray]:
    """Test the deviance against those of data sets that are simulated and refitted.

    Parameter values that fit about equally well can give very different noise, and the best fit
    often has little. So before a model is rejected, the test is repeated along each parameter's
    profile. There its p-value is weighted by the p-value of the values held fixed, and the largest
    product is reported. Also returns the data sets that were simulated at `point`.
    """
    peak = problem.peaks(problem.observed[None])
    data = problem.simulate(space.values(point), _REPLICATES, rng)
    found = _given_estimate(peak, problem.peaks(data, also_from=peak.points))
    walks = [
        [{i: bounds[i] - (1 - way) * (bounds[i] - x)} for way in _WAYS]
        for i, x in enumerate(peak.points[0])
        for bounds in (space.low, space.high)
        if bounds[i] != x
    ]
    for walk in walks + [[held] for held in problem.noisy_values()]:
        for held in walk if found.p_value <= 1 - LEVEL else ():
            weight, there = _elsewhere(problem, space, peak, held, rng)
            if weight < 1 - LEVEL:
                break
            found = max(found, there, key=lambda test: test.p_value)
    return found, data


def _elsewhere(
    problem: Simulable, space: Space, peak: Peaks, held: Held, rng: np.random.Generator
) -> tuple[float, FitTest]:
    """The p-value of the values held, and the test of fit there, weighted by it."""
    seen = evidence(problem, problem.observed[None], held)
    for count in (_PILOT, _REPLICATES // 2):
        data = problem.simulate(space.values(seen.nulls[0]), count, rng)
        simulated = evidence(problem, data, held, seen.nulls)
        weight = float(p_values(seen.roots[0] - 1e-3, simulated.roots))  # ties count
        if weight < 1 - LEVEL:
            break
    test = _given_estimate(peak, simulated.best)
    return weight, test._replace(p_value=weight * test.p_value)


def _given_estimate(peak: Peaks, refits: Peaks) -> FitTest:
    """Condition on the observed estimate, by regressing the simulated deviances on theirs."""
    observed, logs = (np.log(np.maximum(-2 * x.heights, 1e-3)) for x in (peak, refits))
    errors = refits.points - peak.points
    slopes = np.linalg.lstsq(errors - errors.mean(axis=0), logs - logs.mean(), rcond=1e-3)[0]
    logs = np.minimum(logs - errors @ slopes, 100)
    p_value = p_values(observed[0] - 1e-6, logs) if peak.heights[0] < -1e-3 else 1.0
    return FitTest(float(-2 * peak.heights[0]), float(p_value), np.exp(logs))
