"""Spectra interpolated in a table, and their fit to many data sets.

A table holds: lengths [node, group], followed in each row by the same with the alleles swapped;
each axis's start, step and number of nodes; misorientation's offset; and whether it is of epochs.
"""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel
from coalscope.inference.simulated import _scoring
from coalscope.sfs.fitting.classes import LEAST_SHARE

Table = tuple[FloatArray, FloatArray, float, bool]
Model = tuple[Table, IntArray, FloatArray]  # with room for the rows to add up, and their weights


@inlined
def _cubic(place: float, nodes: float) -> tuple[int, tuple[float, float, float, float]]:
    """The first of the four nodes around a place, and Lagrange's weights for them."""
    first = min(max(int(place) - 1, 0), int(nodes) - 4)
    a = place - first
    b, c, d = a - 1, a - 2, a - 3
    return first, (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6)


@kernel
def _shares(model: Model, x: FloatArray, out: FloatArray) -> None:
    """A weighted sum of the table's rows. The last coordinate of x is misorientation."""
    (lengths, grid, offset, has_epochs), rows, weights = model
    count, rows[0], weights[0] = 1, 0, 1.0
    if has_epochs:  # x has pairs of log drift and log size, and the last row is the whole genealogy
        rows[0], drift, size = len(lengths) - 1, 0.0, 1.0
        for p in range(0, len(x) - 1, 2):
            drift, earlier = drift + np.exp(x[p]), np.exp(x[p + 1])
            first, four = _cubic((np.log(drift) - grid[0, 0]) / grid[0, 1], grid[0, 2])
            for a in range(4):
                rows[count + a], weights[count + a] = first + a, (earlier - size) * four[a]
            count, size = count + 4, earlier
    else:
        for p in range(len(grid)):
            if grid[p, 2] > 1:  # each row so far becomes four
                first, four = _cubic((x[p] - grid[p, 0]) / grid[p, 1], grid[p, 2])
                for i in range(count):
                    row, weight = rows[i] * int(grid[p, 2]) + first, weights[i]
                    for a in range(4):
                        rows[i + a * count], weights[i + a * count] = row + a, weight * four[a]
                count *= 4
    error, groups, total = np.exp(x[-1]) - offset, np.uint64(len(out)), 1e-300
    for c in range(groups):
        out[c] = 0.0
    for i in range(count):
        at, kept, swapped = np.uint64(rows[i]), weights[i] * (1 - error), weights[i] * error
        for c in range(groups):
            out[c] += kept * lengths[at, c] + swapped * lengths[at, groups + c]
    for c in range(groups):
        out[c] = max(out[c], 0.0)
        total += out[c]
    for c in range(groups):
        out[c] = out[c] * (1 / total) + LEAST_SHARE


@inlined
def _with_room(table: Table, points: FloatArray) -> Model:
    size = len(table[0]) + 2 * points.shape[1]
    return table, np.empty(size, np.int64), np.empty(size)


@kernel
def shares(table: Table, points: FloatArray, out: FloatArray) -> None:
    model = _with_room(table, points)
    for i in range(len(points)):
        _shares(model, points[i], out[i])


@kernel
def climb(
    table: Table, ends: FloatArray, data: FloatArray, points: FloatArray, heights: FloatArray
) -> None:
    _scoring.climb(_shares, _with_room(table, points), ends, data, points, heights)
