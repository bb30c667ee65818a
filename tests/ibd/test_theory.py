import itertools as it

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, ibd
from coalscope.ibd.calling import error_model
from coalscope.ibd.fitting import geography, preparation, starting_values
from coalscope.ibd.fitting.habitats import outlines
from coalscope.ibd.models import catalogue, theory
from coalscope.inference.problem import linearise
from tests.helpers import DATA
from tests.reference import ibd as slow


@pytest.mark.parametrize("row", list(pd.read_csv(DATA / "ibd_expected.tsv", sep="\t").itertuples()))
def test_expected_matches_the_reference_table(row):
    found = ibd.expected(
        ibd.PowerLaw(sigma=row.sigma, density=row.density, beta=row.beta),
        distances=[row.distance],
        length_edges_cm=[row.from_cm, row.to_cm],
        chromosomes_cm=[row.chromosome_cm],
        edge_effects=row.edge_effects,
    )
    assert found[0, 0] == pytest.approx(np.exp(row.log_expected), rel=1e-6, abs=0)


@given(st.floats(0.01, 300), st.floats(-2, 3), st.lists(st.floats(3, 300), min_size=1, max_size=3))
def test_expected_matches_the_closed_form(r, beta, chromosomes):
    edges, model = [2, 4.5, 20, np.inf], ibd.PowerLaw(sigma=3, density=2, beta=beta)
    found = ibd.expected(model, distances=[r], length_edges_cm=edges, chromosomes_cm=chromosomes)
    longer = [sum(slow.longer_than(x, r, 3, 2, beta, g) for g in chromosomes) for x in edges]
    assert found[0] == pytest.approx([float(a - b) for a, b in it.pairwise(longer)], 1e-6, 0)


def test_at_distance_zero_whole_chromosomes_are_endless_but_a_bin_is_finite():
    model, edges = ibd.PowerLaw(sigma=2, density=1), [4, 6, np.inf]
    found = ibd.expected(model, distances=[0], length_edges_cm=edges, chromosomes_cm=[150])
    assert found[0] == pytest.approx([0.12837303530346224, np.inf])


@pytest.mark.parametrize(
    "change", [{"distances": [-1]}, {"length_edges_cm": [6, 4]}, {"chromosomes_cm": []}]
)
def test_impossible_arguments_are_refused(change):
    good = {"distances": [1], "length_edges_cm": [4, 6], "chromosomes_cm": [100]}
    with pytest.raises(InputError):
        ibd.expected(ibd.PowerLaw(sigma=1, density=1), **good | change)


@pytest.mark.parametrize("shortest", [0.014, 1])
def test_called_segments_match_nested_quadrature(shortest):
    t, edges = np.array([1.0, 20, 300]), np.array([4, 4.1, 9, 20])
    found = error_model.FastIbd(shortest).called(t, edges, theory.Genome.whole([25]))
    wanted = [[slow.called_in_bin(x, a, b, 25, shortest) for a, b in it.pairwise(edges)] for x in t]
    assert found == pytest.approx(np.array(wanted), rel=1e-3)


@given(st.integers(0, 10**6), st.integers(2, 60), st.booleans())
def test_pairs_are_all_counted_at_their_distances(seed, count, geographic):
    rng = np.random.default_rng(seed)
    coordinates = rng.uniform([-80, -180], [80, 180], (count, 2))[rng.integers(count, size=count)]
    ends = np.array(list(it.combinations(range(count), 2)), np.int32)
    found = geography.pairs_of(coordinates, geographic)
    link, row = found.locate(ends)
    exact = slow.all_distances(coordinates, geographic)
    # Near the antipodes a chord says little of the arc, so compare chords there.
    chord = (lambda d: np.sin(np.array(d) / 2 / 6371.0088)) if geographic else np.array
    assert chord(found.distances_km[row]) == pytest.approx(chord(exact), rel=0.032, abs=1e-9)
    counted = np.zeros_like(found.pairs)
    np.add.at(counted, (link, row), 1)
    assert (counted == found.pairs).all()


