import itertools as it
import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from coalscope import InputError, api, ld
from coalscope.demo import RECOMBINATION_RATE, TRUTH
from coalscope.demography import models
from coalscope.ld.fitting import spectrum_file as outside_spectrum
from coalscope.ld.fitting.blocks import Blocks
from coalscope.ld.models import theory
from tests.helpers import DEMO, exact_means

MODEL = {"model": DEMO / "model.yaml", "parameters": DEMO / "parameters.yaml"}
EXACT = MODEL | {"distances": "exact"}
EXAMPLES = Path(__file__).parents[2] / "examples"


def demo_stats(**options):
    files = {"samples": DEMO / "pops.tsv", "rate": RECOMBINATION_RATE}
    return ld.stats(DEMO / "genotypes.vcf.gz", **files, **options)


@pytest.fixture(scope="module")
def stats():
    return demo_stats()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intervals": "profile"},
        {"intervals": "bootstrap", "replicates": 100},
        {"normalise_by": "south"},
        {"covariance": "within-bins"},
        {"with_sfs": True},
        {"mutation_rate": 5e-9, "callable_length": 3e7},
        {"statistics": ["DD_0_0", "DD_0_1", "DD_1_1", "H_0_1", "H_1_1"]},
    ],
)
def test_msprimes_truth_lies_within_the_intervals(stats, options):
    found = ld.fit(stats, **EXACT, **options)
    assert found.converged
    for name, truth in TRUTH["ld"].items():
        assert found.parameters[name].lower < truth < found.parameters[name].upper
    assert found.parameters["Na"].upper < 2 * found.parameters["Na"].lower


def test_the_jackknife_is_wider_than_the_sandwich_and_that_than_fishers(stats):
    methods = ("jackknife", "godambe", "fisher")
    fits = [ld.fit(stats, **EXACT, covariance="within-bins", intervals=x) for x in methods]
    errors = [found.parameters["T"].standard_error for found in fits]
    assert errors == sorted(errors, reverse=True)


def true_means(normaliser=0):
    return exact_means(*models.build(*MODEL.values(), TRUTH["ld"], ["north", "south"]), normaliser)


@pytest.mark.parametrize("normaliser", [0, 1])
def test_exact_means_give_back_their_parameters(normaliser):
    found = ld.fit(true_means(normaliser), **MODEL)
    assert {k: p.estimate for k, p in found.parameters.items()} == pytest.approx(TRUTH["ld"], 1e-4)
    assert found.normalised_by == ["north", "south"][normaliser]


def test_means_without_bootstrap_sets_get_no_interval_by_default():
    found = ld.fit(true_means(), **MODEL)
    assert (found.interval_method, found.parameters["T"].lower) == ("none", None)
    assert "bootstrap_sets" in found.warnings[0]


def test_means_from_fewer_regions_get_wider_intervals_and_from_too_few_none():
    means, rng = true_means(), np.random.default_rng(1)
    sets = [[x + 1e-4 * rng.normal(size=len(x)) for x in means["means"]] for _ in range(100)]
    usual, many, few, too_few = (
        ld.fit(means | {"bootstrap_sets": sets} | more, **MODEL, starts=1)
        for more in ({}, {"regions": 10**6}, {"regions": 28}, {"regions": 20})
    )
    errors = np.array([x.parameters["T"].standard_error for x in (usual, few)])
    assert errors / many.parameters["T"].standard_error == pytest.approx([1.126, 1.667], 1e-3)
    assert too_few.parameters["T"].lower is None and "need 24 regions" in too_few.warnings[0]


def test_heterozygosity_alone_cannot_identify_five_parameters():
    found = ld.fit(true_means(), **MODEL, statistics=["H_0_1", "H_1_1"])
    assert any("cannot identify Na, T, N0, N1, m" in warning for warning in found.warnings)


@pytest.mark.parametrize("key", ["means", "varcovs", "bins"])
def test_means_of_the_wrong_shape_are_refused(key):
    with pytest.raises(InputError, match="not usable as LD means"):
        ld.fit(true_means() | {key: true_means()[key][1:]}, **MODEL)


def test_one_region_is_too_little_and_the_error_says_how_much_is_needed():
    with pytest.raises(InputError, match="needs at least 10"):
        ld.fit(demo_stats(region="1"), **MODEL)


@pytest.mark.parametrize("method", ["fisher", "godambe"])
def test_the_manuals_example_gives_the_known_fit(cli, outside, method):
    folder = outside / "split_mig"
    wanted = json.loads((folder / "fit.json").read_text())
    files = ["--model", folder / "model.yaml", "--parameters", folder / "parameters.yaml"]
    found = cli.json("ld", "fit", folder / "means.json", *files, "--intervals", method)
    assert found["log_likelihood"] == pytest.approx(-71.96, abs=0.005)
    for name, p in found["parameters"].items():
        assert p["estimate"] == pytest.approx(wanted["optimum"][name], 0.002)
        error = np.log(p["upper"] / p["lower"]) / 3.92
        assert error == pytest.approx(wanted[f"se_log_{method}"][name], 0.15)


