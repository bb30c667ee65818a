"""The result of an ibd fit, with what is needed to judge it."""

import itertools as it
from functools import partial
from typing import ClassVar

import msgspec
import numpy as np

from coalscope.arrays import FloatArray
from coalscope.errors import choose
from coalscope.ibd import catalogue, plots, pooling
from coalscope.ibd.likelihood import ByLink, SharingProblem
from coalscope.ibd.models import History, PowerLaw
from coalscope.ibd.preparation import LeftOut, Segments
from coalscope.ibd.statsfile import Stats
from coalscope.inference import results, uncertainty
from coalscope.inference.parameters import Space, Values
from coalscope.plotting.figures import Figure
from coalscope.text import aligned, number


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


class Result(results.Result, frozen=True, kw_only=True):
    """Fitted dispersal and density."""

    method: ClassVar[str] = "ibd"

    min_distance_km: float  # closer pairs were left out
    segments: int  # those that were fitted
    left_out: LeftOut
    diagnosis: Diagnosis
    genome_cm: float | None = None  # what was left after masks and screening
    pooled: pooling.Pooled | None = None
    sample_grid: pooling.SampleGrid | None = None
    own_density: pooling.Course | None = None  # where the model is the user's function

    def __str__(self) -> str:
        return f"{results.Result.__str__(self)}\n\n{self.diagnosis}"

    def figures(self) -> dict[str, Figure]:
        return plots.of_result(self)

    @property
    def has_course(self) -> bool:
        return self.own_density is not None or self.model in catalogue.MODELS

    def course(self, t: FloatArray) -> pooling.Linear:
        """The fitted history at these times. A model of the user's is never run again."""

        def variance(values: Values) -> FloatArray:
            dispersal = {
                name: x for name, x in values.items() if name in History.__dataclass_fields__
            }
            return PowerLaw(density=1, **dispersal).variance_at(t)

        def density(values: Values) -> FloatArray:
            return catalogue.build(
                choose("model", self.model, catalogue.MODELS), values
            ).density_at(t)

        logs = partial(pooling.logs_and_slopes, values=self.values, free=self.free)
        return pooling.Linear(
            logs(variance), logs(density) if self.own_density is None else self.own_density.at(t)
        )


def own_density(problem: SharingProblem, space: Space, values: Values) -> pooling.Course:
    history = problem.family.history
    t = problem.lengths.nodes(history(values).breaks)[0]
    logs = pooling.logs_and_slopes(lambda x: history(x).density_at(t), values, space.names)
    return pooling.Course(times=t.tolist(), log_density=logs.tolist())


def ages(problem: SharingProblem, values: Values) -> dict[str, float]:
    """Percentiles of the age of the fitted segments, in generations."""
    history, chance = problem.chance(values)
    weights = ((problem.pairs @ chance) * problem.lengths.by_bin(history.breaks).sum(axis=1))[:-1]
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    logs = np.log(problem.lengths.nodes(history.breaks)[0])
    return {str(x): float(np.exp(np.interp(x / 100, below, logs))) for x in (5, 25, 50, 75, 95)}


def conditions(
    problem: SharingProblem,
    sigma: float,
    neighbourhood: float,
    habitat: tuple[FloatArray, FloatArray] | None,
) -> Conditions:
    if habitat is None:  # it is at least as wide as the samples
        wide, inland = (True if problem.distances_km[-1] > 10 * sigma else None), None
    else:
        xy, size = habitat
        wide = bool(size.min() > 10 * sigma)
        inland = bool(np.mean(np.minimum(xy, size - xy).min(axis=1) > sigma) > 0.5)
    return Conditions(
        habitat_over_10_sigma=wide,
        samples_over_sigma_from_edge=inland,
        neighbourhood_over_15=bool(neighbourhood >= 15),
    )


def places_and_links(
    stats: Stats, problem: SharingProblem, space: Space, point: FloatArray
) -> tuple[list[Place], list[Link], float | None]:
    """Also the overdispersion."""
    found = problem.by_link(space, point)
    columns = found.places.tolist(), found.observed.tolist(), found.expected.tolist()
    links = [
        Link(places=(a, b), observed=round(seen), expected=due, residual=2 * (seen**0.5 - due**0.5))
        for (a, b), seen, due in zip(*columns)
    ]
    usable = found.expected >= 1
    pearson = ((found.observed - found.expected)[usable] ** 2 / found.expected[usable]).sum()
    freedom = usable.sum() - len(point)
    places = _places(stats, problem.data, _sigmas_without(found, space, point))
    return places, links, float(pearson / freedom) if freedom > 0 else None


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


def distance_holding(problem: SharingProblem, share: float) -> float:
    """Just past the distance within which `share` of the segments lie."""
    within = np.cumsum(problem.counts.sum(axis=1))
    return problem.distances_km[np.searchsorted(within, share * within[-1])] * (1 + 1e-9)


def sharing_curves(problem: SharingProblem, values: Values) -> list[results.Series]:
    """Sharing in up to four classes of length and twelve of distance."""
    distances, edges = problem.distances_km, problem.data.edges_cm
    ring = np.floor(12 * distances / max(distance_holding(problem, 0.998), 1e-9))
    rings = (ring == np.unique(ring[(ring < 12) & (problem.pairs > 0)])[:, None]).astype(float)
    pairs = rings @ problem.pairs
    expected = problem.pairs[:, None] * problem.rates(values)
    cuts = pooling.class_cuts(edges, pooling.CLASSES)
    series = []
    for low, high in it.pairwise(cuts):
        observed, fitted = (rings @ x[:, low:high].sum(axis=1) for x in (problem.counts, expected))
        if observed.any():
            found = results.Series(
                label=pooling.class_name(edges[low], edges[high]),
                x=(rings @ (problem.pairs * distances) / pairs).tolist(),
                observed=(observed / pairs).tolist(),
                error=(np.sqrt(observed) / pairs).tolist(),
                fitted=(fitted / pairs).tolist(),
            )
            series.append(found)
    return series
