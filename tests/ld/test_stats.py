import gc
import json
import re
import weakref

import bed_reader
import msprime
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coalscope import InputError, ld, merge
from coalscope.ld.data import _complete_pairs
from coalscope.ld.data.layout import Layout
from coalscope.ld.data.scanner import Scanner
from coalscope.ld.data.tasks import SumPairs
from tests.helpers import DATA, genotype_records, vcf_text
from tests.reference import ld as slow

EDGES = [0, 1e-6, 1e-5, 4e-5]


def check_sums(cli, stem, tmp_path):
    for case in json.loads(stem.with_suffix(".sums.json").read_text()):
        options = ["--populations", ",".join(case["populations"])]
        options += ["--bins", ",".join(map(str, case["bins"])), *["--phased"] * case["phased"]]
        options += ["--region", case["region"]] if "region" in case else []
        files = [f"{stem}.vcf.gz", "--samples", f"{stem}.pops.txt", "--map", f"{stem}.map.txt"]
        cli.run("ld", "stats", *files, *options, "--no-screen", "-o", tmp_path / "s.npz")
        found = cli.json("show", tmp_path / "s.npz")
        assert (found["sites"], found["pairs"]) == (case["sites"], case["pairs"])
        assert list(found["sums"]) == list(case["sums"])
        scale = np.max([x for name, x in case["sums"].items() if name.startswith("pi2")], axis=0)
        for name, wanted in case["sums"].items():
            limit = 1e-9 * (wanted if name[0] == "H" else scale)
            assert (np.abs(np.subtract(found["sums"][name], wanted)) <= limit).all(), name


@pytest.mark.parametrize("name", ["one_pop", "two_pop", "two_pop_missing", "three_pop"])
def test_sums_match_the_reference(cli, tmp_path, name):
    check_sums(cli, DATA / "ld_stats" / name, tmp_path)


@pytest.mark.parametrize("name", ["kg_chr20", "ag1000"])
def test_sums_match_on_real_data(cli, outside, tmp_path, name):
    check_sums(cli, outside / name / name, tmp_path)


def random_sites(seed, sites, sizes, missing=0.1):
    """Positions, and alleles [site, sample, copy] that vary at every site."""
    rng = np.random.default_rng(seed)
    alleles = (rng.random((sites, sum(sizes), 2)) < rng.random((sites, 1, 1))).astype(int)
    alleles[rng.random(alleles.shape) < missing] = -1
    alleles[:, 0] = 0, 1
    return np.sort(rng.choice(5000, sites, replace=False)) + 1, alleles


def run(folder, positions, alleles, sizes, order=None, chromosomes="1", **options):
    order = np.arange(sum(sizes)) if order is None else order
    records = [r for c in chromosomes for r in genotype_records(positions, alleles[:, order], c)]
    (folder / "x.vcf").write_text(vcf_text([f"s{i}" for i in order], records))
    table = {"id": [f"s{i}" for i in range(sum(sizes))], "pop": np.repeat(range(len(sizes)), sizes)}
    options = {"rate": 1e-8, "bins": EDGES, "screen": False} | options
    return ld.stats(folder / "x.vcf", samples=pd.DataFrame(table), **options)


def totals(stats):
    parts = (stats.pairs, stats.sums, stats.heterozygosity)
    return np.concatenate([x.sum(axis=0).ravel() for x in parts])


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([([7], False), ([6, 5], False), ([3, 3, 3], True)]))
def test_sums_match_the_literal_average(tmp_path_factory, seed, design):
    sizes, phased = design
    positions, alleles = random_sites(seed, 6, sizes, missing=0.05)
    found = run(tmp_path_factory.getbasetemp(), positions, alleles, sizes, phased=phased)
    populations = np.split(alleles, np.cumsum(sizes)[:-1], axis=1)
    pairs, sums = slow.sums(positions, populations, np.round(np.multiply(EDGES, 1e8)), phased)
    wanted = np.concatenate([pairs, sums.ravel(), slow.heterozygosity(populations)])
    assert totals(found) == pytest.approx(wanted, abs=1e-12)


