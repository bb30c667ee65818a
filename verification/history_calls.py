"""`history` from imperfect calls and chosen sites."""

import numpy as np

from verification import pedigrees


def missing(genomes, rng):
    """Each person lacks up to 60% of the calls."""
    dosages = genomes.dosages
    return np.where(rng.random(dosages.shape) < rng.uniform(0, 0.6, len(dosages.T)), -1, dosages)


def read(genomes, rng, depth):
    """A call shows only the alleles that were read. People's depths vary about threefold."""
    depths = depth * rng.uniform(0.5, 1.5, (genomes.alleles.shape[1], 1))
    is_read = rng.poisson(depths / 2, genomes.alleles.shape) > 0
    count = is_read.sum(axis=2)
    return np.where(count, 2 * (genomes.alleles * is_read).sum(axis=2) // count.clip(1), -1)


def one_read(genomes, rng):
    """Pseudo-haploid calls, of which a third are missing."""
    first = rng.random(genomes.dosages.shape) < 0.5
    found = 2 * np.where(first, genomes.alleles[..., 0], genomes.alleles[..., 1])
    return np.where(rng.random(found.shape) < 1 / 3, -1, found)


def with_errors(genomes, rng, rate=0.005):
    return (genomes.alleles ^ (rng.random(genomes.alleles.shape) < rate)).sum(axis=2)


def array(genomes):
    """The sites that vary in a panel of four people, who are then left out."""
    panel = genomes.alleles[:, :4].sum(axis=(1, 2))
    keep = (panel > 0) & (panel < 8)
    return pedigrees.Genomes(*(x[keep] for x in genomes)).of(slice(4, None))
