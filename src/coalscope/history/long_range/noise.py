"""The covariance of LD in the bins of distance.

For each pair of people, relatedness along a chromosome is a random process, and the bins are its
autocovariance. They vary as Bartlett's formula has it for a normal process, and further because
shared segments are few. Both parts are scaled to the differences among chromosomes. No such
difference shows the third part, which is that all chromosomes share one pedigree.
"""

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.history.long_range.sums import (
    DISTANCES,
    FINEST,
    NEAR,
    PRODUCTS,
    WEIGHT,
    WINDOWS,
    Sums,
)
from coalscope.history.signal import EDGES, WIDTHS

_LATTICE = 2**14  # finest windows in a Fourier transform: over twice the longest distance
_CLUSTERING = 8  # of shared segments among pairs of people; fitted to Wright-Fisher genomes
_SCALE_DEVIATION = 1.0  # of the logarithm of each part's scale, before the chromosomes are seen
_ALIKE = 4.0  # e-folds of distance, over which the errors from an uneven map stay alike
_OLDEST = 5000  # generations, beyond which no segment spans a bin


class LinkedNoise:
    """The covariance of the `used` bins, given the pedigree. Sums over `unit` are sigma_d2."""

    def __init__(self, sums: Sums, used: BoolArray, unit: float, unevenness: float) -> None:
        self._people, self._distances = sums.people, DISTANCES[used]
        products, weights = (sums.linked[:, used, k] for k in (PRODUCTS, WEIGHT))
        total = weights.sum(axis=0)
        means, shares = products.sum(axis=0) / total, weights / total
        lengths = (sums.lengths[:, None] - self._distances).clip(0).sum(axis=0)
        lengths = np.maximum(lengths, WINDOWS[used])
        pairs = sums.people * (sums.people - 3) / 2
        self._per_length = _outer((pairs * lengths) ** -0.5)
        self._group_loss = _outer(np.sqrt((sums.people - 3) / (sums.group_sizes()[used] - 3)))
        spectrum = _power_spectrum(sums, used, lengths, means) / unit
        self._bartlett = FINEST * self._per_length * _bartlett(spectrum, used)
        # Only the bins that several chromosomes share can show how chromosomes differ.
        self._counts = 1 / (shares**2).sum(axis=0)
        self._shown = self._counts > 1.9
        apart = abs(np.log(self._distances / self._distances[:, None]))
        self._of_map = np.exp(-apart / _ALIKE) * _outer(self._counts**-0.5) * unevenness / 2
        residuals = (products / total - means * shares)[:, self._shown] / unit
        residuals /= np.sqrt(1 - 1 / self._counts[self._shown])
        self._spread = residuals.T @ residuals

    def covariance(self, sizes: FloatArray, sigma_d2: FloatArray) -> FloatArray:
        # The population's own LD varies too, and more people do not average that away.
        own = _outer(np.sqrt(self._people * sigma_d2))
        normal = self._bartlett * (self._group_loss + own * (2 + own))
        of_map = _outer(sigma_d2) * self._of_map
        parts = np.array([normal, self._of_segments(sizes), of_map])
        return np.tensordot(self._scales(parts[:, self._shown][..., self._shown]), parts, 1)

    def _of_segments(self, sizes: FloatArray) -> FloatArray:
        """The covariance from shared segments, which are a Poisson process at each age."""
        old = EDGES.searchsorted(_OLDEST)
        t, steps = (EDGES[:old] + (WIDTHS[:old] + 1) / 2)[:, None], WIDTHS[:old] / (2 * sizes[:old])
        drift = steps.cumsum() - steps / 2
        merged = self._people * drift
        rates = steps * np.exp(-3 * drift) * merged * (_CLUSTERING + merged)
        d, bins = self._distances, np.arange(len(self._distances))
        unbroken, farther = np.exp(-2 * t * d), np.maximum.outer(bins, bins)
        both = (rates @ (unbroken / t))[farther] + (rates @ unbroken)[farther] * abs(d - d[:, None])
        return self._per_length * both / 4

    def _scales(self, parts: FloatArray) -> FloatArray:
        """The posterior mode under a Wishart likelihood, by Fisher scoring."""
        logs = np.zeros(len(parts))
        if not self._shown.any():
            return np.exp(logs)
        half = (np.median(self._counts[self._shown]) - 1) / 2
        for _ in range(50):
            scaled = np.exp(logs)[:, None, None] * parts
            inverse = np.linalg.inv(scaled.sum(axis=0))
            shares, excess = inverse @ scaled, inverse @ self._spread - np.eye(len(inverse))
            score = half * np.einsum("aij,ji->a", shares, excess) - logs / _SCALE_DEVIATION**2
            information = half * np.einsum("aij,bji->ab", shares, shares)
            step = np.linalg.solve(information + np.eye(len(logs)) / _SCALE_DEVIATION**2, score)
            logs += step / (1 + abs(step).max())
            if abs(step).max() < 1e-3:
                break
        return np.exp(logs)


