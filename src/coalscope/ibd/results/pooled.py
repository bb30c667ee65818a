"""A fit's data in a few kilobytes, however many the samples, and what figures compute from that."""

import itertools as it
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.ibd.models import theory
from coalscope.inference.parameters import Values

CLASSES = np.array([1, 1.5, 2, 3, np.inf])  # of length in figures, over the shortest length
GRID_CELLS = 48  # along the longer side of the map


class SampleGrid(msgspec.Struct, frozen=True, kw_only=True):
    """Samples counted in square cells, so that a figure gives away nobody's exact position."""

    geographic: bool
    corner: tuple[float, float]  # east and north, as `east_north` gives them
    cell_size: float
    cells: list[int]  # GRID_CELLS x cells to the east + cells to the north
    counts: list[int]
    shrink: float = 1.0  # a cell's extent to the north, over `cell_size`

    @classmethod
    def of(cls, coordinates: FloatArray, geographic: bool) -> Self:
        xy = east_north(coordinates, geographic)
        corner, shrink = xy.min(axis=1), east_over_north(xy[1], geographic)
        offsets = (xy - corner[:, None]) / [[1], [shrink]]
        size = float(offsets.max()) / (GRID_CELLS - 1) or 1.0
        east, north = (offsets / size + 0.5).astype(int)
        counts = np.bincount(GRID_CELLS * east + north)
        cells = np.flatnonzero(counts)
        return cls(
            geographic=geographic,
            corner=tuple(corner.tolist()),
            cell_size=size,
            cells=cells.tolist(),
            counts=counts[cells].tolist(),
            shrink=shrink,
        )

    def centres(self) -> FloatArray:
        east, north = np.divmod(self.cells, GRID_CELLS)
        return np.c_[self.corner].T + self.cell_size * np.array([east, north * self.shrink])


def east_over_north(north: FloatArray | list[float], geographic: bool) -> float:
    """The length of a unit to the east over that of one to the north, among these places."""
    return max(float(np.cos(np.radians(np.mean(north)))), 0.005) if geographic else 1.0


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


class LinearHistory(NamedTuple):
    """A history near its estimate, at some times. Each part is as `logs_and_slopes` gives it."""

    log_variance: FloatArray
    log_density: FloatArray


class TabledDensity(msgspec.Struct, frozen=True, kw_only=True):
    """Density at some times, and how it moves with each free parameter."""

    times: list[float]
    log_density: list[list[float]]  # its values, and then its slope in each parameter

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


class Departure(msgspec.Struct, frozen=True, kw_only=True):
    """The chance of coalescing, over that for samples of one age on an endless plane."""

    log_variance: list[float]  # [time], at the estimate
    logs: list[list[float]]  # [ring, time]
    slopes: list[list[float]]  # of those, in the log variance


class Pooled(msgspec.Struct, frozen=True, kw_only=True):
    """The table that was fitted, in rings of distance and classes of length."""

    edges_cm: list[float]
    distances_km: list[float]  # [ring], stretched where dispersal has a direction
    pairs: list[float]  # [ring]
    segments: list[list[int]]  # [ring, class]
    times: list[float]  # the nodes of the integral over the segments' age
    widths: list[float]  # and their weights
    kernel: list[list[float]]  # [time, class], with a last row of false positives
    mirrored_km: list[float]  # from 0.2.0, with coasts: distances to mirror images
    images: list[list[float]]  # [ring, those]: their number, for one pair
    departure: Departure | None = None

    def chance(
        self, log_variance: FloatArray, log_density: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Of coalescing, summed over each ring's pairs, and its slope in the log variance.

        Both are [..., ring, time], for a history [..., time].
        """
        squares = np.square([*self.distances_km, *self.mirrored_km])
        variance, density = (
            np.exp(np.clip(x, -100, 100))[..., None, :] for x in (log_variance, log_density)
        )
        chance = np.maximum(theory.coalescence(squares, variance, density), 1e-90)
        widening, pairs = theory.widening(squares, variance), np.diag(self.pairs)
        if own := self.departure:
            moved = (np.log(variance) - own.log_variance) * own.slopes
            chance, widening = (
                chance * np.exp(own.logs + moved.clip(-100, 100)),
                widening + own.slopes,
            )
        pairs = np.hstack([pairs, pairs @ self.images]) if self.mirrored_km else pairs
        return pairs @ chance, pairs @ (chance * widening)

    def ages(self, history: LinearHistory) -> dict[str, FloatArray]:
        """For each class of length, the share of all true segments in a tenfold range of age."""
        segments = self._by_age(history)
        return self._by_class(segments.T * np.log(10) * self.times / self.widths / segments.sum())

    def totals(self, history: LinearHistory) -> dict[str, FloatArray]:
        """For each class of length, the segments observed and expected."""
        expected = self._by_age(history).sum(axis=0) + sum(self.pairs) * np.array(self.kernel[-1])
        return self._by_class(np.column_stack([np.sum(self.segments, axis=0), expected]))

    def _by_age(self, history: LinearHistory) -> FloatArray:
        """True segments [time, class]. The `history` is at the table's times."""
        chance = self.chance(history.log_variance[0], history.log_density[0])[0]
        return chance.sum(axis=0)[:, None] * self.kernel[:-1]

    def _by_class(self, rows: FloatArray) -> dict[str, FloatArray]:
        edges = self.edges_cm
        return {
            class_name(edges[low], edges[high]): rows[low:high].sum(axis=0)
            for low, high in it.pairwise(class_cuts(np.array(edges), CLASSES))
        }


def class_cuts(edges_cm: FloatArray, classes: FloatArray) -> IntArray:
    """The indices of the edges at which classes of length begin, and then of the last."""
    return np.unique(np.searchsorted(edges_cm[:-1], edges_cm[0] * classes - 1e-9))


def class_name(low: float, high: float) -> str:
    return f"{low:g} to {high:g} cM" if high < 1e9 else f"over {low:g} cM"
