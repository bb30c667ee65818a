"""Spectra from msprime, for the studies of `sfs fit`."""

import msprime
import numpy as np

from coalscope import sfs

SIZE = 1e4


def ancestry(model, n, ages=None):
    """The arguments of `sim_ancestry`, and the generations in a time unit."""
    alpha, unit = getattr(model, "alpha", 2), sfs.generations_per_unit(model, SIZE)
    history = msprime.Demography()
    history.add_population(initial_size=SIZE, growth_rate=model.growth / unit / (alpha - 1))
    time, size = 0, 1
    for drift, earlier in model.epochs:
        time, size = time + drift * size * unit, earlier
        history.add_population_parameters_change(time, initial_size=size * SIZE)
    dates = (ages or {0: n}).items()
    return {
        "samples": [msprime.SampleSet(count, time=age * unit, ploidy=1) for age, count in dates],
        "demography": history,
        "ploidy": 2 if isinstance(model, sfs.XiBeta) else 1,
        "model": msprime.BetaCoalescent(alpha=alpha) if alpha < 2 else None,
    }, unit


def branch_lengths(model, n, count, seed, ages=None):
    """[genealogy, class], in coalescent time units."""
    options, unit = ancestry(model, n, ages)
    trees = msprime.sim_ancestry(**options, num_replicates=count, random_seed=seed)
    spectra = [x.allele_frequency_spectrum(mode="branch", polarised=True)[1:-1] for x in trees]
    return np.array(spectra) / unit


def spectra(model, n, sites, loci, error, count, seed, ages=None):
    """With `sites` in expectation. They are folded if the share misoriented, `error`, is None."""
    lengths = branch_lengths(model, n, count * loci, seed, ages)
    lengths = lengths.reshape(count, loci, -1).mean(axis=1)
    lengths += (error or 0) * (lengths[:, ::-1] - lengths)
    expected = sites * lengths / sfs.expected(model, sample_size=n, ages=ages).sum()
    found = [sfs.Spectrum.of(x, n) for x in np.random.default_rng(seed).poisson(expected) if any(x)]
    return [x.fold() if error is None else x for x in found]


def finite_sites(model, n, bases, mutations_per_site, seed):
    """The counts at one locus whose bases have exponential rates, and mutate back and forth."""
    options, unit = ancestry(model, n)
    trees = msprime.sim_ancestry(**options, sequence_length=bases, random_seed=seed)
    mean = (mutations_per_site - 1) / (unit * sfs.expected_length(model, sample_size=n))
    rates = np.random.default_rng(seed).exponential(mean, bases)
    rate_map = msprime.RateMap(position=np.arange(bases + 1), rate=rates)
    two_alleles = msprime.BinaryMutationModel()
    trees = msprime.sim_mutations(trees, rate_map, model=two_alleles, random_seed=seed)
    return np.bincount(trees.genotype_matrix().sum(axis=1), minlength=n + 1)[1:-1]


def described(model):
    return ", ".join(f"{k} = {x:g}" for k, x in vars(model).items() if x) or "constant size"
