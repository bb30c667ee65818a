"""Samples of different dates, and recurrent mutation."""

import msprime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, sfs
from coalscope.genome.projection import chances
from coalscope.sfs.models.observation import Observation, dates_of
from coalscope.sfs.simulation import genealogies
from tests.reference import sfs as slow
from verification.sfs_genealogies import branch_lengths, finite_sites

AGES = {0: 1, 0.1: 3, 0.25: 1, 0.6: 3}
MODELS = [sfs.Kingman(growth=2), sfs.Beta(alpha=1.4), sfs.XiBeta(alpha=1.5, growth=1)]


def is_near(draws, wanted):
    return (np.abs(draws.mean(axis=0) - wanted) < 4 * draws.std(axis=0) / len(draws) ** 0.5).all()


@pytest.mark.parametrize("model", [*MODELS, sfs.TwoEpoch(time=0.2, ancient_size=3)])
def test_a_dated_spectrum_matches_msprime_and_the_simulator(model):
    wanted, rng = sfs.expected(model, sample_size=8, ages=AGES), np.random.default_rng(1)
    assert is_near(branch_lengths(model, 8, 2000, 1, AGES), wanted)
    for loci in (1, 3):
        how = Observation(dates_of(AGES, 8))
        assert is_near(
            genealogies.unlinked(model, np.arange(7), 20_000, loci, rng, how)[:, 0], wanted
        )


@given(st.sampled_from(MODELS), st.lists(st.integers(1, 4), min_size=2, max_size=4))
def test_dates_that_hardly_differ_change_nothing(model, genomes):
    ages, n = {1e-9 * i: x for i, x in enumerate(genomes)}, sum(genomes)
    found = sfs.expected(model, sample_size=n, ages=ages)
    assert found == pytest.approx(sfs.expected(model, sample_size=n), 1e-6)


def test_a_smaller_dated_sample_is_a_projection():
    whole, part = (sfs.expected(MODELS[1], sample_size=n, ages=AGES) for n in (8, 5))
    assert part == pytest.approx(whole @ chances(8, np.arange(1, 8), 5)[:, 1:-1])
    with pytest.raises(InputError, match="ages are of 8 genomes, and the spectrum is of 9"):
        sfs.expected(MODELS[1], sample_size=9, ages=AGES)


def test_ages_in_the_sample_table_undo_false_sweepstakes(cli, write, tmp_path):
    ages = [0] * 6 + [1000, 2000, 3000, 4000] * 2
    options = {"sequence_length": 6e6, "recombination_rate": 3e-10, "random_seed": 1}
    people = [msprime.SampleSet(1, time=age) for age in ages]
    trees = msprime.sim_ancestry(people, population_size=1e4, **options)
    trees = msprime.sim_mutations(trees, 1e-8, random_seed=1)
    rows = "".join(f"tsk_{i},A,{25 * age}\n" for i, age in enumerate(ages))
    stats = sfs.stats(trees, samples=write("x.csv", "id,population,age_years\n" + rows))
    stats.save(path := tmp_path / "x.npz")
    command = "sfs", "fit", path, "--model", "beta", "--folded", "--replicates", 50
    command += "--likelihood", "fixed-s"
    dated = cli.json(*command)["parameters"]
    assert dated["alpha"]["upper"] == 2
    assert dated["sampling_span"]["lower"] < 4000 / 2e4 < dated["sampling_span"]["upper"]
    undated = cli.json(*command, "--ages", "0:28")["parameters"]
    assert undated["alpha"]["upper"] < 2
    assert "different dates" in cli.error("sfs", "fit", path, "--model", "two-epoch")


@given(st.integers(3, 12), st.floats(1.01, 3), st.integers(0, 9))
def test_recurrent_mutation_matches_its_slow_twin(n, mean, seed):
    lengths = np.random.default_rng(seed).random(n - 1)
    found = Observation(mutations_per_site=mean).seen(lengths, n)
    assert found == pytest.approx(slow.recurrent(lengths, mean), rel=1e-3)


def test_recurrent_mutation_is_near_msprimes():
    model, n = sfs.Beta(alpha=1.3), 30
    counts = np.sum([finite_sites(model, n, 300, 1.5, seed) for seed in range(1, 150)], axis=0)
    shares = [
        x[0] / x.sum()
        for x in (
            counts,
            *(sfs.expected(model, sample_size=n, mutations_per_site=h) for h in (1.5, 1)),
        )
    ]
    assert shares[0] == pytest.approx(shares[1], abs=0.025) and shares[2] > shares[0] + 0.1


def test_third_alleles_in_an_alignment_turn_on_recurrent_mutation(write):
    rng = np.random.default_rng(1)
    bases = np.where(rng.random((12, 400)) < 0.03, "G", "A")

    def fitted(**options):
        text = "".join(f">s{i}\n{''.join(row)}\n" for i, row in enumerate(bases))
        return sfs.fit(sfs.stats(write("x.fasta", text)), model="beta", intervals="none", **options)

    assert fitted().free == ["alpha"]
    bases[:2, :2] = ["C"], ["T"]
    assert fitted().free == ["alpha", "mutations_per_site"]
    assert fitted(recurrent_mutation=False).free == ["alpha"]
