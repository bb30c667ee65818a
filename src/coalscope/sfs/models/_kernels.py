"""The loops behind the exact theory."""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, vector_kernel

_NEGLIGIBLE = 1e-150  # flushed to zero, because subnormal numbers are slow
_UNLIKELY = 1e-22  # a chance below this is outside a distribution's window


@inlined
def _one_more_mutant(u: FloatArray, rest: int, following: FloatArray) -> None:
    same, more, out, scale = u[1:], u[2:], following[1:rest], 1 / rest
    for d in range(len(out)):
        gain = (same[d] * (rest - 1 - d) + more[d] * (d + 2)) * scale
        out[d] = gain if gain > _NEGLIGIBLE else 0.0


@vector_kernel
def moran(rates: FloatArray, out: FloatArray) -> None:
    """The first rows of minus the generator of a mutant's count, 1..n-1, in a Moran population.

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
        if i <= len(out):
            out[i - 1, i - 1] += leaving
            up = out[i - 1, i - 1 :]
            for d in range(1, rest):
                up[d] = -i * u[d]
        if rest <= len(out):  # by symmetry, i -> i + d is n - i -> n - i - d
            out[rest - 1, rest - 1] += leaving
            down = out[rest - 1, :rest]
            for d in range(rest - 1):
                down[d] = -i * u[rest - 1 - d]
        _one_more_mutant(u, rest, following)
        u, following = following, u


@vector_kernel
def moran_columns(
    rates: FloatArray, chosen: IntArray, rising: FloatArray, leaving: FloatArray
) -> None:
    """The rates at which a count i rises: to each of `chosen`, and in all. Row i - 1 is i's."""
    n = len(rates) + 1
    u, following = np.zeros(n + 1), np.zeros(n + 1)
    for d in range(1, n):
        u[d] = rates[d - 1] / n
    for i in range(1, n):
        total, gains = 0.0, u[1 : n - i + 1]
        for d in range(len(gains)):
            total += gains[d]
        leaving[i - 1] = i * total
        for c in range(len(chosen)):
            if chosen[c] > i:
                rising[i - 1, c] = i * u[chosen[c] - i]
        _one_more_mutant(u, n - i, following)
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


@inlined
def _trimmed(values: FloatArray, first: int, end: int, least: float) -> tuple[int, int]:
    """The window first..end without the ends that are below `least`, which become zero."""
    while first < end and abs(values[first]) < least:
        values[first] = 0.0
        first += 1
    while first < end and abs(values[end - 1]) < least:
        end -= 1
        values[end] = 0.0
    return first, end


@inlined
def _thin(left: FloatArray, windows: IntArray, counts: FloatArray, fewest: int) -> None:
    """From row n, fill left[m, 1 + b]: the chance of b mutants among m individuals of the n."""
    n = len(left) - 1
    first, end = _trimmed(left[n], 1, n + 2, _UNLIKELY)
    windows[n, 0], windows[n, 1] = first, end
    for m in range(n - 1, fewest - 1, -1):
        first, end = max(first - 1, 1), min(end, m + 2)
        same, more, row = left[m + 1, first:], left[m + 1, first + 1 :], left[m, first:end]
        b, scale = counts[first - 1 :], 1 / (m + 1)
        for t in range(len(row)):
            row[t] = (same[t] * (m + 1 - b[t]) + more[t] * (b[t] + 1)) * scale
        left[m, first - 1], left[m, end] = 0.0, 0.0
        first, end = _trimmed(left[m], first, end, _UNLIKELY)
        windows[m, 0], windows[m, 1] = first, end


