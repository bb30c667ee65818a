"""A history in words."""

from collections.abc import Mapping

from coalscope.core.text import joined, rounded
from coalscope.history.results import Result, Together, interval
from coalscope.plotting.figures import Figure
from coalscope.report import account
from coalscope.report.account import Account, Table
from coalscope.report.citations import RALPH_COOP, TWO_LOCUS, UNPHASED

_SIGNALS = {
    "long-range LD": "Linkage disequilibrium between distant and unlinked sites was compared with "
    "its expectation in discrete generations.",
    "short-range LD": f"The two-locus statistics of close sites ({TWO_LOCUS}; {UNPHASED}) were "
    "fitted with recombination below the map's resolution, gene conversion and genotyping error.",
    "spectrum": "The frequency spectrum was compared with that of Kingman's coalescent.",
    "segments": f"Shared segments were counted by length ({RALPH_COOP}), allowing for the errors "
    "that the calls showed.",
}
_PRIOR = (
    "The logarithm of the size was a level, an unknown number of sudden or gradual changes, and a "
    "slight random walk. The curve is the posterior median, and the band holds 95% of the "
    "posterior at each time, widened for any dependence between the kinds of data."
)


def describe(result: Result) -> Account:
    answer, *details = result.story()
    return Account(
        subject="Population size through time",
        answer=answer,
        details=details,
        basis=f"From {result.data}. Ranges are 95% intervals.",
        opening=_opening,
        tables=[_sizes(result)],
        doubts=result.doubts(),
        assumptions="These are effective sizes of one neutral population, which are often far "
        "below its census. They scale inversely with the rates of recombination and mutation, "
        "whose own errors are not in the band.",
        methods=_methods(result),
    )


def _opening(results: Mapping[str, Result]) -> Figure:
    first, *others = results.values()
    return (Together(results) if others else first).figure()


def _sizes(result: Result) -> Table:
    years = result.generation_time
    rows = [
        [f"{t:,.0f}", f"{years * t:,.7g} years" if years else "", rounded(x.estimate), interval(x)]
        for t, x in result.landmarks()
    ]
    return Table("Sizes", ["generations ago", "diploids", "95% interval"], rows)


def _methods(result: Result) -> str:
    fitted = joined(f"{name} ({x.data})" for name, x in result.signals.items())
    sentences = [f"We fitted the effective size through time to {fitted}."]
    sentences += [*account.quality_check(result), *filter(None, map(_SIGNALS.get, result.signals))]
    return " ".join(
        [
            *sentences,
            _PRIOR,
            *account.goodness_of_fit(result.fit_p_value),
            account.version(result.provenance),
        ]
    )
