"""`sfs compare` on genotypes, from the file to the conclusion."""

import msprime
import numpy as np
import pytest

from coalscope import InputError, api, sfs
from coalscope.sfs.fitting.data import Data
from coalscope.sfs.pairs import contrasts
from verification import linked_genomes as genomes

QUICK = {"alternative": "xi-beta", "replicates": 20}
GROWTH = {"samples": 20, "demography": msprime.Demography.isolated_model([1e4], growth_rate=[1e-4])}


def simulated(ancestry, loci=400):
    return genomes.genome(ancestry, loci, 20_000, 0.002, 0.001, 1)


@pytest.fixture(scope="module")
def stats_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("linked") / "genotypes.vcf"
    return lambda genome, **options: sfs.stats(genomes.written(genome, path), **options)


@pytest.fixture(scope="module")
def skewed():
    return simulated(genomes.sweepstakes(1.4, people=20), 250)


@pytest.fixture(scope="module")
def found(stats_of, skewed):
    return sfs.compare(stats_of(skewed), **QUICK)


def test_sweepstakes_are_found_without_phase(found):
    assert (found.conclusion, found.why_no_pairs) == ("multiple-mergers", None)
    assert found.p_value < 1e-3 < found.pairs.mergers_p_value


def test_they_are_found_in_folded_data_with_missing_calls(stats_of, skewed):
    gappy = genomes.missing_calls(skewed, np.random.default_rng(1))
    found = sfs.compare(stats_of(gappy, folded=True), **QUICK)
    assert (found.folded, found.conclusion) == (True, "multiple-mergers")


def test_growth_is_a_change_of_size_even_with_faulty_data(stats_of):
    genome, rng = simulated(GROWTH, 400), np.random.default_rng(2)
    for trouble in (genomes.misoriented, genomes.multinucleotide):
        genome = trouble(genome, rng)
    found = sfs.compare(stats_of(genome), **QUICK)
    assert found.conclusion == "size-change"
    assert "rule out sweepstakes as strong as alpha = 1.5" in found.verdict


def test_too_little_genome_is_undecided_and_says_how_much_would_decide(stats_of):
    found = sfs.compare(stats_of(genomes.genome(GROWTH, 30, 3000, 0.002, 0.001, 1)), **QUICK)
    assert found.conclusion == "undecided" and found.pairs.genome_needed > 2
    assert "times as much genome would tell those apart" in found.verdict


@pytest.mark.parametrize(("rate", "calls"), [(0.5, "selfing"), (0.97, "inbred")])
def test_a_selfers_pairs_are_genotypes_unless_it_is_nearly_homozygous(
    stats_of, skewed, rate, calls
):
    part = genomes.Genome(*(x[skewed.chromosomes < 40] for x in skewed))
    stats = stats_of(selfer := genomes.selfed(part, rate, np.random.default_rng(3)))
    assert (stats.calls(), stats.pairs().calls) == ("inbred", calls)
    closest = (x[:, 0].sum(axis=0) for x in (stats.pairs().counts, genomes.pairs_of(selfer)))
    assert np.allclose(*closest) == (calls == "selfing")


def test_a_stretch_with_one_genealogy_stands_out_among_the_waves_and_adds_noise():
    rng, usual = np.random.default_rng(4), np.full(40, 200.0)
    counts, weights = rng.poisson(usual, (200, 40)) * 1.0, np.tile([1.0, -1], (200, 20))
    assert contrasts.long_waves(counts) == []
    counts[60:110] += 20 * weights[0]
    waves = contrasts.long_waves(counts)
    assert contrasts.summed(counts, weights).z > 2 > contrasts.summed(counts, weights, waves).z


def test_a_clone_has_no_test_of_pairs_whatever_number_of_loci_is_stated(stats_of):
    stats = stats_of(genomes.genome({"samples": 20, "population_size": 1e4}, 1, 3e6, 0.001, 0, 1))
    data = Data(stats, loci=1000)
    assert data.design.loci == 1 and "--loci was not used" in data.warnings[-1]
    assert "they need recombination" in data.pairs()


def test_a_few_migrants_are_not_taken_for_sweepstakes(stats_of):
    found = sfs.compare(stats_of(simulated(genomes.islands(0.5, {0: 18, 1: 2}), 150)), **QUICK)
    assert (found.conclusion, found.p_value) == ("undecided", 1)
    assert "2 samples of other ancestry" in found.verdict


@pytest.mark.parametrize(
    ("loci", "options", "reason"),
    [
        (5, {}, "they need 500 pairs in 20 loci"),
        (30, {"loci": 30}, "--loci overrules"),
        (30, {"mask_classes": [1]}, "filtered out or masked"),
        (30, {"null": "two-epoch"}, "a --null was chosen"),
    ],
)
def test_the_reason_is_given_where_pairs_are_not_tested(stats_of, skewed, loci, options, reason):
    part = genomes.Genome(*(x[skewed.chromosomes < loci] for x in skewed))
    found = sfs.compare(stats_of(part), **QUICK, **options)
    assert found.pairs is None and reason in found.why_no_pairs and reason in str(found)
    assert found.conclusion != "size-change"


def test_the_evidence_is_saved_drawn_and_reported(found, cli, tmp_path):
    found.save(path := tmp_path / "comparison.json")
    assert api.load(path).pairs == found.pairs
    assert cli.json("show", path)["conclusion"] == "multiple-mergers"
    assert next(iter(found.figures())) == "pairs"
    cli.run("report", path, "-o", tmp_path / "page.html")
    assert "The evidence from pairs of linked sites" in (tmp_path / "page.html").read_text()


def test_power_rises_with_the_genome_and_is_the_level_without_sweepstakes(cli, tmp_path):
    design = ["--sample-size", 20, "--megabases", "5,100", "--set", "alpha=1.5,2"]
    found = cli.json("sfs", "power", *design, "--replicates", 100, "-o", tmp_path / "power.json")
    (short, _), (long, none) = found["genomes"]["powers"]
    assert short < 0.7 and long > 0.85 and none <= 0.06
    assert api.load(tmp_path / "power.json").tests["100 Mb"] == [long, none]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"megabases": 50, "sites": 100}, "take no options of a spectrum"),
        ({"diversity": 0.001}, "Give --megabases"),
        ({"megabases": 0.1}, "--megabases"),
        ({"megabases": 50, "sample_size": 8}, "--sample-size"),
    ],
)
def test_plans_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sfs.power(**options)
