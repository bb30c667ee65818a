"""One self-contained HTML page from results."""

import importlib
import itertools as it
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from coalscope import history
from coalscope.core import storage
from coalscope.core.errors import InputError
from coalscope.core.provenance import Provenance, Source
from coalscope.core.text import as_printed, printable
from coalscope.inference.results import Estimate, Result
from coalscope.plotting.figures import Drawable, Figure
from coalscope.report import commands, pages
from coalscope.report.account import Account
from coalscope.report.citations import cited

MOST_RESULTS = 12
# The module that describes a result, where it is not named for the method.
_WORDS = {"ibd-map": "ibd_map", "sfs-compare": "sfs_comparison", "sfs-power": "sfs_comparison"}


@dataclass(frozen=True)
class Analysis:
    """A result, as a page presents it."""

    name: str
    result: Any  # a fit, or the outcome of `sfs compare` or `sfs power`
    truth: Mapping[str, float] = field(default_factory=dict)
    stats_command: str | None = None  # where the result does not hold it
    opening: Figure | None = None  # in place of the figure that would open its section

    @property
    def _call(self) -> tuple[str, str]:
        """The method and the verb that made it."""
        method, _, verb = self.result.method.partition("-")
        return method, verb or "fit"

    @cached_property
    def account(self) -> Account:
        words = _WORDS.get(self.result.method, self._call[0])
        found = importlib.import_module(f"{__name__}.{words}").describe(self.result)
        if not isinstance(self.result, Result) or self.result.converged:
            return found
        stopped = [f"Where the search stopped: {found.answer}", *found.details]
        return replace(
            found, answer="The fit did not converge, so it has no answer.", details=stopped
        )

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The result's figures, without the main one if the page opens with that."""
        return dict([*self.result.figures().items()][bool(self.account.opening) :])

    @property
    def fit(self) -> Result | history.Result | None:
        """The result itself, or a comparison's best model."""
        found = getattr(self.result, "models", [self.result])[0]
        return found if isinstance(found, Result | history.Result) else None

    @property
    def _stats_record(self) -> Provenance | None:
        return getattr(self.fit or self.result, "stats_provenance", None)

    @property
    def commands(self) -> list[str]:
        method, verb = self._call
        function = getattr(importlib.import_module(f"coalscope.{method}"), verb)
        made = (
            [self.stats_command] if self.stats_command else commands.for_stats(self._stats_record)
        )
        if method == "history":  # one command, which may have read the data itself
            own = commands.for_call(self.result.provenance, method, function)
            return [x for x in made if x.startswith("coalscope ") and x not in own] + own
        return made + commands.for_call(self.result.provenance, f"{method} {verb}", function)

    @property
    def inputs(self) -> list[Source]:
        records = filter(None, [self._stats_record, self.result.provenance])
        return [source for record in records for source in record.inputs]


@dataclass(frozen=True)
class Row:
    """A parameter, across the results of a section."""

    name: str
    unit: str
    meaning: str
    truth: float | None
    estimates: list[Estimate | None]


@dataclass(frozen=True)
class Section:
    """Results of one kind, side by side."""

    subject: str
    analyses: list[Analysis]

    @cached_property
    def opening(self) -> Figure | None:
        if given := self.analyses[0].opening:
            return given
        make = self.analyses[0].account.opening
        return make({x.name: x.result for x in self.analyses}) if make else None

    @property
    def rows(self) -> list[Row]:
        """Parameters share a row only if they share a unit too."""
        if not isinstance(self.analyses[0].result, Result):
            return []
        tables = [
            {(name, p.unit): p for name, p in (x.result.parameters | x.result.derived).items()}
            for x in self.analyses
        ]
        fitted = {name for x in self.analyses for name in x.result.parameters}
        keys = dict.fromkeys(key for table in tables for key in table)
        rows = []
        for name, unit in sorted(keys, key=lambda key: key[0] not in fitted):
            meanings = {x.account.meanings.get(name) for x in self.analyses} - {None}
            meaning = meanings.pop() if len(meanings) == 1 else None
            estimates = [table.get((name, unit)) for table in tables]
            rows.append(Row(name, unit, meaning or "", self.analyses[0].truth.get(name), estimates))
        return rows

    @property
    def figures(self) -> dict[str, list[Figure]]:
        found: dict[str, list[Figure]] = {}
        for analysis in self.analyses:
            for name, figure in analysis.figures.items():
                found.setdefault(name, []).append(figure)
        return found

    @property
    def share_data(self) -> bool:
        return len({x.result.data_hash for x in self.analyses}) == 1


