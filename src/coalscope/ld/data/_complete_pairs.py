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

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel
from coalscope.ld.data._pairs import on_cache_line
from coalscope.ld.data._vectors import WIDTH, add_shared, floats, fma, load, spread, store

M11, M21, M12, M22, M11_M11, KINDS = range(6)
SPAN = 256  # right sites taken at a time, so that their sums stay in the fastest cache


@inlined
def _add(
    shared: FloatArray, a: int, kind: int, right: int, left: int, factor: float, x: Any
) -> None:
    side = shared.shape[2]
    i = (((a * KINDS + kind) * side + right) * side + left) * WIDTH
    store(shared, i, fma(spread(factor), x, load(shared, i)))


@inlined
def _count(planes: IntArray, first: int, last: int, s: int, t: int, mask: Any) -> tuple[Any, ...]:
    """One population's m11, m21, m12 and m22, for site s with each of the WIDTH sites from t."""
    sites = planes.shape[2]
    hom_hom = neg_neg = neg_hom = hom_neg = spread(0)
    hom_row = (3 * first + 1) * sites
    while hom_row < 3 * last * sites:
        neg_row = hom_row + sites
        hom_s, neg_s = spread(planes.flat[hom_row + s]), spread(planes.flat[neg_row + s])
        hom_t, neg_t = load(planes, hom_row + t), load(planes, neg_row + t)
        hom_hom = add_shared(hom_hom, hom_s, hom_t, mask)
        neg_neg = add_shared(neg_neg, neg_s, neg_t, mask)
        neg_hom = add_shared(neg_hom, neg_s, hom_t, mask)
        hom_neg = add_shared(hom_neg, hom_s, neg_t, mask)
        hom_row += 3 * sites
    m22, less_two = floats(hom_hom), spread(-2.0)
    m21, m12 = fma(less_two, floats(hom_neg), m22), fma(less_two, floats(neg_hom), m22)
    return fma(spread(4.0), floats(neg_neg), fma(less_two, floats(neg_hom), m21)), m21, m12, m22


@inlined
def _add_shared(
    planes: IntArray,
    words: IntArray,
    u: FloatArray,
    s: int,
    t: int,
    m: int,
    masks: IntArray,
    held: FloatArray,
    shared: FloatArray,
) -> None:
    """Site s with the sites t..t + m. `u` is [1 + population, site], and its first row is 1."""
    populations, one = len(words) - 1, spread(1.0)
    for a in range(populations):
        t11 = t21 = t12 = t22 = spread(0.0)
        for j in range(0, m, WIDTH):
            mask = load(masks, SPAN - m + j)
            m11, m21, m12, m22 = _count(planes, words[a], words[a + 1], s, t + j, mask)
            store(held, 2 * a * SPAN + j, m11)
            store(held, (2 * a + 1) * SPAN + j, m21)
            t11, t21 = fma(one, m11, t11), fma(one, m21, t21)
            t12, t22 = fma(one, m12, t12), fma(one, m22, t22)
        _add(shared, a, M21, 0, 0, 1.0, t21)
        _add(shared, a, M22, 0, 0, 1.0, t22)
        for left in range(populations + 1):
            _add(shared, a, M11, 0, left, u[left, s], t11)
            _add(shared, a, M12, 0, left, u[left, s], t12)
    for a in range(populations):
        for b in range(populations):
            t11 = t21 = both = spread(0.0)
            for j in range(0, m, WIDTH):
                m11, v = load(held, 2 * a * SPAN + j), load(u, (b + 1) * u.shape[1] + t + j)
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
def add_pairs(
    planes: IntArray,
    words: IntArray,
    bounds: IntArray,
    runs: IntArray,
    rows: IntArray,
    u: FloatArray,
    running: FloatArray,
    links: IntArray,
    weights: FloatArray,
    pairs: IntArray,
    sums: FloatArray,
) -> None:
    """As `_pairs.add_pairs`. The terms of `links` are those of `shared`, and then of `apart`."""
    populations, masks = len(words) - 1, np.zeros(SPAN + WIDTH, np.int64)
    masks[:SPAN], held = -1, on_cache_line(2 * populations * SPAN)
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
                for t in range(first, end, SPAN):
                    _add_shared(planes, words, u, s, t, min(end - t, SPAN), masks, held, shared)
            for k in range(len(lanes)):
                terms[k // WIDTH] += lanes[k]
            for k in range(len(links)):
                sums[rows[i], b, links[k, 1]] += weights[k] * terms[links[k, 0]]
