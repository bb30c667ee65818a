"""Sums over all pairs of sites in two windows, as one inner product of the windows' matrices."""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel, vector_kernel

_LAGS = 8  # windows that are remembered at each level
_SITES = 128  # in one product of matrices


@kernel
def tally(
    alleles: IntArray, columns: IntArray, dosages: IntArray, sites: FloatArray, people: FloatArray
) -> None:
    """Fill dosages[site, person] with 0 to 2, or -1 if missing; a haploid has 0 or 2.

    sites[site] receives the frequency p, and p (1 - p) from the alleles of different people.
    people[person] gains that diversity for each of its (calls, haploid calls, heterozygotes).
    """
    for s in range(len(alleles)):
        called = total = mixed = 0
        for i in range(len(columns)):
            first, second = alleles[s, 2 * columns[i]], alleles[s, 2 * columns[i] + 1]
            second = first if second == -2 else second
            dosages[s, i] = dosage = first + second if first >= 0 and second >= 0 else -1
            called, total, mixed = (
                called + (dosage >= 0),
                total + max(dosage, 0),
                mixed + (dosage == 1),
            )
        sites[s, 0] = total / max(2 * called, 1)
        diversity = (total * (2 * called - total) - mixed) / max(4 * called * (called - 1), 1)
        sites[s, 1] = diversity = diversity if called >= 4 else 0.0
        for i in range(len(columns)):
            people[i, 0] += diversity * (dosages[s, i] >= 0)
            people[i, 1] += diversity * (alleles[s, 2 * columns[i] + 1] == -2)
            people[i, 2] += diversity * (dosages[s, i] == 1)


@vector_kernel
def _factors(dosages: IntArray, left: FloatArray, right: FloatArray, called: FloatArray) -> int:
    """Fill the first rows so that left' right is the sum of the sites' U-centred matrices.

    With y the dosage less its mean and m whether it is called, a site's matrix is
    y y' + z m' + m z'. All sites without a missing call share rows 0 and 1 for the last two terms.
    """
    people, rows = dosages.shape[1], 2
    for i in range(people):
        left[0, i], left[1, i] = 0, 1
    for s in range(len(dosages)):
        n = total = squares = 0
        for i in range(people):
            g = max(dosages[s, i], 0)
            n, total, squares = n + (dosages[s, i] >= 0), total + g, squares + g * g
        called[s] = n
        if n < 4 or n * squares == total * total:
            continue
        mean, scale = np.float32(total / n), np.float32(1 / (n - 2))
        shift = np.float32((squares - total * total / n) / (2 * (n - 1)))
        for i in range(people):
            m = np.float32(dosages[s, i] >= 0)
            left[rows, i] = right[rows, i] = y = m * (np.float32(dosages[s, i]) - mean)
            z = m * (y * y - shift) * scale
            if n == people:
                left[0, i] += z
            else:
                left[rows + 1, i] = right[rows + 2, i] = z
                left[rows + 2, i] = right[rows + 1, i] = m
        rows += 1 if n == people else 3
    for i in range(people):
        right[0, i], right[1, i] = 1, left[0, i]
    return rows


@vector_kernel
def _add(source: FloatArray, target: FloatArray) -> None:
    for i in range(len(source)):
        target[i] += source[i]


