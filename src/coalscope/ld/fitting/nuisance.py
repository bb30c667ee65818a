"""The parameters of how the genome was observed, which are fitted with the history.

Each has a weak normal prior on its coordinate, which covers what is known of animals and plants.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.text import joined
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.ld.models.call_errors import CallErrors
from coalscope.ld.models.distances import Unevenness

USUAL_RATE = 1e-8  # per base, for stats that do not record their map's

_SPACING_BP, _REACH_BP, _TRACT_BP = 50_000, 1_000_000, 300
_FINEST_BP = 1000  # about the width of a hotspot


class Prior(NamedTuple):
    """Over the coordinates of a space's free parameters. The history's have no precision."""

    centres: FloatArray
    precisions: FloatArray

    def score(self, point: FloatArray) -> FloatArray:
        return self.precisions * (self.centres - point)


def absent(space: Space, point: FloatArray) -> BoolArray:
    """The troubles that ended at zero, and that the jackknife therefore leaves there.

    Where one is truly absent, the other estimates are then as if it were not in the model.
    """
    can_lack = np.array([p.is_nuisance and p.lower == 0 for p in space.free], bool)
    return can_lack & (point <= space.low)


def _amount(name: str, usual: float, upper: float, unit: str = "") -> Parameter:
    """Its coordinate is nearly linear, so a prior's deviation is in units of `upper` / 2."""
    return Parameter(
        name=name,
        start=usual,
        lower=0,
        upper=upper,
        unit=unit,
        log_offset=upper / 2,
        is_nuisance=True,
    )


def _length(name: str, usual: float) -> Parameter:
    return Parameter(
        name=name, start=usual, lower=usual / 1e3, upper=usual * 1e3, unit="bases", is_nuisance=True
    )


@dataclass(frozen=True)
class Nuisance:
    rate: float  # per base
    parameters: tuple[Parameter, ...]
    deviations: tuple[float, ...]  # of the priors, which centre on the starts

    @classmethod
    def of(cls, rate: float, resolution_bp: float | None, has_spectrum: bool) -> Self:
        """A map hides only what is finer than its resolution, and at 10 kb half the hotspots."""
        scale = resolution_bp or math.inf
        hidden = 1 / (1 + 10 * _FINEST_BP / scale)
        priors = {
            _amount("hotspot share", 0.3 * hidden, 0.95): 0.5 * hidden,
            _length("hotspot spacing", min(_SPACING_BP, scale)): 1.0,
            _amount("roughness", 0.05 * hidden, 0.6): 0.3 * hidden,
            _length("reach of roughness", min(_REACH_BP, scale)): 1.5,
            _amount("gene conversion", 0.0, 40, "per crossover"): 0.25,
            _length("conversion tract", _TRACT_BP): 0.7,
            _amount("false sites", 0.0, 1.0, "of heterozygosity"): 0.1,
        }
        if has_spectrum:  # only that tells the two kinds of error apart
            priors[_amount("wrong alleles", 0.0, 0.04)] = 0.25
        return cls(rate, tuple(priors), tuple(priors.values()))

    @cached_property
    def starts(self) -> dict[str, float]:
        return {p.name: p.start for p in self.parameters}

    def _normals(self, shifts: Values) -> dict[str, tuple[float, float]]:
        """Each prior's centre, moved by `shifts`, and its precision."""
        return {
            p.name: (p.to_coordinate(p.start) + shifts.get(p.name, 0), deviation**-2)
            for p, deviation in zip(self.parameters, self.deviations)
        }

    def log_prior(self, values: Values, shifts: Values) -> float:
        return -0.5 * sum(
            precision * (p.to_coordinate(values.get(p.name, p.start)) - centre) ** 2
            for p, (centre, precision) in zip(self.parameters, self._normals(shifts).values())
        )

    def prior(self, space: Space, shifts: Values) -> Prior:
        own = self._normals(shifts)
        return Prior(*np.reshape([own.get(name, (0, 0)) for name in space.names], (-1, 2)).T)

    def drawn_shifts(self, rng: np.random.Generator) -> Values:
        """So that a bootstrap shows the priors' uncertainty too."""
        return dict(zip(self.starts, rng.normal(0, self.deviations)))

    def doubts(self, values: Values) -> list[str]:
        """A wrong history or mutation rate can hide behind values that no genome has."""
        strained = [
            f"{p.name} ({values[p.name]:.2g}{' ' * bool(p.unit)}{p.unit})"
            for p, deviation in zip(self.parameters, self.deviations)
            if abs(p.to_coordinate(values[p.name]) - p.to_coordinate(p.start)) > 3 * deviation
            or values[p.name] == p.upper
        ]
        return [
            f"The model fits poorly, unless these unusual values are real: {joined(strained)}. "
            "Check the model, the map and any mutation rate."
        ] * bool(strained)

    def unevenness(self, values: Values) -> Unevenness:
        return Unevenness(
            hotspots=values["hotspot share"],
            spacing=self.rate * values["hotspot spacing"],
            roughness=values["roughness"],
            reach=self.rate * values["reach of roughness"],
            finest=self.rate * _FINEST_BP,
            conversion=values["gene conversion"],
            tract=self.rate * values["conversion tract"],
        )

    def errors(self, values: Values) -> CallErrors:
        return CallErrors(values.get("wrong alleles", 0.0), values["false sites"])
