import demes
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError
from coalscope.demography import models, timeline

MODEL = """
time_units: years
generation_time: 5
defaults: {epoch: {start_size: 1000}}
demes:
- {name: A, epochs: [{start_size: 3000, end_time: 900}, {start_size: 3000, end_size: 3000}]}
- {name: B, ancestors: [A], start_time: 800}
- {name: X, ancestors: [A, B], proportions: [0.3, 0.7], start_time: 200}
migrations: [{demes: [A, B], rate: 1.0e-4}, {source: B, dest: X, rate: 1.0e-4}]
pulses: [{sources: [A], dest: B, proportions: [0.1], time: 300}]
"""
PLACES = {
    "T": {"demes": {"A": {"epochs": {0: "end_time"}}}},
    "N": {"demes": {"A": {"epochs": {1: "end_size"}}}},
    "NB": {"demes": {"B": {"epochs": {0: "start_size"}}}},
    "TB": {"demes": {"B": "start_time"}},
    "f": {"demes": {"X": {"proportions": 0}}},
    "m": {"migrations": {0: "rate"}},
    "Tp": {"pulses": {0: "time"}},
    "p": {"pulses": {0: {"proportions": 0}}},
}


def parameters(places=PLACES, **extra):
    return {"parameters": [{"name": k, "values": [v], **extra} for k, v in places.items()]}


def document():
    found = demes.loads_asdict(MODEL)
    found["demes"][1]["epochs"] = [{}]
    return found


def template(model, file):
    return models.load(model, file, None, {})


TEMPLATE = template(document(), parameters())


@given(
    st.fixed_dictionaries(
        {
            "T": st.sampled_from([100, 200, 800, 900]),
            "N": st.sampled_from([300, 3000]),
            "NB": st.floats(100, 1e4),
            "TB": st.sampled_from([500, 800, 2000]),
            "f": st.floats(0.01, 0.99),
            "m": st.floats(0, 0.01),
            "Tp": st.sampled_from([100, 200, 400]),
            "p": st.floats(0.01, 0.99),
        }
    )
)
def test_replacing_numbers_equals_resolving_afresh_in_any_order_of_events(values):
    fresh = demes.Graph.fromdict(TEMPLATE.document(values))
    samples = ["A", "B", "X", ("A", 450)]
    assert TEMPLATE.plan(values, samples) == timeline.steps(fresh, samples)


def test_a_plan_leaves_the_graphs_as_they_were():
    before, values = TEMPLATE.first_graph.asdict(), TEMPLATE.space.values(TEMPLATE.space.start)
    TEMPLATE.plan(values | {"NB": 77, "f": 0.9}, ["A"])
    assert TEMPLATE.first_graph.asdict() == before


def test_starts_and_units_come_from_the_model():
    found = TEMPLATE.space.parameters
    assert [p.start for p in found.values()] == [900, 3000, 1000, 800, 0.3, 1e-4, 300, 0.1]
    assert (found["T"].unit, found["N"].unit) == ("years", "diploids")


def test_the_order_that_demes_requires_becomes_a_constraint():
    assert TEMPLATE.space.orders == [("Tp", "TB")]
    assert TEMPLATE.space.parameters["TB"].lower == pytest.approx(200, 1e-4)
    with pytest.raises(InputError, match="not a valid Demes model"):
        TEMPLATE.plan(TEMPLATE.space.values(TEMPLATE.space.start) | {"Tp": 5000}, ["A"])


def test_stated_constraints_are_kept():
    stated = parameters() | {"constraints": [{"params": ["T", "TB"], "constraint": "greater_than"}]}
    assert ("TB", "T") in template(document(), stated).space.orders


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (
            parameters({"x": {"demes": {"Z": "start_time"}}}),
            "demes.Z.start_time, which the model lacks",
        ),
        (parameters({"x": {"migrations": {5: "rate"}}}), "which the model lacks"),
        (parameters({"x": {"demes": {"A": "name"}}}), "cannot set demes.A.name"),
        (parameters({"x": {"demes": {"A": "start_time"}}}), "finite starting value"),
        (parameters({"x": {"pulses": {0: "proportions"}}}), "which proportion"),
        (parameters({"x": PLACES["T"], "y": PLACES["T"]}), "x and y set the same value"),
        (parameters({"x": PLACES["T"] | PLACES["m"]}), "one finite starting value"),
        (parameters({"x": PLACES["T"]}, upper_bound=10), "outside its bounds"),
        (parameters({"x": PLACES["T"]}, uper_bound=10), "unknown field `uper_bound`"),
    ],
)
def test_a_bad_parameter_file_is_refused(file, message):
    with pytest.raises(InputError, match=message):
        template(document(), file)


def test_a_graphs_equal_migration_rates_can_be_fitted_apart():
    graph = demes.Graph.fromdict(document())
    places = {f"m{i}": {"migrations": {i: "rate"}} for i in range(3)}
    found = models.build(graph, parameters(places), {"m0": 1e-3, "m1": 2e-3, "m2": 3e-3}, None)[0]
    assert [x.rate for x in found.migrations] == [1e-3, 2e-3, 3e-3]
    assert [(x.source, x.dest, x.start_time) for x in found.migrations] == [
        (x.source, x.dest, x.start_time) for x in graph.migrations
    ]
