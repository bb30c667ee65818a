"""How ancestors move: on a grid of demes, or in continuous space."""

import itertools as it
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, check_positive, check_range, choose
from coalscope.ibd.models.histories import History

if TYPE_CHECKING:
    from coalscope.ibd.simulation._pedigree import Pedigree

KERNELS = ("gaussian", "laplace", "uniform", "stepping-stone", "fleming-viot")  # see `_pedigree`
FINEST_CM = 1e-4  # of the pieces that a detectable segment is joined from


@dataclass(frozen=True)
class Tracing:
    """What is followed back in time."""

    lengths_cm: FloatArray  # of the chromosomes
    shortest_cm: float
    generations: int
    detectable: bool  # whether shorter segments are wanted too, where they could be joined
    ploidy: int
    ages: IntArray  # [sample], in generations before the youngest
    selfing: float


@dataclass(frozen=True)
class Landscape:
    """A square, with a deme at the centre of each cell unless space is continuous."""

    history: History
    kernel: str
    side: int  # in cells
    spacing_km: float
    wraps: bool  # a torus, or else reflecting edges
    patches: FloatArray | None  # [east, north]: what multiplies the density
    dimensions: int  # or 1, for the southernmost row of cells alone

    @classmethod
    def of(
        cls,
        history: History,
        kernel: str,
        width: float,
        spacing: float | None,
        edges: str,
        patches: ArrayLike | None,
        dimensions: int,
    ) -> Self:
        """From the arguments of `simulate`, checked."""
        kernel = choose("dispersal kernel", kernel, KERNELS)
        wraps = choose("kind of edges", edges, ("torus", "reflecting")) == "torus"
        if spacing is None:  # a whole number of diploids in each deme
            density = float(history.density_at(np.array([25.0]))[0])
            area = 4 * history.sigma**2 if kernel == "stepping-stone" else history.sigma**2 / 2
            spacing = math.sqrt(math.ceil(density * area) / density)
            if dimensions == 1:
                spacing = math.ceil(density * math.sqrt(area)) / density
        check_positive("the spacing", spacing)
        side = round(width / spacing)
        check_range("the number of demes along a side", side, 1, 100_000)
        check_range("sigma over the spacing", max(history.sigmas) / spacing, 0, 100_000)
        patches = None if patches is None else np.asarray(patches, float)
        if patches is not None and not (patches.shape == (side, side) and (patches > 0).all()):
            raise InputError(
                f"patches must be {side} by {side} positive numbers, one for each deme."
            )
        if kernel == "fleming-viot":  # it has no demes, so the width is kept exactly
            spacing = width / side
        if dimensions == 1 and (
            kernel == "fleming-viot" or history.stretch_ew or history.stretch_ne
        ):
            raise InputError("a line takes neither fleming-viot nor a direction of dispersal.")
        return cls(history, kernel, side, spacing, wraps, patches, dimensions)

    @property
    def width_km(self) -> float:
        return self.side * self.spacing_km

    def settle(self, km: FloatArray) -> FloatArray:
        """Where samples wanted at these positions stand."""
        if self.kernel == "fleming-viot":
            return km
        return (np.minimum(km // self.spacing_km, self.side - 1) + 0.5) * self.spacing_km

    def trace(self, km: FloatArray, tracing: Tracing, rng: np.random.Generator) -> FloatArray:
        """Segments (genome, genome, chromosome, start, end) among the genomes at `km`."""
        t = np.arange(1.0, tracing.ages.max() + tracing.generations + 1)
        if self.kernel == "fleming-viot":
            return self._in_discs(km, tracing, t, rng)
        demes = (km // self.spacing_km).astype(np.int64)
        return through_pedigree(self._pedigree(t, tracing.selfing, rng), demes, tracing)

    def _in_discs(
        self, km: FloatArray, tracing: Tracing, t: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        from coalscope.ibd.simulation import _discs

        history, bounds = self.history, np.cumulative_sum(tracing.lengths_cm, include_initial=True)
        shortest_cm = FINEST_CM if tracing.detectable else tracing.shortest_cm
        is_uneven = history.sigma_past or history.stretch_ew or history.stretch_ne
        if is_uneven or self.patches is not None:
            raise InputError("fleming-viot takes one sigma for all times, places and directions.")
        if tracing.selfing or tracing.ages.any():
            raise InputError("fleming-viot takes neither selfing nor samples of different ages.")
        # With two parents, the neighbourhood size 4 pi D sigma² is 2 over the impact.
        impacts = np.minimum(2 / (4 * np.pi * history.density_at(t) * history.sigma**2), 1)
        room = len(km) * int(len(bounds) + bounds[-1] * min(1 / shortest_cm, len(t) / 50 + 1)) + 100
        radius = math.sqrt(2) * history.sigma
        found = _discs.fleming_viot(
            km, bounds, self.width_km, self.wraps, radius, impacts, shortest_cm, room, rng
        )
        ends, spans = np.hsplit(np.reshape(found, (-1, 4)), 2)
        chromosome = bounds.searchsorted(spans[:, 0], side="right") - 1
        return np.column_stack([ends, chromosome, spans - bounds[chromosome, None]])

    def _pedigree(self, t: FloatArray, selfing: float, rng: np.random.Generator) -> "Pedigree":
        from coalscope.ibd.simulation._pedigree import Pedigree

        sigmas = np.sqrt(np.diff(self.history.variance_at(np.append(0, t)))) / self.spacing_km
        distinct, which = np.unique(sigmas.round(9), return_inverse=True)
        return Pedigree(
            kernel=KERNELS.index(self.kernel),
            side=self.side,
            wraps=self.wraps,
            shape=np.linalg.cholesky(self.history.shape()).T.copy() * [1, self.dimensions - 1],
            patches=np.empty((0, 0)) if self.patches is None else self.patches.copy(),
            sizes=self.history.density_at(t) * self.spacing_km**self.dimensions,
            scales=np.array([self._scale(sigma) for sigma in distinct.tolist()])[which],
            seeds=rng.integers(2**63, size=len(t)),
            selfing=float(selfing),
        )

    def _scale(self, sigma: float) -> float:
        """The kernel's scale at which steps, rounded to demes, have this standard deviation."""
        from scipy.optimize import brentq
        from scipy.special import erfc

        if self.kernel == "stepping-stone":
            if 2 * sigma**2 > 1 or self.history.stretch_ew or self.history.stretch_ne:
                cause = "stepping stones take no direction, and need demes over 1.42 sigma apart."
                raise InputError(cause, "Raise --spacing.")
            return sigma
        beyond: Any = {
            "gaussian": lambda x: erfc(x / math.sqrt(2)),
            "laplace": lambda x: np.exp(-x),
            "uniform": lambda x: np.maximum(1 - x, 0),
        }[self.kernel]
        k = np.arange(1, 40 * sigma + 10)
        return brentq(
            lambda scale: (2 * k - 1) @ beyond((k - 0.5) / scale) - sigma**2, 1e-6, 2 * sigma + 1
        )


def through_pedigree(pedigree: "Pedigree", demes: IntArray, tracing: Tracing) -> FloatArray:
    """Segments (genome, genome, chromosome, start, end) among genomes in `demes` [genome, 2]."""
    grid = _Grid(pedigree, demes, tracing)
    find, shortest_cm = grid.joinable if tracing.detectable else grid.whole, tracing.shortest_cm
    found = (find(i, cm, shortest_cm) for i, cm in enumerate(tracing.lengths_cm.tolist()))
    return np.vstack([np.insert(rows, 2, i, axis=1) for i, rows in enumerate(found)])


@dataclass(frozen=True)
class _Grid:
    """Finds one chromosome's segments, as rows (genome, genome, start cM, end cM)."""

    pedigree: "Pedigree"
    demes: IntArray  # [sampled genome, (east, north)]
    tracing: Tracing

    def whole(self, chromosome: int, length_cm: float, shortest_cm: float) -> FloatArray:
        genomes = np.arange(len(self.demes))
        spans_cm = np.tile([0, length_cm], (len(genomes), 1))
        return self._within(chromosome, genomes, spans_cm, shortest_cm)

    def joinable(self, chromosome: int, length_cm: float, shortest_cm: float) -> FloatArray:
        """A long enough segment covers two markers in a row, if they lie half its length apart.
        So the markers are traced first, and every small piece only around those that are shared.
        """
        count, markers = len(self.demes), np.arange(shortest_cm / 4, length_cm, shortest_cm / 2)
        points = np.tile(markers, count).repeat(2).reshape(-1, 2)
        shared = self._within(chromosome, np.arange(count).repeat(len(markers)), points, 0)
        ends, marker = np.sort(shared[:, :2]).astype(np.int64), shared[:, 2] // (shortest_cm / 2)
        # A spare marker follows each pair's last.
        keys = np.sort(ends @ [count, 1] * (len(markers) + 1) + marker.astype(int))
        pair, first = np.divmod(keys[:-1][np.diff(keys) == 1], len(markers) + 1)
        is_traced = np.zeros((count, len(markers) + 1), bool)  # the stretch up to each marker
        for genome, offset in it.product(np.divmod(pair, count), range(3)):
            is_traced[genome, first + offset] = True
        genomes, cuts = np.nonzero(np.diff(is_traced, prepend=False, append=False))
        spans_cm = np.array([0, *markers, length_cm])[cuts].reshape(-1, 2)
        return self._within(chromosome, genomes[::2], spans_cm, FINEST_CM)

    def _within(
        self, chromosome: int, genomes: IntArray, spans_cm: FloatArray, shortest_cm: float
    ) -> FloatArray:
        from coalscope.ibd.simulation import _pedigree

        east, north = self.demes[genomes].T
        ploidy, shortest = self.tracing.ploidy, math.exp(-shortest_cm / 100)
        ages = self.tracing.ages[genomes // ploidy]
        # Two haploid samples must not pass for one selfed diploid.
        own = genomes * (2 // ploidy if self.tracing.selfing else 1)
        own |= _pedigree.ANCIENT * (ages > 0)
        names = east << _pedigree.EAST | north << _pedigree.NORTH | own
        traced = _pedigree.empty(0)
        parts: list[FloatArray] = [np.empty((0, 4))]
        for age, end in it.pairwise([*np.unique(ages), len(self.pedigree.seeds)]):
            new = ages == age
            traced = _pedigree.joined(
                traced, names[new], genomes[new], np.exp(-spans_cm[new] / 100)
            )
            times = np.arange(age, end)
            part, traced = _pedigree.trace(self.pedigree, chromosome, shortest, traced, times)
            parts.append(part)
        found = np.vstack(parts)
        found[:, 2:] = np.abs(100 * np.log(found[:, 2:])).round(9)
        return found
