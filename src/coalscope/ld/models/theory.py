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
from coalscope.demography import models, timeline
from coalscope.demography.graphs import read_graph
from coalscope.demography.timeline import Interval, Plan, Sample, Shares, Size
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
    """Each statistic by name, not normalised: an array for "DD_0_1", and a float for "H_0_1".

    `graph` is a Demes graph, or any model that `fit` takes, with `values` for its `parameters`.
    A sample is a deme, or a deme and a time in the graph's units; by default, every living deme.
    The statistics are averages over `bins` (edges in Morgans), or are at the distances `r`.
    """
    check_positive("the mutation rate", mutation_rate)
    if bins is not None and r is not None:
        raise InputError("give either bins or r, not both.")
    if samples is None or values or parameters or isinstance(graph, str) or callable(graph):
        graph, samples = models.build(graph, parameters, values or {}, samples)
    plan = within_limit(timeline.steps(read_graph(graph), samples))
    if r is not None:
        table = _at_points(plan, np.atleast_1d(np.asarray(r, float)), mutation_rate)
    else:
        edges = np.asarray(basis.DEFAULT_BINS if bins is None else bins).ravel().tolist()
        table = _uniform_bins(tuple(edges)).averages(plan, 1.0, mutation_rate)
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

    def averages(self, plan: Plan, stretch: float = 1.0, mutation_rate: float = 1.0) -> FloatArray:
        """[statistic, bin], with every r multiplied by `stretch`."""
        # The statistics are smooth in log(r + 1 / depth), where depth is the age of a genealogy.
        theta = 4 * sum(timeline.root_sizes(plan))
        time = sum([step.generations for step in plan[1:] if isinstance(step, Interval)])
        level = bisect.bisect_left(_REACHES, stretch * time * self.high[-1])
        # A larger offset gives more of the nodes to the long distances, where such terms fall.
        offset = (2 if level else 1) * 2.0 ** -round(math.log2(stretch * (theta + time)))
        nodes, weights = _rule(self, offset, _PANELS[level])
        if stretch != 1:
            nodes = [stretch * r for r in nodes]
        return solve(plan, nodes, weights, theta, mutation_rate)


@functools.lru_cache(64)
def _rule(bins: Bins, offset: float, widest: float) -> tuple[list[FloatArray], FloatArray]:
    """Each panel's nodes, and the weights [node, bin] that give the averages."""
    from coalscope.ld.models._lanes import LANES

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
    return list(np.exp(centres[:, None] + half * nodes) - offset), weights


@functools.cache
def polynomials(count: int) -> tuple[FloatArray, ...]:
    """Chebyshev nodes, the map from values there to a series, and a Gauss-Legendre rule."""
    nodes = chebyshev.chebpts1(count)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, count - 1)), *legendre.leggauss(count)


@functools.lru_cache(16)
def _uniform_bins(edges: tuple[float, ...]) -> Bins:
    checked = basis.checked_edges(edges)
    return Bins(checked[:-1], checked[1:])


def _at_points(plan: Plan, r: FloatArray, mutation_rate: float) -> FloatArray:
    from coalscope.ld.models._lanes import LANES

    if r.ndim != 1 or not len(r) or not ((r >= 0) & (r <= LARGEST_R)).all():
        raise InputError(f"r must be a list of distances from 0 to {LARGEST_R:g} Morgans.")
    rising, rank = np.unique(r, return_inverse=True)
    panels = np.pad(rising, (0, -len(rising) % LANES), mode="edge").reshape(-1, LANES)
    theta, as_they_are = 4 * sum(timeline.root_sizes(plan)), np.eye(LANES)
    return np.hstack([solve(plan, [x], as_they_are, theta, mutation_rate) for x in panels])[:, rank]


def solve(
    plan: Plan, nodes: list[FloatArray], weights: FloatArray, theta: float, mutation_rate: float
) -> FloatArray:
    """The statistics at each panel's values of r, combined by weights[node, column]."""
    # A mutation rate of 1 / theta keeps all states near 1.
    y, demes = evolution.final_states(_TWO_LOCI, plan, nodes[0], 1 / theta)
    for r in nodes[1:]:
        y = np.hstack([y, evolution.final_states(_TWO_LOCI, plan, r, 1 / theta)[0]])
    equations = basis.equations(demes)
    values = equations.to_statistics.dot(y.dot(weights))
    values *= (theta * mutation_rate) ** equations.mutations
    return values


class _TwoLoci:
    crowding = 6.0  # four lineages make six pairs

    def terms(self, demes: int) -> IntArray:
        return basis.equations(demes).terms

    def equilibrium(self, size: Size, mutation: float, r: FloatArray) -> FloatArray:
        y = np.empty((5, len(r)))
        evolution.kernels().equilibrium(float(size.start), float(size.inbreeding), mutation, r, y)
        return y

    def descend(self, y: FloatArray, demes: int, shares: list[Shares]) -> FloatArray:
        matrix = np.zeros((len(shares) + 1, demes + 1))
        matrix[-1, -1] = 1
        for new, origins in enumerate(shares):
            for old, share in origins.items():
                matrix[new, old] = share
        lineages = basis.equations(len(shares)).lineages
        found = np.empty((len(lineages), y.shape[1]))
        evolution.kernels().descend(y, basis.equations(demes).lookup, matrix, lineages, found)
        return found


_TWO_LOCI = _TwoLoci()
