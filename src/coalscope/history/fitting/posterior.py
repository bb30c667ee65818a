"""The curve and its band, each signal's own, and the test of fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError
from coalscope.history.fitting import scale, smooth
from coalscope.history.fitting.changes import Draws, Sampler
from coalscope.history.fitting.linear import Linear
from coalscope.history.fitting.smooth import State
from coalscope.history.signal import EDGES, Signal

_CHAINS, _ROUNDS = 4, 3
_EARLY_DRAWS, _DRAWS, _OWN_DRAWS = 80, 600, 160
_BEYOND = 5  # cells past the informative ones, in which the size may still change
HUMP = 0.25  # the least log of a hump from admixture that counts
_POSSIBLE = 0.08  # its chance at one time, which is twice the prior's
_RECENT = 40  # generations: if the data are informative this recently, the curve starts today


class Band(NamedTuple):
    """Log sizes, in the `cells` for which the data are informative."""

    cells: slice
    middle: FloatArray
    lower: FloatArray
    upper: FloatArray

    @classmethod
    def of(
        cls,
        draws: FloatArray,
        cells: slice,
        widening: FloatArray | float = 1.0,
        mixed: FloatArray | float = 0.0,
    ) -> "Band":
        """The lower end is of one source's size, without the `mixed` part of each draw."""
        middle = np.median(draws, axis=0)  # a mean would smear a crash over its possible dates
        widened = middle + widening * (draws - middle)
        lower, upper = np.quantile(widened - mixed, 0.025, 0), np.quantile(widened, 0.975, 0)
        return cls(cells, middle[cells], lower[cells], upper[cells])


@dataclass(frozen=True, eq=False)
class Posterior:
    state: State  # at a history that fits as the draws do
    is_mixed: BoolArray  # [cell of the band]: whether the ancestors may have been in two sources
    band: Band
    p_values: list[float | None]  # of each signal's fit


def of(signals: Sequence[Signal], rng: np.random.Generator) -> Posterior:
    state = smooth.best(signals)
    if scale.is_open(state):
        return _at_every_scale(state, rng)
    state, linears, found, tests = _drawn(state, rng)
    shares = np.min([x.one_source(np.exp(state.logs)) for x in signals], axis=0)
    cells, widening = _shown(Linear.stacked(state.linears)), smooth.widening(linears)
    draws = found.logs
    if error := max(x.size_error for x in signals):
        draws = draws + rng.normal(0, error, (len(draws), 1))
    if shifts := next((x.shifts for x in signals if x.shifts), None):  # all have the same people
        draws = np.array([*map(scale.scaled, draws, shifts(len(draws), rng))])
    is_mixed = (found.mixed[:, cells] > HUMP).mean(axis=0) > _POSSIBLE
    band = Band.of(
        draws, cells, widening, np.maximum(is_mixed.any() * found.mixed, -np.log(shares))
    )
    return Posterior(state, is_mixed, band, tests)


def _drawn(
    state: State, rng: np.random.Generator
) -> tuple[State, list[Linear], Draws, list[float | None]]:
    """Draw histories near the smooth fit, and move the linear form to their mean, a few times.

    Gives the last state, and the last draws with the linear forms and the p-values that they had.
    """
    signals = [x.signal for x in state.signals]
    sampler = _sampler(Linear.stacked(state.linears), state.logs, _CHAINS, rng)
    for count in [_EARLY_DRAWS] * _ROUNDS + [_DRAWS]:
        state = smooth.with_loss_of_ld(state, signals)
        linears, skip = state.linears, count // 2 * (count < _DRAWS)
        found = sampler.draws(Linear.stacked(linears), state.logs, count, skip)
        change = found.changes.mean(axis=0)
        values = [x.best(change, held) for x, held in zip(state.signals, state.held)]
        state = state.moved(found.centre, values)
    tests = [_p_value(x, found.changes, own.inflation) for x, own in zip(linears, state.signals)]
    return state, linears, found, tests


def _at_every_scale(state: State, rng: np.random.Generator) -> Posterior:
    """The signals with a free scale give the shape. The others only weigh it, untested."""
    free, _ = scale.split(state)
    shaped, _, found, own_tests = _drawn(scale.held(free), rng)
    fitted = dict(zip(free.signals, shaped.signals))
    tests = dict(zip(free.signals, own_tests))
    values = [fitted.get(x, x).values for x in state.signals]
    draws, shift = scale.spread(state, found.logs, rng)
    joint = scale.moved(state.moved(np.median(found.logs, axis=0), values), shift)
    band = Band.of(draws, _shown(Linear.stacked(joint.linears)))
    return Posterior(
        joint, np.zeros(len(band.middle), bool), band, [*map(tests.get, state.signals)]
    )


def own_band(linear: Linear, logs: FloatArray, rng: np.random.Generator) -> Band | None:
    """The band from one signal alone, or None if it is not informative at any time."""
    if (cells := smooth.informative_cells(linear)) is None:
        return None
    draws = _sampler(linear, logs, 2, rng).draws(linear, logs, _OWN_DRAWS, _OWN_DRAWS // 4)
    return Band.of(draws.logs, slice(max(cells[0] - 2, 0), cells[1] + 1))


def _sampler(linear: Linear, logs: FloatArray, chains: int, rng: np.random.Generator) -> Sampler:
    last = (smooth.informative_cells(linear, 0.1) or (0, 0))[1]
    return Sampler.of(logs, min(last + 1 + _BEYOND, len(EDGES)), chains, rng)


def _shown(linear: Linear) -> slice:
    if np.linalg.norm(linear.slopes.sum(axis=1)) < 1e-3:
        raise InputError("these data say nothing of the population's size.", "Use more of them.")
    # Weak data get a curve, with a wide band, over the times at which they are most informative.
    least = np.clip(smooth.visibility(linear).max() / 3, 0.02, smooth.VISIBLE)
    first, last = smooth.informative_cells(linear, least) or (0, 0)
    return slice(0 if EDGES[first] <= _RECENT else first - 2, last + 1)


def _p_value(linear: Linear, changes: FloatArray, inflation: float) -> float | None:
    """The chi-square of the mean fit. The fitted values' variance counts the parameters."""
    from scipy.special import chdtrc

    fitted = changes @ linear.slopes.T
    left, freedom = linear.residuals - fitted.mean(axis=0), len(fitted.T) - fitted.var(axis=0).sum()
    return float(chdtrc(freedom, inflation * (left @ left))) if freedom >= 1 else None