def test_the_finnish_samples_run_from_the_vcf_to_a_result(cli, outside, tmp_path):
    stem, path = outside / "kg_chr20" / "kg_chr20", tmp_path / "fin.npz"
    files = [f"{stem}.vcf.gz", "--samples", f"{stem}.pops.txt", "--map", f"{stem}.map.txt"]
    cli.run("ld", "stats", *files, "--populations", "FIN", "-o", path)
    model = [EXAMPLES / "one_population" / name for name in ("model.yaml", "parameters.yaml")]
    found = cli.json("ld", "fit", path, "--model", model[0], "--parameters", model[1])
    size = found["parameters"]["N"]
    assert found["converged"]
    assert 1000 < size["lower"] < size["estimate"] < size["upper"] < 50_000


def test_a_wrong_rate_is_put_right_by_absolute_heterozygosity():
    stats = ld.stats(DEMO / "genotypes.vcf.gz", samples=DEMO / "pops.tsv", rate=2.5e-8)
    found = ld.fit(
        stats,
        model="split_mig",
        distances="exact",
        mutation_rate=5e-9,
        callable_length=3e7,
        fit_rate=True,
    )
    for name, truth in (TRUTH["ld"] | {"rate": RECOMBINATION_RATE}).items():
        assert found.parameters[name].lower < truth < found.parameters[name].upper
    assert found.parameters["rate"].upper < 2e-8


def test_an_outside_spectrum_is_read_by_its_populations_names(stats, write):
    counts = stats.spectrum.sum(axis=0).T
    text = '{} {} unfolded "south" "north"\n'.format(*counts.shape) + " ".join(
        map(str, counts.ravel())
    )
    found = ld.fit(stats, **EXACT, sfs_file=write("joint.fs", text))
    assert found.interval_method == "godambe"
    for name, truth in TRUTH["ld"].items():
        assert found.parameters[name].lower < truth < found.parameters[name].upper
    alone = ld.fit(stats, **EXACT)
    assert found.log_likelihood > alone.log_likelihood - 30
    assert found.parameters["T"].standard_error < alone.parameters["T"].standard_error


def test_replicates_are_the_regions_simulated_for_an_outside_spectrums_intervals(
    stats, monkeypatch
):
    monkeypatch.setattr(outside_spectrum, "REGIONS", 25)
    counts = stats.spectrum.sum(axis=0)
    few, usual = (ld.fit(stats, **EXACT, sfs_file=counts, **x) for x in ({"replicates": 20}, {}))
    assert [x.curvature.degrees_of_freedom for x in (few, usual)] == [19, 24]


def test_scaled_units_carry_the_correlation_with_ne(stats):
    found = ld.fit(stats, **MODEL, scaled=True)
    na, t = (found.parameters[name].estimate for name in ("Na", "T"))
    slopes = np.array([-1 / na, 1 / t, 0, 0, 0])
    scaled = found.derived["T_scaled"]
    assert scaled.estimate == pytest.approx(t / 2 / na)
    assert (scaled.standard_error / scaled.estimate) ** 2 == pytest.approx(
        slopes @ found.curvature.covariance @ slopes, 1e-4
    )
    assert found.derived["m_scaled"].estimate == pytest.approx(
        2 * na * found.parameters["m"].estimate
    )


def test_moments_sums_by_region_fit_like_the_stats_that_they_come_from():
    stats = demo_stats(screen=False)
    header = {"pops": stats.populations, "bins": list(it.pairwise(stats.bins))}
    rows = np.array([name for name, _ in stats.blocks])
    regions = {
        name: header
        | {"sums": [*stats.sums[rows == name].sum(0), stats.heterozygosity[rows == name].sum(0)]}
        for name in set(rows)
    }
    found, wanted = (ld.fit(dict(sorted(regions.items())), **EXACT), ld.fit(stats, **EXACT))
    for name, p in wanted.parameters.items():
        assert found.parameters[name].estimate == pytest.approx(p.estimate, abs=p.standard_error)


def test_compare_rejects_a_false_null_and_keeps_a_true_one(cli, stats, tmp_path):
    nulls = {"true": {"N0": 2000}, "false": {"N0": 6000}, "free": {}}
    for name, fix in nulls.items():
        ld.fit(stats, **EXACT, fix=fix).save(tmp_path / name)
    p = {
        x: cli.json("compare", tmp_path / "free", tmp_path / x)["p_value"]
        for x in ("true", "false")
    }
    assert p["true"] > 0.05 and p["false"] < 0.001


def test_compare_knows_a_boundary_whether_the_null_fixes_or_lacks_the_parameter(stats):
    larger, fixed = ld.fit(stats, **MODEL), ld.fit(stats, **MODEL, fix={"m": 0})
    lacking = ld.fit(
        stats,
        model=lambda Na=1e4, T=1e3, N0=2e3, N1=2e4: (
            ld.Builder.steady_state(Na).split(0).integrate([N0, N1], T)
        ),
    )
    first, second = (api.compare(null, larger).tests[0] for null in (fixed, lacking))
    assert first.on_boundary == second.on_boundary == ["m"]
    assert first.p_value == pytest.approx(second.p_value, 0.1)


