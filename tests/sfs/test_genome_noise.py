"""The noise that a genome's blocks show, against the scatter among msprime's genomes."""

import numpy as np
import pytest

from coalscope import sfs
from coalscope.sfs.fitting.blocks import Blocks, Extent
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.simulation import shared_events
from verification import sfs_genome

SHORT = sfs_genome.CASES[1]  # one chromosome, whose genealogies each span several blocks


def blocks_of(windows):
    classes = Classes.of(sfs.Spectrum.of(windows.sum(axis=0), SHORT.genomes))
    return Blocks.of(windows, classes, Extent(np.ones(len(windows)), len(windows))), classes


def noise_of(windows):
    """Draws of the error in the share of singletons, and in the log of the number of sites."""
    blocks, classes = blocks_of(windows)
    return blocks.noise(classes, 400, np.random.default_rng(1))[:, [0, -1]] / [windows.sum(), 1]


def test_independent_blocks_give_the_binomial_noise():
    means = np.tile(100 / np.arange(1, SHORT.genomes), (200, 1))
    windows, share = np.random.default_rng(1).poisson(means) * 1.0, means[0, 0] / means[0].sum()
    expected = np.sqrt(share * (1 - share) / means.sum())
    assert noise_of(windows)[:, 0].std() == pytest.approx(expected, rel=0.2)


def test_linkage_that_spans_many_blocks_is_measured_in_full():
    genomes = [sfs_genome.genome(SHORT, seed) for seed in range(1, 101)]
    found = np.array([(x[:, 0].sum() / x.sum(), np.log(x.sum())) for x in genomes])
    reaches = np.array([np.quantile(abs(noise_of(x)), 0.95, axis=0) for x in genomes])
    assert ((abs(found - found.mean(axis=0)) < reaches).mean(axis=0) >= 0.9).all()
    assert (np.median(reaches, axis=0) < 1.4 * 1.96 * found.std(axis=0)).all()


def test_a_weighted_fit_reports_the_multinomial_log_likelihood():
    case = SHORT._replace(model="beta", truth=sfs.Kingman(), trees=6000)
    windows = sfs_genome.genome(case, 1)
    found = sfs_genome.fitted(case, windows, 1, intervals="none")
    values = {name: x.estimate for name, x in found.parameters.items()}
    lengths = sfs.expected(sfs.Beta(alpha=values["alpha"]), sample_size=case.genomes)
    lengths += values["misorientation"] * (lengths[::-1] - lengths)
    assert found.likelihood == "weighted"
    assert found.log_likelihood == pytest.approx(windows.sum(0) @ np.log(lengths / lengths.sum()))


def test_many_small_families_move_all_loci_as_simulated_genealogies_show():
    model, rng = sfs.PoissonDirichlet(concentration=30), np.random.default_rng(1)
    lengths = sfs.simulate(model, sample_size=6, loci=30, replicates=1500, seed=1, jobs=1)[..., 0]
    shared = lengths.mean(axis=1).var() - lengths.var(axis=1, ddof=1).mean() / 30
    histories = shared_events.draw(model, 1500, rng)
    ratios = shared_events.spectrum_ratios(model, histories, 6, 1500, rng)
    assert ratios[:, 0].std() == pytest.approx(shared**0.5 / lengths.mean(), rel=0.12)
