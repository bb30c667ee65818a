"""Data that break the theory's assumptions must give the right answer, or stop."""

import re

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from coalscope import InputError, api, ld
from coalscope.demography import models
from coalscope.genotypes.formats.vcf import Vcf, write_vcf
from coalscope.genotypes.quality.findings import SEX_LINKED
from coalscope.genotypes.sites import SiteReader, Sites
from coalscope.history.signals import short_range
from coalscope.ld.data import block_sums
from coalscope.ld.fitting import corrections
from coalscope.ld.fitting.request import Request
from coalscope.ld.fitting.selfing import Inbreeding, _Selfing
from verification import regions
from verification.ld_inversions import inversion

SIZE, PEOPLE = 5000, 12
CAUSES = "recent inbreeding", "selfing"
NAMES = [f"A_{i}" for i in range(1, PEOPLE + 1)]


def simulated(folder, model="snm", chromosomes=150, **values):
    options = {
        "populations": ["A"],
        "sample_size": PEOPLE,
        "chromosomes": chromosomes,
        "mutation_rate": 2e-8,
    }
    return ld.simulate(model, output=folder, values={"N": SIZE} | values, seed=2, **options)


@pytest.fixture(scope="module")
def outbred(tmp_path_factory):
    return simulated(tmp_path_factory.mktemp("outbred"))


def changed(made, path, change, **options):
    """The stats after `change` has chosen sites and rewritten calls [site, person, copy]."""

    def sites():
        for x in SiteReader(Vcf(made.vcf), NAMES):
            keep, calls = change(x.positions, x.alleles.reshape(-1, PEOPLE, 2))
            yield Sites(x.chromosome, x.positions[keep], calls[keep].reshape(-1, 2 * PEOPLE), None)

    with path.open("wb") as file:
        write_vcf(file, NAMES, {}, sites())
    return ld.stats(path, **{"samples": made.samples, "map": made.map} | options)


def assert_size(stats, **options):
    exact, found = (ld.fit(stats, model="snm", distances=x, **options) for x in ("exact", "auto"))
    size = exact.parameters["N"]
    assert size.lower < SIZE < size.upper < 1.4 * size.lower
    assert found.parameters["N"].lower < SIZE < found.parameters["N"].upper
    return found


def lines(_, calls):
    return slice(None), calls[:, :, [0, 0]]


def half_inbred(_, calls):
    return slice(None), np.where(np.arange(PEOPLE)[:, None] % 2, calls, calls[:, :, :1])


def reads(positions, calls):
    copy = np.random.default_rng(positions[0]).integers(2, size=(*calls.shape[:2], 1))
    return slice(None), np.take_along_axis(calls, copy, axis=2).repeat(2, axis=2)


def test_outbred_people_are_left_as_they_are(outbred):
    found = assert_size(ld.stats(outbred.vcf, samples=outbred.samples, map=outbred.map))
    assert (found.inbreeding, found.warnings) == ([0], [])


@pytest.mark.parametrize("phased", [False, True])
@pytest.mark.parametrize(("change", "f"), [(lines, 1), (half_inbred, 0.5), (reads, 0)])
def test_inbred_and_pseudo_haploid_calls_are_recognised(outbred, tmp_path, change, f, phased):
    stats = changed(outbred, tmp_path / "x.vcf", change, phased=phased)
    found = assert_size(stats)
    assert found.inbreeding == pytest.approx([f], abs=0.02)
    assert len(found.warnings) == (f > 0)


@pytest.mark.parametrize("change", [lines, reads])
def test_the_same_holds_where_they_are_written_as_haploid(outbred, tmp_path, change):
    changed(outbred, path := tmp_path / "x.vcf", change)
    path.write_text(path.read_text().replace("|0", "").replace("|1", ""))
    assert_size(ld.stats(path, samples=outbred.samples, map=outbred.map))


def test_without_the_correction_inbred_lines_fit_no_size(outbred, tmp_path):
    stats = changed(outbred, tmp_path / "x.vcf", lines)
    plain, corrected = (
        ld.fit(stats, model="snm", calls=x, distances="exact") for x in ("outbred", "auto")
    )
    assert plain.log_likelihood < -100 < -20 < corrected.log_likelihood


