"""The barriers and regions that the user draws."""

from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath
from coalscope.ibd.fitting.habitats import drawings
from coalscope.ibd.fitting.habitats.drawings import Projection
from coalscope.ibd.mapping.model.grid import Grid

MOST_DRAWN = 12  # barriers, or regions
ELSEWHERE = "elsewhere"


def _read(path: FilePath | None, projection: Projection, dimensions: int) -> dict[str, Any]:
    """Shapes by name. Features of one name are one shape."""
    import shapely

    named: dict[str, list[Any]] = {}
    for name, parts, _ in drawings.read(path, projection, dimensions) if path is not None else ():
        named.setdefault(name, []).extend(parts)
    if len(named) > MOST_DRAWN:
        cause = f"it holds {len(named):,} shapes, and at most {MOST_DRAWN} can be compared."
        raise InputError(cause, "Give the parts of one shape the same name.", file=path)
    if dimensions == 2:
        return {name: drawings.area(parts) for name, parts in named.items()}
    return {name: shapely.line_merge(shapely.union_all(parts)) for name, parts in named.items()}


class Questions:
    def __init__(self, barriers: FilePath | None, regions: FilePath | None, projection: Projection):
        self._files, self._projection = (barriers, regions), projection
        self.barriers, self.regions = _read(barriers, projection, 1), _read(regions, projection, 2)

    def _missed(self, cause: str, file: FilePath | None) -> InputError:
        remedy = f"The file must be in the samples' own coordinates: {self._projection.units}."
        return InputError(cause, remedy, file=file)

    def with_barriers(self, grid: Grid, km: FloatArray) -> Grid:
        grid = grid.crossed_by([*self.barriers.values()], km)
        for name, cosines in zip(self.barriers, grid.crossings):
            if not cosines[grid.is_free[grid.edges].all(axis=1)].any():
                raise self._missed(
                    f"barrier {name} does not pass among the samples.", self._files[0]
                )
        return grid

    def region_weights(self, grid: Grid) -> list[tuple[str, FloatArray]]:
        """Each deme's known land in each region. A lone region is compared with the rest."""
        import shapely

        measure, found = shapely.area if grid.dimensions == 2 else shapely.length, []
        for name, shape in self.regions.items():
            if not (weights := measure(grid.shapes & shape) * grid.is_known).any():
                raise self._missed(f"region {name} is out of the samples' reach.", self._files[1])
            found.append((name, weights))
        if (
            len(found) == 1
            and (rest := grid.sizes * grid.is_known - weights).max() > 1e-6 * weights.max()
        ):
            found.append((ELSEWHERE, np.maximum(rest, 0)))
        return found
