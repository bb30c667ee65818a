"""How ancestors move: on a grid of demes, or in continuous space."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.errors import InputError
from coalscope.ibd.models import History

KERNELS = ("gaussian", "laplace", "uniform", "stepping-stone", "fleming-viot")


@dataclass(frozen=True, kw_only=True)
class Landscape:
    """A square, with a deme at the centre of each cell unless space is continuous."""

    history: History
    kernel: str
    side: int  # in cells
    spacing_km: float
    wraps: bool  # a torus, or else reflecting edges
    patches: FloatArray | None  # [east, north]: what multiplies the density

    @property
    def width_km(self) -> float:
        return self.side * self.spacing_km

    def settle(self, km: FloatArray) -> FloatArray:
        """Where samples wanted at these positions stand."""
        if self.kernel == "fleming-viot":
            return km
        return (np.minimum(km // self.spacing_km, self.side - 1) + 0.5) * self.spacing_km

    def trace(
        self,
        km: FloatArray,
        ploidy: int,
        bounds: FloatArray,
        shortest: float,
        generations: int,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Segments [segment, (genome, genome, start, end)] among the samples at `km`."""
        from coalscope.ibd import _ancestry

        t, homes = np.arange(1.0, generations + 1), km.repeat(ploidy, axis=0)
        densities = self.history.density_at(t)
        if self.kernel != "fleming-viot":
            sigmas = np.sqrt(np.diff(self.history.variance_at(np.append(0, t)))) / self.spacing_km
            cells = (homes // self.spacing_km).astype(int)
            return self._on_grid(
                cells, densities * self.spacing_km**2, sigmas.round(9), bounds, shortest, rng
            )
        history = self.history
        if (
            history.sigma_past
            or history.stretch_ew
            or history.stretch_ne
            or self.patches is not None
        ):
            raise InputError("fleming-viot takes one sigma for all times, places and directions.")
        # With two parents, the neighbourhood size 4 pi D sigma² is 2 over the impact.
        impacts = np.minimum(2 / (4 * np.pi * densities * history.sigma**2), 1)
        room = (
            len(homes) * int(len(bounds) + bounds[-1] * min(1 / shortest, generations / 50 + 1))
            + 100
        )
        radius = math.sqrt(2) * history.sigma
        found = _ancestry.fleming_viot(
            homes, bounds, self.width_km, self.wraps, radius, impacts, shortest, room, rng
        )
        return np.reshape(found, (-1, 4))

    def _on_grid(
        self,
        cells: IntArray,
        sizes: FloatArray,
        sigmas: FloatArray,
        bounds: FloatArray,
        shortest: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        """`cells` has the deme of each genome that carries pieces, `firsts` where they begin."""
        from coalscope.ibd import _ancestry

        chromosomes = len(bounds) - 1
        genomes = np.arange(len(cells)).repeat(chromosomes)
        pieces = np.column_stack(
            [genomes, np.tile(bounds[:-1], len(cells)), np.tile(bounds[1:], len(cells))]
        )
        firsts, found = np.arange(len(cells) + 1) * chromosomes, []
        scales = {sigma: self._scale(sigma) for sigma in set(sigmas.tolist())}
        shape = np.linalg.cholesky(self.history.shape()).T
        for size, sigma in zip(sizes.tolist(), sigmas.tolist()):
            cells = self._inside(cells + self._steps(len(cells), scales[sigma], shape, rng))
            local = size if self.patches is None else size * self.patches[cells[:, 0], cells[:, 1]]
            # The last diploid of a deme is a fraction of one.
            person = (rng.random(len(cells)) * np.minimum(local, 2**28)).astype(np.int64)
            parents = 2 * ((cells[:, 0] * self.side + cells[:, 1]) << 28 | person)
            room, count = 0, 2 * len(pieces) + int(len(cells) * bounds[-1] / 50) + 100
            while count > room:
                room, state = count, rng.bit_generator.state
                new, origins = np.empty((room, 3)), np.empty(room, np.int64)
                if (
                    count := _ancestry.inherit(pieces, firsts, bounds, shortest, rng, new, origins)
                ) > room:
                    rng.bit_generator.state = state
            if not count:
                break
            origins = origins[:count]
            keys = parents[origins >> 1] + (origins & 1)
            order = np.argsort(keys, kind="stable")
            keys, origins, pieces = keys[order], origins[order], new.take(order, axis=0)
            found += _ancestry.overlaps(pieces, keys, origins, shortest)
            firsts = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
            cells = cells.take(origins[firsts[:-1]] >> 1, axis=0)
        return np.reshape(found, (-1, 4))

    def _inside(self, cells: IntArray) -> IntArray:
        if self.wraps:
            return cells % self.side
        cells = cells % (2 * self.side)
        return np.minimum(cells, 2 * self.side - 1 - cells)

    def _steps(
        self, count: int, scale: float, shape: FloatArray, rng: np.random.Generator
    ) -> IntArray:
        if self.kernel == "stepping-stone":
            moves = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [0, 0]])
            return moves[np.minimum(rng.random(count) / (scale**2 / 2), 4).astype(int)]
        draw = getattr(rng, "normal" if self.kernel == "gaussian" else self.kernel)
        return np.rint(draw(-scale * (self.kernel == "uniform"), scale, (count, 2)) @ shape).astype(
            int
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
