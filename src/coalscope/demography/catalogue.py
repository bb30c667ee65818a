"""The built-in models. Each is a Demes document in which a parameter's name stands for a number."""

import itertools as it
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from coalscope.core.errors import InputError
from coalscope.core.text import counted
from coalscope.demography.graphs import Document
from coalscope.demography.templates import Template

TYPICAL_SIZE = 10_000.0
Sketch = tuple[list[Document], list[Document], dict[str, float]]  # demes, migrations, starts


def _epoch(size: str, end_time: str | float = 0, end_size: str | None = None) -> Document:
    return {"start_size": size, "end_time": end_time} | ({"end_size": end_size} if end_size else {})


def _alone(*epochs: Document, **starts: float) -> Callable[[Sequence[str]], Sketch]:
    return lambda names: ([{"name": names[0], "epochs": list(epochs)}], [], starts)


def _child(name: str, ancestor: str, *epochs: Document, **more: str) -> Document:
    return {"name": name, "ancestors": [ancestor], "epochs": list(epochs), **more}


def _unused(name: str, names: Sequence[str]) -> str:
    return _unused(name + "_", names) if name in names else name


def _split_mig(names: Sequence[str]) -> Sketch:
    root = _unused("ancestral", names)
    demes = [{"name": root, "epochs": [_epoch("Na", "T")]}]
    demes += [_child(name, root, _epoch(f"N{i}")) for i, name in enumerate(names)]
    starts = {"Na": 10_000, "T": 2500, "N0": 10_000, "N1": 10_000, "m": 5e-5}
    return demes, [{"demes": list(names), "rate": "m"}], starts


def _island(names: Sequence[str]) -> Sketch:
    """m01 is the share of population 0 that comes from 1. More than two islands share one m."""
    demes = [{"name": name, "epochs": [_epoch(f"N{i}")]} for i, name in enumerate(names)]
    starts = {f"N{i}": 10_000.0 for i in range(len(names))}
    if len(names) > 2:
        return demes, [{"demes": list(names), "rate": "m"}], starts | {"m": 1e-4}
    migrations = [
        {"dest": names[i], "source": names[j], "rate": f"m{i}{j}"} for i, j in ((0, 1), (1, 0))
    ]
    return demes, migrations, starts | {"m01": 1e-4, "m10": 1e-4}


def _out_of_africa(names: Sequence[str]) -> Sketch:
    """Gutenkunst et al. (2009), starting near their estimates."""
    africa, europe, asia = names
    founders = _unused("bottleneck", names)
    demes = [
        {"name": africa, "epochs": [_epoch("Na", "Taf"), _epoch("Naf")]},
        _child(founders, africa, _epoch("Nb", "Teu"), start_time="Tb"),
        _child(europe, founders, _epoch("Neu0", 0, "Neu")),
        _child(asia, founders, _epoch("Nas0", 0, "Nas")),
    ]
    pairs = {"af_b": founders, "af_eu": europe, "af_as": asia}
    migrations = [{"demes": [africa, other], "rate": f"m_{key}"} for key, other in pairs.items()]
    migrations.append({"demes": [europe, asia], "rate": "m_eu_as"})
    sizes = {
        "Na": 7300,
        "Naf": 12_300,
        "Nb": 2100,
        "Neu0": 1500,
        "Neu": 2e4,
        "Nas0": 1000,
        "Nas": 2e4,
    }
    times = {"Taf": 8800, "Tb": 3500, "Teu": 1200}
    return demes, migrations, sizes | times | {f"m_{key}": 5e-5 for key in (*pairs, "eu_as")}


# By name: the numbers of populations that it fits, and its sketch.
MODELS: dict[str, tuple[range, Callable[[Sequence[str]], Sketch]]] = {
    "snm": (range(1, 2), _alone(_epoch("N"), N=10_000)),
    "two-epoch": (range(1, 2), _alone(_epoch("Na", "T"), _epoch("N"), Na=1e4, T=2000, N=1.1e4)),
    "three-epoch": (
        range(1, 2),
        _alone(
            _epoch("Na", "Tb"),
            _epoch("Nb", "T"),
            _epoch("N"),
            Na=1e4,
            Tb=4000,
            Nb=8000,
            T=700,
            N=1.1e4,
        ),
    ),
    "growth": (
        range(1, 2),
        _alone(_epoch("Na", "T"), _epoch("Na", 0, "N"), Na=1e4, T=2000, N=1.3e4),
    ),
    "bottlegrowth": (
        range(1, 2),
        _alone(_epoch("Na", "T"), _epoch("Nb", 0, "N"), Na=1e4, T=2000, Nb=6000, N=1.5e4),
    ),
    "split-mig": (range(2, 3), _split_mig),
    "island": (range(2, 9), _island),
    "out-of-africa": (range(3, 4), _out_of_africa),
}


def built_in(
    name: str, demes: Sequence[str], *, scale: float = 1.0, selfing: bool = False
) -> Template:
    """A model whose sizes and times start `scale` times the typical, and rates as much lower."""
    counts, sketch = MODELS[name]
    if len(demes) not in counts:
        wanted = f"{counts[0]} to " * (len(counts) > 1) + counted(counts[-1], "population")
        cause = f"the model {name} is for {wanted}, and there are {len(demes)}."
        raise InputError(cause, "Choose them with `ld stats --populations`, or use another model.")
    parts, migrations, starts = sketch(demes)
    scaled = {key: x / scale if key[0] == "m" else x * scale for key, x in starts.items()}
    return _template(name, (parts, migrations, scaled), selfing)


def steps(
    deme: str, sizes: Sequence[float], times: Sequence[float], *, selfing: bool = False
) -> Template:
    """Size N0 back to T1 generations ago, then N1 back to T2, and so on."""
    epochs = [_epoch(f"N{i}", f"T{i}" if i else 0) for i in reversed(range(len(sizes)))]
    starts = {"N0": sizes[0]}
    for i, (time, size) in enumerate(zip(times, sizes[1:]), 1):
        starts |= {f"T{i}": time, f"N{i}": size}
    return _template("epochs", _alone(*epochs, **starts)([deme]), selfing)


def _template(name: str, sketch: Sketch, selfing: bool) -> Template:
    demes, migrations, starts = sketch
    starts = starts | ({"selfing": 0.5} if selfing else {})
    extra = {"selfing_rate": "selfing"} if selfing else {}
    demes = [deme | {"epochs": [epoch | extra for epoch in deme["epochs"]]} for deme in demes]
    places: dict[str, list[Any]] = {key: [] for key in starts}
    for owner, field, place in _numbers(demes, migrations):
        if isinstance(owner.get(field), str):
            places[owner[field]].append(place)
            owner[field] = starts[owner[field]]
    document = {"time_units": "generations", "demes": demes, "migrations": migrations}
    template = Template(
        document, {"parameters": [{"name": k, "values": v} for k, v in places.items()]}
    )
    template.name = name
    return template


def _numbers(
    demes: list[Document], migrations: list[Document]
) -> Iterator[tuple[Document, str, Any]]:
    """Each number's owner and field, and its place as a parameter file would write it."""
    for deme in demes:
        yield deme, "start_time", {"demes": {deme["name"]: "start_time"}}
        fields = ("start_size", "end_size", "end_time", "selfing_rate")
        for (i, epoch), field in it.product(enumerate(deme["epochs"]), fields):
            yield epoch, field, {"demes": {deme["name"]: {"epochs": {i: field}}}}
    for i, migration in enumerate(migrations):
        yield migration, "rate", {"migrations": {i: "rate"}}
