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
