"""Signals near one history, as linear models with white noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.history.signal import EDGES, WIDTHS, Prediction, Signal

SPANS = np.append(WIDTHS, WIDTHS[-1])
MIDDLES = EDGES + SPANS / 2
_STEP = 1e-4  # of a prior's deviation, for a slope


def wandering(cells: int = len(EDGES)) -> FloatArray:
    """A root [cell, step] of the covariance of a random walk, of variance 1 per e-fold of time."""
    return np.tri(cells)[:, 1:] * np.sqrt(np.diff(np.log(MIDDLES[:cells] + 2)))


def whitener(covariance: FloatArray) -> FloatArray:
    """The matrix that turns noise of this covariance into independent standard normals."""
    scale = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return (vectors / np.sqrt(np.maximum(values, 1e-9))).T / scale


@dataclass(frozen=True, eq=False)
class Linear:
    """residuals = slopes @ (change in the log sizes) + standard normal noise."""

    residuals: FloatArray  # [row]
    slopes: FloatArray  # [row, cell]

    @classmethod
    def stacked(cls, parts: Sequence["Linear"]) -> Self:
        return cls(np.hstack([x.residuals for x in parts]), np.vstack([x.slopes for x in parts]))

    def gain(self, root: FloatArray) -> FloatArray:
        """The matrix [cell, row] from residuals to the best change, given the prior's root."""
        seen = self.slopes @ root
        return root @ np.linalg.solve(seen @ seen.T + np.eye(len(seen)), seen).T


@dataclass(frozen=True, eq=False)
class Local:
    """A signal at one history, and at some values of its nuisance parameters."""

    signal: Signal
    values: FloatArray  # of the nuisance parameters
    prediction: Prediction
    inflation: float = 1.0  # of the noise's variance

    @classmethod
    def at(
        cls, signal: Signal, logs: FloatArray, values: FloatArray, inflation: float = 1.0
    ) -> Self:
        return cls(signal, values, signal.predict(np.exp(logs), values), inflation)

    @cached_property
    def _priors(self) -> FloatArray:
        """The centres, deviations and two bounds."""
        return np.reshape([x[1:5] for x in self.signal.nuisance], (-1, 4)).T

    @cached_property
    def _whitener(self) -> FloatArray:
        return whitener(self.inflation * self.prediction.covariance)

    def misfit(self, other: "Local") -> float:
        """The chi-square of `other`, with its priors, under the noise of this one."""
        white = self._whitener @ (self.signal.observed - other.prediction.values)
        pulls = (other.values - self._priors[0]) / self._priors[1]
        return float(white @ white + pulls @ pulls)

    def linear(self, held: FloatArray | None = None) -> Linear:
        """With the nuisance parameters integrated out, but for those `held` at a value, not NaN."""
        return self._integrated(*self._given(held), slice(None))

    def variances(self) -> FloatArray:
        """[entry], with what the nuisance parameters add."""
        spread = self.prediction.by_nuisance * self._priors[1]
        return self.inflation * self.prediction.covariance.diagonal() + (spread**2).sum(axis=1)

    def deviance(self, root: FloatArray) -> float:
        """Minus twice the log likelihood, over the nuisance parameters and a prior's changes."""
        values, by_size, by_nuisance, covariance = self.prediction
        spread = np.hstack([by_nuisance * self._priors[1], by_size @ root])
        white = whitener(self.inflation * covariance + spread @ spread.T)
        residuals = self.signal.observed - values + by_nuisance @ (self.values - self._priors[0])
        return float(np.sum((white @ residuals) ** 2) - 2 * np.linalg.slogdet(white)[1])

    def _integrated(self, centres: FloatArray, deviations: FloatArray, entries: slice) -> Linear:
        values, by_size, by_nuisance, covariance = self.prediction
        spread = by_nuisance * deviations
        white = whitener((self.inflation * covariance + spread @ spread.T)[entries, entries])
        residuals = self.signal.observed - values + by_nuisance @ (self.values - centres)
        return Linear(white @ residuals[entries], white @ by_size[entries])

    def alone(self, entries: slice) -> Linear:
        """The linear model of some entries alone. The scale is held at the joint fit's.

        The other nuisance parameters keep their priors' widths, but are centred on the joint fit,
        since the linear form holds only near it.
        """
        is_free = np.array([not x.is_scale for x in self.signal.nuisance], bool)
        own = replace(self, inflation=1.0)
        return own._integrated(self.values, is_free * self._priors[1], entries)

    def best(self, change: FloatArray, held: FloatArray | None = None) -> FloatArray:
        """The nuisance values, within no bounds, that suit a `change` in the log sizes."""
        centres, deviations = self._given(held)
        values, by_size, by_nuisance, _ = self.prediction
        left = self.signal.observed - values + by_nuisance @ (self.values - centres)
        own = Linear(self._whitener @ (left - by_size @ change), self._whitener @ by_nuisance)
        return centres + own.gain(np.diag(deviations)) @ own.residuals

    def deviation(self, function: Callable[[FloatArray], float], root: FloatArray) -> float:
        """The posterior's, for a function of the nuisance values. `root` is the sizes' prior's."""
        _, by_size, by_nuisance, _ = self.prediction
        seen = self._whitener @ np.hstack([by_nuisance * self._priors[1], by_size @ root])
        steps, slopes = _STEP * np.diag(self._priors[1]), np.zeros(len(seen.T))
        slopes[: len(steps)] = [function(self.values + x) - function(self.values) for x in steps]
        variance = slopes @ np.linalg.solve(seen.T @ seen + np.eye(len(slopes)), slopes)
        return float(np.sqrt(variance)) / _STEP

    def clipped(self, values: FloatArray) -> FloatArray:
        return np.clip(values, *self._priors[2:])

    def _given(self, held: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        centres, deviations = self._priors[:2]
        if held is None:
            return centres, deviations
        return np.where(np.isnan(held), centres, held), np.isnan(held) * deviations
