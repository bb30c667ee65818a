"""The noise that a genome's blocks show, against the scatter among msprime's genomes."""

import numpy as np
import pytest

from coalscope import sfs
from coalscope.sfs.fitting.blocks import Blocks, Extent
from coalscope.sfs.fitting.classes import Classes
from verification import sfs_genome

SHORT = sfs_genome.CASES[1]  # one chromosome, whose genealogies each span several blocks


def blocks_of(windows):
    classes = Classes.of(sfs.Spectrum.of(windows.sum(axis=0), SHORT.genomes))
    return Blocks.of(windows, classes, Extent(np.ones(len(windows)), len(windows))), classes


def singleton_noise(windows):
    """The standard deviation of the share of singletons."""
    blocks, classes = blocks_of(windows)
    draws = blocks.noise(blocks.errors(classes), 400, np.random.default_rng(1))
    return draws[:, 0].std() / windows.sum()


def test_independent_blocks_give_the_binomial_noise():
    means = np.tile(100 / np.arange(1, SHORT.genomes), (200, 1))
    windows, share = np.random.default_rng(1).poisson(means) * 1.0, means[0, 0] / means[0].sum()
    expected = np.sqrt(share * (1 - share) / means.sum())
    assert singleton_noise(windows) == pytest.approx(expected, rel=0.2)


def test_linkage_that_spans_many_blocks_is_measured_in_full():
    genomes = [sfs_genome.genome(SHORT, seed) for seed in range(1, 101)]
    scatter = np.std([x[:, 0].sum() / x.sum() for x in genomes])
    measured = np.sqrt(np.mean([singleton_noise(x) ** 2 for x in genomes]))
    assert measured == pytest.approx(scatter, rel=0.2)
