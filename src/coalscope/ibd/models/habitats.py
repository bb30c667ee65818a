"""Habitats, and the gain from their edges.

Edges turn lineages back, so two lineages meet more often than they would without any. The gain is
that ratio, for a pair of samples whose lineages have each spread by some variance along an axis.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray

# For the habitats that are solved by their modes.
REACHES = 5  # whatever is farther than this from every sample has no effect
ROUNDING = 1e-9  # smaller chances are lost in the rounding of the eigenvectors
LEAST_GAIN = 1e-4


@dataclass(frozen=True, kw_only=True, eq=False)
class Habitat(ABC):
    km: FloatArray  # [sample, axis]; a line has one axis

    @property
    def dimensions(self) -> int:
        return self.km.shape[1]

    @property
    def has_edges(self) -> bool:
        """Whether there is any gain."""
        return True

    @property
    @abstractmethod
    def width_km(self) -> float:
        """The habitat's width where it is narrowest."""

    @property
    @abstractmethod
    def inland_km(self) -> FloatArray:
        """Each sample's distance from the nearest edge."""

    @property
    def parts(self) -> IntArray:
        """The island, or the separate river, that each sample is on."""
        return np.zeros(len(self.km), int)

    def near_samples(self, reach_km: float) -> Self:
        """The part that matters, where sharing falls by a factor of e over `reach_km`."""
        return self

    @abstractmethod
    def gains(self, ends: IntArray, variances: FloatArray) -> FloatArray:
        """[variance, pair], for the pairs of samples in `ends`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Drawn(Habitat):
    """A habitat of any shape, which is solved by its modes."""

    shape: Any  # shapely's

    def near_samples(self, reach_km: float) -> Self:
        import shapely

        hull = shapely.multipoints(self.km).convex_hull
        return replace(self, shape=self.shape & hull.buffer(REACHES * reach_km))


@dataclass(frozen=True, kw_only=True, eq=False)
class Box(Habitat):
    """A rectangle, or a stretch of a line. Any of its edges may be at infinity."""

    edges: FloatArray  # [axis, (low, high)]

    @classmethod
    def endless(cls, km: FloatArray) -> "Box":
        return cls(km=km, edges=np.tile([-np.inf, np.inf], (km.shape[1], 1)))

    @property
    def has_edges(self) -> bool:
        return bool(np.isfinite(self.edges).any())

    @property
    def width_km(self) -> float:
        return float(np.diff(self.edges).min())

    @property
    def inland_km(self) -> FloatArray:
        return np.abs(self.km[:, :, None] - self.edges).min(axis=(1, 2))

    def gains(self, ends: IntArray, variances: FloatArray) -> FloatArray:
        found = np.ones((len(variances), len(ends)))
        for positions, (low, high) in zip(self.km.T, self.edges.tolist()):
            a, b = positions.take(ends.T)
            if (period := 2 * (high - low)) < math.inf:  # the pair itself, and with one mirrored
                mirrored = period / 2 - np.abs(a + b - low - high)
                found *= _round([np.abs(a - b), mirrored], period, variances)
            elif math.isfinite(edge := low if math.isfinite(low) else high):
                found *= 1 + _fading((a - edge) * (b - edge), variances)
        return found


@dataclass(frozen=True, kw_only=True, eq=False)
class Loop(Habitat):
    """A closed line, such as the shore of a lake."""

    length_km: float

    @property
    def width_km(self) -> float:
        return self.length_km

    @property
    def inland_km(self) -> FloatArray:
        return np.full(len(self.km), np.inf)

    def gains(self, ends: IntArray, variances: FloatArray) -> FloatArray:
        apart = np.abs(np.subtract(*self.km[ends.T, 0]))
        return _round([np.minimum(apart, self.length_km - apart)], self.length_km, variances)


def _fading(squares: FloatArray, variances: FloatArray) -> FloatArray:
    """Single precision is ample here, and several times as fast."""
    logs = np.outer((-1 / variances).astype(np.float32), squares.astype(np.float32))
    return np.exp(np.maximum(logs, -40, out=logs), out=logs)  # underflow is slow


def _round(offsets: list[FloatArray], period: float, variances: FloatArray) -> FloatArray:
    from coalscope.ibd.models import _images

    return _images.round_circle(np.array(offsets), float(period), 1.0 * variances).T


class Tabled(NamedTuple):
    """Logarithms of gains [..., variance], at variances that are evenly spaced in the logarithm."""

    variances: FloatArray
    logs: FloatArray

    def at(self, variances: FloatArray) -> FloatArray:
        """By a cubic through the four nearest, and by a straight line beyond the table."""
        return self.logs @ self._weights(variances)[0]

    def slopes_at(self, variances: FloatArray) -> FloatArray:
        """In the logarithm of the variance."""
        return self.logs @ self._weights(variances)[1]

    def summed(self, variances: FloatArray, weights: FloatArray) -> FloatArray:
        """The sums [table, set] of `at` [table, row, variance], under each set of `weights`."""
        by_entry = weights @ self._weights(variances)[0].T
        return np.tensordot(self.logs, by_entry, ((1, 2), (1, 2)))

    def _weights(self, variances: FloatArray) -> tuple[FloatArray, FloatArray]:
        step = math.log(self.variances[1] / self.variances[0])
        places = np.log(variances / self.variances[0]) / step
        return _cubic_weights(places.tobytes(), len(self.variances), step)

    def rows(self, chosen: IntArray | slice) -> "Tabled":
        return Tabled(self.variances, self.logs[..., chosen, :])


_FROM_POWERS = np.linalg.inv(np.vander(np.arange(4.0), increasing=True))


@lru_cache(maxsize=4)  # a step of a fit asks for the values, and then for the slopes
def _cubic_weights(key: bytes, count: int, step: float) -> tuple[FloatArray, FloatArray]:
    """The weights [entry, place] of a table's entries in its values, and in their slopes."""
    places = np.frombuffer(key)
    within = np.minimum(np.maximum(places, 0), count - 1)
    first = np.minimum(np.maximum(within.astype(int) - 1, 0), count - 4)
    powers, beyond = (within - first)[:, None] ** np.arange(4), (places - within)[:, None]
    slopes = powers[:, :3] * [1, 2, 3] @ _FROM_POWERS[1:]
    slopes = np.where(beyond == 0, slopes, np.where(beyond < 0, [-1, 1, 0, 0], [0, 0, -1, 1]))
    found, own = np.zeros((2, count, len(places))), np.arange(len(places))[:, None]
    found[:, first[:, None] + np.arange(4), own] = powers @ _FROM_POWERS + beyond * slopes, slopes
    return found[0], found[1] / step
