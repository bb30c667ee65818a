import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize as scipy_optimize
from scipy import stats

from coalscope import InputError
from coalscope.inference import optimise
from coalscope.inference.parameters import Space
from coalscope.inference.problem import (
    Infeasible,
    Peaks,
    Simulable,
)
from coalscope.inference.results import Estimate
from tests.inference.problems import LeastSquares, fit, plain, positive

T = np.linspace(0, 5, 30)
DECAY = LeastSquares(lambda a, k: a * np.exp(-k * T), 300 * np.exp(-0.7 * T))


def test_a_curve_is_recovered_from_a_distant_start():
    found = fit(DECAY, [positive("a", 0.1), positive("k", 20)])
    assert found["converged"]
    assert [p.estimate for p in found["parameters"].values()] == pytest.approx([300, 0.7], 1e-5)


@given(st.integers(0, 10**6))
def test_bounded_least_squares_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    design, y = rng.normal(size=(8, 4)) + rng.normal(size=(8, 1)), 3 * rng.normal(size=8)
    problem = LeastSquares(lambda **v: design @ list(v.values()), y)
    found = fit(problem, [plain(name, 0, -0.5, 1) for name in "abcd"], starts=1)
    best = scipy_optimize.lsq_linear(design, y, (-0.5, 1), "bvls")
    assert found["log_likelihood"] == pytest.approx(-best.cost, abs=1e-6)


def test_several_starts_escape_a_poor_optimum():
    problem = LeastSquares(lambda a: np.array([10 * (a * a - 1), a]), np.array([0, 1.0]))
    by_starts = [fit(problem, [plain("a", -1)], starts=n)["parameters"]["a"] for n in (1, 10)]
    assert [round(p.estimate) for p in by_starts] == [-1, 1]


def test_an_interval_unpacks_to_numbers_and_prints_as_words():
    interval = Estimate(estimate=3, lower=2.125, upper=4).interval
    assert [*interval] == [2.125, 4]
    assert (str(interval), f"{interval:>12}") == ("2.125 to 4", "  2.125 to 4")
    assert np.isnan(Estimate(estimate=3).interval).all()
    assert f"{Estimate(estimate=3).interval}" == "-"


def test_a_fit_says_how_its_starts_ended():
    assert fit(DECAY, [positive("a"), positive("k")], starts=1)["starts"] is None
    agreeing = fit(DECAY, [positive("a"), positive("k")], starts=5)
    assert str(agreeing["starts"]) == "5 of 5 starts agree"
    assert not any("start" in x for x in agreeing["warnings"])

    def predict(a):
        if a > 2:
            raise Infeasible("too large")
        return np.array([30 * np.sin(80 * a), 90 * a])

    alone = fit(LeastSquares(predict, np.zeros(2)), [plain("a", 0.001)], starts=8)
    assert (alone["starts"].agreed, alone["starts"].lower + alone["starts"].skipped) == (1, 7)
    assert alone["starts"].lower * alone["starts"].skipped > 0
    assert any(x.startswith("Only one start reached this fit") for x in alone["warnings"])


@given(st.integers(0, 10**6))
def test_stopping_starts_early_keeps_the_true_peak(seed):
    rng = np.random.default_rng(seed)
    problem = LeastSquares(lambda a, k: a * np.sin(k * T), 5 * np.sin(2 * T) + rng.normal(size=30))
    space = Space([positive("a"), positive("k", rng.uniform(0.5, 4))])
    found = optimise.maximise(problem, space, 6, np.random.default_rng(seed), "gauss-newton")
    again = np.random.default_rng(seed)
    points = [space.start, *(space.scattered_start(again) for _ in range(5))]
    best = max(optimise.climb(problem, space, x).log_likelihood for x in points)
    # A start that would have leapt from one poor peak to another may be given up first.
    assert found.log_likelihood > best - 1e-3 or best < -100


def test_a_fixed_parameter_stays_and_has_no_interval():
    k = fit(DECAY, [positive("a"), positive("k")], fix={"k": 5000})["parameters"]["k"]
    assert (k.estimate, k.fixed, k.lower) == (5000, True, None)


