"""Under the true model, how often is `fit_p_value` under 0.05? The genealogies are msprime's."""

import math

import numpy as np

from coalscope import sfs
from verification import Check
from verification.sfs_coverage import on
from verification.sfs_genealogies import described, spectra

BOTTLENECK = sfs.ThreeEpoch(time=0.08, middle_size=0.05, middle_drift=1.2, ancient_size=2)
SEVERE = sfs.ThreeEpoch(time=0.03, middle_size=0.005, middle_drift=1.8, ancient_size=0.4)
MILD = sfs.ThreeEpoch(time=0.25, middle_size=0.15, middle_drift=0.5, ancient_size=4)
CASES = [  # model, its truth, whether growth is fitted, genomes, sites, loci, misorientation, fits
    ("kingman", sfs.Kingman(), False, 24, 150, 1, None, 400),
    ("kingman", sfs.Kingman(), True, 50, 400, 1, 0.02, 400),
    ("kingman", sfs.Kingman(growth=8), True, 70, 200, 1, 0.04, 400),
    ("beta", sfs.Beta(alpha=1.35), False, 80, 600, 1, 0.04, 400),
    ("beta", sfs.Beta(alpha=1.7), False, 36, 120, 1, None, 400),
    ("beta", sfs.Beta(alpha=1.6, growth=12), True, 50, 400, 1, 0.01, 400),
    ("xi-beta", sfs.XiBeta(alpha=1.45), False, 44, 300, 1, None, 400),
    ("two-epoch", sfs.TwoEpoch(time=0.1, ancient_size=0.2), False, 50, 300, 1, 0.01, 400),
    ("three-epoch", BOTTLENECK, False, 36, 300, 1, 0.01, 200),
    ("three-epoch", BOTTLENECK, False, 30, 900, 3, 0.03, 200),
    ("kingman", sfs.Kingman(), True, 24, 1500, 12, 0.02, 400),
    ("kingman", sfs.Kingman(growth=4), True, 16, 8000, 60, None, 300),
    ("two-epoch", sfs.TwoEpoch(time=0.3, ancient_size=4), False, 24, 3000, 15, 0.04, 400),
    ("three-epoch", BOTTLENECK, False, 24, 3000, 15, None, 200),
    # The bottlenecks that the test tries were chosen with those above in view, but not these.
    ("three-epoch", SEVERE, False, 42, 1500, 5, None, 200),
    ("three-epoch", MILD, False, 20, 2500, 10, 0.02, 200),
]


def run():
    for seed, (name, truth, growth, n, sites, loci, error, count) in enumerate(CASES, 101):
        data = spectra(truth, n, sites, loci, error, count, seed)
        options = {"model": name, "growth": growth, "loci": loci, "intervals": "none", "jobs": 1}
        fits = [sfs.fit(x, seed=i, **options) for i, x in enumerate(data)]
        share = np.mean([x.fit_p_value < 0.05 for x in fits])
        below, above = (2 * math.sqrt(x * (1 - x) / len(fits)) for x in (0.03, 0.08))
        label = f"{fits[0].label}, {described(truth)}, n = {n}, {on(loci)}"
        yield Check(
            f"{label}{', folded' * fits[0].folded} ({len(fits)} fits)",
            share,
            0.03 - below,
            0.08 + above,
        )
