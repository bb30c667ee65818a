"""How often is `fit_p_value` under 0.05? The data come from the pedigree simulator, on designs
that played no part in shaping the test. The true model should give 3 to 8%. The fits are the
default ones, but the transect's are told that it crosses a plane.
"""

import numpy as np

from coalscope import ibd
from verification import Check, coverage, ibd_designs


def rejected(design, data, model):
    fits = (ibd.fit(stats, model=model, habitat=design.habitat, jobs=1) for stats in data)
    return [fit.fit_p_value < 0.05 for fit in fits]


def run(replicates=300, of_wrong_models=20):
    for title, design in ibd_designs.DESIGNS.items():
        even = (ibd_designs.simulated(design, None, 1000 + i) for i in range(replicates))
        yield coverage(f"{title}, the true model", rejected(design, even, "power"), 0.03, 0.08)
        seeds = range(1, 1 + of_wrong_models)
        growing = (ibd_designs.simulated(design, None, seed, beta=1) for seed in seeds)
        share = np.mean(rejected(design, growing, "constant"))
        yield Check(f"{title}, a constant density fitted to beta = 1", share, 0.8, 1)
        uneven = (ibd_designs.two_densities(design, seed) for seed in seeds)
        share = np.mean(rejected(design, uneven, "power"))
        yield Check(f"{title}, twice the density in the east", share, 0.5, 1)