def test_a_selfer_gets_its_size_under_each_cause(tmp_path):
    made = simulated(tmp_path, selfing=0.7)
    stats = ld.stats(made.vcf, samples=made.samples, map=made.map)
    usual = ld.fit(stats, model="snm")
    recent, selfing = usual.causes
    size, rate, [f] = selfing.parameters["N"], selfing.selfing["A"], usual.inbreeding
    assert recent.parameters == usual.parameters and (recent.name, selfing.name) == CAUSES
    assert size.estimate == pytest.approx(usual.values["N"] * (1 + f) / (1 - f), 0.01)
    assert size.lower < SIZE < size.upper and rate.lower < 0.7 < rate.upper
    usual.save(tmp_path / "result.json")
    api.report(tmp_path / "result.json", output=tmp_path / "page.html")
    for text in str(usual), *((tmp_path / x).read_text() for x in ("result.json", "page.html")):
        assert all(name in text for name in CAUSES)
    stated = assert_size(stats, fix={"selfing": 0.7})
    assert not (stated.warnings or stated.causes)
    size = {"name": "N", "values": [{"demes": {"A": {"epochs": {0: "start_size"}}}}]}
    own = ld.fit(stats, model=made.model, parameters={"parameters": [size]})
    assert own.values["N"] == pytest.approx(SIZE, 0.1)
    outcrossing = ld.fit(stats, model="snm", calls="inbred")
    assert (outcrossing.values, outcrossing.warnings) == (usual.values, [])
    assert usual.values["N"] == pytest.approx((1 - 0.7) * SIZE, 0.1)
    searched = ld.search(stats, events=["none"], output=tmp_path / "search", jobs=1)
    size = searched.causes[1].parameters["N0"]
    assert searched.estimates["N0"].upper < size.lower < SIZE < size.upper
    api.report(tmp_path / "search/search.json", output=tmp_path / "search.html")
    for text in str(searched), (tmp_path / "search.html").read_text():
        assert "By the cause of inbreeding" in text


@pytest.mark.parametrize("shared", [2, 1])
def test_relatives_are_left_out_and_parts_add_up_to_the_same(outbred, tmp_path, shared):
    def related(_, calls):
        calls[:, 10, :shared] = calls[:, 2, :shared]
        return slice(None), calls

    stats = changed(outbred, tmp_path / "x.vcf", related)
    [(name, reason)] = stats.samples_left_out.items()
    assert name in ("A_3", "A_11") and ("duplicate" in reason) == (shared == 2)
    assert_size(stats)
    files = {"samples": outbred.samples, "map": outbred.map}
    parts = [ld.stats(tmp_path / "x.vcf", **files, part=f"{i}/2") for i in (1, 2)]
    merged = api.merge(*parts)
    assert merged.samples_left_out == stats.samples_left_out
    assert merged.sums == pytest.approx(stats.sums)


def test_short_tags_are_fitted_at_their_own_distances(outbred, tmp_path):
    def tags(positions, calls):
        return positions % 30_000 < 3000, calls

    assert_size(changed(outbred, tmp_path / "x.vcf", tags, bins=[0, 2.5e-4, 1e-3]))


@pytest.mark.parametrize("chosen", [PEOPLE, 5])
def test_a_frequency_filter_stops_the_fit_even_on_a_few_of_the_people(
    outbred, tmp_path, write, chosen
):
    def common(_, calls):
        return np.abs(calls.mean(axis=(1, 2)) - 0.5) <= 0.45, calls

    table = write("some.txt", "".join(f"{name} A\n" for name in NAMES[:chosen]))
    stats = changed(outbred, tmp_path / "x.vcf", common, samples=table)
    with pytest.raises(InputError, match="unfiltered calls"):
        ld.fit(stats, model="snm")
    assert ld.fit(stats, model="snm", allow_filtered=True).converged


def test_epochs_finds_as_many_steps_as_there_are(outbred, tmp_path):
    stepped = simulated(tmp_path, "two_epoch", Na=10_000, T=600, N=1500)
    fits = [
        ld.fit(ld.stats(x.vcf, samples=x.samples, map=x.map), model="epochs")
        for x in (outbred, stepped)
    ]
    assert [list(fit.parameters) for fit in fits] == [["N0"], ["N0", "T1", "N1"]]
    assert [p.estimate for p in fits[1].parameters.values()] == pytest.approx(
        [1500, 600, 10_000], 0.25
    )


def test_fully_inbred_lines_get_advice_that_can_be_fitted(outbred, tmp_path):
    stats = changed(outbred, tmp_path / "x.vcf", lines)
    usual = ld.fit(stats, model="snm")
    rate = float(re.search(r"--fix selfing=([\d.]+)\)", usual.warnings[0])[1])
    found = ld.fit(stats, model="snm", fix={"selfing": rate})
    assert found.values["N"] == pytest.approx(usual.values["N"] / (1 - rate), 1e-3)
    assert found.converged and not found.warnings
    with pytest.raises(InputError, match="Give a rate below 1"):
        ld.fit(stats, model="snm", fix={"selfing": 1})


