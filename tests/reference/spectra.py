"""Spectra counted one site and one subsample at a time."""

import itertools as it

import numpy as np


def joint(sites, sizes):
    """Each site holds a list of alleles for each population, with -1 where one is missing."""
    table = np.zeros([n + 1 for n in sizes])
    for site in sites:
        called = [[x for x in alleles if x >= 0] for alleles in site]
        draws = list(it.product(*map(it.combinations, called, sizes)))
        for draw in draws:
            table[tuple(map(sum, draw))] += 1 / len(draws)
    return table


def two_site(positions, sites, distance, size):
    """The average over all subsamples of the genomes that are called at both sites."""
    table = np.zeros((size + 1, size + 1))
    for (x, left), (y, right) in it.combinations(zip(positions, sites), 2):
        if y - x <= distance:
            both = [(a, b) for a, b in zip(left, right) if min(a, b) >= 0]
            draws = list(it.combinations(both, size))
            for draw in draws:
                table[tuple(np.sum(draw, axis=0))] += 1 / len(draws)
    return (table + table.T)[1:-1, 1:-1] / 2
