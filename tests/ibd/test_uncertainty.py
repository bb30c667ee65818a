"""The default intervals, and the test of fit."""

import itertools as it

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, ibd
from coalscope.ibd.fitting import places, residuals
from coalscope.report import Analysis
from tests.reference import ibd as slow
from verification import ibd_designs

DESIGN = ibd_designs.DESIGNS["200 scattered samples"]


@pytest.fixture(scope="module")
def even():
    return ibd_designs.simulated(DESIGN, None, 1)


@pytest.fixture(scope="module")
def patchy():
    return ibd_designs.simulated(DESIGN, (5, 0.6), 1)


def named(t, D=1.0):
    return D


def inverse(t, rate=1.0):
    return 1 / rate


def power(t, level=0.0, density_exponent=0.0):
    return np.exp(level) * t**-density_exponent


@pytest.mark.parametrize(
    ("own", "built_in"), [(named, "constant"), (inverse, "constant"), (power, "power")]
)
def test_intervals_do_not_hang_on_how_a_model_names_or_scales_density(patchy, own, built_in):
    found, wanted = (ibd.fit(patchy, model=x, starts=1) for x in (own, built_in))
    for name in ("sigma", "density_at_median_age"):
        a, b = ((x.parameters | x.derived)[name] for x in (found, wanted))
        assert (a.estimate, a.standard_error) == pytest.approx((b.estimate, b.standard_error), 1e-3)


def test_patches_widen_the_interval_of_density(patchy, monkeypatch):
    whole = ibd.fit(patchy, model=named, habitat="plane").parameters
    monkeypatch.setattr(places, "among_neighbours", lambda *_: 0.0)
    without = ibd.fit(patchy, model=named, habitat="plane").parameters
    assert whole["D"].standard_error > 1.2 * without["D"].standard_error
    assert whole["sigma"].standard_error == pytest.approx(without["sigma"].standard_error, 1e-4)


def test_a_function_is_not_taken_for_the_model_whose_name_it_has(even):
    def power(t, density=1.0, beta=1.0):
        return density * (1 + beta * np.exp(-t))

    account = Analysis("it", ibd.fit(even, model=power, fix={"beta": 1})).account
    assert "the function power" in account.methods and "beta" not in account.meanings


def test_a_function_cannot_take_a_parameter_of_dispersal(even):
    with pytest.raises(InputError, match="sigma, which is a parameter of dispersal"):
        ibd.fit(even, model=lambda t, density=1, sigma=2: density * np.exp(-t / sigma))


@given(st.integers(0, 10**6))
def test_the_widest_covariance_is_at_least_each_of_them(seed):
    information, *others = (x @ x.T for x in np.random.default_rng(seed).normal(size=(3, 3, 5)))
    found = places.widest(information, others)
    for covariance in (np.linalg.inv(information), *others):
        assert np.linalg.eigvalsh(found - covariance).min() > -1e-8


@pytest.mark.parametrize("seed", range(3))
def test_the_noise_of_cells_matches_a_sum_over_every_two_pairs(seed):
    rng, ends = np.random.default_rng(seed), np.array(list(it.combinations(range(20), 2)))
    cell, expected = rng.integers(2, size=len(ends)), rng.uniform(5, 10, len(ends))
    observed = 1.0 * rng.poisson(expected * rng.gamma(4, 0.25, 20)[ends].prod(axis=1))
    found = residuals._table(ends, cell[:, None], observed[:, None], expected[None, :, None])
    covariance, alone = slow.noise_of_cells(ends, cell, observed, expected)
    k = (np.diag(covariance) / alone - 1) / 2
    rise = np.sqrt((1 + k) ** 2 / (1 + 2 * k))
    assert found.errors.T @ found.errors == pytest.approx(covariance * np.outer(rise, rise), 0.03)


def test_the_test_of_fit_passes_the_true_model_and_rejects_wrong_ones(even):
    growing = ibd_designs.simulated(DESIGN, None, 1, beta=1)
    assert ibd.fit(even).fit_p_value > 0.01 and ibd.fit(growing).fit_p_value > 0.01
    for stats in (growing, ibd_designs.two_densities(DESIGN, 1)):
        found = ibd.fit(stats, model="constant", habitat="plane")
        assert found.fit_p_value < 1e-3 and "fits poorly" in " ".join(found.warnings)


def test_a_large_sample_is_tested_on_a_part_of_it(even, monkeypatch):
    monkeypatch.setattr(residuals, "_MOST_SAMPLES", 120)
    assert ibd.fit(even).fit_p_value > 0.01 > ibd.fit(even, fix={"beta": 1.5}).fit_p_value


@pytest.mark.parametrize("samples", [2, 3, 4, 6])
def test_a_few_samples_cannot_test_the_fit(samples):
    made = ibd.simulate(ibd.PowerLaw(sigma=5, density=0.05), samples=samples, seed=1)
    assert ibd.fit(made.stats(), model="constant", min_distance=0).fit_p_value is None
