"""Made-up outcomes of the quality check, at any size."""

import numpy as np

from coalscope.genotypes.quality.findings import AlongGenome, BySample, Overview, Screening
from coalscope.report.check import Check


def made_up(samples, populations, scaffolds, left_out):
    """The first of every few samples is odd, and is left out."""
    rng, names = np.random.default_rng(1), [f"sample_{i:05}" for i in range(samples)]
    groups = np.arange(samples) * populations // samples
    is_odd = np.isin(np.arange(samples), np.arange(left_out) * (samples // max(left_out, 1)))

    def around(level, odd):
        return (level * rng.lognormal(0, 0.1, len(odd)) * (1 + odd)).tolist()

    places = rng.normal(size=(2, populations))[:, groups] + rng.normal(0, 0.1, (2, samples))
    measures = (around(x, is_odd) for x in (0.2, 0.01, 0.05, 12))
    table = BySample(names, [f"population {i}" for i in groups], *places.tolist(), *measures)
    steps = np.arange(200)
    is_lost = steps % 67 == 66
    windows = AlongGenome(
        [f"scaffold_{i}" for i in steps * scaffolds // 200],
        *(x.tolist() for x in (steps * 10**5, steps * 10**5 + 99_999, np.full(200, 100))),
        *(around(x, is_lost) for x in (0.2, 0.3, 0.05, 12)),
        (1.0 * is_lost).tolist(),
    )
    overview, sites = Overview(table, windows, (0.1, 0.05)), {"in a collapsed paralog": 200}
    gone = {name: "too many singletons" for name, odd in zip(names, is_odd) if odd}
    found = Screening(
        samples_left_out=gone, sites_seen=20_000, sites_left_out=sites, overview=overview
    )
    return Check(
        data="made-up.vcf", screening=found, overview=overview, dropped=sites, calls_dropped={}
    )
