"""Does the quality check leave clean samples alone, whatever their history and number?"""

import numpy as np

from verification import Check
from verification import spoiled_samples as spoil
from verification.haplotype_pools import pool

RUNS = {8: 100, 20: 100, 100: 40, 1000: 10}  # by the number of people


def _pool(history, people, seed):
    """Of a thousand people, the check reads about as much as these short regions hold."""
    return pool(history, 150, 60, seed) if people <= 100 else pool(history, 1050, 128, seed, 40_000)


def _one(history, **options):
    return lambda rng, n, seed: spoil.draw(
        _pool(history, n, seed), rng, n, **{"regions": 40 if n <= 100 else 100} | options
    )


def _two(history):
    def draw(rng, n, seed):
        labels, from_b = ["A"] * (n // 2) + ["B"] * (n // 2), np.arange(n) >= n // 2
        regions = 40 if n <= 100 else 100
        return spoil.draw(
            _pool(history, n, seed), rng, n, from_b=from_b, labels=labels, regions=regions
        )

    return draw


def _admixed(rng, n, seed):
    """People differ in ancestry, as some generations after two populations met."""
    regions = 40 if n <= 100 else 100
    return spoil.draw(_pool("split", n, seed), rng, n, from_b=rng.beta(2, 6, n), regions=regions)


def _long(history, chromosomes, selfing=0.0, length=10_000_000):
    """Blocks of one chromosome are linked, and after a bottleneck strongly so."""
    return lambda rng, n, seed: spoil.draw(
        pool(history, 150, 6, seed, length), rng, n, regions=chromosomes, selfing=selfing
    )


def _poorly_called(rng, n, seed):
    sample = _two("split")(rng, n, seed)
    return [
        lambda: spoil.missing(sample, rng),
        lambda: spoil.errors(sample, rng, 0.002),
        lambda: spoil.shallow(sample, rng, rng.uniform(3, 20, n)),
        lambda: spoil.shallow(sample, rng, np.r_[30, [4] * (n - 1)], least=2),
        lambda: spoil.gq_filtered(sample, rng, rng.uniform(6, 20, n)),
    ][rng.integers(5)]()


CASES = {
    "growth": _one("growth"),
    "a severe bottleneck": _one("bottleneck"),
    "selfers": _one("decline", selfing=0.9),
    "two species": _two("species"),
    "two populations with migration": _two("split"),
    "an admixed population": _admixed,
    "missing calls, errors or uneven depth": _poorly_called,
}
SMALL_GENOMES = {
    "one region of 1 Mb": _one("decline", regions=1),
    "one chromosome of 10 Mb": _long("decline", 1),
    "inbred lines, two of them": _long("decline", 2, selfing=1.0),
    "sweepstakes, one chromosome of 3 Mb": _long("sweepstakes", 1, length=3_000_000),
    "sweepstakes, five of them": _long("sweepstakes", 5, length=3_000_000),
    "a severe bottleneck, one chromosome of 10 Mb": _long("bottleneck", 1),
    "a severe bottleneck, five of them": _long("bottleneck", 5),
}


def outcomes(draw, sizes, seed, runs=RUNS):
    rng = np.random.default_rng(seed)
    return {n: [draw(rng, n, seed).screened() for _ in range(runs[n])] for n in sizes}


def run(seed=7):
    everything = []
    for name, draw in (CASES | SMALL_GENOMES).items():
        by_size = outcomes(draw, list(RUNS) if name in CASES else list(RUNS)[:-1], seed)
        found = [x for own in by_size.values() for x in own]
        label = f"{name}, {min(by_size)} to {max(by_size):,} people ({len(found)} runs)"
        wrong = np.mean([bool(x.samples_left_out) for x in found])
        yield Check(f"{label}: a sample is left out", wrong, 0, 0.02)
        everything += [(n, x) for n, own in by_size.items() for x in own]
    for size in RUNS:
        found = [bool(x.samples_left_out) for n, x in everything if n == size]
        label = f"all cases, {size:,} people ({len(found)} runs): a sample is left out"
        yield Check(label, np.mean(found), 0, 0.02)
    for what, is_so in {
        "sites are left out": lambda x: bool(x.sites_left_out),
        "stopped for a fault": lambda x: bool(x.faults),
        "taken for a frequency filter": lambda x: bool(x.frequency_filter),
    }.items():
        label = f"all cases ({len(everything):,} runs): {what}"
        yield Check(label, np.mean([is_so(x) for _, x in everything]), 0, 0.01)
