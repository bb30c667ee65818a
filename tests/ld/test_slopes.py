"""The equations' own derivatives, against central differences of their values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope.demography import catalogue, models, slopes
from coalscope.demography.parameter_files import ParameterFile
from coalscope.demography.slopes import Sloped
from coalscope.inference.parameters import Parameter, Space
from coalscope.ld.models import joint_spectrum, theory

NODES = np.geomspace(1e-7, 1e-2, 32).reshape(2, -1)
STRETCH = Parameter.around("stretch", 1.3)


def check(model, samples, space, point, step=1e-4, tolerance=1e-6, nodes=NODES):
    def solved(values, directions=0):
        plan = model.plan(values, samples)
        table = theory.solve(plan, nodes, None, 4e4, values["stretch"], directions)
        cells = joint_spectrum.expected(plan, [2] * len(samples), directions)
        return table.reshape(*cells.shape[:-1], -1), cells

    exact = solved(slopes.of_history(space, point), len(point))
    for found, wanted in zip(exact, solved(space.values(point))):
        assert found[0] == pytest.approx(wanted, rel=1e-9, abs=1e-10 * wanted.max())
    for i, move in enumerate(step * np.eye(len(point))):
        # Three points on one side, so that a parameter may lie on its lower bound.
        near = zip(*(solved(space.values(point + k * move)) for k in range(3)))
        for found, (a, b, c) in zip(exact, near):
            wanted, name = (4 * b - 3 * a - c) / (2 * step), space.names[i]
            assert found[1 + i] == pytest.approx(wanted, rel=1e-4, abs=tolerance * a.max()), name


def built_in(name, given=()):
    counts = catalogue.MODELS[name][0]
    samples = list("ABCDE"[: 3 if 3 in counts else counts[0]])
    model = models.load(name, None, samples, dict.fromkeys(given, 0.5))
    return model, samples, Space([*model.space.parameters.values(), STRETCH], model.space.orders)


@pytest.mark.parametrize("name", catalogue.MODELS)
@pytest.mark.parametrize("given", [(), ["selfing"]])
def test_every_built_in_model_has_exact_slopes(name, given):
    model, samples, space = built_in(name, given)
    check(model, samples, space, space.start + np.linspace(0, 0.05, len(space.start)))


def test_sizes_that_are_equal_now_may_still_part():
    model, samples, space = built_in("growth")
    sizes = {p.name: 5000.0 for p in space.free if p.unit == "diploids"}
    check(model, samples, space, space.starting_at(sizes).start)


def sketched(**starts):
    root = catalogue.deme("A", catalogue.epoch("Na"))
    growing = catalogue.epoch("N0", to="N1") | {"size_function": "linear"}
    child = catalogue.deme("B", growing, ancestors=["A"], start_time="T")
    sketch = catalogue.Sketch(
        root,
        child,
        migrations=[{"dest": "A", "source": "B", "rate": "m"}],
        pulses=[{"dest": "B", "sources": ["A"], "proportions": ["f"], "time": "Tp"}],
        **{"Na": 1e4, "N0": 2e3, "N1": 9e3, "T": 3000, "Tp": 800, "m": 1e-4, "f": 0.2} | starts,
    )
    model = models.from_sketch("test", sketch, ParameterFile([]), False)
    return model, Space([*model.space.parameters.values(), STRETCH], model.space.orders)


@pytest.mark.parametrize("absent", [{}, {"m": 0.0, "f": 0.0}])
def test_linear_growth_a_pulse_and_an_ancient_sample_have_exact_slopes(absent):
    model, space = sketched()
    check(model, ["A", "B", ("B", 300)], space, space.starting_at(absent).start)


def test_a_time_that_ties_with_another_has_no_exact_slope():
    model, space = sketched()
    values = space.values(space.start)
    assert model.has_slopes(values, ["A", ("B", 300)])
    assert not model.has_slopes(values, ["A", ("B", values["Tp"])])


def test_an_interval_too_long_for_the_series_has_slopes_too():
    model, samples, space = built_in("two-epoch")
    space = space.starting_at({"Na": 20.0, "N": 60.0, "T": 300.0})
    check(model, samples, space, space.start, tolerance=1e-4, nodes=NODES * 1e5)


@given(st.floats(0.1, 9), st.floats(0.1, 9))
def test_arithmetic_carries_slopes(x, y):
    def formula(a, b):
        return (2 - a) * b / (a + 1) - 3 / b + (a / b) ** (b * 0.1) + 2**a + slopes.log(a * 2)

    found = formula(Sloped(x, np.array([1.0, 0])), Sloped(y, np.array([0, 1.0])))
    wanted = [formula(x + 1e-6, y) - formula(x - 1e-6, y), formula(x, y + 1e-6)]
    wanted[1] -= formula(x, y - 1e-6)
    assert float(found) == pytest.approx(formula(x, y))
    assert found.slopes == pytest.approx(np.array(wanted) / 2e-6, rel=1e-5, abs=1e-5)
