"""A fit's data in a few kilobytes, however many the samples, and what figures compute from that."""

import itertools as it
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.ibd.models import theory
from coalscope.ibd.models.histories import History
from coalscope.inference.parameters import Values
from coalscope.inference.results import Series

CLASSES = np.array([1, 1.5, 2, 3, np.inf])  # of length in figures, over the shortest length
GRID_CELLS = 48  # along the longer side of the map

_FINE_CLASSES = np.union1d(CLASSES, [1.12, 1.28, 2.4, 4])
_RINGS = 40


class SampleGrid(msgspec.Struct, frozen=True, kw_only=True):
    """Samples counted in square cells, so that a figure gives away nobody's exact position."""

    geographic: bool
    corner: tuple[float, float]  # east and north, as `east_north` gives them
    cell_size: float
    cells: list[int]  # GRID_CELLS x cells to the east + cells to the north
    counts: list[int]

    @classmethod
    def of(cls, coordinates: FloatArray, geographic: bool) -> Self:
        xy = east_north(coordinates, geographic)
        corner = xy.min(axis=1)
        size = float((xy.max(axis=1) - corner).max()) / (GRID_CELLS - 1) or 1.0
        east, north = ((xy - corner[:, None]) / size + 0.5).astype(int)
        counts = np.bincount(GRID_CELLS * east + north)
        cells = np.flatnonzero(counts)
        return cls(
            geographic=geographic,
            corner=tuple(corner.tolist()),
            cell_size=size,
            cells=cells.tolist(),
            counts=counts[cells].tolist(),
        )

    def centres(self) -> FloatArray:
        return np.c_[self.corner].T + self.cell_size * np.array(np.divmod(self.cells, GRID_CELLS))


