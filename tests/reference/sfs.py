import math

import numpy as np
from scipy.linalg import expm
from scipy.special import beta as beta_function

from coalscope import sfs


def merger_rate(model, n, k):
    """The total rate of k-mergers among n, from the model's measure."""
    if isinstance(model, sfs.Beta) and model.alpha < 2:
        a = model.alpha
        return math.comb(n, k) * beta_function(k - a, n - k + a) / beta_function(2 - a, a)
    psi = getattr(model, "psi", 0.0)
    return math.comb(n, k) * psi ** (k - 2) * (1 - psi) ** (n - k)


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
