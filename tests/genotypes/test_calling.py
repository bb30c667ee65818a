"""Calls that lack heterozygotes, or were filtered: each cause is told, and is allowed for."""

from functools import partial

import numpy as np
import pytest

from coalscope import InputError, api, ld, sfs
from coalscope.genotypes.calling import _kernels
from coalscope.ld.fitting import corrections
from coalscope.ld.fitting.request import Request
from tests.reference import calling as reference
from verification import haplotype_pools, spoiled_calls
from verification.spoiled_calls import clean, gq_filter, low_depth, uneven_depth

PEOPLE = 20
NAMES = [f"s{i}" for i in range(PEOPLE)]
TWO_READS, GQ = partial(low_depth, depth=4, fewest=2), partial(gq_filter, depth=8)


def test_the_terms_of_pairs_are_those_of_every_choice_of_four_people():
    calls = np.random.default_rng(1).choice(4, (20, 6), p=[0.35, 0.3, 0.2, 0.15]).astype(np.int8)
    left, right, found = np.arange(10), np.arange(10, 20), np.zeros((6, 6))
    _kernels.add_pairs(calls, left, right, found)
    for factor in 1, 1.4, 2:
        slow = sum(reference.pair_terms(calls[i], calls[j], factor) for i, j in zip(left, right))
        assert np.c_[found[:, :3], found[:, 3:] @ [1, factor, factor**2]] == pytest.approx(slow)


@pytest.mark.parametrize("fewest", [2, 3])
def test_calls_made_again_follow_the_reads_and_treat_both_alleles_alike(fewest):
    reads = np.array([[*np.ndindex(35, 35)]], np.int16)
    alleles = np.zeros((1, 2 * reads.shape[1]), np.int8)
    _kernels.call_again(alleles, np.zeros(1, bool), reads, reads.sum(2, np.int16), fewest)
    copies = alleles.reshape(35, 35, 2).sum(axis=2)
    slow = [reference.called_again(0, x, fewest) for x in reads[0]]
    assert [None if x < 0 else x for x in copies.ravel()] == slow
    assert ((copies + copies.T == 2) | (copies + copies.T == -4)).all()


@pytest.fixture(scope="module")
def regions():
    made = haplotype_pools.simulate("decline", PEOPLE, 60, 1, 500_000)
    return [(x.positions, x.haplotypes(np.arange(2 * PEOPLE))) for x in made]


@pytest.fixture
def spoiled(regions, tmp_path):
    def write(trouble, inbreeding=0.0, with_reads=True):
        rng = np.random.default_rng(1)
        calls = ((at, trouble(spoiled_calls.selfed(x, rng, inbreeding), rng)) for at, x in regions)
        return spoiled_calls.write(tmp_path / "x.vcf", NAMES, calls, with_reads=with_reads)

    return write


def summed(path, **options):
    return ld.stats(path, rate=1e-8, bins=[1e-5, 1e-4, 5e-4], jobs=1, **options)


@pytest.mark.parametrize("with_reads", [True, False])
@pytest.mark.parametrize("f", [0, 0.5])
@pytest.mark.parametrize("trouble", [low_depth, uneven_depth])
def test_missed_alleles_are_told_from_inbreeding(spoiled, trouble, f, with_reads):
    truth = summed(spoiled(clean, f)).inbreeding()[0][0]
    stats = summed(spoiled(partial(trouble, depth=5), f, with_reads))
    assert stats.inbreeding()[0][0] == pytest.approx(f and truth, abs=0.04 * (f > 0))
    if trouble is low_depth:  # 2 (exp(-d / 2) - exp(-d)) / (1 - exp(-d))
        assert stats.calling.of("all").missed == pytest.approx(0.152, abs=0.025)
    assert not (stats.calling.rule.fewest_reads or stats.calling.rule.thinning or stats.warnings)
    assert corrections.spectrum_doubt(stats) is None


