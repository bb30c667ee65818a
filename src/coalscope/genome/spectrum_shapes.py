"""What the shape of a bare row of counts says of which classes of a spectrum it holds."""

import math

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray


def begins_at_zero(counts: FloatArray) -> bool:
    """Whether the first count is too small or too large to be the singletons."""
    if len(counts) < 3:
        return False
    return counts[0] == 0 < counts[1] or counts[0] > 10 * counts[1:-1].sum() > 0


def _steps(counts: FloatArray) -> FloatArray:
    """Each count over the one before it. Five sites are added to both, so that a few say little."""
    return (counts[1:] + 5) / (counts[:-1] + 5)


def ends_at_n(counts: FloatArray) -> bool:
    """Whether counts that begin at class 0 can only be one population's, ending at class n.

    A folded spectrum that stops at n/2 ends level, or with a step down to half. A joint spectrum
    written as one row jumps up wherever a row of its table begins.
    """
    steps, half = _steps(counts[1:]), (len(counts) + 1) // 2
    has_empty_half = len(counts) > 4 and counts[half - 1] > 0 and not counts[half:].any()
    return all(steps[:-1] < 5) and (has_empty_half or not 1 / 10 < steps[-1] < 5)


def _step_is_near(counts: FloatArray, ratio: float, tolerance: float) -> BoolArray:
    """Whether each count is `ratio` times the one before, within `tolerance` and Poisson noise."""
    before, after = ratio * counts[:-1], counts[1:]
    return np.abs(after - before) <= tolerance * before + 3 * np.sqrt(after + ratio * before)


def may_halve(counts: FloatArray) -> bool:
    """Whether the last count could be class n/2 of a folded spectrum, which has no mirror."""
    return bool(len(counts) > 1 and counts[-1] > 0 and _step_is_near(counts, 0.5, 0.2)[-1])


def is_folded_half(counts: FloatArray) -> bool:
    """Whether counts are a folded spectrum, which levels off and then halves in its last class."""
    if not (may_halve(counts) and ends_at_half(counts, odds=20)):
        return False
    upper = counts[max(len(counts) - 7, len(counts) // 2) : -1]
    # It lies between the spectrum of a constant size, 1/i, and the steeper 1/i².
    i, n = np.arange(len(counts) - len(upper), len(counts)), 2 * len(counts)
    shapes = (1 / i**power + 1 / (n - i) ** power for power in (1, 1.5, 2))
    means = [upper.sum() * shape / shape.sum() for shape in shapes]
    return any(np.mean((upper - x) ** 2 / (x + (0.03 * x) ** 2)) < 1.5 for x in means)


def may_end_with_fixed_sites(counts: FloatArray) -> bool:
    """Whether the last count may be class n, the fixed sites, and not class n - 1.

    Misoriented sites mirror the first step at the far end, so only a steeper last step suggests
    class n. Diploids give an even sample size, so weaker evidence is enough if n would otherwise be
    odd: a step down, or a step up that the class before does not begin.
    """
    if len(steps := _steps(counts)) < 3:
        return False
    if len(counts) % 2:
        return bool(steps[-1] * steps[0] > 5 or counts[-1] == 0 < counts[-6:-1].min() - 20)
    # Misorientation's rise is about a third as large one class earlier.
    is_out_of_line = steps[-1] < 0.7 or steps[-1] - 1 > max(10 * (steps[-2] - 1), 0)
    is_level = _step_is_near(counts, 1, 0.1)[-1]
    return bool(steps[-1] * steps[0] > 1.5 or (is_out_of_line and not is_level))


def ends_at_half(folded: FloatArray, odds: float = 1000) -> bool:
    """Whether n is even, at these odds.

    If it is, the last class, n/2, is half the size of the one before.
    """
    if len(folded) < 5:  # the counts still fall steeply
        return False
    before, last = folded[-2:]
    return before * math.log(4 / 3) + last * math.log(2 / 3) > math.log(odds)
