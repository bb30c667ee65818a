"""The demes of a map: squares cut by the coast, or stretches of river."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.ibd.fitting.habitats.outlines import Outline
from coalscope.ibd.models import rivers
from coalscope.ibd.models.habitats import Box

DEMES, MOST_CHOSEN = 200, 400  # within reach of the samples
_MARGIN = 3  # reaches of land beyond the samples; the grid's own rim then has no effect on them
_SLIVER = 0.03  # the least share of a square that is a deme
_MOST_DEMES = 4000  # with the margin
_GRAZING = 0.05  # a floor for the cosine between a step and a barrier's normal


@dataclass(frozen=True, kw_only=True, eq=False)
class Grid:
    """Between two demes, lineages flow at sigma² / 2 times the edge's coupling."""

    spacing_km: float
    dimensions: int
    shapes: Any  # [deme], shapely's
    centres: FloatArray  # [deme, 2]; of its whole square
    sizes: FloatArray  # km², or km of river
    edges: IntArray  # [edge, 2]
    couplings: FloatArray  # the length of the shared side, over the distance between the centres
    deme_of: IntArray  # [sample]
    is_known: BoolArray  # [deme]: within reach of a sample
    is_free: BoolArray  # known, or in a gap between samples; the rest is like the nearest free deme
    # [barrier, edge]: the cosine between the step and the barrier's normal, or 0 if uncrossed
    crossings: FloatArray

    @cached_property
    def parts(self) -> IntArray:
        return rivers.components(self.edges, len(self.sizes))

    def crossed_by(self, barriers: list[Any], km: FloatArray) -> Self:
        """The grid with these barriers, and with each sample in a deme on its own side of them."""
        import shapely
        from scipy.spatial import KDTree

        if not barriers:
            return self
        centres = self._off_centres
        near = KDTree(centres).query(km, min(6, len(centres)))[1]
        near = np.column_stack([self.deme_of, near])
        paths = shapely.linestrings(np.stack(np.broadcast_arrays(km[:, None], centres[near]), 2))
        is_clear = ~shapely.crosses(paths, shapely.union_all(barriers))
        is_clear &= self.parts[near] == self.parts[near[:, :1]]
        deme_of = near[np.arange(len(km)), is_clear.argmax(axis=1)]
        return replace(self, crossings=self.crossings_of(barriers), deme_of=deme_of)

    @property
    def _off_centres(self) -> FloatArray:
        """The centres, moved slightly so that a barrier through one of them has a definite side."""
        return self.centres + self.spacing_km * np.array([1.3e-6, 0.7e-6])

    def crossings_of(self, barriers: list[Any]) -> FloatArray:
        """The cosines for `crossings`. A step that meets a line twice has not crossed it."""
        import shapely

        ends, found = self._off_centres[self.edges], np.zeros((len(barriers), len(self.edges)))
        for line, cosines in zip(barriers, found):
            meetings = shapely.get_num_coordinates(shapely.linestrings(ends) & line)
            crossed = np.flatnonzero(meetings % 2)
            cosines[crossed] = self._cosines(ends[crossed], line)
        return found

    def _cosines(self, ends: FloatArray, line: Any) -> FloatArray:
        import shapely

        if self.dimensions == 1:
            return np.ones(len(ends))
        at = shapely.line_locate_point(line, shapely.points(ends.mean(axis=1)))
        before, after = (
            shapely.get_coordinates(shapely.line_interpolate_point(line, np.maximum(at + x, 0)))
            for x in (-self.spacing_km / 2, self.spacing_km / 2)
        )
        turn = ((after - before) @ [1, 1j]) / ((ends[:, 1] - ends[:, 0]) @ [1, 1j])
        return np.maximum(np.abs(np.sin(np.angle(turn))), _GRAZING)


def habitat_shape(outline: Outline, km: FloatArray) -> Any:
    """The habitat on the map of the samples at `km`; None for an endless plane."""
    import shapely

    habitat = outline.habitat
    if outline.drawn is not None or (habitat.dimensions == 2 and not habitat.has_edges):
        return outline.drawn
    assert isinstance(habitat, Box)
    own, far = habitat.km - habitat.km.mean(axis=0), 10 * np.ptp(habitat.km)
    axes = np.linalg.lstsq(own, km - km.mean(axis=0))[0]
    sides = np.clip(habitat.edges - habitat.km.mean(axis=0)[:, None], -far, far)
    if habitat.dimensions == 1:
        return shapely.LineString(sides.T @ axes + km.mean(axis=0))
    corners = shapely.get_coordinates(shapely.box(*sides.T.ravel()))
    return shapely.Polygon(corners @ axes + km.mean(axis=0))


