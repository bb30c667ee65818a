import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, ibd
from coalscope.ibd.data import positions
from coalscope.ibd.fitting import geography
from verification import ibd_screening as faults


@pytest.fixture(scope="module")
def clean():
    data = faults.clean(seed=2)
    return data, faults.fit(data)


def test_clean_calls_are_left_almost_as_they_are(clean):
    data, found = clean
    assert faults.change(found, faults.fit(data, screen=False)) < 0.005
    assert found.left_out.regions == found.left_out.samples == found.left_out.chromosomes == []
    assert found.left_out.gaps == found.left_out.misplaced == []


def test_the_half_siblings_that_a_clumped_sample_holds_by_chance_stay():
    data = faults.clean(seed=8, layout="clumped")
    shared_cm = data["segments"].groupby(["id1", "id2"]).length_cm.sum()
    half_siblings = shared_cm.index[shared_cm.between(550, 1000)]
    assert len(half_siblings) > 20
    assert set(half_siblings).isdisjoint(faults.fit(data).left_out.relatives)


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


def test_batches_that_were_called_apart_are_refused(clean):
    found = clean[0]["segments"]
    batch = [found[x].str[1:].astype(int) % 2 for x in ("id1", "id2")]
    with pytest.raises(InputError, match="live near each other but share no segment"):
        faults.fit(clean[0] | {"segments": found[batch[0] == batch[1]]})


def test_islands_too_far_apart_to_share_are_not_taken_for_batches(clean):
    data, wanted = clean
    found, people = data["segments"], data["samples"]
    twin = {
        "segments": found.assign(id1="b" + found.id1, id2="b" + found.id2),
        "samples": people.assign(id="b" + people.id, x=people.x + 1000),
    }
    both = data | {name: pd.concat([data[name], table]) for name, table in twin.items()}
    assert faults.change(faults.fit(both), wanted) < 0.01


@pytest.mark.parametrize("chromosomes", [[3], range(1, 11)])
def test_rows_listed_twice_in_either_order_count_once(clean, chromosomes):
    data, wanted = clean
    found = data["segments"]
    again = found[found.chrom.isin(chromosomes)].rename(columns={"id1": "id2", "id2": "id1"})
    assert faults.change(faults.fit(data | {"segments": pd.concat([found, again])}), wanted) < 1e-6


def test_the_four_copies_that_inbred_lines_share_all_count(clean):
    data = clean[0]
    copies = pd.concat([data["segments"]] * 4)
    stats = ibd.stats(copies, samples=data["samples"], chromosomes=data["chromosomes"])
    assert len(stats.ends) == len(copies)


def test_bins_start_at_the_callers_own_threshold(clean):
    data, wanted = clean
    found = faults.fit(data | {"segments": data["segments"].query("length_cm >= 6")})
    assert faults.change(found, wanted) < 0.03


def test_a_place_in_every_fitted_pair_gives_no_intervals_rather_than_nan(clean):
    data = faults.misplaced(clean[0], np.random.default_rng(1), km=5000)
    stats = ibd.stats(data["segments"], samples=data["samples"], chromosomes=data["chromosomes"])
    found = ibd.fit(stats, model="constant", screen=False, min_distance=1000)
    assert all(x.lower is None or np.isfinite(x.lower) for x in found.parameters.values())


def test_a_start_where_nothing_is_shared_still_reaches_the_peak(clean):
    data, wanted = clean
    assert faults.change(faults.fit(data, start={"sigma": 0.05}), wanted) < 1e-4


def test_a_mask_over_everything_is_refused(clean):
    data = clean[0]
    mask = pd.DataFrame({"chrom": range(1, 11), "start": 0, "end": 10**9})
    with pytest.raises(InputError, match="every segment meets the mask"):
        ibd.stats(
            data["segments"], samples=data["samples"], chromosomes=data["chromosomes"], mask=mask
        )


def test_bases_that_no_segment_spans_take_no_more_than_the_length_left_over():
    starts = np.linspace(0, 45e6, 200)
    spans = np.vstack([np.column_stack([starts, starts + 5e6]) + x for x in (0, 80e6)])
    found = positions.implied_map(spans, np.full(400, 5.0), 100)
    assert found([25e6, 50e6, 80e6, 105e6]) == pytest.approx([25, 50, 50, 75], abs=1)


def test_counting_distant_pairs_by_clumps_barely_moves_the_fit(monkeypatch):
    data = faults.misplaced(faults.clean(1, layout="random", samples=400), np.random.default_rng(1))
    wanted = faults.fit(data)
    monkeypatch.setattr(geography, "_CLUMPING", 10)
    found = faults.fit(data)
    assert found.left_out == wanted.left_out and len(found.left_out.misplaced) == 2
    assert faults.change(found, wanted) < 1e-3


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
