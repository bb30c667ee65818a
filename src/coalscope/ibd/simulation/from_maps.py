"""Uneven landscapes to simulate on: a fitted map, or polygons that the user draws."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, check_range
from coalscope.core.storage import CELLS, FilePath
from coalscope.core.tables.files import read_text
from coalscope.ibd.fitting.geography import on_sphere
from coalscope.ibd.fitting.habitats import drawings
from coalscope.ibd.mapping.model import grid as grids
from coalscope.ibd.mapping.model.lattice import Walk
from coalscope.ibd.mapping.results import Map
from coalscope.ibd.simulation.landscapes import Tracing, through_pedigree

_DEMES, _MOST_DEMES = 2500, 20_000  # of a drawing
_NARROWEST = 4  # the width of a drawing, over its least sigma


@dataclass(frozen=True, kw_only=True, eq=False)
class Uneven:
    """Demes on any graph. Lineages walk on it as they do in the model of `ibd map`."""

    walk: Walk
    places: FloatArray  # [deme, 2], as in a sample table: x and y, or latitude and longitude
    geographic: bool
    spacing_km: float
    sampled: IntArray  # the deme of each of a fitted map's own samples
    open_to_samples: IntArray  # demes
    beta: float = 0.0
    age: float = 1.0  # at which the demes have the walk's numbers of diploids

    @classmethod
    def of(cls, source: Map | FilePath, spacing: float | None) -> Self:
        if not isinstance(source, Map):
            if not _is_result(Path(source)):
                return cls._drawn(Path(source), spacing)
            source = Map.load(source)
        if spacing is not None:
            raise InputError("a fitted map has its own demes.", "Leave out --spacing.")
        demes, geographic = source.demes, source.sample_grid.geographic
        return cls(
            walk=Walk(*(np.array(getattr(demes, name)) for name in Walk._fields)),
            places=np.array(demes.places)[:, :: -1 if geographic else 1],
            geographic=geographic,
            spacing_km=source.spacing_km,
            sampled=np.arange(len(demes.samples)).repeat(demes.samples),
            open_to_samples=np.flatnonzero(demes.is_known),
            beta=source.averages["beta"].estimate,
            age=source.age,
        )

    @classmethod
    def _drawn(cls, path: Path, spacing: float | None) -> Self:
        """Read a landscape from GeoJSON. Where polygons overlap, the later one holds."""
        import shapely

        plane = drawings.Projection(None)
        patches, lines = drawings.read(path, plane, 2), drawings.read(path, plane, 1, needed=False)
        values = np.array([[_number(x, y, path) for y in ("sigma", "density")] for x in patches])
        shapes = [drawings.area(x.parts) for x in patches]
        land, sigma = shapely.union_all(shapes), values[:, 0].min()
        if not land.area > (_NARROWEST * sigma) ** 2:
            cause = f"the landscape is under {_NARROWEST} sigma wide."
            raise InputError(cause, "Its coordinates must be x and y in km.", file=path)
        finest = values[:, 1].min() ** -0.5  # a deme holds at least one diploid
        spacing = max(sigma, finest, np.sqrt(land.area / _DEMES)) if spacing is None else spacing
        check_range("the spacing", spacing, finest, np.sqrt(land.area))
        check_range("the number of demes", land.envelope.area // spacing**2, 4, _MOST_DEMES)
        grid = grids.squares(land, float(spacing), np.array(land.bounds[:2]))
        inside = shapely.point_on_surface(grid.shapes)
        distances = shapely.distance(inside[:, None], shapes[::-1])
        sigmas, densities = values[::-1][distances.argmin(axis=1)].T
        crossings = grid.crossings_of([shapely.union_all(x.parts) for x in lines])
        strengths = np.array([_number(x, "strength", path) for x in lines]) / spacing
        lengths = 1 + strengths @ (1 / np.where(crossings > 0, crossings, np.inf))
        resistances = lengths * (sigmas[grid.edges] ** -2).mean(axis=1)
        return cls(
            walk=Walk.of(grid, resistances**-0.5, densities, 0),
            places=shapely.get_coordinates(inside).round(5),
            geographic=False,
            spacing_km=grid.spacing_km,
            sampled=np.empty(0, int),
            open_to_samples=np.arange(len(sigmas)),
        )

    def _km(self, coordinates: FloatArray) -> FloatArray:
        return on_sphere(coordinates, about=self.places) if self.geographic else coordinates

    @property
    def width_km(self) -> float:
        return float(np.ptp(self._km(self.places), axis=0).max()) + self.spacing_km

    def demes_of(self, samples: FloatArray, rng: np.random.Generator) -> IntArray:
        """For a number of samples, demes at random; for their coordinates, the nearest."""
        from scipy.spatial import KDTree

        if not samples.ndim:
            return np.resize(rng.permutation(self.open_to_samples), int(samples))
        if samples.shape[1:] == (2,) and np.isfinite(samples).all():
            distances, demes = KDTree(self._km(self.places)).query(self._km(samples))
            if distances.max() <= self.spacing_km:
                return demes
        units = "latitude and longitude" if self.geographic else "x and y in km"
        raise InputError("samples must lie within the landscape.", f"Give their {units}.")

    def trace(self, demes: IntArray, tracing: Tracing, rng: np.random.Generator) -> FloatArray:
        """Segments (genome, genome, chromosome, start, end) among the genomes in `demes`."""
        from coalscope.ibd.simulation import _pedigree

        t = np.arange(1.0, tracing.ages.max() + tracing.generations + 1)
        edges, flows, weights, diploids = self.walk
        order = np.argsort(edges.ravel(), kind="stable")
        tails, flows = edges.ravel()[order], flows.repeat(2)[order]
        totals = np.bincount(tails, flows, len(weights))
        # Each deme's chances sum to 1, so the running sum rises by 1 from deme to deme.
        islets = np.cumsum(totals == 0)[tails]
        moves = _pedigree.Moves(
            rates=totals / weights,
            thresholds=np.cumsum(flows / totals[tails]) + islets,
            targets=edges[:, ::-1].ravel()[order].astype(np.int64),
        )
        pedigree = _pedigree.Pedigree(
            kernel=_pedigree.GRAPH,
            side=len(weights),
            wraps=False,
            shape=np.eye(2),
            patches=diploids[:, None].copy(),
            sizes=(t / self.age) ** -self.beta,
            scales=np.ones(len(t)),
            seeds=rng.integers(2**63, size=len(t)),
            selfing=float(tracing.selfing),
            moves=moves,
        )
        return through_pedigree(pedigree, np.column_stack([demes, 0 * demes]), tracing)


def _is_result(path: Path) -> bool:
    """Whether it is one of coalscope's documents rather than a drawing."""
    try:
        document = msgspec.json.decode(read_text(path), type=dict[str, Any])
    except msgspec.DecodeError:
        return False
    if document.get("format") == CELLS:
        cause = "it holds only the known cells of a map."
        raise InputError(cause, "Give the result that `ibd map -o` wrote.", file=path)
    return "type" not in document


def _number(drawing: drawings.Drawing, name: str, path: Path) -> float:
    """A positive number from a feature's properties. A GIS may have saved it as text."""
    try:
        value = float(drawing.properties[name])
    except (KeyError, TypeError, ValueError):
        value = np.nan
    if not 1e-9 < value < 1e9:
        cause = f"feature {drawing.name} needs a positive number as its property '{name}'."
        remedy = "A polygon has a sigma and a density, and a line has a strength in km."
        raise InputError(cause, remedy, file=path)
    return value
