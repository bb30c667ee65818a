"""A result in words, and the phrases that all methods share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from coalscope import history
from coalscope.core.provenance import Provenance
from coalscope.core.text import counted, joined, rounded
from coalscope.inference.results import Estimate, Result
from coalscope.plotting.figures import Figure

_MOST_NAMED = 5  # samples in a sentence; the page lists them all
_INTERVALS = {
    "fisher": "come from the Fisher information, which takes linked data as independent",
    "profile": "come from the profile likelihood, scaled to a variance that allows for linkage",
}
_OPTIMISERS = {
    "gauss-newton": "damped Fisher scoring",
    "nelder-mead": "the Nelder-Mead method",
    "powell": "Powell's method",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # a name, a note under it, and the cells


@dataclass(frozen=True, kw_only=True)
class Account:
    subject: str  # the heading, which results of one kind share
    answer: str  # one plain sentence
    details: list[str] = field(default_factory=list)
    basis: str  # what the answer rests on
    # Makes the figure that opens the page, from all the results of this kind, by name.
    opening: Callable[[Mapping[str, Any]], Figure] | None = None
    tables: Sequence[Table] = ()  # for what is not a fit
    meanings: Mapping[str, str] = field(default_factory=dict)  # of parameters
    doubts: list[str]
    assumptions: str
    methods: str


def digits(found: Estimate, fewest: int = 3) -> int:
    """Enough significant figures to tell the ends of the interval apart."""
    if found.lower is None or found.upper is None or found.lower >= found.upper:
        return 3
    ratio = abs(found.estimate) / (found.upper - found.lower)
    return min(max(math.ceil(math.log10(max(ratio, 1e-9)) + 1.4), fewest), 7)


def interval(found: Estimate, fewest: int = 3) -> str:
    if found.lower is None or found.upper is None or found.lower == found.upper:
        return ""
    return " to ".join(rounded(x, digits(found, fewest)) for x in (found.lower, found.upper))


def amount(found: Estimate, unit: str = "") -> str:
    """An estimate as a sentence gives it: always with its interval, or the reason for none."""
    value = f"{rounded(found.estimate, digits(found, 2))} {unit}".strip()
    if found.fixed:
        return f"{found.estimate:,.10g} {unit}".strip() + " (fixed)"
    if not found.identified:
        return f"{value} (not determined by these data)"
    notes = ["at a bound"] * found.on_bound + [*filter(None, [interval(found, 2)])]
    return f"{value} ({'; '.join(notes)})" if notes else value


def p_value(p: float) -> str:
    """A p-value in words. Very small ones are given as a bound, since the tests are approximate."""
    return "< 0.001" if p < 0.001 else f"{p:.2g}"


def stated_p_value(p: float) -> str:
    """As in a sentence: p = 0.03, or p < 0.001."""
    text = p_value(p)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def the_model(result: Result) -> str:
    """A model's name within a sentence, without the folder of its file."""
    name = PurePath(result.model).name
    return f"the model in {name}" if "." in name else f"the {name} model"


def basis(result: Result) -> str:
    ranges = " Ranges are 95% intervals." * (result.interval_method != "none")
    return f"From {the_model(result)}, fitted to {result.data}.{ranges}"


def side_of(found: Estimate, value: float) -> int | None:
    """1 or -1 if the interval lies above or below a value, 0 if it holds it; None if unknown."""
    if found.lower is None or found.upper is None:
        return None
    return (found.lower > value) - (found.upper < value) if found.identified else 0


def fitting(result: Result, intervals: Mapping[str, str], *, is_climbed: bool = True) -> str:
    """The end of a methods paragraph. `intervals` says what each kind is, for this method."""
    options = result.provenance.options
    sentences = holding({name: p.estimate for name, p in result.parameters.items() if p.fixed})
    if result.free and is_climbed:
        way = _OPTIMISERS.get(str(options.get("optimiser") or "gauss-newton").lower())
        starts = f" from {options['starts']} starts" if (options.get("starts") or 1) > 1 else ""
        by = f" by {way}" if way else ""
        sentences.append(f"The likelihood was maximised over {joined(result.free)}{by}{starts}.")
    if result.free and (how := (_INTERVALS | dict(intervals)).get(result.interval_method)):
        replicates = f"{options.get('replicates') or 1000:,}"
        sentences.append(f"The 95% intervals {how.replace('REPLICATES', replicates)}.")
    return " ".join([*sentences, *goodness_of_fit(result.fit_p_value), version(result.provenance)])


def goodness_of_fit(p: float | None) -> list[str]:
    if p is None:
        return []
    return [f"A test of goodness of fit that allows for linkage gave {stated_p_value(p)}."]


def quality_check(result: Result | history.Result) -> list[str]:
    """What was left out of the genotypes before the stats were summed."""
    screened = result.stats_provenance.options.get("screen") if result.stats_provenance else None
    if not screened:  # None: there were no genotypes, or they were read before the check existed
        return ["The genotypes were used without the quality check."] * (screened is False)
    samples = [f"{name} ({why})" for name, why in result.samples_left_out.items()]
    named = f", {joined(samples)}" if len(samples) <= _MOST_NAMED else ""
    sites = joined(f"{counted(n, 'site')} {why}" for why, n in result.sites_left_out.items())
    sentences = [f"A quality check left out {counted(len(samples), 'sample')}{named}."]
    if not samples:
        sentences = ["A quality check of the genotypes kept every sample."]
    return sentences + [f"It left out {sites}."] * bool(sites)


def holding(fixed: Mapping[str, float]) -> list[str]:
    return [f"We held {joined(f'{name} at {x:,.6g}' for name, x in fixed.items())}."] * bool(fixed)


def version(record: Provenance) -> str:
    return f"The analysis used coalscope {record.version}."
