import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import ibd
from coalscope.ibd import positions
from verification import ibd_screening as faults


@pytest.fixture(scope="module")
def clean():
    data = faults.clean(seed=2)
    return data, faults.fit(data)


def test_clean_calls_are_left_almost_as_they_are(clean):
    data, found = clean
    assert faults.change(found, faults.fit(data, screen=False)) < 0.005
    assert found.left_out.regions == found.left_out.samples == found.left_out.chromosomes == []


@pytest.mark.parametrize("name", faults.FAULTS)
def test_an_injected_fault_is_left_out_and_reported(clean, name):
    data, wanted = clean
    faulty = faults.FAULTS[name](data, np.random.default_rng(1))
    found = faults.fit(faulty)
    assert faults.change(found, wanted) < min(
        0.03, faults.change(faults.fit(faulty, screen=False), wanted)
    )
    assert found.left_out != wanted.left_out and found.warnings[0].startswith("Left out")


def test_a_chromosome_full_of_false_segments_goes_even_without_positions(clean):
    data, wanted = clean
    faulty = faults.pile_up(data, np.random.default_rng(1), share=1)
    found = faults.fit(faulty | {"segments": faulty["segments"].drop(columns=["start", "end"])})
    assert found.left_out.regions == [("3", 0, 150)]
    assert faults.change(found, wanted) < 0.03


def test_masking_a_third_of_the_genome_in_patches_biases_nothing(clean):
    data, wanted = clean
    rows = [
        (c, s, s + 8_000_000) for c in range(1, 11) for s in range(10**7, 15 * 10**7, 25 * 10**6)
    ]
    mask = pd.DataFrame(rows, columns=["chrom", "start", "end"])
    stats = ibd.stats(
        data["segments"], samples=data["samples"], chromosomes=data["chromosomes"], mask=mask
    )
    assert faults.change(ibd.fit(stats, model="constant"), wanted) < 0.04
    assert stats.summary()["segments"] < 0.5 * wanted.segments


@given(st.integers(0, 10**6))
def test_the_map_that_segments_imply_is_the_one_that_they_came_from(seed):
    rng = np.random.default_rng(seed)
    bp, cm = np.linspace(0, 1e8, 21), np.cumulative_sum(rng.gamma(2, 3, 20), include_initial=True)
    starts = rng.uniform(-5, cm[-1] - 1, 3000)
    spans = np.clip(np.column_stack([starts, starts + 6 + rng.exponential(3, 3000)]), 0, cm[-1])
    found = positions.implied_map(np.interp(spans, cm, bp), np.diff(spans)[:, 0], cm[-1])
    assert found(bp) == pytest.approx(cm, abs=0.2)
