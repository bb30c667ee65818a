"""Every format gives the same sites, and so the same sums."""

import shutil
import subprocess
import sys
from collections import Counter

import msprime
import numpy as np
import pgenlib
import pytest
import tszip

import coalscope
from coalscope import InputError, ld, sfs
from coalscope.genome.chromosomes import Region
from coalscope.genotypes import partitions
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.sources import open_sources, own_map
from tests.genotypes import writers

PEOPLE = [f"{population}{i}" for population in "AB" for i in range(7)]
TABLE = {name: name[0] for name in PEOPLE[1:]}
PHASED = ["x.bcf", "x.vcz", "x.vcz.zip", "x.pgen"]
KINDS = [*PHASED, "x.bed", "x.ped", "text.geno", "packed.geno", "turned.geno"]


def simulated(seed):
    options = {"sequence_length": 3e5, "recombination_rate": 1e-8, "population_size": 1e4}
    trees = msprime.sim_ancestry(len(PEOPLE), random_seed=seed, **options)
    return msprime.sim_mutations(trees, 1e-8, model="binary", random_seed=seed)


@pytest.fixture(scope="module")
def calls():
    each = [simulated(seed) for seed in (1, 2)]
    positions = np.concatenate([x.sites_position for x in each]).astype(int) + 1
    alleles = np.concatenate([x.genotype_matrix() for x in each]).reshape(len(positions), -1, 2)
    alleles[np.random.default_rng(1).random(alleles.shape[:2]) < 0.02] = -1
    chromosomes = np.repeat(["2", "1"], [x.num_sites for x in each])
    return writers.Calls(PEOPLE, chromosomes, positions, alleles, 0.0 * positions)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, calls):
    folder = tmp_path_factory.mktemp("formats")
    indexed = writers.bcf(folder / "x.bcf", writers.vcf(folder / "x.vcf", calls))
    store = writers.vcz(folder / "x.vcz", indexed, variants_chunk_size=100, samples_chunk_size=5)
    writers.zipped(folder / "x.vcz.zip", store)
    for kind in ("bed", "pgen", "ped"):
        getattr(writers, kind)(folder / f"x.{kind}", calls)
    for name, packing in {"text": None, "packed": "GENO", "turned": "TGENO"}.items():
        writers.eigenstrat(folder / f"{name}.geno", calls, packing)
    return folder


def genotypes(path, samples=None, region=None, fewest=1):
    """Each site with its people's copies of allele 1, or -2."""
    return [
        (sites.chromosome, position, row.reshape(-1, 2).sum(axis=1).tolist())
        for partition in partitions.plan(open_sources(path), region, fewest)
        for sites in partition.open(samples)
        for position, row in zip(sites.positions.tolist(), sites.alleles)
    ]


def ld_stats(path, **options):
    return ld.stats(path, **{"samples": TABLE, "rate": 1e-8, "jobs": 1} | options)


def assert_same(found, wanted):
    assert wanted.pairs.sum() > 10_000
    assert found.pairs.sum(axis=0).tolist() == wanted.pairs.sum(axis=0).tolist()
    np.testing.assert_allclose(found.sums.sum(axis=0), wanted.sums.sum(axis=0), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("region", [None, Region("chr1", 50_000, 200_000), Region("absent")])
def test_the_same_sites_come_from_every_format(folder, kind, region):
    wanted = genotypes(folder / "x.vcf", PEOPLE[2::2], region)
    assert bool(wanted) == (region != Region("absent"))
    for fewest in (1, 5):
        assert genotypes(folder / kind, PEOPLE[2::2], region, fewest) == wanted
    assert len(partitions.plan(open_sources(folder / kind), None, 5)) >= 5


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_sums_come_from_every_format_and_from_its_parts(folder, kind):
    wanted = ld_stats(folder / "x.vcf")
    assert_same(ld_stats(folder / kind), wanted)
    assert_same(coalscope.merge([ld_stats(folder / kind, part=(i, 3)) for i in (1, 2, 3)]), wanted)
    spectra = (sfs.stats(folder / x, samples=TABLE, jobs=1).spectrum("B") for x in (kind, "x.vcf"))
    np.testing.assert_allclose(*(x.counts for x in spectra))


def test_jobs_and_dask_give_the_same_sums_from_every_format(folder, scheduler, eager, monkeypatch):
    wanted = ld_stats(folder / "x.vcf")
    monkeypatch.setattr(partitions, "_worth", lambda *_: 4)
    for where in ({"jobs": 2}, {"scheduler": scheduler}):
        with coalscope.core.parallel.workers(**where):
            for kind in KINDS:
                assert_same(ld_stats(folder / kind, jobs=None), wanted)


@pytest.mark.parametrize("kind", PHASED)
def test_phase_is_kept_where_a_format_has_it(folder, kind):
    assert_same(ld_stats(folder / kind, phased=True), ld_stats(folder / "x.vcf", phased=True))


@pytest.mark.parametrize("kind", ["x.bed", "x.ped", "text.geno"])
def test_a_format_without_phase_says_so(folder, kind):
    assert all(x.unphased.any() for x in SiteReader(*open_sources(folder / kind), None))


def test_a_zipped_tree_sequence_reads_as_the_plain_one(tmp_path):
    (trees := simulated(1)).dump(tmp_path / "x.trees")
    tszip.compress(trees, tmp_path / "x.trees.tsz")
    assert genotypes(tmp_path / "x.trees.tsz") == genotypes(tmp_path / "x.trees") != []


def test_standard_input_is_read(folder, tmp_path):
    command = [sys.executable, "-m", "coalscope", "sfs", "stats", "-", "-o", tmp_path / "x.npz"]
    subprocess.run(command, input=(folder / "x.bcf").read_bytes(), check=True, capture_output=True)
    found, wanted = sfs.Stats.load(tmp_path / "x.npz"), sfs.stats(folder / "x.vcf", jobs=1)
    assert found.spectrum().counts.tolist() == wanted.spectrum().counts.tolist()


@pytest.mark.parametrize(("kind", "module"), [("x.vcz", "zarr"), ("x.tsz", "tszip")])
def test_an_absent_library_is_named(folder, monkeypatch, kind, module):
    (folder / "x.tsz").touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"(?s)needs {module}.*extra `zarr`"):
        genotypes(folder / kind)


