"""Recombining genomes from msprime, as genotypes, for the studies of pairs of linked sites."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msprime
import numpy as np

from coalscope.sfs.pairs import blocks, counting, shapes


class Genome(NamedTuple):
    haplotypes: np.ndarray  # [site, genome]: 1 is derived
    chromosomes: np.ndarray
    positions: np.ndarray


def pair_time(ancestry: dict[str, Any]) -> float:
    """The mean time for two genomes of the first deme to meet, which scales the rates."""
    two = {**ancestry, "samples": [msprime.SampleSet(2, population=0, ploidy=1)]}
    trees = msprime.sim_ancestry(**two, num_replicates=1000, random_seed=1)
    return float(np.mean([x.max_root_time for x in trees]))


def chromosomes(
    ancestry: dict[str, Any], count: int, bases: float, pi: float, rho: float, seed: int
) -> Iterator[Any]:
    """Tree sequences with so much diversity and recombination per base. Sites can mutate twice."""
    rate = 1 / (2 * pair_time(ancestry))
    options = {"sequence_length": bases, "recombination_rate": rho * rate, "num_replicates": count}
    for i, trees in enumerate(msprime.sim_ancestry(**ancestry, **options, random_seed=seed)):
        yield msprime.sim_mutations(trees, pi * rate, random_seed=(seed * 7919 + i) % 2**31 + 1)


def genome(*arguments: Any) -> Genome:
    """The sites with two alleles, of `chromosomes`."""
    found = []
    for i, trees in enumerate(chromosomes(*arguments)):
        alleles = trees.genotype_matrix().astype(np.int8)
        keep = (alleles.max(axis=1) == 1) & (alleles.min(axis=1) == 0)
        found.append((alleles[keep], np.full(keep.sum(), i), trees.sites_position[keep] + 1))
    return Genome(*map(np.concatenate, zip(*found)))


def pairs_of(genome: Genome, ploidy: int = 2) -> np.ndarray:
    """Unfolded counts [block, class of distance, shape], without the quality check."""
    alleles = genome.haplotypes.reshape(len(genome.positions), -1, ploidy)
    genotypes = alleles[..., 0] if ploidy == 1 else alleles[..., 0] + alleles[..., 1]
    genotypes = np.where(alleles[..., 0] < 0, np.int8(-1), genotypes)
    starts = genome.chromosomes * (genome.positions.max() // blocks.WINDOW_BASES + 1)
    places = (starts.astype(np.uint64) << np.uint64(32)) + genome.positions.astype(np.uint64)
    counter = counting.Counter()
    counter.add(counting.Linked.of(genotypes, ploidy, places, np.ones(len(places), bool)))
    counter.finish([])
    counts = np.zeros((blocks.BLOCKS, len(counting.EDGES) - 1, len(shapes.of())))
    for block, both in counter.by_block.items():
        counts[block] = both[1]
    return counts
