"""Pairs of linked sites, by the slow and obvious route."""

import itertools as it

import numpy as np
from scipy.optimize import nnls

from coalscope.sfs.pairs import shapes

SHAPES = {tuple(shape): i for i, shape in enumerate(shapes.of().tolist())}


def shapes_of(first, second):
    """The share of each shape among all samples of 12 from two sites' haplotypes."""
    called = [(x, y) for x, y in zip(first, second) if x >= 0 and y >= 0]
    samples, found = [*it.combinations(called, shapes.GENOMES)], np.zeros(len(SHAPES))
    for sample in samples:
        only = sorted([sample.count((1, 0)), sample.count((0, 1))], reverse=True)
        if (shape := (sample.count((1, 1)), *only)) in SHAPES:
            found[SHAPES[shape]] += 1 / len(samples)
    return found


def branch_products(first, second):
    """From the trees of two sites, the products of their branches' lengths, added up by shape."""
    genomes = first.num_samples()
    rows = {tuple(shape): i for i, shape in enumerate(shapes.of(genomes).tolist())}
    found = np.zeros(len(rows))
    branches = (
        [(set(x.samples(u)), x.branch_length(u)) for u in x.nodes() if x.num_samples(u) < genomes]
        for x in (first, second)
    )
    for (a, x), (b, y) in it.product(*branches):
        found[rows[len(a & b), *sorted([len(a - b), len(b - a)], reverse=True)]] += x * y
    return found


def nearest(generators, whitening, point):
    """The projection on a cone, with all its generators at once."""
    return nnls(whitening @ generators.T, whitening @ point, maxiter=10**5)[0] @ generators
