"""From a fitted map to what the user asked of it: cells, averages, barriers and regions."""

import itertools as it
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.mapping.model.surface import Surface
from coalscope.ibd.mapping.noise import Spread
from coalscope.ibd.mapping.results.contents import Barrier, Contrast, Region
from coalscope.ibd.mapping.smoothing import Fitted
from coalscope.ibd.models import theory
from coalscope.ibd.models.catalogue import SIGMA_UNIT
from coalscope.inference.results import Estimate

_MOST_LOG = 30  # of an interval's end


@dataclass(frozen=True)
class Answers:
    surface: Surface
    fit: Fitted
    spread: Spread
    age: float  # at which densities are given

    @property
    def _point(self) -> FloatArray:
        return self.fit.linear.found.point

    @property
    def _units(self) -> tuple[str, str]:
        return SIGMA_UNIT, "per km²" if self.surface.grid.dimensions == 2 else "per km"

    @cached_property
    def _touching(self) -> FloatArray:
        """[deme, parameter]: each edge's share in its demes' log sigma."""
        grid, layout = self.surface.grid, self.surface.layout
        found = np.zeros((len(grid.sizes), layout.size))
        found[:, layout.sigmas] = 1e-12  # an islet has no edge, and takes the mean
        np.add.at(found, (grid.edges, layout.of_edge[:, None]), grid.couplings[:, None])
        return found / found.sum(axis=1, keepdims=True)

    @cached_property
    def _densities(self) -> FloatArray:
        """[deme, parameter]: the weights in its log density."""
        layout = self.surface.layout
        found = np.eye(layout.size)[layout.of_deme]
        found[:, layout.beta] = -np.log(self.age / self.surface.age)
        return found

    def _logs(self, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Log sigma and log density [field, deme], and their gradients.

        A deme's resistance, 1 / sigma², is the mean of its edges', so a barrier on one side shows.
        """
        own = self.surface.layout.sigmas
        shares = self._touching.copy()
        shares[:, own] *= np.exp(-2 * point[own])
        logs = -np.log(totals := shares.sum(axis=1)) / 2, self._log_densities(point)
        return np.array(logs), np.array([shares / totals[:, None], self._densities])

    def _log_densities(self, point: FloatArray) -> FloatArray:
        """The model lets two lineages coalesce twice, so its densities are too high by the number
        of times that two from one place would have met.
        """
        dimensions, t = self.surface.grid.dimensions, np.arange(1.0, self.age + 1)
        logs = self._densities @ point
        meetings = theory.coalescence(np.zeros(1), t, t**0, dimensions).sum()
        return logs - np.log1p(meetings * np.exp(-logs - dimensions * self._of_land @ point))

    def cells(self) -> FloatArray:
        """The array [known deme, (sigma, density), (estimate, lower, upper)]."""
        grid, (logs, gradients) = self.surface.grid, self._logs(self._point)
        errors = np.array([self.spread.standard_errors(x[grid.is_known]) for x in gradients])
        shifts = self._shifts(logs, self._logs(self.fit.smooth)[0])[..., grid.is_known]
        return self._ends(logs[:, grid.is_known], np.hypot(errors, shifts)).T

    def _shifts(self, logs: FloatArray, smooth: FloatArray) -> FloatArray:
        """How far [(down, up), field, deme] a log may be off, if a step is misplaced by a deme.

        The smooth map then sides with the deme's neighbour.
        """
        lowest, highest, edges = logs.copy(), logs.copy(), self.surface.grid.edges.T
        for own, other in (edges, edges[::-1]):
            np.minimum.at(lowest.T, own, logs.T[other])
            np.maximum.at(highest.T, own, logs.T[other])
        changes = smooth.clip(lowest, highest) - logs
        return np.array([-changes, changes]).clip(0)

    def _ends(self, logs: FloatArray, errors: FloatArray) -> FloatArray:
        """The estimates, lower ends and upper ends, from the errors downward and upward."""
        down, up = np.minimum(self.spread.quantile * errors, _MOST_LOG)
        return np.exp([logs, logs - down, logs + up])

    @cached_property
    def _of_land(self) -> FloatArray:
        """[deme, parameter]: picks the upper median of a deme's edges.

        A barrier has no area, so it is no part of a mean over the land. A straight one, or the
        border of a slower region, cuts at most two sides of a square.
        """
        found, own = self._touching.copy(), self._point[self.surface.layout.of_edge]
        for deme, row in enumerate(found):
            if len(edges := np.flatnonzero((self.surface.grid.edges == deme).any(axis=1))):
                middle = edges[own[edges].argsort()[len(edges) // 2]]
                row[:] = np.arange(len(row)) == self.surface.layout.of_edge[middle]
        return found

    def _products(self, powers: FloatArray, units: Any) -> list[Estimate]:
        """For sigma and density, the product of the demes' values to these powers."""
        by_deme, points = np.array([self._of_land, self._densities]), (self._point, self.fit.smooth)
        logs, smooth = (np.array([self._of_land @ x, self._log_densities(x)]) for x in points)
        shifts = self._shifts(logs, smooth)
        shifts = shifts @ powers.clip(0) - shifts[::-1] @ powers.clip(max=0)
        errors = np.hypot(self.spread.standard_errors(powers @ by_deme), shifts)
        rows = self._ends(logs @ powers, errors).T.tolist()
        return [
            Estimate(estimate=x, lower=low, upper=high, standard_error=x * error, unit=unit)
            for (x, low, high), error, unit in zip(rows, errors.max(axis=0).tolist(), units)
        ]

    def averages(self) -> dict[str, Estimate]:
        """Geometric means over the sampled demes, and the trend in time."""
        grid, layout = self.surface.grid, self.surface.layout
        is_sampled = np.isin(np.arange(len(grid.sizes)), grid.deme_of)
        means = self._products(is_sampled / is_sampled.sum(), self._units)
        beta = float(self._point[layout.beta])
        error = float(self.spread.standard_errors(np.eye(1, layout.size, layout.beta))[0])
        low, high = (beta + x * self.spread.quantile * error for x in (-1, 1))
        trend = Estimate(estimate=beta, lower=low, upper=high, standard_error=error)
        return dict(zip(("sigma", "density", "beta"), [*means, trend]))

    def _above(self, score: float) -> float:
        from scipy.special import stdtr

        return float(stdtr(self.spread.degrees_of_freedom, -score))

    def barrier(self, index: int, name: str, shape: str) -> Barrier:
        own = self.surface.layout.barriers[index]
        value = self._point[own]
        error = self.spread.standard_errors(np.eye(1, len(self._point), own))[0]
        logs = np.clip(value + self.spread.quantile * error * np.array([0, -1, 1]), 0, _MOST_LOG)
        x, low, high = (self.surface.grid.spacing_km * np.expm1(logs)).tolist()
        strength = Estimate(estimate=x, lower=low, upper=high, unit="km")
        return Barrier(
            name=name, strength=strength, p_value=self._above(value / error), shape=shape
        )

    def region(self, name: str, weights: FloatArray, shape: str) -> Region:
        sigma, density = self._products(weights / weights.sum(), self._units)
        return Region(name=name, sigma=sigma, density=density, shape=shape)

    def contrasts(self, regions: list[tuple[str, FloatArray]]) -> list[Contrast]:
        """The ratios between each two regions, which are given by their names and their weights."""
        found = []
        for (first, a), (second, b) in it.combinations(regions, 2):
            sigma, density = self._products(a / a.sum() - b / b.sum(), ("", ""))
            chances = [
                2 * self._above(abs(np.log(x.estimate)) * x.estimate / (x.standard_error or np.inf))
                for x in (sigma, density)
            ]
            contrast = Contrast(
                regions=(first, second),
                sigma_ratio=sigma,
                density_ratio=density,
                sigma_p_value=chances[0],
                density_p_value=chances[1],
            )
            found.append(contrast)
        return found
