"""The outcome of `history`."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec
import numpy as np

from coalscope.core import frames, storage
from coalscope.core.documents import write_model
from coalscope.core.errors import InputError
from coalscope.core.provenance import Provenance
from coalscope.core.text import aligned, printable, rounded
from coalscope.history import figures
from coalscope.history.curves import WIDE, Change, Curve, Size
from coalscope.history.figures import Shown
from coalscope.plotting.figures import Drawable, Figure


class Evidence(msgspec.Struct, frozen=True, kw_only=True):
    """One signal's part in the fit."""

    data: str  # in words
    fit_p_value: float | None
    nuisance: dict[str, float]  # the fitted values of its nuisance parameters
    shown: Shown  # its data beside the fit


class Result(storage.ResultFile, frames.Tabular, Drawable, frozen=True, kw_only=True):
    """One population's effective size through time.

    Attributes:
        history: The curve from all the signals, with its band.
        alone: What each signal says by itself, if there are several.
        signals: Each one's data, test of fit and nuisance parameters.
        fit_p_value: The chance of so poor a fit, were the model right.
        warnings: The reasons for doubt.

    Examples:
        >>> found = api.load("history.json")
        >>> list(found.to_frame())
        ['generations', 'years', 'size', 'lower', 'upper']
        >>> found.save_model("history.yaml")
    """

    method: ClassVar[str] = "history"

    population: str | None
    history: Curve
    fit_p_value: float | None
    alone: dict[str, Curve]
    signals: dict[str, Evidence]
    generation_time: float | None
    warnings: list[str]
    provenance: Provenance
    stats_provenance: Provenance | None = None
    samples_left_out: dict[str, str] = msgspec.field(default_factory=dict)  # each with its reason
    sites_left_out: dict[str, int] = msgspec.field(default_factory=dict)  # counted by reason

    @property
    def label(self) -> str:
        return self.population or "history"

    @property
    def data(self) -> str:
        return "; ".join(f"{name}: {x.data}" for name, x in self.signals.items())

    def doubts(self) -> list[str]:
        return list(self.warnings)

    def story(self) -> list[str]:
        """The curve in plain sentences, the latest change first."""
        times = self.history.generations
        if not (changes := self.history.changes()):
            known = self.history.at(best := self.history.best_known())
            size = f"about {_amount(known)}"
            if known.upper > WIDE * known.lower:  # the median would be mostly the prior's
                size = f"between {_whole(known.lower)} and {_whole(known.upper)}"
            if len(times) == 1:
                return [f"The effective size is {size} diploids today."]
            return [
                f"The effective size shows no clear change {self._between(times[-1], times[0])}. "
                f"It was {size} diploids {self._ago(best)}, when it is best known."
            ]
        first, *earlier = map(self._told, changes)
        return [f"The effective size {first}.", *(f"Before that it {x}." for x in earlier)]

    def _told(self, change: Change) -> str:
        verb = "rose" if change.after.estimate > change.before.estimate else "fell"
        return (
            f"{verb} from about {_amount(change.before)} to {_amount(change.after)} diploids "
            f"{self._between(change.began, change.ended)}"
        )

    def _between(self, early: float, late: float) -> str:
        return f"between {self._ago(early, late)}"

    def _ago(self, *times: float) -> str:
        def counted(unit: str, length: float, link: str) -> str:
            numbers = [_whole(length * x) for x in times]
            return f"{link.join(numbers)} {unit}{'s' * (numbers[-1] != '1')}"

        years = self.generation_time
        in_years = f" ({counted('year', years, ' to ')})" if years else ""
        return f"{counted('generation', 1, ' and ')}{in_years} ago"

    def landmarks(self) -> list[tuple[float, Size]]:
        """The curve at a few round times."""
        first, last = self.history.generations[0], self.history.generations[-1]
        steps = [1, 2, 5] if last < 3000 * first else [1, 3]
        times = np.outer(10.0 ** np.arange(8), steps).ravel()
        return [(t, self.history.at(t)) for t in times[(first <= times) & (times <= last)].tolist()]

    def columns(self) -> frames.Columns:
        """A row for each time."""
        times, years = self.history.generations, self.generation_time
        in_years = {"years": [years * t for t in times]} if years else {}
        return {"generations": times, **in_years} | msgspec.structs.asdict(self.history)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"answer": " ".join(self.story())}

    def demes(self) -> dict[str, Any]:
        """The curve as a Demes model, with an epoch for each of its points."""
        times, years = np.array(self.history.generations), self.generation_time
        ends = np.append(0, (times[:-1] + times[1:] - 1) / 2) * (years or 1)
        epochs = [
            {"start_size": float(f"{size:.4g}"), "end_time": float(end)}
            for size, end in zip(self.history.size, ends)
        ]
        name = re.sub(r"^(?=\d)|\W", "_", self.population or "population", flags=re.ASCII)
        return {
            "description": f"Effective sizes, fitted by coalscope {self.provenance.version}.",
            "time_units": "years" if years else "generations",
            "generation_time": years or 1,
            "demes": [{"name": name, "epochs": epochs[::-1]}],
        }

    def save_model(self, path: storage.FilePath) -> None:
        """Write the curve as Demes YAML, which msprime and `ld expected` read."""
        write_model(self.demes(), path)

    def figures(self) -> dict[str, Figure]:
        found = {"history": figures.of_curve(self.history, self.generation_time)}
        if self.alone:
            found["signals"] = figures.of_signals(self.history, self.alone, self.generation_time)
        return found | {
            name.lower().replace(" ", "-") + "-fit": figures.of_fit(name, x.shown)
            for name, x in self.signals.items()
            if x.shown.x
        }

    def caption(self) -> str:
        return "\n".join([*self.story(), *(f"Warning: {x}" for x in self.doubts())])

    def __str__(self) -> str:
        years = self.generation_time
        header = ("generations ago", "years ago" * bool(years), "size", "95% interval")
        rows = [
            (f"{t:,.0f}", _whole(years * t) if years else "", _whole(x.estimate, 3), interval(x))
            for t, x in self.landmarks()
        ]
        table = aligned([cell for cell in row if cell] for row in [header, *rows])
        name = f" of {printable(self.population)}" if self.population else ""
        sources = [f"  {name}: {x.data}" for name, x in self.signals.items()]
        test = [f"\ntest of fit: p = {self.fit_p_value or 0:.2g}"] * (self.fit_p_value is not None)
        return "\n".join([f"history{name}, from", *sources, "", *self.story(), "", table, *test])


class Together(Drawable):
    """Several populations' curves on one figure.

    Args:
        results: Histories, by the names that the figure is to give them.

    Examples:
        >>> found = api.load("history.json")
        >>> history.Together({"north": found, "south": found}).figure().title
        'Sizes through time'
    """

    def __init__(self, results: Mapping[str, Result]) -> None:
        if others := [name for name, x in results.items() if not isinstance(x, Result)]:
            cause = f"only results of `history` share a figure, and {others[0]} is not one."
            raise InputError(cause, "Plot it alone, or put them side by side with `report`.")
        self.results = dict(results)

    def figures(self) -> dict[str, Figure]:
        years = {x.generation_time for x in self.results.values()}
        curves = {name: x.history for name, x in self.results.items()}
        return {"history": figures.of_populations(curves, years.pop() if len(years) == 1 else None)}


def interval(size: Size) -> str:
    return f"{_whole(size.lower, 3)} to {_whole(size.upper, 3)}"


def _amount(size: Size) -> str:
    return f"{_whole(size.estimate)} ({_whole(size.lower)} to {_whole(size.upper)})"


def _whole(value: float, digits: int = 2) -> str:
    return f"{value:.0f}" if 1 <= value < 10**digits else rounded(value, digits)
