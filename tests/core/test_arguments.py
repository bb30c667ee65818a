"""Whatever Python's users pass either works as its plain value does, or is refused by name."""

import inspect
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.typing import ArrayLike

import coalscope
from coalscope import InputError, api, history, ibd, ld, sfs
from coalscope.core.arguments import checked
from tests.helpers import DEMO, RELEASED


class Options(TypedDict, total=False):
    bounds: Mapping[str, tuple[float, float]]
    classes: Sequence[int] | None


@checked
def echo(
    count: int = 1,
    *,
    rate: float | None = None,
    flag: bool = False,
    names: Sequence[str] | None = None,
    size: int | Sequence[int] = 2,
    edges: ArrayLike = (0, 1),
    **options: Unpack[Options],
):
    return locals() | options


@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [
        ("count", 1e2, 100),
        ("count", np.int32(3), 3),
        ("count", None, 1),
        ("rate", np.float32(0.5), 0.5),
        ("rate", np.array(0.5), 0.5),
        ("rate", Fraction(1, 2), 0.5),
        ("flag", np.True_, True),
        ("names", "A, B", ["A", "B"]),
        ("names", np.array(["A", "B"]), ["A", "B"]),
        ("names", {"B", "A"}, ["A", "B"]),
        ("size", np.array([4.0, 6.0]), [4, 6]),
        ("classes", 1, [1]),
        ("classes", range(1, 3), [1, 2]),
        ("edges", 5, [5]),
        ("bounds", {"T": np.array([1.0, 2.0])}, {"T": (1.0, 2.0)}),
        ("bounds", pd.Series({"T": [1, 2]}), {"T": (1, 2)}),
    ],
)
def test_a_value_becomes_the_plain_one(name, value, wanted):
    assert repr(echo(**{name: value})[name]) == repr(wanted)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("count", 1.5, "a whole number, not 1.5"),
        ("count", np.inf, "a whole number, not inf"),
        ("count", True, "a whole number, not True"),
        ("rate", "1e-8", "a number, not '1e-8'"),
        ("flag", "no", "True or False, not 'no'"),
        ("size", [2, "x"], "a whole number or a list in which each value is a whole number"),
        ("edges", [[1], [2, 3]], "an array of numbers"),
        ("bounds", {"T": 5000}, "a dictionary in which each value is (a number, a number)"),
    ],
)
def test_anything_else_is_refused_by_name(name, value, words):
    with pytest.raises(InputError) as refusal:
        echo(**{name: value})
    assert f"{name} must be {words}" in str(refusal.value)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=4,
)


@given(ANYTHING)
def test_no_value_raises_another_error_or_changes_twice(value):
    for name in ("count", "rate", "flag", "names", "size", "classes", "bounds"):
        try:
            once = echo(**{name: value}).get(name)
        except InputError:
            continue
        assert repr(echo(**{name: once}).get(name)) == repr(once)


def test_every_public_function_checks_its_arguments():
    public = [getattr(method, name) for method in (ibd, ld, sfs) for name in method.__all__]
    public += [api.check, api.compare, api.load, api.merge, api.plot, api.report]
    functions = [x for x in public if inspect.isfunction(x)]
    assert len(functions) > 25
    assert [x for x in functions if x.__code__ is not echo.__code__] == [ld.expected]


def test_stats_made_with_numpys_numbers_can_be_saved(tmp_path):
    options = {"samples": DEMO / "pops.tsv", "region": "1", "jobs": np.int64(1)}
    ld.stats(DEMO / "genotypes.vcf.gz", rate=np.float64(1e-8), **options).save(tmp_path / "x.npz")
    assert coalscope.load(tmp_path / "x.npz").rate == 1e-8


def test_a_fit_takes_the_values_that_a_notebook_holds():
    common = {"model": "beta", "intervals": "none"}
    found = sfs.fit(RELEASED / "spectrum.fs", seed=None, loci=1e2, mask_classes=1, **common)
    wanted = sfs.fit(RELEASED / "spectrum.fs", loci=100, mask_classes=[1], **common)
    assert (found.values, found.provenance.options) == (wanted.values, wanted.provenance.options)
    with pytest.raises(InputError, match="bounds must be"):
        ld.fit(RELEASED / "ld.npz", model="split-mig", bounds={"T": 5000})


def test_a_mistyped_keyword_gets_the_nearest_one():
    with pytest.raises(InputError, match=r"fit has no keyword interval.\nDid you mean intervals\?"):
        ld.fit("ld.npz", model="snm", interval="none")
    with pytest.raises(InputError, match=r"Did you mean rate\?"):
        history.fit("x.vcf", recombination_rate=1e-8)


def test_another_methods_stats_are_named_as_such():
    with pytest.raises(InputError, match=r"must be ibd\.Stats or .*, not ld\.Stats\."):
        ibd.fit(coalscope.load(RELEASED / "ld.npz"))


@pytest.mark.parametrize("name", ["ld.npz", "ld.json"])
def test_pythons_prompt_shows_what_the_terminal_does(cli, name):
    assert repr(coalscope.load(RELEASED / name)) + "\n" == cli.run("show", RELEASED / name).stdout


def test_text_in_place_of_a_models_number_is_named():
    with pytest.raises(InputError, match=r"alpha must be a number, not '1\.5'"):
        sfs.Beta(alpha="1.5")
