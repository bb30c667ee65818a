import functools
import itertools as it
import math
from collections import Counter

import numpy as np
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.special import beta as beta_function

from coalscope import sfs


def merger_rate(model, n, k):
    """The total rate of k-mergers among n, from the model's measure."""
    if isinstance(model, sfs.Beta) and model.alpha < 2:
        a = model.alpha
        return math.comb(n, k) * beta_function(k - a, n - k + a) / beta_function(2 - a, a)
    if isinstance(model, sfs.DurrettSchweinsberg):
        sweeps = model.c * math.comb(n, k) * beta_function(k, n - k + 1)
        return (math.comb(n, 2) * (k == 2) + sweeps) / (1 + model.c / 2)
    psi = getattr(model, "psi", 0.0)
    dirac = math.comb(n, k) * psi ** (k - 2) * (1 - psi) ** (n - k)
    if isinstance(model, sfs.EldonWakeley):
        return (2 * math.comb(n, 2) * (k == 2) + psi**2 * dirac) / (2 + psi**2)
    if isinstance(model, sfs.KingmanDirac):
        return (math.comb(n, 2) * (k == 2) + model.c * psi**2 * dirac) / (1 + model.c * psi**2)
    weight = getattr(model, "weight", 1)  # the rest is Kingman's
    return weight * dirac + (1 - weight) * math.comb(n, 2) * (k == 2)


def expected(model, n):
    """Condition on the first merger: Birkner & Blath's (2.5) and (2.6). No growth."""
    x = {1: np.zeros(n + 1)}
    for size in range(2, n + 1):
        rates = {size - k + 1: merger_rate(model, size, k) for k in range(2, size + 1)}
        total, x[size] = sum(rates.values()), np.zeros(n + 1)
        x[size][1] = size / total
        for m, rate in rates.items():
            for b in range(1, m):
                x[size][b] += rate / total * (m - b) / m * x[m][b]
                x[size][b + size - m] += rate / total * b / m * x[m][b]
    return x[n][1:n]


def total_length(model, n):
    """The expected length of the tree under growth, from the chain that counts lineages."""
    generator = np.zeros((n + 1, n + 1))
    for m in range(2, n + 1):
        for k in range(2, m + 1):
            generator[m, m - k + 1] += merger_rate(model, m, k)
            generator[m, m] -= merger_rate(model, m, k)
    lineages, step = np.arange(n + 1) * (np.arange(n + 1) > 1), 0.2
    clocks = np.exp(np.arange(-30, 6, step))
    return sum(
        step * s * (expm(generator * s)[n] @ lineages) / (1 + model.growth * s) for s in clocks
    )


def genealogy(model, n, rng):
    """Branch lengths of one tree, with a list of lineages and a clock."""
    lengths, lineages, clock, now = np.zeros(n - 1), [1] * n, 0.0, 0.0
    while (m := len(lineages)) > 1:
        rates = np.array([merger_rate(model, m, k) for k in range(2, m + 1)])
        clock += rng.exponential(1 / rates.sum())
        then = math.log1p(model.growth * clock) / model.growth if model.growth else clock
        for leaves in lineages:
            lengths[leaves - 1] += then - now
        now, k = then, 2 + rng.choice(m - 1, p=rates / rates.sum())
        rng.shuffle(lineages)
        lineages = [sum(lineages[:k]), *lineages[k:]]
    return lengths


def events(model, m):
    """(rate, a label for each of m lineages) for every outcome of every event."""
    if isinstance(model, sfs.PoissonDirichlet):
        c = model.concentration
        for choices in it.product(*(range(i + 1) for i in range(m))):  # whom each sits beside
            labels, rate = [], 1 + c
            for i, j in enumerate(choices):
                labels.append(i if j == i else labels[j])
                rate *= (c if j == i else 1) / (c + i)
            yield rate, labels
        return
    base, colours = (model.events, 4) if hasattr(model, "events") else (model, 1)
    for picks in it.product(range(colours + 1), repeat=m):
        if (k := np.count_nonzero(picks)) >= 2:
            rate = colours * merger_rate(base, m, k) / math.comb(m, k) / colours**k
            yield rate, [pick or -1 - i for i, pick in enumerate(picks)]


