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
    """E[B_1..B_n-1], where B_i is the length of the branches above i leaves.

    The expected number of sites in class i is theta / 2 times E[B_i]. `model` is a coalescent, or
    a model's name with its `values`.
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
    """The expected sum of all the branches."""
    return float(expected(model, sample_size=sample_size).sum())


@checked
def expected_height(model: Coalescent, *, sample_size: int) -> float:
    """The expected time to the sample's most recent common ancestor."""
    return moran.height_of(expected(model, sample_size=sample_size))


@checked
def watterson(model: Coalescent, *, sample_size: int, sites: float) -> float:
    """The unbiased estimate of theta from a number of variable sites."""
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

    Each comes with its unit. The mutation rate is per base and generation, the length is in bases,
    and the generation time in years.
    """
    clock = Clock(mutation_rate, callable_length, generation_time)
    check_positive("sites", sites)
    lengths = expected(model, sample_size=sample_size)
    return clock.read(model, float(2 * sites / lengths.sum()), moran.height_of(lengths))


@checked
def green_function(model: Coalescent, *, sample_size: int) -> FloatArray:
    """The expected time for which the sample has m ancestors, for m = 2..n."""
    from scipy.linalg import expm, solve_triangular

    coalescents.check_coalescent(model)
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
