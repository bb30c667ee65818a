"""Do intervals and the test of fit hold on histories that set none of the constants?

Built-in models are fitted from their default starts. Each data set is a random draw of regions from
a pool that msprime simulated; a region of 1 Mb is about four blocks. The draws share their pool's
own error, which can move one parameter's coverage by a point or two.
"""

import functools
import math

import numpy as np

from coalscope.demography import models
from verification import Check, coverages, regions

# name: the built-in model, its true values, the samples, and the pool's regions and their length
HISTORIES = {
    "decline": ("two-epoch", {"Na": 7000, "T": 600, "N": 2000}, {"A": 12}, 2000, 10**6),
    "crash": ("two-epoch", {"Na": 3000, "T": 80, "N": 150}, {"A": 20}, 1000, 5 * 10**6),
    "isolation": (
        "split-mig",
        {"Na": 4000, "T": 2500, "N0": 6000, "N1": 2000, "m": 2.5e-4},
        {"A": 15, "B": 6},
        2000,
        10**6,
    ),
    "exchange": (
        "island",
        {"N0": 3000, "N1": 1200, "m01": 3e-4, "m10": 1e-4},
        {"A": 5, "B": 20},
        2000,
        10**6,
    ),
    "islands": (
        "island",
        {"N0": 1000, "N1": 2500, "N2": 1500, "m": 2e-4},
        {"A": 6, "B": 7, "C": 9},
        1500,
        10**6,
    ),
}


@functools.cache
def pool(name):
    model, truth, samples, count, length = HISTORIES[name]
    graph, _ = models.build(model, None, truth, list(samples))
    return regions.stats_of(regions.cached(name, graph, samples, count, length=length), samples)


def draws(name, count, replicates):
    rng = np.random.default_rng([7, count])
    return (regions.draw(pool(name), count, rng) for _ in range(replicates))


def imported(stats):
    return regions.means(stats, np.random.default_rng(stats.sites.sum()))


def rejected(found):
    return np.mean([fit.fit_p_value < 0.05 for fit in found])


def under_the_truth(label, name, count, replicates, fit):
    """The band for the test of fit, 3 to 8%, widens by two Monte Carlo errors."""
    model, truth = HISTORIES[name][:2]
    found = [fit(stats, model=model, jobs=1) for stats in draws(name, count, replicates)]
    label = f"{label}{name}, {count} regions"
    yield from coverages(label, found, truth)
    below, above = (2 * math.sqrt(x * (1 - x) / replicates) for x in (0.03, 0.08))
    yield Check(f"{label}: fit rejected at 5%", rejected(found), max(0.03 - below, 0), 0.08 + above)


def own_stats():
    for name, counts, replicates in (
        ("decline", (8, 50), 400),
        ("crash", (5, 30), 400),
        ("isolation", (8, 50), 300),
        ("exchange", (15, 50), 200),
        ("islands", (8, 50), 150),
    ):
        for count in counts:
            yield from under_the_truth("", name, count, replicates, regions.fit_exactly)


def imported_means():
    def fit(stats, **options):
        return regions.fit_exactly(imported(stats), **options)

    for name, count, replicates in (
        ("decline", 30, 400),
        ("isolation", 30, 300),
        ("isolation", 100, 300),
        ("exchange", 50, 150),
        ("islands", 100, 100),
    ):
        yield from under_the_truth("imported means, ", name, count, replicates, fit)


def with_spectra():
    def both_imported(stats, **options):
        """No blocks show how the two parts' errors are correlated."""
        spectrum, seed = stats.spectrum.sum(axis=0), int(stats.sites.sum())
        return regions.fit_exactly(imported(stats), sfs_file=spectrum, seed=seed, **options)

    own = functools.partial(regions.fit_exactly, with_sfs=True)
    yield from under_the_truth("--with-sfs, ", "decline", 25, 300, own)
    yield from under_the_truth("--with-sfs, ", "isolation", 25, 200, own)
    yield from under_the_truth("imported means and --sfs-file, ", "decline", 50, 100, both_imported)


def wrong_models():
    for label, name, options in (
        ("a constant size", "decline", {"model": "snm"}),
        ("no migration", "isolation", {"model": "split-mig", "fix": {"m": 0}}),
        ("equal migration after a split", "exchange", {"model": "split-mig"}),
        ("twice the migration", "islands", {"model": "island", "fix": {"m": 4e-4}}),
    ):
        found = [
            regions.fit_exactly(x, **options, intervals="none", jobs=1) for x in draws(name, 50, 40)
        ]
        yield Check(f"{name}, 50 regions, as {label}: fit rejected at 5%", rejected(found), 0.8, 1)


def run():
    yield from own_stats()
    yield from imported_means()
    yield from with_spectra()
    yield from wrong_models()