@pytest.mark.parametrize(("trouble", "with_reads"), [(TWO_READS, True), (GQ, True), (GQ, False)])
def test_mended_calls_give_the_statistics_and_the_spectrum_of_clean_ones(
    spoiled, trouble, with_reads
):
    def measured(path, **options):
        means = corrections.observe(summed(path, **options), Request()).means
        counts = sfs.stats(path, jobs=1, **options).spectrum(sample_size=8).counts
        return means[:2], counts / counts.sum()

    means, shares = measured(spoiled(clean))
    mended = measured(path := spoiled(trouble, with_reads=with_reads))
    assert mended[0] == pytest.approx(means, rel=0.04)
    assert mended[1] == pytest.approx(shares, rel=0.02)
    assert measured(path, screen=False)[0] != pytest.approx(means, rel=0.06)


def test_false_heterozygotes_in_a_selfer_are_not_taken_for_a_callers_threshold(spoiled):
    def miscalled(calls, rng):
        return clean(np.where(rng.random(calls.shape) < 0.02, 1, calls), rng)

    stats = summed(spoiled(miscalled, 0.95))
    assert (stats.calling.rule.fewest_reads, stats.calling.doubts) == (0, [])
    assert stats.inbreeding()[0][0] > 0.8


def test_a_caller_that_wants_two_reads_is_a_stop_without_them(spoiled):
    path = spoiled(TWO_READS, with_reads=False)
    for command in summed, sfs.stats, api.check:
        with pytest.raises(InputError, match=r"(?s)two reads.*AD"):
            command(path)
    assert "two reads" in " ".join(summed(path, screen=False).warnings)


@pytest.mark.parametrize("trouble", [TWO_READS, GQ])
def test_parts_mend_the_calls_as_one_run_does(spoiled, trouble):
    whole = summed(path := spoiled(trouble))
    merged = api.merge(*(summed(path, part=f"{i}/2") for i in (1, 2)))
    assert merged.sums == pytest.approx(whole.sums)
    assert (merged.calling, merged.calls_dropped) == (whole.calling, whole.calls_dropped)
    assert whole.calls_dropped and whole.remarks[0] in str(whole)


def test_calls_that_are_missing_at_random_or_at_poor_sites_are_left_alone(spoiled):
    def poor(calls, rng):
        chance = rng.beta(0.7, 4, (len(calls), 1))
        return clean(np.where(rng.random(calls.shape) < chance, 3, calls), rng)

    stats = summed(spoiled(poor))
    assert not (stats.calls_dropped or stats.remarks or stats.warnings)


def test_missing_calls_at_rare_alleles_are_not_taken_for_a_filter(spoiled):
    def poor(calls, rng):
        chance = np.where(calls.sum(axis=1, keepdims=True) <= 3, 0.15, 0.1)
        return clean(np.where(rng.random(calls.shape) < chance, 3, calls), rng)

    stats = summed(spoiled(poor))
    assert not stats.calls_dropped and "minor allele is rare" in stats.warnings[0]


def test_a_spectrum_at_low_depth_takes_one_allele_from_each_sample(spoiled):
    stats = sfs.stats(spoiled(partial(low_depth, depth=7), with_reads=False), pair_distance=100)
    assert stats.calls() == "low-depth" and stats.sample_size() <= PEOPLE


@pytest.mark.parametrize("depth", [5, 50])
def test_a_sample_with_structure_is_not_corrected_as_inbred(tmp_path, depth):
    rng, made = np.random.default_rng(1), haplotype_pools.simulate("split", 10, 40, 1, 300_000)
    both = ((x.positions, x.haplotypes(np.arange(40))) for x in made)
    calls = ((at, low_depth(x[:, ::2] + x[:, 1::2], rng, depth)) for at, x in both)
    stats = summed(spoiled_calls.write(tmp_path / "x.vcf", NAMES, calls, with_reads=False))
    assert stats.lacks_heterozygotes and stats.inbreeding()[0][0] == 0