def test_eigenstrat_brings_its_populations(folder):
    members = open_sources(folder / "packed.geno")[0].populations().members()
    assert members == {"A": PEOPLE[:7], "B": PEOPLE[7:]}


@pytest.mark.parametrize("kind", ["bed", "pgen", "ped"])
class TestPlink:
    def test_its_map_is_read_without_the_markers_that_are_not_on_it(self, tmp_path, calls, kind):
        cm = calls.positions / 2.0**13
        cm[[20, 21]] = 0
        path = getattr(writers, kind)(tmp_path / f"x.{kind}", calls._replace(cm=cm))
        found, own = own_map(open_sources(path)).named["2"], calls.positions[:100]
        np.testing.assert_allclose(found.morgans(own), own / 2.0**13 / 100, rtol=1e-5)

    def test_a_map_of_zeros_is_no_map(self, folder, kind):
        assert own_map(open_sources(folder / f"x.{kind}")) is None

    def test_a_map_that_falls_or_may_be_in_morgans_is_refused(self, tmp_path, calls, kind):
        long = calls._replace(positions=calls.positions * 100)
        for cm, cause in ((1e6 - calls.positions, "falls"), (long.positions / 1e8, "Morgans")):
            path = getattr(writers, kind)(tmp_path / f"x.{kind}", long._replace(cm=cm))
            with pytest.raises(InputError, match=cause):
                own_map(open_sources(path))

    def test_variants_may_be_unsorted_or_have_no_place(self, folder, tmp_path, calls, kind):
        order = np.append(0, 1 + np.random.default_rng(1).permutation(len(calls.cm) - 1))
        rows = np.append(order, [5, 6, 7])
        mixed = writers.Calls(PEOPLE, *(x[rows] for x in calls[1:]))
        mixed.chromosomes[-3], mixed.positions[-2:] = "0", (0, -12)
        path = getattr(writers, kind)(tmp_path / f"x.{kind}", mixed)
        assert genotypes(path) == genotypes(folder / "x.vcf")
        list(reader := SiteReader(*open_sources(path), None))
        assert reader.dropped["without a position"] == 3


@pytest.mark.parametrize("kind", ["vcf", "bed", "ped"])
@pytest.mark.parametrize("chromosomes", [["1"], ["0"], ["a", "b", "c"]])
def test_positions_that_are_all_0_are_named_as_the_cause(tmp_path, calls, kind, chromosomes):
    zeros = {"positions": 0 * calls.positions, "chromosomes": np.resize(chromosomes, len(calls.cm))}
    path = getattr(writers, kind)(tmp_path / f"x.{kind}", calls._replace(**zeros))
    with pytest.raises(InputError, match="every position, or chromosome, is 0"):
        genotypes(path)


