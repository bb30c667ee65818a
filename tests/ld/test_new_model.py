"""CONTRIBUTING's recipe for adding a model, followed to the letter."""

import importlib.util

import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from coalscope import api, ld
from coalscope.cli import main
from coalscope.demography import catalogue
from coalscope.demography.catalogue import Sketch, built_in, deme, epoch, unused

TRUTH = {"N": 3000, "T": 900}


@pytest.fixture(autouse=True)
def the_recipe(monkeypatch):
    monkeypatch.setattr(catalogue, "MODELS", dict(catalogue.MODELS))

    @built_in("clean-split", populations=[2])
    def _clean_split(*names: str) -> Sketch:
        root = unused("ancestral", *names)
        children = [deme(name, epoch("N"), ancestors=[root]) for name in names]
        return Sketch(deme(root, epoch("N", until="T")), *children, N=1e4, T=2500)


def test_its_expected_heterozygosities_are_the_textbooks(cli):
    found = ld.expected("clean-split", values=TRUTH)
    assert (found["H_0_0"], found["H_0_1"]) == pytest.approx((4 * 3000, 4 * 3000 + 2 * 900))
    printed = cli.json(
        "ld", "expected", "--model", "clean-split", "--set", "N=3000", "--set", "T=900"
    )
    assert printed["DD_0_1"] == pytest.approx(found["DD_0_1"])


def test_it_is_simulated_fitted_with_intervals_and_reported(cli, tmp_path):
    made = ld.simulate("clean-split", values=TRUTH, output=tmp_path, chromosomes=30, seed=1, jobs=1)
    stats, result, page = (tmp_path / name for name in ("ld.npz", "fit.json", "page.html"))
    cli.run("ld", "stats", made.vcf, "--samples", made.samples, "--map", made.map, "-o", stats)
    even = "--distances", "exact"  # as the simulated map is
    found = cli.json("ld", "fit", stats, "--model", "clean-split", *even, "-o", result)
    assert list(found["parameters"]) == list(TRUTH) and found["fit_p_value"] > 0.01
    for name, p in found["parameters"].items():
        assert p["lower"] < TRUTH[name] < p["upper"] < 2 * p["lower"]
    api.report(result, output=page)
    assert "The populations pop0 and pop1 split" in page.read_text()


def test_the_help_and_the_completions_list_it():
    spec = importlib.util.find_spec("coalscope.cli.ld")
    spec.loader.exec_module(fresh := importlib.util.module_from_spec(spec))
    assert "clean-split" in CliRunner().invoke(fresh.group, "fit --help", terminal_width=999).output
    offered = ShellComplete(main, {}, "", "").get_completions(["ld", "fit", "--model"], "cl")
    assert [x.value for x in offered] == ["clean-split"]
