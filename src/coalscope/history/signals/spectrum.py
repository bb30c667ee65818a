"""A frequency spectrum, whose shape gives the history's, and whose total gives its scale."""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.genome.spectrum import Spectrum
from coalscope.history.signal import EDGES, Nuisance, Prediction, Signal
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.models import steps

NAME = "spectrum"
_WIDTH = 0.4  # of a group of classes, in the logit of frequency
_NEIGHBOURS = 0.35  # the correlation of the noise that linkage adds to two groups in a row
_FEWEST_BLOCKS = 10
_MISORIENTATION = Nuisance("misorientation", 0.01, 0.03, 0, 0.5)
_SINGLETONS = Nuisance("false singletons", 0, 0.03)  # their share; below 0, missed ones


def scale(mutations: float | None) -> Nuisance:
    """The logarithm of the mutations in a generation, over all of the callable genome."""
    centre, spread = (0, 20) if mutations is None else (np.log(mutations), 1e-3)
    return Nuisance("mutations in a generation", centre, spread, to_value=np.exp, is_scale=True)


def signal(
    spectrum: Spectrum, mutations: float | None, per_crossover: float | None, doubts: list[str]
) -> Signal:
    """`per_crossover` is the mutation rate over the recombination rate, if both are known."""
    classes, n = Classes.of(spectrum).pooled(width=_WIDTH), spectrum.sample_size
    counts = classes.add_up(spectrum.counts)
    if len(classes) < 2 or counts.sum() < 100:
        raise InputError("a history needs a spectrum of two classes and 100 sites, or more.")
    if (excess := _measured(spectrum, classes)) is None:
        excess = (per_crossover or 1) * _modelled(classes, counts)
    apart = np.abs(np.subtract.outer(*[np.arange(len(counts))] * 2))
    # Square roots of counts have noise that hardly depends on their means.
    covariance = (np.eye(len(counts)) + np.sqrt(np.outer(excess, excess)) * _NEIGHBOURS**apart) / 4

    def predict(sizes: FloatArray, values: FloatArray) -> Prediction:
        lengths, slopes = steps.spectrum(n, EDGES, sizes)
        own, (log_mutations, false, *wrong) = np.vstack([lengths, slopes.T]), values
        singletons = own * (np.arange(n - 1) == 0)
        swapped = (own + false * singletons)[:, ::-1] - own - false * singletons
        seen = own + false * singletons + sum(wrong) * swapped
        rows = np.vstack([seen, seen[0], singletons[0], swapped[: len(wrong)]])
        sites = np.exp(log_mutations) * classes.observe(rows)
        roots = np.sqrt(np.maximum(sites[0], 1e-9))
        by_size, by_nuisance = np.split(sites[1:] / (2 * roots), [len(EDGES)])
        return Prediction(roots, by_size.T, by_nuisance.T, covariance)

    return Signal(
        name=NAME,
        data=f"the {spectrum.describe()}",
        observed=np.sqrt(counts + 0.25 * (1 + excess)),
        predict=predict,
        x=classes.firsts.astype(float),
        labels=(f"{'minor' if spectrum.folded else 'derived'} alleles", "square root of sites"),
        nuisance=[
            scale(mutations and mutations * spectrum.callable_share),
            _SINGLETONS,
            *[_MISORIENTATION] * (not spectrum.folded),
        ],
        doubts=doubts,
    )


def _measured(spectrum: Spectrum, classes: Classes) -> FloatArray | None:
    """The variance that linkage adds to each group, over Poisson's, from blocks of the genome."""
    blocks = spectrum.by_locus if spectrum.by_block is None else spectrum.by_block
    if blocks is None or len(blocks) < _FEWEST_BLOCKS:
        return None
    counts = classes.add_up(blocks)
    shares = counts.sum(axis=0) / counts.sum()
    errors = counts - np.outer(counts.sum(axis=1), shares)
    ratios = (errors**2).sum(axis=0) / (counts.sum() * shares * (1 - shares) + 1)
    ratios *= len(blocks) / (len(blocks) - 1)
    return np.maximum((ratios + ratios.mean()) / 2 - 1, 0)


def _modelled(classes: Classes, counts: FloatArray) -> FloatArray:
    """The same for one mutation per crossover, as simulations show it.

    It is about 3 unless the population has shrunk, which leaves long branches on long haplotypes,
    and few rare alleles.
    """
    relative = counts / classes.observe(1 / np.arange(1, classes.sample_size))
    shrunk = np.median(relative) / max(relative[0], 1e-9)
    return np.full(len(counts), 3 * np.clip(shrunk, 1, 20) ** 1.5)
