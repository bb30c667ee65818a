import pytest

from coalscope import InputError
from coalscope.genome.chromosomes import chromosome_in, chromosome_key, read_chromosome_lengths


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("chr1 5\n1 6", "listed twice"),
        ("1 248956422", "--rate for lengths in bases"),
        ("1 5\nTotal 5", "sum"),
    ],
)
def test_bad_chromosome_lengths_are_refused(write, rows, message):
    with pytest.raises(InputError, match=message):
        read_chromosome_lengths(write("lengths.txt", f"chrom length_cm\n{rows}\n"))


@pytest.mark.parametrize(
    ("name", "chromosome"),
    [
        ("plink.chr20.GRCh38.map", "20"),
        ("mapChromosome_2L.txt", "2l"),
        ("chrXIV.trees", "xiv"),
        ("chrLG7.map", "lg7"),
        ("chrA.map", "a"),
        ("poplar_Chr01.map", "1"),
        ("Oreochromis_chr1.map", "1"),
        ("Chrysemys_chr2.match", "2"),
        ("ochre_chr3.map", "3"),
        ("synchronised.trees", None),
        ("all_chromosomes.match", None),
    ],
)
def test_a_word_with_chr_in_it_is_not_a_files_chromosome(name, chromosome):
    assert chromosome_in(name) == chromosome


def test_spellings_of_one_number_are_one_chromosome():
    assert {*map(chromosome_key, ["1", "chr1", "Chr01", "01", "1.0", "chromosome_1"])} == {"1"}
    names = ["1", "10", "0", "1.1", "1a", "LG1", "scaffold_1"]
    assert len({*map(chromosome_key, names)}) == len(names)


def test_a_heading_settles_the_unit_of_lengths(write):
    assert read_chromosome_lengths(write("x", "chrom length_bp\n1 5000\n"), 1e-6) == pytest.approx(
        {"1": 0.5}
    )
    with pytest.raises(InputError, match="not between 0 and 10,000 cM"):
        read_chromosome_lengths(write("x", "chrom length_cm\n1 50000000\n"), 1e-8)
