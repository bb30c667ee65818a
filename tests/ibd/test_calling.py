import gzip
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import coalscope
from coalscope import ibd
from coalscope.core.errors import InputError
from coalscope.genome.maps import ChromosomeMap
from coalscope.genotypes import partitions
from coalscope.genotypes.quality import outliers
from coalscope.genotypes.quality.dosages import Dosages
from coalscope.genotypes.quality.excerpts import read_excerpt
from coalscope.genotypes.sites import SiteReader, Sites
from coalscope.genotypes.sources import open_sources
from coalscope.ibd.calling import _kernels, _renewal, call, homozygotes, search, searched
from tests.reference import ibd as reference

TRUTH = ibd.PowerLaw(sigma=5, density=0.3)


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sim")
    ibd.simulate(
        TRUTH, samples=100, chromosomes_cm=[100] * 4, snps_per_cm=40, seed=1, output=folder
    )
    return folder


@pytest.fixture(scope="module")
def lines(sim):
    return gzip.decompress((sim / "genotypes.vcf.gz").read_bytes()).decode().splitlines()


@pytest.fixture(scope="module")
def stats(sim):
    return stats_of(sim, sim / "genotypes.vcf.gz")


def stats_of(sim, source, **options):
    return ibd.stats(source, samples=sim / "samples.tsv", rate=1e-8, jobs=1, **options)


def rewritten(path, lines, change):
    """`change` takes a record's number and cells, and returns its cells or None."""
    rows = (x.split("\t") for x in lines)
    rows = (x if x[0][0] == "#" else change(i, x) for i, x in enumerate(rows))
    path.write_text("".join("\t".join(x) + "\n" for x in rows if x))
    return path


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.to_frame(), b.to_frame())
    assert (a.searched, a.chromosomes_cm) == (b.searched, b.chromosomes_cm)
    assert a.summary() == b.summary()


@pytest.mark.parametrize(("seed", "samples", "fewest"), [(1, 9, 1), (2, 20, 2), (3, 8, 3)])
def test_the_runs_are_those_of_the_plain_definition(seed, samples, fewest):
    rng = np.random.default_rng(seed)
    copies = rng.choice([-1, 0, 1, 2], (900, samples), p=[0.05, 0.1, 0.75, 0.1])
    copies[:, :2] = 0, 2  # so that every site is used
    bp = (
        np.sort(rng.choice(20_000_000, 900, replace=False)) + 1 + 5_000_000 * (np.arange(900) > 333)
    )
    alleles = np.int8([[0, 0], [0, 1], [1, 1], [-1, -1]])[copies].reshape(900, -1)
    batches = [Sites("1", bp[x], alleles[x], x) for x in np.split(np.arange(900), [5, 64, 300])]
    whole = homozygotes.packed("1", batches, ChromosomeMap.uniform(1e-8), Counter())
    stretches = list(whole.stretches(4))
    assert [len(x.positions_bp) for x in stretches] == [334, 566]
    for stretch, own in zip(stretches, np.split(copies, [334])):
        runs = stretch.runs(fewest, 1.7)
        due = reference.runs_without_opposite_homozygotes(own, stretch.positions_cm, fewest, 1.7)
        assert len(due) > 5
        assert np.column_stack([runs[:, :2], stretch.cm[runs[:, 2:]]]) == pytest.approx(due)


def test_the_surely_shared_words_are_those_of_the_plain_definition():
    rng = np.random.default_rng(1)
    copies = rng.choice([-1, 0, 1, 2], (64 * 60, 4), p=[0.3, 0.05, 0.6, 0.05])
    copies[:, 2:] = 0, 2  # so that every site is used
    alleles = np.int8([[0, 0], [0, 1], [1, 1], [-1, -1]])[copies].reshape(len(copies), -1)
    sites = Sites("1", bp := np.arange(1, len(copies) + 1), alleles, bp)
    bits = homozygotes.packed("1", [sites], ChromosomeMap.uniform(1e-8), Counter()).bits
    found = _kernels.words_by_evidence(bits, np.int32([[0, 1, 0, 59]]), 0.0171, 2.0)
    evidence, called, mismatches = reference.surely_shared_words(*copies.T[:2], 0.0171, 2).T
    grades = (16 * np.log2(evidence / 2)).astype(int)
    due = [np.bincount(grades, x, 128) for x in (None, called * (mismatches == 0), mismatches == 1)]
    assert 10 < len(grades) < 55 and (due == found.T).all()


