"""Models by name: their parameters, and the history that any values of those make."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from coalscope.core.errors import check_parameters, check_range, choose
from coalscope.core.user_functions import defaults_of, function_of, starting_values
from coalscope.ibd.models import histories
from coalscope.ibd.models.histories import History
from coalscope.inference.parameters import Parameter, Space, Values

MODELS = ("power", "constant", "power-sum", "exponential", "epochs")
DISPERSALS = ("constant", "directional", "changing")
SIGMA_UNIT, DENSITY_UNIT = "km per sqrt(generation)", "diploids per km²"
_DISPERSAL = ("sigma", "sigma_past", "sigma_change", "stretch_ew", "stretch_ne")


@dataclass(frozen=True, kw_only=True)
class Guess:
    """Roughly where the data put things."""

    sigma: float = 1.0
    density: float = 1.0  # at `age`
    beta: float = 0.0
    age: float = 25.0  # of a typical segment, in generations


@dataclass(frozen=True)
class Family:
    name: str
    space: Space
    make: Callable[..., History]

    def history(self, values: Values) -> History:
        return self.make(**values)


def family(
    model: Any, guess: Guess, given: Values, dispersal: str = "constant", epochs: int = 3
) -> Family:
    """`model` is a name, a function or FILE.py:NAME. `given` holds the user's own values."""
    found = _dispersal(choose("kind of dispersal", dispersal, DISPERSALS), guess)
    orders: list[tuple[str, str]] = []
    if function := function_of(model):
        name, defaults = function[1], defaults_of(function[0])
        starts = starting_values(dict(list(defaults.items())[1:]), given, name)
        found += [Parameter.around(key, x) for key, x in starts.items()]
        return Family(name, Space(found), partial(_custom, function[0]))
    name = choose("model", model, MODELS)
    make: Callable[..., History] = histories.PowerLaw
    if name == "constant":
        found.append(_density("density", guess.density))
    elif name == "power":
        found += _term("", guess, guess.beta)
    elif name == "power-sum":
        half = replace(guess, density=2 * guess.density)
        found, make = [*found, *_term("", half, 0), *_term("_2", half, 2)], _power_sum
    elif name == "exponential":
        rate = Parameter(
            name="growth",
            start=0.002,
            lower=-0.5,
            upper=1,
            unit="per generation",
            log_offset=None,
            domain=(-1, 1),
        )
        found += [
            _density("density", guess.density, ", today"),
            rate,
            _time("growth_start", 2 * guess.age),
        ]
        make = histories.Exponential
    else:
        check_range("the number of epochs", epochs, 2, 10)
        times = guess.age * np.geomspace(0.3, 3.3, epochs + 1)[1:-1]
        found.append(_density("density", guess.density))
        for i, time in enumerate(times.round(1).tolist(), 1):
            # Segments say little of when density changed, so a time is fitted only if started.
            found.append(replace(_time(f"time_{i}", time), fixed=f"time_{i}" not in given))
            found.append(_density(f"density_{i}", guess.density))
        orders, make = [(f"time_{i}", f"time_{i + 1}") for i in range(1, epochs - 1)], _epochs
    return Family(name, Space(found, orders), make)


def build(model: Any, values: Values) -> History:
    """A history from a model and its parameters' values. beta may be left out, as 0."""
    if isinstance(model, History):
        return model
    epochs = max(1 + sum(name.startswith("time_") for name in values), 2)
    found = family(model, Guess(), values, epochs=epochs)
    own = [name for name in found.space.parameters if name not in _DISPERSAL]
    needed = [] if function_of(model) else [name for name in own if name != "beta"]
    check_parameters(values, [*_DISPERSAL, *own], ["sigma", *needed])
    return found.history({name: found.space.parameters[name].start for name in own} | dict(values))


def _density(name: str, start: float, when: str = "") -> Parameter:
    return Parameter(
        name=name, start=start, lower=start / 1e9, upper=start * 1e12, unit=DENSITY_UNIT + when
    )


