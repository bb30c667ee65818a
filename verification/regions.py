"""Unlinked regions of genome from msprime, kept in verification/cache/ between runs."""

import itertools as it
import tempfile
from pathlib import Path
from unittest.mock import patch

import msgspec
import msprime
import numpy as np

from coalscope import ld
from coalscope.genotypes.formats import vcf
from coalscope.genotypes.sites import Sites
from coalscope.ld.data import block_sums
from coalscope.ld.models import basis

CACHE = Path(__file__).parent / "cache"
LENGTH, RATE = 1_000_000, 1.5e-8
BY_BLOCK = [
    "sites",
    "bases",
    "pairs",
    "spacing",
    "sums",
    "heterozygosity",
    "between_people",
    "within_people",
    "spectrum",
]


def simulate(model, samples, seed, *, length=LENGTH, mutation_rate=RATE):
    """Positions, and haplotypes [site, 2 x sample]."""
    trees = msprime.sim_ancestry(
        samples,
        demography=msprime.Demography.from_demes(model),
        sequence_length=length,
        recombination_rate=RATE,
        random_seed=seed,
    )
    binary = msprime.BinaryMutationModel()
    trees = msprime.sim_mutations(trees, rate=mutation_rate, model=binary, random_seed=seed)
    return trees.sites_position.astype(int) + 1, trees.genotype_matrix().astype(np.int8)


def cached(name, model, samples, count, **options):
    (CACHE / name).mkdir(parents=True, exist_ok=True)
    for seed in range(1, count + 1):
        path = CACHE / name / f"{seed}.npz"
        if not path.exists():
            np.savez_compressed(path, *simulate(model, samples, seed, **options))
        with np.load(path) as stored:
            yield stored["arr_0"], stored["arr_1"]


def stats_of(regions, samples, **options):
    """`ld.stats` on a VCF of these regions, without the far bins unless `bins` is None.

    Data sets are drawn by region, so no blocks are pooled, however many there are.
    """
    with tempfile.TemporaryDirectory() as folder, patch.object(block_sums, "MOST_BLOCKS", 10**6):
        path, table = Path(folder) / "regions.vcf", Path(folder) / "samples.tsv"
        write_vcf(path, regions, sample_table(table, samples))
        usual = {"rate": RATE, "bins": basis.DEFAULT_BINS, "jobs": 1}
        return ld.stats(path, samples=table, **usual | options)


def fit_exactly(stats, **options):
    """For the studies of what the two models of distances share. `ld_real_genomes` has the rest."""
    return ld.fit(stats, distances="exact", **options)


def numbers(stats):
    """The region of each block."""
    return np.array([int(name) for name, _ in stats.blocks])


def draw(stats, count, rng):
    """The stats of some of the regions, chosen at random."""
    regions = numbers(stats)
    chosen = np.isin(regions, rng.choice(np.unique(regions), count, replace=False))
    arrays = {name: getattr(stats, name)[chosen] for name in BY_BLOCK}
    return msgspec.structs.replace(stats, blocks=list(it.compress(stats.blocks, chosen)), **arrays)


def means(stats, rng):
    """What moments' `bootstrap_data` and `get_bootstrap_sets` make of these regions."""
    members = 1.0 * (numbers(stats) == np.unique(numbers(stats))[:, None])
    count, divisor = len(members), basis.all_names(len(stats.samples)).index("pi2_0_0_0_0")
    by_region = np.tensordot(members, stats.sums, 1), members @ stats.heterozygosity

    def ratios(times):
        table, h = (np.tensordot(times, x, 1) for x in by_region)
        return [*(table / table[:, [divisor]]), h / h[0]]

    def sets():
        return [*map(ratios, rng.multinomial(count, np.ones(count) / count, count))]

    return {
        "pops": stats.populations,
        "bins": list(it.pairwise(stats.bins)),
        "means": ratios(np.ones(count)),
        "varcovs": [np.atleast_2d(np.cov(x, rowvar=False)) for x in zip(*sets())],
        "bootstrap_sets": sets(),
    }


def spectrum(haplotypes, samples):
    """The joint spectrum of all the genomes in one region."""
    ends = 2 * np.cumsum([0, *samples.values()])
    found = np.zeros(np.diff(ends) + 1)
    np.add.at(found, tuple(np.add.reduceat(haplotypes, ends[:-1], axis=1, dtype=int).T), 1)
    return found


def write_vcf(path, regions, names):
    """One chromosome for each region of (positions, haplotypes). An allele of -1 is missing."""
    with Path(path).open("wb") as file:
        sites = (Sites(str(i), *region, None) for i, region in enumerate(regions, 1))
        vcf.write_vcf(file, names, {}, sites)


def sample_table(path, samples):
    """Write the table for `samples`, a count by population, and return the names."""
    names = {f"{pop}_{i}": pop for pop, count in samples.items() for i in range(count)}
    Path(path).write_text("sample\tpop\n" + "".join(f"{k}\t{v}\n" for k, v in names.items()))
    return list(names)
