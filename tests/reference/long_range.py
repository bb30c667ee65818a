"""Slow and obvious twins of `history.long_range`."""

import itertools as it

import numpy as np


def two_locus(by_generation, c):
    """(DD, Dz, pi2, H) after these sizes, the oldest last, from no variation at all."""
    dd = dz = pi2 = h = 0
    s = 1 - c
    for size in by_generation[::-1]:
        a = 0.5 / size
        dd, dz, pi2, h = (
            s * s * (dd + a * (dz - 3 * dd)) + (s * s + c * c) * a * pi2,
            s * (dz + a * (4 * dd - 5 * dz)),
            pi2 + a * (dz - 2 * pi2) + h,
            (1 - a) * h + 2,
        )
    return np.array([dd, dz, pi2, h + 0 * c])


def squared_covariance(x, y):
    """The mean, over every four different people, of two independent estimates' product."""
    return np.mean(
        [
            (x[i] - x[j]) * (y[i] - y[j]) * (x[k] - x[m]) * (y[k] - y[m]) / 4
            for i, j, k, m in it.permutations(range(len(x)), 4)
        ]
    )


def pair_sums(dosages, morgans, width, lags):
    """(products, weight) over every pair of sites whose windows are so many `lags` apart.

    A site's matrix is U-centred among the people who are called there, and is 0 for the others.
    """
    people, matrices, weights = dosages.shape[1], [], []
    for row in dosages:
        called = np.flatnonzero(row >= 0)
        g, n, matrix = row[called].astype(float), len(called), np.zeros((people, people))
        if n >= 4:
            k = np.outer(g, g) * (1 - np.eye(n))
            k += k.sum() / ((n - 1) * (n - 2)) - (k.sum(0) + k.sum(0)[:, None]) / (n - 2)
            matrix[np.ix_(called, called)] = k * (1 - np.eye(n))
        diversity = np.mean([a * (2 - b) / 4 for a, b in it.permutations(g, 2)]) if n >= 4 else 0
        matrices.append(matrix)
        weights.append(diversity * n * (n - 3) / (people * (people - 3)))
    windows, found = ((morgans - morgans[0]) / width).astype(int), np.zeros(2)
    for a, b in it.combinations(range(len(dosages)), 2):
        if windows[b] - windows[a] in lags:
            found[0] += (matrices[a] * matrices[b]).sum() / 2
            found[1] += weights[a] * weights[b] * people * (people - 3) / 2
    return found


def product_of_covariances(x, y, z):
    """The mean, over every six different people, of three independent estimates' product."""
    i, j, k, m, p, q = np.transpose([*it.permutations(range(len(x)), 6)])
    xy, yz, zx = (
        (u[a] - u[b]) * (v[a] - v[b]) / 2
        for u, v, a, b in [(x, y, i, j), (y, z, k, m), (z, x, p, q)]
    )
    return np.mean(xy * yz * zx)
