"""Recombining genomes from msprime, as genotypes, for the studies of pairs of linked sites."""

from pathlib import Path
from typing import Any, NamedTuple

import msprime
import numpy as np
from scipy.stats import beta

from coalscope.genotypes.formats.vcf import write_header
from coalscope.sfs.pairs import blocks, counting, shapes

_QUICK = {"record_provenance": False}


class Genome(NamedTuple):
    haplotypes: np.ndarray  # [site, genome]: 1 is derived
    chromosomes: np.ndarray
    positions: np.ndarray


def pair_time(ancestry: dict[str, Any]) -> float:
    """The mean time for two genomes of the first deme to meet, which scales the rates."""
    two = {**ancestry, "samples": [msprime.SampleSet(2, population=0, ploidy=1)]}
    trees = msprime.sim_ancestry(**two, num_replicates=150, random_seed=1, **_QUICK)
    return float(np.mean([x.max_root_time for x in trees]))


def genome(
    ancestry: dict[str, Any], count: int, bases: float, pi: float, rho: float, seed: int
) -> Genome:
    """The sites with two alleles, on `count` chromosomes with these rates per base.

    Mutation follows Jukes and Cantor's model, so a site can mutate twice.
    """
    rate, found = 1 / (2 * pair_time(ancestry)), []
    options = {"sequence_length": bases, "recombination_rate": rho * rate, "num_replicates": count}
    for i, bare in enumerate(
        msprime.sim_ancestry(**ancestry, **options, random_seed=seed, **_QUICK)
    ):
        own_seed = (seed * 7919 + i) % 2**31 + 1
        trees = msprime.sim_mutations(bare, pi * rate, random_seed=own_seed, **_QUICK)
        alleles = trees.genotype_matrix().astype(np.int8)
        keep = (alleles.max(axis=1) == 1) & (alleles.min(axis=1) == 0)
        found.append((alleles[keep], np.full(keep.sum(), i), trees.sites_position[keep] + 1))
    return Genome(*map(np.concatenate, zip(*found)))


