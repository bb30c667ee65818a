"""The noise in a spectrum, measured along a recombining genome.

Counts in neighbouring blocks are correlated, and recent common ancestors make that correlation fall
only as one over the distance. So the noise is read from the slowest cosine waves along the blocks,
and where it still rises toward them, it is extrapolated to the length of a chromosome.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.pairs.blocks import residuals, waves_of

FEWEST = 16  # blocks, in effect
_MOST_RISE = 12  # of the power toward the slow waves; more shows only a few genealogies
_FEWEST_WAVES = 8  # from which the noise is measured
_LEAST_FREEDOM = 4  # with fewer, Student's tails are too heavy to simulate
_FEW_SITES = 5  # in a group, whose noise is then taken as Poisson's

# Draws for intervals are Student's, which allows for the error of the noise's own measurement.
# That error averages out over the many classes in a test of fit, so its draws are normal. Those for
# weights come from the fast waves: weights that followed the slow waves' chance pattern would make
# the noise look too small.
Purpose = Literal["intervals", "test of fit", "weights"]


class Extent(NamedTuple):
    """How the genome lies over the blocks."""

    bases: FloatArray  # in each block
    chromosome: float  # the length, in blocks, of the chromosome that holds a typical base


@dataclass(frozen=True, eq=False)
class Blocks:
    counts: FloatArray  # [block, class], of the blocks that have sites
    bases: FloatArray  # [block], in any unit
    slow: int  # the number of waves that measure the noise
    beyond: float  # how far it is extrapolated, in units of its rise from the fast waves to those
    purpose: Purpose = "intervals"

    @classmethod
    def of(cls, by_block: FloatArray, classes: Classes, extent: Extent) -> Self | None:
        """None if the blocks are too few, or share too much of their genealogy."""
        kept = np.flatnonzero(classes.add_up(by_block).any(axis=1))
        counts, size = by_block[kept], len(kept)
        if _effective(counts) < FEWEST or are_linked(counts, classes):
            return None
        slow, fast = _slow_and_fast(counts, classes)
        power = np.r_[slow, fast]
        bases, chromosome = extent.bases[kept], extent.chromosome
        error = power.std() * math.sqrt(1 / len(slow) + 1 / len(fast))
        if slow.mean() - fast.mean() < 1.5 * error:
            return cls(counts, bases, size // 2, 0.0)
        # Where neighbouring blocks share most of their noise, the rise is still steepening.
        while slow.mean() > 2 * fast.mean() and len(slow) >= 4 * _FEWEST_WAVES:
            slow, fast = np.split(slow, [len(slow) // 4])
        # Power rises as minus the log of a wave's number, and the whole of one chromosome in the
        # place of the blocks has the power of wave 1/4.
        logs = np.log(np.arange(1, size))
        near, far = logs[: len(slow)].mean(), logs[len(slow) : 4 * len(slow)].mean()
        beyond = max(near - math.log(size / chromosome / 4), 0) / (far - near)
        return cls(counts, bases, len(slow), beyond)

    def noise(self, classes: Classes, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws [replicate, column] of the error in each group's sites, and last in the log of
        their total.
        """
        counts = classes.add_up(self.counts)
        excess = counts.sum(axis=1) / counts.sum() - self.bases / self.bases.sum()
        waves = waves_of(np.c_[residuals(counts), excess])[: 4 * self.slow]
        if self.purpose == "weights":
            slow, fast = np.split(_power(waves[:, :-1], counts), [self.slow])
            rise = (1 + self.beyond) * max(slow.mean() / max(fast.mean(), 1e-300) - 1, 0)
            root = _root(waves[self.slow :]) * math.sqrt(1 + rise)
            return rng.standard_normal((count, len(root))) @ root
        # Recent ancestors change the number of sites, and the rarest classes. So only the total
        # and two sums over the rare classes are extrapolated, with whatever follows them.
        rare = waves[:, :-1] @ classes.firsts[:, None] ** [-1.0, -2.0]
        recent = _uncorrelated(np.c_[waves[:, -1], rare], self.slow)
        effects = recent.T @ waves
        powers, freedom = self._extrapolated(*np.split(recent**2, [self.slow]))
        root = _root((waves - recent @ effects)[: self.slow])
        first, others = (rng.standard_normal((count, len(x))) for x in (powers, root))
        if self.purpose == "intervals":
            share = _effective(self.counts) / len(self.counts)
            first *= _student(max(freedom * share, _LEAST_FREEDOM), (count, 1), rng)
            others *= _student(max(self.slow * share, FEWEST / 2), others.shape, rng)
        return first * np.sqrt(powers) @ effects + others @ root

    def _extrapolated(self, slow: FloatArray, fast: FloatArray) -> tuple[FloatArray, float]:
        """From powers [wave, sum]: each sum's variance, and Satterthwaite's degrees of freedom."""
        near, far = slow.mean(axis=0), fast.mean(axis=0)
        powers = near + self.beyond * np.maximum(near - far, 0)
        error = ((1 + self.beyond) * near.sum()) ** 2 / len(slow)
        error += (self.beyond * far.sum()) ** 2 / len(fast)
        return powers, powers.sum() ** 2 / max(error, 1e-300)

    def around(
        self, means: FloatArray, noise: FloatArray, classes: Classes, rng: np.random.Generator
    ) -> FloatArray:
        """Counts [replicate, group]. Noise rises as the root of the mean, and is log-normal."""
        total = classes.add_up(self.counts.sum(axis=0))
        logs = noise / np.sqrt(np.maximum(total, _FEW_SITES) * np.maximum(means, _FEW_SITES))
        is_sparse = np.minimum(total, means) < _FEW_SITES
        counts = means * np.exp(logs - (logs**2).mean(axis=0) / 2)
        return np.where(is_sparse, rng.poisson(means * is_sparse), counts)


def are_linked(by_block: FloatArray, classes: Classes) -> bool:
    """Whether blocks that are enough to show it share too much of their genealogy to be units."""
    counts = by_block[classes.add_up(by_block).any(axis=1)]
    if _effective(counts) < FEWEST:
        return False
    slow, fast = _slow_and_fast(counts, classes)
    return bool(slow.mean() > _MOST_RISE * fast.mean()) or _share_one_tree(counts, classes)


def _slow_and_fast(counts: FloatArray, classes: Classes) -> list[FloatArray]:
    """The powers of the slowest quarter of the waves, and of the rest."""
    groups = classes.add_up(counts)
    power = _power(waves_of(residuals(groups)), groups)
    return np.split(power, [max(len(counts) // 4, _FEWEST_WAVES)])


def _power(waves: FloatArray, counts: FloatArray) -> FloatArray:
    """Of each wave, over all the groups, in units of their Poisson noise."""
    return (waves**2 / (counts.sum(axis=0) + 1)).sum(axis=1)


def _root(waves: FloatArray) -> FloatArray:
    """A square root of the waves' covariance."""
    return np.linalg.qr(waves).R / math.sqrt(len(waves))


def _student(freedom: float, shape: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
    """Factors that make normal draws Student's."""
    return np.sqrt(freedom / rng.chisquare(freedom, shape))


def _uncorrelated(sums: FloatArray, slow: int) -> FloatArray:
    """Orthonormal columns that span these [wave, sum], and are orthogonal in the slow waves too."""
    from scipy.linalg import orth

    columns = orth(sums / (np.linalg.norm(sums, axis=0) + 1e-300), rcond=1e-8)
    return columns @ np.linalg.eigh(columns[:slow].T @ columns[:slow])[1]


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
