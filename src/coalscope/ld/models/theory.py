"""Expected two-locus statistics under a Demes model."""

import bisect
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import ArrayLike

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, check_positive
from coalscope.core.storage import FilePath
from coalscope.demography import models, slopes, timeline
from coalscope.demography.graphs import read_graph
from coalscope.demography.timeline import Interval, Plan, Sample, Shares
from coalscope.ld.models import basis, evolution
from coalscope.ld.models.basis import LARGEST_R

# The span of log(r + offset) that one set of Chebyshev nodes covers to 1e-5. Terms in exp(-r t)
# need it the shorter, the larger r t gets: these serve up to 4, 10, 64 and beyond.
_REACHES, _PANELS = (4, 10, 64), (4.5, 3.3, 2.2, 1.5)


# Not `checked`, which would take twice as long as the equations of one population do.
def expected(
    graph: Any,
    *,
    samples: Sequence[Sample] | None = None,
    values: Mapping[str, float] | None = None,
    parameters: FilePath | Mapping[str, Any] | None = None,
    bins: ArrayLike | None = None,
    r: ArrayLike | None = None,
    mutation_rate: float = 1.0,
) -> dict[str, Any]:
    """The expected two-locus statistics and heterozygosities under a demographic model.

    Args:
        graph: A Demes graph, or any model that `fit` takes.
        samples: Each a deme, or a deme and a time in the graph's units. By default, all living.
        values: Values for the model's parameters, in place of their starts.
        parameters: For a Demes model, which of its numbers are parameters, as in `fit`.
        bins: Edges in Morgans. Each statistic is averaged over each bin.
        r: Distances in Morgans, at which to give the statistics instead.
        mutation_rate: Per base and generation.

    Returns:
        Each statistic by name, not normalised: an array for "DD_0_1", and a float for "H_0_1".

    Examples:
        >>> found = ld.expected("snm", values={"N": 10_000}, r=[0, 1e-4])
        >>> (found["DD_0_0"] / found["pi2_0_0_0_0"]).round(3)
        array([0.455, 0.156])
    """
    check_positive("the mutation rate", mutation_rate)
    if bins is not None and r is not None:
        raise InputError("give either bins or r, not both.")
    if samples is None or values or parameters or isinstance(graph, str) or callable(graph):
        graph, samples = models.build(graph, parameters, values or {}, samples)
    plan = within_limit(timeline.steps(read_graph(graph), samples))
    if r is not None:
        table = _at_points(plan, np.atleast_1d(np.asarray(r, float)))
    else:
        edges = np.asarray(basis.DEFAULT_BINS if bins is None else bins).ravel().tolist()
        table = uniform_bins(tuple(edges)).averages(plan)
    if mutation_rate != 1:
        table *= mutation_rate ** basis.equations(len(samples)).mutations
    two_locus, one_locus = basis.names(len(samples))
    found: dict[str, Any] = dict(zip(two_locus, table))
    found.update(zip(one_locus, table[len(two_locus) :, 0].tolist()))
    return found


def within_limit(plan: Plan) -> Plan:
    if (most := timeline.most_demes(plan)) > basis.MOST_POPULATIONS:
        raise InputError(
            f"the model needs {most} demes at once, counting ancient samples as demes; "
            f"the limit is {basis.MOST_POPULATIONS}.",
            "Merge or remove some.",
        )
    return plan


@dataclass(frozen=True, eq=False)
class Bins:
    """Averages over bins in which r is uniform, by interpolating between a few values of r."""

    low: FloatArray
    high: FloatArray

    def averages(self, plan: Plan, stretch: float = 1.0, directions: int = 0) -> FloatArray:
        """[..., statistic, bin], as from `solve`."""
        # The statistics are smooth in log(r + 1 / depth), where depth is the age of a genealogy.
        theta, time = depths(plan)
        level = bisect.bisect_left(_REACHES, float(stretch) * time * self.high[-1])
        # A larger offset gives more of the nodes to the long distances, where such terms fall.
        offset = (2 if level else 1) * 2.0 ** -round(math.log2(stretch * (theta + time)))
        nodes, weights = _rule(self, offset, _PANELS[level])
        return solve(plan, nodes, weights, theta, stretch, directions)


def depths(plan: Plan) -> tuple[float, float]:
    """Four times the size of the oldest demes, and the generations since they began to change."""
    time = sum([float(step.generations) for step in plan[1:] if isinstance(step, Interval)])
    return 4 * sum(map(float, timeline.root_sizes(plan))), time