def written(genome: Genome, path: Path) -> Path:
    """As a VCF of unphased diploids, in which the reference allele is tagged as the ancestral."""
    sites, genomes = genome.haplotypes.shape
    calls = np.tile(np.frombuffer(b"\t./.", np.uint8), (sites, genomes // 2))
    ordered = np.sort(genome.haplotypes.reshape(sites, -1, 2)).reshape(sites, -1)
    calls[:, 1::2] = np.frombuffer(b"01.", np.uint8)[ordered]
    names = [f"scaffold{i}" for i in np.unique(genome.chromosomes)]
    with path.open("wb") as file:
        write_header(file, [f"s{i}" for i in range(genomes // 2)], names, has_ancestral=True)
        for *place, row in zip(genome.chromosomes.tolist(), genome.positions.tolist(), calls):
            file.write(b"scaffold%d\t%d\t.\tA\tG\t.\tPASS\tAA=A\tGT%s\n" % (*place, row.tobytes()))
    return path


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


def _with_more_sites(genome: Genome, more: Genome) -> Genome:
    both = Genome(*map(np.concatenate, zip(genome, more)))
    _, order = np.unique(both.chromosomes * 2**32 + both.positions, return_index=True)
    return Genome(*(x[order] for x in both))


def _some(genome: Genome, chances: Any, rng: np.random.Generator) -> Genome:
    chosen = rng.random(len(genome.positions)) < chances
    return Genome(*(x[chosen] for x in genome))


def misoriented(genome: Genome, rng: np.random.Generator) -> Genome:
    """3% of sites have the wrong ancestral allele."""
    wrong = rng.random((len(genome.positions), 1)) < 0.03
    return genome._replace(haplotypes=genome.haplotypes ^ wrong)


def uneven_mutation(genome: Genome, rng: np.random.Generator) -> Genome:
    """The rate in each 500 bases is uniform between none and the whole."""
    _, window = np.unique(genome.chromosomes * 2**32 + genome.positions // 500, return_inverse=True)
    return _some(genome, rng.random(window.max() + 1)[window], rng)


def multinucleotide(genome: Genome, rng: np.random.Generator) -> Genome:
    """3% of mutations change a second base within 19."""
    twins = _some(genome, 0.03, rng)
    moved = twins.positions + rng.integers(1, 20, len(twins.positions))
    return _with_more_sites(genome, twins._replace(positions=moved))


def false_singletons(genome: Genome, rng: np.random.Generator) -> Genome:
    """One false site for every five true ones."""
    false = _some(genome, 0.2, rng)
    count, genomes = false.haplotypes.shape
    carriers = np.eye(genomes, dtype=np.int8)[rng.integers(genomes, size=count)]
    places = rng.integers(1, genome.positions.max(), count)
    return _with_more_sites(genome, Genome(carriers, false.chromosomes, places))


def wrong_calls(genome: Genome, rng: np.random.Generator) -> Genome:
    """0.1% of alleles are wrong, and 0.5% of heterozygotes are called as homozygotes."""
    alleles = genome.haplotypes ^ (rng.random(genome.haplotypes.shape, np.float32) < 0.001)
    lost = rng.random(alleles[:, ::2].shape, np.float32) < 0.005
    alleles[:, ::2] = np.where(lost, alleles[:, 1::2], alleles[:, ::2])
    return genome._replace(haplotypes=alleles)


def missing_calls(genome: Genome, rng: np.random.Generator) -> Genome:
    """15% of calls are missing."""
    lost = (rng.random(genome.haplotypes[:, ::2].shape, np.float32) < 0.15).repeat(2, axis=1)
    return genome._replace(haplotypes=np.where(lost, np.int8(-1), genome.haplotypes))


def inbreeding(genome: Genome, rng: np.random.Generator) -> Genome:
    """F = 0.04, which is too little for a sample to count as one genome."""
    return _autozygous(genome, np.full(genome.haplotypes.shape[1] // 2, 0.04), rng)


def selfed(genome: Genome, rate: float, rng: np.random.Generator) -> Genome:
    """Each person's line has selfed for a geometric number of generations, at this rate."""
    generations = rng.geometric(1 - rate, genome.haplotypes.shape[1] // 2) - 1
    return _autozygous(genome, 1 - 0.5**generations, rng)


def _autozygous(genome: Genome, chances: np.ndarray, rng: np.random.Generator) -> Genome:
    """With each person's own chance, a chromosome's two copies are the same."""
    alleles = genome.haplotypes.copy()
    runs = rng.random((genome.chromosomes.max() + 1, len(chances))) < chances
    alleles[:, ::2] = np.where(runs[genome.chromosomes], alleles[:, 1::2], alleles[:, ::2])
    return genome._replace(haplotypes=alleles)


def joined(first: Genome, second: Genome) -> Genome:
    """The chromosomes of both."""
    second = second._replace(chromosomes=second.chromosomes + first.chromosomes.max() + 1)
    return Genome(*map(np.concatenate, zip(first, second)))


TROUBLES = {
    "misorientation": misoriented,
    "uneven mutation": uneven_mutation,
    "multinucleotide mutations": multinucleotide,
    "false singletons": false_singletons,
    "wrong calls": wrong_calls,
    "missing calls": missing_calls,
    "slight inbreeding": inbreeding,
}


def sweepstakes(alpha: float, people: int = 50, ploidy: int = 2) -> dict[str, Any]:
    """msprime's Beta coalescent, in which each chromosome has events of its own."""
    model, samples = msprime.BetaCoalescent(alpha=alpha), 2 * people // ploidy
    return {"samples": samples, "ploidy": ploidy, "population_size": 1e4, "model": model}


def shared_sweepstakes(alpha: float, rng: np.random.Generator, people: int = 50) -> dict[str, Any]:
    """One history of the four-fold Beta coalescent's events, which all chromosomes then share.

    In an event the lineages that take part go to four demes, merge there, and come back. Families
    of under a tenth of the population are so many that they are left to ordinary drift.
    """
    law, x = beta(2 - alpha, alpha), np.geomspace(0.1, 1, 2001)
    rates = 4 * np.diff(law.cdf(x)) / (x[1:] * x[:-1])
    times = np.sort(rng.uniform(0, 8, rng.poisson(8 * rates.sum())))
    history = msprime.Demography.isolated_model([1e4 / law.cdf(x[0])] * 5)
    for time, size in zip(2e4 * times, rng.choice(x[:-1], len(times), p=rates / rates.sum())):
        for deme in range(1, 5):
            share = size / 4 / (1 - (deme - 1) * size / 4)
            history.add_mass_migration(time, source=0, dest=deme, proportion=share)
            history.add_simple_bottleneck(time, population=deme, proportion=1)
        for deme in range(1, 5):
            history.add_mass_migration(time, source=deme, dest=0, proportion=1)
    return {"samples": {0: people}, "demography": history}


def random_history(rng: np.random.Generator, people: int) -> dict[str, Any]:
    """Two to eight epochs whose sizes span up to 1,000-fold. A third of them grow or shrink."""
    count, history = rng.integers(1, 8), msprime.Demography.isolated_model([1e4])
    times = np.sort(10 ** rng.uniform(1.5, 5, count))
    sizes = 1e4 * 10 ** (rng.uniform(-1, 1, count + 1) * rng.choice([0.5, 1, 1.5]))
    for time, length, size, earlier in zip([0, *times], np.diff([0, *times]), sizes, sizes[1:]):
        growth = np.log(size / earlier) / length * (rng.random() < 1 / 3)
        history.add_population_parameters_change(time, initial_size=size, growth_rate=growth)
    history.add_population_parameters_change(times[-1], initial_size=sizes[-1], growth_rate=0)
    return {"samples": people, "demography": history}


def islands(migrants: float, samples: dict[int, int]) -> dict[str, Any]:
    """Two demes that exchange 4 N m = `migrants`."""
    history = msprime.Demography.island_model([1e4, 1e4], migrants / 4e4)
    return {"samples": samples, "demography": history}
