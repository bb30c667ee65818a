"""A fit that is told the form of the true history, to show how much a set of signals holds.

It knows how many steps and stretches of exponential change there are, and in what order. It
estimates only their times and sizes, and it starts at the truth.
"""

import numpy as np

from coalscope.history.fitting.changes import Tangent
from coalscope.history.fitting.linear import MIDDLES, SPANS, Linear, Local
from coalscope.history.signal import EDGES
from verification import curves, pedigrees

_CELLS = int(EDGES.searchsorted(20_000))  # the last of them stands for all that are older
_CHANGE = 1.5  # the prior deviation of a change in log size, as in `history`
_WALKERS, _MOVES = 60, 500


class Form:
    """Its parameters are the logarithms of the knots' distinct times, and then of their sizes."""

    def __init__(self, knots):
        times, sizes = np.transpose(knots)
        distinct, self._time = np.unique(np.append(0, times), return_inverse=True)
        is_new = np.diff(sizes, prepend=0) != 0
        self._size, self._count = is_new.cumsum() - 1, len(distinct) - 1
        self.truth = np.log([*distinct[1:], *sizes[is_new]])

    def logs(self, points):
        """[point, cell], of the sizes."""
        times = np.pad(np.exp(points[:, : self._count]), [(0, 0), (1, 0)])[:, self._time[1:], None]
        sizes = points[:, self._count + self._size, None]
        middles, spans = (times[:, 1:] + times[:, :-1]) / 2, np.diff(times, axis=1)
        shares = ((MIDDLES - middles) / np.maximum(spans, SPANS) + 0.5).clip(0, 1)
        return sizes[:, 0] + (np.diff(sizes, axis=1) * shares).sum(axis=1)

    def log_prior(self, points):
        times, sizes = np.split(points, [self._count], axis=1)
        is_ordered = (np.diff(times, prepend=0, append=np.log(1000)) > 0).all(axis=1)
        return np.where(is_ordered, -((np.diff(sizes) / _CHANGE) ** 2).sum(axis=1) / 2, -np.inf)


def error(signals, knots, times=curves.RECENT):
    """That of the posterior median, which is drawn by differential-evolution Metropolis steps."""
    form, rng = Form(knots), np.random.default_rng(1)
    true = form.logs(form.truth[None])[0]
    near = [Local.at(x, true, np.array([p.centre for p in x.nuisance])) for x in signals]
    linear, tangent = Linear.stacked([x.linear() for x in near]), Tangent(true[:_CELLS])
    rows = np.add.reduceat(linear.slopes, np.arange(_CELLS), axis=1) @ tangent.to_changes()
    target = linear.residuals + rows @ tangent.coordinates(tangent.logs)

    def log_posterior(points):
        left = target - tangent.coordinates(form.logs(points)[:, :_CELLS]) @ rows.T
        return form.log_prior(points) - (left**2).sum(axis=1) / 2

    points = form.truth + 0.02 * rng.normal(size=(_WALKERS, len(form.truth)))
    now, kept = log_posterior(points), []
    for _ in range(_MOVES):
        jumps = rng.permutation(points) - rng.permutation(points)
        tried = points + rng.choice([0.15, 0.6], (_WALKERS, 1)) * jumps
        taken = np.log(rng.random(_WALKERS)) < (new := log_posterior(tried)) - now
        points, now = np.where(taken[:, None], tried, points), np.where(taken, new, now)
        kept.append(points)
    median = np.median(form.logs(np.vstack(kept[_MOVES // 2 :: 10])), axis=0)
    found = np.exp(np.interp(np.log(times), np.log(MIDDLES + 0.5), median))
    return curves.error(found, pedigrees.sizes(knots, times))
