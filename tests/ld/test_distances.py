"""Uneven maps, gene conversion and errors in the calls, which `fit` models by default."""

import itertools as it

import msprime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, api, ld
from coalscope.demo import RECOMBINATION_RATE, TRUTH
from coalscope.demography import models, timeline
from coalscope.demography.graphs import read_graph
from coalscope.genome.maps import ChromosomeMap, GeneticMap
from coalscope.ld.data.layout import Placed
from coalscope.ld.fitting import regional_rates, spectrum_file
from coalscope.ld.models import basis, joint_spectrum
from coalscope.ld.models.call_errors import CallErrors
from coalscope.ld.models.distances import Cells, Unevenness
from tests.helpers import DEMO, RELEASED, exact_means
from verification import covers, regions, uneven_genomes

MODEL = {"model": DEMO / "model.yaml", "parameters": DEMO / "parameters.yaml"}
FILES = {"samples": DEMO / "pops.tsv", "rate": RECOMBINATION_RATE}
EVEN = Unevenness(0, 3e-4, (0, 0), (3e-4, np.inf), 1, 0, 3e-6)


@pytest.fixture(scope="module")
def stats():
    return ld.stats(DEMO / "genotypes.vcf.gz", **FILES)


@pytest.fixture(scope="module")
def fitted(stats):
    return ld.fit(stats, **MODEL, starts=1, generation_time=4)


@given(st.floats(0, 0.99), st.floats(1e-5, 1e-2), st.floats(0, 3), st.floats(1e-6, 0.02))
def test_the_true_distance_has_the_maps_as_its_mean(share, strength, roughness, d):
    uneven = EVEN._replace(hotspots=share, strength=strength, variances=(roughness, -0.1))
    r, weights = uneven.distances(np.array([d]))
    assert weights.sum() == pytest.approx(1)
    assert (r * weights).sum() == pytest.approx(d, 0.01)


@pytest.mark.parametrize("uneven", [EVEN, Unevenness(0.7, 6e-4, (1, 0.3), (3e-4, 1), 1, 2, 3e-6)])
def test_averages_match_solving_at_every_distance(uneven):
    graph, samples = models.build("split-mig", None, TRUTH["ld"], ["A", "B"])
    d = np.array([2e-6, 1e-4, 1e-2])
    cells = Cells(d, d)
    found = cells.averages(cells.curves(timeline.steps(read_graph(graph), samples), 1), uneven)
    r, weights = uneven.distances(d)
    slow = ld.expected(graph, samples=samples, r=r.ravel())
    for name, row in zip(basis.names(2)[0], found):
        wanted = (slow[name].reshape(r.shape) * weights).sum(axis=1)
        assert row == pytest.approx(wanted, rel=5e-3, abs=2e-5 * slow["pi2_0_0_0_0"].max())


@pytest.mark.parametrize("sizes", [(4,), (2, 3), (2, 2)])
def test_errors_in_the_spectrum_match_changing_each_allele(sizes):
    true, q = np.random.default_rng(1).random(np.add(sizes, 1)), 0.002
    true.flat[[0, -1]], wrong = 0, np.zeros_like(true)
    for cell, count in np.ndenumerate(true):
        alleles = np.concatenate([np.arange(n) < k for n, k in zip(sizes, cell)])
        for changes in it.product([False, True], repeat=sum(sizes)):
            called = np.add.reduceat(1 * (alleles ^ changes), np.cumsum([0, *sizes[:-1]]))
            wrong[*called] += count * np.prod(np.where(changes, q, 1 - q))
    before, after = (joint_spectrum.folded_cells(x, len(sizes)) for x in (true, wrong))
    errors = CallErrors(q, np.zeros(len(sizes)))
    assert errors.spectrum(before, sizes, 1) == pytest.approx(after, abs=1e-5)


