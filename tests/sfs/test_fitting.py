import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from coalscope import InputError, sfs
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Parameter
from coalscope.sfs.fitting.classes import Classes, masking
from coalscope.sfs.fitting.fit import names_of
from coalscope.sfs.fitting.interpolation import Spectra
from coalscope.sfs.models import catalogue
from tests.helpers import DEMO
from tests.reference import sfs as slow


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ("kingman", {"growth": 300}),
        ("beta", {"alpha": 1.37}),
        ("beta", {"alpha": 1.6, "growth": 4}),
        ("dirac", {"psi": 0.3}),
        ("dirac", {"psi": 0.05, "growth": 2}),
        ("eldon-wakeley", {"psi": 0.6}),
        ("xi-beta", {"alpha": 1.3, "growth": 4}),
        ("xi-dirac", {"psi": 0.5}),
        ("kingman-dirac", {"psi": 0.3, "c": 20}),
        ("xi-kingman-dirac", {"psi": 0.6, "c": 50}),
        ("durrett-schweinsberg", {"c": 6}),
        ("poisson-dirichlet", {"concentration": 5}),
        ("two-epoch", {"time": 0.05, "ancient_size": 0.1}),
        ("three-epoch", {"time": 0.1, "middle_size": 0.1, "middle_drift": 0.6, "ancient_size": 2}),
    ],
)
def test_an_exact_spectrum_gives_back_its_parameters(model, truth, folded):
    lengths = sfs.expected(catalogue.build(model, truth), sample_size=60)
    counts = 1e6 * (0.93 * lengths + 0.07 * lengths[::-1])
    found = sfs.fit(
        counts,
        model=model,
        growth="growth" in truth,
        sample_size=60,
        folded=folded,
        intervals="none",
    )
    wanted = truth if folded else truth | {"misorientation": 0.07}
    assert {k: p.estimate for k, p in found.parameters.items()} == pytest.approx(wanted, 1e-3)
    assert found.converged


def test_masked_classes_do_not_count():
    counts = np.pad(1e5 * sfs.expected(sfs.Beta(alpha=1.5), sample_size=20), 1)
    counts[1] = 0
    found = sfs.fit(np.ma.masked_equal(counts, 0), model="beta", fix={"misorientation": 0}, loci=1)
    alpha = found.parameters["alpha"]
    assert alpha.lower < alpha.estimate == pytest.approx(1.5, 1e-4)


def test_default_intervals_cover_where_fishers_do_not():
    spectra = sfs.simulate(sfs.Beta(alpha=1.5), sample_size=30, replicates=100, sites=3000, seed=1)

    def coverage(method):
        options = {"fix": {"misorientation": 0}, "intervals": method, "replicates": 300}
        fits = [sfs.fit(sfs.Spectrum.of(x, 30), model="beta", **options) for x in spectra]
        return np.mean([p.lower <= 1.5 <= p.upper for p in (f.parameters["alpha"] for f in fits)])

    assert coverage("auto") >= 0.9
    assert coverage("fisher") < 0.4


def test_the_bootstrap_draws_new_genealogies():
    counts = 1e4 * sfs.expected(sfs.Beta(alpha=1.5), sample_size=30)
    alpha = sfs.fit(counts, model="beta", intervals="bootstrap", replicates=100, loci=1).parameters[
        "alpha"
    ]
    assert alpha.lower < 1.3 < 1.7 < alpha.upper


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([0, 0, 0], {}, "needs variable sites"),
        ([5, 2, 1], {"intervals": "godambe"}, "Choose from auto, simulation"),
        ([5, 2, 1], {"fix": {"psi": 0.1}}, "no parameter psi"),
    ],
)
def test_fits_that_make_no_sense_are_refused(counts, options, message):
    with pytest.raises(InputError, match=message):
        sfs.fit(counts, model="beta", **options)