def test_every_pair_of_many_samples_is_searched_once():
    bits, cm = np.zeros((2, 3, 300), np.uint64), np.linspace(0, 10, 100)
    runs = homozygotes.Homozygotes("1", np.arange(100), cm, bits).runs(1, 4)
    assert (runs[:, :2] == np.transpose(np.triu_indices(300, 1))).all()


def test_the_runs_among_random_mismatches_give_an_exponential_overshoot():
    rng, counts = np.random.default_rng(1), np.zeros(200)
    mismatches = np.packbits(rng.random((2000, 64 * 40)) < 0.02, axis=1).view(np.uint64)
    _kernels.count_runs(mismatches, np.pad(np.arange(64 * 40) / 5, 1, "edge"), 1, counts)
    clear = searched.clear_of_mismatches(counts)
    assert clear[:30] == pytest.approx(0.98 ** (5 * np.arange(30)), rel=0.03)


def test_the_renewal_equation_agrees_with_segments_laid_at_random():
    rng, size, mean, per_step, share = np.random.default_rng(1), 3_000_000, 12, 0.02, 0.2
    starts = rng.uniform(0, size, rng.poisson(per_step * size))
    ends = starts + rng.exponential(mean, len(starts))
    begun, ended = (
        np.bincount(np.ceil(x).astype(int), None, 2 * size)[:size] for x in (starts, ends)
    )
    stops = np.cumsum((rng.random(size) < share) & (np.cumsum(begun - ended) == 0))
    steps = np.arange(41)
    covering = per_step * mean * np.exp(-steps[None, :-1] / mean)
    clear = _renewal.clear_of_ends((1 - share) ** steps, covering)[0]
    seen = [np.mean(stops[k:] == stops[:-k]) for k in (1, 5, 10, 20)]
    assert clear[[1, 5, 10, 20]] == pytest.approx(seen, rel=0.03)


def test_the_fit_to_genotypes_is_that_to_their_true_segments(sim, stats):
    tables = {"samples": sim / "samples.tsv", "chromosomes": sim / "chromosomes.tsv"}
    true = ibd.stats(sim / "segments.tsv", **tables)
    due, found = (ibd.fit(x, model="constant") for x in (true, stats))
    assert found.calling == stats.summary()["calling"]
    for name, within in ("sigma", 0.05), ("density", 0.12):
        assert found.parameters[name].estimate == pytest.approx(
            due.parameters[name].estimate, rel=within
        )
    naive = ibd.fit(stats, model="constant", errors="none")
    assert naive.parameters["density"].estimate < 0.8 * due.parameters["density"].estimate


@pytest.mark.parametrize("name", ["calls.tsv", "calls.tsv.gz"])
def test_the_file_of_calls_gives_the_same_stats(sim, stats, tmp_path, name):
    called = ibd.call(sim / "genotypes.vcf.gz", rate=1e-8, jobs=2)
    called.save(tmp_path / name)
    called.save(tmp_path / name)  # it knows its own file
    assert_same(stats_of(sim, tmp_path / name), stats)
    table = pd.read_csv(tmp_path / name, sep="\t", comment="#")
    assert (
        len(table) == json.loads(json.dumps(called.summary()))["segments"] == len(called.to_frame())
    )
    stats.save(tmp_path / "stats.npz")
    assert_same(coalscope.load(tmp_path / "stats.npz"), stats)


