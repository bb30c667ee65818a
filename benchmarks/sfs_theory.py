"""Expected spectra beside PhaseGen, and genealogies beside msprime."""

from functools import partial

import msprime
import numpy as np
import phasegen

from benchmarks import Timing, once, warm
from coalscope import sfs
from coalscope.inference.engine import Settings
from coalscope.inference.optimise import climb
from coalscope.sfs.fitting import Data, interpolation
from coalscope.sfs.fitting.likelihood import FixedS
from coalscope.sfs.models import catalogue, moran
from verification.sfs_paper import powers_2_3

BETA, XI_BETA = sfs.Beta(alpha=1.5), sfs.XiBeta(alpha=1.5)


def by_phasegen(n):
    model = phasegen.BetaCoalescent(alpha=1.5, scale_time=False)
    return np.asarray(phasegen.Coalescent(n=n, model=model).sfs.mean.data)[1:-1]


def by_msprime(n, replicates):
    options = {"ploidy": 1, "population_size": 1, "num_replicates": replicates, "random_seed": 1}
    trees = msprime.sim_ancestry(n, model=msprime.BetaCoalescent(alpha=1.5), **options)
    return [tree.allele_frequency_spectrum(mode="branch", polarised=True) for tree in trees]


def growth_table():
    moran._resolvents.cache_clear()
    return moran.with_growth(BETA, 100, list(np.linspace(0, 1000, 110)))


def beside_peers():
    ours = partial(sfs.expected, BETA, sample_size=30)
    remark = f"spectra differ by {np.abs(by_phasegen(30) / ours() - 1).max():.0e}"
    theirs = warm(lambda: by_phasegen(30))
    yield Timing("Expected Beta spectrum, n = 30", warm(ours), "5,000x", "PhaseGen", theirs, remark)
    for n in (100, 500):
        ours = partial(sfs.simulate, BETA, sample_size=n, replicates=1000, seed=1, jobs=1)
        theirs = warm(partial(by_msprime, n, 1000))
        yield Timing(f"1,000 Beta genealogies, n = {n}", warm(ours), "100x", "msprime", theirs)


def refits(count=1000):
    """Why the batch climber is compiled: the engine's own optimiser, on the same data sets."""
    data = Data(sfs.simulate(BETA, sample_size=100, sites=1000, seed=1)[0])
    family = catalogue.family("beta", 100, Settings(), growth=False, folded=False)
    problem, space, rng = FixedS.of(family, data, 1), family.space, np.random.default_rng(1)
    values = space.values(space.start)
    tables, problems = (
        problem.simulate(values, count, rng),
        [*problem.resamples(values, count, rng)],
    )
    one_by_one = once(lambda: [climb(x, space, space.start) for x in problems])[0]
    seconds = warm(partial(problem.peaks, tables))
    return Timing("1,000 refits of beta, n = 100", seconds, "", "one at a time", one_by_one)


def run(_):
    yield from beside_peers()
    largest = once(lambda: sfs.expected(BETA, sample_size=10_000))[0]
    yield Timing("Expected Beta spectrum, n = 10,000", largest, "5 s")
    yield Timing("Beta spectra at 110 growth rates, n = 100", warm(growth_table), "5 ms")
    for n, goal in ((100, "16 ms"), (1278, "1 s")):
        seconds = warm(partial(sfs.expected, XI_BETA, sample_size=n))
        yield Timing(f"Expected four-fold Beta spectrum, n = {n:,}", seconds, goal)
    for model, n in ((BETA, 200), (XI_BETA, 26)):
        seconds = warm(partial(sfs.covariance, model, sample_size=n))
        yield Timing(f"Exact covariance, {type(model).__name__}, n = {n}", seconds, "")
    loci = partial(sfs.simulate, XI_BETA, sample_size=100, loci=23, seed=1, jobs=1)
    seconds = warm(partial(loci, replicates=1000, theta=10))
    yield Timing("1,000 four-fold data sets of 23 loci, n = 100, with mutations", seconds, "1 s")
    yield Timing("Birkner & Blath's Figure 2.3", once(partial(powers_2_3, jobs=1))[0], "40 s")

    yield refits()

    def afresh(function, *arguments, **options):
        """Without the expected spectra that the call before left behind."""
        interpolation._table.cache_clear()
        return function(*arguments, jobs=1, **options)

    one, several = sfs.simulate(BETA, sample_size=100, sites=1000, seed=1), loci(sites=2000)[0]
    for label, spectrum, model in (("one locus", one[0], "beta"), ("23 loci", several, "xi-beta")):
        seconds = warm(partial(afresh, sfs.fit, spectrum, model=model))
        yield Timing(f"`sfs.fit` of {model} with intervals, n = 100, {label}", seconds, "about 1 s")
        yield Timing(
            f"`sfs.compare`, n = 100, {label}", warm(partial(afresh, sfs.compare, spectrum)), ""
        )
