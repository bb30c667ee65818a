"""`history` on imperfect calls and samples: 50 diploids from msprime's Wright-Fisher model, with
one pedigree and 10 chromosomes of 100 cM. The error of imperfect calls is as in `history_recent`,
for a population that fell from 2,000 to 200 diploids 30 generations ago. Their coverage also counts
that study's six other histories, since all the fits to one genome share most of their noise. In
the other rows the size never changed. A false crash is a fall within the last 100 generations
that the result's sentences state.
"""

import tempfile
from pathlib import Path

import numpy as np

from coalscope import history
from verification import Check, curves, pedigrees, spoiled_calls

SEEDS, PEOPLE = range(101, 103), 50


def from_reads(genomes, rng, spoil, **options):
    regions = [
        (genomes.positions[own], spoil(genomes.dosages[own], rng, **options))
        for own in (genomes.chromosomes == x for x in np.unique(genomes.chromosomes))
    ]
    with tempfile.TemporaryDirectory() as folder:
        names = [f"s{i}" for i in range(PEOPLE)]
        vcf = spoiled_calls.write(Path(folder) / "calls.vcf", names, regions)
        return history.fit(vcf, rate=pedigrees.RATE, jobs=1)


def imperfect_calls(name, seed):
    """Yields each kind's name and fit."""
    genomes, rng = pedigrees.of_history(name, PEOPLE, seed), np.random.default_rng(seed)
    calls, chance = genomes.dosages, rng.random(genomes.dosages.shape)
    missing = chance < np.linspace(0.05, 0.35, PEOPLE)
    one_read = 2 * np.where(rng.random(calls.shape) < 0.5, *np.moveaxis(genomes.alleles, 2, 0))
    wrong = np.where(chance < 0.005, np.where(calls == 1, 2 * (chance < 0.0025), 1), calls)
    yield "5 to 35% missing", curves.fitted(genomes, np.where(missing, -1, calls))
    yield "0.5% wrong", curves.fitted(genomes, wrong)
    yield "depth 3", from_reads(genomes, rng, spoiled_calls.low_depth, depth=3)
    yield "haploid", curves.fitted(genomes, 2 * genomes.alleles[..., 0], calls="haploid")
    ancient = np.where(missing, -1, one_read)
    yield "pseudo-haploid, 20% missing", curves.fitted(genomes, ancient, calls="pseudo-haploid")
    yield "MAF over 0.2", curves.fitted(genomes.of(slice(None), 0.2))


def with_children(genomes, parents, seed):
    """The children take the places of the first people, among whom their parents must be."""
    young = pedigrees.children(genomes, parents, seed).alleles
    alleles = np.concatenate([young, genomes.alleles[:, len(parents) :]], axis=1)
    return genomes._replace(alleles=alleles).of(slice(None))


def imperfect_samples(seed):
    """Yields each kind's name and genomes."""

    def simulated(name, model, samples, **options):
        return name, pedigrees.cached(name.replace(" ", "-"), model, samples, seed, **options)

    plain = pedigrees.of_history("constant", PEOPLE, seed)
    yield "three families of five", with_children(plain, [(0, 1), (2, 3), (4, 5)] * 5, seed)
    yield (
        "twelve half siblings",
        with_children(plain, [(0, i) for i in range(1, 12)] + [(0, 1)], seed),
    )
    yield simulated("five migrants", pedigrees.with_source(), {0: 45, 1: 5})
    yield simulated("two islands", pedigrees.demography([(0, 500)], 2, 0.005), {0: 25, 1: 25})
    yield simulated("a fifth admixed 5 generations ago", pedigrees.admixed(5, 0.2), {0: PEOPLE})
    yield simulated(
        "immigrants for 10 generations", pedigrees.with_immigrants(0.02, 10), {0: PEOPLE}
    )
    yield simulated("a tenth admixed 4 generations ago", pedigrees.admixed(4, 0.1), {0: PEOPLE})
    yield simulated(
        "two fifths admixed 12 generations ago", pedigrees.admixed(12, 0.4), {0: PEOPLE}
    )
    uneven = {"rates": pedigrees.uneven_rates(seed)}
    yield simulated("an uneven map", pedigrees.demography([(0, 1000)]), PEOPLE, **uneven)


def by_name(pairs):
    found = {}
    for name, value in pairs:
        found.setdefault(name, []).append(value)
    return found


def is_crash(change):
    return change.ended < 100 and change.after.estimate < change.before.estimate


def run():
    every = []
    for name, fits in by_name(x for seed in SEEDS for x in imperfect_calls("crash", seed)).items():
        every += (scores := [curves.score(x, curves.truth_of("crash")) for x in fits])
        yield Check(f"{name}: error, worst of {len(fits)}", max(x.error for x in scores), 0, 0.5)
    for name in pedigrees.FRESH:
        truth = curves.truth_of(name)
        every += [curves.score(x, truth) for _, x in imperfect_calls(name, SEEDS[0])]
    yield from curves.bands(every)
    fits = by_name((name, curves.fitted(x)) for y in SEEDS for name, x in imperfect_samples(y))
    for name, own in fits.items():
        false = sum(any(map(is_crash, x.history.changes())) for x in own)
        yield Check(f"{name}: false crashes in {len(own)}", false, 0, 0)
    least = min(x.history.at(t).estimate for y in fits.values() for x in y for t in curves.RECENT)
    yield Check(
        "the least size in any of those curves, over the true 1,000", least / 1000, 0.5, 1.1
    )
