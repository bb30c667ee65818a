"""The lattice and the segments that it predicts."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from coalscope.ibd.mapping.model import grid as grids
from coalscope.ibd.mapping.model.lattice import Ages, Lattice, Walk
from tests.reference import maps

TIMES = np.geomspace(0.1, 300, 12)
AGES = Ages(TIMES, TIMES[:, None] ** 2 * np.exp(-np.outer(TIMES, [0.08, 0.2])))
SAMPLES = 5 + 10.0 * np.indices((4, 4)).reshape(2, -1).T
BAY = shapely.box(0, 0, 40, 40) - shapely.box(19, 12, 21, 41)


@pytest.fixture(scope="module")
def grid():
    return grids.laid_out(SAMPLES, BAY, 10, 16)


@settings(max_examples=5)
@given(seed=st.integers(0, 1000), pull=st.floats(0, 2))
def test_sharing_matches_the_matrix_exponential(grid, seed, pull):
    rng = np.random.default_rng(seed)
    sigmas, densities = (rng.lognormal(1, 0.7, len(x)) for x in (grid.edges, grid.sizes))
    walk, each = Walk.of(grid, sigmas, densities, pull), np.arange(len(grid.sizes))
    ends = np.transpose(np.triu_indices(len(each)))
    found = Lattice.of(walk, each).sharing(AGES, ends)
    assert found == pytest.approx(maps.sharing(walk, *AGES)[*ends.T], rel=1e-7, abs=1e-12)


@pytest.mark.parametrize("pull", [0, 1.5])
def test_the_slopes_of_sharing_match_its_differences(grid, pull):
    rng, each = np.random.default_rng(1), np.arange(len(grid.sizes))
    sigmas, densities = (rng.lognormal(1, 0.5, len(x)) for x in (grid.edges, grid.sizes))
    walk, ends = Walk.of(grid, sigmas, densities, pull), np.transpose(np.triu_indices(len(each)))
    chain = rng.normal(size=(3, len(sigmas) + len(each))) * [[1], [0], [1]]
    scale = rng.uniform(1, 2, (len(ends), 2))
    found = Lattice.of(walk, each).slopes(AGES, ends, pull, csr_array(chain, dtype="f4"), scale)

    def sharing(logs):
        flows, people = np.split(np.exp(logs), [len(sigmas)])
        moved = walk.flows * flows, walk.weights * people**pull, walk.diploids * people
        return scale * Lattice.of(Walk(walk.edges, *moved), each).sharing(AGES, ends)

    due = np.array([(sharing(1e-5 * x) - sharing(-1e-5 * x)) / 2e-5 for x in chain])
    assert np.abs(found - due).max() < 1e-4 * np.abs(due).max()


def test_no_step_crosses_a_bay(grid):
    assert 0.99 * BAY.area < grid.sizes.sum() <= BAY.area  # slivers are dropped
    assert not shapely.intersects(
        shapely.linestrings(grid.centres[grid.edges]), shapely.LineString([(20, 20), (20, 40)])
    ).any()
    assert len(set(grid.parts)) == 1


@pytest.fixture(scope="module")
def square():
    samples = 5 + 10.0 * np.indices((20, 20)).reshape(2, -1).T
    return samples, grids.laid_out(samples, shapely.box(0, 0, 200, 200), 10, 400)


@given(degrees=st.floats(0, 180))
def test_a_barrier_is_as_long_on_the_grid_at_any_angle(square, degrees):
    """The flow across it is the sum of the cosines, so that sum must be its length."""
    samples, grid = square
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    line = shapely.LineString([(101, 102) - 90 * along, (101, 102) + 90 * along])
    crossed = grid.crossed_by([line], samples)
    assert crossed.crossings.sum() * crossed.spacing_km == pytest.approx(180, rel=0.08)