def phase_type(model, n, loci=1):
    """The mean and second moments of B[locus, class], from the chain of all lineages' sizes."""
    outcomes = functools.cache(lambda m: list(events(model, m)))
    states = [tuple(sorted((locus, 1) for locus in range(loci) for _ in range(n)))]
    rates = Counter()
    for i, state in enumerate(states):
        for rate, labels in outcomes(len(state)):
            sizes = Counter()
            for (locus, size), label in zip(state, labels):
                sizes[locus, label] += size
            after = tuple(sorted((locus, size) for (locus, _), size in sizes.items() if size < n))
            rates[i, i] += rate
            if after:
                states += [after] * (after not in states)
                rates[i, states.index(after)] -= rate
    leaving, rewards = np.zeros((len(states),) * 2), np.zeros((len(states), loci, n - 1))
    for pair, rate in rates.items():
        leaving[pair] = rate
    for i, state in enumerate(states):
        for locus, size in state:
            rewards[i, locus, size - 1] += 1
    green, rewards = np.linalg.inv(leaving), rewards.reshape(len(states), -1)
    ordered = (green[0] * rewards.T) @ green @ rewards
    return green[0] @ rewards, ordered + ordered.T


def two_locus_covariance(recombination):
    """Of a pair's coalescence times under Kingman's, by Griffiths's formula."""
    rho = 2 * recombination
    return (rho + 18) / (rho**2 + 13 * rho + 18)


def peak(family, classes, counts):
    """Minus half the least deviance, from exact spectra and a general optimiser."""
    space = family.space

    def fall(point):
        values = space.values(point)
        lengths = sfs.expected(family.at(values), sample_size=classes.sample_size)
        e = values.get("misorientation", 0)
        shares = classes.observe((1 - e) * lengths + e * lengths[::-1])
        seen = counts > 0
        return counts[seen] @ np.log(counts[seen] / counts.sum() * shares.sum() / shares[seen])

    starts = np.random.default_rng(1).uniform(space.low, space.high, (4, len(space.low)))
    return -min(minimize(fall, x, bounds=np.c_[space.low, space.high]).fun for x in starts)


def brood_genealogy(size, ploidy, broods, n, rng):
    """Steps in each class of branch, with every individual's parents drawn at every step."""
    lineages, steps = {(i, 0): 1 for i in range(n)}, np.zeros(n - 1)
    while len(lineages) > 1:
        brood = rng.choice(list(broods), p=list(broods.values()))
        people, before = rng.permutation(size).tolist(), Counter()
        for (person, copy), leaves in lineages.items():
            steps[leaves - 1] += 1
            is_child = person in people[ploidy : ploidy + brood]
            before[(people[copy], rng.integers(ploidy)) if is_child else (person, copy)] += leaves
        lineages = before
    return steps


def pareto_genealogy(size, alpha, is_discrete, n, rng):
    """The same for Schweinsberg's population, or Huillet's."""
    lineages, steps = [1] * n, np.zeros(n - 1)
    while len(lineages) > 1:
        x, before = 1 + rng.pareto(alpha, size), Counter()
        if is_discrete:
            running = np.floor(x).astype(int).cumsum()
            parents = running.searchsorted(rng.choice(running[-1], len(lineages), False), "right")
        else:
            parents = rng.choice(size, len(lineages), p=x / x.sum())
        for parent, leaves in zip(parents, lineages):
            steps[leaves - 1] += 1
            before[parent] += leaves
        lineages = list(before.values())
    return steps


def recurrent(lengths, mean):
    """Add one mutation after another to a site, for each pair of counts in turn."""
    n, one = len(lengths) + 1, np.pad(lengths / lengths.sum(), 1)
    shares, found = one, np.zeros(len(one))
    for hits in range(40):
        found += shares * (1 - 1 / mean) ** hits / mean
        after = np.zeros(n + 1)
        for i, j in np.ndindex(n + 1, n + 1):
            apart = (1 - i / n) * (1 - j / n)
            after[min(i + j, 2 * n - i - j)] += shares[i] * one[j] * apart
            after[abs(i - j)] += shares[i] * one[j] * (1 - apart)
        shares = after
    return found[1:-1] * lengths.sum() / mean
