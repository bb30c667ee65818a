import gzip
import logging
import re

import msprime
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import hypergeom

from coalscope import InputError, ld
from coalscope.core import parts
from coalscope.genome import projection
from coalscope.genome.spectrum import fold
from coalscope.genome.spectrum_files import read_joint_spectrum, read_spectrum
from coalscope.genotypes import sites
from coalscope.sfs import Stats, export, fit, stats
from coalscope.sfs.data import site_counts
from coalscope.sfs.fitting import Data
from tests.helpers import genotype_records, vcf_text
from tests.reference import spectra as slow


def names(count):
    return [f"s{i}" for i in range(count)]


def table(*sizes):
    populations = np.repeat(list("ABC")[: len(sizes)], sizes)
    return pd.DataFrame({"id": names(sum(sizes)), "population": populations})


def text(alleles, *, ancestral=None, chromosomes=None):
    """A VCF of alleles[site, sample, copy], with sites 10 bases apart."""
    records = genotype_records(range(10, 10**9, 10), alleles, separator="/")
    if chromosomes is not None:
        records = [f"{name}{record[1:]}" for name, record in zip(chromosomes, records)]
    head, *rows = vcf_text(names(alleles.shape[1]), records).split("\t.\tGT\t")
    tags = ["."] * len(rows) if ancestral is None else np.broadcast_to(ancestral, len(rows))
    return head + "".join(f"\tAA={tag}\tGT\t{row}" for tag, row in zip(tags, rows))


def neutral(people, count, seed=1):
    """Unlinked sites with the spectrum 1/i."""
    rng, n = np.random.default_rng(seed), 2 * people
    copies = rng.choice(np.arange(1, n), count, p=(p := 1 / np.arange(1, n)) / p.sum())
    return rng.permuted(np.arange(n) < copies[:, None], axis=1).reshape(count, people, 2) * 1


def with_gaps(alleles, share, seed=2):
    return np.where(
        np.random.default_rng(seed).random((*alleles.shape[:2], 1)) < share, -1, alleles
    )


def counted(alleles):
    flat = alleles.reshape(len(alleles), -1)
    return np.bincount(flat.sum(axis=1), minlength=flat.shape[1] + 1)[1:-1]


@pytest.fixture(scope="module")
def trees():
    model = msprime.Demography.island_model([1000, 1000], 1e-3)
    options = {"demography": model, "sequence_length": 2e5, "recombination_rate": 1e-8}
    ancestry = msprime.sim_ancestry({0: 5, 1: 4}, **options, random_seed=1)
    return msprime.sim_mutations(ancestry, 5e-8, random_seed=1, discrete_genome=False)


def test_a_tree_sequence_gives_tskits_spectra(trees):
    found, sets = stats(trees, joint=True), [trees.samples(0), trees.samples(1)]
    theirs = trees.allele_frequency_spectrum(sets, span_normalise=False, polarised=True)
    assert found.joint().data.tolist() == theirs.tolist()
    assert found.spectrum("pop_0").counts.tolist() == theirs.sum(axis=1)[1:-1].tolist()
    minor = trees.allele_frequency_spectrum(sets[1:], span_normalise=False)
    assert found.spectrum("pop_1", folded=True).counts.tolist() == minor[1:5].tolist()
    assert stats([trees, trees.keep_intervals([[0, 1e5]])]).spectrum("pop_0").by_locus.shape == (
        2,
        9,
    )


calls = arrays(int, (12, 5, 2), elements=st.sampled_from([0, 0, 0, 1, 1, -1]), fill=st.nothing())