@kernel
def add_chromosome(
    dosages: IntArray,
    diversity: FloatArray,
    morgans: FloatArray,
    width: float,
    sums: FloatArray,
    stretches: FloatArray,
    per_stretch: int,
    triples: FloatArray,
    kinship: FloatArray,
) -> float:
    """Add one group of people to sums[level, lag, 4], and give the chromosome's total weight.

    Windows are `width` wide at level 0, and twice as wide at each next level. Lags under 4 are
    summed only at level 0. `kinship` receives the whole chromosome's matrix, above its diagonal.
    stretches[stretch, level, 2] gain the products and weights of the longer lags, for each run of
    `per_stretch` windows. triples[level, 3] gain the `_triple` of each window, for as many of the
    widest levels as they have rows.
    """
    people, levels = dosages.shape[1], len(sums)
    matrices = np.empty((levels + 1, _LAGS, len(kinship)), np.float32)
    weights = np.zeros((levels + 1, _LAGS, 3))  # and their moments of position
    held = np.full((levels + 1, _LAGS), -(2**62))
    left = np.empty((3 * _SITES + 2, people), np.float32)
    right, called = np.empty_like(left), np.empty(_SITES)
    product, pairs = np.empty((people, people), np.float32), people * (people - 3) / 2
    start, window = 0, int(morgans[0] / width)
    while start < len(morgans):
        stop, following = start, window
        while following == window and stop < start + _SITES:
            stop += 1
            following = int(morgans[stop] / width) if stop < len(morgans) else -1
        rows = _factors(dosages[start:stop], left, right, called)
        np.dot(left[:rows].T, right[:rows], product)
        slot, at = _opened(matrices[0], weights[0], held[0], window), 0
        for i in range(1, people):
            _add(product[i, :i], matrices[0, slot, at : at + i])
            at += i
        for s in range(start, stop):
            weight = (
                diversity[s] * max(called[s - start] * (called[s - start] - 3), 0) / (2 * pairs)
            )
            weights[0, slot, 0] += weight
            weights[0, slot, 1] += weight * morgans[s]
            weights[0, slot, 2] += weight * morgans[s] ** 2
        for level in range(levels):
            own = window >> level
            if own == following >> level:
                break
            found = _lags(matrices[level], weights[level], held[level], own, level, pairs)
            _add(found.ravel(), sums[level].ravel())
            for lag in range(_LAGS // 2, _LAGS if level < stretches.shape[1] else 0):
                _add(found[lag, :2], stretches[window // per_stretch, level])
            row = level - levels + len(triples)
            if row >= 0:
                _triple(matrices[level], weights[level], held[level], own, people, triples[row])
            wider = own >> 1 if level + 1 < levels else 0
            slot = _opened(matrices[level + 1], weights[level + 1], held[level + 1], wider)
            _add(matrices[level, own % _LAGS], matrices[level + 1, slot])
            for k in range(3):
                weights[level + 1, slot, k] += weights[level, own % _LAGS, k]
        start, window = stop, following
    _add(matrices[levels, 0], kinship)
    return float(weights[levels, 0, 0])


@kernel
def _opened(matrices: FloatArray, weights: FloatArray, held: IntArray, window: int) -> int:
    """A window's place among the last few, which is cleared if the window is new."""
    slot = window % _LAGS
    if held[slot] != window:
        held[slot] = window
        matrices[slot].fill(0)
        weights[slot].fill(0)
    return slot


@kernel
def _lags(
    matrices: FloatArray, weights: FloatArray, held: IntArray, window: int, level: int, pairs: float
) -> FloatArray:
    """[lag, 4]: the sums over a finished window and each of those before it."""
    sums = np.zeros((_LAGS, 4))
    for lag in range(_LAGS // 2 if level else 0, _LAGS):
        if held[(window - lag) % _LAGS] == window - lag:
            a, b = weights[(window - lag) % _LAGS], weights[window % _LAGS]
            sums[lag, 0] += np.dot(matrices[(window - lag) % _LAGS], matrices[window % _LAGS])
            sums[lag, 1] += pairs * a[0] * b[0]
            sums[lag, 2] += pairs * (a[0] * b[1] - a[1] * b[0])
            sums[lag, 3] += pairs * (a[0] * b[2] - 2 * a[1] * b[1] + a[2] * b[0])
    return sums


@kernel
def _triple(
    matrices: FloatArray, weights: FloatArray, held: IntArray, window: int, n: int, sums: FloatArray
) -> None:
    """Add the product of three sites' three covariances, its weight and its square.

    One site is in this window, one is 6 windows before, and one is 2 to 4 windows before. The
    estimate is unbiased, since each of its terms has six different people.
    """
    squares, weight = np.zeros((3, n, n), np.float32), np.zeros(3)
    for lag in (0, 2, 3, 4, 6):
        slot, which, at = (window - lag) % _LAGS, (lag + 1) // 3, 0
        if held[slot] == window - lag:
            weight[which] += weights[slot, 0]
            for i in range(1, n):
                _add(matrices[slot, at : at + i], squares[which, i, :i])
                at += i
    of_pairs = 0.0
    for i in range(n):
        for j in range(i):
            of_pairs += 2 * squares[0, i, j] * squares[1, i, j] * squares[2, i, j]
            for which in range(3):
                squares[which, j, i] = squares[which, i, j]
    trace = np.dot(np.dot(squares[0], squares[1]).ravel(), squares[2].ravel())
    found = 3 * (trace - of_pairs) + (6 + 8 / (n - 5)) * (trace - 2 * of_pairs) / (n - 4)
    found = (trace + found / (n - 3)) / (n * (n - 1) * (n - 2))
    sums[0] += found
    sums[1] += weight[0] * weight[1] * weight[2]
    sums[2] += found**2
