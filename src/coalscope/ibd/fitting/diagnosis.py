"""The diagnosis of a fit: how each place and link fares, and whether the assumptions hold."""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting.places import ByLink
from coalscope.ibd.fitting.preparation import Segments
from coalscope.ibd.fitting.starting_values import FirstFit
from coalscope.ibd.models.habitats import Box
from coalscope.ibd.models.histories import History
from coalscope.ibd.results.diagnosis import Conditions, Diagnosis, Edge, Link, Place, Setting
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space

_POINTS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")


def diagnose(
    stats: Stats, first: FirstFit, space: Space, point: FloatArray, years: float | None
) -> Diagnosis:
    """`years` is the generation time."""
    problem = first.problem
    found, values = problem.by_link(space, point), space.values(point)
    columns = found.places.tolist(), found.observed.tolist(), found.expected.tolist()
    links = [
        Link(places=(a, b), observed=round(seen), expected=due, residual=2 * (seen**0.5 - due**0.5))
        for (a, b), seen, due in zip(*columns)
    ]
    ages = problem.ages(values)
    return Diagnosis(
        places=_places(stats, problem.data, _sigmas_without(found, space, point)),
        links=links,
        overdispersion=found.overdispersion,
        uneven_p_value=problem.uneven_p_value(space, point),
        ages=ages,
        ages_years={percent: x * years for percent, x in ages.items()} if years else None,
        conditions=conditions(first, problem.sharing.at(values).history, ages["50"]),
        setting=_setting(first, stats.ages_in_generations(years)),
    )


def _setting(first: FirstFit, ages: FloatArray | None) -> Setting:
    (habitat, shape, may_end, bearing, _), edges = first.outline, []
    if may_end and isinstance(habitat, Box):
        margins = np.abs(habitat.km[:, :, None] - habitat.edges).min(axis=0).ravel().tolist()
        sides = ["back", "onward"]
        if not np.isnan(bearing):
            sides = [_POINTS[round((bearing + turn) / 45) % 8] for turn in (180, 0, 90, -90)]
        edges = [Edge(side=side, margin_km=km) for side, km in zip(sides, margins) if km < np.inf]
    span = (0.0, 0.0) if ages is None else (float(ages.min()), float(ages.max()))
    return Setting(
        habitat=shape, edges=edges, chance_of_edge=first.chance_of_edge, sample_ages=span
    )


def conditions(first: FirstFit, history: History, age: float) -> Conditions:
    # Unless it is given, a habitat is only known to be at least as wide as the samples.
    span, habitat = first.problem.data.geography.distances_km[-1], first.outline.habitat
    wide: bool | None = bool(span > 10 * history.sigma) or None
    inland = None
    if habitat.has_edges and not first.outline.may_end:
        wide = bool(habitat.width_km > 10 * history.sigma)
        inland = bool(np.mean(habitat.inland_km > history.sigma) > 0.5)
    return Conditions(
        habitat_over_10_sigma=wide,
        samples_over_sigma_from_edge=inland,
        neighbourhood_over_15=history.neighbourhood_size(age, habitat.dimensions) >= 15,
    )


def _sigmas_without(links: ByLink, space: Space, point: FloatArray) -> dict[int, float]:
    """The estimate of sigma without each place."""
    places = np.unique(links.places).tolist()
    if "sigma" not in space.names or len(places) <= 2:
        return {}
    i = space.names.index("sigma")
    moved = point[i] - uncertainty.leave_out(*links.without_each_place())[:, i]
    return dict(zip(places, map(space.free[i].to_value, moved.tolist())))


def _places(stats: Stats, data: Segments, sigmas_without: dict[int, float]) -> list[Place]:
    """Name each place after its few populations, or else after the sample nearest its centre."""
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
