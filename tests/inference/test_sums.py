"""Sums of problems, gradients, penalties and cross-validation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope.inference import cross_validation
from coalscope.inference.sums import Penalty, add
from tests.inference.problems import LeastSquares, Linear, fit, plain


def estimates(found, field="estimate"):
    return np.array([getattr(x, field) for x in found["parameters"].values()])


def noisy_curve(count, blocks, noise, seed=1):
    truth = np.sin(np.linspace(0, 6, count))
    data = truth + np.random.default_rng(seed).normal(0, noise, (blocks, count))
    return truth, Linear(np.eye(count), data), [plain(f"x{i}") for i in range(count)]


@given(st.integers(0, 10**6))
def test_a_sum_has_the_optimum_of_its_parts_data_together(seed):
    rng = np.random.default_rng(seed)
    design, y = rng.normal(size=(12, 3)), rng.normal(size=12)
    parts = [
        LeastSquares(lambda rows=rows, **v: design[rows] @ list(v.values()), y[rows])
        for rows in np.split(np.arange(12), 3)
    ]
    found = fit(add(add(*parts[:2]), parts[2]), map(plain, "abc"), starts=1)
    best, squares = np.linalg.lstsq(design, y)[:2]
    assert estimates(found) == pytest.approx(best, abs=2e-3)
    assert found["log_likelihood"] == pytest.approx(-squares[0] / 2, abs=1e-5)


def test_the_same_data_twice_are_no_more_certain_than_once():
    _, problem, parameters = noisy_curve(2, 40, 1)
    once = estimates(fit(problem, parameters), "standard_error")
    unknown = replace(problem, units=None)
    for twice in (add(problem, problem, overlap=0), add(unknown, unknown)):
        assert estimates(fit(twice, parameters), "standard_error") == pytest.approx(once, 1e-4)
    independent = fit(add(unknown, unknown, overlap=0), parameters)
    assert estimates(independent, "standard_error") == pytest.approx(once / 2**0.5, 1e-4)


def test_300_penalised_parameters_with_a_gradient_give_the_closed_form():
    truth, problem, parameters = noisy_curve(300, 20, 1)
    penalty = Penalty(parameters, np.diff(np.eye(300), axis=0), weight=500)
    found = fit(add(problem, penalty), parameters, starts=1)
    precision = 20 * np.eye(300) + 500 * penalty.contrasts.T @ penalty.contrasts
    best = np.linalg.solve(precision, problem.blocks.sum(axis=0))
    assert found["converged"] and estimates(found) == pytest.approx(best, abs=1e-4)
    unpenalised = -10 * np.sum((problem.blocks.mean(axis=0) - best) ** 2)
    assert found["log_likelihood"] == pytest.approx(unpenalised, 1e-4)
    assert np.mean((estimates(found, "lower") < truth) & (truth < estimates(found, "upper"))) > 0.93


def test_a_gradient_serves_under_an_order_constraint():
    problem = Linear(np.eye(2), np.array([[3.0, 1.0], [3.2, 0.8]]))
    found = fit(problem, [plain("a", 0), plain("b", 1)], [("a", "b")], starts=1)
    assert estimates(found) == pytest.approx([2, 2], abs=1e-3)


def test_a_penalty_pulls_toward_a_fixed_neighbour():
    parameters = [plain("a"), plain("b")]
    problem = add(
        LeastSquares(lambda a, b: a, np.zeros(1)), Penalty(parameters, np.array([[-1, 1]]))
    )
    assert estimates(fit(problem, parameters, fix={"b": 4})) == pytest.approx([2, 4], 1e-4)


def test_the_simplest_candidate_within_noise_of_the_best_is_chosen():
    poor, good, best = np.array([[9, 9, 9, 9], [3, 5, 3, 5], [5, 2, 5, 3.0]])
    assert cross_validation.simplest([poor, good, best]) == 1
    assert cross_validation.simplest([good, good - 0.1]) == 1
    assert cross_validation.simplest([good, good - 0.1], least_gain=2) == 0