@pytest.mark.parametrize(
    ("file", "model", "name", "wanted"),
    [
        ("cod.sfs", "beta", "alpha", 1.326),
        ("cod.sfs", "xi-beta", "alpha", 1.086),
        ("sardine.tsv", "dirac", "psi", 0.457),
        ("sardine.tsv", "beta", "alpha", 1),
    ],
)
def test_real_spectra_give_the_known_estimates(cli, outside, file, model, name, wanted):
    path = outside / "spectra" / file
    found = cli.json("sfs", "fit", path, "--model", model, "--fix", "misorientation=0")
    assert found["parameters"][name]["estimate"] == pytest.approx(wanted, abs=5e-4)
    assert found["parameters"][name]["on_bound"] == (wanted == 1)


def beta_counts(sites, n=40):
    lengths = sfs.expected(sfs.Beta(alpha=1.5), sample_size=n)
    return sites * lengths / lengths.sum()


@pytest.mark.parametrize("lump", [None, 6])
@pytest.mark.parametrize("likelihood", ["fixed-s", "poisson", "distance"])
def test_each_likelihood_peaks_at_the_truth(likelihood, lump):
    options = {
        "fix": {"misorientation": 0},
        "likelihood": likelihood,
        "lump": lump,
        "loci": 1,
        "replicates": 100,
    }
    found = sfs.fit(beta_counts(1e5), model="beta", **options)
    assert found.parameters["alpha"].lower < found.values["alpha"] == pytest.approx(1.5, 1e-4)
    theta = sfs.watterson(sfs.Beta(alpha=1.5), sample_size=40, sites=1e5)
    assert found.derived["theta"].estimate == pytest.approx(theta, 1e-3)


CLOCK = {"mutation_rate": 1e-8, "callable_length": 1e4, "generation_time": 2}


@pytest.mark.parametrize("loci", [10, 1000])
def test_thetas_interval_has_wattersons_variance(loci):
    i = np.arange(1, 20)
    found = sfs.fit(
        1e4 / i, model="kingman", sample_size=20, folded=True, loci=loci, **CLOCK
    ).derived
    variance = (1 / i**2).sum() / (1 / i).sum() ** 2 / loci + 1 / (1e4 / i).sum()
    for x in found.values():
        assert np.log(x.upper / x.lower) == pytest.approx(2 * 1.96 * variance**0.5, rel=0.15)
    assert found["time_unit_years"].upper == pytest.approx(found["theta"].upper / 1e-4)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("kingman", sfs.Kingman(growth=10)),
        ("two-epoch", sfs.TwoEpoch(time=0.05, ancient_size=0.1)),
    ],
)
def test_real_time_closes_in_on_the_truth_with_more_loci(name, model):
    lengths = sfs.expected(model, sample_size=30)
    truths, widths = sfs.real_time(model, sample_size=30, sites=1e5, **CLOCK), []
    for loci in (2, 30):
        options = {"growth": model.growth > 0, "folded": True, "replicates": 100, "loci": loci}
        found = sfs.fit(
            1e5 * lengths / lengths.sum(), model=name, sample_size=30, **options, **CLOCK
        ).derived
        bounded = {k: x for k, x in found.items() if x.identified}
        assert all(x.lower < truths[k][0] < x.upper for k, x in bounded.items())
        widths.append(found["time_unit"].upper / found["time_unit"].lower)
    assert "height" in bounded and 1 < widths[1] < widths[0]


def test_the_date_of_a_change_stays_within_what_its_factors_allow():
    for seed in range(4):
        counts = sfs.simulate(sfs.Kingman(growth=30), sample_size=20, sites=200, seed=seed)[0]
        found = sfs.fit(
            counts, model="two-epoch", sample_size=20, folded=True, replicates=50, **CLOCK
        )
        time, date = found.parameters["time"], found.derived["last_change"]
        assert date.identified == time.identified
        assert (date.upper or 0) < 1.5 * time.upper * found.derived["time_unit"].upper