@given(calls, st.integers(2, 4), st.integers(2, 3))
def test_projection_is_the_average_over_all_subsamples(tmp_path_factory, alleles, first, second):
    alleles[0] = [0, 1]
    ancestral = np.arange(12) % 2
    path = tmp_path_factory.getbasetemp() / "projected.vcf"
    path.write_text(text(alleles, ancestral=np.array(["A", "c|||"])[ancestral]))
    options = {"sample_size": [first, second], "joint": True, "calls": "outbred"}
    found = stats(path, samples=table(3, 2), **options)
    rows = np.where(alleles < 0, -1, alleles ^ ancestral[:, None, None]).reshape(12, 10).tolist()
    wanted = slow.joint([(row[:6], row[6:]) for row in rows], [first, second])
    np.testing.assert_allclose(found.joint().data.ravel()[1:-1], wanted.ravel()[1:-1], atol=1e-12)
    alone = slow.joint([(row[:6],) for row in rows], [first])[1:-1]
    np.testing.assert_allclose(found.spectrum("A").counts, alone, atol=1e-12)
    np.testing.assert_allclose(found.spectrum("A", folded=True).counts, fold(alone), atol=1e-12)


@pytest.mark.parametrize(("n", "d", "m"), [(20_000, 9000, 10_000), (10**6, 1, 50), (9, 8, 9)])
def test_projection_stays_exact_in_large_samples(n, d, m):
    found = projection.chances(n, d, m)
    np.testing.assert_allclose(found[0], hypergeom.pmf(range(m + 1), n, d, m), 1e-9, 1e-16)


def test_ref_is_not_taken_as_ancestral(cli, write, tmp_path):
    alleles = neutral(3, 200)
    cli.run("sfs", "stats", write("x.vcf", text(1 - alleles)), "-o", tmp_path / "x.npz")
    shown = cli.json("show", tmp_path / "x.npz")
    wanted = {"sample_size": 6, "folded": True, "counts": fold(counted(alleles)).tolist()}
    assert shown.items() >= wanted.items()
    with pytest.raises(InputError, match="no site has an ancestral allele"):
        Stats.load(tmp_path / "x.npz").spectrum(folded=False)


