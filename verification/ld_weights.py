"""Does the covariance between bins shrink the estimates' errors at a genome's size?"""

import numpy as np

from verification import Check
from verification.ld_coverage import STUDIES, errors, fits


def run(regions=500, replicates=80):
    means = []
    for name, (_, _, truth, samples) in STUDIES.items():
        if len(samples) <= 2:  # with more, the default is within-bin weights
            between, within = (
                errors(fits(name, regions, replicates, covariance=x, intervals="none"), truth)
                for x in ("between-bins", "within-bins")
            )
            label = f"{name}, {regions} regions: error over that of within-bin weights"
            yield Check(f"{label}, worst parameter", (between / within).max(), 0, 1)
            means.append((between / within).mean())
    yield Check("all models: mean ratio of errors", np.mean(means), 0, 0.85)
