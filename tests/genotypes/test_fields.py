"""What a VCF says besides its genotypes, and the ways in which real ones bend the format."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError
from coalscope.genome.chromosomes import Region
from coalscope.genotypes import partitions
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.sources import open_sources
from tests.genotypes import writers
from tests.reference import vcf as slow

KINDS = ["vcf", "bcf", "vcz"]
FORMATS = {"GT": "1,Type=String", "FT": "1,Type=String", "AD": "R,Type=Integer"}
FORMATS |= {"PL": "G,Type=Integer"} | dict.fromkeys(["DP", "GQ", "PS"], "1,Type=Integer")
HEADER = [
    "##fileformat=VCFv4.2",
    *(f"##contig=<ID={name}>" for name in ("1", "2", "un")),
    '##INFO=<ID=END,Number=1,Type=Integer,Description="">',
    *(f'##FORMAT=<ID={key},Number={kind},Description="">' for key, kind in FORMATS.items()),
    "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c",
]


def source(folder, lines, kind="vcf", header=HEADER):
    (path := folder / "x.vcf").write_text("\n".join([*header, *lines, ""]).replace(" ", "\t"))
    if kind == "unindexed":
        (path := folder / "y.bcf").write_bytes(
            writers.pysam.bcftools.view("-Ob", f"{folder}/x.vcf")
        )
    elif kind != "vcf":
        path = writers.bcf(folder / "x.bcf", path)
    return open_sources(writers.vcz(folder / "x.vcz", path) if kind == "vcz" else path)[0]


def read(source, **options):
    return [
        (sites.chromosome, *site)
        for sites in SiteReader(source, None, **options)
        for site in zip(sites.positions.tolist(), sites.alleles.tolist())
    ]


def random_line(rng, position):
    keys = ["GT", *rng.permutation(["AD", "DP", "GQ", "PL", "FT", "PS"])[: rng.integers(7)]]

    def numbers(count):
        return ",".join(rng.choice(["0", "0", "0", "0", "3", "117", "."], count))

    def call():
        fields = {"GT": rng.choice(["0/0", "0/2", "2|0", "2/2", "./.", "2", "./2"])}
        fields |= {"AD": numbers(3), "PL": numbers(6), "FT": rng.choice(["PASS"] * 5 + [".", "PA"])}
        return ":".join(fields.get(key) or numbers(1) for key in keys[: rng.integers(1, 12)])

    return f"1 {position} . A C,G . . . {':'.join(keys)} {call()} {call()} {call()}"


def check_fields(folder, kind, lines, screen):
    wanted, doubts = [], Counter()
    for line in lines:
        _, position, *_, keys, a, b, c = line.split()
        calls = [slow.call(keys, x) for x in (a, b, c)]
        doubts.update(x[4] for x in calls if x[4] and screen)
        kept = [[-1] * len(x[0]) if x[4] and screen else x[0] for x in calls]
        if {0, 2} <= set(alleles := [x for call in kept for x in [*call, -2][:2]]):
            details = [[x[1] for x in calls], [x[2][0:3:2] for x in calls], [x[3] for x in calls]]
            wanted.append((int(position), [min(x, 1) for x in alleles], *details))
    options = {"screen": screen, "depths": True, "phase_sets": True}
    reader = SiteReader(source(folder, lines, kind), None, **options)
    arrays = [(x.positions, x.alleles, x.depth, x.allele_depths, x.phase_sets) for x in reader]
    assert [site for x in arrays for site in zip(*(array.tolist() for array in x))] == wanted
    assert reader.calls_dropped == doubts


@given(st.integers(0, 10**6), st.booleans())
def test_fields_match_a_plain_reading_of_the_text(tmp_path_factory, seed, screen):
    rng = np.random.default_rng(seed)
    lines = [random_line(rng, i) for i in range(1, 30)]
    check_fields(tmp_path_factory.getbasetemp(), "vcf", lines, screen)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_fields_are_the_same_through_htslib_and_bio2zarr(tmp_path, kind):
    rng = np.random.default_rng(1)
    check_fields(tmp_path, kind, [random_line(rng, i) for i in range(1, 300)], True)


@pytest.mark.parametrize(
    ("keys", "call", "is_missing"),
    [
        ("GT:AD:DP:GQ:PL", "0/0:0,0:0:0:0,0,0", True),  # GATK
        ("GT:PL", "0/0:0,0,0", True),  # BCFtools
        ("GT:AD:PL", "0/0:0,0:0,3,30", True),
        ("GT:FT", "0/0:LowGQ", True),
        ("GT:DP:AD", "0/0:12:0", False),  # VarScan
        ("GT:DP:PL", "0/0:.:.", False),
        ("GT:GQ:MIN_DP", "0/0:0:0", False),
    ],
)
def test_a_call_without_reads_is_missing_unless_screening_is_off(tmp_path, keys, call, is_missing):
    made = source(tmp_path, [f"1 5 . A C . . . {keys} {call} 0/1 1/1"], header=HEADER[-1:])
    assert read(made) == [("1", 5, [-is_missing, -is_missing, 0, 1, 1, 1])]
    assert read(made, screen=False) == [("1", 5, [0, 0, 0, 1, 1, 1])]


def test_fields_that_were_not_asked_for_or_are_absent_are_none(tmp_path):
    made = source(tmp_path, ["1 5 . A C . . . GT:DP 0/0:4 0/1:5 1/1"], header=HEADER[-1:])
    (plain,), (full,) = (SiteReader(made, None, depths=x, phase_sets=x) for x in (False, True))
    assert plain.depth is full.allele_depths is full.phase_sets is None
    assert full.depth.tolist() == [[4, 5, -1]]


GVCF = [
    "1 1 . A <NON_REF> . . END=100 GT:DP 0/0:9 0/0:9 0/0:0",
    "1 101 . A C,<NON_REF> . . . GT 0/1 0/0 0/0",
    "1 102 . A <*> . . END=150 GT 0/0 ./. 0",
    "1 151 . N . . . . GT 0/0 0/0 0/0",
    "1 152 . A . . . . GT ./. ./. ./.",
    "1 153 . A . . . . GT 0/0 0/0 0/0",
    "1 153 . A T . . . GT 0/0 0/0 0/0",
    "1 154 . A T . . . GT 0/1 0/0 0/0",
    "1 154 . A G . . . GT 0/0 0/0 0/0",
    "1 155 . A T . . . GT 1/1 1/1 1/1",
    "1 156 . A <DEL> . . END=900 GT 0/0 0/0 0/0",
    "2 1 . A <NON_REF> . . END=10 GT 0/0 0/0 0/0",
]


@pytest.mark.parametrize("kind", KINDS)
def test_each_called_base_that_does_not_vary_is_reported_once(tmp_path, kind):
    def constant(region):
        read(made, region=region, on_constant=(heard := []).append)
        rows = (zip(*(array.tolist() for array in x[1:])) for x in heard)
        return [row for x in rows for row in x]

    made, single = source(tmp_path, GVCF, kind), [(x, x, [2, 2, 2]) for x in (153, 155, 156)]
    assert made.has_all_sites
    assert constant(None) == [(1, 100, [2, 2, 0]), (102, 150, [2, 0, 1]), *single, (1, 10, [2] * 3)]
    assert constant(Region("1", 91, 110)) == [(91, 100, [2, 2, 0]), (102, 110, [2, 0, 1])]


@pytest.mark.parametrize(("step", "has_all_sites"), [(1, True), (40, False)])
def test_records_without_alt_mean_all_sites_only_if_they_adjoin(tmp_path, step, has_all_sites):
    lines = [f"1 {1 + i * step} . A . . . . GT 0/0 0/0 0/0" for i in range(50)]
    assert source(tmp_path, lines).has_all_sites == has_all_sites


@pytest.mark.parametrize("kind", KINDS)
def test_stacks_loci_without_a_reference_are_chromosomes(tmp_path, kind):
    lines = [f"un {i} {x} A C . . . GT 0/1 0/0 0/0" for i, x in enumerate(["7:3", "7:9", "8_2"], 1)]
    assert [x[:2] for x in read(source(tmp_path, lines, kind))] == [("7", 1), ("7", 2), ("8", 3)]


@pytest.mark.parametrize("kind", ["vcf", "unindexed"])
@pytest.mark.parametrize("fewest", [1, 4])
def test_stacks_loci_on_the_minus_strand_are_sorted(tmp_path, kind, fewest):
    places = [
        (name, start + i) for name in "12" for start in range(0, 900, 90) for i in (50, 20, 5)
    ]
    lines = [f"{c} {p} {p // 90}:{p % 90}:- A C . . . GT 0/1 0/0 0/0" for c, p in places]
    plan = partitions.plan([source(tmp_path, lines, kind)], None, fewest)
    found = [(x.chromosome, p) for part in plan for x in part.open(None) for p in x.positions]
    assert found == sorted(places)


def test_long_chromosomes_a_leading_phase_and_a_record_without_genotypes_are_read(tmp_path):
    lines = [
        "1 2147483646 . A G . . . GT |0|1 /0/1 |1",
        "1 2147483650 . A . . . . DP 3 4 5",
        "1 4294967303 . A G . . . GT |0|1 |1|1 0|0",
    ]
    (sites,) = SiteReader(source(tmp_path, lines), None)
    assert sites.positions.tolist() == [2147483646, 4294967303]
    assert sites.alleles.tolist() == [[0, 1, 0, 1, 1, -2], [0, 1, 1, 1, 0, 0]]
    assert sites.unphased.tolist() == [True, False]


@pytest.mark.parametrize("kind", KINDS)
def test_a_polyploid_is_named_unless_it_is_not_chosen(tmp_path, kind):
    made = source(tmp_path, ["1 5 . A C . . . GT 0/1 0/0/0/1 1/1"], kind)
    with pytest.raises(
        InputError, match=r"sample b has more .* at 1:5, so it is a polyploid or a pool"
    ):
        read(made)
    assert next(iter(SiteReader(made, ["a", "c"]))).alleles.tolist() == [[0, 1, 1, 1]]


@pytest.mark.parametrize(
    ("names", "line", "message"),
    [
        ("a b c", "AD:DP 3,4:7 1,1:2 0,9:9", r"(?s)no genotypes \(GT\), but only AD.*Pools"),
        ("a b a", "GT 0/1 0/0 1/1", "more than one sample named a"),
    ],
)
def test_pools_and_repeated_samples_are_named(tmp_path, names, line, message):
    header = [HEADER[-1].replace("a b c", names)]
    with pytest.raises(InputError, match=message):
        read(source(tmp_path, [f"1 5 . A C . . . {line}"], header=header))
