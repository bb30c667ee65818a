import itertools as it

import demes
import numpy as np
import pytest

from coalscope import InputError, ld
from coalscope.demography import catalogue, graphs, models, timeline
from coalscope.demography.features import features
from tests.helpers import exact_means

TRUTHS = {
    "snm": {"N": 300_000},
    "two_epoch": {"Na": 4000, "T": 300, "N": 500},
    "three_epoch": {"Na": 20_000, "Tb": 3000, "Nb": 2000, "T": 1500, "N": 30_000},
    "growth": {"Na": 60_000, "T": 20_000, "N": 400_000},
    "bottlegrowth": {"Na": 12_000, "T": 1500, "Nb": 1000, "N": 40_000},
    "split_mig": {"Na": 1000, "T": 150, "N0": 200, "N1": 2000, "m": 1e-3},
    "split": {"Na": 5000, "T": 900, "N0": 12_000, "N1": 2000},
    "split_asym_mig": {"Na": 5000, "T": 2000, "N1": 2000, "m01": 3e-4, "m10": 2e-5},
    "secondary_contact": {"T": 6000, "Tc": 300, "N0": 4000, "m": 4e-4},
    "ancient_mig": {"T": 12_000, "Te": 1500, "N0": 4000, "m": 1e-4},
    "split_pulse": {"Na": 3000, "T": 2000, "Tp": 100, "f": 0.3},
    "im": {"T": 1500, "Nb0": 1000, "N0": 20_000, "Nb1": 9000, "N1": 3000, "m01": 2e-4},
    "three_split": {"T": 900, "T12": 600, "N12": 800, "N0": 3000},
    "three_split_mig": {"T": 6000, "T12": 2000, "m01": 1e-4, "m12": 3e-4},
    "three_split_pulse": {"T": 6000, "T12": 900, "Tp": 60, "f": 0.25, "N0": 4000},
    "admixed": {"T": 2500, "Tm": 80, "N0": 4000, "N2": 2000, "f": 0.2},
    "island": {"N0": 3000, "N1": 9000, "m01": 3e-4, "m10": 2e-5},
    "out_of_africa": {"Na": 14_000, "Naf": 20_000, "Nb": 3000, "Teu": 1500, "m_af_b": 1e-4},
}


def estimates(result, names):
    return {name: result.parameters[name].estimate for name in names}


def test_every_built_in_model_has_a_truth_to_find():
    assert {name.replace("_", "-") for name in TRUTHS} | {"epochs"} == set(catalogue.MODELS)


@pytest.mark.parametrize("name", TRUTHS)
def test_each_built_in_model_finds_its_truth_from_the_data_alone(name):
    graph, samples = models.build(name, None, TRUTHS[name], None)
    found = ld.fit(exact_means(graph, samples), model=name, intervals="none")
    assert estimates(found, TRUTHS[name]) == pytest.approx(TRUTHS[name], 1e-3)
    fitted, true = ([x for _, x in graphs.numbers(each)] for each in (found.graph(), graph))
    assert fitted == pytest.approx(true, 1e-2)


def test_a_built_in_model_says_how_many_populations_it_needs():
    with pytest.raises(InputError, match="for 2 populations, and there are 1"):
        models.load("split-mig", None, ["A"], {})
    with pytest.raises(InputError, match="for 2 to 8 populations, and there are 9"):
        models.load("island", None, list("ABCDEFGHI"), {})
    with pytest.raises(InputError, match="Choose from snm"):
        models.load("splits", None, None, {})


def test_any_population_name_can_be_fitted_and_saved(tmp_path):
    data = exact_means(*models.build("split_mig", None, {"N0": 500}, None)) | {
        "pops": ["<b>A & $x_</b>", "=1+1"]
    }
    found = ld.fit(data, model="split_mig", intervals="none")
    found.save_model(tmp_path / "fit.yaml")
    assert demes.load(tmp_path / "fit.yaml").isclose(found.graph())
    assert found.populations == data["pops"]


