import itertools as it
from pathlib import Path

import numpy as np
import pytest

import coalscope.demo
from coalscope import ld

DATA = Path(__file__).parent / "data"
RELEASED = DATA / "released" / "0.2.0"
DEMO = Path(coalscope.demo.__file__).parent / "data"


def vcf_text(samples, records):
    """Records are "CHROM POS REF ALT FILTER CALL CALL ...", separated by spaces."""
    lines = [
        "##fileformat=VCFv4.2",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]),
    ]
    for record in records:
        chrom, pos, ref, alt, passed, *calls = record.split()
        lines.append("\t".join([chrom, pos, ".", ref, alt, ".", passed, ".", "GT", *calls]))
    return "\n".join(lines) + "\n"


def genotype_records(positions, alleles, chromosome="1", separator="|"):
    """Records for alleles[site, sample, copy], where -1 is missing."""
    return [
        f"{chromosome} {position} A C . "
        + " ".join(separator.join("01."[a] for a in call) for call in row)
        for position, row in zip(positions, alleles)
    ]


def landscape_arguments():
    folder = DATA / "ibd_landscape"
    tables = ["--samples", folder / "samples.tsv", "--chromosomes", folder / "chromosomes.tsv"]
    return [folder / "segments.ibd.gz", *tables]


def exact_means(graph, samples, normaliser=0):
    """A model's own values, as moments' dictionary of means and covariances."""
    edges = [0, 1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3]
    found = ld.expected(graph, samples=samples, bins=edges)
    names = [n for n in found if n[0] != "H"], [n for n in found if n[0] == "H"]
    divisors = found["pi2" + f"_{normaliser}" * 4], found["H" + f"_{normaliser}" * 2]
    means = [*np.transpose([found[n] / divisors[0] for n in names[0]])]
    means.append(np.array([found[n] / divisors[1] for n in names[1]]))
    varcovs = [1e-8 * np.diag(x != 1) for x in means]
    bins = list(it.pairwise(edges))
    return {"pops": samples, "bins": bins, "stats": names, "means": means, "varcovs": varcovs}


def assert_holds(new, old, place="", rel=1e-9):
    """JSON's counts and names are equal, and its floats are to rounding. `new` may add keys."""
    if isinstance(old, dict):
        for key in old:
            assert key in new, f"{place}/{key}"
            assert_holds(new[key], old[key], f"{place}/{key}", rel)
    elif isinstance(old, list):
        assert len(new) == len(old), place
        for pair in zip(new, old):
            assert_holds(*pair, place, rel)
    else:
        assert new == (pytest.approx(old, rel=rel) if isinstance(old, float) else old), place
