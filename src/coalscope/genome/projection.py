"""Projection: the allele counts that a smaller sample would show, on average."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from coalscope.core.arrays import FloatArray, IntArray


def add_sites(
    rows: IntArray,
    called: IntArray,
    derived: IntArray,
    weights: ArrayLike,
    sizes: Sequence[int],
    out: FloatArray,
) -> FloatArray:
    """Add sites [site, population] to out[row, cell], a flattened joint spectrum of `sizes`.

    Sites with too few genomes called are left out.
    """
    from coalscope.genome import _projection

    usable = (called >= np.asarray(sizes)).all(axis=1)
    rows, called, derived = (x[usable].astype(np.int64) for x in (rows, called, derived))
    shares = np.broadcast_to(weights, usable.shape)[usable].astype(float)
    _projection.add_sites(rows, called, derived, shares, np.array(sizes, np.int64), out)
    return out


def chances(genomes: int, derived: ArrayLike, size: int) -> FloatArray:
    """For each count of `derived` alleles, the chance of 0 to `size` in a sample of that size."""
    counts = np.reshape(derived, (-1, 1))
    rows, out = np.arange(len(counts)), np.zeros((len(counts), size + 1))
    return add_sites(rows, np.full_like(counts, genomes), counts, 1, [size], out)


def of_people(genotypes: Sequence[FloatArray] | IntArray, size: int) -> FloatArray:
    """The chance [site, k] of k derived alleles, on drawing one from each of `size` people.

    `genotypes` are the people with 0, 1 and 2 copies. A site with too few people called
    is zero. Taking one allele from each is right under inbreeding.
    """
    from coalscope.genome import _projection

    out = np.zeros((len(genotypes[0]), size + 1))
    _projection.of_people(np.array(genotypes, np.int64), out)
    return out
