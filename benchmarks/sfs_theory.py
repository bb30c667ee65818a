"""Expected spectra beside PhaseGen, and genealogies beside msprime."""

from functools import partial

import msprime
import numpy as np
import phasegen

from benchmarks import Timing, once, warm
from coalscope import sfs
from coalscope.sfs import theory

BETA = sfs.Beta(alpha=1.5)


def by_phasegen(n):
    model = phasegen.BetaCoalescent(alpha=1.5, scale_time=False)
    return np.asarray(phasegen.Coalescent(n=n, model=model).sfs.mean.data)[1:-1]


def by_msprime(n, replicates):
    options = {"ploidy": 1, "population_size": 1, "num_replicates": replicates, "random_seed": 1}
    trees = msprime.sim_ancestry(n, model=msprime.BetaCoalescent(alpha=1.5), **options)
    return [tree.allele_frequency_spectrum(mode="branch", polarised=True) for tree in trees]


def growth_table():
    theory._resolvents.cache_clear()
    return theory.with_growth(BETA, 100, list(np.linspace(0, 1000, 110)))


def run(_):
    ours = partial(sfs.expected, BETA, sample_size=30)
    remark = f"spectra differ by {np.abs(by_phasegen(30) / ours() - 1).max():.0e}"
    theirs = warm(lambda: by_phasegen(30))
    yield Timing("Expected Beta spectrum, n = 30", warm(ours), "5,000x", "PhaseGen", theirs, remark)
    largest = once(lambda: sfs.expected(BETA, sample_size=10_000))[0]
    yield Timing("Expected Beta spectrum, n = 10,000", largest, "5 s")
    yield Timing("Beta spectra at 110 growth rates, n = 100", warm(growth_table), "5 ms")
    for n in (100, 500):
        ours = partial(sfs.simulate, BETA, sample_size=n, replicates=1000, seed=1)
        theirs = warm(partial(by_msprime, n, 1000))
        yield Timing(f"1,000 Beta genealogies, n = {n}", warm(ours), "100x", "msprime", theirs)
    counts = sfs.simulate(BETA, sample_size=100, sites=1000, seed=1)[0]
    calibrated = warm(lambda: sfs.fit(counts, model="beta", growth=True))
    yield Timing("Beta fit with growth and simulated intervals, n = 100", calibrated, "1 s")
