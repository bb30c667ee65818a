"""Advance lineage equations through time, for LANES recombination rates at once.

Solves dF/dt = (A + r R + the sum over growing demes of c(t) C) F from t = 0 to 1, with the
derivatives of F. States are y[panel, 0, state, lane], and slopes follow along the second axis.

A shift that is as large as any diagonal entry puts the eigenvalues of A + r R + shift within
+-shift. Where sizes are steady, the exponential is then a Chebyshev series, which needs terms in
proportion to the square root of the shift (Tal-Ezer & Kosloff 1984). Under growth it is a Taylor
series, whose terms then barely cancel (uniformisation). A slope obeys the same recurrence as the
states, with a source from the slope of the matrix.
"""

import numpy as np
from numba import uint64

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel
from coalscope.ld._vectors import LANES, fma, load_row, store_row
from coalscope.ld.models.basis import DRIFT, MIGRATION, RECOMBINATION

_ORDER = 14  # terms in the series of c(t) over one step
_RING = 16  # past terms kept under growth: a power of two above _ORDER
_MOST_TERMS = 512  # a power of two, and more than the longest step needs

# The diagonal; the bounds, columns and values of the other entries; and the rows that have any.
Matrix = tuple[FloatArray, IntArray, IntArray, FloatArray, IntArray]


@kernel
def descend(
    old: FloatArray, index: IntArray, shares: FloatArray, lineages: IntArray, new: FloatArray
) -> None:
    """Reassign each lineage independently by shares[0, new deme, old deme]. `new` starts at 0.

    An unused lineage is in deme -1, so `shares` has a last row and column that keep it there.
    """
    demes, moves = shares.shape[2], np.zeros(shares.shape[1:], np.bool_)
    for way, i, a in np.ndindex(shares.shape):
        moves[i, a] |= shares[way, i, a] != 0
    for s in range(len(lineages)):
        kind, i, j, k, l = lineages[s]
        for a in range(demes):
            for b in range(demes if moves[i, a] else 0):
                for c in range(demes if moves[j, b] else 0):
                    for d in range(demes if moves[k, c] else 0):
                        if moves[l, d]:
                            path = i, a, j, b, k, c, l, d
                            _follow(old, index[kind, a, b, c, d], shares, path, new, s)


@inlined
def _follow(
    old: FloatArray, source: int, shares: FloatArray, path: tuple[int, ...], new: FloatArray, s: int
) -> None:
    i, a, j, b, k, c, l, d = path
    pa, pb, pc, pd = shares[0, i, a], shares[0, j, b], shares[0, k, c], shares[0, l, d]
    panels, ways, count, _ = old.shape
    for way in range(ways):
        slope = (shares[way, i, a] * pb + pa * shares[way, j, b]) * pc * pd
        slope += pa * pb * (shares[way, k, c] * pd + pc * shares[way, l, d])
        for first in range(0, panels * ways, ways):
            to = (first + way) * new.shape[2] + s
            x = fma(slope if way else 0.0, load_row(old, first * count + source), load_row(new, to))
            store_row(
                new, to, fma(pa * pb * pc * pd, load_row(old, (first + way) * count + source), x)
            )


@kernel
def equilibrium(scaled: FloatArray, r: FloatArray, y: FloatArray) -> None:
    """The states of one deme of steady size, from scaled[value or slope, (theta, rho / r)]."""
    theta = scaled[0, 0]
    for panel in range(len(r)):
        for lane in range(LANES):
            rho = scaled[0, 1] * r[panel, lane]
            inverse = 1 / (rho * rho + 13 * rho + 18)
            for way in range(len(scaled)):
                square = theta * scaled[way, 0] * (2 if way else 1)
                k, by_rho = square * inverse, 0.0
                if way:
                    by_rho = theta * theta * inverse * scaled[way, 1] * r[panel, lane]
                    k -= by_rho * (2 * rho + 13) * inverse
                y[panel, way, 2, lane] = square + 4 * k
                y[panel, way, 1, lane] = square + 6 * k
                y[panel, way, 0, lane] = square + (18 + rho) * k + by_rho
                y[panel, way, 3, lane], y[panel, way, 4, lane] = scaled[way, 0], way == 0


