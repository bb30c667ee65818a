import json

import msprime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, sfs
from tests.helpers import DATA
from tests.reference import sfs as slow

CASES = json.loads((DATA / "sfs_expected.json").read_text())
models = st.one_of(
    st.just(sfs.Kingman()),
    st.builds(sfs.Beta, alpha=st.floats(0.1, 2)),
    st.builds(sfs.Dirac, psi=st.floats(0, 1)),
)


@pytest.mark.parametrize("case", [case for case in CASES if hasattr(sfs, case["model"])])
def test_expected_matches_the_reference(case):
    model, wanted = getattr(sfs, case["model"])(**case["arguments"]), case["expected"]
    found = sfs.expected(model, sample_size=case["sample_size"])
    assert found == pytest.approx(wanted, rel=1e-8, abs=1e-11 * max(wanted))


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


def assert_same_means(a, b):
    errors = np.sqrt(a.var(axis=0) / len(a) + b.var(axis=0) / len(b))
    assert (np.abs(a.mean(axis=0) - b.mean(axis=0)) < 4 * errors).all()


MODELS = [
    sfs.Kingman(growth=3),
    sfs.Beta(alpha=1.3),
    sfs.Beta(alpha=1.7, growth=8),
    sfs.Dirac(psi=0.4),
]


@pytest.mark.parametrize("model", MODELS)
def test_simulated_lengths_have_the_expected_mean(model):
    lengths = sfs.simulate(model, sample_size=30, replicates=100_000, seed=1)
    assert_same_means(lengths, sfs.expected(model, sample_size=30)[None])


@pytest.mark.parametrize("model", MODELS)
def test_simulated_second_moments_match_the_plain_simulator(model):
    rng = np.random.default_rng(1)
    plain = np.array([slow.genealogy(model, 6, rng) for _ in range(3000)])
    fast = sfs.simulate(model, sample_size=6, replicates=50_000, seed=1)
    assert_same_means(*(np.sqrt(x[:, :, None] * x[:, None, :2]) for x in (plain, fast)))


def test_the_shape_of_beta_genealogies_matches_msprimes():
    options = {"ploidy": 1, "population_size": 1, "num_replicates": 3000, "random_seed": 1}
    trees = msprime.sim_ancestry(12, model=msprime.BetaCoalescent(alpha=1.4), **options)
    theirs = np.array(
        [t.allele_frequency_spectrum(mode="branch", polarised=True)[1:-1] for t in trees]
    )
    ours = sfs.simulate(sfs.Beta(alpha=1.4), sample_size=12, replicates=50_000, seed=1)
    assert_same_means(*(x / x.sum(axis=1, keepdims=True) for x in (theirs, ours)))


def test_sites_are_fixed_or_follow_theta_and_a_seed_repeats():
    options = {"sample_size": 5, "replicates": 20_000, "seed": 1}
    fixed = sfs.simulate(sfs.Kingman(), sites=7, **options)
    assert (fixed.sum(axis=1) == 7).all()
    assert (fixed == sfs.simulate(sfs.Kingman(), sites=7, **options)).all()
    assert_same_means(sfs.simulate(sfs.Kingman(), theta=6, **options), 6 / np.arange(1, 5)[None])


@pytest.mark.parametrize(
    "call",
    [
        lambda: sfs.Beta(alpha=2.1),
        lambda: sfs.Dirac(psi=float("nan")),
        lambda: sfs.Kingman(growth=-1),
        lambda: sfs.expected(sfs.Kingman(), sample_size=10**6),
        lambda: sfs.simulate(sfs.Kingman(), sample_size=100, replicates=10**9),
    ],
)
def test_values_past_the_limits_are_refused(call):
    with pytest.raises(InputError, match="must be between"):
        call()
