"""Expected sharing of segments between two haploid genomes. Lengths are in Morgans inside.

The expectation is an integral over the age t of the common ancestor, taken by the trapezoid rule
in log t, where the integrand is smooth and bell-shaped:

    sharing[distance, length bin] = coalescence[distance, t] @ segments[t, length bin]
"""

import numpy as np
from numpy.typing import ArrayLike

from coalscope.arrays import FloatArray, bin_edges
from coalscope.errors import InputError
from coalscope.ibd.models import PowerLaw

STEP = 0.25  # in log t
MOST_BINS = 2000


def expected(
    model: PowerLaw,
    *,
    distances: ArrayLike,
    length_edges_cm: ArrayLike,
    chromosomes_cm: ArrayLike,
    edge_effects: bool = True,
) -> FloatArray:
    """Segments shared by a pair of haploid genomes, [distance, length bin].

    Distances are in km. Bins are [low, high), and the last edge may be infinite. Two diploids share
    four times as much. At distance 0 the number can be infinite, since the model lets ancestors be
    arbitrarily recent. Without `edge_effects`, segments never meet the end of a chromosome.
    """
    r = np.atleast_1d(np.asarray(distances, float))
    edges = bin_edges("length_edges_cm", length_edges_cm, most_bins=MOST_BINS)
    chromosomes = np.atleast_1d(np.asarray(chromosomes_cm, float))
    if not (np.isfinite(r) & (r >= 0)).all() or r.ndim > 1 or not r.size:
        raise InputError("distances must be a list of numbers, none negative.")
    if not (np.isfinite(chromosomes) & (chromosomes > 0)).all() or not chromosomes.size:
        raise InputError("chromosome lengths must be positive numbers.")
    if edges[0] == 0:
        raise InputError("the shortest length must be above 0: ever shorter segments are endless.")
    # The integrand peaks where 2 L t = z / 2, with a width in log t of z^-1/2. Past z = 750 the
    # result underflows.
    z = np.minimum(np.sqrt(2 * edges[[0, -2]] / 100) * r.max() / model.sigma, 750)
    step = min(STEP, 0.7 / np.sqrt(z[1] + 4 * abs(model.beta) + 1))
    nearest = r[r > 0].min(initial=model.sigma) / model.sigma
    earliest = np.clip(nearest**2 / 400, 1e-25, 1e-12)
    t = log_grid(earliest, (z[0] + 100) / (2 * edges[0] / 100), step)
    weights = step * t[:, None] * segments(t, edges, chromosomes, edge_effects)
    chance = coalescence(r, model.variance_at(t), model.density_at(t))
    return chance @ weights + _before_first(chance[:, :2, None] * weights[:2])


def _before_first(terms: FloatArray) -> FloatArray:
    """At distance 0 the terms [distance, first two t, bin] go on toward t = 0 geometrically."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.nan_to_num(terms[:, 0] / terms[:, 1])
        return np.where(ratio < 1 - 1e-9, terms[:, 0] * ratio / (1 - ratio), np.inf)


def log_grid(first: float, last: float, step: float = STEP) -> FloatArray:
    return np.exp(np.arange(np.log(first), np.log(last) + step, step))


def coalescence(distances: FloatArray, variance: FloatArray, density: FloatArray) -> FloatArray:
    """The chance [distance, t] that two lineages coalesce, from the variance and density at t."""
    exponent = -np.outer(distances**2, 0.25 / variance) - np.log(8 * np.pi * variance * density)
    return np.exp(exponent)


def reaching(lengths_cm: FloatArray, chromosomes_cm: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each length: how many chromosomes reach it, and by how many Morgans they pass it."""
    ordered = np.sort(chromosomes_cm)
    shorter = np.searchsorted(ordered, lengths_cm)
    count = (len(ordered) - shorter).astype(float)
    total = np.append(np.cumsum(ordered[::-1])[::-1], 0)[shorter]
    return count, (total - count * np.minimum(lengths_cm, ordered[-1])) / 100


def segments(
    t: FloatArray, edges_cm: FloatArray, chromosomes_cm: FloatArray, edge_effects: bool = True
) -> FloatArray:
    """Segments [t, length bin] between two genomes whose common ancestor lived t generations ago.

    Those of length L or more number (2 excess t + count) exp(-2 L t). The difference between two
    edges is arranged as a sum of positive terms, so that nothing cancels.
    """
    count, excess = reaching(edges_cm, chromosomes_cm)
    if not edge_effects:
        count, excess = 0 * count, np.full(len(edges_cm), chromosomes_cm.sum() / 100)
    rate = 2 * t[:, None]
    dropped = -(rate * np.diff(excess) + np.diff(count))
    broken = -(rate * excess[1:] + count[1:]) * np.expm1(-rate * np.diff(edges_cm) / 100)
    return np.exp(-rate * edges_cm[:-1] / 100) * (dropped + broken)


def segments_per_cm(
    t: FloatArray, lengths_cm: FloatArray, chromosomes_cm: FloatArray
) -> FloatArray:
    """The density [t, length] of `segments`, less those that span a whole chromosome."""
    count, excess = reaching(lengths_cm, chromosomes_cm)
    rate = 2 * t[:, None]
    return rate * (2 * count + rate * excess) * np.exp(-rate * lengths_cm / 100) / 100
