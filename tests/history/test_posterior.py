"""The chain, the linear form and the band, on signals whose noise is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError
from coalscope.history import Curve
from coalscope.history.fitting import _kernels, conclusions, smooth
from coalscope.history.fitting.changes import Tangent
from coalscope.history.fitting.linear import MIDDLES, SPANS, Linear
from coalscope.history.results import Result
from coalscope.history.signal import EDGES, Nuisance, Prediction, Signal
from tests.reference import history as reference

CRASH = np.where(EDGES < 28, 200.0, 2000.0)
CELLS = np.array([MIDDLES, SPANS, np.log(MIDDLES + _kernels.OFFSET)])[:, :50].copy()


def made_up(sizes, error, seed=None, name="made up", shift=0.0, nuisance=()):
    """Logarithms of means of 1 / size over exponential windows, much as LD gives."""
    windows = SPANS * np.exp(-np.outer(np.geomspace(0.004, 0.7, 20), MIDDLES))

    def predict(sizes, values):
        terms = windows / sizes
        total = terms.sum(axis=1)
        slopes = -terms / total[:, None], np.ones((20, len(values)))
        return Prediction(np.log(total) + values.sum(), *slopes, error**2 * np.eye(20))

    noise = 0 if seed is None else np.random.default_rng(seed).normal(0, error, 20)
    observed = predict(sizes, np.zeros(0)).values + noise + shift
    about = {"x": np.arange(1.0, 21), "labels": ("x", "y"), "nuisance": nuisance}
    return Signal(name=name, data="", observed=observed, predict=predict, **about)


def test_the_evidence_matches_a_general_optimisers():
    rng, shapes = np.random.default_rng(1), np.ones((5, 50))
    for shape, change in zip(
        shapes[1:], [(2, 0, 0), (3, 0.4, 0.4), (4, 0.6, 0.2), (3.5, 0.7, 0.3)]
    ):
        _kernels.shape(np.array(change, float), CELLS, shape)
        assert shape.min() == 0 and shape.max() == pytest.approx(1)
    rows, hazards = 100 * rng.normal(size=(50, 8)) * np.c_[np.arange(50) < 49], CELLS[1] / 1000
    target = reference.coordinates([0.3, 1, -1, 0.5, 1] @ shapes, hazards) @ rows
    deviations = np.array([_kernels.LEVEL, *[_kernels.AMOUNT] * 4])
    expected, best = reference.cost(rows, target, hazards, shapes, deviations)
    amounts, work = np.zeros(5), np.empty((5, 50))
    found = _kernels.cost(rows, target, hazards, shapes, amounts, np.zeros(5), work, np.inf)
    assert found == pytest.approx(expected, abs=0.1)
    assert amounts == pytest.approx(best, abs=0.2)


def test_without_data_the_chain_draws_from_its_prior():
    rng, changes, amounts = np.random.default_rng(1), np.zeros((12, 3)), np.zeros(13)
    model, count, counts, seen = (np.zeros((50, 1)), np.zeros(1), CELLS[1], CELLS, 0.5), 0, [], []
    for _ in range(4000):
        noise = rng.random((1, 40, 7)), rng.normal(size=(1, 14))
        count = _kernels.run(*model, changes, amounts, count, *noise, np.empty((1, 2, 50)))
        counts.append(count)
        seen += changes[:count].tolist()
    assert np.bincount(counts)[:3] / 4000 == pytest.approx([0.5, 0.25, 0.125], abs=0.035)
    middle = (np.log(_kernels.OFFSET + 1) + CELLS[2, -1]) / 2
    is_mixed = (kinds := np.transpose(seen)[1]) >= _kernels.PULSE
    assert np.mean(seen, axis=0)[::2] == pytest.approx([middle, 0.5], rel=0.05)
    assert kinds[~is_mixed].mean() == pytest.approx(_kernels.PULSE / 2, rel=0.05)
    assert is_mixed.mean() == pytest.approx(0.05, abs=0.015)


@given(st.integers(0, 1000))
def test_the_linear_form_is_the_tangent_of_the_coordinates(seed):
    rng = np.random.default_rng(seed)
    tangent, change = Tangent(rng.uniform(5, 9, 40)), 1e-6 * rng.normal(size=(1, 40))
    found = tangent.linear_changes(tangent.logs + change)
    assert found[:, :40] == pytest.approx(change, abs=1e-9)
    assert tangent.mean(tangent.logs[None])[:40] == pytest.approx(tangent.logs)


def test_a_crash_stays_sharp_and_a_constant_size_stays_flat():
    curve = conclusions.of([made_up(CRASH, 0.005)], 1)["history"]
    (change,) = curve.changes()
    assert 20 < change.ended < 28 < change.began < 40
    assert (curve.at(10).estimate, curve.at(100).estimate) == pytest.approx((200, 2000), rel=0.15)
    assert 200 < curve.generations[-1] < 3000  # the widest window is 250 generations
    flat = conclusions.of([made_up(0 * CRASH + 700, 0.02, seed=1)], 1)["history"]
    assert flat.changes() == []
    assert flat.size[3:40] == pytest.approx([700] * 37, rel=0.1)


def test_a_hump_that_admixture_would_make_is_a_doubt_and_a_higher_one_is_a_change():
    def fitted(height):
        sizes = np.where((EDGES > 20) & (EDGES < 120), 1000.0 * height, 1000)
        return conclusions.of([made_up(sizes, 0.01)], 1)

    curve = (mixed := fitted(1.9))["history"]
    assert curve.at(50).lower < 1000 < 1700 < curve.at(50).estimate and curve.changes() == []
    assert any("two that mixed" in x for x in mixed["warnings"])
    assert curve.at(10).lower > 800
    higher = fitted(6)
    assert len(higher["history"].changes()) == 2 and higher["warnings"] == []


def test_the_band_covers_histories_that_the_prior_does_not_hold():
    shares = []
    for seed in range(8):
        sizes = 800 * np.exp(0.7 * np.sin(1.3 * np.log(MIDDLES + 1) + seed))
        curve = conclusions.of([made_up(sizes, 0.03, seed)], seed)["history"]
        true = sizes[: len(curve.size)]
        shares.append(np.mean((curve.lower <= true) & (true <= curve.upper)))
    assert 0.88 < np.mean(shares) < 1


def test_the_same_data_twice_give_no_narrower_band():
    once, twice = (
        conclusions.of([made_up(0 * CRASH + 700, 0.1, name=x) for x in names], 1)["history"]
        for names in ("a", "ab")
    )
    widths = [np.log(x.at(30).upper / x.at(30).lower) for x in (once, twice)]
    assert widths[1] > 0.85 * widths[0]
    linear = Linear(np.zeros(1), np.full((1, len(EDGES)), 0.001) + 1e3 * (EDGES == 5))
    assert smooth.widening([linear] * 2)[5] == pytest.approx(np.sqrt(2), rel=0.01)


def test_a_conflict_is_a_doubt_unless_a_nuisance_parameter_explains_it():
    first = made_up(CRASH, 0.02, 1, "first")
    found = conclusions.of([first, made_up(CRASH, 0.02, 2, "second", shift=0.7)], 1)
    assert found["fit_p_value"] < 1e-6
    assert any("conflict" in x and "by the first" in x for x in found["warnings"])
    free = [Nuisance("shift", 0, 1, low=0, is_scale=True)]  # it rescales the whole signal
    found = conclusions.of([first, made_up(CRASH, 0.02, 2, "second", 0.7, free)], 1)
    assert found["warnings"] == []
    assert found["signals"]["second"].nuisance["shift"] == pytest.approx(0.7, abs=0.03)
    found = conclusions.of([first, made_up(CRASH, 0.02, 2, "second", -0.1, free)], 1)
    assert found["signals"]["second"].nuisance["shift"] == 0


def test_only_changes_beyond_the_band_are_told():
    size = np.array([900, 1000, 1100, 100, 110, 2000, 2000.0])
    columns = {"size": size, "lower": size / 1.2, "upper": size * 1.2}
    curve = Curve(generations=[1, 2, 3, 4, 5, 6, 7], **{k: [*x] for k, x in columns.items()})
    told = [(x.before.estimate, x.after.estimate, x.began, x.ended) for x in curve.changes()]
    assert np.array(told) == pytest.approx(np.array([(100, 1100, 4, 3), (2000, 100, 6, 5)]))


def test_a_curve_without_a_clear_change_dates_the_size_that_it_quotes():
    bands = {"size": [200, 300, 100], "lower": [20, 100, 50], "upper": [900, 900, 200]}
    curve = Curve(generations=[1, 30, 800], **bands)
    rest = dict.fromkeys(
        ["population", "fit_p_value", "alone", "signals", "warnings", "provenance"]
    )
    assert Result(history=curve, generation_time=2, **rest).story() == [
        "The effective size shows no clear change between 800 and 1 generation (1,600 to 2 years) "
        "ago. It was about 100 (50 to 200) diploids 800 generations (1,600 years) ago, when it is "
        "best known."
    ]
    assert curve.at(0) == curve.at(1)
    with pytest.raises(InputError, match="not -1"):
        curve.at(-1)
