import numpy as np
import pytest

from coalscope import InputError, sfs
from coalscope.sfs import models


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ("kingman", {"growth": 300}),
        ("beta", {"alpha": 1.37}),
        ("beta", {"alpha": 1.6, "growth": 4}),
        ("dirac", {"psi": 0.3}),
        ("dirac", {"psi": 0.05, "growth": 2}),
    ],
)
def test_an_exact_spectrum_gives_back_its_parameters(model, truth, folded):
    lengths = sfs.expected(models.build(model, truth), sample_size=60)
    counts = 1e6 * (0.93 * lengths + 0.07 * lengths[::-1])
    found = sfs.fit(counts, model=model, growth="growth" in truth, folded=folded, intervals="none")
    wanted = truth if folded else truth | {"misorientation": 0.07}
    assert {k: p.estimate for k, p in found.parameters.items()} == pytest.approx(wanted, 1e-3)
    assert found.converged


def test_masked_classes_do_not_count():
    counts = np.pad(1e5 * sfs.expected(sfs.Beta(alpha=1.5), sample_size=20), 1)
    counts[1] = 0
    found = sfs.fit(np.ma.masked_equal(counts, 0), model="beta", fix={"misorientation": 0})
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
    alpha = sfs.fit(counts, model="beta", intervals="bootstrap", replicates=100).parameters["alpha"]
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
        ("sardine.tsv", "dirac", "psi", 0.457),
        ("sardine.tsv", "beta", "alpha", 1),
    ],
)
def test_real_spectra_give_the_known_estimates(cli, outside, file, model, name, wanted):
    path = outside / "spectra" / file
    found = cli.json("sfs", "fit", path, "--model", model, "--fix", "misorientation=0")
    assert found["parameters"][name]["estimate"] == pytest.approx(wanted, abs=5e-4)
    assert found["parameters"][name]["on_bound"] == (wanted == 1)
