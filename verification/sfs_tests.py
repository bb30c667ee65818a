"""On a spectrum alone, how often does `sfs compare` reject a history of sizes?

The default null is a smooth history, so the sudden changes here are not among its members.
"""

import math

import numpy as np

from coalscope import sfs
from verification import Check
from verification.sfs_coverage import on

DATA_SETS = 40
HISTORIES = {
    "constant": sfs.Kingman(),
    "growing": sfs.Kingman(growth=30),
    "a tenfold step": sfs.TwoEpoch(time=0.01, ancient_size=0.1),
    "a decline": sfs.TwoEpoch(time=0.2, ancient_size=10),
    "a bottleneck": sfs.ThreeEpoch(time=0.05, middle_size=0.01, middle_drift=0.8, ancient_size=1),
}


def rejections(model, **design):
    data = sfs.simulate(model, misorientation=0.02, replicates=DATA_SETS, seed=1, **design)
    return [
        sfs.compare(x, seed=i, replicates=99, jobs=1).p_value <= 0.05 for i, x in enumerate(data)
    ]


def at_most_seven_percent(label, rejected):
    most = 0.07 + 2 * math.sqrt(0.07 * 0.93 / len(rejected))
    return Check(f"{label}: rejected ({len(rejected)} data sets)", np.mean(rejected), 0, most)


def run():
    for loci, genomes, sites in ((1, 50, 500), (23, 20, 2000), (1000, 20, 10**5)):
        design = {"sample_size": genomes, "loci": loci, "sites": sites}
        found = {name: rejections(model, **design) for name, model in HISTORIES.items()}
        worst = max(found, key=lambda name: sum(found[name]))
        yield at_most_seven_percent(f"{on(loci)}, all histories", np.ravel([*found.values()]))
        yield at_most_seven_percent(f"{on(loci)}, the worst ({worst})", found[worst])
    power = np.mean(rejections(sfs.Dirac(psi=0.4), sample_size=20, loci=1000, sites=10**5))
    yield Check("Dirac with psi = 0.4, 1000 loci: rejected", power, 0.8, 1)
