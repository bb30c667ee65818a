"""Models by name: each one's parameters, the history that their values make, and its words."""

import itertools as it
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from coalscope.core.errors import InputError, check_parameters, check_range, choose, listing
from coalscope.core.user_functions import defaults_of, function_of, starting_values
from coalscope.ibd.models import histories
from coalscope.ibd.models.histories import DISPERSAL_PARAMETERS, STRETCHES, History
from coalscope.inference.parameters import Parameter, Space, Values

DISPERSALS = ("constant", "directional", "changing")
SIGMA_UNIT, DENSITY_UNIT, TIME_UNIT = "km per sqrt(generation)", "diploids per km²", "generations"


@dataclass(frozen=True, kw_only=True)
class Guess:
    """Roughly where the data put things, and what the user has said."""

    sigma: float = 1.0
    density: float = 1.0  # at `age`
    beta: float = 0.0
    age: float = 25.0  # of a typical segment, in generations
    epochs: int = 3
    dimensions: int = 2  # of the habitat
    given: Values = field(default_factory=dict)  # starts and fixed values


@dataclass(frozen=True, kw_only=True)
class Model:
    """A family of histories of density. Any kind of dispersal goes with it."""

    name: str
    history: Callable[..., History]  # takes the parameters as keywords, with those of dispersal
    parameters: Callable[[Guess], list[Parameter]]
    words: str  # for the report's methods paragraph
    meanings: Mapping[str, str] = field(default_factory=dict)  # of its parameters
    trend: str | None = None  # a parameter that is above 0 if density rose toward the present
    optional: Collection[str] = ()  # parameters that `expected` and `simulate` need no value for
    times_rise: bool = False  # whether its times must stay in the order in which they are listed
    has_one_peak: bool = False  # so that one start is enough

    def space(self, guess: Guess, dispersal: str = "constant") -> Space:
        own = [_per_km(p) if guess.dimensions == 1 else p for p in self.parameters(guess)]
        times = [p.name for p in own if self.times_rise and p.unit == TIME_UNIT]
        return Space([*_dispersal(dispersal, guess), *own], it.pairwise(times))


def density(name: str, start: float, when: str = "") -> Parameter:
    return Parameter(
        name=name, start=start, lower=start / 1e9, upper=start * 1e12, unit=DENSITY_UNIT + when
    )


def _per_km(parameter: Parameter) -> Parameter:
    return replace(parameter, unit=parameter.unit.replace("km²", "km"))


def time(name: str, start: float) -> Parameter:
    return Parameter(name=name, start=start, lower=1, upper=max(1000, 10 * start), unit=TIME_UNIT)


_signed = partial(Parameter, log_offset=None)


def _power_term(suffix: str, density_at_age: float, age: float, beta: float) -> list[Parameter]:
    level = density(f"density{suffix}", density_at_age * age**beta, ", one generation ago")
    return [
        replace(level, longest_step=7),  # it moves with beta, log(age) times as far
        _signed(name=f"beta{suffix}", start=beta, lower=-4, upper=6, domain=histories.BETA_RANGE),
    ]


def _epochs(guess: Guess) -> list[Parameter]:
    check_range("the number of epochs", guess.epochs, 2, 10)
    times = guess.age * np.geomspace(0.3, 3.3, guess.epochs + 1)[1:-1]
    found = [density("density", guess.density)]
    for i, start in enumerate(times.round(1).tolist(), 1):
        # Segments say little of when density changed, so a time is fitted only if it is started.
        found.append(replace(time(f"time_{i}", start), fixed=f"time_{i}" not in guess.given))
        found.append(density(f"density_{i}", guess.density))
    return found


def _numbered(kind: type[History], prefixes: Mapping[str, str], /, **values: Any) -> History:
    """A history that takes lists: the values of density, density_1, ... become `densities`."""
    for keyword, prefix in prefixes.items():
        names = sorted(name for name in values if name.startswith(prefix))
        values[keyword] = [values.pop(name) for name in names]
    return kind(**values)


