"""Fisher scoring of a smooth history on many spectra, by least squares with no negative heights."""

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.compiling import kernel

_ROUNDS = 30
_HALVINGS = 8
_RIDGE = 1e-12  # neighbouring bumps have nearly the same spectrum
_LEAST_GAIN = 1e-7  # the slope of the squared error at which a bump is worth adding


@kernel
def _solve(gram: FloatArray, sums: FloatArray, used: BoolArray, out: FloatArray) -> None:
    """The normal equations of the columns that are `used`, by Cholesky's method."""
    columns = np.flatnonzero(used)
    root = np.empty((len(columns) + 1, len(columns)))  # its last row solves the first half
    for i in range(len(root)):
        for j in range(min(i + 1, len(columns))):
            total = gram[columns[i], columns[j]] if i < len(columns) else sums[columns[j]]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            root[i, j] = total / root[j, j] if i > j else np.sqrt(max(total, 0) + _RIDGE)
    out[:] = 0.0
    for i in range(len(columns) - 1, -1, -1):
        total = root[-1, i]
        for k in range(i + 1, len(columns)):
            total -= root[k, i] * out[columns[k]]
        out[columns[i]] = total / root[i, i]


@kernel
def _non_negative(gram: FloatArray, sums: FloatArray, x: FloatArray) -> None:
    """Lawson and Hanson's active set method, which starts from `x` and overwrites it."""
    used, free = x > 0, np.empty(len(x))
    for _ in range(10 * len(x)):
        _solve(gram, sums, used, free)
        way, blocked = 1.0, -1
        for i in range(len(x)):
            if used[i] and free[i] < 0 and x[i] / (x[i] - free[i]) < way:
                way, blocked = x[i] / (x[i] - free[i]), i
        for i in range(len(x)):
            x[i] = max(x[i] + way * (free[i] - x[i]), 0.0)
        if blocked >= 0:
            x[blocked], used[blocked] = 0.0, False
            continue
        steepest, best = _LEAST_GAIN, -1
        for i in range(len(x)):
            slope = sums[i]
            for j in range(len(x)):
                slope -= gram[i, j] * x[j]
            if not used[i] and slope > steepest:
                steepest, best = slope, i
        if best < 0:
            break
        used[best] = True


@kernel
def _means(right: FloatArray, turn: FloatArray, point: FloatArray) -> FloatArray:
    means = np.zeros(right.shape[1])
    for b in range(len(right)):
        for c in range(len(means)):
            means[c] += point[b] * (right[b, c] + point[-1] * turn[b, c])
    return np.maximum(means, 1e-9)


@kernel
def _scoring_step(
    right: FloatArray,
    turn: FloatArray,
    errors: FloatArray,
    counts: FloatArray,
    means: FloatArray,
    point: FloatArray,
) -> FloatArray:
    """The best point by weighted least squares. Misorientation enters through its tangent."""
    (bumps, groups), error, (_, lower, upper) = right.shape, point[-1], errors
    columns, target = np.zeros((bumps + 1, groups)), np.empty(groups)
    for c in range(groups):
        weight = 1 / np.sqrt(max(means[c], 1e-3))
        for b in range(bumps):
            columns[b, c] = weight * (right[b, c] + error * turn[b, c])
            columns[-1, c] += weight * point[b] * turn[b, c] * (lower < upper)
        target[c] = weight * counts[c] + (error - lower) * columns[-1, c]
    lengths = np.sqrt((columns * columns).sum(axis=1)) + 1e-300
    columns /= lengths.reshape(-1, 1)
    found = point * lengths
    found[-1] -= lower * lengths[-1]
    _non_negative(columns @ columns.T, columns @ target, found)
    found /= lengths
    found[-1] = min(lower + found[-1], upper)
    return found


@kernel
def fit(
    right: FloatArray, turn: FloatArray, errors: FloatArray, data: FloatArray, points: FloatArray
) -> None:
    """Fill `points` with the bumps' heights and then misorientation, for Poisson counts.

    The means are heights @ (right + misorientation * turn), and `errors` has misorientation's
    start and bounds. A step that loses likelihood is halved.
    """
    for r in range(len(data)):
        counts, point, means, best = data[r], np.ones(len(right) + 1), data[r] + 0.5, -np.inf
        point[-1] = errors[0]
        for _ in range(_ROUNDS):
            step = _scoring_step(right, turn, errors, counts, means, point) - point
            for halvings in range(_HALVINGS):
                trial = point + 0.5**halvings * step
                found = _means(right, turn, trial)
                height = (counts * np.log(found) - found).sum()
                if height > best:
                    break
            if height < best + 1e-3:
                break
            point, means, best = trial, found, height
        points[r] = point
