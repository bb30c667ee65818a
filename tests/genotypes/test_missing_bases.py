"""Diversity per callable base is the same whichever loci a population lacks."""

import msprime
import numpy as np
import pytest
from msgspec.structs import replace

import coalscope
from coalscope import ld, sfs
from coalscope.genotypes import missing_bases
from tests.helpers import genotype_records, vcf_text

LENGTH, LOCUS = 3_000_000, 100
NAMES = [f"s{i}" for i in range(12)]
SAMPLES = {"A": NAMES[:4], "B": NAMES[4:8], "C": NAMES[8:]}


@pytest.fixture(scope="module")
def genome():
    """Positions, and alleles [site, person, copy] of three populations of unequal diversity."""
    history = msprime.Demography.isolated_model([4000, 1000, 2000, 2000])
    history.add_population_split(1000, derived=[0, 1, 2], ancestral=3)
    options = {"sequence_length": LENGTH, "recombination_rate": 1e-9, "random_seed": 1}
    trees = msprime.sim_ancestry({0: 4, 1: 4, 2: 4}, demography=history, **options)
    trees = msprime.sim_mutations(trees, 1e-7, model="binary", random_seed=1)
    return trees.sites_position.astype(int) + 1, trees.genotype_matrix().reshape(-1, 12, 2)


def lacking(genome, chances):
    """Each sample or population lacks each locus with its own chance, or all with one."""
    at, alleles = genome
    lacks = np.random.default_rng(1).random((LENGTH // LOCUS + 1, len(chances))) < chances
    return at, np.where(lacks[at // LOCUS].repeat(12 // len(chances), 1)[..., None], -1, alleles)


def as_called(at, alleles):
    """A caller writes a record only where it saw the other allele."""
    seen = (alleles == 1).any(axis=(1, 2))
    return at[seen], alleles[seen]


def diversity(method, path, populations, calls="outbred", **options):
    """Population A's, summed over the callable length."""
    options |= {"samples": SAMPLES, "populations": populations, "screen": False, "jobs": 1}
    if method == "ld":
        found, is_inbred = ld.stats(path, rate=1e-7, bins=[0, 1e-5], **options), calls == "inbred"
        sums = found.between_people if is_inbred else found.heterozygosity
        return sums[:, 0].sum() / found.shared_bases(is_inbred)
    found = sfs.stats(path, calls=calls, **options).spectrum("A", sample_size=2)
    return found.sites / found.callable_share


@pytest.fixture
def vcf(write):
    return lambda x, name="x.vcf": write(name, vcf_text(NAMES, genotype_records(*x)))


@pytest.mark.parametrize("method", ["ld", "sfs"])
def test_the_files_other_samples_show_what_the_chosen_ones_lack(genome, vcf, method):
    whole = diversity(method, vcf(genome, "whole.vcf"), ["A"])
    path = vcf(as_called(*lacking(genome, [0.4, 0.1, 0.1])))
    for chosen in ["A"], ["A", "B"], ["A", "B", "C"]:
        assert diversity(method, path, chosen) == pytest.approx(whole, rel=0.04)


@pytest.mark.parametrize("method", ["ld", "sfs"])
def test_records_whose_calls_were_all_removed_count_unless_masked(genome, vcf, write, method):
    at, alleles = genome
    whole = diversity(method, vcf(genome, "whole.vcf"), None)
    path = vcf(lacking(genome, [0.3]))
    assert diversity(method, path, None) == pytest.approx(whole, rel=0.04)
    path = vcf((at, np.where(at[:, None, None] > LENGTH // 2, -1, alleles)), "half.vcf")
    mask = write("x.bed", f"1\t{LENGTH // 2}\t{LENGTH}\n")
    half = diversity(method, vcf(genome, "whole.vcf"), None, mask=mask)
    assert diversity(method, path, None, mask=mask) == pytest.approx(half)


@pytest.mark.parametrize("method", ["ld", "sfs"])
def test_one_inbred_line_at_a_site_is_too_few(genome, vcf, method):
    lines = genome[0], genome[1][..., [0, 0]]
    whole = diversity(method, vcf(lines, "whole.vcf"), ["A"], "inbred")
    path = vcf(as_called(*lacking(lines, [0.5] * 12)))
    assert diversity(method, path, ["A"], "inbred") == pytest.approx(whole, rel=0.06)


def test_runs_merge_to_about_the_share_of_one_run_and_parts_exactly(genome, vcf):
    at, alleles = genome
    gaps = np.where(at[:, None, None] > LENGTH // 2, lacking(genome, [0.5, 0, 0])[1], alleles)
    path = vcf((at, gaps))

    def share(*many):
        runs = [sfs.stats(path, samples=SAMPLES, screen=False, jobs=1, **x) for x in many]
        return coalscope.merge(runs).callable_bases.share(0, of_two_people=False)

    halves = {"region": f"1:1-{LENGTH // 2}"}, {"region": f"1:{LENGTH // 2 + 1}-{LENGTH}"}
    assert share({}) == share({"part": (1, 2)}, {"part": (2, 2)})
    assert [share({}), share(*halves)] == pytest.approx([0.75, 0.75], abs=0.04)


def test_a_population_without_diversity_measures_nothing():
    alleles = np.zeros((100, 8), np.int8)
    alleles[:, 0], alleles[:20, :4], alleles[70:, 4:] = 1, -1, -1
    assert missing_bases.shares([alleles], [2, 2], 2)[0] == pytest.approx([1, 5 / 8, 5 / 8])


def test_the_sums_of_earlier_files_still_give_their_share(genome, vcf):
    def earlier(stats, **fields):
        return replace(stats, callable_bases=replace(stats.callable_bases, shares=[]), **fields)

    options = {"samples": SAMPLES, "populations": ["A"], "screen": False, "jobs": 1}
    found = ld.stats(path := vcf(genome), rate=1e-7, bins=[0, 1e-5], **options)
    lost = np.full((2, 1), found.heterozygosity.sum() / 4)
    assert earlier(found, unshared=lost).shared_bases(False) == pytest.approx(0.8)
    found = earlier(sfs.stats(path, **options), overlap=np.tile([[9.0], [9], [4], [1]], (2, 1, 1)))
    assert found.spectrum().callable_share == pytest.approx(0.8)
