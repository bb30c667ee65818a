"""`history` on imperfect calls and samples: 50 diploids from msprime's Wright-Fisher model, with
one pedigree and 10 chromosomes of 100 cM. The error of imperfect calls is as in `history_recent`,
for a population that fell from 2,000 to 200 diploids 30 generations ago. Their coverage also counts
that study's six other histories, since all the fits to one genome share most of their noise. In
the other rows the size never changed. A false crash is a fall within the last 100 generations
that the result's sentences state.

The rows after those are also of a size that never changed. They count generations 15 to 500, since
the lines of inbred samples are kept apart in the last few. A ratio is the geometric mean of
estimate / truth, in the worst fit. Its pass mark is wider under lasting inbreeding, where the
sample's F differs from the population's by chance. Under old admixture the truth is the size of one
source, and a stated fall at any time is false. The 2,000 unplaced RAD loci of 40 diploids come with
a rate of recombination but none of mutation, and their whole curve counts.
"""

import tempfile
from pathlib import Path

import numpy as np

from coalscope import history
from verification import Check, curves, pedigrees, spoiled_calls

SEEDS, PEOPLE, SIZE = range(101, 103), 50, 1000
LATER = np.geomspace(15, 500, 30)


def from_reads(genomes, rng, spoil, **options):
    regions = [
        (genomes.positions[own], spoil(genomes.dosages[own], rng, **options))
        for own in (genomes.chromosomes == x for x in np.unique(genomes.chromosomes))
    ]
    with tempfile.TemporaryDirectory() as folder:
        names = [f"s{i}" for i in range(PEOPLE)]
        vcf = spoiled_calls.write(Path(folder) / "calls.vcf", names, regions)
        return history.fit(vcf, rate=pedigrees.RATE, jobs=1)


def miscalled(calls, chance, rate):
    """A wrong call has one allele too many or too few. `chance` is uniform, for each call."""
    return np.where(chance < rate, np.where(calls == 1, 2 * (chance < rate / 2), 1), calls)


def with_false_sites(genomes, share, rng):
    """Singletons at new sites, so many as to add this share to the heterozygosity."""
    count, people = int(share * (genomes.dosages == 1).sum()), genomes.alleles.shape[1]
    alleles = np.zeros((count, people, 2), np.int8)
    alleles[np.arange(count), rng.integers(people, size=count), 0] = 1
    places = (
        rng.choice(genomes.chromosomes, count),
        rng.integers(1, genomes.positions.max(), size=count),
    )
    joined = [*map(np.concatenate, zip(genomes, (*places, alleles)))]
    _, order = np.unique(joined[0] + 1j * joined[1], return_index=True)
    return pedigrees.Genomes(*(x[order] for x in joined))


def wrong_calls(seed):
    genomes, rng = pedigrees.of_history("constant", PEOPLE, seed), np.random.default_rng(seed)

    def fitted(own, rate):
        return curves.fitted(own, miscalled(own.dosages, rng.random(own.dosages.shape), rate))

    for rate in 0.01, 0.02, 0.04:
        yield f"{rate:.0%} wrong", fitted(genomes, rate)
    yield "3% wrong, MAF over 0.05", fitted(genomes.of(slice(None), 0.05), 0.03)
    yield "0 to 6% wrong, by sample", fitted(genomes, np.linspace(0, 0.06, PEOPLE))
    yield "a tenth of heterozygotes at false sites", fitted(with_false_sites(genomes, 0.1, rng), 0)


def inbred_samples(seed):
    """Inbreeding that lasts is simulated as slower recombination, until the lines begin."""
    rng, once = np.random.default_rng(seed), np.ones(PEOPLE, int)
    plain = pedigrees.of_history("constant", 2 * PEOPLE, seed)
    half = np.arange(PEOPLE) % 2
    yield "children of siblings", pedigrees.inbred(plain, once, seed)
    yield "half are children of siblings", pedigrees.inbred(plain, half, seed)
    yield "three generations of sibling matings", pedigrees.inbred(plain, 3 * once, seed)
    yield "two generations of selfing", pedigrees.inbred(plain, 2 * once, seed, selfing=True)
    for name, f, k in ("selfing", 0.6, 1), ("sibling matings", 0.25, 3):
        model, rates = pedigrees.demography([(0, SIZE)]), np.full((10, 1), 1 - f)
        slower = pedigrees.cached(f"slower-by-{f}", model, 2 * PEOPLE, seed, rates=rates)
        rounds = rng.geometric((1 - f) / (1 + k * f), PEOPLE).clip(max=9) - 1
        yield f"lasting {name}, F = {f}", pedigrees.inbred(slower, rounds, seed, selfing=k == 1)


