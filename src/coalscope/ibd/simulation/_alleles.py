"""Alleles that simulated genomes share wherever they share a segment."""

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.compiling import inlined, kernel

_BLOCK = 64  # sites, so that the work stays in the processor's cache


@inlined
def _root(parents: IntArray, genome: int, site: int) -> int:
    while parents[genome, site] != genome:
        parents[genome, site] = parents[parents[genome, site], site]
        genome = parents[genome, site]
    return genome


@kernel
def share(alleles: IntArray, segments: IntArray) -> None:
    """Make alleles[site, genome] agree within rows (genome, genome, first site, stop)."""
    sites, genomes = alleles.shape
    parents = np.empty((genomes, _BLOCK), np.int32)
    for low in range(0, sites, _BLOCK):
        high = min(low + _BLOCK, sites)
        for genome in range(genomes):
            parents[genome] = genome
        for i in range(len(segments)):
            for site in range(max(segments[i, 2], low) - low, min(segments[i, 3], high) - low):
                one = _root(parents, segments[i, 0], site)
                other = _root(parents, segments[i, 1], site)
                parents[max(one, other), site] = min(one, other)
        for genome in range(genomes):  # a parent comes before its child
            for site in range(low, high):
                alleles[site, genome] = alleles[site, parents[genome, site - low]]
