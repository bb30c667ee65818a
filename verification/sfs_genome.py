"""Do the intervals and the test of fit hold on a recombining genome? The genomes are msprime's."""

import math
from dataclasses import replace
from typing import NamedTuple

import msprime
import numpy as np

from coalscope import sfs
from verification import Check, coverage, covers
from verification.sfs_genealogies import SIZE, ancestry, described

WINDOWS = 200  # of 100 kb


class Case(NamedTuple):
    model: str
    truth: object
    genomes: int
    chromosomes: int  # one, where the genome must share its multiple mergers
    trees: int  # about as many changes of genealogy
    sites: int
    misorientation: float | None  # None: folded
    fits: int = 150


DIP = sfs.ThreeEpoch(time=0.06, middle_size=0.1, middle_drift=0.6, ancient_size=0.7)
HUMP = sfs.ThreeEpoch(time=0.02, middle_size=0.25, middle_drift=0.3, ancient_size=0.04)
CASES = [
    Case("kingman", sfs.Kingman(growth=5), 30, 4, 12_000, 30_000, None),
    Case("kingman", sfs.Kingman(growth=5), 30, 1, 1_500, 30_000, 0.03),  # linkage spans blocks
    Case("two-epoch", sfs.TwoEpoch(time=0.1, ancient_size=0.2), 30, 4, 12_000, 30_000, 0.03),
    Case("three-epoch", DIP, 40, 20, 60_000, 150_000, 0.02, 60),
    Case("three-epoch", HUMP, 60, 20, 60_000, 150_000, None, 60),
    Case("xi-beta", sfs.XiBeta(alpha=1.5), 30, 1, 5_000, 20_000, 0.03, 60),
    Case("xi-beta", sfs.XiBeta(alpha=1.8, growth=6), 30, 1, 6_000, 20_000, None, 60),
]


def chromosomes(case, seed):
    """Tree sequences, in generations."""
    model, n = case.truth, case.genomes
    options, unit = ancestry(model, n)
    length = sfs.expected_length(model, sample_size=n) * unit
    return msprime.sim_ancestry(
        **options,
        sequence_length=WINDOWS * 100_000 // case.chromosomes,
        recombination_rate=case.trees / length / (WINDOWS * 100_000),
        num_replicates=case.chromosomes,
        random_seed=seed,
    )


def genome(case, seed):
    """Sites [window, class]. The mutation rate varies among windows by a fifth."""
    model, n, rng = case.truth, case.genomes, np.random.default_rng(seed)
    edges = np.arange(WINDOWS // case.chromosomes + 1) * 100_000
    options = {"mode": "branch", "polarised": True, "windows": edges}
    lengths = np.vstack([x.allele_frequency_spectrum(**options) for x in chromosomes(case, seed)])
    lengths = lengths[:, 1:-1] / sfs.generations_per_unit(model, SIZE)
    lengths += (case.misorientation or 0) * (lengths[:, ::-1] - lengths)
    rates = rng.gamma(25, 1 / 25, (WINDOWS, 1)) * case.sites / WINDOWS
    return rng.poisson(rates * lengths / sfs.expected_length(model, sample_size=n)).astype(float)


def fitted(case, windows, seed, **options):
    n = case.genomes
    by_locus = windows.reshape(case.chromosomes, -1, n - 1).sum(axis=1)
    spectrum = replace(sfs.Spectrum.of(windows.sum(axis=0), n), by_block=windows, by_locus=by_locus)
    folded, growth = case.misorientation is None, case.truth.growth > 0
    options = {"model": case.model, "growth": growth, "folded": folded, "jobs": 1} | options
    return sfs.fit(spectrum, seed=seed, **options)


def checks(case, fits):
    label = f"{case.model}, {described(case.truth)}{', folded' * fits[0].folded}"
    label += f", {case.trees:,} trees"
    for name in fits[0].free:
        truth = getattr(case.truth, name, case.misorientation)
        yield coverage(f"{label}: {name}", [covers(x, name, truth) for x in fits], 0.92, 0.98)
    theta = sfs.watterson(case.truth, sample_size=case.genomes, sites=case.sites)
    found = [x.derived["theta"] for x in fits]
    yield coverage(f"{label}: theta", [x.lower <= theta <= x.upper for x in found], 0.92, 1)
    below, above = (2 * math.sqrt(x * (1 - x) / len(fits)) for x in (0.03, 0.08))
    share = np.mean([x.fit_p_value < 0.05 for x in fits])
    yield Check(f"{label}: fit_p_value under 0.05", share, 0.03 - below, 0.08 + above)


def run():
    for i, case in enumerate(CASES, 1):
        seeds = range(100_000 * i, 100_000 * i + case.fits)
        yield from checks(case, [fitted(case, genome(case, seed), seed) for seed in seeds])