def test_an_edited_file_of_calls_is_refused(sim, tmp_path):
    ibd.call(sim / "genotypes.vcf.gz", rate=1e-8, region="1").save(path := tmp_path / "calls.tsv")
    path.write_text("".join(path.read_text().splitlines(True)[:-5]), "utf-8-sig")  # as Notepad does
    with pytest.raises(InputError, match="was written with"):
        stats_of(sim, path)
    path.write_text(path.read_text().replace('"version":1}', '"version":99}'))
    with pytest.raises(InputError, match="newer than this release"):
        stats_of(sim, path)


def test_parts_and_chromosomes_merge_to_one_run(sim, stats, lines, tmp_path):
    vcf = rewritten(tmp_path / "a.vcf", lines, lambda _, x: x)
    pieces = [stats_of(sim, vcf, part=(i, 5)) for i in (5, 2, 1, 4, 3)]
    assert_same(coalscope.merge(*pieces), stats)
    files = [tmp_path / f"{i}.tsv" for i in range(5)]
    for i, file in enumerate(files, 1):
        ibd.call(vcf, rate=1e-8, part=(i, 5), jobs=1).save(file)
    assert_same(stats_of(sim, files[::-1]), stats)
    with pytest.raises(InputError, match="part 1 of 5"):
        stats_of(sim, files[1:])
    first, second = (stats_of(sim, ibd.call(vcf, rate=1e-8, region=x)) for x in "12")
    assert coalscope.merge(second, first).searched == stats.searched[:2]
    with pytest.raises(InputError, match="overlaps"):
        coalscope.merge(first, first)


def test_tasks_hold_each_chromosome_whole_and_once(lines, tmp_path):
    def rename(i, cells):
        return [f"{cells[0]}_{np.searchsorted([20, 25, 30, 4005, 9000], i)}", *cells[1:]]

    (source,) = open_sources(rewritten(tmp_path / "a.vcf", lines, rename))
    found, due = Counter(), Counter()
    for number, task in enumerate(tasks := partitions.by_chromosome([source], None)):
        for sites in task.sites(source.samples):
            found[number, sites.chromosome] += len(sites.positions)
    for sites in SiteReader(source, None):
        due[sites.chromosome] += len(sites.positions)
    assert len(tasks) > 4
    assert [(name, n) for (_, name), n in found.items()] == list(due.items())


def test_errors_are_measured_and_forgiven(sim, lines, tmp_path):
    rng = np.random.default_rng(1)

    def spoil(_, cells):
        for i in 9 + np.flatnonzero(rng.random(100) < 0.01):
            cells[i] = rng.choice(["0/0", "1/1"]) if cells[i] == "0/1" else "0/1"
        return cells

    found = stats_of(sim, rewritten(tmp_path / "a.vcf", lines, spoil)).summary()["calling"]
    # At 2pq of a segment's sites one sample is heterozygous, and half of its errors mismatch.
    assert found["errors_per_cm"] == pytest.approx(40 * 0.39 * 0.01 / 2, rel=0.2)
    assert found["breaks_per_cm"] < 0.02 and found["power"] > 0.9


def test_missing_calls_pass_neither_for_errors_nor_for_sharing():
    made = ibd.simulate(TRUTH, samples=64, chromosomes_cm=[100] * 4, snps_per_cm=150, seed=1)
    rng, is_poor, found = np.random.default_rng(1), np.arange(64) % 2 == 0, []
    for bp, true in made.genotypes.chromosomes():
        alleles = true.astype(np.int8) ^ (rng.random(true.shape) < 0.002)
        alleles[(rng.random((len(bp), 64)) < 0.5 * is_poor).repeat(2, axis=1)] = -1
        sites = [Sites("1", bp, alleles, bp)]
        whole = homozygotes.packed("1", sites, ChromosomeMap.uniform(1e-8), Counter())
        found.append(search.search(whole, 4, np.zeros(0, int)))
    # Errors are as in the test above, at the quarter of the sites that two poor samples have.
    errors = np.mean([x.stretch.errors_per_cm for x in found])
    assert errors == pytest.approx(150 * 0.39 * 0.004 / 2 / 4, rel=0.3)
    rich, _, poor = np.bincount(is_poor[np.vstack([x.ends for x in found])].sum(axis=1))
    assert poor > 300 and poor == pytest.approx(rich, rel=0.25)


