import msprime
import numpy as np
import pandas as pd
import pytest

from coalscope import InputError, api, ibd
from coalscope.ibd.calling import threshold
from coalscope.ibd.calling.breaks import Breaks
from coalscope.ibd.calling.error_model import Broken
from coalscope.ibd.fitting import caller_doubts
from coalscope.ibd.models.theory import Genome
from coalscope.report.ibd import describe
from verification import ibd_callers as callers

MARKS = np.array([*callers.MARKS.values()])
PAIR = pd.DataFrame({"id": ["a", "b"], "x_km": [0, 9], "y_km": [0, 0]})


@pytest.fixture(scope="module")
def true():
    tables = callers.landscape(callers.HISTORIES["constant"], seed=1)
    return tables, callers.fit(tables["segments"], tables, errors="none")


@pytest.fixture(scope="module")
def real():
    if not callers.REAL.is_dir():
        pytest.skip("needs real callers' output in ../shared/troubles")
    return callers.fit(callers.REAL / "true.ibd.gz", callers.real_tables())


def stats_of(segments, tables):
    return ibd.stats(segments, samples=tables["samples"], chromosomes=tables["chromosomes"])


@pytest.mark.parametrize(("cuts", "flaws"), [(0.2, 0), (0, 0.7), (0.1, 0.3)])
def test_the_expected_pieces_are_those_that_breaking_each_segment_gives(cuts, flaws):
    rng, count, edges = np.random.default_rng(1), 60_000, np.arange(4, 12.1, 0.25)
    lengths = np.minimum(rng.exponential(10, count), 150)  # 5 generations old
    names = {"id1": np.arange(count), "id2": count + np.arange(count), "chrom": 1}
    calls = pd.DataFrame(names | {"start": 1, "end": 1e6 * lengths})
    calls = callers.switched(calls, rng, cuts)
    calls = callers.mistyped(calls, rng, flaws)
    breaks = Breaks(cuts, flaws, 1)
    by_age = Broken(breaks, 4).called(np.array([5.0]), edges, Genome.whole([10 * count]))[0]
    seen = np.histogram(calls.length_cm, edges)[0].reshape(2, -1).sum(axis=1)
    for due in (by_age, breaks.pieces(lengths, edges)):
        assert due.reshape(2, -1).sum(axis=1) == pytest.approx(seen, 0.05)


def test_true_segments_are_fitted_as_they_are(true):
    tables, wanted = true
    found = callers.fit(tables["segments"], tables)
    assert found.parameters == wanted.parameters and found.warnings == wanted.warnings


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("0.7 mismatches per cM", "broke a segment"),
        ("0.2 switches per cM", "broke a segment"),
        ("0.2 switches per cM, merged", "seldom overlapping"),
        ("20 markers per cM", "missed segments under"),
    ],
)
def test_a_callers_faults_are_allowed_for_and_reported(true, name, words):
    tables, wanted = true
    calls = callers.CALLERS[name](tables["segments"], np.random.default_rng(1))
    found, plain = (callers.fit(calls, tables, errors=x) for x in ("auto", "none"))
    assert (np.abs(callers.departures(found, wanted)) < MARKS).all()
    assert all(callers.covered(found, wanted)) and not all(callers.covered(plain, wanted))
    assert any(x.startswith("The caller") for x in found.warnings)
    assert words in describe(found).methods


def test_the_intervals_allow_for_not_knowing_the_breaks(true, monkeypatch):
    calls = callers.mistyped(true[0]["segments"], np.random.default_rng(1), 0.7)
    found = callers.fit(calls, true[0]).parameters["sigma"]
    monkeypatch.setattr(caller_doubts, "settled", lambda problem, _, point: (problem, point))
    known = callers.fit(calls, true[0]).parameters["sigma"]
    assert found.upper - found.lower > 1.1 * (known.upper - known.lower)


@pytest.mark.parametrize(
    ("name", "joined", "missed"),
    [
        *(
            (f"hap-ibd_{x}.ibd.gz", "touching", [])
            for x in ("array", "dense", "sparse", "switches")
        ),
        *((f"ibis_{x}.seg.gz", "overlapping", []) for x in ("array", "ibd2")),
        # docs/figures.md has these two misses, each under two standard errors.
        ("hap-ibd_errors.ibd.gz", "touching", ["sigma"]),
        ("hap-ibd_switches_merged.ibd.gz", "overlapping", ["density"]),
    ],
)
def test_real_callers_output_covers_the_fit_to_the_true_segments(real, name, joined, missed):
    found = callers.fit(callers.REAL / name, callers.real_tables())
    assert found.mended.joined == joined and all(callers.covered(found, real))
    beyond = np.abs(callers.departures(found, real)) > MARKS
    assert set(np.array([*callers.MARKS])[beyond]) <= set(missed)


@pytest.mark.parametrize("last", [60, np.inf])
def test_calls_that_join_can_be_fitted_to_any_length(true, last):
    tables = true[0]
    options = {x: tables[x] for x in ("samples", "chromosomes")}
    edges = [4, 5, 6, 8, 12, 20, 45, last]
    stats = callers.stats_of(callers.merged(tables["segments"]), options, lengths_cm=edges)
    due = ibd.fit(ibd.stats(tables["segments"], lengths_cm=edges, **options))
    assert (found := ibd.fit(stats)).mended.joined == "overlapping"
    assert (np.abs(callers.departures(found, due)) < MARKS).all()


