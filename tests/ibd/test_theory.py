import itertools as it

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, ibd
from coalscope.ibd import calling, geography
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
    found = calling.FastIbd(shortest).called(t, edges, np.array([25.0]))
    wanted = [[slow.called_in_bin(x, a, b, 25, shortest) for a, b in it.pairwise(edges)] for x in t]
    assert found == pytest.approx(np.array(wanted), rel=1e-3)


@given(st.integers(0, 10**6), st.integers(2, 60), st.booleans())
def test_pairs_are_all_counted_at_their_distances(seed, count, geographic):
    rng = np.random.default_rng(seed)
    coordinates = rng.uniform([-80, -180], [80, 180], (count, 2))[rng.integers(count, size=count)]
    ends = np.array(list(it.combinations(range(count), 2)), np.int32)
    found = geography.survey(coordinates, geographic, ends)
    exact = slow.all_distances(coordinates, geographic)
    # Near the antipodes a chord says little of the arc, so compare chords there.
    chord = (lambda d: np.sin(np.array(d) / 2 / 6371.0088)) if geographic else np.array
    assert chord(found.distances_km[found.group]) == pytest.approx(
        chord(exact), rel=0.032, abs=1e-9
    )
    counted = np.zeros_like(found.pairs)
    np.add.at(counted, (found.link, found.group), 1)
    assert (counted == found.pairs).all()
