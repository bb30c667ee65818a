import gzip
import os
import re

import cyvcf2
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError
from coalscope.genome.chromosomes import Region
from coalscope.genotypes import sites
from coalscope.genotypes.source import THIRD, UNKNOWN
from coalscope.genotypes.sources import open_sources
from tests.helpers import vcf_text
from tests.reference import vcf as slow

NAMES = ["a", "b", "c"]
GOOD = "1 5 A C . 0/1 0/0 1/1"


def reader_of(path, *arguments):
    return sites.SiteReader(*open_sources(path), *arguments)


def read(path, region=None):
    reader = reader_of(path, NAMES, region)
    return [site for s in reader for site in zip(s.positions.tolist(), s.alleles.tolist())]


calls = st.builds("{}{}{}".format, *map(st.sampled_from, ("0012.", "/|", "0011.")))
records = st.builds(
    "{} {} {} {} {} {}".format,
    st.sampled_from(["A", "A", "AT"]),
    st.sampled_from(["C,G", "C,*", "CA,T", "<DEL>,G"]),
    st.sampled_from([".", "PASS", "PASS", "low"]),
    *[calls] * 3,
)


@given(st.lists(st.tuples(st.integers(1, 30), records), min_size=1, max_size=40))
def test_sites_match_a_plain_reading_of_the_text(tmp_path_factory, rows):
    lines = [f"1 {position} {rest}" for position, rest in sorted(rows)]
    (path := tmp_path_factory.getbasetemp() / "any.vcf").write_text(vcf_text(NAMES, lines))
    assert read(path) == slow.sites(lines)


@given(st.lists(records, min_size=1, max_size=20), st.sets(st.sampled_from(NAMES), min_size=1))
def test_bare_genotypes_read_as_they_do_beside_other_fields(tmp_path_factory, rows, chosen):
    bare = vcf_text(NAMES, [f"1 {position} {rest}" for position, rest in enumerate(rows, 1)])
    found, path = [], tmp_path_factory.getbasetemp() / "any.vcf"
    for text in (bare, re.sub(r"([/|].)", r"\1:7", bare.replace("\tGT\t", "\tGT:DP\t"))):
        path.write_text(text)
        reader = reader_of(path, sorted(chosen), None)
        arrays = [x.tolist() for s in reader for x in (s.positions, s.alleles, s.unphased)]
        found.append((arrays, reader.dropped))
    assert found[0] == found[1]


def test_two_records_at_one_position_both_go_wherever_a_batch_ends(write, monkeypatch):
    monkeypatch.setattr(sites, "BATCH_CALLS", 1)
    lines = [f"1 {position} A C . 0/1 0/0 1/1" for position in [*range(1, 65), 64, 65]]
    assert [p for p, _ in read(write("x.vcf", vcf_text(NAMES, lines)))] == [*range(1, 64), 65]


def test_cyvcf2_still_gives_raw_genotype_codes(write):
    record = next(cyvcf2.VCF(write("x.vcf", vcf_text(NAMES, ["1 5 A C . 0|1 ./1 1"]))))
    codes = record.format("GT", int)
    assert (codes[:2] >> 1).tolist() == [[1, 2], [0, 2]]
    assert (codes[:2, 1] & 1).tolist() == [1, 0]
    assert codes[2, 1] < 0


def converted(source, target, mode):
    reader = cyvcf2.VCF(source)
    writer = cyvcf2.Writer(str(target), reader, mode=mode)
    for record in reader:
        writer.write_record(record)
    writer.close()
    return target


def test_bcf_gzip_and_blank_lines_read_like_the_plain_file(write, tmp_path):
    text = vcf_text(NAMES, [GOOD]).replace("##FORMAT", "##contig=<ID=1>\n##FORMAT")
    plain = write("x.vcf", text)
    assert read(plain) == [(5, [0, 1, 0, 0, 1, 1])]
    assert read(converted(plain, tmp_path / "x.bcf", "wb")) == read(plain)
    assert read(write("x.vcf.gz", gzip.compress(text.encode()))) == read(plain)
    assert read(write("y.vcf", (text + "\n").replace("\n", "\r\n"))) == read(plain)


