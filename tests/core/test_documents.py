import gzip

import pytest

from coalscope import InputError
from coalscope.core.documents import read_yaml
from coalscope.demography.graphs import read_graph


def multiplying(form):
    steps = (f"a{i}: &a{i} " + form % ",".join([f"*a{i - 1}"] * 9) for i in range(1, 15))
    return "\n".join(["a0: &a0 {k: 1}", *steps])


def test_aliases_merges_and_no_break_spaces_are_read(write):
    text = "a:\xa0&a {k: 1}\nb: {<<: *a, j: 2}\n"
    assert read_yaml(write("x.yaml", text)) == {"a": {"k": 1}, "b": {"k": 1, "j": 2}}


def test_an_address_in_a_list_is_read(write):
    assert read_yaml(write("x.yaml", "doi: [http://x.y/z?q]")) == {"doi": ["http://x.y/z?q"]}


@pytest.mark.parametrize(
    "text",
    [
        multiplying("[%s]"),
        multiplying("{<<: [%s]}"),
        "a: &a [*a]",
        "a: " + "[" * 20 + "]" * 20,
        "#" * 2_000_000,
    ],
    ids=["aliases", "merges", "cycle", "depth", "size"],
)
def test_a_small_file_that_would_swell_is_refused(write, text):
    with pytest.raises(InputError, match="the limits are"):
        read_yaml(write("x.yaml.gz", gzip.compress(text.encode())))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("demes:\n\t- a", "line 2: not valid YAML"),
        ("just words", "key: value"),
        ("```yaml\na: 1\n```", "Remove the lines of ```"),
    ],
)
def test_bad_yaml_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        read_yaml(write("model.yaml", text))


def test_generations_are_generations_in_any_letter_case(write):
    text = "time_units: Generations\ndemes: [{name: a, epochs: [{start_size: 9}]}]\n"
    assert read_graph(write("x.yaml", text)).time_units == "generations"
    with pytest.raises(InputError, match="generation_time"):
        read_graph(write("y.yaml", text + "generation_time: 25\n"))
