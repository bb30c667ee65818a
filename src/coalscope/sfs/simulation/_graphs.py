"""The ancestral recombination graph of any coalescent: Birkner & Blath's section 3.2.

The lineages of all unlinked chromosomes are pooled. An event gives some of them a label, and those
with the same label and chromosome merge. The lineages in use are order[:count].
"""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel
from coalscope.sfs.simulation._genealogies import when

# What `table` holds for each kind of event:
COLOURED = 0  # rows: sizes x; running sums of their weights, and of weights / x²; [0, 0] colours
PAINTED = 1  # a row for each event: the running sum of rates, then of its shares
EWENS = 2  # the concentration
BOTTLENECK = 3  # its drift
SWEEP = 4  # its strength and the chance of escape

# Each lineage's leaves, node and time of birth at each locus; and its chromosome.
Lineages = tuple[IntArray, IntArray, FloatArray, IntArray]
# The cell of each number of leaves; lengths [locus, cell]; edges; and a tally of these three:
Record = tuple[IntArray, FloatArray, FloatArray, IntArray]
_NODES, _EDGES, _ROOTS = range(3)


@inlined
def _pick(order: IntArray, count: int, k: int, rng: np.random.Generator) -> None:
    """Move k lineages, at random, to the end of those in use."""
    for last in range(count - 1, count - k - 1, -1):
        j = int(rng.random() * (last + 1))
        order[j], order[last] = order[last], order[j]


@kernel
def _first_above(rising: FloatArray, value: float) -> int:
    return np.searchsorted(rising, value, side="right")  # type: ignore[return-value]


@kernel
def _coloured_rates(table: FloatArray, count: int) -> tuple[int, float, float]:
    """Small events are proposed by each pair that they take in, and large ones directly."""
    pairs = count * (count - 1) / 2
    small = _first_above(table[0, 1:], 1 / np.sqrt(pairs))
    return small, pairs * table[1, small], table[2, small]


@kernel
def _coloured(table: FloatArray, count: int, rng: np.random.Generator) -> int:
    """How many lineages take part in a proposed event."""
    small, by_pairs, direct = _coloured_rates(table, count)
    if rng.random() * (by_pairs + direct) < by_pairs:
        a = _first_above(table[1, :small], rng.random() * table[1, small])
        k = 2 + rng.binomial(count - 2, table[0, a])
        return k if rng.random() * k * (k - 1) < 2 else 0
    u, a = rng.random() * direct, table.shape[1] - 1
    while table[2, a - 1] < u:
        a -= 1
    return rng.binomial(count, table[0, a])


@kernel
def _label(
    kind: int, table: FloatArray, count: int, rng: np.random.Generator, labels: IntArray
) -> None:
    """Label every lineage with a number below `count`, for the kinds of event that reach all."""
    for i in range(count):
        labels[i] = i
    if kind == PAINTED:
        shares = table[_first_above(table[:-1, 0], rng.random() * table[-1, 0]), 1:]
        first = np.full(len(shares), -1)
        for i in range(count):
            group = _first_above(shares, rng.random())
            if group < len(shares):
                first[group] = labels[i] = i if first[group] < 0 else first[group]
    elif kind == EWENS:
        for i in range(1, count):
            u = rng.random() * (i + table[0, 0])
            if u < i:
                labels[i] = labels[int(u)]
    elif kind == BOTTLENECK:  # Kingman's partition into m groups is Polya's urn from m founders
        m, left = count, table[0, 0]
        while m > 1:
            left -= rng.standard_exponential() * 2 / (m * (m - 1))
            if left < 0:
                break
            m -= 1
        for i in range(m, count):
            labels[i] = labels[int(rng.random() * i)]
    else:
        m, k = count, int(table[0, 0]) + 1.0
        while m:
            k -= 1 + np.floor(rng.standard_exponential() / table[0, 1])
            if k < 2:
                break
            escaped = rng.binomial(m, 1 - rng.random() ** (1 / (k - 1)))
            m -= escaped
            for i in range(m, m + escaped):
                labels[i] = m
        for i in range(m):
            labels[i] = 0


@inlined
def _recombine(lineages: Lineages, j: int, spare: int, cut: int) -> bool:
    """Give lineage j's loci from `cut` on to a spare lineage, if it has some on both sides."""
    leaves, nodes, born, chromosome = lineages
    left, right = 0, 0
    for l in range(leaves.shape[1]):
        left, right = left | leaves[j, l] * (l < cut), right | leaves[j, l] * (l >= cut)
    if is_split := left != 0 and right != 0:
        chromosome[spare] = chromosome[j]
        for l in range(leaves.shape[1]):
            leaves[spare, l] = leaves[j, l] * (l >= cut)
            leaves[j, l] -= leaves[spare, l]
            nodes[spare, l], born[spare, l] = nodes[j, l], born[j, l]
    return is_split


