"""Damped Fisher scoring of many multinomial data sets, for a model's own kernel to call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel

_STEP = 1e-5  # of the finite differences
_MOST_STEPS = 40


@inlined
def _height(counts: FloatArray, sites: float, shares: FloatArray) -> float:
    """The log-likelihood, less that of a perfect fit."""
    total = 0.0
    for c in range(len(counts)):
        if counts[c] > 0:
            total += counts[c] * np.log(shares[c] * sites / counts[c])
    return total


@kernel
def _information(slopes: FloatArray, weights: FloatArray, size: int, normal: FloatArray) -> float:
    """Fill the first `size` rows and columns of `normal`, and return their trace."""
    trace = 1e-12
    for p in range(size):
        for q in range(p + 1):
            total = 0.0
            for c in range(len(weights)):
                total += weights[c] * slopes[p, c] * slopes[q, c]
            normal[p, q] = normal[q, p] = total
        trace += normal[p, p]
    return trace


@kernel
def _step(
    normal: FloatArray, ridge: float, moving: IntArray, system: FloatArray, step: FloatArray
) -> float:
    """Fill `step` by Gauss-Jordan elimination, and return the gain that it promises.

    The last column of `normal` is the score. No coordinate moves by more than 2.
    """
    size, longest, promised = len(moving), 1.0, 0.0
    for p in range(size):
        for q in range(size):
            system[p, q] = normal[p, q] + (p == q) * ridge
        system[p, size] = normal[p, -1]
    for p in range(size):
        for q in range(size):
            factor = system[q, p] / system[p, p] * (q != p)
            for r in range(size + 1):
                system[q, r] -= factor * system[p, r]
    for p in range(size):
        system[p, size] /= system[p, p]
        longest = max(longest, abs(system[p, size]) / 2)
        promised += system[p, size] * normal[p, -1] / 2
    step[:] = 0.0
    for p in range(size):
        step[moving[p]] = system[p, size] / longest
    return promised


@inlined
def climb(
    shares: Callable[[Any, FloatArray, FloatArray], None],
    model: Any,
    ends: FloatArray,
    data: FloatArray,
    points: FloatArray,
    heights: FloatArray,
) -> None:
    """Move each data set's point to its nearest peak between the two rows of `ends`.

    `shares(model, point, out)` is the kernel that gives each cell's chance.
    """
    low, high, count, cells = ends[0], ends[1], ends.shape[1], data.shape[1]
    here, there, weights = np.empty(cells), np.empty(cells), np.empty(cells)
    slopes, moving, trial = np.empty((count, cells)), np.empty(count, np.int64), np.empty(count)
    normal, system = np.empty((count, count + 1)), np.empty((count, count + 1))
    for r in range(len(data)):
        counts, x, sites = data[r], points[r], data[r].sum()
        shares(model, x, here)
        height, damping = _height(counts, sites, here), 1e-3
        for _ in range(_MOST_STEPS):
            size = 0
            for p in range(count):
                if low[p] < high[p]:
                    before, score = x[p], 0.0
                    x[p] += _STEP
                    shares(model, x, there)
                    x[p] = before
                    for c in range(cells):
                        slopes[size, c] = (there[c] - here[c]) / _STEP
                        score += slopes[size, c] * (counts[c] / here[c] - sites)
                    if x[p] < high[p] if score > 0 else x[p] > low[p]:
                        moving[size], normal[size, count] = p, score
                        size += 1
            for c in range(cells):  # between the expected information and the observed
                weights[c] = (sites + counts[c] / here[c]) / (2 * here[c])
            trace = _information(slopes, weights, size, normal)
            gained, enough = -1.0, 1e-4 * (1 - height)
            while size and gained < 0 and damping < 1e3:
                promised = _step(normal, damping * trace / size, moving[:size], system, trial)
                if promised < enough * (1 if damping < 2e-5 else 0.01):  # damping hides a ridge
                    break
                for p in range(count):
                    trial[p] = min(max(x[p] + trial[p], low[p]), high[p])
                shares(model, trial, there)
                gained = _height(counts, sites, there) - height
                damping = max(damping * (0.1 if gained > 0 else 20), 1e-9)
            if not gained > 0:
                break
            height, here, there = height + gained, there, here
            for p in range(count):
                x[p] = trial[p]
        heights[r] = height
