"""The loops behind the expected spectrum and the simulator."""

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.compiling import kernel, vector_kernel

_NEGLIGIBLE = 1e-150  # flushed to zero, because subnormal numbers are slow


@vector_kernel
def moran(rates: FloatArray, out: FloatArray) -> None:
    """Minus the generator of a mutant's count, 1..n-1, in the Moran population of `theory`.

    rates[k - 2] is the rate of k-mergers, and `out` starts as zeros. u[d] is the rate at which one
    mutant among i gains d copies; it follows from i - 1 by sums of positive terms.
    """
    n = len(rates) + 1
    u, following = np.zeros(n + 1), np.zeros(n + 1)
    for d in range(1, n):
        u[d] = rates[d - 1] / n
    for i in range(1, n):
        rest, leaving = n - i, 0.0
        for d in range(1, rest + 1):
            leaving += i * u[d]
        out[i - 1, i - 1] += leaving
        out[rest - 1, rest - 1] += leaving  # by symmetry, i -> i + d is n - i -> n - i - d
        up, down = out[i - 1, i - 1 :], out[rest - 1, :rest]
        for d in range(1, rest):
            up[d] = -i * u[d]
        for d in range(rest - 1):
            down[d] = -i * u[rest - 1 - d]
        for d in range(1, rest):
            gain = (u[d] * (rest - d) + u[d + 1] * (d + 1)) / rest
            following[d] = gain if gain > _NEGLIGIBLE else 0.0
        u, following = following, u


@vector_kernel
def shifted_solves(columns: FloatArray, shifts: FloatArray, out: FloatArray) -> None:
    """Solve (H + shift) y = e1 for each shift, where H is upper Hessenberg with these columns.

    Eliminates columns from the right, with pivoting.
    """
    m = len(columns)
    carried, factors, swapped = np.empty(m), np.empty(m), np.empty(m, np.bool_)
    for s in range(len(shifts)):
        for i in range(m):
            carried[i] = columns[m - 1, i]
        carried[m - 1] += shifts[s]
        for j in range(m - 1, 0, -1):
            left, mine = columns[j - 1, :j], carried[:j]
            swapped[j] = abs(columns[j - 1, j]) > abs(carried[j])
            if swapped[j]:
                factor = carried[j] / columns[j - 1, j]
                for i in range(len(mine)):
                    mine[i] -= factor * left[i]
                carried[j - 1] -= factor * shifts[s]
            else:
                factor = columns[j - 1, j] / carried[j]
                for i in range(len(mine)):
                    mine[i] = left[i] - factor * mine[i]
                carried[j - 1] += shifts[s]
            factors[j] = factor
        y = 1.0 / carried[0]
        for j in range(1, m):
            out[s, j - 1] = -factors[j] * y if swapped[j] else y
            if not swapped[j]:
                y = -factors[j] * y if abs(y) > _NEGLIGIBLE else 0.0
        out[s, m - 1] = y


@kernel
def jump_table(rates: FloatArray, totals: FloatArray, cumulative: FloatArray) -> None:
    """From the merger rates among n lineages to those among every m < n.

    Fills totals[m], and the distribution of a merger's size k at cumulative[offset(m) + k - 2].
    A k-merger among m is a k- or (k + 1)-merger among m + 1.
    """
    q = rates.copy()
    for m in range(len(rates) + 1, 1, -1):
        row, total = cumulative[(m - 1) * (m - 2) // 2 :], 0.0
        for i in range(m - 1):
            total += q[i]
            row[i] = total
        totals[m] = total
        for i in range(m - 1):
            row[i] /= total
        row[m - 2] = 1.0
        for i in range(m - 2):
            rate = (q[i] * (m - i - 2) + q[i + 1] * (i + 3)) / m
            q[i] = rate if rate > _NEGLIGIBLE else 0.0


@kernel
def genealogies(
    totals: FloatArray,
    cumulative: FloatArray,
    growth: float,
    rng: np.random.Generator,
    out: FloatArray,
) -> None:
    """Add to out[replicate, i - 1] the length of the branches above i leaves."""
    n = len(totals) - 1
    leaves, born = np.empty(n, np.uint32), np.empty(n)
    for replicate in range(len(out)):
        lengths = out[replicate]
        for j in range(n):
            leaves[j], born[j] = 1, 0.0
        m, clock = n, 0.0
        while m > 1:
            clock += rng.standard_exponential() / totals[m]
            t = np.log1p(growth * clock) / growth if growth else clock
            first, size = (m - 1) * (m - 2) // 2, 2
            if cumulative[first] < 1:
                u = rng.random()
                while cumulative[first + size - 2] < u:
                    size += 1
            merged, u = 0, 0.0
            for k in range(size):
                # One draw has bits enough for two choices.
                u = (rng.random() if k % 2 == 0 else u - int(u)) * m
                j = np.uint32(u)
                lengths[leaves[j] - np.uint32(1)] += t - born[j]
                merged += leaves[j]
                m -= 1
                leaves[j], born[j] = leaves[np.uint32(m)], born[np.uint32(m)]
            leaves[np.uint32(m)], born[np.uint32(m)] = merged, t
            m += 1
