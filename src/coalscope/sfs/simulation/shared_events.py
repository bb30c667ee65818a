"""The noise that no length of genome removes: every locus lived through the same large families.

Given the dates and sizes of those events, the mean over endless loci obeys the linear equations of
`models.moran`, with a jump at each event. So a whole genome costs about as much as a few loci.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.models import moran, xi
from coalscope.sfs.models.coalescents import Coalescent, Tractable
from coalscope.sfs.models.lambdas import Dirac
from coalscope.sfs.simulation import genealogies

_GENOMES = 64  # a larger sample's noise is interpolated by frequency
_EDGES = np.r_[0, 0.003 * 1.5 ** np.arange(15), np.arange(1.3, 5, 0.4)]  # of the steps, in drift
_LOGITS = np.arange(-15, 16) * 0.3  # of the sizes that stand for a continuous measure
_MOST_EVENTS = 3.0  # expected in a step; smaller and commoner ones act as drift
_MANY_FAMILIES = 30  # the concentration from which Poisson-Dirichlet events are all much alike
_LOCI = 50  # that stand for all, where the events are few and unlike each other


class Histories(NamedTuple):
    """The events of several populations, in steps that go back from today."""

    events: list[Tractable]  # for each size, the coalescent that has only those events
    masses: FloatArray  # [size]: each one's share of the rate at which a pair merges
    pair_chances: FloatArray  # [size]: the chance that one event merges a given pair
    is_drift: np.ndarray  # [step, size]
    counts: IntArray  # [step, size, population]
    paces: FloatArray  # [step, population]: time per unit of drift, which sets the mutations

    def evolve(self, generator: Callable[[Tractable], FloatArray], order: IntArray) -> FloatArray:
        """Today's expected counts [population, state] of a chain that mutation feeds.

        `generator` gives a coalescent's rates of change among the states, mutation included. A
        state's `order` is its number of mutations, and state 0 has none.
        """
        from scipy.linalg import expm

        whole = np.array([generator(events) for events in self.events])
        mutation = whole[0] * (order[:, None] < order)
        merging = whole - mutation
        jumps = np.eye(len(order)) + self.pair_chances[:, None, None] * merging
        mean = np.tensordot(self.masses, whole, 1)
        state = np.r_[1, np.linalg.solve(mean[1:, 1:].T, -mean[0, 1:])]
        state = state * self.paces[-1, :, None] ** order

        @functools.lru_cache(1)  # the oldest steps are all alike
        def halfway(span: float, *is_drift: bool) -> FloatArray:
            return expm((mutation + np.tensordot(self.masses * is_drift, merging, 1)) * span / 2)

        for step, span in reversed([*enumerate(np.diff(_EDGES).round(14))]):
            half = halfway(span, *self.is_drift[step].tolist())
            scale = (self.paces[step, :, None] ** np.arange(order.max() + 1))[:, order]
            state = (state / scale) @ half
            for size in np.flatnonzero(self.counts[step].any(axis=1))[:: 1 if step % 2 else -1]:
                for done in range(self.counts[step, size].max()):
                    hit = np.flatnonzero(self.counts[step, size] > done)
                    state[hit] = state[hit] @ jumps[size]
            state = state @ half * scale
        return state


def draw(model: Coalescent, count: int, rng: np.random.Generator) -> Histories | None:
    """Draw histories of events. None if the events vary too much to be put in a few kinds."""
    events: list[Tractable]
    measure, colours = genealogies.coloured(model)
    if measure is not None:
        sizes, masses = _coarse(*measure.measure(_GENOMES))
        events = [*map(Dirac if colours == 1 else xi.XiDirac, sizes.tolist())]
        chances = sizes**2 / colours
    elif isinstance(model, xi.PoissonDirichlet) and model.concentration >= _MANY_FAMILIES:
        events, masses = [model.without_growth()], np.ones(1)
        chances = masses / (1 + model.concentration)
    else:
        return None
    spans = np.diff(_EDGES)[:, None]
    expected = spans * masses / np.maximum(chances, 1e-12)
    is_drift = (expected[:, ::-1].cumsum(axis=1)[:, ::-1] > _MOST_EVENTS) | (chances == 0)
    counts = rng.poisson(np.where(is_drift, 0, expected)[..., None], (*expected.shape, count))
    # Chance in the number of small events makes the drift in a given time uneven.
    variances = np.maximum(is_drift @ (masses * chances)[:, None] / spans, 1e-12)
    paces = rng.gamma(1 / variances, variances, (len(spans), count))
    paces *= _mean_paces([model.growth])
    return Histories(events, masses, chances, is_drift, counts, paces)


def average(model: Tractable, growths: Sequence[float]) -> Histories:
    """One population for each rate of growth, in which all events act as their mean does."""
    steps, none = len(_EDGES) - 1, np.zeros((len(_EDGES) - 1, 1, len(growths)), int)
    is_drift = np.ones((steps, 1), bool)
    return Histories([model], np.ones(1), np.zeros(1), is_drift, none, _mean_paces(growths))


def _mean_paces(growths: Sequence[float]) -> FloatArray:
    """[step, rate of growth]."""
    rates = np.maximum(growths, 1e-12)
    return np.diff(np.log1p(np.outer(_EDGES, rates)), axis=0) / np.outer(np.diff(_EDGES), rates)


def _coarse(sizes: FloatArray, masses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A measure with many points is moved to fixed ones, whose generators are then kept."""
    if len(sizes) <= len(_LOGITS):
        return sizes, masses
    fixed = np.r_[0, 1 / (1 + np.exp(-_LOGITS))]
    nearest = np.digitize(sizes, 1 / (1 + np.exp(0.15 - _LOGITS)))
    return fixed, np.bincount(nearest, masses, len(fixed)).astype(float)


def spectrum_ratios(
    model: Coalescent, histories: Histories | None, n: int, count: int, rng: np.random.Generator
) -> FloatArray:
    """Each history's expected lengths [history, class], over their mean."""
    m = min(n, _GENOMES)
    if histories is None:
        lengths = genealogies.unlinked(model, np.arange(m - 1), count, _LOCI, rng).mean(axis=1)
    else:
        order = np.minimum(np.arange(m), 1)
        lengths = histories.evolve(lambda events: _single_sites(events, m), order)[:, 1:]
    ratios = np.maximum(lengths, 0) / np.maximum(lengths.mean(axis=0), 1e-300)
    if m == n:
        return ratios
    own, wanted = (np.log(np.arange(1, x) / np.arange(x - 1, 0, -1)) for x in (m, n))
    return ratios @ np.array([np.interp(wanted, own, row) for row in np.eye(m - 1)])


@functools.lru_cache(80)
def _single_sites(events: Tractable, n: int) -> FloatArray:
    """Among no mutation and the counts 1..n-1."""
    rates = np.zeros((n, n))
    rates[0, 1], rates[1:, 1:] = n, -moran.generator(events, n)
    return rates
