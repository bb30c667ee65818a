"""Models by name, with their parameters and the words for them.

Fits, the command line's help and completion, and the report all read `EXACT`.
"""

import inspect
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from coalscope.core import user_functions
from coalscope.core.errors import InputError, check_parameters, choose, listing
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.sfs.models import coalescents, lambdas, populations, xi
from coalscope.sfs.models.coalescents import Coalescent, Tractable
from coalscope.sfs.models.observation import MOST_MUTATIONS, Dates, Observation
from coalscope.sfs.models.populations import Population

MOST_FREE = 6  # of a model's own parameters: each more makes an interpolation four times slower


@dataclass(frozen=True, kw_only=True)
class Described(Parameter):
    """A parameter of a coalescent."""

    meaning: str = ""  # for the report
    no_skew: float | None = None  # the value, if any, that gives Kingman's coalescent
    truths: tuple[float, ...] = ()  # the values that `sfs power` tries by default
    is_smooth: bool = False  # whether the spectrum changes so evenly that coarse grids serve
    is_share: bool = False  # of the population, and so searched in logarithms down to one genome


class Model(NamedTuple):
    make: Callable[..., Any]
    words: str = ""
    parameters: tuple[Described, ...] = ()


ALPHA = Described(
    name="alpha",
    start=1.5,
    lower=1,
    upper=2,
    log_offset=None,
    domain=(0.01, 2),
    meaning="2 is ordinary reproduction; lower is more skewed",
    no_skew=2,
    truths=(1, 1.25, 1.5, 1.7, 1.9, 2),
    is_smooth=True,
)
PSI = Described(
    name="psi",
    start=0.1,
    lower=0,
    upper=0.99,  # the star, at 1, has singletons alone
    domain=(0, 1),
    meaning="the share of the population that one large family replaces",
    no_skew=0,
    truths=(0, 0.02, 0.05, 0.1, 0.3, 0.6),
    is_share=True,
)
EVENTS = Described(
    name="c",
    start=10,
    lower=0,
    upper=1e5,
    unit="per unit of ordinary drift",
    log_offset=1,
    domain=(0, coalescents.MOST_EVENTS),
    meaning="rate of large families",
    no_skew=0,
    truths=(100,),
)
SWEEPS = replace(
    EVENTS,
    upper=1000,
    meaning="rate of sweeps: their density along the map, times their strength",
    no_skew=None,
    truths=(0, 0.5, 1, 2, 5, 10),
)
CONCENTRATION = Described(
    name="concentration",
    start=10,
    lower=0.01,
    upper=1000,
    domain=(1e-6, 1e5),
    meaning="lower is more skewed",
    truths=(1, 3, 10, 30, 100, 300),
)
_epoch = partial(Described, start=0.1, domain=coalescents.EPOCH_RANGE)
_size = partial(_epoch, lower=1e-5, upper=1e3, unit="times today's size")
TIME = _epoch(
    name="time",
    lower=1e-4,
    upper=5,
    unit="coalescent time units",
    meaning="when the size last changed",
)
MIDDLE_DRIFT = _epoch(
    name="middle_drift",
    lower=1e-3,
    upper=10,
    unit="that epoch's own time units",
    meaning="length of the middle epoch",
)
MIDDLE_SIZE = _size(name="middle_size", meaning="size in the middle epoch")
ANCIENT_SIZE = _size(name="ancient_size", meaning="size in the oldest epoch")
GROWTH = Described(
    name="growth",
    start=1,
    lower=0,
    upper=1e4,
    unit="per coalescent time unit",
    log_offset=1,
    domain=(0, coalescents.FASTEST_GROWTH),
    meaning="rate of exponential growth",
)
MISORIENTATION = Described(
    name="misorientation",
    start=0.01,
    lower=0,
    upper=0.5,
    unit="fraction of sites",
    log_offset=0.01,
    domain=(0, 0.5),
    is_often_zero=True,
    meaning="sites with the wrong ancestral allele",
)
SAMPLING_SPAN = Described(
    name="sampling_span",
    start=0.05,
    lower=0,
    upper=3,
    unit="units of drift",
    log_offset=0.02,
    domain=(0, 100),
    is_smooth=True,
    meaning="the drift between the oldest sample and the youngest",
)
MUTATIONS = Described(
    name="mutations_per_site",
    start=1.1,
    lower=1,
    upper=2.5,
    domain=(1, MOST_MUTATIONS),
    is_smooth=True,
    meaning="mean number of mutations at a site that mutated",
)
OF_THE_SAMPLE = (SAMPLING_SPAN, MUTATIONS, MISORIENTATION)  # and not of the coalescent

