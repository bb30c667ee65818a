"""The same sums as in `_pairs`, several times faster, where no call is missing.

With the same units at every site, only four of a population's sums depend on both sites of a pair:
m11, m21, m12 and m22, those of u v, u^2 v, u v^2 and u^2 v^2. A statistic is then a weighted sum of
two sorts of terms (see `estimators.complete_recipe`):

- one of those four, times at most one population's sum of v, and one's sum of u; or m11 of one
  population times m11 of another. These are in shared[population, kind, right, left].
- a feature of the left site times one of the right, which running sums give without visiting the
  pairs. These are in apart[left, right].

A site's features are 1, then each population's sum of u, then the rest.
"""

from typing import Any

import numpy as np
from numba import uint64

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel, popcount
from coalscope.ld._vectors import WIDTH, add_shared, floats, fma, load, spread, store
from coalscope.ld.data._pairs import on_cache_line

M11, M21, M12, M22, M11_M11, KINDS = range(6)
SPAN = 256  # right sites taken at a time, so that their sums stay in the fastest cache

# signs[site, population]; then where each site and population's heterozygotes, and its rarer
# homozygotes, end among the words [word, (its row in the planes, its bits)] that hold any.
Carriers = tuple[FloatArray, IntArray, IntArray]


@inlined
def _add(
    shared: FloatArray, a: int, kind: int, right: int, left: int, factor: float, x: Any
) -> None:
    side = shared.shape[2]
    i = (((a * KINDS + kind) * side + right) * side + left) * WIDTH
    store(shared, i, fma(spread(factor), x, load(shared, i)))


@kernel
def _carriers(planes: IntArray, words: IntArray, sites: int, width: int) -> Carriers:
    """For each left site and population, the units that differ from the commoner homozygote.

    `width` is the length of a row of the planes that the pairs will be counted in.
    """
    populations = len(words) - 1
    signs, ends = np.empty((sites, populations)), np.zeros(2 * sites * populations + 1, np.int64)
    found, count = np.empty((2 * sites * words[-1] + 1, 2), np.int64), 0
    for s in range(sites):
        for a in range(populations):
            balance = 0
            for w in range(words[a], words[a + 1]):
                balance += popcount(planes[w, 1, s]) - 2 * popcount(planes[w, 2, s])
            signs[s, a] = 1.0 if balance >= 0 else -1.0
            for copies in range(2):
                for w in range(words[a], words[a + 1]):
                    called, hom, neg = planes[w, 0, s], planes[w, 1, s], planes[w, 2, s]
                    bits = (neg if balance >= 0 else hom ^ neg) if copies else called ^ hom
                    found[count, 0], found[count, 1] = (3 * w + 1) * width, bits
                    count += bits != 0
                ends[2 * (s * populations + a) + copies + 1] = count
    return signs, ends, found


@inlined
def _among(planes: IntArray, found: IntArray, first: int, last: int, t: int) -> tuple[Any, Any]:
    """The sums of v and of v^2 over some carriers, at each of the WIDTH sites from t."""
    hom = neg = spread(0)
    for e in range(uint64(first), uint64(last)):
        row, bits = found[e, 0] + t, spread(found[e, 1])
        hom = add_shared(hom, bits, load(planes, row))
        neg = add_shared(neg, bits, load(planes, row + planes.shape[1]))
    squares = floats(hom)
    return fma(spread(-2.0), floats(neg), squares), squares


