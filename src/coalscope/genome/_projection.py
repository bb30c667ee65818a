"""Kernels of `projection`."""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel

_REMEMBERED = 4096


@kernel
def _hypergeometric(n: int, d: int, m: int, chances: FloatArray) -> tuple[int, int]:
    """The chance of k marked among m drawn from n with d marked, and the range of k that matters.

    Stepping outward from the mode needs no factorials, and cannot overflow.
    """
    low = high = (m + 1) * (d + 1) // (n + 2)
    chances[low] = total = 1.0
    while high < min(m, d) and chances[high] > 1e-18:
        ratio = (d - high) * (m - high) / ((high + 1) * (n - d - m + high + 1))
        chances[high + 1] = chances[high] * ratio
        high += 1
        total += chances[high]
    while low > max(0, m + d - n) and chances[low] > 1e-18:
        ratio = low * (n - d - m + low) / ((d - low + 1) * (m - low + 1))
        chances[low - 1] = chances[low] * ratio
        low -= 1
        total += chances[low]
    for k in range(low, high + 1):
        chances[k] /= total
    return low, high


@kernel
def add_sites(
    rows: IntArray,
    called: IntArray,
    derived: IntArray,
    weights: FloatArray,
    sizes: IntArray,
    out: FloatArray,
) -> None:
    """Add each site to its row of `out`, a flattened table with an axis for each population.

    `called` and `derived` are [site, population], and no site has fewer called than `sizes`.
    """
    chances = np.empty(out.shape[1])
    cells, shares = np.empty(out.shape[1], np.int64), np.empty(out.shape[1])
    for s in range(len(rows)):
        cells[0], shares[0], filled = 0, weights[s], 1
        for a in range(len(sizes)):
            low, high = _hypergeometric(called[s, a], derived[s, a], sizes[a], chances)
            width = high - low + 1
            for i in range(filled - 1, -1, -1):  # backward, so that the product grows in place
                cell, share = cells[i] * (sizes[a] + 1) + low, shares[i]
                for k in range(width):
                    cells[i * width + k], shares[i * width + k] = cell + k, share * chances[low + k]
            filled *= width
        for i in range(filled):
            out[rows[s], cells[i]] += shares[i]


@kernel
def of_people(genotypes: IntArray, out: FloatArray) -> None:
    """Draw the heterozygotes, and then the derived homozygotes among the rest.

    Most sites have the same counts as an earlier one, whose chances are then copied.
    """
    m = out.shape[1] - 1
    by_ones, by_twos = np.empty(m + 1), np.empty(m + 1)
    latest = np.zeros(_REMEMBERED, np.int64)  # the last site whose counts had each hash
    for s in range(len(out)):
        none, one, two = genotypes[0, s], genotypes[1, s], genotypes[2, s]
        if none + one + two < m:
            continue
        slot = (none + 67 * one + 1283 * two) % _REMEMBERED
        t, latest[slot] = latest[slot], s
        if t < s and (genotypes[0, t], genotypes[1, t], genotypes[2, t]) == (none, one, two):
            for k in range(m + 1):
                out[s, k] = out[t, k]
            continue
        fewest, most = _hypergeometric(none + one + two, one, m, by_ones)
        for drawn in range(most, -1, -1):  # Horner's rule: each heterozygote is a coin toss
            for k in range(m, 0, -1):
                out[s, k] = (out[s, k] + out[s, k - 1]) / 2
            out[s, 0] /= 2
            if drawn >= fewest:
                low, high = _hypergeometric(none + two, two, m - drawn, by_twos)
                for k in range(low, high + 1):
                    out[s, k] += by_ones[drawn] * by_twos[k]
