import itertools as it
import json
from pathlib import Path

import numpy as np
import pytest

from coalscope import InputError, ld
from coalscope.demo import RECOMBINATION_RATE, TRUTH
from coalscope.ld.templates import Template
from tests.helpers import DEMO

MODEL = {"model": DEMO / "model.yaml", "parameters": DEMO / "parameters.yaml"}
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
        {"statistics": ["DD_0_0", "DD_0_1", "DD_1_1", "H_0_1", "H_1_1"]},
    ],
)
def test_msprimes_truth_lies_within_the_intervals(stats, options):
    found = ld.fit(stats, **MODEL, **options)
    assert found.converged
    for name, truth in TRUTH["ld"].items():
        assert found.parameters[name].lower < truth < found.parameters[name].upper
    assert found.parameters["Na"].upper < 2 * found.parameters["Na"].lower


def test_the_jackknife_is_wider_than_the_sandwich_and_that_than_fishers(stats):
    methods = ("jackknife", "godambe", "fisher")
    fits = [ld.fit(stats, **MODEL, covariance="within-bins", intervals=x) for x in methods]
    errors = [found.parameters["T"].standard_error for found in fits]
    assert errors == sorted(errors, reverse=True)


def exact_means(normaliser=0):
    """The model's own values, as moments' dictionary."""
    edges, graph = [0, 1e-5, 1e-4, 1e-3], Template(**MODEL).graph(TRUTH["ld"])
    found = ld.expected(graph, samples=["north", "south"], bins=edges)
    names = [n for n in found if n[0] != "H"], [n for n in found if n[0] == "H"]
    divisors = found["pi2" + f"_{normaliser}" * 4], found["H" + f"_{normaliser}" * 2]
    means = [*np.transpose([found[n] / divisors[0] for n in names[0]])]
    means.append(np.array([found[n] / divisors[1] for n in names[1]]))
    varcovs = [1e-6 * np.diag(x != 1) for x in means]
    bins = list(it.pairwise(edges))
    return {
        "pops": ["north", "south"],
        "bins": bins,
        "stats": names,
        "means": means,
        "varcovs": varcovs,
    }


@pytest.mark.parametrize("normaliser", [0, 1])
def test_exact_means_give_back_their_parameters(normaliser):
    found = ld.fit(exact_means(normaliser), **MODEL)
    assert {k: p.estimate for k, p in found.parameters.items()} == pytest.approx(TRUTH["ld"], 1e-4)
    assert found.normalised_by == ["north", "south"][normaliser]


def test_means_without_bootstrap_sets_get_no_interval_by_default():
    found = ld.fit(exact_means(), **MODEL)
    assert (found.interval_method, found.parameters["T"].lower) == ("none", None)
    assert "bootstrap_sets" in found.warnings[0]


def test_heterozygosity_alone_cannot_identify_five_parameters():
    found = ld.fit(exact_means(), **MODEL, statistics=["H_0_1", "H_1_1"])
    assert any("cannot identify Na, T, N0, N1, m" in warning for warning in found.warnings)


@pytest.mark.parametrize("key", ["means", "varcovs", "bins"])
def test_means_of_the_wrong_shape_are_refused(key):
    with pytest.raises(InputError, match="not usable as LD means"):
        ld.fit(exact_means() | {key: exact_means()[key][1:]}, **MODEL)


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