def test_lines_without_heterozygotes_give_only_a_least_size_under_selfing(outbred, tmp_path):
    found = ld.fit(changed(outbred, tmp_path / "x.vcf", lines), model="snm")
    size = found.causes[1].parameters["N"]
    assert not size.identified and 5 * SIZE < size.lower < 20 * SIZE
    assert "at least" in str(found)


@pytest.mark.parametrize("rate", [0.3, 0.7, 0.95])
def test_the_interval_of_f_covers_the_selfing_of_few_people(rate):
    generations = np.random.default_rng(1).geometric(1 - rate, (1000, PEOPLE)) - 1
    found = [Inbreeding.of([0], f, 0, PEOPLE) for f in 1 - (0.5**generations).mean(axis=1)]
    assert 0.93 < np.mean([x.lower <= rate / (2 - rate) <= x.upper for x in found]) < 0.98


def test_the_ancestor_of_a_selfer_and_an_outcrosser_outcrosses():
    model = models.load("split-mig", None, ["A", "B"], {})
    plan = _Selfing(model, [0.9, 0.0]).plan(model.space.values(model.space.start), ["A", "B"])
    found = [[x.inbreeding for x in step.sizes] for step in plan if hasattr(step, "sizes")]
    assert found == [[0], [0.9, 0]]


@pytest.fixture(scope="module")
def halves():
    return pd.DataFrame({"id": NAMES, "population": ["A"] * 6 + ["B"] * 6})


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return simulated(tmp_path_factory.mktemp("small"), chromosomes=20)


@pytest.mark.parametrize("inbred", [False, True])
def test_loci_that_a_population_lacks_leave_heterozygosity_per_base(
    small, halves, tmp_path, inbred
):
    def lacking(positions, calls):
        calls = calls[:, :, [0, 1 - inbred]]
        calls[positions % 10 < 4, :6] = calls[positions % 10 > 6, 6:] = -1
        return slice(None), calls

    def per_base(stats):
        own = short_range.one_population(stats, "B")
        found = [corrections.observe(x, Request(mutations=1.0)) for x in (stats, own)]
        return [x.means[x.selection.bottom == x.selection.table_size][0] for x in found]

    whole = ld.stats(small.vcf, samples=halves, map=small.map)
    stats = changed(small, tmp_path / "x.vcf", lacking, samples=halves)
    assert whole.shared_bases(inbred) == 1
    assert stats.shared_bases(inbred) == pytest.approx(0.3, abs=0.02)
    assert per_base(stats) == pytest.approx(per_base(whole), rel=0.06)


def test_ages_and_lost_sites_that_the_fit_cannot_use_are_named(small, halves):
    stats = ld.stats(small.vcf, samples=halves.assign(age_years=range(12)), map=small.map)
    stats = replace(stats, dropped={SEX_LINKED: int(stats.sites.sum()) // 9})
    options = {"mutation_rate": 2e-8, "callable_length": 1e7, "starts": 1, "distances": "exact"}
    found = " ".join(ld.fit(stats, model="split", intervals="none", **options).warnings)
    assert "samples of A, B differ in age" in found and "samples them at one time" in found
    assert "10% of the sites were left out (on a sex chromosome)" in found


@pytest.mark.parametrize("most_blocks", [1000, 100])
def test_inversions_are_named_and_left_out(outbred, tmp_path, monkeypatch, most_blocks):
    """Three, which could hide each other. Wider blocks hold more than the inversions."""
    plain = [(x.positions, x.alleles) for x in SiteReader(Vcf(outbred.vcf), NAMES)][:60]
    inverted = [inversion(2, 30_000, 2 * PEOPLE, SIZE, 2e-8, seed) for seed in (1, 2, 3)]
    monkeypatch.setattr(block_sums, "MOST_BLOCKS", most_blocks)
    monkeypatch.setattr(block_sums, "POOLS", most_blocks // 2)
    regions.write_vcf(tmp_path / "plain.vcf", plain, NAMES)
    regions.write_vcf(tmp_path / "all.vcf", plain + inverted, NAMES)
    clean, stats = (ld.stats(tmp_path / x, rate=1e-8, jobs=1) for x in ("plain.vcf", "all.vcf"))
    assert [x.chromosome for x in clean.inversions() + stats.inversions()] == ["61", "62", "63"]
    wanted, found = (ld.fit(x, model="snm") for x in (clean, stats))
    assert found.values["N"] == pytest.approx(wanted.values["N"], 0.05)
    assert "part of chromosome 61 (within 0.0 to 4.0 Mb), 62" in found.warnings[0]
    monkeypatch.setattr(ld.Stats, "inversions", lambda _: [])
    assert ld.fit(stats, model="snm").values["N"] != pytest.approx(wanted.values["N"], 0.3)
