"""How a caller turns true segments into called ones. Lengths are in cM: x true, y called."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.errors import check_range, choose
from coalscope.ibd import theory


class Caller(Protocol):
    def shortest_cm(self, edges_cm: FloatArray) -> float:
        """The shortest true segment that can be called within these bins."""

    def called(self, t: FloatArray, edges_cm: FloatArray, chromosomes_cm: FloatArray) -> FloatArray:
        """Like `theory.segments`, by called length."""

    def false_positives(self, edges_cm: FloatArray) -> FloatArray:
        """False segments in each bin, for a pair of haploid genomes and each cM of genome."""


def caller(errors: str, shortest_true_cm: float) -> Caller:
    check_range("the shortest true length", shortest_true_cm, 1e-3, 100)
    is_exact = choose("error model", errors, ("none", "fastibd")) == "none"
    return Exact() if is_exact else FastIbd(shortest_true_cm)


class Exact:
    """Every segment is called, at its true length."""

    def shortest_cm(self, edges_cm: FloatArray) -> float:
        return float(edges_cm[0])

    def called(self, t: FloatArray, edges_cm: FloatArray, chromosomes_cm: FloatArray) -> FloatArray:
        return theory.segments(t, edges_cm, chromosomes_cm)

    def false_positives(self, edges_cm: FloatArray) -> FloatArray:
        return np.zeros(len(edges_cm) - 1)


@dataclass(frozen=True)
class FastIbd:
    """Ralph & Coop's (2013) fit to fastIBD's errors on the POPRES array.

    The count of true segments diverges at length 0 when beta >= 1, and the model gives even those
    some chance of being called long, so it needs a shortest true length.
    """

    shortest_true_cm: float

    def shortest_cm(self, edges_cm: FloatArray) -> float:
        return self.shortest_true_cm

    def called(self, t: FloatArray, edges_cm: FloatArray, chromosomes_cm: FloatArray) -> FloatArray:
        whole = chromosomes_cm[chromosomes_cm >= self.shortest_true_cm]
        x, widths = _quadrature(self.shortest_true_cm, chromosomes_cm.max(), edges_cm, whole)
        true = np.hstack(
            [
                theory.segments_per_cm(t, x, chromosomes_cm) * widths,
                np.exp(-np.outer(t, whole) / 50),
            ]
        )
        return true @ self.chance(np.concatenate([x, whole]), edges_cm)

    def chance(self, true_cm: FloatArray, edges_cm: FloatArray) -> FloatArray:
        """The chance [true length, bin] that a segment is called, and with a length in the bin."""
        x, y = true_cm[:, None], edges_cm
        capped = np.minimum(x, 200)  # both logistic curves have long reached their limits
        power = 1 - 1 / (1 + 0.0772355 * x**2 * np.exp(0.5423082 * capped))
        u = np.maximum(capped - 1, 0)
        short = 0.3419458 * (1 - 1 / (1 + 0.5066205 * u * np.exp(0.6761991 * u)))
        down, pivot = np.minimum(12, 0.4009342 + 1 / (0.1816122 * x)), np.maximum(x, 1)
        # A call that is too short lies between 1 and x, and one that is too long above both.
        short_scale = short / np.minimum(np.expm1(-down * (pivot - 1)), -1e-300)
        longer_than_y = short_scale * np.expm1(-down * np.clip(pivot - y, 0, pivot - 1))
        longer_than_y += (1 - short) * np.exp(-1.399283 * np.maximum(y - pivot, 0))
        return power * (longer_than_y[:, :-1] - longer_than_y[:, 1:])

    def false_positives(self, edges_cm: FloatArray) -> FloatArray:
        y, widths = _quadrature(edges_cm[0], min(edges_cm[-1], edges_cm[0] + 100), edges_cm)
        per_diploid_pair = widths * np.exp(-13.704 - 2.095 * y + 4.381 * np.sqrt(y))
        bins = np.searchsorted(edges_cm, y) - 1
        return np.bincount(bins, per_diploid_pair, len(edges_cm) - 1) / 4


def _quadrature(low: float, high: float, *kinks: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Two-point Gauss-Legendre nodes and weights, on panels that end at the integrand's kinks."""
    breaks = np.concatenate([theory.log_grid(low, high, 0.08), [1.0], *kinks])
    breaks = np.union1d(breaks[(breaks > low) & (breaks < high)], [low, max(low, high)])
    middles, halves = (breaks[1:] + breaks[:-1]) / 2, np.diff(breaks) / 2
    return np.concatenate([middles - halves / 3**0.5, middles + halves / 3**0.5]), np.tile(
        halves, 2
    )
