"""Pools the table that was fitted into the few numbers that a result keeps for its figures."""

import itertools as it
from collections.abc import Sequence

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.ibd.models import theory
from coalscope.ibd.models.histories import Custom
from coalscope.ibd.results.pooled import (
    CLASSES,
    Departure,
    Pooled,
    TabledDensity,
    class_cuts,
    class_name,
    logs_and_slopes,
)
from coalscope.inference.parameters import Values
from coalscope.inference.results import Series

_FINE_CLASSES = np.union1d(CLASSES, [1.12, 1.28, 2.4, 4])
_RINGS = 40


def pooled(problem: SharingProblem, values: Values) -> Pooled:
    sharing, edges = problem.sharing, problem.data.edges_cm
    history, kernel, chance, rates = sharing.at(values)
    # Where calls can join, the kernel is not the whole model, so it is scaled to the fitted totals.
    by_bin = (
        kernel.by_bin * (problem.pairs @ rates) / (problem.pairs @ chance @ kernel.by_bin + 1e-200)
    )
    distances = np.sqrt(sharing.stretched_squares(history))
    rings = _rings(distances, history.sigma, problem.pairs)
    pairs, cuts = rings @ problem.pairs, class_cuts(edges, _FINE_CLASSES)
    ring_km, t = rings @ (problem.pairs * distances) / pairs, _times(problem, values)
    return Pooled(
        edges_cm=np.minimum(edges[cuts], 1e9).tolist(),  # JSON has no infinity
        distances_km=ring_km.tolist(),
        pairs=pairs.tolist(),
        segments=(rings @ np.add.reduceat(problem.counts, cuts[:-1], axis=1)).astype(int).tolist(),
        times=t.tolist(),
        widths=kernel.widths.tolist(),
        kernel=np.add.reduceat(by_bin, cuts[:-1], axis=1).tolist(),
        mirrored_km=[],
        images=[],
        departure=_departure(problem, values, rings * problem.pairs / pairs[:, None], ring_km),
    )


def _times(problem: SharingProblem, values: Values) -> FloatArray:
    """The nodes of the integral, as ages of ancestors for a pair of the mean age."""
    sharing, (_, kernel, _, rates) = problem.sharing, problem.sharing.at(values)
    if sharing.geography.ages is None:
        return kernel.times
    means = sharing.geography.ages.means[sharing.first :]
    return kernel.times + np.average(means, weights=problem.pairs * rates.sum(axis=1))


def _departure(
    problem: SharingProblem, values: Values, shares: FloatArray, ring_km: FloatArray
) -> Departure | None:
    """`shares` [ring, row] are of each ring's pairs."""
    sharing, geography, t = problem.sharing, problem.data.geography, _times(problem, values)
    if geography.dimensions == 2 and not geography.gains and not geography.ages:
        return None

    def logs(scale: float) -> FloatArray:
        sigmas = {x: scale * values[x] for x in ("sigma", "sigma_past") if x in values}
        history, _, chance, _ = sharing.at({**values, **sigmas})
        plain = theory.coalescence(ring_km**2, history.variance_at(t), history.density_at(t))
        return np.log(np.maximum(shares @ chance[:, :-1], 1e-90) / np.maximum(plain, 1e-90))

    return Departure(
        log_variance=np.log(sharing.at(values).history.variance_at(t)).tolist(),
        logs=logs(1).round(4).tolist(),
        slopes=((logs(np.exp(1e-4)) - logs(1)) / 2e-4).round(3).tolist(),
    )


def _rings(distances: FloatArray, sigma: float, weights: FloatArray) -> FloatArray:
    """[ring, distance]: 1 where it belongs. Rings widen with distance, and none is empty."""
    logs = np.log(distances + sigma)
    ring = ((logs - logs.min()) / (np.ptp(logs) + 1e-9) * _RINGS).astype(int)
    return (ring == np.flatnonzero(np.bincount(ring, weights) > 0)[:, None]).astype(float)


def own_density(
    problem: SharingProblem, values: Values, free: Sequence[str]
) -> TabledDensity | None:
    """A user's function as a table, since a result cannot keep code."""
    if not isinstance(problem.sharing.at(values).history, Custom):
        return None
    t = _times(problem, values)
    logs = logs_and_slopes(lambda x: problem.sharing.history(**x).density_at(t), values, free)
    return TabledDensity(times=t.tolist(), log_density=logs.tolist())


def sharing_curves(problem: SharingProblem, values: Values) -> list[Series]:
    """Sharing in up to four classes of length and twelve of distance."""
    distances, edges = problem.sharing.distances_km, problem.data.edges_cm
    ring = np.floor(12 * distances / max(problem.distance_holding(0.998), 1e-9))
    rings = (ring == np.unique(ring[(ring < 12) & (problem.pairs > 0)])[:, None]).astype(float)
    pairs = rings @ problem.pairs
    expected = problem.pairs[:, None] * problem.sharing.at(values).rates
    cuts = class_cuts(edges, CLASSES)
    series = []
    for low, high in it.pairwise(cuts):
        observed, fitted = (rings @ x[:, low:high].sum(axis=1) for x in (problem.counts, expected))
        if observed.any():
            found = Series(
                label=class_name(edges[low], edges[high]),
                x=(rings @ (problem.pairs * distances) / pairs).tolist(),
                observed=(observed / pairs).tolist(),
                error=(np.sqrt(observed) / pairs).tolist(),
                fitted=(fitted / pairs).tolist(),
            )
            series.append(found)
    return series
