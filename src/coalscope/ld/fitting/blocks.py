"""Ratios of sums over blocks of the genome, and the noise that the blocks show."""

from dataclasses import dataclass

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.inference.uncertainty import TooFewUnits

FEWEST_BLOCKS = 10
MOST_BLOCKS = 200  # more are pooled with their neighbours


@dataclass(frozen=True)
class Blocks:
    """Each entry is a ratio of sums over blocks."""

    numerators: FloatArray  # [block, entry]
    denominators: FloatArray

    def __len__(self) -> int:
        return len(self.numerators)

    @property
    def stretches(self) -> int:
        return stretches(len(self))

    def runs(self, count: int) -> BoolArray:
        """The blocks [run, block] in so many runs, or each in its own if they are fewer."""
        count = min(count, len(self))
        return np.arange(len(self)) * count // len(self) == np.arange(count)[:, None]

    def residuals(self, predicted: FloatArray) -> FloatArray:
        """What each block adds to the means less `predicted`, [block, entry]."""
        return (self.numerators - predicted * self.denominators) / self.denominators.sum(axis=0)

    def means(self, times: FloatArray) -> FloatArray:
        """The ratios [..., entry], with each block counted times[..., block]."""
        return (times @ self.numerators) / (times @ self.denominators)

    def influences(self, times: FloatArray, group: slice = slice(None)) -> FloatArray:
        """What each block adds to the error of the ratios [..., block, entry]: the delta method."""
        top, bottom = self.numerators[:, group], self.denominators[:, group]
        total = (times @ bottom)[..., None, :]
        errors = (top - (times @ top)[..., None, :] / total * bottom) / total
        return np.sqrt(times)[..., None] * errors

    def errors(self) -> FloatArray:
        """The influences [block, entry], with each block counted once."""
        return self.influences(np.ones(len(self)))

    def covariance(self, times: FloatArray, group: slice) -> FloatArray:
        """Of the ratios [..., entry, entry], with each block counted times[..., block]."""
        errors = self.influences(times, group)
        return shrunk(np.swapaxes(errors, -1, -2) @ errors, len(self))

    def weighted(self, times: FloatArray, group: slice, columns: FloatArray) -> FloatArray:
        """The inverse of each row's `covariance`, times columns[entry, column]."""
        n, p = len(self), len(columns)
        if p <= n:
            return np.linalg.solve(self.covariance(times, group), columns)
        # It is a diagonal plus a matrix of rank n, so Woodbury's identity needs a smaller system.
        errors = self.influences(times, group)
        scales = np.sqrt(np.einsum("ubp,ubp->up", errors, errors))[:, :, None]
        errors, columns = errors.swapaxes(1, 2) / scales, columns / scales
        among = errors.swapaxes(1, 2) @ errors + p / n * np.eye(n)
        explained = errors @ np.linalg.solve(among, errors.swapaxes(1, 2) @ columns)
        return (columns - explained) / scales * ((n + p) / p)


def shrunk(covariance: FloatArray, n: float, power: int = 1) -> FloatArray:
    """The covariance of p entries from n blocks, with correlations shrunk by n / (n + p).

    That is the posterior mean under an inverse-Wishart prior of no correlation which counts for p
    blocks, the fewest that could show a covariance of full rank. A higher `power` shrinks less:
    the share that is lost is (p / (n + p))^power.
    """
    p = covariance.shape[-1]
    whole = (n + p) ** power
    return covariance * ((whole - p**power * (1 - np.eye(p))) / whole)


def stretches(blocks: int) -> int:
    """How many runs of blocks to take as independent, since neighbours share genealogies.

    Runs of n^(1/3) blocks balance that dependence against the noise of having few runs (Hall,
    Horowitz & Jing 1995).
    """
    return max(round(float(blocks ** (2 / 3))), FEWEST_BLOCKS)


def pooled(sums: FloatArray, sizes: FloatArray, what: str) -> FloatArray:
    """Neighbouring blocks joined into units of about equal size."""
    count = min(round(sizes.sum() ** 2 / (sizes @ sizes)), MOST_BLOCKS)
    units = np.floor((np.cumsum(sizes) - sizes / 2) / sizes.sum() * count)
    firsts = np.unique(units, return_index=True)[1]
    if len(firsts) < FEWEST_BLOCKS:
        raise TooFewUnits(
            f"the data fill {len(firsts)} {what}, and a fit needs at least {FEWEST_BLOCKS} "
            "to measure their noise.",
            "Use more of the genome, or end --bins at a shorter distance.",
        )
    return np.add.reduceat(sums, firsts)
