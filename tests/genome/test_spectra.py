import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError
from coalscope.genome.spectrum import Spectrum, fold
from coalscope.genome.spectrum_files import read_joint_spectrum, read_spectrum, write_dadi
from tests.helpers import DATA

UNFOLDED, FOLDED = [50, 20, 10, 5, 3], [53, 25, 10]
COLUMNS = "1 50\n2 20\n3 10\n4 5\n5 3\n"
BLUEPRINT = """#input setting
popid: cod # a name, without spaces
nseq: 6 # sequences
L: 10000 # sites, variable or not
whether_folded: {} # true or false
SFS: \t{} # singletons, doubletons, and so on
#smallest_size_of_SFS_bin_used_for_estimation: 2
nrand: 1\t2\t3\t4
"""
FILES = DATA / "spectra"


@pytest.mark.parametrize(
    ("text", "options", "counts"),
    [
        ('# note\n7 unfolded "A"\n9 50 20 10 5 3 1\n1 0 0 0 0 0 1\n', {}, UNFOLDED),
        ("7\n9 50 20 10 5 3 1\n", {}, UNFOLDED),
        ("7 folded\n0 53 25 10 0 0 0\n1 0 0 0 1 1 1\n", {}, FOLDED),
        ("9.5 50.0 20.0 10.0 5.0 3.0 21.5 \n", {"format": "angsd"}, UNFOLDED),
        ("99999 53 25 10 0 0 0\n", {}, FOLDED),
        ("0 50 20 10 5 3 0\n", {"folded": True, "sample_size": 6}, FOLDED),
        ("0 25 10 5 5 3 0\n0 25 10 5 0 0 0\n", {"rows": "blocks", "sample_size": 6}, UNFOLDED),
        (
            "0 60 20 10 5 3 0\n0 40 20 10 5 3 0\n",
            {"rows": "replicates", "format": "angsd"},
            UNFOLDED,
        ),
        (
            "1 observations\n"
            + "\t".join(f"d0_{i}" for i in range(7))
            + "\n9\t50\t20\t10\t5\t3\t1\t\n",
            {},
            UNFOLDED,
        ),
        ("9999.5 50 20 10 5 3 90\n", {}, UNFOLDED),
        ("#SHAPE=<7>\n9 50 20 10 5 3 1\n", {}, UNFOLDED),
        ("#SHAPE=<7>\n9 53 25 10 0 0 0\n", {}, FOLDED),
        ("7 folded\nnan 53 25 10 nan nan nan\n1 0 0 0 1 1 1\n", {}, FOLDED),
        (BLUEPRINT.format("false", "50\t20\t10\t5\t3"), {}, UNFOLDED),
        (BLUEPRINT.format("true", "53 25 10"), {}, FOLDED),
        (BLUEPRINT.format("True", "53 25 10 0 0"), {}, FOLDED),
        ("53.0 25.0 10.0\n", {"sample_size": 6}, FOLDED),
        ("Unfolded spectrum\n" + COLUMNS, {}, UNFOLDED),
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
        ("50 20 10 5 3\n", {}, "--sample-size 6 for the first"),
        ("0 25 10 5 0\n0 25 10 5 0\n", {"sample_size": 4}, "--rows blocks"),
        ("minor_count sites\n1 53\n2 25\n", {}, "may be folded"),
        ("1 50\n2 20\n9 1\n", {}, "left out"),
        ("1 NA\n2 20\n3 5\n", {"sample_size": 4}, "line 1: count NA"),
        ("1 1.200\n2 310\n", {}, "decimals or thousands"),
        ("1 4.500\n2 2.250\n3 1.285\n", {}, "decimals or thousands"),
        ("1 50\n2 -20\n", {}, "line 2: count -20"),
        ("1 50\n1 20\n2 3\n", {}, "line 2: class 1 is listed twice"),
        ("2 3 unfolded\n1 2 3 4 5 6\n", {}, "joint"),
        ("7 unfolded\n9 50 20\n", {}, "line 2: 3 entries where 7"),
        ("7 folded\n9 50 20 10 5 3 1\n", {}, "upper half"),
        ("7 unfolded\n9 50 20 10 5 3 1\n", {"sample_size": 3}, "of 6 genomes, not 3"),
        ("1 5\n99999999999 1\n", {}, "outside 2..10,000"),
        ("53.5 25.2 10.1\n", {}, "folded half, give 6 or 4"),
        ("0 25.2 10.1 4.5\n", {}, "may be folded"),
        ("1 50\n2 20\n3 10\n4 5\n5 400\n", {}, "6 genomes or 5"),
        ("derived sites\n1 50\n2 20\n3 10\n4 80\n", {}, "5 genomes or 4"),
        ("1 50\n2 20\n3 10\n4 5\n", {}, "5 genomes or 4"),
        ("MAC sites\n1 2000\n2 1000\n3 800\n4 700\n5 690\n", {}, "may be folded"),
        ("Folded\n" + COLUMNS, {"sample_size": 6}, "line 5: class 4 is too high for a folded"),
        ("4 unfolded\n0 nan 2 0\n", {}, "count nan is not a number"),
        (BLUEPRINT.format("false", "53 25 10"), {}, "line 6: 3 entries where 5"),
        (BLUEPRINT.format("yes", "53 25 10"), {}, "line 5: cannot read whether_folded"),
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
    path = write("loci.sfs", "".join(f"9999 {' '.join(map(str, row))} 90\n" for row in loci))
    for spectrum in (read_spectrum(path, rows="loci"), read_spectrum(np.array(loci))):
        assert (spectrum.counts.tolist(), spectrum.by_locus.tolist()) == (UNFOLDED, loci[::2])
    assert read_spectrum(loci, folded=True, sample_size=6).by_locus.tolist() == [
        [33, 5, 10],
        [20, 20, 0],
    ]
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


@pytest.mark.parametrize(
    ("name", "size", "folded", "ends"),
    [
        ("mac.tsv", 20, True, [2159, 192]),
        ("foldtitle.tsv", 20, True, [2159, 192]),
        ("nan_corner.fs", 10, False, [1000, 111.111111]),
        ("eighths.fs", 6, True, [120.375, 18]),
        ("one_MSFS.obs", 10, True, [1111.111111, 200]),
        ("indented_DAFpop0.obs", 6, False, [120, 25]),
        ("b_DAFpop1.obs", 10, False, [90, 0]),
    ],
)
def test_files_that_settle_their_own_reading_need_no_option(name, size, folded, ends):
    found = read_spectrum(FILES / name)
    assert (found.sample_size, found.folded, [*found.counts[[0, -1]]]) == (size, folded, ends)


@pytest.mark.parametrize(
    ("name", "size", "folded", "ends"),
    [
        ("fixed.tsv", 20, False, [2026, 133]),
        ("savetxt.txt", 20, False, [2026, 133]),
        ("realsfs_old_fold.sfs", 10, True, [1111.111111, 200]),
    ],
)
def test_files_with_two_readings_ask_for_the_sample_size(name, size, folded, ends):
    with pytest.raises(InputError, match="--sample-size"):
        read_spectrum(FILES / name)
    found = read_spectrum(FILES / name, sample_size=size)
    assert (found.sample_size, found.folded, [*found.counts[[0, -1]]]) == (size, folded, ends)


def test_a_joint_spectrum_is_never_taken_for_one_population(write):
    counts, _ = read_joint_spectrum(FILES / "winsfs_2d.sfs")
    assert (counts.shape, counts[0, 1], counts[1, 0]) == ((5, 7), 600, 400)
    with pytest.raises(InputError, match="joint spectrum of 4 and 6 genomes"):
        read_spectrum(FILES / "winsfs_2d.sfs")
    counts[-1, -1] = 5000
    with pytest.raises(InputError, match="--sample-size"):
        read_spectrum(write("realsfs.sfs", " ".join(map(str, counts.ravel()))))


@pytest.mark.parametrize(
    "text",
    [
        "1 observations\n\td0_0\td0_1\nd1_0\t0\t3\nd1_1\t1\t4\nd1_2\t2\t5\n",
        "1 observations. No. of demes and sample sizes are on next line\n2\t1\t2\n0 1 2 3 4 5\n",
    ],
)
def test_fastsimcoals_joint_spectra_have_an_axis_for_each_deme_in_order(write, text):
    assert read_joint_spectrum(write("x.obs", text))[0].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_the_classes_that_a_blueprint_leaves_out_are_masked(write):
    text = BLUEPRINT.format("true", "53 25 10").replace("#smallest", "smallest")
    assert read_spectrum(write("x.blueprint", text)).masked.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("array", "options", "counts"),
    [([99999, *UNFOLDED, 7], {}, UNFOLDED), (FOLDED, {"folded": True}, FOLDED)],
)
def test_an_array_with_two_readings_asks_for_the_sample_size(array, options, counts):
    with pytest.raises(InputError, match="sample_size="):
        read_spectrum(array, **options)
    assert read_spectrum(array, sample_size=6, **options).counts.tolist() == counts


@given(st.integers(4, 60), st.floats(1, 2), st.integers(100, 10**5), st.sampled_from([0, 1]))
def test_a_bare_row_is_read_rightly_or_not_at_all(tmp_path_factory, half, power, singletons, first):
    n, path = 2 * half, tmp_path_factory.getbasetemp() / "row.sfs"
    unfolded = singletons / np.arange(1, n) ** power
    folded = np.append((unfolded + unfolded[::-1])[: half - 1], unfolded[half - 1])
    for row in ([1e8, *unfolded, 3e3][first : n + 1 - first], [1e8, *folded][first:]):
        path.write_text(" ".join(f"{x:f}" for x in row))
        assert read_spectrum(path, sample_size=n).sites == pytest.approx(unfolded.sum())
        with suppress(InputError):
            assert read_spectrum(path).sample_size == n


@given(st.integers(5, 60), st.floats(1, 2), st.integers(1000, 10**5))
def test_a_folded_half_is_not_taken_for_a_whole_spectrum(tmp_path_factory, half, power, middle):
    folded = fold(middle * (np.arange(1, 2 * half) / half) ** -power)
    with pytest.raises(InputError, match=f"folded half, give {2 * half} "):
        read_spectrum(folded)
    path = tmp_path_factory.getbasetemp() / "old_fold.sfs"
    path.write_text(" ".join(f"{x:f}" for x in [2e9, *folded]))
    with pytest.raises(InputError, match=f"or {2 * half},"):
        read_spectrum(path, format="angsd")
    assert read_spectrum(path, format="angsd", sample_size=2 * half).folded


def test_an_array_whose_shape_settles_nothing_says_how_it_was_read(caplog):
    read_spectrum([9, 4, 3], sample_size=4)
    read_spectrum([9, 4, 3], folded=False)
    assert "is taken as" not in caplog.text
    assert read_spectrum([9, 4, 3]).sample_size == 4
    assert "unfolded classes 1..3 of 4 genomes" in caplog.text


@pytest.mark.parametrize("fixed", [0, 5, 40, 105, 200, 300, 1000])
def test_a_last_row_of_fixed_sites_is_never_read_in_silence(write, caplog, fixed):
    counts = [*(2000 // i for i in range(1, 20)), fixed]
    path = write("x", "derived sites\n" + "".join(f"{i} {x}\n" for i, x in enumerate(counts, 1)))
    assert read_spectrum(path, sample_size=20).counts.tolist() == counts[:-1]
    if fixed == counts[-2]:  # which is just what a 21st genome would give
        assert read_spectrum(path).sample_size == 21 and "--sample-size 20" in caplog.text
    else:
        with pytest.raises(InputError, match="21 genomes or 20"):
            read_spectrum(path)


def test_coalscopes_own_table_is_read_back_whole(write):
    spectrum = read_spectrum(np.ma.array([0, 9, 4, 3, 90, 0], mask=[1, 1, 0, 0, 0, 1]))
    assert read_spectrum(write("x.tsv", spectrum.to_tsv())).summary() == spectrum.summary()


@pytest.mark.parametrize(("name", "size"), [("cod.sfs", 136), ("sardine.tsv", 106)])
def test_published_spectra_need_no_option(outside, name, size):
    found = read_spectrum(outside / "spectra" / name)
    assert (found.sample_size, found.folded) == (size, False)


def test_forty_five_published_spectra_need_no_option_as_tables(outside, write):
    for x in json.loads((outside / "spectra" / "freund2023.json").read_text()):
        rows = "".join(f"{i} {count}\n" for i, count in enumerate(x["counts"], 1))
        assert read_spectrum(write("x", "derived sites\n" + rows)).sample_size == x["sample_size"]


def test_a_folded_spectrum_with_masked_sites_is_not_read_as_if_it_had_none(write):
    blueprint = BLUEPRINT.format("true", "53 25 10")
    masked = write("masked.blueprint", blueprint.replace("#smallest", "smallest"))
    for source in (masked, read_spectrum(masked)):
        with pytest.raises(InputError, match="masked"):
            read_joint_spectrum(source)
    whole = write("whole.blueprint", blueprint)
    for source in (whole, read_spectrum(whole)):
        assert read_joint_spectrum(source)[0].tolist() == [0, *FOLDED, 0, 0, 0]


@pytest.mark.parametrize("counts", [FOLDED, [0, *UNFOLDED, 0], [50, 20, -1, 5, 3], [UNFOLDED]])
def test_a_spectrum_is_made_only_of_counts_that_fit_its_sample(counts):
    with pytest.raises(InputError, match="6 genomes needs 5 counts"):
        Spectrum.of(counts, 6)
