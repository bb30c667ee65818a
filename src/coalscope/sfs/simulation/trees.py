"""Whole genealogies as tree sequences, and linked loci. Long chromosomes are left to msprime."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_positive, check_range, optional
from coalscope.sfs.models import coalescents, lambdas, scaling, xi
from coalscope.sfs.models.coalescents import Coalescent, LambdaCoalescent
from coalscope.sfs.simulation import genealogies

MOST_RECOMBINATION = 1e4  # from the first locus to the last
MOST_EDGES = 20_000_000
_SMALL_GRAPH = 400_000  # genomes x loci², up to which msprime is several times slower
_POPULATION = 1e6  # any size would do, since times are rescaled


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    if isinstance(seed, int):
        check_range("seed", seed, 0, 2**63 - 1)
    return np.random.default_rng(seed)


def places(recombination: float | Sequence[float], loci: int) -> FloatArray:
    """The rate of recombination between the first locus and each."""
    rates = np.asarray(recombination, float)
    if loci < 2 or rates.shape not in ((), (1,), (loci - 1,)):
        remedy = "Give --loci, and one rate or one for each gap between neighbours."
        raise InputError("the recombination rates do not fit the number of loci.", remedy)
    check_range("recombination", rates.min(), 0, MOST_RECOMBINATION)
    found = np.r_[0, np.broadcast_to(rates, loci - 1).cumsum()]
    check_range("the recombination over all loci", found[-1], 0, MOST_RECOMBINATION)
    return found


@checked
def simulate_trees(
    model: Coalescent,
    *,
    sample_size: int,
    loci: int = 1,
    recombination: float | Sequence[float] | None = None,
    theta: float | None = None,
    sites: int | None = None,
    seed: int | np.random.Generator | None = None,
) -> Any:
    """Simulate genealogies as a tree sequence.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        sample_size: The number of genomes, n.
        loci: The number of loci. They share their multiple mergers.
        recombination: The rate between neighbouring loci, per lineage and time unit: one for all
            gaps, or one for each. By default the loci are unlinked.
        theta: In place of `sites`: mutations fall at rate theta / 2 along each locus's branches.
        sites: The number of mutations, over all loci.
        seed: Makes the simulation repeatable.

    Returns:
        A tskit tree sequence in coalescent time units, in which locus l spans l to l + 1. With
        `theta` or `sites` it has mutations, one to a site.

    Examples:
        >>> sfs.simulate_trees(sfs.Kingman(), sample_size=8, loci=3, seed=1).num_trees
        3
    """
    import tskit

    coalescents.check_sample_size(sample_size, LambdaCoalescent.largest_sample)
    check_range("loci", loci, 1, MOST_EDGES // (2 * sample_size))
    rng, n = generator(seed), sample_size
    linked = np.zeros(1) if recombination is None else places(recombination, loci)
    tables = tskit.TableCollection(loci)
    tables.time_units = "coalescent units"
    if recombination is not None and _in_msprime(model):
        sequences, unit = _by_msprime(model, n, 1, linked, rng)
        made = next(sequences)
        times, left, right = made.nodes_time / unit, made.edges_left, made.edges_right
        parent, child = made.edges_parent, made.edges_child
    else:
        times, left, parent, child = _own_graph(model, n, loci, linked, rng)
        right = left + 1
    tables.nodes.set_columns(flags=(np.arange(len(times)) < n).astype(np.uint32), time=times)
    tables.edges.set_columns(left, right, parent.astype(np.int32), child.astype(np.int32))
    tables.sort()
    if theta is not None or sites is not None:
        _mutate(tables, theta, sites, rng)
    return tables.tree_sequence()


def _own_graph(
    model: Coalescent, n: int, loci: int, linked: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Nodes' times, and each edge's locus, parent and child."""
    together = loci if len(linked) > 1 or model.shares_events else 1
    parts = []
    for first in range(0, loci, together):
        out, room = np.zeros((1, together, 1)), np.empty((2 * n * together, 4))
        edges = genealogies.graph(model, np.zeros(n - 1, int), linked, rng, out, room)
        edges[:, 0] += first
        edges[:, 1:3] += first * n * (edges[:, 1:3] >= n)
        parts.append(edges)
    locus, parent, child, time = np.concatenate(parts).T
    nodes, first_edge = np.unique(parent, return_index=True)
    nodes = np.r_[np.arange(n), nodes]
    times = np.r_[np.zeros(n), time[first_edge]]
    return times, locus.copy(), nodes.searchsorted(parent), nodes.searchsorted(child)


