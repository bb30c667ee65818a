"""Wrong calls, inbreeding and unplaced loci, in populations whose size never changed."""

import numpy as np
import pytest

from coalscope.history import wrong_calls
from coalscope.history.inbreeding import Inbreeding
from coalscope.history.signal import WRONG_CALLS
from verification import curves, history_inversions, history_troubles, pedigrees

SIZE = 300


@pytest.fixture(scope="module")
def genomes():
    return pedigrees.simulate(pedigrees.demography([(0, SIZE)]), 40, 1, chromosomes=5, snps=15_000)


def measured(genomes, calls):
    on = (calls[genomes.chromosomes == x] for x in np.unique(genomes.chromosomes))
    runs = sum(wrong_calls.in_runs(x, x.clip(0).sum(1) / (x >= 0).sum(1).clip(1) / 2) for x in on)
    return wrong_calls.WrongCalls.of(runs, np.ones(81)).rate


def test_runs_of_homozygosity_give_the_rate_of_wrong_calls(genomes):
    calls = genomes.dosages
    chance, other = np.random.default_rng(1).random((2, *calls.shape))
    wrong = history_troubles.miscalled(calls, chance, 0.03)
    assert measured(genomes, calls) == 0
    assert measured(genomes, wrong) == pytest.approx(0.03, rel=0.25)
    assert measured(genomes, np.where(other < 0.3, -1, wrong)) == pytest.approx(0.03, rel=0.25)
    haploids = 2 * (genomes.alleles ^ (np.dstack([chance, other]) < 0.015)).reshape(len(calls), -1)
    assert measured(genomes, haploids) == pytest.approx(0.03, rel=0.25)


@pytest.mark.parametrize("missed", [0.7, np.linspace(0, 0.9, 40), 1])
def test_missed_heterozygotes_are_no_wrong_calls(genomes, missed):
    calls = genomes.dosages
    chance = np.random.default_rng(1).random(calls.shape)
    shallow = np.where((calls == 1) & (chance < missed), 2 * (chance < missed / 2), calls)
    assert measured(genomes, shallow) == 0


@pytest.mark.parametrize("kind", ["everywhere", "filtered", "false sites"])
def test_wrong_calls_leave_the_size_as_it_is(genomes, kind):
    rng, own = np.random.default_rng(1), genomes.of(slice(None), 0.05 * (kind == "filtered"))
    if kind == "false sites":
        found = curves.fitted(history_troubles.with_false_sites(own, 0.15, rng))
    else:
        chance = rng.random(own.dosages.shape)
        found = curves.fitted(own, history_troubles.miscalled(own.dosages, chance, 0.04))
        assert any("runs of homozygosity" in x for x in found.warnings)
    assert -0.4 < found.signals["long-range LD"].nuisance[WRONG_CALLS.name] < -0.18
    assert history_troubles.ratio(found, SIZE) == pytest.approx(1, abs=0.15)
    assert history_troubles.covered([found], SIZE) == 1


def test_recent_inbreeding_is_not_taken_for_selfing(genomes):
    found = curves.fitted(pedigrees.inbred(genomes, np.full(40, 1), 1, selfing=True))
    assert history_troubles.ratio(found, SIZE) == pytest.approx(1, abs=0.15)
    assert any("began in the last few" in x for x in found.warnings)


def test_the_spread_of_inbreeding_gives_its_cause_and_the_draws_cover_the_other():
    rng = np.random.default_rng(1)
    outbred = 0.5 ** (rng.geometric(0.25, 80) - 1) * rng.normal(1, 0.1, 80)
    selfers = Inbreeding.of(1 - outbred.mean(), outbred)
    assert selfers.chance > 0.975 and selfers.lasting == selfers.f
    # A selfing rate of 3/4 gives 1 - F a variance of 0.148 among people, around a mean of 0.4.
    assert selfers.shifts(2000, rng).std() == pytest.approx((0.148 / 80) ** 0.5 / 0.4, rel=0.3)
    siblings = Inbreeding.of(0.25, rng.normal(0.75, 0.12, 50))
    assert siblings.lasting == 0 and not siblings.shifts(100, rng).any()
    unknown = np.exp(Inbreeding(0.5).shifts(100, rng))
    assert np.quantile(unknown, [0.025, 0.5, 0.975]) == pytest.approx([0.5, 1, 1])


def test_todays_size_gives_unplaced_loci_their_scale():
    found = history_troubles.from_tags(pedigrees.tags([(0, 100)], 30, 500, 1, diversity=0.01))
    assert found.history.changes() == []
    assert all(50 < found.history.at(t).estimate < 200 for t in (1, 300))
    assert found.history.at(1).upper < 300


def test_a_chromosome_with_an_inversion_is_left_out():
    model = pedigrees.demography([(0, 2000)])
    plain = pedigrees.simulate(model, 30, 1, chromosomes=3, snps=20_000)
    found = curves.fitted(history_inversions.inverted(plain, 20, 0.3, [2], seed=1))
    (doubt,) = [x for x in found.warnings if "inversion" in x]
    assert "chromosome 2 (about 38 to 61 cM" in doubt and "left out" in doubt
    assert history_troubles.ratio(found, 2000) == pytest.approx(1, abs=0.15)
    assert not history_inversions.is_named(curves.fitted(plain))