EXACT = {
    "kingman": Model(lambdas.Kingman, "Kingman's coalescent"),
    "two-epoch": Model(
        lambdas.TwoEpoch, "Kingman's coalescent with two epochs of size", (TIME, ANCIENT_SIZE)
    ),
    "three-epoch": Model(
        lambdas.ThreeEpoch,
        "Kingman's coalescent with three epochs of size",
        (TIME, MIDDLE_SIZE, MIDDLE_DRIFT, ANCIENT_SIZE),
    ),
    "beta": Model(lambdas.Beta, "the Beta coalescent (Schweinsberg 2003)", (ALPHA,)),
    "dirac": Model(lambdas.Dirac, "the Dirac coalescent", (PSI,)),
    "eldon-wakeley": Model(
        lambdas.EldonWakeley, "the Eldon-Wakeley coalescent (Eldon & Wakeley 2006)", (PSI,)
    ),
    "kingman-dirac": Model(
        lambdas.KingmanDirac, "Kingman's coalescent with Dirac mergers", (PSI, EVENTS)
    ),
    "durrett-schweinsberg": Model(
        lambdas.DurrettSchweinsberg,
        "the coalescent of recurrent sweeps (Durrett & Schweinsberg 2005)",
        (SWEEPS,),
    ),
    "xi-beta": Model(xi.XiBeta, "the four-fold Beta coalescent", (ALPHA,)),
    "xi-dirac": Model(xi.XiDirac, "the four-fold Dirac coalescent", (PSI,)),
    "xi-kingman-dirac": Model(
        xi.XiKingmanDirac, "Kingman's coalescent with four-fold Dirac mergers", (PSI, EVENTS)
    ),
    "poisson-dirichlet": Model(
        xi.PoissonDirichlet, "the Poisson-Dirichlet coalescent", (CONCENTRATION,)
    ),
    "bolthausen-sznitman": Model(lambdas.BolthausenSznitman, "the Bolthausen-Sznitman coalescent"),
    "star": Model(lambdas.Star, "the star coalescent"),
}
CHANGING_SIZE = ("kingman", "two-epoch", "three-epoch")
SIMULATED = {
    "subordinated-kingman": Model(xi.SubordinatedKingman),
    "sweeps": Model(xi.Sweeps),
    "schweinsberg": Model(populations.Schweinsberg),
    "huillet": Model(populations.Huillet),
    "moran": Model(populations.Moran),
    "eldon-wakeley-moran": Model(populations.EldonWakeleyMoran),
    "diploid-moran": Model(populations.DiploidMoran),
    "diploid-sweepstakes": Model(populations.DiploidSweepstakes),
}
MODELS = ChainMap(SIMULATED, EXACT)


def find(model: Any) -> tuple[str, Model]:
    """What a name, a class, a coalescent, FILE.py:NAME or a function stands for, and its name."""
    if isinstance(model, Coalescent | Population):
        name = repr(model).replace("growth=0.0, ", "").replace("growth=0.0", "")
        return name, Model(lambda: model)
    model = next((name for name, entry in EXACT.items() if entry.make is model), model)
    if found := user_functions.function_of(model):
        return found[1], Model(found[0])
    name = choose("model", model, MODELS)
    return name, MODELS[name]


def build(model: Any, values: Values) -> Any:
    """A coalescent or a population, from whatever `find` takes, and its values."""
    make = find(model)[1].make
    defaults = {k: x for k, x in user_functions.defaults_of(make).items() if k != "offspring"}
    needed = [name for name, default in defaults.items() if default is inspect.Parameter.empty]
    is_population = inspect.isclass(make) and issubclass(make, Population)
    check_parameters(values, defaults if is_population else {**defaults, "growth": 0}, needed)
    return _made(make, values)


