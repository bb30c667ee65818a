"""What a notebook holds gives what the files do."""

import msprime
import numpy as np
import pandas as pd
import pytest

from coalscope import InputError, api, ld, sfs
from tests.helpers import DEMO, RELEASED

VCF, TABLE = DEMO / "genotypes.vcf.gz", pd.read_csv(DEMO / "pops.tsv", sep="\t", index_col=0)
SERIES = TABLE.iloc[:, 0]
FASTA = ">a\nACGT\n>b\nACCT\n>c\nTCCT\n"


def sums(**options):
    return ld.stats(VCF, region="1", **{"samples": TABLE, "rate": 1e-8} | options)


@pytest.mark.parametrize(
    "samples",
    [SERIES, SERIES.to_dict(), {x: [*found.index] for x, found in SERIES.groupby(SERIES)}],
    ids=["series", "by sample", "by population"],
)
def test_samples_may_be_a_series_or_a_dictionary(samples):
    merged = api.merge(sums(samples=samples, part=(i, 2)) for i in (1, 2))
    assert merged.samples == sums().samples and (merged.pairs == sums().pairs).all()


def test_a_rate_map_is_a_map_whose_unknown_ends_are_left_out():
    rates = msprime.RateMap(position=[0, 1e5, 2e5, 1e7], rate=[np.nan, 1e-8, 3e-8])
    points = pd.DataFrame({"pos": [1e5, 2e5, 1e7], "cM": [0, 0.1, 29.5]})
    found = api.merge(sums(map=rates, rate=None, part=(i, 2)) for i in (1, 2))
    wanted = sums(map=points, rate=None)
    assert found.dropped == wanted.dropped and found.dropped["beyond the map"] > 0
    assert found.sums == pytest.approx(wanted.sums, abs=1e-9)


@pytest.mark.parametrize("several", [iter, set, lambda x: dict(enumerate(x)).values()])
def test_inputs_may_come_in_any_collection_and_an_alignment_under_any_name(write, several):
    found = sfs.stats(several([write("one.fasta", FASTA), write("two.txt", FASTA)]))
    assert found.loci == ["one", "two.txt"] and found.spectrum().counts.tolist() == [4]


def test_spectra_may_come_from_a_generator(write):
    files = (write(f"{name}.fs", "5 unfolded\n0 50 20 9 0\n") for name in "ab")
    assert list(sfs.fit(files, model="kingman", intervals="none")) == ["a", "b"]


def test_results_may_come_in_a_list(tmp_path):
    page = api.report([RELEASED / "sfs.json"], output=tmp_path / "x.html")
    assert [x.name for x in page.analyses] == ["sfs"]


@pytest.mark.parametrize("call", [ld.stats, sfs.stats, api.load, api.merge, api.compare])
def test_an_array_in_place_of_a_file_is_one_message(call):
    with pytest.raises(InputError, match="not ndarray"):
        call(np.zeros((3, 4)))


@pytest.mark.parametrize(("size", "phased"), [(1, True), (1, False), (3, False)])
def test_a_population_that_is_too_small_can_be_left_out(size, phased):
    samples = SERIES.to_dict() | dict.fromkeys(SERIES.index[:size], "outgroup")
    with pytest.raises(InputError, match=r"need 4, .*\n.* --populations north,south\."):
        sums(samples=samples, phased=phased)
