"""What `ld stats` and `sfs stats` share: the quality check and the callable length."""

import msprime
import numpy as np
import pandas as pd
import pytest

import coalscope
from coalscope import InputError, ld, sfs
from coalscope.genotypes.formats.vcf import Vcf
from coalscope.ld.data.block_sums import BY_BLOCK
from tests.helpers import DATA, DEMO, RELEASED, genotype_records, vcf_text
from verification import sfs_calls

SIZE, MUTATION, LENGTH, PEOPLE = 5000, 2e-8, 400_000, 12
NAMES = [f"s{i}" for i in range(PEOPLE)]
METHODS = pytest.mark.parametrize("method", ["ld", "sfs"])


def stats(method, *arguments, **options):
    run = {"ld": lambda *x, **y: ld.stats(*x, **{"rate": 1e-8} | y), "sfs": sfs.stats}[method]
    return run(*arguments, **{"jobs": 1} | options)


def total(found):
    """Of `ld`, the near bins: `screen=False` gives no far ones."""
    return found.sums.sum(axis=0)[:10] if found.method == "ld" else found.spectrum().counts


def length(found, population=None):
    return found.callable_length if found.method == "ld" else found.callable_length(population)


@pytest.fixture(scope="module")
def genome():
    """Each chromosome's positions, and its alleles [site, person, copy]."""
    options = {"population_size": SIZE, "sequence_length": LENGTH, "recombination_rate": 1e-8}
    found = []
    for i, x in enumerate(
        msprime.sim_ancestry(PEOPLE, **options, num_replicates=80, random_seed=1)
    ):
        x = msprime.sim_mutations(x, MUTATION, model="binary", random_seed=i + 1)
        found.append((x.sites_position.astype(int) + 1, x.genotype_matrix().reshape(-1, PEOPLE, 2)))
    return found


def text(genome, first=1, names=NAMES):
    each = (genotype_records(*x, chromosome) for chromosome, x in enumerate(genome, first))
    return vcf_text(names, [record for records in each for record in records])


def with_duplicate(genome):
    return [(at, alleles[:, [*range(PEOPLE - 1), 0]]) for at, alleles in genome]


@METHODS
def test_a_sample_that_is_left_out_is_as_if_never_listed(cli, write, tmp_path, genome, method):
    path = write("x.vcf", text(with_duplicate(genome)))
    (found := stats(method, path)).save(tmp_path / "x.npz")
    [gone] = cli.json("show", tmp_path / "x.npz")["samples_left_out"]
    assert gone in ("s0", "s11") and gone in cli.run("show", tmp_path / "x.npz").stdout
    rest = stats(method, path, samples={"all": [x for x in NAMES if x != gone]}, screen=False)
    assert total(found) == pytest.approx(total(rest)) and found.dropped == rest.dropped
    assert stats(method, path, screen=False).samples == {"all": NAMES}


@METHODS
def test_runs_that_left_out_different_samples_merge_only_as_parts(write, genome, method):
    halves = text(with_duplicate(genome[:40])), text(genome[40:], 41)
    paths = [write(f"{i}.vcf", x) for i, x in enumerate(halves)]
    with pytest.raises(InputError, match=r"(?s)left out s(0|11) in some.*--part I/N"):
        coalscope.merge([stats(method, x) for x in paths])
    merged = coalscope.merge([stats(method, paths, part=(i, 2)) for i in (1, 2)])
    assert total(merged) == pytest.approx(total(stats(method, paths)))


@pytest.mark.parametrize(
    ("method", "options"), [("ld", {}), ("sfs", {}), ("sfs", {"pair_distance": 100})]
)
def test_a_small_file_is_parsed_once(write, genome, monkeypatch, method, options):
    usual, counts = Vcf.records, []

    def counted(source, request):
        for records in usual(source, request):
            counts.append(len(records.positions) * (len(request.samples) == PEOPLE))
            yield records

    monkeypatch.setattr(Vcf, "records", counted)
    stats(method, write("x.vcf", text(genome)), **options)
    assert sum(counts) == sum(len(at) for at, _ in genome)


