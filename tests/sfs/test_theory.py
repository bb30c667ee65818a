import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coalscope import InputError, sfs
from coalscope.sfs.models import moran
from tests.helpers import DATA
from tests.reference import sfs as slow

CASES = json.loads((DATA / "sfs_expected.json").read_text())
models = st.one_of(
    st.just(sfs.Kingman()),
    st.builds(sfs.Beta, alpha=st.floats(0.1, 2)),
    st.builds(sfs.Dirac, psi=st.floats(0, 1)),
    st.builds(sfs.EldonWakeley, psi=st.floats(0, 1)),
    st.builds(sfs.KingmanDirac, psi=st.floats(0, 1), c=st.floats(0, 1000)),
    st.builds(sfs.DurrettSchweinsberg, c=st.floats(0, 100)),
)
xi_models = st.one_of(
    st.builds(sfs.FourFold, of=models),
    st.builds(sfs.PoissonDirichlet, concentration=st.floats(0.01, 1000)),
)


@pytest.mark.parametrize("case", CASES)
def test_expected_matches_the_reference(case):
    model, wanted = getattr(sfs, case["model"])(**case["arguments"]), case["expected"]
    found = sfs.expected(model, sample_size=case["sample_size"])
    assert found == pytest.approx(wanted, rel=1e-8, abs=1e-11 * max(wanted))
    assert moran.height_of(found) == pytest.approx(case["tmrca"], 1e-8)
    if "covariance" in case:
        found, wanted = (
            sfs.covariance(model, sample_size=len(found) + 1),
            np.array(case["covariance"]),
        )
        assert found == pytest.approx(wanted, rel=1e-8, abs=1e-11 * wanted.max())


@given(models, st.integers(2, 25))
def test_expected_matches_the_first_step_recursion(model, n):
    assert sfs.expected(model, sample_size=n) == pytest.approx(slow.expected(model, n), 1e-9, 1e-12)


@given(st.floats(0.5, 2), st.floats(0, 1e4), st.integers(2, 12))
def test_the_length_under_growth_matches_the_lineage_count(alpha, growth, n):
    model = sfs.Beta(alpha=alpha, growth=growth)
    assert sfs.expected(model, sample_size=n).sum() == pytest.approx(
        slow.total_length(model, n), 1e-7
    )


@pytest.mark.parametrize(("n", "wanted"), [(4, [8 / 3, 1]), (5, [2.5, 5 / 3])])
def test_folding_counts_the_middle_class_once(n, wanted):
    assert sfs.expected(sfs.Kingman(), sample_size=n, folded=True) == pytest.approx(wanted)


@pytest.mark.parametrize("alpha", [1.9, 1.99, 1.999])
@pytest.mark.parametrize("kind", [sfs.Beta, sfs.XiBeta])
def test_the_spectrum_tends_to_kingmans(kind, alpha):
    found = sfs.expected(kind(alpha=alpha), sample_size=50)
    assert found * np.arange(1, 50) / 2 == pytest.approx(1, abs=10 * (2 - alpha))


@given(st.one_of(models, xi_models))
def test_a_pair_merges_after_one_time_unit(model):
    assert sfs.expected_height(model, sample_size=2) == pytest.approx(1)
    assert model.rate([2]) == pytest.approx(1)


@given(st.one_of(models, xi_models), st.integers(3, 120), st.sampled_from([0, 30]))
def test_a_smaller_sample_sees_the_projected_spectrum(model, n, growth):
    model = replace(model, growth=growth)
    large, i = sfs.expected(model, sample_size=n), np.arange(1, n - 1)
    projected = (large[:-1] * (n - i) + large[1:] * (i + 1)) / n
    assert sfs.expected(model, sample_size=n - 1) == pytest.approx(projected, 1e-7, 1e-9)


@given(models, st.sampled_from([301, 302]))
@settings(max_examples=15)
def test_a_large_four_fold_spectrum_is_iterated_to_the_direct_solution(events, n):
    found, i = sfs.expected(sfs.FourFold(of=events), sample_size=n), np.arange(1, n - 1)
    while len(found) >= 300:
        found, i = (
            (found[:-1] * (len(found) + 1 - i) + found[1:] * (i + 1)) / (len(found) + 1),
            i[:-1],
        )
    wanted = sfs.expected(sfs.FourFold(of=events), sample_size=300)
    assert found == pytest.approx(wanted, rel=1e-9, abs=1e-12 * wanted.max())


