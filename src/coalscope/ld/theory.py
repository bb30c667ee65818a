"""Expected two-locus statistics under a Demes model."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import ArrayLike

from coalscope import demography
from coalscope.arrays import FloatArray, bin_edges
from coalscope.demography import Descent, Graph, Interval, Sample
from coalscope.errors import InputError, check_positive
from coalscope.ld import basis
from coalscope.ld.models import read_graph
from coalscope.storage import FilePath

Plan = list[Interval | Descent]

LARGEST_R = 10.0
_PANEL = 5.0  # the span of log(r + offset) that one set of Chebyshev nodes covers to 1e-7
_NO_GROWTH = np.empty((0, 5))


def expected(
    graph: Graph | FilePath | Mapping[str, Any],
    *,
    samples: Sequence[Sample],
    bins: ArrayLike | None = None,
    r: ArrayLike | None = None,
    mutation_rate: float = 1.0,
) -> dict[str, Any]:
    """Each statistic by name, not normalised: an array for "DD_0_1", and a float for "H_0_1".

    A sample is a deme, or a deme and a time in the graph's units. Values are averages over `bins`
    (edges in Morgans), or are at the distances `r`.
    """
    check_positive("the mutation rate", mutation_rate)
    if bins is not None and r is not None:
        raise InputError("give either bins or r, not both.")
    plan = make_plan(read_graph(graph), samples)
    if r is None:
        edges = basis.DEFAULT_BINS if bins is None else np.ravel(bins).tolist()
        values = _uniform_bins(tuple(edges)).averages(plan)
    else:
        values = _at_points(plan, np.atleast_1d(np.asarray(r, float)))
    two_locus, one_locus = basis.names(len(samples))
    found: dict[str, Any] = dict(zip(two_locus, mutation_rate**2 * values))
    found.update(zip(one_locus, (mutation_rate * values[len(two_locus) :, 0]).tolist()))
    return found


def make_plan(graph: Graph, samples: Sequence[Sample]) -> Plan:
    if isinstance(samples, str) or not len(samples):
        raise InputError("samples must be a list of one or more demes.")
    plan = demography.steps(graph, samples)
    most = max([len(step.sizes if isinstance(step, Interval) else step.shares) for step in plan])
    if most > basis.MOST_POPULATIONS:
        raise InputError(
            f"the model needs {most} demes at once, counting ancient samples as demes; "
            f"the limit is {basis.MOST_POPULATIONS}.",
            "Merge or remove some.",
        )
    return plan


class Bins:
    """Averages over bins of r, by interpolating between a few values of r."""

    def __init__(self, edges: ArrayLike) -> None:
        self.edges = bin_edges("--bins", edges, most_bins=basis.MOST_BINS)
        if self.edges[-1] > LARGEST_R:
            remedy = "Give edges in Morgans, not in bases."
            raise InputError(f"bins cannot reach past {LARGEST_R:g} Morgans.", remedy)
        self._rules: dict[int, tuple[FloatArray, FloatArray]] = {}

    def averages(self, plan: Plan) -> FloatArray:
        """[statistic, bin], for a mutation rate of 1."""
        # The statistics are smooth in log(r + 1 / depth), where depth is the age of a genealogy.
        depth = _root_theta(plan) + sum(
            [s.generations for s in plan[1:] if isinstance(s, Interval)]
        )
        octave = math.ceil(math.log2(depth))
        if octave not in self._rules:
            self._rules[octave] = self._rule(2.0**-octave)
        nodes, weights = self._rules[octave]
        return solve(plan, nodes, weights)

    def _rule(self, offset: float) -> tuple[FloatArray, FloatArray]:
        """Nodes [panel, lane], and the weights [panel, lane, bin] that give the averages."""
        from coalscope.ld._lanes import LANES

        ends = np.log(self.edges + offset)
        panels = math.ceil((ends[-1] - ends[0]) / _PANEL) or 1
        half = max((ends[-1] - ends[0]) / panels / 2, 1e-12)
        centres = ends[0] + half * (2 * np.arange(panels) + 1)
        nodes, to_series, abscissae, masses = _polynomials(LANES)
        x = (ends[1:] + ends[:-1])[:, None] / 2 + np.diff(ends)[:, None] / 2 * abscissae
        masses = masses * np.exp(x)  # r is uniform within a bin
        masses /= masses.sum(axis=1, keepdims=True)
        panel = np.clip((x - ends[0]) // (2 * half), 0, panels - 1).astype(int)
        lagrange = chebyshev.chebvander((x - centres[panel]) / half, LANES - 1) @ to_series
        in_panel = (panel == np.arange(panels)[:, None, None]) * masses
        weights = np.einsum("pbq,bql->plb", in_panel, lagrange)
        return np.exp(centres[:, None] + half * nodes) - offset, np.ascontiguousarray(weights)


@functools.cache
def _polynomials(count: int) -> tuple[FloatArray, ...]:
    """Chebyshev nodes, the map from values there to a series, and a Gauss-Legendre rule."""
    nodes = chebyshev.chebpts1(count)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, count - 1)), *legendre.leggauss(count)


_uniform_bins = functools.lru_cache(16)(Bins)


def _at_points(plan: Plan, r: FloatArray) -> FloatArray:
    from coalscope.ld._lanes import LANES

    if r.ndim != 1 or not len(r) or not ((r >= 0) & (r <= LARGEST_R)).all():
        raise InputError(f"r must be a list of distances from 0 to {LARGEST_R:g} Morgans.")
    rising, rank = np.unique(r, return_inverse=True)
    panels = np.pad(rising, (0, -len(rising) % LANES), mode="edge").reshape(-1, 1, LANES)
    return np.hstack([solve(plan, nodes, np.eye(LANES)[None]) for nodes in panels])[:, rank]


def _root_theta(plan: Plan) -> float:
    """4N of the oldest demes together."""
    assert isinstance(plan[0], Interval)
    return 4 * sum([size.start for size in plan[0].sizes if size])


def solve(plan: Plan, nodes: FloatArray, weights: FloatArray) -> FloatArray:
    """The statistics at r = nodes[panel, lane], combined by weights[panel, lane, column]."""
    theta = _root_theta(plan)  # a mutation rate of 1 / theta keeps all states near 1
    total: Any = 0.0
    for r, combine in zip(nodes, weights):
        y, demes = _states(plan, r, 1 / theta)
        total = total + y @ combine
    values = basis.equations(demes).to_statistics @ total
    values *= theta
    values[: len(basis.names(demes)[0])] *= theta
    return values


def _states(plan: Plan, r: FloatArray, mutation: float) -> tuple[FloatArray, int]:
    from coalscope.ld import _propagator as kernels

    root = plan[0]
    assert isinstance(root, Interval)
    demes = len(root.sizes)
    if demes == 1 and (size := root.sizes[0]):
        y: FloatArray = np.empty((5, len(r)))
        kernels.equilibrium(float(size.start), float(size.inbreeding), mutation, r, y)
    else:
        from coalscope.ld import stiff

        y = stiff.equilibrium(demes, _rates(root, mutation)[0], r)
    for step in plan[1:]:
        equations = basis.equations(demes)
        if isinstance(step, Descent):
            shares = np.zeros((len(step.shares) + 1, demes + 1))
            shares[-1, -1] = 1
            for new, origins in enumerate(step.shares):
                for old, share in origins.items():
                    shares[new, old] = share
            demes = len(step.shares)
            lineages = basis.equations(demes).lineages
            before, y = y, np.empty((len(lineages), len(r)))
            kernels.descend(before, equations.lookup, shares, lineages, y)
            continue
        rates, growth, fastest = _rates(step, mutation)
        span, states = float(step.generations), len(y)
        # The number of terms in the series, against the cost of the alternative in those units.
        budget = 1e7 / states + 500 * states if len(growth) else 1e5 / states + states**2
        if (fastest + 2 * r[-1]) * span < budget:
            kernels.propagate(y, r, span, equations.terms, rates, demes, growth)
        else:
            from coalscope.ld import stiff

            y = stiff.propagate(y, r, span, rates, demes, growth)
    return y, demes


def _rates(step: Interval, mutation: float) -> tuple[FloatArray, FloatArray, float]:
    """The steady rates, the demes whose size changes, and the mean rate of the fastest state."""
    n = len(step.sizes)
    rates, growth, fastest = [0.0] * ((basis.MIGRATION + n) * n), [], 0.0
    for p, size in enumerate(step.sizes):
        if size is None:
            continue
        start, end, is_linear, inbreeding = size
        rates[basis.MUTATION * n + p] = mutation
        rates[basis.RECOMBINATION * n + p] = 1 - inbreeding
        if (change := math.log(end / start)) == 0:
            mean_inverse = 1 / start
            rates[basis.DRIFT * n + p] = (1 + inbreeding) / (2 * start)
        else:
            mean_inverse = change / (end - start) if is_linear else (1 / start - 1 / end) / change
            growth.append((p, *size))
        fastest = max(fastest, 3 * (1 + inbreeding) * mean_inverse)
    for destination, source, rate in step.migrations:
        rates[(basis.MIGRATION + source) * n + destination] = rate
        fastest += 4 * rate / n
    return np.array(rates), np.array(growth, float) if growth else _NO_GROWTH, fastest
