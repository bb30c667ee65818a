"""The quality check names each trouble, and leaves clean samples alone."""

import functools
from collections import Counter
from dataclasses import replace
from importlib import resources

import msgspec
import numpy as np
import pytest

from coalscope import InputError
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.quality import excerpts, sex_chromosomes
from coalscope.genotypes.quality.findings import ORGANELLE, PARALOG, SEX_LINKED, Screening
from coalscope.genotypes.quality.screening import screen
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.sources import SiteChoice, open_sources, sample_table
from verification import spoiled_samples as spoil
from verification.haplotype_pools import simulate

EVERYTHING = SiteChoice(None, None, None)
LABELS, IN_B = ["A"] * 10 + ["B"] * 10, [0] * 10 + [1] * 10


@functools.cache
def pool(history):
    return simulate(history, people=40, regions=60, seed=3, length=400_000)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def one(rng, people=20, history="decline", **options):
    return spoil.draw(pool(history), rng, people, **options)


def two(rng, from_b=IN_B, labels=LABELS):
    return spoil.draw(pool("split"), rng, len(from_b), from_b=from_b, labels=labels)


def left_out(sample):
    """The first words of each reason."""
    return {x: why.split(":")[0] for x, why in sample.screened().samples_left_out.items()}


def from_file(vcf, table=None, choice=EVERYTHING, **options):
    sources = open_sources(vcf)
    members = sample_table(sources, table).members() if table else {"all": sources[0].samples}
    found = screen(sources, members, choice, **options)
    return msgspec.json.decode(msgspec.json.encode(found), type=Screening)  # as a file holds it


def on_one_chromosome(sample):
    at = np.concatenate([x + 1_000_000 * i for i, x in enumerate(sample.positions)])
    return spoil.Sample([at], [np.concatenate(sample.calls)], sample.populations)


def renamed(sample, folder, names):
    vcf, _ = sample.write(folder)
    text = vcf.read_text()
    for number, name in names.items():
        text = text.replace(f"\n{number}\t", f"\n{name}\t")
    vcf.write_text(text)
    return vcf


CLEAN = {
    "eight people": lambda rng: one(rng, 8),
    "a severe bottleneck": lambda rng: one(rng, history="bottleneck"),
    "one region": lambda rng: one(rng, history="bottleneck", regions=1),
    "selfers": lambda rng: one(rng, selfing=0.8),
    "inbred lines": lambda rng: one(rng, selfing=1.0),
    "two populations": two,
    "admixture": lambda rng: two(rng, rng.beta(2, 6, 20), None),
    "half siblings": lambda rng: spoil.without(one(rng, parents={3: (0, 1), 4: (0, 2)}), 0, 1, 2),
    "missing calls": lambda rng: spoil.missing(two(rng), rng, 0.6),
    "errors": lambda rng: spoil.errors(two(rng), rng),
    "one deep sample": lambda rng: spoil.shallow(two(rng), rng, np.r_[30, [4] * 19], least=2),
    "a filter on GQ": lambda rng: spoil.gq_filtered(two(rng), rng, np.r_[5, 5, 6, [12] * 17]),
    "a harsh filter on GQ": lambda rng: spoil.gq_filtered(one(rng, 8), rng, 5),
    "thinning by distance": lambda rng: spoil.thinned(one(rng), rng, 20_000),
}


@pytest.mark.parametrize("case", CLEAN)
def test_clean_samples_are_left_alone(rng, case):
    found = CLEAN[case](rng).screened()
    assert (found.samples_left_out, found.sites_left_out, found.faults) == ({}, {}, [])
    assert found.frequency_filter is None


@pytest.mark.parametrize(("people", "who"), [(8, [0]), (20, [3, 4]), (40, [39])])
def test_outgroups_are_named(rng, people, who):
    found = left_out(spoil.outgroup(one(rng, people), rng, who=who))
    assert found == {f"s{i}": "an outgroup" for i in who}


def test_an_outgroup_is_not_taken_for_a_member_of_another_population(rng):
    assert left_out(spoil.outgroup(two(rng), rng, who=[19])) == {"s19": "an outgroup"}