def check_mutations(theta: float | None, sites: int | None) -> None:
    if sites is not None and theta is not None:
        raise InputError("give either sites or theta, not both.")
    if theta is not None:
        check_positive("theta", theta)
        check_range("theta", theta, 0, 1e12)


def _mutate(tables: Any, theta: float | None, sites: int | None, rng: np.random.Generator) -> None:
    check_mutations(theta, sites)
    edges, times = tables.edges, tables.nodes.time
    spans = edges.right - edges.left
    areas = spans * (times[edges.parent] - times[edges.child])
    sites = sites if theta is None else rng.poisson(min(theta / 2 * areas.sum(), 1e15))
    check_range("the number of sites", sites or 0, 0, MOST_EDGES)
    edge = rng.choice(len(areas), sites or 0, p=areas / areas.sum())
    positions = edges.left[edge] + spans[edge] * rng.random(len(edge))
    positions, first = np.unique(positions, return_index=True)
    count = len(first)
    offsets = np.arange(count + 1, dtype=np.uint64)
    tables.sites.set_columns(positions, np.full(count, ord("A"), np.int8), offsets)
    tables.mutations.set_columns(
        site=np.arange(count, dtype=np.int32),
        node=edges.child[edge[first]],
        derived_state=np.full(count, ord("G"), np.int8),
        derived_state_offset=offsets,
    )


def linked_lengths(
    model: Coalescent, n: int, replicates: int, linked: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Branch lengths [replicate, locus, class] of the loci on one chromosome."""
    is_small = n * len(linked) ** 2 <= _SMALL_GRAPH and not model.epochs
    if is_small or not _in_msprime(model):
        out = np.zeros((replicates, len(linked), n - 1))
        genealogies.graph(model, np.arange(n - 1), linked, rng, out)
        return out
    sequences, unit = _by_msprime(model, n, replicates, linked, rng)
    options = {"mode": "branch", "polarised": True, "windows": np.arange(len(linked) + 1)}
    return np.array([x.allele_frequency_spectrum(**options)[:, 1:-1] for x in sequences]) / unit


def _in_msprime(model: Coalescent) -> bool:
    is_beta = isinstance(model, lambdas.Beta | xi.XiBeta) and 1 < model.alpha <= 1.99
    return is_beta or isinstance(model, lambdas.Kingman)


def _by_msprime(
    model: Coalescent, n: int, replicates: int, linked: FloatArray, rng: np.random.Generator
) -> tuple[Iterator[Any], float]:
    """Tree sequences, and how many of their generations make one time unit."""
    msprime = optional("msprime", extra="sim", purpose="linkage under this model")
    alpha, ploidy = getattr(model, "alpha", 2.0), 2 if isinstance(model, xi.XiBeta) else 1
    unit = scaling.generations_per_unit(model, _POPULATION)
    history = msprime.Demography()
    history.add_population(initial_size=_POPULATION, growth_rate=model.growth / unit / (alpha - 1))
    time, size = 0.0, 1.0
    for drift, earlier in model.epochs:
        time, size = time + drift * size * unit, earlier
        history.add_population_parameters_change(time, initial_size=size * _POPULATION)
    # The rate within a base is that of a break just before it.
    rates = msprime.RateMap(
        position=np.arange(len(linked) + 1), rate=np.diff(linked, prepend=0) / unit
    )
    sequences = msprime.sim_ancestry(
        [msprime.SampleSet(n, ploidy=1)],
        demography=history,
        ploidy=ploidy,
        model=msprime.BetaCoalescent(alpha=alpha) if alpha < 2 else None,
        recombination_rate=rates,
        num_replicates=replicates,
        random_seed=rng.integers(1, 2**32),
    )
    return sequences, unit