def old_admixture(seed):
    for time, share, split in (20, 0.3, 300), (35, 0.5, 300), (80, 0.4, 400), (50, 0.3, 1000):
        name = f"{share:.0%} admixed {time} generations ago, after a split {split:,} ago"
        model = pedigrees.admixed(time, share, split)
        yield name, pedigrees.cached(f"admixed-{time}-{share}-{split}", model, {0: PEOPLE}, seed)


def from_tags(genomes):
    with tempfile.TemporaryDirectory() as folder:
        bed = pedigrees.write_plink(genomes, Path(folder) / "tags")
        return history.fit(bed, rate=pedigrees.RATE, jobs=1)


def ratio(fit, size=SIZE, times=LATER):
    return float(np.exp(np.mean([np.log(fit.history.at(t).estimate / size) for t in times])))


def covered(fits, size=SIZE, times=LATER):
    return np.mean([(x := y.history.at(t)).lower <= size <= x.upper for y in fits for t in times])


def constant_sizes():
    wrong = by_name(x for seed in SEEDS for x in wrong_calls(seed))
    inbred = by_name((name, curves.fitted(x)) for y in SEEDS for name, x in inbred_samples(y))
    for kind, fits in ("wrong calls", wrong), ("inbreeding", inbred):
        for name, own in fits.items():
            factor = 1.5 if name.startswith("lasting") else 1.15
            worst = max(map(ratio, own), key=lambda x: abs(np.log(x)))
            yield Check(f"{name}: ratio", worst, 1 / factor, factor)
        every = [x for own in fits.values() for x in own]
        yield Check(f"{kind}: points covered, mean of {len(every)} fits", covered(every), 0.9, 1)
    mixed = by_name((name, curves.fitted(x)) for y in SEEDS for name, x in old_admixture(y))
    for name, own in mixed.items():
        yield Check(f"{name}: points covered", covered(own), 0.9, 1)
    changes = [x.history.changes() for own in mixed.values() for x in own]
    falls = sum(any(x.after.estimate < x.before.estimate for x in own) for own in changes)
    yield Check(f"old admixture: false falls in {len(changes)}", falls, 0, 0)


def unplaced_loci():
    shares, false = [], 0
    for size in 300, 3000, 30_000:
        fits = [from_tags(pedigrees.tags([(0, size)], 40, 2000, x)) for x in range(101, 105)]
        logs = [np.log(ratio(x, size, x.history.generations)) for x in fits]
        name = f"RAD loci, {size:,} diploids: ratio, mean of {len(fits)}"
        yield Check(name, np.exp(np.mean(logs)), 0.5, 2)
        shares += [covered([x], size, x.history.generations) for x in fits]
        false += sum(bool(x.history.changes()) for x in fits)
    yield Check(f"RAD loci: points covered, mean of {len(shares)} fits", np.mean(shares), 0.9, 1)
    yield Check(f"RAD loci: false changes in {len(shares)}", false, 0, 0)


def imperfect_calls(name, seed):
    """Yields each kind's name and fit."""
    genomes, rng = pedigrees.of_history(name, PEOPLE, seed), np.random.default_rng(seed)
    calls, chance = genomes.dosages, rng.random(genomes.dosages.shape)
    missing = chance < np.linspace(0.05, 0.35, PEOPLE)
    one_read = 2 * np.where(rng.random(calls.shape) < 0.5, *np.moveaxis(genomes.alleles, 2, 0))
    yield "5 to 35% missing", curves.fitted(genomes, np.where(missing, -1, calls))
    yield "0.5% wrong", curves.fitted(genomes, miscalled(calls, chance, 0.005))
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
    yield from constant_sizes()
    yield from unplaced_loci()
