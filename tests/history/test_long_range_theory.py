import numpy as np
import pytest

from coalscope import ld
from coalscope.history.long_range import theory
from coalscope.history.signal import EDGES, WIDTHS
from tests.reference import long_range as slow

FRACTIONS = np.array([1e-10, 1e-5, 1e-3, 0.05, 0.5])


def uneven(seed, low=30, high=300):
    return np.exp(np.random.default_rng(seed).uniform(np.log(low), np.log(high), len(EDGES)))


def test_powers_of_cells_equal_one_generation_at_a_time():
    sizes, recent = uneven(1), EDGES[1:] < 15_000
    by_generation = np.repeat(sizes[:-1][recent], WIDTHS[recent].astype(int))
    expected = slow.two_locus(by_generation, FRACTIONS)
    assert theory.two_locus(sizes, FRACTIONS)[0] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("sizes", [uneven(2), uneven(3, 1e5, 1e8)])
def test_slopes_equal_finite_differences(sizes):
    table, slopes = theory.two_locus(sizes, FRACTIONS)
    for cell in 0, 1, 30, 70, len(EDGES) - 2, len(EDGES) - 1:
        step = np.exp(1e-3 * (np.arange(len(EDGES)) == cell))
        up, down = (theory.two_locus(sizes * x, FRACTIONS)[0] for x in (step, 1 / step))
        assert (up - down) / 2e-3 / table == pytest.approx(slopes[..., cell] / table, abs=1e-5)


def test_unlinked_sites_have_a_third_of_one_over_the_size():
    found, _ = theory.sigma_d2(np.full(len(EDGES), 1e4), np.array([0.5]))
    assert found == pytest.approx(1 / 3e4, rel=1e-3)


def test_close_sites_agree_with_the_diffusion():
    import demes

    graph = demes.Builder()
    epochs = [{"start_size": 20_000, "end_time": EDGES[60]}, {"start_size": 4000}]
    graph.add_deme("A", epochs=epochs)
    r = np.array([1e-6, 1e-4, 1e-3])
    expected = ld.expected(graph.resolve(), r=r)
    table, _ = theory.two_locus(np.where(EDGES[60] > EDGES, 4000.0, 20_000), r)
    for row, name in zip(table, ["DD_0_0", "Dz_0_0_0", "pi2_0_0_0_0", "H_0_0"]):
        assert row == pytest.approx(expected[name], rel=3e-3)