def test_false_sites_in_one_population_do_not_enlarge_it(tmp_path, monkeypatch):
    monkeypatch.setattr(regions, "CACHE", tmp_path)
    truth = {"Na": 2000, "T": 800, "N0": 1000, "N1": 3000, "m": 2e-4}
    history = uneven_genomes.History("split-mig", truth, {"A": 10, "B": 10}, 2.5e-8)
    found = uneven_genomes.simulated("test", history, uneven_genomes.flat, 60)
    stats = uneven_genomes.pool("test", history, found, [uneven_genomes.false_sites])
    usual = ld.fit(stats, model="split-mig")
    assert all(covers(usual, name, x) for name, x in truth.items())
    more = [usual.nuisance[f"more false sites in {x}"].estimate for x in "AB"]
    assert more == pytest.approx([0, 0.1], abs=0.03)


def test_a_maps_resolution_does_not_follow_its_points():
    rng, at = np.random.default_rng(1), np.arange(0, 50_000_001, 1000.0)
    fine = np.append(0, rng.lognormal(-7, 1, len(at) - 1).cumsum())
    coarse = np.interp(at, at[::1000], np.append(0, rng.lognormal(0, 0.5, 50).cumsum()))
    found = [GeneticMap({"1": ChromosomeMap(at, x)}).resolution_bp() for x in (fine, coarse, at)]
    assert found[0] == 1000 and 1e5 < found[1] < 2e6 and found[2] is None


def test_far_bins_hold_every_pair_of_the_thinned_sites():
    samples = {"A": 6}
    graph = read_graph(models.build("snm", None, {"N": 500}, ["A"])[0])
    positions, haplotypes = regions.simulate(graph, samples, 1, length=3e6, mutation_rate=1e-7)
    kept = Placed(None, positions, None, None, None).for_far_bins()
    usual = regions.stats_of([(positions, haplotypes)], samples, bins=None)
    near = regions.stats_of([(positions, haplotypes)], samples, screen=False)
    thinned = [(positions[kept], haplotypes[kept])]
    far = regions.stats_of(thinned, samples, bins=usual.bins[-5:], screen=False)
    assert len(kept) == pytest.approx(len(positions) / 8, 0.2)
    assert usual.sums.sum(0) == pytest.approx(np.r_[near.sums.sum(0), far.sums.sum(0)])


def test_hotspots_and_errors_mislead_only_the_exact_model(tmp_path, monkeypatch):
    monkeypatch.setattr(regions, "CACHE", tmp_path)
    history = uneven_genomes.History("snm", {"N": 8000}, {"A": 12}, 1.25e-8)
    found = uneven_genomes.simulated("test", history, uneven_genomes.hotspots, 100)
    stats = uneven_genomes.pool("test", history, found, [uneven_genomes.errors])
    usual, exact = (ld.fit(stats, model="snm", **x) for x in ({}, {"distances": "exact"}))
    assert exact.parameters["N"].upper < 6000
    assert usual.parameters["N"].lower < 8000 < usual.parameters["N"].upper < 25_000
    assert usual.nuisance["hotspot odds"].lower > 0.25 and not exact.nuisance
    assert not usual.doubts()  # the fitted curves are those of the fitted hotspots


def test_the_default_fit_holds_the_truth_and_keeps_its_nuisance_apart(fitted, tmp_path):
    assert fitted.converged and not fitted.warnings and "with their spectrum" in fitted.data
    assert fitted.free == list(TRUTH["ld"]) and fitted.correlations().shape == (5, 5)
    for name, truth in TRUTH["ld"].items():
        assert fitted.parameters[name].lower < truth < fitted.parameters[name].upper
    fitted.save(tmp_path / "x.json")
    assert ld.Result.load(tmp_path / "x.json").nuisance == fitted.nuisance


def test_a_generation_time_adds_years(fitted):
    years, time = fitted.derived["T_years"], fitted.parameters["T"]
    assert (years.lower, years.upper) == pytest.approx((4 * time.lower, 4 * time.upper), 1e-4)


def test_compare_sees_through_the_nuisance_parameters(stats, fitted):
    true, false = (ld.fit(stats, **MODEL, starts=1, fix={"N0": x}) for x in (2000, 200))
    assert api.compare(true, fitted).p_value > 0.05 > 0.01 > api.compare(false, fitted).p_value


def test_a_rate_is_fitted_beside_them(stats):
    absolute = {"mutation_rate": 5e-9, "callable_length": 3e7, "fit_rate": True}
    rate = ld.fit(stats, **MODEL, starts=1, **absolute).parameters["rate"]
    assert rate.lower < RECOMBINATION_RATE < rate.upper