def test_a_file_cut_between_blocks_is_refused(write, tmp_path):
    whole = converted(write("x.vcf", vcf_text(NAMES, [GOOD])), tmp_path / "x.vcf.gz", "wz")
    with pytest.raises(InputError, match="cut short"):
        read(write("cut.vcf.gz", whole.read_bytes()[:-28]))


def test_a_region_is_inclusive_and_ignores_the_chr_prefix(write):
    lines = [f"{c} {p} A C . 0/1 0/0 1/1" for c in "12" for p in range(1, 6)]
    found = read(write("x.vcf", vcf_text(NAMES, lines)), Region.parse("chr2:2-4"))
    assert [position for position, _ in found] == [2, 3, 4]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([GOOD, "1 4 A C . 0/1 0/0 1/1"], "1:4 is out of order"),
        ([GOOD, "2" + GOOD[1:], GOOD], "1:5 is out of order"),
        ([GOOD, "1 6 A C . 0/1"], "record at 1:6 is malformed or cut short: 10 columns, not 12"),
        (["1 5 A C . 0/1 0/0 1/1/1"], "more than two alleles"),
        (["1 5 A C . 0/1 0/x 1/1"], "record at 1:5 is malformed"),
        (["1 5 A C . 0/1 NA 1/1"], "sample b has the call 'NA'"),
        (["1 1e+05 A C . 0/1 0/0 1/1"], "position 1:1e.05 is not written as a whole number"),
        ([GOOD, "#CHROM POS A C . a b c"], "after 1:5 that begins '#CHROM' is not a whole record"),
        ([GOOD, "1 6 A C . 0/1 0/0 1/1 0/1"], "record at 1:6 .* 13 columns, not 12"),
        (["1 5 A C . 0/2 0/0 0/0"], "not in ALT"),
    ],
)
def test_a_bad_record_is_named(write, lines, message):
    with pytest.raises(InputError, match=message):
        read(write("x.vcf", vcf_text(NAMES, lines)))


@pytest.mark.parametrize(("source", "positions"), [("PLINKv1.90", [5]), ("tskit", [7, 9, 5])])
@pytest.mark.parametrize("is_binary", [False, True])
def test_plinks_chromosome_0_is_no_place_in_its_vcf_either(write, source, positions, is_binary):
    text = vcf_text(NAMES, ["0 7" + GOOD[3:], "0 9" + GOOD[3:], GOOD])
    meta = f"\n##source={source}\n##contig=<ID=0>\n##contig=<ID=1>\n"
    path = write("x.vcf", text.replace("\n", meta, 1))
    if is_binary:
        with (
            pysam.VariantFile(path) as vcf,
            pysam.VariantFile(path := f"{path}.bcf", "wb", header=vcf.header) as bcf,
        ):
            for record in vcf:
                bcf.write(record)
    assert [position for position, _ in read(path)] == positions


@pytest.mark.parametrize(("name", "remedy"), [("x.vcf.gz.tbi", "x.vcf.gz."), ("x.tped", "--tfile")])
def test_an_index_or_a_transposed_file_is_named_as_such(write, name, remedy):
    with pytest.raises(InputError, match=f"\n.*{remedy}"):
        open_sources(write(name, "x"))


def piped(content):
    """A pipe that holds these bytes, which must fit in its buffer."""
    out, into = os.pipe()
    os.write(into, content)
    os.close(into)
    return os.fdopen(out, "rb")


