"""The kernel that counts pairs of sites by shape."""

import numpy as np
from numba import uint64

from coalscope.core._hashing import mixed
from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel, popcount

# So many of a site's partners are all counted; of each doubling beyond them, half as many. With
# fewer, the random choice of partners becomes a large part of the test's noise.
NEAREST = 16


@inlined
def _add_samples(
    table: IntArray,
    weight: float,
    ranks: IntArray,
    choose: FloatArray,
    work: FloatArray,
    states: IntArray,
    out: FloatArray,
) -> None:
    """Add to out[rank] the chance that a sample from `table` is the smaller table of that rank.

    The samples are built up cell by cell. The last cell takes whoever is still to be drawn.
    """
    drawn, people = ranks.shape[1] - 1, table.sum()
    work[0], states[0, 0], states[0, 1], count = weight / choose[people, drawn], 0, drawn, 1
    for cell in range(len(table) - 1):
        size = table[cell]
        for i in range(count if size else 0):
            chance, rank, left = work[i], states[i, 0], states[i, 1]
            for k in range(1, min(left, size) + 1):
                at = uint64(count)
                work[at] = chance * choose[uint64(size), uint64(k)]
                states[at, 0] = rank + ranks[cell, uint64(left), uint64(k)]
                states[at, 1] = left - k
                count += 1
    rest = choose[table[-1]]
    for i in range(count):
        out[uint64(states[i, 0])] += work[i] * rest[uint64(states[i, 1])]


@kernel
def add_pairs(
    carriers: IntArray,
    places: IntArray,
    polarised: BoolArray,
    rows: IntArray,
    classes: IntArray,
    ranks: IntArray,
    choose: FloatArray,
    out: FloatArray,
) -> None:
    """Add to out[rows[s], both polarised, distance class, table] each site s with those after it.

    carriers[site, genotype] are bit masks of people. Where sites are dense, only some of the
    further partners are taken, and weighted to stand for the rest.
    """
    kinds, reach = carriers.shape[1], uint64(len(classes))
    table, work = np.empty(kinds * kinds, np.int64), np.empty(out.shape[3])
    states = np.empty((out.shape[3], 2), np.int64)
    for s in range(len(rows)):
        passed, stride, draw = 0, 1, np.int64(mixed(places[s]) >> uint64(1))
        while True:
            t = s + 1 + passed + (draw & (stride - 1))
            if t >= len(places) or places[t] - places[s] >= reach:
                break
            for i in range(kinds):
                for j in range(kinds):
                    people = uint64(0)
                    for word in range(carriers.shape[2]):
                        people += popcount(carriers[s, i, word] & carriers[t, j, word])
                    table[i * kinds + j] = people
            if table.sum() >= ranks.shape[1] - 1:
                known, apart = np.int64(polarised[s] & polarised[t]), classes[places[t] - places[s]]
                _add_samples(table, stride, ranks, choose, work, states, out[rows[s], known, apart])
            passed += stride
            stride *= 1 + (passed == NEAREST * stride)
