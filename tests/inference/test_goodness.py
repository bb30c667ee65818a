import numpy as np
import pytest
from scipy import stats

from coalscope.inference import goodness
from coalscope.inference.problem import Residuals
from coalscope.inference.sums import add
from tests.inference.problems import Linear, fit, plain


def p_value(blocks, slopes):
    return goodness.of_residuals(Residuals(blocks.mean(axis=0), slopes, blocks / len(blocks)))


def against_covariance(blocks, slopes):
    count, means = len(blocks), blocks.mean(axis=0)
    root = (blocks - means) / np.sqrt(count * (count - 1))
    return goodness.of_residuals(Residuals(means, slopes, root, count - 1))


def test_with_one_cell_the_test_is_students():
    blocks = np.random.default_rng(1).normal(0.4, 1, (25, 1))
    wanted = stats.ttest_1samp(blocks[:, 0], 0).pvalue
    assert against_covariance(blocks, np.empty((0, 1))) == pytest.approx(wanted)


def test_skewed_noise_in_many_cells_is_no_misfit():
    rng = np.random.default_rng(1)
    found = [p_value(rng.exponential(size=(12, 150)) - 1, np.empty((0, 150))) for _ in range(1000)]
    assert 0.03 <= np.mean(np.less(found, 0.05)) <= 0.08


@pytest.mark.parametrize(
    ("test", "units", "cells"),
    [
        (p_value, 12, 6),
        (p_value, 14, 100),
        (against_covariance, 30, 200),
        (against_covariance, 100, 40),
    ],
)
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_a_true_model_is_rejected_in_one_run_of_twenty(units, cells, correlation, test):
    rng = np.random.default_rng(units)
    root = np.linalg.cholesky(correlation ** np.abs(np.subtract.outer(*[np.arange(cells)] * 2)))
    slopes, scales = rng.normal(size=(2, cells)), rng.lognormal(size=cells)
    found = []
    for _ in range(1000):
        blocks = rng.normal(size=(units, cells)) @ root.T + [3, -2] @ slopes
        fitted = np.linalg.lstsq(slopes.T, blocks.mean(axis=0))[0] @ slopes
        found.append(test((blocks - fitted) * scales, slopes * scales))
    assert 0.03 <= np.mean(np.less(found, 0.05)) <= 0.08


def test_one_cell_that_is_far_off_among_many_is_a_misfit():
    blocks = np.random.default_rng(1).normal(size=(20, 150))
    blocks[:, 0] += 30
    assert p_value(blocks, np.empty((0, 150))) < 1e-4


def test_a_wrong_model_is_a_doubt_in_a_sum_too():
    rng, x = np.random.default_rng(1), np.linspace(-1, 1, 9)
    noise = rng.normal(0, 0.3, (40, 9))
    noise -= noise.mean(axis=0)
    line, curve = Linear(np.c_[x], x + noise), Linear(np.c_[x], x + x**2 / 2 + noise)
    right = fit(line, [plain("a")])
    assert right["fit_p_value"] > 0.05 and not right["warnings"]
    for wrong in (curve, add(line, curve)):
        found = fit(wrong, [plain("a")])
        assert found["fit_p_value"] < 1e-5 and "fits poorly" in found["warnings"][0]


def test_a_model_with_a_parameter_for_every_cell_cannot_be_tested():
    problem = Linear(np.eye(2), np.random.default_rng(1).normal(size=(40, 2)))
    assert fit(problem, [plain("a"), plain("b")])["fit_p_value"] is None