@inlined
def _add_shared(
    planes: IntArray,
    carriers: Carriers,
    u: FloatArray,
    squares: FloatArray,
    s: int,
    t: int,
    m: int,
    masks: FloatArray,
    held: FloatArray,
    shared: FloatArray,
) -> None:
    """Site s with the sites t..t + m. `u` is [1 + population, site], and its first row is 1.

    `squares` are the sums of u^2, and `masks` are 1 at the sites that count.

    A unit with g copies of the rarer allele has u = sign (1 - g). So each sum over all units is the
    right site's own, less a sum over the left site's carriers, who are mostly few.
    """
    (signs, ends, found), sites = carriers, u.shape[1]
    populations, zero, less_one, less_two = len(squares), spread(0.0), spread(-1.0), spread(-2.0)
    for a in range(populations):
        at, sign = 2 * (s * populations + a), spread(signs[s, a])
        hets, homs, last = ends[at], ends[at + 1], ends[at + 2]
        t11 = t21 = t12 = t22 = zero
        for j in range(0, m, WIDTH):
            mask, (v, v2) = load(masks, j), _among(planes, found, hets, homs, t + j)
            m21 = fma(mask, fma(less_one, v, load(u, (a + 1) * sites + t + j)), zero)
            m22 = fma(less_one, v2, load(squares, a * sites + t + j))
            m11, m12, signed = m21, m22, fma(sign, mask, zero)
            if homs < last:
                v, v2 = _among(planes, found, homs, last, t + j)
                m11, m12 = fma(less_two, v, m21), fma(less_two, v2, m22)
            m11 = fma(signed, m11, zero)
            store(held, 2 * a * SPAN + j, m11)
            store(held, (2 * a + 1) * SPAN + j, m21)
            t11, t21 = fma(mask, m11, t11), fma(mask, m21, t21)
            t12, t22 = fma(signed, m12, t12), fma(mask, m22, t22)
        _add(shared, a, M21, 0, 0, 1.0, t21)
        _add(shared, a, M22, 0, 0, 1.0, t22)
        for left in range(populations + 1):
            _add(shared, a, M11, 0, left, u[left, s], t11)
            _add(shared, a, M12, 0, left, u[left, s], t12)
    for a in range(populations):
        for b in range(populations):
            t11 = t21 = both = spread(0.0)
            for j in range(0, m, WIDTH):
                m11, v = load(held, 2 * a * SPAN + j), load(u, (b + 1) * sites + t + j)
                t11, t21 = fma(m11, v, t11), fma(load(held, (2 * a + 1) * SPAN + j), v, t21)
                both = fma(m11, load(held, 2 * b * SPAN + j), both)
            _add(shared, a, M21, b + 1, 0, 1.0, t21)
            _add(shared, a, M11_M11, b + 1, 0, 1.0, both)
            for left in range(populations + 1):
                _add(shared, a, M11, b + 1, left, u[left, s], t11)


@inlined
def _add_apart(running: FloatArray, s: int, t: int, end: int, apart: FloatArray) -> None:
    """running[site] sums the features of the sites before it. Its rows are whole vectors."""
    width = running.shape[1]
    for j in range(0, width, WIDTH):
        right = fma(spread(-1.0), load(running, t * width + j), load(running, end * width + j))
        for left in range(len(apart)):
            i, feature = left * width + j, running[s + 1, left] - running[s, left]
            store(apart, i, fma(spread(feature), right, load(apart, i)))


@kernel
def _aligned(rows: FloatArray) -> FloatArray:
    """A copy in which each row begins a cache line, so that no load has to read two lines."""
    count, sites = rows.shape
    width = sites + -sites % WIDTH
    found = on_cache_line(count * width).reshape((count, width))
    for i in range(count):
        for t in range(width):
            found[i, t] = rows[i, t] if t < sites else 0.0
    return found


@inlined
def _fill_ends(masks: FloatArray, first: int, end: int, value: float) -> None:
    """Fill the places of the first and last vectors that lie outside first..end."""
    for j in range(first):
        masks[j] = value
    for j in range(end, end + -end % WIDTH):
        masks[j] = value


@kernel
def add_pairs(
    planes: IntArray,
    words: IntArray,
    bounds: IntArray,
    runs: IntArray,
    rows: IntArray,
    u: FloatArray,
    squares: FloatArray,
    running: FloatArray,
    links: IntArray,
    weights: FloatArray,
    pairs: IntArray,
    sums: FloatArray,
) -> None:
    """As `_pairs.add_pairs`. The terms of `links` are those of `shared`, and then of `apart`."""
    populations, masks = len(words) - 1, on_cache_line(SPAN)
    u, squares = _aligned(u), _aligned(squares)
    carriers = _carriers(planes, words, len(bounds), u.shape[1])
    bits = _aligned(planes.reshape(-1, planes.shape[2]).view(np.float64)).view(np.int64)
    masks[:], held = 1, on_cache_line(2 * populations * SPAN)
    count, width = populations * KINDS * len(u) ** 2, running.shape[1]
    lanes, terms = on_cache_line(count * WIDTH), on_cache_line(count + width**2)
    shared = lanes.reshape((populations, KINDS, len(u), len(u), WIDTH))
    apart = terms[count:].reshape((width, width))
    for i in range(len(runs) - 1):
        for b in range(pairs.shape[1]):
            lanes[:], terms[:] = 0, 0
            for s in range(runs[i], runs[i + 1]):
                first, end = bounds[s, b], bounds[s, b + 1]
                if first < end:
                    pairs[rows[i], b] += end - first
                    _add_apart(running, s, first, end, apart)
                for t in range(first & -WIDTH, end if first < end else 0, SPAN):
                    skipped, m = max(first - t, 0), min(end - t, SPAN)
                    _fill_ends(masks, skipped, m, 0.0)
                    _add_shared(bits, carriers, u, squares, s, t, m, masks, held, shared)
                    _fill_ends(masks, skipped, m, 1.0)
            for k in range(len(lanes)):
                terms[k // WIDTH] += lanes[k]
            for k in range(len(links)):
                sums[rows[i], b, links[k, 1]] += weights[k] * terms[links[k, 0]]
