"""`ibd map`: from a stats file to a map, step by step."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from coalscope.core import provenance
from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, check_generation_time, check_range
from coalscope.core.parallel.remote import one_blas_thread
from coalscope.core.storage import FilePath
from coalscope.core.text import rounded
from coalscope.ibd.calling import searched
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting import posing
from coalscope.ibd.fitting.diagnosis import conditions
from coalscope.ibd.fitting.habitats import outlines
from coalscope.ibd.fitting.habitats.drawings import Projection
from coalscope.ibd.fitting.habitats.edges import SURE
from coalscope.ibd.fitting.starting_values import FirstFit
from coalscope.ibd.mapping import smoothing
from coalscope.ibd.mapping.answers import Answers
from coalscope.ibd.mapping.model import grid as grids
from coalscope.ibd.mapping.model.pairs import Pairs
from coalscope.ibd.mapping.model.surface import Surface
from coalscope.ibd.mapping.noise import Patterns, Spread
from coalscope.ibd.mapping.questions import Questions
from coalscope.ibd.mapping.results import Map
from coalscope.ibd.mapping.results.contents import Cell, Demes, Period, Unknown
from coalscope.ibd.mapping.smoothing import Fitted, Linear, Penalty
from coalscope.ibd.models.catalogue import MODELS
from coalscope.ibd.models.histories import PowerLaw
from coalscope.ibd.results.diagnosis import Conditions, is_uneven
from coalscope.ibd.results.pooled import SampleGrid
from coalscope.inference.optimise import climb
from coalscope.inference.uncertainty import sandwich

FEWEST_DEMES, MOST_DEMES = 20, 1500
_FEWEST_SAMPLED, _FEWEST_SEGMENTS = 8, 100
_COARSE = 2  # reaches across a deme


@checked
def map(
    stats: Stats | FilePath,
    *,
    habitat: FilePath | list[float] | tuple[float, ...] | None = None,
    demes: int | None = None,
    barrier: FilePath | None = None,
    regions: FilePath | None = None,
    periods: bool = False,
    selfing: float | None = None,
    errors: Any = "auto",
    shortest_true_cm: float = 1.0,
    min_distance: float | str = "auto",
    screen: bool = True,
    generation_time: float | None = None,
) -> Map:
    """Map dispersal and density across a landscape, and test whether it is uneven.

    Args:
        stats: What `stats` returns, or its file.
        habitat: A GeoJSON file of polygons or rivers, or any other habitat that `fit` takes. By
            default the data say where a plane ends.
        demes: About how many cells to map; by default 200, or up to 400 over a wide area.
        barrier: A GeoJSON file of lines, whose strength as barriers is to be measured.
        regions: A GeoJSON file of polygons to compare. A single one is compared with the rest.
        periods: Whether to map the longest and the shortest segments separately as well, which
            gives a recent and an older map.
        selfing: The share of offspring that are selfed. By default 0, unless the genotypes show
            that the samples are inbred.
        errors: "auto", for the errors that the calls show, "none", "fastibd" or a table.
        shortest_true_cm: The shortest true segment in a model of errors.
        min_distance: Closer pairs are left out. In km; "auto" is the even landscape's sigma.
        screen: Whether to leave out pile-ups, relatives and what was never searched.
        generation_time: In years, for samples whose ages are in years.

    Returns:
        The cells with their intervals, the test, and the answers about barriers and regions.

    Examples:
        >>> made = ibd.simulate(values={"sigma": 5, "density": 1}, samples=36, seed=1)
        >>> found = ibd.map(made.stats(), demes=20)
        >>> found.uneven_p_value > 0.05, round(found.averages["sigma"].estimate)
        (True, 5)
    """
    call = provenance.Call.of(
        "ibd.map", locals(), by_name=["stats", "errors", "barrier", "regions"]
    )
    named = errors, (described := outlines.parsed(habitat)), barrier, regions
    files = [x for x in named if isinstance(x, str | Path) and Path(x).is_file()]
    source, stats = stats, stats if isinstance(stats, Stats) else Stats.load(stats)
    check_range(
        "the number of demes", FEWEST_DEMES if demes is None else demes, FEWEST_DEMES, MOST_DEMES
    )
    check_generation_time(generation_time)
    questions = Questions(barrier, regions, projection := Projection.of(stats))
    outline = outlines.as_network(
        outlines.outline_of(stats, described, False), projection.samples(stats)
    )
    given = posing.Given(errors, shortest_true_cm, selfing, min_distance, screen, generation_time)

    def mapped(first: FirstFit) -> Map:
        record = call.record([source, *files], habitat=described, selfing=given.selfing_of(stats))
        return _mapped(_Posed.of(stats, first, demes, questions), given, questions, periods, record)

    with one_blas_thread():
        first = posing.posed(stats, outline, given)
        if not (outline.may_end and first.outline.habitat.has_edges):
            return mapped(first)
        # Low density among the outer samples passes for a coast. So the edges that the even fit
        # reveals are kept only if they leave nothing else to explain, for that fit or for the map.
        if _is_even(first) and not is_uneven((found := mapped(first)).uneven_p_value):
            return found
        endless = posing.posed(stats, outline._replace(may_end=False), given)
        return mapped(endless._replace(outline=outline, chance_of_edge=first.chance_of_edge))


def _is_even(first: FirstFit) -> bool:
    space = MODELS["power"].space(first.guess)
    point = climb(first.problem, space, space.start).point
    return not is_uneven(first.problem.uneven_p_value(space, point))


@dataclass(frozen=True)
class _Posed:
    stats: Stats
    first: FirstFit
    habitat: Any  # shapely's, in km; None for an endless plane
    reach_km: float
    surface: Surface
    conditions: Conditions  # of the even landscape

    @classmethod
    def of(cls, stats: Stats, first: FirstFit, demes: int | None, questions: Questions) -> Self:
        guess, problem, km = first.guess, first.problem, Projection.of(stats).samples(stats)
        even = PowerLaw(
            sigma=guess.sigma, density=guess.density * guess.age**guess.beta, beta=guess.beta
        )
        reach, own = problem.sharing.lengths.reach_km(even.sigma), problem.data.samples
        habitat = grids.habitat_shape(first.outline, km)
        grid = questions.with_barriers(grids.laid_out(km[own], habitat, reach, demes), km[own])
        if (sampled := len(np.unique(grid.deme_of))) < _FEWEST_SAMPLED or not len(grid.edges):
            cause = f"a map needs samples from {_FEWEST_SAMPLED} cells or more, not {sampled}."
            raise InputError(cause, "Use `ibd fit`, or raise --demes.")
        pairs = Pairs.of(problem, grid, _sources(stats, own), reach)
        if (segments := int(pairs.counts.sum())) < _FEWEST_SEGMENTS:
            cause = f"a map needs {_FEWEST_SEGMENTS} segments or more, not {segments}."
            raise InputError(cause, "Use `ibd fit`.")
        surface = Surface.of(problem, even, grid, pairs)
        return cls(stats, first, habitat, reach, surface, conditions(first, even, guess.age))

    @cached_property
    def from_caller(self) -> FloatArray:
        """The shifts [direction, parameter] in an even fit, from the caller's uncertain errors."""
        problem, space = self.first.problem, MODELS["power"].space(self.first.guess)
        information = problem.quadratic(space, space.start).information
        values = space.values(space.start)
        variances, axes = np.linalg.eigh(
            sandwich(information, problem.from_caller(space, space.start))
        )
        shifts = (axes * np.sqrt(variances.clip(0))).T * space.slopes(values)
        shifts /= [values["sigma"], values["density"], 1]
        shifts[:, 1] -= np.log(self.surface.age) * shifts[:, 2]
        return shifts @ self.surface.layout.even()[:3]

    def text(self, shapes: Any) -> Any:
        """Well-known text, in the samples' own coordinates."""
        import shapely

        return shapely.to_wkt(Projection.of(self.stats).shapes_from_km(shapes), 5)

    def coast(self) -> str | None:
        """As much of the habitat as a figure can show."""
        import shapely

        if self.habitat is None:
            return None
        grid = self.surface.grid
        near = shapely.union_all(grid.shapes[grid.is_free]).envelope
        near = near.buffer(np.sqrt(near.area) / 2 + grid.spacing_km, join_style="mitre")
        shown = shapely.simplify(self.habitat & near, grid.spacing_km / 30)
        return self.text(shapely.segmentize(shown, 5 * grid.spacing_km))

    def places(self) -> FloatArray:
        """The middle of the land in each deme, in the samples' own coordinates."""
        import shapely

        grid = self.surface.grid
        middles = shapely.get_coordinates(shapely.centroid(grid.shapes))
        return Projection.of(self.stats).from_km(middles if grid.dimensions == 2 else grid.centres)

    def cells(self, answers: Answers) -> list[Cell]:
        grid, known = self.surface.grid, np.flatnonzero(self.surface.grid.is_known)
        samples = np.bincount(grid.deme_of, None, len(grid.sizes))[known].tolist()
        values = answers.cells().reshape(len(known), -1).tolist()
        rows = zip(
            self.places()[known].round(5).tolist(), values, samples, self.text(grid.shapes[known])
        )
        fields: list[list[Any]] = [[*place, *own, *rest] for place, own, *rest in rows]
        return [Cell(*x) for x in fields]

    def unknown(self) -> list[Unknown]:
        """The gaps between the samples."""
        grid = self.surface.grid
        own = grid.is_free & ~grid.is_known
        rows = zip(self.places()[own].round(5).tolist(), self.text(grid.shapes[own]))
        return [Unknown(x, y, shape) for (x, y), shape in rows]

    def demes(self, fit: Fitted) -> Demes:
        walk, grid = fit.surface.walk(fit.linear.found.point), self.surface.grid
        return Demes(
            places=self.places().round(5).tolist(),
            samples=np.bincount(grid.deme_of, None, len(grid.sizes)).tolist(),
            is_known=grid.is_known.tolist(),
            **{name: x.tolist() for name, x in walk._asdict().items()},
        )

    def warnings(self, fit: Fitted) -> list[str]:
        data, grid, used = self.first.problem.data, self.surface.grid, self.surface.pairs.samples
        found = self.conditions.warnings()
        if self.first.outline.may_end and self.first.outline.habitat.has_edges:
            found.append(
                "Sharing rises toward the outermost samples, so the habitat was taken to end where "
                "the figures show. If you know its outline, give it with --habitat."
            )
        elif (self.first.chance_of_edge or 0) >= SURE:
            found.append(
                "Sharing rises toward some outermost samples. The map puts that down to the land "
                "there, but a coast would do the same. If there is one, give it with --habitat."
            )
        if used < len(data.samples):
            found.append(f"The map uses {used:,} samples. The rest were in its most crowded cells.")
        if grid.spacing_km > _COARSE * self.reach_km:
            found.append(
                f"Cells are {rounded(grid.spacing_km, 2)} km wide, and few segments reach so far, "
                "so a barrier would be missed or blurred. Raise --demes, or map fewer samples."
            )
        return found + ["The search for the map did not converge."] * (not fit.converged)