@pytest.mark.parametrize(
    ("kind", "edited"),
    [("x.bed", "x.bim"), ("x.bed", "x.fam"), ("x.pgen", "x.pvar"), ("x.pgen", "x.psam")]
    + [(f"{x}.geno", f"{x}.{y}") for x in ("text", "packed", "turned") for y in ("snp", "ind")]
    + [("x.ped", "x.map")],
)
def test_a_set_whose_files_disagree_is_refused(folder, tmp_path, kind, edited):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.vcz"))
    lines = (tmp_path / edited).read_text().splitlines(keepends=True)
    (tmp_path / edited).write_text("".join(lines[:-1]))
    with pytest.raises(InputError, match=r"does not fit|alleles follow|of the digits"):
        genotypes(tmp_path / kind)
    (tmp_path / edited).unlink()
    with pytest.raises(InputError, match=f"needs {edited} beside it"):
        genotypes(tmp_path / kind)


@pytest.mark.parametrize("kind", KINDS[2:])
def test_a_file_that_is_cut_short_is_refused(folder, tmp_path, kind):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.vcz"))
    (tmp_path / kind).write_bytes((folder / kind).read_bytes()[:-40])
    with pytest.raises(InputError):
        genotypes(tmp_path / kind)


@pytest.mark.parametrize(("name", "remedy"), [("x.bim", r"Give .*x\.bed"), ("x", r"x\.bed")])
def test_another_name_for_a_set_leads_to_the_right_one(folder, name, remedy):
    with pytest.raises(InputError, match=remedy):
        open_sources(folder / name)


def test_a_ped_file_may_spell_its_alleles_in_any_way(write):
    write("x.map", "".join(f"1 v{i} 0 {i}\n" for i in range(1, 6)))
    wanted = [("1", 1, [0, 1, 2]), ("1", 2, [-2, 0, 1])]
    for rows in (
        ["A A 0 0 A A A A AT AT", "A C A A A A A C A AT", "C C a g A A G G A A"],
        ["11 00 11 11 II", "12 11 11 12 DI", "22 13 11 33 DD"],
    ):
        path = write("x.ped", "".join(f"f{i} {i % 2} 0 0 0 -9 {x}\n" for i, x in enumerate(rows)))
        assert genotypes(path) == wanted
        assert open_sources(path)[0].samples == ["f0_0", "1", "f2_0"]


def test_loci_that_only_the_ids_name_become_chromosomes(write):
    write("x.map", "# Stacks v2.6\nun 12_5 0 5\nun 13_9 0 104\n0 scaffold7:120 0 120\n")
    path = write("x.ped", "f a 0 0 0 0 A C A C A C\n")
    assert [x[:2] for x in genotypes(path)] == [("12", 5), ("13", 104), ("scaffold7", 120)]


def test_a_ped_file_without_samples_is_refused(write):
    write("x.map", "1 a 0 5\n")
    with pytest.raises(InputError, match="lists no samples"):
        genotypes(write("x.ped", "```\n\n"))


def test_a_pgen_file_may_have_over_two_alleles(write, tmp_path):
    with pgenlib.PgenWriter(bytes(tmp_path / "x.pgen"), 3, 4, False, allele_ct_limit=3) as file:
        for row in ([0, 1, 2, 2, 0, 0], [1, 1, 1, 2, 2, 2], [0, 1, 0, 0, 1, 1], [0, 1, 0, 0, 0, 0]):
            file.append_alleles(np.array(row, np.int32), allele_ct=max(row) + 1)
    rows = ["1 1 . A C,G . .", "1 2 . A C,G . AA=G", "1 3 . A C low .", "1 4 . A CT PASS ."]
    write("x.pvar", "\n".join(["#CHROM POS ID REF ALT FILTER INFO", *rows]).replace(" ", "\t"))
    write("x.psam", "#FID IID\nf a\nf b\nf c\n")
    assert genotypes(tmp_path / "x.pgen") == [("1", 2, [0, 1, 2])]
    (sites,) = SiteReader(*open_sources(tmp_path / "x.pgen"), None, outgroup=())
    assert sites.ancestral.tolist() == [1]


@pytest.mark.parametrize(("name", "people"), [("pigs", 27), ("salmon", 32)])
def test_real_arrays_are_read(outside, name, people):
    (source,) = open_sources(path := outside / "arrays" / f"{name}.ped")
    letters = np.array([line.split()[6:] for line in path.read_text().splitlines()])
    calls = letters.reshape(people, -1, 2).transpose(1, 0, 2)
    places = [
        tuple(line.split()[::3]) for line in path.with_suffix(".map").read_text().splitlines()
    ]
    wanted = Counter(x for x, site in zip(places, calls) if len({*site.ravel()} - {"0"}) == 2)
    found = {(x.chromosome, str(at)) for x in SiteReader(source, None) for at in x.positions}
    assert found == {x for x, times in wanted.items() if times == 1}
    assert len(source.samples) == people and source.genetic_map() is None