@given(st.integers(0, 10**6), st.sampled_from([[9], [70, 8], [8, 8, 130]]), st.booleans())
def test_sums_ignore_mirroring_allele_flips_and_sample_order(tmp_path_factory, seed, sizes, phased):
    folder, rng = tmp_path_factory.getbasetemp(), np.random.default_rng(seed)
    positions, alleles = random_sites(seed, 60, sizes)
    flipped = np.where((alleles >= 0) & (rng.random((60, 1, 1)) < 0.5), 1 - alleles, alleles)
    order = rng.permutation(sum(sizes))
    changed = run(folder, 6000 - positions[::-1], flipped[::-1], sizes, order, phased=phased)
    same = run(folder, positions, alleles, sizes, phased=phased)
    assert totals(changed) == pytest.approx(totals(same), abs=1e-10)


def test_batches_and_blocks_lose_no_pair(tmp_path, monkeypatch):
    positions, alleles = random_sites(1, 400, [8], missing=0)
    options = {"rate": 1e-5, "bins": [0, 1e-3, 2e-3]}
    whole = run(tmp_path, positions, alleles, [8], **options)
    monkeypatch.setattr("coalscope.genotypes.sites.BATCH_CALLS", 1)
    assert totals(run(tmp_path, positions, alleles, [8], **options)) == pytest.approx(totals(whole))
    gaps = positions[None] - positions[:, None]
    assert whole.pairs.sum() == ((gaps > 0) & (gaps < 200)).sum()
    assert len(whole.blocks) == 7


@pytest.mark.parametrize("calls", [1, 1 << 18])
def test_small_scaffolds_give_together_what_each_gives_alone(tmp_path, monkeypatch, calls):
    monkeypatch.setattr("coalscope.genotypes.sites.BATCH_CALLS", calls)
    scaffolds = {
        f"s{i}": random_sites(i, sites, [5, 6]) for i, sites in enumerate([9, 70, 2, 30] * 2)
    }
    lines = [x for name, sites in scaffolds.items() for x in genotype_records(*sites, name)]
    (tmp_path / "all.vcf").write_text(vcf_text(names := [f"s{i}" for i in range(11)], lines))
    options = {"rate": 1e-6, "bins": [0, 1e-4, 1e-3]}
    table = pd.DataFrame({"id": names, "pop": [0] * 5 + [1] * 6})
    found = ld.stats(tmp_path / "all.vcf", samples=table, **options)
    each = [
        ld.stats(tmp_path / "all.vcf", samples=table, region=x, **options)
        for x in scaffolds
        if x not in ("s2", "s6")
    ]
    rows = [found.blocks.index(block) for x in each for block in x.blocks]
    assert len(rows) > len(each)
    for name in ("sites", "bases", "pairs", "sums", "spacing", "spectrum", "between_people"):
        alone = np.concatenate([getattr(x, name) for x in each])
        assert getattr(found, name)[rows] == pytest.approx(alone, abs=1e-10)


def test_eight_populations_match_the_same_taken_four_at_a_time(tmp_path):
    sites = random_sites(1, 40, [4] * 8, missing=0)
    sites[1][:, ::4] = 0, 1  # so that every site varies in any four
    whole = run(tmp_path, *sites, [4] * 8).summary()["sums"]
    for chosen in ("0123", "4567", "0257", "1346"):
        few = run(tmp_path, *sites, [4] * 8, populations=list(chosen)).summary()["sums"]
        for name, sums in few.items():
            renamed = re.sub(r"_(\d)", lambda x, chosen=chosen: f"_{chosen[int(x[1])]}", name)
            assert whole[renamed] == pytest.approx(sums, abs=1e-11)


def test_no_pair_spans_two_chromosomes_with_equal_positions(tmp_path):
    data = *random_sites(2, 40, [8]), [8]
    assert totals(run(tmp_path, *data, chromosomes="12")) == pytest.approx(
        2 * totals(run(tmp_path, *data))
    )


def test_sites_beyond_the_map_are_counted_and_a_flat_stretch_is_at_distance_zero(tmp_path, write):
    genetic = write("x.map", "pos cM\n100 1\n200 1\n300 1.002\n")
    alleles = random_sites(3, 6, [8], missing=0)[1]
    found = run(tmp_path, [1, 2, 100, 150, 300, 301], alleles, [8], rate=None, map=genetic)
    assert found.dropped == {"beyond the map": 3}
    assert found.pairs.sum(axis=0).tolist() == [1, 0, 2]


def test_flat_ends_and_long_flat_stretches_count_as_unmapped(tmp_path, write):
    points = [(1, 0), (2000, 0), (5000, 0), (6000, 1), (56_000, 1), (57_000, 2), (200_000, 2)]
    points += [(201_000, 3), (203_000, 3)]
    genetic = write("x.map", "pos cM\n" + "".join(f"{bp} {cm / 1000}\n" for bp, cm in points))
    kept, flat = [5500, 30_000, 200_500], [1, 3000, 100_000, 203_000]
    alleles = random_sites(3, 7, [8], missing=0)[1]
    found = run(tmp_path, sorted(kept + flat), alleles, [8], rate=None, map=genetic)
    assert (found.dropped, found.sites.sum()) == ({"where the map is flat": 4}, 3)