def laid_out(km: FloatArray, habitat: Any, reach_km: float, demes: int | None) -> Grid:
    """A grid with about `demes` within reach of the samples at `km`, and a margin of more."""
    import shapely

    points = shapely.multipoints(np.unique((km / reach_km * 4).round(), axis=0) * reach_km / 4)
    is_line = habitat is not None and shapely.get_dimensions(habitat) == 1
    dimensions, measure = (1, shapely.length) if is_line else (2, shapely.area)

    def land(within_km: float) -> Any:
        near = shapely.union_all(shapely.buffer(shapely.get_parts(points), within_km, quad_segs=4))
        return near if habitat is None else near & habitat

    known = measure(land(reach_km))
    demes = demes or int(
        np.clip(known / (reach_km / (3 - dimensions)) ** dimensions, DEMES, MOST_CHOSEN)
    )
    spacing = (known / demes) ** (1 / dimensions)
    for _ in range(3):  # a deme that holds a sample is known, however large it is
        spacing = (measure(land(max(reach_km, 0.6 * spacing))) / demes) ** (1 / dimensions)
    whole = land(max(_MARGIN * reach_km, 2 * spacing))
    if measure(whole) > _MOST_DEMES * spacing**dimensions:
        cause = f"{demes:,} demes are far finer than these data can resolve."
        raise InputError(cause, "Lower --demes.")
    found = _stretches(whole, spacing) if is_line else squares(whole, *_aligned(km, spacing))
    return _with_samples(found, km, reach_km)


def _aligned(km: FloatArray, spacing: float) -> tuple[float, FloatArray]:
    """A spacing near that one, and a corner, which put the samples near the squares' centres."""
    tried = spacing * np.geomspace(0.88, 1.12, 121)
    phases = np.exp(2j * np.pi * km[:2000] / tried[:, None, None]).mean(axis=1)
    best = np.abs(phases).sum(axis=1).argmax()
    return float(tried[best]), tried[best] * (np.angle(phases[best]) / (2 * np.pi) - 0.5)


def _bare(spacing: float, shapes: Any, **graph: Any) -> Grid:
    import shapely

    none, dimensions = np.zeros(len(shapes), bool), int(shapely.get_dimensions(shapes[0]))
    return Grid(
        spacing_km=float(spacing),
        dimensions=dimensions,
        shapes=shapes,
        sizes=(shapely.length if dimensions == 1 else shapely.area)(shapes),
        deme_of=np.empty(0, int),
        is_known=none,
        is_free=none,
        crossings=np.empty((0, len(graph["edges"]))),
        **graph,
    )


def _stretches(lines: Any, spacing: float) -> Grid:
    import shapely

    pieces = rivers.Pieces.of(shapely.line_merge(lines), spacing)
    graph = {"centres": pieces.middles, "edges": pieces.edges, "couplings": pieces.couplings}
    return _bare(spacing, pieces.lines, **graph)


def squares(land: Any, spacing: float, corner: FloatArray) -> Grid:
    """Cut the land into squares. Each separate piece is a deme, so that no step crosses water."""
    import shapely

    land = shapely.simplify(land, spacing / 50)
    low, high = np.floor((np.reshape(land.bounds, (2, 2)) - corner) / spacing).astype(int)
    lows = corner + spacing * (low + np.indices(high - low + 1).reshape(2, -1).T)
    boxes = shapely.box(*lows.T, *(lows + spacing).T)
    touched = np.sort(shapely.STRtree(boxes).query(land, "intersects"))
    shapes, square = shapely.get_parts(boxes[touched] & land, return_index=True)
    is_kept, thin = shapely.area(shapes) > _SLIVER * spacing**2, spacing * 1e-4
    shapes, square = shapes[is_kept], touched[square[is_kept]]
    edges = shapely.STRtree(shapes).query(shapes, "dwithin", thin / 2).T
    edges = edges[square[edges[:, 0]] < square[edges[:, 1]]]
    widened = shapely.buffer(shapes, thin, join_style="mitre")
    couplings = shapely.area(widened[edges[:, 0]] & shapes[edges[:, 1]]) / thin / spacing
    is_side = couplings > 1e-2
    graph = {"edges": edges[is_side], "couplings": couplings[is_side].round(3)}
    return _bare(spacing, shapes, centres=lows[square] + spacing / 2, **graph)


def _with_samples(grid: Grid, km: FloatArray, reach_km: float) -> Grid:
    """The samples' demes, and those that they reach. Parts without any sample are dropped."""
    import shapely
    from scipy.spatial import KDTree

    deme_of = shapely.STRtree(grid.shapes).nearest(shapely.points(km))
    is_kept = np.isin(grid.parts, grid.parts[deme_of])
    index, has_edge = np.cumsum(is_kept) - 1, is_kept[grid.edges[:, 0]]
    centres, deme_of = grid.centres[is_kept], index[deme_of]
    is_known = KDTree(km).query(centres)[0] <= reach_km
    is_known[deme_of] = True
    hull = shapely.multipoints(centres[deme_of]).convex_hull
    return replace(
        grid,
        shapes=grid.shapes[is_kept],
        centres=centres,
        sizes=grid.sizes[is_kept],
        edges=index[grid.edges[has_edge]],
        couplings=grid.couplings[has_edge],
        crossings=grid.crossings[:, has_edge],
        deme_of=deme_of,
        is_known=is_known,
        is_free=is_known | shapely.intersects_xy(hull, *centres.T),
    )
