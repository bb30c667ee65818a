"""Whole genomes from msprime's Wright-Fisher model, in which all chromosomes share one pedigree."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from verification.regions import CACHE

RATE, CHROMOSOME_BP = 1e-8, 100_000_000
_EXACT_GENERATIONS = 120  # before that, the pedigree no longer matters and the coalescent serves

Knots = Sequence[tuple[float, float]]

# (generations ago, size), with exponential change between. A time given twice is a step.
FOUR_CASES: dict[str, Knots] = {
    "crash": [(30, 200), (30, 2000)],
    "bottleneck": [(20, 2000), (20, 150), (45, 150), (45, 2000)],
    "expansion": [(20, 4000), (20, 500)],
    "constant": [(0, 1000)],
}
FRESH: dict[str, Knots] = {
    "decline": [(0, 150), (80, 3000)],
    "growth": [(0, 3000), (60, 300)],
    "late-crash": [(8, 100), (8, 1500)],
    "old-crash": [(60, 400), (60, 2500)],
    "boom-and-bust": [(12, 300), (12, 2500), (55, 2500), (55, 600)],
    "recovery": [(0, 1500), (25, 120), (25, 1200)],
}
HISTORIES = FOUR_CASES | FRESH


class Genomes(NamedTuple):
    chromosomes: IntArray
    positions: IntArray
    alleles: IntArray  # [site, person, 2]

    @property
    def dosages(self) -> IntArray:
        return self.alleles.sum(axis=2, dtype=np.int8)

    def of(self, people: Any, maf: float = 0.0) -> "Genomes":
        """Some people, at the sites whose minor allele frequency among them is over `maf`."""
        alleles = self.alleles[:, people]
        frequency = alleles.mean(axis=(1, 2))
        keep = np.minimum(frequency, 1 - frequency) > maf
        return Genomes(self.chromosomes[keep], self.positions[keep], alleles[keep])


def sizes(knots: Knots, generations: Any) -> FloatArray:
    """The size of each generation; generation 1 is the sample's parents."""
    times, values = np.transpose(knots)
    return np.exp(np.interp(np.asarray(generations) - 0.5, times, np.log(values)))


def demography(knots: Knots, islands: int = 1, migration: float = 0.0) -> Any:
    """The history of each island."""
    import msprime

    each = sizes(knots, np.arange(1, int(knots[-1][0]) + 2)).round()
    found = msprime.Demography.island_model([each[0]] * islands, migration)
    for t in np.flatnonzero(np.diff(each)) + 1:
        # A change at a whole time t would already apply to generation t, and not only to t + 1.
        found.add_population_parameters_change(time=t + 0.5, initial_size=each[t])
    return found


