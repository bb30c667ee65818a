"""`sfs expected`: the mean spectrum, and the other expectations of a genealogy."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_positive, check_range
from coalscope.genome.spectrum import fold
from coalscope.inference.parameters import Values
from coalscope.sfs.models import catalogue, coalescents, moran
from coalscope.sfs.models.coalescents import Coalescent, Tractable
from coalscope.sfs.models.observation import Observation, dates_of
from coalscope.sfs.models.scaling import Clock
from coalscope.sfs.simulation import simulate

log = logging.getLogger(__name__)

LARGEST_GREEN_SAMPLE = 2000
SIMULATED = 100_000  # genealogies, where there is no exact answer


@checked
def expected(
    model: Any,
    *,
    values: Values | None = None,
    sample_size: int,
    folded: bool = False,
    ages: Mapping[float, int] | None = None,
    mutations_per_site: float = 1.0,
) -> FloatArray:
    """The mean length E[B_i] of the branches that lie above i of the n genomes.

    The expected number of sites in class i is theta / 2 times E[B_i].

    Args:
        model: A coalescent, or the name of a model.
        values: The named model's parameters.
        sample_size: The number of genomes, n.
        folded: Whether to add class n - i to class i.
        ages: For samples of different dates: the number of genomes at each age, in coalescent time
            units.
        mutations_per_site: The mean number of mutations at a site that has any.

    Returns:
        The lengths for classes 1 to n - 1, or 1 to n / 2 if folded.

    Examples:
        >>> sfs.expected("beta", values={"alpha": 2}, sample_size=4).round(2).tolist()
        [2.0, 1.0, 0.67]
    """
    coalescents.check_coalescent(model := catalogue.build(model, values or {}))
    observation = Observation(dates_of(ages, sample_size), mutations_per_site)
    if isinstance(model, Tractable):
        coalescents.check_exact_size(model, sample_size, growing=model.growth > 0)
        lengths = observation.expected(model, sample_size)
    elif observation.dates:
        raise InputError("samples of different dates need a model with an exact spectrum.")
    else:
        batches = simulated("mean", model, sample_size)
        lengths = np.mean([batch.mean(axis=0) for batch in batches], axis=0)
        lengths = observation.seen(lengths, sample_size)
    return fold(lengths) if folded else lengths


def simulated(what: str, model: Coalescent, n: int) -> Iterator[FloatArray]:
    """Batches of branch lengths, from which to estimate what has no formula."""
    rng, batch = np.random.default_rng(1), 2000
    for i in range(SIMULATED // batch):
        yield simulate.simulate(model, sample_size=n, replicates=batch, seed=rng)
        if i == 0:
            log.warning("This %s is not exact: it comes from %d genealogies.", what, SIMULATED)


@checked
def expected_length(model: Coalescent, *, sample_size: int) -> float:
    """The expected sum of all the branches.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        sample_size: The number of genomes, n.

    Returns:
        That length, in coalescent time units.

    Examples:
        >>> round(sfs.expected_length(sfs.Kingman(), sample_size=3), 6)
        3.0
    """
    return float(expected(model, sample_size=sample_size).sum())


@checked
def expected_height(model: Coalescent, *, sample_size: int) -> float:
    """The expected time to the sample's most recent common ancestor.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        sample_size: The number of genomes, n.

    Returns:
        That time, in coalescent time units.

    Examples:
        >>> round(sfs.expected_height(sfs.Kingman(), sample_size=10), 6)
        1.8
    """
    return moran.height_of(expected(model, sample_size=sample_size))


@checked
def watterson(model: Coalescent, *, sample_size: int, sites: float) -> float:
    """The unbiased estimate of theta from a number of variable sites.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        sample_size: The number of genomes, n.
        sites: The number of variable sites.

    Returns:
        Theta, over all the bases that were searched.

    Examples:
        >>> round(sfs.watterson(sfs.Kingman(), sample_size=3, sites=30), 6)
        20.0
    """
    check_range("sites", sites, 0, 1e15)
    return 2 * sites / expected_length(model, sample_size=sample_size)


@checked
def real_time(
    model: Coalescent,
    *,
    sample_size: int,
    sites: float,
    mutation_rate: float | None = None,
    callable_length: float | None = None,
    generation_time: float | None = None,
) -> dict[str, tuple[float, str]]:
    """Watterson's theta, and from it the time unit, the height and the population's size.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        sample_size: The number of genomes, n.
        sites: The number of variable sites.
        mutation_rate: Per base and generation. Without it, only theta is given.
        callable_length: The number of bases that were searched.
        generation_time: In years. With it, times are given in years too.

    Returns:
        Each quantity's value and unit, by name.

    Examples:
        >>> clock = {"mutation_rate": 1e-8, "callable_length": 1e5}
        >>> found = sfs.real_time(sfs.Kingman(), sample_size=3, sites=30, **clock)
        >>> round(found["population_size"][0])
        10000
    """
    clock = Clock(mutation_rate, callable_length, generation_time)
    check_positive("sites", sites)
    lengths = expected(model, sample_size=sample_size)
    return clock.read(model, float(2 * sites / lengths.sum()), moran.height_of(lengths))


@checked
def green_function(model: Coalescent, *, sample_size: int) -> FloatArray:
    """The expected time for which the sample has each number of ancestors.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        sample_size: The number of genomes, n.

    Returns:
        The times with 2 to n ancestors, in coalescent time units.

    Examples:
        >>> sfs.green_function(sfs.Kingman(), sample_size=4).round(2).tolist()
        [1.0, 0.33, 0.17]
    """
    from scipy.linalg import expm, solve_triangular

    if not isinstance(model, Tractable):
        raise InputError("this model has no formula for its rates.", "Use `sfs simulate`.")
    n = sample_size
    coalescents.check_sample_size(n, min(model.largest_sample, LARGEST_GREEN_SAMPLE))
    leaving = np.zeros((n - 1, n - 1))  # minus the generator, transposed
    for m in range(2, n + 1):
        rates = model.block_rates(m)
        leaving[: m - 1, m - 2] = np.r_[-rates[1:], rates.sum()]
    state = start = np.eye(1, n - 1, n - 2)[0]
    if model.growth:
        shifts, weights = moran.growth_weights([model.growth])
        return weights[0] @ [solve_triangular(leaving + z * np.eye(n - 1), start) for z in shifts]
    size = 1.0
    for drift, earlier in model.epochs:
        state = expm(-drift * leaving) @ state
        start, size = start + (earlier - size) * state, earlier
    return solve_triangular(leaving, start)
