import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coalscope import InputError, ld
from tests.helpers import DATA, genotype_records, vcf_text
from tests.reference import ld as slow

EDGES = [0, 1e-6, 1e-5, 4e-5]


def check_sums(cli, stem, tmp_path):
    for case in json.loads(stem.with_suffix(".sums.json").read_text()):
        options = ["--populations", ",".join(case["populations"])]
        options += ["--bins", ",".join(map(str, case["bins"])), *["--phased"] * case["phased"]]
        options += ["--region", case["region"]] if "region" in case else []
        files = [f"{stem}.vcf.gz", "--samples", f"{stem}.pops.txt", "--map", f"{stem}.map.txt"]
        cli.run("ld", "stats", *files, *options, "-o", tmp_path / "s.npz")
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
    options = {"rate": 1e-8, "bins": EDGES} | options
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
    monkeypatch.setattr("coalscope.io.sites.BATCH_CALLS", 1)
    assert totals(run(tmp_path, positions, alleles, [8], **options)) == pytest.approx(totals(whole))
    gaps = positions[None] - positions[:, None]
    assert whole.pairs.sum() == ((gaps > 0) & (gaps < 200)).sum()
    assert len(whole.blocks) == 7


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


def test_one_chromosomes_map_is_not_used_for_another(tmp_path, write):
    genetic = write("x.map", "pos cM\n0 0\n200 0.001\n5000 0.002\n")
    with pytest.raises(InputError, match="names no chromosome"):
        run(tmp_path, *random_sites(2, 40, [8]), [8], chromosomes="12", rate=None, map=genetic)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        ("0/1", {"phased": True}, "1:9 is unphased"),
        ("1", {}, "1:9 is haploid"),
        ("0|1", {"region": "2"}, "no usable pair"),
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
