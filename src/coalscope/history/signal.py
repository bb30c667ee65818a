"""What each kind of data hands the fit: observed values, and what any history predicts for them.

A history is an array of diploid sizes, one for each cell of time. Cell k holds the generations
EDGES[k] + 1 to EDGES[k + 1], where generation 1 is the sample's parents. The last cell has no end.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError

_RECENT, _DEEP = np.geomspace(1, 300, 64), np.geomspace(300, 1e7, 70)
EDGES: FloatArray = np.unique(np.concatenate([[0], _RECENT, _DEEP]).round())  # where cells begin
WIDTHS: FloatArray = np.diff(EDGES)  # in generations, of all cells but the last


def require_one_age(ages: Iterable[float]) -> None:
    """Samples of two times share too little drift, which reads as a large size between them."""
    if len(set(ages)) > 1:
        raise InputError(
            "the samples differ in age.",
            "List those of one time in --samples, or make each time a population. If they are "
            "within a generation of each other, remove the column of ages.",
        )


class Nuisance(NamedTuple):
    """A number that is fitted with the history. Its prior is normal, and is cut at the bounds."""

    name: str
    centre: float
    deviation: float
    low: float = -np.inf
    high: float = np.inf
    to_value: Callable[[float], float] = float  # where it is fitted on another scale
    is_scale: bool = False  # whether a signal's own curve takes its value from the joint fit


WRONG_CALLS = Nuisance("relative change of LD by wrong calls", 0, 0.02, low=-0.9)


class Prediction(NamedTuple):
    values: FloatArray  # [entry]
    by_size: FloatArray  # [entry, cell]: slopes in the logarithm of each cell's size
    by_nuisance: FloatArray  # [entry, nuisance]
    covariance: FloatArray  # [entry, entry], of the observed values; it may depend on the history


@dataclass(frozen=True, kw_only=True, eq=False)
class Signal:
    """Entries whose noise is about normal."""

    name: str  # such as "long-range LD"
    data: str  # what it rests on, in words
    observed: FloatArray  # [entry]
    predict: Callable[[FloatArray, FloatArray], Prediction]  # from sizes and nuisance values
    x: FloatArray  # [entry]: its place on a figure's axis, or NaN if it is not to be drawn
    labels: tuple[str, str]  # of that figure's axes
    nuisance: Sequence[Nuisance] = ()
    doubts: Sequence[str] = ()
    # Its entries by name, where they are of several kinds that each get a curve of their own.
    parts: Mapping[str, slice] = field(default_factory=dict)
    # The doubts that the fitted nuisance values raise.
    judge: Callable[[FloatArray], list[str]] = lambda _: []
    # Before admixture, the least share of each cell's size that one of the sources can have had.
    one_source: Callable[[FloatArray], FloatArray] = np.ones_like
    # The deviation of the logarithm of a factor by which all the sizes may be wrong.
    size_error: float = 0.0
    # So many draws of the logarithm of a factor by which all the sizes and times may be wrong.
    shifts: Callable[[int, np.random.Generator], FloatArray] | None = None
    # The share of LD that wrong calls take away, by the fitted nuisance values, beyond the known.
    ld_lost: Callable[[FloatArray], float] = lambda _: 0.0

    def losing(self, share: float, error: float) -> "Signal":
        """With a further loss of LD that another signal shows."""

        def further(x: Nuisance) -> Nuisance:
            centre = x.centre - share * (1 + x.centre)
            return x._replace(centre=centre, deviation=np.hypot(x.deviation, error))

        own = [further(x) if x.name == WRONG_CALLS.name else x for x in self.nuisance]
        return replace(self, nuisance=own)

    def named(self, values: FloatArray) -> dict[str, float]:
        """The nuisance parameters, on their own scales."""
        return {p.name: float(p.to_value(x)) for p, x in zip(self.nuisance, values)}
