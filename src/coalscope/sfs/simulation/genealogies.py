"""Hands a coalescent to the simulator that suits it."""

import functools
import math
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.sfs.models import xi
from coalscope.sfs.models.coalescents import Coalescent, LambdaCoalescent
from coalscope.sfs.models.observation import PLAIN, Observation

LARGEST_GRAPH = 20_000_000  # genomes x loci²
NO_EDGES = np.empty((0, 4))
_EVERY_ROW = 512


def unlinked(
    model: Coalescent,
    cells: IntArray,
    replicates: int,
    loci: int,
    rng: np.random.Generator,
    observation: Observation = PLAIN,
) -> FloatArray:
    """Branch lengths [replicate, locus, cell], where cells[i - 1] is that of class i."""
    arrivals = observation.arrivals(model, len(cells) + 1)
    if observation.is_plain:
        return _branches(model, cells, arrivals, replicates, loci, rng)
    lengths = _branches(model, np.arange(len(arrivals) - 1), arrivals, replicates, loci, rng)
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    return np.add.reduceat(observation.seen(lengths, len(cells) + 1), firsts, axis=-1)


def _branches(
    model: Coalescent,
    cells: IntArray,
    arrivals: FloatArray,
    replicates: int,
    loci: int,
    rng: np.random.Generator,
) -> FloatArray:
    from coalscope.sfs.simulation import _genealogies as kernels

    n, out = len(cells) + 1, np.zeros((replicates, loci, cells.max() + 1))
    is_shared = loci > 1 and model.shares_events
    trees = out if is_shared else out.reshape(replicates * loci, 1, -1)
    events, colours = coloured(model)
    common = colours, *_history(model), np.append(arrivals, np.inf), _by_leaves(cells), rng
    if events is None:
        if arrivals.any():
            cause = "samples of different dates need a Lambda-coalescent or a four-fold one."
            raise InputError(cause, "Choose another model.")
        graph(model, cells, np.zeros(1), rng, trees)
    elif is_shared:
        x, log_misses, cumulative = _shared_tables(events, n, loci, colours)
        kernels.shared(x, log_misses, cumulative, *common, out)
    else:
        slots, starts, totals, cumulative = _jump_tables(events, n, colours)
        kernels.independent(slots, starts, totals, cumulative, *common, trees[:, 0])
    return out


def _jump_tables(
    events: LambdaCoalescent, n: int, colours: int
) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """For each number of lineages: the slots that hold them, and where that row starts.
    Then the rows' total rates, by slots, and the rows: see `jump_table`.

    A large sample has a row only at each 2% step. Its spare slots are empty.
    """
    from coalscope.sfs.simulation import _genealogies as kernels

    sparse = np.ceil(_EVERY_ROW * 1.02 ** np.arange(200)).astype(int)
    rows = np.unique(np.minimum(np.r_[2:_EVERY_ROW, sparse], n))
    which, ends = rows.searchsorted(np.arange(n + 1)), (rows - 1).cumsum()
    tables = rows[which], (ends - rows + 1)[which], np.empty(n + 1), np.empty(ends[-1])
    kernels.jump_table(events.merger_rates(n), colours, *tables)
    return tables


def graph(
    model: Coalescent,
    cells: IntArray,
    places: FloatArray,
    rng: np.random.Generator,
    out: FloatArray,
    edges: FloatArray = NO_EDGES,
) -> FloatArray:
    """Fill `out` from ancestral recombination graphs, and return the last one's `edges`."""
    from coalscope.sfs.simulation import _graphs

    n, loci = len(cells) + 1, out.shape[1]
    if n * loci**2 > LARGEST_GRAPH:
        most = math.isqrt(LARGEST_GRAPH // n)
        cause = f"this model and {n:,} genomes allow {most:,} loci at most, not {loci:,}."
        raise InputError(cause, "Use fewer loci.")
    kind, table, event_rate, pair_rate = _events(model, n * loci)
    arguments = kind, np.atleast_2d(table).astype(float), float(event_rate), float(pair_rate)
    rest: Any = n, places, *_history(model), _by_leaves(cells), rng, out, edges
    return edges[: _graphs.graphs(*arguments, *rest)]


def _by_leaves(cells: IntArray) -> IntArray:
    return np.r_[0, cells].astype(np.uint32)


def _history(model: Coalescent) -> tuple[float, FloatArray]:
    drifts, sizes = np.reshape(model.epochs, (-1, 2)).T
    return float(model.growth), np.c_[drifts.cumsum(), np.diff(sizes, prepend=1.0)]


def coloured(model: Coalescent) -> tuple[LambdaCoalescent | None, int]:
    """The Lambda-coalescent whose events the model has, if any, and their number of parents."""
    if isinstance(model, xi.Diploid):
        return model.events, 1 if model.merges_only_pairs else xi.COLOURS
    return model if isinstance(model, LambdaCoalescent) else None, 1


@functools.lru_cache(2)
def _shared_tables(
    events: LambdaCoalescent, n: int, loci: int, colours: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    x, weights = events.measure(n)
    x = np.clip(x, 1e-9, 1 - 1e-12)  # events this small are Kingman's pairs
    m = np.maximum(np.arange(n + 1), 2)[:, None]
    spared = (m - 2) * x + (m - 1) * (m / 2 * (1 - 1 / colours) - 1) * x**2
    log_misses = (m - 2) * np.log1p(-x) + np.log1p(spared)
    return x, log_misses, (colours * weights / x**2 * -np.expm1(loci * log_misses)).cumsum(axis=1)


def _events(model: Coalescent, lineages: int) -> tuple[int, FloatArray, float, float]:
    """The kind of event, its table, its rate, and the rate at which pairs merge besides."""
    from coalscope.sfs.simulation import _graphs

    events, colours = coloured(model)
    if events is not None:
        x, weights = events.measure(min(lineages, 2000))
        beyond = np.r_[(weights / np.maximum(x, 1e-9) ** 2)[::-1].cumsum()[::-1], 0]
        return _graphs.COLOURED, np.array([[colours, *x], [0, *weights.cumsum()], beyond]), 0, 0
    if isinstance(model, xi.PoissonDirichlet):
        return _graphs.EWENS, np.array([model.concentration]), 1 + model.concentration, 0
    if isinstance(model, xi.Xi):
        atoms = dict(model.atoms)
        shares = np.array([np.pad(x, (0, 1 + max(map(len, atoms)) - len(x))) for x in atoms], float)
        masses, squares = np.array([*atoms.values()]) / sum(atoms.values()), (shares**2).sum(axis=1)
        rates = np.divide(masses, squares, out=np.zeros(len(masses)), where=squares > 0)
        table = np.c_[rates.cumsum(), shares.cumsum(axis=1)]
        return _graphs.PAINTED, table, rates.sum(), masses[squares == 0].sum()
    if isinstance(model, xi.SubordinatedKingman):
        kind, numbers = _graphs.BOTTLENECK, [model.jump]
    else:
        assert isinstance(model, xi.Sweeps)
        kind = _graphs.SWEEP
        numbers = [model.strength, abs(math.log1p(-min(model.escape, 1 - 1e-16)))]
    drift = 1 / (1 + model.rate * model.pair_chance)
    return kind, np.array(numbers), model.rate * drift, drift
