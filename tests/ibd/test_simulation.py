import numpy as np
import pytest

from coalscope import InputError, api, ibd
from coalscope.ibd.calling import error_model
from coalscope.ibd.simulation import landscapes
from tests.reference import ibd as slow
from verification import stepping_stones

TRUTH = {"sigma": 5, "density": 0.5}
SMALL = {"chromosomes_cm": [120] * 5, "seed": 1}


def assert_recovers(result, truth):
    for name, value in truth.items():
        found = (result.parameters | result.derived)[name]
        assert abs(found.estimate - value) < 3 * found.standard_error < 0.8 * abs(value), name


@pytest.mark.parametrize(
    ("kernel", "layout"),
    [
        ("gaussian", "regular"),
        ("laplace", "random"),
        ("uniform", "clumped"),
        ("stepping-stone", "regular"),
        ("fleming-viot", "random"),
    ],
)
def test_every_kernel_gives_back_its_sigma_and_density(kernel, layout):
    made = ibd.simulate(ibd.PowerLaw(**TRUTH), kernel=kernel, layout=layout, **SMALL)
    assert_recovers(ibd.fit(made.stats(), model="constant"), TRUTH)


def test_one_generation_matches_a_simulation_marker_by_marker():
    rng, edges = np.random.default_rng(1), [4, 20, 50, 79.9, 81]
    plain = [x for _ in range(20_000) for x in slow.one_generation(80, 2, rng)]
    options = {"width": 1, "spacing": 1, "extent": 1, "ploidy": 1, "generations": 1, "seed": 1}
    made = ibd.simulate(
        ibd.PowerLaw(sigma=1, density=2), samples=300, chromosomes_cm=[80] * 10, **options
    )
    found = np.histogram(np.diff(made.segments[:, 3:]), edges)[0] / (10 * 300 * 299 / 2)
    assert found == pytest.approx(np.histogram(plain, edges)[0] / 20_000, 0.08)


def test_stepping_stones_agree_with_msprime():
    assert stepping_stones.ratios([60] * 3, 20, side=5, sampled=4, diploids=10) == pytest.approx(
        1, abs=0.12
    )


@pytest.mark.parametrize("kernel", ["gaussian", "fleming-viot"])
def test_detectable_segments_are_longer_where_neighbourhoods_are_small(kernel):
    def shared_cm(detectable, seed):
        options = {"samples": 25, "chromosomes_cm": [50], "generations": 300, "kernel": kernel}
        model = ibd.PowerLaw(sigma=1, density=0.3)
        return np.diff(
            ibd.simulate(model, detectable=detectable, seed=seed, **options).segments[:, 3:]
        ).sum()

    true, joined = (np.mean([shared_cm(x, seed) for seed in range(20)]) for x in (False, True))
    assert joined > 1.1 * true


@pytest.mark.parametrize("density", [0.3, 3])
def test_markers_lead_to_every_detectable_segment_that_tracing_everything_finds(
    monkeypatch, density
):
    model = ibd.PowerLaw(sigma=1, density=density)
    options = {"samples": 16, "chromosomes_cm": [45, 4.5, 0.5], "detectable": True, "seed": 1}
    found = ibd.simulate(model, **options).segments
    monkeypatch.setattr(
        landscapes._Grid,
        "joinable",
        lambda grid, chromosome, cm, _: grid.whole(chromosome, cm, landscapes.FINEST_CM),
    )
    assert len(found) > 20
    assert found == pytest.approx(ibd.simulate(model, **options).segments, abs=1e-8)


def test_relatives_share_on_every_chromosome():
    options = {"samples": 40, "width": 1, "spacing": 1, "ploidy": 1, "generations": 1, "seed": 1}
    made = ibd.simulate(ibd.PowerLaw(sigma=1, density=10), chromosomes_cm=[2000] * 2, **options)
    first, second = ({*map(tuple, made.segments[made.segments[:, 2] == i, :2])} for i in (0, 1))
    assert first == second and len(first) == pytest.approx(78, abs=25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generations": 0}, "generations"),
        ({"width": 0}, "the width"),
        ({"extent": 0}, "the extent"),
        ({"chromosomes_cm": [1e6]}, "chromosome's length"),
        ({"width": 1e-5, "spacing": 1e-6}, "sigma over the spacing"),
        ({"width": 2, "spacing": 1, "patches": [[1, 1], [1, np.nan]]}, "positive numbers"),
    ],
)
def test_a_landscape_that_cannot_be_simulated_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        ibd.simulate(ibd.PowerLaw(**TRUTH), samples=4, **options)


def hump(t, density=1.0, rise=1.0):
    return density * (1 + rise * np.exp(-t / 20))


@pytest.mark.parametrize(
    ("model", "options", "truth"),
    [
        (
            "exponential",
            {"fix": {"growth_start": 30}},
            {"density": 2, "growth": 0.06, "growth_start": 30},
        ),
        (
            "epochs",
            {"epochs": 2, "start": {"time_1": 25}},
            {"density": 1.5, "time_1": 15, "density_1": 0.3},
        ),
        (hump, {}, {"density": 0.3, "rise": 4}),
        ("constant", {"dispersal": "directional"}, {"stretch_ew": 0.5, "stretch_ne": -0.5}),
        (
            "constant",
            {"dispersal": "changing", "fix": {"sigma_change": 15}},
            {"sigma_past": 2.5, "sigma_change": 15},
        ),
    ],
)
def test_models_beyond_the_paper_are_recovered(model, options, truth):
    made = ibd.simulate(model, values=TRUTH | truth, samples=324, extent=120, **SMALL)
    found = ibd.fit(made.stats(), model=model, **options)
    assert_recovers(
        found, {k: x for k, x in (TRUTH | truth).items() if k not in options.get("fix", {})}
    )
    if "stretch_ew" in truth:
        assert_recovers(found, {"bearing": 112.5, "sigma_major": 5 * np.exp(0.5**0.5 / 2)})