@pytest.mark.parametrize("directional", [False, True])
def test_pairs_counted_by_clumps_are_all_there_near_their_distances(monkeypatch, directional):
    monkeypatch.setattr(geography, "_CLUMPING", 2)
    rng = np.random.default_rng(1)
    towns = 1000 * rng.random((12, 2)).repeat(60, axis=0) + rng.normal(size=(720, 2))
    xy, ends = towns[rng.integers(720, size=800)], np.transpose(np.triu_indices(800, 1))
    found = geography.pairs_of(xy, False, directional=directional)
    link, row = found.locate(ends.astype(np.int32))
    counted = np.zeros_like(found.pairs)
    np.add.at(counted, (link, row), 1)
    assert (counted == found.pairs).all() and len(found.cloud.starts) < 100
    exact = np.hypot(*(xy[ends[:, 0]] - xy[ends[:, 1]]).T)
    assert found.distances_km**2 == pytest.approx(np.bincount(row, exact**2) / counted.sum(axis=0))
    assert (abs(found.distances_km[row] - exact) <= np.maximum(0.2 * exact, 1e-9)).all()


@pytest.mark.parametrize(
    "history",
    [
        ibd.Exponential(sigma=3, density=5, growth=0.08, growth_start=27),
        ibd.Epochs(sigma=3, densities=[4, 0.2, 1], times=[8, 31]),
        ibd.PowerSum(sigma=3, densities=[1, 300], betas=[0, 2]),
        ibd.PowerLaw(sigma=3, density=1, sigma_past=1, sigma_change=12),
    ],
)
def test_any_history_matches_nested_quadrature(history):
    found = ibd.expected(history, distances=[15], length_edges_cm=[4, 7, 50], chromosomes_cm=[40])
    assert found[0] == pytest.approx(
        [slow.by_ages(history, 15, *x, 40) for x in ((4, 7), (7, 50))], 1e-6
    )


@pytest.mark.parametrize("ends", [0, 1])
def test_a_stretch_beside_a_mask_lacks_the_segments_that_reach_it(ends):
    history, (t, widths) = ibd.PowerLaw(sigma=3, density=1), theory.ages(1e-3, 2000, (), 0.5, 6)
    segments = theory.segments(
        t, np.array([4, 7, 50.0]), theory.Genome(np.array([12.0]), np.array([ends]))
    )
    found = widths * theory.coalescence(np.array([225]), 9 * t, t**0)[0] @ segments
    assert found == pytest.approx(
        [slow.by_ages(history, 15, *x, 12, ends) for x in ((4, 7), (7, 50))], 1e-6
    )


def test_dispersal_along_the_major_axis_is_that_of_a_larger_sigma():
    options = {"distances": [20], "length_edges_cm": [4, 6], "chromosomes_cm": [100]}
    stretched = ibd.PowerLaw(sigma=2, density=1, stretch_ne=np.log(4))
    for bearing, sigma in ((45, 4), (135, 1)):
        alike = ibd.PowerLaw(sigma=sigma, density=4 / sigma**2)
        assert ibd.expected(stretched, bearing=bearing, **options) == pytest.approx(
            ibd.expected(alike, **options)
        )


@pytest.mark.parametrize(
    ("errors", "habitat"), [("none", "plane"), ("fastibd", [190, 260, 190, 300])]
)
def test_the_power_laws_exact_slopes_match_finite_differences(errors, habitat):
    stats = ibd.simulate(ibd.PowerLaw(sigma=5, density=0.3), samples=25, seed=1).stats()
    data = preparation.prepare(stats, screen=False, directional=False, habitat=None)
    caller = error_model.caller(errors, 1, 1500, 2)
    outline = outlines.outline_of(stats, habitat, False)
    sharing = starting_values.first_fit(data, caller, "places", 0, outline).problem.sharing
    space = catalogue.MODELS["power"].space(catalogue.Guess(sigma=4, density=0.2))
    point = space.start + 0.3
    rates, slopes = linearise(lambda x: sharing.at(x).rates.ravel(), space, point, 1e-7)
    found = sharing.log_slopes(space, point).reshape(slopes.shape)
    assert found == pytest.approx(slopes / rates, rel=1e-4, abs=1e-5)