def test_choosing_bins_in_the_fit_is_like_choosing_them_in_the_stats(cli, stats, tmp_path):
    stats.save(path := tmp_path / "ld.npz")
    choice = ["--bins-from", "1e-5", "--bins-to", "1e-3", "--distances", "exact"]
    found = cli.json("ld", "fit", path, "--model", "split-mig", *choice)
    fewer = ld.stats(DEMO / "genotypes.vcf.gz", **FILES, bins=stats.bins[4:11])
    for name, x in ld.fit(fewer, model="split-mig", distances="exact").values.items():
        assert found["parameters"][name]["estimate"] == pytest.approx(x, 1e-3)
    with pytest.raises(InputError, match="in Morgans"):
        ld.fit(stats, **MODEL, bins_from=1000)


def test_stats_without_far_bins_or_a_record_of_their_map_still_fit():
    old = ld.Stats.load(RELEASED / "ld.npz")
    found = ld.fit(old, model="split-mig", starts=1)
    assert (old.far_bins, old.map_resolution) == (0, None) and found.converged and found.nuisance


def test_imported_means_are_exact_unless_asked():
    means = exact_means(*models.build(*MODEL.values(), TRUTH["ld"], ["north", "south"]), 0)
    usual, auto = (ld.fit(means, **MODEL, starts=1, **x) for x in ({}, {"distances": "auto"}))
    assert auto.nuisance and not usual.nuisance
    assert auto.values == pytest.approx(TRUTH["ld"], 0.2)


def test_the_variation_between_blocks_is_measured_however_long_the_genome(tmp_path, monkeypatch):
    """Each 1.2 Mb has its own rate, whose logarithm has a variance of 0.5."""

    def stepped(rng):
        rates = uneven_genomes.RATE * rng.lognormal(-0.25, 0.5**0.5, 5)
        return msprime.RateMap(position=1.2e6 * np.arange(6), rate=rates)

    monkeypatch.setattr(regions, "CACHE", tmp_path)
    history = uneven_genomes.History("snm", {"N": 4000}, {"A": 8}, 2e-8)
    made = uneven_genomes.simulated("test", history, stepped, 16)
    regions.write_vcf(vcf := tmp_path / "x.vcf", [x[:2] for x in made], list("abcdefgh"))
    narrow = ld.stats(vcf, rate=uneven_genomes.RATE)
    monkeypatch.setattr("coalscope.ld.data.block_sums.MOST_BLOCKS", 50)
    ld.stats(vcf, rate=uneven_genomes.RATE).save(tmp_path / "wide.npz")
    wide = ld.Stats.load(tmp_path / "wide.npz")
    found, wanted = (regional_rates.measured(x, list(range(8))) for x in (wide, narrow))
    assert wide.doublings > 1 and np.hstack(found) == pytest.approx(np.hstack(wanted))
    logs = np.log([x[2].rate for x in made]).repeat(3, axis=1)
    logs -= logs.mean()
    near, far = (np.mean(logs[:, lag:] * logs[:, :-lag]) for lag in (1, 2))
    for (value, error), real in zip(found, (far, (near - far) / 2 / (0.400 - 0.147))):
        assert real / 2 < value and abs(value - real) < error


def test_far_bins_leave_the_density_of_sites_as_it_is(stats):
    """An outside spectrum's noise is simulated at that density. The demo has 0.3 Morgans."""
    assert spectrum_file._sites_per_morgan(stats) == pytest.approx(stats.sites.sum() / 0.3, 0.15)


def test_a_very_small_population_is_found_from_the_default_start():
    """From a usual size, the likelihood rises toward larger ones."""
    samples, graph = {"A": 12}, read_graph(models.build("snm", None, {"N": 25}, ["A"])[0])
    options = {"length": 6 * 10**7, "mutation_rate": 1e-7}
    made = (regions.simulate(graph, samples, seed, **options) for seed in range(20, 32))
    stats = regions.stats_of(made, samples, bins=None)
    size = ld.fit(stats, model="snm", starts=1).parameters["N"]
    assert 10 < size.lower < 25 < size.upper < 60