@METHODS
def test_calls_without_reads_are_missing_unless_everything_is_kept(write, genome, method):
    lines = text(genome[:2]).splitlines()
    header = '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">'
    rows = [x.split("\t") for x in lines[3:]]
    rows = [[*x[:8], "GT:DP", "0|0:0", *(f"{call}:9" for call in x[10:])] for x in rows]
    content = "\n".join([*lines[:2], header, lines[2], *map("\t".join, rows), ""])
    found = stats(method, path := write("x.vcf", content))
    missing = stats(method, write("y.vcf", content.replace("0|0:0", ".|.:0")))
    assert found.calls_dropped == {"without reads": len(rows)}
    assert total(found) == pytest.approx(total(missing))
    assert not stats(method, path, screen=False).calls_dropped


@pytest.mark.parametrize(("set_bp", "holds"), [(10_000, False), (LENGTH + 1, True)])
def test_haplotypes_are_used_only_if_phase_sets_span_the_chromosomes(write, genome, set_bp, holds):
    lines = text(genome[:3]).splitlines()
    header = '##FORMAT=<ID=PS,Number=1,Type=Integer,Description="">'
    rows = [x.split("\t") for x in lines[3:]]
    rows = [[*x[:8], "GT:PS", *(f"{y}:{int(x[1]) // set_bp + 1}" for y in x[9:])] for x in rows]
    path = write("x.vcf", "\n".join([*lines[:2], header, lines[2], *map("\t".join, rows), ""]))
    wanted = stats("ld", write("y.vcf", text(genome[:3])), phased=holds)
    found = stats("ld", path, phased=True)
    assert found.phased == holds and found.sums == pytest.approx(wanted.sums)