def test_mislabelled_people_are_named_with_their_true_population(rng):
    found = two(rng, [1, *IN_B[1:-1], 0]).screened().samples_left_out
    assert found.keys() == {"s0", "s19"}
    assert found["s0"].startswith("mislabelled") and found["s0"].endswith("from B, not A")


def test_a_migrants_child_is_named(rng):
    assert left_out(two(rng, [(0, 1), *zip(IN_B[1:], IN_B[1:])])) == {"s0": "a migrant's child"}


@pytest.mark.parametrize("home", [0, 1])
def test_a_few_migrants_are_named_and_cause_no_inbreeding(rng, home):
    found = two(rng, [1 - home] * 3 + [home] * 17, None).screened()
    assert found.samples_left_out.keys() == {"s0", "s1", "s2"}
    assert all(why.startswith("a migrant") for why in found.samples_left_out.values())
    assert found.populations["A"].inbreeding == found.populations["A"].structure == 0


@pytest.mark.parametrize("selfing", [0, 0.7])
def test_structure_is_told_from_inbreeding(rng, selfing):
    found = spoil.draw(pool("split"), rng, 20, from_b=IN_B, selfing=selfing).screened()
    assert not found.samples_left_out and "several groups" in found.warnings[0]
    assert found.populations["A"].structure == pytest.approx(0.06, abs=0.025)
    assert found.populations["A"].is_only_structured == (not selfing)


def test_the_families_of_a_small_population_are_not_structure():
    found = from_file(resources.files("coalscope.demo") / "data" / "population.vcf.gz")
    assert found.populations["all"].structure == 0 and not found.warnings


def test_two_groups_and_their_hybrids_are_structure_with_no_lack_of_heterozygotes(rng):
    found = two(rng, [(0, 0)] * 7 + [(1, 1)] * 7 + [(0, 1)] * 14, None).screened(keep_all=True)
    assert found.populations["A"].structure == pytest.approx(0.06 / 2, rel=0.4)


@pytest.mark.parametrize("options", [{}, {"selfing": 0.9}])
@pytest.mark.parametrize("share", [0.05, 0.2])
def test_damaged_samples_are_named(rng, share, options):
    found = left_out(spoil.damaged(one(rng, **options), rng, share, who=[2, 7]))
    assert found == dict.fromkeys(["s2", "s7"], "damaged, or of other ancestry")


def test_a_contaminated_sample_is_named(rng):
    assert left_out(spoil.contaminated(one(rng, 21), rng, 0.3)) == {
        "s0": "contaminated, or a hybrid"
    }


@pytest.mark.parametrize("options", [{}, {"selfing": 1.0}])
def test_one_of_several_duplicates_is_kept(rng, options):
    found = left_out(spoil.duplicated(one(rng, **options), rng, copies=2))
    assert found == dict.fromkeys(["s1", "s2"], "a duplicate of s0")


def test_the_duplicate_with_more_calls_is_kept_even_at_low_depth(rng):
    sample = spoil.shallow(spoil.duplicated(one(rng), rng), rng, np.r_[3, [6] * 19])
    assert left_out(sample) == {"s0": "a duplicate of s1"}


def test_a_duplicate_is_found_across_populations(rng):
    sample = replace(spoil.duplicated(one(rng), rng), populations=["A", "B"] * 10)
    assert len(left_out(sample)) == 1


@pytest.mark.parametrize(
    ("parents", "gone"),
    [
        ({2: (0, 1)}, {"s2"}),
        ({2: (0, 1), 3: (0, 1), 4: (0, 1)}, {"s2", "s3", "s4"}),
        ({4: (0, 1), 5: (0, 2), 6: (0, 3)}, {"s4", "s5", "s6"}),
    ],
)
def test_the_fewest_of_a_family_are_left_out(rng, parents, gone):
    found = left_out(one(rng, 12, parents=parents))
    assert found.keys() == gone and all(x.startswith("close kin") for x in found.values())


def test_on_one_chromosome_a_duplicate_goes_but_kin_are_only_named(rng):
    found = on_one_chromosome(spoil.duplicated(one(rng, parents={5: (3, 4)}), rng)).screened()
    assert found.samples_left_out.keys() == {"s1"}
    assert "s3 with s5 (close kin)" in found.warnings[0]