@kernel
def _assemble(terms: IntArray, rates: FloatArray, demes: int, states: int) -> Matrix:
    """A and R, as diagonal[row, which] and the entries from bounds[2 row + which] to the next.

    A third column of the diagonal holds what migration alone adds to that of A.
    """
    diagonal, bounds = np.zeros((states, 3)), np.empty(2 * states + 1, np.uint32)
    columns, values = np.empty(len(terms), np.uint32), np.empty(len(terms))
    rows, first, count, used = np.empty(states, np.int64), 0, 0, 0
    for row in range(states):
        for which in range(2):
            bounds[2 * row + which], e = count, first
            while e < len(terms) and terms[e, 0] == row:
                value = terms[e, 3] * rates[terms[e, 2]]
                recombines = RECOMBINATION * demes <= terms[e, 2] < (RECOMBINATION + 1) * demes
                if value != 0 and recombines == which:
                    if terms[e, 1] == row:
                        diagonal[row, which] += value
                        diagonal[row, 2] += value * (terms[e, 2] >= MIGRATION * demes)
                    else:
                        columns[count], values[count] = terms[e, 1], value
                        count += 1
                e += 1
        first, rows[used] = e, row
        used += count > bounds[2 * row] or diagonal[row, 0] != 0 or diagonal[row, 1] != 0
    bounds[-1] = count
    return diagonal, bounds, columns, values, rows[:used]


@kernel
def _drift_terms(terms: IntArray, growth: FloatArray, demes: int) -> IntArray:
    """[term, (row, column, growing deme, weight)], by deme and then by column."""
    found, count = np.empty((len(terms) if len(growth) else 0, 4), np.int32), 0
    for g in range(len(growth)):
        first = count
        for e in range(len(terms)):
            if terms[e, 2] == DRIFT * demes + int(growth[g, 0]):
                at = count
                while at > first and found[at - 1, 1] > terms[e, 1]:
                    for k in range(4):
                        found[at, k] = found[at - 1, k]
                    at -= 1
                found[at, 0], found[at, 1], found[at, 3] = terms[e, 0], terms[e, 1], terms[e, 3]
                found[at, 2] = g
                count += 1
    return found[:count]


@kernel
def _taylor_step(
    t: float, shift: float, crowding: float, growth: FloatArray, series: FloatArray
) -> tuple[float, float]:
    """The length and shift of the step from t. series[way, g] gets that of c(t) over the step."""
    h, fastest = 1 - t, 0.0
    for g in range(growth.shape[1]):
        is_linear, a, b = growth[0, g, 1] != 0, growth[0, g, 2], growth[0, g, 3]
        now = 1 / (a + b * t) if is_linear else np.exp(a + b * t)
        series[0, g, 0], fastest = now, max(fastest, crowding * now)
        h = min(h, (0.15 / now if is_linear else 1.0) / abs(b))  # then _ORDER terms suffice
    h = min(h, 30 / (shift + fastest))
    for g in range(growth.shape[1]):
        is_linear, b, now = growth[0, g, 1] != 0, growth[0, g, 3], series[0, g, 0]
        for j in range(1, _ORDER):
            series[0, g, j] = series[0, g, j - 1] * b * h * (-now if is_linear else 1 / j)
        for way in range(1, len(growth)):
            level, tilt = growth[way, g, 2] + growth[way, g, 3] * t, growth[way, g, 3] * h
            for j in range(_ORDER):
                own, before = level * series[0, g, j], tilt * series[0, g, j - 1] if j else 0.0
                series[way, g, j] = (
                    -now * ((j + 1) * own + j * before) if is_linear else own + before
                )
    return h, shift + fastest


@kernel
def _chebyshev_weights(x: float, weights: FloatArray) -> None:
    """Of T_k(z) in exp(x (z - 1)): Bessel functions, by Miller's backward recurrence."""
    count = int(np.sqrt(140 * x)) + 25
    weights[count + 1 :], weights[count], total = 0.0, 1e-200, 0.0
    for k in range(count, 0, -1):
        weights[k - 1] = weights[k + 1] + 2 * k / x * weights[k]
        total += weights[k]
    total += weights[0] / 2
    for k in range(count + 1):
        weights[k] *= (1.0 if k else 0.5) / total


@inlined
def _product(
    matrix: Matrix, work: FloatArray, first: int, i: int, shift: float, rs: float
) -> float:
    """Row i of (A + r R + shift) z, where z begins at row `first` of `work`."""
    diagonal, bounds, columns, values, _ = matrix
    z = load_row(work, first + i)
    x, by_r = fma(shift + diagonal[i, 0], z, 0.0), fma(diagonal[i, 1], z, 0.0)
    for e in range(uint64(bounds[2 * i]), uint64(bounds[2 * i + 1])):
        x = fma(values[e], load_row(work, first + columns[e]), x)
    for e in range(uint64(bounds[2 * i + 1]), uint64(bounds[2 * i + 2])):
        by_r = fma(values[e], load_row(work, first + columns[e]), by_r)
    return fma(rs, by_r, x)


