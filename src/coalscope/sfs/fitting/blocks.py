"""The noise in a spectrum, measured between the blocks of a recombining genome."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.sfs.fitting.classes import Classes

FEWEST = 10  # blocks, in effect
_MOST_CORRELATION = 0.03  # between neighbours, which is half the share of variance that it hides
_FEW_SITES = 5  # in a group, whose noise is then taken as Poisson's


@dataclass(frozen=True, eq=False)
class Blocks:
    """Counts [block, class] in stretches of genome that are long enough to be independent."""

    counts: FloatArray

    @classmethod
    def of(cls, by_block: FloatArray, classes: Classes) -> Self | None:
        """Join neighbours while they are correlated. None if too few independent ones are left."""
        counts = joined(by_block, classes)
        found = cls(counts[classes.add_up(counts).any(axis=1)])
        return found if found.effective >= FEWEST and not found._share_one_tree(classes) else None

    @property
    def effective(self) -> float:
        """As many equal blocks as would measure the noise equally well."""
        return _effective(self.counts)

    def _share_one_tree(self, classes: Classes) -> bool:
        """Without recombination every block has the same branches, so they agree with each other.

        Their sum is then ragged from class to class, far beyond what they show of noise.
        """
        n, kept = classes.sample_size, classes.kept
        upper = kept[(kept >= n // 8) & (kept < (n - 1) // 2 + (0 if classes.folded else n // 4))]
        if len(upper) < 4:
            return False
        total = self.counts[:, upper].sum(axis=0) + 1
        shares = self.counts.sum(axis=1, keepdims=True) / self.counts.sum()
        errors = np.diff((self.counts[:, upper] - shares * (total - 1)) / total, 2)
        bends = np.abs(np.diff(np.log(total * (upper + 1)), 2))
        noise = np.sqrt((errors**2).sum(axis=0))
        return bool(np.mean((bends > 0.3) & (bends > 3 * noise)) >= 0.25)

    def multipliers(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Student's weights [replicate, block], which allow for the error of the noise itself."""
        freedom = self.effective - 1
        scale = np.sqrt(self.effective / rng.chisquare(freedom, (count, 1)))
        return scale * rng.standard_normal((count, len(self.counts)))

    def around(
        self, means: FloatArray, classes: Classes, weights: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Counts [replicate, group] with these means, and with the blocks' noise."""
        counts = classes.add_up(self.counts)
        total, residuals = counts.sum(axis=0), _residuals(counts)
        # A group's variance is taken to rise with its mean, and its noise to be log-normal.
        scale = 1 / np.sqrt(np.maximum(total, _FEW_SITES) * np.maximum(means, _FEW_SITES))
        logs = weights @ residuals * scale - (residuals**2).sum(axis=0) * scale**2 / 2
        is_sparse = np.minimum(total, means) < _FEW_SITES
        return np.where(is_sparse, rng.poisson(means * is_sparse), means * np.exp(logs))

    def excess(self, classes: Classes, weights: FloatArray) -> FloatArray:
        """The log of each replicate's number of sites, over its expectation.

        Blocks differ in length too, but mostly in runs; so each is compared with its neighbours.
        """
        from scipy.ndimage import median_filter

        sites = classes.add_up(self.counts).sum(axis=1)
        return weights @ (sites - median_filter(sites, 9, mode="wrap")) / sites.sum()


def joined(by_block: FloatArray, classes: Classes) -> FloatArray:
    """The blocks, added in runs of `run_length`."""
    return np.add.reduceat(by_block, np.arange(0, len(by_block), run_length(by_block, classes)))


def run_length(by_block: FloatArray, classes: Classes) -> int:
    """How many neighbours must be joined, for the runs to be nearly independent."""
    counts, run = classes.pooled(width=0.6).add_up(by_block), 1
    while _effective(counts) >= FEWEST and _are_correlated(counts):
        counts, run = np.add.reduceat(counts, np.arange(0, len(counts), 2)), 2 * run
    return run


def _effective(counts: FloatArray) -> float:
    sites = counts.sum(axis=1)
    return float(sites.sum() ** 2 / max(sites @ sites, 1e-300))


def _residuals(counts: FloatArray) -> FloatArray:
    """Each block's counts, less its share of the total."""
    return counts - np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()


def _are_correlated(counts: FloatArray) -> bool:
    """Whether neighbours stray together: by enough to matter, and by two standard errors."""
    residuals = _residuals(counts) / np.sqrt(counts.sum(axis=0) + 1)
    products = (residuals[1:] * residuals[:-1]).sum(axis=1)
    least = _MOST_CORRELATION * (residuals**2).sum(), 2 * np.linalg.norm(products)
    return bool(products.sum() > max(least))
