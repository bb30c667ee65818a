"""Sums of the unbiased two-locus statistics over pairs of sites, exact under missing calls.

A unit is a diploid or a haplotype. Code u = 1 - 2 dosage / ploidy at the left site, and v at the
right. Every statistic is a polynomial in each population's sums of u^p v^q, and those are popcounts
of three bit planes: called, homozygous, and u = -1.

The pairs of one bin are gathered into tiles, and a tile takes three passes: `_count` (popcounts),
`_pieces` (each population's unbiased means) and `_products` (across populations).

Every inner loop has to vectorise, and nothing says so when one stops: time any edit. That is why
scratch arrays are flat, and why an index that might be negative is cast to unsigned.
"""

from typing import Any

import numpy as np
from numba import uint64

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel, popcount, vector_kernel
from coalscope.ld._vectors import WIDTH, fma, leading_below, load, spread

TILE = 128  # pairs; much below this, LLVM unrolls the loops instead of vectorising them
PAD = 8  # `_count` rounds its loop up to a multiple of this, so no pair falls to scalar code
ROW = TILE + PAD
BITS = 21  # three counts share one integer
MASK = (1 << BITS) - 1
FEWEST_UNITS = 4

# A population's rows in the table. Epq is the mean, over distinct units, of p factors u and q
# factors v; Fpq is that with a factor of D as well, and DD has two.
E10, E01, E20, E02, E11, E21, E12, E22, F00, F10, F01, F11, DD, PIECES = range(14)


@kernel
def on_cache_line(length: int) -> FloatArray:
    """Zeros that vector instructions can read without crossing cache lines."""
    raw = np.zeros(length + 8)
    first = -np.int64(raw.ctypes.data) % 64 // 8
    return raw[first : first + length]


@kernel
def windows(
    stretch: IntArray, r: FloatArray, slack: FloatArray, edges: FloatArray, bounds: IntArray
) -> None:
    """bounds[s, e] becomes the first later site that is edges[e] away, or on another stretch."""
    # One vector comparison counts the few sites by which a bound moves, with no branch to guess.
    end, places = 0, on_cache_line(len(r) + WIDTH)
    for t in range(len(places)):  # np.concatenate is slow to compile
        places[t] = r[t] if t < len(r) else np.inf
    reached = np.zeros(len(edges), np.int64)
    for s in range(len(bounds)):
        while end < len(r) and stretch[end] <= stretch[s]:
            end += 1
        here = spread(r[s])
        for e in range(len(edges)):
            t, edge, step = max(reached[e], s + 1), spread(edges[e] - slack[s]), WIDTH
            while step == WIDTH and t < end:
                step = leading_below(fma(spread(-1.0), here, load(places, t)), edge)
                t += step
            bounds[s, e] = reached[e] = min(t, end)


@vector_kernel
def _three(x: int, y: int, z: int) -> int:
    return popcount(x) | popcount(y) << BITS | popcount(z) << 2 * BITS


@vector_kernel
def _unpack(c: int) -> tuple[float, float, float]:
    # By way of int32, because AVX2 cannot convert a vector of int64 to floats.
    first, second = np.int32(c & MASK), np.int32(c >> BITS & MASK)
    return float(first), float(second), float(np.int32(c >> 2 * BITS & MASK))