def test_a_parameter_on_its_bound_is_named():
    found = fit(DECAY, [positive("a"), positive("k")], bounds={"k": (1, 2)})
    assert found["converged"]
    assert found["parameters"]["k"].on_bound and not found["parameters"]["a"].on_bound
    assert "k ended on its lower bound, 1." in found["warnings"][0]


def test_an_order_constraint_holds_and_is_named_when_it_binds():
    problem = LeastSquares(lambda a, b: np.array([a, b]), np.array([30.0, 10.0]))
    found = fit(problem, [positive("a", 1), positive("b", 2)], [("a", "b")])
    assert [p.estimate for p in found["parameters"].values()] == pytest.approx([20, 20], 1e-4)
    assert found["converged"] and "a ended on its bound, b" in found["warnings"][0]


def test_parameters_that_cannot_be_told_apart_are_named():
    problem = LeastSquares(lambda a, b, k, idle: a * b * np.exp(-k * T), DECAY.y)
    found = fit(problem, [positive(name) for name in ("a", "b", "k", "idle")])
    assert "cannot identify a, b, idle" in found["warnings"][0]
    alone = fit(DECAY, [positive("a"), positive("k")])["parameters"]["k"]
    assert found["parameters"]["k"].upper == pytest.approx(alone.upper, 1e-5)


def test_a_fit_that_does_not_converge_names_what_was_moving(monkeypatch):
    monkeypatch.setattr(optimise, "MOST_ITERATIONS", 1)
    found = fit(DECAY, [positive("a"), positive("k")], fix={"k": 0.7}, starts=1)
    assert not found["converged"]
    assert "did not converge: a had not settled" in found["warnings"][0]


def test_the_optimiser_steps_around_values_where_the_model_is_undefined():
    def predict(a):
        if a > 2.1:
            raise Infeasible("too large")
        return np.array([a**3])

    found = fit(LeastSquares(predict, np.array([8.0])), [plain("a", 0.5)], starts=8)
    assert found["parameters"]["a"].estimate == pytest.approx(2, 1e-4)


@pytest.mark.parametrize(
    ("method", "tolerance"), [("godambe", 0.02), ("jackknife", 1e-4), ("bootstrap", 0.1)]
)
def test_robust_intervals_for_a_mean_are_students(method, tolerance):
    y = np.random.default_rng(1).normal(2, 5, 200)
    found = fit(LeastSquares(lambda a: a, y), [plain("a")], intervals=method)["parameters"]["a"]
    students = stats.t.interval(0.95, 199, y.mean(), stats.sem(y))
    assert (found.lower, found.upper) == pytest.approx(students, abs=tolerance)


def test_the_profile_does_not_depend_on_the_scale_of_a_parameter():
    problem = LeastSquares(lambda a: a, np.array([3.0]))
    found = fit(problem, [positive("a")], intervals="profile")["parameters"]["a"]
    assert (found.lower, found.upper) == pytest.approx((3 - 1.96, 3 + 1.96), abs=0.01)


class Overdispersed(LeastSquares, Simulable):
    """The likelihood assumes a standard deviation of 1, and the data have 2."""

    interval_methods = ("simulation",)

    @property
    def observed(self):
        return self.y

    def simulate(self, values, count, rng):
        return rng.normal(values["a"], 2, (count, 1))

    def peaks(self, data, held=(), also_from=None):
        points = np.full_like(data, held[0]) if held else data
        return Peaks(-0.5 * (data - points)[:, 0] ** 2, points)


def test_simulation_corrects_a_likelihood_that_is_too_confident():
    problem = Overdispersed(lambda a: a, np.array([1.0]))
    found = fit(problem, [plain("a")], replicates=20_000)["parameters"]["a"]
    assert (found.lower, found.upper) == pytest.approx((1 - 3.92, 1 + 3.92), abs=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": {"z": 1}}, "no parameter z.\nIts parameters are a, k"),
        ({"fix": {"a": -1}}, "outside its range"),
        ({"fix": {"a": float("nan")}}, "outside its range"),
        ({"start": {"a": 0}}, "must be a positive number"),
        ({"start": {"a": 1e6}}, "widen --bounds"),
        ({"bounds": {"a": (2, 1)}}, "no room"),
        ({"intervals": "simulation"}, "Choose from auto, fisher"),
        ({"starts": 0}, "starts must be between"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(DECAY, [positive("a"), positive("k")], **options)
