"""The parts of `ld fit` beyond the plain case: awkward data, spectra, rates, and tests."""

import itertools as it
import tempfile

import numpy as np

from coalscope import api, ld
from coalscope.demography import models
from verification import Check, coverage, regions
from verification.ld_coverage import STUDIES, coverages, fits, model_of, pool, simulated

REPLICATES = 200


def recovered(label, stats, truth, **options):
    """One fit to a very large data set must come within 5% of every true value."""
    found = regions.fit_exactly(stats, **options).parameters
    worst = max(abs(found[key].estimate / x - 1) for key, x in truth.items())
    return Check(f"{label}: largest relative error", worst, 0, 0.05)


def awkward_data():
    rng, (truth, samples) = np.random.default_rng(1), STUDIES["growth"][2:]

    def tags(positions, haplotypes):  # 150 bases in every 1,700
        inside = positions % 1700 < 150
        return positions[inside], haplotypes[inside]

    def lines(positions, haplotypes):
        return positions, haplotypes[:, ::2].repeat(2, axis=1)

    def reads(positions, haplotypes):
        first = rng.random(haplotypes[:, ::2].shape) < 0.5
        return positions, np.where(first, haplotypes[:, ::2], haplotypes[:, 1::2]).repeat(2, axis=1)

    wide = {"bins": [0, 2e-5, 1e-4, 3e-4, 1e-3]}
    for label, change, options in (
        ("RAD-like tags", tags, wide),
        ("inbred lines", lines, {}),
        ("pseudo-haploid calls", reads, {}),
    ):
        stats = regions.stats_of((change(*x) for x in simulated("growth")), samples, **options)
        yield recovered(label, stats, truth, model="growth")

    truth = {"Na": 20_000, "T": 4000, "N": 8000}
    with tempfile.TemporaryDirectory() as folder:
        values = truth | {"selfing": 0.8}
        made = ld.simulate(
            "two-epoch", output=folder, values=values, chromosomes=3000, length=2e6, seed=1
        )
        stats = ld.stats(made.vcf, samples=made.samples, map=made.map)
    options = {"model": "two-epoch", "fix": {"selfing": 0.8}}
    yield recovered("a selfer", stats, truth, **options)
    found = [
        regions.fit_exactly(regions.draw(stats, 60, rng), **options) for _ in range(REPLICATES)
    ]
    yield from coverages("a selfer, 60 regions", found, truth)


def more_statistics():
    truth, rng = STUDIES["split"][2], np.random.default_rng(1)
    yield from coverages(
        "--with-sfs, 100 regions", fits("split", 100, REPLICATES, with_sfs=True), truth
    )
    absolute = {"mutation_rate": regions.RATE, "callable_length": 100 * regions.LENGTH}
    found = fits("split", 100, REPLICATES, fit_rate=True, **absolute)
    yield from coverages("--fit-rate, 100 regions", found, truth | {"rate": regions.RATE})
    spectra = np.array([regions.spectrum(x, STUDIES["split"][3]) for _, x in simulated("split")])
    found = []
    for x in (regions.draw(pool("split"), 60, rng) for _ in range(REPLICATES // 2)):
        counts = spectra[np.unique(regions.numbers(x)) - 1].sum(axis=0)
        found.append(
            regions.fit_exactly(x, **model_of("split"), sfs_file=counts, starts=1, seed=len(found))
        )
    yield from coverages("--sfs-file from the same genomes, 60 regions", found, truth)


def imported_means():
    rng = np.random.default_rng(1)
    for name, count in it.product(("growth", "split", "admixture"), (100, 30)):
        drawn = (regions.means(regions.draw(pool(name), count, rng), rng) for _ in range(400))
        found = [regions.fit_exactly(x, **model_of(name), starts=1) for x in drawn]
        yield from coverages(f"imported means, {name}, {count} regions", found, STUDIES[name][2])


def tests():
    rng = np.random.default_rng(1)

    def level(label, stats, null, larger):
        drawn = (regions.draw(stats, 50, rng) for _ in range(400))
        p = [
            api.compare(regions.fit_exactly(x, **null), regions.fit_exactly(x, **larger)).p_value
            for x in drawn
        ]
        kept = coverage(f"compare, {label}: true null rejected at 5%", np.greater(p, 0.05), high=1)
        return Check(kept.name, 1 - kept.value, 0, 1 - kept.low)

    def constant(values, samples):
        graph, _ = models.build(
            "snm" if len(samples) == 1 else "split-mig", None, values, list(samples)
        )
        return regions.stats_of(
            regions.cached("-".join(["null", *samples]), graph, samples, 1500), samples
        )

    split = {"model": "split-mig", "starts": 1}
    yield level("inside the range", pool("split"), split | {"fix": {"N0": 2000}}, split)
    yield level("m = 0", constant({"m": 0}, {"A": 10, "B": 10}), split | {"fix": {"m": 0}}, split)
    steady = constant({}, {"A": 10})
    yield level("snm within two-epoch", steady, {"model": "snm"}, {"model": "two-epoch"})
    sizes = [
        len(regions.fit_exactly(regions.draw(steady, 50, rng), model="epochs").parameters)
        for _ in range(100)
    ]
    yield Check("epochs: a constant size gets one epoch", np.mean(np.equal(sizes, 1)), 0.85, 1)


def run():
    yield from tests()
    yield from more_statistics()
    yield from imported_means()
    yield from awkward_data()