def admixed(Na=8000, N=3000, T=2000, f=0.3, since=100):
    history = (
        ld.Builder.steady_state(Na)
        .split(0)
        .integrate([Na, (N, 2 * N)], T, migration=[[0, 1e-4], [0, 0]])
    )
    return history.pulse(1, 0, 0.1).admix(0, 1, f).drop(1).integrate([Na, N], since)


ADMIXED = demes.loads("""
time_units: generations
demes:
- {name: A, epochs: [{start_size: 8000}]}
- {name: B, ancestors: [A], start_time: 2100,
   epochs: [{start_size: 3000, end_size: 6000, end_time: 100}]}
- {name: X, ancestors: [A, B], proportions: [0.27, 0.73], start_time: 100,
   epochs: [{start_size: 3000}]}
- {name: P, ancestors: [A, B], proportions: [0.9, 0.1], start_time: 100,
   epochs: [{start_size: 8000}]}
migrations: [{source: B, dest: A, rate: 1.0e-4}]
""")


def test_the_builder_makes_the_history_that_its_steps_tell():
    found = ld.expected(admixed().graph(["P", "X"]), samples=["P", "X"])
    for name, wanted in ld.expected(ADMIXED, samples=["P", "X"]).items():
        assert found[name] == pytest.approx(wanted, 1e-6)


def test_a_function_is_a_model_and_its_parameters_get_their_kinds():
    start = {"Na": 5000, "N": 5000, "T": 1000, "f": 0.5}
    found = ld.fit(
        exact_means(ADMIXED, ["P", "X"]),
        model=admixed,
        start=start,
        fix={"since": 100},
        intervals="none",
    )
    assert estimates(found, start) == pytest.approx(
        {"Na": 8000, "N": 3000, "T": 2000, "f": 0.3}, 1e-3
    )
    assert found.parameters["Na"].unit == "diploids"


