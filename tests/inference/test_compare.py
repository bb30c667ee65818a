"""Where the likelihood is a true one, the test must be the textbook's."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from coalscope.inference.compare import compare
from coalscope.inference.results import Curvature, Estimate

INFORMATION = np.array([[4.0, 1, 0], [1, 2, 0], [0, 0, 9]])
SCORES = np.random.default_rng(1).normal(size=(50, 3))


def result(log_likelihood, inflation, **fixed):
    free = [i for i, name in enumerate("abc") if name not in fixed]
    information = INFORMATION[np.ix_(free, free)]
    curvature = Curvature(
        bounds=[(0, 10)] * len(free),
        can_vanish=[],
        information=information.tolist(),
        covariance=(inflation * np.linalg.inv(information)).tolist(),
        degrees_of_freedom=1e9,
        bias=[0.0] * len(free),
        scores=SCORES[:, free].tolist(),
    )
    parameters = {
        name: Estimate(estimate=fixed.get(name, 1), fixed=name in fixed) for name in "abc"
    }
    common = {"method": "ld", "model": "", "data_hash": "", "interval_method": "jackknife"}
    common["free"] = ["abc"[i] for i in free]
    return "", SimpleNamespace(
        **common, log_likelihood=log_likelihood, curvature=curvature, parameters=parameters
    )


@pytest.mark.parametrize("inflation", [1, 7])
@pytest.mark.parametrize(
    ("fixed", "weights"),
    [
        ({"b": 5}, [1]),
        ({"a": 5, "b": 5}, [0, 1]),
        ({"b": 0}, [1 / 2]),
        ({"b": 10}, [1 / 2]),
        ({"b": 0, "a": 5}, [1 / 2, 1 / 2]),
        ({"b": 0, "c": 0}, [1 / 2, 1 / 4]),
    ],
)
def test_the_null_is_the_known_mixture_of_chi_squares(fixed, weights, inflation):
    found = compare([result(0, inflation), result(-1.5 * inflation, inflation, **fixed)])
    wanted = sum(weight * stats.chi2.sf(3, df) for df, weight in enumerate(weights, 1))
    assert found.p_value == pytest.approx(wanted, abs=0.008)