def test_one_chromosomes_map_is_not_used_for_another(tmp_path, write):
    genetic = write("x.map", "pos cM\n0 0\n200 0.001\n5000 0.002\n")
    with pytest.raises(InputError, match="names no chromosome"):
        run(tmp_path, *random_sites(2, 40, [8]), [8], chromosomes="12", rate=None, map=genetic)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        ("0/1", {"phased": True}, "1:9 is unphased"),
        ("1", {}, "1:9 is haploid"),
        ("0|1", {"region": "2"}, "no records in the region"),
        ("0|1", {"populations": ["B"]}, "no population B"),
        ("0|1", {"rate": 1.2}, "per base"),
        ("0|1", {"bins": [0, 1000]}, "not in bases"),
    ],
)
def test_calls_and_options_that_do_not_fit_are_refused(write, call, options, message):
    records = ["1 5 A C . 0|1 0/0 1|1 0|0", f"1 9 A C . {call} 0|0 1|0 0|0"]
    path, table = write("x.vcf", vcf_text("abcd", records)), write("pops", "a A\nb A\nc A\nd A\n")
    with pytest.raises(InputError, match=message):
        ld.stats(path, samples=table, **{"rate": 1e-8} | options)


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_the_spectrum_matches_every_way_to_draw_it(tmp_path_factory, seed):
    positions, alleles = random_sites(seed, 20, [7, 5], missing=0.05)
    found = run(tmp_path_factory.getbasetemp(), positions, alleles, [7, 5]).spectrum.sum(axis=0)
    wanted = sum(np.outer(slow.projected(x[:7], 5), slow.projected(x[7:], 4)) for x in alleles)
    assert found == pytest.approx(wanted)


def test_a_call_missing_at_one_site_leaves_that_person_out_of_the_pair(tmp_path):
    positions, alleles = np.array([1, 2]), random_sites(4, 2, [8], missing=0)[1]
    without = run(tmp_path, positions, alleles[:, :7], [7]).sums
    alleles[1, 7] = -1
    assert run(tmp_path, positions, alleles, [8]).sums == pytest.approx(without)


def test_beds_are_zero_based_and_apply_to_their_own_chromosome(tmp_path, write):
    positions, alleles = np.arange(1, 11), random_sites(5, 10, [8], missing=0)[1]
    keep = write("keep.bed", "track name=x\nchr2\t2\t6\tgene\t0\n2\t4\t9\n")
    mask = write("mask.bed", "2\t4\t5\n1\t0\t10\n")
    found = run(tmp_path, positions, alleles, [8], chromosomes="12", keep=keep, mask=mask)
    inside = np.isin(positions, [3, 4, 6, 7, 8, 9])
    assert totals(found) == pytest.approx(
        totals(run(tmp_path, positions[inside], alleles[inside], [8]))
    )
    assert found.dropped == {"outside --keep": 13, "masked": 1}


def files(write, parts, people=8):
    names = [f"s{i}" for i in range(people)]
    paths = [write(f"{i}.vcf", vcf_text(names, genotype_records(*x))) for i, x in enumerate(parts)]
    return {
        "genotypes": paths,
        "samples": pd.DataFrame({"id": names, "pop": "A"}),
        "rate": 1e-8,
        "bins": EDGES,
        "screen": False,
    }


def test_files_that_continue_a_chromosome_lose_no_pair(write, tmp_path):
    positions, alleles = random_sites(6, 60, [8])
    parts = files(write, [(positions[:25], alleles[:25]), (positions[25:], alleles[25:])])
    assert totals(ld.stats(**parts)) == pytest.approx(
        totals(run(tmp_path, positions, alleles, [8]))
    )


def test_replicates_of_one_name_are_unlinked_but_the_same_sites_twice_are_refused(write, tmp_path):
    first, second = (random_sites(seed, 60, [8]) for seed in (7, 8))
    wanted = totals(run(tmp_path, *first, [8])) + totals(run(tmp_path, *second, [8]))
    assert totals(ld.stats(**files(write, [first, second]))) == pytest.approx(wanted)
    with pytest.raises(InputError, match=r"has the same sites in .*0\.vcf"):
        ld.stats(**files(write, [first, second, (first[0][30:], first[1][30:])]))