@pytest.mark.parametrize(("known", "folded"), [(150, False), (40, True)])
def test_a_spectrum_is_unfolded_where_most_sites_have_an_ancestral_allele(write, known, folded):
    alleles, tags = neutral(4, 200), ["A"] * known + ["N", "G"] * ((200 - known) // 2)
    found = stats(write("x.vcf", text(alleles, ancestral=tags)))
    assert found.spectrum().folded == folded
    assert found.spectrum(folded=False).counts.tolist() == counted(alleles[:known]).tolist()
    assert found.spectrum(folded=True).counts.tolist() == fold(counted(alleles)).tolist()


@pytest.mark.parametrize("options", [{"outgroup": "s4"}, {"outgroup": "B", "samples": table(4, 1)}])
def test_an_outgroup_polarises_and_is_not_counted(write, options):
    alleles = np.pad(neutral(4, 200), [(0, 0), (0, 1), (0, 0)])
    swapped = alleles ^ (np.arange(200) % 2)[:, None, None]
    found = stats(write("x.vcf", text(swapped, ancestral="A")), **options).spectrum()
    assert found.counts.tolist() == counted(alleles[:, :4]).tolist()


def test_the_default_sample_size_keeps_most_sites_and_is_printed(write, caplog):
    path = write("x.vcf", text(with_gaps(neutral(12, 3000), 0.15), ancestral="A"))
    with caplog.at_level(logging.INFO):
        found = stats(path)
    kept = {n: found.spectrum(sample_size=n).sites for n in range(2, 25)}
    assert kept[found.sample_size()] > 0.995 * max(kept.values())
    assert f"to {found.sample_size()} of 24 genomes" in caplog.text
    counts = found.spectrum().counts
    np.testing.assert_allclose(counts * np.arange(1, len(counts) + 1), counts[0], rtol=0.2)


def test_haploid_calls_and_inbred_lines_give_the_spectrum_of_their_genomes(write):
    genomes = neutral(5, 300).reshape(300, 10, 1)
    for alleles, calls in ((genomes, "haploid"), (genomes.repeat(2, axis=2), "inbred")):
        found = stats(write("x.vcf", text(alleles, ancestral="A")), pair_distance=10)
        assert found.calls() == calls
        assert found.spectrum().counts.tolist() == counted(genomes).tolist()
        assert found.two_site().shape == (9, 9)
        assert found.two_site().sum() == 299
    with pytest.raises(InputError, match="are inbred and count as one genome each"):
        stats(write("x.vcf", text(alleles)), sample_size=20)


def test_partial_selfing_does_not_bend_the_spectrum(write):
    alleles = neutral(20, 6000)
    selfed = np.random.default_rng(3).random((20, 20, 1)).repeat(300, axis=0) < 0.4
    alleles = np.sort(np.where(selfed, alleles[..., :1], alleles), axis=2)  # as callers write 0/1
    found = stats(write("x.vcf", text(alleles, ancestral="A", chromosomes=np.arange(6000) // 300)))
    assert (found.calls(), found.sample_size()) == ("inbred", 20)
    wanted = 6000 / np.sum(1 / np.arange(1, 40)) / np.arange(1, 4)
    np.testing.assert_allclose(found.spectrum().counts[:3], wanted, rtol=0.1)


def test_one_genealogy_and_a_mixture_are_not_taken_for_inbreeding(trees):
    for seed in range(1, 41):
        locus = msprime.sim_ancestry(8, random_seed=seed)
        found = stats(msprime.sim_mutations(locus, 8, random_seed=seed, discrete_genome=False))
        assert (found.calls(), found.filter) == ("outbred", None)
    everyone = pd.DataFrame({"id": [f"tsk_{i}" for i in range(9)], "population": "both"})
    assert stats(trees, samples=everyone).calls() == "outbred"


def test_classes_that_a_filter_spoiled_are_masked_although_a_subset_hides_it(write):
    alleles = neutral(60, 8000)
    whole = stats(write("all.vcf", text(alleles, ancestral="A")), samples=table(15))
    common = alleles[np.abs(alleles.sum(axis=(1, 2)) - 60) <= 54]
    path = write("common.vcf", text(common, ancestral="A"))
    found, wanted = stats(path, samples=table(15)).spectrum(), whole.spectrum()
    assert not wanted.masked.any()
    assert np.flatnonzero(found.masked).tolist() == [
        *range(4),
        *range(25, 29),
    ]
    np.testing.assert_allclose(found.counts[~found.masked], wanted.counts[~found.masked], 0.02)
    assert np.flatnonzero(stats(path, folded=True).spectrum().masked).tolist() == [*range(5)]


@pytest.mark.parametrize(("people", "missing"), [(40, 0.3), (28, 0.1)])
def test_a_filter_is_found_where_missing_calls_let_some_singletons_pass(write, people, missing):
    alleles = with_gaps(neutral(people, 4000), missing)
    frequency = (alleles == 1).sum(axis=(1, 2)) / (alleles >= 0).sum(axis=(1, 2))
    common = alleles[np.minimum(frequency, 1 - frequency) >= 0.02]
    assert stats(write("all.vcf", text(alleles))).filter is None
    found = stats(write("common.vcf", text(common)))
    assert found.spectrum().masked[0] and not found.spectrum().masked[3:].any()
    assert re.search(rf"all +{people} +outbred", str(found))


@pytest.mark.parametrize("fewest", [1, 10])
def test_a_filter_before_the_file_was_subset_shows_in_the_cohorts_tags(write, fewest):
    alleles = neutral(500, 3000)
    copies = alleles.sum(axis=(1, 2))
    kept = (np.minimum(copies, 1000 - copies) >= fewest) & alleles[:, :10].any(axis=(1, 2))
    tags = "".join(f'##INFO=<ID={x},Number=1,Type=Integer,Description="">\n' for x in ("AC", "AN"))
    counted = [f"A;AC={count};AN=1000" for count in copies[kept]]
    content = text(alleles[kept, :10], ancestral=counted).replace("#CHROM", tags + "#CHROM")
    assert stats(write("untagged.vcf", text(alleles[kept, :10]))).filter is None
    found = stats(path := write("x.vcf", content))
    assert 0.01 <= found.filter.frequency < 0.012 if fewest > 1 else found.filter is None
    assert found.spectrum().masked[:4].tolist() == [fewest > 1] * 2 + [False] * 2
    two_locus = ld.stats(path, samples=table(10), rate=1e-8, bins=[0, 1e-6])
    assert two_locus.frequency_filtered == (fewest > 1)


def test_a_filter_is_found_in_a_large_cohort_with_few_sites(write):
    alleles = neutral(300, 1500)
    common = alleles[np.abs(alleles.sum(axis=(1, 2)) - 300) <= 270]
    assert stats(write("all.vcf", text(alleles)), samples=table(10)).filter is None
    found = stats(write("common.vcf", text(common)), samples=table(10))
    assert np.flatnonzero(found.spectrum().masked).tolist() == [0, 1, 2, 3]


def test_pairs_match_a_plain_count_wherever_batches_end(write, monkeypatch):
    monkeypatch.setattr(sites, "BATCH_CALLS", 1)
    alleles, chromosomes = neutral(3, 300), [1] * 200 + [2] * 5 + [3] * 95
    path = write("x.vcf", text(alleles, ancestral="A", chromosomes=chromosomes))
    positions = 10 * np.arange(300) + 10**6 * np.array(chromosomes)
    wanted = slow.two_site(positions, alleles.reshape(300, 6), 30, 6)
    found = stats(path, pair_distance=30)
    assert found.two_site().tolist() == wanted.tolist()
    assert found.two_site(folded=True).tolist() == fold(fold(wanted).T).tolist()


def test_missing_calls_do_not_loosen_the_linkage_of_pairs(write):
    alleles = with_gaps(neutral(5, 40).repeat(25, axis=0), 0.15)
    found = stats(write("x.vcf", text(alleles, ancestral="A")), sample_size=6, pair_distance=20)
    wanted = 0
    rows = alleles.reshape(1000, 10).tolist()
    for gap in (1, 2):
        for left, right in zip(rows, rows[gap:]):
            wanted += slow.two_site([0, 1], [left, right], 1, 6)
    assert np.trace(found.two_site()) > 0.93 * found.two_site().sum()
    assert found.two_site().sum() == pytest.approx(wanted.sum(), rel=0.05)


def fasta(sequences, width=None, titles=None):
    lines = []
    for title, sequence in zip(titles or names(len(sequences)), sequences):
        step = width or len(sequence)
        lines += [f">{title}", *(sequence[i : i + step] for i in range(0, len(sequence), step))]
    return "\n".join(lines) + "\n"


def letters(alleles):
    return ["".join("ARG"[x] for x in row) for row in (2 * alleles.mean(axis=2)).astype(int).T]


def test_an_alignment_reads_alike_however_it_is_written(write):
    genomes = neutral(4, 90).reshape(90, 8, 1)
    rows = [f"TT-{row}N" for row in letters(genomes)]
    described = [f"{name} Gadus morhua" for name in names(8)]
    forms = {
        "a.fa": fasta(rows),
        "b.FASTA": fasta([row.lower().replace("a", "u") for row in rows], 7, described),
        "c.fas": "\ufeff" + fasta(rows, 60).replace("\n", "\r\n").replace(">", "\r\n>"),
        "d.fa.gz": gzip.compress(fasta(rows, titles=[f"cod {i}" for i in range(8)]).encode()),
    }
    found = stats([write(name, content) for name, content in forms.items()])
    assert (found.loci, found.calls()) == (["a", "b", "c", "d"], "haploid")
    assert found.spectrum().by_locus.tolist() == [fold(counted(genomes)).tolist()] * 4


def test_iupac_codes_are_heterozygotes_if_common_and_else_unknown(write):
    alleles = neutral(6, 200)
    path = write("x.fa", fasta([*letters(alleles), "A" * 200]))
    assert stats(path, outgroup="s6").spectrum().counts.tolist() == counted(alleles).tolist()
    genomes = alleles.reshape(200, 12, 1)
    rows = [row + "RAAA"[min(i, 1)] for i, row in enumerate(letters(genomes))]
    found = stats(write("y.fa", fasta(rows))).spectrum()
    assert found.counts.tolist() == fold(counted(genomes)).tolist()


def test_gaps_and_absent_sequences_are_missing_calls(write):
    loci = [write("a.fa", fasta(["AC", "AC", "G-", "AT"])), write("b.fa", fasta(["A", "C", "C"]))]
    found = stats(loci, samples=table(4), sample_size=3).spectrum()
    assert found.by_locus.tolist() == [[1.75], [1]]
    with pytest.raises(InputError, match="no sequence is named s4"):
        stats(loci, samples=table(5))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">a\nACGT\n>b\nACG\n", "line 3: sequence b has 3 columns"),
        (">a\nACGT\n>a\nACGA\n", "line 3: sequence a is also on line 1"),
        (">a\nMKLV\n>b\nMKLE\n", "line 1: sequence a holds 'L'"),
        (">a\nACGT\n>b\n..A.\n", "gap or the first sequence's base"),
        (">a\nACGT\n>b\n", "sequence b is empty"),
        ("CLUSTAL W\n\na ACGT\n", "line 1: not a FASTA file"),
        ("\n", "no sequences"),
        (">a\nACGT\n>b\nACGT\n", "no variable sites"),
    ],
)
def test_a_bad_alignment_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        stats(write("x.fasta", content))


def test_region_keep_and_mask_choose_sites(write):
    alleles = neutral(3, 100)
    beds = {"keep": write("k.bed", "chr1\t99\t800\n"), "mask": write("m.bed", "1\t499\t600\n")}
    found = stats(write("x.vcf", text(alleles, ancestral="A")), region="chr1:200-900", **beds)
    assert found.spectrum().counts.tolist() == counted(alleles[np.r_[19:49, 60:80]]).tolist()


@pytest.mark.parametrize("per_locus", [400, 2])
def test_parts_and_separate_runs_merge_to_one_run(write, per_locus):
    alleles, loci = with_gaps(neutral(7, 1200), 0.1), np.arange(1200) // per_locus
    thirds = [slice(i, i + 400) for i in (0, 400, 800)]
    paths = [write(f"{x.start}.vcf", text(alleles[x], chromosomes=loci[x])) for x in thirds]
    options = {"samples": table(4, 3), "sample_size": 4, "joint": True, "pair_distance": 50}
    whole = stats(paths, **options)
    shares = [stats(paths, **options, part=f"{i}/4") for i in (3, 1, 4, 2)]
    with pytest.raises(InputError, match="only part 3 of 4"):
        shares[0].spectrum("A")
    for many in (shares, [stats(path, **options) for path in paths[::-1]]):
        merged = parts.merge([("", x) for x in many])
        np.testing.assert_allclose(merged.spectrum("A").by_locus, whole.spectrum("A").by_locus)
        np.testing.assert_allclose(merged.joint().data, whole.joint().data)
        assert merged.two_site("B").tolist() == whole.two_site("B").tolist()
    assert len(whole.spectrum("A").by_locus) <= site_counts.MOST_LOCI
    assert len(whole.loci) == 1200 // per_locus


def test_a_chromosome_may_continue_in_another_file_but_not_overlap(write):
    path = write("x.vcf", text(neutral(3, 90)))
    head, rows = path.read_text().splitlines(True)[:3], path.read_text().splitlines(True)[3:]
    halves = [write(f"{i}.vcf", "".join(head + rows[i : i + 45])) for i in (45, 0)]
    assert stats(halves).spectrum().by_locus.tolist() == stats(path).spectrum().by_locus.tolist()
    with pytest.raises(InputError, match=r"x\.vcf and .*45\.vcf overlap on 1"):
        stats([halves[0], path])
    first, middle, last = (stats(path, region=f"1:{i}-{i + 299}") for i in (1, 301, 601))
    merged = parts.merge([("", parts.merge([("", first), ("", last)])), ("", middle)])
    assert merged.summary()["counts"] == stats(path).summary()["counts"]


@pytest.mark.parametrize("ancestral", ["A", None])
def test_dadis_layout_is_read_by_moments(cli, write, tmp_path, ancestral):
    moments = pytest.importorskip("moments")
    alleles = neutral(5, 400)
    path, sheet = write("x.vcf", text(alleles, ancestral=ancestral)), tmp_path / "samples.csv"
    table(3, 2).to_csv(sheet, index=False)
    counts = np.zeros((7, 5))
    np.add.at(counts, (alleles[:, :3].sum(axis=(1, 2)), alleles[:, 3:].sum(axis=(1, 2))), 1)
    wanted = moments.Spectrum(counts) if ancestral else moments.Spectrum(counts).fold()
    for _ in range(2):
        cli.run("sfs", "stats", path, "--samples", sheet, "-o", tmp_path / "x.fs")
    found = moments.Spectrum.from_file(str(tmp_path / "x.fs"))
    assert (found.tolist(), found.folded, found.pop_ids) == (
        wanted.tolist(),
        not ancestral,
        ["A", "B"],
    )
    assert read_joint_spectrum(tmp_path / "x.fs")[0].sum() == 400
    cli.run("sfs", "stats", path, "--samples", sheet, "-o", tmp_path / "x.npz")
    cli.run("sfs", "export", tmp_path / "x.npz", "--population", "B", "-o", tmp_path / "b.fs")
    alone = moments.Spectrum.from_file(str(tmp_path / "b.fs"))
    assert alone.tolist() == wanted.marginalize([0]).tolist()
    assert read_spectrum(tmp_path / "b.fs").counts.tolist() == alone.compressed().tolist()


def test_saved_stats_are_whole_and_make_a_frame(write, tmp_path):
    path = write("x.vcf", text(with_gaps(neutral(9, 300), 0.2)))
    found = stats(path, samples=table(5, 4), joint=True, pair_distance=20)
    found.save(tmp_path / "x.npz")
    assert Stats.load(tmp_path / "x.npz").summary() == found.summary()
    assert found.joint().shape == (found.sample_size("A") + 1, found.sample_size("B") + 1)
    assert found.sample_size("A") < 10
    frame = found.to_frame()
    assert frame[frame.population == "B"].sites.tolist() == found.spectrum("B").counts.tolist()
    with pytest.raises(InputError, match="one of A, B"):
        found.spectrum()


@pytest.mark.parametrize("name", ["ag1000", "kg_chr20"])
def test_real_data_match_a_plain_reading_of_the_text(outside, name):
    path, sheet = outside / name / f"{name}.vcf.gz", outside / name / f"{name}.pops.txt"
    checked = stats(path, samples=sheet)
    assert {checked.calls(x) for x in checked.populations} == {"outbred"}
    found = stats(path, samples=sheet, screen=False, calls="outbred")
    population = found.populations[0]
    n, usable = found.sample_size(population), {}
    with gzip.open(path, "rt") as file:
        rows = [line.split() for line in file if not line.startswith("##")]
    own = [rows[0].index(x) for x in found.samples[population]]
    everyone = [rows[0].index(x) for members in found.samples.values() for x in members]
    for row in rows[1:]:
        calls = {i: row[i].split(":")[0].replace("|", "/").split("/") for i in everyone}
        seen = sorted({x for call in calls.values() for x in call} - {"."})
        bases = [[row[3], *row[4].split(",")][int(x)] for x in seen]
        if row[6] in ("PASS", ".") and len(seen) == 2 and set(bases) <= set("ACGT"):
            mine = [x for i in own for x in calls[i] if x != "."]
            usable.setdefault((row[0], row[1]), []).append((len(mine), mine.count(seen[0])))
    called, copies = np.transpose([x[0] for x in usable.values() if len(x) == 1 and x[0][0] >= n])
    kinds, times = np.unique([called, copies], axis=1, return_counts=True)
    wanted = hypergeom.pmf(np.arange(1, n)[:, None], *kinds, n) @ times
    np.testing.assert_allclose(found.spectrum(population).counts, fold(wanted), 1e-9)


@pytest.mark.parametrize("options", [{}, {"sample_size": 18}, {"folded": True}])
def test_theta_allows_for_the_sites_that_were_left_out(write, options):
    alleles, rng = neutral(10, 20_000), np.random.default_rng(3)
    missing = rng.random((20_000, 10, 1)) < rng.choice([0.05, 0.6], (20_000, 1, 1))
    ancestral = rng.choice(["A", "."], 20_000, p=[0.6, 0.4])
    found = stats(write("x.vcf", text(np.where(missing, -1, alleles), ancestral=ancestral)))
    fitted = fit(found, model="kingman", intervals="none", **options)
    theta = 20_000 / (1 / np.arange(1, 20)).sum()
    assert fitted.callable_share < 0.95 and fitted.derived["theta"].estimate == pytest.approx(
        theta, 0.03
    )


@pytest.mark.parametrize("calls", ["outbred", "inbred"])
def test_theta_allows_for_the_loci_that_a_population_lacks(write, tmp_path, calls):
    alleles, rng = neutral(12, 12_000), np.random.default_rng(3)
    lacks = rng.choice(4, (12_000, 1), p=[0.3, 0.1, 0.1, 0.5]) == np.arange(12) // 4
    path = write("x.vcf", text(with_gaps(np.where(lacks[:, :, None], -1, alleles), 0.05)))
    found = stats(path, samples=table(4, 4, 4), joint=True, calls=calls, screen=False)
    theta = 12_000 / (1 / np.arange(1, 24)).sum()
    fitted = fit(found, population="A", model="kingman", intervals="none")
    assert fitted.derived["theta"].estimate == pytest.approx(theta, 0.04)
    made = export(found, output=tmp_path / "out", format="fastsimcoal", callable_length=1e6)
    joint = read_joint_spectrum(made.observed)[0].ravel()
    watterson = joint[1:].sum() / (1 / np.arange(1, sum(found.tables.sizes))).sum()
    assert watterson / joint.sum() == pytest.approx(theta / 1e6, 0.04)


@pytest.mark.parametrize("each", [1, 2])
def test_one_snp_of_each_locus_is_noticed(write, each):
    tags = [f"tag{i // each}" for i in range(600)]
    found = stats(write("x.vcf", text(neutral(6, 600), chromosomes=tags)))
    clock = {"mutation_rate": 1e-8, "callable_length": 1e5}
    warnings = fit(found, model="kingman", intervals="none", **clock).warnings
    assert sum("one SNP" in x for x in warnings) == (2 if each == 1 else 0)


def test_pooled_loci_are_as_noisy_as_they_were_apart(write):
    tags = np.repeat([f"tag{i}" for i in range(4000)], [1, 5] * 2000)
    data = Data(stats(write("x.vcf", text(neutral(3, len(tags)), chromosomes=tags))))
    assert data.design.loci == pytest.approx(len(tags) ** 2 / (2000 * 5 * 4), 0.15)
    assert data.design.unequal_loci == 4000 and "256 blocks" in data.describe()


@pytest.mark.parametrize("samples", [None, table(8, 8), table(8, 8).iloc[np.r_[7:-1:-1, 8:16]]])
def test_a_duplicate_is_left_out_whatever_the_order_of_the_table(write, samples):
    alleles, loci = neutral(16, 12_000), np.repeat(range(1, 41), 300)
    clean = stats(write("x.vcf", text(alleles, chromosomes=loci)), samples=samples)
    alleles[:, 14] = alleles[:, 9]
    found = stats(write("y.vcf", text(alleles, chromosomes=loci)), samples=samples)
    fitted = fit(found, model="kingman", population=found.populations[-1], intervals="none")
    assert set(found.samples_left_out) in ({"s9"}, {"s14"}) and not clean.samples_left_out
    assert fitted.sample_size == 2 * len(clean.samples[found.populations[-1]]) - 2
