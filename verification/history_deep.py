"""`history` from 100 to 100,000 generations ago, on stdpopsim's models of one population, with each
species' own rates. It needs stdpopsim. The data are unphased calls of 25 diploids on 10 chromosomes
of at most 10 Mb, and the mutation rate is given. The error is the root mean square of
log(estimate / truth) at 61 times, evenly spaced in their logarithm; past a curve's ends, its last
values count. Coverage counts all the points of each curve.
"""

import numpy as np

from coalscope import history
from verification import Check, catalogue_genomes, curves

SEED, TIMES = 1, np.geomspace(100, 100_000, 61)


def scored(name):
    case = catalogue_genomes.case(name)
    rates = {"mutation_rate": case.mutation_rate, "callable_length": case.bases}
    found = history.fit(catalogue_genomes.stats(case, SEED), **rates)
    return curves.score(found, case.sizes, TIMES)


def run():
    scores = {name: scored(name) for name in catalogue_genomes.MODELS}
    for name, own in scores.items():  # a factor of 2 is an error of 0.69
        yield Check(f"{name}: error (points covered {own.covered:.2f})", own.error, 0, np.log(2))
    yield from curves.bands([*scores.values()])
    conflicts = np.mean([x.has_conflict for x in scores.values()])
    yield Check("share with a false conflict between signals", conflicts, 0, 0.1)