@functools.lru_cache(64)
def _rule(bins: Bins, offset: float, widest: float) -> tuple[FloatArray, FloatArray]:
    """Each panel's nodes, and the weights [node, bin] that give the averages."""
    from coalscope.ld._vectors import LANES

    low, high = np.log(bins.low + offset)[:, None], np.log(bins.high + offset)[:, None]
    first, span = low.min(), high.max() - low.min()
    panels = math.ceil(span / widest) or 1
    half = max(span / panels / 2, 1e-12)
    centres = first + half * (2 * np.arange(panels) + 1)
    nodes, to_series, abscissae, masses = polynomials(LANES)
    x = (low + high) / 2 + (high - low) / 2 * abscissae
    masses = masses * np.exp(x)  # r is uniform within a bin
    masses /= masses.sum(axis=1, keepdims=True)
    panel = np.clip((x - first) // (2 * half), 0, panels - 1).astype(int)
    lagrange = chebyshev.chebvander((x - centres[panel]) / half, LANES - 1) @ to_series
    in_panel = (panel == np.arange(panels)[:, None, None]) * masses
    weights = np.einsum("pbq,bql->plb", in_panel, lagrange).reshape(panels * LANES, -1)
    return np.exp(centres[:, None] + half * nodes) - offset, weights


@functools.cache
def polynomials(count: int) -> tuple[FloatArray, ...]:
    """Chebyshev nodes, the map from values there to a series, and a Gauss-Legendre rule."""
    nodes = chebyshev.chebpts1(count)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, count - 1)), *legendre.leggauss(count)


@functools.lru_cache(16)
def uniform_bins(edges: tuple[float, ...]) -> Bins:
    checked = basis.checked_edges(edges)
    return Bins(checked[:-1], checked[1:])


def _at_points(plan: Plan, r: FloatArray) -> FloatArray:
    from coalscope.ld._vectors import LANES

    if r.ndim != 1 or not len(r) or not ((r >= 0) & (r <= LARGEST_R)).all():
        raise InputError(f"r must be a list of distances from 0 to {LARGEST_R:g} Morgans.")
    rising, rank = np.unique(r, return_inverse=True)
    panels = np.pad(rising, (0, -len(rising) % LANES), mode="edge").reshape(-1, LANES)
    theta, as_they_are = depths(plan)[0], np.eye(LANES)
    return np.hstack([solve(plan, x[None], as_they_are, theta) for x in panels])[:, rank]


def solve(
    plan: Plan,
    nodes: FloatArray,
    weights: FloatArray | None,
    theta: float,
    stretch: float = 1.0,
    directions: int = 0,
) -> FloatArray:
    """[statistic, node] at r = stretch x nodes[panel, lane], for a mutation rate of 1.

    With weights[node, column], they are combined into columns. With `directions`, a first axis
    holds the values, and then their slopes along each direction of the plan's `Sloped` numbers.
    """
    # A mutation rate of 1 / theta keeps all states near 1.
    y, demes = evolution.final_states(_TWO_LOCI, plan, nodes, 1 / theta, stretch, directions)
    states = y[0] if len(y) == 1 else np.concatenate(y, axis=-1)
    states = states if directions else states[0]
    equations = basis.equations(demes)
    values = equations.to_statistics @ (states if weights is None else states @ weights)
    values *= theta**equations.mutations
    return values


class _TwoLoci:
    crowding = 6.0  # four lineages make six pairs

    def terms(self, demes: int) -> IntArray:
        return basis.equations(demes).terms

    def equilibrium(self, scaled: FloatArray, r: FloatArray) -> FloatArray:
        y = np.empty((len(r), len(scaled), 5, r.shape[1]))
        evolution.kernels().equilibrium(scaled, r, y)
        return y

    def descend(self, y: FloatArray, demes: int, shares: list[Shares]) -> FloatArray:
        flat = [0.0] * ((len(shares) + 1) * (demes + 1) - 1) + [1.0]
        for new, origins in enumerate(shares):
            for old, share in origins.items():
                flat[new * (demes + 1) + old] = share
        panels, ways, _, lanes = y.shape
        matrix = slopes.stacked(flat, ways - 1).reshape(ways, -1, demes + 1)
        lineages = basis.equations(len(shares)).lineages
        found = np.zeros((panels, ways, len(lineages), lanes))
        evolution.kernels().descend(y, basis.equations(demes).lookup, matrix, lineages, found)
        return found


_TWO_LOCI = _TwoLoci()
