"""Spectra of simulated genealogies."""

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.errors import InputError, check_positive, check_range
from coalscope.sfs.models import Coalescent
from coalscope.sfs.theory import check_model, check_sample_size
from coalscope.spectrum import fold

MOST_ENTRIES = 200_000_000  # replicates x classes


def simulate(
    model: Coalescent,
    *,
    sample_size: int,
    replicates: int = 1,
    sites: int | None = None,
    theta: float | None = None,
    misorientation: float = 0.0,
    folded: bool = False,
    seed: int | np.random.Generator | None = None,
) -> FloatArray:
    """Branch lengths B[replicate, class] at one locus, or with `sites` or `theta`, counts of sites.

    `sites` fixes the number of mutations; `theta` drops them at rate theta / 2 along the branches.
    Each site has its ancestral and derived alleles swapped with chance `misorientation`.
    """
    from coalscope.sfs import _kernels

    check_model(model)
    check_sample_size(sample_size, growing=False)
    check_range("replicates", replicates, 1, MOST_ENTRIES // sample_size)
    check_range("misorientation", misorientation, 0, 1)
    if sites is not None and theta is not None:
        raise InputError("give either sites or theta, not both.")
    if isinstance(seed, int):
        check_range("seed", seed, 0, 2**63 - 1)
    rng, n = np.random.default_rng(seed), sample_size
    totals, cumulative = np.empty(n + 1), np.empty(n * (n - 1) // 2)
    _kernels.jump_table(model.merger_rates(n), totals, cumulative)
    lengths: FloatArray = np.zeros((replicates, n - 1))
    _kernels.genealogies(totals, cumulative, float(model.growth), rng, lengths)
    lengths = misoriented(lengths, misorientation) if misorientation else lengths
    lengths = fold(lengths) if folded else lengths
    if theta is not None:
        check_positive("theta", theta)
        check_range("theta", theta, 0, 1e12)
        return rng.poisson(theta / 2 * lengths)  # type: ignore[return-value]
    return lengths if sites is None else scatter_sites(lengths, sites, rng)


def misoriented(spectra: FloatArray, chance: float | FloatArray) -> FloatArray:
    return spectra + chance * (spectra[..., ::-1] - spectra)


def scatter_sites(lengths: FloatArray, sites: int, rng: np.random.Generator) -> FloatArray:
    """Counts of a fixed number of sites, placed at random along the branches."""
    check_range("sites", sites, 1, 1e15)
    shares = lengths / lengths.sum(axis=1, keepdims=True)
    return rng.multinomial(sites, shares)  # type: ignore[return-value]