def test_compare_ranks_models_that_are_not_nested(stats):
    true = ld.fit(stats, **EXACT)
    islands = ld.fit(stats, model="island", distances="exact", fix={"N0": 2e4})
    found = api.compare(islands, true)
    assert [(x.model, x.supported) for x in found.ranking] == [
        (true.model, True),
        ("island", False),
    ]
    assert not found.tests[0].nested
    assert api.compare(true, true).p_value == 1


def test_compare_refuses_fits_that_it_cannot_test(stats):
    larger = ld.fit(stats, **MODEL)
    with pytest.raises(InputError, match="different data"):
        api.compare(larger, ld.fit(stats, **MODEL, fix={"m": 0}, normalise_by="south"))
    with pytest.raises(InputError, match="default intervals"):
        api.compare(
            ld.fit(stats, **MODEL, fix={"m": 0}), ld.fit(stats, **MODEL, intervals="fisher")
        )


def test_a_gross_misfit_is_reported(stats):
    found = ld.fit(stats, **MODEL, mutation_rate=5e-9, callable_length=1e6)
    assert "fits poorly" in found.warnings[0]


def test_with_fewer_blocks_than_statistics_only_a_wrong_model_fits_poorly(tmp_path):
    design = {"populations": ["A", "B", "C"], "sample_size": 6, "chromosomes": 12, "length": 3.9e5}
    made = ld.simulate("island", output=tmp_path, seed=1, **design)
    stats = ld.stats(made.vcf, samples=made.samples, map=made.map)
    right, wrong = (ld.fit(stats, model="island", starts=1, fix=x) for x in ({}, {"m": 1e-7}))
    assert len(stats.blocks) < stats.sums.shape[2]
    assert right.warnings == []
    assert "fits poorly" in wrong.warnings[0]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("factor", [1e-9, -1])
def test_stats_without_the_ld_that_any_history_gives_fit_poorly(factor):
    stats = demo_stats(populations=["north"])
    strange = msgspec.structs.replace(stats, sums=stats.sums * [factor, factor, 1])
    assert ld.fit(strange, model="growth", starts=1).fit_p_value < 0.01


def test_sums_that_are_not_numbers_are_refused(stats):
    with pytest.raises(InputError, match="not finite"):
        ld.fit(msgspec.structs.replace(stats, sums=stats.sums * np.nan), **MODEL)


def test_a_search_steps_back_from_values_at_which_the_arithmetic_fails(stats, monkeypatch):
    solve, wanted = theory.Bins.averages, ld.fit(stats, **EXACT, starts=1)

    def fragile(bins, plan, *rest):
        return solve(bins, plan, *rest) / float(plan[-1].sizes[0].start < 4000)

    monkeypatch.setattr(theory.Bins, "averages", fragile)
    found = ld.fit(stats, **EXACT, start={"N0": 3900}, jobs=1)
    assert found.values == pytest.approx(wanted.values, 0.01)


@pytest.mark.parametrize("entries", [5, 30])
def test_weights_are_the_inverse_covariance_with_few_blocks_or_many(entries):
    rng = np.random.default_rng(entries)
    blocks = Blocks(*rng.lognormal(size=(2, 12, entries)))
    times, columns = rng.integers(3, size=(4, 12)), rng.normal(size=(entries, 3))
    weighted = blocks.weighted(times, slice(None), columns)
    assert blocks.covariance(times, slice(None)) @ weighted == pytest.approx(
        np.array([columns] * 4)
    )


def test_imported_weights_that_favour_low_means_do_not_move_the_interval():
    """Each bin's mean is 20% high or 20% low, and its error is in proportion to it."""
    graph, _ = models.build("snm", None, {"N": 5000}, ["A"])
    data = exact_means(graph, ["A"])
    factors = [*np.resize([1.2, 0.8], len(data["means"]) - 1), 1]
    means = [np.where(x == 1, 1, x * k) for x, k in zip(map(np.array, data["means"]), factors)]
    noise = np.random.default_rng(1).normal(0, 0.2, (len(means), 200, 1))
    sets = [*zip(*(x * (1 + e * (x != 1)) for x, e in zip(means, noise)))]
    size, fair = (
        ld.fit(
            data | {"means": means, "varcovs": varcovs, "bootstrap_sets": sets},
            model="snm",
            statistics=["DD_0_0"],
        ).parameters["N"]
        for scales in (means, data["means"])
        for varcovs in [[np.diag(np.square(x) * 0.04) for x in scales]]
    )
    assert size.estimate > 1.1 * fair.estimate
    assert np.sqrt(size.lower * size.upper) == pytest.approx(fair.estimate, 0.03)
