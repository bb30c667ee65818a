"""Branch lengths of Lambda and four-fold genealogies, at one locus or at many unlinked ones.

A lineage is its number of leaves and its time of birth. When it merges, its age is added to the
cell for that number. Rates run on a clock that `when` turns into time. Most events take in just two
lineages, and change nothing unless those pick the same colour; only the ones that do are drawn.
"""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel, vector_kernel

_NEGLIGIBLE = 1e-150  # flushed to zero, because subnormal numbers are slow


@inlined
def when(clock: float, growth: float, steps: FloatArray) -> float:
    """The time at a reading of the clock. A step is a reading, and the change in size there."""
    t = np.log1p(growth * clock) / growth if growth else clock
    for e in range(len(steps)):
        t += steps[e, 1] * max(clock - steps[e, 0], 0.0)
    return t


@inlined
def _merge(
    leaves: IntArray,
    born: FloatArray,
    lineages: int,
    slots: int,
    k: int,
    groups: IntArray,
    t: float,
    cells: IntArray,
    lengths: FloatArray,
    rng: np.random.Generator,
) -> int:
    """k of the slots take part, and the first ones hold the lineages. Returns how many are left."""
    u, m, colours = 0.0, lineages, len(groups) if k > 2 else 1
    for drawn in range(k):
        u = (rng.random() if drawn % 2 == 0 else u) * (slots - drawn)  # bits enough for two
        j = np.uint32(u)
        u = (u - j) * colours
        colour = np.uint32(u)
        u -= colour
        if j < m:
            lengths[cells[leaves[j]]] += t - born[j]
            groups[colour] += leaves[j]
            m -= 1
            leaves[j], born[j] = leaves[np.uint32(m)], born[np.uint32(m)]
    for c in range(colours):
        leaves[np.uint32(m)], born[np.uint32(m)] = groups[c], t
        m += groups[c] > 0
        groups[c] = 0
    return m


@vector_kernel
def jump_table(
    rates: FloatArray,
    colours: int,
    slots: IntArray,
    starts: IntArray,
    totals: FloatArray,
    cumulative: FloatArray,
) -> None:
    """From the merger rates among n lineages to those among each m < n that `slots` holds.

    Fills totals[m], and the distribution of a merger's size k at cumulative[starts[m] + k - 2].
    A k-merger among m is a k- or (k + 1)-merger among m + 1.
    """
    q, following = rates.copy(), rates.copy()
    for m in range(len(rates) + 1, 1, -1):
        if slots[m] == m:
            row, total = cumulative[starts[m] :], 0.0
            for i in range(m - 1):
                total += q[i] * (colours if i else 1)
                row[i] = total
            totals[m] = total
            for i in range(m - 1):
                row[i] /= total
            row[m - 2] = 1.0
        more, scale = q[1:], 1 / m
        for i in range(m - 2):
            rate = (q[i] * (m - i - 2) + more[i] * (i + 3)) * scale
            following[i] = rate if rate > _NEGLIGIBLE else 0.0
        q, following = following, q


@kernel
def independent(
    slots: IntArray,
    starts: IntArray,
    totals: FloatArray,
    cumulative: FloatArray,
    colours: int,
    growth: float,
    steps: FloatArray,
    arrivals: FloatArray,
    cells: IntArray,
    rng: np.random.Generator,
    out: FloatArray,
) -> None:
    """Add to out[tree, cells[i]] the length of the branches above i leaves.

    `arrivals` has the clock's reading at each sampled genome, in order, and then infinity.
    """
    n, today = len(totals) - 1, np.searchsorted(arrivals, 0.0, side="right")
    leaves, born, groups = np.empty(n + 1, np.uint32), np.empty(n + 1), np.zeros(colours, np.uint32)
    for tree in range(len(out)):
        lengths = out[tree]
        for j in range(n):
            leaves[j], born[j] = 1, 0.0
        m, sampled, clock = today, today, 0.0
        while m > 1 or sampled < n:
            clock += rng.standard_exponential() / totals[slots[m]]
            if clock >= arrivals[sampled] or m == 1:
                clock = arrivals[sampled]
                leaves[m], born[m] = 1, when(clock, growth, steps)
                m, sampled = m + 1, sampled + 1
                continue
            first, k = starts[m], 2
            if cumulative[first] < 1:
                u = rng.random()
                while cumulative[first + k - 2] < u:
                    k += 1
            t = when(clock, growth, steps)
            m = _merge(leaves, born, m, slots[m], k, groups, t, cells, lengths, rng)


