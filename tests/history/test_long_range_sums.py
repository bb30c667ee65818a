"""The sums over all pairs of sites, against sums that visit each pair."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coalscope.history.long_range.admixture import Admixture
from coalscope.history.long_range.ascertainment import Ascertainment
from coalscope.history.long_range.sums import DISTANCES, NEAR, TRIPLE_WINDOWS, WINDOWS, Adder
from coalscope.history.signal import EDGES
from tests.reference import long_range as slow


def summed(*chromosomes):
    """Each chromosome is (alleles[site, person, 2], morgans)."""
    people = chromosomes[0][0].shape[1]
    adder = Adder(people)
    for alleles, morgans in chromosomes:
        adder.add(alleles.reshape(len(alleles), -1).astype(np.int8), np.arange(people), morgans)
        adder.begin_chromosome("next")
    return adder.result()


def drawn(rng, sites, people):
    alleles = rng.integers(2, size=(sites, people, 2))
    alleles[:, 0], alleles[:, 1] = 0, 1  # so that every site varies
    return alleles


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([0, 0.3]))
def test_each_bin_equals_the_sum_over_its_pairs_of_sites(seed, missing):
    rng = np.random.default_rng(seed)
    alleles, morgans = drawn(rng, 30, 9), np.cumsum(10 ** rng.uniform(-4, -1.3, 30))
    alleles[:, 4:][rng.random((30, 5)) < missing] = -1
    found, dosages = summed((alleles, morgans)).linked[0], alleles.sum(axis=2).clip(-1)
    assert np.count_nonzero(found[NEAR:, 1]) > 15
    for i in range(NEAR, len(DISTANCES), 3):
        expected = slow.pair_sums(dosages, morgans, WINDOWS[i], [round(DISTANCES[i] / WINDOWS[i])])
        assert found[i, :2] == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_unlinked_pairs_give_the_unbiased_squared_covariance():
    rng = np.random.default_rng(1)
    first, second = drawn(rng, 3, 7), drawn(rng, 2, 7)
    products, _ = summed((first, np.zeros(3)), (second, np.zeros(2))).unlinked()
    each = [slow.squared_covariance(x, y) for x in first.sum(axis=2) for y in second.sum(axis=2)]
    assert products.sum() / (7 * 4 / 2) == pytest.approx(sum(each), rel=1e-5)


def test_batches_that_saw_different_loci_show_the_ld_of_complete_calls():
    """All the sites are copies of one, so any two have the same covariance."""
    rng, morgans = np.random.default_rng(1), np.linspace(0, 0.1, 1500)
    whole = np.repeat(drawn(rng, 1, 40), 1500, axis=0)
    whole[:, 20:] = whole[:, :20]
    batches, lacking = whole.copy(), rng.choice(3, 1500, p=[0.45, 0.45, 0.1])
    batches[lacking == 0, :20] = batches[lacking == 1, 20:] = -1

    def ld(alleles):
        products, weight = (found := summed((alleles, morgans))).linked[0, NEAR:, :2].sum(axis=0)
        return products / weight / found.overlap()

    assert summed((whole, morgans)).overlap() == pytest.approx(1)
    assert summed((batches, morgans)).overlap() == pytest.approx(1.6, abs=0.1)
    assert ld(batches) == pytest.approx(ld(whole), rel=0.1)


def test_three_sites_give_the_unbiased_product_of_their_covariances():
    alleles = drawn(np.random.default_rng(2), 3, 8)
    found = summed((alleles, TRIPLE_WINDOWS[1] * np.array([0, 3.5, 6.5]))).triples[0, 1, 0]
    assert found == pytest.approx(slow.product_of_covariances(*alleles.sum(axis=2)), rel=1e-4)


def test_triples_give_the_strength_and_time_of_admixture():
    rng, morgans = np.random.default_rng(1), np.linspace(0, 1, 2000)

    def chromosome():
        """A third of its tracts are from a source whose frequencies differ by 0.3."""
        tracts = (rng.random((2000, 80)) < 12 / 2000).cumsum(axis=0)
        is_foreign = rng.random((100, 80))[tracts, np.arange(80)] < 1 / 3
        frequencies = 0.5 + rng.choice([-0.3, 0.3], (2000, 1)) * (is_foreign - 1 / 3)
        return (rng.random((2000, 80)) < frequencies).reshape(2000, 40, 2), morgans

    found = Admixture.of(summed(*(chromosome() for _ in range(10))), 4, far=0, unevenness=0)
    assert found.strength == pytest.approx(2 / 9 * 0.3**2 / 0.25, rel=0.1)
    assert found.generations == pytest.approx(12, rel=0.2)


def test_a_filter_raises_old_ld_and_no_filter_changes_nothing():
    sizes, c, copies = np.full(len(EDGES), 1000.0), np.array([0.002, 0.5]), np.arange(41)
    every = Ascertainment(1.0 * (copies % 40 > 0))  # diversity is flat under a constant size
    assert every.factor(sizes, c)[0] == pytest.approx(1, abs=1e-6)
    common = Ascertainment(1.0 * (abs(copies - 20) < 12))
    (close, unlinked), slopes = common.factor(sizes, c)
    assert close > 1.3 * unlinked
    # Twenty simulated diploids had 1.12 times the unlinked LD once their own rare sites were gone.
    assert unlinked == pytest.approx(1.12, abs=0.02)
    moved = common.factor(sizes * np.exp(1e-5 * (np.arange(len(EDGES)) == 40)), c)[0]
    assert np.log(moved[0] / close) / 1e-5 == pytest.approx(slopes[0, 40], rel=1e-3)