def test_a_size_is_unidentified_while_alpha_may_be_one():
    counts = beta_counts(30)
    found = sfs.fit(counts, model="beta", sample_size=len(counts) + 1, folded=True, **CLOCK)
    size = found.derived["population_size"]
    assert found.parameters["alpha"].lower == 1 and (size.identified, size.upper) == (False, None)


def test_the_monte_carlo_likelihood_is_the_chance_of_the_spectrum():
    model, counts = sfs.Beta(alpha=1.4), [4, 1, 1]
    chance = (
        (sfs.simulate(model, sample_size=4, replicates=10**6, sites=6, seed=1) == counts)
        .all(axis=1)
        .mean()
    )
    options = {"likelihood": "monte-carlo", "lump": 3, "intervals": "none"}
    found = sfs.fit(counts, model="beta", fix={"alpha": 1.4, "misorientation": 0}, **options)
    assert 30 * np.exp(found.log_likelihood) == pytest.approx(chance, 0.03)
    many = sfs.fit(
        beta_counts(2000, 20),
        model="beta",
        sample_size=20,
        folded=True,
        loci=10,
        likelihood="monte-carlo",
    )
    assert many.values["alpha"] == pytest.approx(1.5, abs=0.08)


@given(st.integers(6, 40), st.booleans(), st.data())
def test_cells_give_the_same_groups_as_classes_either_way_round(n, folded, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 100)))
    lengths = rng.random(n - 1)
    spectrum = sfs.Spectrum.of(lengths, n).fold() if folded else sfs.Spectrum.of(lengths, n)
    spectrum.masked[1:] = rng.random(len(spectrum.counts) - 1) < 0.2
    classes = Classes.of(spectrum, data.draw(st.integers(2, n // 2))).pooled()
    cells, by_cell = classes.cells
    for step in (1, -1):
        wanted = classes.observe(lengths[::step])
        assert by_cell.observe(np.bincount(cells, lengths)[::step]) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("model", "growth"), [("beta", True), ("xi-dirac", False), ("two-epoch", False)]
)
def test_the_interpolated_peaks_are_those_of_the_exact_likelihood(model, growth):
    spectra = sfs.simulate(
        sfs.Beta(alpha=1.6, growth=2), sample_size=30, replicates=4, loci=10, sites=900, seed=1
    )
    classes = Classes.of(sfs.Spectrum.of(np.ones(29), 30)).pooled()
    family = catalogue.family(model, 30, Settings(), growth=growth, folded=False)
    data = classes.add_up(spectra.sum(axis=1)).astype(float)
    wanted = [slow.peak(family, classes, counts) for counts in data]
    assert Spectra(family, classes).peaks(data).heights == pytest.approx(wanted, 2e-3)


@pytest.mark.parametrize("folded", [False, True])
def test_classes_that_a_filter_emptied_are_masked(folded):
    counts = beta_counts(5000).round()
    counts[:3] = counts[-3:] = 0
    found = sfs.fit(
        counts, model="beta", sample_size=len(counts) + 1, folded=folded, intervals="none"
    )
    assert found.masked_classes == [1, 2, 3] + [37, 38, 39] * (not folded)
    assert found.values["alpha"] == pytest.approx(1.5, abs=0.02)
    assert "frequency filter" in found.warnings[0]
    assert not sfs.fit(counts, model="beta", mask_classes=[], intervals="none").masked_classes


def test_clean_spectra_are_seldom_taken_for_filtered_ones():
    for model, n in ((sfs.Kingman(), 20), (sfs.TwoEpoch(time=0.5, ancient_size=5), 100)):
        spectra = sfs.simulate(model, sample_size=n, replicates=1000, sites=200, seed=1)
        assert np.mean([masking(sfs.Spectrum.of(x, n), None).masked.any() for x in spectra]) < 0.005


def test_more_loci_narrow_the_interval_and_a_spectrums_own_loci_count():
    def width(spectrum, **options):
        found = sfs.fit(
            spectrum, model="kingman", growth=True, sample_size=20, folded=True, **options
        )
        return np.log(
            found.parameters["growth"].upper / found.parameters["growth"].lower
        ), found.loci

    counts = 1e5 * sfs.expected(sfs.Kingman(growth=20), sample_size=20)
    (one, _), (twenty, _), (many, _) = (width(counts, loci=loci) for loci in (1, 20, 2000))
    assert one > 3 * twenty > 15 * many
    assert width(np.tile(counts / 20, (20, 1))) == pytest.approx((twenty, 20))


def test_a_users_function_is_fitted_within_its_bounds(cli, write):
    model = write(
        "model.py",
        "from coalscope import sfs\ndef mixed(x=0.2):\n    return sfs.Lambda(atoms={0: 1, x: 1})\n",
    )
    rows = cli.json(
        "sfs", "expected", "--model", f"{model}:mixed", "--set", "x=0.4", "--sample-size", 20
    )
    spectrum = write("a.txt", " ".join(f"{1e4 * x:.0f}" for x in rows["expected"]))
    options = ["--model", f"{model}:mixed", "--bounds", "x=0.01:0.9", "--sample-size", 20]
    assert cli.json("sfs", "fit", spectrum, *options)["parameters"]["x"][
        "estimate"
    ] == pytest.approx(0.4, 1e-2)


def test_a_users_function_may_have_several_free_parameters():
    def two_sizes(small=0.2, large=0.6, weight=0.5):
        return sfs.Lambda(atoms={0: 1, small: 1, large: weight})

    truth = {"small": 0.1, "large": 0.7, "weight": 0.3}
    counts = 1e6 * sfs.expected(two_sizes(**truth), sample_size=30)
    bounds = {"small": (0.03, 0.3), "large": (0.4, 0.9), "weight": (0.05, 2)}
    options = {"bounds": bounds, "fix": {"misorientation": 0}, "replicates": 20, "loci": 1}
    found = sfs.fit(counts, model=two_sizes, **options)
    assert found.values == pytest.approx(truth | {"misorientation": 0}, 1e-3)
    assert all(found.parameters[k].lower < x < found.parameters[k].upper for k, x in truth.items())


def test_too_many_free_parameters_are_refused_at_once():
    def seven(a=1, b=1, c=1, d=1, e=1, f=1, g=1):
        return sfs.Kingman()

    with pytest.raises(InputError, match="at most 6 of seven's"):
        sfs.fit([5, 2, 1], model=seven, bounds=dict.fromkeys("abcdefg", (0.5, 2)))


def test_a_seeded_fit_repeats_exactly_on_any_number_of_cores():
    counts = sfs.simulate(sfs.Beta(alpha=1.5), sample_size=20, sites=300, seed=1)[0]
    one, two = (
        sfs.fit(counts, model="two-epoch", replicates=50, jobs=jobs, **CLOCK).summary()
        for jobs in (1, 2)
    )
    assert one | {"provenance": None} == two | {"provenance": None}


def test_the_fit_p_value_is_small_only_for_a_wrong_model():
    truth, design = sfs.Kingman(growth=10), {"sample_size": 16, "loci": 8, "sites": 1500}
    spectra = sfs.simulate(truth, replicates=100, seed=1, **design)
    options = {"model": "kingman", "fix": {"misorientation": 0}, "intervals": "none"}
    right = np.array([sfs.fit(x, growth=True, **options).fit_p_value for x in spectra])
    assert np.mean(right < 0.05) < 0.1 and 0.35 < np.median(right) < 0.65
    wrong = sfs.fit(sfs.simulate(sfs.Dirac(psi=0.4), seed=1, **design)[0], growth=True, **options)
    assert wrong.fit_p_value < 0.01 and "fits poorly" in wrong.warnings[0]


@pytest.fixture(scope="module")
def species(outside):
    return json.loads((outside / "spectra" / "freund2023.json").read_text())


@pytest.mark.parametrize(
    ("key", "model", "name"), [("beta", "beta", "alpha"), ("psi", "dirac", "psi")]
)
def test_freund_and_others_published_fits_are_matched_and_beaten(species, key, model, name):
    published = [x for x in species if "published" in x]
    assert len(published) == 30
    for one in published:
        theirs, counts, third = (
            one["published"][key],
            np.array(one["counts"]),
            one["third_allele_sites"],
        )
        s, e, value = counts.sum(), theirs["e"], theirs["param"]
        values = {
            name: value,
            "growth": theirs["g"] * (value if key == "beta" else 1.5 if value else 2),
            "misorientation": e,
        }
        options = {"model": model, "likelihood": "poisson", "intervals": "none", "mask_classes": []}
        at_theirs = sfs.fit(counts, fix=values, **options).log_likelihood
        outgroup = binom.logpmf(third, s + third, 2 * e / (1 + 2 * e)) if e else 0
        assert at_theirs + outgroup == pytest.approx(theirs["logL"], abs=1e-3, rel=1e-7), one["id"]
        assert sfs.fit(counts, growth=True, **options).log_likelihood >= at_theirs - 1e-6, one["id"]


def test_forty_five_files_fit_in_one_call(cli, species, write, tmp_path):
    files = [
        write(
            f"{x['id']}.tsv",
            "derived_count\tsites\n" + "".join(f"{i}\t{c}\n" for i, c in enumerate(x["counts"], 1)),
        )
        for x in species
    ]
    options = "--model", "beta", "--replicates", 100, "--loci", 1
    found = cli.json("sfs", "fit", *files, *options, "-o", tmp_path / "fits")
    assert [(x["spectrum"], x["sample_size"]) for x in found] == [
        (x["id"], x["sample_size"]) for x in species
    ]
    assert all(x["converged"] for x in found)
    assert len(list((tmp_path / "fits").iterdir())) == 45


def test_a_blurred_filter_is_noticed_on_many_loci():
    counts = 3000 / np.arange(1.0, 44)
    counts[0] = 1000
    options = {"model": "kingman", "sample_size": 44, "folded": True}
    assert sfs.fit(counts, loci=10, **options).masked_classes == [1]
    assert sfs.fit(counts, **options).masked_classes == []


def test_singletons_alone_leave_room_below_the_star():
    options = {"fix": {"misorientation": 0}, "sample_size": 20}
    lower = sfs.fit([30] + [0] * 18, model="dirac", **options).parameters["psi"].lower
    at_lower = sfs.simulate(sfs.Dirac(psi=lower), sample_size=20, replicates=5000, sites=30, seed=1)
    assert 0.01 < np.mean(at_lower[:, 0] == 30) < 0.1
    assert "cannot give 2" in sfs.fit([30, 2] + [0] * 17, model="star", **options).warnings[0]


def test_a_tree_sequence_can_be_fitted():
    trees = sfs.simulate_trees(sfs.Kingman(), sample_size=8, sites=50, seed=1)
    assert sfs.fit(trees, model="kingman", intervals="none").sites == 50


def test_a_bound_of_zero_or_infinity_is_kept_usable():
    plain = Parameter.around("b", -1.0)
    assert plain.adjusted(None, None, (-10, 0)).upper == 0
    assert plain.adjusted(None, None, (-np.inf, 1)).lower == -100


def test_genotypes_are_sent_to_stats(cli):
    assert "sfs stats" in cli.error("sfs", "fit", DEMO / "genotypes.vcf.gz", "--model", "beta")


def test_no_two_spectra_get_one_name(write):
    files = [write(name, "") for name in ("a.fs", "a.obs", "a-1.fs")]
    assert names_of(files) == ["a-1", "a-2", "a-1-3"]