@inlined
def _drawn(cumulative: FloatArray, row: int, rng: np.random.Generator) -> np.uint64:
    """A column, by its running sum in this row. The search has no branch to mispredict."""
    u, a, width = rng.random() * cumulative[row, -1], np.uint64(0), np.uint64(cumulative.shape[1])
    while width > 1:
        half = width >> np.uint64(1)
        a += half * np.uint64(cumulative[row, a + half - np.uint64(1)] <= u)
        width -= half
    return a


@kernel
def _add_genome(
    leaves: IntArray, born: FloatArray, lineages: IntArray, loci_with: IntArray, t: float
) -> None:
    """A genome that was sampled at time t adds a lineage at every locus."""
    for locus, m in enumerate(lineages):
        leaves[locus, m], born[locus, m], lineages[locus] = 1, t, m + 1
        loci_with[m] -= 1
        loci_with[m + 1] += 1


@kernel
def shared(
    x: FloatArray,
    log_misses: FloatArray,
    cumulative: FloatArray,
    colours: int,
    growth: float,
    steps: FloatArray,
    arrivals: FloatArray,
    cells: IntArray,
    rng: np.random.Generator,
    out: FloatArray,
) -> None:
    """The same for out[replicate, locus, cell], where a replicate's loci share their events.

    Every locus has as many slots, m, as the fullest has lineages. An event of size x[a] misses a
    locus, by taking in under two of its slots or two of different colours, with log chance
    log_misses[m, a]. Only events that hit some locus are drawn, at the rates cumulative[m, a], so
    the work follows the mergers.
    """
    n, loci = len(cumulative) - 1, out.shape[1]
    leaves, born = np.empty((loci, n + 1), np.uint32), np.empty((loci, n + 1))
    groups, lineages = np.zeros(colours, np.uint32), np.empty(loci, np.int64)
    loci_with, today = np.zeros(n + 1, np.int64), np.searchsorted(arrivals, 0.0, side="right")
    for replicate in range(len(out)):
        for locus in range(loci):
            lineages[locus], leaves[locus], born[locus] = today, 1, 0.0
        loci_with[:] = 0
        m, sampled, clock, loci_with[today] = today, today, 0.0, loci
        while m > 1 or sampled < n:
            clock += rng.standard_exponential() / cumulative[m, -1]
            if clock >= arrivals[sampled] or m == 1:
                clock, m, sampled = arrivals[sampled], m + 1, sampled + 1
                _add_genome(leaves, born, lineages, loci_with, when(clock, growth, steps))
                continue
            a = _drawn(cumulative, m, rng)
            t, log_miss, odds = when(clock, growth, steps), log_misses[m, a], x[a] / (1 - x[a])
            # The chances that two slots take part, and that a locus is hit, over that of none.
            two = m * (m - 1) / 2 * odds * odds
            hit = (1 + m * odds + two * (1 - 1 / colours)) * np.expm1(-log_miss)
            # Gaps between hits are exponential; wrapped round, one places a hit known to happen.
            span = -loci * log_miss
            way = rng.standard_exponential() / span if span > 1e-7 else rng.random()
            place = (way - np.floor(way)) * loci
            while place < loci:
                locus = int(place)
                before = lineages[locus]
                if before > 1:
                    if log_miss < -30:  # no locus is missed
                        k = rng.binomial(m, x[a])
                    else:
                        k, u, chance = 2, rng.random() * hit - two / colours, two
                        while u > 0 and k < m and chance > 1e-18 * two:
                            chance, k = chance * odds * (m - k) / (k + 1), k + 1
                            u -= chance
                    own, since, lengths = leaves[locus], born[locus], out[replicate, locus]
                    after = _merge(own, since, before, m, k, groups, t, cells, lengths, rng)
                    lineages[locus] = after
                    loci_with[before] -= 1
                    loci_with[after] += 1
                place = locus + 1 - rng.standard_exponential() / log_miss
            while m > 1 and loci_with[m] == 0:
                m -= 1
