"""The noise in a spectrum, measured along a recombining genome.

Counts in neighbouring blocks are correlated, and recent common ancestors make that correlation fall
only as one over the distance. So the noise is read from the slowest cosine waves along the blocks,
and where it still rises toward them, it is extrapolated to the length of a chromosome.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.fitting.classes import Classes

FEWEST = 16  # blocks, in effect
_MOST_RISE = 12  # of the power toward the slow waves; more shows only a few genealogies
_FEWEST_WAVES = 8  # from which the noise is measured
_FEW_SITES = 5  # in a group, whose noise is then taken as Poisson's


class Extent(NamedTuple):
    """How the genome lies over the blocks."""

    bases: FloatArray  # in each block
    chromosome: float  # the length, in blocks, of the chromosome that holds a typical base


@dataclass(frozen=True, eq=False)
class Blocks:
    counts: FloatArray  # [block, class]
    kept: IntArray  # which of the given blocks these are: those with sites
    bases: FloatArray  # [block], in any unit
    slow: int  # the number of waves that measure the noise
    beyond: float  # how far it is extrapolated, in units of its rise from the fast waves to those
    # Weights that followed the slow waves' chance pattern would make their noise look too small.
    is_for_weights: bool = False

    @classmethod
    def of(cls, by_block: FloatArray, classes: Classes, extent: Extent) -> Self | None:
        """None if the blocks are too few, or share too much of their genealogy."""
        kept = np.flatnonzero(classes.add_up(by_block).any(axis=1))
        counts, size = by_block[kept], len(kept)
        if _effective(counts) < FEWEST or _share_one_tree(counts, classes):
            return None
        groups = classes.add_up(counts)
        power = (_waves(residuals(groups)) ** 2 / (groups.sum(axis=0) + 1)).sum(axis=1)
        slow, fast = np.split(power, [max(size // 4, _FEWEST_WAVES)])
        if slow.mean() > _MOST_RISE * fast.mean():
            return None
        bases, chromosome = extent.bases[kept], extent.chromosome
        error = power.std() * math.sqrt(1 / len(slow) + 1 / len(fast))
        if slow.mean() - fast.mean() < 1.5 * error:
            return cls(counts, kept, bases, size // 2, 0.0)
        # Where neighbouring blocks share most of their noise, the rise is still steepening.
        while slow.mean() > 2 * fast.mean() and len(slow) >= 4 * _FEWEST_WAVES:
            slow, fast = np.split(slow, [len(slow) // 4])
        # Power rises as minus the log of a wave's number, and the whole of one chromosome in the
        # place of the blocks has the power of wave 1/4.
        logs = np.log(np.arange(1, size))
        near, far = logs[: len(slow)].mean(), logs[len(slow) : 4 * len(slow)].mean()
        beyond = max(near - math.log(size / chromosome / 4), 0) / (far - near)
        return cls(counts, kept, bases, len(slow), beyond)

    def noise(self, errors: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws [replicate, column] of the sum of these errors [block, column].

        They are Student's, which allows for the error of the noise's own measurement.
        """
        waves = _waves(errors)
        scale = np.linalg.norm(waves[self.slow :], axis=0) + 1e-300
        slow, fast, _ = np.split(waves / scale, [self.slow, 4 * self.slow])
        of_slow, of_fast = (x.T @ x / len(x) for x in (slow, fast))
        covariance = of_fast if self.is_for_weights else of_slow
        if self.beyond:
            rises, axes = np.linalg.eigh(of_slow - of_fast)
            # Recent ancestors move the spectrum in one way. Other rises are mostly chance.
            rise = (self.beyond + self.is_for_weights) * max(rises[-1], 0)
            covariance = covariance + rise * np.outer(axes[:, -1], axes[:, -1])
        variances, axes = np.linalg.eigh(covariance)
        freedom = max(self.slow * _effective(self.counts) / len(self.counts), FEWEST / 2)
        draws = rng.standard_t(freedom, (count, len(scale))) * np.sqrt(np.maximum(variances, 0))
        return draws @ axes.T * scale

    def errors(self, classes: Classes) -> FloatArray:
        """[block, column]: of the sites in each group, and last of the log of their total."""
        counts = classes.add_up(self.counts)
        excess = counts.sum(axis=1) / counts.sum() - self.bases / self.bases.sum()
        return np.c_[residuals(counts), excess]

    def around(
        self, means: FloatArray, noise: FloatArray, classes: Classes, rng: np.random.Generator
    ) -> FloatArray:
        """Counts [replicate, group]. Noise rises as the root of the mean, and is log-normal."""
        total = classes.add_up(self.counts.sum(axis=0))
        logs = noise / np.sqrt(np.maximum(total, _FEW_SITES) * np.maximum(means, _FEW_SITES))
        is_sparse = np.minimum(total, means) < _FEW_SITES
        counts = means * np.exp(logs - (logs**2).mean(axis=0) / 2)
        return np.where(is_sparse, rng.poisson(means * is_sparse), counts)


def residuals(counts: FloatArray) -> FloatArray:
    """Each block's counts, less its share of the total."""
    return counts - np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()


def _waves(errors: FloatArray) -> FloatArray:
    """Were the blocks independent, each row would be distributed as their sum."""
    from scipy.fft import dct

    return dct(errors, axis=0, norm="ortho")[1:] * math.sqrt(len(errors))


def _effective(counts: FloatArray) -> float:
    """As many equal blocks as would measure the noise equally well."""
    sites = counts.sum(axis=1)
    return float(sites.sum() ** 2 / max(sites @ sites, 1e-300))


def _share_one_tree(counts: FloatArray, classes: Classes) -> bool:
    """Without recombination every block has the same branches, so they agree with each other.

    Their sum is then ragged from class to class, far beyond what they show of noise.
    """
    n, kept = classes.sample_size, classes.kept
    middle = kept[(kept >= n // 8) & (kept < (n - 1) // 2 + (0 if classes.folded else n // 4))]
    if len(middle) < 4:
        return False
    total = counts[:, middle].sum(axis=0) + 1
    noise = np.linalg.norm(np.diff(residuals(counts)[:, middle] / total, 2), axis=0)
    bends = np.abs(np.diff(np.log(total * (middle + 1)), 2))
    return bool(np.mean((bends > 0.3) & (bends > 3 * noise)) >= 0.25)
