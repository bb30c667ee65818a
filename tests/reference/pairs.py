"""Pairs of linked sites, by the slow and obvious route."""

import itertools as it

import numpy as np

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