@vector_kernel
def _count(
    planes: IntArray, words: IntArray, s: int, t: int, m: int, counts: IntArray, at: int
) -> None:
    """Each plane of site s against each plane of sites t..t + m, into the tile from column `at`."""
    for a in range(len(words) - 1):
        first = 3 * a * ROW + at
        for w in range(words[a], words[a + 1]):
            carry = 0 if w == words[a] else -1  # the first word overwrites
            called_s, hom_s, neg_s = planes[w, 0, s], planes[w, 1, s], planes[w, 2, s]
            for j in range(-(-m // PAD) * PAD):
                i = uint64(t + j)
                called, hom, neg = planes[w, 0, i], planes[w, 1, i], planes[w, 2, i]
                x, y, z = uint64(first + j), uint64(first + ROW + j), uint64(first + 2 * ROW + j)
                counts[x] = (counts[x] & carry) + _three(
                    called_s & called, hom_s & hom, neg_s & neg
                )
                counts[y] = (counts[y] & carry) + _three(
                    hom_s & called, neg_s & called, neg_s & hom
                )
                counts[z] = (counts[z] & carry) + _three(
                    called_s & hom, called_s & neg, hom_s & neg
                )


@inlined
def means(
    keep: float,
    n: float,
    m10: Any,
    m01: Any,
    m20: Any,
    m02: Any,
    m11: Any,
    m12: Any,
    m21: Any,
    m22: Any,
) -> tuple[Any, ...]:
    """E10 to DD, from the sums mpq of u^p v^q over n units. They are zero unless `keep` is 1."""
    i4 = keep / max(n * (n - 1) * (n - 2) * (n - 3), 1.0)  # one division serves all four
    i3 = i4 * (n - 3)
    i2 = i3 * (n - 2)
    i1 = i2 * (n - 1)
    # Sums over distinct units; w is u v in one unit.
    uu, vv, ww = m10 * m10 - m20, m01 * m01 - m02, m11 * m11 - m22
    wu, wv = m11 * m10 - m21, m11 * m01 - m12
    wuv = wu * m01 - m12 * m10 - ww + m22
    e11, e22 = (m10 * m01 - m11) * i2, (uu * vv - 4 * wuv - 2 * ww) * i4
    e21, e12 = (uu * m01 - 2 * wu) * i3, (vv * m10 - 2 * wv) * i3
    f00, f10, f01, f11 = m11 * i1 - e11, wu * i2 - e21, wv * i2 - e12, wuv * i3 - e22
    dd = ww * i2 - 2 * wuv * i3 + e22
    return m10 * i1, m01 * i1, uu * i2, vv * i2, e11, e21, e12, e22, f00, f10, f01, f11, dd


@vector_kernel
def _pieces(counts: IntArray, m: int, keep: FloatArray, table: FloatArray) -> None:
    """Fill the table from the tile's first m pairs. Dropped pairs and unused columns get zeros.

    `keep` is the table's row 0. Read through `table`, it would stop LLVM from vectorising.
    """
    populations = len(counts) // (3 * ROW)
    for j in range(TILE):
        keep[j] = j < m
    for a in range(populations):
        c = counts[3 * a * ROW :]
        for j in range(TILE):
            keep[j] *= (c[j] & MASK) >= FEWEST_UNITS
    for a in range(populations):
        c, rows = counts[3 * a * ROW :], table[(1 + a * PIECES) * TILE :]
        for j in range(TILE):
            n, m22, neg_neg = _unpack(c[j])
            m20, neg_s, neg_hom = _unpack(c[ROW + j])
            m02, neg_t, hom_neg = _unpack(c[2 * ROW + j])
            m10, m01 = m20 - 2 * neg_s, m02 - 2 * neg_t
            m12, m21 = m22 - 2 * neg_hom, m22 - 2 * hom_neg
            m11 = m12 + m21 - m22 + 4 * neg_neg
            found = means(keep[j], n, m10, m01, m20, m02, m11, m12, m21, m22)
            for piece in range(PIECES):
                rows[piece * TILE + j] = found[piece]


@vector_kernel
def _products(table: FloatArray, doubles: IntArray, groups: IntArray, out: FloatArray) -> None:
    """Add to out[term] its sum over the tile. Four at a time share their loads of one row."""
    for i in range(len(doubles)):
        a, b = uint64(doubles[i, 0] * TILE), uint64(doubles[i, 1] * TILE)
        product = uint64(len(table) - (len(doubles) - i) * TILE)
        for j in range(uint64(TILE)):
            table[product + j] = table[a + j] * table[b + j]
    for i in range(len(groups)):
        shared = uint64(groups[i, 0] * TILE)
        a, b = uint64(groups[i, 1] * TILE), uint64(groups[i, 2] * TILE)
        c, d = uint64(groups[i, 3] * TILE), uint64(groups[i, 4] * TILE)
        w = x = y = z = 0.0
        for j in range(uint64(TILE)):
            factor = table[shared + j]
            w += factor * table[a + j]
            x += factor * table[b + j]
            y += factor * table[c + j]
            z += factor * table[d + j]
        out[4 * i] += w
        out[4 * i + 1] += x
        out[4 * i + 2] += y
        out[4 * i + 3] += z


@vector_kernel
def add_pairs(
    planes: IntArray,
    words: IntArray,
    bounds: IntArray,
    runs: IntArray,
    rows: IntArray,
    doubles: IntArray,
    groups: IntArray,
    links: IntArray,
    weights: FloatArray,
    pairs: IntArray,
    sums: FloatArray,
) -> None:
    """Add to row rows[i] of `pairs` and `sums` those whose left sites are runs[i]..runs[i + 1].

    `bounds` are as `windows` makes them, and the four arrays after `rows` are a `Recipe`'s.
    """
    populations = len(words) - 1
    counts = on_cache_line(3 * populations * ROW).view(np.int64)
    table = on_cache_line((1 + populations * PIECES + len(doubles)) * TILE)
    keep, terms = table[:TILE], np.empty(4 * len(groups))
    for i in range(len(runs) - 1):
        for b in range(pairs.shape[1]):
            at, is_begun = np.int64(0), False
            for s in range(runs[i], runs[i + 1]):
                t, end = bounds[s, b], bounds[s, b + 1]
                if t < end and not is_begun:
                    terms[:], is_begun = 0, True
                while t < end:
                    m = min(end - t, TILE - at)
                    _count(planes, words, s, t, m, counts, at)
                    t += m
                    at += m
                    if at == TILE:
                        _pieces(counts, at, keep, table)
                        _products(table, doubles, groups, terms)
                        at = np.int64(0)
            if at:
                _pieces(counts, at, keep, table)
                _products(table, doubles, groups, terms)
            if is_begun:
                pairs[rows[i], b] += np.int64(terms[0])
                for k in range(len(links)):
                    sums[rows[i], b, links[k, 1]] += weights[k] * terms[links[k, 0]]
