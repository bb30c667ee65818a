"""Pools of haplotypes from msprime, simulated once, from which studies draw people and regions."""

import functools
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import msprime
import numpy as np

RATE, MUTATION = 1e-8, 1.25e-8
CACHE = Path(os.environ.get("COALSCOPE_POOLS", Path(tempfile.gettempdir(), "coalscope-pools")))


def _one(size, *changes, growth=0.0):
    demography = msprime.Demography()
    demography.add_population(name="A", initial_size=size, growth_rate=growth)
    for time, earlier in changes:
        demography.add_population_parameters_change(time, initial_size=earlier, growth_rate=0)
    return demography


def _two(first, second, time, migration):
    demography = msprime.Demography()
    for name, size in ("A", first), ("B", second), ("ancestor", 10_000):
        demography.add_population(name=name, initial_size=size)
    demography.set_symmetric_migration_rate(["A", "B"], migration)
    demography.add_population_split(time, derived=["A", "B"], ancestral="ancestor")
    return demography


HISTORIES = {
    "decline": _one(3000, (800, 10_000)),
    "growth": _one(50_000, (460, 5000), growth=0.005),
    "bottleneck": _one(50, (60, 10_000)),  # seven tenths of the diversity are lost
    "sweepstakes": _one(1e10),  # under Beta(1.3), which scales time by N^0.3
    "split": _two(15_000, 3000, 2000, 1e-4),
    "species": _two(5000, 2000, 60_000, 0),
}


class Region(NamedTuple):
    positions: np.ndarray
    packed: np.ndarray  # [haplotype, eight sites]; with two populations, A's half comes first

    def haplotypes(self, which):
        """[site, chosen haplotype]"""
        return np.unpackbits(self.packed[which], axis=1, count=len(self.positions)).T.view(np.int8)


@functools.cache
def pool(history, people, regions, seed, length=1_000_000):
    """What `simulate` gives, kept on disk for later runs."""
    path = CACHE / f"{history}-{people}-{regions}-{seed}-{length}.npz"
    if not path.exists():
        found = simulate(history, people, regions, seed, length)
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(partial := path.with_suffix(".new.npz"), *(x for r in found for x in r))
        partial.rename(path)
    with np.load(path) as file:
        return [Region(file[f"arr_{2 * i}"], file[f"arr_{2 * i + 1}"]) for i in range(regions)]


def simulate(history, people, regions, seed, length):
    """Unlinked regions, with so many people from each population."""
    return [_region(history, people, length, 10_000 * seed + i) for i in range(regions)]


def _region(history, people, length, seed):
    demography = HISTORIES[history]
    trees = msprime.sim_ancestry(
        dict.fromkeys("AB"[: demography.num_populations], people),
        demography=demography,
        sequence_length=length,
        recombination_rate=RATE,
        model=msprime.BetaCoalescent(alpha=1.3) if history == "sweepstakes" else None,
        random_seed=seed,
    )
    trees = msprime.sim_mutations(trees, MUTATION, model="binary", random_seed=seed)
    alleles = trees.genotype_matrix().astype(np.uint8)
    return Region(trees.sites_position.astype(int) + 1, np.packbits(alleles, axis=0).T.copy())
