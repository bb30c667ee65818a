"""The same sums as in `_pairs`, several times faster, where no call is missing.

With the same units at every site, only four of a population's sums depend on both sites of a pair:
m11, m21, m12 and m22, those of u v, u^2 v, u v^2 and u^2 v^2. A statistic is then a weighted sum of
two sorts of terms (see `estimators.complete_recipe`):

- one of those four, times at most one population's sum of v, and one's sum of u; or m11 of one
  population times m11 of another. These are in shared[left, term]: see `shared_term`.
- a feature of the left site times one of the right, which running sums give without visiting the
  pairs. These are in apart[left, right].

A site's features are 1, then each population's sum of u, then the rest.

A unit with g copies of the left site's rarer allele has u = sign (1 - g). So each of the four sums
is the right site's own, less a sum over the left site's carriers, who are mostly few. The right
sites come in tiles, with a row of bytes for each unit, and every sum within a tile is an integer.
"""

import numpy as np
from numba import uint64

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel, popcount
from coalscope.ld import _vectors as vector
from coalscope.ld._vectors import PAIRED, STRIP, TOTAL, WIDTH, add_products, load_paired
from coalscope.ld.data._pairs import on_cache_line

M11, M21, M12, M22, M11_M11 = range(5)
SPAN = 256  # the right sites in a tile, which should stay in the processor's second cache
MOST_UNITS = 8191  # in one population: an int32 adds up SPAN / WIDTH products of two sums
_MOST_IN_A_BYTE = 127
_EXACT_SITES = 64  # a float holds the terms of so many left sites and one tile without rounding


@inlined
def shared_term(populations: int, a: int, kind: int, right: int) -> int:
    """The number of a sum of population a, times feature `right` or else m11 of `right` - 1."""
    return a * (3 * populations + 4) + (kind if right == 0 else 3 * right + 1 + min(kind, 2))


