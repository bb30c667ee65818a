import pytest

from coalscope import InputError
from coalscope.genome.maps import read_maps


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
    ],
)
def test_a_bad_map_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        read_maps([write("genetic.map", text)])