def test_coasts_remove_the_bias_of_a_small_habitat():
    made = ibd.simulate(ibd.PowerLaw(**TRUTH), width=40, spacing=2, edges="reflecting", **SMALL)
    plain, bounded = (
        ibd.fit(made.stats(), model="constant", habitat=x) for x in ("plane", [0, 40, 0, 40])
    )
    assert plain.parameters["density"].estimate < 0.8 * TRUTH["density"]
    assert_recovers(bounded, TRUTH)
    assert bounded.diagnosis.conditions.habitat_over_10_sigma is False
    with pytest.raises(InputError, match="does not hold all the samples"):
        ibd.fit(made.stats(), habitat=[0, 20, 0, 40])


def test_errors_measured_from_one_simulation_correct_another(cli, tmp_path):
    command = (
        "ibd simulate --set sigma=5 --set density=0.5 --errors fastibd --chromosomes-cm 300,300"
    )
    for seed in "12":
        cli.run(*command.split(), "--seed", seed, "-o", tmp_path / seed)
    one, other, table = tmp_path / "1", tmp_path / "2", tmp_path / "errors.tsv"
    tables = ["--samples", one / "samples.tsv", "--chromosomes", one / "chromosomes.tsv"]
    found = cli.json(
        "ibd",
        "errors",
        one / "true_segments.tsv",
        "--called",
        one / "segments.tsv",
        *tables,
        "-o",
        table,
    )
    lengths = np.array(found["length_cm"])
    power = error_model.FastIbd(1).longer_than(lengths, np.array(1.0))
    assert found["power"] == pytest.approx(power, abs=0.08)
    cli.run("ibd", "stats", other / "segments.tsv", *tables, "-o", tmp_path / "s.npz")
    for errors in ("fastibd", table):
        assert_recovers(ibd.fit(tmp_path / "s.npz", model="constant", errors=errors), TRUTH)


def test_a_table_of_perfect_calls_is_no_error_model(write):
    dense = ibd.PowerLaw(sigma=5, density=5)  # so that lineages hardly ever meet twice
    stats = ibd.simulate(dense, **SMALL).stats()
    perfect, half = (
        ibd.fit(stats, errors=write("e.csv", f"length_cm,power\n1,{x}\n")).parameters
        for x in (1, 0.5)
    )
    wanted = ibd.fit(stats).parameters
    assert [p.estimate for p in perfect.values()] == pytest.approx(
        [p.estimate for p in wanted.values()], 1e-3, 1e-4
    )
    assert half["density"].estimate == pytest.approx(wanted["density"].estimate / 2, 1e-3)


@pytest.mark.parametrize(("beta", "low", "high"), [(0, 0.05, 1), (0.5, 0, 0.01)])
def test_compare_finds_growth_only_where_there_is_some(beta, low, high):
    stats = ibd.simulate(ibd.PowerLaw(sigma=5, density=0.5 * 25**beta, beta=beta), **SMALL).stats()
    assert low < api.compare(ibd.fit(stats), ibd.fit(stats, model="constant")).p_value <= high


def test_the_diagnosis_is_stored_and_adds_up(tmp_path):
    stats = ibd.simulate(ibd.PowerLaw(**TRUTH), **SMALL).stats()
    ibd.fit(stats, model="constant", generation_time=25).save(tmp_path / "r.json")
    found = api.load(tmp_path / "r.json")
    links, ages = found.diagnosis.links, found.diagnosis.ages
    assert (
        sum(x.observed for x in links)
        == found.segments
        == pytest.approx(sum(x.expected for x in links))
    )
    assert 0.7 < found.diagnosis.overdispersion < 3
    assert found.diagnosis.ages_years["50"] == 25 * ages["50"]
    assert_recovers(found, {"neighbourhood_size": 4 * np.pi * 0.5 * 25})
    assert [x.sigma_without for x in found.diagnosis.places] == pytest.approx([5] * 16, 0.06)
    younger = ibd.simulate(ibd.PowerLaw(**TRUTH), generations=round(ages["50"]), **SMALL)
    assert younger.stats().summary()["segments"] == pytest.approx(found.segments / 2, 0.08)


def test_bootstrapping_segments_gives_fishers_intervals():
    stats = ibd.simulate(ibd.PowerLaw(**TRUTH), **SMALL).stats()
    fits = [
        ibd.fit(stats, model="constant", intervals=x, resample="segments", replicates=300)
        for x in ("bootstrap", "fisher")
    ]
    assert fits[0].parameters["sigma"].standard_error == pytest.approx(
        fits[1].parameters["sigma"].standard_error, 0.15
    )


def test_a_deme_of_one_and_a_half_diploids_shares_two_thirds_as_much_as_a_deme_of_one():
    def segments(density):
        design = {"samples": 400, "spacing": 1, "extent": 60, "chromosomes_cm": [100], "seed": 1}
        return len(ibd.simulate(values={"sigma": 5, "density": density}, **design).segments)

    assert segments(1.5) / segments(1) == pytest.approx(2 / 3, 0.06)