def _time(name: str, start: float) -> Parameter:
    return Parameter(
        name=name, start=start, lower=1, upper=max(1000, 10 * start), unit="generations"
    )


def _term(suffix: str, guess: Guess, beta: float) -> list[Parameter]:
    density = _density(f"density{suffix}", guess.density * guess.age**beta, ", one generation ago")
    return [
        replace(density, longest_step=7),  # it moves with beta, log(age) times as far
        Parameter(
            name=f"beta{suffix}",
            start=beta,
            lower=-4,
            upper=6,
            log_offset=None,
            domain=histories.BETA_RANGE,
        ),
    ]


def _dispersal(kind: str, guess: Guess) -> list[Parameter]:
    sigma = Parameter(
        name="sigma",
        start=guess.sigma,
        lower=guess.sigma / 1e3,
        upper=guess.sigma * 1e3,
        unit=SIGMA_UNIT,
    )
    if kind == "changing":
        return [sigma, replace(sigma, name="sigma_past"), _time("sigma_change", guess.age)]
    stretch = partial(Parameter, start=0, lower=-3, upper=3, log_offset=None, domain=(-7, 7))
    return [sigma, *(stretch(name=name) for name in _DISPERSAL[3:] if kind == "directional")]


def _numbered(values: dict[str, Any], prefix: str) -> list[float]:
    """Take out the values whose names start so, in the order in which the model lists them."""
    names = sorted((name for name in values if name.startswith(prefix)), key=lambda x: (len(x), x))
    return [values.pop(name) for name in names]


def _power_sum(**values: Any) -> History:
    return histories.PowerSum(
        densities=_numbered(values, "density"), betas=_numbered(values, "beta"), **values
    )


def _epochs(**values: Any) -> History:
    return histories.Epochs(
        densities=_numbered(values, "density"), times=_numbered(values, "time"), **values
    )


def _custom(function: Callable[..., Any], **values: Any) -> History:
    dispersal = {name: values.pop(name) for name in _DISPERSAL if name in values}
    return histories.Custom(function=partial(function, **values), **dispersal)


def derived(
    found: Family, age: float, generation_time: float | None, values: Values
) -> list[Parameter]:
    """What held at the segments' median `age`, the axes of dispersal, and times in years."""
    history, t = found.history(values), np.array([age])
    density = float(history.density_at(t)[0])
    size = 4 * math.pi * density * float(history.variance_at(t)[0]) / age
    named: list[tuple[str, float, str]] = [
        ("density_at_median_age", density, DENSITY_UNIT),
        ("neighbourhood_size", size, "diploids"),
    ]
    if "stretch_ew" in values:
        ratio = math.exp(math.hypot(history.stretch_ew, history.stretch_ne) / 2)
        named += [
            ("sigma_major", history.sigma * ratio, SIGMA_UNIT),
            ("sigma_minor", history.sigma / ratio, SIGMA_UNIT),
        ]
    if generation_time:
        times = (p.name for p in found.space.parameters.values() if p.unit == "generations")
        named += [(f"{name}_years", values[name] * generation_time, "years") for name in times]
    return [*_positive(named), *_bearing(history, values)]


def _positive(named: Iterable[tuple[str, float, str]]) -> list[Parameter]:
    return [
        Parameter(name=name, start=x, lower=1e-200, upper=1e200, unit=unit)
        for name, x, unit in named
    ]


def _bearing(history: History, values: Values) -> list[Parameter]:
    degrees = 90 - math.degrees(math.atan2(history.stretch_ne, history.stretch_ew)) / 2
    unit = "degrees east of north, of the major axis"
    bearing = Parameter(
        name="bearing",
        start=degrees,
        lower=degrees - 90,
        upper=degrees + 90,
        unit=unit,
        log_offset=None,
    )
    return [bearing] if "stretch_ew" in values else []