@pytest.mark.parametrize("phased", [False, True])
def test_haploids_give_the_sums_of_their_haplotypes(write, tmp_path, phased):
    positions, alleles = random_sites(9, 40, [6])
    haploids = files(write, [(positions, alleles.reshape(40, 12, 1))], people=12)
    wanted = run(tmp_path, positions, alleles, [6], phased=True)
    assert totals(ld.stats(**haploids, phased=phased)) == pytest.approx(totals(wanted))


@pytest.mark.parametrize(("phased", "ploidy"), [(False, 2), (True, 2), (False, 1)])
def test_a_tree_sequence_gives_the_sums_of_its_vcf(tmp_path, phased, ploidy):
    history = msprime.Demography.island_model([5000, 5000], 1e-4)
    options = {"sequence_length": 1e5, "recombination_rate": 1e-8, "random_seed": 1}
    trees = msprime.sim_ancestry({0: 6, 1: 5}, demography=history, ploidy=ploidy, **options)
    trees = msprime.sim_mutations(trees, rate=1e-7, random_seed=1)
    trees.dump(tmp_path / "x.trees")
    (tmp_path / "x.vcf").write_text(trees.as_vcf())
    table = pd.DataFrame(
        {"id": [f"tsk_{i}" for i in range(11)], "pop": ["pop_0"] * 6 + ["pop_1"] * 5}
    )
    options = {"rate": 1e-8, "phased": phased, "region": "1:500-90000"}
    wanted = ld.stats(tmp_path / "x.vcf", samples=table, **options)
    for found in (
        ld.stats(trees, **options),
        ld.stats(tmp_path / "x.trees", samples=table, **options),
    ):
        assert found.samples == wanted.samples
        assert totals(found) == pytest.approx(totals(wanted))


def test_f_statistics_are_products_of_differences_in_frequency(tmp_path):
    positions, alleles = random_sites(10, 50, [4] * 4, missing=0)
    found = run(tmp_path, positions, alleles, [4] * 4).summary()["f_statistics"]
    a, b, c, d = alleles.reshape(50, 4, 8).mean(axis=2).T
    assert found["f4_0_1_2_3"] == pytest.approx((a - b) @ (c - d))
    assert found["f3_2_0_1"] == pytest.approx((c - a) @ (c - b) - c @ (1 - c) / 7)
    assert found["f2_0_1"] == pytest.approx((a - b) @ (a - b) - a @ (1 - a) / 7 - b @ (1 - b) / 7)


def test_spacing_is_the_product_of_heterozygosities_by_distance(tmp_path):
    positions, alleles = random_sites(11, 50, [8])
    found = run(tmp_path, positions, alleles, [8])
    h = np.array([slow.heterozygosity([site[None]])[0] for site in alleles])
    s, t = np.triu_indices(50, 1)
    r = 1e-8 * (positions[t] - positions[s])
    wanted = [np.histogram(r + 1e-14, found.fine_bins, weights=h[s] * h[t] * x)[0] for x in (1, r)]
    assert pytest.approx(np.array(wanted), abs=1e-12) == found.spacing.sum(axis=0)[0].T


def test_a_tree_sequences_ancient_samples_are_a_population_of_their_own():
    sets = [msprime.SampleSet(4), msprime.SampleSet(4, time=2000)]
    trees = msprime.sim_ancestry(sets, population_size=1e4, sequence_length=1e4, random_seed=1)
    found = ld.stats(msprime.sim_mutations(trees, rate=1e-7, random_seed=1), rate=1e-8)
    assert found.populations == ["pop_0", "pop_0_2000"]


@settings(max_examples=12)
@given(
    st.integers(0, 10**6),
    st.sampled_from([[5], [70, 4], [6, 330, 9], [4, 5, 4, 6, 4]]),
    st.booleans(),
)
def test_the_kernel_for_complete_calls_gives_the_sums_of_the_general_one(
    tmp_path_factory, seed, sizes, phased
):
    positions, alleles = random_sites(seed, 400, sizes, missing=0)
    data, found = (tmp_path_factory.getbasetemp(), positions, alleles, sizes), []
    for fewest in 0, np.inf:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("coalscope.ld.data.scanner._DENSE_SITE", fewest)
            patch.setattr("coalscope.ld.data.scanner._DENSE_BLOCK", fewest)
            found.append(totals(run(*data, phased=phased, bins=[1e-7, 1e-6, 4.5e-5])))
    assert found[0] == pytest.approx(found[1], abs=1e-9)
    assert found[0].tolist() != found[1].tolist()  # so two kernels did run