def test_duplicates_do_not_hide_the_errors(lines, tmp_path):
    rng = np.random.default_rng(1)

    def repeat_and_spoil(_, cells):
        cells[89:] = cells[9:29]
        for i in 9 + np.flatnonzero(rng.random(100) < 0.01):
            cells[i] = rng.choice(["0/0", "1/1"]) if cells[i] == "0/1" else "0/1"
        return cells

    calls = ibd.call(rewritten(tmp_path / "a.vcf", lines, repeat_and_spoil), rate=1e-8, jobs=1)
    errors = calls.summary()["calling"]["errors_per_cm"]
    assert errors == pytest.approx(40 * 0.39 * 0.01 / 2, rel=0.3)
    assert len(calls.to_frame().query("id1 == 's1' and id2 == 's81' and length_cm > 50")) >= 3


def test_batches_that_were_called_at_different_sites_are_refused(sim, lines, tmp_path):
    def lacking(batches):
        def change(i, cells):
            if i % 3 < batches:
                cells[9 + i % 3 :: 2] = ["./."] * 50
            return cells if i % 4000 < 1500 else None

        return rewritten(tmp_path / f"{batches}.vcf", lines, change)

    assert len(stats_of(sim, lacking(1)).ids) > 50  # one batch's sites are a subset of the other's
    with pytest.raises(InputError, match="batches that were called at different sites, as s1 and"):
        stats_of(sim, lacking(2))


def test_genotypes_of_low_depth_are_refused(sim, lines, stats, tmp_path):
    rng = np.random.default_rng(1)

    def missing_alleles(_, cells):
        each = zip(cells[9:], rng.random(len(cells)).tolist())
        return cells[:9] + [x if u > 0.2 else f"{(one := x[2 * (u > 0.1)])}/{one}" for x, u in each]

    assert not stats.is_inbred
    with pytest.raises(InputError, match=r"about (1[6-9]|2[0-4])% of the heterozygotes"):
        stats_of(sim, rewritten(tmp_path / "x.vcf", lines, missing_alleles))


def test_gaps_sex_chromosomes_and_poor_samples_are_left_out(sim, lines, tmp_path):
    def spoil(i, cells):
        cells[0], cells[9] = cells[0].replace("4", "X"), cells[9] if i % 2 else "./."
        return None if cells[0] == "1" and 40e6 < int(cells[1]) < 46e6 else cells

    found = stats_of(sim, vcf := rewritten(tmp_path / "a.vcf", lines, spoil))
    assert [x.chromosome for x in found.searched] == ["1", "1", "2", "3"]
    assert found.lengths_cm.sum() == pytest.approx(294, abs=0.5)
    assert list(found.samples_left_out) == ["s1"] and "s1" not in found.ids
    assert "Left out X: not inherited as an autosome is." in found.summary()["warnings"]
    kept = stats_of(sim, vcf, screen=False)
    assert len(kept.searched) == 5 and "s1" in kept.ids


def test_sparser_data_start_later_and_then_stop(sim, stats, lines, tmp_path):
    def thinned(step):
        return rewritten(tmp_path / f"{step}.vcf", lines, lambda i, x: None if i % step else x)

    assert stats_of(sim, thinned(3)).length_edges_cm[0] > stats.length_edges_cm[0] + 2
    with pytest.raises(InputError, match="too sparse"):
        stats_of(sim, thinned(20))