def test_in_very_little_genome_a_duplicate_is_still_named(rng):
    found = on_one_chromosome(spoil.duplicated(one(rng, 40, regions=12), rng)).screened()
    assert "s1" in found.samples_left_out or "s0 with s1 (a duplicate)" in found.warnings[0]


@pytest.mark.parametrize("people", [8, 20, 40])
def test_paralogs_go_and_other_sites_stay(rng, tmp_path, people):
    clean = one(rng, people)
    vcf, table = spoil.paralogs(clean, rng, 1).write(tmp_path)
    found, dropped = from_file(vcf, table), Counter()
    kept = {
        (x.chromosome, at)
        for x in SiteReader(open_sources(vcf)[0], None, None)
        for at in found.rule.among(x, dropped).positions.tolist()
    }
    own = {(str(number), x) for number, at, _ in clean.variable() for x in at.tolist()}
    assert dropped == found.sites_left_out and dropped.keys() == {PARALOG}
    assert len(kept - own) < 0.15 * (found.sites_seen - len(own))
    assert len(own - kept) < 0.01 * len(own)


def test_among_few_people_a_large_file_is_searched_for_every_paralog(rng, tmp_path, monkeypatch):
    whole = from_file(*(files := spoil.paralogs(one(rng, 8), rng, 3).write(tmp_path)))
    monkeypatch.setattr(excerpts, "_MOST_CALLS", 0)
    found = from_file(*files)
    assert not found.is_whole and len(found.rule.stretches) > 50
    assert found.rule.stretches == whole.rule.stretches


def test_the_rule_for_sites_does_not_depend_on_the_batches(rng, tmp_path):
    vcf, table = spoil.paralogs(one(rng, regions=20), rng, 3).write(tmp_path)
    rule, sites = (
        from_file(vcf, table).rule,
        next(iter(SiteReader(open_sources(vcf)[0], None, None))),
    )
    singly = [sites.taking(slice(i, i + 1), sites.chromosome) for i in range(len(sites.positions))]
    wanted = rule.among(sites, Counter()).positions.tolist()
    assert [x for y in singly for x in rule.among(y, Counter()).positions] == wanted
    assert len(wanted) < len(singly)


def test_assemblers_names_for_sex_chromosomes_and_organelles_are_known():
    names = ["SUPER_1", "SUPER_Z", "SUPER_W_unloc_3", "chrZ_random", "scaffold_MT", "chr2_random"]
    found = sex_chromosomes.by_name(names)
    reasons = [found.get(chromosome_key(x)) for x in names]
    assert reasons == [None, SEX_LINKED, SEX_LINKED, SEX_LINKED, ORGANELLE, None]
    assert "super_x" not in sex_chromosomes.by_name(["SUPER_IX", "SUPER_X"])


@pytest.mark.parametrize(("share", "why"), [(0.5, SEX_LINKED), (1, ORGANELLE)])
def test_chromosomes_with_one_copy_are_found_without_their_names(rng, share, why):
    found = spoil.one_copy(one(rng, 30), rng, chromosomes=2, share=share).screened()
    assert found.rule.chromosomes == {"1": why, "2": why}
    assert found.populations["A"].inbreeding == 0


def test_names_count_unless_they_are_part_of_a_series(rng, tmp_path):
    sample = one(rng, regions=4)
    found = from_file(renamed(sample, tmp_path, {3: "chrX", 4: "MT"}))
    assert found.rule.chromosomes == {"x": SEX_LINKED, "mt": ORGANELLE}
    assert not from_file(renamed(sample, tmp_path, {2: "IX", 3: "X", 4: "XI"})).rule.chromosomes


def test_a_sex_chromosome_that_was_asked_for_is_kept(rng, tmp_path):
    vcf = renamed(one(rng, regions=4), tmp_path, {3: "X"})
    found = from_file(vcf, choice=SiteChoice.read("X", None, None))
    assert not found.rule.chromosomes and "no autosome" in found.warnings[0]


