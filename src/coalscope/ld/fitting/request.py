"""The user's choices of what to fit, which `fit` and `search` share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_positive, check_range, choose, listing
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting.nuisance import USUAL_RATE

COVARIANCES = ("auto", "between-bins", "within-bins")
DISTANCES = ("auto", "exact")
_CLOSEST_BP = 20  # one mutation can change several bases, which are then in perfect LD


@dataclass(frozen=True, kw_only=True)
class Request:
    """The user's choices of what to fit, and how to weigh it."""

    statistics: Sequence[str] | None = None
    normalise_by: str | None = None
    covariance: str = "auto"
    calls: str = "auto"
    allow_filtered: bool = False
    is_exact: bool = False  # whether to take the map and the calls at their word
    bins_from: float | None = None  # in Morgans
    bins_to: float | None = None
    with_spectrum: bool | None = None  # that of the stats' own blocks; None leaves it to the data
    mutations: float | None = None  # expected in a generation, over all the callable genome

    def normaliser(self, populations: list[str]) -> int:
        if (name := self.normalise_by) is not None and name not in populations:
            raise InputError(f"the data have no population {name}.", f"Try {listing(populations)}.")
        return 0 if name is None else populations.index(name)

    def bins(
        self,
        edges: FloatArray,
        usable: Sequence[int],
        rate: float = USUAL_RATE,
        farthest: float = np.inf,
    ) -> list[int]:
        """The usable bins within the user's limits, and within the usual ones where none is given.

        Those end at `farthest`, and leave out the closest pairs, unless that leaves no bin.
        """

        def within(bins: Sequence[int], low: float | None, high: float | None) -> list[int]:
            low, high = low or 0, np.inf if high is None else high
            return [
                b for b in bins if low * (1 - 1e-9) <= edges[b] < edges[b + 1] <= high * (1 + 1e-9)
            ]

        if not (chosen := within(usable, self.bins_from, self.bins_to)):
            raise InputError(
                "no bin with data lies between --bins-from and --bins-to.",
                f"They are in Morgans, and the data run from {edges[usable[0]]:g} to "
                f"{edges[usable[-1] + 1]:g}.",
            )
        low = _CLOSEST_BP * rate if self.bins_from is None and not self.is_exact else None
        return within(chosen, low, farthest if self.bins_to is None else None) or chosen


def is_exact(distances: str | None, source: Any) -> bool:
    """By default, only moments' summaries are taken at their word."""
    if distances is None:
        return not isinstance(source, Stats)
    return choose("kind of distances", distances, DISTANCES) == "exact"


def mutations(rate: float | None, length: float | None, fit_rate: bool) -> float | None:
    """The mutations expected in a generation, if absolute heterozygosity is to be fitted."""
    if rate is None and length is None and not fit_rate:
        return None
    if rate is None or length is None:
        raise InputError(
            "absolute heterozygosity needs both --mutation-rate and --callable-length.",
            "The stats hold that length if they came from an all-sites VCF, a gVCF or --keep.",
        )
    check_range("--mutation-rate, which is per base and generation,", rate, 1e-15, 1e-3)
    check_positive("--callable-length", length)
    return rate * length