def test_thinned_haploids_are_not_taken_for_random_reads(write, genome):
    def fitted(spacing, **options):
        kept = [np.unique(at // spacing, return_index=True)[1][::2] for at, _ in genome]
        haploids = [(at[i], x[i].reshape(len(i), -1, 1)) for (at, x), i in zip(genome, kept)]
        path = write("x.vcf", text(haploids, names=[f"h{i}" for i in range(2 * PEOPLE)]))
        options |= {"model": "snm", "distances": "exact", "intervals": "none"}
        return ld.fit(stats("ld", path), **options).values["N"]

    assert fitted(1) == pytest.approx(SIZE, 0.15)
    with pytest.raises(InputError, match="--calls haploid or --calls pseudo-haploid"):
        fitted(10_000)
    assert fitted(10_000, calls="haploid") == pytest.approx(SIZE, 0.3)


def every_base(genome, called, *, in_blocks):
    """An all-sites VCF or a gVCF of the first 2,000 bases. Others than `called` are missing."""
    rows = []
    for chromosome, (_, alleles) in enumerate(genome, 1):
        sites = dict(zip(range(50, 2000, 100), alleles[alleles.any(axis=(1, 2))]))
        position = 1
        while position <= 2000:
            if position in sites:
                calls, other, end = [f"{x}|{y}" for x, y in sites[position]], "C", position
            else:
                calls, other = ["0|0"] * PEOPLE, "<NON_REF>" if in_blocks else "."
                end = -(-position // 50) * 50 - (position % 100 < 50) if in_blocks else position
            calls = [x if called(position, i) else ".|." for i, x in enumerate(calls)]
            fixed = f"{chromosome} {position} . A {other} . . END={end} GT".split()
            rows.append("\t".join([*fixed, *calls]))
            position = end + 1
    end = '##INFO=<ID=END,Number=1,Type=Integer,Description="">\n#CHROM'
    return vcf_text(NAMES, []).replace("#CHROM", end) + "\n".join(rows) + "\n"


@pytest.mark.parametrize("in_blocks", [False, True])
def test_the_callable_length_is_counted_from_records(write, genome, in_blocks):
    content = every_base(genome[:3], lambda at, i: at <= 1500 or i < 6, in_blocks=in_blocks)
    options = {"samples": {"A": NAMES[:6], "B": NAMES[6:]}, "screen": False}
    options |= {"genotypes": write("x.vcf", content), "mask": write("m.bed", "2\t120\t430\n")}
    assert length(stats("ld", **options)) == 3 * 1500 - 310
    spectra = stats("sfs", **options)
    assert [length(spectra, x) for x in "AB"] == [3 * 2000 - 310, 3 * 1500 - 310]
    for method in "ld", "sfs":
        shares = [stats(method, **options, part=(i, 4)) for i in range(1, 5)]
        regions = [stats(method, **options, region=x) for x in ("1:1-777", "1:778-9999", "2", "3")]
        assert [length(coalscope.merge(x), "B") for x in (shares, regions)] == [4190, 4190]
    partial = pd.DataFrame({"chr": [1, 1, 2, 2], "pos": [1, 900, 1, 2000], "cM": [0, 0.001] * 2})
    assert length(stats("ld", **options, rate=None, map=partial)) == 900 + 1500 - 310


def test_inbred_lines_need_two_people_at_a_counted_base(write, genome):
    content = every_base(genome[:3], lambda at, i: at <= 1500 or i < 1, in_blocks=True)
    found = stats("ld", write("x.vcf", content), screen=False)
    assert [length(found), found.shared_bases(False), found.shared_bases(True)] == [6000, 1, 0.75]


@METHODS
def test_the_callable_length_of_a_bed_file_is_that_of_the_datas_chromosomes(write, genome, method):
    keep = write("k.bed", "".join(f"{i}\t0\t200000\n{i}\t150000\t300000\n" for i in range(1, 9)))
    options = {"keep": keep, "mask": write("m.bed", "1\t290000\t400000\n")}
    files = [write(f"{i}.vcf", text([genome[i]], name)) for i, name in enumerate([1, 2])]
    assert length(stats(method, files, **options)) == 590_000
    assert length(coalscope.merge([stats(method, x, **options) for x in files])) == 590_000
    assert length(stats(method, files, **options, region="2:100001-900000")) == 200_000
    assert length(stats(method, files, mask=options["mask"])) is None


def test_short_loci_without_variation_are_callable(write, genome):
    tags = [(at, x, (at - 1) // 200) for at, x in genome[:2]]
    records = [
        genotype_records([(p - 1) % 200 + 1], [row], f"c{i}_{tag}")[0]
        for i, found in enumerate(tags)
        for p, row, tag in zip(*found)
    ]
    keep = "".join(f"c{i}_{tag}\t0\t200\n" for i in (0, 1) for tag in range(LENGTH // 200))
    found = stats("sfs", write("x.vcf", vcf_text(NAMES, records)), keep=write("k.bed", keep))
    assert len(found.loci) < LENGTH / 200 and length(found) == 2 * LENGTH


def test_fits_take_the_callable_length_from_the_stats(write, genome):
    keep = write("k.bed", "".join(f"{i + 1}\t0\t300000\n" for i in range(len(genome))))
    path, rate = write("x.vcf", text(genome)), {"mutation_rate": MUTATION, "intervals": "none"}
    two_locus, spectra = (stats(method, path, keep=keep) for method in ("ld", "sfs"))
    fitted = ld.fit(two_locus, model="snm", fit_rate=True, **rate)
    assert fitted.values["N"] == pytest.approx(SIZE, 0.06)
    own = sfs.fit(spectra, model="kingman", **rate)
    assert own.derived == sfs.fit(spectra, model="kingman", callable_length=24e6, **rate).derived
    assert {x.provenance.options["callable_length"] for x in (fitted, own)} == {24e6}
    with pytest.raises(InputError, match="all-sites VCF"):
        ld.fit(stats("ld", path), model="snm", **rate)


@METHODS
def test_stats_from_before_the_check_say_so(method):
    assert "coalscope check" in coalscope.load(RELEASED / f"{method}.npz").warnings[0]


@METHODS
def test_parts_from_before_the_check_merge_to_the_stats_of_today(method):
    merged = coalscope.merge(sorted(DATA.glob(f"parts-0.2.0/{method}-*.npz")))
    options = {"samples": DEMO / "pops.tsv", "region": "1", "screen": False}
    options |= {"bins": [0, 1e-4]} if method == "ld" else {}
    today = stats(method, DEMO / "genotypes.vcf.gz", **options)
    for name in BY_BLOCK if method == "ld" else ("keys", "sites"):
        assert getattr(merged, name) == pytest.approx(getattr(today, name)), name


@pytest.mark.parametrize("seed", range(1, 41))
def test_one_genealogy_of_a_few_people_is_never_stopped_as_a_fault_of_the_calls(seed):
    found = sfs.stats(sfs_calls._locus(5, seed), jobs=1)
    assert found.spectrum().sites > 300 and not found.samples_left_out


@pytest.mark.parametrize("seed", range(1, 7))
def test_selfers_on_one_genealogy_are_not_taken_for_structure(seed):
    assert sfs.stats(sfs_calls._locus(25, seed, selfed=0.9), jobs=1).calls() == "inbred"