@inlined
def _join(lineages: Lineages, into: int, j: int, t: float, record: Record) -> None:
    """Merge lineage j into another at time t, and record the branches that end there."""
    leaves, nodes, born, chromosome = lineages
    cells, lengths, edges, tally = record
    for l in range(leaves.shape[1]):
        if not leaves[j, l]:
            continue
        if not leaves[into, l]:
            leaves[into, l], nodes[into, l], born[into, l] = leaves[j, l], nodes[j, l], born[j, l]
            continue
        locus, parent = chromosome[j] * leaves.shape[1] + l, nodes[into, l]
        if born[into, l] < t:
            parent = tally[_NODES]
            tally[_NODES] += 1
        for child in (into, j):
            if born[child, l] < t:
                lengths[locus, cells[leaves[child, l]]] += t - born[child, l]
                if len(edges):
                    e = tally[_EDGES]
                    edges[e, 0], edges[e, 1] = locus, parent
                    edges[e, 2], edges[e, 3] = nodes[child, l], t
                    tally[_EDGES] += 1
        leaves[into, l] += leaves[j, l]
        nodes[into, l], born[into, l] = parent, t
        if leaves[into, l] == len(cells):
            leaves[into, l] = 0
            tally[_ROOTS] += 1


@inlined
def _merge_alike(
    lineages: Lineages,
    order: IntArray,
    first: int,
    k: int,
    labels: IntArray,
    target: IntArray,
    t: float,
    record: Record,
) -> int:
    """Of the k lineages from order[first], merge those of one label and chromosome.

    Returns how many lineages are then in use. target[label, chromosome] is -1 before and after.
    """
    count, chromosome = first, lineages[3]
    for i in range(k):
        j = order[first + i]
        into = np.int64(target[labels[i], chromosome[j]])
        if into >= 0:
            _join(lineages, into, j, t, record)
        else:
            target[labels[i], chromosome[j]], labels[count - first] = j, labels[i]
            order[first + i], order[count] = order[count], j
            count += 1
    for i in range(first, count):
        target[labels[i - first], chromosome[order[i]]] = -1
    return count


@kernel
def graphs(
    kind: int,
    table: FloatArray,
    event_rate: float,
    pair_rate: float,
    n: int,
    places: FloatArray,
    growth: float,
    steps: FloatArray,
    cells: IntArray,
    rng: np.random.Generator,
    out: FloatArray,
    edges: FloatArray,
) -> int:
    """Add branch lengths to out[replicate, locus, cell], a chromosome's loci being neighbours.

    places[l] is the rate of recombination between a chromosome's first locus and locus l. Where
    `edges` has room, it gets the last replicate's (locus, parent, child, parent's time); returns
    their number.
    """
    linked, loci = len(places), out.shape[1]
    chromosomes, room = loci // linked, (n + 1) * loci
    leaves, nodes = np.zeros((room, linked), np.int32), np.zeros((room, linked), np.int32)
    born, chromosome = np.zeros((room, linked)), np.zeros(room, np.int32)
    order, labels, tally = np.arange(room), np.empty(room, np.int64), np.zeros(3, np.int64)
    lineages = leaves, nodes, born, chromosome
    target = np.full((room + 4, chromosomes), -1, np.int32)
    for replicate in range(len(out)):
        count, clock, t, record = n * chromosomes, 0.0, 0.0, (cells, out[replicate], edges, tally)
        tally[_NODES], tally[_EDGES], tally[_ROOTS] = n, 0, 0
        for i in range(count):
            chromosome[order[i]] = i // n
            for l in range(linked):
                leaves[order[i], l], nodes[order[i], l], born[order[i], l] = 1, i % n, 0.0
        while tally[_ROOTS] < loci:
            if kind == COLOURED:
                _, by_pairs, direct = _coloured_rates(table, count)
                event_rate = table[0, 0] * (by_pairs + direct)
            total = event_rate + pair_rate * count * (count - 1) / 2
            clock += rng.standard_exponential() / total
            split = t + rng.standard_exponential() / (count * places[-1]) if places[-1] else np.inf
            t = when(clock, growth, steps)
            if split < t:
                t, clock = split, np.expm1(growth * split) / growth if growth else split
                j = order[int(rng.random() * count)]
                cut = _first_above(places, rng.random() * places[-1])
                count += _recombine(lineages, j, order[count], cut)
                continue
            if rng.random() * total >= event_rate:
                k, labels[0], labels[1] = 2, 0, 0
            elif kind == COLOURED:
                k = _coloured(table, count, rng)
                for i in range(k):
                    labels[i] = int(rng.random() * table[0, 0])
            else:
                k = count
                _label(kind, table, count, rng, labels)
            _pick(order, count, k, rng)
            count = _merge_alike(lineages, order, count - k, k, labels, target, t, record)
    return tally[_EDGES]
