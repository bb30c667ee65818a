"""Alleles that simulated genomes share wherever they share a segment."""

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.compiling import inlined, kernel


@inlined
def _root(parents: IntArray, genome: int) -> int:
    while parents[genome] != genome:
        genome = parents[genome]
    return genome


@kernel
def share(alleles: IntArray, segments: IntArray) -> None:
    """Make alleles[site, genome] agree within rows (genome, genome, first site, stop)."""
    sites, genomes = alleles.shape
    parents = np.empty((sites, genomes), np.int32)
    parents[:] = np.arange(genomes)
    for a, b, first, stop in segments:
        for site in range(first, stop):
            one, other = _root(parents[site], a), _root(parents[site], b)
            parents[site, max(one, other)] = min(one, other)
    for site in range(sites):
        for genome in range(genomes):  # a parent comes before its child
            alleles[site, genome] = alleles[site, parents[site, genome]]