def _sources(stats: Stats, samples: IntArray) -> IntArray:
    """A number for each sample, or for its population if the segments name no samples."""
    if stats.by_population:
        return np.unique(np.array(stats.populations)[samples], return_inverse=True)[1]
    return np.arange(len(samples))


def _mapped(
    posed: _Posed,
    given: posing.Given,
    questions: Questions,
    periods: bool,
    record: provenance.Provenance,
) -> Map:
    surface, stats, data = posed.surface, posed.stats, posed.first.problem.data
    pairs, penalty = surface.pairs, Penalty.of(surface)
    weights = questions.region_weights(surface.grid)
    if periods and len(pairs.cuts) < 3:
        raise InputError("--periods needs segments of several lengths.", "Use finer --lengths-cm.")
    patterns = Patterns.of(surface, even := Linear.of(surface, surface.at(surface.start)), penalty)
    fit = smoothing.fitted(surface, even, penalty, pulls=(0, 2))
    expected = fit.linear.found.expected
    p_value, overdispersion = patterns.test(pairs, expected)
    answers = Answers(surface, fit, Spread.of(fit, overdispersion, posed.from_caller), surface.age)
    shapes = {name: posed.text(x) for name, x in questions.regions.items()}
    changes = patterns.changing(pairs.counts, expected).test(pairs, expected) if periods else [None]
    return Map(
        uneven_p_value=p_value,
        averages=answers.averages(),
        barriers=[
            answers.barrier(i, name, posed.text(x))
            for i, (name, x) in enumerate(questions.barriers.items())
        ],
        regions=[answers.region(name, x, shapes.get(name, "")) for name, x in weights],
        contrasts=answers.contrasts(weights),
        change_p_value=changes[0],
        age=surface.age,
        spacing_km=surface.grid.spacing_km,
        reach_km=posed.reach_km,
        dimensions=surface.grid.dimensions,
        pull=fit.surface.pull,
        overdispersion=overdispersion,
        penalty_weights=dict(zip(("sigma", "density"), fit.penalty.weights.tolist())),
        converged=fit.converged,
        warnings=given.warnings(stats, data) + posed.warnings(fit),
        data=f"{int(pairs.counts.sum()):,} segments among {pairs.samples:,} samples",
        left_out=data.left_out,
        mended=data.mended,
        calling=searched.quality(stats.searched) if stats.searched else None,
        min_distance_km=posed.first.min_distance_km,
        cells=posed.cells(answers),
        unknown_cells=posed.unknown(),
        periods={
            name: _period(posed, i, fit)
            for name, i in [("recent", len(pairs.cuts) - 2), ("older", 0)]
            if periods
        },
        coast=posed.coast(),
        sample_grid=SampleGrid.of(stats.coordinates[data.samples], stats.geographic),
        demes=posed.demes(fit),
        stats_provenance=stats.provenance,
        provenance=record,
    )


def _period(posed: _Posed, index: int, whole: Fitted) -> Period:
    """The map from one class of length. The trend in time is held at its value in `whole`."""
    surface, layout = whole.surface.of_class(index), whole.surface.layout
    penalty = Penalty.of(surface).holding(whole.linear.found.point, [layout.beta, layout.jumps])
    patterns = Patterns.of(surface, even := Linear.of(surface, surface.at(penalty.centre)), penalty)
    fit = smoothing.fitted(surface, even, penalty, pulls=())
    p_value, overdispersion = patterns.test(surface.pairs, fit.linear.found.expected)
    age, edges = float(surface.class_ages[0]), posed.first.problem.data.edges_cm
    answers = Answers(surface, fit, Spread.of(fit, overdispersion, posed.from_caller), age)
    averages = answers.averages()
    return Period(
        lengths_cm=np.minimum(edges[surface.pairs.cuts], 1e9).tolist(),
        age=age,
        uneven_p_value=p_value,
        averages={x: averages[x] for x in ("sigma", "density")},
        cells=posed.cells(answers),
    )
