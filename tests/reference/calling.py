"""The slow, obvious twins of genotypes/calling/_kernels.py."""

import itertools as it
import math

import numpy as np


def called_again(call, reads, fewest):
    """The copies of allele 1 in one call, or None if it is missing."""
    if call is None or sum(reads) < 2 * fewest - 1:
        return None
    shown = [n >= max(fewest, math.ceil(sum(reads) / 10)) for n in reads]
    return {(True, False): 0, (True, True): 1, (False, True): 2}[*shown]


def pair_terms(left, right, factor):
    """For each person: heterozygous at a site, and at both; and the same for two haplotypes from
    different people, if haplotypes have `factor` times the covariance of genotypes.
    """
    called = np.flatnonzero((left < 3) & (right < 3))
    found = np.zeros((len(left), 4))
    if len(called) < 4:
        return found
    u, v, one, both = 1.0 - left, 1.0 - right, [], []
    for i, j, k, m in it.permutations(called, 4):
        first = u[i] * v[k] + factor * u[i] * (v[i] - v[k])
        second = u[j] * v[m] + factor * u[j] * (v[j] - v[m])
        one.append((2 - u[i] * u[j] - v[i] * v[j]) / 4)
        both.append((1 - u[i] * u[j] - v[i] * v[j] + first * second) / 4)
    for i in called:
        x, y = int(left[i] == 1), int(right[i] == 1)
        found[i] = (x + y) / 2, np.mean(one), x * y, np.mean(both)
    return found
