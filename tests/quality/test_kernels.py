"""Each kernel of the quality check against its slow twin, and the check on any calls at all."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.dosages import is_clear, principal_axes
from coalscope.genotypes.quality.findings import Screening
from tests.reference import quality as slow
from verification.spoiled_samples import Sample


@st.composite
def calls(draw, sites=150, people=9):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, sites)), draw(st.integers(1, people))
    shares = rng.dirichlet([draw(st.sampled_from([0.1, 1, 10]))] * 4)
    return rng.choice(4, shape, p=shares).astype(np.int8)


def test_a_haploid_counts_as_a_homozygote_and_half_a_call_as_missing():
    alleles = np.array([[0, 0, 0, 1, 1, 0, 1, 1, 0, -2, 1, -2, -1, -2, -1, 1, 1, -1]], np.int8)
    wanted, found = np.array([0, 1, 1, 2, 0, 2, 3, 3, 3]), np.empty((1, 9), np.int8)
    for columns in np.arange(9), np.arange(9)[::-1].copy():
        _kernels.fill_dosages(alleles, columns, found)
        assert found[0].tolist() == wanted[columns].tolist()
    assert _kernels.count_genotypes_of(alleles).ravel().tolist() == [2, 2, 2]


@given(calls(sites=40))
def test_sums_by_sample_match_a_plain_count(x):
    people, spans = x.shape[1], np.array([[0, len(x)]])
    (counts,) = _kernels.count_genotypes(x, np.array([0, people]))
    assert counts.tolist() == [(x == k).sum(axis=1).tolist() for k in range(3)]
    found = _kernels.sum_by_sample(x, 0, people, counts, spans)[:, 0]
    np.testing.assert_allclose(found, slow.sum_by_sample(x), rtol=1e-5)


@given(calls(people=4))
def test_distances_match_a_plain_count(x):
    wanted = np.array([[slow.pair_distance(a, b) for a in x.T] for b in x.T])
    np.fill_diagonal(wanted, np.nan)
    np.testing.assert_allclose(_kernels.pair_distances(x), wanted, rtol=1e-6)


@given(calls(sites=20, people=40))
def test_correlations_match_numpy(x):
    left, right = np.arange(len(x)), np.roll(np.arange(len(x)), 1)
    found = _kernels.squared_correlations(x, 0, x.shape[1], left, right)
    wanted = [slow.squared_correlation(x[i], x[j]) for i, j in zip(left, right)]
    np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize(("common", "one", "rare"), [(0, 9, 0), (1, 8, 0), (2, 7, 0), (1, 7, 1)])
def test_the_p_value_for_heterozygotes_is_exact(common, one, rare):
    (found,) = _kernels.excess_p_values(np.array([[common], [one], [rare]], np.int32))
    wanted = float(slow.excess_p_value(9, one + 2 * rare, one))
    assert found == pytest.approx(wanted) or (found == 1 and wanted > 0.05)


def test_the_attained_level_is_the_chance_of_reaching_a_cutoff():
    levels = _kernels.attained_levels(9, np.array([0.001, 0.05]))
    assert levels[9].tolist() == pytest.approx([0, float(slow.excess_p_value(9, 9, 9))])


def test_the_axes_of_a_large_sample_are_the_singular_vectors():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(800, 300)) + rng.normal(size=(800, 2)) * [0.5, 0.3] @ rng.normal(
        size=(2, 300)
    )
    overlap = principal_axes(x.astype(np.float32), 2).T @ np.linalg.svd(x, False)[2][:2].T
    np.testing.assert_allclose(np.abs(overlap), np.eye(2), atol=1e-3)


@pytest.mark.parametrize("run", [1, 4])
def test_noise_is_seldom_clear_even_where_blocks_are_linked(run):
    noise = np.random.default_rng(1).normal(size=(4000, 32 // run)).repeat(run, axis=1)
    assert np.mean([is_clear(x) for x in noise]) <= 0.004
    assert np.mean([is_clear(x + 3) for x in noise[:100]]) > 0.5


@given(calls(sites=600, people=24), st.integers(1, 40), st.integers(1, 4), st.booleans())
def test_any_calls_give_a_result_that_can_be_stored(x, chromosomes, populations, keep_all):
    labels = [f"p{i % populations}" for i in range(x.shape[1])]
    pieces = [np.array_split(y, chromosomes) for y in (100 * np.arange(1, len(x) + 1), x)]
    found = Sample(*pieces, labels).screened(overview=True, keep_all=keep_all)
    assert msgspec.json.decode(msgspec.json.encode(found), type=Screening) == found


def test_an_excess_on_some_chromosomes_alone_is_not_clear():
    chromosomes = np.arange(32) // 8
    excess = np.repeat([1.0, 3, 1, 3], 8) + np.tile([1, -1], 16)
    assert is_clear(excess, 20) and not is_clear(excess, 20, chromosomes)
