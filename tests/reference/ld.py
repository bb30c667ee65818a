import itertools as it
import math
from collections import Counter

import numpy as np
from scipy.integrate import solve_ivp

from coalscope.demography.timeline import Interval, size_at
from coalscope.ld.models import basis


def pair_statistic(kind, which, left, right, ploidy):
    """The average of a statistic's kernel over all ordered choices of four distinct units.

    left[population] and right[population] hold dosages / ploidy of the units called at both sites.
    """
    slots = {"DD": [which[0]] * 2 + [which[-1]] * 2, "Dz": [which[0], *which], "pi2": which}[kind]
    units = [[(p, i) for i in range(len(left[p]))] for p in slots]
    choices = [choice for choice in it.product(*units) if len(set(choice)) == 4]
    a, b = (np.array([[site[p][i] for p, i in c] for c in choices]).T for site in (left, right))

    def kernel(x, y):
        if kind == "DD":
            return ploidy**2 * x[0] * (y[0] - y[1]) * x[2] * (y[2] - y[3])
        if kind == "Dz":
            return ploidy * x[0] * (y[0] - y[1]) * (1 - 2 * x[2]) * (1 - 2 * y[3])
        return (x[0] + x[1] - 2 * x[0] * x[1]) * (y[2] + y[3] - 2 * y[2] * y[3]) / 4

    return np.mean(kernel(a, b) + kernel(b, a)) / 2


def sums(r, populations, edges, phased):
    """Pairs [bin] and sums [bin, statistic] from populations of alleles[site, sample, copy]."""
    if phased:
        units = [np.where(x < 0, np.nan, x).reshape(len(r), -1) for x in populations]
    else:
        units = [np.where(x < 0, np.nan, x).mean(axis=2) for x in populations]
    statistics = [s for s in basis.statistics(len(units)) if s[0] != "H"]
    pairs, totals = np.zeros(len(edges) - 1, int), np.zeros((len(edges) - 1, len(statistics)))
    for s, t in it.combinations(range(len(r)), 2):
        called = [~np.isnan(x[s] + x[t]) for x in units]
        if edges[0] <= r[t] - r[s] < edges[-1] and all(c.sum() >= 4 for c in called):
            left, right = ([x[site, c] for x, c in zip(units, called)] for site in (s, t))
            b = np.searchsorted(edges, r[t] - r[s], side="right") - 1
            pairs[b] += 1
            totals[b] += [pair_statistic(*x, left, right, 1 if phased else 2) for x in statistics]
    return pairs, totals


def heterozygosity(populations):
    """The share of pairs of distinct called alleles that differ, summed over sites."""
    found = dict.fromkeys(it.combinations_with_replacement(range(len(populations)), 2), 0)
    for site in zip(*populations):
        called = [x[x >= 0] for x in site]
        for a, b in found if min(map(len, called)) >= 2 else ():
            pairs = it.combinations(called[a], 2) if a == b else it.product(called[a], called[b])
            found[a, b] += np.mean([x != y for x, y in pairs])
    return list(found.values())


def one_population(size, generations, r):
    """Hill & Robertson's equations for (DD, Dz, pi2, H), from equilibrium at size(0)."""
    drift = np.array([[-3, 1, 1, 0], [4, -5, 0, 0], [0, 1, -2, 0], [0, 0, 0, -1]])

    def matrix(t):
        rates = drift / (2 * size(t)) + np.diag([-2 * r, -r, 0, 0])
        rates[2, 3] = 1
        return rates

    source = np.array([0, 0, 0, 2])
    start = np.linalg.solve(matrix(0), -source)
    solved = solve_ivp(
        lambda t, y: matrix(t) @ y + source,
        (0, generations),
        start,
        "Radau",
        jac=lambda t, _: matrix(t),
        rtol=1e-10,
        atol=1e-12,
    )
    return solved.y[:, -1]


def descend(y, shares):
    """States after a split or admixture, by listing where each lineage may have come from."""
    new, old = (basis.equations(n) for n in shares.shape)
    out = np.zeros((len(new.lineages), *y.shape[1:]))
    for s, (kind, *demes) in enumerate(new.lineages):
        demes = [p for p in demes if p >= 0]
        for origins in it.product(range(shares.shape[1]), repeat=len(demes)):
            weight = np.prod([shares[p, q] for p, q in zip(demes, origins)])
            out[s] += weight * y[old.lookup[(kind, *origins, -1, -1, -1, -1)[:5]]]
    return out


def projected(people, size):
    """The chances of 0..size derived alleles, on drawing one from each of `size` people."""
    called = [x for x in people if min(x) >= 0]
    draws = [sum(x) for some in it.combinations(called, size) for x in it.product(*some)]
    return np.bincount(draws, minlength=size + 1) / len(draws) if draws else np.zeros(size + 1)


def joint_spectrum(plan, sizes):
    """The unfolded spectrum, from the chance of each list of lineages (deme, is derived)."""
    n, root = sum(sizes), plan[0].sizes[0]

    def states(demes):
        lists = it.combinations_with_replacement(it.product(range(demes), (0, 1)), n)
        return {x: i for i, x in enumerate(x for x in lists if 0 < sum(a for _, a in x) < n)}

    def slope(t, y, step):
        change = np.zeros(len(y))
        for state, row in index.items():
            for i, (p, allele) in enumerate(state):
                others, events = state[:i] + state[i + 1 :], []
                if size := step.sizes[p]:
                    drift = (1 + size.inbreeding) / 2 / size_at(*size[:3], t / step.generations)
                    events += [(drift / 2, (p, 1 - allele))] * others.count((p, allele))
                    change[row] -= drift / 2 * others.count((p, 1 - allele)) * y[row]
                    change[row] += allele and not any(a for _, a in others)
                for dest, source, rate in step.migrations:
                    if dest == p:
                        events.append((rate, (source, allele)))
                        change[row] -= rate * y[row]
                change[row] += sum(x * y[index[tuple(sorted((*others, to)))]] for x, to in events)
        return change

    index, theta = states(1), 4 * root.start / (1 + root.inbreeding)
    y = [theta / i / math.comb(n, i) for i in range(1, n)]
    for step in plan[1:]:
        if isinstance(step, Interval):
            span = (0, step.generations)
            y = solve_ivp(slope, span, y, "DOP853", args=(step,), rtol=1e-9).y[:, -1]
            continue
        old, index, chances = index, states(len(step.shares)), Counter()
        for state in index:
            for origins in it.product(*(step.shares[p].items() for p, _ in state)):
                before = tuple(sorted((q, a) for (q, _), (_, a) in zip(origins, state)))
                chances[state] += math.prod(x for _, x in origins) * y[old[before]]
        y = list(chances.values())
    spectrum = np.zeros(np.add(sizes, 1))
    for cell in list(np.ndindex(spectrum.shape))[1:-1]:
        state = tuple((p, int(i >= m - cell[p])) for p, m in enumerate(sizes) for i in range(m))
        spectrum[cell] = math.prod(map(math.comb, sizes, cell)) * y[index[state]]
    return spectrum