def _made(make: Callable[..., Any], values: Values) -> Any:
    try:
        found = make(**{name: x for name, x in values.items() if name != "growth"})
    except InputError:
        raise
    except Exception as error:
        cause = f"the model's function raised {type(error).__name__}: {error}"
        raise InputError(cause, "Mend it, or narrow --bounds.") from error
    if "growth" in values or not isinstance(found, Population):
        coalescents.check_coalescent(found)
    return replace(found, growth=values["growth"]) if "growth" in values else found


@dataclass(frozen=True)
class Family:
    """A model to be fitted. Its parameters are its `own`, then growth, then misorientation."""

    name: str
    make: Callable[..., Any]
    space: Space
    dates: Dates = ()

    def at(self, values: Values) -> Tractable:
        others = [p.name for p in OF_THE_SAMPLE]
        return _made(self.make, {k: x for k, x in values.items() if k not in others})

    def observation(self, values: Values) -> Observation:
        oldest = self.at(values).time_at(values[SAMPLING_SPAN.name]) if self.dates else 0
        return Observation.spanning(self.dates, oldest, values.get(MUTATIONS.name, 1.0))

    @property
    def is_plain(self) -> bool:
        """Whether the samples are of one date, and each site has mutated once."""
        return not self.dates and MUTATIONS.name not in self.space.parameters

    @property
    def has_epochs(self) -> bool:
        return lambdas.has_epochs(self.make)

    @property
    def own(self) -> list[Described]:
        later = (GROWTH.name, MISORIENTATION.name)
        return [p for p in self.space.parameters.values() if p.name not in later]  # type: ignore[misc]

    @property
    def label(self) -> str:
        return self.name + " with growth" * (GROWTH.name in self.space.names)


def family(
    model: Any,
    sample_size: int,
    settings: Settings,
    *,
    growth: bool,
    folded: bool,
    dates: Dates = (),
    recurrent: bool = False,
) -> Family:
    """The family of `model`, with the user's fixed values, starts and bounds."""
    name, entry = find(model)
    unfit = InputError(f"{name} can only be simulated.", f"Fit one of {listing(EXACT)}.")
    if name in SIMULATED:
        raise unfit
    own = [replace(p, log_offset=1 / sample_size) if p.is_share else p for p in entry.parameters]
    own = own or _arguments(entry.make, name, settings)
    named = {*settings.fix, *settings.start, *settings.bounds}
    own += [SAMPLING_SPAN] * bool(dates) + [MUTATIONS] * (recurrent or MUTATIONS.name in named)
    if growth or GROWTH.name in named:
        own.append(GROWTH)
    if not folded or MISORIENTATION.name in settings.fix:
        own.append(MISORIENTATION)
    made = Family(name, entry.make, settings.apply(Space(own)), dates)
    if made.has_epochs and not made.is_plain:
        cause = f"{name} cannot be fitted with samples of different dates or recurrent mutation."
        remedy = "Fit kingman with --growth. Or use one date, and --no-recurrent-mutation."
        raise InputError(cause, remedy)
    if sum(not p.fixed for p in made.own) > MOST_FREE:
        raise InputError(f"at most {MOST_FREE} of {name}'s parameters can be fitted.", "Use --fix.")
    first = made.at(made.space.values(made.space.start))
    if not isinstance(first, Tractable):
        raise unfit
    coalescents.check_exact_size(first, sample_size, growing=GROWTH in own or first.growth > 0)
    return made


def _arguments(function: Callable[..., Any], name: str, settings: Settings) -> list[Described]:
    """A function's numbers, which are held at their defaults unless they are given bounds."""
    defaults = {k: x for k, x in user_functions.defaults_of(function).items() if k != GROWTH.name}
    starts = user_functions.starting_values(defaults, {**settings.start, **settings.fix}, name)
    return [
        replace(Described.around(k, x), fixed=k not in settings.bounds) for k, x in starts.items()
    ]
