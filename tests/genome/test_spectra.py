import numpy as np
import pytest

from coalscope import InputError
from coalscope.genome.spectrum_files import read_spectrum, write_dadi

UNFOLDED, FOLDED = [50, 20, 10, 5, 3], [53, 25, 10]
COLUMNS = "1 50\n2 20\n3 10\n4 5\n5 3\n"


@pytest.mark.parametrize(
    ("text", "options", "counts"),
    [
        ('# note\n7 unfolded "A"\n9 50 20 10 5 3 1\n1 0 0 0 0 0 1\n', {}, UNFOLDED),
        ("7\n9 50 20 10 5 3 1\n", {}, UNFOLDED),
        ("7 folded\n0 53 25 10 0 0 0\n1 0 0 0 1 1 1\n", {}, FOLDED),
        ("9.5 50.0 20.0 10.0 5.0 3.0 1.5 \n", {}, UNFOLDED),
        ("99999 53 25 10 0 0 0\n", {}, FOLDED),
        ("0 50 20 10 5 3 0\n", {"folded": True}, FOLDED),
        ("0 25 10 5 5 3 0\n0 25 10 5 0 0 0\n", {"rows": "blocks"}, UNFOLDED),
        ("0 60 20 10 5 3 0\n0 40 20 10 5 3 0\n", {"rows": "replicates"}, UNFOLDED),
        (
            "1 observations\n"
            + "\t".join(f"d0_{i}" for i in range(7))
            + "\n9\t50\t20\t10\t5\t3\t1\t\n",
            {},
            UNFOLDED,
        ),
        (COLUMNS, {}, UNFOLDED),
        ("class sites note\n" + COLUMNS.replace("\n", " x\n"), {}, UNFOLDED),
        ("Cod\n\nDerived count;Sites\n" + COLUMNS.replace(" ", ";"), {"folded": True}, FOLDED),
        ("0 999\n" + COLUMNS + "6 2\n", {}, UNFOLDED),
        ("1 53\n2 25\n3 10\n", {"sample_size": 6}, FOLDED),
        ("50,20,10,5,3\n", {"sample_size": 6}, UNFOLDED),
        ("50\n20\n10\n5\n3\n", {"sample_size": 6}, UNFOLDED),
    ],
)
def test_every_layout_gives_the_same_spectrum(write, text, options, counts):
    spectrum = read_spectrum(write("spectrum.txt", text), **options)
    assert spectrum.counts.tolist() == counts
    assert (spectrum.sample_size, spectrum.folded) == (6, counts == FOLDED)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("50 20 10 5 3\n", {}, "--sample-size: 6 for the first"),
        ("0 25 10 5 0\n0 25 10 5 0\n", {}, "--rows blocks"),
        ("minor_count sites\n1 53\n2 25\n", {}, "may be folded"),
        ("1 50\n2 20\n9 1\n", {}, "left out"),
        ("1 NA\n2 20\n3 5\n", {"sample_size": 4}, "line 1: count NA"),
        ("1 1.200\n2 310\n", {}, "decimals or thousands"),
        ("1 50\n2 -20\n", {}, "line 2: count -20"),
        ("1 50\n1 20\n2 3\n", {}, "line 2: class 1 is listed twice"),
        ("2 3 unfolded\n1 2 3 4 5 6\n", {}, "joint"),
        ("7 unfolded\n9 50 20\n", {}, "line 2: 3 entries where 7"),
        ("7 folded\n9 50 20 10 5 3 1\n", {}, "upper half"),
        ("7 unfolded\n9 50 20 10 5 3 1\n", {"sample_size": 3}, "of 6 genomes, not 3"),
        ("1 5\n99999999999 1\n", {}, "outside 2..10,000"),
        ("hello\n", {}, "no spectrum"),
    ],
)
def test_an_ambiguous_or_bad_spectrum_is_refused(write, text, options, message):
    with pytest.raises(InputError, match=message):
        read_spectrum(write("spectrum.txt", text), **options)


@pytest.mark.parametrize("folded", [False, True])
def test_a_masked_spectrum_survives_writing(tmp_path, folded):
    masked = np.ma.array([0, *UNFOLDED, 0], mask=[1, 1, 0, 0, 0, 0, 1])
    spectrum = read_spectrum(masked, folded=folded)
    write_dadi(spectrum, tmp_path / "out.fs", "two\nlines")
    assert read_spectrum(tmp_path / "out.fs").summary() == spectrum.summary()
    assert spectrum.summary()["masked_classes"] == [1]


def test_rows_of_loci_are_kept_apart_and_empty_ones_left_out(write):
    loci = [[30, 5, 10, 0, 3], [0, 0, 0, 0, 0], [20, 15, 0, 5, 0]]
    path = write("loci.sfs", "".join(f"9999 {' '.join(map(str, row))} 1\n" for row in loci))
    for spectrum in (read_spectrum(path, rows="loci"), read_spectrum(np.array(loci))):
        assert (spectrum.counts.tolist(), spectrum.by_locus.tolist()) == (UNFOLDED, loci[::2])
    assert read_spectrum(loci, folded=True).by_locus.tolist() == [[33, 5, 10], [20, 20, 0]]
    assert read_spectrum(loci, rows="blocks").by_locus is None


def test_fastsimcoals_name_says_that_it_is_folded(write):
    text = "1 observations\nd0_0\td0_1\td0_2\td0_3\td0_4\n900\t53\t25\t0\t0\n"
    assert read_spectrum(write("x_MAFpop0.obs", text)).counts.tolist() == [53, 25]
    assert read_spectrum(write("x_DAFpop0.obs", text)).counts.tolist() == [53, 25, 0]


def test_an_empty_upper_half_is_folded_only_where_nothing_says_otherwise(write):
    path = write("x.sfs", "0 50 20 10 0 0 0\n")
    assert read_spectrum(path).folded
    for spectrum in (read_spectrum(path, folded=False), read_spectrum([50, 20, 10, 0, 0])):
        assert (spectrum.folded, spectrum.counts.tolist()) == (False, [50, 20, 10, 0, 0])
    with pytest.raises(InputError, match="cannot be fitted as unfolded"):
        read_spectrum(write("y.fs", "7 folded\n0 50 20 10 0 0 0\n"), folded=False)


def test_an_array_with_empty_ends_as_tskit_gives_needs_its_sample_size():
    with pytest.raises(InputError, match="sample_size=8 for the first, or 6 for the second"):
        read_spectrum([0, *UNFOLDED, 0])
    assert read_spectrum([0, *UNFOLDED, 0], sample_size=6).counts.tolist() == UNFOLDED
    assert read_spectrum([0, *UNFOLDED, 0], sample_size=8).counts.tolist() == [0, *UNFOLDED, 0]


@pytest.mark.parametrize(("source", "what"), [(np.ones((2, 3, 4)), "3 dimensions"), ({}, "dict")])
def test_what_is_no_spectrum_is_named(source, what):
    with pytest.raises(InputError, match=f"expected a spectrum, not .*{what}"):
        read_spectrum(source)