@given(st.one_of(models, xi_models), st.integers(2, 5))
def test_both_moments_match_the_chain_of_all_lineages(model, n):
    mean, second = slow.phase_type(model, n)
    assert sfs.expected(model, sample_size=n) == pytest.approx(mean, abs=1e-8)
    wanted = second - np.outer(mean, mean)
    assert sfs.covariance(model, sample_size=n) == pytest.approx(wanted, abs=1e-8)
    assert sfs.expected_pairs(model, sample_size=n) == pytest.approx(
        second / second.sum(), abs=1e-8
    )


def test_the_two_exact_covariances_agree_at_a_larger_sample():
    kingman = sfs.covariance(sfs.Kingman(), sample_size=16)
    assert sfs.covariance(sfs.XiBeta(alpha=2), sample_size=16) == pytest.approx(kingman)
    total = sfs.covariance(sfs.Kingman(), sample_size=200, folded=True).sum()
    assert total == pytest.approx(4 * (1 / np.arange(1, 200) ** 2).sum())


def test_a_simulated_covariance_says_so(caplog):
    found = sfs.covariance(sfs.Kingman(growth=1e-9), sample_size=6)
    assert "not exact" in caplog.text
    assert found == pytest.approx(sfs.covariance(sfs.Kingman(), sample_size=6), abs=0.04)


@pytest.mark.parametrize(
    "model",
    [
        sfs.Beta(alpha=1.2, growth=4),
        sfs.XiDirac(psi=0.7),
        sfs.PoissonDirichlet(concentration=3, growth=1),
        sfs.TwoEpoch(time=0.05, ancient_size=0.1),
        sfs.ThreeEpoch(time=0.1, middle_size=0.01, middle_drift=0.5, ancient_size=3),
    ],
)
def test_the_green_function_adds_up_to_the_height_and_the_length(model):
    times = sfs.green_function(model, sample_size=40)
    assert times.sum() == pytest.approx(sfs.expected_height(model, sample_size=40), 1e-8)
    assert times @ np.arange(2, 41) == pytest.approx(
        sfs.expected_length(model, sample_size=40), 1e-8
    )


def test_named_cases_and_a_users_measure_agree():
    def spectrum(model):
        return sfs.expected(model, sample_size=30)

    assert spectrum(sfs.Star()) == pytest.approx([30] + [0] * 28)
    uniform = spectrum(sfs.BolthausenSznitman())
    assert uniform == pytest.approx(spectrum(sfs.Beta(alpha=1)))
    assert uniform == pytest.approx(spectrum(sfs.Lambda(density=lambda x: 7)), 1e-6)
    steep = sfs.Lambda(density=lambda x: x**-0.8 * (1 - x) ** 0.8, growth=2)
    assert spectrum(steep) == pytest.approx(spectrum(sfs.Beta(alpha=1.8, growth=2)), 1e-5)
    mixed = sfs.Lambda(atoms={0: 2, 0.5: 0.25})
    assert spectrum(mixed) == pytest.approx(spectrum(sfs.EldonWakeley(psi=0.5)))
    assert spectrum(sfs.TwoEpoch(time=1, ancient_size=1)) == pytest.approx(2 / np.arange(1, 30))


def test_real_time_gives_back_the_population():
    for model, size in (
        (sfs.Kingman(), 5e4),
        (sfs.Beta(alpha=1.5), 1e8),
        (sfs.XiBeta(alpha=1.7), 1e6),
    ):
        unit = sfs.generations_per_unit(model, size)
        sites = 1e-8 * 1e6 * unit * sfs.expected_length(model, sample_size=20)
        clock = {"mutation_rate": 1e-8, "callable_length": 1e6, "generation_time": 5}
        found = sfs.real_time(model, sample_size=20, sites=sites, **clock)
        assert found["theta"][0] == pytest.approx(sfs.watterson(model, sample_size=20, sites=sites))
        assert found["time_unit_years"][0] == pytest.approx(5 * unit)
        assert found["population_size"][0] == pytest.approx(size)


@pytest.mark.parametrize(
    "call",
    [
        lambda: sfs.Beta(alpha=2.1),
        lambda: sfs.Dirac(psi=float("nan")),
        lambda: sfs.Kingman(growth=-1),
        lambda: sfs.XiBeta(alpha=3),
        lambda: sfs.Lambda(atoms={2: 1}),
        lambda: sfs.expected(sfs.XiDirac(psi=0.1), sample_size=5000),
        lambda: sfs.covariance(sfs.Kingman(), sample_size=5000),
        lambda: sfs.expected(sfs.Kingman(), sample_size=10**6),
        lambda: sfs.simulate(sfs.Kingman(), sample_size=100, replicates=10**9),
    ],
)
def test_values_past_the_limits_are_refused(call):
    with pytest.raises(InputError, match="must be between"):
        call()
