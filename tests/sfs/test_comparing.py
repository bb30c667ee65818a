import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

from coalscope import InputError, api, sfs
from coalscope.inference.engine import Settings
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.testing import smooth
from coalscope.sfs.testing.singleton_tail import _mean_shares

REVIEW = {"null": "kingman", "fix": {"misorientation": 0}}
STEP = sfs.TwoEpoch(time=0.05, ancient_size=0.1)
BOTTLENECK = sfs.ThreeEpoch(time=0.05, middle_size=0.01, middle_drift=0.8, ancient_size=1)


def typical(model, sites=5000, n=60):
    lengths = sfs.expected(model, sample_size=n)
    return sites * lengths / lengths.sum()


@pytest.mark.parametrize("model", [STEP, BOTTLENECK, sfs.Kingman(growth=50), sfs.Kingman()])
def test_a_change_of_size_is_not_called_sweepstakes(model):
    found = sfs.compare(typical(model), loci=20, replicates=100)
    assert found.p_value > 0.05
    assert (found.conclusion, found.singleton_tail) == ("undecided", None)
    assert "does not reject changing size" in found.verdict
    assert "Nor can it rule out multiple mergers" in found.verdict


def test_exponential_growth_alone_is_too_narrow_a_null():
    counts, options = (
        typical(sfs.TwoEpoch(time=0.01, ancient_size=0.1)),
        {"loci": 20, "replicates": 200},
    )
    assert sfs.compare(counts, null="kingman", **options).p_value < 0.05
    assert sfs.compare(counts, **options).p_value > 0.05


def test_sweepstakes_are_found_and_ranked_first():
    counts = typical(sfs.Beta(alpha=1.3), sites=50_000)
    found = sfs.compare(counts, loci=2000, replicates=100, fix={"misorientation": 0})
    heights = [model.log_likelihood for model in found.models]
    assert heights == sorted(heights, reverse=True)
    assert (found.models[0].model, found.p_value) == ("beta", pytest.approx(0, abs=0.02))
    assert found.conclusion == "multiple-mergers"
    assert "Structure and selection can imitate" in found.verdict
    assert found.goodness_of_fit.p_value == found.models[0].fit_p_value > 0.5


def test_a_spectrum_that_no_model_fits_is_said_to_be_one():
    counts = typical(sfs.Kingman())
    counts[29] += 1000  # as from paralogues, for which everyone is heterozygous
    found = sfs.compare(counts, loci=50, replicates=200, **REVIEW)
    assert "does not fit" in found.verdict
    assert "Even the best model" in found.warnings[0]


def test_any_two_models_can_be_tested():
    counts, options = typical(sfs.XiDirac(psi=0.8)), {"loci": 10, "replicates": 200}
    assert sfs.compare(counts, null="xi-beta", alternative="xi-dirac", **options).p_value < 0.2
    assert sfs.compare(counts, null="xi-dirac", alternative="xi-beta", **options).p_value == 1


def test_a_true_null_is_seldom_rejected():
    spectra = sfs.simulate(sfs.Kingman(), sample_size=30, replicates=150, sites=500, seed=1)
    options = {"alternative": "beta", "replicates": 99, **REVIEW}
    p_values = np.array([sfs.compare(sfs.Spectrum.of(x, 30), **options).p_value for x in spectra])
    assert 0 < np.mean(p_values <= 0.05) <= 0.08


def test_the_singleton_tail_statistic_averages_over_the_loci_that_vary():
    counts = np.array([[[2.0, 1, 1], [0, 0, 0], [1, 0, 0]]])
    assert _mean_shares(counts, np.arange(3) == 2) == pytest.approx(np.array([[0.75, 0.125]]))
    loci = sfs.simulate(sfs.XiBeta(alpha=1.1), sample_size=100, loci=23, sites=700, seed=1)[0]
    test = sfs.compare(loci, replicates=200, **REVIEW).singleton_tail
    assert test.tail_from == 15
    assert test.tail == pytest.approx((loci[:, 14:].sum(axis=1) / loci.sum(axis=1)).mean())
    assert test.p_value < 0.02


def test_power_falls_to_the_level_at_kingmans(cli, tmp_path):
    options = ["--null", "kingman", "--alternative", "beta", "--fix", "misorientation=0"]
    design = ["--sample-size", 500, "--sites", 50, "--set", "alpha=1.5,2", "--replicates", 3000]
    found = cli.json("sfs", "power", *design, *options, "-o", tmp_path / "power.json")
    assert 0.66 <= found["likelihood_ratio"][0] <= 0.76
    assert found["likelihood_ratio"][1] <= 0.07
    assert api.load(tmp_path / "power.json").likelihood_ratio == found["likelihood_ratio"]


def test_a_comparison_is_saved_and_shown(cli, write, tmp_path):
    file = write("a.sfs", "0 " + " ".join(f"{x:.1f}" for x in typical(STEP, n=12)) + " 0")
    found = cli.json("sfs", "compare", file, "--replicates", 50, "-o", tmp_path / "c.json")
    assert {model["method"] for model in found["models"]} == {"sfs"}
    assert cli.json("show", tmp_path / "c.json") == found
    assert "not the result of a fit" in cli.error(
        "compare", tmp_path / "c.json", tmp_path / "c.json"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"null": "beta", "alternative": "beta"}, "must differ"),
        ({"fix": {"sigma": 1}}, "no parameter sigma"),
        ({"alternative": "sweeps"}, "can only be simulated"),
        ({"loci": 3, "tail_from": 2, "null": "kingman"}, "tail cannot start"),
        ({"loci": 3, "tail_from": 4}, "needs a null without epochs"),
        ({"mask_classes": [99]}, "no class 99"),
    ],
)
def test_comparisons_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sfs.compare(typical(STEP, n=12), **options)


def test_a_missed_peak_of_the_nulls_does_not_reject_it():
    model = sfs.ThreeEpoch(time=0.16, middle_size=0.244, middle_drift=2.78, ancient_size=5.29)
    spectra = sfs.simulate(model, sample_size=100, replicates=3, loci=1000, sites=10**5, seed=1)
    for counts in spectra.sum(axis=1):
        found = sfs.compare(counts, loci=1000, alternative="beta", replicates=100)
        assert found.test.statistic < 0
        assert not found.warnings


def test_the_roots_two_branches_after_a_bottleneck_are_no_misfit():
    counts = np.zeros(99)
    counts[[0, 1, 2, 9, 89]] = 117, 45, 25, 158, 141
    assert not sfs.compare(counts, sample_size=100, replicates=200).warnings


@pytest.mark.parametrize("folded", [False, True])
def test_a_smooth_history_reaches_the_peak_that_a_general_optimiser_finds(folded):
    data = sfs.simulate(sfs.Beta(alpha=1.3), sample_size=16, sites=2000, replicates=5, seed=1)
    spectrum = sfs.Spectrum.of(data[0], 16)
    classes = Classes.of(spectrum.fold() if folded else spectrum)
    fitter, data = smooth.Smooth(smooth.family(classes, Settings()), classes), classes.observe(data)
    space = fitter.family.space

    def misfit(point, counts):
        return rel_entr(counts, counts.sum() * fitter.shares(point[None])[0]).sum()

    for counts, height in zip(data, fitter.peaks(data).heights):
        bounds = np.c_[space.low, space.high]
        found = minimize(misfit, space.start, counts, "SLSQP", bounds=bounds, tol=1e-9)
        assert -height == pytest.approx(found.fun, abs=0.05)
