import numpy as np
import pytest

from coalscope.inference import optimise
from coalscope.inference.parameters import Space
from coalscope.inference.simulated import monte_carlo
from tests.inference.problems import LeastSquares, plain


def test_monte_carlo_p_values_count_ties_and_the_observation_itself():
    simulated = np.array([[1.0, 1], [2, 2], [3, 3]])
    assert monte_carlo.p_values(np.array([2.0, 9]), simulated).tolist() == [0.75, 0.25]


@pytest.mark.parametrize("peak", [[1.5], [1.5, -2, 0.5]])
def test_the_peak_of_a_noisy_likelihood_is_found_within_its_standard_error(peak):
    class Noisy(LeastSquares):
        def log_likelihood(self, values):
            return super().log_likelihood(values) + 0.2 * np.sin(1e6 * sum(values.values()))

    problem = Noisy(lambda **values: np.array([*values.values()]), np.array(peak))
    space = Space(plain(name) for name in "abc"[: len(peak)])
    space = space.adjusted({}, {}, dict.fromkeys(space.names, (-8, 8)))
    assert optimise.noisy_peak(problem, space, seed=1).point == pytest.approx(peak, abs=0.3)
