"""The diagnosis of a fit: how each place and link fares, and whether the assumptions hold."""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.ibd.fitting.places import ByLink
from coalscope.ibd.fitting.preparation import Segments
from coalscope.ibd.models.histories import History
from coalscope.ibd.results.diagnosis import Conditions, Diagnosis, Link, Place
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space


def diagnose(
    stats: Stats, problem: SharingProblem, space: Space, point: FloatArray, years: float | None
) -> Diagnosis:
    """`years` is the generation time."""
    found, values = problem.by_link(space, point), space.values(point)
    columns = found.places.tolist(), found.observed.tolist(), found.expected.tolist()
    links = [
        Link(places=(a, b), observed=round(seen), expected=due, residual=2 * (seen**0.5 - due**0.5))
        for (a, b), seen, due in zip(*columns)
    ]
    usable = found.expected >= 1
    pearson = ((found.observed - found.expected)[usable] ** 2 / found.expected[usable]).sum()
    freedom, ages = usable.sum() - len(point), problem.ages(values)
    return Diagnosis(
        places=_places(stats, problem.data, _sigmas_without(found, space, point)),
        links=links,
        overdispersion=float(pearson / freedom) if freedom > 0 else None,
        ages=ages,
        ages_years={percent: x * years for percent, x in ages.items()} if years else None,
        conditions=_conditions(problem.data, problem.sharing.at(values).history, ages["50"]),
    )


def _conditions(data: Segments, history: History, age: float) -> Conditions:
    # Unless it is given, a habitat is only known to be at least as wide as the samples.
    wide: bool | None = bool(data.geography.distances_km[-1] > 10 * history.sigma) or None
    inland = None
    if data.habitat is not None:
        xy, size = data.habitat
        wide = bool(size.min() > 10 * history.sigma)
        inland = bool(np.mean(np.minimum(xy, size - xy).min(axis=1) > history.sigma) > 0.5)
    return Conditions(
        habitat_over_10_sigma=wide,
        samples_over_sigma_from_edge=inland,
        neighbourhood_over_15=history.neighbourhood_size(age) >= 15,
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
    places, ends = [], np.bincount(geography.place_of).cumsum()
    for place, rows in enumerate(np.split(data.samples[inward], ends[:-1])):
        names = {stats.populations[i] for i in rows.tolist()} if stats.populations else set()
        name = " + ".join(sorted(names)) if 0 < len(names) < 4 else f"around {stats.ids[rows[0]]}"
        centre, sigma = tuple(stats.coordinates[rows[0]].tolist()), sigmas_without.get(place)
        places.append(Place(name=name, coordinates=centre, samples=len(rows), sigma_without=sigma))
    return places
