"""What is needed to judge an ibd fit: its places, its period and its assumptions."""

import itertools as it
from typing import Self

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.text import aligned, number
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting.likelihood import ByLink, SharingProblem
from coalscope.ibd.fitting.preparation import Segments
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space

Rectangle = tuple[FloatArray, FloatArray]  # as `geography.in_habitat` gives it


class Place(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    coordinates: tuple[float, float]  # of the sample nearest its centre
    samples: int
    sigma_without: float | None  # the estimate with this place left out, by one scoring step

    @property
    def is_cluster(self) -> bool:
        """Whether it is named after a sample, for want of a population."""
        return self.name.startswith("around ")


class Link(msgspec.Struct, frozen=True, kw_only=True):
    places: tuple[int, int]
    observed: int
    expected: float
    residual: float  # 2 (sqrt(observed) - sqrt(expected)): about standard normal, if Poisson


class Conditions(msgspec.Struct, frozen=True, kw_only=True):
    """Ringbauer et al.'s conditions. One is None where the data cannot tell, without a habitat."""

    habitat_over_10_sigma: bool | None
    samples_over_sigma_from_edge: bool | None
    neighbourhood_over_15: bool

    @classmethod
    def of(
        cls, span_km: float, sigma: float, neighbourhood: float, habitat: Rectangle | None
    ) -> Self:
        if habitat is None:  # it is at least as wide as the samples
            wide, inland = (True if span_km > 10 * sigma else None), None
        else:
            xy, size = habitat
            wide = bool(size.min() > 10 * sigma)
            inland = bool(np.mean(np.minimum(xy, size - xy).min(axis=1) > sigma) > 0.5)
        return cls(
            habitat_over_10_sigma=wide,
            samples_over_sigma_from_edge=inland,
            neighbourhood_over_15=bool(neighbourhood >= 15),
        )

    def warnings(self) -> list[str]:
        found = []
        if not self.neighbourhood_over_15:
            found.append(
                "The neighbourhood size is under 15, where callers join neighbouring segments, "
                "and sigma then comes out too high."
            )
        if self.habitat_over_10_sigma is None:
            found.append(
                "The samples span under 10 sigma. If the habitat is as small, its edges bias both "
                "estimates: give them with --habitat."
            )
        return found


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True):
    places: list[Place]
    links: list[Link]
    overdispersion: float | None  # the variance of the links' totals, over Poisson's
    ages: dict[str, float]  # generations, by percentile of the fitted segments
    ages_years: dict[str, float] | None
    conditions: Conditions

    def __str__(self) -> str:
        ages, unit = (self.ages_years, "years") if self.ages_years else (self.ages, "generations")
        span = f"{number(ages['50'])} {unit}; 90% from {number(ages['5'])} to {number(ages['95'])}"
        rows = [("median age of segments", span)]
        if self.overdispersion is not None:
            rows.append(("overdispersion among places", f"{self.overdispersion:.1f} times Poisson"))
        if without := sorted((x.sigma_without, x.name) for x in self.places if x.sigma_without):
            ends = [f"{number(sigma)} ({name})" for sigma, name in (without[0], without[-1])]
            rows.append(("sigma without one place", " to ".join(ends)))
        return aligned(rows)


def diagnose(
    stats: Stats,
    problem: SharingProblem,
    space: Space,
    point: FloatArray,
    conditions: Conditions,
    ages: dict[str, float],
    generation_time: float | None,
) -> Diagnosis:
    found = problem.by_link(space, point)
    columns = found.places.tolist(), found.observed.tolist(), found.expected.tolist()
    links = [
        Link(places=(a, b), observed=round(seen), expected=due, residual=2 * (seen**0.5 - due**0.5))
        for (a, b), seen, due in zip(*columns)
    ]
    usable = found.expected >= 1
    pearson = ((found.observed - found.expected)[usable] ** 2 / found.expected[usable]).sum()
    freedom = usable.sum() - len(point)
    return Diagnosis(
        places=_places(stats, problem.data, _sigmas_without(found, space, point)),
        links=links,
        overdispersion=float(pearson / freedom) if freedom > 0 else None,
        ages=ages,
        ages_years={k: x * generation_time for k, x in ages.items()} if generation_time else None,
        conditions=conditions,
    )


def _sigmas_without(links: ByLink, space: Space, point: FloatArray) -> dict[int, float]:
    """By the place that is left out."""
    places = np.unique(links.places).tolist()
    if "sigma" not in space.names or len(places) <= 2:
        return {}
    i = space.names.index("sigma")
    moved = point[i] - uncertainty.leave_out(*links.without_each_place())[:, i]
    return dict(zip(places, map(space.free[i].to_value, moved.tolist())))


def _places(stats: Stats, data: Segments, sigmas_without: dict[int, float]) -> list[Place]:
    """Each goes by its few populations, or else by the sample nearest its centre."""
    geography = data.geography
    offsets = geography.cloud.points.T[geography.point_of] - geography.centres[geography.place_of]
    inward = np.lexsort((np.linalg.norm(offsets, axis=1), geography.place_of))
    rows, ends = data.samples[inward].tolist(), np.bincount(geography.place_of).cumsum()
    places = []
    for place, (first, last) in enumerate(it.pairwise([0, *ends.tolist()])):
        names = {stats.populations[i] for i in rows[first:last]} if stats.populations else set()
        centre = rows[first]
        name = " + ".join(sorted(names)) if 0 < len(names) < 4 else f"around {stats.ids[centre]}"
        found = Place(
            name=name,
            coordinates=tuple(stats.coordinates[centre].tolist()),
            samples=last - first,
            sigma_without=sigmas_without.get(place),
        )
        places.append(found)
    return places