@pytest.mark.parametrize("extra", [0, 1])
def test_no_sum_overflows_in_the_largest_samples_with_complete_calls(tmp_path, extra):
    """Sites with one carrier have the largest sums. With the same one, D^2 is estimated as 0."""
    people, sites = _complete_pairs.MOST_UNITS + extra, 600
    copies = np.zeros((people, sites), np.int8)
    copies[0] = 1
    places = {"chromosome": ["1"] * sites, "bp_position": np.arange(sites) + 1}
    alleles = {"allele_1": ["A"] * sites, "allele_2": ["C"] * sites}
    bed_reader.to_bed(tmp_path / "x.bed", copies, places | alleles, num_threads=1)
    found = ld.stats(tmp_path / "x.bed", rate=1e-8, bins=[0, 1e-4], screen=False, jobs=1)
    assert found.pairs.sum() == sites * (sites - 1) // 2
    assert found.sums[..., 0].sum() == pytest.approx(0, abs=1e-9)


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_pooled_blocks_keep_every_sum_however_the_work_is_divided(tmp_path_factory, seed, parts):
    rng, names = np.random.default_rng(seed), [f"s{i}" for i in range(6)]
    paths = [tmp_path_factory.getbasetemp() / f"{i}.vcf" for i in range(2)]
    for path in paths:  # the second file's chromosomes are replicates of the first's
        each = [random_sites(rng.integers(10**6), n, [6]) for n in rng.choice([1, 3, 200], 25)]
        each = [(np.cumsum(rng.integers(1, 500, len(x))), x) for _, x in each]
        records = [x for i, sites in enumerate(each) for x in genotype_records(*sites, i + 1)]
        path.write_text(vcf_text(names, records))
    options = {"rate": 1e-6, "bins": [0, 1e-4, 5e-4], "screen": False}
    apart = ld.stats(paths, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coalscope.ld.data.block_sums.MOST_BLOCKS", 60)
        patch.setattr("coalscope.ld.data.block_sums.POOLS", 10)
        whole = ld.stats(paths, **options)
        merged = merge([ld.stats(paths, **options, part=(i + 1, parts)) for i in range(parts)])
    assert 10 <= len(whole.blocks) <= 60 < len(apart.blocks)
    assert merged.blocks == whole.blocks
    for x in whole, merged:
        assert x.decays().blocks == apart.blocks
        assert x.decays().sums == pytest.approx(apart.decays().sums, abs=1e-10)
    for name, x in whole.arrays().items():
        assert getattr(merged, name) == pytest.approx(x, abs=1e-10)
        assert getattr(apart, name).sum(axis=0) == pytest.approx(x.sum(axis=0), abs=1e-10)


def test_a_small_dense_file_is_cut_by_its_pairs_and_threads_change_nothing(tmp_path, monkeypatch):
    data, done, usual = (tmp_path, *random_sites(1, 1500, [8]), [8]), [], SumPairs.__call__
    whole = run(*data)
    monkeypatch.setattr("coalscope.ld.data.cost._PAIR_SECONDS", 1e-6)
    monkeypatch.setattr(SumPairs, "__call__", lambda *x: done.append(x[1]) or usual(*x))
    assert totals(run(*data, jobs=2)) == pytest.approx(totals(whole), abs=1e-9)
    assert len(done) >= 4


def test_a_plink_file_brings_its_own_map(tmp_path, write):
    positions, alleles = random_sites(12, 30, [8], missing=0)
    write("x.map", "".join(f"1 v{x} {1 + x / 1e6:.6f} {x}\n" for x in positions))
    rows = [" ".join("AC"[x] for x in row.ravel()) for row in alleles.swapaxes(0, 1)]
    path = write("x.ped", "".join(f"f s{i} 0 0 0 -9 {row}\n" for i, row in enumerate(rows)))
    found = ld.stats(path, bins=EDGES, screen=False)
    assert totals(found) == pytest.approx(totals(run(tmp_path, positions, alleles, [8])))


def test_a_task_frees_its_sums_without_the_garbage_collector():
    scanner = Scanner(Layout((4,), np.array(EDGES), phased=False), [])
    table = weakref.ref(scanner.tables.sums)
    gc.disable()
    try:
        del scanner
        assert table() is None
    finally:
        gc.enable()
