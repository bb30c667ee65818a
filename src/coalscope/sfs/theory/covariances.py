"""Second moments of the branch lengths: their covariance, and the spectrum of pairs of sites."""

import functools
import itertools as it
import logging
import math
from collections import Counter

import numpy as np

from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import check_range
from coalscope.genome.spectrum import fold
from coalscope.sfs.models import coalescents, moran, xi
from coalscope.sfs.models.coalescents import Coalescent, LambdaCoalescent, Tractable
from coalscope.sfs.simulation import simulate
from coalscope.sfs.theory import expectations

log = logging.getLogger(__name__)

Jumps = tuple[FloatArray, tuple[IntArray, ...]]

LARGEST_SAMPLE = 2000
LARGEST_EXACT_LAMBDA, LARGEST_EXACT_XI = 200, 26


@checked
def covariance(model: Coalescent, *, sample_size: int, folded: bool = False) -> FloatArray:
    """The covariance of the branch lengths B_i, which lie above i of the n genomes.

    The counts of sites covary by (theta / 2)² times this, plus their Poisson variance. It is exact
    at constant size, up to 200 genomes for a Lambda-coalescent and 26 for the four-fold and
    Poisson-Dirichlet ones. Otherwise it is simulated, and a warning says so.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        sample_size: The number of genomes, n.
        folded: Whether to add class n - i to class i.

    Returns:
        A matrix over the classes 1 to n - 1, or 1 to n / 2 if folded.

    Examples:
        >>> sfs.covariance(sfs.Kingman(), sample_size=2).round(2).tolist()
        [[4.0]]
    """
    mean, second = _moments(model, sample_size)
    return _folded(second - np.outer(mean, mean), folded)


@checked
def expected_pairs(
    model: Coalescent,
    *,
    sample_size: int,
    recombination: float = 0.0,
    folded: bool = False,
    replicates: int = 10_000,
    seed: int = 1,
) -> FloatArray:
    """The two-site spectrum: how pairs of linked sites fall among the classes.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        sample_size: The number of genomes, n.
        recombination: The rate between the two sites, per lineage and time unit. At 0 the shares
            come from the moments of `covariance`, and otherwise they are simulated.
        folded: Whether to add class n - i to class i.
        replicates: The number of ancestral recombination graphs, if any are simulated.
        seed: Makes the simulation repeatable.

    Returns:
        The share [i, j] of pairs that are in classes i + 1 and j + 1.

    Examples:
        >>> sfs.expected_pairs(sfs.Kingman(), sample_size=3).round(2).tolist()
        [[0.43, 0.21], [0.21, 0.14]]
    """
    coalescents.check_sample_size(sample_size, LARGEST_SAMPLE)
    check_range("recombination", recombination, 0, math.inf)
    if recombination:
        lengths = simulate.simulate(
            model,
            sample_size=sample_size,
            replicates=replicates,
            loci=2,
            recombination=recombination,
            seed=seed,
        )
        log.warning("These shares are not exact: they come from %d graphs.", replicates)
        products: FloatArray = lengths[:, 0].T @ lengths[:, 1]
    else:
        products = _moments(model, sample_size)[1]
    return _folded((products + products.T) / (2 * products.sum()), folded)


def _folded(matrix: FloatArray, folded: bool) -> FloatArray:
    return fold(fold(matrix).T) if folded else matrix


def _moments(model: Coalescent, n: int) -> tuple[FloatArray, FloatArray]:
    coalescents.check_sample_size(n, LARGEST_SAMPLE)
    if isinstance(model, Tractable) and not (model.growth or model.epochs):
        if isinstance(model, LambdaCoalescent) and n <= LARGEST_EXACT_LAMBDA:
            return moran.exact(model, n), _of_lambda(model, n)
        if n <= LARGEST_EXACT_XI:
            return moran.exact(model, n), _of_xi(model, n)
    mean, second = np.zeros(n - 1), np.zeros((n - 1, n - 1))
    for batch in expectations.simulated("covariance", model, n):
        mean, second = mean + batch.sum(axis=0), second + batch.T @ batch
    return mean / expectations.SIMULATED, second / expectations.SIMULATED


def _of_lambda(model: LambdaCoalescent, n: int) -> FloatArray:
    from coalscope.sfs.models import _kernels

    rates, out = np.zeros((n + 1, n + 1)), np.empty((n + 1, n + 1))
    for a in range(2, n + 1):
        rates[a, 1:a] = model.block_rates(a)
    totals = np.r_[1, 1, rates[2:].sum(axis=1)]
    _kernels.second_moments(rates / totals[:, None], totals, out)
    return out[1:n, 1:n]


def _of_xi(model: Tractable, n: int) -> FloatArray:
    """Condition on the first event, for given sets of i and j lineages with l others.

    mean[i, l] is the length of the branch above the first set. Of the products of two lengths,
    `apart` has the branches above each set, and `nested` those above the first and above both. An
    event counts only if it merges within the sets, so it is a partition of each of the three.
    """
    mean, products = np.zeros((n + 1, n + 1)), np.zeros((2, n + 1, n + 1, n + 1))
    apart, nested = products
    for a in range(2, n + 1):
        wait, known = 1 / model.block_rates(a).sum(), _shapes(a)[0]
        chances = wait * np.array([model.rate(sizes) for sizes in xi.partitions(a, a)])

        def jumps(*sizes: int, known: IntArray = known, chances: FloatArray = chances) -> Jumps:
            keys, ways, groups = (np.ix_(*x) for x in zip(*map(_shapes, sizes)))
            order = np.argsort(known)
            found = order[known.searchsorted(sum(keys), sorter=order)]
            return math.prod(ways) * chances[found], groups

        for i in range(1, a):
            weights, groups = jumps(i, a - i)
            mean[i, a - i] = wait * (i == 1) + (weights * mean[groups]).sum()
        for i, j in it.product(range(1, a), range(a)):
            if (l := a - i - j) >= 0:
                weights, groups = jumps(i, j, l)
                if j:
                    early = (i == 1) * mean[j, a - j] + (j == 1) * mean[i, a - i]
                    apart[i, j, l] = wait * early + (weights * apart[groups]).sum()
                if l:
                    early = (i == 1) * mean[i + j, l] * (1 + (j == 0))
                    nested[i, j, l] = wait * early + (weights * nested[groups]).sum()
    second = np.zeros((n + 1, n + 1))
    for i, j in it.product(range(1, n), range(n)):
        if (l := n - i - j) >= 0:
            sets = math.comb(n, i) * math.comb(n - i, j)
            second[i, j] += sets * apart[i, j, l]
            second[i, i + j] += sets * nested[i, j, l]
            second[i + j, i] += sets * nested[i, j, l] * (j > 0)
    return second[1:n, 1:n]


@functools.cache
def _shapes(total: int) -> tuple[IntArray, FloatArray, IntArray]:
    """For each partition of an integer: a key that adds up under union, the number of ways to
    split a set so, and the number of groups.
    """
    places = np.cumprod([1, 1, *(LARGEST_EXACT_XI // k + 1 for k in range(1, LARGEST_EXACT_XI))])
    partitions = list(xi.partitions(total, total))
    ways = [
        math.factorial(total)
        / math.prod(math.factorial(k) ** m * math.factorial(m) for k, m in Counter(sizes).items())
        for sizes in partitions
    ]
    keys = [sum(int(places[k]) for k in sizes) for sizes in partitions]
    return np.array(keys), np.array(ways), np.array([*map(len, partitions)])