@vector_kernel
def four_parents(events: FloatArray, starts: FloatArray, left: FloatArray, out: FloatArray) -> None:
    """Add to out[r, j] the sum of starts[r, i] times the rate at which i mutants of n become j.

    At rate events[k], k >= 4 individuals are replaced by copies of four of them. If p of those are
    mutants, each copy is one with chance p / 4; Horner's rule adds the copies one at a time. Every
    distribution is kept only within its window, which starts at index 1 so that 0 can be read.
    `left` is room to work in, of shape [n + 1, n + 3].
    """
    n, least = len(events) - 1, _UNLIKELY * events.sum()
    most = n
    while most >= 4 and events[most] <= least:
        most -= 1
    counts = np.arange(n + 2.0)
    windows = np.zeros((n + 1, 2), np.int64)
    sums, spare = np.zeros(n + 3), np.zeros(n + 3)
    for r in range(len(out)):
        for i in range(n + 1):
            left[n, 1 + i] = starts[r, i]
        _thin(left, windows, counts, n - most + 4)  # to the parents and the untouched
        for p in range(5):
            chance, ways = p / 4, 6.0 if p == 2 else 4.0 if p % 2 else 1.0
            # Each parent in turn is a mutant, with weight b - so far, or not, with m - b - so far.
            s0 = (p > 0) * 2 - 1.0
            s1 = (p > 1) * 2 - 1.0
            s2 = (p > 2) * 2 - 1.0
            s3 = (p > 3) * 2 - 1.0
            low, high = n + 2, 0
            for k in range(most, 0, -1):
                m = n - k + 4
                if k >= 4 and events[k] > least:
                    first, end = max(windows[m, 0], p + 1), min(windows[m, 1], m + p - 2)
                    if first < end:
                        scale = events[k] * ways / (m * (m - 1.0) * (m - 2.0) * (m - 3.0))
                        c0, c1 = 0 if p > 0 else m + p, -1 if p > 1 else m + p - 1
                        c2, c3 = -2 if p > 2 else m + p - 2, -3 if p > 3 else m + p - 3
                        source, row = left[m, first:end], sums[first - p :]
                        b = counts[first - 1 :]
                        for t in range(len(source)):
                            weight = (s0 * b[t] + c0) * (s1 * b[t] + c1)
                            weight *= (s2 * b[t] + c2) * (s3 * b[t] + c3)
                            row[t] += scale * weight * source[t]
                        low, high = min(low, first - p), max(high, end - p)
                if p and low < high:
                    high += 1
                    same, fewer, row = sums[low:high], sums[low - 1 :], spare[low:high]
                    for t in range(len(row)):
                        row[t] = (1 - chance) * same[t] + chance * fewer[t]
                    sums, spare = spare, sums
                    for t in range(len(same)):
                        same[t] = 0.0
                    low, high = _trimmed(sums, low, high, least)
            for t in range(low, high):
                out[r, t - 1] += sums[t]
                sums[t] = 0.0


@vector_kernel
def second_moments(chances: FloatArray, totals: FloatArray, out: FloatArray) -> None:
    """out[i, j] = E[B_i B_j] for a Lambda-coalescent, by conditioning on the first merger.

    Of a lineages, chances[a, m] is the chance that m remain, after a wait at rate totals[a]. Pairs
    of branches lie `apart`, or are `nested`, the larger first; a branch with itself counts half.
    """
    n = len(totals) - 1
    mean = np.zeros((n + 1, n + 1))
    apart, nested = np.zeros((n + 1, n + 1, n + 1)), np.zeros((n + 1, n + 1, n + 1))
    for a in range(2, n + 1):
        wait = 1 / totals[a]
        mean[a, 1] = a * wait
        for m in range(2, a):
            d, p = a - m, chances[a, m] / m
            if p < _NEGLIGIBLE:
                continue
            for b in range(1, m):
                # The merged lineage lies under the first branch, the second, both or neither.
                mean[a, b] += p * (m - b) * mean[m, b]
                mean[a, b + d] += p * b * mean[m, b]
                old = apart[m, b, : m - b + 1]
                neither, first, second = apart[a, b], apart[a, b + d], apart[a, b, d:]
                for c in range(len(old)):
                    neither[c] += p * (m - b - c) * old[c]
                for c in range(len(old)):
                    first[c] += p * b * old[c]
                for c in range(len(old)):
                    second[c] += p * c * old[c]
                old = nested[m, b, : b + 1]
                neither, first, both = nested[a, b], nested[a, b + d], nested[a, b + d, d:]
                for c in range(len(old)):
                    neither[c] += p * (m - b) * old[c]
                for c in range(len(old)):
                    first[c] += p * (b - c) * old[c]
                for c in range(len(old)):
                    both[c] += p * c * old[c]
        for b in range(1, a):  # the leaves' branches during the wait, with every other branch
            apart[a, b, 1] += wait * (a - b) * mean[a, b]
            apart[a, 1, b] += wait * (a - b) * mean[a, b]
            nested[a, b, 1] += wait * b * mean[a, b]
    for i in range(n + 1):
        for j in range(n + 1):
            out[i, j] = apart[n, i, j] + nested[n, i, j] + nested[n, j, i]
