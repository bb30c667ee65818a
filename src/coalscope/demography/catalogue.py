"""The built-in models, as Demes entries in which a parameter's name stands for a number.

The command line lists them in its help, so this module imports nothing slow.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Entry = dict[str, Any]


class Sketch:
    """A model's demes and events, and the starting value of each parameter."""

    def __init__(
        self,
        *demes: Entry,
        migrations: Sequence[Entry] = (),
        pulses: Sequence[Entry] = (),
        orders: Sequence[tuple[str, str]] = (),
        **starts: float,
    ) -> None:
        self.demes, self.migrations, self.pulses, self.starts = demes, migrations, pulses, starts
        self.orders = orders  # (later, earlier) times, whose order the demes alone do not imply


class BuiltIn(NamedTuple):
    populations: Sequence[int]  # the numbers of them that the model is for
    sketch: Callable[..., Sketch]  # from the populations' names


MODELS: dict[str, BuiltIn] = {}


def built_in(name: str, populations: Sequence[int] = (1,)) -> Callable[..., None]:
    """Add a model to `MODELS`. Start it near a size of 10,000, which a fit then rescales."""
    return lambda sketch: MODELS.update({name: BuiltIn(populations, sketch)})


def deme(name: str, *epochs: Entry, **more: Any) -> Entry:
    return {"name": name, **more, "epochs": epochs}


def epoch(size: str, *, until: str | float = 0, to: str | None = None) -> Entry:
    """A constant size, or an exponential change `to` another."""
    return {"start_size": size, "end_time": until} | ({"end_size": to} if to else {})


def unused(name: str, *taken: str) -> str:
    """A name for an ancestor, which no population has."""
    return unused(name + "_", *taken) if name in taken else name


def steps(name: str, sizes: Sequence[float], times: Sequence[float]) -> Sketch:
    """Size N0 back to T1 generations ago, then N1 back to T2, and so on."""
    epochs = [epoch(f"N{i}", until=f"T{i}" if i else 0) for i in reversed(range(len(sizes)))]
    starts: dict[str, Any] = {"N0": sizes[0]}
    for i, (time, size) in enumerate(zip(times, sizes[1:]), 1):
        starts |= {f"T{i}": time, f"N{i}": size}
    return Sketch(deme(name, *epochs), **starts)


@built_in("snm")
def _constant(name: str) -> Sketch:
    return Sketch(deme(name, epoch("N")), N=1e4)


@built_in("two-epoch")
def _two_epoch(name: str) -> Sketch:
    return Sketch(deme(name, epoch("Na", until="T"), epoch("N")), Na=1e4, T=2000, N=1.1e4)


@built_in("three-epoch")
def _three_epoch(name: str) -> Sketch:
    epochs = epoch("Na", until="Tb"), epoch("Nb", until="T"), epoch("N")
    return Sketch(deme(name, *epochs), Na=1e4, Tb=4000, Nb=8000, T=700, N=1.1e4)


@built_in("growth")
def _growth(name: str) -> Sketch:
    return Sketch(deme(name, epoch("Na", until="T"), epoch("Na", to="N")), Na=1e4, T=2000, N=1.3e4)


@built_in("bottlegrowth")
def _bottlegrowth(name: str) -> Sketch:
    epochs = epoch("Na", until="T"), epoch("Nb", to="N")
    return Sketch(deme(name, *epochs), Na=1e4, T=2000, Nb=6000, N=1.5e4)


@built_in("epochs")
def _epochs(name: str) -> Sketch:
    """The first of the histories among which a fit chooses."""
    return steps(name, [1e4], [])


def _pair(names: Sequence[str], *migrations: Entry, **more: Any) -> Sketch:
    """An ancestor of size Na splits T generations ago, into populations of sizes N0 and N1."""
    root = unused("ancestral", *names)
    demes = [deme(root, epoch("Na", until="T"))]
    demes += [deme(name, epoch(f"N{i}"), ancestors=[root]) for i, name in enumerate(names)]
    return Sketch(*demes, migrations=migrations, Na=1e4, T=2500, N0=1e4, N1=1e4, **more)


def _each_way(names: Sequence[str]) -> list[Entry]:
    """m01 is the share of population 0 that comes from 1."""
    return [{"dest": names[i], "source": names[1 - i], "rate": f"m{i}{1 - i}"} for i in (0, 1)]


@built_in("split", populations=[2])
def _split(*names: str) -> Sketch:
    return _pair(names)


@built_in("split-mig", populations=[2])
def _split_mig(*names: str) -> Sketch:
    return _pair(names, {"demes": names, "rate": "m"}, m=5e-5)


@built_in("split-asym-mig", populations=[2])
def _split_asym_mig(*names: str) -> Sketch:
    return _pair(names, *_each_way(names), m01=5e-5, m10=5e-5)


@built_in("secondary-contact", populations=[2])
def _secondary_contact(*names: str) -> Sketch:
    contact = {"demes": names, "rate": "m", "start_time": "Tc"}
    return _pair(names, contact, orders=[("Tc", "T")], Tc=600, m=1e-4)


@built_in("ancient-mig", populations=[2])
def _ancient_mig(*names: str) -> Sketch:
    contact = {"demes": names, "rate": "m", "end_time": "Te"}
    return _pair(names, contact, orders=[("Te", "T")], Te=600, m=1e-4)


