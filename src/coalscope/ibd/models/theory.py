"""Expected sharing of segments between two haploid genomes. Lengths are in Morgans inside.

The expectation is an integral over the age t of the common ancestor, taken in log t, where the
integrand is smooth and bell-shaped:

    sharing[distance, length bin] = coalescence[distance, t] @ segments[t, length bin]
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from coalscope.core.arguments import checked
from coalscope.core.arrays import BoolArray, FloatArray, bin_edges
from coalscope.core.errors import InputError, check_range, choose
from coalscope.ibd.models import catalogue, sample_ages
from coalscope.ibd.models.histories import History

MOST_BINS = 2000
MOST_SELFING = 0.99
OLDEST_SAMPLE = 1e6  # generations


class Genome(NamedTuple):
    """Stretches of genome. A segment can stop at a chromosome's end, but is lost at a mask."""

    lengths_cm: FloatArray
    ends: FloatArray  # how many of each stretch's two ends are a chromosome's

    @classmethod
    def whole(cls, lengths_cm: ArrayLike) -> Self:
        lengths = np.atleast_1d(np.asarray(lengths_cm, float))
        if not (np.isfinite(lengths) & (lengths > 0)).all() or not lengths.size:
            raise InputError("chromosome lengths must be positive numbers.")
        return cls(lengths, np.full(len(lengths), 2.0))

    def where(self, keep: BoolArray) -> "Genome":
        return Genome(self.lengths_cm[keep], self.ends[keep])

    def reaching(self, lengths_cm: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """For each length, the stretches that reach it: their number, ends, and Morgans past it."""
        order = np.argsort(self.lengths_cm)
        shorter = self.lengths_cm[order].searchsorted(lengths_cm)
        columns = np.array([np.ones(len(order)), self.ends[order], self.lengths_cm[order]])
        of_longest = np.cumulative_sum(columns[:, ::-1], axis=1, include_initial=True)
        count, ends, total = of_longest[:, len(order) - shorter]
        return count, ends, (total - count * np.minimum(lengths_cm, self.lengths_cm.max())) / 100


@checked
def expected(
    model: Any,
    *,
    values: Mapping[str, float] | None = None,
    distances: ArrayLike,
    length_edges_cm: ArrayLike,
    chromosomes_cm: ArrayLike,
    edge_effects: bool = True,
    bearing: float = 0.0,
    habitat: str = "plane",
    selfing: float = 0.0,
    ages: Sequence[float] = (0.0, 0.0),
) -> FloatArray:
    """The number of segments that a pair of haploid genomes is expected to share.

    Two diploids share four times as much. At distance 0 the number can be infinite, since the model
    lets ancestors be arbitrarily recent.

    Args:
        model: A history such as `PowerLaw`, or any model that `fit` takes.
        values: The parameters of a model that is given by name or as a function.
        distances: Between the two samples, in km.
        length_edges_cm: The edges of the bins, each [low, high). The last may be infinite.
        chromosomes_cm: The length of each chromosome.
        edge_effects: Whether segments can meet the end of a chromosome.
        bearing: The direction from one sample to the other, in degrees east of north.
        habitat: "plane", or "line" for a density per km.
        selfing: The share of offspring that are selfed.
        ages: Those of the two samples, in generations before the present.

    Returns:
        An array with a row for each distance and a column for each bin.

    Examples:
        >>> ibd.expected(
        ...     ibd.PowerLaw(sigma=5, density=0.3),
        ...     distances=[10, 20, 40], length_edges_cm=[4, 6, 20], chromosomes_cm=[150, 100],
        ... ).shape
        (3, 2)
    """
    model = catalogue.build(model, values or {})
    r, genome = np.atleast_1d(np.asarray(distances, float)), Genome.whole(chromosomes_cm)
    edges = bin_edges("length_edges_cm", length_edges_cm, most_bins=MOST_BINS)
    if not (np.isfinite(r) & (r >= 0)).all() or r.ndim > 1 or not r.size:
        raise InputError("distances must be a list of numbers, none negative.")
    if edges[0] == 0:
        raise InputError("the shortest length must be above 0: ever shorter segments are endless.")
    squares = r**2 * stretch(
        model, np.array([-np.cos(np.radians(2 * bearing)), np.sin(np.radians(2 * bearing))])
    )
    pair, f = np.array([ages], float), inbreeding(selfing)
    if pair.shape != (1, 2) or not ((pair >= 0) & (pair <= OLDEST_SAMPLE)).all():
        raise InputError(f"ages must be two numbers of generations, from 0 to {OLDEST_SAMPLE:g}.")
    t, weights = _nodes(model, squares, edges * (1 - f), pair.max())
    t += np.ptp(pair) / 2
    terms = (1 + f) * weights[:, None] * segments((1 - f) * t, edges, genome, edge_effects)
    variance, density = sample_ages.variance(model, pair, t)[0], model.density_at(t + pair.mean())
    chance = coalescence(squares, variance, density, dimensions_of(habitat))
    return chance @ terms + _before_first(chance[:, :6] @ terms[:6], chance[:, 6:12] @ terms[6:12])


def dimensions_of(habitat: str) -> int:
    return 1 if choose("habitat", habitat, ("plane", "line")) == "line" else 2


def inbreeding(selfing: float) -> float:
    """Wright's F. Lineages coalesce 1 + F times as fast, and 1 - F of crossovers end a segment."""
    check_range("the rate of selfing", selfing, 0, MOST_SELFING)
    return selfing / (2 - selfing)


def _nodes(
    model: History, squares: FloatArray, edges_cm: FloatArray, since: float
) -> tuple[FloatArray, FloatArray]:
    """Of the integral over the generations before `since`."""
    sigmas, breaks = sorted(model.sigmas), [x - since for x in model.breaks]
    # The integrand peaks where 2 L t = z / 2, with a width in log t of z^-1/2. Past z = 750 the
    # result underflows.
    z = np.minimum(np.sqrt(2 * edges_cm[[0, -2]] / 100 * squares.max()) / sigmas[0], 750)
    earliest = np.clip(
        squares[squares > 0].min(initial=np.inf) / sigmas[1] ** 2 / 400, 1e-25, 1e-12
    )
    latest = (z[0] + 100) / (2 * edges_cm[0] / 100)
    return ages(earliest, max([latest, *breaks]) + latest, breaks, 2 / np.sqrt(z[1] + 40), 6)


def _before_first(first: FloatArray, second: FloatArray) -> FloatArray:
    """At distance 0, the sums over the first two panels go on toward t = 0 geometrically."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.nan_to_num(first / second)
        return np.where(ratio < 1 - 1e-9, first * ratio / (1 - ratio), np.inf)


_gauss = functools.cache(legendre.leggauss)


def quadrature(cuts: FloatArray, order: int) -> tuple[FloatArray, FloatArray]:
    """Gauss-Legendre nodes and weights on the panels between `cuts`."""
    nodes, weights = _gauss(order)
    halves = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()


def ages(
    first: float, last: float, breaks: Iterable[float], width: float, order: int
) -> tuple[FloatArray, FloatArray]:
    """Times and weights for an integral over t, on panels in log t that also end at `breaks`."""
    cuts = np.arange(np.log(first), np.log(last) + width, width)
    logs, weights = quadrature(
        np.union1d(cuts, np.log([x for x in breaks if first < x < last])), order
    )
    return np.exp(logs), weights * np.exp(logs)


def age_quantiles(t: FloatArray, weights: FloatArray, shares: ArrayLike) -> FloatArray:
    """The ages below which these `shares` of the weight lie, for nodes `t` that rise."""
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    return np.exp(np.interp(np.asarray(shares, float), below, np.log(t)))


def stretch(model: History, directions: FloatArray) -> FloatArray:
    """What multiplies a squared distance whose angle a from east has these (cos 2a, sin 2a)."""
    (east, across), (_, north) = model.shape()
    return (east + north) / 2 - directions @ np.array([(east - north) / 2, across])


def coalescence(
    squares: FloatArray, variance: FloatArray, density: FloatArray, dimensions: int = 2
) -> FloatArray:
    """The chance [squared distance, t] that two lineages coalesce in a generation."""
    area = 4 * np.pi * variance if dimensions == 2 else np.sqrt(4 * np.pi * variance)
    return np.exp(squares[:, None] * (-0.25 / variance) - np.log(2 * area * density))


def widening(squares: FloatArray, variance: FloatArray, dimensions: int = 2) -> FloatArray:
    """The slope of the logarithm of `coalescence` in that of the variance."""
    return squares[:, None] * (0.25 / variance) - dimensions / 2


def segments(
    t: FloatArray, edges_cm: FloatArray, genome: Genome, edge_effects: bool = True
) -> FloatArray:
    """Segments [t, length bin] between two genomes whose common ancestor lived t generations ago.

    In a stretch of length G with k ends, those of length L or more number
    (2 (G - L) t + k - 1) exp(-2 L t), and exp(-2 G t) more where k = 0. The difference between two
    edges is arranged so that, for whole chromosomes, nothing cancels.
    """
    count, ends, excess = genome.reaching(edges_cm)
    constant, rate = ends - count, 2 * t[:, None]
    if not edge_effects:
        constant, excess = 0 * constant, 0 * excess + genome.lengths_cm.sum() / 100
    dropped = -(rate * np.diff(excess) + np.diff(constant))
    broken = -(rate * excess[1:] + constant[1:]) * np.expm1(-rate * np.diff(edges_cm) / 100)
    found = np.exp(-rate * edges_cm[:-1] / 100) * (dropped + broken)
    if len(inner := genome.lengths_cm[genome.ends == 0]):
        in_bin = np.digitize(inner, edges_cm)[:, None] == np.arange(1, len(edges_cm))
        return np.maximum(found + np.exp(-rate * inner / 100) @ in_bin, 0)
    return found


def segments_per_cm(t: FloatArray, lengths_cm: FloatArray, genome: Genome) -> FloatArray:
    """The density [t, length] of `segments`, less those that span a whole chromosome."""
    _, ends, excess = genome.reaching(lengths_cm)
    rate = 2 * t[:, None]
    return np.exp(-rate / 100 * lengths_cm) * (np.hstack([rate, rate**2]) / 100 @ [ends, excess])
