"""The parameters of how the genome was observed, which are fitted with the history.

Each has a normal prior on its coordinate. Those for a rate that varies between blocks come from the
data. The rest are weak, and cover what is known of animals and plants.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.text import joined
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.sums import Penalty
from coalscope.inference.uncertainty import invert
from coalscope.ld.fitting.regional_rates import UNMEASURED, Measured, Regional
from coalscope.ld.models.call_errors import CallErrors
from coalscope.ld.models.distances import Unevenness

USUAL_RATE = 1e-8  # per base, for stats that do not record their map's

_STRENGTH_BP, _LOCAL_BP, _TRACT_BP = 30_000, 30_000, 300
_HOTSPOTS_BP = 10_000  # a map of this resolution hides half the hotspots

_FINER = 2  # about 4 in the human map, and under 1 where the rate varies alike at every scale
_UNUSUAL = 3  # standard deviations from the priors' centre, over all of them together
_BEND = 0.25  # the deviation of every amount's prior, in its coordinate


def absent(space: Space, point: FloatArray) -> BoolArray:
    """The amounts that ended at zero, and that the jackknife therefore leaves there."""
    can_lack = np.array([p.is_nuisance and p.lower == 0 for p in space.free], bool)
    return can_lack & (point <= space.low)


def overlooked(held: BoolArray, score: FloatArray, information: FloatArray) -> FloatArray:
    """The covariance that the `held` amounts add, since some may be there all the same.

    Each has a normal posterior that is cut off at zero. The further below zero its peak lies, the
    smaller is its mean square.
    """
    from scipy.special import erfcx

    columns = invert(information)[:, held]
    own = columns[held]
    z = np.maximum(-own @ score[held], 0) / np.sqrt(np.maximum(own.diagonal(), 1e-300))
    squares = 1 + z**2 - z * math.sqrt(2 / math.pi) / erfcx(z / math.sqrt(2))
    moves = columns @ invert(own) * np.sqrt(np.maximum(squares, 0))
    return moves @ own @ moves.T


def _amount(
    name: str,
    deviation: float,
    upper: float,
    unit: str = "",
    bend: float = _BEND,
    centre: float = 0.0,
) -> tuple[Parameter, float]:
    """A prior centres on 0 unless there is evidence, since noise can only add some."""
    offset = deviation / bend
    own = Parameter(name=name, start=centre, lower=0, upper=upper, unit=unit, log_offset=offset)
    return own, bend


def _measured(
    name: str, measured: Measured, usual: float, least: float = -math.inf
) -> tuple[Parameter, float]:
    """A measurement, joined with a prior whose centre is 0 and whose deviation is `usual`."""
    gain = usual**2 / (usual**2 + measured.error**2)
    start, reach = max(gain * measured.value, least), measured.error * math.sqrt(gain) / _BEND
    lower, upper = max(start - 0.9 * reach, least), start + 3 * reach
    own = Parameter(name=name, start=start, lower=lower, upper=upper, log_offset=reach - start)
    return own, _BEND


def _more_false_sites(population: str) -> str:
    return f"more false sites in {population}"


def _length(name: str, usual: float, deviation: float) -> tuple[Parameter, float]:
    own = Parameter(name=name, start=usual, lower=usual / 1e3, upper=usual * 1e3, unit="bases")
    return own, deviation


@dataclass(frozen=True)
class Nuisance:
    rate: float  # per base
    parameters: tuple[Parameter, ...]
    deviations: tuple[float, ...]  # of the priors, which centre on the starts
    regional: Regional

    @classmethod
    def of(
        cls,
        rate: float,
        resolution_bp: float | None,
        has_spectrum: bool,
        regional: Regional | None = None,
        populations: Sequence[str] = (),
    ) -> Self:
        """The priors.

        They shrink with the map's resolution, since a map hides only what is finer.
        """
        # A map that varies between blocks varies more within them.
        between = regional.covariance.value + regional.broad.value if regional else 0
        within = _FINER * min(max(between, 0), 1)
        scale, regional = resolution_bp or math.inf, regional or UNMEASURED
        hot, local, far = (
            1 / (1 + x / scale) for x in (_HOTSPOTS_BP, 3 * _LOCAL_BP, 2 * regional.length / rate)
        )
        priors = [
            # The odds f / (1 - f), so that the coordinate is minus the log of the background rate.
            _amount("hotspot odds", hot, 100, "per crossover outside them", hot, within * hot),
            _length("hotspot strength", min(_STRENGTH_BP, scale), 1.0),
            _amount("local roughness", 2 * local, 8, centre=within * local),
            _measured("broad roughness", regional.broad, far, least=0.0),
            _measured("regional roughness", regional.covariance, far),
            (Parameter(name="cold skew", start=0.5, lower=0, upper=3, log_offset=None), 0.5),
            _amount("gene conversion", 5, 40, "per crossover"),
            _length("conversion tract", _TRACT_BP, 0.7),
            _amount("false sites", 0.05, 1.0, "of heterozygosity"),
        ]
        for name in populations if len(populations) > 1 else ():  # as from separate batches
            priors.append(_amount(_more_false_sites(name), 0.05, 1.0, "of heterozygosity"))
        if has_spectrum:  # only that tells the two kinds of error apart
            priors.append(_amount("wrong alleles", 0.005, 0.04))
        parameters = tuple(replace(p, is_nuisance=True) for p, _ in priors)
        return cls(rate, parameters, tuple(x for _, x in priors), regional)

    @cached_property
    def starts(self) -> dict[str, float]:
        return {p.name: p.start for p in self.parameters}

    @cached_property
    def prior(self) -> Penalty:
        centres = np.array([p.to_coordinate(p.start) for p in self.parameters])
        return Penalty(self.parameters, np.diag(np.reciprocal(self.deviations)), centres=centres)

    def doubts(self, values: Values) -> list[str]:
        """A wrong history or mutation rate can hide behind values that no genome has."""
        if 2 * self.prior.penalty(values) <= _UNUSUAL**2:
            return []
        strains = {
            p: abs(p.to_coordinate(values[p.name]) - p.to_coordinate(p.start)) / deviation
            for p, deviation in zip(self.parameters, self.deviations)
        }
        strained = joined(
            f"{p.name} ({values[p.name]:.2g}{' ' * bool(p.unit)}{p.unit})"
            for p, strain in strains.items()
            if strain > max(strains.values()) / 2
        )
        return [
            f"The model fits poorly without these unusual values: {strained}. They may hide a "
            "fault from the test of fit. Check the model, the map, any mutation rate, and that no "
            "chromosome is made of scaffolds in an unknown order."
        ]

    def unevenness(self, values: Values) -> Unevenness:
        broad = values["broad roughness"]
        constant = values["regional roughness"] - self.regional.correlation * broad
        return Unevenness(
            hotspots=values["hotspot odds"] / (1 + values["hotspot odds"]),
            strength=self.rate * values["hotspot strength"],
            variances=(values["local roughness"], broad, constant),
            lengths=(_LOCAL_BP * self.rate, self.regional.length, math.inf),
            skew=values["cold skew"],
            conversion=values["gene conversion"],
            tract=self.rate * values["conversion tract"],
        )

    def errors(self, values: Values, populations: Sequence[str]) -> CallErrors:
        own = [values.get(_more_false_sites(name), 0.0) for name in populations]
        return CallErrors(values.get("wrong alleles", 0.0), np.add(own, values["false sites"]))
