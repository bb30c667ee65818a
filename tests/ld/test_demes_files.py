"""Demes models and parameter files that are valid, though unusual."""

import itertools as it

import demes
import msprime
import numpy as np
import pytest

from coalscope import InputError, ld
from coalscope.demography import models, timeline
from tests.helpers import DATA

FOLDER = DATA / "demes"


def flat(found):
    return np.hstack([*found.values()])


@pytest.mark.parametrize(
    "ancestors", [{}, {"ancestors": ["west", "east"], "proportions": [0.7, 0.3]}]
)
@pytest.mark.parametrize("dest", ["isle", "west"])
def test_a_pulse_as_a_deme_begins_moves_lineages_as_in_msprime(ancestors, dest):
    document = demes.load_asdict(FOLDER / "pulse_at_birth.yaml")
    document["demes"][3] |= ancestors
    document["pulses"][0] |= {"dest": dest, "proportions": [0.6]}
    graph = demes.Graph.fromdict(document)
    shares = timeline.steps(graph, ["east", "west", "isle"])[3].shares[2]
    runs = msprime.sim_ancestry(
        {"isle": 1000},
        demography=msprime.Demography.from_demes(graph),
        ploidy=1,
        recombination_rate=0,
        sequence_length=1,
        end_time=200.001,
        num_replicates=60,
        random_seed=1,
    )
    demes_then = [x.nodes_population[x.nodes_time > 200] for x in runs]
    assert shares.get(0, 0) == pytest.approx(np.mean(np.concatenate(demes_then) == 1), abs=0.06)


def test_a_pulse_without_effect_is_named(caplog):
    path = FOLDER / "pulse_at_birth.yaml"
    without = demes.load_asdict(path) | {"pulses": []}
    assert flat(ld.expected(path)) == pytest.approx(flat(ld.expected(without)))
    assert "pulse into isle as it begins has no effect" in caplog.text


@pytest.mark.parametrize("edges", [[0, 1e-6, 1e-5, 1e-4, 1e-3], [0, 1e-4, 1e-3, 1e-2, 0.1]])
def test_wide_bins_are_exact_for_the_small_statistics_of_an_ancient_sample(edges):
    graph, samples = demes.load(FOLDER / "ancient_sample.yaml"), [("N", 55_000), "A", "B"]
    found = ld.expected(graph, samples=samples, bins=edges)
    x, weights = np.polynomial.legendre.leggauss(64)
    for i, (low, high) in enumerate(it.pairwise(edges)):
        points = ld.expected(graph, samples=samples, r=low + (high - low) * (x + 1) / 2)
        floor = 1e-9 * found["pi2_0_0_0_0"][i]
        for name in (name for name in found if name[0] != "H"):
            assert found[name][i] == pytest.approx(points[name] @ weights / 2, 1e-5, floor), name


@pytest.mark.parametrize("name", ["infinity_default", "extinct_root"])
def test_a_lone_deme_of_constant_size_is_at_equilibrium(name):
    wanted = ld.expected("snm", values={"N": 700})
    assert flat(ld.expected(FOLDER / f"{name}.yaml")) == pytest.approx(flat(wanted))


def test_an_unrelated_root_is_left_out_with_its_descendants_and_their_migrants():
    document = demes.load_asdict(FOLDER / "extinct_root.yaml")
    document["demes"].append(
        {"name": "heir", "ancestors": ["unrelated"], "epochs": [{"start_size": 9}]}
    )
    document["migrations"] = [{"source": "main", "dest": "heir", "rate": 0.01}]
    assert ld.expected(document, samples=["main"])["H_0_0"] == pytest.approx(2800)
    with pytest.raises(InputError, match="never share an ancestor"):
        ld.expected(document, samples=["main", "heir"])


def test_moments_own_settings_are_passed_over_but_a_misspelt_key_is_not(caplog):
    graph = ld.Builder.steady_state(700).graph(["A"])
    assert models.load(graph, FOLDER / "options_uL.yaml", None, {}).space.names == ["N"]
    assert "uL is for moments" in caplog.text
    with pytest.raises(InputError, match="unknown field `constraint`"):
        models.load(graph, {"parameters": [], "constraint": []}, None, {})