@pytest.mark.parametrize("name", ["hap-ibd_errors.ibd.gz", "ibis_ibd2.seg.gz"])
def test_a_measured_table_of_errors_mends_real_output(real, name, tmp_path):
    tables, path = callers.real_tables(), callers.REAL / name
    ibd.errors(callers.REAL / "true.ibd.gz", called=path, **tables).save(tmp_path / "e.tsv")
    found = callers.fit(path, tables, errors=tmp_path / "e.tsv", shortest_true_cm=2.5)
    assert (np.abs(callers.departures(found, real)) < MARKS).all()


def test_breaks_measured_on_one_landscape_mend_another(true):
    other = callers.landscape(callers.HISTORIES["growing"], seed=2)
    rng, (tables, wanted) = np.random.default_rng(1), true
    theirs, ours = (callers.mistyped(x["segments"], rng, 0.6) for x in (other, tables))
    table = ibd.errors(other.pop("segments"), called=theirs, **other)
    assert not table.columns["false_positives"].any()
    assert (
        np.abs(callers.departures(callers.fit(ours, tables, errors=table), wanted)) < MARKS
    ).all()


def test_a_few_calls_below_the_callers_threshold_change_nothing(true):
    tables, segments = true[0], true[0]["segments"]
    long, stray = segments.query("length_cm >= 7"), segments.query("4.1 < length_cm < 7")[:5]
    found = callers.fit(pd.concat([long, stray]), tables)
    assert found.mended.first_length_cm == pytest.approx(7.1, abs=0.15)
    assert np.abs(callers.departures(found, callers.fit(long, tables))).max() < 0.03


@pytest.mark.parametrize("count", [30, 1000, 1_000_000])
@pytest.mark.parametrize("power", [0.3, 2, 4])
def test_complete_calls_are_used_from_the_first_bin(count, power):
    lengths = 4 + 4 * np.random.default_rng(count).pareto(power, count)
    assert threshold.first_usable_cm(lengths, 4, 20) == 4


def test_a_threshold_past_the_last_bin_is_refused(true):
    segments = true[0]["segments"]
    calls = pd.concat([segments.query("length_cm >= 9"), segments.query("4 < length_cm < 7")[:1]])
    options = {x: true[0][x] for x in ("samples", "chromosomes")}
    with pytest.raises(InputError, match="leaves no bin"):
        ibd.fit(ibd.stats(calls, lengths_cm="4:8", **options))


def test_ibd2_does_not_cut_the_segment_that_it_lies_on(write, tmp_path):
    spans = [(10, 13, 1), (13, 18, 2), (18, 20, 1), (30, 36, 1), (50, 54.5, 2), (54.5, 56, 1)]
    rows = (
        f"a\tb\t1\t{s * 1e6:.0f}\t{e * 1e6:.0f}\tIBD{k}\t{s}\t{e}\t{e - s}\t900\t0\t0\n"
        for s, e, k in spans
    )
    path, options = write("x.seg", "".join(rows)), {"samples": PAIR, "chromosomes": {1: 60}}
    assert ibd.stats(path, **options).length_cm.tolist() == [10, 5, 6, 6, 4.5]
    parts = [ibd.stats(path, part=(i, 3), **options) for i in (1, 2, 3)]
    assert api.merge(parts).length_cm.tolist() == [10, 5, 6, 6, 4.5]


def test_merged_segments_have_haplotype_0(write):
    path = write("x.ibd", "a\t0\tb\t0\t1\t1000000\t7000000\t3.5\t6.0\n" * 3)
    assert ibd.stats(path, samples=PAIR, chromosomes={1: 60}).length_cm.tolist() == [6] * 3


@pytest.mark.parametrize("length_cm", [4.2, 5.5])
def test_scaffolds_that_were_never_searched_are_left_out(true, length_cm):
    tables, wanted = true
    scaffolds = pd.DataFrame({"chrom": [f"s{i}" for i in range(200)], "length_cm": length_cm})
    genome = pd.concat([tables["chromosomes"], scaffolds])
    found = callers.fit(tables["segments"], tables | {"chromosomes": genome})
    assert len(found.left_out.chromosomes) == 200
    assert found.values == pytest.approx(wanted.values, 1e-4)


@pytest.mark.parametrize("rule", ["start < 4e7", "start > 2e7 and end < 4e7", "2e7 < end < 3e7"])
def test_rows_repeated_by_overlapping_chunks_count_once(true, rule):
    tables, segments = true[0], true[0]["segments"]
    once = len(stats_of(segments, tables).ends)
    again = segments.query(f"{rule} and length_cm >= 4")
    found = len(stats_of(pd.concat([segments, again]), tables).ends)
    assert abs(found - once) < 0.05 * len(again)


@pytest.mark.parametrize("inbreeding", [0.05, 0.5, 0.9])
def test_the_copies_that_homozygous_samples_share_all_count(true, inbreeding):
    tables, segments = true[0], true[0]["segments"].query("length_cm >= 4")
    copies = 2 ** np.random.default_rng(1).binomial(2, inbreeding, len(segments))
    assert len(stats_of(segments.loc[segments.index.repeat(copies)], tables).ends) == copies.sum()


def test_old_samples_in_a_tree_sequence_share_what_they_would_today():
    options = {"population_size": 200, "sequence_length": 5e7, "recombination_rate": 1e-8}
    today = msprime.sim_ancestry(6, random_seed=1, **options)
    tables = today.dump_tables()
    tables.nodes.time += 490
    people = pd.DataFrame({"id": [f"tsk_{i}" for i in range(6)], "x_km": range(6), "y_km": 0})
    found = [ibd.stats(x, samples=people, rate=1e-8) for x in (today, tables.tree_sequence())]
    assert found[0].length_cm.tolist() == found[1].length_cm.tolist()