def test_haploids_are_recognised(tmp_path):
    options = {"chromosomes_cm": [100], "ploidy": 1, "snps_per_cm": 30, "seed": 1}
    true = ibd.simulate(TRUTH, **options, output=tmp_path).stats()
    found = stats_of(tmp_path, tmp_path / "genotypes.vcf.gz")
    assert found.ploidy == 1 and 1 <= len(found.ends) / len(true.ends) < 1.2


def test_a_selfing_populations_genotypes_give_the_fit_to_its_true_segments(tmp_path):
    options = {"samples": 100, "chromosomes_cm": [100] * 3, "snps_per_cm": 50, "generations": 400}
    true = ibd.simulate(TRUTH, selfing=0.7, seed=1, output=tmp_path, **options).stats()
    assert "listed twice" not in true.dropped  # homozygous samples' copies are real
    called = stats_of(tmp_path, tmp_path / "genotypes.vcf.gz")
    due, found = (ibd.fit(x, model="constant", selfing=0.7) for x in (true, called))
    assert called.inbreeding == pytest.approx(0.7 / (2 - 0.7), abs=0.1)
    assert not any("inbred" in x for x in found.warnings)
    measured, outbred, exact = (
        ibd.fit(called, model="constant", **x)
        for x in ({}, {"selfing": 0}, {"selfing": 0.7, "errors": "none"})
    )
    assert any("was taken as selfing" in x for x in measured.warnings)
    assert measured.provenance.options["selfing"] == pytest.approx(0.7, abs=0.08)
    assert any("taken as outbred" in x for x in outbred.warnings)
    known, sigma = (x.parameters["sigma"] for x in (found, measured))
    assert sigma.lower < TRUTH.sigma < sigma.upper < outbred.values["sigma"]
    assert sigma.upper / sigma.lower > 1.1 * known.upper / known.lower
    assert 0.7 < exact.values["density"] / due.values["density"] < 1  # the overshoot lowers it
    due, found = due.values, found.values
    with pytest.raises(InputError, match="samples are inbred"):
        coalscope.history.fit(called)
    assert found["sigma"] == pytest.approx(due["sigma"], 0.05)
    assert found["density"] == pytest.approx(due["density"], 0.12)


def test_outcrossed_plants_among_selfed_ones_are_kept(lines, tmp_path):
    def selfed(i, cells):
        for j in range(17, len(cells)):
            cells[j] = cells[j].replace("0/1", ("0/0", "1/1")[(i + j) % 2])
        return cells if i % 4000 < 1500 else None

    data = call._dataset(rewritten(tmp_path / "a.vcf", lines, selfed), None, None, None, [], 1e-8)
    seen = Dosages.of(read_excerpt(data.sources, data.members, data.choice), data.members)
    assert not outliers.with_too_few_homozygotes(seen)


def test_the_ages_of_samples_are_kept_with_their_calls(tmp_path):
    options = {"samples": 100, "chromosomes_cm": [100] * 4, "snps_per_cm": 60, "ages": [0, 10, 25]}
    true = ibd.simulate(TRUTH, seed=1, output=tmp_path, **options).stats()
    called = stats_of(tmp_path, tmp_path / "genotypes.vcf.gz")
    due, found = (ibd.fit(x, model="constant", habitat="plane") for x in (true, called))
    assert found.diagnosis.setting.sample_ages == (0, 25)
    assert found.values["sigma"] == pytest.approx(due.values["sigma"], 0.05)
    assert found.values["density"] == pytest.approx(due.values["density"], 0.12)


def test_options_for_a_callers_files_are_said_to_be_unused(sim, stats, caplog):
    options = {"ploidy": 1, "chromosomes": {1: 50}, "format": "ibis"}
    assert_same(stats_of(sim, sim / "genotypes.vcf.gz", **options), stats)
    assert all(f"--{name} " in caplog.text for name in options)


def test_genotypes_need_distances(sim):
    with pytest.raises(InputError, match="--map or --rate"):
        ibd.call(sim / "genotypes.vcf.gz")
