"""Fit the uncertain parts of the caller's errors, with their priors, under the power law.

All models then share one caller, as a comparison needs. The remaining uncertainty goes into the
intervals.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.inference.optimise import climb
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Infeasible
from coalscope.inference.uncertainty import invert

_STEP = 1e-3  # of a difference, in a parameter's coordinate or a doubt's standard deviations
_FARTHEST = 4.0
_MOST_ROUNDS = 10
_SETTLED = 0.02  # the log-likelihood left to gain


def settled(
    problem: SharingProblem, space: Space, point: FloatArray
) -> tuple[SharingProblem, FloatArray]:
    """The problem with the likeliest caller and its uncertainty, and the refitted optimum."""
    if not (caller := problem.sharing.lengths.caller) or not caller.doubts:
        return problem, point
    # Counts vary more than Poisson's, and so weigh less against the prior.
    noise, own = max(problem.by_link(space, point).overdispersion or 1, 1), len(point)
    prior = np.append(np.zeros(own), np.ones(caller.doubts))
    low, high = (
        np.append(x, y * prior[own:]) for x, y in ((space.low, -_FARTHEST), (space.high, _FARTHEST))
    )

    def expected(x: FloatArray) -> FloatArray:
        rates = problem.sharing.called_by(caller.moved(x[own:]), space.values(x[:own]))
        return problem.pairs[:, None] * rates[problem.sharing.first :] + 1e-200

    def height(x: FloatArray) -> float:
        due = expected(x)
        return float((problem.counts * np.log(due) - due).sum() / noise - prior @ x**2 / 2)

    x = np.append(point, np.zeros(caller.doubts))
    for _ in range(_MOST_ROUNDS):
        due = expected(x)
        slopes = np.log([expected(x + step) / due for step in _STEP * np.eye(len(x))]) / _STEP
        information = np.tensordot(slopes * due, slopes, ((1, 2), (1, 2))) / noise + np.diag(prior)
        score = np.tensordot(slopes, problem.counts - due) / noise - prior * x
        step = (covariance := invert(information)) @ score
        tried = [np.clip(x + step / 2**i, low, high) for i in range(4)]
        if step @ score / 2 < _SETTLED or (better := _first_above(height, x, tried)) is None:
            break
        x = better
    variances, directions = np.linalg.eigh(covariance[own:, own:])
    doubts = np.tensordot((directions * np.sqrt(variances.clip(0))).T, slopes[own:], 1)
    lengths = replace(problem.sharing.lengths, caller=caller.moved(x[own:]))
    sharing = replace(problem.sharing, lengths=lengths).joining(space.values(x[:own]))
    problem = replace(problem, sharing=sharing, caller_doubts=doubts)
    return problem, climb(problem, space, x[:own]).point


def _first_above(
    height: Callable[[FloatArray], float], start: FloatArray, tried: list[FloatArray]
) -> FloatArray | None:
    level = height(start)
    try:
        return next((x for x in tried if height(x) > level), None)
    except Infeasible:
        return None
