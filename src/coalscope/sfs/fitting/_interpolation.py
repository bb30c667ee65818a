"""Interpolated spectra, and their fit to many data sets.

A table's rows hold each group's length, and then the same with the alleles swapped. A point's last
coordinate is misorientation. With a table of [own parameter, growth] there are two before it. With
epochs they are pairs of log drift and log size; row [0, j] is then the part of a constant
population's genealogy beyond drift j, and row [1, 0] the whole. grid[axis] is a start and a step.
"""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.compiling import inlined, kernel
from coalscope.sfs.fitting.interpolation import LEAST_SHARE

_STEP = 1e-5
_MOST_STEPS = 40


@inlined
def _cubic(place: float, nodes: int) -> tuple[int, tuple[float, float, float, float]]:
    """The first of the four nodes around a place, and Lagrange's weights for them."""
    if nodes == 1:
        return 0, (1.0, 0.0, 0.0, 0.0)
    first = min(max(int(place) - 1, 0), nodes - 4)
    a = place - first
    b, c, d = a - 1, a - 2, a - 3
    return first, (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6)


@inlined
def _add(table: FloatArray, i: int, j: int, weight: float, e: float, out: FloatArray) -> None:
    kept, swapped, count = weight * (1 - e), weight * e, np.uint64(len(out))
    for c in range(count):
        out[c] += kept * table[i, j, c] + swapped * table[i, j, count + c]


@kernel
def _shares(table: FloatArray, grid: FloatArray, x: FloatArray, out: FloatArray) -> None:
    e = np.exp(x[-1]) - grid[2, 0]
    for c in range(len(out)):
        out[c] = 0.0
    if grid[2, 1]:
        _add(table, 1, 0, 1.0, e, out)
        drift, size = 0.0, 1.0
        for p in range(0, len(x) - 1, 2):
            drift, earlier = drift + np.exp(x[p]), np.exp(x[p + 1])
            j, across = _cubic((np.log(drift) - grid[1, 0]) / grid[1, 1], table.shape[1])
            for b in range(4):
                _add(table, 0, j + b, (earlier - size) * across[b], e, out)
            size = earlier
    else:
        i, down = _cubic((x[0] - grid[0, 0]) / grid[0, 1], table.shape[0])
        j, across = _cubic((x[1] - grid[1, 0]) / grid[1, 1], table.shape[1])
        for a in range(min(table.shape[0], 4)):
            for b in range(min(table.shape[1], 4)):
                _add(table, i + a, j + b, down[a] * across[b], e, out)
    total = 1e-300
    for c in range(len(out)):
        out[c] = max(out[c], 0.0)
        total += out[c]
    for c in range(len(out)):
        out[c] = out[c] * (1 / total) + LEAST_SHARE


@kernel
def shares(table: FloatArray, grid: FloatArray, points: FloatArray, out: FloatArray) -> None:
    for i in range(len(points)):
        _shares(table, grid, points[i], out[i])


@inlined
def _height(counts: FloatArray, sites: float, found: FloatArray) -> float:
    """The log-likelihood, less that of a perfect fit."""
    total = 0.0
    for c in range(len(counts)):
        if counts[c] > 0:
            total += counts[c] * np.log(found[c] * sites / counts[c])
    return total


@inlined
def _solve(system: FloatArray, size: int) -> None:
    """Gauss-Jordan on a positive definite system, whose last column becomes the solution."""
    for p in range(size):
        for q in range(size):
            factor = system[q, p] / system[p, p] * (q != p)
            for r in range(size + 1):
                system[q, r] -= factor * system[p, r]
    for p in range(size):
        system[p, size] /= system[p, p]


@kernel
def climb(
    table: FloatArray,
    grid: FloatArray,
    low: FloatArray,
    high: FloatArray,
    data: FloatArray,
    points: FloatArray,
    heights: FloatArray,
) -> None:
    """Move each data set's point to its nearest peak, by damped scoring within the bounds."""
    count, groups = len(low), data.shape[1]
    here, there, weights = np.empty(groups), np.empty(groups), np.empty(groups)
    slopes, moving = np.empty((count, groups)), np.empty(count, np.int64)
    normal = np.empty((count, count + 1))
    system = np.empty((count, count + 1))
    trial = np.empty(count)
    for r in range(len(data)):
        counts, x, sites = data[r], points[r], 0.0
        for c in range(groups):
            sites += counts[c]
        _shares(table, grid, x, here)
        height, damping = _height(counts, sites, here), 1e-3
        for _ in range(_MOST_STEPS):
            size, trace = 0, 1e-12
            for p in range(count):
                if low[p] < high[p]:
                    before, score = x[p], 0.0
                    x[p] += _STEP
                    _shares(table, grid, x, there)
                    x[p] = before
                    for c in range(groups):
                        slopes[size, c] = (there[c] - here[c]) / _STEP
                        score += slopes[size, c] * (counts[c] / here[c] - sites)
                    if x[p] < high[p] if score > 0 else x[p] > low[p]:
                        moving[size], normal[size, count] = p, score
                        size += 1
            for c in range(groups):  # between the expected information and the observed
                weights[c] = (sites + counts[c] / here[c]) / (2 * here[c])
            for p in range(size):
                for q in range(p + 1):
                    total = 0.0
                    for c in range(groups):
                        total += weights[c] * slopes[p, c] * slopes[q, c]
                    normal[p, q] = normal[q, p] = total
                trace += normal[p, p]
            gained, enough = -1.0, 1e-4 * (1 - height)
            while size and gained < 0 and damping < 1e3:
                for p in range(size):
                    for q in range(size):
                        system[p, q] = normal[p, q] + (p == q) * damping * trace / size
                    system[p, size] = normal[p, count]
                _solve(system, size)
                longest, promised = 1.0, 0.0
                for p in range(size):
                    longest = max(longest, abs(system[p, size]) / 2)
                    promised += system[p, size] * normal[p, count] / 2
                if promised < enough * (1 if damping < 2e-5 else 0.01):  # damping hides a ridge
                    break
                for p in range(count):
                    trial[p] = x[p]
                for p in range(size):
                    q = moving[p]
                    trial[q] = min(max(x[q] + system[p, size] / longest, low[q]), high[q])
                _shares(table, grid, trial, there)
                gained = _height(counts, sites, there) - height
                damping = max(damping * (0.1 if gained > 0 else 20), 1e-9)
            if not gained > 0:
                break
            height, here, there = height + gained, there, here
            for p in range(count):
                x[p] = trial[p]
        heights[r] = height
