"""Models by name, and the parameters that a fit gives them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from coalscope.core import user_functions
from coalscope.core.errors import InputError, check_parameters, choose, listing
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.sfs.models import coalescents, populations, xi
from coalscope.sfs.models.coalescents import Coalescent, Tractable

EXACT: dict[str, Any] = {
    "kingman": coalescents.Kingman,
    "two-epoch": coalescents.TwoEpoch,
    "three-epoch": coalescents.ThreeEpoch,
    "beta": coalescents.Beta,
    "dirac": coalescents.Dirac,
    "eldon-wakeley": coalescents.EldonWakeley,
    "xi-beta": xi.XiBeta,
    "xi-dirac": xi.XiDirac,
    "poisson-dirichlet": xi.PoissonDirichlet,
    "bolthausen-sznitman": coalescents.BolthausenSznitman,
    "star": coalescents.Star,
}
SIMULATED: dict[str, Any] = {
    "subordinated-kingman": xi.SubordinatedKingman,
    "sweeps": xi.Sweeps,
    "schweinsberg": populations.Schweinsberg,
    "huillet": populations.Huillet,
    "moran": populations.Moran,
    "eldon-wakeley-moran": populations.EldonWakeleyMoran,
    "diploid-moran": populations.DiploidMoran,
    "diploid-sweepstakes": populations.DiploidSweepstakes,
}

MODELS = EXACT | SIMULATED

GROWTH = Parameter(
    name="growth",
    start=1,
    lower=0,
    upper=1e4,
    unit="per coalescent time unit",
    log_offset=1,
    domain=(0, coalescents.FASTEST_GROWTH),
)
MISORIENTATION = Parameter(
    name="misorientation",
    start=0.01,
    lower=0,
    upper=0.5,
    unit="fraction of sites",
    log_offset=0.01,
    domain=(0, 0.5),
    is_often_zero=True,
)


def build(model: Any, values: Values) -> Any:
    """A coalescent or a population, from a name, FILE.py:NAME or a function, and its values."""
    if not values and isinstance(model, Coalescent | populations.Population):
        return model
    make = _maker(model)[0]
    defaults = {k: x for k, x in user_functions.defaults_of(make).items() if k != "offspring"}
    needed = [name for name, default in defaults.items() if default is inspect.Parameter.empty]
    is_population = inspect.isclass(make) and issubclass(make, populations.Population)
    check_parameters(values, defaults if is_population else {**defaults, "growth": 0}, needed)
    own = {name: x for name, x in values.items() if name != "growth"}
    return _made(make, own, values.get("growth"))


def _made(make: Callable[..., Any], own: Values, growth: float | None) -> Any:
    try:
        found = make(**own)
    except InputError:
        raise
    except Exception as error:
        cause = f"the model's function raised {type(error).__name__}: {error}"
        raise InputError(cause, "Mend it, or narrow --bounds.") from error
    if growth is not None or not isinstance(found, populations.Population):
        coalescents.check_coalescent(found)
    return found if growth is None else replace(found, growth=growth)


def _maker(model: Any) -> tuple[Callable[..., Any], str]:
    if isinstance(model, Coalescent | populations.Population):
        return lambda: model, repr(model).replace("growth=0.0, ", "").replace("growth=0.0", "")
    if model in EXACT.values():
        model = next(name for name, kind in EXACT.items() if kind is model)
    if found := user_functions.function_of(model):
        return found
    name = choose("model", model, MODELS)
    return MODELS[name], name


def _usual(sample_size: int) -> dict[str, Parameter]:
    def positive(name: str, start: float, lower: float, upper: float, unit: str) -> Parameter:
        ends = {"lower": lower, "upper": upper, "domain": coalescents.EPOCH_RANGE}
        return Parameter(name=name, start=start, unit=unit, **ends)  # type: ignore[arg-type]

    found = [
        Parameter(name="alpha", start=1.5, lower=1, upper=2, log_offset=None, domain=(0.01, 2)),
        # The star, at 1, has singletons alone.
        Parameter(
            name="psi", start=0.1, lower=0, upper=0.99, log_offset=1 / sample_size, domain=(0, 1)
        ),
        Parameter(name="concentration", start=10, lower=0.01, upper=1000, domain=(1e-6, 1e5)),
        positive("time", 0.1, 1e-4, 5, "coalescent time units"),
        positive("middle_size", 0.1, 1e-5, 1e3, "times today's size"),
        positive("middle_drift", 0.1, 1e-3, 10, "that epoch's own time units"),
        positive("ancient_size", 0.1, 1e-5, 1e3, "times today's size"),
    ]
    return {p.name: p for p in found}


@dataclass(frozen=True)
class Family:
    """A model to be fitted. Its parameters are its own, then growth, then misorientation."""

    name: str
    make: Callable[..., Any]
    space: Space

    def at(self, values: Values) -> Tractable:
        own = {k: x for k, x in values.items() if k not in (GROWTH.name, MISORIENTATION.name)}
        return _made(self.make, own, values.get("growth"))

    @property
    def has_epochs(self) -> bool:
        return self.make in (coalescents.TwoEpoch, coalescents.ThreeEpoch)

    @property
    def own(self) -> list[Parameter]:
        later = (GROWTH.name, MISORIENTATION.name)
        return [p for name, p in self.space.parameters.items() if name not in later]

    @property
    def label(self) -> str:
        return self.name + " with growth" * ("growth" in self.space.names)


def family(
    model: Any, sample_size: int, settings: Settings, *, growth: bool, folded: bool
) -> Family:
    """`model` with a user's fixed values, starts and bounds."""
    make, name = _maker(model)
    if name in SIMULATED:
        raise InputError(f"{name} can only be simulated.", f"Fit one of {listing(EXACT)}.")
    defaults = {k: x for k, x in user_functions.defaults_of(make).items() if k != "growth"}
    if name in EXACT:
        own = [_usual(sample_size)[key] for key in defaults]
    else:  # a function's numbers are held at their defaults, but for one that is given bounds
        starts = user_functions.starting_values(defaults, {**settings.start, **settings.fix}, name)
        own = [
            replace(Parameter.around(k, x), fixed=k not in settings.bounds)
            for k, x in starts.items()
        ]
        if sum(not p.fixed for p in own) > 1:
            raise InputError(f"only one of {name}'s parameters can be fitted.", "--fix the others.")
    named = {*settings.fix, *settings.start, *settings.bounds}
    if growth or "growth" in named:
        own.append(GROWTH)
    if not folded or "misorientation" in settings.fix:
        own.append(MISORIENTATION)
    made = Family(name, make, settings.apply(Space(own)))
    first = made.at(made.space.values(made.space.start))
    if not isinstance(first, Tractable):
        raise InputError(f"{name} can only be simulated.", f"Fit one of {listing(EXACT)}.")
    coalescents.check_exact_size(first, sample_size, growing=GROWTH in own or first.growth > 0)
    return made


def name_of(model: Any) -> str:
    return _maker(model)[1]


def parameter_names(model: Any) -> set[str]:
    return set(user_functions.defaults_of(_maker(model)[0]))