@pytest.mark.parametrize("kind", ["plain", "gzip", "bgzip", "pipe"])
@pytest.mark.parametrize("contigs", ["", "##contig=<ID=1>\n", "##contig=<ID=1>\n##contig=<ID=2>\n"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0/1", "0/x", "record at 2:7 is malformed"),
        ("0/1", "", "record at 2:7 is malformed"),
        ("GT", ":GT", "record at 2:7 has no GT field first"),
        ("GT", "DP:GT", "record at 2:7 has no GT field first"),
        ("1/1", "1/1\nx1", "after 2:7 that begins 'x1' is not a whole record"),
        ("2\t7", "\t7", "position 7 names no chromosome"),
        (
            "2\t7\t.\tA\tC\t.\t.\t.\tGT\t0",
            "a b\t7\t.\tA\tC\t.\t.\t.\tGT\tx",
            "record at a b:7 is malformed",
        ),
    ],
)
def test_records_that_would_end_the_process_are_named(write, kind, contigs, old, new, message):
    last = vcf_text(NAMES, ["2 7 A C . 0/1 0/0 1/1"]).splitlines()[-1].replace(old, new)
    text = vcf_text(NAMES, [GOOD]).replace("#CHROM", contigs + "#CHROM") + last
    path = write("x.vcf", gzip.compress(text.encode()) if kind == "gzip" else text)
    if kind == "bgzip":
        pysam.tabix_compress(str(path), str(path := path.with_suffix(".gz")))
    with piped(text.encode()) as pipe, pytest.raises(InputError, match=message):
        read(f"/dev/fd/{pipe.fileno()}" if kind == "pipe" else path)


@pytest.mark.parametrize("mode", ["w", "wz", "wb", "wbu"])
def test_a_pipe_reads_like_the_file_unless_it_is_cut_short(write, tmp_path, mode):
    plain = write("x.vcf", vcf_text(NAMES, [GOOD]).replace("#CHROM", "##contig=<ID=1>\n#CHROM"))
    content = converted(plain, tmp_path / "x", mode).read_bytes()
    with piped(content) as pipe:
        assert read(f"/dev/fd/{pipe.fileno()}") == read(plain)
    with piped(content[:-28]) as pipe, pytest.raises(InputError, match=r"cut short|not a whole"):
        read(f"/dev/fd/{pipe.fileno()}")


def test_an_absent_sample_is_named(write):
    with pytest.raises(InputError, match="no sample named c"):
        read(write("x.vcf", vcf_text(["a", "b", "z"], [GOOD])))


@pytest.mark.parametrize(
    ("tag", "ancestral"),
    [("A", 0), ("c", 1), ("C|||", 1), ("G", THIRD)]
    + [(tag, UNKNOWN) for tag in (".", "N", "-", ".|||", "?", "p.G12D")],
)
def test_the_ancestral_allele_is_read_in_its_real_spellings(write, tag, ancestral):
    path = write("x.vcf", vcf_text(NAMES, [GOOD]).replace(".\tGT\t", f"AA={tag}\tGT\t"))
    assert next(iter(reader_of(path, NAMES, None, ()))).ancestral.tolist() == [ancestral]


def test_an_outgroup_gives_the_ancestral_allele_and_is_no_part_of_the_sample(write):
    calls = ["0/0 0/1 0/0", "1/1 0/1 0/0", "2/2 0/1 0/0", "0/1 0/1 0/0", "./. 0/1 0/0"]
    calls += ["2/2 1/2 1/1", "1/1 0/0 0/0", "0/0 0/0 0/0"]
    lines = [f"1 {i} A C,G . {row}" for i, row in enumerate(calls, 1)]
    reader = reader_of(write("x.vcf", vcf_text(NAMES, lines)), None, None, ["a"])
    (found,) = reader
    assert found.ancestral.tolist() == [0, 1, THIRD, UNKNOWN, UNKNOWN, 1]
    assert found.alleles.tolist() == [[0, 1, 0, 0]] * 6
    assert +reader.dropped == {"fixed for a derived allele": 1, "not variable": 1}