def of_pedigree(sums: Sums, sizes: FloatArray) -> FloatArray:
    """[cell]: the relative variance of the rate of coalescence that the sample's pedigree has.

    It is that of a Poisson count of siblings among the sample's ancestors, whose effective number
    doubles in each generation until it reaches half the population.
    """
    pairs = sums.people * (sums.group_sizes()[-1] - 1)
    found, sample, population = np.zeros(len(sizes)), 1.0, 0.0
    for k, (size, width) in enumerate(zip(sizes.tolist(), WIDTHS.tolist())):
        shared = sample**2 / pairs + population * (2 * sample / sums.people + population)
        found[k] = size / 2 * shared / width
        sample *= (kept := 0.5**width)
        population = population * kept + 2 * (1 - kept) / size
    return found


def _outer(x: FloatArray) -> FloatArray:
    return np.outer(x, x)


def _power_spectrum(
    sums: Sums, used: BoolArray, lengths: FloatArray, means: FloatArray
) -> FloatArray:
    """The power spectrum of a pair's relatedness in the finest windows, less its mean."""
    total, sizes = sums.linked.sum(axis=0), sums.group_sizes() - 3
    density = (total[:, WEIGHT] / sizes)[used].sum() / (lengths * WINDOWS[used]).sum()
    lags, level = FINEST * np.arange(_LATTICE // 2 + 1), max(means[-NEAR:].min(), 0)
    covariance = np.interp(lags, DISTANCES[used], means - level, right=0)
    covariance *= (1 - lags / np.average(sums.lengths, weights=sums.lengths)).clip(0)
    covariance[:NEAR] = total[:NEAR, PRODUCTS] / (density * sizes[0] * FINEST * sums.lengths.sum())
    return np.fft.hfft(covariance)[: len(lags)]


def _bartlett(spectrum: FloatArray, used: BoolArray) -> FloatArray:
    """Bartlett's formula for windows that slide, plus what windows in fixed places add to it."""
    widths, frequencies = (WINDOWS[used] / FINEST).round(), np.arange(len(spectrum)) / _LATTICE
    each, which = np.unique(widths, return_inverse=True)
    filters = ((np.sinc(np.outer(each, frequencies)) / np.sinc(frequencies)) ** 2)[which]
    filters *= np.cos(2 * np.pi * np.outer(DISTANCES[used] / FINEST, frequencies))
    filters[:, [0, -1]] *= 0.5**0.5
    sliding, white = (4 / _LATTICE * (filters * x) @ filters.T for x in (spectrum**2, 1))
    # Under white noise two bins covary by the pairs they share: half of each level's last bin.
    is_next = np.diff(np.flatnonzero(used)) == 1
    overlap = np.diag((is_next & (np.diff(widths) > 0)) / (2 * widths[1:]), 1)
    fixed = np.diag(1 / widths) + overlap + overlap.T
    aliased = [spectrum[int(x / 4) : int(3 * x / 4) + 1].mean() for x in _LATTICE / widths]
    values, vectors = np.linalg.eigh(fixed - white)
    return sliding + (vectors * values.clip(0)) @ vectors.T * _outer(np.array(aliased))
