"""What a map holds. Its figures, its report and a simulation from it need nothing else.

A shape is well-known text, and like every x and y is in the samples' own coordinates: km, or
longitude and latitude.
"""

from typing import ClassVar

import msgspec

from coalscope.core import storage
from coalscope.core.provenance import Provenance
from coalscope.ibd.results.diagnosis import LeftOut, Mended
from coalscope.ibd.results.pooled import SampleGrid
from coalscope.inference.results import Estimate

UNEVEN = 0.05  # a smaller p-value is taken to show unevenness


class Cell(msgspec.Struct, frozen=True):
    x: float
    y: float
    sigma: float
    sigma_lower: float
    sigma_upper: float
    density: float
    density_lower: float
    density_upper: float
    samples: int
    shape: str


class Unknown(msgspec.Struct, frozen=True):
    """A cell between the samples that is out of their reach."""

    x: float
    y: float
    shape: str


class Barrier(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    strength: Estimate  # crossing it is as hard as crossing so many km of the land beside it
    p_value: float  # against a strength of 0
    shape: str


class Region(msgspec.Struct, frozen=True, kw_only=True):
    """Geometric means over its known land."""

    name: str
    sigma: Estimate
    density: Estimate
    shape: str  # empty for the land outside a lone region


class Contrast(msgspec.Struct, frozen=True, kw_only=True):
    """The first region over the second."""

    regions: tuple[str, str]
    sigma_ratio: Estimate
    density_ratio: Estimate
    sigma_p_value: float
    density_p_value: float


class Period(msgspec.Struct, frozen=True, kw_only=True):
    """The map from one class of length."""

    lengths_cm: list[float]  # from and to
    age: float  # its segments' median, in generations
    uneven_p_value: float | None
    averages: dict[str, Estimate]
    cells: list[Cell]


class Demes(msgspec.Struct, frozen=True, kw_only=True):
    """The grid with its margin. A lineage takes an edge at its flow over the deme's weight."""

    places: list[tuple[float, float]]
    samples: list[int]
    is_known: list[bool]
    edges: list[tuple[int, int]]
    flows: list[float]
    weights: list[float]
    diploids: list[float]


class Contents(storage.ResultFile, frozen=True, kw_only=True):
    method: ClassVar[str] = "ibd-map"

    uneven_p_value: float | None
    averages: dict[str, Estimate]
    barriers: list[Barrier]
    regions: list[Region]
    contrasts: list[Contrast]
    change_p_value: float | None  # against one pattern for both periods
    age: float  # the segments' median, in generations, at which densities are given
    spacing_km: float
    reach_km: float  # a cell farther than this from every sample is unknown
    dimensions: int
    pull: int  # lineages gather in proportion to density to this power
    overdispersion: float  # the variance of the broad patterns' scores, over Poisson's
    penalty_weights: dict[str, float]
    converged: bool
    warnings: list[str]
    data: str  # what was fitted, in words
    left_out: LeftOut
    mended: Mended
    calling: dict[str, float] | None  # what coalscope measured of its own calls
    min_distance_km: float
    cells: list[Cell]
    unknown_cells: list[Unknown]
    periods: dict[str, Period]
    coast: str | None
    sample_grid: SampleGrid
    demes: Demes
    provenance: Provenance
    stats_provenance: Provenance | None

    @property
    def is_uneven(self) -> bool:
        """Whether the test rejects an even landscape, at 5%."""
        return self.uneven_p_value is not None and self.uneven_p_value < UNEVEN

    @property
    def per_area(self) -> str:
        """The unit of density."""
        return self.averages["density"].unit

    def extremes(self, field: str) -> tuple[Cell, Cell]:
        """The cells with the least and the greatest "sigma" or "density"."""
        ranked = sorted(self.cells, key=lambda x: getattr(x, field))
        return ranked[0], ranked[-1]
