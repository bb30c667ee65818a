"""Advance lineage equations through time, for LANES recombination rates at once.

Solves dF/dt = (A + r R + the sum over growing demes of (1 + F) / (2 N(t)) C) F. With
F = exp(-shift t) z, the Taylor terms of z barely cancel, so steps can be long (uniformisation).
"""

import numpy as np
from numba import uint64

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel
from coalscope.ld.models._lanes import LANES, fma, load, store
from coalscope.ld.models.basis import DRIFT, RECOMBINATION

_ORDER = 14  # terms in the series of 1 / N(t) over one step
_RING = 16  # past Taylor terms kept under growth: a power of two above _ORDER


@kernel
def descend(
    old: FloatArray, index: IntArray, shares: FloatArray, lineages: IntArray, new: FloatArray
) -> None:
    """Reassign each lineage independently by shares[new deme, old deme].

    An unused lineage is in deme -1, so `shares` has a last row and column that keep it there.
    """
    demes = shares.shape[1]
    for s in range(len(new)):
        total = fma(0.0, 0.0, 0.0)
        for a in range(demes):
            pa = shares[lineages[s, 1], a]
            for b in range(demes if pa else 0):
                pb = pa * shares[lineages[s, 2], b]
                for c in range(demes if pb else 0):
                    pc = pb * shares[lineages[s, 3], c]
                    for d in range(demes if pc else 0):
                        p = pc * shares[lineages[s, 4], d]
                        if p:
                            total = fma(p, load(old, index[lineages[s, 0], a, b, c, d]), total)
        store(new, s, total)


@kernel
def equilibrium(
    size: float, inbreeding: float, mutation: float, r: FloatArray, y: FloatArray
) -> None:
    """The states of one deme that has always had this size."""
    theta = 4 * size * mutation / (1 + inbreeding)
    for lane in range(LANES):
        rho = 4 * size * r[lane] * (1 - inbreeding) / (1 + inbreeding)
        k = theta * theta / (rho * rho + 13 * rho + 18)
        y[2, lane] = theta * theta + 4 * k
        y[1, lane] = y[2, lane] + 2 * k
        y[0, lane] = y[2, lane] + (14 + rho) * k
        y[3, lane], y[4, lane] = theta, 1.0


@kernel
def _assemble(
    terms: IntArray,
    rates: FloatArray,
    demes: int,
    diagonal: FloatArray,
    bounds: IntArray,
    columns: IntArray,
    values: FloatArray,
) -> None:
    """A and R as diagonal[row, which], and other entries bounds[2 row + which] to the next."""
    first = count = 0
    for row in range(len(diagonal)):
        for which in range(2):
            bounds[2 * row + which], diagonal[row, which], e = count, 0.0, first
            while e < len(terms) and terms[e, 0] == row:
                value = terms[e, 3] * rates[terms[e, 2]]
                recombines = RECOMBINATION * demes <= terms[e, 2] < (RECOMBINATION + 1) * demes
                if value != 0 and recombines == which:
                    if terms[e, 1] == row:
                        diagonal[row, which] += value
                    else:
                        columns[count], values[count] = terms[e, 1], value
                        count += 1
                e += 1
        first = e
    bounds[-1] = count


@kernel
def _drift_terms(terms: IntArray, growth: FloatArray, demes: int, found: IntArray) -> int:
    """Fill found[term, (row, column, growing deme, weight)], by deme and then by column."""
    count = 0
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
    return count


@kernel
def _step(
    span: float, t: float, shift: float, crowding: float, growth: FloatArray, series: FloatArray
) -> tuple[float, float]:
    """The length and shift of the step from t. series[g] gets the drift's series over that step."""
    h, fastest = span - t, 0.0
    for g in range(len(growth)):
        start, end, is_linear = growth[g, 1], growth[g, 2], growth[g, 3] != 0
        size = (
            start + (end - start) * t / span if is_linear else start * (end / start) ** (t / span)
        )
        rate = (end - start) / span / size if is_linear else np.log(end / start) / span
        series[g, 0], series[g, 1] = (1 + growth[g, 4]) / (2 * size), rate
        h = min(h, (0.15 if is_linear else 1.0) / abs(rate))  # then _ORDER terms suffice
        fastest = max(fastest, crowding * series[g, 0])
    h = min(h, (30 if len(growth) else 300) / (shift + fastest))
    for g in range(len(growth)):
        change = series[g, 1] * h
        for j in range(1, _ORDER):
            series[g, j] = -series[g, j - 1] * change / (1 if growth[g, 3] != 0 else j)
    return h, shift + fastest