@dataclass(frozen=True)
class Page:
    """A report that has been written."""

    path: Path
    analyses: Sequence[Analysis]

    def summary(self) -> dict[str, Any]:
        told = [
            {
                "name": x.name,
                "answer": x.account.answer,
                "details": x.account.details,
                "doubts": x.account.doubts,
                "methods": x.account.methods,
                "citations": [vars(paper) for paper in cited(x.account.methods)],
                "commands": x.commands,
            }
            for x in self.analyses
        ]
        return {"report": str(self.path), "results": told}

    __repr__ = as_printed

    def __str__(self) -> str:
        lines = [f"{x.name}: {x.account.answer}" for x in self.analyses]
        return "\n".join(map(printable, [*lines, f"Wrote {self.path}."]))


def write(
    sources: Iterable[Any],
    load: Callable[[storage.FilePath], Any],
    output: storage.FilePath,
    title: str | None,
) -> Page:
    """`sources` are results, their files, or dictionaries of either by name."""
    sources = list(sources)
    given = [x for y in sources for x in (y.values() if isinstance(y, Mapping) else [y])]
    if not 0 < len(given) <= MOST_RESULTS:
        cause = f"a report takes 1 to {MOST_RESULTS} results, not {len(given):,}."
        raise InputError(cause, "For a table of many, join what `coalscope show --tsv` prints.")
    paths = [x for x in given if isinstance(x, str | PathLike)]
    storage.check_output(output, storage.PAGE, storage.each_once(paths))
    return write_page(output, [*it.starmap(Analysis, by_name(sources, load).items())], title)


def by_name(sources: Iterable[Any], load: Callable[[storage.FilePath], Any]) -> dict[str, Any]:
    """The results, each named by its dictionary, its file or its model."""
    named = [
        pair
        for source in sources
        for pair in (source.items() if isinstance(source, Mapping) else [(None, source)])
    ]
    paths = [x for _, x in named if isinstance(x, str | PathLike)]
    is_unique = len({Path(path).stem for path in paths}) == len(paths)
    found: dict[str, Any] = {}
    for name, source in named:
        if isinstance(source, str | PathLike):
            storage.method_of(source, storage.RESULT)
            name, source = name or (Path(source).stem if is_unique else source), load(source)
        if isinstance(source, storage.StatsFile) or not isinstance(source, Drawable):
            cause = f"a report needs results, not {type(source).__name__}."
            raise InputError(cause, "Give what `fit` returns, or its saved file.")
        name = str(name or getattr(source, "label", None) or getattr(source, "model", "comparison"))
        numbered = (f"{name} ({i})" for i in it.count(2))
        name = next(x for x in it.chain([name], numbered) if x not in found)
        found[name] = source
    return found


def write_page(
    path: storage.FilePath, analyses: Sequence[Analysis], title: str | None = None
) -> Page:
    subjects = dict.fromkeys(x.account.subject for x in analyses)
    sections = [Section(s, [x for x in analyses if x.account.subject == s]) for s in subjects]
    drawn = [figure for x in analyses for figure in x.figures.values()]
    drawn += [x.opening for x in sections if x.opening]
    pages.write(path, "page.html", drawn, title=title, sections=sections)
    return Page(Path(path), analyses)
