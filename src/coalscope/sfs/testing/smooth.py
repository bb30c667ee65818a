"""Kingman's coalescent with a smooth history of sizes: the null for a bare spectrum.

As a function of drift time the size is a sum of overlapping bumps, and the spectrum is linear in
their heights. So each fit is a few rounds of weighted least squares with no negative heights.
"""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Parameter, Space
from coalscope.inference.problem import Held, Peaks
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.models import coalescents, lambdas, moran
from coalscope.sfs.models.catalogue import MISORIENTATION, Family

NAME = "smooth"
_SPACING = 2.0  # the ratio of the drift times of neighbouring bumps
_STEPS = 3  # of constant size, from the top of one bump to the next
_OLDEST = 4.0  # the drift time of the last bump
_LEAST_HEIGHT = 1e-9  # as a share of them all


@dataclass(frozen=True, kw_only=True)
class _History(lambdas.Kingman):
    steps: tuple[tuple[float, float], ...]

    @property
    def epochs(self) -> list[tuple[float, float]]:
        return list(self.steps)


@cache
def _bumps(n: int) -> tuple[FloatArray, FloatArray]:
    """The drift times at which steps begin, and each bump's size [bump, step]."""
    count = int(np.log(_OLDEST * n * n) / np.log(_SPACING)) + 1  # from before the first merger
    places = np.arange((count - 1) * _STEPS + 1) / _STEPS
    starts = _OLDEST * _SPACING ** (places - places[-1])
    return np.r_[0, starts[1:]], (1 - np.abs(places - np.arange(count)[:, None])).clip(0)


def _history(n: int, **heights: float) -> _History:
    starts, bumps = _bumps(n)
    sizes = np.array([*heights.values()]).clip(_LEAST_HEIGHT) @ bumps
    return _History(steps=tuple(zip(np.diff(starts).tolist(), (sizes[1:] / sizes[0]).tolist())))


def family(classes: Classes, settings: Settings) -> Family:
    n = classes.sample_size
    coalescents.check_exact_size(lambdas.Kingman(), n, growing=True)
    height = partial(Parameter, start=0.5, lower=0, upper=1, log_offset=None)
    own = [height(name=f"height_{i}") for i in range(len(_bumps(n)[1]))]
    choices = (x.get(MISORIENTATION.name) for x in (settings.fix, settings.start, settings.bounds))
    error = MISORIENTATION.adjusted(*choices)  # type: ignore[arg-type]
    error = replace(error, start=0, fixed=True) if classes.folded else error
    return Family(NAME, partial(_history, n), Space([*own, replace(error, log_offset=None)]))


class Smooth:
    """Fits to many spectra. A point is the bumps' heights, and then any free misorientation."""

    def __init__(self, family: Family, classes: Classes) -> None:
        self.family, self._error = family, family.space.parameters[MISORIENTATION.name]
        (starts, bumps), n = _bumps(classes.sample_size), classes.sample_size
        rates, weights = moran.kingman_modes(n)
        beyond = np.exp(-np.minimum(np.outer(starts, rates), 300)) / rates
        lengths = (bumps @ -np.diff(beyond, axis=0, append=0) @ weights).clip(0)
        self._right = classes.observe(lengths)
        self._turn = classes.observe(lengths[:, ::-1]) - self._right

    def shares(self, points: FloatArray) -> FloatArray:
        heights = points[:, : len(self._right)].clip(_LEAST_HEIGHT)
        error = self._error.start if self._error.fixed else points[:, -1:]
        lengths = heights @ self._right + error * (heights @ self._turn) + 1e-300
        return lengths / lengths.sum(axis=1, keepdims=True)

    def peaks(self, data: FloatArray, held: Held | None = None, *, thorough: bool = False) -> Peaks:
        """As in `Multinomial.peaks`, a height is the log-likelihood less that of a perfect fit.

        The keywords make no difference here.
        """
        from scipy.special import rel_entr

        from coalscope.sfs.testing import _smooth

        p, points = self._error, np.empty((len(data), len(self._right) + 1))
        errors = np.array([p.start] * 3 if p.fixed else [p.start, p.lower, p.upper], float)
        _smooth.fit(self._right, self._turn, errors, np.ascontiguousarray(data, float), points)
        points[:, :-1] /= points[:, :-1].sum(axis=1, keepdims=True).clip(1e-300)
        points = points[:, :-1] if p.fixed else points
        means = self.shares(points) * data.sum(axis=1, keepdims=True)
        return Peaks(-rel_entr(data, means).sum(axis=1), points)
