"""CONTRIBUTING's recipe for adding a model, followed with one of two parameters."""

from dataclasses import dataclass

import pytest
from click.shell_completion import ShellComplete

from coalscope import InputError, api, ibd
from coalscope.cli import main
from coalscope.ibd.models import History, catalogue
from coalscope.ibd.models.catalogue import Model, density, time
from tests.reference import ibd as slow
from tests.report.pages import Page


@dataclass(frozen=True, kw_only=True)
class Hyperbolic(History):
    today: float
    halving: float

    def density_at(self, t):
        return self.today / (1 + t / self.halving)


HYPERBOLIC = Model(
    name="hyperbolic",
    history=Hyperbolic,
    parameters=lambda guess: [density("today", 2 * guess.density), time("halving", guess.age)],
    words="a density that rose along a hyperbola",
    meanings={"today": "density now", "halving": "when density was half of today's"},
)
TRUTH = {"sigma": 5, "today": 1.0, "halving": 20}


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    monkeypatch.setitem(catalogue.MODELS, HYPERBOLIC.name, HYPERBOLIC)


def test_its_sharing_matches_nested_quadrature():
    options = {"distances": [15], "length_edges_cm": [4, 7], "chromosomes_cm": [40]}
    found = ibd.expected("hyperbolic", values=TRUTH, **options)
    assert found[0, 0] == pytest.approx(slow.by_ages(Hyperbolic(**TRUTH), 15, 4, 7, 40), 1e-6)
    with pytest.raises(InputError, match="needs halving"):
        ibd.expected("hyperbolic", values={"sigma": 5, "today": 1}, **options)


def test_the_command_line_lists_and_completes_it(cli):
    for command in ("fit", "expected", "simulate"):
        assert "hyperbolic" in cli.run("ibd", command, "--help").stdout
    found = ShellComplete(main, {}, "coalscope", "").get_completions(["ibd", "fit", "--model"], "h")
    assert [x.value for x in found] == ["hyperbolic"]


def test_it_is_simulated_fitted_and_reported(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = " ".join(f"--set {name}={x}" for name, x in TRUTH.items())
    for command in (
        f"simulate --model hyperbolic {values} --seed 1 -o sim",
        "stats sim/segments.tsv --samples sim/samples.tsv --chromosomes sim/chromosomes.tsv "
        "-o stats.npz",
        "fit stats.npz --model hyperbolic --habitat plane --generation-time 3 --jobs 1 "
        "-o result.json",
    ):
        cli.run("ibd", *command.split())
    result = api.load("result.json")
    for name, value in TRUTH.items():
        found = result.parameters[name]
        assert value / 4 < found.lower < value < found.upper < 4 * value
    assert result.derived["halving_years"].estimate == 3 * result.values["halving"]
    assert result.fit_p_value > 0.01
    cli.run("report", "result.json", "-o", "page.html")
    page = Page(tmp_path / "page.html")
    assert HYPERBOLIC.words in page.text and HYPERBOLIC.meanings["halving"] in page.text
    assert len(page.images) == 6