@kernel
def _add_drift(
    work: FloatArray,
    terms: tuple[int, int, int],
    k: int,
    drift: IntArray,
    series: FloatArray,
    factor: float,
    new: int,
) -> None:
    """Add term k of c(t) C z(t) to the rows from `new`. `terms` says where those of z are kept."""
    (first, mask, states), x = terms, fma(0.0, 0.0, 0.0)
    for e in range(len(drift)):
        row, column, g = drift[e, 0], drift[e, 1], drift[e, 2]
        if e == 0 or column != drift[e - 1, 1] or g != drift[e - 1, 2]:
            x = fma(0.0, 0.0, 0.0)
            for j in range(min(k + 1, _ORDER) if series[g, 0] or series[g, 1] else 0):
                x = fma(series[g, j], load_row(work, first + ((k - j) & mask) * states + column), x)
        store_row(work, new + row, fma(factor * drift[e, 3], x, load_row(work, new + row)))


@kernel
def _sum_series(
    y: FloatArray,
    r: FloatArray,
    matrices: list[Matrix],
    drift: IntArray,
    series: FloatArray,
    step: tuple[float, float],
    weights: FloatArray,
    work: FloatArray,
) -> None:
    """Take one step with y[way]. The states' terms are all kept if any slope needs them."""
    (h, shift), (ways, d, _), rs, matrix = step, y.shape, load_row(r, 0), matrices[0]
    is_taylor, count = len(drift) > 0, _MOST_TERMS - 2
    ring = _RING if is_taylor else 2
    states = (ring * d, _MOST_TERMS - 1, d) if ways > 1 else (0, ring - 1, d)
    for way in range(ways):
        own, slope, total = (0, ring - 1, d) if way else states, matrices[way], y[way]
        first, mask, _ = own
        moved = slope[4][: d if way else 0]
        for i in range(d):
            store_row(work, first + i, load_row(total, i))
            store_row(total, i, fma(0.0, 0.0, 0.0))
        k = negligible = 0
        while k < count and negligible < 2:
            old, new = first + (k & mask) * d, first + ((k + 1) & mask) * d
            before, weight = first + (max(k - 1, 0) & mask) * d, weights[k]
            factor = h / (k + 1) if is_taylor else (2 if k else 1) / shift
            for i in range(d):
                x = fma(0.0 if is_taylor or not k else -1.0, load_row(work, before + i), 0.0)
                store_row(work, new + i, fma(factor, _product(matrix, work, old, i, shift, rs), x))
                store_row(total, i, fma(weight, load_row(work, old + i), load_row(total, i)))
            for i in moved:
                x = _product(slope, work, states[0] + k * d, i, 0.0, rs)
                store_row(work, new + i, fma(factor, x, load_row(work, new + i)))
            if is_taylor:
                _add_drift(work, own, k, drift, series[0], factor, new)
                if way:
                    _add_drift(work, states, k, drift, series[way], factor, new)
            if not way:
                change = size = 0.0
                for i in range(d):
                    at = uint64((new + i) * LANES)  # the end lanes have the extreme rates
                    change += abs(work[at]) + abs(work[at + uint64(LANES - 1)])
                    size += abs(total[i, 0])
                negligible = 0 if change * weights[k + 1] > 1e-12 * size else negligible + 1
            k += 1
        count = k


@kernel
def propagate(
    y: FloatArray,
    r: FloatArray,
    terms: IntArray,
    rates: FloatArray,
    demes: int,
    growth: FloatArray,
    crowding: float,
) -> None:
    """Advance y in place, under rates[value or slope, rate]. Each panel's r[panel] must rise.

    growth[value or slope, g] is (deme, is linear, a, b). Such a deme's drift is not in `rates`,
    and is c(t) = 1 / (a + b t) if its size is linear, and else exp(a + b t).
    """
    panels, ways, d, _ = y.shape
    matrices = [_assemble(terms, rates[way], demes, d) for way in range(ways)]
    drift, diagonal = _drift_terms(terms, growth[0], demes), matrices[0][0]
    series, weights = np.empty((ways, growth.shape[1], _ORDER)), np.empty(_MOST_TERMS)
    raw = np.empty(((_RING if len(drift) else 2) + _MOST_TERMS * (ways > 1)) * d * LANES + 8)
    work = raw[-np.int64(raw.ctypes.data) % 64 // 8 :]  # on a cache line
    for panel in range(panels):
        steady, migration = 0.01, 0.0
        for i in range(d):
            steady = max(steady, -diagonal[i, 0] - diagonal[i, 1] * r[panel, LANES - 1])
            migration = max(migration, -diagonal[i, 2])
        # Migration in a circle makes eigenvalues complex, where Chebyshev's terms grow and cancel.
        steps, t = np.ceil(max(steady / 1000, migration / 15)), 0.0
        h, shift = 1 / steps, steady
        if not len(drift):
            _chebyshev_weights(shift * h, weights)
        while t < 1 - 1e-9:
            if len(drift):
                h, shift = _taylor_step(t, steady, crowding, growth, series)
                weights[:] = np.exp(-shift * h)
            _sum_series(y[panel], r[panel], matrices, drift, series, (h, shift), weights, work)
            t += h
