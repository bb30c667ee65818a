"""From the posterior to the fields of a result, with its doubts."""

import itertools as it
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from coalscope.core.text import rounded
from coalscope.history.curves import WIDE, Curve
from coalscope.history.figures import Shown
from coalscope.history.fitting import posterior
from coalscope.history.fitting.linear import MIDDLES, Local
from coalscope.history.fitting.posterior import Band
from coalscope.history.results import Evidence
from coalscope.history.signal import Signal
from coalscope.inference.goodness import POOR

_APART = 3.5  # standard errors between two signals' curves, at which they conflict


def of(signals: Sequence[Signal], seed: int) -> dict[str, Any]:
    """The fields of a `Result` that follow from the signals."""
    rng = np.random.default_rng(seed)
    found = posterior.of(signals, rng)
    fitted, tests = found.state.signals, found.p_values
    alone = _alone(found.state.logs, fitted, rng)
    known = [p for p in tests if p is not None]
    warnings = [doubt for x in fitted for doubt in (*x.signal.doubts, *x.signal.judge(x.values))]
    warnings += [
        f"No history fits the {x.signal.name} well (p = {p:.1g}). Migrants, selection, a wrong "
        "map or faulty calls can do that, and the band allows for them only in part."
        for x, p in zip(fitted, tests)
        if p is not None and len(known) * p < POOR
    ]
    if not any(x.one_source(np.exp(found.state.logs)).min() < 1 for x in signals):
        warnings += _possible_admixture(found)
    if np.min(found.band.upper - found.band.lower) > np.log(WIDE):
        warnings.append(f"The data say little: the band always spans over a factor of {WIDE}.")
    return {
        "history": _curve(found.band),
        # Bonferroni's bound holds however the signals depend on each other.
        "fit_p_value": min(len(known) * min(known), 1.0) if known else None,
        "alone": {name: _curve(x) for name, x in alone.items()},
        "signals": {x.signal.name: _evidence(x, p) for x, p in zip(fitted, tests)},
        "warnings": list(dict.fromkeys([*warnings, *_conflicts(alone)])),
    }


def _possible_admixture(found: posterior.Posterior) -> Iterator[str]:
    """A hump in the curve that the band leaves open, since admixture would make it too."""
    band = found.band
    is_higher = band.middle > np.minimum.accumulate(band.middle) + posterior.HUMP
    times = MIDDLES[band.cells][found.is_mixed & is_higher]
    falls = [x.ended for x in _curve(band).changes() if x.after.estimate < x.before.estimate]
    if len(times) and min(falls, default=np.inf) > times[-1]:
        late, early = (rounded(x, 2) for x in times[[0, -1]])
        yield (
            f"The curve falls about {late} generations ago. Either the population shrank then, or "
            "it formed from two that mixed, and these data cannot tell which. So back to about "
            f"{early} generations ago, the band reaches down to the size of one source."
        )


def _curve(band: Band) -> Curve:
    size, lower, upper = (np.exp(x).round(2).tolist() for x in band[1:])
    times = MIDDLES[band.cells] + 0.5
    return Curve(generations=times.tolist(), size=size, lower=lower, upper=upper)


def _alone(logs: np.ndarray, fitted: Sequence[Local], rng: np.random.Generator) -> dict[str, Band]:
    """Each kind of data's own band, if there are several kinds."""
    kinds = {
        name: x.alone(entries)
        for x in fitted
        for name, entries in (x.signal.parts or {x.signal.name: slice(None)}).items()
    }
    bands = {name: posterior.own_band(x, logs, rng) for name, x in kinds.items() if len(kinds) > 1}
    return {name: x for name, x in bands.items() if x is not None}


def _conflicts(alone: Mapping[str, Band]) -> Iterator[str]:
    for (one, a), (other, b) in it.combinations(alone.items(), 2):
        cells = np.arange(max(a.cells.start, b.cells.start), min(a.cells.stop, b.cells.stop))
        first, second = (np.array(x[1:])[:, cells - x.cells.start] for x in (a, b))
        gap = first[0] - second[0]
        low, high = np.where(gap > 0, second, first), np.where(gap > 0, first, second)
        errors = np.hypot(low[2] - low[0], high[0] - high[1]) / 1.96
        if len(cells) and (apart := np.abs(gap) / errors).max() > _APART:
            worst = apart.argmax()
            sizes = [rounded(np.exp(x[0, worst]), 2) for x in (first, second)]
            yield (
                f"The signals conflict: near {MIDDLES[cells[worst]] + 0.5:,.0f} generations ago, "
                f"the size is {sizes[0]} by the {one} and {sizes[1]} by the {other}. Check the map "
                "and any mutation rate, and look for migrants."
            )


def _evidence(fitted: Local, p_value: float | None) -> Evidence:
    signal, prediction = fitted.signal, fitted.prediction
    drawn = np.isfinite(signal.x)
    columns = signal.x, signal.observed, prediction.values, np.diag(prediction.covariance) ** 0.5
    x, observed, values, error = (column[drawn].tolist() for column in columns)
    return Evidence(
        data=signal.data,
        fit_p_value=p_value,
        nuisance=signal.named(fitted.values),
        shown=Shown(labels=signal.labels, x=x, observed=observed, fitted=values, error=error),
    )
