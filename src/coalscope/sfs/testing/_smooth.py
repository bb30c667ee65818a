"""Fisher scoring of a smooth history on many spectra, by least squares with no negative heights.

It is written in plain loops, since numba takes seconds to compile array expressions.
"""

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
    columns, count = np.empty(len(used), np.int64), 0
    for i in range(len(used)):
        columns[count], out[i] = i, 0.0
        count += used[i]
    columns = columns[:count]
    root = np.empty((len(columns) + 1, len(columns)))  # its last row solves the first half
    for i in range(len(root)):
        for j in range(min(i + 1, len(columns))):
            total = gram[columns[i], columns[j]] if i < len(columns) else sums[columns[j]]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            root[i, j] = total / root[j, j] if i > j else np.sqrt(max(total, 0) + _RIDGE)
    for i in range(len(columns) - 1, -1, -1):
        total = root[-1, i]
        for k in range(i + 1, len(columns)):
            total -= root[k, i] * out[columns[k]]
        out[columns[i]] = total / root[i, i]


@kernel
def _non_negative(gram: FloatArray, sums: FloatArray, x: FloatArray) -> None:
    """Lawson and Hanson's active set method, which starts from `x` and overwrites it."""
    used, free = np.empty(len(x), np.bool_), np.empty(len(x))
    for i in range(len(x)):
        used[i] = x[i] > 0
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
def _height(
    right: FloatArray, turn: FloatArray, counts: FloatArray, point: FloatArray, means: FloatArray
) -> float:
    """Fill `means`, and return the log-likelihood."""
    for c in range(len(means)):
        means[c] = 0.0
    for b in range(len(right)):
        for c in range(len(means)):
            means[c] += point[b] * (right[b, c] + point[-1] * turn[b, c])
    height = 0.0
    for c in range(len(means)):
        means[c] = max(means[c], 1e-9)
        height += counts[c] * np.log(means[c]) - means[c]
    return height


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
    (bumps, groups), error, lower, upper = right.shape, point[-1], errors[1], errors[2]
    columns = np.empty((bumps + 2, groups))  # the bumps, misorientation, and the target
    for c in range(groups):
        weight, tangent = 1 / np.sqrt(max(means[c], 1e-3)), 0.0
        for b in range(bumps):
            columns[b, c] = weight * (right[b, c] + error * turn[b, c])
            tangent += weight * point[b] * turn[b, c] * (lower < upper)
        columns[-2, c], columns[-1, c] = tangent, weight * counts[c] + (error - lower) * tangent
    products, lengths, found = columns @ columns.T, np.empty(bumps + 1), np.empty(bumps + 1)
    for i in range(bumps + 1):
        lengths[i] = np.sqrt(products[i, i]) + 1e-150
        found[i] = (point[i] - lower * (i == bumps)) * lengths[i]
    for i in range(bumps + 1):
        products[-1, i] /= lengths[i]
        for j in range(bumps + 1):
            products[i, j] /= lengths[i] * lengths[j]
    _non_negative(products, products[-1], found)
    for i in range(bumps + 1):
        found[i] /= lengths[i]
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
    means, trial = np.empty(data.shape[1]), np.empty(points.shape[1])
    for r in range(len(data)):
        counts, point, best = data[r], points[r], -np.inf
        for c in range(len(means)):
            means[c] = counts[c] + 0.5
        for i in range(len(point)):
            point[i] = 1.0 if i < len(right) else errors[0]
        for _ in range(_ROUNDS):
            goal, way = _scoring_step(right, turn, errors, counts, means, point), 1.0
            for _ in range(_HALVINGS):
                for i in range(len(point)):
                    trial[i] = point[i] + way * (goal[i] - point[i])
                height, way = _height(right, turn, counts, trial, means), way / 2
                if height > best:
                    break
            if height < best + 1e-3:
                break
            best = height
            for i in range(len(point)):
                point[i] = trial[i]