FAULTS = {
    "pruned, few people": (lambda rng: spoil.pruned(one(rng, regions=40), rng), "pruned for LD"),
    "pruned lightly": (lambda rng: spoil.pruned(one(rng, 40, regions=20), rng, 0.8), "pruned"),
    "pruned in windows": (lambda rng: spoil.pruned(one(rng), rng, window=50), "over 0.2"),
    "single samples": (lambda rng: spoil.merged(one(rng), rng), "single samples are merged"),
    "cohorts": (lambda rng: spoil.merged(one(rng), rng, 2), "called apart"),
    "tetraploids": (lambda rng: spoil.pooled(one(rng, 24), rng), "polyploids"),
    "pools": (lambda rng: spoil.pooled(one(rng, 40), rng, 5), "pools"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_stops_with_its_cause_but_still_has_figures(rng, case):
    make, cause = FAULTS[case]
    found = (sample := make(rng)).screened(overview=True)
    with pytest.raises(InputError, match=cause):
        found.stop_at_fault()
    assert len(found.overview.by_sample.pc1) == len(sample.populations)
    assert not sample.screened(keep_all=True).faults


def test_pruning_is_found_though_only_a_few_of_the_samples_are_chosen(rng, tmp_path):
    vcf, _ = spoil.pruned(one(rng, 40), rng, window=50).write(tmp_path)
    found = from_file(vcf, {f"s{i}": "A" for i in range(6)})
    assert "pruned for LD" in found.faults[0].cause


def test_many_paralogs_are_not_taken_for_pruning(rng):
    found = spoil.paralogs(spoil.thinned(one(rng, 40, "bottleneck"), rng, 3000), rng, 3).screened()
    assert not found.faults and found.sites_left_out[PARALOG] > 3000


def test_a_frequency_filter_is_measured_among_the_samples_that_it_was_applied_to(rng):
    sample = spoil.frequency_filtered(spoil.duplicated(one(rng), rng), rng, 0.05)
    for keep_all in False, True:
        found = sample.screened(keep_all=keep_all).frequency_filter
        assert (found.frequency, found.people, found.has_floor) == (0.05, 20, True)


@pytest.mark.parametrize("least", [0.2, 0.4])
def test_a_filter_that_empties_most_frequency_classes_is_found(rng, least):
    found = spoil.frequency_filtered(one(rng), rng, least).screened().frequency_filter
    assert found.has_floor and found.frequency == pytest.approx(least, abs=0.03)


def test_the_overview_holds_plain_counts(rng):
    sample = spoil.missing(two(rng), rng)
    found, calls = (
        sample.screened(overview=True).overview,
        np.vstack([x[2] for x in sample.variable()]),
    )
    assert found.by_sample.missing == pytest.approx((calls == 3).mean(axis=0))
    assert found.by_sample.heterozygosity == pytest.approx((calls == 1).sum(0) / (calls < 3).sum(0))
    assert sum(found.along_genome.sites) == len(calls)
    assert len(set(np.sign(found.by_sample.pc1) * (np.array(IN_B) - 0.5))) == 1


def test_an_excerpt_of_a_large_file_finds_the_same(rng, tmp_path, monkeypatch):
    sample = spoil.one_copy(spoil.damaged(one(rng, 30, parents={2: (0, 1)}), rng, who=[9]), rng, 2)
    whole = from_file(*(files := sample.write(tmp_path)))
    monkeypatch.setattr(excerpts, "_MOST_CALLS", 0)
    found = from_file(*files)
    assert whole.is_whole and not found.is_whole and found.sites_seen < whole.sites_seen / 2
    assert found.samples_left_out.keys() == whole.samples_left_out.keys() == {"s2", "s9"}
    assert found.rule.chromosomes.keys() >= {"1", "2", "y", "mt"}


def test_three_megabases_of_europeans_lose_no_one(outside):
    found = from_file(*(outside / "kg_chr20" / f"kg_chr20.{x}" for x in ("vcf.gz", "pops.txt")))
    assert (found.samples_left_out, found.faults, found.warnings) == ({}, [], [])


@pytest.mark.parametrize("name", ["pigs", "salmon"])
def test_arrays_are_named_as_such(outside, name):
    found = from_file(outside / "arrays" / f"{name}.ped")
    assert not found.faults and "SNP array" in found.warnings[-1] and found.frequency_filter
    assert all(why.startswith("close kin") for why in found.samples_left_out.values())


def test_one_of_a_litter_of_pigs_and_their_parent_is_kept(outside):
    family = {"16601205", "17202801", "17202802", "17202803", "17202804"}
    assert len(family - from_file(outside / "arrays" / "pigs.ped").samples_left_out.keys()) == 1