@inlined
def shared_width(populations: int) -> int:
    """Room for all those terms, in whole vectors."""
    return -(-populations * (3 * populations + 4) // WIDTH) * WIDTH


@kernel
def _carriers(
    planes: IntArray, words: IntArray, u: FloatArray, sites: int
) -> tuple[IntArray, IntArray]:
    """The rows in a tile of each left site and population's heterozygotes and rarer homozygotes.

    The first array says where each of those lists ends in the second.
    """
    populations = len(words) - 1
    ends, count = np.zeros(2 * sites * populations + 1, np.int64), 0
    rows = np.empty(64 * sites * words[-1], np.uint32)  # the part left unused takes no memory
    for s in range(sites):
        for a in range(populations):
            for copies in range(2):
                for w in range(words[a], words[a + 1]):
                    called, hom, neg = planes[w, 0, s], planes[w, 1, s], planes[w, 2, s]
                    bits = (neg if u[a + 1, s] >= 0 else hom ^ neg) if copies else called ^ hom
                    while bits:
                        rows[uint64(count)] = (64 * w + popcount(~bits & bits - 1)) * SPAN
                        bits, count = bits & bits - 1, count + 1
                ends[2 * (s * populations + a) + copies + 1] = count
    return ends, rows


@kernel
def _fill_tile(
    planes: IntArray, u: FloatArray, squares: FloatArray, t: int, tile: IntArray, own: IntArray
) -> None:
    """From site t on: each unit's v, and each population's `own` sums of v and of v^2."""
    m = min(SPAN, planes.shape[2] - t)
    for w in range(len(planes)):
        hom, neg = planes[w, 1, t:], planes[w, 2, t:]
        for bit in range(64):
            row = tile[(64 * w + bit) * SPAN :]
            for j in range(m):
                row[j] = (hom[j] >> bit & 1) - 2 * (neg[j] >> bit & 1)
    for a in range(len(squares)):
        for j in range(m):
            own[2 * a * SPAN + j], own[(2 * a + 1) * SPAN + j] = u[a + 1, t + j], squares[a, t + j]


@inlined
def _fill_sums(
    tile: IntArray,
    own: IntArray,
    ends: IntArray,
    rows: IntArray,
    u: FloatArray,
    s: int,
    j: int,
    held: IntArray,
) -> None:
    """held[population, kind, site], for site s and a strip of the tile from j."""
    populations, zero, one = len(own) // (2 * SPAN), vector.spread_bytes(0), vector.spread_bytes(1)
    for a in range(populations):
        m1 = vector.load_strip(own, 2 * a * SPAN + j)
        m2 = vector.load_strip(own, (2 * a + 1) * SPAN + j)
        for copies in range(2):
            at = 2 * (s * populations + a) + copies
            for first in range(ends[at], ends[at + 1], _MOST_IN_A_BYTE):
                v = squares = zero
                for e in range(uint64(first), uint64(min(first + _MOST_IN_A_BYTE, ends[at + 1]))):
                    x = vector.load_strip(tile, rows[e] + j)
                    v, squares = vector.add(v, x), vector.add(squares, vector.both(x, one))
                for _ in range(copies + 1):
                    m1 = vector.subtract(m1, vector.shorts(v))
                    m2 = vector.subtract(m2, vector.shorts(squares))
            sign = vector.spread_shorts(-1 if copies and u[a + 1, s] < 0 else 1)
            at = (4 * a + (M11 if copies else M21)) * SPAN + j
            vector.store_strip(held, at, vector.multiply(sign, m1))
            vector.store_strip(held, at + (M12 - M11) * SPAN, vector.multiply(sign, m2))


@inlined
def _fill_totals(
    held: IntArray,
    own: IntArray,
    first: int,
    end: int,
    step: IntArray,
    masked: IntArray,
    totals: IntArray,
) -> None:
    """For each shared term, a vector that adds up to its sum over the tile's sites first..end.

    `step` falls from 1 to 0 at SPAN.
    """
    populations, zero = len(own) // (2 * SPAN), vector.spread_ints(0)
    for a in range(populations):
        t11 = t21 = t12 = t22 = zero
        for j in range(first & -PAIRED, end, PAIRED):
            before, until = load_paired(step, SPAN - first + j), load_paired(step, SPAN - end + j)
            mask, at = vector.subtract(until, before), 4 * a * SPAN + j
            m11, m21 = load_paired(held, at + M11 * SPAN), load_paired(held, at + M21 * SPAN)
            m12, m22 = load_paired(held, at + M12 * SPAN), load_paired(held, at + M22 * SPAN)
            vector.store_paired(masked, j, vector.multiply(m11, mask))
            vector.store_paired(masked, SPAN + j, vector.multiply(m21, mask))
            t11, t21 = add_products(t11, m11, mask), add_products(t21, m21, mask)
            t12, t22 = add_products(t12, m12, mask), add_products(t22, m22, mask)
        term = shared_term(populations, a, M11, 0)
        vector.store_total(totals, term + M11, t11)
        vector.store_total(totals, term + M21, t21)
        vector.store_total(totals, term + M12, t12)
        vector.store_total(totals, term + M22, t22)
        for b in range(populations):
            t11 = t21 = both = zero
            for j in range(first & -PAIRED, end, PAIRED):
                m11, m21 = load_paired(masked, j), load_paired(masked, SPAN + j)
                v = load_paired(own, 2 * b * SPAN + j)
                t11, t21 = add_products(t11, m11, v), add_products(t21, m21, v)
                both = add_products(both, m11, load_paired(held, (4 * b + M11) * SPAN + j))
            vector.store_total(totals, term + 3 * b + 4, t11)
            vector.store_total(totals, term + 3 * b + 5, t21)
            vector.store_total(totals, term + 3 * b + 6, both)


@inlined
def _add_shared(totals: IntArray, u: FloatArray, s: int, b: int, shared: FloatArray) -> None:
    """Add to shared[bin b] each term times each of u[:, s]: 1, and the populations' sums of u."""
    _, lefts, width = shared.shape
    for term in range(0, width, WIDTH):
        x = vector.floats(vector.add_neighbours(vector.load_totals(totals, term)))
        x = vector.add_neighbours(vector.add_neighbours(vector.add_neighbours(x)))
        for left in range(lefts):
            i = (b * lefts + left) * width + term
            vector.store(shared, i, vector.fma(u[left, s], x, vector.load(shared, i)))


@inlined
def _add_apart(running: FloatArray, s: int, t: int, end: int, apart: FloatArray) -> None:
    """running[site] sums the features of the sites before it. Its rows are whole vectors."""
    width = running.shape[1]
    for j in range(0, width, WIDTH):
        before, after = vector.load(running, t * width + j), vector.load(running, end * width + j)
        right = vector.fma(-1.0, before, after)
        for left in range(len(apart)):
            i, feature = left * width + j, running[s + 1, left] - running[s, left]
            vector.store(apart, i, vector.fma(feature, right, vector.load(apart, i)))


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
    populations, bins = len(words) - 1, pairs.shape[1]
    ends, carriers = _carriers(planes, words, u, len(bounds))
    tile = on_cache_line(8 * len(planes) * SPAN).view(np.int8)
    own = on_cache_line(populations * SPAN // 2).view(np.int16)
    held = on_cache_line(populations * SPAN).view(np.int16)
    masked, step = on_cache_line(SPAN // 2).view(np.int16), on_cache_line(SPAN // 2).view(np.int16)
    step[:SPAN] = 1
    count, width = len(u) * shared_width(populations), running.shape[1]
    totals = on_cache_line(shared_width(populations) * TOTAL // 2).view(np.int32)
    recent, earlier = on_cache_line(bins * count), on_cache_line(bins * count)
    terms, shared = on_cache_line(count + width**2), recent.reshape((bins, len(u), -1))
    apart = terms[count:].reshape((width, width))
    for i in range(len(runs) - 1):
        recent[:] = earlier[:] = 0
        for t in range(bounds[runs[i], 0], bounds[runs[i + 1] - 1, bins], SPAN):
            _fill_tile(planes, u, squares, t, tile, own)
            for s in range(runs[i], runs[i + 1]):
                first, end = max(bounds[s, 0] - t, 0), min(bounds[s, bins] - t, SPAN)
                if first >= end:
                    continue
                for k in range(0 if s % _EXACT_SITES else len(recent)):
                    earlier[k], recent[k] = earlier[k] + recent[k], 0
                for j in range(first & -STRIP, end, STRIP):
                    _fill_sums(tile, own, ends, carriers, u, s, j, held)
                for b in range(bins):
                    first, end = max(bounds[s, b] - t, 0), min(bounds[s, b + 1] - t, SPAN)
                    if first < end:
                        _fill_totals(held, own, first, end, step, masked, totals)
                        _add_shared(totals, u, s, b, shared)
        for b in range(bins):
            terms[:] = 0
            for s in range(runs[i], runs[i + 1]):
                first, end = bounds[s, b], bounds[s, b + 1]
                if first < end:
                    pairs[rows[i], b] += end - first
                    _add_apart(running, s, first, end, apart)
            for k in range(count):
                terms[k] = earlier[b * count + k] + recent[b * count + k]
            for k in range(len(links)):
                sums[rows[i], b, links[k, 1]] += weights[k] * terms[links[k, 0]]