def test_a_function_in_a_file_takes_a_dictionary_and_limits_from_a_parameter_file(write):
    code = "from coalscope import ld\ndef m(params):\n return ld.Builder.steady_state(params['N'])"
    limits = {"parameters": [{"name": "N", "upper_bound": 7000}]}
    data, path = exact_means(*models.build("snm", None, {}, None)), write("model.py", code)
    found = ld.fit(data, model=f"{path}:m", start={"N": 500}, parameters=limits, intervals="none")
    assert (found.parameters["N"].estimate, found.parameters["N"].on_bound) == (7000, True)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\ny = z", "model.py, line 2: NameError"),
        ("def other(): pass", "no function named m"),
        ("def m(N): pass", "N of .* has no starting value"),
        ("def m(N=5): return 3", "must be a Demes graph, not int"),
        ("def m(N=5): return 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_faulty_function_gets_one_message(write, code, message):
    with pytest.raises(InputError, match=message):
        models.load(f"{write('model.py', code)}:m", None, None, {})


@pytest.mark.parametrize("optimiser", ["nelder-mead", "powell"])
def test_a_model_that_is_not_smooth_is_fitted_without_derivatives(optimiser):
    def rough(N=3000, T=300):
        return ld.Builder.steady_state(10_000).integrate([round(N)], round(T))

    data = exact_means(rough(1000, 500).graph(), ["pop0"])
    found = ld.fit(data, model=rough, optimiser=optimiser, starts=1, intervals="fisher")
    assert estimates(found, "NT") == pytest.approx({"N": 1000, "T": 500}, 0.02)
    assert found.converged and found.parameters["T"].identified


def test_one_deme_can_be_sampled_at_several_times_all_of_them_ancient():
    graph, _ = models.build("two_epoch", None, TRUTHS["two_epoch"], ["A"])
    sampled = {"old": ("A", 400), "young": ("A", 100)}
    data = exact_means(graph, list(sampled.values())) | {"pops": list(sampled)}
    place = {"name": "N", "values": [{"demes": {"A": {"epochs": {1: "start_size"}}}}]}
    options = {"model": graph, "parameters": {"parameters": [place]}, "start": {"N": 2000}}
    found = ld.fit(data, **options, sampled=sampled, intervals="none")
    assert found.parameters["N"].estimate == pytest.approx(500, 1e-4)
    with pytest.raises(InputError, match="--sampled 'old=DEME'"):
        ld.fit(data, **options)


def test_a_pulses_proportion_changes_the_result_and_is_recovered():
    def pulse(f=0.5):
        history = ld.Builder.steady_state(5000).split(0).integrate([5000, 5000], 2000)
        return history.pulse(0, 1, f).integrate([5000, 5000], 50)

    for truth in (0.05, 0.3):
        data = exact_means(pulse(truth).graph(), ["pop0", "pop1"])
        found = ld.fit(data, model=pulse, intervals="none").parameters["f"]
        assert (found.estimate, found.unit) == (pytest.approx(truth, 1e-4), "fraction")


def test_two_parameters_that_cannot_be_told_apart_are_named():
    data = exact_means(*models.build("snm", None, {}, None))
    found = ld.fit(
        data, model=lambda a=50, b=50: ld.Builder.steady_state(a * b), intervals="fisher"
    )
    assert "cannot identify a, b" in found.warnings[0]


def test_eight_demes_can_be_computed_and_alike_demes_look_alike():
    graph = ld.Builder.steady_state(1000)
    for _ in range(7):
        graph.split(0)
    graph = graph.integrate([1000] * 8, 200, migration=1e-4).graph()
    found = ld.expected(graph, samples=[f"pop{i}" for i in range(8)])
    between = [found[f"DD_{i}_{j}"] for i, j in it.combinations(range(8), 2)]
    assert np.allclose(between, between[0], rtol=1e-9)


def test_a_built_in_model_takes_a_sample_older_than_its_usual_start():
    truth = {"Na": 10_000, "T": 9000, "N0": 4000, "N1": 10_000, "m": 5e-5}
    graph, samples = models.build("split_mig", None, truth, ["A", ("A", 6000), "B"])
    data = exact_means(graph, samples) | {"pops": ["A", "old", "B"]}
    found = ld.fit(data, model="split_mig", sampled={"old": ("A", 6000)}, intervals="none")
    assert estimates(found, truth) == pytest.approx(truth, 1e-3)


@pytest.mark.parametrize(
    ("smaller", "larger", "is_nested"),
    [
        ("snm", "growth", True),
        ("two-epoch", "bottlegrowth", True),
        ("growth", "three-epoch", False),
        ("split", "split-pulse", True),
        ("split-mig", "secondary-contact", True),
        ("split-mig", "split-pulse", False),
        ("secondary-contact", "im", False),
        ("island", "split-mig", False),
        ("three-split", "three-split-pulse", True),
        ("three-split-pulse", "three-split-mig", False),
        ("admixed", "three-split-mig", False),
    ],
)
def test_a_model_holds_another_only_if_it_has_all_its_features(smaller, larger, is_nested):
    def of(name):
        plan = timeline.steps(*models.build(name, None, TRUTHS[name.replace("-", "_")], None))
        return features(plan, with_idle=False)

    assert (of(smaller) <= of(larger)) == is_nested


def test_another_tree_is_not_held_whatever_its_parameters_are_called():
    tree, samples = models.build("three-split", None, {}, None)
    other = models.build("three-split-mig", None, {}, samples[::-1])[0]
    own = features(timeline.steps(tree, samples), with_idle=False)
    assert not own <= features(timeline.steps(other, samples), with_idle=True)


def test_a_builder_needs_one_name_for_each_population():
    with pytest.raises(InputError, match="2 populations, and 1 names"):
        ld.Builder.steady_state(1000).split(0).integrate(1000, 50).graph(["A"])
