"""Pools the table that was fitted into the few numbers that a result keeps for its figures."""

import itertools as it
from collections.abc import Sequence

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.ibd.models.histories import Custom
from coalscope.ibd.results.pooled import (
    CLASSES,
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
    mirrored, images = np.zeros(0), np.zeros((0, 0))
    if sharing.geography.images:
        squares, each = sharing.geography.images
        totals = rings * problem.pairs @ each[sharing.first :]
        far = _rings(np.sqrt(squares), history.sigma, weights := totals.sum(axis=0))
        mirrored = far @ (weights * np.sqrt(squares)) / (far @ weights)
        images = totals @ far.T / pairs[:, None]
    return Pooled(
        edges_cm=np.minimum(edges[cuts], 1e9).tolist(),  # JSON has no infinity
        distances_km=(rings @ (problem.pairs * distances) / pairs).tolist(),
        pairs=pairs.tolist(),
        segments=(rings @ np.add.reduceat(problem.counts, cuts[:-1], axis=1)).astype(int).tolist(),
        times=kernel.times.tolist(),
        widths=kernel.widths.tolist(),
        kernel=np.add.reduceat(by_bin, cuts[:-1], axis=1).tolist(),
        mirrored_km=mirrored.tolist(),
        images=images.tolist(),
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
    history, (t, _, _), _, _ = problem.sharing.at(values)
    if not isinstance(history, Custom):
        return None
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
