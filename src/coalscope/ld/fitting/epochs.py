"""A stepwise history of one population, with as many steps as cross-validation supports."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference import cross_validation
from coalscope.inference.optimise import climb
from coalscope.inference.parameters import Space
from coalscope.inference.uncertainty import invert, unidentified
from coalscope.ld.fitting.likelihood import MomentsProblem

log = logging.getLogger(__name__)

MOST_EPOCHS = 6

History = tuple[list[float], list[float]]  # sizes from the present back, and the times between
Pose = Callable[[History], tuple[MomentsProblem, Space]]


def choose(pose: Pose, size: float) -> History:
    """The fewest epochs whose held-out error is within a standard error of the least."""
    history: History = [size], []
    found: list[tuple[History, FloatArray]] = []
    while len(found) < MOST_EPOCHS and (len(found) < 3 or _choice(found) >= len(found) - 2):
        candidates = [pose(start) for start in (_divisions(history) if found else [history])]
        fits = [
            (problem, space, climb(problem, space, space.start)) for problem, space in candidates
        ]
        problem, space, optimum = max(fits, key=lambda fit: fit[2].log_likelihood)
        if found and _is_too_fine(space, optimum.quadratic.information):
            break
        values, count = space.values(optimum.point), len(found) + 1
        history = (
            [values[f"N{i}"] for i in range(count)],
            [values[f"T{i}"] for i in range(1, count)],
        )
        found.append((history, cross_validation.held_out_errors(problem, space, optimum.point)))
        log.debug("%d epochs: held-out error %.2f.", count, found[-1][1].sum())
    log.info("Cross-validation chose %d of %d epochs tried.", _choice(found) + 1, len(found))
    return found[_choice(found)][0]


def _is_too_fine(space: Space, information: FloatArray) -> bool:
    """Whether the data leave some size or time free over all its range."""
    is_loose = 2 * np.sqrt(np.diag(invert(information))) > space.high - space.low
    return bool((unidentified(information) | is_loose).any())


def _choice(found: list[tuple[History, FloatArray]]) -> int:
    return cross_validation.simplest([errors for _, errors in found], least_gain=2)


def _divisions(history: History) -> Iterator[History]:
    """The history with one more time, at each of several ages, and no change of size there."""
    sizes, times = history
    typical = float(np.exp(np.mean(np.log(sizes))))
    for time in typical * np.array([0.01, 0.04, 0.15, 0.5, 2]):
        at = int(np.searchsorted(times, time))
        if all(abs(np.log(time / other)) > 0.05 for other in times):
            yield [*sizes[: at + 1], *sizes[at:]], [*times[:at], float(time), *times[at:]]