@built_in("split-pulse", populations=[2])
def _split_pulse(*names: str) -> Sketch:
    pulse = {"sources": [names[0]], "dest": names[1], "proportions": ["f"], "time": "Tp"}
    return _pair(names, pulses=[pulse], Tp=500, f=0.1)


@built_in("im", populations=[2])
def _isolation_with_migration(*names: str) -> Sketch:
    """Each population changes exponentially from its founding size, as in dadi's IM."""
    root = unused("ancestral", *names)
    demes = [deme(root, epoch("Na", until="T"))]
    demes += [deme(x, epoch(f"Nb{i}", to=f"N{i}"), ancestors=[root]) for i, x in enumerate(names)]
    starts: dict[str, Any] = {"Na": 1e4, "T": 2500, "Nb0": 7000, "Nb1": 7000, "N0": 1e4, "N1": 1e4}
    return Sketch(*demes, migrations=_each_way(names), **starts, m01=5e-5, m10=5e-5)


def _trio(names: Sequence[str], *migrations: Entry, **more: Any) -> Sketch:
    """The first population splits off T generations ago, and the other two part at T12."""
    root, inner = unused("ancestral", *names), unused("ancestor12", *names)
    demes = [deme(root, epoch("Na", until="T"))]
    demes += [deme(inner, epoch("N12", until="T12"), ancestors=[root])]
    demes += [
        deme(x, epoch(f"N{i}"), ancestors=[inner if i else root]) for i, x in enumerate(names)
    ]
    sizes: dict[str, Any] = dict.fromkeys(["N12", "N0", "N1", "N2"], 1e4)
    return Sketch(*demes, migrations=migrations, Na=1e4, T=4000, T12=1500, **sizes, **more)


@built_in("three-split", populations=[3])
def _three_split(*names: str) -> Sketch:
    return _trio(names)


@built_in("three-split-mig", populations=[3])
def _three_split_mig(*names: str) -> Sketch:
    rates = {f"m{i}{j}": (names[i], names[j]) for i, j in [(0, 1), (0, 2), (1, 2)]}
    migrations = [{"demes": pair, "rate": rate} for rate, pair in rates.items()]
    return _trio(names, *migrations, **dict.fromkeys(rates, 3e-5))


@built_in("three-split-pulse", populations=[3])
def _three_split_pulse(*names: str) -> Sketch:
    """The outgroup gives a share f of the last population, as in an ABBA-BABA test."""
    pulse = {"sources": [names[0]], "dest": names[2], "proportions": ["f"], "time": "Tp"}
    return _trio(names, pulses=[pulse], Tp=400, f=0.1)


@built_in("admixed", populations=[3])
def _admixed(first: str, second: str, mixed: str) -> Sketch:
    """The last population is founded at Tm, with a share f from the first."""
    root = unused("ancestral", first, second, mixed)
    origin = {"ancestors": [first, second], "proportions": ["f", 0.5], "start_time": "Tm"}
    demes = [deme(root, epoch("Na", until="T"))]
    demes += [deme(x, epoch(f"N{i}"), ancestors=[root]) for i, x in enumerate([first, second])]
    sizes: dict[str, Any] = dict.fromkeys(["N0", "N1", "N2"], 1e4)
    return Sketch(
        *demes, deme(mixed, epoch("N2"), **origin), Na=1e4, T=4000, Tm=400, **sizes, f=0.5
    )


@built_in("island", populations=range(2, 9))
def _island(*names: str) -> Sketch:
    """More than two islands share one m."""
    demes = [deme(name, epoch(f"N{i}")) for i, name in enumerate(names)]
    sizes: dict[str, Any] = {f"N{i}": 1e4 for i in range(len(names))}
    if len(names) > 2:
        return Sketch(*demes, migrations=[{"demes": names, "rate": "m"}], **sizes, m=1e-4)
    return Sketch(*demes, migrations=_each_way(names), **sizes, m01=1e-4, m10=1e-4)


@built_in("out-of-africa", populations=[3])
def _out_of_africa(africa: str, europe: str, asia: str) -> Sketch:
    """Gutenkunst et al. (2009), starting near their estimates."""
    founders = unused("bottleneck", africa, europe, asia)
    demes = [
        deme(africa, epoch("Na", until="Taf"), epoch("Naf")),
        deme(founders, epoch("Nb", until="Teu"), ancestors=[africa], start_time="Tb"),
        deme(europe, epoch("Neu0", to="Neu"), ancestors=[founders]),
        deme(asia, epoch("Nas0", to="Nas"), ancestors=[founders]),
    ]
    pairs = {"m_af_b": (africa, founders), "m_af_eu": (africa, europe)}
    pairs |= {"m_af_as": (africa, asia), "m_eu_as": (europe, asia)}
    starts: dict[str, Any] = {"Na": 7300, "Naf": 12_300, "Nb": 2100}
    starts |= {"Neu0": 1500, "Neu": 2e4, "Nas0": 1000, "Nas": 2e4}
    starts |= {"Taf": 8800, "Tb": 3500, "Teu": 1200} | dict.fromkeys(pairs, 5e-5)
    migrations = [{"demes": pair, "rate": rate} for rate, pair in pairs.items()]
    return Sketch(*demes, migrations=migrations, **starts)
