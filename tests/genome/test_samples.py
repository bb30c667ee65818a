import pytest

from coalscope.genome.samples import read_populations


@pytest.mark.parametrize(
    "text",
    [
        "a A\nb B\n",
        "Our samples\t\n\t\na\tA\nb\tB\n",
        "Our samples\na\tA\nb\tB\n",
        "a\tA \n\nb\t\tB\n",
    ],
)
def test_two_bare_columns_are_id_and_population(write, text):
    assert read_populations(write("pops.txt", text)).members() == {"A": ["a"], "B": ["b"]}
