import json

import demes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, ld
from coalscope.ld._vectors import LANES
from coalscope.ld.models import _propagator, basis, stiff, theory
from tests.helpers import DATA
from tests.reference import ld as slow


@pytest.mark.parametrize("path", sorted((DATA / "ld_model").glob("*.json")), ids=lambda p: p.stem)
@pytest.mark.parametrize(("key", "argument"), [("at_r", "r"), ("in_bins", "bins")])
def test_expected_matches_the_reference(path, key, argument):
    case = json.loads(path.read_text())
    found = ld.expected(
        path.with_suffix(".yaml"), samples=case["samples"], **{argument: case[argument]}
    )
    assert list(found) == [*case[key], *case["H"]]
    floor = 1e-4 * np.array(case[key]["pi2_0_0_0_0"])
    for name, wanted in case[key].items():
        assert (abs(found[name] - wanted) <= 1e-5 * np.maximum(np.abs(wanted), floor)).all(), name
    assert {name: found[name] for name in case["H"]} == pytest.approx(case["H"], 1e-9)


def one_deme(start, end, generations, function):
    epochs = [{"start_size": 5000, "end_time": generations}, {"start_size": start, "end_size": end}]
    epochs[1]["size_function"] = function if start != end else "constant"
    return {"time_units": "generations", "demes": [{"name": "A", "epochs": epochs}]}


def check_one_deme(start, end, generations, function, r):
    def size_at(t):
        x = t / generations
        changing = start + (end - start) * x if function == "linear" else start * (end / start) ** x
        return 5000 if t == 0 else changing

    found = ld.expected(one_deme(start, end, generations, function), samples=["A"], r=[r])
    wanted = slow.one_population(size_at, generations, r)
    assert np.hstack([*found.values()]) == pytest.approx(wanted, rel=1e-5, abs=1e-9 * wanted[2])


sizes = st.floats(2, 6).map(lambda x: 10**x)


@given(
    sizes, sizes, st.floats(1, 5000), st.sampled_from(["linear", "exponential"]), st.floats(0, 0.01)
)
def test_one_deme_follows_hill_and_robertson(start, end, generations, function, r):
    check_one_deme(start, end, generations, function, r)


@pytest.mark.parametrize("end", [1, 3])
def test_a_tiny_deme_over_a_long_epoch_is_solved(end):
    check_one_deme(1, end, 1e7, "exponential", 1e-4)


def check_series(rates, n, r, rng):
    equations, no_growth = basis.equations(n), np.empty((1, 0, 4))
    y = np.vstack([rng.random((len(equations.lineages) - 1, LANES)), np.ones(LANES)])[None, None]
    wanted = stiff.propagate(y, r[None], equations.terms, rates[None], n, no_growth)
    _propagator.propagate(y, r[None], equations.terms, rates[None], n, no_growth, 6.0)
    assert y == pytest.approx(wanted, 1e-9)


@given(st.integers(0, 10**6), st.integers(1, 3), st.floats(-3, 4))
def test_the_series_agrees_with_the_matrix_exponential(seed, n, reach):
    rng = np.random.default_rng(seed)
    check_series(rng.random((basis.MIGRATION + n) * n), n, np.linspace(0, 10**reach, LANES), rng)


@pytest.mark.parametrize(("migration", "reach"), [(3.7, 1), (3.7, 495), (300, 1), (300, 1e4)])
def test_the_series_holds_where_migrants_go_in_a_circle(migration, reach):
    rates = np.r_[np.ones(3 * basis.MIGRATION), migration * np.roll(np.eye(3), 1, axis=0).ravel()]
    check_series(rates, 3, np.linspace(0, reach, LANES), np.random.default_rng(1))


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
def test_admixture_agrees_with_listing_every_origin(seed, old, new):
    rng = np.random.default_rng(seed)
    shares, before = rng.dirichlet(np.ones(old), new), basis.equations(old)
    y, padded = rng.random((len(before.lineages), LANES)), np.pad(shares, (0, 1))
    padded[-1, -1], lineages = 1, basis.equations(new).lineages
    found = np.zeros((1, 1, len(lineages), LANES))
    _propagator.descend(y[None, None], before.lookup, padded[None], lineages, found)
    assert found[0, 0] == pytest.approx(slow.descend(y, shares))


def test_wide_bins_are_averaged_exactly():
    edges, graph = [0, 1e-7, 1e-4, 0.05], one_deme(500, 50_000, 2000, "exponential")
    x, weights = np.polynomial.legendre.leggauss(200)
    found = ld.expected(graph, samples=["A"], bins=edges)["DD_0_0"]
    for value, low, high in zip(found, edges, edges[1:]):
        points = ld.expected(graph, samples=["A"], r=low + (high - low) * (x + 1) / 2)["DD_0_0"]
        assert value == pytest.approx(points @ weights / 2, 1e-6)


def islands(count, rate, start_time=None):
    builder = demes.Builder(defaults={"epoch": {"start_size": 1000}})
    names = list("ABCDEFGHI"[:count])
    if start_time:
        builder.add_deme("root", epochs=[{"end_time": start_time}])
    for name in names:
        builder.add_deme(name, ancestors=["root"] if start_time else None)
    if rate:
        builder.add_migration(demes=names, rate=rate)
    return builder.resolve()


def test_islands_without_a_root_are_the_limit_of_an_old_split():
    found, old = (ld.expected(islands(2, 1e-3, t), samples=["A", "B"]) for t in (None, 2e5))
    assert np.hstack([*found.values()]) == pytest.approx(np.hstack([*old.values()]), 1e-7)
    assert found["H_0_0"] == pytest.approx(4 * 2000)  # Strobeck's invariance


def test_a_population_names_its_deme_as_in_a_fit():
    graph = ld.Builder.steady_state(1000).graph(["Lake_Erie"])
    assert ld.expected(graph, samples=["Lake Erie"])["H_0_0"] == pytest.approx(4000)


def test_mutation_scales_two_locus_statistics_twice():
    one, small = (ld.expected(islands(1, 0), samples=["A"], mutation_rate=u) for u in (1, 1e-8))
    assert small["DD_0_0"] == pytest.approx(1e-16 * one["DD_0_0"], rel=1e-12, abs=0)
    assert small["H_0_0"] == pytest.approx(4e-5)


@pytest.mark.parametrize(
    ("graph", "samples", "message"),
    [
        (islands(2, 0), ["A", "B"], "never share an ancestor"),
        (islands(9, 1e-4, 100), ["A"], "the limit is 8"),
        (islands(2, 0, 100), ["Z"], "no deme Z"),
        (islands(2, 0, 100), [("A", 100)], "no sample at 100"),
        (one_deme(9, 9, 9, "") | {"defaults": {"epoch": {"cloning_rate": 0.5}}}, ["A"], "cloning"),
        ({"demes": []}, ["A"], "not a valid Demes model"),
    ],
)
def test_models_that_cannot_be_computed_are_refused(graph, samples, message):
    with pytest.raises(InputError, match=message):
        theory.expected(graph, samples=samples)
