"""Does `ld fit` leave out inversions, and nothing else?

Each genome is 100 Mb of a split with migration, from msprime, and is fitted with `--rate`. An
inversion is an added chromosome, whose two arrangements have not recombined with each other for
so many generations. The error is the worst parameter's, as the logarithm of its estimate over
that from the same genome without the inversion. Sparse sites are those in 3% of 150-base loci.
"""

import msprime
import numpy as np

from coalscope import ld
from verification import OUTSIDE, Check, regions
from verification import uneven_genomes as uneven

HISTORY, GENOMES, REGIONS, MB = uneven.HISTORIES["small split"], 4, 25, 4
CASES = {  # each inversion's Mb and age
    "2 Mb, young": [(2, 10_000)],
    "3 Mb, old": [(3, 40_000)],
    "10 Mb, young": [(10, 10_000)],
    "four of 3 Mb": [(3, 10_000), (3, 20_000), (3, 40_000), (3, 40_000)],
}


def inversion(megabases, age, genomes, size, mutation_rate, seed):
    """Its positions and haplotypes. Each arrangement has half the `size`."""
    model, rng = msprime.Demography(), np.random.default_rng(seed)
    for name, own in {"plain": size / 2, "inverted": size / 2, "before": size}.items():
        model.add_population(name=name, initial_size=own)
    model.add_population_split(age, derived=["plain", "inverted"], ancestral="before")
    samples = [msprime.SampleSet(1, int(x), ploidy=1) for x in rng.random(genomes) < 0.35]
    options = {"sequence_length": megabases * 1e6, "recombination_rate": uneven.RATE / 2}
    trees = msprime.sim_ancestry(samples, demography=model, random_seed=seed, **options)
    trees = msprime.sim_mutations(trees, mutation_rate, model="binary", random_seed=seed)
    return trees.sites_position.astype(int) + 1, trees.genotype_matrix().astype(np.int8)


def genomes(name, draw_map):
    found = uneven.simulated(f"inversions, {name}", HISTORY, draw_map, GENOMES * REGIONS)
    return [[x[:2] for x in found[i::GENOMES]] for i in range(GENOMES)]


def sparse(genome):
    kept = np.random.default_rng(1).random(100_000) < 0.03
    return [(x[kept[x // 150]], calls[kept[x // 150]]) for x, calls in genome]


def stats(genome):
    return regions.stats_of(genome, HISTORY.samples, rate=uneven.RATE, bins=None)


def logs(found):
    return np.log([*ld.fit(found, model=HISTORY.model, jobs=1).values.values()])


def with_inversions(label, plain, cases, thinned=list):
    count, size = 2 * sum(HISTORY.samples.values()), HISTORY.truth["Na"]
    wanted = [logs(stats(thinned(x))) for x in plain]
    for name in cases:
        errors, named = [], []
        for i, (genome, own) in enumerate(zip(plain, wanted)):
            each = enumerate(CASES[name], 10 * i + 1)
            added = [inversion(*x, count, size, HISTORY.mutation_rate, seed) for seed, x in each]
            found = stats(thinned(genome + added))
            errors.append(np.abs(logs(found) - own).max())
            named.append(len({x.chromosome for x in found.inversions()}) / len(added))
        yield Check(f"{name}{label}: share found in {GENOMES} genomes", np.mean(named), 0.9, 1)
        yield Check(f"{name}{label}: worst error", max(errors), 0, 0.1)


def run():
    flat = genomes("flat", lambda _: msprime.RateMap.uniform(MB * 1e6, uneven.RATE))
    yield from with_inversions("", flat, CASES)
    yield from with_inversions(", sparse sites", flat, ["3 Mb, old", "10 Mb, young"], sparse)
    clean = flat + genomes("every scale", uneven.every_scale)
    if (human := OUTSIDE / "kg_chr20" / "kg_chr20.map.txt").exists():
        clean += genomes("human", uneven.human(human, has_regions=True))
    alarms = [bool(stats(x).inversions()) for genome in clean for x in (genome, sparse(genome))]
    yield Check(f"even and uneven maps: false alarms in {len(alarms)}", sum(alarms), 0, 1)