def east_north(coordinates: FloatArray, geographic: bool, near: float | None = None) -> FloatArray:
    """[axis, sample]. Longitudes run on across the date line, within 180 degrees of `near`."""
    if not geographic:
        return np.array(coordinates.T, order="C")
    latitude, longitude = coordinates.T
    if near is None:
        near = np.angle(
            np.exp(1j * np.radians(longitude[:: 1 + len(longitude) // 500])).sum(), True
        )
    return np.array([(longitude - near + 180) % 360 - 180 + near, latitude])


class Course(msgspec.Struct, frozen=True, kw_only=True):
    """Density at some times, and how it moves with each free parameter."""

    times: list[float]
    log_density: list[list[float]]  # its values, and then its slope in each parameter

    @classmethod
    def of(cls, problem: SharingProblem, values: Values, free: Sequence[str]) -> Self:
        history = problem.family.history
        t = problem.lengths.nodes(history(values).breaks)[0]
        logs = logs_and_slopes(lambda x: history(x).density_at(t), values, free)
        return cls(times=t.tolist(), log_density=logs.tolist())

    def at(self, t: FloatArray) -> FloatArray:
        return np.array([np.interp(np.log(t), np.log(self.times), x) for x in self.log_density])


def logs_and_slopes(
    function: Callable[[Values], FloatArray], values: Values, free: Sequence[str]
) -> FloatArray:
    """The logarithm of a function, and in the next rows its slope in each `free` parameter."""
    rows = [np.log(function(values))]
    for name in free:
        size = 1e-6 * (abs(values[name]) or 1e-3)
        for step in (size, -size):
            try:
                rows.append(
                    (np.log(function({**values, name: values[name] + step})) - rows[0]) / step
                )
                break
            except InputError:  # past the end of the model's range
                continue
        else:
            rows.append(0 * rows[0])
    return np.array(rows)


class Pooled(msgspec.Struct, frozen=True, kw_only=True):
    """The table that was fitted, in rings of distance and classes of length."""

    edges_cm: list[float]
    distances_km: list[float]  # [ring], stretched where dispersal has a direction
    pairs: list[float]  # [ring]
    segments: list[list[int]]  # [ring, class]
    times: list[float]  # the nodes of the integral over the segments' age
    widths: list[float]  # and their weights
    kernel: list[list[float]]  # [time, class], as `Lengths.by_bin`
    mirrored_km: list[float] = []  # with coasts: distances to mirror images
    images: list[list[float]] = []  # [ring, those]: their number, for one pair

    @classmethod
    def of(cls, problem: SharingProblem, history: History) -> Self:
        geography, edges = problem.data.geography, problem.data.edges_cm
        distances = problem.distances_km
        if geography.sectors > 1:
            stretch = theory.stretch(history, geography.directions[problem.first :])
            distances = distances * np.sqrt(stretch)
        rings = _rings(distances, history.sigma, problem.pairs)
        pairs, cuts = rings @ problem.pairs, class_cuts(edges, _FINE_CLASSES)
        times, widths = problem.lengths.nodes(history.breaks)
        counts, kernel = (
            np.add.reduceat(x, cuts[:-1], axis=1)
            for x in (problem.counts, problem.lengths.by_bin(history.breaks))
        )
        mirrored, images = np.zeros(0), np.zeros((0, 0))
        if geography.images:
            squares, each = geography.images
            totals = rings * problem.pairs @ each[problem.first :]
            far = _rings(np.sqrt(squares), history.sigma, weights := totals.sum(axis=0))
            mirrored = far @ (weights * np.sqrt(squares)) / (far @ weights)
            images = totals @ far.T / pairs[:, None]
        return cls(
            edges_cm=np.minimum(edges[cuts], 1e9).tolist(),  # JSON has no infinity
            distances_km=(rings @ (problem.pairs * distances) / pairs).tolist(),
            pairs=pairs.tolist(),
            segments=(rings @ counts).astype(int).tolist(),
            times=times.tolist(),
            widths=widths.tolist(),
            kernel=kernel.tolist(),
            mirrored_km=mirrored.tolist(),
            images=images.tolist(),
        )

    def chance(
        self, log_variance: FloatArray, log_density: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Of coalescing, summed over each ring's pairs, and its slope in the log variance.

        Both are [..., ring, time], for a history [..., time].
        """
        distances = np.array([*self.distances_km, *self.mirrored_km])
        exponent = distances[:, None] ** 2 / 4 * np.exp(-log_variance)[..., None, :]
        level = (np.log(8 * np.pi) + log_variance + log_density)[..., None, :]
        chance = np.exp(np.clip(-exponent - level, -200, 200))
        pairs = np.diag(self.pairs)
        pairs = np.hstack([pairs, pairs @ self.images]) if self.mirrored_km else pairs
        return pairs @ chance, pairs @ (chance * (exponent - 1))

    def ages(self, history: "Linear") -> dict[str, FloatArray]:
        """For each class of length, the share of all true segments in a tenfold range of age."""
        segments = self._by_age(history)
        return self._by_class(segments.T * np.log(10) * self.times / self.widths / segments.sum())

    def totals(self, history: "Linear") -> dict[str, FloatArray]:
        """For each class of length, the segments observed and expected."""
        expected = self._by_age(history).sum(axis=0) + sum(self.pairs) * np.array(self.kernel[-1])
        return self._by_class(np.column_stack([np.sum(self.segments, axis=0), expected]))

    def _by_age(self, history: "Linear") -> FloatArray:
        """True segments [time, class]. The `history` is at the table's times."""
        chance = self.chance(history.log_variance[0], history.log_density[0])[0]
        return chance.sum(axis=0)[:, None] * self.kernel[:-1]

    def _by_class(self, rows: FloatArray) -> dict[str, FloatArray]:
        edges = self.edges_cm
        return {
            class_name(edges[low], edges[high]): rows[low:high].sum(axis=0)
            for low, high in it.pairwise(class_cuts(np.array(edges), CLASSES))
        }


class Linear(NamedTuple):
    """A history near its estimate. Each part is as `logs_and_slopes` gives it."""

    log_variance: FloatArray
    log_density: FloatArray


def sharing_curves(problem: SharingProblem, values: Values) -> list[Series]:
    """Sharing in up to four classes of length and twelve of distance."""
    distances, edges = problem.distances_km, problem.data.edges_cm
    ring = np.floor(12 * distances / max(problem.distance_holding(0.998), 1e-9))
    rings = (ring == np.unique(ring[(ring < 12) & (problem.pairs > 0)])[:, None]).astype(float)
    pairs = rings @ problem.pairs
    expected = problem.pairs[:, None] * problem.rates(values)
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


def class_cuts(edges_cm: FloatArray, classes: FloatArray) -> IntArray:
    """The indices of the edges at which classes of length begin, and then of the last."""
    return np.unique(np.searchsorted(edges_cm[:-1], edges_cm[0] * classes - 1e-9))


def class_name(low: float, high: float) -> str:
    return f"{low:g} to {high:g} cM" if high < 1e9 else f"over {low:g} cM"


def _rings(distances: FloatArray, sigma: float, weights: FloatArray) -> FloatArray:
    """[ring, distance]: 1 where it belongs. Rings widen with distance, and none is empty."""
    logs = np.log(distances + sigma)
    ring = ((logs - logs.min()) / (np.ptp(logs) + 1e-9) * _RINGS).astype(int)
    return (ring == np.flatnonzero(np.bincount(ring, weights) > 0)[:, None]).astype(float)
