"""Lineages followed back through every step of a finite population.

Each adds to out[replicate, locus, i - 1] the steps spent in branches above i leaves.
"""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel


@kernel
def generations(
    size: int, alpha: float, is_discrete: bool, rng: np.random.Generator, out: FloatArray
) -> None:
    """Parents are drawn by Pareto weights, or without replacement from that many juveniles."""
    loci, n = out.shape[1], out.shape[2] + 1
    weights, running = np.empty(size), np.empty(size)
    taken, place = np.zeros(size), np.zeros(size, np.int64)
    leaves, parents = np.empty((loci, n), np.int64), np.empty(n, np.int64)
    for replicate in range(len(out)):
        lineages, unfinished = np.full(loci, n), loci
        leaves.fill(1)
        while unfinished:
            total = 0.0
            for i in range(size):
                x = np.exp(rng.standard_exponential() / alpha)
                weights[i] = np.floor(x) if is_discrete else x
                running[i] = total = total + weights[i]
            for locus in range(loci):
                if lineages[locus] == 1:
                    continue
                m = 0
                for j in range(lineages[locus]):
                    out[replicate, locus, leaves[locus, j] - 1] += 1
                    while True:
                        i = np.searchsorted(running, rng.random() * total)
                        if not is_discrete or rng.random() * weights[i] >= taken[i]:
                            break
                    if taken[i]:
                        leaves[locus, place[i]] += leaves[locus, j]
                    else:
                        place[i], parents[m], leaves[locus, m] = m, i, leaves[locus, j]
                        m += 1
                    taken[i] += 1
                for j in range(m):
                    taken[parents[j]] = 0
                lineages[locus], unfinished = m, unfinished - (m == 1)


@kernel
def broods(
    size: int,
    ploidy: int,
    sizes: IntArray,
    cumulative: FloatArray,
    crossovers: FloatArray,
    rng: np.random.Generator,
    out: FloatArray,
) -> None:
    """`ploidy` parents have a brood, each child getting one chromosome from each.

    crossovers[l] is the chance that meiosis changes strand just before locus l.
    """
    loci, n = out.shape[1], out.shape[2] + 1
    leaves, born = np.zeros((size, ploidy, loci), np.int64), np.zeros((size, ploidy, loci))
    people, is_ancestor = np.arange(size), np.zeros(size, np.bool_)
    for replicate in range(len(out)):
        for i in range(n):
            is_ancestor[i] = True
            for l in range(loci):
                leaves[i, 0, l], born[i, 0, l] = 1, 0.0
        step, unfinished = 0.0, loci
        while unfinished:
            step += 1
            u, kind = rng.random(), 0
            while kind < len(sizes) - 1 and cumulative[kind] < u:
                kind += 1
            for i in range(ploidy + sizes[kind]):  # the parents first, and then their children
                j = i + int(rng.random() * (size - i))
                people[i], people[j] = people[j], people[i]
                child = people[i]
                if i < ploidy or not is_ancestor[child]:
                    continue
                is_ancestor[child] = False
                for copy in range(ploidy):
                    parent, strand = people[copy], 0
                    for l in range(loci):
                        strand ^= ploidy == 2 and rng.random() < crossovers[l]
                        below = leaves[child, copy, l]
                        if not below:
                            continue
                        since, leaves[child, copy, l] = born[child, copy, l], 0
                        other = leaves[parent, strand, l]
                        if other:
                            out[replicate, l, below - 1] += step - since
                            out[replicate, l, other - 1] += step - born[parent, strand, l]
                            below, since = below + other, step
                        unfinished -= below == n
                        leaves[parent, strand, l], born[parent, strand, l] = below % n, since
                        is_ancestor[parent] = True