def simulate(
    model: Any,
    samples: Any,
    seed: int,
    chromosomes: int = 10,
    snps: int = 57_000,
    rates: FloatArray | None = None,
) -> Genomes:
    """Chromosomes of 100 Mb, with about so many SNPs in all.

    `rates` [chromosome, window] are multiples of 1 cM per Mb, which holds everywhere by default.
    """
    import msprime

    rates = np.ones((chromosomes, 1)) if rates is None else rates
    starts = np.append(np.arange(len(rates.T)) * (CHROMOSOME_BP // len(rates.T)), CHROMOSOME_BP - 1)
    starts = starts + CHROMOSOME_BP * np.arange(chromosomes)[:, None]
    trees = msprime.sim_ancestry(
        samples,
        demography=model,
        recombination_rate=msprime.RateMap(
            position=[*starts.ravel(), CHROMOSOME_BP * chromosomes],
            rate=np.c_[RATE * rates, np.full(chromosomes, np.log(2))].ravel(),
        ),
        model=[msprime.DiscreteTimeWrightFisher(duration=_EXACT_GENERATIONS), msprime.SMCK(1)],
        random_seed=seed,
    )
    rate = snps / trees.segregating_sites(mode="branch", span_normalise=False)
    trees = msprime.sim_mutations(trees, rate=rate, model="binary", random_seed=seed)
    alleles = np.array([x.genotypes.astype(np.int8) for x in trees.variants(copy=False)])
    places = np.divmod(trees.sites_position.astype(int), CHROMOSOME_BP)
    return Genomes(places[0] + 1, places[1] + 1, alleles.reshape(len(alleles), -1, 2)).of(
        slice(None)
    )


def cached(name: str, model: Any, samples: Any, seed: int, **options: Any) -> Genomes:
    """`simulate`, kept on disk under a name that must say what was simulated."""
    (CACHE / "pedigrees").mkdir(parents=True, exist_ok=True)
    if not (path := CACHE / "pedigrees" / f"{name}.{seed}.npz").exists():
        np.savez(path, **simulate(model, samples, seed, **options)._asdict())
    with np.load(path) as kept:
        return Genomes(**kept)


def of_history(name: str, people: int, seed: int) -> Genomes:
    """Under one of the HISTORIES."""
    return cached(f"{name}.{people}", demography(HISTORIES[name]), people, seed)


def uneven_rates(seed: int, ends: float = 5.0, chromosomes: int = 10) -> FloatArray:
    """For `simulate`, in windows of 100 kb. Chromosomes differ, their `ends` recombine so many
    times as much as their middles, and there is more variation at 2 Mb and at 100 kb.
    """
    rng, place = np.random.default_rng(seed), np.linspace(-1, 1, 1000)
    rates = (1 + (ends - 1) * place**2) * rng.lognormal(0, 0.2, (chromosomes, 1))
    rates *= rng.gamma(5, size=(chromosomes, 50)).repeat(20, axis=1) * rng.gamma(
        1.5, size=rates.shape
    )
    return rates / rates.mean()


def write_plink(genomes: Genomes, prefix: Path, dosages: IntArray | None = None) -> Path:
    """With the map in the .bim file. Among other `dosages`, -1 is a missing call."""
    dosages = genomes.dosages if dosages is None else dosages
    people = dosages.shape[1]
    codes = np.pad(np.array([3, 2, 0, 1], np.uint8)[dosages], [(0, 0), (0, -people % 4)])
    packed = codes.reshape(len(codes), -1, 4) @ np.array([1, 4, 16, 64], np.uint8)
    Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    places = zip(genomes.chromosomes.tolist(), genomes.positions.tolist())
    lines = (f"{c}\t{c}_{x}\t{100 * RATE * x:.6f}\t{x}\tC\tA\n" for c, x in places)
    Path(f"{prefix}.bim").write_text("".join(lines))
    Path(f"{prefix}.fam").write_text("".join(f"s{i} s{i} 0 0 0 -9\n" for i in range(people)))
    return Path(f"{prefix}.bed")


def with_source(size: int = 1000, split: int = 300) -> Any:
    """A constant population, and a second that split from it: F_ST is about 0.14 by default."""
    import msprime

    found = msprime.Demography.isolated_model([size, size])
    found.add_mass_migration(split, source=1, dest=0, proportion=1)
    return found


def admixed(time: int, share: float, split: int = 300) -> Any:
    """`with_source`, where a share of the first population once came from the second."""
    found = with_source(split=split)
    found.add_mass_migration(time, source=0, dest=1, proportion=share)
    found.sort_events()
    return found


def with_immigrants(rate: float, since: int) -> Any:
    """`with_source`, where a share of each recent generation came from the second population."""
    found = with_source()
    found.set_migration_rate(0, 1, rate)
    found.add_migration_rate_change(since, rate=0)
    found.sort_events()
    return found


def children(genomes: Genomes, parents: Sequence[tuple[int, int]], seed: int) -> Genomes:
    """A child of each pair of people."""
    rng, sites = np.random.default_rng(seed), np.arange(len(genomes.positions))
    gaps = np.diff(genomes.positions, prepend=0) * RATE
    c = np.where(np.diff(genomes.chromosomes, prepend=0), 0.5, -np.expm1(-2 * gaps.clip(0)) / 2)
    gametes = [
        genomes.alleles[sites, parent, (rng.random(len(c)) < c).cumsum() % 2]
        for parent in np.ravel(parents)
    ]
    return genomes._replace(alleles=np.transpose(gametes).reshape(len(c), -1, 2))


def inbred(genomes: Genomes, rounds: IntArray, seed: int, *, selfing: bool = False) -> Genomes:
    """One person from each line, after its `rounds` of selfing or of mating between siblings.

    Each line starts from two of the people, or from one if it selfs.
    """
    each = 1 if selfing else 2
    couples = np.arange(each * len(rounds)).reshape(-1, each)[:, [0, -1]]
    genomes = genomes._replace(alleles=genomes.alleles[:, : couples.size * each // 2].copy())
    for done in range(rounds.max()):
        going = couples[rounds > done]
        young = children(genomes, going.repeat(each, axis=0).tolist(), 100 * seed + done)
        genomes.alleles[:, np.unique(going)] = young.alleles
    return (genomes if selfing else children(genomes, couples.tolist(), seed)).of(slice(None))


def tags(knots: Knots, people: int, loci: int, seed: int, diversity: float = 0.003) -> Genomes:
    """RAD loci of 150 bases, each as a chromosome of its own. They lie evenly on 10 Morgans.

    One pedigree joins them for 60 generations, by when their LD is slight, and not before.
    """
    import msprime

    rate, rng = diversity / 4 / knots[-1][1], np.random.default_rng(seed)
    gaps = np.where(np.arange(loci) % (loci // 10), 10 / loci, np.log(2))
    recent = msprime.sim_ancestry(
        people,
        demography=demography(knots),
        recombination_rate=msprime.RateMap(position=np.arange(loci + 1), rate=gaps),
        model="dtwf",
        end_time=60,
        random_seed=seed,
    )
    earlier = msprime.sim_ancestry(
        people,
        demography=demography([(t - 60, x) for t, x in knots if t > 60] or [(0, knots[-1][1])]),
        sequence_length=150,
        recombination_rate=RATE,
        num_replicates=loci,
        random_seed=seed,
    )
    found, tree, ancestors = {}, recent.first(), np.empty(2 * people, int)
    for locus, trees in enumerate(earlier):
        tree.seek(locus)
        for root, genome in zip(tree.roots, rng.permutation(2 * people)):
            ancestors[list(tree.samples(root))] = genome
        old = msprime.sim_mutations(trees, rate, model="binary", random_seed=seed * loci + locus)
        places = ((locus + 1, int(x) + 1) for x in old.sites_position)
        found.update(zip(places, old.genotype_matrix()[:, ancestors]))
    young = msprime.sim_mutations(recent, 150 * rate, discrete_genome=False, random_seed=seed)
    for x in young.variants():
        locus, place = divmod(x.site.position, 1)
        found[int(locus) + 1, int(150 * place) + 1] = x.genotypes > 0
    alleles = np.array([found[x] for x in sorted(found)], np.int8).reshape(len(found), -1, 2)
    return Genomes(*np.transpose(sorted(found)), alleles).of(slice(None))
