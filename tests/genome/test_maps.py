import numpy as np
import pytest

from coalscope import InputError
from coalscope.genome.maps import read_maps
from tests.helpers import DATA


@pytest.mark.parametrize(
    "text",
    [
        "7.0 rs1 0.5 100\n7.0 rs2 2.5 300\n",
        "7 rs1 0.5 100\n7 rs2 2.5 300\n",
        "Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)\nchr7\t100\t9\t0.5\nchr7\t300\t0\t2.5\n",
        "Position(bp) Rate(cM/Mb) Map(cM)\n100 9 0.5\n300 0 2.5\n",
        "pos\tchr\tcM\n100\t7\t0.5\n300\t7\t2.5\n",
        "position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n100 9 0.5\n300 0 2.5\n",
        "Position(bp)\tMap(cM)\n300\t2.5\n100\t0.5\n",
    ],
)
def test_every_map_layout_gives_the_same_positions(write, text):
    found = read_maps([write("genetic.map", text)]).of("Chr7", is_first=True)
    expected = [float("nan"), 0.005, 0.015, 0.025, float("nan")]
    assert found.morgans([99, 100, 200, 300, 301]) == pytest.approx(expected, nan_ok=True)


def test_maps_without_a_chromosome_column_go_by_their_file_names(write):
    paths = [write(f"map_chr{i}.txt", f"pos cM\n0 0\n10 {i}\n") for i in (1, 2)]
    assert read_maps(paths).of("2", is_first=False).length_cm == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 a 0 100\n1 b 0 200\n", "never changes"),
        ("pos cM\n1 0\n5 2\n9 1\n", "line 4: cM 1 is less"),
        ("1 100 0.5 0.1\n1 200 0.5 0.2\n", "whole number"),
        ("1 a 0 0\n1 b 0.2 1000000\n", "may be in Morgans"),
        ("chr pos genetic_pos\n1 0 0\n1 1000000 0.01\n", "may be in Morgans"),
        ("0 100 1e-8\n50 200 1e-8\n", "line 2: start 50 lies within another"),
        ("0 100 1e-8\n200 150 1e-8\n", "line 2: end 150 is not after"),
        ("start end rate\n0 100 1.5\n", "name the column cMperMb"),
        ("0 100 4e-4\n100 200 1e-4\n", "If it is rho"),
    ],
)
def test_a_bad_map_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        read_maps([write("genetic.map", text)])


@pytest.mark.parametrize(
    ("name", "key"), [("pyrho.rmap", "1"), ("relernn.txt", "2L"), ("decode.txt", "1")]
)
def test_maps_of_rates_add_up_to_decodes_own_cm(name, key):
    ends, cm = np.loadtxt(DATA / "maps" / "decode.txt", skiprows=2, usecols=(2, 4)).T
    found = read_maps([DATA / "maps" / name]).of(key, is_first=True)
    assert 100 * found.morgans([1, *ends]) == pytest.approx([0, *cm])


@pytest.mark.parametrize(
    "text",
    [
        "chrom start end nSites recombRate\nb'2L' 3e6 4e6 9 3e-8\nb'2L' 0 1e6 9 1e-8\n",
        "2L\t0\t1000000\t1e-8\n2L\t3000000\t4000000\t3e-8\n",
        "chr,start,end,rate\n,bp,bp,cM/Mb\n2L,0,1000000,1\n2L,3000000,4000000,3\n",
    ],
)
def test_a_stretch_between_intervals_gets_the_mean_rate(write, caplog, text):
    found = read_maps([write("x.txt", text)]).of("2L", is_first=True)
    assert found.positions_cm == pytest.approx([0, 1, 5, 8])
    assert "no rate for 2,000,000 bases" in caplog.text


def test_morgans_on_short_scaffolds_stop_and_a_header_settles_it(write):
    path = DATA / "maps" / "morgans_short.map"
    with pytest.raises(InputError, match="may be in Morgans"):
        read_maps([path])
    headed = write("x.map", "chr\tid\tcM\tbp\n" + path.read_text())
    assert read_maps([headed]).named["1"].length_cm == 0.005


def test_tabs_and_spaces_may_be_mixed():
    found = read_maps([DATA / "maps" / "mixed_blanks.map"]).named["1"]
    assert (len(found.positions_bp), found.length_cm) == (30, 2.9)
