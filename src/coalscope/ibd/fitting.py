"""`ibd fit`: dispersal and density from a table of segments."""

import itertools as it
import logging
from typing import TYPE_CHECKING, ClassVar, Unpack

import numpy as np

from coalscope import plotting, provenance
from coalscope.errors import InputError, check_range, choose, listing
from coalscope.ibd import calling, geography, models
from coalscope.ibd.likelihood import Segments, SharingProblem
from coalscope.ibd.summaries import Stats
from coalscope.inference import results
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.inference.optimise import Optimum, climb
from coalscope.inference.parameters import Space, Values
from coalscope.storage import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes

log = logging.getLogger(__name__)

_SURELY_SEEN = 20  # where this many segments are expected, finding none is no accident


class Result(results.Result, frozen=True, kw_only=True):
    method: ClassVar[str] = "ibd"

    min_distance_km: float  # closer pairs were left out
    segments: int  # those that were fitted

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Sharing against distance, for each class of length."""
        lowest = min(y for series in self.series for y in series.observed if y > 0)
        axes = plotting.data_and_fit(
            axes,
            self.series,
            xlabel="distance between samples (km)",
            ylabel="segments shared by a pair",
            yscale="log",
        )
        axes.set_ylim(bottom=lowest / 5)
        return axes


def fit(
    stats: Stats | FilePath,
    *,
    model: str = "power",
    errors: str = "none",
    shortest_true_cm: float = 1.0,
    min_distance: float | str = "auto",
    **options: Unpack[FitOptions],
) -> Result:
    """Fit dispersal and a density history: "power" or "constant".

    `errors` is "none" or "fastibd". Pairs closer than `min_distance` km are left out; "auto" is the
    fitted sigma, within which dispersal is not yet like diffusion.
    """
    settings, source = Settings(**options), stats
    stats = stats if isinstance(stats, Stats) else Stats.load(stats)
    model, caller = choose("model", model, models.MODELS), calling.caller(errors, shortest_true_cm)
    data, remarks = _segments(stats, caller)
    everything = SharingProblem.of(data)
    cutoff = np.finfo(float).tiny if min_distance == "auto" else _kilometres(min_distance)
    problem = _beyond(everything, cutoff)
    space = settings.apply(models.parameters(model, **_guess(problem)))
    optimum = settings.optimise(problem, space)
    if min_distance == "auto":
        problem, optimum, cutoff = _beyond_sigma(problem, space, optimum)
    segments = int(problem.counts.sum())
    described = f"{segments:,} segments among {len(stats.ids):,} samples"
    if segments < len(stats.length_cm):
        closer = len(stats.length_cm) - segments
        log.info("Left out %d segments of pairs closer than %.4g km.", closer, cutoff)
    chosen = {"errors": errors, "shortest_true_cm": shortest_true_cm, "min_distance": min_distance}
    return Result(
        model=model,
        **conclude(problem, space, optimum, settings, warnings=remarks),
        data=described,
        data_hash=provenance.data_hash(problem.distances_km, problem.pairs, problem.counts),
        series=_series(problem, space.values(optimum.point)),
        min_distance_km=float(cutoff),
        segments=segments,
        provenance=provenance.record("ibd.fit", [source], {**chosen, **options}, settings.seed),
    )


def _kilometres(distance: float | str) -> float:
    try:
        kilometres = float(distance)
    except ValueError as error:
        raise InputError(f"--min-distance must be auto or a number, not '{distance}'.") from error
    check_range("--min-distance", kilometres, 0, 1e9)
    return kilometres


def _segments(stats: Stats, caller: calling.Caller) -> tuple[Segments, list[str]]:
    edges, lengths = stats.length_edges_cm, np.array(list(stats.chromosomes_cm.values()))
    chromosome, remarks = None, []
    if (stats.chromosome >= 0).all():
        room = np.maximum(lengths - edges[0], 0)
        unseen = np.bincount(stats.chromosome, None, len(lengths)) == 0
        uncalled = unseen & (len(stats.length_cm) * room > _SURELY_SEEN * room.sum())
        chromosome, lengths = np.cumsum(~uncalled)[stats.chromosome] - 1, lengths[~uncalled]
        if uncalled.any():
            names = listing(np.array(list(stats.chromosomes_cm))[uncalled])
            remarks.append(f"Left out chromosome {names}: with no segment, it was never searched.")
    if stats.length_cm.max() > lengths.max() * 1.05 + 1:
        cause = f"a segment of {stats.length_cm.max():g} cM is longer than every chromosome."
        raise InputError(cause, "Check the chromosomes' lengths.")
    # A caller's map may run slightly past the user's lengths; no bin there can be reached.
    length_cm = np.clip(stats.length_cm, None, max(lengths.max(), edges[0]))
    data = Segments(
        geography=geography.survey(stats.coordinates, stats.geographic, stats.ends),
        length_bin=np.searchsorted(edges, length_cm, side="right").astype(np.int32) - 1,
        chromosome=chromosome,
        edges_cm=edges,
        chromosomes_cm=lengths,
        ploidy=stats.ploidy,
        caller=caller,
    )
    return data, remarks


def _beyond(problem: SharingProblem, distance_km: float) -> SharingProblem:
    first = int(np.searchsorted(problem.data.geography.distances_km, distance_km))
    problem = problem.beyond(max(first, problem.first))
    if not problem.counts.any():
        apart = f"over {distance_km:.4g} km apart" if distance_km > 1e-9 else "in different places"
        raise InputError(
            f"no segment is shared by samples {apart}.",
            "Check the coordinates. Samples must span several times the dispersal distance; "
            "--min-distance 0 keeps every pair.",
        )
    return problem


def _beyond_sigma(
    problem: SharingProblem, space: Space, optimum: Optimum
) -> tuple[SharingProblem, Optimum, float]:
    """Leave out pairs closer than sigma and refit, until no such pair is left."""
    cutoff = 0.0
    while True:
        cutoff = max(cutoff, space.values(optimum.point)["sigma"])
        if problem.distances_km[0] >= cutoff:
            return problem, optimum, cutoff
        # A poor first fit can put sigma far too high, so go a little of the way at a time.
        cutoff = min(cutoff, _distance_holding(problem, 0.1))
        problem = _beyond(problem, cutoff)
        optimum = climb(problem, space, optimum.point)


def _distance_holding(problem: SharingProblem, share: float) -> float:
    """Just past the distance within which `share` of the segments lie."""
    within = np.cumsum(problem.counts.sum(axis=1))
    return problem.distances_km[np.searchsorted(within, share * within[-1])] * (1 + 1e-9)


def _guess(problem: SharingProblem) -> dict[str, float]:
    """Sigma from how far segments reach, and density from their number."""
    reach = _distance_holding(problem, 0.5) or problem.distances_km[-1] or 1.0
    sigma = reach * np.sqrt(problem.data.edges_cm[0] / 100) / 2
    true_at_unit_density = problem.rates({"sigma": sigma, "density": 1.0}) - problem.weights[-1]
    density = (problem.pairs @ true_at_unit_density).sum() / problem.counts.sum()
    return {"sigma": float(sigma), "density": float(max(density, 1e-12))}


def _series(problem: SharingProblem, values: Values) -> list[results.Series]:
    """Sharing in up to four classes of length and twelve of distance."""
    distances, edges = problem.distances_km, problem.data.edges_cm
    reach = max(_distance_holding(problem, 0.998), 1e-9)
    ring = np.floor(12 * distances / reach)
    rings = (ring == np.unique(ring[ring < 12])[:, None]).astype(float)
    pairs = rings @ problem.pairs
    expected = problem.pairs[:, None] * problem.rates(values)
    cuts = np.searchsorted(edges[:-1], edges[0] * np.array([1, 1.5, 2, 3, np.inf]) - 1e-9)
    series = []
    for low, high in it.pairwise(cuts):
        observed, fitted = (rings @ x[:, low:high].sum(axis=1) for x in (problem.counts, expected))
        if observed.any():
            found = results.Series(
                label=f"{edges[low]:g} to {edges[high]:g} cM",
                x=(rings @ (problem.pairs * distances) / pairs).tolist(),
                observed=(observed / pairs).tolist(),
                error=(np.sqrt(observed) / pairs).tolist(),
                fitted=(fitted / pairs).tolist(),
            )
            series.append(found)
    return series
