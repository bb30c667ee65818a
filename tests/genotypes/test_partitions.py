"""However a file is stored and cut, its partitions hold each record once."""

import gzip
import shutil

import numpy as np
import psutil
import pysam
import pysam.bcftools
import pytest

from coalscope import InputError
from coalscope.genome.chromosomes import Region
from coalscope.genotypes import partitions
from coalscope.genotypes.sources import open_sources
from tests.helpers import genotype_records, vcf_text

PEOPLE = [f"s{i}" for i in range(30)]
KINDS = ["x.vcf", "gzip.vcf.gz", "bgzip.vcf.gz", "indexed.vcf.gz", "x.bcf", "indexed.bcf"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng, records = tmp_path_factory.mktemp("pieces"), np.random.default_rng(1), []
    lengths = {"chr2": 3000, "scaffold": 3, "chr1": 2000}
    for name, count in lengths.items():
        positions = np.cumsum(rng.integers(0, 4, count) * 300) + 1  # a quarter are repeats
        records += genotype_records(positions, rng.integers(2, size=(count, 30, 2)), name)
    contigs = "".join(f"##contig=<ID={name}>\n" for name in sorted(lengths))
    text = vcf_text(PEOPLE, records).replace("#CHROM", contigs + "#CHROM").encode()
    (folder / "x.vcf").write_bytes(text)
    (folder / "gzip.vcf.gz").write_bytes(gzip.compress(text))
    pysam.tabix_compress(str(folder / "x.vcf"), str(folder / "bgzip.vcf.gz"))
    shutil.copy(folder / "bgzip.vcf.gz", folder / "indexed.vcf.gz")
    pysam.tabix_index(str(folder / "indexed.vcf.gz"), preset="vcf")
    (folder / "x.bcf").write_bytes(pysam.bcftools.view("-Ob", str(folder / "x.vcf")))
    shutil.copy(folder / "x.bcf", folder / "indexed.bcf")
    pysam.bcftools.index(str(folder / "indexed.bcf"))
    return folder


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr("coalscope.genotypes.source.Source.partition_calls", 25_000)
    monkeypatch.setattr("coalscope.genotypes.formats.vcf.PORTION_BYTES", 16_000)


def plan(paths, *arguments):
    return partitions.plan(open_sources(paths), *arguments)


def whole(path, region):
    return [partitions.Partition(*open_sources(path), 0, region)]


def read(plan):
    return [
        (sites.chromosome, position, row.tobytes())
        for piece in plan
        for sites in piece.open(PEOPLE[3:])
        for position, row in zip(sites.positions, sites.alleles)
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("region", [None, "1", "chr2:400001-900001", "scaffold", "absent"])
def test_partitions_hold_what_the_whole_file_does(folder, kind, region):
    region = region and Region.parse(region)
    wanted = read(whole(folder / "x.vcf", region))
    for parts in (1, 7):
        found = read(plan([folder / kind], region, parts))
        # A BCF's partitions follow the order of chromosomes in its header.
        assert sorted(found) == sorted(wanted) if kind == "indexed.bcf" else found == wanted


@pytest.mark.parametrize("region", [None, "chr1:1000-50000", "scaffold"])
def test_a_bcf_of_too_many_scaffolds_to_measure_is_cut_between_them(folder, monkeypatch, region):
    monkeypatch.setattr("coalscope.genotypes.formats.bcf._MOST_MEASURED", 0)
    region = region and Region.parse(region)
    assert len(cut := plan([folder / "indexed.bcf"], region, 7)) == (1 if region else 3)
    assert sorted(read(cut)) == sorted(read(whole(folder / "x.vcf", region)))


@pytest.mark.parametrize("kind", [x for x in KINDS if x != "x.bcf"])
def test_there_is_a_partition_for_every_part(folder, kind):
    assert len(plan([folder / kind], None, 7)) >= 7


@pytest.mark.parametrize("kind", ["indexed.vcf.gz", "indexed.bcf"])
def test_with_an_index_a_region_needs_little_of_the_file(folder, kind):
    cut = plan([folder / kind], Region("1", 1000, 50_000))
    unbounded = [partitions.Partition(x.source, 0, None, x.share) for x in cut]
    assert len(read(cut)) <= len(read(unbounded)) < 600


@pytest.mark.parametrize("kind", ["indexed.vcf.gz", "indexed.bcf"])
def test_an_index_of_another_file_loses_nothing(folder, tmp_path, kind):
    path = shutil.copy(folder / kind, tmp_path / kind)
    few = tmp_path / "few.bcf"
    few.write_bytes(pysam.bcftools.view("-Ob", "-s", "s1", str(folder / "x.vcf")))
    pysam.bcftools.index(str(few))
    shutil.copy(f"{few}.csi", f"{path}.csi")
    for region in (None, Region("1")):
        assert read(plan([path], region)) == read(whole(path, region))


@pytest.mark.parametrize("kind", ["indexed.vcf.gz", "indexed.bcf"])
def test_a_damaged_block_is_refused(folder, tmp_path, kind):
    for path in folder.glob(f"{kind}*"):
        shutil.copy(path, tmp_path)
    content = bytearray((folder / kind).read_bytes())
    content[len(content) * 2 // 3] ^= 0xFF
    (tmp_path / kind).write_bytes(content)
    with pytest.raises(InputError, match="malformed or cut short"):
        read(plan([tmp_path / kind], None))


def test_disorder_is_refused_wherever_the_cuts_fall(write):
    alleles = np.random.default_rng(2).integers(2, size=(12, 30, 2))
    for swap in range(11):
        positions = np.arange(1, 13)
        positions[[swap, swap + 1]] = positions[[swap + 1, swap]]
        path = write("x.vcf", vcf_text(PEOPLE, genotype_records(positions, alleles)))
        with pytest.raises(InputError, match="out of order"):
            read(plan([path], None, 12))


def test_nothing_is_written_beside_the_files(folder):
    before = sorted(folder.iterdir())
    assert all(read(plan([folder / kind], Region("1"), 3)) for kind in KINDS)
    assert sorted(folder.iterdir()) == before


def test_reading_leaves_no_file_open(folder):
    def is_open():
        return any(file.path.startswith(str(folder)) for file in psutil.Process().open_files())

    for kind in KINDS:
        batches = iter(plan([folder / kind], None)[0].open(PEOPLE))
        next(batches)
        del batches
        assert not is_open()
        assert read(plan([folder / kind], None)) and not is_open()


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n#CHROM", "\n\n#CHROM") + "\n",
        lambda text: text.removesuffix("\n"),
        lambda text: text + "\n\n",
        lambda text: text.replace("\n", "  \n"),
        lambda text: text.replace("1\n", "1\t\n"),
        lambda text: text.replace("\n1", "\n" + "\t" * 38 + "\n1"),
        lambda text: (text + "\n\n").replace("\n", "\r\n"),
        lambda text: text.replace("\n1", "\n\n \n\t\t\n1") + "  ",
    ],
)
@pytest.mark.parametrize("parts", [1, 3])
def test_line_ends_and_empty_lines_change_nothing(write, edit, parts):
    alleles = np.random.default_rng(3).integers(2, size=(40, 30, 2))
    text = vcf_text(PEOPLE, genotype_records(range(1, 41), alleles))
    found = read(plan([write("edited.vcf", edit(text))], None, parts))
    assert len(found) == 40 and found == read(plan([write("x.vcf", text)], None))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("region", [None, Region("2", 200_000, 1_100_000)])
def test_a_sample_is_spread_over_the_genome(folder, kind, region):
    every = read(whole(folder / "x.vcf", region))
    sample = partitions.spread(open_sources(folder / kind), region, records=800, places=20)
    places = sorted(map({x: i for i, x in enumerate(every)}.get, read(sample)))
    assert len(set(places)) == len(places) and 200 < len(places) < 1000  # some records are no sites
    assert np.diff([0, *places, len(every)]).max() < len(every) / 8
    assert not any(x.is_whole for x in sample)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_of_a_small_source_is_all_of_it(folder, kind):
    assert [x.is_whole for x in partitions.spread(open_sources(folder / kind), None)] == [True]
