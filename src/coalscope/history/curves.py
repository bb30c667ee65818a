"""A size through time with its band, and the changes that the band leaves in no doubt."""

import itertools as it
from typing import NamedTuple

import msgspec
import numpy as np

from coalscope.core.errors import check_range
from coalscope.inference.results import Interval

WIDE = 10  # the ratio of a band's ends, beyond which the data say little
_CLEAR = 1.15  # the least ratio between the bands at two times, for a change to be told


class Size(NamedTuple):
    estimate: float
    lower: float
    upper: float

    @property
    def interval(self) -> Interval:
        return Interval(self.lower, self.upper)


class Change(NamedTuple):
    """A change forward in time. Four fifths of it, in the logarithm, lie between the two times."""

    before: Size
    after: Size
    began: float  # generations ago
    ended: float


class Curve(msgspec.Struct, frozen=True, kw_only=True):
    """Effective sizes in diploids, with a 95% interval at each time. Times rise.

    Attributes:
        generations: Before the sample, whose parents are generation 1.
        size: The estimate at each time.
        lower: The lower end of the band.
        upper: Its upper end.

    Examples:
        >>> (crash,) = api.load("history.json").history.changes()
        >>> crash.after.upper < crash.before.lower
        True
    """

    generations: list[float]
    size: list[float]
    lower: list[float]
    upper: list[float]

    def at(self, generations: float) -> Size:
        """The size at any time, interpolated in the logarithms. It is constant past the ends."""
        check_range("the generations ago", generations, 0, np.inf)
        time = np.log(max(generations, self.generations[0]))
        times, columns = np.log(self.generations), np.log([self.size, self.lower, self.upper])
        return Size(*(float(np.exp(np.interp(time, times, x))) for x in columns))

    def best_known(self) -> float:
        """The time at which the band is narrowest."""
        return self.generations[np.divide(self.upper, self.lower).argmin()]

    def changes(self) -> list[Change]:
        """The rises and falls between times whose bands lie well apart, the latest first."""
        found, times = [], self.generations
        for late, early in it.pairwise(self._turns()):
            logs = np.log(self.size[late : early + 1])
            done = (logs - logs[0]) / (logs[-1] - logs[0])
            began = int(np.argmax(done >= 0.9))
            ended = int(np.flatnonzero(done[:began] <= 0.1)[-1])
            sizes = self.at(times[early]), self.at(times[late])
            found.append(Change(*sizes, times[late + began], times[late + ended]))
        return found

    def _turns(self) -> list[int]:
        """The points that are most surely troughs and peaks, in turn."""
        lower, upper = self.lower, self.upper
        turns, peak, trough, rising = list[int](), 0, 0, None
        for i in range(len(lower)):
            peak = i if lower[i] > lower[peak] else peak
            trough = i if upper[i] < upper[trough] else trough
            if rising is not True and lower[i] > _CLEAR * upper[trough]:
                turns, peak, rising = [*turns, trough], i, True
            elif rising is not False and upper[i] * _CLEAR < lower[peak]:
                turns, trough, rising = [*turns, peak], i, False
        return turns and [*turns, peak if rising else trough]