_DENSITY = {"density": "effective density"}
_POWER = _DENSITY | {"beta": "above 0, density rose toward the present"}
_BUILT_IN = [
    Model(
        name="power",
        history=histories.PowerLaw,
        parameters=lambda guess: _power_term("", guess.density, guess.age, guess.beta),
        words="a density that follows a power of time",
        meanings=_POWER,
        trend="beta",
        optional=["beta"],
        has_one_peak=True,
    ),
    Model(
        name="constant",
        history=histories.PowerLaw,
        parameters=lambda guess: [density("density", guess.density)],
        words="a constant density",
        meanings=_DENSITY,
        has_one_peak=True,
    ),
    Model(
        name="power-sum",
        history=partial(_numbered, histories.PowerSum, {"densities": "density", "betas": "beta"}),
        parameters=lambda guess: [
            *_power_term("", 2 * guess.density, guess.age, 0),
            *_power_term("_2", 2 * guess.density, guess.age, 2),
        ],
        words="a density whose inverse is the sum of two powers of time",
        meanings=_POWER,
        optional=["beta"],
    ),
    Model(
        name="exponential",
        history=histories.Exponential,
        parameters=lambda guess: [
            density("density", guess.density, ", today"),
            _signed(
                name="growth",
                start=2e-3,
                lower=-0.5,
                upper=1,
                unit="per generation",
                domain=(-1, 1),
            ),
            time("growth_start", 2 * guess.age),
        ],
        words="a density that was constant and then changed exponentially",
        meanings=_DENSITY
        | {"growth": "rate of growth in density", "growth_start": "when growth began"},
        trend="growth",
    ),
    Model(
        name="epochs",
        history=partial(_numbered, histories.Epochs, {"densities": "density", "times": "time"}),
        parameters=_epochs,
        words="a density that changes in steps",
        meanings=_DENSITY,
        times_rise=True,
    ),
]
MODELS = {model.name: model for model in _BUILT_IN}


def model_of(model: Any) -> Model:
    """`model` is a name, a function of time and its own parameters, or FILE.py:NAME."""
    if (found := function_of(model)) is None:
        return MODELS[choose("model", model, MODELS)]
    function, name = found
    defaults = dict(list(defaults_of(function).items())[1:])
    if taken := [key for key in defaults if key in DISPERSAL_PARAMETERS]:
        cause = f"{name} has an argument {listing(taken)}, which is a parameter of dispersal."
        raise InputError(cause, "Give the argument another name.")
    return Model(
        name=name,
        history=partial(histories.Custom.of, function),
        parameters=lambda guess: [
            Parameter.around(*item) for item in starting_values(defaults, guess.given, name).items()
        ],
        words="a density given by a function",
        optional=defaults,
    )


def build(model: Any, values: Values) -> History:
    """A history, from a model and its parameters' values."""
    if isinstance(model, History):
        return model
    found, epochs = model_of(model), max(1 + sum(name.startswith("time_") for name in values), 2)
    starts = {p.name: p.start for p in found.parameters(Guess(epochs=epochs, given=values))}
    needed = ["sigma", *(name for name in starts if name not in found.optional)]
    check_parameters(values, [*DISPERSAL_PARAMETERS, *starts], needed)
    return found.history(**starts | dict(values))


def _dispersal(kind: str, guess: Guess) -> list[Parameter]:
    start = guess.sigma
    sigma = Parameter(
        name="sigma", start=start, lower=start / 1e3, upper=start * 1e3, unit=SIGMA_UNIT
    )
    if kind == "changing":
        return [sigma, replace(sigma, name="sigma_past"), time("sigma_change", guess.age)]
    stretch = partial(_signed, start=0, lower=-3, upper=3, domain=(-7, 7))
    return [sigma, *(stretch(name=name) for name in STRETCHES if kind == "directional")]


def derived(
    model: Model,
    space: Space,
    age: float,
    dimensions: int,
    generation_time: float | None,
    values: Values,
) -> list[Parameter]:
    """What held at the segments' median `age`, the axes of dispersal, and times in years."""
    history, positive = model.history(**values), partial(Parameter, lower=1e-200, upper=1e200)
    then = float(history.density_at(np.array([age]))[0])
    level = positive(name="density_at_median_age", start=then, unit=DENSITY_UNIT)
    size = history.neighbourhood_size(age, dimensions)
    found = [
        _per_km(level) if dimensions == 1 else level,
        positive(name="neighbourhood_size", start=size, unit="diploids"),
    ]
    if "stretch_ew" in values:
        ratio = math.exp(math.hypot(history.stretch_ew, history.stretch_ne) / 2)
        angle = 90 - math.degrees(math.atan2(history.stretch_ne, history.stretch_ew)) / 2
        unit = "degrees east of north, of the major axis"
        found += [
            positive(name="sigma_major", start=history.sigma * ratio, unit=SIGMA_UNIT),
            positive(name="sigma_minor", start=history.sigma / ratio, unit=SIGMA_UNIT),
            _signed(name="bearing", start=angle, lower=angle - 90, upper=angle + 90, unit=unit),
        ]
    return found + [
        positive(name=f"{name}_years", start=values[name] * generation_time, unit="years")
        for name, p in space.parameters.items()
        if generation_time and p.unit == TIME_UNIT
    ]
