"""CONTRIBUTING's recipe for adding a model, followed with one of two parameters."""

from dataclasses import dataclass

import numpy as np
import pytest

from coalscope import sfs
from coalscope.cli import completion
from coalscope.inference.engine import Settings
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.fitting.interpolation import Spectra
from coalscope.sfs.models import catalogue
from coalscope.sfs.models.catalogue import PSI, Described, Model
from coalscope.sfs.models.coalescents import Atoms, LambdaCoalescent
from tests.reference import sfs as slow


@dataclass(frozen=True)
class Mixture(LambdaCoalescent):
    """A share `weight` of pairs merge in Dirac's events, and the rest by ordinary drift."""

    psi: float
    weight: float

    def measure(self, lineages):
        return Atoms.of((0, 1 - self.weight), (self.psi, self.weight))


WEIGHT = Described(
    name="weight", start=0.5, lower=0.01, upper=1, domain=(0, 1), meaning="share of sweepstakes"
)
TRUTH = {"psi": 0.4, "weight": 0.7}


@pytest.fixture(autouse=True)
def named(monkeypatch):
    entry = Model(Mixture, "the mixed coalescent", (PSI, WEIGHT))
    monkeypatch.setitem(catalogue.EXACT, "mixture", entry)


def test_its_theory_and_simulation_agree_with_the_recursion():
    wanted = slow.expected(Mixture(**TRUTH), 8)
    assert sfs.expected("mixture", values=TRUTH, sample_size=8) == pytest.approx(wanted, 1e-9)
    lengths = sfs.simulate("mixture", values=TRUTH, sample_size=8, replicates=50_000, seed=1)
    assert lengths.mean(axis=0) == pytest.approx(wanted, 0.05)


@pytest.mark.parametrize("extra", [{}, {"growth": 3, "misorientation": 0.05}])
def test_it_is_fitted_with_intervals(extra):
    lengths = sfs.expected(Mixture(**TRUTH, growth=extra.get("growth", 0)), sample_size=30)
    counts = 1e5 * (lengths + extra.get("misorientation", 0) * (lengths[::-1] - lengths))
    options = {"growth": bool(extra), "folded": not extra, "sample_size": 30, "replicates": 40}
    found = sfs.fit(counts, model="mixture", loci=1, **options)
    assert found.values == pytest.approx(TRUTH | extra, 1e-3)
    assert all(p.lower < p.estimate < p.upper for p in found.parameters.values())
    assert found.fit_p_value > 0.5 and list(found.profiles) == found.free


def test_its_interpolated_peaks_are_those_of_the_exact_likelihood():
    spectra = sfs.simulate(
        Mixture(**TRUTH), sample_size=20, replicates=3, loci=9, sites=900, seed=1
    )
    classes = Classes.of(sfs.Spectrum.of(np.ones(19), 20)).pooled()
    family = catalogue.family("mixture", 20, Settings(), growth=False, folded=False)
    data = classes.add_up(spectra.sum(axis=1)).astype(float)
    wanted = [slow.peak(family, classes, counts) for counts in data]
    assert Spectra(family, classes).peaks(data).heights == pytest.approx(wanted, 1e-2)


def test_it_is_compared():
    counts = 1e4 * sfs.expected(Mixture(**TRUTH), sample_size=30)
    options = {"null": "kingman", "fix": {"misorientation": 0}, "replicates": 100}
    found = sfs.compare(counts, alternative="mixture,beta", loci=10, **options)
    assert found.models[0].model == "mixture" and found.p_value < 0.05


def test_the_command_line_and_the_report_follow(cli, tmp_path):
    assert "mixture" in cli.run("sfs", "fit", "--help").stdout
    assert "mixture" in completion.words(completion.CHOICES["sfs model"])
    spectrum, result, page = (tmp_path / x for x in ("a.fs", "a.json", "a.html"))
    truth = ["--set", "psi=0.4", "--set", "weight=0.7", "--sample-size", 20, "--sites", 500]
    cli.run("sfs", "simulate", "--model", "mixture", *truth, "--seed", 1, "-o", spectrum)
    cli.run("sfs", "fit", spectrum, "--model", "mixture", "--replicates", 20, "-o", result)
    cli.run("report", result, "-o", page)
    for words in ("Under the mixed coalescent", "share of sweepstakes", "where 0 is no skew"):
        assert words in page.read_text()
