"""The scale of all sizes and times, where no mutation rate holds it.

That scale changes nothing but LD. The linear form of the signals holds for only a short way in its
direction, so where LD says little, as within RAD loci, a chain would stay wherever it began. There
the chain draws the history's shape at one scale, and each draw is then weighed at every scale.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.history.fitting import smooth
from coalscope.history.fitting.changes import Tangent
from coalscope.history.fitting.linear import MIDDLES, Linear, Local, wandering
from coalscope.history.fitting.smooth import State
from coalscope.history.signal import Signal

_SOLVED = np.arange(-8, 9)  # logarithms of the factors at which the signals are computed
_SHIFTS = np.linspace(-8, 8, 81)  # and of those that are drawn
_REJECTED, _HOPELESS = 3.84, 40  # rises in chi-square
_MOST_KNOWN = 2  # numbers that the other signals may determine, for their weights to be even
_SLIGHTLY = 0.1  # the deviation of a random walk over an e-fold of time
_HELD = 1e-3  # the deviation of the prior that holds the scale


def scaled(logs: FloatArray, shift: float) -> FloatArray:
    """The histories [..., cell] whose sizes and times are all exp(shift) times as large."""
    if not shift:
        return logs
    times = np.log(MIDDLES)
    places = np.interp(times - shift, times, np.arange(len(times)))
    below, above = np.floor(places).astype(int), np.ceil(places).astype(int)
    return logs[..., below] + (logs[..., above] - logs[..., below]) * (places - below) + shift


def moved(state: State, shift: float) -> State:
    """The same fit at another scale."""
    values = [x.values - shift * _is_free(x.signal) for x in state.signals]
    return state.moved(scaled(state.logs, shift), values)


def split(state: State) -> tuple[State, list[Local]]:
    """The signals that have a free scale, and the rest."""
    free = [x for x in state.signals if _is_free(x.signal).any()]
    return State(state.logs, free), [x for x in state.signals if x not in free]


def is_open(state: State) -> bool:
    """Whether LD would allow a factor of e, and other signals show at most today's size."""
    free, others = split(state)
    if not free.signals or (others and smooth.numbers_known(_stacked(others)) > _MOST_KNOWN):
        return False
    return min(_deviance(moved(free, x)) for x in (-1, 1)) < _deviance(free) + _REJECTED


def held(state: State) -> State:
    """With each free scale held where it is."""

    def hold(local: Local) -> Local:
        nuisance = [
            p._replace(centre=x, deviation=_HELD) if is_free else p
            for p, x, is_free in zip(local.signal.nuisance, local.values, _is_free(local.signal))
        ]
        return replace(local, signal=replace(local.signal, nuisance=nuisance))

    return State(state.logs, [*map(hold, state.signals)])


def spread(state: State, draws: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, float]:
    """Draws under all the signals, from those at a `held` scale; and their median shift."""
    from coalscope.history.fitting._kernels import LEVEL

    free, others = split(state)
    level = np.median(draws) + _SHIFTS - smooth.START
    deviances = np.tile(_profile(free) + (level / LEVEL) ** 2, (len(draws), 1)).T
    if others:
        deviances += _of_draws(State(state.logs, others), draws)
    chances = np.exp((deviances.min() - deviances) / 2).cumsum()
    evenly = (np.arange(count := 4 * len(draws)) + rng.random()) / count
    steps, which = np.divmod(chances.searchsorted(evenly * chances[-1]), len(draws))
    found = [scaled(draws[which[steps == i]], shift) for i, shift in enumerate(_SHIFTS)]
    return np.vstack(found).clip(smooth.SMALLEST), float(np.median(_SHIFTS[steps]))


def _is_free(signal: Signal) -> BoolArray:
    return np.array([p.is_scale and p.deviation > 1 for p in signal.nuisance], bool)


def _stacked(signals: Sequence[Local]) -> Linear:
    return Linear.stacked([x.linear() for x in signals])


def _deviance(state: State, walk: float = _SLIGHTLY) -> float:
    """The shape may change slightly, since the cells of time cannot keep it exactly."""
    return sum(x.deviance(walk * wandering()) for x in state.signals)


def _of_draws(state: State, draws: FloatArray) -> FloatArray:
    """[shift, draw]: the deviance, from a linear form at each scale.

    A lone entry, which is LD between loci, is skewed as a count is, and far less noisy in a large
    population. So it has Wedderburn's quasi-likelihood.
    """
    states = [moved(state, x) for x in _SHIFTS]
    is_lone = len(_stacked(state.signals).residuals) == 1
    found = np.empty((len(_SHIFTS), len(draws)))
    for row, shift, own in zip(found, _SHIFTS, states):
        changes = Tangent(own.logs).linear_changes(scaled(draws, shift).clip(smooth.SMALLEST))
        if is_lone:
            values, by_size, *_ = own.signals[0].prediction
            row[:] = values + changes @ by_size[0]
        else:
            linear = _stacked(own.signals)
            row[:] = ((linear.residuals - changes @ linear.slopes.T) ** 2).sum(axis=1)
            row += _deviance(own, 0) - linear.residuals @ linear.residuals
    if not is_lone:
        return found
    table = sorted((x.prediction.values[0], x.variances()[0]) for y in states for x in y.signals)
    means = np.geomspace(table[0][0], table[-1][0], 1000)
    scores = (state.signals[0].signal.observed - means) / np.interp(means, *np.transpose(table))
    return np.interp(found, means, -2 * np.cumsum(scores * np.gradient(means)))


def _profile(state: State) -> FloatArray:
    """[shift]: the deviance. It is not followed past the point at which it is hopeless."""
    found = {0: _deviance(state)}
    for shifts in _SOLVED[_SOLVED > 0], _SOLVED[_SOLVED < 0][::-1]:
        for shift in shifts:
            found[shift] = _deviance(moved(state, shift))
            if found[shift] > found[0] + _HOPELESS:
                break
    solved, deviances = np.transpose(sorted(found.items()))
    return np.interp(_SHIFTS, solved, deviances, left=np.inf, right=np.inf)
