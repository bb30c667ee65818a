"""The best history under a random walk in log size: a start, and a guide to what the data show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.history.fitting.linear import Linear, Local, wandering
from coalscope.history.signal import EDGES, Signal

SMALLEST, START, LARGEST = np.log([2, 3000, 1e9])
_FREELY, _GENTLY = 0.6, 0.3  # deviations of the walk over an e-fold of time
_LEVEL = 10.0  # the deviation of the log size
VISIBLE = 1.5  # the squared standard errors by which an e-fold change must show
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class State:
    """A history, with each signal there."""

    logs: FloatArray  # [cell], of the sizes
    signals: Sequence[Local]

    def moved(self, logs: FloatArray, values: Sequence[FloatArray]) -> "State":
        logs = np.clip(logs, SMALLEST, LARGEST)
        found = [
            Local.at(x.signal, logs, x.clipped(new), x.inflation)
            for x, new in zip(self.signals, values)
        ]
        return State(logs, found)

    def step(self) -> tuple[FloatArray, list[FloatArray], list[FloatArray]]:
        """The Gauss-Newton step, the nuisance values after it, and those held at a bound."""
        held = [np.full(len(x.values), np.nan) for x in self.signals]
        root, to_mean = _root(_FREELY), self.logs.mean() - self.logs
        while True:
            joint = Linear.stacked([*map(Local.linear, self.signals, held)])
            change = to_mean + joint.gain(root) @ (joint.residuals - joint.slopes @ to_mean)
            best = [x.best(change, own) for x, own in zip(self.signals, held)]
            inside = [*map(Local.clipped, self.signals, best)]
            if all(map(np.array_equal, best, inside)):
                return change, best, held
            held = [np.where(a == b, own, b) for a, b, own in zip(best, inside, held)]

    @cached_property
    def held(self) -> list[FloatArray]:
        """The nuisance values that would leave their bounds stay on them, and the rest are NaN."""
        return self.step()[2]

    @cached_property
    def linears(self) -> list[Linear]:
        return [*map(Local.linear, self.signals, self.held)]


def _root(walk: float) -> FloatArray:
    return np.column_stack([np.full(len(EDGES), _LEVEL), walk * wandering()])


def best(signals: Sequence[Signal]) -> State:
    """Fit from the best constant size. A signal that then fits poorly has its noise scaled up."""
    logs = np.full(len(EDGES), START)
    centres = [np.array([p.centre for p in x.nuisance]) for x in signals]
    state = State(logs, [Local.at(x, logs, values) for x, values in zip(signals, centres)])
    state = _climbed(_constant(state))
    scaled = [
        replace(x, inflation=max(x.misfit(x) / len(x.signal.observed), 1)) for x in state.signals
    ]
    is_poor = max(x.inflation for x in scaled) > 2
    state = replace(state, signals=scaled)
    return _climbed(state) if is_poor else state


def _constant(state: State) -> State:
    for _ in range(_MOST_STEPS // 3):
        joint = Linear.stacked([x.linear() for x in state.signals])
        change = joint.gain(_root(0)[:, :1]) @ joint.residuals
        if abs(change[0]) < 0.3:
            break
        state = state.moved(state.logs + change.clip(-1.2, 1.2), [x.values for x in state.signals])
    return state


def _climbed(state: State) -> State:
    strides = _FREELY * wandering().max(axis=0)

    def misfit(other: State) -> float:
        roughness = float(np.sum((np.diff(other.logs) / strides) ** 2))
        return roughness + sum(map(Local.misfit, state.signals, other.signals))

    reach = 1.0
    for _ in range(_MOST_STEPS):
        change, values, _ = state.step()
        share = min(1.0, reach / max(np.abs(change).max(), 1e-9))
        between = [x.values + share * (new - x.values) for x, new in zip(state.signals, values)]
        tried = state.moved(state.logs + share * change, between)
        gain = misfit(state) - misfit(tried)
        state, reach = (tried, min(1.5 * reach, 2)) if gain > 0 else (state, reach * share / 3)
        if abs(gain) < share or reach < 0.01:
            break
    return state


def with_loss_of_ld(state: State, signals: Sequence[Signal]) -> State:
    """Tell the `signals`, as they were given, of the most wrong calls that one of them shows."""
    most = max(state.signals, key=lambda x: x.signal.ld_lost(x.values))
    share = max(most.signal.ld_lost(most.values), 0)
    if error := most.deviation(most.signal.ld_lost, _root(_GENTLY)):
        share *= share**2 / (share**2 + error**2)  # noise can only add some, so that is shrunk
        error = min(share, error)
    told = [replace(x, signal=y.losing(share, error)) for x, y in zip(state.signals, signals)]
    return State(state.logs, told)


def visibility(linear: Linear) -> FloatArray:
    """[cell]: the squared z-score of a lasting e-fold change there, amid gentle changes."""
    older = np.cumsum(linear.slopes[:, ::-1], axis=1)[:, ::-1]
    seen = linear.slopes @ _root(_GENTLY)
    return (older * np.linalg.solve(seen @ seen.T + np.eye(len(seen)), older)).sum(axis=0)


def numbers_known(linear: Linear) -> float:
    """The effective number of parameters that the data determine, amid gentle changes."""
    return float(np.trace(linear.slopes @ linear.gain(_root(_GENTLY))))


def informative_cells(linear: Linear, least: float = VISIBLE) -> tuple[int, int] | None:
    """The first and last cells at which a lasting change would show."""
    cells = np.flatnonzero(visibility(linear) >= least)
    return (int(cells[0]), int(cells[-1])) if len(cells) else None


def widening(linears: Sequence[Linear]) -> FloatArray:
    """By how much each cell's band must widen, however the signals' noise is correlated.

    Each signal adds noise of some deviation to a linear estimate. At worst, those add up.
    """
    joint, root = Linear.stacked(linears), _root(_GENTLY)
    gain = joint.gain(root)
    variance = ((root - gain @ (joint.slopes @ root)) ** 2).sum(axis=1) + (gain**2).sum(axis=1)
    firsts = np.cumsum([0, *(len(x.residuals) for x in linears[:-1])])
    own = np.add.reduceat(gain**2, firsts, axis=1)
    return np.sqrt(1 + (np.sqrt(own).sum(axis=1) ** 2 - own.sum(axis=1)) / variance)
