"""Slow, obvious twins of the quality check's kernels. A call is 0, 1, 2, or 3 if it is missing."""

import itertools as it
from collections import Counter
from fractions import Fraction

import numpy as np


def differing(x, y):
    """The chance that an allele of one call differs from an allele of the other."""
    return np.mean([a != b for a in (x > 0, x > 1) for b in (y > 0, y > 1)])


def sum_by_sample(calls):
    """[(calls, heterozygotes, distance, private), sample]"""
    sums = np.zeros((4, calls.shape[1]))
    for row in calls:
        for i, x in enumerate(row):
            if x == 3 or not (others := [y for j, y in enumerate(row) if j != i and y != 3]):
                continue
            private = x / 2 if set(others) == {0} else 1 - x / 2 if set(others) == {2} else 0
            distance = np.mean([differing(x, y) for y in others])
            sums[:, i] += 1, x == 1, distance, private * (len(others) > 1)
    return sums


def pair_distance(first, second):
    found = [differing(x, y) for x, y in zip(first, second) if 3 not in (x, y)]
    return np.mean(found) if found else np.nan


def squared_correlation(first, second):
    x, y = (z[(first != 3) & (second != 3)] for z in (first, second))
    return np.corrcoef(x, y)[0, 1] ** 2 if len(set(x)) > 1 < len(set(y)) else np.nan


def excess_p_value(people, copies, heterozygotes):
    """By listing every way to give out the copies."""
    ways = Counter(
        sum(n == 1 for n in Counter(place // 2 for place in places).values())
        for places in it.combinations(range(2 * people), copies)
    )
    return Fraction(sum(n for k, n in ways.items() if k >= heterozygotes), ways.total())