@kernel
def propagate(
    y: FloatArray,
    r: FloatArray,
    span: float,
    terms: IntArray,
    rates: FloatArray,
    demes: int,
    growth: FloatArray,
    crowding: float,
) -> None:
    """Advance y[state, lane] by `span` generations, in place. `r` must rise.

    growth[g] is (deme, size at the start, size at the end, is linear, inbreeding), and such a
    deme's drift is left out of `rates`.
    """
    d = len(y)
    diagonal, bounds = np.empty((d, 2)), np.empty(2 * d + 1, np.uint32)
    columns, values = np.empty(len(terms), np.uint32), np.empty(len(terms))
    _assemble(terms, rates, demes, diagonal, bounds, columns, values)
    drift = np.empty((len(terms), 4), np.int32)
    drift_count = _drift_terms(terms, growth, demes, drift)
    series = np.empty((len(growth), _ORDER))
    steady_shift = 0.0
    for i in range(d):
        steady_shift = max(steady_shift, -diagonal[i, 0] - diagonal[i, 1] * r[LANES - 1])

    ring = _RING if len(growth) else 2
    raw = np.empty((ring + 1) * d * LANES + 8)  # blocks of d rows: the terms, then their total
    work, total = raw[-np.int64(raw.ctypes.data) % 64 // 8 :], ring * d  # on a cache line
    t, rs = 0.0, load(r, 0)
    while t < span * (1 - 1e-14):
        h, shift = _step(span, t, steady_shift, crowding, growth, series)
        decay = np.exp(-shift * h)
        for i in range(d):
            x = fma(decay, load(y, i), 0.0)
            store(work, i, x)
            store(work, total + i, x)
        k = negligible = 0
        while negligible < 2:
            old, new, factor = (k & (ring - 1)) * d, ((k + 1) & (ring - 1)) * d, h / (k + 1)
            for i in range(d):
                z = load(work, old + i)
                x, by_r = fma(shift + diagonal[i, 0], z, 0.0), fma(diagonal[i, 1], z, 0.0)
                for e in range(uint64(bounds[2 * i]), uint64(bounds[2 * i + 1])):
                    x = fma(values[e], load(work, old + columns[e]), x)
                for e in range(uint64(bounds[2 * i + 1]), uint64(bounds[2 * i + 2])):
                    by_r = fma(values[e], load(work, old + columns[e]), by_r)
                store(work, new + i, fma(factor, fma(rs, by_r, x), 0.0))
            for e in range(drift_count):
                row, column, g = drift[e, 0], drift[e, 1], drift[e, 2]
                if e == 0 or column != drift[e - 1, 1] or g != drift[e - 1, 2]:
                    x = fma(0.0, 0.0, 0.0)  # term k of the product of 1 / N(t) and z(t)
                    for j in range(min(k + 1, _ORDER)):
                        x = fma(series[g, j], load(work, ((k - j) & (_RING - 1)) * d + column), x)
                store(work, new + row, fma(factor * drift[e, 3], x, load(work, new + row)))
            change = size = 0.0
            for i in range(d):
                store(work, total + i, fma(1.0, load(work, new + i), load(work, total + i)))
                at = uint64((new + i) * LANES)  # the end lanes have the extreme rates
                change += abs(work[at]) + abs(work[at + uint64(LANES - 1)])
                size += abs(work[uint64((total + i) * LANES)])
            negligible = 0 if change > 1e-12 * size else negligible + 1
            k += 1
        for i in range(d):
            store(y, i, load(work, total + i))
        t += h
